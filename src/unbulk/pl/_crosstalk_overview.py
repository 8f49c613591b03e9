"""Crosstalk over all pairs: the network of senders and receivers, and the scores' distributions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from matplotlib.patches import Circle, FancyArrowPatch
from matplotlib.ticker import PercentFormatter

from unbulk._core.decomposition import NORMAL
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import require_choice
from unbulk.get._crosstalk import crosstalk as score_table
from unbulk.pl._crosstalk_rows import between, candidates, labelled, one_group, part_styles
from unbulk.pl._marks import label_columns
from unbulk.pl._style import axes, literal

if TYPE_CHECKING:
    from collections.abc import Sequence

    from matplotlib.axes import Axes

    from unbulk._core.inputs import Data
    from unbulk._crosstalk.pairs import PairSource

_WIDEST_ARROW = 9.0
_MOST_COLUMNS = 64


@shared_parameters
def crosstalk_network(
    data: Data,
    *,
    group: str | None = None,
    pairs: PairSource = None,
    pathway: str | Sequence[str] | None = None,
    n_top: int = 20,
    key: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw who signals to whom: an arrow from each sender to its receivers, and a loop for a signal to itself.

    An arrow's width is the `support` of the curated, expressed pairs, summed over the pathways with the best pair of
    each, so that a large family such as the collagens counts once. Types without an arrow are left out.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.crosstalk`.
    group
        The group to show. By default, the median across groups.
    pairs
        The pairs to sum, expressed or not, given as to :func:`unbulk.tl.crosstalk`.
    pathway
        The pathways to sum, such as ``"VEGF"``.
    n_top
        How many arrows to draw at most.
    {key}
    {mod}
    {ax}

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, _ = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity")
    >>> ub.tl.crosstalk(bulk)
    >>> ax = ub.pl.crosstalk_network(bulk)
    """
    table, title = one_group(data, group, pairs, key, mod)
    table = table[table["source"] != NORMAL]
    colors = part_styles(data, key, mod)[0]
    best = candidates(table, pairs, pathway).sort_values("support", ascending=False)
    edges = best.drop_duplicates(["source", "target", "pathway"]).groupby(["source", "target"])["support"].sum()
    edges = edges[edges > 0].nlargest(n_top)
    linked = {part for edge in edges.index for part in edge}
    parts = [part for part in table["source"].unique() if part in linked or len(linked) < 2]
    angles = np.pi - 2 * np.pi * np.arange(len(parts)) / len(parts)
    places = dict(zip(parts, np.column_stack([np.cos(angles), np.sin(angles)]), strict=True))
    ax = axes(ax, width=6.5, height=5.5 if len(parts) > 2 else 3.2)
    for (sender, receiver), weight in edges[::-1].items():
        style: dict[str, Any] = {
            "color": colors[sender],
            "linewidth": 0.3 + _WIDEST_ARROW * weight / edges.iloc[0],
            "alpha": 0.75,
        }
        if sender == receiver:
            ax.add_patch(Circle(1.17 * places[sender], 0.15, fill=False, **style))
        else:
            shape: dict[str, Any] = {
                "arrowstyle": "-|>",
                "connectionstyle": "arc3,rad=0.18",
                "joinstyle": "miter",
                "capstyle": "butt",
            }
            ends: dict[str, Any] = {"mutation_scale": 13, "shrinkA": 12, "shrinkB": 15}
            ax.add_patch(FancyArrowPatch(places[sender], places[receiver], **shape, **ends, **style))
    ax.scatter(np.cos(angles), np.sin(angles), 330, [colors[part] for part in parts], edgecolors="white", zorder=3)
    for part, (x, y) in places.items():
        align = "center" if abs(x) < 0.2 else "left" if x > 0 else "right"
        ax.text(1.42 * x, 1.45 * y, literal(part), ha=align, va="center", fontsize="small")
    reach = 1.6 if len(parts) > 2 else 0.6
    ax.set(xlim=(-2.2, 2.2), ylim=(-reach, reach), aspect="equal", title=literal(title), xticks=[], yticks=[])
    ax.set_xlabel(f"Width: summed support, up to {np.max(edges.to_numpy(), initial=0):.2g}", fontsize="small")
    ax.spines[:].set_visible(False)
    return ax


@shared_parameters
def crosstalk_distribution(
    data: Data,
    *,
    by: Literal["direction", "group"] = "direction",
    source: str | Sequence[str] | None = None,
    target: str | Sequence[str] | None = None,
    pairs: PairSource = None,
    n_top: int = 2,
    key: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the scores of all expressed pairs, a dot for each, and name the best-supported curated ones.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.crosstalk`.
    by
        ``"direction"`` has each pair's median across the groups, as in Figure 4d of the TUMERIC paper. ``"group"`` has
        one direction's scores in each group, as in Figure 4i: by default from the cancer cells to themselves.
    source, target
        The senders and the receivers to show.
    pairs
        The pairs to draw and to name, expressed or not, given as to :func:`unbulk.tl.crosstalk`.
    n_top
        How many pairs to name in each column.
    {key}
    {mod}
    {ax}

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, _ = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity", groupby="subtype")
    >>> ub.tl.crosstalk(bulk)
    >>> ax = ub.pl.crosstalk_distribution(bulk, by="group")
    """
    require_choice(by, ("direction", "group"), "by")
    colors, malignant, _ = part_styles(data, key, mod)
    if by == "direction":
        table, title = one_group(data, None, pairs, key, mod)
        table = labelled(between(table, source, target))
    else:
        table = score_table(data, key=key, pairs=pairs, mod=mod)
        table = labelled(between(table, source or malignant, target or malignant))
        if table["direction"].nunique() > 1:
            raise ValueError("`by='group'` shows one direction. Name one `source` and one `target`.")
        title = table["direction"].iloc[0]
    columns = list(table[by].unique())
    if len(columns) > _MOST_COLUMNS:
        raise ValueError(f"That makes more than {_MOST_COLUMNS} columns. Name a `source` or a `target`.")
    leaders = candidates(table, pairs, None).sort_values("support", ascending=False).drop_duplicates([by, "pathway"])
    table = table if pairs is not None else table[table.get("expressed", table["expressed_across"])]
    ax = axes(ax, width=1.6 + max(0.62, min(4 / len(columns), 1)) * len(columns), height=5)
    x = table[by].map(columns.index) + np.random.default_rng(0).uniform(-0.3, 0.3, len(table))
    ax.scatter(x, table["rc"], 5, [colors[part] for part in table["source"]], alpha=0.35, linewidths=0, rasterized=True)
    for place, column in enumerate(columns):
        ax.hlines(table.loc[table[by] == column, "rc"].median(), place - 0.38, place + 0.38, color="black")
        named = x[leaders.index[leaders[by] == column][:n_top]].sort_values()
        for row, slot in zip(named.index, np.linspace(-0.4, 0.4, 2 * len(named) + 1)[1::2], strict=True):
            point, line = (x[row], table.at[row, "rc"]), {"arrowstyle": "-", "linewidth": 0.4, "relpos": (0.5, 0)}
            text: dict[str, Any] = {"rotation": 90, "ha": "center", "va": "bottom", "fontsize": "x-small"}
            ax.annotate(literal(table.at[row, "pair"]), point, (place + slot, 1.04), arrowprops=line, **text)
    label_columns(ax, columns)
    ax.set(xlim=(-0.6, len(columns) - 0.4), ylim=(-0.02, 1.6 if n_top else 1.02), yticks=np.linspace(0, 1, 6))
    ax.set(ylabel="Relative crosstalk", title=literal(title))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.spines["left"].set_bounds(0, 1)
    return ax
