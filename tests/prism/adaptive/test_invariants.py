"""What must not change the adaptive model's result, and what it refuses."""

import anndata as ad
import dask.array as da
import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import unbulk as ub
from unbulk._core.blocks import dense, is_lazy, is_sparse, take_rows


def assert_same_fit(fit, expected, atol):
    """Compare by name. Shares are within `atol`, and the other results as near as that implies."""
    samples, genes = expected.obs_names, expected.var_names
    np.testing.assert_allclose(ub.get.fractions(fit).loc[samples], ub.get.fractions(expected), rtol=0, atol=atol)
    np.testing.assert_allclose(fit.obs["prism_misfit"][samples], expected.obs["prism_misfit"], rtol=0, atol=atol)
    np.testing.assert_allclose(ub.get.reliability(fit).loc[genes], ub.get.reliability(expected), rtol=0, atol=50 * atol)
    layer = pd.DataFrame(dense(take_rows(fit.layers["prism_Cancer"], slice(None))), fit.obs_names, fit.var_names)
    gaps = np.abs(layer.loc[samples, genes].to_numpy() - expected.layers["prism_Cancer"])
    assert (gaps <= 50 * atol * expected.X).all()


def test_parts_sum_to_the_input_and_shares_are_their_reads(fitted):
    shares = ub.get.fractions(fitted)
    parts = np.array([ub.get.profiles(fitted, part, normalize=False).X for part in shares])
    assert parts.min() >= 0
    np.testing.assert_allclose(parts.sum(axis=0), fitted.X, rtol=1e-5)
    np.testing.assert_allclose(shares, (parts.sum(axis=2) / fitted.X.sum(axis=1)).T, rtol=1e-4)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_threads(bulk, reference, fitted, n_jobs):
    assert_same_fit(ub.tl.prism(bulk, reference, n_jobs=n_jobs, copy=True), fitted, atol=0)


def test_sample_order(bulk, reference, fitted):
    assert_same_fit(ub.tl.prism(bulk[np.random.default_rng(0).permutation(48)], reference, copy=True), fitted, 1e-5)


def test_gene_order(bulk, reference, fitted):
    rng = np.random.default_rng(0)
    shuffled = ub.tl.prism(bulk[:, rng.permutation(1200)], reference[:, rng.permutation(1200)].copy(), copy=True)
    assert_same_fit(shuffled, fitted, 1e-3)


@pytest.mark.parametrize("store", [sparse.csr_matrix, sparse.csc_array, lambda x: da.from_array(x, chunks=(13, 500))])
def test_storage(bulk, reference, fitted, store):
    bulk.X = store(bulk.X)
    ub.tl.prism(bulk, reference)
    layer = bulk.layers["prism_Cancer"]
    assert (is_lazy(layer), is_sparse(layer)) == (is_lazy(bulk.X), is_sparse(bulk.X))
    assert_same_fit(bulk, fitted, 1e-6)


def test_backed(bulk, reference, fitted, tmp_path):
    bulk.write_h5ad(tmp_path / "bulk.h5ad")
    backed = ad.read_h5ad(tmp_path / "bulk.h5ad", backed="r")
    ub.tl.prism(backed, reference)
    assert_same_fit(backed, fitted, 1e-6)


def test_an_empty_sample_keeps_its_row_and_changes_no_other(bulk, reference, fitted):
    empty = ad.AnnData(np.zeros((1, bulk.n_vars), bulk.X.dtype), obs=pd.DataFrame(index=["empty"]), var=bulk.var)
    bulk = ad.concat([empty, bulk], merge="first")
    with pytest.warns(UserWarning, match="1 no counts"):
        ub.tl.prism(bulk, reference)
    for table in (ub.get.fractions(bulk), *ub.get.fraction_intervals(bulk), bulk.obs[["prism_misfit"]]):
        assert table.loc["empty"].isna().all()
    assert_same_fit(bulk, fitted, 1e-5)
    pd.testing.assert_frame_equal(ub.get.unexplained_genes(bulk), ub.get.unexplained_genes(fitted), rtol=1e-3)


def test_results_survive_saving_with_an_awkward_label(bulk, reference, round_trip):
    label = "T/NK (CD8+)"
    bulk = ad.AnnData(bulk.X[:8], var=bulk.var[[]])
    ub.tl.prism(bulk, ub.pp.merge_types(reference, {"T cell": label}), profiles=[label])
    saved = round_trip(bulk)
    assert label in ub.get.reliability(saved)
    for read in (ub.get.fractions, ub.get.reliability, ub.get.unexplained_genes):
        pd.testing.assert_frame_equal(read(saved), read(bulk), check_index_type=False)
    some = saved[[5, 2], ::2]
    pd.testing.assert_frame_equal(ub.get.fraction_intervals(some)[1], ub.get.fraction_intervals(saved)[1].iloc[[5, 2]])
    pd.testing.assert_frame_equal(ub.get.reliability(some), ub.get.reliability(saved).iloc[::2])


def test_mudata(bulk, reference, fitted, tmp_path):
    data = md.MuData({"tumours": bulk})
    ub.tl.prism(data, reference, mod="tumours")
    data.write_h5mu(tmp_path / "data.h5mu")
    saved = md.read_h5mu(tmp_path / "data.h5mu")
    np.testing.assert_array_equal(ub.get.reliability(saved, mod="tumours"), ub.get.reliability(fitted))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"purity_key": "absent"}, "absent"),
        ({"purity_key": "gaps"}, "purity"),
        ({"purity_key": "phase"}, "phase"),
        ({"library_key": "absent"}, "absent"),
        ({"replicate_key": "patient"}, "paper"),
        ({"model": "paper", "unknown": True}, "adaptive"),
        ({"model": "paper", "purity_key": "dna_purity"}, "adaptive"),
        ({"layer": "logged"}, "log"),
        ({"layer": "zeros"}, "reads|zero"),
    ],
)
def test_refusals_leave_the_object_unchanged(bulk, reference, options, message):
    bulk.obs["gaps"], bulk.layers["logged"], bulk.layers["zeros"] = np.nan, np.log1p(bulk.X), 0 * bulk.X
    before = repr(bulk)
    with pytest.raises((ValueError, KeyError), match=message):
        ub.tl.prism(bulk, reference, **options)
    assert repr(bulk) == before
