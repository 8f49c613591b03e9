import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import survdiff

import unbulk as ub
from unbulk._survival.outcomes import read_events, read_times
from unbulk._survival.statistics import STATISTICS, FollowUp, scan

LYMPHOCYTES = "T/NK (CD8+)"


def run(data, **options):
    ub.tl.survival(data, "time", "event", **options)
    return ub.get.survival(data).set_index(["cell_type", "feature"])


def bartlett(event, fit):
    return 1 + (len(fit.params) + 1) / (2 * np.sum(event))


def likelihood_ratio(time, event, shared, added):
    full = PHReg(time, np.column_stack([shared, added]), event, ties="efron").fit()
    statistic = 2 * (full.llf - PHReg(time, shared, event, ties="efron").fit().llf)
    return full, stats.chi2.sf(statistic / bartlett(event, full), len(full.params) - shared.shape[1])


@pytest.mark.parametrize(
    ("part", "gene", "n"), [("bulk", "G3", 120), ("Cancer", "G25", 120), (LYMPHOCYTES, "G50", 117)]
)
def test_equals_statsmodels_and_scipy_on_the_exported_table(cohort, part, gene, n):
    row = run(cohort, covariates="age").loc[part, gene]
    patients = ub.get.survival_data(cohort, gene).query("cell_type == @part")
    assert len(patients) == row["n"] == n
    shared = patients[["age", "fraction_Cancer", f"fraction_{LYMPHOCYTES}"]].to_numpy()
    fit, pvalue = likelihood_ratio(patients["time"], patients["event"], shared, stats.zscore(patients["value"], ddof=1))
    np.testing.assert_allclose(row[["hazard_ratio", "pvalue"]].astype(float), [np.exp(fit.params[-1]), pvalue], 1e-3)
    for bound in row[["lower", "upper"]]:
        offset = np.log(bound) * stats.zscore(patients["value"].to_numpy(), ddof=1)
        held = PHReg(patients["time"], shared, patients["event"], offset=offset, ties="efron").fit()
        assert np.sqrt(2 * (fit.llf - held.llf) / bartlett(patients["event"], fit)) == pytest.approx(1.96, abs=0.05)
    halves = patients.groupby(patients["value"] > patients["value"].median())
    expected = stats.logrank(*(stats.CensoredData.right_censored(h["time"], h["event"] == 0) for _, h in halves))
    assert row["logrank_pvalue"] == pytest.approx(expected.pvalue)


def test_values_are_the_parts_log_cpm(cohort):
    run(cohort, features="G3")
    values = ub.get.survival_data(cohort, "G3").query("cell_type == 'Cancer'")["value"]
    np.testing.assert_allclose(values, np.log2(1 + ub.get.profiles(cohort, "Cancer")[:, "G3"].X.ravel()), rtol=1e-5)


def test_planted_genes_are_found_in_their_own_part_only(cohort):
    table = run(cohort)
    planted = [f"G{i}" for i in range(40)]
    assert (table.loc["Cancer"].loc[planted, "padj"] < 0.01).all()
    assert ((table.loc["Cancer"].loc[planted, "hazard_ratio"] > 1) == (np.arange(40) < 20)).all()
    assert set(table.loc[LYMPHOCYTES].loc[planted, "status"]) == {"unreliable in this part"}
    assert table.loc[("Cancer", "G299"), "status"] == "not covered"
    assert len(table) == 4 * cohort.n_vars
    tested = table.loc["bulk"].dropna(subset="pvalue")
    np.testing.assert_allclose(tested["padj"], stats.false_discovery_control(tested["pvalue"]))


def test_the_fits_own_reliability_decides_what_is_tested(make_cohort):
    reliability = np.ones((300, 3))
    reliability[0, 0] = 0.05
    table = run(make_cohort(reliability=reliability), features=["G0", "G1"], parts="Cancer")
    assert table.loc["Cancer", "status"].to_dict() == {"G0": "unreliable in this part", "G1": "converged"}


def test_pvalues_are_uniform_when_patients_are_permuted(cohort):
    rng = np.random.default_rng(0)
    values = rng.permuted(np.tile(np.log2(1 + cohort.X[:, :100].T), (20, 1)), axis=1)
    outcome = FollowUp(
        cohort.obs["time"].to_numpy(), cohort.obs["event"].to_numpy(bool), cohort.obs[["age"]].to_numpy()
    )
    results = pd.DataFrame(scan(outcome, values), columns=STATISTICS)
    for column in ("pvalue", "logrank_pvalue"):
        assert stats.kstest(results[column], "uniform").pvalue > 0.01
        assert (results[column] < 0.05).mean() < 0.07


