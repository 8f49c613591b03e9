"""Copy number that was estimated from expression."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from unbulk._copy_number.adapter import read_table
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, require_choice

if TYPE_CHECKING:
    import pandas as pd

    from unbulk._core.inputs import Data


@shared_parameters
def copy_number(
    data: Data,
    table: Literal["arms", "errors", "windows"] = "arms",
    *,
    key: str | None = None,
    mod: str | None = None,
) -> pd.DataFrame:
    """Return each sample's log2 ratios to its median chromosome arm.

    Normal cells dilute the ratios, as on a SNP array, and a doubled genome looks flat.

    Parameters
    ----------
    data
        Samples after :func:`unbulk.tl.copy_number`.
    table
        "arms" has the 39 autosomal arms (`1p`, `1q`, ...), and "errors" their standard errors. "windows" has runs of
        about 60 genes, which are noisier; each is named by its arm and its first and last gene's place on GRCh38.
    {key}
    {mod}

    Returns
    -------
    Samples x arms or windows. :func:`unbulk.tl.tumeric` takes the arms as `cna`.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk = ub.datasets.endometrial_cohort()["rna"]
    >>> ub.tl.copy_number(bulk)
    >>> ub.get.copy_number(bulk).mean().idxmax()
    '1q'
    """
    require_choice(table, ("arms", "errors", "windows"), "table")
    return read_table(modality(data, mod), key, table)[1].copy()
