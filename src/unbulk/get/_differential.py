"""The tests of each cell type's expression, as a table or in scanpy's form."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import stats

from unbulk._core.arguments import require_level
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, require_known
from unbulk._core.results import read_result
from unbulk._io.gene_tables import with_symbols

if TYPE_CHECKING:
    import pandas as pd

    from unbulk._core.inputs import Data

CHANGED, OTHER_TYPE, UNCLEAR = "changed", "changed in another type", "changed, but the type cannot be told"
NO_EVIDENCE, UNTESTED = "no evidence of change", "not tested: too rarely expressed, or not covered"
_SCANPY_COLUMNS = {
    "names": "gene",
    "scores": "score",
    "logfoldchanges": "log2fc",
    "pvals": "pvalue",
    "pvals_adj": "padj",
}


@shared_parameters
def differential(
    data: Data,
    *,
    key: str | None = None,
    part: str | None = None,
    group: str | None = None,
    fdr: float = 0.05,
    mod: str | None = None,
) -> pd.DataFrame:
    """Return the result of :func:`unbulk.tl.differential`.

    Parameters
    ----------
    data
        Samples on which the test was run.
    key
        The test's `key_added`, if there are several.
    part, group
        Keep only this cell type, or only this group's comparison with the reference.
    fdr
        The threshold behind `verdict`.
    {mod}

    Returns
    -------
    A row for each `group`, `gene` (with its `symbol`) and `cell_type`, with NaN for a gene that could not be tested.

    - `log2fc`, `lower`, `upper`: the type's change, drawn towards 0 where the bulk says little about it.
    - `pvalue`, `padj`: a small value claims a change in this type. The FDR is that of one type in one comparison.
    - `pvalue_any`, `padj_any`: a small value claims a change in some type.
    - `share`: the type's part of the gene's reads. Little can be found where it is small.
    - `verdict`: "changed", "changed in another type", "changed, but the type cannot be told",
      "no evidence of change", or why the gene was not tested.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.differential(bulk, "subtype", reference="luminal", patient_key="patient")
    >>> ub.get.differential(bulk, part="Cancer").set_index("gene").loc["SFRP1", "verdict"]
    'changed'
    """
    require_level(fdr, "fdr")
    adata = modality(data, mod)
    table = read_result(adata, key, "differential", made_by="`tl.differential`")[1]["table"]
    table = table.astype(dict.fromkeys(["group", "gene", "cell_type"], str))
    called = (table["padj"] < fdr).to_numpy()
    n_types = table["cell_type"].nunique()
    placed = called.reshape(-1, n_types).any(axis=1).repeat(n_types)  # a gene's rows follow each other
    conditions = [table["padj"].isna(), called, placed, table["padj_any"] < fdr]
    table["verdict"] = np.select(conditions, [UNTESTED, CHANGED, OTHER_TYPE, UNCLEAR], NO_EVIDENCE)
    for column, label, what in (("cell_type", part, "part"), ("group", group, "group")):
        if label is not None:
            require_known(str(label), list(table[column].unique()), what)
            table = table[table[column] == str(label)]
    return with_symbols(table.reset_index(drop=True), adata.var)


@shared_parameters
def rank_genes_groups(
    data: Data, part: str | None = None, *, key: str | None = None, mod: str | None = None
) -> dict[str, Any]:
    """Return the result of :func:`unbulk.tl.differential` as the `uns` entry that scanpy's gene rankings use.

    Parameters
    ----------
    data
        Samples on which the test was run.
    part
        The cell type whose genes are ranked, for each group; all of scanpy's ``rank_genes_groups`` plots take that.
        Without it, there is a ranking for each type, which suits :func:`scanpy.pl.rank_genes_groups`.
    key
        The test's `key_added`, if there are several.
    {mod}

    Returns
    -------
    A dict to put in ``uns["rank_genes_groups"]``. Scores are the p-values as signed normal deviates.

    Examples
    --------
    >>> import scanpy as sc
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.differential(bulk, "phase", reference="before", patient_key="patient")
    >>> bulk.uns["rank_genes_groups"] = ub.get.rank_genes_groups(bulk, "Cancer")
    >>> axes = sc.pl.rank_genes_groups(bulk, n_genes=10, show=False)
    """
    table = differential(data, key=key, part=part, mod=mod)
    adata = modality(data, mod)
    params = read_result(adata, key, "differential", made_by="`tl.differential`")[1]["params"]
    table = table[table["gene"].isin(adata.var_names)]
    table["score"] = (np.sign(table["log2fc"]) * stats.norm.isf(table["pvalue"].clip(1e-300) / 2)).fillna(0)
    if part is not None:
        labels = table["group"]
    elif table["group"].nunique() == 1:
        labels = table["cell_type"]
    else:
        labels = table["cell_type"] + " in " + table["group"]
    ranked = {
        str(label): rows.sort_values("score", ascending=False, kind="stable")
        for label, rows in table.groupby(labels, sort=False)
    }
    entry: dict[str, Any] = {
        name: np.rec.fromarrays(
            [rows[column].to_numpy() for rows in ranked.values()],
            dtype=[(label, object if column == "gene" else np.float64) for label in ranked],
        )
        for name, column in _SCANPY_COLUMNS.items()
    }
    settings = {name: params[name] for name in ("groupby", "reference")}
    return entry | {"params": settings | {"method": "unbulk", "use_raw": False, "layer": None}}
