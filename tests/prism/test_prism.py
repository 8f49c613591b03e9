"""What all PRISM models share, tested through the paper's."""

from functools import partial

import anndata as ad
import dask.array as da
import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import unbulk as ub
from unbulk._core.blocks import dense, is_lazy, is_sparse, take_rows

STORAGES = {
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "dask": lambda x: da.from_array(x, chunks=(5, 130)),
    "sparse dask": lambda x: da.from_array(x, chunks=(7, -1)).map_blocks(sparse.csr_matrix),
}


def prism(bulk, reference, **options):
    return ub.tl.prism(bulk, reference, model="paper", **options)


def parts(bulk):
    return np.array([dense(take_rows(bulk.layers[name], slice(None))) for name in bulk.uns["prism"]["slots"]["layers"]])


def with_genes(bulk, names, values):
    var = pd.DataFrame(index=[*bulk.var_names, *names])
    return ad.AnnData(np.column_stack([bulk.X, values]).astype(np.float32), obs=bulk.obs, var=var)


def test_parts_sum_to_the_input_and_fractions_are_their_reads(fitted):
    np.testing.assert_allclose(parts(fitted).sum(axis=0), fitted.X, rtol=1e-5)
    np.testing.assert_allclose(
        ub.get.fractions(fitted), (parts(fitted).sum(axis=2) / fitted.X.sum(axis=1)).T, rtol=1e-5
    )


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("replicate_key", [None, "specimen"])
def test_storage_and_threads_do_not_change_the_result(bulk, reference, storage, replicate_key, monkeypatch):
    monkeypatch.setattr("unbulk._prism.split._CUBE_VALUES", 2000)
    bulk = with_genes(bulk[:8], ["unknown"], np.arange(8) % 2)
    bulk.obs["specimen"] = list("abcdefga")
    expected = prism(bulk, reference, replicate_key=replicate_key, n_jobs=1, copy=True)
    bulk.X = STORAGES[storage](bulk.X)
    prism(bulk, reference, replicate_key=replicate_key, n_jobs=3)
    layer = bulk.layers["prism_Cancer"]
    assert (is_lazy(layer), is_sparse(layer)) == (is_lazy(bulk.X), is_sparse(bulk.X))
    np.testing.assert_array_equal(parts(bulk), parts(expected))
    np.testing.assert_allclose(ub.get.fractions(bulk), ub.get.fractions(expected), rtol=1e-12)
    np.testing.assert_allclose(ub.get.mean_profiles(bulk), ub.get.mean_profiles(expected), rtol=1e-12)
    profiles = ub.get.profiles(bulk, "Cancer").X
    np.testing.assert_allclose(
        dense(take_rows(profiles, slice(None))), ub.get.profiles(expected, "Cancer").X, rtol=1e-5
    )


def test_backed_input(bulk, reference, fitted, tmp_path):
    bulk.X = sparse.csr_matrix(bulk.X)
    bulk.write_h5ad(tmp_path / "bulk.h5ad")
    backed = ad.read_h5ad(tmp_path / "bulk.h5ad", backed="r")
    prism(backed, reference)
    np.testing.assert_array_equal(parts(backed), parts(fitted))


@pytest.mark.parametrize("storage", ["dask", "sparse dask"])
def test_write_zarr_splits_each_block_once(bulk, reference, fitted, storage, tmp_path, monkeypatch):
    monkeypatch.setattr("unbulk.pp._write_zarr._SPARSE_BATCH_VALUES", 7 * 4 * bulk.n_vars)
    monkeypatch.setattr("unbulk._prism.split._CUBE_VALUES", 7 * 3 * bulk.n_vars)
    calls, split = [], ub._prism.split._split_block
    monkeypatch.setattr("unbulk._prism.split._split_block", lambda *args: calls.append(1) or split(*args))
    bulk.X = STORAGES[storage](bulk.X)
    prism(bulk, reference)
    calls.clear()
    ub.pp.write_zarr(bulk, tmp_path / "out.zarr")
    assert len(calls) == 2
    saved = ad.read_zarr(tmp_path / "out.zarr")
    np.testing.assert_array_equal(parts(saved), parts(fitted))
    np.testing.assert_array_equal(dense(saved.X), fitted.X)
    pd.testing.assert_frame_equal(ub.get.fractions(saved), ub.get.fractions(bulk))
    lazy = ad.experimental.read_lazy(tmp_path / "out.zarr")
    np.testing.assert_array_equal(dense(lazy.layers["prism_Cancer"].compute()), fitted.layers["prism_Cancer"])
    with pytest.raises(FileExistsError):
        ub.pp.write_zarr(bulk, tmp_path / "out.zarr")
    assert [path.name for path in tmp_path.iterdir()] == ["out.zarr"]


