"""Plot the genes' cell-type specificity, and its checks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from unbulk import get
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import require_choice
from unbulk.pl._style import NEUTRAL_COLOR, axes, legend, literal

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from unbulk._core.inputs import Data

_OWN, _OTHER = "#0072B2", "#E69F00"


@shared_parameters
def specificity(
    data: Data,
    *,
    kind: Literal["housekeeping", "markers"] = "housekeeping",
    key: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw every gene's specificity against its level, or the markers' levels in their own and in other types.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.specificity`.
    kind
        ``"housekeeping"`` draws all genes, with the housekeeping genes marked. ``"markers"`` draws each marker's mean
        in its type, in the highest other type and in the bulk.
    {key}
    {mod}
    {ax}

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.specificity(bulk, markers={"Cancer": ["EPCAM"], "Fibroblast": ["COL1A1", "FAP"], "T cell": ["CD3D"]})
    >>> ax = ub.pl.specificity(bulk, kind="markers")
    """
    require_choice(kind, ("housekeeping", "markers"), "kind")
    result = get.specificity(data, key=key, kind=kind, mod=mod)
    if kind == "markers":
        return _markers(result, ax)
    genes = get.specificity(data, key=key, mod=mod).dropna(subset="specificity")
    steady, pvalue = genes[genes["housekeeping"]], result["pvalue"].item()
    ax = axes(ax, width=6.5, height=4)
    ax.scatter(genes["level"], genes["specificity"], 5, NEUTRAL_COLOR, alpha=0.3, linewidths=0, rasterized=True)
    ax.scatter(steady["level"], steady["specificity"], 22, _OWN, edgecolors="white", linewidths=0.5)
    ax.set(xscale="log", ylim=(-0.02, 1.02), xlabel="Mean expression", ylabel="Specificity")
    if not np.isnan(pvalue):
        ax.set_title(f"Are housekeeping genes less specific? p = {pvalue:.2g}", fontsize="medium")
    legend(ax, {"housekeeping": _OWN, "other genes": NEUTRAL_COLOR})
    return ax


def _markers(table: pd.DataFrame, ax: Axes | None) -> Axes:
    if table.empty:
        raise ValueError("No markers were checked. Pass `markers=` to `tl.specificity`.")
    ax = axes(ax, width=7, height=1.2 + 0.24 * len(table))
    y, levels = np.arange(len(table)), table[["level", "next_level", "bulk_level"]]
    colors = {"its own type": _OWN, "highest other type": _OTHER, "bulk": NEUTRAL_COLOR}
    ax.hlines(y, levels.min(axis=1), levels.max(axis=1), color=NEUTRAL_COLOR, linewidth=0.6)
    for column, color in zip(levels, colors.values(), strict=True):
        ax.scatter(levels[column], y, 30, color, zorder=3, clip_on=False)
    ax.set_xscale("symlog", linthresh=1, linscale=0.4)
    ax.set_yticks(y, map(literal, table["symbol"] + " (" + table["cell_type"] + ")"))
    ax.set(xlim=(0, 2 * max(levels.to_numpy().max(), 1)), ylim=(len(table) - 0.4, -0.6), xlabel="Mean expression")
    legend(ax, colors)
    return ax
