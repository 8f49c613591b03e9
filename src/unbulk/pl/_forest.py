"""Fold changes with their intervals, a row for each cell type."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._stats.design import NUMBER
from unbulk.pl._style import axes, label_colors, legend, literal

if TYPE_CHECKING:
    from collections.abc import Mapping

    from matplotlib.axes import Axes


def forest(
    table: pd.DataFrame, palette: Mapping[str, str], fdr: float, quantity: str, title: str, ax: Axes | None
) -> Axes:
    """Draw each `group`'s `log2fc` from `lower` to `upper` for each `cell_type`, filled where `padj` is below `fdr`."""
    rows, types = pd.factorize(table["cell_type"])
    offsets, groups = pd.factorize(table["group"])
    ax = axes(ax, width=5.5 + (len(groups) > 1), height=1.4 + len(types) * (0.12 + 0.14 * len(groups)))
    palette = {group: palette[group] for group in groups} if set(groups) <= set(palette) else label_colors(groups)
    colors = table["group"].map(palette).to_numpy()
    y = rows + 0.7 * (offsets - (len(groups) - 1) / 2) / len(groups)
    ax.hlines(y, table["lower"], table["upper"], colors=list(colors))
    ax.scatter(table["log2fc"], y, 28, np.where(table["padj"] < fdr, colors, "white"), edgecolors=colors, zorder=3)
    ax.axvline(0, color="black", linewidth=0.7)
    ax.set_yticks(range(len(types)), map(literal, types))
    ax.set(ylim=(len(types) - 0.4, -0.6), xlabel=f"log2 fold change of {quantity}\nfilled: FDR < {fdr:g}")
    ax.set_title(literal(title))
    if len(groups) > 1:
        legend(ax, palette)
    return ax


def versus(table: pd.DataFrame, params: Mapping[str, Any]) -> str:
    """Name the table's comparisons."""
    groups = table["group"].unique()
    if params.get("reference") is None:
        return f"for each SD of {groups[0]}" if params["design"] == NUMBER else ", ".join(groups)
    return f"{groups[0] if len(groups) == 1 else 'each group'} against {params['reference']}"
