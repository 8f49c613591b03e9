import numpy as np
import pandas as pd
import pytest
from scipy import stats

import unbulk as ub

GENES = ["EPCAM", "KRT8", "MET", "COL1A1", "HGF", "CD3D", "CSF1R", "CXCR4"]


def as_slides(levels, **columns):
    return levels.rename_axis("gene").reset_index().melt("gene", var_name="compartment").assign(**columns)


@pytest.fixture(scope="module")
def tumeric(simulated):
    return ub.tl.tumeric(simulated[0], "dna_purity", groupby="subtype", n_bootstraps=20, copy=True)


@pytest.fixture(scope="module")
def truth(simulated):
    profiles, shares = simulated[0].varm["true_profiles"], simulated[0].obsm["true_fractions"].mean().drop("Cancer")
    return pd.DataFrame({"Tumor": profiles["Cancer"], "Stroma": profiles[shares.index] @ shares / shares.sum()})


def test_both_methods_agree_with_true_slides_and_not_with_swapped_ones(decomposed, tumeric, truth):
    strengths = np.geomspace(0.01, 100, len(GENES))[:, None]
    for fit in (decomposed, tumeric):
        summary = ub.get.slide_concordance(fit, as_slides(truth.loc[GENES] * strengths))[1].loc["Tumor"]
        assert summary["concordance"] > 0.9 and summary["agreement"] == 1 and summary["pvalue"] < 0.05
        swapped = as_slides(truth.loc[GENES].set_axis(["Stroma", "Tumor"], axis=1))
        summary = ub.get.slide_concordance(fit, swapped)[1].loc["Tumor"]
        assert summary["concordance"] < -0.5 and summary["agreement"] == 0 and summary["pvalue"] > 0.9


def test_regions_count_by_weight_and_slides_alike(tumeric):
    rows = [("a", "Tumor", 1.0, 3), ("a", "Tumor", 5.0, 1), ("a", "Stroma", 2.0, 9)]
    rows += [("b", "Tumor", 90.0, 1), ("b", "Stroma", 10.0, 1), ("c", "Tumor", 1.0, 1)]
    slides = pd.DataFrame(rows, columns=["sample", "compartment", "value", "weight"]).assign(gene="EPCAM")
    with pytest.warns(UserWarning, match="Left out 1 of 3 stainings"):
        row = ub.get.slide_concordance(tumeric, slides)[0].set_index("compartment").loc["Tumor"]
    cancer, stroma = ub.get.mean_profiles(tumeric).loc["EPCAM"]
    expected = [2, 46, cancer, 0.7, 0.2, cancer / (cancer + stroma)]
    assert row.drop("gene").tolist() == pytest.approx(expected)


def test_the_summary_by_hand(tumeric):
    genes = ["EPCAM", "MET", "COL1A1", "HGF"]
    levels = pd.DataFrame({"Tumor": [9, 6, 1, 7], "Stroma": [1, 4, 9, 3]}, genes)
    table, summary = ub.get.slide_concordance(tumeric, as_slides(levels))
    x, y = table.query("compartment == 'Tumor'")[["measured_share", "estimated_share"]].to_numpy().T
    by_chance = np.mean((x[:, None] - y) ** 2)
    assert summary.loc["Tumor", "concordance"] == pytest.approx(1 - np.mean((x - y) ** 2) / by_chance)
    assert summary.loc["Tumor", "spearman"] == pytest.approx(stats.spearmanr(x, y).statistic)
    assert summary.loc["Tumor", "agreement"] == 0.75 and summary.loc["Tumor", "pvalue"] >= 1 / 24


