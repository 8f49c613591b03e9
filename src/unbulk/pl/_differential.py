"""Plot the tests of each cell type's expression."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.ticker import FuncFormatter, MaxNLocator

from unbulk import get
from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, preview
from unbulk._core.results import read_result
from unbulk.get._differential import CHANGED, UNCLEAR
from unbulk.pl._forest import forest, versus
from unbulk.pl._genes import find_genes
from unbulk.pl._labels import label_points
from unbulk.pl._style import axes, group_colors, legend, literal

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from unbulk._core.inputs import Data

_UP, _DOWN, _UNCLEAR, _REST = "#B2182B", "#2166AC", "#E69F00", "#CCCCCC"


@shared_parameters
def differential(
    data: Data,
    part: str | None = None,
    *,
    gene: str | None = None,
    group: str | None = None,
    key: str | None = None,
    fdr: float = 0.05,
    n_top: int = 8,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the number of changed genes in each cell type, one type's volcano plot, or one gene's changes.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.differential`.
    part
        Draw this type's volcano plot.
    gene
        Draw this gene's change in each type, with intervals.
    group
        The group whose comparison to draw. Needed where there are several, except with `gene`.
    {key}
    fdr
        The threshold for calling a change.
    n_top
        How many genes to name on each side of a volcano plot.
    {mod}
    {ax}

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.differential(bulk, "phase", reference="before", patient_key="patient")
    >>> ax = ub.pl.differential(bulk, "Cancer")
    """
    table = get.differential(data, key=key, part=part, group=group, fdr=fdr, mod=mod)
    adata = modality(data, mod)
    params = read_result(adata, key, "differential")[1]["params"]
    comparison = versus(table, params)
    if gene is not None:
        (position,) = find_genes(read_decomposition(adata, params["key"]), str(gene)).values()
        rows = table[table["gene"] == adata.var_names[position]].dropna(subset="padj")
        if rows.empty:
            raise ValueError(f"{gene!r} was not tested: it is too rarely expressed, or the decomposition lacks it.")
        colors = group_colors(data, params.get("reference") and params["groupby"], mod)
        return forest(rows, colors, fdr, "expression in the type", f"{gene}, {comparison}", ax)
    if table["group"].nunique() > 1:
        raise ValueError(f"Say which comparison to draw: pass `group=` as one of {preview(table['group'].unique())}.")
    if part is None:
        return _counts(table, f"{comparison}, FDR < {fdr:g}", ax)
    table = table.dropna(subset="padj")
    changed, unclear = table["verdict"] == CHANGED, table["verdict"] == UNCLEAR
    fills = np.select([changed & (table["log2fc"] > 0), changed, unclear], [_UP, _DOWN, _UNCLEAR], _REST)
    ax = axes(ax, width=7, height=4.2)
    legend(ax, {"up": _UP, "down": _DOWN, "changed, but the\ntype cannot be told": _UNCLEAR, "other": _REST})
    _volcano(ax, table, fills, fdr, n_top, str(part), comparison)
    return ax


def _counts(table: pd.DataFrame, title: str, ax: Axes | None) -> Axes:
    types = list(table["cell_type"].unique())
    changed = table[table["verdict"] == CHANGED]
    up, down = (
        changed.loc[side, "cell_type"].value_counts().reindex(types, fill_value=0).to_numpy()
        for side in (changed["log2fc"] > 0, changed["log2fc"] <= 0)
    )
    n_unclear = (table["verdict"] == UNCLEAR).sum() // len(types)
    ax = axes(ax, width=6, height=1.4 + 0.26 * len(types))
    y = np.arange(len(types))
    for position, counts, color in ((y, up, _UP), (y, -down, _DOWN), ([len(types)], np.array([n_unclear]), _UNCLEAR)):
        bars = ax.barh(position, counts, color=color)
        ax.bar_label(bars, [str(abs(count)) if count else "" for count in counts], padding=2, fontsize="small")
    reach = 1.25 * max(up.max(), down.max(), n_unclear, 1)
    ax.axvline(0, color="black", linewidth=0.7)
    ax.set_yticks(range(len(types) + 1), [*map(literal, types), "type cannot be told"])
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{abs(value):.0f}"))
    ax.set(xlim=(-reach, reach), ylim=(len(types) + 0.6, -0.6), xlabel="Changed genes", title=literal(title))
    legend(ax, {"up": _UP, "down": _DOWN, "either": _UNCLEAR})
    return ax


def _volcano(
    ax: Axes, table: pd.DataFrame, colors: np.ndarray, fdr: float, n_top: int, part: str, comparison: str
) -> None:
    """Draw one part's `log2fc` against the evidence that the gene changed, and name the leading calls of each side."""
    heights = -np.log10(table["pvalue_any"].clip(1e-300))
    order = np.argsort(-table["padj"].to_numpy(), kind="stable")
    ax.scatter(table["log2fc"].iloc[order], heights.iloc[order], 8, colors[order], linewidths=0, rasterized=True)
    strength = (heights * table["log2fc"])[table["padj"] < fdr]
    top = strength[strength < 0].nsmallest(n_top).index.append(strength[strength > 0].nlargest(n_top).index)
    reach = 1.25 * np.max(table["log2fc"].abs().to_numpy(), initial=0.1)
    ax.set(xlim=(-reach, reach), ylabel="-log10 p of a change in any type", title=literal(f"{part}, {comparison}"))
    ax.set_xlabel(f"log2 fold change in {literal(part)}")
    ax.set_ylim(top=1.05 * ax.get_ylim()[1])
    label_points(ax, table["symbol"][top], table["log2fc"][top], heights[top])
