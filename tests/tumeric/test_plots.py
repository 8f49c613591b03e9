import anndata as ad
import mudata
import numpy as np
import pandas as pd
import pytest

import unbulk as ub


@pytest.fixture(scope="module")
def fitted(mix, fit):
    bulk = mix().bulk
    bulk.var_names = ["_a$b$", *bulk.var_names[1:]]
    calls = pd.DataFrame(np.random.default_rng(0).integers(-1, 2, bulk.shape), bulk.obs_names, bulk.var_names)
    return fit(bulk, groupby="group", normal=np.arange(120) < 6, cna=calls)


@pytest.mark.parametrize("model", ["linear", "paper"])
def test_purity_fit_draws_the_tumours_and_both_ends(mix, fit, model):
    fitted = fit(mix().bulk, model=model)
    shown = (lambda values: np.log2(values + 1)) if model == "paper" else np.asarray
    points, _, ends = ub.pl.purity_fit(fitted, "g1").collections
    np.testing.assert_allclose(points.get_offsets(), np.c_[fitted.obs["purity"], shown(fitted.X[:, 1])], rtol=1e-5)
    np.testing.assert_allclose(ends.get_offsets(), np.c_[[1, 0], shown(ub.get.mean_profiles(fitted).loc["g1"])])


def test_purity_fit_by_group_and_labels_as_typed(fitted):
    ax = ub.pl.purity_fit(fitted, "_a$b$", by_group=True)
    assert ax.get_title() == r"_a\$b\$"
    assert [len(points.get_offsets()) for points in ax.collections[::3]] == [57, 57]
    with pytest.raises(KeyError, match="Unknown gene 'nope'"):
        ub.pl.purity_fit(fitted, "nope")


def test_bars_are_the_means_with_their_intervals(fitted):
    ax = ub.pl.mean_profiles(fitted, ["g5", "g2"], group="a")
    table = ub.get.mean_profiles(fitted, group="a", intervals=True).set_index("gene").loc[["g5", "g2"]]
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches], table["mean"])
    np.testing.assert_allclose(np.array(ax.collections[0].get_segments())[..., 1], table[["lower", "upper"]])
    heights = [bar.get_height() for bar in ub.pl.mean_profiles(fitted, "g5", by_group=True, parts=["cancer"]).patches]
    assert heights == [ub.get.mean_profiles(fitted, group=name).loc["g5", "cancer"] for name in ("T/NK (CD8+)", "a")]


def test_scatter_labels_the_most_specific_genes(fitted):
    ax = ub.pl.specific_genes(fitted, n_top=3)
    drawn, means = ax.collections[0].get_offsets(), ub.get.mean_profiles(fitted)[["stroma", "cancer"]]
    np.testing.assert_allclose(np.maximum(drawn, 0.1), means.clip(lower=0.1))
    assert {text.get_text().replace("\\", "") for text in ax.texts} == set(
        ub.get.specificity(ub.tl.specificity(fitted, copy=True), n_top=3)["gene"]
    )
    assert [text.get_text() for text in ub.pl.specific_genes(fitted, genes="g7").texts] == ["g7"]
    points = ub.pl.specific_genes(fitted, kind="copy_number", n_top=5).collections[0]
    np.testing.assert_allclose(
        points.get_offsets()[:, 1],
        ub.get.specificity(ub.tl.specificity(fitted, copy=True), n_top=5)["copy_number_r"][:5],
    )


def test_rna_is_drawn_against_protein(mix, fit):
    rna = mix(cv=0).bulk
    protein = np.log2(rna.to_df().iloc[:, :4:-1])
    data = mudata.MuData({"rna": rna, "protein": ad.AnnData(protein - protein.mean())})
    fit(data, copy=False)
    fit(data, mod="protein", unit="log_ratio", copy=False)
    x, y = ub.pl.specific_genes(data, kind="protein").collections[0].get_offsets().T
    assert 40 < len(x) <= 55
    assert np.corrcoef(x, y)[0, 1] > 0.9