def test_one_sample_is_fitted_as_in_its_cohort(bulk, reference, fitted):
    alone = prism(bulk[[4]], reference, copy=True)
    np.testing.assert_array_equal(parts(alone)[:, 0], parts(fitted)[:, 4])


def test_an_empty_sample_keeps_its_row(bulk, reference):
    bulk.X[2] = 0
    with pytest.warns(UserWarning, match="11 converged, 1 no counts"):
        prism(bulk, reference)
    assert list(ub.get.fractions(bulk, of="cells").isna().all(axis=1)) == list(bulk.obs_names == "s2")
    assert np.isnan(parts(bulk)[:, 2]).all()
    assert np.isfinite(ub.get.mean_profiles(bulk)).all(axis=None)


def test_genes_match_by_name_and_namesakes_are_split_alike(bulk, reference, fitted):
    half = bulk.X[:, 10] // 2
    bulk.X[:, 10] -= half
    bulk = with_genes(bulk, ["second", "unknown", "silent"], np.column_stack([half, half, 0 * half]))
    bulk.var["symbol"] = bulk.var_names.str.replace("second", "g5")
    bulk.var_names = [f"row{index}" for index in range(bulk.n_vars)]
    bulk = prism(bulk[:, ::-1], reference, copy=True)[:, ::-1]
    np.testing.assert_allclose(ub.get.fractions(bulk), ub.get.fractions(fitted), rtol=1e-6)
    np.testing.assert_allclose(parts(bulk)[..., [10, -3]].sum(axis=2), parts(fitted)[..., 10], rtol=1e-5)
    assert list(bulk.var["prism_status"][-2:]) == ["not in the reference", "no reads"]
    np.testing.assert_allclose(parts(bulk).sum(axis=0), bulk.X, rtol=1e-5)
    assert ub.get.mean_profiles(bulk)["Cancer"].iloc[-1] == 0
    assert ub.get.profiles(bulk, "Cancer").n_vars == bulk.n_vars - 1


@pytest.mark.parametrize("names", [None, ["Rpl13", "mt-Co1", "Hbb-bs", "Igkc", "Xist"]])
def test_filtered_genes_have_reasons_and_are_still_split(bulk, reference, names):
    reference = reference.copy()
    if names:
        reference.var["symbol"] = [*names, *bulk.var_names[5:]]
        bulk.var_names = reference.var_names = [f"ENSMUSG{index:011d}" for index in range(bulk.n_vars)]
    prism(bulk, reference)
    reasons = ["ribosomal", "mitochondrial", "haemoglobin", "immunoglobulin", "sex chromosome"]
    assert list(bulk.var["prism_status"][:5]) == reasons
    assert np.isfinite(parts(bulk)).all()
    prism(bulk, reference, keep_genes=[bulk.var_names[3]])
    assert list(bulk.var["prism_fitted"][:5]) == [False, False, False, True, False]


def test_mean_profiles_need_no_layers(bulk, reference, fitted):
    prism(bulk, reference, profiles=["Fibroblast"])
    assert [name for name in bulk.layers if name] == ["prism_Fibroblast"]
    prism(bulk, reference, profiles=False)
    assert not [name for name in bulk.layers if name]
    np.testing.assert_allclose(ub.get.mean_profiles(bulk), ub.get.mean_profiles(fitted), rtol=1e-10)
    with pytest.raises(KeyError, match="profiles="):
        ub.get.profiles(bulk, "Cancer")


@pytest.mark.parametrize("group", [None, "b"])
def test_mean_profiles_are_the_weighted_mean_with_its_error(fitted, group):
    rows = fitted[fitted.obs["arm"] == group] if group else fitted
    cancer = ub.get.profiles(rows, "Cancer")
    weights, n = cancer.obs["fraction"].to_numpy(), cancer.n_obs
    mean = np.average(cancer.X, axis=0, weights=weights)
    error = np.sqrt(weights**2 @ (cancer.X - mean) ** 2 * n / (n - 1)) / weights.sum()
    np.testing.assert_allclose(ub.get.mean_profiles(fitted, group=group)["Cancer"], mean, rtol=1e-5)
    np.testing.assert_allclose(fitted.varm["prism_sd"]["Cancer in b" if group else "Cancer"], error, rtol=1e-3)


