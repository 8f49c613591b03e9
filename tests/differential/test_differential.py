import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from statsmodels.stats.multitest import multipletests

import unbulk as ub
from unbulk._differential.effects import Bulk, adjust_by_level
from unbulk._stats.fdr import adjust

SHIFT = (0.7, 0.4)
T_CELL = "T/NK (CD8+)"


def run(bulk, **options):
    ub.tl.differential(bulk, "group", reference="control", **options)
    return ub.get.differential(bulk)


def right_and_wrong(table, cell_type, planted):
    calls = table[table["padj"] < 0.05]
    right = ((calls["cell_type"] == cell_type) & calls["gene"].isin(planted.index)).sum()
    return right, len(calls) - right


def t_test_calls(bulk, part):
    profiles, treated = np.log1p(ub.get.profiles(bulk, part).to_df()), bulk.obs["group"] == "treated"
    return profiles.columns[adjust(stats.ttest_ind(profiles[treated], profiles[~treated]).pvalue) < 0.05]


def test_fdr_is_benjamini_hochberg_and_skips_gaps():
    pvalues = np.random.default_rng(0).beta(0.3, 1, (20, 3))
    pvalues[::4] = np.nan
    tested = ~np.isnan(pvalues)
    np.testing.assert_allclose(adjust(pvalues)[tested], multipletests(pvalues[tested], method="fdr_bh")[1])
    assert np.isnan(adjust(pvalues)[~tested]).all()


@pytest.mark.parametrize("cell_type", ["Cancer", "Fibroblast"])
def test_finds_and_measures_a_planted_change_despite_a_purity_shift(simulate, cell_type):
    simulation = simulate(purity=SHIFT)
    planted = simulation.plant(cell_type)
    table = run(simulation.decompose())
    right, wrong = right_and_wrong(table, cell_type, planted)
    assert right >= 30 and wrong <= 2
    own = table[table["cell_type"] == cell_type].set_index("gene").loc[planted.index]
    assert (own["log2fc"] / planted).median() == pytest.approx(1, abs=0.15)
    assert planted.between(own["lower"], own["upper"]).mean() >= 0.9


def test_a_change_does_not_leak_into_other_types_as_it_does_in_split_profiles(simulate):
    simulation = simulate()
    planted = simulation.plant("Cancer")
    bulk = simulation.decompose()
    assert planted.index.isin(t_test_calls(bulk, T_CELL)).mean() > 0.9
    leaked = run(bulk).query("cell_type == @T_CELL and gene in @planted.index")
    assert (leaked["verdict"] == "changed in another type").mean() > 0.9
    assert not (leaked["padj"] < 0.05).any()


def test_a_purity_shift_alone_finds_nothing_unlike_split_profiles(simulate):
    bulk = simulate(purity=SHIFT).decompose(share_error=0.3)
    assert len(t_test_calls(bulk, "Cancer")) > 50
    table = run(bulk)
    assert not (table["padj"] < 0.05).any()
    assert 0.02 < (table["pvalue_any"] < 0.05).mean() < 0.08


def test_a_share_that_has_followed_changed_markers_is_set_right(simulate):
    simulation = simulate()
    planted = simulation.plant("Fibroblast", 60)
    bulk = simulation.decompose()
    shares = bulk.obsm["prism_fractions"]
    shares.loc[simulation.treated, "Fibroblast"] *= 3
    bulk.obsm["prism_fractions"] = shares.div(shares.sum(axis=1), axis=0)
    right, wrong = right_and_wrong(run(bulk), "Fibroblast", planted)
    assert right >= 40 and wrong <= 3


def test_pvalues_are_uniform_under_a_permuted_null(simulate):
    bulk, rng, tables = simulate().decompose(), np.random.default_rng(0), []
    for _ in range(3):
        bulk.obs["group"] = rng.permutation(bulk.obs["group"].to_numpy())
        tables.append(run(bulk))
    table = pd.concat(tables)
    assert stats.kstest(table["pvalue_any"], "uniform").statistic < 0.06
    assert 0.03 < (table["pvalue_any"] < 0.05).mean() < 0.065
    assert (table.loc[table["pvalue"] < 0.01, "probability"] > 0.9).all()


