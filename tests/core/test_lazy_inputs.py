"""Nothing is computed or saved from a lazy input that is no longer there."""

import shutil

import anndata as ad
import numpy as np
import pytest
import zarr
from scipy import sparse

import unbulk as ub


@pytest.fixture(params=[np.asarray, sparse.csr_matrix])
def lazy(request, analysed, tmp_path):
    bulk = analysed["prism"]
    ad.AnnData(request.param(bulk.X), bulk.obs[["dna_purity"]], bulk.var[[]]).write_zarr(tmp_path / "in.zarr")
    data = ad.experimental.read_lazy(tmp_path / "in.zarr")
    data.obs, data.var = data.obs.to_memory(), data.var.to_memory()
    return data


@pytest.mark.parametrize("profiles", [None, False, True])
def test_a_deleted_input_is_not_saved_as_zeros(lazy, profiles, analysed, tmp_path):
    if profiles is not None:
        ub.tl.prism(lazy, analysed["reference"], profiles=profiles)
    ub.pp.write_zarr(lazy, tmp_path / "first.zarr")
    assert ad.read_zarr(tmp_path / "first.zarr").X.sum() == pytest.approx(analysed["prism"].X.sum())
    shutil.rmtree(tmp_path / "in.zarr")
    with pytest.raises(FileNotFoundError, match=r"in\.zarr.* has been moved"):
        ub.pp.write_zarr(lazy, tmp_path / "second.zarr")
    assert [path.name for path in tmp_path.iterdir()] == ["first.zarr"]


@pytest.mark.parametrize("tool", ["prism", "tumeric"])
def test_layers_are_not_computed_from_other_values(lazy, tool, analysed, tmp_path):
    getattr(ub.tl, tool)(lazy, analysed["reference"] if tool == "prism" else "dna_purity")
    stored = zarr.open(tmp_path / "in.zarr/X", mode="r+")
    stored = stored["data"] if isinstance(stored, zarr.Group) else stored
    stored[-1] = stored[-1] + 100
    shares = ub.get.fractions(lazy)
    with pytest.raises(ValueError, match="changed on disk"):
        ub.get.profiles(lazy, shares.columns[0]).X.compute()
    with pytest.raises(ValueError, match="changed on disk"):
        ub.pp.write_zarr(lazy, tmp_path / "out.zarr")
    assert not (tmp_path / "out.zarr").exists()


def test_a_lazy_h5ad_is_saved_whole(tmp_path):
    ad.AnnData(np.eye(3), uns={"genes": ["A", "B"]}).write_h5ad(tmp_path / "in.h5ad")
    ub.pp.write_zarr(ad.experimental.read_lazy(tmp_path / "in.h5ad"), tmp_path / "out.zarr")
    saved = ad.read_zarr(tmp_path / "out.zarr")
    assert (saved.X.trace(), list(saved.uns["genes"])) == (3, ["A", "B"])


@pytest.mark.parametrize("tables_loaded", [False, True])
def test_no_tool_reads_zeros_from_a_moved_input(tables_loaded, analysed, tmp_path):
    bulk = analysed["prism"]
    ad.AnnData(bulk.X, bulk.obs[["dna_purity"]], bulk.var[[]]).write_zarr(tmp_path / "in.zarr")
    lazy = ad.experimental.read_lazy(tmp_path / "in.zarr")
    if tables_loaded:
        lazy.obs, lazy.var = lazy.obs.to_memory(), lazy.var.to_memory()
    (tmp_path / "in.zarr").rename(tmp_path / "moved.zarr")
    for call, *arguments in (
        (ub.pp.read_bulk,),
        (ub.pp.assemble,),
        (ub.pp.convert_units, "cpm"),
        (ub.pp.write_zarr, tmp_path / "new" / "out.zarr"),
        (ub.tl.prism, analysed["reference"]),
        (ub.tl.tumeric, "dna_purity"),
    ):
        with pytest.raises(FileNotFoundError, match="has been moved"):
            call(lazy, *arguments)
    (tmp_path / "moved.zarr").rename(tmp_path / "in.zarr")
    ub.pp.write_zarr(lazy, tmp_path / "new" / "out.zarr")
    assert ad.read_zarr(tmp_path / "new" / "out.zarr").obs.equals(bulk.obs[["dna_purity"]])


def test_a_subset_of_genes_is_not_scaled_to_a_million(lazy):
    ub.tl.tumeric(lazy, "dna_purity", n_bootstraps=0)
    with pytest.raises(ValueError, match="Get the profiles first"):
        ub.get.profiles(lazy[:, :50], "cancer")


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_dense_store_may_leave_out_chunks_of_zeros(tmp_path):
    counts = np.random.default_rng(0).poisson(50, (40, 200)) * (np.arange(200) >= 100)
    store = zarr.open_group(tmp_path / "in.zarr", mode="w")
    ad.io.write_elem(store, "/", ad.AnnData(counts))
    ad.io.write_elem(store, "X", counts, dataset_kwargs={"chunks": (40, 100), "shards": None})
    assert store["X"].nchunks_initialized == 1
    zarr.consolidate_metadata(tmp_path / "in.zarr")
    ub.pp.write_zarr(ad.experimental.read_lazy(tmp_path / "in.zarr"), tmp_path / "out.zarr")
    np.testing.assert_array_equal(ad.read_zarr(tmp_path / "out.zarr").X, counts)


@pytest.mark.parametrize("lazy", [sparse.csr_matrix], indirect=True)
def test_a_deleted_chunk_is_not_read_as_zeros(lazy, tmp_path):
    chunks = [path for path in (tmp_path / "in.zarr/X").rglob("0") if path.is_file() and "indptr" not in path.parts]
    chunks[0].unlink()
    for call, *arguments in ((ub.pp.write_zarr, tmp_path / "out.zarr"), (ub.tl.tumeric, "dna_purity")):
        with pytest.raises(FileNotFoundError, match="lacks its chunk"):
            call(lazy, *arguments)
