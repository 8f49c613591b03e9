"""Crosstalk scores: many pairs at once, or one pair's senders and receivers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from unbulk._core.arguments import require_n_top
from unbulk._core.decomposition import NORMAL
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import require_choice
from unbulk._stats.signals import MIN_RELIABILITY
from unbulk.get._crosstalk import crosstalk as score_table
from unbulk.get._crosstalk import read_crosstalk
from unbulk.pl._crosstalk_rows import UNRELIABLE, between, candidates, labelled, one_group, part_styles
from unbulk.pl._marks import label_columns
from unbulk.pl._style import NEUTRAL_COLOR, SEQUENTIAL, axes, literal

if TYPE_CHECKING:
    from collections.abc import Sequence

    from matplotlib.axes import Axes

    from unbulk._core.inputs import Data
    from unbulk._crosstalk.pairs import PairSource

_MOST_DIRECTIONS, _MOST_SPELLED = 16, 6
_SIZEABLE = 0.25  # of the colour scale; that a type hardly expresses a gene needs no warning
_LABELLED_ARROWS = 5


@shared_parameters
def crosstalk(
    data: Data,
    *,
    by: Literal["direction", "group"] = "direction",
    group: str | None = None,
    source: str | Sequence[str] | None = None,
    target: str | Sequence[str] | None = None,
    pairs: PairSource = None,
    pathway: str | Sequence[str] | None = None,
    n_top: int = 20,
    shared: bool = False,
    min_reliability: float = 0.0,
    key: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the strongest pairs' scores, by direction or by group.

    Colour is the score and size its magnitude. The rows are curated, expressed pairs that lead their directions by
    `support`, one for each pathway. Among many cell types, the directions are those of the cancer cells with types
    that average 0.5% of the RNA. A cross marks a sizeable PRISM score that mostly repeats the reference.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.crosstalk`.
    by
        ``"direction"`` gives a column to each direction. ``"group"`` gives one to each group, and a row to a pair in
        one direction.
    group
        The group to show by direction. By default, the median across groups.
    source, target
        The senders and the receivers to show; all by default.
    pairs
        The pairs to choose from, expressed or not, given as to :func:`unbulk.tl.crosstalk`.
    pathway
        The pathways to choose from, such as ``"Notch"``.
    n_top
        How many rows to show.
    shared
        With ``by="group"``, show the pairs that lead in the median group, as in Figures 4e to 4g of the TUMERIC paper,
        and not each group's own.
    min_reliability
        Leave out PRISM scores whose ligand or receptor is less reliable than this.
    {key}
    {mod}
    {ax}

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, _ = ub.datasets.simulated_tumours(n_normals=10)
    >>> ub.tl.tumeric(bulk, "dna_purity", normal="normal")
    >>> ub.tl.crosstalk(bulk)
    >>> ax = ub.pl.crosstalk(bulk)
    """
    require_choice(by, ("direction", "group"), "by")
    require_n_top(n_top, "rows")
    if by == "group" and group is not None:
        raise ValueError("`by='group'` shows every group. Leave `group` out.")
    if by == "group":
        table, title = score_table(data, key=key, pairs=pairs, mod=mod), ""
    else:
        table, title = one_group(data, group, pairs, key, mod)
    table = labelled(between(table, source, target))
    table = table[table["reliability"] >= min_reliability]
    _, malignant, traces = part_styles(data, key, mod)
    if source is None and target is None and table["direction"].nunique() > _MOST_DIRECTIONS:
        ends = table[["source", "target"]]
        wanted = ends.isin([malignant]).any(axis=1) & ~ends.isin(traces).any(axis=1)
        table = table[wanted] if wanted.any() else table
    ranked = table
    if shared and by == "group":
        medians = table.groupby(["pair", "direction"])["support"].transform("median")
        ranked = table.assign(support=medians, expressed=table["expressed_across"], group=table["group"].iloc[0])
    ranked = candidates(ranked, pairs, pathway).sort_values(["support", "magnitude"], ascending=False)
    if by == "group":
        if table["direction"].nunique() == 1:
            title = table["direction"].iloc[0]
        else:
            table, ranked = (rows.assign(pair=rows["pair"] + ", " + rows["direction"]) for rows in (table, ranked))
        columns = list(read_crosstalk(data, key, mod)["groups"]["group"])
    else:
        leading = ranked["direction"].drop_duplicates().head(_MOST_DIRECTIONS)
        shown = table[table["direction"].isin(leading)].drop_duplicates("direction")
        columns = list(
            shown["direction"].iloc[np.lexsort([shown["target"] != malignant, shown["source"] != malignant])]
        )
    # The directions, or one direction's groups, take turns to name their best pair, so that none crowds the rest out.
    leaders = ranked[ranked[by].isin(columns)].drop_duplicates("pair")
    if pairs is None and pathway is None:
        leaders = leaders.drop_duplicates(["direction", "pathway"])
    if len(measured := leaders[leaders["reliability"] >= MIN_RELIABILITY]) >= n_top:
        leaders = measured
    turns = leaders.groupby("direction" if leaders["direction"].nunique() > 1 else by).cumcount()
    leaders = leaders.assign(turn=turns, column=pd.Index(columns).get_indexer(leaders[by]))
    if pairs is None and (leaders["source"] != NORMAL).any():
        leaders = leaders[leaders["source"] != NORMAL]
    order = ["direction", "turn"] if by == "group" else ["column", "turn"]
    rows = list(leaders.sort_values("turn", kind="stable").head(n_top).sort_values(order)["pair"])
    table = table[table["pair"].isin(rows) & table[by].isin(columns)]
    if (
        by == "group"
        or len(columns) <= _MOST_SPELLED
        or not (ends := table[["source", "target"]] == malignant).any(axis=1).all()
    ):
        return _draw_dots(table, rows, dict(zip(columns, columns, strict=True)), by, title, ax)
    # All columns name the cancer, so it heads the two halves, and the columns name its partners.
    partners = dict(zip(table["direction"], table["target"].where(ends["source"], table["source"]), strict=True))
    ax = _draw_dots(table, rows, {column: partners.get(column, column) for column in columns}, by, title, ax)
    _head_halves(ax, table.loc[ends["source"], "direction"].nunique(), len(columns), str(malignant))
    return ax


