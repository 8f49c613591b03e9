import numpy as np
import pytest
from matplotlib.patches import StepPatch

import unbulk as ub


def test_bars_stack_the_sorted_shares(fitted):
    ax = ub.pl.fractions(fitted)
    shares = ub.get.fractions(fitted).sort_values("Cancer", ascending=False)
    steps = [patch.get_data() for patch in ax.patches if isinstance(patch, StepPatch)]
    np.testing.assert_allclose(np.transpose([step.values - step.baseline for step in steps]), shares)
    assert [label.get_text() for label in ax.get_xticklabels()] == list(shares.index)


def test_boxes_show_each_groups_quartiles(fitted):
    ax = ub.pl.fractions(fitted, groupby="arm", of="cells", parts=["Fibroblast"])
    expected = ub.get.fractions(fitted, of="cells")["Fibroblast"].groupby(fitted.obs["arm"]).quantile([0.25, 0.75])
    np.testing.assert_allclose(np.ravel([box.get_path().get_extents().intervaly for box in ax.patches]), expected)
    assert ax.get_ylabel() == "Fraction of cells"


def test_lines_join_the_patients_seen_in_two_groups(fitted):
    data = fitted.copy()
    data.obs["phase"], data.obs["person"] = ["a", "b"] * 6, list("112233445678")
    ax = ub.pl.fractions(data, groupby="phase", patient_key="person", parts="Cancer")
    lines = np.array(ax.collections[-1].get_segments())
    np.testing.assert_allclose(lines[..., 1].ravel(), ub.get.fractions(data)["Cancer"][:8])
    np.testing.assert_allclose(lines[0, :, 0], [-0.2, 0.2])
    with pytest.raises(ValueError, match="Pass `groupby`"):
        ub.pl.fractions(data, patient_key="person")


def test_a_group_keeps_its_colour_in_the_plot_of_its_test(fitted):
    data = fitted.copy()
    data.obs["arm"] = ["a", "b", "c"] * 4
    ub.tl.composition(data, "arm", reference="a")
    boxes, forest = ub.pl.fractions(data, groupby="arm"), ub.pl.composition(data)
    shown, tested = ([patch.get_facecolor() for patch in ax.get_legend().get_patches()] for ax in (boxes, forest))
    assert tested == shown[1:]


@pytest.mark.parametrize("kind", ["bars", "boxes"])
def test_odd_and_missing_groups_are_drawn(fitted, kind):
    data = fitted.copy()
    data.obs["arm"] = ["_a", r"$\oops$", None] * 4
    ax = ub.pl.fractions(data, groupby="arm", kind=kind)
    ax.figure.canvas.draw()
    assert len(ax.patches) == {"bars": 9, "boxes": 6}[kind]


def test_ternary_points_give_back_the_shares(fitted):
    ax = ub.pl.ternary(fitted, ["Fibroblast", "Cancer"], patient_key="arm")
    x, y = ax.collections[-1].get_offsets().T
    top, shares = y / np.sqrt(0.75), ub.get.fractions(fitted)
    np.testing.assert_allclose(top, shares["Fibroblast"])
    np.testing.assert_allclose(x - top / 2, shares["T/NK (CD8+)"])
    with pytest.raises(ValueError, match="each part once"):
        ub.pl.ternary(fitted, {"a": "Cancer", "b": ["Cancer", "Fibroblast"]})


def test_reference_shows_cells_and_look_alike_types(cells, reference):
    ax = ub.pl.reference(reference)
    assert [bar.get_width() for bar in ax.patches] == [200] * 3
    assert ax.texts[0].get_text() == "200 from 4 patients"
    cells.obs["split"] = cells.obs["cell_type"].astype(str).where(np.arange(cells.n_obs) % 6 > 0, "Twin")
    ax = ub.pl.reference(ub.pp.reference(cells, "split", patient_key="patient"), kind="similarity")
    labels = np.array([label.get_text() for label in ax.get_yticklabels()])
    assert set(labels[np.argwhere(np.triu(ax.images[0].get_array(), 1) > 0.9)].ravel()) == {"Cancer", "Twin"}
