"""The shares of states, between groups and against survival."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import unbulk as ub

TYPES = {"Cancer": "Cancer", "CD8": "T/NK", "Treg": "T/NK", "myCAF": "Fibroblast", "its twin": "Fibroblast"}


@pytest.fixture(scope="module")
def fitted():
    """Mixtures in which Tregs replace CD8 cells after treatment, and shorten survival. Two states are alike."""
    rng, n_samples, var = np.random.default_rng(0), 80, pd.DataFrame(index=[f"g{gene}" for gene in range(600)])
    profiles = rng.lognormal(4, 1, 600) * rng.lognormal(0, 1, (3, 600))[[0, 1, 1, 2, 2]]
    profiles[2] *= rng.lognormal(0, 0.8, 600)
    profiles *= 1e6 / profiles.sum(axis=1, keepdims=True)
    treated, (cancer, t_cells, fibroblasts) = np.arange(n_samples) % 2, rng.dirichlet([10, 6, 6], n_samples).T
    tregs = t_cells * rng.beta(2 + 4 * treated, 6 - 4 * treated)
    shares = np.column_stack([cancer, t_cells - tregs, tregs, fibroblasts / 2, fibroblasts / 2])
    obs = pd.DataFrame({"treated": treated == 1, "time": rng.exponential(np.exp(-12 * tregs)), "event": 1})
    counts = rng.poisson(shares @ profiles * rng.lognormal(0, 0.1, (n_samples, 600)))
    bulk = ad.AnnData(counts.astype(np.float32), obs=obs.rename(index=str), var=var)
    labels = pd.DataFrame({"state": list(TYPES), "cell_type": list(TYPES.values())}).rename(index=str)
    states = ad.AnnData(rng.poisson(profiles), obs=labels, var=var)
    ub.tl.prism(bulk, ub.pp.reference_from_profiles(states, "cell_type", state_key="state", malignant="Cancer"))
    return bulk


def test_a_shift_within_a_type_shows_in_its_states_only(fitted):
    assert ub.get.composition(ub.tl.composition(fitted, "treated", copy=True))["padj"].min() > 0.01
    bulk = ub.tl.composition(fitted, "treated", level="state", copy=True)
    table = ub.get.composition(bulk).set_index("cell_type")
    assert table.loc[table["padj"] < 1e-4, "log2fc"].apply(np.sign).to_dict() == {"CD8": -1, "Treg": 1}
    assert table.loc["Treg", "reliability"] > table.loc["its twin", "reliability"]
    assert ub.pl.composition(bulk).has_data()


def test_states_are_features_of_survival(fitted):
    bulk = ub.tl.survival(fitted, "time", "event", level="state", copy=True)
    first = ub.get.survival(bulk).iloc[0]
    assert first["feature"] == "Treg" and first["lower"] > 1 and 0.5 < first["reliability"] < 1
    values = ub.get.survival_data(bulk, "Treg")["value"]
    np.testing.assert_allclose(values, ub.get.fractions(bulk, level="state")["Treg"], rtol=1e-6)
    ub.tl.survival(bulk, "time", "event", features="fractions", level="state", parts="T/NK")
    assert set(ub.get.survival(bulk)["feature"]) == {"CD8", "Treg"}


def test_level_is_never_an_intervals_coverage(fitted):
    with pytest.raises(ValueError, match="coverage is `confidence`"):
        ub.tl.composition(fitted, "treated", level=0.9)
    with pytest.raises(ValueError, match="Leave out `features`"):
        ub.tl.survival(fitted, "time", "event", features="genes", level="state")
