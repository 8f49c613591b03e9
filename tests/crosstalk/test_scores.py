import anndata as ad
import numpy as np
import pandas as pd
import pytest

import unbulk as ub
from unbulk._crosstalk.pairs import read_pairs

ROW = ["ligand", "receptor", "source", "target"]
ONE_PAIR = pd.DataFrame({"ligand": ["HGF"], "receptor": ["MET"]})


def least_subunits(table, names):
    return pd.DataFrame({name: table.loc[name.split("_")].min() for name in set(names)}).T.loc[names]


def by_hand(table, means):
    """NATMI's specificity weight, with the normal term added to its denominator."""
    ligand, receptor = least_subunits(means, table["ligand"]), least_subunits(means, table["receptor"])
    parts, rows = means.columns.drop("normal", errors="ignore"), np.arange(len(table))
    total = ligand[parts].to_numpy().sum(axis=1) * receptor[parts].to_numpy().sum(axis=1)
    total += ligand["normal"].to_numpy() * receptor["normal"].to_numpy() if "normal" in means else 0
    sent = ligand.to_numpy()[rows, means.columns.get_indexer(table["source"])]
    return sent * receptor.to_numpy()[rows, means.columns.get_indexer(table["target"])] / total


@pytest.mark.parametrize("model", ["linear", "paper"])
def test_the_papers_worked_example_gives_60_percent(model):
    purity = np.linspace(0.1, 0.9, 12)[:, None]
    cancer, stroma = np.array([1.0, 3.0]), np.array([6.0, 1.0])
    mixed = purity * cancer + (1 - purity) * stroma
    if model == "paper":
        mixed = (cancer + 1) ** purity * (stroma + 1) ** (1 - purity) - 1
    bulk = ad.AnnData(pd.DataFrame([*mixed, [2, 1]], list("abcdefghijklm"), ["HGF", "MET"]))
    bulk.obs["purity"] = [*purity.ravel(), np.nan]
    ub.tl.tumeric(bulk, model=model, unit="fpkm", normal=bulk.obs["purity"].isna())
    ub.tl.crosstalk(bulk, pairs=ONE_PAIR)
    scores = ub.get.crosstalk(bulk).set_index(["source", "target"])
    assert scores.loc[("stroma", "cancer"), ["rc", "rc_lower", "rc_upper"]].tolist() == pytest.approx([0.6] * 3, 1e-5)
    assert scores["rc"].tolist() == pytest.approx(np.array([3, 1, 18, 6, 2]) / 30)
    assert scores.loc[("stroma", "cancer"), "magnitude"] == pytest.approx(18**0.5)


def test_scores_follow_the_mean_profiles_and_lie_in_their_intervals(tumours):
    table = ub.get.crosstalk(tumours)
    assert set(table["group"]) == {"basal", "luminal"}
    np.testing.assert_allclose(table.groupby(["group", "ligand", "receptor"])["rc"].sum(), 1)
    for group, rows in table.groupby("group"):
        np.testing.assert_allclose(rows["rc"], by_hand(rows, ub.get.mean_profiles(tumours, group=group)))
    assert (table["rc"].between(table["rc_lower"], table["rc_upper"]) & (table["rc_upper"] <= 1)).all()
    assert tumours.uns["crosstalk"]["normal_term"]
    # LIANA joins these two columns as text, which categoricals refuse.
    assert (table["ligand_complex"] + " -> " + table["receptor_complex"]).eq("HGF -> MET").any()


def test_median_across_groups(tumours):
    expected = ub.get.crosstalk(tumours).groupby(ROW)["rc"].median()
    pd.testing.assert_series_equal(ub.get.crosstalk(tumours, by="median").set_index(ROW)["rc"].sort_index(), expected)


