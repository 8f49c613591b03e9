"""The crosstalk scores that differ between groups."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.ticker import PercentFormatter

from unbulk._core.arguments import require_n_top, require_probability
from unbulk._core.docstrings import shared_parameters
from unbulk._stats.signals import MIN_RELIABILITY
from unbulk.get._contrasts import crosstalk_contrasts
from unbulk.pl._crosstalk_rows import UNRELIABLE, between, labelled
from unbulk.pl._style import MALIGNANT_COLOR, NEUTRAL_COLOR, axes, literal

if TYPE_CHECKING:
    from collections.abc import Sequence

    from matplotlib.axes import Axes

    from unbulk._core.inputs import Data


@shared_parameters
def crosstalk_contrast(
    data: Data,
    group: str,
    reference: str | Sequence[str] = "rest",
    *,
    source: str | Sequence[str] | None = None,
    target: str | Sequence[str] | None = None,
    n_top: int = 15,
    fdr: float = 0.05,
    key: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the crosstalk scores that differ most surely between groups, as a forest.

    The pairs are the curated ones, each in one direction. Significant scores lead, by their intervals' distance from 0.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.crosstalk`, with groups.
    group
        The group of interest.
    reference
        The group or groups to compare it with, or ``"rest"``.
    source, target
        The senders and the receivers to show; by default, all.
    n_top
        How many scores to show.
    fdr
        The false discovery rate under which a point is coloured.
    {key}
    {mod}
    {ax}

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, _ = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity", groupby="subtype", patient_key="patient")
    >>> ub.tl.crosstalk(bulk)
    >>> ax = ub.pl.crosstalk_contrast(bulk, "basal", "luminal")
    """
    require_n_top(n_top, "scores")
    require_probability(fdr, "fdr")
    title = literal(f"{group} against {', '.join(map(str, np.atleast_1d(np.array(reference, dtype=object))))}")
    table = crosstalk_contrasts(data, group, reference, key=key, mod=mod)
    table = between(table, source, target)
    table = table[table["curated"]] if table["curated"].any() else table
    sure = np.fmax(table["lower"], -table["upper"]).clip(lower=0).fillna(0).where(table["padj"] < fdr, -1)
    table = table.iloc[np.argsort(-sure, kind="stable")].drop_duplicates(["ligand", "receptor"])
    table = labelled(table.head(n_top)).sort_values("difference")
    names = table["pair"] + ", " + table["direction"]
    ax = axes(ax, width=4.2 + 0.07 * np.max(names.str.len().to_numpy(), initial=30), height=1.4 + 0.24 * len(table))
    y, colors = np.arange(len(table)), np.where(table["padj"] < fdr, MALIGNANT_COLOR, NEUTRAL_COLOR)
    ax.hlines(y, table["lower"], table["upper"], colors=list(colors))
    faces = np.where(table["reliability"] < MIN_RELIABILITY, "white", colors)
    ax.scatter(table["difference"], y, 24, faces, edgecolors=list(colors), zorder=3)
    ax.axvline(0, color="black", linewidth=0.7)
    ax.set_yticks(y, map(literal, names), fontsize="small")
    ax.locator_params("x", nbins=4)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.set(xlabel="Difference in relative crosstalk" + f"\nopen: {UNRELIABLE}" * ("white" in faces), title=title)
    return ax
