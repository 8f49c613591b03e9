import matplotlib.pyplot as plt
import numpy as np
import pytest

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
