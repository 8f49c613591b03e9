import numpy as np
import pandas as pd
import pytest

import unbulk as ub


def dots(ax):
    """Read a dot plot back, as scores by (row, column)."""
    rows, columns = ([label.get_text() for label in labels] for labels in (ax.get_yticklabels(), ax.get_xticklabels()))
    points = ax.collections[0]
    places = [(rows[int(y)], columns[int(x)]) for x, y in points.get_offsets()]
    return dict(zip(places, points.get_array(), strict=True))


def labelled(table):
    direction = (table["source"] + " → " + table["target"]).replace("normal → normal", "normal")
    return table.assign(pair=table["ligand"] + " → " + table["receptor"], direction=direction)


@pytest.mark.parametrize("group", [None, "basal"])
def test_dots_by_direction_are_the_scores(tumours, group):
    table = ub.get.crosstalk(tumours, by="group" if group else "median")
    scores = labelled(table[table["group"] == (group or "median")]).set_index(["pair", "direction"])["rc"]
    drawn = dots(ub.pl.crosstalk(tumours, group=group, n_top=8))
    assert len(drawn) == 8 * 5
    assert drawn == scores[list(drawn)].to_dict()


def test_dots_by_group_are_the_scores(tumours):
    table = labelled(ub.get.crosstalk(tumours)).query("direction == 'stroma → cancer'")
    drawn = dots(ub.pl.crosstalk(tumours, by="group", source="stroma", target="cancer", n_top=4))
    assert len(drawn) == 4 * 2
    assert drawn == table.set_index(["pair", "group"])["rc"][list(drawn)].to_dict()


def test_shared_pairs_lead_in_the_median_group(tumours):
    table = labelled(ub.get.crosstalk(tumours, by="median", expressed=True))
    table = table.query("direction == 'stroma → cancer' and curated").sort_values("support", ascending=False)
    ax = ub.pl.crosstalk(tumours, by="group", source="stroma", target="cancer", n_top=4, shared=True)
    drawn = table.set_index("pair").loc[[label.get_text() for label in ax.get_yticklabels()], "support"]
    np.testing.assert_allclose(drawn, table.drop_duplicates("pathway")["support"][:4])


def test_unreliable_scores_are_marked_or_left_out(typed):
    ax = ub.pl.crosstalk(typed)
    columns = [label.get_text() for label in ax.get_xticklabels()]
    assert (columns[0], columns.count("Cancer"), columns.count("Fibroblast")) == ("Cancer", 1, 2)
    assert [label.get_text() for label in ax.child_axes[-1].get_xticklabels()] == ["From Cancer", "To Cancer"]
    ax = ub.pl.crosstalk(typed, pairs=pd.DataFrame({"ligand": ["HGF"], "receptor": ["MET"]}))
    (crossed,) = ax.collections[1].get_offsets()
    assert ax.get_xticklabels()[int(crossed[0])].get_text() == "Fibroblast"
    assert crossed[0] > ax.lines[0].get_xdata()[0]  # among the senders to the cancer
    assert not any("Fibroblast" in column for _, column in dots(ub.pl.crosstalk(typed, min_reliability=0.5)))
    bars = ub.pl.mean_profiles(typed, "FAP", parts=["Cancer", "Fibroblast"]).patches
    assert [bool(bar.get_hatch()) for bar in bars] == [False, True]


def test_a_pairs_arrows_are_as_wide_as_its_scores(tumours):
    ax = ub.pl.pair(tumours, "HGF", "MET", group="basal")
    scores = ub.get.crosstalk(tumours, pairs=pd.DataFrame({"ligand": ["HGF"], "receptor": ["MET"]}))
    best = scores[scores["group"] == "basal"].nlargest(1, "rc").iloc[0]
    arrows = [text for text in ax.texts if getattr(text, "arrow_patch", None)]
    widest = max(arrows, key=lambda arrow: arrow.arrow_patch.get_linewidth())
    assert (best["source"], best["target"], widest.xyann, widest.xy) == ("stroma", "cancer", (0, 1), (1, 0))
    assert f"{best['rc']:.0%}" in [text.get_text() for text in ax.texts]
    with pytest.raises(KeyError, match="has a score"):
        ub.pl.pair(tumours, "HGF", "EGFR")


def test_forest_shows_the_leading_differences(tumours):
    table = labelled(ub.get.crosstalk_contrasts(tumours, "basal"))
    table = table.set_axis(table["pair"] + ", " + table["direction"])
    surest = np.fmax(table["lower"], -table["upper"])[(table["padj"] < 0.05) & table["curated"]].idxmax()
    ax = ub.pl.crosstalk_contrast(tumours, "basal", n_top=5)
    table, (lines, points) = table.loc[[label.get_text() for label in ax.get_yticklabels()]], ax.collections
    assert surest in table.index and table["pair"].nunique() == 5
    np.testing.assert_allclose(points.get_offsets()[:, 0], table["difference"])
    np.testing.assert_allclose(np.array(lines.get_segments())[..., 0], table[["lower", "upper"]])
