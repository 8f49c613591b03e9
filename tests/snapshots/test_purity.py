import anndata as ad
import pytest

import unbulk as ub


def test_dna_purity(genomes, assert_unchanged):
    obs, segments, snvs = genomes
    called = ub.tl.purity(ad.AnnData(obs=obs[[]]), segments=segments, snvs=snvs, copy=True)
    ploidy, estimates = called.obsm["purity_ploidy"], called.obsm["purity_estimates"]
    assert_unchanged(consensus=called.obs, estimates=estimates, ploidy=ploidy, rtol=1e-4)


def test_rna_purity(assert_unchanged):
    bulk = ub.datasets.endometrial_cohort()["rna"].copy()
    del bulk.obs["normal"]  # so that the model has to tell them
    with pytest.warns(UserWarning, match="14 of 109 samples: looks like normal"):
        ub.tl.purity(bulk)
    assert_unchanged(purity=bulk.obs[["purity", "purity_sd"]], rtol=1e-4)
