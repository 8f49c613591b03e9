"""Composition's share of each gene's variance, as a table."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, rows_with
from unbulk._core.results import read_result
from unbulk._io.gene_tables import with_symbols

if TYPE_CHECKING:
    from unbulk._core.inputs import Data


@shared_parameters
def variance_explained(
    data: Data, *, key: str | None = None, part: str | None = None, mod: str | None = None
) -> pd.DataFrame:
    """Return the result of :func:`unbulk.tl.variance_explained`.

    Parameters
    ----------
    data
        Samples on which it was run.
    {key}
    part
        Keep only this cell type.
    {mod}

    Returns
    -------
    A row for each `cell_type` and `gene`, with NaN for a gene that is constant or not covered.

    - `before`, `after`: the share of rank variance that is composition, in the bulk and in the type's profile.
    - `pvalue_before`, `pvalue_after`: the F tests that it is none.
    - `captured`: the further share of the bulk's rank variance that the type's profile explains.
    - `share`: the type's part of the gene's reads.
    - `chance`: what composition would explain of an unrelated gene, on average.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.variance_explained(bulk)
    >>> ub.get.variance_explained(bulk, part="Cancer").shape
    (2000, 10)
    """
    adata = modality(data, mod)
    key, entry = read_result(adata, key, "variance_explained")
    parts = rows_with(entry["parts"], "cell_type", part, "part")
    stored = {str(name).removeprefix(f"{key}_"): adata.varm[name] for name in entry["slots"]["varm"]}
    tables = [
        pd.DataFrame(
            {"gene": adata.var_names, "cell_type": label}
            | {name: table[column].to_numpy() for name, table in stored.items()}
            | {"chance": chance}
        )
        for label, column, chance in zip(parts["cell_type"], parts["column"], parts["chance"], strict=True)
    ]
    return with_symbols(pd.concat(tables, ignore_index=True), adata.var)