@pytest.mark.parametrize("treated", [np.arange(20) < 10, np.arange(60) < 3], ids=["10 against 10", "3 against 57"])
def test_small_groups_lose_power_but_not_calibration(simulate, treated):
    table = run(simulate(len(treated), treated=treated, purity=SHIFT).decompose())
    assert not (table["padj"] < 0.05).any()
    assert (table["pvalue_any"] < 0.05).mean() < 0.065


def test_genes_that_are_high_in_a_few_tumours_do_not_pass_in_a_small_group(simulate):
    simulation = simulate(60, 4000, treated=np.arange(60) < 6)
    simulation.expression *= np.exp(3 * (simulation.rng.random((60, 1, 4000)) < 0.15))
    assert (run(simulation.decompose())["pvalue_any"] < 0.002).mean() < 0.004


def test_a_gene_that_two_of_three_samples_happen_to_express_does_not_pass(simulate):
    simulation = simulate(20, 1000, treated=np.arange(20) < 3)
    simulation.expression[:2, :, :10] *= np.array([8, 30])[:, None, None]
    simulation.expression[:3, :, 10:20] *= 30
    changed = (run(simulation.decompose())["padj_any"] < 0.05).to_numpy()[::3]
    assert changed[:10].sum() <= 3 and changed[10:20].all()


def test_a_shift_that_unsure_shares_have_missed_is_not_taken_for_a_change(simulate):
    simulation = simulate(120, 1200)
    hidden = simulation.rng.normal(size=120) + 1.2 * simulation.treated
    simulation.expression *= np.exp(np.outer(hidden, simulation.rng.normal(0, 0.3, 1200)))[:, None]
    simulation.shares[simulation.treated] = 0.8 * simulation.shares[simulation.treated] + [0.2, 0, 0]
    bulk = simulation.decompose(state_error=True)
    assert (run(bulk)["padj_any"] < 0.05).mean() > 0.3
    bulk.obsm["prism_fraction_sd"][:] = 0.2
    assert (run(bulk)["padj_any"] < 0.05).mean() < 0.005


def test_a_type_that_no_sample_holds_gets_no_calls(simulate):
    simulation = simulate(40)
    simulation.shares[:, 1:] = np.outer(1 - simulation.shares[:, 0], [1, 0])
    planted = simulation.plant("Fibroblast")
    table = run(simulation.decompose(state_error=True), gene_sets={"some": list(planted.index)})
    right, wrong = right_and_wrong(table, "Fibroblast", planted)
    assert right >= 30 and wrong <= 3
    assert table.loc[table["cell_type"] == T_CELL, "probability"].max() < 0.5


