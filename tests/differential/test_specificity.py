import numpy as np
import pandas as pd
import pytest
from scipy import stats

import unbulk as ub
from unbulk._differential.specificity import comparable_genes, exceeds


def test_scores_follow_the_definition(cohort):
    cohort.varm["prism_mean"].iloc[:4] = [[8, 0, 0], [5, 5, 5], [2, 8, 4], [0, 0, 0]]
    ub.tl.specificity(cohort)
    table = ub.get.specificity(cohort)
    np.testing.assert_allclose(table["specificity"][:4], [1, 0, (0.75 + 0.5) / 2, np.nan])
    assert table["cell_type"][[0, 2]].tolist() == ["Cancer", "Fibroblast"]
    assert table.loc[3, ["cell_type", "share", "bulk_share"]].isna().all()


def test_the_papers_checks_hold_on_simulated_tumours(decomposed):
    markers = {"Cancer": ["EPCAM", "CD3D"], "Fibroblast": ["COL1A1", "no such gene"]}
    with pytest.warns(UserWarning, match="no such gene"):
        bulk = ub.tl.specificity(decomposed, markers=markers, copy=True)
    checked = ub.get.specificity(bulk, kind="markers").set_index("gene")
    assert checked["top_type"].to_dict() == {"EPCAM": "Cancer", "CD3D": "T cell", "COL1A1": "Fibroblast"}
    assert (checked[["pvalue_types", "pvalue_bulk"]].max(axis=1) < 1e-6).tolist() == [True, False, True]
    housekeeping = ub.get.specificity(bulk, kind="housekeeping").iloc[0]
    assert housekeeping["specificity"] < housekeeping["comparable_specificity"]
    assert housekeeping["pvalue"] < 1e-6


def test_marker_tests_agree_with_scipy(cohort):
    ub.tl.specificity(cohort, markers={"Cancer": ["g7"]})
    own = ub.get.profiles(cohort, "Cancer").X[:, 7]
    expected = stats.mannwhitneyu(own, cohort.X[:, 7] / cohort.X.sum(axis=1) * 1e6, alternative="greater").pvalue
    assert ub.get.specificity(cohort, kind="markers")["pvalue_bulk"].item() == pytest.approx(expected)


def test_random_genes_do_not_pass_for_housekeeping_genes():
    rng = np.random.default_rng(0)
    levels = rng.lognormal(size=3000)
    scores = rng.normal(size=3000) - np.log(levels)  # well-expressed genes are less specific anyway
    draws = [rng.choice(3000, 15, replace=False, p=levels / levels.sum()) for _ in range(200)]
    assert np.mean([exceeds(scores, scores[genes]) < 0.05 for genes in draws]) > 0.5
    assert np.mean([exceeds(scores[comparable_genes(levels, genes)], scores[genes]) < 0.05 for genes in draws]) < 0.08


def test_a_state_that_the_reference_lacks_makes_no_false_link_to_the_microenvironment(simulate):
    simulation = simulate(120)
    reads = simulation.profiles * simulation.shares.mean(axis=0)[:, None]
    specific = np.flatnonzero(reads[0] > 0.9 * reads.sum(axis=0))
    hidden = specific[::2]  # fibroblasts make these too, unknown to the reference
    simulation.expression[:, 1, hidden] += 3 * simulation.profiles[0, hidden]
    bulk = simulation.decompose(reference_error=0.1)
    fibroblasts, cancer = ub.get.fractions(bulk)["Fibroblast"], ub.get.profiles(bulk, "Cancer").to_df()
    assert cancer.iloc[:, hidden].corrwith(fibroblasts).median() > 0.4

    ub.tl.specificity(bulk)
    kept = ub.get.specificity(bulk, part="Cancer", min_share=0.8)["gene"]
    assert not bulk.var_names[hidden].isin(kept).any()
    assert bulk.var_names[specific[1::2]].isin(kept).mean() > 0.8

    bulk.obs["stroma"] = pd.qcut(fibroblasts, 2, labels=["low", "high"])
    ub.tl.differential(bulk, "stroma", reference="low")
    assert not (ub.get.differential(bulk)["padj"] < 0.05).any()


def test_unknown_markers_are_refused(cohort):
    with pytest.raises(KeyError, match="Unknown part 'Tumour'"):
        ub.tl.specificity(cohort, markers={"Tumour": ["g1"]})
    with pytest.raises(ValueError, match="None of the genes in `markers`"):
        ub.tl.specificity(cohort, markers={"Cancer": ["EPCAM"]})
    assert "specificity" not in cohort.var
