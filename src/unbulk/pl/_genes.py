"""Find the genes that a plot is asked for, and label their points."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from unbulk._core.arguments import as_names
from unbulk._core.inputs import preview
from unbulk._io.genes import locate_genes
from unbulk.pl._style import NEUTRAL_COLOR, literal

if TYPE_CHECKING:
    from collections.abc import Sequence

    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

    from unbulk._core.decomposition import Decomposition


def find_genes(fit: Decomposition, genes: str | Sequence[str]) -> dict[str, int]:
    """Give each name, as typed, its position among the genes."""
    names = as_names(genes)
    if not names:
        raise ValueError("Name at least one gene.")
    positions = dict(zip(names, locate_genes(fit.adata.var, names).tolist(), strict=True))
    if unknown := [name for name, position in positions.items() if position < 0]:
        raise KeyError(f"Unknown gene {preview(unknown)}. The genes are named like {preview(fit.adata.var_names[:4])}.")
    return positions


def unit_label(fit: Decomposition) -> str:
    """Name the unit of the mean profiles."""
    quantity = str(fit.params["quantity"]) if fit.method == "tumeric" else "cpm"
    return {"linear": "input units", "log_ratio": "log ratio"}.get(quantity, quantity.upper())


def stack_labels(ax: Axes, names: Sequence[str], x: ArrayLike, y: ArrayLike, *, left: bool, top: bool) -> None:
    """Write names in a column in one corner, each with a line to its point, so that none overlap."""
    x, y = np.asarray(x), np.asarray(y)
    step = min(0.045, 0.96 / max(len(names), 1))
    for rank, index in enumerate(np.argsort(-y if top else y, kind="stable")):
        ax.annotate(
            literal(names[index]),
            (x[index], y[index]),
            (0.02 if left else 0.98, 0.97 - rank * step if top else 0.03 + rank * step),
            textcoords="axes fraction",
            ha="left" if left else "right",
            va="center",
            fontsize="x-small",
            arrowprops={"arrowstyle": "-", "color": NEUTRAL_COLOR, "linewidth": 0.4, "relpos": (float(left), 0.5)},
        )