def test_few_events_make_no_false_discoveries():
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(30):
        outcome = FollowUp(rng.exponential(size=40), np.arange(40) < 8, rng.normal(size=(40, 3)))
        pvalues.append(scan(outcome, rng.normal(size=(200, 40)))[:, STATISTICS.index("pvalue")])
    assert 0.005 < (np.array(pvalues) < 0.01).mean() < 0.013


def test_adjusting_for_composition_removes_a_share_in_disguise(cohort):
    share = ub.get.fractions(cohort)[LYMPHOCYTES]
    cohort.obs["time"] = np.random.default_rng(0).exponential(np.exp(8 * share))
    genes = [f"G{i}" for i in range(40, 80)]
    assert (run(cohort, features=genes, adjust_composition=False).loc["bulk", "padj"] < 0.05).all()
    assert (run(cohort, features=genes).loc["bulk", "padj"] > 0.05).all()
    assert run(cohort, features="fractions").loc[("bulk", LYMPHOCYTES), "hazard_ratio"] < 0.6


def test_labels_are_tested_together_and_one_by_one(cohort):
    table, obs = run(cohort, features="arm").loc["bulk"], cohort.obs
    assert table.loc["arm", "logrank_pvalue"] == pytest.approx(
        survdiff(obs["time"], obs["event"], obs["arm"].cat.codes)[1]
    )
    shares, dummies = ub.get.fractions(cohort).to_numpy()[:, :2], pd.get_dummies(obs["arm"], dtype=float)
    _, pvalue = likelihood_ratio(obs["time"], obs["event"], shares, dummies.iloc[:, 1:])
    assert table.loc["arm", "pvalue"] == pytest.approx(pvalue, rel=1e-4)
    fit, _ = likelihood_ratio(obs["time"], obs["event"], shares, dummies["c"])
    assert table.loc["arm: c", "hazard_ratio"] == pytest.approx(np.exp(fit.params[-1]), rel=1e-4)


def test_scores_and_subtypes(cohort, sets):
    ub.tl.signatures(cohort, sets)
    assert run(cohort, features="signatures").loc[("Cancer", "up/active"), "hazard_ratio"] > 2
    ub.tl.subtypes(cohort, {name: sets[name] for name in ("up/active", "down")})
    table = run(cohort, features="subtypes")
    assert table.loc[("Cancer", "subtype"), "logrank_pvalue"] < 1e-4
    assert table.loc[("Cancer", "subtype: down"), "hazard_ratio"] < 0.5


def test_degenerate_features_say_why(cohort):
    obs = cohort.obs
    cohort.obs = obs.assign(flat=0.1, twin=2 * obs["age"], gaps=obs["age"].where(np.arange(120) < 4), dies=obs["event"])
    table = run(cohort, features=["flat", "twin", "gaps", "dies"], covariates="age").loc["bulk"]
    expected = ["constant", "Cox model not estimable", "too few events", "converged"]
    assert table.loc[["flat", "twin", "gaps", "dies"], "status"].tolist() == expected
    assert table.loc["dies", "pvalue"] < 1e-6


def test_normals_and_later_samples_are_left_out(cohort):
    cohort.obs["patient"] = [f"P{i % 100}" for i in range(120)]
    cohort.obs["sample_type"] = ["Solid Tissue Normal"] * 5 + ["Tumour"] * 115
    cohort.obs.loc["S50", "time"] = np.nan
    table = run(cohort, features="G0")
    counts = {"converged": 99, "patient's later sample": 15, "normal sample": 5, "no outcome": 1}
    assert cohort.obsm["survival_samples"]["status"].value_counts().to_dict() == counts
    pd.testing.assert_frame_equal(
        table[["pvalue", "n"]],
        run(cohort[cohort.obsm["survival_samples"]["status"] == "converged"].copy(), features="G0")[["pvalue", "n"]],
    )


def test_tcga_barcodes_give_patients_and_normals(cohort):
    cohort.obs_names = [f"TCGA-AA-{i // 3:04d}-{('11', '06', '01')[i % 3]}A" for i in range(120)]
    run(cohort, features="G0")
    assert (cohort.obsm["survival_samples"]["status"] == "converged").tolist() == [False, False, True] * 40


@pytest.mark.parametrize(
    ("values", "event_values"),
    [
        (["Dead", "alive ", None], None),
        (["1:DECEASED", "0:LIVING", "[Not Available]"], None),
        (["1:Recurred/Progressed", "0:DiseaseFree", ""], None),
        (["1:DEAD WITH TUMOR", "0:ALIVE OR DEAD TUMOR FREE", "'--"], None),
        (["1:Some new wording", "0:And its opposite", "[Not Evaluated]"], None),
        (["0:Dead", "1:Alive", None], None),
        (["1:DEAD WITH TUMOR", "0:ALIVE OR DEAD TUMOR FREE", None], "1:DEAD WITH TUMOR"),
        (["Yes", "NO", "unknown"], None),
        (pd.array([True, False, None]), None),
        (pd.Categorical(["1.0", "0", "NA"]), None),
        ([2, 1, np.nan], 2),
        ([False, True, None], 0),
        (["gone", "here", None], ["Gone"]),
    ],
)
def test_events_as_people_write_them(values, event_values):
    np.testing.assert_array_equal(read_events(pd.Series(values, name="status"), event_values), [1, 0, np.nan])


