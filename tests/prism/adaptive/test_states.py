"""Shares of the reference's states."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import unbulk as ub


@pytest.fixture(scope="module")
def with_states(cells):
    return ub.pp.reference(cells, "cell_type", state_key="cell_state", patient_key="patient", malignant="Cancer")


@pytest.fixture(scope="module")
def mixed(cells, with_states):
    """Fitted mixtures of the cells' own states, with their true shares."""
    rng, sums = np.random.default_rng(0), cells.to_df().groupby(cells.obs["cell_state"], observed=True).sum()
    truth = pd.DataFrame(rng.dirichlet(np.ones(len(sums)), 20), columns=sums.index.astype(str)).rename(index=str)
    bulk = ad.AnnData(rng.poisson(3e6 * truth.to_numpy() @ sums.div(sums.sum(axis=1), axis=0)), var=cells.var)
    return ub.tl.prism(bulk, with_states, profiles=False, copy=True), truth


@pytest.mark.parametrize("of", ["rna", "cells"])
def test_states_sum_to_their_types(mixed, with_states, of):
    types = with_states.obs.astype(str).groupby("state")["cell_type"].first()
    states, shares = (ub.get.fractions(mixed[0], level=level, of=of) for level in ("state", "type"))
    assert sorted(states) == sorted(types.index)
    np.testing.assert_allclose(states.T.groupby(types).sum().T[shares.columns], shares, atol=1e-9)


def test_states_follow_the_truth_within_their_intervals(mixed):
    fitted, truth = mixed
    lower, upper = (bound[truth.columns] for bound in ub.get.fraction_intervals(fitted, level="state"))
    assert ub.get.fractions(fitted, level="state").corrwith(truth).min() > 0.85
    assert ((lower <= truth) & (truth <= upper)).mean(axis=None) > 0.85


def test_states_that_cannot_be_told_apart_have_wide_intervals(mixed, cells):
    halves = cells.obs["cell_state"].astype(str)
    halves[cells.obs["cell_type"] == "Fibroblast"] = np.resize(
        ["odd", "even"], (cells.obs["cell_type"] == "Fibroblast").sum()
    )
    cells = ad.AnnData(cells.X, cells.obs.assign(half=halves), cells.var)
    reference = ub.pp.reference(cells, "cell_type", state_key="half", patient_key="patient", malignant="Cancer")
    fitted = ub.tl.prism(mixed[0], reference, profiles=False, copy=True)
    assert fitted.obsm["prism_state_sd"]["odd"].mean() > fitted.obsm["prism_fraction_sd"]["Fibroblast"].mean()


def test_without_states_each_type_is_one(fitted):
    pd.testing.assert_frame_equal(ub.get.fractions(fitted, level="state"), ub.get.fractions(fitted), atol=1e-9)


def test_shared_and_awkward_labels_survive_saving(bulk, cells, round_trip):
    obs = cells.obs.assign(cluster=np.where(cells.obs["cell_state"].cat.codes % 2, "a/1", "$2"))
    options = {"state_key": "cluster", "patient_key": "patient", "malignant": "Cancer"}
    reference = ub.pp.reference(ad.AnnData(cells.X, obs, cells.var), "cell_type", **options)
    fitted = ub.tl.prism(ad.AnnData(bulk.X[:6], var=bulk.var[[]]), reference, profiles=False, copy=True)
    states = ub.get.fractions(round_trip(fitted), level="state")
    assert {"T cell: a/1", "T cell: $2"} < set(states)
    np.testing.assert_array_equal(states, ub.get.fractions(fitted, level="state"))


def test_a_frozen_reference_gives_the_same_states(mixed, with_states):
    frozen = ub.pp.freeze_reference(with_states, mixed[0])
    again = ub.get.fractions(ub.tl.prism(mixed[0][:3], frozen, profiles=False, copy=True), level="state")
    np.testing.assert_allclose(again, ub.get.fractions(mixed[0], level="state")[:3], atol=1e-4)


def test_other_fits_say_that_they_have_none(make_cohort):
    with pytest.raises(KeyError, match="no shares of states"):
        ub.get.fractions(make_cohort(), level="state")
