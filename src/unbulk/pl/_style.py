"""What every plot shares: colours, axes, and users' labels printed as typed."""

from __future__ import annotations

from itertools import cycle
from typing import TYPE_CHECKING

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import to_hex, to_rgb
from matplotlib.patches import Patch

from unbulk._core.decomposition import NORMAL
from unbulk._core.inputs import obs_groups, obs_holders

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from matplotlib.axes import Axes

    from unbulk._core.decomposition import Decomposition
    from unbulk._core.inputs import Data

MALIGNANT_COLOR = "#D55E00"
NEUTRAL_COLOR = "#8C8C8C"
LEGEND_ROWS = 16
SEQUENTIAL = "viridis"
DIVERGING = "RdBu_r"
# Seven of Okabe and Ito's and Paul Tol's colours. The rest were picked to be far from these, each other and the two
# above, in normal vision and in three simulated kinds of colour blindness.
_HUES = (
    *("#0072b2", "#009e73", "#e69f00", "#56b4e9", "#882255", "#f0e442", "#332288", "#eeaacc", "#aaee88", "#553300"),
    *("#8888ff", "#bb9955", "#88ccaa", "#446633", "#775588", "#aabb88", "#660066", "#99eeff", "#bb2233", "#dd77bb"),
    *("#aa6655", "#662222", "#224488", "#bbccff", "#ccdd66", "#5555bb", "#22ffbb", "#7799ee", "#885500", "#bb6633"),
)


def label_colors(labels: Iterable[str], *, malignant: str | None = None) -> dict[str, str]:
    """Give each label a colour; past thirty labels the colours return."""
    labels = list(labels)
    colors = dict(zip((label for label in labels if label != malignant), cycle(_HUES), strict=False))
    return {label: colors.get(label, MALIGNANT_COLOR) for label in labels}


def group_colors(
    data: Data,
    groupby: str | None,
    mod: str | None,
    *,
    labels: Iterable[str] | None = None,
    malignant: str | None = None,
) -> dict[str, str]:
    """Colour an `obs` column's groups, or just `labels`, as scanpy would with ``uns["{groupby}_colors"]``."""
    colors, holders = {}, obs_holders(data, mod)
    if groupby is not None and groupby in holders:
        colors = label_colors(obs_groups(data, groupby, mod=mod).cat.categories, malignant=malignant)
        categories = holders[groupby].obs[groupby].astype("category").cat.categories
        for holder in (data, holders[groupby]):
            chosen = getattr(holder, "uns", {}).get(f"{groupby}_colors", ())
            if len(chosen) >= len(categories):
                by_label = dict(zip(map(str, categories), map(to_hex, chosen), strict=False))
                colors = {label: by_label[label] for label in colors}
    if labels is None:
        return colors
    labels = [str(label) for label in labels]
    return {label: colors[label] for label in labels} if set(labels) <= set(colors) else label_colors(labels)


def part_colors(decomposition: Decomposition) -> dict[str, str]:
    """Give each part, and `normal`, its colour: ``uns["{key}_colors"]`` where the user has set one for each part."""
    parts = decomposition.parts
    chosen = decomposition.adata.uns.get(f"{decomposition.key}_colors", ())
    colors = label_colors(decomposition.all_parts, malignant=decomposition.malignant)  # the same in every cohort
    colors = {part: colors[part] for part in parts}
    if len(chosen) == len(parts):
        colors = dict(zip(parts, chosen, strict=True))
    return {NORMAL: NEUTRAL_COLOR} | colors


def shades(color: str, n_shades: int) -> list[str]:
    """Run from a darker to a lighter shade of a colour."""
    if n_shades == 1:
        return [color]
    rgb = np.array(to_rgb(color))
    steps = min(0.22 * n_shades, 0.9) * (np.linspace(0, 1, n_shades) - rgb.mean())  # a pale colour has room to darken
    return [to_hex(rgb + abs(step) * ((step > 0) - rgb)) for step in steps]


def literal(label: object) -> str:
    """Keep matplotlib from reading a label as mathematics."""
    return str(label).replace("$", r"\$")


def axes(ax: Axes | None, width: float = 5.0, height: float = 3.5) -> Axes:
    """Return the user's axes or those of a new figure, with an open frame."""
    if ax is None:
        _, ax = plt.subplots(figsize=(width, height), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend(ax: Axes, colors: Mapping[str, str], title: str | None = None) -> None:
    """Put a key of colours to the right of the axes."""
    ax.legend(
        [Patch(facecolor=color) for color in colors.values()],
        [literal(label) for label in colors],
        title=None if title is None else literal(title),
        loc="center left",
        bbox_to_anchor=(1.01, 0.5),
        ncols=1 + (len(colors) - 1) // LEGEND_ROWS,
        frameon=False,
        fontsize="small",
    )
