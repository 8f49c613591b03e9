import warnings

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import unbulk as ub


@pytest.fixture
def imaged(tissue):
    spots = tissue.copy()
    scales = {"tissue_hires_scalef": 0.02, "spot_diameter_fullres": 60}
    slides = spots.obs["section"].cat.categories
    spots.uns["spatial"] = {
        name: {"images": {"hires": np.ones((30, 30, 3))}, "scalefactors": scales} for name in slides
    }
    return spots


def drawn(ax):
    return np.sort(np.ma.filled(ax.collections[0].get_array(), np.nan))


def test_labels_keep_their_colours_for_squidpy(tissue):
    spots = tissue.copy()
    spots.uns["section_colors"] = ["#010203"] * spots.obs["section"].nunique()
    assert ub.get.spatial_scatter(spots).uns["section_colors"] == spots.uns["section_colors"]


def test_squidpy_draws_what_get_returns_and_the_object_still_saves(tissue, imaged, planted, tmp_path):
    sq = pytest.importorskip("squidpy")
    shares = ub.get.fractions(tissue)["T/NK (CD8+)"][tissue.obs["section"] == "S1"]
    for spots, image in ((tissue, False), (imaged, True)):
        view = ub.get.spatial_scatter(spots)
        ax = sq.pl.spatial_scatter(
            view, color="T/NK (CD8+)", library_key="library_id", library_id="S1", img=image, return_ax=True
        )
        np.testing.assert_allclose(drawn(ax), np.sort(shares))
        assert len(ax.images) == image
    result = ub.get.ligrec(imaged, n_top=5)
    assert result["pvalues"].loc[planted, ("Fibroblast", "Cancer")] < 1e-3
    sq.pl.ligrec(result)
    assert " | ".join(planted) in [label.get_text() for ax in plt.gcf().axes for label in ax.get_yticklabels()]
    imaged.write_h5ad(tmp_path / "spots.h5ad")


def test_a_share_is_drawn_for_all_slides_without_overlap(tissue):
    ax = ub.pl.spatial(tissue)
    np.testing.assert_allclose(drawn(ax), np.sort(ub.get.fractions(tissue)["Cancer"]))
    assert len(np.unique(ax.collections[0].get_offsets().round(3), axis=0)) == tissue.n_obs
    assert "spatial" not in tissue.uns


def test_expression_and_scores_are_drawn_over_the_image(imaged, planted):
    on_slide = imaged.obs["section"] == "S2"
    ax = ub.pl.spatial(imaged, "Cancer", gene=planted[1], library="S2")
    cpm = ub.get.profiles(imaged, "Cancer").to_df()[planted[1]].where(ub.get.fractions(imaged)["Cancer"] >= 0.05)
    np.testing.assert_allclose(drawn(ax), np.sort(cpm[on_slide]), rtol=1e-4)
    assert len(ax.images) == 1
    np.testing.assert_allclose(ax.collections[0].get_offsets(), 0.02 * imaged.obsm["spatial"][on_slide])
    ax = ub.pl.spatial(imaged, pair=planted, direction=("Fibroblast", "Cancer"), score="rc", library="S2", image=False)
    scores = ub.get.spatial_scatter(imaged, pair=planted).to_df()["Fibroblast -> Cancer"]
    np.testing.assert_allclose(drawn(ax), np.sort(scores[on_slide]))
    assert not ax.images


def test_regions_take_the_colours_of_their_legend(tissue):
    ax = ub.pl.spatial(tissue, color="regions", library="S0")
    colors, counts = np.unique(ax.collections[0].get_facecolors(), axis=0, return_counts=True)
    sizes = tissue.obs["regions"][:196].value_counts()
    for patch, label in zip(ax.get_legend().get_patches(), ax.get_legend().get_texts(), strict=True):
        assert counts[np.isclose(colors, patch.get_facecolor()).all(axis=1)] == sizes[label.get_text()]


def test_the_planted_signal_peaks_at_the_edge(tissue, planted):
    *patients, mean, _ = ub.pl.edge_profile(tissue, pair=planted, groupby="patient").lines
    assert len(patients) == 4
    assert abs(mean.get_xdata()[np.argmax(mean.get_ydata())]) < 100
    lines = ub.pl.region_contrast(tissue, planted, ("Fibroblast", "Cancer")).lines
    assert [line.get_ydata()[1] > 2 * line.get_ydata()[0] for line in lines] == [True] * 4


