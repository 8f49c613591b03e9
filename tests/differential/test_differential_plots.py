import numpy as np
import pytest
import scanpy as sc
from scipy import stats

import unbulk as ub

T_CELL = "T/NK (CD8+)"


@pytest.fixture(scope="module")
def tested(simulate):
    simulation = simulate(60, 300, purity=(0.6, 0.45))
    simulation.plant("Cancer", 21, fold=4)
    bulk = simulation.decompose()
    bulk.var_names = ["$x^$", *bulk.var_names[1:]]
    ub.tl.differential(bulk, "group", reference="control")
    ub.tl.composition(bulk, "group")
    ub.tl.specificity(bulk, markers={"Cancer": ["$x^$", "g1"]}, housekeeping=["g2", "g3"])
    ub.tl.variance_explained(bulk)
    return bulk


def points(ax, index):
    ax.figure.canvas.draw()
    return np.asarray(ax.collections[index].get_offsets())


def test_counts_and_volcano(tested):
    table = ub.get.differential(tested, part="Cancer").query("padj < 0.05")
    up, down = table.query("log2fc > 0"), table.query("log2fc < 0")
    bars = ub.pl.differential(tested).containers
    assert (bars[0][0].get_width(), bars[1][0].get_width()) == (len(up), -len(down)) != (0, 0)
    ax = ub.pl.differential(tested, "Cancer", n_top=1)
    called = np.column_stack([table["log2fc"], -np.log10(table["pvalue_any"])])
    np.testing.assert_allclose(np.sort(points(ax, 0)[-len(table) :], axis=0), np.sort(called, axis=0))
    assert ax.texts[0].get_text() in set(down["gene"])
    assert ax.texts[1].get_text() in set(up["gene"])


def test_forests(tested):
    rows = ub.get.differential(tested).query("gene == '$x^$'")
    np.testing.assert_allclose(points(ub.pl.differential(tested, gene="$x^$"), 1)[:, 0], rows["log2fc"])
    ax, table = ub.pl.composition(tested), ub.get.composition(tested)
    np.testing.assert_allclose(np.array(ax.collections[0].get_segments())[..., 0], table[["lower", "upper"]])
    assert ax.get_yticklabels()[2].get_text() == T_CELL


def test_specificity(tested):
    steady = ub.get.specificity(tested).query("housekeeping")
    np.testing.assert_allclose(points(ub.pl.specificity(tested), 1), steady[["level", "specificity"]])
    levels = ub.get.mean_profiles(tested)["Cancer"][:2]
    np.testing.assert_allclose(points(ub.pl.specificity(tested, kind="markers"), 1)[:, 0], levels)


def test_variance_explained(tested):
    table = ub.get.variance_explained(tested, part="Cancer")
    widths = [bars[0].get_width() for bars in ub.pl.variance_explained(tested).containers]
    np.testing.assert_allclose(widths, table.query("share >= 0.5")[["before", "after"]].median())
    ax = ub.pl.variance_explained(tested, "$x^$", part="Cancer")
    ax.figure.canvas.draw()
    assert ax.containers[1][0].get_width() == table["after"][0]


def test_scanpy_reads_and_plots_the_ranking(tested, tmp_path):
    bulk = tested[:, 1:].copy()
    bulk.uns["rank_genes_groups"] = ub.get.rank_genes_groups(bulk)
    panels = sc.pl.rank_genes_groups(bulk, n_genes=3, show=False)
    assert [ax.get_title() for ax in panels][2] == f"{T_CELL} vs. control"

    bulk.uns["rank_genes_groups"] = ub.get.rank_genes_groups(bulk, "Cancer")
    bulk.write_h5ad(tmp_path / "ranked.h5ad")
    bulk = sc.read_h5ad(tmp_path / "ranked.h5ad")
    raised = ub.get.differential(bulk, part="Cancer")[1:].query("log2fc > 0")
    top = raised.loc[(raised["probability"] * stats.norm.isf(raised["pvalue_any"] / 2)).nlargest(3).index]
    read = sc.get.rank_genes_groups_df(bulk, "treated").head(3)
    np.testing.assert_allclose(read[["logfoldchanges", "pvals_adj"]], top[["log2fc", "padj"]])
    dots = sc.pl.rank_genes_groups_dotplot(bulk, n_genes=3, dendrogram=False, return_fig=True)
    assert list(dots.var_names) == top["gene"].tolist()


@pytest.mark.parametrize("plot", ["heatmap", "matrixplot", "violin"])
def test_scanpys_other_plots_take_it(tested, plot):
    bulk = tested[:, 1:].copy()
    bulk.uns["rank_genes_groups"] = ub.get.rank_genes_groups(bulk, "Cancer")
    options = {} if plot == "violin" else {"dendrogram": False}
    assert getattr(sc.pl, f"rank_genes_groups_{plot}")(bulk, n_genes=2, show=False, **options)


def test_genes_named_by_id_are_shown_by_symbol(tested):
    data = tested.copy()
    data.var["symbol"] = [f"NAMED{index}" for index in range(data.n_vars)]
    symbols = data.var["symbol"]
    for table in (ub.get.differential(data), ub.get.specificity(data), ub.get.variance_explained(data)):
        assert table["symbol"].tolist() == symbols[table["gene"]].tolist()
    labels = ub.pl.specificity(data, kind="markers").get_yticklabels()
    assert all(label.get_text().startswith("NAMED") for label in labels)
