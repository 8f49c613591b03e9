"""Plot what a reference holds, and which of its types look alike."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
from matplotlib.ticker import EngFormatter
from scipy.cluster.hierarchy import leaves_list, linkage

from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import require_choice
from unbulk._prism.adapter.reference import read_reference
from unbulk.pl._marks import draw_correlations
from unbulk.pl._style import axes, label_colors, literal

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

    from unbulk._prism.reference import Reference


@shared_parameters
def reference(reference: AnnData, *, kind: Literal["cells", "similarity"] = "cells", ax: Axes | None = None) -> Axes:
    """Plot a reference's cells and patients per type, or the similarity of its types.

    Parameters
    ----------
    reference
        From :func:`unbulk.pp.reference` or :func:`unbulk.pp.reference_from_profiles`.
    kind
        ``"cells"`` draws a bar of cells for each type, cut into its patients (or of counts, cut into profiles).
        ``"similarity"`` draws the correlation of the types' log profiles, on the genes that vary most between types.
        Types near 1 trade off in a fit: see :func:`unbulk.pp.merge_types`.
    {ax}

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ref = ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer")
    >>> ax = ub.pl.reference(ref)
    """
    require_choice(kind, ("cells", "similarity"), "kind")
    sums = read_reference(reference)
    return _cells(sums, ax) if kind == "cells" else _similarity(sums, ax)


def _cells(sums: Reference, ax: Axes | None) -> Axes:
    ax = axes(ax, 6.0, 1.2 + 0.28 * len(sums.types))
    has_cells = np.isfinite(sums.n_cells).all()
    sizes = sums.n_cells if has_cells else sums.counts.sum(axis=1)
    totals, colors = sums.by_type(sizes), label_colors(sums.types, malignant=sums.malignant)
    order = np.argsort(totals, kind="stable")
    for position, index in enumerate(order):
        rows = sums.row_type == index
        patients = np.sort(np.bincount(np.unique(sums.row_patient[rows], return_inverse=True)[1], sizes[rows]))[::-1]
        ax.barh(position, totals[index], color=colors[sums.types[index]])
        cuts = np.cumsum(patients)[:-1][patients[:-1] > totals.max() / 100]  # finer cuts would hide the bar
        ax.vlines(cuts, position - 0.4, position + 0.4, color="white", linewidth=0.7)
        label = f"{totals[index]:,.0f}"
        if sums.row_patient.max() > 0:
            label += f" from {len(patients)} {'patient' if has_cells else 'profile'}{'s' * (len(patients) > 1)}"
        ax.annotate(label, (totals[index], position), (4, 0), textcoords="offset points", va="center", size="small")
    ax.set_yticks(range(len(order)), [literal(sums.types[index]) for index in order])
    ax.set(xlabel="Cells" if has_cells else "Counts", xlim=(0, 1.7 * totals.max()), ylim=(-0.6, len(order) - 0.4))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    return ax


def _similarity(sums: Reference, ax: Axes | None) -> Axes:
    if len(sums.types) < 2:
        raise ValueError("The reference has one type, so there is nothing to compare.")
    counts = sums.by_type(sums.counts)
    levels = np.log1p(1e5 * counts / counts.sum(axis=1, keepdims=True))
    correlation = np.corrcoef(levels[:, np.argsort(-levels.var(axis=0))[: max(len(levels.T) // 10, 200)]])
    order = leaves_list(linkage(1 - correlation[np.triu_indices(len(counts), 1)], "average"))
    correlation, labels = correlation[np.ix_(order, order)], [sums.types[index] for index in order]
    side = float(np.clip(2.2 + 0.38 * len(labels), 3.5, 9))
    ax = axes(ax, side + 1, side)
    draw_correlations(ax, correlation, labels, "Correlation of log profiles")
    return ax
