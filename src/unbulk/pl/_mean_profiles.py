"""Bars, or a heatmap, of each part's mean expression."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from matplotlib.colors import Normalize, SymLogNorm

from unbulk._core.arguments import as_names
from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import require_choice, require_known
from unbulk._stats.signals import MIN_RELIABILITY
from unbulk.get._mean_profiles import interval_table
from unbulk.pl._genes import find_genes, unit_label
from unbulk.pl._marks import label_columns
from unbulk.pl._style import DIVERGING, axes, legend, literal, part_colors

if TYPE_CHECKING:
    from collections.abc import Sequence

    from matplotlib.axes import Axes

    from unbulk._core.inputs import Data

_MOST_BARS = 600
_MOST_COLORS, _MOST_CLUSTERS = 6, 12


@shared_parameters
def mean_profiles(
    data: Data,
    genes: str | Sequence[str],
    *,
    key: str | None = None,
    group: str | None = None,
    by_group: bool = False,
    parts: Sequence[str] | None = None,
    kind: Literal["bars", "heatmap"] | None = None,
    log: bool | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw some genes' cohort means in each part, and in normal tissue, with their intervals.

    A hatched bar mostly repeats PRISM's reference. A triangle marks where TUMERIC's line ends at or below zero.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.tumeric` or :func:`unbulk.tl.prism`.
    genes
        One or more genes, by symbol or id.
    {key: fit}
    group
        One of the fit's groups; the whole cohort by default.
    by_group
        Draw every group of the fit, side by side.
    parts
        The parts to draw; all by default.
    kind
        ``"bars"`` have intervals; a ``"heatmap"`` has the means written in. By default a heatmap replaces clusters of
        bars past 6 parts, or past 12 genes or groups.
    log
        Whether the scale is logarithmic above 1. By default it is, for several genes.
    {mod}
    {ax}

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, _ = ub.datasets.simulated_tumours(n_normals=10)
    >>> ub.tl.tumeric(bulk, "dna_purity", normal="normal")
    >>> ax = ub.pl.mean_profiles(bulk, ["EPCAM", "FAP", "CD3D", "CSF1R", "CD274"])
    """
    require_choice(kind or "bars", ("bars", "heatmap"), "kind")
    fit = read_decomposition(data, key, mod=mod)
    if by_group and (group is not None or not fit.groups):
        raise ValueError("`by_group` needs a fit that was given `groupby`, and no `group`.")
    positions, colors = find_genes(fit, genes), part_colors(fit)
    columns = fit.profile_labels
    parts = columns if parts is None else as_names(parts)
    for part in parts:
        require_known(part, columns, "part")
    groups = fit.groups if by_group else [group]
    if len(positions) * len(groups) * len(parts) > _MOST_BARS:
        raise ValueError(f"That makes more than {_MOST_BARS} bars or cells. Name fewer `genes` or `parts`.")
    tables = [interval_table(fit, name) for name in groups]
    offsets = np.array([columns.index(part) for part in parts])
    bars = pd.concat(table.iloc[row * len(columns) + offsets] for row in positions.values() for table in tables)
    labels = [f"{gene}, {name}" if by_group else gene for gene in positions for name in groups]
    if by_group and len(positions) == 1:
        labels = fit.groups

    title = [*(positions if by_group and len(positions) == 1 else []), *([] if group is None else [str(group)])]
    log = (len(positions) > 1 if log is None else log) and not fit.signed
    quantity = f"Cohort mean ({unit_label(fit)})"
    if kind is None:
        fits = len(labels) == 1 or len(parts) == 1 or (len(parts) <= _MOST_COLORS and len(labels) <= _MOST_CLUSTERS)
        kind = "bars" if fits else "heatmap"
    if kind == "heatmap":
        ax = _heatmap(bars, labels, parts, quantity, ax, log=log, signed=fit.signed)
    else:
        title = [*labels, *title] if len(labels) == 1 and not by_group else title
        ax = _bars(bars, labels, {part: colors[part] for part in parts}, quantity, ax, log=log)
    ax.set_title(literal(", ".join(title)))
    return ax


