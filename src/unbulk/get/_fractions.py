"""Each sample's fractions of the parts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from unbulk._core.arguments import is_state_level
from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import require_choice
from unbulk._core.parts import cell_fractions, with_absent

if TYPE_CHECKING:
    from collections.abc import Mapping

    import pandas as pd

    from unbulk._core.inputs import Data


@shared_parameters
def fractions(
    data: Data,
    *,
    key: str | None = None,
    level: Literal["type", "state"] = "type",
    of: Literal["rna", "cells"] = "rna",
    rna_per_cell: Mapping[str, float] | pd.Series | None = None,
    mod: str | None = None,
) -> pd.DataFrame:
    """Return each sample's fractions of the parts.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.prism` or :func:`unbulk.tl.tumeric`.
    {key: fit}
    level
        ``"state"`` gives a column for each state of the reference; a type's states sum to the type. Similar states
        trade fractions, so read :func:`unbulk.get.fraction_intervals` too.
    of
        ``"rna"`` gives fractions of the reads. ``"cells"`` divides them by each part's RNA per cell, and compares with
        DNA purity or flow cytometry. It is an error where the sizes are unknown.
    rna_per_cell
        The relative RNA content of a cell of each part, in place of the stored one.
    {mod}

    Returns
    -------
    Samples x parts, under your own labels. Rows sum to 1; a sample that could not be fitted is NaN. A ready
    reference's normal types that no sample shows are 0 here, and are left out of other results and of plots.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> shares = ub.get.fractions(bulk, of="cells")
    >>> bool(shares["Cancer"].corr(bulk.obs["true_purity"]) > 0.9)
    True
    """
    require_choice(of, ("rna", "cells"), "of")
    decomposition = read_decomposition(data, key, mod=mod)
    if of == "rna" and rna_per_cell is not None:
        raise ValueError('`rna_per_cell` converts fractions of RNA to fractions of cells. Pass `of="cells"` with it.')
    shares = decomposition.fractions if of == "rna" else cell_fractions(decomposition, rna_per_cell)
    if not is_state_level(level):
        return with_absent(shares, decomposition.all_parts)
    states = decomposition.state_table()
    if of == "cells":  # a type's states have cells of one size
        states *= (shares / decomposition.fractions.clip(lower=1e-30))[decomposition.states[states.columns]].to_numpy()
    return with_absent(states, decomposition.states.index)
