"""Intervals around each sample's fractions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from scipy import special

from unbulk._core.arguments import is_state_level, require_probability
from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.parts import with_absent

if TYPE_CHECKING:
    import pandas as pd

    from unbulk._core.inputs import Data


@shared_parameters
def fraction_intervals(
    data: Data,
    *,
    key: str | None = None,
    level: Literal["type", "state"] = "type",
    confidence: float = 0.9,
    mod: str | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return lower and upper bounds for each sample's fractions of RNA.

    The bounds are the fraction plus and minus a multiple of its error, cut at 0 and 1. A lower bound of 0 says that the
    type may be absent, and the upper one how much of it could have gone unseen.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.prism` with the adaptive model.
    {key: fit}
    level
        ``"state"`` gives the bounds of the states' fractions. Where a state's lower bound is 0 and its type's is not,
        the fit cannot tell it from the type's other states.
    confidence
        The share of true values that the intervals should hold. The errors were calibrated at 0.9.
    {mod}

    Returns
    -------
    Two tables like that of :func:`unbulk.get.fractions`.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> lower, upper = ub.get.fraction_intervals(bulk)
    >>> bool((upper > lower).all(axis=None))
    True
    """
    require_probability(confidence)
    decomposition = read_decomposition(data, key, mod=mod)
    if not decomposition.has("obsm", "fraction_sd"):
        raise KeyError(
            f"The fit under {decomposition.key!r} has no errors of its fractions. Run the default `tl.prism`."
        )
    if is_state_level(level):
        shares, sd, labels = (
            decomposition.state_table(),
            decomposition.state_table("sd"),
            list(decomposition.states.index),
        )
    else:
        shares, sd, labels = decomposition.fractions, decomposition.sample_table("fraction_sd"), decomposition.all_parts
    reach = special.ndtri((1 + confidence) / 2) * sd
    return with_absent((shares - reach).clip(lower=0), labels), with_absent((shares + reach).clip(upper=1), labels)
