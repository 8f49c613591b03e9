"""Each gene's cell-type specificity and its checks, as tables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from unbulk._core.arguments import require_n_top, require_share
from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, require_choice, require_known
from unbulk._core.results import read_result
from unbulk._io.gene_tables import with_symbols
from unbulk._io.genes import gene_symbols
from unbulk._stats.fdr import adjust
from unbulk._stats.ttest import two_sided
from unbulk.get._mean_profiles import bounded_means, log_scale

if TYPE_CHECKING:
    from unbulk._core.decomposition import Decomposition
    from unbulk._core.inputs import Data

_FDR = 0.05


@shared_parameters
def specificity(
    data: Data,
    *,
    key: str | None = None,
    part: str | None = None,
    n_top: int | None = None,
    min_share: float = 0.0,
    group: str | None = None,
    kind: Literal["markers", "housekeeping"] | None = None,
    mod: str | None = None,
) -> pd.DataFrame:
    """Return the result of :func:`unbulk.tl.specificity`.

    Parameters
    ----------
    data
        Samples on which it was run.
    {key}
    part
        Keep the genes that are highest in this cell type.
    n_top
        Keep each type's most specific genes, best first. They are ranked by `margin`, so that noisy genes do not lead;
        after TUMERIC, those with a `padj` under 0.05 come first.
    min_share
        Keep the genes whose `share` and `bulk_share` both reach this. Filter so, with about 0.8, before you correlate
        a type's split profile with other types' fractions.
    group
        Take `log2fc` and the columns after it from this group of the fit, and not from the whole cohort.
    kind
        Return one of the paper's checks instead.

        - ``"markers"``: for each marker, its mean `level` in its type, in the highest other type and in the bulk,
          and one-sided rank-sum tests over the samples: against each other type (the largest p-value) and the bulk.
          The tests need the types' layers.
        - ``"housekeeping"``: the median specificity of these genes and of others of their level, with a rank-sum test.
    {mod}

    Returns
    -------
    A row for each `gene` with its `symbol`, and NaN for one that is not expressed or not covered.

    - `specificity`: from 0, if all types express the gene alike, to 1, if only one does.
    - `cell_type`: the type that expresses it most.
    - `share`, `bulk_share`: that type's part of the gene's reads, by the decomposition and by regressing the bulk on
      the fractions. A lower `bulk_share` points to a source that the reference lacks.
    - `level`: its mean expression. `housekeeping`: whether that check used it.
    - `log2fc`, `margin`: that type over the next highest (means plus 1), and the log2 gap between their intervals.
    - After TUMERIC, the `pvalue` and `padj` of the difference. With copy number, `copy_number_r`: the correlation of
      log expression with the gene's calls. Only the cancer cells' genes should follow the tumour's copy number.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.specificity(bulk)
    >>> len(ub.get.specificity(bulk, part="T cell", n_top=10))
    10
    >>> "EPCAM" in ub.get.specificity(bulk, part="Cancer", min_share=0.8)["gene"].tolist()
    True
    """
    require_share(min_share, "min_share")
    require_n_top(n_top)
    adata = modality(data, mod)
    key, entry = read_result(adata, key, "specificity")
    if kind is not None:
        require_choice(kind, ("markers", "housekeeping"), "kind")
        return with_symbols(entry[kind], adata.var) if kind == "markers" else entry[kind].copy()
    names = {str(name): str(name).removeprefix(f"{key}_") for name in entry["slots"]["var"]} | {key: "specificity"}
    table = adata.var[list(names)].rename(columns=names).rename_axis("gene").reset_index()
    contrasts = type_contrasts(read_decomposition(adata, entry["params"]["key"]), group, table["cell_type"])
    table = table.join(contrasts.drop(columns=["gene", "symbol", "cell_type"]))
    if part is not None:
        require_known(str(part), list(entry["parts"]), "part")
        table = table[table["cell_type"] == str(part)]
    if min_share > 0:
        table = table[(table["share"] >= min_share) & (table["bulk_share"] >= min_share)]
    return with_symbols((table if n_top is None else leading(table, n_top)).reset_index(drop=True), adata.var)


def type_contrasts(fit: Decomposition, group: str | None = None, types: pd.Series | None = None) -> pd.DataFrame:
    """Compare each gene's mean in its type, by default its highest, with that in the highest other type."""
    tables = bounded_means(fit, group)
    mean, lower, upper = (log_scale(fit, tables[name][fit.parts].to_numpy()) for name in ("mean", "lower", "upper"))
    own = np.nan_to_num(mean, nan=-np.inf).argmax(axis=1) if types is None else pd.Index(fit.parts).get_indexer(types)
    is_own = own[:, None] == np.arange(len(fit.parts))

    def gap(of_own: np.ndarray, of_others: np.ndarray) -> np.ndarray:
        ours, theirs = np.where(is_own, of_own, np.nan), np.where(is_own, np.nan, of_others)
        return np.fmax.reduce(ours, axis=1) - np.fmax.reduce(theirs, axis=1)

    columns = {"log2fc": gap(mean, mean), "margin": gap(lower, upper)}
    if fit.has("varm", "free"):
        free, sd = (fit.gene_table(name, group)[fit.parts].to_numpy() for name in ("free", "free_sd"))
        n_patients = fit.uns["cohorts"]["n_patients"].iloc[0 if group is None else 1 + fit.groups.index(str(group))]
        # The two ends of a line err in opposite directions, so their SDs nearly add up.
        with np.errstate(invalid="ignore", divide="ignore"):
            columns["pvalue"] = two_sided(free @ [1, -1] / sd.sum(axis=1), n_patients - 2)
        columns["padj"] = adjust(columns["pvalue"])
    if fit.has("varm", "copy_number_r"):
        columns["copy_number_r"] = fit.gene_table("copy_number_r", group)["cancer"].to_numpy()
    names = {"gene": fit.adata.var_names, "symbol": gene_symbols(fit.adata.var)}
    return pd.DataFrame(names | {"cell_type": pd.Categorical.from_codes(own, fit.parts)} | columns)


def leading(table: pd.DataFrame, n_top: int) -> pd.DataFrame:
    """Keep each type's genes with the largest margins, or fold changes where the fit has no intervals."""
    table = table[table["log2fc"] > 0]
    is_unsure = table.filter(["padj"]).ge(_FDR).any(axis=1)  # a margin can come from TUMERIC's prior alone
    order = np.lexsort([-table["margin"].fillna(table["log2fc"]), is_unsure, table["cell_type"].cat.codes])
    return table.iloc[order].groupby("cell_type", observed=True).head(n_top)