def test_expression_filters(tumours):
    scored = ub.tl.crosstalk(tumours, min_expression=300, n_bootstraps=0, copy=True)
    cpm = tumours.to_df().div(tumours.X.sum(axis=1), axis=0) * 1e6
    passes = (cpm > 300).groupby(tumours.obs["subtype"]).mean().T > 0.25
    table = ub.get.crosstalk(scored)
    expected = [
        passes.loc[f"{row.ligand}_{row.receptor}".split("_"), row.group].all() for row in table[::5].itertuples()
    ]
    assert table["expressed"][::5].tolist() == expected
    assert 0 < sum(expected) < len(expected)
    ligand, receptor = (
        least_subunits(passes.any(axis=1).to_frame(), table[side])[0] for side in ("ligand", "receptor")
    )
    assert table["expressed_across"].tolist() == list(ligand.values & receptor.values)
    assert len(ub.get.crosstalk(scored, expressed=True)) == table["expressed"].sum()


def test_prism_scores_its_types_by_cohort_group_and_sample(typed):
    cohort = ub.tl.crosstalk(typed, n_bootstraps=0, copy=True)
    table = ub.get.crosstalk(cohort)
    np.testing.assert_allclose(table["rc"], by_hand(table, ub.get.mean_profiles(typed)), rtol=1e-3)
    assert not cohort.uns["crosstalk"]["normal_term"]
    assert table.groupby("source")["ligand_reliability"].max().nsmallest(2).tolist() == pytest.approx([0.05, 0.9])
    after = ub.tl.crosstalk(typed[typed.obs["phase"] == "after"], n_bootstraps=0, copy=True)
    np.testing.assert_allclose(ub.get.crosstalk(typed).query("group == 'after'")["rc"], ub.get.crosstalk(after)["rc"])
    name = typed.obs_names[3]
    scores = ub.get.crosstalk(typed, by="sample", pairs=ONE_PAIR)
    own = scores.var.astype(str).assign(rc=scores.to_df().loc[name])
    profiles = pd.DataFrame({part: ub.get.profiles(typed, part).to_df().loc[name] for part in own["source"].unique()})
    np.testing.assert_allclose(own["rc"], by_hand(own, profiles), rtol=1e-5)


def test_a_fit_without_layers_filters_by_its_own_input_after_scaling(simulated, simulated_reference):
    bulk = ub.tl.prism(simulated[0][:12], simulated_reference, model="paper", profiles=False, copy=True)
    bulk.layers["counts"] = bulk.X.copy()
    cpm = bulk.to_df().div(bulk.X.sum(axis=1), axis=0) * 1e6
    logs = np.log1p(cpm)
    bulk.X = ((logs - logs.mean()) / logs.std()).fillna(0).to_numpy()
    ub.tl.crosstalk(bulk, pairs="ramilowski2015", min_expression=200)
    table, passes = ub.get.crosstalk(bulk), (cpm > 200).mean() > 0.25
    assert 0 < table["expressed"].mean() < 1
    assert table["expressed"].equals(table["ligand"].map(passes) & table["receptor"].map(passes))


def test_tumeric_scores_each_tumour(tumours):
    scores = ub.get.crosstalk(tumours, by="sample", pairs=ONE_PAIR)
    table = scores.to_df().dropna()
    assert table.index.tolist() == tumours.obs_names[~tumours.obs["normal"]].tolist()
    np.testing.assert_allclose(table.sum(axis=1), 1, rtol=1e-5)
    assert scores.var.loc[table.mean().idxmax(), ["source", "target"]].tolist() == ["stroma", "cancer"]
    pd.testing.assert_series_equal(scores.obs["subtype"], tumours.obs["subtype"])


def test_sorted_samples_and_tables_score_alike_and_complexes_take_the_least_subunit():
    values = np.random.default_rng(0).uniform(40, 400, (6, 3))
    rows = ad.AnnData(pd.DataFrame(values, list("abcdef"), ["TGFB1", "TGFBR1", "TGFBR2"]))
    rows.obs["part"] = ["tumour"] * 3 + ["T/NK (CD8+)"] * 3
    pairs = pd.DataFrame({"Ligand": ["TGFB1", "TGFB1"], "Receptor": ["TGFBR1_TGFBR2", "TGFBR1_ACVR1"]})
    ub.tl.crosstalk(rows, part_key="part", pairs=pairs, unit="tpm")
    table, means = ub.get.crosstalk(rows), rows.to_df().groupby(rows.obs["part"]).mean().T
    np.testing.assert_allclose(table["rc"], ub.get.crosstalk(means, pairs=pairs)["rc"])
    means.loc["TGFBR1_TGFBR2"] = means.loc[["TGFBR1", "TGFBR2"]].min()
    np.testing.assert_allclose(table["rc"], by_hand(table, means))
    assert (table["rc_upper"] > table["rc_lower"]).all()
    assert rows.uns["crosstalk"]["pairs"].iloc[1].tolist() == ["TGFB1", "TGFBR1_ACVR1", "ACVR1", "not measured"]


