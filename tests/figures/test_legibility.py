from itertools import combinations

import numpy as np
import pytest
from matplotlib.path import Path
from matplotlib.text import Text

import unbulk as ub
from unbulk.pl._forest import hazard_forest
from unbulk.pl._labels import label_points
from unbulk.pl._style import axes


def names(labels):
    return [label.get_text() for label in labels]


@pytest.fixture(scope="module")
def by_purity(simulated):
    bulk = simulated[0].copy()
    counts = bulk.to_df().to_numpy(copy=True)
    counts[:, -20:] = 500 * (bulk.obs[["true_purity"]] < 0.5)  # these fall faster than the stroma does
    bulk.X = counts
    return ub.tl.tumeric(bulk, "dna_purity", model="paper", copy=True)


# A cluster in a corner has half the directions, and the search leaves one crossing there.
@pytest.mark.parametrize(("centre", "most_crossings"), [(0.5, 0), (0.9, 1)])
def test_crowded_labels_stay_apart(centre, most_crossings):
    ax, (x, y) = axes(None, 5, 4), np.random.default_rng(0).normal(centre, 0.03, (2, 12))
    ax.set(xlim=(0, 1), ylim=(0, 1))
    label_points(ax, [f"GENE{index}" for index in range(12)], x, y)
    ax.figure.canvas.draw()
    np.testing.assert_allclose([text.xy for text in ax.texts], np.c_[x, y])
    boxes = [Text.get_window_extent(text) for text in ax.texts]
    starts = ax.transData.transform(np.c_[x, y])
    ends = starts + np.array([text.xyann for text in ax.texts]) * ax.figure.dpi / 72
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    lines = [Path(line) for line in zip(starts, ends, strict=True)]
    assert sum(one.intersects_path(other, filled=False) for one, other in combinations(lines, 2)) <= most_crossings
    assert all(ax.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_genes_held_at_zero_are_spread_over_a_band(by_purity):
    ax, means = ub.pl.specific_genes(by_purity), ub.get.mean_profiles(by_purity)[["stroma", "cancer"]].to_numpy()
    at_zero = np.asarray(ax.collections[0].get_offsets())[means == 0]
    assert len(np.unique(at_zero)) == len(at_zero) > 5
    assert ax.get_xlim()[0] < at_zero.min() < at_zero.max() < 0.1
    assert names(ax.get_xticklabels())[0] == "<0.1"


def test_many_genes_make_a_heatmap(decomposed):
    means = ub.get.mean_profiles(decomposed).dropna().iloc[:25]
    ax = ub.pl.mean_profiles(decomposed, list(means.index))
    np.testing.assert_allclose(ax.images[0].get_array(), means)
    assert (names(ax.get_yticklabels()), names(ax.get_xticklabels())) == (list(means.index), list(means))
    bars = ub.pl.mean_profiles(decomposed, list(means.index), kind="bars").patches
    assert [text.startswith("(") for text in names(ax.texts)] == [bool(bar.get_hatch()) for bar in bars]


def test_one_genes_parts_are_named_on_the_axis(decomposed):
    ax, means = ub.pl.mean_profiles(decomposed, "FAP"), ub.get.mean_profiles(decomposed).loc["FAP"]
    assert (names(ax.get_xticklabels()), ax.get_title(), ax.get_legend()) == (list(means.index), "FAP", None)
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches], means)


def test_survival_without_a_feature_is_a_forest(cohort):
    ub.tl.survival(cohort, "time", "event", features=["G0", "G25", "G50", "G200"])
    table = ub.get.survival(cohort)
    ax, top = ub.pl.survival(cohort, n_top=4), table.head(4).sort_values("hazard_ratio", ascending=False)
    assert names(ax.get_yticklabels()) == list(top["feature"] + " in " + top["cell_type"])
    np.testing.assert_allclose(np.array(ax.collections[0].get_segments())[..., 0], top[["lower", "upper"]])
    np.testing.assert_allclose(ax.collections[1].get_offsets()[:, 0], top["hazard_ratio"])
    ax, bulk = ub.pl.survival(cohort, part="bulk"), table.query("cell_type == 'bulk'").set_index("feature")
    is_open = (ax.collections[1].get_facecolors() == 1).all(axis=1)
    assert list(is_open) == list(bulk.loc[names(ax.get_yticklabels()), "padj"] >= 0.05)

    table.loc[0, ["lower", "upper"]] = 0, 1e29  # as for a type that one patient has
    ax = hazard_forest(table, {"level": 0.95}, 4, 0.05, None)
    assert ax.get_xlim()[1] < 20
    assert any(text.endswith("(<0.01 to >100)") for text in names(ax.child_axes[0].get_yticklabels()))


def test_a_reference_of_profiles_claims_no_patients(upstream):
    labels = names(ub.pl.reference(ub.datasets.pan_cancer_reference()).texts)
    assert labels
    assert all("profile" in label for label in labels)
