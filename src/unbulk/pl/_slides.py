"""Stained slides against a decomposition's estimates."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from unbulk import get
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import require_known
from unbulk._slides.adapter import is_cancer
from unbulk.pl._labels import label_points
from unbulk.pl._marks import dot_size
from unbulk.pl._style import MALIGNANT_COLOR, NEUTRAL_COLOR, axes, label_colors, legend, literal

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    import pandas as pd
    from matplotlib.axes import Axes

    from unbulk._core.inputs import Data

_MOST_NAMED = 12  # genes that get a colour, and points that get an error bar and a label


@shared_parameters
def slide_concordance(
    data: Data,
    slides: pd.DataFrame,
    compartment: str | None = None,
    *,
    by: Literal["gene", "group", "sample"] = "gene",
    parts: Mapping[str, str | Sequence[str]] | None = None,
    key: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a compartment's share of each gene on the slides against its estimate, with their concordance.

    Parameters
    ----------
    data, slides, by, parts, key
        As in :func:`unbulk.get.slide_concordance`. Bars are standard errors over slides.
    compartment
        The one to draw; the cancer's by default.
    {mod}
    {ax}

    Examples
    --------
    >>> import pandas as pd
    >>> import unbulk as ub
    >>> bulk, _ = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity")
    >>> stained = {"Tumor": [0.7, 0.05, 0.4, 0.1], "Stroma": [0.1, 0.6, 0.2, 0.3]}
    >>> stained = pd.DataFrame(stained).assign(gene=["EPCAM", "COL1A1", "MET", "CD3D"])
    >>> ax = ub.pl.slide_concordance(bulk, stained.melt("gene", var_name="compartment"))
    """
    table, summary = get.slide_concordance(data, slides, by=by, parts=parts, key=key, mod=mod)
    if summary.empty:
        raise ValueError("No gene has both a signal on the slides and an estimate, so there is nothing to draw.")
    compartment = compartment or max(summary.index, key=is_cancer)
    require_known(compartment, summary.index, "compartment")
    table = table[table["compartment"] == compartment].dropna(subset=["measured_share", "estimated_share"])
    x, y, genes = table["estimated_share"], table["measured_share"], table["gene"].unique()
    colors = label_colors(genes) if by != "gene" and len(genes) <= _MOST_NAMED else {}

    ax = axes(ax, 5.4 if colors else 4.6, 4.4)
    ax.axline((0, 0), slope=1, color=NEUTRAL_COLOR, linewidth=1, zorder=0)
    fills = [colors.get(gene, MALIGNANT_COLOR) for gene in table["gene"]]
    ax.scatter(x, y, s=dot_size(len(table)), color=fills, linewidths=0, zorder=3)
    if len(table) <= _MOST_NAMED:
        ax.vlines(x, y - table["measured_se"], y + table["measured_se"], color=fills, linewidth=1)
    if colors:
        legend(ax, colors)
    top = 1.0 if len(summary) > 1 else max(x.max(), y.max())
    row = summary.loc[compartment]
    figures = f"Spearman {row['spearman']:.2f}, concordance {row['concordance']:.2f}" if row.notna().all() else ""
    ax.set(xlim=(-0.04 * top, 1.04 * top), ylim=(-0.04 * top, 1.04 * top), aspect="equal")
    ax.set(xlabel="Estimated share of the gene's level", ylabel="Share on the slides")
    ax.set_title(f"{literal(compartment)}: {row['agreement']:.0%} of {len(table)} agree\n{figures}".strip(), size=10)
    if len(table) <= _MOST_NAMED:
        label_points(ax, table[by], x, y)
    return ax