def test_shipped_pairs_are_the_published_ones_under_current_symbols(shared_data):
    shipped = set(read_pairs("ramilowski2015").itertuples(index=False, name=None))
    published = pd.read_csv(shared_data / "tables" / "ramilowski2015_PairsLigRec.tsv.gz", sep="\t")
    evidence = published.set_index(["Ligand.ApprovedSymbol", "Receptor.ApprovedSymbol"])["Pair.Evidence"]
    assert evidence[evidence.index.isin(shipped)].value_counts().to_dict().keys() == {"literature supported"}
    assert evidence.index.isin(shipped).sum() > 1800
    assert {("CD274", "PDCD1"), ("NECTIN2", "TIGIT"), ("SIGLEC1", "SPN"), ("CXCL8", "CXCR1")} <= shipped


def test_wrong_ids_stop_the_scoring(tumours):
    means = ub.get.mean_profiles(tumours)
    with pytest.raises(ValueError, match=r"Only 0 of 2404 .* mouse"):
        ub.get.crosstalk(means.set_axis([f"ENSDARG{i:011d}" for i in range(len(means))]))
    with pytest.raises(ValueError, match=r"of 2404 .* mouse"):
        ub.get.crosstalk(means.rename(index=str.lower))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pairs": "consensus"}, "Unknown `pairs`"),
        ({"pairs": pd.DataFrame({"a": ["HGF"], "b": ["MET"]})}, "needs the columns"),
        ({"pairs": pd.DataFrame({"ligand": ["HGF"], "receptor": [None]})}, "no partner"),
        ({"groupby": "phase"}, "run `tl.tumeric` with"),
        ({"key_added": "tumeric"}, "would replace"),
        ({"min_detected": 25}, "share of samples"),
    ],
)
def test_bad_options_are_named(tumours, options, message):
    with pytest.raises(ValueError, match=message):
        ub.tl.crosstalk(tumours, copy=True, **options)


def test_pairs_from_a_file(tmp_path):
    (tmp_path / "pairs.csv").write_text("Ligand;Receptor\r\nHGF ;MET\r\n;\r\nHGF;MET\r\n")
    pd.testing.assert_frame_equal(read_pairs(tmp_path / "pairs.csv"), ONE_PAIR)


def test_a_saved_fit_gives_the_same_scores_and_intervals(tumours, round_trip):
    saved = tumours.copy()
    saved.varm = {name: saved.varm[name] for name in ("tumeric_mean", "tumeric_at_zero")}  # all that scoring reads
    saved = round_trip(saved)
    pd.testing.assert_frame_equal(ub.get.crosstalk(saved), ub.get.crosstalk(tumours))
    ub.tl.crosstalk(saved, n_bootstraps=100)
    pd.testing.assert_frame_equal(*(ub.get.crosstalk_contrasts(one, "basal") for one in (saved, tumours)))


def test_copy_number_genes_keep_their_intervals(tumours, tmp_path):
    bulk = tumours.copy()
    calls = pd.DataFrame({"MET": 2 * (np.arange(bulk.n_obs) % 2)}, bulk.obs_names)
    bulk.X[:, bulk.var_names.get_loc("MET")] *= 1 + 4 * calls["MET"]
    ub.tl.tumeric(bulk, "dna_purity", cna=calls, n_bootstraps=0)
    assert bulk.var_names[bulk.var["tumeric_two_step"]].tolist() == ["MET"]
    bulk.write_h5ad(tmp_path / "bulk.h5ad")
    scored = ub.tl.crosstalk(
        ad.read_h5ad(tmp_path / "bulk.h5ad")[::-1, ::-1], pairs=ONE_PAIR, n_bootstraps=50, copy=True
    )
    assert ub.get.crosstalk(scored)["rc_sd"].gt(0).all()


