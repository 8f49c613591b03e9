"""The genes that a reference lacks."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import unbulk as ub

ADDED = ["MAGEC2", "USP9Y", "silent"]


def parts(data):
    layers = [data.layers[f"prism_{name}"] for name in data.obsm["prism_fractions"]]
    return np.stack([layer.toarray() if sparse.issparse(layer) else layer for layer in layers])


@pytest.fixture(scope="module")
def reference(simulated_reference):
    return simulated_reference[
        :, (np.arange(simulated_reference.n_vars) % 5 > 0) & ~simulated_reference.var_names.isin(ADDED)
    ].copy()


@pytest.fixture(scope="module")
def bulk(simulated):
    """With three more genes: one that a fifth of the tumours switch on, one of the males, and one without reads."""
    bulk = simulated[0][:60, ~simulated[0].var_names.isin(ADDED)]
    rng = np.random.default_rng(0)
    is_on = rng.random(60) < 0.2
    added = rng.poisson(np.outer(is_on, [3000, 3000, 0]) * rng.lognormal(0, 1, (60, 1)))
    var = pd.DataFrame(index=[*bulk.var_names, *ADDED])
    return ad.AnnData(np.hstack([bulk.X, added]), bulk.obs, var, obsm=dict(bulk.obsm))


@pytest.mark.parametrize("model", ["adaptive", "paper"])
def test_hidden_genes_beat_a_split_by_the_shares(bulk, reference, simulated, model):
    fitted = ub.tl.prism(bulk, reference, model=model, copy=True)
    np.testing.assert_allclose(parts(fitted).sum(axis=0), bulk.X, rtol=1e-5)
    shares, hidden = ub.get.fractions(fitted), bulk.var_names.difference([*reference.var_names, *ADDED])
    truth = (simulated[0].varm["true_profiles"] * bulk.obsm["true_fractions"].mean())[shares.columns].loc[hidden]
    truth, ours = truth.div(truth.sum(axis=1), axis=0), parts(fitted[:, hidden]).sum(axis=1).T
    error = (truth - ours / ours.sum(axis=1, keepdims=True)).abs().sum(axis=1)
    assert error.mean() < 0.6 * (truth - shares.mean()).abs().sum(axis=1).mean()
    np.testing.assert_allclose(ub.get.mean_profiles(fitted).sum(), 1e6, rtol=1e-5)


def test_a_gene_of_some_tumours_is_the_cancers_unless_people_differ_in_it(bulk, reference):
    fitted = ub.tl.prism(bulk, reference, copy=True)
    in_cancer = fitted[:, -3:-1].layers["prism_Cancer"].sum(axis=0) / bulk.X[:, -3:-1].sum(axis=0)
    assert in_cancer[0] > 0.9
    assert in_cancer[0] > in_cancer[1]
    assert ub.get.reliability(fitted).loc["MAGEC2"].idxmax() == "Cancer"
    assert fitted.var["prism_status"][-2:].tolist() == ["not in the reference", "no reads"]


def test_one_sample_is_split_and_says_that_it_cannot_be_trusted(bulk, reference):
    one = ub.tl.prism(bulk[:1], reference, copy=True)
    np.testing.assert_allclose(parts(one).sum(axis=0), one.X, rtol=1e-5)
    assert (ub.get.reliability(one)[one.var["prism_status"] == "not in the reference"] < 0.01).all(axis=None)


def test_a_frozen_reference_remembers_them(bulk, reference, round_trip):
    expected, row = ub.tl.prism(bulk, reference, copy=True), bulk.X[:, -3].argmax()
    frozen = round_trip(ub.pp.freeze_reference(reference, bulk))
    biopsy = bulk[[row], ::-1].copy()
    biopsy.var_names = biopsy.var_names.str.replace("MAGEC2", "ENSG00000046774")
    biopsy.X[0, 0] = 9
    ub.tl.prism(biopsy, frozen)
    np.testing.assert_allclose(parts(biopsy)[:, 0, :0:-1], parts(expected)[:, row, :-1], rtol=1e-2, atol=1e-2)
    np.testing.assert_allclose(parts(biopsy)[:, 0, 0], 9 * ub.get.fractions(biopsy).iloc[0], atol=0.05)


def test_genes_without_reads_take_no_room(bulk, reference, round_trip):
    bulk = bulk[:12].copy()
    padded = ad.AnnData(np.pad(bulk.X, ((0, 0), (0, 9000))), bulk.obs)
    padded.var_names = [*bulk.var_names, *map("empty{}".format, range(9000))]
    for data in (bulk, padded):
        ub.tl.prism(data, reference)
    padded = round_trip(padded)
    assert padded.layers["prism_Cancer"].nnz <= np.count_nonzero(bulk.X)
    np.testing.assert_allclose(ub.get.profiles(padded, "Cancer").X, ub.get.profiles(bulk, "Cancer").X, rtol=1e-4)
