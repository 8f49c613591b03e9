"""Plot how well a reference recovered mixtures of its held-out patients."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
from matplotlib.ticker import PercentFormatter

from unbulk import get
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import require_choice
from unbulk._core.results import read_result
from unbulk.pl._marks import label_columns
from unbulk.pl._style import LEGEND_ROWS, NEUTRAL_COLOR, axes, label_colors, legend, literal

if TYPE_CHECKING:
    from collections.abc import Mapping

    import pandas as pd
    from anndata import AnnData
    from matplotlib.axes import Axes

_MEASURES = {"bias": ("Bias", "D"), "rmse": ("Error (RMSE)", "o"), "detection_limit": ("Detection limit", "^")}
_NOTES = {"patients": "", "states": " (states held out)", "counts": " (counts split)"}


@shared_parameters
def validation(
    reference: AnnData,
    *,
    kind: Literal["types", "pairs", "mixtures"] = "types",
    key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a reference's errors on held-out patients.

    Parameters
    ----------
    reference
        After :func:`unbulk.tl.validate_reference`.
    kind
        ``"types"`` draws each type's bias, error and detection limit; a type whose patients could not be held out is
        marked. ``"pairs"`` draws the fraction that each pair of types trades, with a cross where that calls for action.
        ``"mixtures"`` draws estimated against true fractions. See :func:`unbulk.get.validation`.
    {key}
    {ax}

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ref = ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer")
    >>> ub.tl.validate_reference(ref)
    >>> ax = ub.pl.validation(ref)
    """
    require_choice(kind, ("types", "pairs", "mixtures"), "kind")
    table, types = get.validation(reference, kind=kind, key=key), get.validation(reference, key=key).index
    if kind == "mixtures":
        _, result = read_result(reference, key, "validation")
        return _mixtures(table, label_colors(types, malignant=result.get("malignant")), ax)
    return _types(table, ax) if kind == "types" else _pairs(table, types, ax)


def _types(table: pd.DataFrame, ax: Axes | None) -> Axes:
    ax = axes(ax, 7.0, 1.3 + 0.3 * len(table))
    table, colors = table.sort_values("rmse"), label_colors(_MEASURES)
    ax.axvline(0, color=NEUTRAL_COLOR, linewidth=0.8)
    for column, (label, marker) in _MEASURES.items():
        ax.plot(table[column].to_numpy(), np.arange(len(table)), marker, color=colors[column], label=label)
    for row in np.flatnonzero(np.isinf(table["detection_limit"])).tolist():
        ax.text(1, row, "not detected", transform=ax.get_yaxis_transform(), ha="right", va="bottom", size="x-small")
    ax.set_yticks(range(len(table)), [literal(name) + _NOTES[how] for name, how in table["held_out"].items()])
    ax.set(xlabel="Fraction of RNA", ylim=(-0.6, len(table) - 0.4))
    ax.grid(axis="y", linewidth=0.4, alpha=0.5)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="center left", bbox_to_anchor=(1.01, 0.5), frameon=False, fontsize="small")
    return ax


def _pairs(table: pd.DataFrame, types: pd.Index, ax: Axes | None) -> Axes:
    side = float(np.clip(2.2 + 0.38 * len(types), 3.5, 9))
    ax, traded = axes(ax, side + 1, side), np.full((len(types), len(types)), np.nan)
    first, second = types.get_indexer(table["type_a"]), types.get_indexer(table["type_b"])
    traded[first, second] = traded[second, first] = table["traded"]
    image = ax.imshow(traded, cmap="Blues", vmin=0, vmax=max(table["traded"].max(), 0.02))
    flagged = np.column_stack([first, second])[table["advice"] != "keep apart"]
    ax.scatter(flagged.ravel(), flagged[:, ::-1].ravel(), marker="X", color="white", edgecolor="black")
    label_columns(ax, types)
    ax.set_yticks(range(len(types)), map(literal, types))
    ax.figure.colorbar(image, ax=ax, shrink=0.6, label="Fraction of RNA traded", format=PercentFormatter(1))
    return ax


def _mixtures(table: pd.DataFrame, colors: Mapping[str, str], ax: Axes | None) -> Axes:
    ax = axes(ax, 5.8 + 1.5 * ((len(colors) - 1) // LEGEND_ROWS), 4.2)
    ax.axline((0, 0), slope=1, color=NEUTRAL_COLOR, linewidth=0.8)
    ax.scatter(table["truth"], table["estimate"], s=8, c=[colors[name] for name in table["cell_type"]], linewidth=0)
    ax.set(xlabel="True fraction of RNA", ylabel="Estimated fraction")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    legend(ax, colors)
    return ax
