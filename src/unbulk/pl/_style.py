"""What every plot shares: colours, axes, and users' labels printed as typed."""

from __future__ import annotations

from typing import TYPE_CHECKING

import matplotlib.pyplot as plt
from matplotlib.colors import to_hex, to_rgb
from matplotlib.patches import Patch

from unbulk._core.decomposition import NORMAL

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from matplotlib.axes import Axes

    from unbulk._core.decomposition import Decomposition

MALIGNANT_COLOR = "#D55E00"
NEUTRAL_COLOR = "#8C8C8C"
SEQUENTIAL = "viridis"
DIVERGING = "RdBu_r"
# Okabe and Ito's and Paul Tol's colours for colour-blind readers, less those near the malignant one.
_HUES = ("#0072B2", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#332288", "#F0E442", "#882255", "#44AA99", "#999933")


def label_colors(labels: Iterable[str], *, malignant: str | None = None) -> dict[str, str]:
    """Give each label a colour; past ten labels the hues return lighter, then darker."""
    labels = list(labels)
    colors = {}
    for index, label in enumerate(label for label in labels if label != malignant):
        cycle, hue = divmod(index, len(_HUES))
        towards, amount = ((0.0, 0.0), (1.0, 0.55), (0.0, 0.45))[cycle % 3]
        red, green, blue = (value + amount * (towards - value) for value in to_rgb(_HUES[hue]))
        colors[label] = to_hex((red, green, blue))
    return {label: colors.get(label, MALIGNANT_COLOR) for label in labels}


def part_colors(decomposition: Decomposition) -> dict[str, str]:
    """Give each part, and `normal`, its colour: ``uns["{key}_colors"]`` where the user has set one for each part."""
    parts = decomposition.parts
    chosen = decomposition.adata.uns.get(f"{decomposition.key}_colors", ())
    colors = label_colors(parts, malignant=decomposition.malignant)
    if len(chosen) == len(parts):
        colors = dict(zip(parts, chosen, strict=True))
    return {NORMAL: NEUTRAL_COLOR} | colors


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
        ncols=1 + (len(colors) - 1) // 16,
        frameon=False,
        fontsize="small",
    )
