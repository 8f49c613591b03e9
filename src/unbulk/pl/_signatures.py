"""Plot pathway scores and subtypes, from the bulk beside those from the parts."""

from __future__ import annotations

from textwrap import fill
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.patches import Rectangle
from matplotlib.ticker import PercentFormatter

from unbulk import get
from unbulk._core.arguments import as_names, require_n_top
from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, obs_groups, require_known
from unbulk._core.results import read_result
from unbulk._gene_sets.adapter.scores import read_subtypes
from unbulk._stats.signals import BULK, MIN_RELIABILITY
from unbulk.pl._fractions import cancer_first
from unbulk.pl._style import DIVERGING, LEGEND_ROWS, NEUTRAL_COLOR, axes, group_colors, legend, literal, part_colors

if TYPE_CHECKING:
    from collections.abc import Sequence

    from matplotlib.axes import Axes

    from unbulk._core.inputs import Data

_MOST_PARTS = 3
_PANEL_WIDTH = 0.95
_Z_LIMIT = 2.5


@shared_parameters
def signatures(
    data: Data,
    gene_sets: str | Sequence[str] | None = None,
    *,
    parts: str | Sequence[str] | None = None,
    groupby: str | None = None,
    n_top: int = 25,
    key: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot relative pathway activity: sets x samples, in a panel for the bulk and one for each part.

    Each row of a panel is standardised over the samples, which are in the same order throughout: by group, then by the
    first set's bulk score. Grey marks a sample with too little of the part, and hatching an unreliable set.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.signatures`.
    gene_sets
        The names of the sets to show. By default the `n_top` whose bulk score varies most.
    parts
        The parts beside the bulk. By default the three most reliable.
    groupby
        An `obs` column to sort and mark the samples by.
    n_top
        How many sets to show by default.
    {key}
    {mod}
    {ax}

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity")
    >>> ub.tl.signatures(bulk, bulk.uns["gene_sets"])
    >>> ax = ub.pl.signatures(bulk, groupby="subtype")
    """
    require_n_top(n_top, "sets")
    bulk, summary = get.signatures(data, key=key, mod=mod), get.signatures(data, summary=True, key=key, mod=mod)
    varying = bulk.var().fillna(0)[bulk.notna().any()].nlargest(n_top).index
    sets = list(varying) if gene_sets is None else as_names(gene_sets)
    for name in sets:
        require_known(name, bulk.columns, "gene set")
    if parts is None:
        by_part = summary[summary["cell_type"] != BULK].groupby("cell_type", sort=False)["reliability"]
        parts = list(by_part.mean().nlargest(_MOST_PARTS).index)
    shown = as_names([BULK, *as_names(parts)])
    groups = None if groupby is None else obs_groups(data, groupby, mod=mod)
    order = np.lexsort([bulk[sets[0]], *([] if groups is None else [groups.cat.codes])])

    ax = axes(ax, 3.2 + 1.5 * len(shown) + 0.07 * max(map(len, sets)), 1.8 + 0.2 * len(sets))
    colormap = colormaps[DIVERGING].with_extremes(bad=NEUTRAL_COLOR)
    reliability = summary.set_index(["cell_type", "gene_set"])["reliability"]
    for left, part in enumerate(shown):
        scores = get.signatures(data, part, key=key, mod=mod)[sets].iloc[order]
        image = ax.imshow(
            ((scores - scores.mean()) / scores.std()).T,
            cmap=colormap,
            vmin=-_Z_LIMIT,
            vmax=_Z_LIMIT,
            aspect="auto",
            interpolation="nearest",
            extent=(left, left + _PANEL_WIDTH, len(sets), 0),
        )
        for row in np.flatnonzero(reliability[part][sets] < MIN_RELIABILITY):
            veil = {"facecolor": (1, 1, 1, 0.6), "edgecolor": NEUTRAL_COLOR}
            ax.add_patch(Rectangle((left, row), _PANEL_WIDTH, 1, hatch="///", linewidth=0, **veil))  # type: ignore[arg-type]
    if groups is not None:
        _mark_groups(ax, groups.iloc[order], group_colors(data, groupby, mod), len(shown))
    ax.set(xlim=(0, len(shown) - 1 + _PANEL_WIDTH), ylim=(len(sets), -0.7 * (groups is not None)))
    ax.set_xticks(np.arange(len(shown)) + _PANEL_WIDTH / 2, [literal(fill(part, 16)) for part in shown])
    ax.set_yticks(np.arange(len(sets)) + 0.5, map(literal, sets), fontsize="small")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.figure.colorbar(image, ax=ax, label="Score, in SDs from its mean", location="bottom", shrink=0.4, aspect=25)
    return ax


@shared_parameters
def subtypes(data: Data, *, key: str | None = None, mod: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot each subtype's mean composition, for the calls from the bulk beside those from each part.

    Bars that differ show subtypes that follow what the samples are made of, more than their cancer cells.

    Parameters
    ----------
    data
        After a decomposition and :func:`unbulk.tl.subtypes`.
    {key}
    {mod}
    {ax}

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity")
    >>> ub.tl.subtypes(bulk, {name: bulk.uns["gene_sets"][name] for name in ("basal", "luminal", "mesenchymal")})
    >>> ax = ub.pl.subtypes(bulk)
    """
    adata = modality(data, mod)
    key, entry = read_result(adata, key, "subtypes")
    decomposition = read_decomposition(data, entry["params"].get("key"), mod=mod)
    fractions, colors = decomposition.fractions[cancer_first(decomposition)], part_colors(decomposition)
    groups = {part: fractions.groupby(calls, observed=True) for part, calls in read_subtypes(adata, key).items()}
    means = pd.concat({part: group.mean() for part, group in groups.items()})
    sizes = pd.concat({part: group.size() for part, group in groups.items()})
    sources = pd.factorize(means.index.get_level_values(0))[0]
    rows = np.arange(len(means)) + 1.2 * sources

    height = max(1.2 + 0.28 * (rows[-1] + 2), 0.22 * min(len(means.columns), LEGEND_ROWS))
    ax = axes(ax, 7 + 2.5 * ((len(means.columns) - 1) // LEGEND_ROWS), height)
    starts = means.cumsum(axis=1) - means
    for part in means:
        ax.barh(rows, means[part], left=starts[part], color=colors[part])
    for row in np.flatnonzero(np.diff(sources, prepend=-1)):
        ax.text(0, rows[row] - 0.55, literal(f"Called from {means.index[row][0]}"), va="bottom", fontweight="bold")
    ax.set_yticks(rows, [literal(f"{subtype} (n = {size})") for (_, subtype), size in sizes.items()])
    ax.set(xlim=(0, 1), ylim=(rows[-1] + 0.6, -1.4), xlabel="Mean fraction of RNA")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.spines["left"].set_visible(False)
    legend(ax, {part: colors[part] for part in means})
    return ax


def _mark_groups(ax: Axes, groups: pd.Series, colors: dict[str, str], n_panels: int) -> None:
    """Draw a strip of the sorted samples' groups over each panel."""
    for group, color in colors.items():
        members = np.flatnonzero(groups == group)
        start, width = np.array([members[0], len(members)]) * _PANEL_WIDTH / len(groups)
        ax.broken_barh([(left + start, width) for left in range(n_panels)], (-0.7, 0.5), color=color, linewidth=0)
    legend(ax, colors, str(groups.name))
