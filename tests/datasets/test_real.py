"""The real data, against copies that were converted from the same sources independently."""

import anndata as ad
import mudata
import numpy as np
import pandas as pd
import pytest

import unbulk as ub
from unbulk._io.expression import expression
from unbulk._prism.adapter.reference import read_reference
from unbulk.datasets import _download


@pytest.fixture(scope="module")
def endometrial():
    return ub.datasets.endometrial_cohort()


def test_addresses_and_checksums_are_the_registered_ones(shared_data):
    registry = pd.read_table(shared_data / "upstream" / "registry.tsv", index_col="file")
    for name in _download.FILES.keys() - {"hgsc_benchmark_bulk.rda", "hgsc_benchmark_pseudobulk.rda"}:  # not listed
        folder, checksum = _download.FILES[name]
        assert [f"{_download.HOST}/{folder}/{name}", checksum] == registry.loc[name, ["url", "sha256"]].tolist()


@pytest.mark.parametrize(
    ("cancer", "copy", "malignant", "added", "n_cells"),
    [
        ("breast", "breast_wu2021_states", "Cancer Epithelial", ["Adipocyte", "Striated muscle", "Keratinocyte"], 0),
        ("lung", "lung_xing2021_states", "Malignant", [], 0),
        (
            "melanoma",
            "melanoma_tirosh2016_states",
            "Melanoma cells",
            ["Keratinocyte", "Adipocyte", "Striated muscle"],
            0,
        ),
        ("ovarian", "hgsc_hippen2023_ref", "Epithelial cells", ["Adipocyte"], 8839),
    ],
)
def test_references(upstream, cancer, copy, malignant, added, n_cells):
    loaded = getattr(ub.datasets, f"{cancer}_reference")()
    expected = ad.read_h5ad(upstream / "single_cell" / f"{copy}.h5ad")
    own = loaded[~loaded.obs["cell_type"].isin(added), expected.var_names]
    sums = [adata.to_df().T.dot(pd.get_dummies(adata.obs["cell_type"].astype(str))) for adata in (own, expected)]
    pd.testing.assert_frame_equal(*sums, check_dtype=False, check_like=True, check_names=False, atol=1)
    reference = read_reference(loaded)
    assert (reference.malignant, list(reference.roles), np.nansum(reference.n_cells)) == (malignant, added, n_cells)
    assert reference.types[reference.rna_per_cell.argmax()] == malignant


def test_ovarian_cohort(upstream, round_trip):
    bulk = round_trip(ub.datasets.ovarian_cohort())
    expected = ad.read_h5ad(upstream / "bulk" / "hgsc_lee2020_cohort.h5ad")[bulk.obs_names, bulk.var_names]
    np.testing.assert_array_equal(bulk.X, expected.to_df())
    assert bulk.obs["response"].tolist() == expected.obs["response"].tolist()
    assert bulk.obs.groupby("response")["patient"].nunique().to_dict() == {"R0": 10, "ER": 10, "PR": 10}


def test_breast_sections(upstream):
    spots = ub.datasets.breast_sections()
    expected = ad.read_h5ad(upstream / "spatial" / "breast_her2st_spatial.h5ad")[spots.obs_names, spots.var_names]
    assert spots.obs["section"].value_counts().to_dict() == {"G2": 467, "H1": 613}
    assert (spots.X != expected.X).nnz == 0
    assert spots.obs["pathology"].tolist() == expected.obs["pathology"].tolist()
    np.testing.assert_allclose(spots.obsm["spatial"], 200 * expected.obs[["array_x", "array_y"]], atol=100)


def test_gene_sets(upstream):
    estimate, hallmark = ub.datasets.estimate_genes(), ub.datasets.hallmark()
    assert {name: len(genes) for name, genes in estimate.items()} == {"stromal": 141, "immune": 141, "common": 10412}
    assert {*estimate["stromal"], *estimate["immune"]} <= set(estimate["common"])
    assert len(hallmark) == 50
    assert "VEGFA" in hallmark["HALLMARK_HYPOXIA"]


def test_endometrial_values_are_those_of_the_whole_data(endometrial, shared_data):
    rna, protein = endometrial["rna"], endometrial["protein"]
    whole = ad.read_h5ad(shared_data / "bulk" / "cptac_ucec_rna.h5ad")[rna.obs_names]
    linear = 2 ** whole.to_df().astype(float) - 1
    np.testing.assert_allclose(rna.X, 1e6 * linear.div(linear.sum(axis=1), axis=0)[rna.var_names], rtol=1e-4)
    np.testing.assert_allclose(endometrial.obs["study_purity"], whole.obs["Purity_Cancer"], atol=1e-4)
    ratios = ad.read_h5ad(shared_data / "bulk" / "cptac_ucec_protein.h5ad")[protein.obs_names, protein.var_names]
    np.testing.assert_allclose(protein.X, ratios.X, atol=0.0051)


def test_endometrial_cohort_keeps_its_units_when_saved_and_cut(endometrial, tmp_path):
    endometrial.write(tmp_path / "cohort.h5mu")
    cohort = mudata.read_h5mu(tmp_path / "cohort.h5mu")
    assert cohort.obs["normal"].value_counts().to_dict() == {False: 95, True: 14}
    units = {name: expression(adata[:, ["EPCAM", "COL1A1", "PTPRC"]]).unit for name, adata in cohort.mod.items()}
    assert units == {"rna": "cpm", "protein": "log_ratio"}
