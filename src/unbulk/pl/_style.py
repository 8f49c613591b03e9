"""What every plot shares: colours, axes, and users' labels printed as typed."""

from __future__ import annotations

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
    colors = label_colors(parts, malignant=decomposition.malignant)
    if len(chosen) == len(parts):
        colors = dict(zip(parts, chosen, strict=True))
    return {NORMAL: NEUTRAL_COLOR} | colors


def shades(color: str, n_shades: int) -> list[str]:
    """Run from a darker to a lighter shade of a colour."""
    if n_shades == 1:
        return [color]
    rgb, reach = np.array(to_rgb(color)), min(0.15 * n_shades, 0.7)
    steps = np.linspace(-0.6 * reach, reach, n_shades)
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
        ncols=1 + (len(colors) - 1) // 16,
        frameon=False,
        fontsize="small",
    )
