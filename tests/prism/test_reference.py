import anndata as ad
import dask.array as da
import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import unbulk as ub
from unbulk._prism.adapter.reference import read_reference


def summarise(cells, **options):
    return ub.pp.reference(cells, "cell_type", **{"patient_key": "patient", "malignant": "Cancer"} | options)


def assert_same(left, right):
    np.testing.assert_allclose(left.X, right.X, rtol=1e-12)
    np.testing.assert_allclose(left.layers["squares"], right.layers["squares"], rtol=1e-12)
    pd.testing.assert_frame_equal(left.obs.astype(object), right.obs.astype(object))
    assert list(left.var_names) == list(right.var_names)


def test_sums_are_those_of_the_cells(cells, reference):
    table, by = cells.to_df().astype(float), [cells.obs["cell_type"], cells.obs["patient"]]
    np.testing.assert_array_equal(reference.X, table.groupby(by).sum())
    np.testing.assert_allclose(reference.layers["squares"], (table**2).div(table.sum(axis=1), axis=0).groupby(by).sum())
    assert (reference.obs["n_cells"] == 50).all()
    np.testing.assert_allclose(read_reference(reference).rna_per_cell, [6000, 1500, 3000], rtol=0.05)


@pytest.mark.parametrize("matrix", [np.asarray, sparse.csr_matrix, sparse.csc_array])
@pytest.mark.parametrize("store", ["memory", "backed", "lazy", "dask"])
def test_every_storage_gives_one_reference(cells, reference, matrix, store, tmp_path, monkeypatch):
    monkeypatch.setattr("unbulk.pp._reference._SPARSE_BLOCK_CELLS", 55)
    cells.X = da.from_array(cells.X, chunks=(170, 110)).map_blocks(matrix) if store == "dask" else matrix(cells.X)
    if store in ("backed", "lazy"):
        cells.write_h5ad(tmp_path / "cells.h5ad")
        path = tmp_path / "cells.h5ad"
        cells = ad.read_h5ad(path, backed="r") if store == "backed" else ad.experimental.read_lazy(path)
    assert_same(summarise(cells), reference)


def test_sparse_cells_are_never_made_dense(cells, monkeypatch):
    cells.X, toarray, sizes = sparse.csr_matrix(cells.X), sparse.csr_matrix.toarray, []
    monkeypatch.setattr(sparse.csr_matrix, "toarray", lambda self: sizes.append(self.shape[0]) or toarray(self))
    assert max(summarise(cells).n_obs, *sizes) == 12


def test_counts_in_a_layer_raw_or_modality(cells, reference, tmp_path):
    assert_same(summarise(md.MuData({"rna": cells.copy(), "adt": cells[:5, :2].copy()})), reference)
    cells.X = sparse.csr_matrix(cells.X)
    cells.raw, cells.layers["counts"] = cells.copy(), cells.X.copy()
    cells.X = np.log1p(cells.X)
    with pytest.raises(ValueError, match="layer='counts'"):
        summarise(cells)
    assert_same(summarise(cells, layer="counts"), reference)
    assert_same(summarise(cells[:, :20], layer="raw"), reference)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    assert_same(summarise(ad.read_h5ad(tmp_path / "cells.h5ad", backed="r"), layer="raw"), reference)


def test_integer_labels_and_unused_categories(cells):
    cells.obs["cell_type"] = pd.Categorical(np.array([10, 2, 1])[cells.obs["cell_type"].cat.codes], [1, 2, 3, 10])
    sums = read_reference(summarise(cells, malignant=10))
    assert (sums.types, sums.malignant) == (["1", "2", "10"], "10")


def test_survives_saving_and_subsetting(bulk, reference, round_trip):
    saved = round_trip(reference.copy())
    assert_same(saved, reference)
    sums = read_reference(saved[saved.obs["cell_type"] != "Cancer", 50:])
    assert (sums.types, sums.malignant) == (["T/NK (CD8+)", "Fibroblast"], None)
    np.testing.assert_array_equal(sums.rna_per_cell, read_reference(reference).rna_per_cell[1:])
    ub.tl.prism(bulk, saved[:, ::-2], model="paper")
    np.testing.assert_allclose(bulk.obsm["prism_composition"], bulk.obsm["composition"], atol=0.02)


def test_one_donor_warns_and_a_type_of_one_donor_is_kept(bulk, cells):
    with pytest.warns(UserWarning, match="donor variance is unknown"):
        one = summarise(cells[cells.obs["patient"] == "D0"])
    private = summarise(cells[(cells.obs["cell_type"] != "Cancer") | (cells.obs["patient"] == "D0")])
    for reference in (one, private):
        ub.tl.prism(bulk, reference, model="paper")
        np.testing.assert_allclose(ub.get.fractions(bulk), bulk.obsm["composition"], atol=0.025)


