"""Plot how the number of clusters was chosen."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.ticker import MaxNLocator

from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality
from unbulk._core.results import read_result
from unbulk.pl._style import MALIGNANT_COLOR, NEUTRAL_COLOR, axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from unbulk._core.inputs import Data


@shared_parameters
def cluster(data: Data, *, key: str | None = None, mod: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot BIC against the number of clusters, with the cut that :func:`unbulk.tl.cluster` made.

    Parameters
    ----------
    data
        The clustered cells.
    {key}
    {mod}
    {ax}

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours(n_cells=600)
    >>> ub.tl.cluster(cells)
    >>> ax = ub.pl.cluster(cells)
    """
    _, entry = read_result(modality(data, mod), key, "cluster")
    bic, chosen = np.asarray(entry["bic"]), int(entry["n_clusters"])
    excess = (bic - bic.min())[: 10 + 2 * max(chosen, int(np.argmin(bic)) + 1)]
    ax = axes(ax)
    ax.plot(np.arange(1, len(excess) + 1), excess, marker=".", color=NEUTRAL_COLOR)
    ax.plot(chosen, excess[chosen - 1], "o", color=MALIGNANT_COLOR, label=f"cut at {chosen}")
    # The first merges dwarf the last, so the scale is linear only near the minimum.
    ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(max(np.median(excess), 1))))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Number of clusters", ylabel="BIC above its minimum")
    ax.legend(frameon=False)
    return ax
