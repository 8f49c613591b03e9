"""Scores of gene sets in single samples."""

from __future__ import annotations

from typing import TYPE_CHECKING

from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, rows_with
from unbulk._core.results import result_keys
from unbulk._gene_sets.adapter.scores import read_scores
from unbulk._stats.signals import BULK

if TYPE_CHECKING:
    import pandas as pd

    from unbulk._core.inputs import Data


@shared_parameters
def signatures(
    data: Data, part: str | None = None, *, summary: bool = False, key: str | None = None, mod: str | None = None
) -> pd.DataFrame:
    """Return the scores of :func:`unbulk.tl.signatures`, or the rescaled ones of :func:`unbulk.tl.subtypes`.

    Parameters
    ----------
    data
        After either of those.
    part
        A part, or ``"bulk"``. By default the scores are the bulk's, and the summary covers every part.
    summary
        Return a row for each `cell_type` and `gene_set` instead.
    key
        The result's key, if there are several. By default signatures come before subtypes.
    {mod}

    Returns
    -------
    Samples x sets, NaN where a sample has too little of the part or a set too few genes. The summary has:

    `size`, `n_genes`
        The set's genes as given, and those that were measured.
    `reliability`
        How far its genes' values in the part come from the samples, on average, from 0 to 1. Under about 0.2, the
        score mostly reflects the reference and other parts.
    `composition_explained`, `composition_pvalue`
        The share of the score's rank variance that the parts' fractions explain, and its F test.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity")
    >>> ub.tl.signatures(bulk, bulk.uns["gene_sets"])
    >>> ub.get.signatures(bulk, "cancer").shape
    (120, 6)
    """
    adata = modality(data, mod)
    called = result_keys(adata, "subtypes")
    of_subtypes = key in called or (key is None and called and not result_keys(adata, "signatures"))
    scores = read_scores(adata, key, "subtypes" if of_subtypes else "signatures")
    if not summary:
        return scores.of(BULK if part is None else part)
    return rows_with(scores.summary, "part", part, "part").rename(columns={"part": "cell_type"})