def test_pairing_finds_a_change_in_t_cells_after_treatment(simulate):
    simulation = simulate(40, patients=np.arange(40) // 2, purity=(0.5, 0.4))
    planted = simulation.plant(T_CELL, fold=1.6)
    bulk = simulation.decompose()
    paired, unpaired = run(bulk), run(bulk, patient_key=False)
    right, wrong = right_and_wrong(paired, T_CELL, planted)
    assert right >= 25 and wrong <= 2
    assert (paired.eval("upper - lower") / unpaired.eval("upper - lower"))[paired["share"] > 0.5].median() < 0.85


def test_repeated_samples_do_not_count_as_patients(simulate):
    bulk = simulate(48, patients=np.arange(48) // 4, treated=np.arange(48) < 24).decompose()
    assert (run(bulk, patient_key=False)["pvalue_any"] < 0.05).mean() > 0.15
    table = run(bulk)
    assert 0.02 < (table["pvalue_any"] < 0.05).mean() < 0.07
    assert not (table["padj"] < 0.05).any()


def test_a_covariate_takes_its_effect_in_any_type(simulate):
    simulation = simulate()
    batch = simulation.rng.random(80) < np.where(simulation.treated, 0.8, 0.2)
    simulation.obs["batch"] = np.where(batch, "first", "second")
    simulation.expression[batch] *= simulation.rng.lognormal(0, 0.6, (3, 600))
    planted = simulation.plant("Cancer")
    bulk = simulation.decompose()
    assert right_and_wrong(run(bulk), "Cancer", planted)[1] > 30
    right, wrong = right_and_wrong(run(bulk, covariates="batch"), "Cancer", planted)
    assert right >= 28 and wrong <= 2


def test_hidden_factors_add_power_but_never_take_a_real_difference(simulate):
    def calls(shift, n_factors):
        simulation = simulate()
        activity = simulation.rng.normal(size=80) + shift * simulation.treated
        simulation.expression[:, 0] *= np.exp(np.outer(activity, np.resize([0.8, -0.8, 0], 600)))
        planted = simulation.plant("Cancer", fold=1.7)
        found = run(simulation.decompose(), n_factors=n_factors).query("padj_any < 0.05")["gene"].unique()
        return planted.index.isin(found).sum(), len(found)

    assert calls(0, 8)[0] > 1.1 * calls(0, 0)[0]
    assert calls(1.5, 8)[1] > 0.9 * calls(1.5, 0)[1] > 200


@pytest.mark.parametrize("changed_share", [0.02, 0.6])
def test_weights_by_expression_find_more_at_the_stated_fdr(changed_share):
    rng, levels = np.random.default_rng(0), np.arange(20_000.0)
    bulk = Bulk(levels[:, None], None, None, None, None)
    changed = (levels > 10_000) & (rng.random((40, len(levels))) < changed_share)
    pvalues = 2 * stats.norm.sf(np.abs(rng.normal(3 * changed)))
    weighted, plain = np.array([(adjust_by_level(row, bulk), adjust(row)) for row in pvalues]).swapaxes(0, 1)
    assert (weighted[changed] < 0.05).sum() > 1.15 * (plain[changed] < 0.05).sum()
    assert 0.035 < 1 - changed[weighted < 0.05].mean() < 0.06
    assert (weighted >= pvalues).all()


def test_a_modest_difference_along_a_hidden_factor_is_found_as_by_a_plain_regression(simulate):
    simulation = simulate(40, 1200)
    activity = stats.zscore(simulation.rng.normal(size=(20, 2)), axis=0).ravel() + 1.1 * simulation.treated
    loadings = np.resize([1.0, -1.0, 0, 0], 1200)
    simulation.expression *= np.exp(np.outer(activity, loadings))[:, None]
    bulk = simulation.decompose()
    logs = np.log(bulk.X + 1.0)
    logs -= np.median(logs - logs.mean(axis=0), axis=1, keepdims=True)
    design = np.column_stack([simulation.treated, bulk.obsm["prism_fractions"]])
    slopes, squares = np.linalg.lstsq(design, logs)[:2]
    t = slopes[0] / np.sqrt(squares / 36 * np.linalg.inv(design.T @ design)[0, 0])
    plain = adjust(2 * stats.t.sf(np.abs(t), 36)) < 0.05
    found = (run(bulk)["padj_any"] < 0.05).to_numpy()[::3]
    assert found[loadings != 0].sum() >= plain[loadings != 0].sum() > 100
    assert found[loadings == 0].sum() < 0.07 * found.sum()  # 5% is expected, with an SD of 0.9%
    assert bulk.uns["differential"]["comparisons"]["n_factors"].item() == 0


def test_a_type_that_is_probably_not_the_source_is_never_called(simulate):
    simulation = simulate()
    simulation.plant("Cancer", 200)
    simulation.plant("Fibroblast", 10)
    table = run(simulation.decompose())
    assert (table.loc[table["padj"] < 0.05, "probability"] > 0.5).all()
    assert (table.loc[table["probability"] < 0.1, "padj"] > 0.4).all()
    assert table["pvalue"].between(table["pvalue_any"], table["padj"]).all()


def test_a_gene_switched_on_in_a_small_type_is_not_given_to_the_large_one(simulate):
    simulation = simulate()
    level = simulation.shares.mean(axis=0) @ simulation.profiles
    genes = np.flatnonzero(simulation.profiles[2] < 0.15 * level)[:30]
    simulation.expression[np.ix_(simulation.treated, [2], genes)] += 8 * level[genes]
    table = run(simulation.decompose(state_error=True))
    right, wrong = right_and_wrong(table, T_CELL, pd.Series(0, [f"g{gene}" for gene in genes]))
    assert right >= 24 and wrong <= 2


def test_the_type_cannot_be_told_where_the_shares_do_not_vary(simulate):
    simulation = simulate()
    simulation.shares[:] = [0.4, 0.3, 0.3]
    genes = np.flatnonzero(simulation.profiles.min(axis=0) > 0.4 * simulation.profiles.max(axis=0))[:20]
    simulation.expression[np.ix_(simulation.treated, [1], genes)] *= 3
    table = run(simulation.decompose(share_error=0))
    changed = table[table["gene"].isin([f"g{gene}" for gene in genes])]
    assert not (changed["padj"] < 0.05).any()
    assert (changed["verdict"] == "changed, but the type cannot be told").mean() >= 0.8


def test_each_of_several_groups_is_compared_with_the_reference(simulate):
    simulation = simulate(120)
    simulation.obs["group"] = groups = np.resize(["late", "control", "early"], 120)
    early = simulation.plant("Cancer", samples=groups == "early")
    late = simulation.plant("Fibroblast", samples=groups == "late")
    bulk = simulation.decompose()
    run(bulk)
    for group, cell_type, planted in (("early", "Cancer", early), ("late", "Fibroblast", late)):
        right, wrong = right_and_wrong(ub.get.differential(bulk, group=group), cell_type, planted)
        assert right >= 30 and wrong <= 2
    with pytest.raises(ValueError, match="pass `group=`"):
        ub.pl.differential(bulk)


def test_works_on_both_kinds_of_decomposition(simulated, simulated_reference):
    bulk = simulated[0].copy()
    ub.tl.prism(bulk, simulated_reference, profiles=False)
    ub.tl.tumeric(bulk, "dna_purity")
    planted = bulk.var["true_log2fc_subtype"].loc[lambda truth: truth != 0]
    for key, cancer in (("prism", "Cancer"), ("tumeric", "cancer")):
        ub.tl.differential(bulk, "subtype", reference="luminal", key=key, patient_key="patient")
        right, wrong = right_and_wrong(ub.get.differential(bulk), cancer, planted)
        assert right >= 80 and wrong <= 4


def test_protein_ratios_with_gaps(simulate):
    simulation = simulate(n_genes=300)
    planted = simulation.plant("Cancer", 20)
    ratios = np.log2(np.einsum("nl,nlg->ng", simulation.shares, simulation.expression))
    ratios -= ratios.mean(axis=0)
    ratios[simulation.rng.random(ratios.shape) < 0.1] = np.nan
    obs = simulation.obs.assign(purity=simulation.shares[:, 0])
    protein = ad.AnnData(ratios, obs=obs, var=pd.DataFrame(index=[f"g{gene}" for gene in range(300)]))
    ub.tl.tumeric(protein, unit="log_ratio")
    right, wrong = right_and_wrong(run(protein), "cancer", planted)
    assert right >= 12 and wrong <= 1
    ub.tl.variance_explained(protein)
    assert ub.get.variance_explained(protein)["before"].between(0, 1).all()


def test_storage_order_and_threads_do_not_matter(cohort):
    expected = run(cohort.copy(), n_jobs=1)
    cohort.X = sparse.csr_matrix(cohort.X)
    pd.testing.assert_frame_equal(run(cohort, n_jobs=2), expected)
    np.testing.assert_allclose(run(cohort[::-1].copy())["pvalue"], expected["pvalue"], atol=0.01)


def test_what_cannot_be_tested_is_nan_with_a_reason(simulate):
    simulation = simulate(40, 200)
    simulation.expression[..., 0] = 0
    cohort = simulation.decompose()
    cohort.var.loc["g1", "prism_covered"] = False
    cohort.obsm["prism_fractions"].iloc[0] = np.nan
    cohort.obs.loc["s1", "group"] = np.nan
    with pytest.warns(UserWarning, match="Left out 1 samples with no 'group'"):
        table = run(cohort)
    assert table["gene"].unique().tolist() == cohort.var_names.tolist()
    assert table.loc[table["padj"].isna(), "gene"].unique().tolist() == ["g0", "g1"]
    assert table["verdict"][:6].str.startswith("not tested").all()
    assert cohort.uns["differential"]["comparisons"]["n_samples"].item() == 38


def test_results_survive_saving_and_subsetting(cohort, round_trip):
    ub.tl.differential(cohort, "group", reference="control")
    ub.tl.composition(cohort, "group")
    ub.tl.specificity(cohort, markers={T_CELL: ["g3"]})
    ub.tl.variance_explained(cohort)
    saved = round_trip(cohort.copy())
    for name in ("differential", "composition", "specificity", "variance_explained"):
        getter = getattr(ub.get, name)
        pd.testing.assert_frame_equal(getter(saved), getter(cohort), check_dtype=False)
        assert T_CELL in getter(saved)["cell_type"].tolist()
        assert getattr(ub.pl, name)(saved[:10, ::2]).has_data()


def test_mudata_and_copy(cohort):
    groups = cohort.obs.pop("group")
    data = md.MuData({"rna": cohort})
    data.obs["group"] = groups
    changed = ub.tl.differential(data, "group", reference="control", mod="rna", copy=True)
    assert "differential" not in data["rna"].uns
    assert ub.get.differential(changed, mod="rna")["pvalue"].notna().all()


def test_too_few_samples_or_genes_are_refused(cohort):
    cohort.obs["age"] = np.arange(40.0) ** 2
    with pytest.raises(ValueError, match="too few residual degrees of freedom"):
        run(cohort[:4].copy(), covariates="age")
    with pytest.raises(ValueError, match="Only 5 genes"):
        run(cohort[:, :5].copy())


def test_a_number_gives_the_change_for_each_sd(simulate):
    simulation = simulate()
    simulation.obs["age"] = age = simulation.rng.normal(60, 10, 80)
    genes = simulation.plant("Fibroblast", fold=1).index
    slopes = pd.Series(np.resize([0.7, -0.7], len(genes)), genes)
    simulation.expression[:, 1, genes.str[1:].astype(int)] *= 2 ** np.outer(stats.zscore(age), slopes)
    bulk = ub.tl.differential(simulation.decompose(), "age", copy=True)
    right, wrong = right_and_wrong(ub.get.differential(bulk), "Fibroblast", slopes)
    assert right >= 36 and wrong <= 2
    own = ub.get.differential(bulk, part="Fibroblast", group="age").set_index("gene")["log2fc"]
    assert (own[genes] / slopes).median() == pytest.approx(1, abs=0.15)
    assert ub.pl.differential(bulk, "Fibroblast").get_title() == "Fibroblast, for each SD of age"


def test_another_types_share_finds_a_response_but_not_that_types_own_genes(simulate):
    simulation = simulate(120)
    genes = simulation.plant("Cancer", fold=1).index
    response = np.outer(stats.zscore(simulation.shares[:, 2]), np.resize([0.8, -0.8], len(genes)))
    simulation.expression[:, 0, genes.str[1:].astype(int)] *= np.exp(response)
    table = ub.get.differential(ub.tl.differential(simulation.decompose(), T_CELL, copy=True))
    right, wrong = right_and_wrong(table, "Cancer", pd.Series(0, genes))
    assert right >= 22 and wrong <= 2


def test_a_bent_share_is_no_response_to_it(simulate):
    bulk = simulate(400, 300).decompose(share_error=0)
    shares = bulk.obsm["prism_fractions"] ** 0.6
    bulk.obsm["prism_fractions"] = shares.div(shares.sum(axis=1), axis=0)
    table = ub.get.differential(ub.tl.differential(bulk, T_CELL, copy=True))
    assert not (table["padj_any"] < 0.05).any()


def test_a_normal_types_change_keeps_its_type_between_very_different_cancers(simulate):
    simulation = simulate(80, 1500)
    simulation.expression[simulation.treated, 0] *= simulation.rng.lognormal(0, 1, 1500)
    planted = simulation.plant("Fibroblast", fold=6)
    table = run(simulation.decompose())
    calls = table[table["padj"] < 0.05]
    assert (calls["cell_type"] == "Cancer").sum() > 500
    types = calls.loc[calls["gene"].isin(planted.index), "cell_type"]
    assert (types == "Fibroblast").sum() >= 30 and (types != "Fibroblast").sum() <= 2
    sure = calls[calls["probability"] > 0.95]
    np.testing.assert_array_equal(sure["pvalue"], sure["pvalue_any"])


def test_an_interaction_finds_only_what_differs_in_one_subtype(simulate):
    simulation = simulate(120)
    simulation.obs["tumour type"] = subtype = np.repeat(["luminal", "basal"], 60)
    simulation.plant("Cancer", skip=40)
    planted = simulation.plant("Cancer", fold=4, samples=simulation.treated & (subtype == "basal"))
    bulk = ub.tl.differential(simulation.decompose(), "~ group * `tumour type`", reference="luminal", copy=True)
    table = ub.get.differential(bulk, group="group[treated]:tumour type[basal]")
    right, wrong = right_and_wrong(table, "Cancer", planted)
    assert right >= 30 and wrong <= 3
    own = table[table["cell_type"] == "Cancer"].set_index("gene")["log2fc"]
    assert (own[planted.index] / planted).median() == pytest.approx(1, abs=0.2)


def test_a_formula_of_one_term_is_that_column(cohort):
    formula = ub.get.differential(ub.tl.differential(cohort, "~ group", copy=True))
    np.testing.assert_allclose(formula["padj"], run(cohort)["padj"], atol=1e-4)


def test_an_uncertain_source_comes_with_its_probability(simulate):
    simulation = simulate()
    planted = simulation.plant("Fibroblast")
    table = run(simulation.decompose())
    np.testing.assert_allclose(table.groupby("gene")["probability"].sum(), 1)
    assert (table.set_index("gene").loc[planted.index, "likeliest_type"] == "Fibroblast").mean() > 0.9


@pytest.mark.parametrize("n_shallow", [15, 40])
def test_depth_that_differs_between_groups_changes_nothing(simulate, n_shallow):
    simulation = simulate(80, 2000, treated=np.arange(80) < n_shallow)
    simulation.expression[simulation.treated] /= 20
    pvalues = run(simulation.decompose())["pvalue_any"]
    assert (pvalues < 0.05).mean() < 0.065 and (pvalues < 0.002).mean() < 0.005


def test_one_changed_gene_makes_no_pathway(simulate):
    simulation = simulate()
    raised = simulation.plant("Cancer", 40, fold=16).index[::2]
    steady = simulation.plant("Cancer", 19, fold=1, skip=40).index
    sets = {"one": [raised[0], *steady], "all": list(raised)}
    table = ub.get.differential(
        ub.tl.differential(simulation.decompose(), "group", gene_sets=sets, copy=True), part="Cancer", kind="gene_sets"
    )
    assert table.query("padj < 0.05")["gene_set"].tolist() == ["all"]


@pytest.mark.parametrize("patients", [None, np.arange(60) // 3], ids=["independent", "replicates"])
def test_pathways_of_correlated_genes_are_calibrated_and_found_in_their_own_type(simulate, patients):
    simulation = simulate(60, 2400, patients=patients, treated=np.arange(60) < 30, purity=(0.6, 0.5))
    activity = simulation.rng.normal(0, 0.4, (60, 80))[np.arange(60) if patients is None else patients]
    activity[:, :4] += np.outer(simulation.treated, [1.5, -1.5, 1.5, -1.5])
    simulation.expression[:, 0] *= np.exp(activity.repeat(30, axis=1))
    sets = {f"set{index}": [f"g{gene}" for gene in range(30 * index, 30 * index + 30)] for index in range(80)}
    bulk = ub.tl.differential(simulation.decompose(), "group", gene_sets=sets, copy=True)
    table = ub.get.differential(bulk, kind="gene_sets")
    calls = table[table["padj"] < 0.05]
    assert calls["gene_set"].tolist()[:4] == ["set0", "set1", "set2", "set3"]
    assert set(calls["cell_type"]) == {"Cancer"} and len(calls) <= 5
    assert np.mean(calls["log2fc"][:4] * np.log(2) / [1.5, -1.5, 1.5, -1.5]) == pytest.approx(1, abs=0.3)
    assert 0.01 < (table.query("cell_type == 'Cancer'")["pvalue"][4:] < 0.1).mean() < 0.18
