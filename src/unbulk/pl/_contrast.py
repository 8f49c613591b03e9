"""What differs between groups: genes or crosstalk scores."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from unbulk._core.arguments import require_level
from unbulk._core.decomposition import NORMAL
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import require_choice, require_known
from unbulk._stats.signals import MIN_RELIABILITY
from unbulk.get._contrasts import contrasts, crosstalk_contrasts
from unbulk.get._tumeric import read_tumeric
from unbulk.pl._crosstalk import UNRELIABLE, between, labelled
from unbulk.pl._genes import stack_labels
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
    part: str = "cancer",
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
        After :func:`unbulk.tl.tumeric` with `groupby`, or for scores, :func:`unbulk.tl.crosstalk` with groups.
    group
        The group of interest.
    reference
        The group or groups to compare it with, or ``"rest"``.
    of
        What to compare.
    part
        For genes: ``"cancer"`` or ``"stroma"``.
    source, target
        For scores: the senders and the receivers to show; by default, all but normal tissue.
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
    fit = read_tumeric(data, key, mod)
    require_known(part, fit.parts, "part")
    table = contrasts(data, group, reference, key=fit.key, mod=mod).dropna(subset="pvalue")
    table = table[table["part"] == part].assign(height=lambda rows: -np.log10(rows["pvalue"].clip(1e-300)))
    ax = axes(ax, width=5.5, height=4)
    colors = np.where(table["padj"] < fdr, part_colors(fit)[part], NEUTRAL_COLOR)
    ax.scatter(table["log2fc"], table["height"], 7, colors, alpha=0.7, linewidths=0, rasterized=True)
    top = table.head(n_top)
    for is_down, own in top.groupby(top["log2fc"] < 0):
        stack_labels(ax, list(own["symbol"]), own["log2fc"], own["height"], left=bool(is_down), top=True)
    reach = 1.5 * np.max(table["log2fc"].abs().to_numpy(), initial=0.1)
    ax.set(xlim=(-reach, reach), xlabel=f"log2 fold change in {part}", ylabel="-log10 p", title=versus)
    return ax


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
    if source is None and target is None:
        table = table[table["source"] != NORMAL]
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
