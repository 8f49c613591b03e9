"""One sample, degenerate types, a failed search, and genes and units that are easily lost."""

import anndata as ad
import numpy as np
import pytest
from scipy import sparse

import unbulk as ub
from unbulk._prism.paper import fit as paper


@pytest.fixture
def bulk(simulated):
    return simulated[0][:12].copy()


def test_one_sample_gets_shares_and_a_purity_but_no_regression(simulated, simulated_reference):
    sample = simulated[0][:1].copy()
    ub.tl.prism(sample, simulated_reference)
    ub.tl.purity(sample)
    assert (ub.get.fractions(sample) - sample.obsm["true_fractions"]).abs().max(axis=None) < 0.15
    assert sample.obs["purity"].item() == pytest.approx(ub.tl.purity(simulated[0], copy=True).obs["purity"].iloc[0])
    with pytest.raises(ValueError, match="needs a cohort"):
        ub.tl.tumeric(sample)


def test_the_unit_is_stated_and_cells_compare_with_dna_purity(decomposed):
    assert [ub.pl.fractions(decomposed, of=of).get_ylabel() for of in ("rna", "cells")] == [
        "Fraction of RNA",
        "Fraction of cells",
    ]
    rna, cells = (
        ub.get.fractions(decomposed, of=of)["Cancer"] - decomposed.obs["dna_purity"] for of in ("rna", "cells")
    )
    assert abs(cells.mean()) < min(0.04, abs(rna.mean()))


@pytest.mark.parametrize("model", ["adaptive", "paper"])
def test_a_type_without_variance_is_fitted_and_one_without_counts_is_named(model, bulk, simulated):
    cells = simulated[1]
    one_cell = np.flatnonzero(cells.obs["cell_type"] == "Fibroblast")[0]
    rows = np.r_[np.flatnonzero(cells.obs["cell_type"] != "Fibroblast"), [one_cell] * 50]
    clones = ad.AnnData(sparse.csr_matrix(cells.X[rows]), cells.obs.iloc[rows].reset_index().rename(str), cells.var)
    reference = ub.pp.reference(clones, "cell_type", patient_key="patient", malignant="Cancer")
    shares = ub.get.fractions(ub.tl.prism(bulk, reference, model=model, copy=True))
    assert shares.notna().all(axis=None)
    assert shares["Fibroblast"].corr(bulk.obsm["true_fractions"]["Fibroblast"]) > 0.9

    reference.X[reference.obs["cell_type"] == "Fibroblast"] = 0
    with pytest.raises(ValueError, match="no counts for 'Fibroblast'"):
        ub.tl.prism(bulk, reference, model=model)


def test_a_sample_that_does_not_converge_is_flagged_and_the_rest_finish(bulk, simulated_reference, monkeypatch):
    expected = ub.get.fractions(ub.tl.prism(bulk, simulated_reference, model="paper", copy=True))
    fit_amounts, calls = paper.fit_amounts, iter(range(bulk.n_obs))
    monkeypatch.setattr(paper, "fit_amounts", lambda *given: (*fit_amounts(*given)[:2], next(calls) != 3))
    with pytest.warns(UserWarning, match="1 not converged"):
        ub.tl.prism(bulk, simulated_reference, model="paper", n_jobs=1)
    assert np.flatnonzero(bulk.obs["prism_status"] != "converged").tolist() == [3]
    assert ub.get.fractions(bulk).equals(expected)


def test_genes_on_x_are_reported_though_not_fitted(decomposed):
    genes = ["CXCR3", "IL2RG", "AR"]
    assert (decomposed.var.loc[genes, "prism_status"] == "sex chromosome").all()
    assert (ub.get.profiles(decomposed, "T cell")[:, genes].X.mean(axis=0) > 0).all()
    assert ub.get.mean_profiles(decomposed).loc[["CXCR3", "AR"]].idxmax(axis=1).tolist() == ["T cell", "Cancer"]
