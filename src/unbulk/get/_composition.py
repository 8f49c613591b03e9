"""The tests of the parts' fractions, as a table."""

from __future__ import annotations

from typing import TYPE_CHECKING

from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality
from unbulk._core.results import read_result

if TYPE_CHECKING:
    import pandas as pd

    from unbulk._core.inputs import Data


@shared_parameters
def composition(data: Data, *, key: str | None = None, mod: str | None = None) -> pd.DataFrame:
    """Return the result of :func:`unbulk.tl.composition`.

    Parameters
    ----------
    data
        Samples on which the test was run.
    {key}
    {mod}

    Returns
    -------
    A row for each `group` but the reference and each `cell_type`.

    - `mean_reference`, `mean_group`: the mean RNA fractions, unadjusted.
    - `log2fc`, `lower`, `upper`, `pvalue`, `padj`: the change in the mean log ratio of the type to the rest. Its sign
      can differ from that of the mean fractions' difference.
    - `rank_correlation`, `rank_pvalue`, `rank_padj`: the partial rank correlation of that ratio with the group.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.composition(bulk, "phase", reference="before", patient_key="patient")
    >>> ub.get.composition(bulk).shape
    (6, 12)
    """
    return read_result(modality(data, mod), key, "composition")[1]["table"].copy()