@pytest.mark.parametrize("n_bootstraps", [0, 20])
def test_a_subset_does_not_get_the_whole_cohorts_scores(tumours, n_bootstraps):
    with pytest.raises(ValueError, match=r"has 60\. Run `tl\.tumeric` again"):
        ub.tl.crosstalk(tumours[:60].copy(), n_bootstraps=n_bootstraps)


def independent_pairs(seed, fold_change=1.0):
    """Return 150 tumours in two random groups, with 100 pairs; the first ligand changes in group a's cancer cells."""
    rng = np.random.default_rng(seed)
    purity, in_a = rng.uniform(0.15, 0.9, (150, 1)), rng.permutation(150) < 60
    means = rng.lognormal(4, 0.7, (2, 1, 200))
    means[..., [0, 100]] = 50
    parts = means * rng.gamma(6, 1 / 6, (2, 150, 200))
    parts[0, in_a, 0] *= fold_change
    bulk = ad.AnnData(purity * parts[0] + (1 - purity) * parts[1])
    bulk.var_names = [f"g{i}" for i in range(200)]
    bulk.obs["purity"], bulk.obs["group"] = purity, np.where(in_a, "a", "b")
    pairs = pd.DataFrame({"ligand": bulk.var_names[:100], "receptor": bulk.var_names[100:]})
    ub.tl.tumeric(bulk, unit="linear", groupby="group", n_bootstraps=0)
    ub.tl.crosstalk(bulk, pairs=pairs, n_bootstraps=200)
    return bulk, pd.DataFrame(means[:, 0].T, bulk.var_names, ["cancer", "stroma"])


def test_intervals_cover_and_contrasts_are_calibrated_under_a_permuted_null():
    padj, covered = [], []
    for seed in range(4):
        bulk, truth = independent_pairs(seed)
        table = ub.get.crosstalk(bulk)
        covered += list(pd.Series(by_hand(table, truth)).between(table["rc_lower"], table["rc_upper"]))
        padj += list(ub.get.crosstalk_contrasts(bulk, "a", "b")["padj"])
    assert 0.92 < np.mean(covered) < 0.98
    assert min(padj) > 0.05


def test_contrasts_are_adjusted_for_covariates_as_the_test_of_genes_is():
    bulk = independent_pairs(0, fold_change=8)[0]
    bulk.obs["site"] = (bulk.obs["group"] == "a") ^ (np.arange(150) % 5 == 0)
    bulk.obs["site"] = bulk.obs["site"].astype(float).mask(np.arange(150) == 7)
    plain = ub.get.crosstalk_contrasts(bulk, "a").iloc[0]
    ub.tl.crosstalk(bulk, pairs=bulk.uns["crosstalk"]["pairs"], covariates="site", n_bootstraps=0)
    with pytest.warns(UserWarning, match="Left out 1 samples with no 'site'"):
        adjusted = ub.get.crosstalk_contrasts(bulk, "a").iloc[0]
        ub.tl.differential(bulk, "group", reference="b", covariates="site")
    gene = ub.get.differential(bulk, part="cancer").set_index("gene").loc["g0"]
    assert adjusted["ligand_log2fc"] == pytest.approx(gene["log2fc"]) != plain["ligand_log2fc"]


def test_contrasts_find_a_planted_change_as_the_test_of_genes_does():
    bulk = independent_pairs(0, fold_change=8)[0]
    hits = ub.get.crosstalk_contrasts(bulk, "a").query("padj < 0.05")
    assert set(zip(hits["ligand"], hits["source"], strict=True)) == {("g0", "cancer")}
    assert (hits["difference"] > 0.05).all()
    ub.tl.differential(bulk, "group", reference="b")
    gene = ub.get.differential(bulk, part="cancer").set_index("gene").loc["g0"]
    np.testing.assert_allclose(hits["ligand_log2fc"], gene["log2fc"])
    assert ub.get.contrasts(bulk, "a").iloc[0][["gene", "padj"]].tolist() == ["g0", gene["padj"]]
    by_pair = ub.get.crosstalk_contrasts(bulk, "a", by="pair")
    assert (len(by_pair), by_pair["ligand"][0], (by_pair["padj"] < 0.05).sum()) == (100, "g0", 1)
    assert (ub.get.crosstalk_contrasts(bulk, "a", min_difference=0.3)["padj"] == 1).all()


