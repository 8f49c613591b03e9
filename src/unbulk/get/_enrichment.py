"""The results of gene set enrichment."""

from __future__ import annotations

from typing import TYPE_CHECKING

from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, rows_with
from unbulk._core.results import read_result

if TYPE_CHECKING:
    import pandas as pd

    from unbulk._core.inputs import Data


@shared_parameters
def enrichment(data: Data, *, group: str | None = None, key: str | None = None, mod: str | None = None) -> pd.DataFrame:
    """Return the results of :func:`unbulk.tl.enrichment`.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.enrichment`.
    group
        Keep one group's rows; ``"all"`` is the whole cohort.
    {key}
    {mod}

    Returns
    -------
    A row for each `group` and `gene_set`, in the order given:

    `n_genes`
        The set's genes that were ranked.
    `es`, `nes`
        The enrichment score, raw and normalised. Positive is higher in `part`, which by default is the cancer cells.
    `pvalue`, `padj`
        The permutation p-value, and its Benjamini-Hochberg FDR within the group.
    `gsea_fdr`
        GSEA's own FDR, which the TUMERIC paper cuts at 0.25. NaN where few random sets have the score's sign.
    `leading_edge`
        The genes that drive the score, joined by semicolons.
    `status`
        "converged", or why the row is NaN.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity")
    >>> markers = {name: bulk.var_names[bulk.var["marker_of"] == name] for name in ("Cancer", "Fibroblast", "T cell")}
    >>> ub.tl.enrichment(bulk, markers)
    >>> ub.get.enrichment(bulk).set_index("gene_set")["nes"].idxmax()
    'Cancer'
    """
    _, entry = read_result(modality(data, mod), key, "enrichment")
    return rows_with(entry["table"].copy(), "group", group, "group")
