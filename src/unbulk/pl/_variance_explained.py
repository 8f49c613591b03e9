"""Plot composition's share of the genes' variance, before and after decomposition."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.ticker import PercentFormatter

from unbulk import get
from unbulk._core.arguments import require_share
from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality
from unbulk._core.results import read_result
from unbulk.pl._genes import find_genes
from unbulk.pl._style import NEUTRAL_COLOR, axes, legend, literal

if TYPE_CHECKING:
    from collections.abc import Sequence

    from matplotlib.axes import Axes

    from unbulk._core.inputs import Data

_STAGES = (("before", -0.2, NEUTRAL_COLOR), ("after", 0.2, "#0072B2"))


@shared_parameters
def variance_explained(
    data: Data,
    genes: str | Sequence[str] | None = None,
    *,
    part: str | None = None,
    min_share: float = 0.5,
    key: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how much of the genes' variance is composition, in the bulk and after decomposition.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.variance_explained`.
    genes
        Draw these genes, each in the type that makes most of it. By default, each type's bars are the median and
        the quartiles of its genes.
    part
        Draw only this type.
    min_share
        Without `genes`: a type's genes are those of whose reads it makes this share.
    {key}
    {mod}
    {ax}

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.variance_explained(bulk)
    >>> ax = ub.pl.variance_explained(bulk)
    """
    require_share(min_share, "min_share")
    table, adata = get.variance_explained(data, key=key, part=part, mod=mod), modality(data, mod)
    rows = {}
    if genes is None:
        for label, own in table.groupby("cell_type", sort=False):
            chosen = own[own["share"] >= min_share].dropna(subset="before")
            rows[f"{label} ({len(chosen)} genes)"] = chosen
    else:
        _, entry = read_result(adata, key, "variance_explained")
        fit = read_decomposition(adata, entry["params"]["key"])
        for name, position in find_genes(fit, genes).items():
            top = table.iloc[position :: adata.n_vars].sort_values("share", ascending=False).head(1)
            rows[f"{name} ({top['cell_type'].item()})"] = top

    ax, y = axes(ax, width=7, height=1.3 + 0.34 * len(rows)), np.arange(len(rows))
    for stage, offset, color in _STAGES:
        lower, middle, upper = np.transpose([own[stage].quantile([0.25, 0.5, 0.75]) for own in rows.values()])
        ax.barh(y + offset, middle, 0.38, color=color)
        ax.hlines(y + offset, lower, upper, color="black", linewidth=0.9)
    ax.vlines([own["chance"].mean() for own in rows.values()], y - 0.45, y + 0.45, color="black", linestyles="dotted")
    ax.set_yticks(y, map(literal, rows))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlim=(0, 1), ylim=(len(rows) - 0.4, -0.6), xlabel="Rank variance that is composition\ndotted: by chance")
    legend(ax, {"bulk": _STAGES[0][2], "decomposed": _STAGES[1][2]})
    return ax
