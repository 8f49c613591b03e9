"""Pathway scores of each sample, in the bulk and in each part."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, require_unique_samples, working_copy
from unbulk._core.results import require_writable
from unbulk._gene_sets.adapter.scores import EXPONENT, MIN_GENES, call_subtypes, score_sets, write_scores
from unbulk._stats.samples import normal_samples
from unbulk._stats.signals import MIN_FRACTION, find_signals

if TYPE_CHECKING:
    from collections.abc import Sequence

    from unbulk._core.inputs import Data
    from unbulk._io.gene_sets import GeneSets


@shared_parameters
def signatures(
    data: Data,
    gene_sets: GeneSets,
    *,
    key: str | None = None,
    parts: str | Sequence[str] | None = None,
    subtypes: bool = False,
    min_genes: int = MIN_GENES,
    min_fraction: float = MIN_FRACTION,
    exponent: float = EXPONENT,
    layer: str | None = None,
    unit: str | None = None,
    mod: str | None = None,
    key_added: str = "signatures",
    n_jobs: int | None = None,
    copy: bool = False,
) -> Data | None:
    """Score gene sets in each sample, in the bulk and in each part.

    The score is single-sample GSEA, as in ESTIMATE and CLOVAR. It depends only on the order of the genes within a
    profile, and is not rescaled across samples. The bulk and the parts rank the same genes, those that were split.

    Spots are too shallow for ranks, which would measure their depth. Their score is the set's relative excess: 0.5 says
    that its genes are 50% further above their mean in all the spots than other genes of the same abundance are.

    Parameters
    ----------
    data
        A cohort, after :func:`unbulk.tl.prism` or :func:`unbulk.tl.tumeric`. Without either, only the bulk is scored.
    {gene_sets}
    {key: fit}
    parts
        The parts to score beside the bulk. By default all that have profiles.
    subtypes
        Also call subtypes from these scores, as :func:`unbulk.tl.subtypes` does, under ``"{key_added}_subtypes"``.
    min_genes
        A set with fewer measured genes gets NaN.
    min_fraction
        A sample with less of a part than this gets NaN for that part.
    exponent
        The power of its rank that weights each gene of a set. Spots have no use for it.
    {layer: fit}
    {unit}
    {mod}
    {key_added}
    {n_jobs}
    {copy}

    Returns
    -------
    The copy, if asked for. Writes what :func:`unbulk.get.signatures` reads:

    ``obsm["{key_added}_{part}_scores"]``
        Samples x sets, for `bulk` and for each part.
    ``uns[key_added]["summary"]``
        Each set's size, reliability and dependence on composition in each part.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity")
    >>> ub.tl.signatures(bulk, bulk.uns["gene_sets"])
    >>> bool(ub.get.signatures(bulk, "cancer")["hypoxia"].corr(bulk.obs["true_hypoxia"]) > 0.8)
    True
    """
    data = working_copy(data, copy=copy)
    adata = modality(data, mod)
    require_writable(adata, key_added, "signatures")
    require_unique_samples(adata)
    signals = find_signals(data, key, layer=layer, unit=unit, mod=mod)
    scores = score_sets(
        signals,
        gene_sets,
        signals.names(parts),
        min_genes=min_genes,
        min_fraction=min_fraction,
        exponent=exponent,
        n_jobs=n_jobs,
    )
    calls = call_subtypes(scores, ~normal_samples(data, None, mod=mod)) if subtypes else None
    if calls is not None:
        require_writable(adata, f"{key_added}_subtypes", "subtypes")
    write_scores(adata, key_added, "signatures", scores)
    if calls is not None:
        called = replace(calls[0], params={**scores.params, "signatures_key": key_added})
        write_scores(adata, f"{key_added}_subtypes", "subtypes", called, calls[1])
    return data if copy else None
