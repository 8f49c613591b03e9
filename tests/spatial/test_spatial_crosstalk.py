import numpy as np
import pandas as pd
import pytest
from scipy import stats

import unbulk as ub

PAIR = ["ligand", "receptor"]


def rows_of(table, pair):
    return table[(table[PAIR] == list(pair)).all(axis=1)].set_index(["source", "target"])


def test_the_planted_pair_comes_first_in_its_direction(tissue, planted):
    table = ub.get.spatial_crosstalk(tissue)
    assert tuple(table.loc[0, [*PAIR, "source", "target"]]) == (*planted, "Fibroblast", "Cancer")
    assert table.loc[0, "padj"] < 1e-3
    np.testing.assert_allclose(table.dropna(subset="rc").groupby(PAIR)["rc"].sum(), 1)


def test_a_neighbourhood_is_scored_as_a_bulk_table_would_be(tissue, planted):
    centre, points = 300, tissue.obsm["spatial"]
    around = (np.abs(points - points[centre]).max(axis=1) <= 100) & (tissue.obs["section"] == "S1")
    parts = ub.get.fractions(tissue).columns
    sums = {part: ub.get.profiles(tissue, part, normalize=False).to_df()[around].sum() for part in parts}
    bulk = ub.get.crosstalk(pd.DataFrame(sums), pairs=pd.DataFrame([planted], columns=PAIR))
    local = ub.get.spatial_scatter(tissue, pair=planted).to_df()
    np.testing.assert_allclose(local.iloc[centre][bulk["source"] + " -> " + bulk["target"]], bulk["rc"], rtol=1e-4)

    signal = ub.get.spatial_scatter(tissue, pair=planted, score="magnitude").to_df()["all directions"] ** 2
    stored = rows_of(ub.get.spatial_crosstalk(tissue), planted)["rc"]
    mean = local.mul(signal, axis=0).sum() / signal.sum()
    np.testing.assert_allclose(mean[[" -> ".join(direction) for direction in stored.index]], stored, rtol=1e-4)


def test_the_null_holds_where_genes_follow_composition_and_their_own_patterns(lab):
    rng = np.random.default_rng(0)
    spots = lab.section(side=24, depth=1500, factors=np.exp(0.5 * lab.field(24, len(lab.genes), 2, rng)))
    pairs = pd.DataFrame(rng.choice(lab.genes, (1500, 2)), columns=PAIR).query("ligand != receptor").drop_duplicates()
    ub.tl.prism(spots, lab.reference)
    ub.tl.spatial_crosstalk(spots, pairs=pairs)
    tests = ub.get.spatial_crosstalk(spots).drop_duplicates(PAIR)
    assert 0.02 < (tests["pvalue"] < 0.05).mean() < 0.07
    assert tests["padj"].min() > 0.05
    plain = stats.pearsonr(*(spots.to_df()[tests[side]] for side in PAIR), alternative="greater")
    assert np.mean(plain.pvalue < 0.05) > 0.25


def test_genes_of_one_type_colocalise_but_do_not_pass_the_adjusted_test(lab):
    markers = lab.genes[np.argsort(-(lab.profiles[1] ** 2) / lab.profiles.sum(axis=0))[:10]]
    spots, pairs = lab.section(side=20, width=1.5, depth=1500), pd.DataFrame(np.reshape(markers, (5, 2)), columns=PAIR)
    ub.tl.prism(spots, lab.reference)
    ub.tl.spatial_crosstalk(spots, pairs=pairs)
    table = ub.get.spatial_crosstalk(spots, test="colocalization")
    assert table["coloc_pvalue"].is_monotonic_increasing
    assert table["coloc_padj"].max() < 0.01
    assert table["padj"].min() > 0.05
    assert ub.get.spatial_support(spots, pairs, test="colocalization")["spatial_padj"].max() < 0.01
    assert ub.get.ligrec(spots, test="colocalization")["pvalues"].max(axis=None) < 0.01


def test_independent_patterns_do_not_colocalise(lab):
    rng = np.random.default_rng(0)
    factors = np.exp(0.4 * lab.field(24, len(lab.genes), 2, rng))
    spots = lab.section(side=24, depth=1500, shares=np.full((576, 3), 1 / 3), factors=factors)
    pairs = pd.DataFrame(rng.choice(lab.genes, (1500, 2)), columns=PAIR).query("ligand != receptor").drop_duplicates()
    ub.tl.prism(spots, lab.reference)
    ub.tl.spatial_crosstalk(spots, pairs=pairs)
    tests = ub.get.spatial_crosstalk(spots).drop_duplicates(PAIR)
    assert 0.02 < (tests["coloc_pvalue"] < 0.05).mean() < 0.07
    assert tests["coloc_padj"].min() > 0.05


