"""Subtype calls from signature sets."""

from __future__ import annotations

from typing import TYPE_CHECKING

from unbulk._core.arguments import as_names
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, require_unique_samples, working_copy
from unbulk._core.results import require_writable
from unbulk._gene_sets.adapter import (
    EXPONENT,
    MIN_GENES,
    Scores,
    call_subtypes,
    read_scores,
    score_sets,
    write_scores,
)
from unbulk._stats.samples import normal_samples
from unbulk._stats.signals import BULK, MIN_FRACTION, find_signals

if TYPE_CHECKING:
    from collections.abc import Sequence

    from unbulk._core.inputs import Data
    from unbulk._io.gene_sets import GeneSets


@shared_parameters
def subtypes(
    data: Data,
    gene_sets: GeneSets | None = None,
    *,
    key: str | None = None,
    parts: str | Sequence[str] | None = None,
    normal: str | Sequence[bool] | None = None,
    min_genes: int = MIN_GENES,
    min_fraction: float = MIN_FRACTION,
    layer: str | None = None,
    unit: str | None = None,
    mod: str | None = None,
    key_added: str = "subtypes",
    copy: bool = False,
) -> Data | None:
    """Call each tumour's subtype from one gene set per subtype, in the bulk and in the cancer cells.

    This is CLOVAR's rule (Verhaak et al. 2013): each set's score is rescaled from 0 to 1 over the cohort, and a tumour
    takes the set with its highest. A call therefore depends on the other tumours.

    Parameters
    ----------
    data
        A cohort, after :func:`unbulk.tl.prism` or :func:`unbulk.tl.tumeric`. Without either, only the bulk is called.
    gene_sets
        A GMT file, a dict of lists, or a table of sets and genes. Leave it out to use the stored scores of
        :func:`unbulk.tl.signatures`.
    key
        The key of the decomposition or, without `gene_sets`, of the scores, if there are several.
    parts
        The parts to call beside the bulk. By default the cancer cells, or every part if none is malignant or the
        scores are stored ones.
    normal
        A boolean `obs` column or mask of normal samples, which get no call. By default they are found by TCGA barcodes
        and by columns such as `normal` and `sample_type`.
    min_genes
        The fewest measured genes that a set may have.
    min_fraction
        A sample with less of a part than this gets no call from that part.
    layer
        The layer that holds the bulk. By default the one that was decomposed.
    unit
        The bulk's unit, where the values do not show it.
    {mod}
    {key_added}
    {copy}

    Returns
    -------
    The copy, if asked for. Writes, for `bulk` and for each part:

    ``obs["{key_added}_{part}"]``
        The subtype.
    ``obsm["{key_added}_{part}_scores"]``
        The rescaled scores, which :func:`unbulk.get.signatures` returns for this key.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity")
    >>> ub.tl.subtypes(bulk, {name: bulk.uns["gene_sets"][name] for name in ("basal", "luminal")})
    >>> bool((bulk.obs["subtypes_cancer"].astype(str) == bulk.obs["subtype"].astype(str)).mean() > 0.9)
    True
    """
    data = working_copy(data, copy=copy)
    adata = modality(data, mod)
    require_writable(adata, key_added, "subtypes")
    require_unique_samples(adata)
    is_tumour = ~normal_samples(data, normal, mod=mod)
    if gene_sets is None:
        scores = _of_parts(read_scores(adata, key, "signatures"), parts)
    else:
        signals = find_signals(data, key, layer=layer, unit=unit, mod=mod)
        if parts is None and signals.decomposition is not None:
            parts = signals.decomposition.malignant
        scores = score_sets(
            signals, gene_sets, signals.names(parts), min_genes=min_genes, min_fraction=min_fraction, exponent=EXPONENT
        )
    write_scores(adata, key_added, "subtypes", *call_subtypes(scores, is_tumour))
    return data if copy else None


def _of_parts(scores: Scores, parts: str | Sequence[str] | None) -> Scores:
    if parts is None:
        return scores
    tables = {str(part): scores.of(part) for part in [BULK, *as_names(parts)]}
    return Scores(tables, scores.summary[scores.summary["part"].isin(tables)].reset_index(drop=True), scores.params)
