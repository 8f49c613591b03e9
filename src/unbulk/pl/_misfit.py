"""Plot the samples and genes that a reference cannot explain."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
from matplotlib.ticker import PercentFormatter

from unbulk import get
from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import obs_groups, require_choice
from unbulk.pl._labels import label_points
from unbulk.pl._marks import dot_size, label_columns
from unbulk.pl._style import MALIGNANT_COLOR, NEUTRAL_COLOR, axes, group_colors, literal

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from unbulk._core.inputs import Data

_MOST_LEVEL_LABELS = 5
_GOLDEN_RATIO = 0.618034  # its multiples spread points evenly


@shared_parameters
def misfit(
    data: Data,
    *,
    kind: Literal["samples", "genes"] = "samples",
    groupby: str | None = None,
    n_top: int = 10,
    key: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each sample's misfit, or each gene's reads against those that the reference expects.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.prism` with the adaptive model.
    kind
        ``"samples"`` draws ``obs["{key}_misfit"]``, ranked or by group. ``"genes"`` draws the ratio of observed to
        expected reads against the level in the bulk; see :func:`unbulk.get.unexplained_genes`.
    groupby
        The `obs` column of groups of samples to set side by side, each with its median.
    n_top
        The number of the worst genes to name, or of the worst samples if there are no groups.
    {key: fit}
    {mod}
    {ax}

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> cells = cells[cells.obs["cell_type"] != "Fibroblast"]
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ax = ub.pl.misfit(bulk, kind="genes")
    """
    require_choice(kind, ("samples", "genes"), "kind")
    if n_top < 0:
        raise ValueError(f"`n_top` must be at least 0, not {n_top}.")
    if kind == "genes":
        if groupby is not None:
            raise ValueError('Genes are compared over all samples. Leave `groupby` out, or pass `kind="samples"`.')
        return _genes(get.unexplained_genes(data, n_top=None, key=key, mod=mod), n_top, ax)
    decomposition = read_decomposition(data, key, mod=mod)
    if not decomposition.has("obs", "misfit"):
        raise KeyError(f"The fit under {decomposition.key!r} has no misfit. Run the default `tl.prism`.")
    values = decomposition.column("obs", "misfit").dropna()
    if groupby is None:
        values, ax = values.sort_values(), axes(ax, 6.0, 4.0)
        room = 0.1 + 0.03 * min(max(map(len, values.index), default=0), 40)  # for the names
        ax.scatter(np.arange(len(values)), values, s=dot_size(len(values)), color=NEUTRAL_COLOR, linewidth=0)
        ax.set(xlabel="Samples, by misfit", xlim=(-0.03 * len(values), (1 + room) * len(values)), xticks=[])
    else:
        ax = _grouped(values, obs_groups(data, groupby, mod=mod)[values.index], group_colors(data, groupby, mod), ax)
        ax.set_xlabel(literal(groupby))
    ax.set_ylabel("Typical error of a gene" if decomposition.params.get("spots") else "Share of reads unexplained")
    ax.set_ylim(0, 1.05 * ax.get_ylim()[1])
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    if groupby is None:
        worst = np.arange(max(len(values) - n_top, 0), len(values))[::-1]
        ax.scatter(worst, values.iloc[worst], s=max(dot_size(len(values)), 14), color=MALIGNANT_COLOR, linewidth=0)
        label_points(ax, values.index[worst], worst, values.iloc[worst])
    return ax


def _grouped(values: pd.Series, groups: pd.Series, colors: dict[str, str], ax: Axes | None) -> Axes:
    ax = axes(ax, float(np.clip(2.5 + 0.45 * len(colors), 4, 16)))
    for position, (group, color) in enumerate(colors.items()):
        own = values[groups == group]
        offsets = 0.6 * ((0.5 + _GOLDEN_RATIO * np.arange(len(own))) % 1 - 0.5)
        ax.scatter(position + offsets, own, s=dot_size(len(values)), color=color, linewidth=0)
        ax.plot([position - 0.38, position + 0.38], [own.median()] * 2, color="black", linewidth=1.2)
    ax.set_xticks(range(len(colors)), [literal(group) for group in colors])
    if len(colors) > _MOST_LEVEL_LABELS:
        label_columns(ax, colors)
    return ax


def _genes(genes: pd.DataFrame, n_top: int, ax: Axes | None) -> Axes:
    ax, level, excess = axes(ax, 5.5, 4.0), genes["mean_cpm"].to_numpy() + 1, genes["excess"].to_numpy()
    ax.axhline(0, color="black", linewidth=0.8)
    ax.scatter(level, excess, s=4, color=NEUTRAL_COLOR, alpha=0.5, linewidth=0, rasterized=True)
    ax.scatter(level[:n_top], excess[:n_top], s=14, color=MALIGNANT_COLOR, linewidth=0)
    ax.set(xscale="log", xlabel="Mean level in the bulk (CPM + 1)", ylabel="Observed over expected (log2)")
    ax.margins(0.08)
    label_points(ax, genes["symbol"].iloc[:n_top], level[:n_top], excess[:n_top])
    return ax
