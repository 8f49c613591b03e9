import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import unbulk as ub
from unbulk._stats.clustered import regress


def log_ratios(bulk, relative_to=None):
    shares = ub.get.fractions(bulk)
    rest = 1 - shares if relative_to is None else shares[[relative_to]].to_numpy()
    return np.log2((shares + 0.002) / (rest + 0.002))


def run(bulk, **options):
    ub.tl.composition(bulk, "group", reference="control", **options)
    return ub.get.composition(bulk).set_index("cell_type")


def test_agrees_with_statsmodels_given_covariates_and_three_groups(cohort):
    rng = np.random.default_rng(0)
    cohort.obs = cohort.obs.assign(group=np.resize(["control", "x", "y"], 40), age=rng.normal(60, 9, 40))
    cohort.obs["site"] = rng.choice(["omentum", "ovary", "ascites"], 40)
    table = run(cohort, covariates=["age", "site"]).query("group == 'y'")
    design = pd.get_dummies(cohort.obs[["group", "age", "site"]], drop_first=True).astype(float)
    for cell_type, values in log_ratios(cohort).items():
        row, fit = table.loc[cell_type], sm.OLS(values, sm.add_constant(design)).fit(cov_type="HC2")
        assert row["log2fc"] == pytest.approx(fit.params["group_y"])
        assert row["upper"] - row["log2fc"] == pytest.approx(2.07 * fit.bse["group_y"], rel=0.03)
        ranked = sm.OLS(values.rank(), sm.add_constant(design.rank())).fit()
        t = ranked.tvalues["group_y"]
        assert row["rank_pvalue"] == pytest.approx(ranked.pvalues["group_y"])
        assert row["rank_correlation"] == pytest.approx(t / np.sqrt(t**2 + ranked.df_resid))


def test_two_plain_groups_give_the_t_test_and_spearman(cohort):
    row, treated = run(cohort).loc["Cancer"], cohort.obs["group"] == "treated"
    values, shares = log_ratios(cohort)["Cancer"], ub.get.fractions(cohort)["Cancer"]
    assert row["pvalue"] == pytest.approx(stats.ttest_ind(values[treated], values[~treated]).pvalue)
    assert (row["rank_correlation"], row["rank_pvalue"]) == pytest.approx(tuple(stats.spearmanr(shares, treated)))
    assert row["mean_group"] == pytest.approx(shares[treated].mean())


def test_pairs_give_the_paired_t_test(cohort):
    cohort.obs["patient"] = np.arange(40) // 2
    row = run(cohort, patient_key="patient", relative_to="Fibroblast").loc["Cancer"]
    values = log_ratios(cohort, "Fibroblast")["Cancer"].to_numpy()
    expected = stats.ttest_rel(values[1::2], values[::2])
    assert row["pvalue"] == pytest.approx(expected.pvalue)
    assert (row["lower"], row["upper"]) == pytest.approx(tuple(expected.confidence_interval()))


def test_relative_to_a_steady_part_only_the_changed_one_differs(simulate):
    bulk = simulate(120, 50, purity=(0.7, 0.4)).decompose()
    assert (run(bulk)["padj"] < 0.05).all()
    table = run(bulk, relative_to="Fibroblast")
    assert (table["padj"] < 0.05).tolist() == [True, False, False]
    assert np.isnan(table.loc["Fibroblast", "pvalue"])


def test_pvalues_are_uniform_under_a_permuted_null(cohort):
    rng, tables = np.random.default_rng(0), []
    for _ in range(80):
        cohort.obs["group"] = rng.permutation(cohort.obs["group"].to_numpy())
        tables.append(run(cohort))
    for column in ("pvalue", "rank_pvalue"):
        assert stats.kstest(pd.concat(tables)[column], "uniform").statistic < 0.1


def test_unequal_numbers_of_samples_a_patient_keep_pvalues_uniform():
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(14), np.resize([1, 2, 6], 14))
    group = (patients < 5).astype(float)[:, None]
    draws = rng.normal(size=(400, 14))[:, patients] + 0.5 * rng.normal(size=(400, len(patients)))
    pvalues = regress(draws.T, group, patients, 1).pvalue[0]
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01


@pytest.mark.parametrize(("groupby", "term"), [("age", "age"), ("~ site + group * age", "group[T.treated]:age")])
def test_numbers_and_formulas_agree_with_statsmodels(cohort, groupby, term):
    rng = np.random.default_rng(0)
    cohort.obs = cohort.obs.assign(age=stats.zscore(rng.normal(size=40), ddof=1), site=rng.choice(["x", "y", "z"], 40))
    ub.tl.composition(cohort, groupby)
    row = ub.get.composition(cohort).set_index("cell_type").loc["Cancer"]
    table = cohort.obs.assign(ratio=log_ratios(cohort)["Cancer"])
    fit = sm.OLS.from_formula(f"ratio ~ {groupby.lstrip('~')}", table).fit()
    assert (row["group"], row["log2fc"]) == (term.replace("T.", ""), pytest.approx(fit.params[term]))
    assert ub.pl.composition(cohort).has_data()
