"""Forest plots: fold changes or hazard ratios with their intervals, a row for each."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.ticker import LogLocator, StrMethodFormatter

from unbulk._core.arguments import require_n_top, require_probability
from unbulk._stats.design import NUMBER
from unbulk._stats.signals import BULK
from unbulk.pl._style import MALIGNANT_COLOR, axes, label_colors, legend, literal

if TYPE_CHECKING:
    from collections.abc import Mapping

    from matplotlib.axes import Axes

_PROTECTIVE = "#0072B2"
_WIDEST = 100
_TICKS = ((1, 1.25, 1.5, 2, 3, 4, 5, 6, 8), (1, 2, 5), (1,))  # within a power of ten, for ever wider axes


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


def hazard_forest(table: pd.DataFrame, params: Mapping[str, Any], n_top: int, fdr: float, ax: Axes | None) -> Axes:
    """Draw the first hazard ratios of `get.survival`, from the most harmful down, with their numbers on the right."""
    require_probability(fdr, "fdr")
    require_n_top(n_top, "tests")
    tested = table[np.isfinite(table["hazard_ratio"]) & (table["hazard_ratio"] > 0)]
    if tested.empty:
        raise ValueError("No feature has a hazard ratio. See the `status` column of `get.survival`.")
    rows = tested.head(n_top).sort_values("hazard_ratio", ascending=False, kind="stable")
    names = rows["symbol" if "symbol" in rows else "feature"].astype(str)
    names = names + " in " + rows["cell_type"] if (table["cell_type"] != BULK).any() else names
    ax = axes(ax, width=5.5 + 0.075 * names.str.len().max(), height=1.5 + 0.22 * len(rows))
    y, ratios = np.arange(len(rows)), rows["hazard_ratio"]
    colors = np.where(ratios > 1, MALIGNANT_COLOR, _PROTECTIVE)
    is_bounded = rows["upper"] < _WIDEST * rows["lower"]  # a wider interval runs off the plot
    ends = np.r_[ratios, rows["lower"][is_bounded], rows["upper"][is_bounded], 1.5, 1 / 1.5]
    low, high = ends.min() / 1.1, ends.max() * 1.1
    ax.hlines(y, rows["lower"].clip(lower=low), rows["upper"].clip(upper=high), colors=list(colors))
    ax.scatter(ratios, y, 28, np.where(rows["padj"] < fdr, colors, "white"), edgecolors=list(colors), zorder=3)
    ax.axvline(1, color="black", linewidth=0.7)
    ax.set(xscale="log", xlim=(low, high), ylim=(len(rows) - 0.4, -0.6))
    ax.xaxis.set_major_locator(LogLocator(10, subs=_TICKS[np.searchsorted([4, 300], high / low)]))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:.3g}"))
    ax.minorticks_off()
    ax.set_yticks(y, map(literal, names), fontsize="small")
    numbers = ax.secondary_yaxis("right")
    texts = [f"{_ratio(row.hazard_ratio)} ({_ratio(row.lower)} to {_ratio(row.upper)})" for row in rows.itertuples()]
    numbers.set_yticks(y, texts, fontsize="small")
    numbers.tick_params(length=0)
    numbers.spines["right"].set_visible(False)
    ax.set_xlabel(f"Hazard ratio, with {params['level']:.0%} interval\nfilled: FDR < {fdr:g}")
    if len(rows) < len(tested):
        ax.set_title(f"The {len(rows)} smallest p-values of {len(tested):,}", fontsize="medium")
    return ax


def _ratio(value: float) -> str:
    return "<0.01" if value < 0.01 else ">100" if value > 100 else f"{value:.2f}"


def versus(table: pd.DataFrame, params: Mapping[str, Any]) -> str:
    """Name the table's comparisons."""
    groups = table["group"].unique()
    if params.get("reference") is None:
        return f"for each SD of {groups[0]}" if params["design"] == NUMBER else ", ".join(groups)
    return f"{groups[0] if len(groups) == 1 else 'each group'} against {params['reference']}"