def _is_unreliable(table: pd.DataFrame) -> np.ndarray:
    return (
        ~(table["reliability"] >= MIN_RELIABILITY).to_numpy() if "reliability" in table else np.zeros(len(table), bool)
    )


def _heatmap(
    table: pd.DataFrame, labels: list[str], parts: list[str], quantity: str, ax: Axes | None, *, log: bool, signed: bool
) -> Axes:
    ax = axes(ax, 3.2 + 0.45 * len(parts), max(1.9 + 0.24 * len(labels), 3))
    means = table["mean"].to_numpy(float).reshape(len(labels), len(parts))
    high = np.nanmax(np.abs(means), initial=1)
    norm = SymLogNorm(1, linscale=0.4, vmin=0, vmax=high) if log else Normalize(-high * signed, high)
    image = ax.imshow(means, cmap=DIVERGING if signed else "Blues", norm=norm, aspect="auto")
    unreliable = _is_unreliable(table).reshape(means.shape)
    for row, column in np.argwhere(~np.isnan(means)):
        mean = means[row, column]
        text = f"{mean / 1000:.0f}k" if mean >= 9999.5 else f"{mean:.{int(abs(mean) < 9.95)}f}"
        color = "white" if norm(abs(mean)) > (0.8 if signed else 0.6) else "black"
        text, weight = (f"({text})", "normal") if unreliable[row, column] else (text, "bold")
        ax.text(column, row, text, ha="center", va="center", fontsize="x-small", color=color, weight=weight)
    label_columns(ax, parts)
    ax.set_yticks(range(len(labels)), map(literal, labels))
    ax.set_xlabel("in brackets: mostly from the reference" * bool(unreliable.any()), fontsize="small")
    ax.figure.colorbar(image, ax=ax, shrink=min(1, 12 / len(labels)), label=quantity)
    return ax


def _bars(
    bars: pd.DataFrame, labels: list[str], colors: dict[str, str], quantity: str, ax: Axes | None, *, log: bool
) -> Axes:
    """Draw a cluster of bars for each label. A single cluster has its parts named on the axis, not in a legend."""
    parts, is_single = list(colors), len(labels) == 1
    ticks = parts if is_single else labels
    ax = axes(ax, width=min(2.6 + (0.3 * len(parts) if is_single else 0.17 * len(labels) * (len(parts) + 1)), 30))
    width = 0.8 if is_single else 0.8 / len(parts)
    x = (np.arange(len(labels))[:, None] + width * (np.arange(len(parts)) - (len(parts) - 1) / 2)).ravel()
    x = np.arange(len(parts)) if is_single else x
    patches = ax.bar(x, bars["mean"], width, color=[colors[part] for part in bars["cell_type"]])
    ax.vlines(x, bars["lower"], bars["upper"], color="black", linewidth=0.9)
    notes = []
    if (unreliable := np.flatnonzero(_is_unreliable(bars))).size:
        for index in unreliable:
            patches[index].set(hatch="////", edgecolor="white", linewidth=0, alpha=0.6)
        notes.append("hatched: mostly from the reference")
    if "at_zero" in bars and (held := bars["at_zero"].to_numpy(bool)).any():
        ax.scatter(x[held], np.zeros(held.sum()), 22, "white", marker="^", edgecolors="black", clip_on=False, zorder=4)
        notes.append("triangle: the line ends at or below zero")
    if log:
        ax.set_yscale("symlog", linthresh=1, linscale=0.4)
        ax.set_ylim(0, 1.5 * max(bars[["mean", "upper"]].max(axis=None), 1))
    label_columns(ax, ticks)
    ax.set(ylabel=quantity, xlim=(-0.6, len(ticks) - 0.4))
    ax.set_xlabel("; ".join(notes), fontsize="small")
    if not is_single:
        legend(ax, colors)
    return ax
