"""Trouble that users of other deconvolution tools have reported, numbered as in ../shared/users.md.

The other reports are tested with their features:

1-8, 32  reading/test_reports.py
10       prism/test_reference.py: sparse_cells_are_never_made_dense
12       prism/test_prism.py: layers_beyond_memory; spatial/test_spot_model.py: no_cube
14, 15   prism/test_reference.py: one_donor_warns_and_a_type_of_one_donor_is_kept
16       adaptive/: the_misfit_rises, its_markers_are_named, unknown_takes_the_missing_share
17       adaptive/: each_patient_is_held_out, look_alikes_are_named
18       adaptive/: a_zero_tumour_control; tumeric/test_inputs.py: normal_tissue_given_as_tumours
19       purity/test_rna_purity.py: normal_tissue_is_flagged; tumeric/test_inputs.py: suspect_samples_stay_out
21       adaptive/: a_rare_type_gets_an_upper_bound
22       adaptive/: reliability_follows_each_genes_accuracy; crosstalk/test_plots.py: unreliable_scores
25, 26   spatial/test_spot_model.py: every_spot_keeps_its_row, markers_are_not_filtered_out
28, 29   prism/test_prism.py: cell_shares_divide_by_rna_per_cell, profile_and_contribution_are_named_apart
30       differential/test_differential.py: pairing_finds_a_change, pvalues_are_uniform
31       differential/test_specificity.py: a_state_that_the_reference_lacks
33       adaptive/: a_new_biopsy_does_not_depend_on_its_company
36       crosstalk/test_scores.py: sorted_samples_and_tables_score_alike
"""

import asyncio
import os
import socket
import tracemalloc

import anndata as ad
import numpy as np
import pytest
from scipy import sparse

import unbulk as ub
from unbulk._core import blocks
from unbulk._prism import paper


@pytest.fixture
def bulk(simulated):
    return simulated[0][:12].copy()


@pytest.fixture(scope="module")
def frozen(simulated, simulated_reference):
    return ub.pp.freeze_reference(simulated_reference, simulated[0][:24])


def test_09_memory_grows_far_slower_than_the_cohort(simulated, frozen, monkeypatch):
    monkeypatch.setattr("unbulk._prism.split._CUBE_VALUES", 200_000)
    monkeypatch.setattr(blocks, "_BLOCK_VALUES", 50_000)

    def peak(n_samples):
        cohort = ad.AnnData(np.resize(simulated[0].X, (n_samples, simulated[0].n_vars)), var=simulated[0].var)
        tracemalloc.start()
        ub.tl.prism(cohort, frozen, profiles=False, n_jobs=1)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(2)  # compiles and imports
    added_input = 300 * simulated[0].X[0].nbytes
    assert peak(400) - peak(100) < added_input


def test_11_threads_run_inside_a_notebooks_event_loop_and_show_progress(bulk, frozen, monkeypatch, capsys):
    monkeypatch.setattr(blocks, "_PROGRESS_DELAY", 0)
    monkeypatch.setattr(os, "fork", lambda: pytest.fail("A fork can hang a notebook."), raising=False)

    async def cell():
        ub.tl.prism(bulk, frozen, n_jobs=32)

    asyncio.run(cell())
    assert "Fitting: 100%" in capsys.readouterr().err
    assert ub.get.fractions(bulk).equals(ub.get.fractions(ub.tl.prism(bulk, frozen, n_jobs=1, copy=True)))


def test_13_one_sample_gets_shares_and_a_purity_but_no_regression(simulated, simulated_reference):
    sample = simulated[0][:1].copy()
    ub.tl.prism(sample, simulated_reference)
    ub.tl.purity(sample)
    assert (ub.get.fractions(sample) - sample.obsm["true_fractions"]).abs().max(axis=None) < 0.15
    assert sample.obs["purity"].item() == pytest.approx(ub.tl.purity(simulated[0], copy=True).obs["purity"].iloc[0])
    with pytest.raises(ValueError, match="needs a cohort"):
        ub.tl.tumeric(sample)