@pytest.mark.parametrize(
    ("values", "event_values", "expected"),
    [
        (["Relapse", "None", None], None, [1, 0, np.nan]),
        (["Local", "Distant", "none"], ["Local", "Distant"], [1, 1, 0]),
        (["Dead", "Alive", "None"], None, [1, 0, np.nan]),
    ],
)
def test_none_is_censoring_where_no_other_label_is(values, event_values, expected):
    np.testing.assert_array_equal(read_events(pd.Series(values, name="status"), event_values), expected)


def test_times_as_text_or_durations():
    np.testing.assert_array_equal(read_times(pd.Series(["3", " 0.5", "[Not Available]"])), [3, 0.5, np.nan])
    np.testing.assert_array_equal(read_times(pd.Series(pd.to_timedelta(["36h", None]))), [1.5, np.nan])


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"time": lambda obs: obs["time"] - 2}, {}, "negative"),
        ({"time": "3 years"}, {}, "plain numbers"),
        ({"time": pd.Timestamp("2020-01-01")}, {}, "dates"),
        ({"event": lambda obs: obs["event"] + 1}, {}, "event_values"),
        ({"event": "Alive"}, {}, "Too few events"),
        ({}, {"event_values": "Dead"}, "event_values"),
        ({"twin": lambda obs: obs["age"]}, {"covariates": ["age", "twin"]}, "confounded"),
        ({"id": lambda obs: obs.index}, {"covariates": "id"}, "degrees of freedom"),
        ({}, {"features": "NOPE"}, "Unknown features"),
        ({}, {"parts": "B"}, "Unknown part"),
        ({}, {"min_fraction": 5}, "from 0 to 1"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(cohort, columns, options, message):
    cohort.obs = cohort.obs.assign(**columns)
    before = list(cohort.obs)
    with pytest.raises((ValueError, KeyError), match=message):
        run(cohort, **options)
    assert list(cohort.obs) == before and "survival" not in cohort.uns


@pytest.mark.parametrize("name", ["censored", "CNSR", "is_alive", "relapse_free"])
def test_a_column_of_censoring_is_not_read_as_events(name):
    with pytest.raises(ValueError, match="without an event"):
        read_events(pd.Series([0, 1], name=name))


@pytest.mark.parametrize(
    ("death", "visit", "gap", "time_key"),
    [
        ("days_to_death", "days_to_last_follow_up", np.nan, "days_to_death"),
        ("days_to_death", "days_to_last_followup", 0, "days_to_last_followup"),
        ("demographic.days_to_death", "follow_ups.days_to_follow_up", "'--", "demographic.days_to_death"),
        ("death_days_to", "last_contact_days_to", "[Not Applicable]", "death_days_to"),
        ("died", "seen", np.nan, ["died", "seen"]),
    ],
)
def test_times_of_death_and_of_follow_up_are_joined(cohort, death, visit, gap, time_key):
    time, dead = cohort.obs["time"], cohort.obs["event"] == 1
    cohort.obs[death] = time.astype(object).where(dead, gap)
    cohort.obs[visit] = time.where(~dead, time / 2)  # the dead were last seen some time before
    ub.tl.survival(cohort, time_key, "event", features="G0")
    np.testing.assert_allclose(cohort.obsm["survival_samples"]["time"], time)


@pytest.mark.parametrize(("gap", "lacking"), [(np.nan, 0), (0, 0), (np.nan, 1)])
def test_times_that_one_outcome_lacks_are_refused(cohort, gap, lacking):
    cohort.obs["days_to_death"] = cohort.obs["time"].mask(cohort.obs["event"] == lacking, gap)
    cohort.obs["months_to_last_follow_up"] = cohort.obs["time"] / 30
    with pytest.raises(ValueError, match=r"have no time.*last follow-up"):
        ub.tl.survival(cohort, "days_to_death", "event", features="G0")


def test_a_stray_negative_time_costs_only_its_patient(cohort):
    cohort.obs.loc["S3", "time"] = -7
    with pytest.warns(UserWarning, match="negative times.*'S3'"):
        assert run(cohort, features="G0").loc[("bulk", "G0"), "n"] == 119


@pytest.mark.parametrize("level", [0.5, 0.95])
def test_an_interval_excludes_one_exactly_when_its_pvalue_is_small(cohort, level):
    table = run(cohort[:30].copy(), confidence=level).dropna(subset="pvalue")
    assert (((table["lower"] > 1) | (table["upper"] < 1)) == (table["pvalue"] < 1 - level)).all()
    assert table["hazard_ratio"].between(table["lower"], table["upper"]).all()


def test_proportional_hazards_are_checked():
    rng = np.random.default_rng(0)
    values, age = rng.normal(size=(400, 200)), rng.normal(size=(200, 1))
    time, event = rng.weibull(np.exp(0.7 * values[0])) * np.exp(age[:, 0] / 2), rng.random(200) < 0.8
    pvalues = pd.DataFrame(scan(FollowUp(time, event, age), values), columns=STATISTICS)["ph_pvalue"]
    assert pvalues[0] < 1e-4
    assert stats.kstest(pvalues[1:], "uniform").pvalue > 0.01
    fit = PHReg(time, np.column_stack([age, values[1]]), event).fit()
    scaled, clock = fit.schoenfeld_residuals[event] @ fit.cov_params()[-1], stats.zscore(stats.rankdata(time[event]))
    assert pvalues[1] == pytest.approx(stats.chi2.sf((clock @ scaled) ** 2 / fit.cov_params()[-1, -1], 1), rel=1e-2)


def test_crosstalk_scores_are_features(cohort):
    ub.tl.crosstalk(cohort, pairs=pd.DataFrame({"ligand": ["G50"], "receptor": ["G3"]}), n_bootstraps=0)
    scores, name = ub.get.crosstalk(cohort, by="sample"), f"G50-G3, {LYMPHOCYTES} to Cancer"
    table = run(cohort, features="crosstalk").loc["bulk"]
    np.testing.assert_allclose(table["reliability"][scores.var_names], scores.var["reliability"])
    assert table.index[table["status"] == "converged"].tolist() == [name]
    assert table.loc[name, "n"] == 117
    patients = ub.get.survival_data(cohort, name).set_index("sample")
    np.testing.assert_allclose(patients["value"], scores.to_df().loc[patients.index, name])
    assert ub.pl.survival(cohort, name).get_title().startswith(name)


def test_the_users_own_survival_columns_are_left_alone(cohort):
    cohort.obs = cohort.obs.rename(columns={"time": "survival_time", "event": "survival_status"})
    before = cohort.obs.copy()
    ub.tl.survival(cohort, "survival_time", "survival_status", features="G0")
    pd.testing.assert_frame_equal(cohort.obs, before)


@pytest.mark.filterwarnings("ignore:The inplace keyword")  # mudata's use of pandas
def test_mudata_and_plain_bulk(cohort):
    plain = run(ad.AnnData(cohort.X[:, :-1], obs=cohort.obs, var=cohort.var.iloc[:-1, :0]), features="G0", unit="cpm")
    obs, cohort.obs = cohort.obs, cohort.obs[[]]
    data = md.MuData({"rna": cohort})
    data.obs = obs
    table = run(data, features="G0", adjust_composition=False)
    assert table.loc[("bulk", "G0"), "pvalue"] == pytest.approx(plain.loc[("bulk", "G0"), "pvalue"])


@pytest.mark.parametrize("round_trip", ["h5ad"], indirect=True)
def test_the_plot_shows_kaplan_meier_and_numbers_at_risk(cohort, round_trip):
    table = run(cohort, features=["G0", "G50"], covariates="age")
    saved = round_trip(cohort)
    panels = ub.pl.survival(saved, "G50").child_axes
    assert [panel.get_title().split("\n")[0] for panel in panels] == ["G50 in bulk", f"G50 in {LYMPHOCYTES}"]
    assert f"{table.loc[(LYMPHOCYTES, 'G50'), 'logrank_pvalue']:.2g}" in panels[1].get_title()
    high = ub.get.survival_data(saved, "G50").query("cell_type == @LYMPHOCYTES and group == 'high'")
    times, curve = panels[1].lines[1].get_data()
    steps = [1 - high["event"][high["time"] == time].sum() / (high["time"] >= time).sum() for time in times]
    np.testing.assert_allclose(curve, np.cumprod(steps))
    at_risk = [str((high["time"] >= tick).sum()) for tick in panels[1].get_xticks()]
    assert [text.get_text() for text in panels[1].texts][-len(at_risk) - 1 :] == ["high", *at_risk]
    assert "60 of the 120" in ub.pl.survival(saved[:60], "G0", part="bulk").get_title()


def test_labels_are_plotted_as_typed(cohort):
    run(cohort, features="arm")
    ax = ub.pl.survival(cohort, "arm")
    assert len(ax.lines) == 3 and r"_b \$2\$" in [text.get_text() for text in ax.texts]
