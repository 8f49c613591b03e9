"""Plot the tests of the parts' fractions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from unbulk import get
from unbulk._core.arguments import require_probability
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality
from unbulk._core.results import read_result
from unbulk.pl._forest import forest, versus
from unbulk.pl._style import group_colors, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from unbulk._core.inputs import Data


@shared_parameters
def composition(
    data: Data, *, key: str | None = None, fdr: float = 0.05, mod: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the adjusted change in each part's fraction, with its interval.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.composition`.
    {key}
    fdr
        Points below this FDR are filled.
    {mod}
    {ax}

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.composition(bulk, "phase", reference="before", patient_key="patient")
    >>> ax = ub.pl.composition(bulk)
    """
    require_probability(fdr, "fdr")
    table = get.composition(data, key=key, mod=mod)
    params = read_result(modality(data, mod), key, "composition")[1]["params"]
    quantity = f"the ratio to {literal(params.get('relative_to') or 'the rest')}"
    return forest(
        table,
        group_colors(data, params.get("reference") and params["groupby"], mod),
        fdr,
        quantity,
        f"Composition, {versus(table, params)}",
        ax,
    )