def test_profile_and_contribution_are_named_apart(fitted):
    profile, contribution = (ub.get.profiles(fitted, "T/NK (CD8+)", normalize=flag) for flag in (True, False))
    np.testing.assert_allclose(profile.X, 1e6 * contribution.X / contribution.X.sum(axis=1, keepdims=True), rtol=1e-5)
    np.testing.assert_array_equal(contribution.X, parts(fitted)[1])
    assert not np.shares_memory(contribution.X, fitted.layers["prism_T_NK (CD8+)"])
    assert list(profile.obs["arm"]) == list(fitted.obs["arm"])


def test_cell_shares_divide_by_rna_per_cell(fitted):
    expected = fitted.obsm["composition"] / [6000, 1500, 3000]
    expected /= expected.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(ub.get.fractions(fitted, of="cells"), expected, atol=0.025)
    equal = dict.fromkeys(["Fibroblast", "T/NK (CD8+)", "Cancer"], 2)
    pd.testing.assert_frame_equal(ub.get.fractions(fitted, of="cells", rna_per_cell=equal), ub.get.fractions(fitted))
    with pytest.raises(ValueError, match="'Fibroblast'"):
        ub.get.fractions(fitted, of="cells", rna_per_cell={"Cancer": 2})


def test_survives_saving_and_subsetting(fitted, round_trip):
    saved = round_trip(fitted.copy())[[5, 1], 10:]
    pd.testing.assert_frame_equal(
        ub.get.fractions(saved, of="cells"), ub.get.fractions(fitted, of="cells").iloc[[5, 1]]
    )
    np.testing.assert_array_equal(
        ub.get.profiles(saved, "T/NK (CD8+)", normalize=False).X, parts(fitted)[1, [5, 1], 10:]
    )
    pd.testing.assert_frame_equal(ub.get.mean_profiles(saved, group="a"), ub.get.mean_profiles(fitted, group="a")[10:])


def test_mudata_round_trip(bulk, reference, fitted, tmp_path):
    data = md.MuData({"rna": bulk})
    data.obs["site"] = list("xyz" * 4)
    prism(data, reference, groupby="site")
    data.write(tmp_path / "data.h5mu")
    saved = md.read_h5mu(tmp_path / "data.h5mu")
    pd.testing.assert_frame_equal(ub.get.fractions(saved), ub.get.fractions(fitted))
    assert list(ub.get.profiles(saved, "Cancer").obs["site"]) == list("xyz" * 4)


def set_value(bulk, value):
    bulk.X[1, 1] = value


def take_logs(bulk):
    bulk.layers["reads"], bulk.X = bulk.X, np.log1p(bulk.X)


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (take_logs, {}, "layer='reads'"),
        (partial(set_value, value=-3), {}, "negative"),
        (partial(set_value, value=np.nan), {}, "NaN.*'s1'"),
        (lambda bulk: setattr(bulk, "obs_names", ["s"] * 12), {}, "Duplicate sample names"),
        (lambda bulk: setattr(bulk, "var_names", "probe_" + bulk.var_names[::-1] + "x"), {}, "probe_.*RPL13"),
        (id, {"groupby": "Arm"}, "'arm'"),
        (id, {"layer": "counts"}, "Unknown layer"),
        (id, {"profiles": ["B cell"]}, "'Fibroblast'"),
        (id, {"n_jobs": 0}, "n_jobs"),
    ],
)
@pytest.mark.filterwarnings("ignore:Observation names")
def test_bad_input_leaves_the_object_unchanged(bulk, reference, spoil, options, message):
    spoil(bulk)
    before = repr(bulk)
    with pytest.raises((ValueError, KeyError), match=message):
        prism(bulk, reference, **options)
    assert repr(bulk) == before


def test_layers_beyond_memory_are_refused_at_once(reference):
    huge = ad.AnnData(np.broadcast_to(np.float32(50), (20_000, 20_000)))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(MemoryError, match=r"4\.8 GB.*profiles="):
        patch.setattr("unbulk._prism.adapter.result.memory_bytes", lambda: 4e9)
        prism(huge, reference)


def test_ensembl_ids_of_real_tumours(shared_data):
    states = ad.read_h5ad(shared_data / "single_cell/melanoma_tirosh2016_states.h5ad")
    reference = ub.pp.reference_from_profiles(states, "cell_type", state_key="state", malignant="Melanoma cells")
    bulk = ad.read_h5ad(shared_data / "bulk/tcga_skcm_counts.h5ad", backed="r")[:4].to_memory()
    bulk.var = pd.DataFrame(index=bulk.var_names + ".7")
    prism(bulk, reference)
    assert bulk.uns["prism"]["matched_read_share"] > 0.9
    assert (bulk.var["prism_status"] == "ribosomal").sum() > 100
    assert ub.get.fractions(bulk).mean().idxmax() == "Melanoma cells"
