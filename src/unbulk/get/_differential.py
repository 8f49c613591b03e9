"""The tests of each cell type's expression, as a table or in scanpy's form."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from scipy import stats

from unbulk._core.arguments import require_probability
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, require_choice, rows_with
from unbulk._core.results import read_result
from unbulk._io.gene_tables import with_symbols

if TYPE_CHECKING:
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
    kind: Literal["genes", "gene_sets"] = "genes",
    fdr: float = 0.05,
    mod: str | None = None,
) -> pd.DataFrame:
    """Return the result of :func:`unbulk.tl.differential`.

    Parameters
    ----------
    data
        Samples on which the test was run.
    {key}
    part, group
        Keep only this cell type, or only this group's comparison with the reference.
    kind
        The tests of genes, or of the `gene_sets` that the test was given.
    fdr
        The threshold behind `verdict`.
    {mod}

    Returns
    -------
    A row for each `group`, `gene` (with its `symbol`) and `cell_type`, with NaN for a gene that could not be tested.
    For a numeric column or a formula, `group` names the column or the coefficient.

    - `log2fc`, `lower`, `upper`: the type's change, drawn towards 0 as far as another type may be the source.
    - `pvalue`, `padj`: a small `padj` claims a change in this type, and `pvalue` ranks those genes. The FDR is that of
      one type in one comparison.
    - `probability`: that this type is the source, if the gene changed. `likeliest_type` has the highest.
    - `log2fc_any`, `pvalue_any`, `padj_any`: the bulk's change beyond composition, whichever type's it is.
    - `share`: the type's part of the gene's reads in the compared samples. Little can be found where it is small.
    - `verdict`: "changed", "changed in another type", "changed, but the type cannot be told",
      "no evidence of change", or why the gene was not tested.

    Gene sets have a row for each `group`, `gene_set` and `cell_type`. `log2fc` is the mean change of the set's genes in
    the type, with `lower`, `upper`, `pvalue` and `padj`. They are NaN unless the type makes the most of three of them:
    that count is `n_genes`.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.differential(bulk, "subtype", reference="luminal", patient_key="patient")
    >>> ub.get.differential(bulk, part="Cancer").set_index("gene").loc["SFRP1", "verdict"]
    'changed'
    """
    require_probability(fdr, "fdr")
    adata = modality(data, mod)
    require_choice(kind, ("genes", "gene_sets"), "kind")
    entry = read_result(adata, key, "differential")[1]
    if kind == "gene_sets" and kind not in entry:
        raise KeyError("This test has no gene sets. Run `tl.differential` again with `gene_sets=`.")
    table = entry[kind] if kind == "gene_sets" else entry["table"]
    table = table.astype(dict.fromkeys(table.select_dtypes("category"), str))
    if kind == "genes":
        table = table.assign(**_verdicts(table, fdr))
    table = rows_with(rows_with(table, "cell_type", part, "part"), "group", group, "group").reset_index(drop=True)
    return with_symbols(table, adata.var) if kind == "genes" else table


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
    {key}
    {mod}

    Returns
    -------
    A dict to put in ``uns["rank_genes_groups"]``. A score is the change's signed normal deviate, times the
    probability that the type is its source.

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
    params = read_result(adata, key, "differential")[1]["params"]
    table = table[table["gene"].isin(adata.var_names)]
    pvalue, weight = (table["pvalue_any"], table["probability"]) if "probability" in table else (table["pvalue"], 1)
    table["score"] = (weight * np.sign(table["log2fc"]) * stats.norm.isf(pvalue.clip(1e-300) / 2)).fillna(0)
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
    settings = {"groupby": params["groupby"], "reference": params.get("reference") or "rest"}
    return entry | {"params": settings | {"method": "unbulk", "use_raw": False, "layer": None}}


def _verdicts(table: pd.DataFrame, fdr: float) -> dict[str, Any]:
    called, types = (table["padj"] < fdr).to_numpy(), table["cell_type"].unique()
    placed = called.reshape(-1, len(types)).any(axis=1).repeat(len(types))  # a gene's rows follow each other
    conditions = [table["padj"].isna(), called, placed, table["padj_any"] < fdr]
    columns = {"verdict": np.select(conditions, [UNTESTED, CHANGED, OTHER_TYPE, UNCLEAR], NO_EVIDENCE)}
    if "probability" in table:  # format 1 has none
        likeliest = table["probability"].to_numpy().reshape(-1, len(types)).argmax(axis=1).repeat(len(types))
        columns["likeliest_type"] = pd.Categorical.from_codes(np.where(conditions[0], -1, likeliest), types)
    return columns
