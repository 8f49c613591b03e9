"""Bars of each part's mean expression."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import require_known
from unbulk._stats.signals import MIN_RELIABILITY
from unbulk.get._tumeric import estimates
from unbulk.pl._genes import find_genes, unit_label
from unbulk.pl._style import axes, legend, literal, part_colors

if TYPE_CHECKING:
    from collections.abc import Sequence

    from matplotlib.axes import Axes

    from unbulk._core.inputs import Data

_MOST_BARS = 600


@shared_parameters
def mean_profiles(
    data: Data,
    genes: str | Sequence[str],
    *,
    key: str | None = None,
    group: str | None = None,
    by_group: bool = False,
    parts: Sequence[str] | None = None,
    log: bool | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw some genes' cohort means in each part, and in normal tissue, with their intervals.

    A hatched bar mostly repeats PRISM's reference. A triangle marks a TUMERIC estimate that is held at zero.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.tumeric` or :func:`unbulk.tl.prism`.
    genes
        One or more genes, by symbol or id.
    key
        The decomposition's key; needed only if there are several.
    group
        One of the fit's groups; the whole cohort by default.
    by_group
        Draw every group of the fit, side by side.
    parts
        The parts to draw; all by default.
    log
        Whether the axis is logarithmic above 1. By default it is, for several genes.
    {mod}
    {ax}

    Returns
    -------
    The axes.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, _ = ub.datasets.simulated_tumours(n_normals=10)
    >>> ub.tl.tumeric(bulk, "dna_purity", normal="normal")
    >>> ax = ub.pl.mean_profiles(bulk, ["EPCAM", "FAP", "CD3D", "CSF1R", "CD274"])
    """
    fit = read_decomposition(data, key, mod=mod)
    if by_group and (group is not None or not fit.groups):
        raise ValueError("`by_group` needs a fit that was given `groupby`, and no `group`.")
    positions, colors = find_genes(fit, genes), part_colors(fit)
    columns = list(fit.gene_table("mean").columns)
    parts = columns if parts is None else [parts] if isinstance(parts, str) else [str(part) for part in parts]
    for part in parts:
        require_known(part, columns, "part")
    groups = fit.groups if by_group else [group]
    if len(positions) * len(groups) * len(parts) > _MOST_BARS:
        raise ValueError(f"That makes more than {_MOST_BARS} bars. Name fewer `genes` or `parts`.")
    tables = [estimates(data, key=fit.key, group=name, mod=mod) for name in groups]
    offsets = np.array([columns.index(part) for part in parts])
    bars = pd.concat(table.iloc[row * len(columns) + offsets] for row in positions.values() for table in tables)
    labels = [f"{gene}, {name}" if by_group else gene for gene in positions for name in groups]
    if by_group and len(positions) == 1:
        labels = fit.groups

    ax = axes(ax, width=min(2.6 + 0.17 * len(labels) * (len(parts) + 1), 30), height=3.5 + 0.5 * (len(parts) > 12))
    width = 0.8 / len(parts)
    x = (np.arange(len(labels))[:, None] + width * (np.arange(len(parts)) - (len(parts) - 1) / 2)).ravel()
    patches = ax.bar(x, bars["mean"], width, color=[colors[part] for part in bars["part"]])
    ax.vlines(x, bars["lower"], bars["upper"], color="black", linewidth=0.9)
    notes = []
    if "reliability" in bars and (unreliable := np.flatnonzero(~(bars["reliability"] >= MIN_RELIABILITY))).size:
        for index in unreliable:
            patches[index].set(hatch="////", edgecolor="white", linewidth=0, alpha=0.6)
        notes.append("hatched: mostly from the reference")
    if "at_zero" in bars and (held := bars["at_zero"].to_numpy(bool)).any():
        ax.scatter(x[held], np.zeros(held.sum()), 22, "white", marker="^", edgecolors="black", clip_on=False, zorder=4)
        notes.append("triangle: held at zero")
    if (len(positions) > 1 if log is None else log) and not fit.signed:
        ax.set_yscale("symlog", linthresh=1, linscale=0.4)
        ax.set_ylim(0, 1.5 * max(bars[["mean", "upper"]].max(axis=None), 1))
    ax.set_xticks(range(len(labels)), map(literal, labels), rotation=45, ha="right", rotation_mode="anchor")
    title = ", ".join(
        [*(positions if by_group and len(positions) == 1 else []), *([] if group is None else [str(group)])]
    )
    ax.set(ylabel=f"Cohort mean ({unit_label(fit)})", title=literal(title), xlim=(-0.6, len(labels) - 0.4))
    ax.set_xlabel("; ".join(notes), fontsize="small")
    legend(ax, {part: colors[part] for part in parts})
    return ax