def test_contrasts_have_no_rows_that_cannot_differ(tumours):
    table = ub.get.crosstalk_contrasts(tumours, "basal")
    assert "normal" in set(ub.get.crosstalk(tumours)["source"]) - set(table["source"])
    assert table[["rc", "rc_reference"]].max(axis=1).min() >= 0.05


def test_no_score_is_called_changed_whose_interval_holds_zero(tumours):
    table = ub.get.crosstalk_contrasts(tumours, "basal")
    unsure = (table["lower"] < 0) & (table["upper"] > 0)
    assert (table["padj_any"][unsure] < 0.05).any()
    assert not (table["padj"][unsure] < 0.05).any()


def test_scores_are_stored_compactly_and_read_back_as_text(tumours):
    stored, table = tumours.uns["crosstalk"]["scores"], ub.get.crosstalk(tumours)
    assert sum(getattr(column.array, "codes", column).nbytes for _, column in stored.items()) < 50 * len(stored)
    assert (table["ligand"] + "-" + table["receptor"]).str.contains("HGF-MET").any()
    assert table["rc"].between(table["rc_lower"], table["rc_upper"]).all()
    assert table.query("source == 'normal'")["support"].max() == 0


def test_groups_with_and_without_a_normal_term_do_not_compare(tumours):
    bulk = tumours.copy()
    bulk.obs.loc[bulk.obs["normal"], "subtype"] = "basal"
    ub.tl.tumeric(bulk, "dna_purity", groupby="subtype", normal="normal", n_bootstraps=0)
    ub.tl.crosstalk(bulk, pairs=ONE_PAIR, n_bootstraps=50)
    scores = ub.get.crosstalk(bulk).groupby("group")["rc"]
    assert scores.size().to_dict() == {"basal": 5, "luminal": 4}
    np.testing.assert_allclose(scores.sum(), 1)
    with pytest.raises(ValueError, match="'luminal' have no normal term"):
        ub.get.crosstalk_contrasts(bulk, "basal")


def tilted_pair(tilt):
    """One pair in two groups of 70; the ligand's lines lean opposite ways by `tilt` SDs of their difference."""
    rng = np.random.default_rng(0)
    share = np.tile(rng.uniform(0.4, 0.8, 70), 2)
    design = np.column_stack([np.ones(70), share[:70]])
    noise = rng.normal(0, 0.3, 70)
    noise -= design @ np.linalg.lstsq(design, noise)[0]
    slope = tilt * noise.std() / share.std() / np.sqrt(140) * np.repeat([1, -1], 70)
    ligand = 2 ** (0.9 + slope * (share - 0.5) + np.tile(noise, 2)) - 1
    values = np.column_stack([ligand.clip(0), 100 * rng.gamma(400, 1 / 400, 140)])
    obs = pd.DataFrame({"purity": share, "group": np.repeat(["a", "b"], 70)}).rename(index=str)
    bulk = ad.AnnData(values, obs, pd.DataFrame(index=["g0", "g1"]))
    ub.tl.tumeric(bulk, model="paper", unit="linear", groupby="group")
    ub.tl.crosstalk(bulk, pairs=pd.DataFrame({"ligand": ["g0"], "receptor": ["g1"]}), min_expression=0)
    return bulk


def test_a_score_pushed_to_its_bounds_is_no_surer_than_its_genes():
    bulk = tilted_pair(4)
    scores, genes = ub.get.crosstalk_contrasts(bulk, "a"), ub.get.contrasts(bulk, "a")
    assert scores["difference"].abs().min() > 0.2
    assert genes["pvalue"].min() <= scores["pvalue"].min()
