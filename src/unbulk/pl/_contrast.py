"""What differs between groups: genes or crosstalk scores."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from unbulk._core.arguments import require_level
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import require_choice, require_known
from unbulk._stats.signals import MIN_RELIABILITY
from unbulk.get._contrasts import contrasts, crosstalk_contrasts, read_grouped
from unbulk.pl._crosstalk import UNRELIABLE, between, labelled
from unbulk.pl._differential import volcano
from unbulk.pl._style import MALIGNANT_COLOR, NEUTRAL_COLOR, axes, literal, part_colors

if TYPE_CHECKING:
    from collections.abc import Sequence

    from matplotlib.axes import Axes

    from unbulk._core.inputs import Data


@shared_parameters
def contrast(
    data: Data,
    group: str,
    reference: str | Sequence[str] = "rest",
    *,
    of: Literal["genes", "crosstalk"] = "genes",
    part: str | None = None,
    source: str | Sequence[str] | None = None,
    target: str | Sequence[str] | None = None,
    n_top: int = 15,
    fdr: float = 0.05,
    key: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw what differs between groups: a volcano of one part's genes, or a forest of crosstalk scores.

    Colour marks a false discovery rate under `fdr`.

    Parameters
    ----------
    data
        After a decomposition with `groupby`, or for scores, :func:`unbulk.tl.crosstalk` with groups.
    group
        The group of interest.
    reference
        The group or groups to compare it with, or ``"rest"``.
    of
        What to compare.
    part
        For genes: the part; by default the cancer cells.
    source, target
        For scores: the senders and the receivers to show; by default, all.
    n_top
        How many of the most significant genes to label, or scores to show.
    fdr
        The false discovery rate under which a point is coloured.
    key
        The key of the fit, or for scores, of the crosstalk result.
    {mod}
    {ax}

    Returns
    -------
    The axes.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, _ = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity", groupby="subtype", patient_key="patient")
    >>> ax = ub.pl.contrast(bulk, "basal", "luminal")
    """
    require_choice(of, ("genes", "crosstalk"), "of")
    require_level(fdr, "fdr")
    versus = literal(f"{group} against {', '.join(map(str, np.atleast_1d(np.array(reference, dtype=object))))}")
    if of == "crosstalk":
        table = crosstalk_contrasts(data, group, reference, key=key, mod=mod)
        return _draw_differences(table, source, target, n_top, fdr, versus, ax)
    fit = read_grouped(data, key, mod)
    part = (fit.malignant or fit.parts[0]) if part is None else part
    require_known(part, fit.parts, "part")
    table = contrasts(data, group, reference, key=fit.key, mod=mod).dropna(subset="pvalue")
    table = table[table["part"] == part].assign(log2fc=lambda rows: rows["difference"])
    colors = np.where(table["padj"] < fdr, part_colors(fit)[part], NEUTRAL_COLOR)
    return volcano(table, colors, fdr, (n_top + 1) // 2, part, versus, ax)


def _draw_differences(
    table: pd.DataFrame,
    source: str | Sequence[str] | None,
    target: str | Sequence[str] | None,
    n_top: int,
    fdr: float,
    title: str,
    ax: Axes | None,
) -> Axes:
    """Draw the first rows of `get.crosstalk_contrasts` as a forest."""
    table = labelled(between(table, source, target).head(n_top)).sort_values("difference")
    ax = axes(ax, width=7, height=1.4 + 0.24 * len(table))
    y, colors = np.arange(len(table)), np.where(table["padj"] < fdr, MALIGNANT_COLOR, NEUTRAL_COLOR)
    ax.hlines(y, table["lower"], table["upper"], colors=list(colors))
    faces = np.where(table["reliability"] < MIN_RELIABILITY, "white", colors)
    ax.scatter(table["difference"], y, 24, faces, edgecolors=list(colors), zorder=3)
    ax.axvline(0, color="black", linewidth=0.7)
    ax.set_yticks(y, map(literal, table["pair"] + ", " + table["direction"]), fontsize="small")
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.set(xlabel="Difference in relative crosstalk" + f"\nopen: {UNRELIABLE}" * ("white" in faces), title=title)
    return ax
