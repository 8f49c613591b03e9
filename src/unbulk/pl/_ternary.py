"""Plot each sample's fractions of three parts in a triangle."""

from __future__ import annotations

from collections.abc import Mapping
from textwrap import fill
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.patches import Polygon

from unbulk import get
from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import obs_groups, preview, require_known
from unbulk.pl._fractions import SHARE_LABELS, by_group, colors_of
from unbulk.pl._marks import dot_size
from unbulk.pl._style import NEUTRAL_COLOR, axes, legend, literal

if TYPE_CHECKING:
    from collections.abc import Sequence

    from matplotlib.axes import Axes

    from unbulk._core.decomposition import Decomposition
    from unbulk._core.inputs import Data

    type Corners = Sequence[str] | Mapping[str, str | Sequence[str]]

_CORNERS = np.array([[0.5, np.sqrt(0.75)], [0.0, 0.0], [1.0, 0.0]])  # top, left, right
_LEVELS = (0.2, 0.4, 0.6, 0.8)


@shared_parameters
def ternary(
    data: Data,
    parts: Sequence[str] | Mapping[str, str | Sequence[str]] | None = None,
    *,
    groupby: str | None = None,
    patient_key: str | None = None,
    of: Literal["rna", "cells"] = "rna",
    key: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each sample as a point in a triangle, nearer to the corner that it has more of.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.prism`, with three types or more.
    parts
        The top, left and right corners: three parts, or three names mapped to the parts that they add up. The three
        are rescaled to sum to 1. With two corners, the third is all other parts. By default, the cancer, the largest
        other part in the samples with cancer, and the rest.
    groupby
        The `obs` column to colour by.
    patient_key
        An `obs` column; each patient's samples are joined by a line.
    of
        Fractions of ``"rna"`` or of ``"cells"``; see :func:`unbulk.get.fractions`.
    {key: fit}
    {mod}
    {ax}

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> corners = {"Cancer": "Cancer", "Stroma": ["Fibroblast", "Endothelial"]}
    >>> ax = ub.pl.ternary(bulk, corners | {"Immune": ["Macrophage", "T cell", "B cell"]}, groupby="phase")
    """
    fit, shares = read_decomposition(data, key, mod=mod), get.fractions(data, key=key, of=of, mod=mod)
    corners = _corners(parts, shares, fit)
    sums = pd.DataFrame({name: shares[members].sum(axis=1, skipna=False) for name, members in corners.items()})
    points = sums.div(sums.sum(axis=1, skipna=False), axis=0) @ _CORNERS
    groups = {"": points} if groupby is None else by_group(points, obs_groups(data, groupby, mod=mod))
    patients = None if patient_key is None else obs_groups(data, patient_key, mod=mod)
    ax = axes(ax, 5.5 if groupby else 4.6, 4.2)
    _frame(ax, list(corners))
    if patients is not None:
        paths = [table.dropna().to_numpy() for _, table in points.groupby(patients, observed=True)]
        ax.add_collection(LineCollection(paths, colors=NEUTRAL_COLOR, linewidths=0.5, alpha=0.6, zorder=2))
    colors, size = colors_of(data, groupby, mod, groups), dot_size(len(points))
    for label, table in groups.items():
        ax.scatter(table[0], table[1], s=size, color=colors[label], alpha=0.85, linewidths=0, zorder=3)
    if groupby is not None:
        legend(ax, colors, groupby)
    ax.set_title(f"{SHARE_LABELS[of]} (%)", loc="left", fontsize="medium")
    return ax


def _corners(parts: Corners | None, shares: pd.DataFrame, fit: Decomposition) -> dict[str, list[str]]:
    if len(fit.parts) < 3:
        raise ValueError(f"A triangle needs three parts, but this fit has {preview(fit.parts)}. Use `pl.fractions`.")
    if parts is None:
        sizes = (shares if fit.malignant is None else shares.mul(shares[fit.malignant], axis=0)).mean()
        parts = sorted(fit.parts, key=lambda part: (part != fit.malignant, -sizes[part]))[:2]
    named = parts if isinstance(parts, Mapping) else {part: part for part in parts}
    corners = {str(name): [str(part) for part in np.atleast_1d(members)] for name, members in named.items()}
    used = [part for members in corners.values() for part in members]
    rest = [part for part in fit.parts if part not in used]
    if len(corners) == 2 and rest:
        corners[rest[0] if len(rest) == 1 else "All other parts"] = rest
    if len(corners) != 3 or len(set(used)) < len(used):
        raise ValueError("`parts` must give three corners, or two and leave a rest, and use each part once.")
    for part in used:
        require_known(part, shares.columns, "part")
    return corners


def _frame(ax: Axes, names: list[str]) -> None:
    """Draw the triangle, with each corner's scale along the edge that leads up to it."""
    ax.add_patch(Polygon(_CORNERS, fill=False, linewidth=0.8))
    grid = []
    for index, name in enumerate(names):
        corner, after, before = np.roll(_CORNERS, -index, axis=0)
        outward = (corner + before) / 2 - after
        for level in _LEVELS:
            start = before + level * (corner - before)
            grid.append([start, after + level * (corner - after)])
            x, y = start + 0.05 * outward
            ax.text(x, y, f"{100 * level:.0f}", ha="center", va="center", fontsize="x-small")
        label = literal(fill(name, 16))
        ax.text(corner[0], corner[1] + (-0.09 if index else 0.03), label, ha="center", va="top" if index else "bottom")
    ax.add_collection(LineCollection(grid, colors="0.88", linewidths=0.5, zorder=0))
    ax.set(xlim=(-0.15, 1.15), ylim=(-0.15, 0.97), aspect="equal")
    ax.set_axis_off()