def test_a_pair_is_tested_alike_in_any_list(tissue, planted):
    alone = ub.tl.spatial_crosstalk(tissue, pairs=pd.DataFrame([planted], columns=PAIR), copy=True)
    zscores = [ub.get.spatial_crosstalk(spots).loc[0, "zscore"] for spots in (alone, tissue)]
    assert zscores[0] == pytest.approx(zscores[1], rel=1e-4)


def test_an_unmeasured_gene_is_nan_not_zero(tissue, lab, planted):
    for table in (ub.get.spatial_crosstalk(tissue), ub.get.region_contrasts(tissue)):
        rows = rows_of(table, ("G1", "NO_PROBE"))
        assert len(rows) == 9
        assert rows[["rc", "pvalue"]].isna().all(axis=None)
    with pytest.warns(UserWarning, match="NO_PROBE"):
        assert np.isnan(ub.get.spatial_scatter(tissue, pair=("G1", "NO_PROBE")).X).all()

    spots = tissue[tissue.obs["section"].isin(["S0", "S1"])].copy()
    first = (spots.obs["section"] == "S0").to_numpy()
    spots.X = spots.X.multiply(~np.outer(first, spots.var_names == planted[0])).tocsr()
    ub.tl.prism(spots, lab.reference)
    magnitude = ub.get.spatial_scatter(spots, pair=planted, score="magnitude").X
    assert np.isnan(magnitude[first]).all()
    assert np.isfinite(magnitude[~first]).all()


def test_regions_are_compared_across_patients(tissue, planted):
    table, patients = ub.get.region_contrasts(tissue), ub.get.region_contrasts(tissue, by_patient=True)
    row = rows_of(table, planted).loc["Fibroblast", "Cancer"]
    changes = rows_of(patients, planted).sort_index().loc[("Fibroblast", "Cancer"), "log2fc"]
    assert row["n_patients"] == len(changes) == 4  # of five slides
    assert row["padj_any"] < 0.001
    called = ub.get.region_contrasts(tissue, patient_key="section").query("padj < 0.05")
    assert ("Fibroblast", "Cancer") in rows_of(called, planted).index
    assert ((called["ligand"] == planted[0]) | (called["receptor"] == planted[1])).all()
    assert row["lower"] == pytest.approx(stats.ttest_1samp(changes, 0).confidence_interval().low, rel=1e-3)
    assert row["log2fc"] == pytest.approx(4, abs=1)  # each gene four times higher
    assert row["lower"] > 2
    assert table[table["ligand"] != planted[0]]["log2fc"].abs().median() < 0.3


def test_spots_of_two_patients_are_no_replicates(tissue):
    with pytest.raises(ValueError, match="3 patients"):
        ub.get.region_contrasts(tissue[tissue.obs["patient"].isin(["P0", "P3"])])


def test_a_cohorts_pairs_are_ranked_by_their_support(tissue, pairs, planted):
    profiles = pd.DataFrame(1.0, [*tissue.var_names, "NO_PROBE"], ["cancer", "stroma"])
    scores = ub.get.crosstalk(profiles, pairs=pairs[::-1])
    ranked = ub.get.spatial_support(tissue, scores)
    assert len(ranked) == len(scores)
    assert tuple(ranked.loc[0, PAIR]) == planted
    assert ranked.iloc[-1]["receptor"] == "NO_PROBE"
    assert ranked.iloc[-1].filter(like="spatial_").isna().all()
    shares = rows_of(ranked, planted)["spatial_rc"]
    assert shares.idxmax() == ("stroma", "cancer")
    assert shares.sum() == pytest.approx(1)


def test_results_survive_saving(tissue, round_trip):
    saved = round_trip(tissue.copy())
    for read in (ub.get.spatial_crosstalk, ub.get.region_contrasts, ub.get.fractions):
        pd.testing.assert_frame_equal(read(saved), read(tissue))


def test_a_tiny_slide_with_an_empty_spot_has_scores_but_no_tests(lab, pairs, planted):
    spots = lab.section(side=4, depth=np.r_[0, np.full(15, 2000)])
    with pytest.warns(UserWarning, match="no counts"):
        ub.tl.prism(spots, lab.reference)
    ub.tl.spatial_crosstalk(spots, pairs=pairs)
    rows = rows_of(ub.get.spatial_crosstalk(spots), planted)
    assert rows["rc"].sum() == pytest.approx(1)
    assert rows["pvalue"].isna().all()
    assert list(np.isnan(ub.get.spatial_scatter(spots, pair=planted).X).all(axis=1)) == [True] + [False] * 15