@shared_parameters
def pair(
    data: Data,
    ligand: str,
    receptor: str,
    *,
    group: str | None = None,
    key: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one pair's signal from the senders of its ligand to the receivers.

    A circle's area is the part's expression, which is printed beside it, and an arrow's width is the score. A dashed
    arrow is a PRISM score that mostly repeats the reference.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.crosstalk`.
    ligand, receptor
        The pair, as the table of scores names it.
    group
        The group to show. By default, the median across groups.
    {key}
    {mod}
    {ax}

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, _ = ub.datasets.simulated_tumours(n_normals=10)
    >>> ub.tl.tumeric(bulk, "dna_purity", normal="normal")
    >>> ub.tl.crosstalk(bulk)
    >>> ax = ub.pl.pair(bulk, "HGF", "MET")
    """
    table, title = one_group(data, group, pd.DataFrame({"ligand": [ligand], "receptor": [receptor]}), key, mod)
    table, parts = labelled(table), list(table["source"].unique())
    colors = part_styles(data, key, mod)[0]
    ax = axes(ax, width=6, height=max(3, 1 + 0.36 * len(parts)))
    largest = 700 if len(parts) <= 4 else 330
    for x, side, column, align in ((0, "source", "ligand_means", "right"), (1, "target", "receptor_means", "left")):
        means = table.groupby(side)[column].first()[parts]
        sizes = 8 + largest * means / max(means.max(), 1e-12)
        ax.scatter(np.full(len(parts), x), range(len(parts)), sizes, [colors[part] for part in parts], zorder=3)
        for y, (part, mean) in enumerate(means.items()):
            label = f"{literal(part)} ({mean:,.{0 if mean >= 10 else 1}f})"
            ax.annotate(label, (x, y), (36 * x - 18, 0), textcoords="offset points", ha=align, va="center")
    for rank, row in enumerate(table[table["rc"] >= 0.005].sort_values("rc", ascending=False).itertuples()):
        start, end = parts.index(row.source), parts.index(row.target)
        style = {"color": colors[row.source], "linewidth": 0.4 + 7 * row.rc, "shrinkA": 15, "shrinkB": 17}
        style["linestyle"] = "--" if row.reliability < MIN_RELIABILITY else "-"
        ax.annotate("", (1, end), (0, start), arrowprops={"arrowstyle": "-|>", "joinstyle": "miter", **style})
        if rank < _LABELLED_ARROWS:
            along = (0.5 if start == end else 0.3) if len(parts) <= 3 else 0.7 - 0.12 * rank
            box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            ax.text(along, start + along * (end - start), f"{row.rc:.0%}", ha="center", va="center", bbox=box, zorder=4)
    ax.set(xlim=(-0.75, 1.75), ylim=(len(parts) - 0.5, -0.6), yticks=[], title=literal(title))
    ax.set_xticks([0, 1], [f"{literal(ligand)}\nsender", f"{literal(receptor)}\nreceiver"])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax


def _head_halves(ax: Axes, n_sent: int, n_columns: int, malignant: str) -> None:
    halves = {"From": range(n_sent), "To": range(n_sent, n_columns)}
    top = ax.secondary_xaxis("top")
    heads = {float(np.mean(places)): literal(f"{word} {malignant}") for word, places in halves.items() if places}
    top.set_xticks(list(heads), list(heads.values()))
    top.tick_params(length=0)
    top.spines["top"].set_visible(False)
    if len(heads) == 2:
        ax.axvline(n_sent - 0.5, color=NEUTRAL_COLOR, linewidth=0.6)


def _draw_dots(
    table: pd.DataFrame, rows: list[str], columns: dict[str, str], by: str, title: str, ax: Axes | None
) -> Axes:
    width = 3.3 + 0.33 * len(columns) + 0.07 * max(map(len, rows))
    ax = axes(ax, width=width, height=max(3.6, 1 + 0.24 * len(rows) + 0.055 * max(map(len, columns.values()))))
    x, y = pd.Index(list(columns)).get_indexer(table[by]), pd.Index(rows).get_indexer(table["pair"])
    top = max(float(np.log10(1 + table["magnitude"].max())), 0.5)

    def size(magnitude: np.ndarray) -> np.ndarray:
        return 6 + 170 * (np.log10(1 + magnitude) / top) ** 1.5

    # Among many types no direction has a large share, and a scale to 100% would leave every dot dark.
    highest = 1.0 if table["rc"].max() > 0.5 else max(np.ceil(10 * table["rc"].max()) / 10, 0.1)
    dots = ax.scatter(x, y, size(table["magnitude"].to_numpy()), table["rc"], cmap=SEQUENTIAL, vmin=0, vmax=highest)
    marks = 10.0 ** np.arange(int(top) + 1)[-4:]
    handles = [Line2D([], [], color=NEUTRAL_COLOR, marker="o", ls="", markersize=area**0.5) for area in size(marks)]
    if (doubtful := ((table["reliability"] < MIN_RELIABILITY) & (table["rc"] >= _SIZEABLE * highest)).to_numpy()).any():
        ax.scatter(x[doubtful], y[doubtful], 14, "white", marker="X", edgecolors="black", linewidths=0.4)
        ax.set_xlabel(f"cross: {UNRELIABLE}", fontsize="small")
    label_columns(ax, columns.values())
    ax.set_yticks(range(len(rows)), map(literal, rows), fontsize="small")
    ax.set(xlim=(-0.6, len(columns) - 0.4), ylim=(len(rows) - 0.4, -0.6), title=literal(title))
    bar = ax.inset_axes((1.04, 0.58, 0.5 / (len(columns) + 4), 0.4))
    ax.figure.colorbar(dots, cax=bar, label="Relative crosstalk", format=PercentFormatter(1, decimals=0))
    labels = [f"{mark:,.0f}" for mark in marks]
    ax.legend(
        handles, labels, title="Magnitude", loc="lower left", bbox_to_anchor=(1, 0), frameon=False, fontsize="small"
    )
    return ax