def test_20_the_unit_is_stated_and_cells_compare_with_dna_purity(decomposed):
    assert [ub.pl.fractions(decomposed, of=of).get_ylabel() for of in ("rna", "cells")] == [
        "Share of RNA",
        "Share of cells",
    ]
    rna, cells = (
        ub.get.fractions(decomposed, of=of)["Cancer"] - decomposed.obs["dna_purity"] for of in ("rna", "cells")
    )
    assert abs(cells.mean()) < min(0.04, abs(rna.mean()))


@pytest.mark.parametrize("model", ["adaptive", "paper"])
def test_23_a_type_without_variance_is_fitted_and_one_without_counts_is_named(model, bulk, simulated):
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


def test_24_a_sample_that_does_not_converge_is_flagged_and_the_rest_finish(bulk, simulated_reference, monkeypatch):
    expected = ub.get.fractions(ub.tl.prism(bulk, simulated_reference, model="paper", copy=True))
    fit_amounts, calls = paper.fit_amounts, iter(range(bulk.n_obs))
    monkeypatch.setattr(paper, "fit_amounts", lambda splitter: (fit_amounts(splitter)[0], next(calls) != 3))
    with pytest.warns(UserWarning, match="1 not converged"):
        ub.tl.prism(bulk, simulated_reference, model="paper", n_jobs=1)
    assert np.flatnonzero(bulk.obs["prism_status"] != "converged").tolist() == [3]
    assert ub.get.fractions(bulk).equals(expected)


def test_27_genes_on_x_are_reported_though_not_fitted(decomposed):
    genes = ["CXCR3", "IL2RG", "AR"]
    assert (decomposed.var.loc[genes, "prism_status"] == "sex chromosome").all()
    assert (ub.get.profiles(decomposed, "T cell")[:, genes].X.mean(axis=0) > 0).all()
    assert ub.get.mean_profiles(decomposed).loc[["CXCR3", "AR"]].idxmax(axis=1).tolist() == ["T cell", "Cancer"]


def test_34_the_first_tutorials_claims_hold(decomposed):
    bulk = ub.tl.composition(decomposed, "phase", reference="before", patient_key="patient", copy=True)
    changes = ub.get.composition(bulk).set_index("cell_type")["log2fc"]
    assert (changes.idxmin(), changes.idxmax()) == ("Cancer", "T cell")

    ub.tl.differential(bulk, "phase", reference="before", patient_key="patient")
    called = ub.get.differential(bulk).query("padj < 0.05")
    is_right = (bulk.var.loc[called["gene"], "true_log2fc_phase"] != 0).to_numpy() & (called["cell_type"] == "Cancer")
    assert is_right.sum() >= 70
    assert is_right.mean() >= 0.9

    tumours = ub.datasets.endometrial_cohort()["rna"]
    ub.tl.tumeric(tumours, "study_purity", normal="normal", n_bootstraps=0)
    ub.tl.crosstalk(tumours, n_bootstraps=0)
    means = ub.get.mean_profiles(tumours).loc[["EPCAM", "CSF1R"], ["cancer", "stroma"]]
    assert means.idxmax(axis=1).tolist() == ["cancer", "stroma"]
    scores = ub.get.crosstalk(tumours).query("ligand == 'CSF1' and receptor == 'CSF1R'").groupby("target")["rc"].sum()
    assert scores["stroma"] > 4 * scores["cancer"]


def test_35_nothing_uses_the_network_and_the_pair_list_is_named(simulated, frozen, monkeypatch):
    for name in ("socket", "getaddrinfo"):
        monkeypatch.setattr(socket, name, lambda *_, **__: pytest.fail("The network was used."))
    bulk = ub.pp.read_bulk(simulated[0][:24].to_df())
    ub.tl.prism(bulk, frozen)
    ub.tl.purity(bulk)
    ub.tl.crosstalk(bulk, n_bootstraps=0)
    assert bulk.uns["crosstalk"]["params"]["resource"] == "ramilowski2015"
    assert bulk.uns["crosstalk"]["unbulk_version"] == ub.__version__
