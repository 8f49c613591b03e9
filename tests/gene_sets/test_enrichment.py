import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import unbulk as ub
from unbulk._gene_sets.enrichment import prerank

LYMPHOCYTES = "T/NK (CD8+)"
pytestmark = pytest.mark.filterwarnings("ignore:The inplace keyword")  # gseapy's use of pandas


def run(data, sets, **options):
    ub.tl.enrichment(data, sets, **{"n_permutations": 200} | options)
    return ub.get.enrichment(data).set_index(["group", "gene_set"])


def test_the_score_is_the_peak_of_the_running_sum(cohort, sets):
    table = run(cohort, sets, reference=LYMPHOCYTES).loc["all"]
    means = ub.get.mean_profiles(cohort)[:-1]
    ratios = np.log2((means["Cancer"] + 1) / (means[LYMPHOCYTES] + 1)).sort_values(ascending=False)
    for name, genes in sets.items():
        inside = ratios.index.isin(genes)
        running = np.cumsum(ratios.abs() * inside / ratios[inside].abs().sum() - ~inside / (~inside).sum())
        assert table.loc[name, "es"] == pytest.approx(running[running.abs().idxmax()], abs=1e-6)
    assert set(table.loc["lymphoid", "leading_edge"].split(";")) == set(sets["lymphoid"])
    assert 0 < table.loc["lymphoid", "pvalue"] <= table.loc["lymphoid", "padj"] < 0.05


def test_random_sets_have_uniform_pvalues(cohort):
    rng = np.random.default_rng(0)
    table = run(cohort, {f"set {i}": rng.choice(cohort.var_names, 25, replace=False) for i in range(300)})
    assert stats.kstest(table["pvalue"], "uniform").pvalue > 0.01


def test_a_balanced_ranking_gives_gseapys_table():
    import gseapy

    ranking = np.random.default_rng(0).normal(size=500)
    order = np.argsort(ranking)
    sets = [order[:200:8], order[300::8], np.arange(30)]
    ours = prerank(ranking, sets, min_genes=10, n_permutations=200, seed=1)
    named = {f"S{index}": [f"G{gene}" for gene in genes] for index, genes in enumerate(sets)}
    theirs = gseapy.prerank(pd.Series(ranking).add_prefix("G"), named, permutation_num=200, seed=1).res2d
    theirs = theirs.sort_values("Term")
    for name, column in {"es": "ES", "nes": "NES", "pvalue": "NOM p-val", "gsea_fdr": "FDR q-val"}.items():
        np.testing.assert_allclose(ours[name], theirs[column].astype(float), atol=0.02 if name == "pvalue" else 1e-6)
    assert [";".join(f"G{gene}" for gene in edge) for edge in ours["leading_edge"]] == list(theirs["Lead_genes"])


def test_a_lopsided_ranking_keeps_its_strongest_sets_and_its_error_rate():
    rng = np.random.default_rng(0)
    ranking = np.sort(1 - rng.exponential(2, 4000))[::-1]
    sets = [np.arange(0, 600, 3), *(rng.choice(4000, 200, replace=False) for _ in range(60))]
    found = prerank(ranking, sets, min_genes=10, n_permutations=100, seed=0)
    assert found["nes"][0] > 1.5 and found["pvalue"][0] < 0.02 and np.isnan(found["gsea_fdr"][0])
    assert stats.kstest(found["pvalue"][1:], "uniform").pvalue > 0.01


def test_the_same_seed_gives_the_same_table(cohort, sets):
    pd.testing.assert_frame_equal(run(cohort, sets), run(cohort, sets))


def test_groups_use_their_own_samples(cohort, sets):
    cohort.obs["state"] = np.where(np.arange(120) < 3, "cold", np.where(cohort.obs["activity"] > 0, "high", "low"))
    for part in ("prism_Cancer", "prism_T_NK (CD8+)"):
        cohort.layers[part][cohort.obs["state"] == ("high" if "Cancer" in part else "low"), 200:230] *= 8
    del cohort.obsm["prism_totals"]  # by which the planted change would be noticed
    with pytest.warns(UserWarning, match="'tiny'|'cold'"):
        table = run(cohort, sets | {"tiny": ["G1"]}, reference=LYMPHOCYTES, groupby="state")
    assert table.loc[("high", "plain"), "nes"] > 1 > -1 > table.loc[("low", "plain"), "nes"]
    assert set(table.loc["cold", "status"]) == {"part nearly absent"}
    assert table.loc[("all", "tiny"), "status"] == "too few genes"


def test_genes_that_are_only_the_references_are_not_ranked(make_cohort, sets):
    reliability = np.ones((300, 3))
    reliability[40:65] = 0
    assert run(make_cohort(reliability=reliability), sets).loc[("all", "lymphoid"), "n_genes"] == 15


@pytest.mark.parametrize("round_trip", ["h5ad"], indirect=True)
def test_tumerics_groups_and_the_plot(cohort, sets, round_trip):
    cohort.obs["purity"] = ub.get.fractions(cohort)["Cancer"]
    ub.tl.tumeric(cohort, groupby="arm", model="paper", unit="cpm", n_bootstraps=20)
    table = run(cohort, sets, key="tumeric")
    assert (table.xs("lymphoid", level=1)["nes"] < -1).all() and (table.xs("down", level=1)["nes"] > 1).all()
    ax = ub.pl.enrichment(round_trip(cohort), ["lymphoid", "plain"])
    assert [label.get_text() for label in ax.get_xticklabels()] == ["all", r"_b \$2\$", "a/1", "c"]
    np.testing.assert_allclose(ax.images[0].get_array()[0], table.xs("lymphoid", level=1)["nes"])
    assert len(ax.collections[0].get_offsets()) == (table.loc[:, ["lymphoid", "plain"], :]["padj"] <= 0.05).sum() > 0
    with pytest.raises(ValueError, match="again with `groupby='event'`"):
        run(cohort, sets, key="tumeric", groupby="event")


def test_bad_input(cohort, sets, monkeypatch):
    with pytest.raises(ValueError, match="itself"):
        run(cohort, sets, reference="Cancer")
    with pytest.raises(KeyError, match="Unknown part"):
        run(cohort, sets, reference="normal")
    monkeypatch.setitem(sys.modules, "gseapy", None)
    with pytest.raises(ImportError, match="pip install gseapy"):
        run(cohort, sets)
    assert "enrichment" not in cohort.uns