def test_the_band_is_the_patients_interval(tissue):
    ax = ub.pl.edge_profile(tissue, n_bins=5)
    *patients, mean, _ = ax.lines
    values = [line.get_ydata()[2] for line in patients]
    corners = ax.collections[0].get_paths()[0].vertices
    band = corners[corners[:, 0] == mean.get_xdata()[2], 1]
    np.testing.assert_allclose(np.sort(band), stats.ttest_1samp(values, 0).confidence_interval(), rtol=1e-6)


def test_parts_programmes_and_niches_get_a_panel_each(tissue):
    spots = tissue.copy()
    with warnings.catch_warnings(action="ignore"):
        ub.tl.programs(spots, "Cancer", n=2)
        ub.tl.niches(spots, n=3)
    scores, shares = ub.get.programs(spots), ub.get.niches(spots)
    names = ["Cancer", "T/NK (CD8+)", scores.var["name"].iloc[1]]
    axes = ub.pl.spatial(spots, names, color=["programs", shares.columns[-1], "niches"])
    expected = [*ub.get.fractions(spots)[names[:2]].to_numpy().T, *scores.X.T[[1, 0, 1]], shares.iloc[:, -1]]
    for ax, values in zip(axes[:-1], expected, strict=True):
        np.testing.assert_allclose(drawn(ax), np.sort(values))
    assert sum(axes[2].collections[0].get_clim()) == 0
    assert [text.get_text() for text in axes[-1].get_legend().get_texts()] == list(shares.columns)
    with pytest.raises(ValueError, match="2 panels"):
        ub.pl.spatial(spots, names[:2], ax=axes[0])


def test_styles_reach_the_spots(imaged):
    style = {"cmap": "Reds", "vmin": 0.2, "vmax": 0.6, "alpha": 0.5, "size": 2, "shape": "square", "img_alpha": 0.3}
    ax = ub.pl.spatial(imaged, library="S1", crop_coord=(0, 0, 400, 200), title="mine", **style)
    marks = ax.collections[0]
    assert (marks.get_cmap().name, marks.get_clim(), marks.get_alpha()) == ("Reds", (0.2, 0.6), 0.5)
    assert (len(marks.get_offsets()), ax.get_title(), ax.images[0].get_alpha()) == (15, "mine", 0.3)
    assert np.ptp(marks.get_paths()[0].vertices, axis=0) == pytest.approx([2 * 60 * 0.02] * 2)
    ax = ub.pl.spatial(imaged, color="regions", groups="edge", palette={"edge": "red"}, na_color="blue")
    is_red = (ax.collections[0].get_facecolors() == (1, 0, 0, 1)).all(axis=1)
    np.testing.assert_array_equal(is_red, imaged.obs["regions"] == "edge")
    assert len(ax.images) == 5


@pytest.mark.parametrize("pyramid", [None, [2]])
def test_each_slide_of_a_spatialdata_lies_over_its_own_image(lab, pyramid):
    spatialdata = pytest.importorskip("spatialdata")
    models, moves = spatialdata.models, spatialdata.transformations
    table = ad.concat([lab.section(side=5, seed=seed) for seed in (0, 1)], label="region", keys=["a_1", "b_2"])
    points, table.obs["id"] = table.obsm.pop("spatial")[:25], np.tile(np.arange(25), 2)
    placed = moves.Sequence([moves.Scale([10, 10], ("x", "y")), moves.Translation([-100, -50], ("x", "y"))])
    images = {}
    for name, shade in (("b_2_image", 200), ("a_1_image", 100)):
        pixels = np.zeros((3, 60, 64), np.uint8)
        pixels[:, 5:50:10, 10:55:10] = shade  # under the spots' centres
        images[name] = models.Image2DModel.parse(
            pixels, "cyx", transformations={"global": placed}, scale_factors=pyramid
        )
    sdata = spatialdata.SpatialData(
        images=images,
        shapes={name: models.ShapesModel.parse(points, geometry=0, radius=30) for name in ("a_1", "b_2")},
        tables={"table": models.TableModel.parse(table, region=["a_1", "b_2"], region_key="region", instance_key="id")},
    )
    ub.tl.prism(sdata, lab.reference)
    view = ub.get.spatial_scatter(sdata)
    for name, shade in (("a_1", 100), ("b_2", 200)):
        library, (x, y) = (
            view.uns["spatial"][name],
            view.obsm["spatial"][view.obs["region"] == name].round().astype(int).T,
        )
        assert (library["images"]["hires"][y, x] == shade).all()
        assert library["scalefactors"]["spot_diameter_fullres"] == pytest.approx(6)
        assert ub.pl.spatial(sdata, library=name).images[0].get_array().max() == shade
