"""Copy number along the genome."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib import colormaps

from unbulk._copy_number.adapter import read_table
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, obs_column, obs_groups
from unbulk.pl._style import DIVERGING, NEUTRAL_COLOR, axes, group_colors, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from unbulk._core.inputs import Data

_MOST_NAMED = 30  # samples


@shared_parameters
def copy_number(
    data: Data,
    groupby: str | None = None,
    *,
    arms: bool = False,
    limit: float = 0.8,
    key: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a heatmap of gains (red) and losses (blue) along the genome, with the most aneuploid samples on top.

    Parameters
    ----------
    data
        Samples after :func:`unbulk.tl.copy_number`. Those that were not measured are grey.
    groupby
        An `obs` column, whose groups are drawn as bands.
    arms
        Draw whole arms, and not windows of about 60 genes.
    limit
        The log2 ratio that gets the deepest colour.
    {key}
    {mod}
    {ax}

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk = ub.datasets.endometrial_cohort()["rna"]
    >>> ub.tl.copy_number(bulk)
    >>> ax = ub.pl.copy_number(bulk, "subtype")
    """
    if not limit > 0:
        raise ValueError(f"`limit` must be a positive log2 ratio, not {limit}.")
    key, table = read_table(modality(data, mod), key, "windows")
    arm_of = table.columns.str.partition("_").get_level_values(0)
    if arms:
        table = read_table(modality(data, mod), key, "arms")[1][arm_of]
    groups = pd.Series("", table.index, "category") if groupby is None else obs_groups(data, groupby, mod=mod)
    codes = np.where(groups.isna(), len(groups.cat.categories), groups.cat.codes)
    order = np.lexsort((-obs_column(data, key, mod=mod).to_numpy(), codes))

    ax = axes(ax, 10, float(np.clip(1.2 + 0.16 * len(table), 1.6, 5.5)))
    colors = colormaps[DIVERGING].with_extremes(bad="#D9D9D9")
    image = ax.imshow(table.iloc[order], colors, vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label="log2 ratio", fraction=0.02, pad=0.01, extend="both")
    ax.spines[:].set_visible(True)
    names, centres, edges = _runs(arm_of.str[:-1].to_numpy())
    ax.set_xticks(centres, [f"\n{name}" if name in ("19", "21") else name for name in names], fontsize="small")
    ax.vlines(edges, -0.5, len(table) - 0.5, color="black", linewidth=0.5)
    ax.vlines(_runs(arm_of.to_numpy())[2], -0.5, len(table) - 0.5, color=NEUTRAL_COLOR, linewidth=0.4, linestyle=":")
    ax.set(xlabel="Chromosome", yticks=[])
    ax.tick_params(length=0)
    if groupby is not None:
        _mark_groups(ax, codes[order], group_colors(data, groupby, mod))
    elif len(table) <= _MOST_NAMED:
        ax.set_yticks(range(len(table)), map(literal, table.index[order]), fontsize="small")
    else:
        ax.set_ylabel(f"{len(table)} samples, by aneuploidy")
    return ax


def _runs(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each run's label and middle, and the edges between runs."""
    starts = np.flatnonzero(np.r_[True, labels[1:] != labels[:-1]])
    return labels[starts], (starts + np.r_[starts[1:], len(labels)] - 1) / 2, starts[1:] - 0.5


def _mark_groups(ax: Axes, codes: np.ndarray, colors: dict[str, str]) -> None:
    labels, fills = [*map(literal, colors), "no value"], [*colors.values(), NEUTRAL_COLOR]
    present, centres, edges = _runs(codes)
    ax.hlines(edges, *ax.get_xlim(), color="black", linewidth=0.8)
    ax.set_yticks(centres, [labels[code] for code in present], fontsize="small")
    ax.tick_params(axis="y", pad=12)
    heights = np.bincount(codes)[present]
    bands = [fills[code] for code in present]
    ax.barh(centres, -0.012, heights, -0.003, color=bands, transform=ax.get_yaxis_transform(), clip_on=False)
