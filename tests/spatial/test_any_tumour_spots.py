"""Spots with the pan-cancer reference, on real tissue."""

import anndata as ad
import numpy as np
import pytest
from scipy import sparse

import unbulk as ub


@pytest.fixture(scope="module")
def pan(upstream):
    """Without its breast cancers, so that the sections' cancer is new to it."""
    reference = ub.datasets.pan_cancer_reference()
    return reference[~reference.obs["patient"].isin(["Basal breast", "Luminal breast"])].copy()


@pytest.fixture(scope="module")
def section(upstream):
    spots = ad.read_h5ad(upstream / "spatial/breast_her2st_spatial.h5ad")
    return spots[spots.obs["section"] == "B1"].copy()


def test_each_slide_gets_its_own_types_and_only_the_tumour_gets_cancer(upstream, pan, section):
    normals = ad.read_h5ad(upstream / "bulk/tcga_normals_counts.h5ad")
    reads = normals[normals.obs["cancer_type"] == "PRAD"].to_df().iloc[0].reindex(section.var_names, fill_value=0)
    counts = np.random.default_rng(0).multinomial(3000, reads.astype(float) / reads.sum(), 64)
    prostate = ad.AnnData(
        sparse.csr_matrix(counts), var=section.var[[]], obsm={"spatial": np.indices((8, 8)).reshape(2, -1).T}
    )
    spots = ad.concat({"breast": section, "prostate": prostate}, label="slide", index_unique="-")
    ub.tl.prism(spots, pan, library_key="slide", profiles="Cancer", min_counts=0)
    means = ub.get.fractions(spots).groupby([*section.obs["pathology"], *["prostate"] * 64]).mean()
    assert means.loc["invasive cancer", "Cancer"] > 0.5
    assert means.loc[["breast glands", "prostate"], "Cancer"].max() < 0.1
    assert means["Mammary"].idxmax() == "breast glands"
    assert means.loc["prostate", "Prostate"] > 0.2
    assert means["Prostate"].drop("prostate").max() == means["Neuron"].max() == 0
    assert list(spots.uns["prism"]["slides"]["has_cancer"]) == [True, False]
    np.testing.assert_allclose(ub.get.fractions(spots, level="state").sum(axis=1), 1, rtol=1e-4)


def test_a_gene_panel_is_refused(pan, section):
    with pytest.raises(ValueError, match="whole human transcriptome"):
        ub.tl.prism(section[:, ::20].copy(), pan)
