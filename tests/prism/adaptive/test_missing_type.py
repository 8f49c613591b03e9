"""A type that the reference lacks shows in the misfit and the unexplained genes, and `unknown` takes its reads."""

import numpy as np
import pytest

import unbulk as ub


def without(reference, part):
    return reference[reference.obs["cell_type"] != part]


@pytest.fixture(scope="module")
def lacking(small, reference):
    return ub.tl.prism(small[0], without(reference, "Fibroblast"), profiles=False, copy=True)


def test_the_misfit_rises_with_the_missing_share(fitted, lacking):
    misfit = lacking.obs["prism_misfit"]
    assert misfit.mean() > 2 * fitted.obs["prism_misfit"].mean()
    assert misfit.corr(lacking.obsm["true_fractions"]["Fibroblast"]) > 0.7


def test_its_markers_are_named(fitted, lacking):
    genes = ub.get.unexplained_genes(lacking, n_top=10)
    assert (lacking.var["marker_of"][genes.index] == "Fibroblast").sum() >= 8
    assert genes["excess"].is_monotonic_decreasing
    assert genes["excess"].min() > fitted.var["prism_excess"].max()
    cpm = 1e6 * lacking.to_df().div(lacking.X.sum(axis=1), axis=0)
    np.testing.assert_allclose(genes["mean_cpm"], cpm.mean()[genes.index], rtol=1e-3)


@pytest.mark.parametrize("part", ["Fibroblast", "Cancer"])
def test_unknown_takes_the_missing_share(bulk, reference, part):
    truth, rest = bulk.obsm["true_fractions"], without(reference, part)
    blind, aware = (ub.get.fractions(ub.tl.prism(bulk, rest, unknown=on, copy=True)) for on in (False, True))
    assert aware["unknown"].corr(truth[part]) > 0.9
    assert 0.5 < aware["unknown"].mean() / truth[part].mean() < 2
    assert (aware - truth).abs().mean().sum() < 0.9 * (blind - truth).abs().mean().sum()


def test_unknown_follows_a_small_type(bulk, reference):
    ub.tl.prism(bulk, without(reference, "Macrophage"), unknown=True, profiles=False)
    assert ub.get.fractions(bulk)["unknown"].corr(bulk.obsm["true_fractions"]["Macrophage"]) > 0.9


def test_unknown_finds_a_type_that_few_samples_hold(remix, reference):
    holds = np.arange(48) % 4 == 0
    bulk = remix({"Fibroblast": 2 * holds})
    ub.tl.prism(bulk, without(reference, "Fibroblast"), unknown=True)
    share, truth = ub.get.fractions(bulk)["unknown"], bulk.obsm["true_fractions"]["Fibroblast"]
    assert share[~holds].max() < 0.02
    assert 0.5 < share[holds].mean() / truth[holds].mean() < 2
    marker = bulk[holds, "MMP11"]
    assert marker.layers["prism_unknown"].sum() > 0.8 * marker.X.sum()


def test_unknown_takes_nothing_from_a_complete_reference(bulk, reference, fitted):
    frozen = ub.pp.freeze_reference(reference, bulk, unknown=True)
    for fit in (ub.tl.prism(bulk, reference, unknown=True, copy=True), ub.tl.prism(bulk, frozen, copy=True)):
        shares = ub.get.fractions(fit)
        assert shares.pop("unknown").max() < 1e-6
        np.testing.assert_allclose(shares, ub.get.fractions(fitted), atol=1e-5)


def test_unknown_needs_a_cohort(bulk, reference):
    with pytest.raises(ValueError, match="at least 8"):
        ub.tl.prism(bulk[:3].copy(), reference, unknown=True)


def test_a_type_called_unknown_is_refused(bulk, reference):
    with pytest.raises(ValueError, match="already has a type"):
        ub.tl.prism(bulk, ub.pp.merge_types(reference, {"B cell": "unknown"}), unknown=True)


def test_plot_of_samples(lacking):
    misfit = lacking.obs["prism_misfit"]
    ax = ub.pl.misfit(lacking, n_top=3)
    np.testing.assert_array_equal(ax.collections[0].get_offsets()[:, 1], misfit.sort_values())
    assert [text.get_text() for text in ax.texts] == list(misfit.nlargest(3).index)
    ax = ub.pl.misfit(lacking, groupby="phase")
    groups = misfit.groupby(lacking.obs["phase"], observed=True)
    for dots, line, (_, values) in zip(ax.collections, ax.lines, groups, strict=True):
        np.testing.assert_array_equal(dots.get_offsets()[:, 1], values)
        assert line.get_ydata()[0] == values.median()


def test_plot_of_genes(lacking):
    genes, ax = ub.get.unexplained_genes(lacking, n_top=None), ub.pl.misfit(lacking, kind="genes", n_top=4)
    np.testing.assert_allclose(ax.collections[0].get_offsets(), genes[["mean_cpm", "excess"]] + [1, 0])
    assert [text.get_text() for text in ax.texts] == list(genes["symbol"][:4])
    with pytest.raises(ValueError, match="groupby"):
        ub.pl.misfit(lacking, kind="genes", groupby="phase")