def test_each_sample_meets_its_own_pooled_parts(decomposed):
    samples, immune = decomposed.obs_names[[7, 2]], ["T cell", "B cell"]
    fractions = ub.get.fractions(decomposed)
    pools = {"tumour": ["Cancer"], "Lymphoid": immune, "Stroma": fractions.columns.difference(["Cancer", *immune])}
    cpm = {part: ub.get.profiles(decomposed, part).to_df()[GENES] for part in fractions}
    levels = {name: sum(cpm[p].mul(fractions[p], axis=0) for p in own) for name, own in pools.items()}
    levels = {name: table.div(fractions[pools[name]].sum(axis=1), axis=0) for name, table in levels.items()}
    slides = pd.concat(as_slides(pd.DataFrame({k: v.loc[s] for k, v in levels.items()}), sample=s) for s in samples)
    table, summary = ub.get.slide_concordance(decomposed, slides, by="sample", parts={"Lymphoid": immune})
    np.testing.assert_allclose(table["estimated"], table["measured"], rtol=1e-4)
    assert set(table["sample"]) == set(samples) and list(summary["n"]) == [16] * 3
    ax = ub.pl.slide_concordance(decomposed, slides, by="sample", parts={"Lymphoid": immune})
    assert ax.get_title().startswith("tumour: 100% of 16") and len(ax.get_legend().get_texts()) == 8


def test_one_compartment_is_compared_between_groups(tumeric):
    groups = list(tumeric.obs["subtype"].cat.categories)
    means = {group: ub.get.mean_profiles(tumeric, group=group).loc[["KRT8", "MET"], ["cancer"]] for group in groups}
    named = pd.concat(as_slides(3 * means[group], group=group) for group in groups)
    first = {group: tumeric.obs_names[tumeric.obs["subtype"] == group][0] for group in groups}
    for slides in (named, named.assign(sample=named["group"].map(first)).drop(columns="group")):
        table, summary = ub.get.slide_concordance(tumeric, slides, by="group")
        np.testing.assert_allclose(table["measured_share"], table["estimated_share"], rtol=1e-5)
        assert table.groupby("gene")["measured_share"].sum().tolist() == pytest.approx([1, 1])
        assert summary.loc["cancer", "concordance"] == pytest.approx(1)
    with pytest.raises(ValueError, match="nothing to contrast"):
        ub.get.slide_concordance(tumeric, named)


def test_the_plot_draws_the_table(tumeric, truth):
    noisy = [truth.loc[GENES] * np.random.default_rng(seed).lognormal(0, 0.5, (8, 2)) for seed in range(3)]
    slides = pd.concat(as_slides(levels, sample=f"slide {i}") for i, levels in enumerate(noisy))
    table = ub.get.slide_concordance(tumeric, slides)[0].query("compartment == 'Stroma'")
    ax = ub.pl.slide_concordance(tumeric, slides, "Stroma")
    np.testing.assert_allclose(ax.collections[0].get_offsets(), table[["estimated_share", "measured_share"]])
    assert {text.get_text(): text.xy[1] for text in ax.texts} == dict(table[["gene", "measured_share"]].to_numpy())


def test_what_cannot_be_matched_is_named(tumeric, truth):
    slides = as_slides(truth.loc[GENES].rename({"HGF": "made up"}).assign(Necrosis=1.0))
    with pytest.warns(UserWarning, match="'Necrosis'"), pytest.warns(UserWarning, match="'made up'"):
        assert len(ub.get.slide_concordance(tumeric, slides)[0]) == 14
    slides = as_slides(truth.loc[GENES])
    for changed, options, message in [
        (slides.drop(columns="value"), {}, "lacks the columns 'value'"),
        (slides.assign(value="high"), {}, "finite `value`"),
        (slides.assign(gene="nothing"), {}, "covers none"),
        (slides.assign(compartment="Fat"), {}, "`parts=`"),
        (slides, {"by": "sample"}, "is a fitted sample"),
    ]:
        with pytest.raises(ValueError, match=message):
            ub.get.slide_concordance(tumeric, changed, **options)
    with pytest.raises(KeyError, match="Unknown part 'T cell'"):
        ub.get.slide_concordance(tumeric, slides, parts={"Stroma": "T cell"})
