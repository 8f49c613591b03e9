"""Subtype calls from signature sets."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from anndata import AnnData

from unbulk._core.arguments import as_names
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, preview, require_unique_samples, working_copy
from unbulk._core.results import require_writable
from unbulk._gene_sets.adapter.scores import (
    EXPONENT,
    MIN_GENES,
    Scores,
    call_subtypes,
    read_scores,
    score_sets,
    shared_genes,
    write_scores,
)
from unbulk._stats.samples import normal_samples
from unbulk._stats.signals import BULK, MIN_FRACTION, find_signals

if TYPE_CHECKING:
    from collections.abc import Sequence

    from unbulk._core.inputs import Data
    from unbulk._io.gene_sets import GeneSets
    from unbulk._stats.signals import Signals


@shared_parameters
def subtypes(
    data: Data,
    gene_sets: GeneSets | None = None,
    *,
    cohort: Data | None = None,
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
    takes the set with its highest. A call therefore depends on the other tumours, or on those of `cohort`.

    Parameters
    ----------
    data
        A cohort, after :func:`unbulk.tl.prism` or :func:`unbulk.tl.tumeric`. Without either, only the bulk is called.
    gene_sets
        A GMT file, a dict of lists, or a table of sets and genes. Leave it out to use the stored scores of
        :func:`unbulk.tl.signatures`.
    cohort
        Call each sample on this cohort's terms, as for a single patient: both are scored on the genes that they share,
        and the cohort alone sets the scales. It needs `gene_sets`. Prepare both alike: in one unit, and fitted with one
        reference, best the cohort's own from :func:`unbulk.pp.freeze_reference`.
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
    {layer: fit}
    {unit}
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
    terms = None
    if gene_sets is None:
        if cohort is not None:
            raise ValueError("`cohort` needs `gene_sets`, to score both objects on the genes that they share.")
        scores = _of_parts(read_scores(adata, key, "signatures"), parts)
    else:
        signals = find_signals(data, key, layer=layer, unit=unit, mod=mod)
        if parts is None and signals.decomposition is not None:
            parts = signals.decomposition.malignant
        names = signals.names(parts)
        score = partial(score_sets, min_genes=min_genes, min_fraction=min_fraction, exponent=EXPONENT)
        if cohort is None:
            scores = score(signals, gene_sets, names)
        else:
            other_mod = None if isinstance(cohort, AnnData) else mod
            other = find_signals(cohort, key, unit=unit, mod=other_mod)
            ours, theirs = shared_genes(signals, other)
            scores = score(signals, gene_sets, names, ranked=ours)
            matched = _in_cohort(names, signals, other)
            known = score(other, gene_sets, matched, ranked=theirs)
            if "score" in {**scores.params, **known.params}:
                raise ValueError("Spots' scores are relative to one another, so `cohort` is for bulk samples only.")
            tumours = ~normal_samples(cohort, None, mod=other_mod)
            terms = {name: known.of(part)[tumours] for name, part in zip(names, matched, strict=True)}
    write_scores(adata, key_added, "subtypes", *call_subtypes(scores, is_tumour, terms))
    return data if copy else None


def _in_cohort(names: list[str], signals: Signals, cohort: Signals) -> list[str]:
    """Name the cohort's counterpart of each part, and refuse one whose genes are ranked on another scale."""
    per_length = [one.bulk.quantity in ("tpm", "fpkm") for one in (signals, cohort)]
    if per_length[0] != per_length[1] or signals.signed != cohort.signed:
        raise ValueError(
            f"The samples are {signals.bulk.quantity} and the cohort is {cohort.bulk.quantity}, which rank the genes "
            "differently. Bring them to one unit with `pp.convert_units`."
        )
    ours, theirs = (one.decomposition and one.decomposition.malignant for one in (signals, cohort))
    matched = [theirs if name == ours and theirs else name for name in names]
    if missing := set(matched) - set(cohort.names(None)):
        raise ValueError(f"The cohort has no profiles of {preview(sorted(missing))}. Fit it too, or pass `parts=[]`.")
    return matched


def _of_parts(scores: Scores, parts: str | Sequence[str] | None) -> Scores:
    if parts is None:
        return scores
    tables = {str(part): scores.of(part) for part in [BULK, *as_names(parts)]}
    return Scores(tables, scores.summary[scores.summary["part"].isin(tables)].reset_index(drop=True), scores.params)