def test_unlabelled_cells_are_ignored_or_fitted(cells, reference):
    cells.obs.loc[cells.obs_names[:30], "cell_type"] = None
    assert_same(summarise(cells), summarise(cells[30:]))
    free = summarise(cells, unlabelled="fit")
    np.testing.assert_allclose(free.X.sum(axis=0), cells.X.sum(axis=0), rtol=1e-5)
    np.testing.assert_allclose(free.obs["n_cells"], reference.obs["n_cells"], atol=0.5)
    np.testing.assert_allclose(free.X.sum(axis=1), reference.X.sum(axis=1), rtol=0.02)


def test_the_variable_cancer_does_not_take_in_unlabelled_cells(simulated):
    cells = simulated[1][::6].copy()
    truth = cells.obs["cell_type"].value_counts()
    cells.obs["cell_type"] = cells.obs["cell_type"].where(np.random.default_rng(0).random(cells.n_obs) < 0.5)
    free = ub.pp.reference(cells, "cell_type", patient_key="patient", unlabelled="fit")
    np.testing.assert_allclose(free.obs.groupby("cell_type")["n_cells"].sum()[truth.index], truth, rtol=0.05)


def test_merging_can_name_the_malignant_type(simulated):
    states = ub.pp.reference(simulated[1], "cell_state", patient_key="patient")
    mapping = {"Cancer": [name for name in states.obs["cell_type"].unique() if name.startswith("Cancer")]}
    assert read_reference(ub.pp.merge_types(states, mapping)).malignant is None
    assert read_reference(ub.pp.merge_types(states, mapping, malignant="Cancer")).malignant == "Cancer"
    with pytest.raises(KeyError, match="malignant"):
        ub.pp.merge_types(states, mapping, malignant="Cancer, resting")


def test_cells_without_a_patient_are_kept(cells):
    cells.obs.loc[cells.obs_names[:30], "patient"] = None
    assert summarise(cells).obs.groupby("patient")["n_cells"].sum()["unknown"] == 30


def test_scale_factors_count_only_in_proportion(cells, reference):
    cells.obs["factor"] = cells.X.sum(axis=1, dtype=float) / 777
    scaled = summarise(cells, scale_key="factor")
    np.testing.assert_allclose(scaled.layers["squares"], reference.layers["squares"])
    cells.obs["factor"] = 1.0
    assert np.ptp(summarise(cells, scale_key="factor").obs["scale"]) < 1e-6
    cells.obs["factor"] = -1.0
    with pytest.raises(ValueError, match="positive numbers"):
        summarise(cells, scale_key="factor")


@pytest.mark.parametrize("total", [None, 1e6])
def test_from_profiles_with_one_row_a_type(bulk, reference, total):
    sums = read_reference(reference)
    counts = sums.by_type(sums.counts)
    values = counts if total is None else total * counts / counts.sum(axis=1, keepdims=True)
    profiles = ad.AnnData(values, obs=pd.DataFrame({"type": sums.types, "n": 200}, list("abc")), var=reference.var)
    ub.tl.prism(bulk, ub.pp.reference_from_profiles(profiles, "type", n_cells_key="n"), model="paper")
    np.testing.assert_allclose(ub.get.fractions(bulk)[sums.types], bulk.obsm["composition"], atol=0.02)
    if total is None:
        np.testing.assert_allclose(sorted(bulk.uns["prism"]["rna_per_cell"]), sorted(sums.rna_per_cell))
    else:
        with pytest.raises(ValueError, match="no cell sizes"):
            ub.get.fractions(bulk, of="cells")


@pytest.mark.parametrize("mapping", [{"Host": ["Fibroblast", "Cancer"]}, {"Fibroblast": "Host", "Cancer": "Host"}])
def test_merging_types_equals_relabelling_the_cells(cells, reference, mapping):
    cells.obs["state"] = cells.obs["cell_type"]
    cells.obs["cell_type"] = np.where(cells.obs["state"] == "T/NK (CD8+)", "T/NK (CD8+)", "Host")
    merged = ub.pp.merge_types(reference, mapping)
    assert_same(merged, summarise(cells, state_key="state", malignant="Host"))
    assert read_reference(merged).malignant == "Host"


def test_bad_input_is_explained(bulk, cells, reference):
    with pytest.raises(KeyError, match="'cell_type', 'patient'"):
        ub.pp.reference(cells, "celltype")
    with pytest.raises(KeyError, match="'Cancer'"):
        summarise(cells, malignant="cancer")
    with pytest.raises(KeyError, match="Unknown cell type"):
        ub.pp.merge_types(reference, {"B": "Immune"})
    with pytest.raises(ValueError, match=r"pp\.reference"):
        ub.tl.prism(bulk, cells)
    cells.X[cells.obs["cell_type"] == "Fibroblast"] = 0
    with pytest.raises(ValueError, match="no counts at all for 'Fibroblast'"):
        summarise(cells)
    newer = reference.copy()
    newer.uns["unbulk_reference"]["format_version"] = 99
    with pytest.raises(ValueError, match="Upgrade"):
        read_reference(newer)
