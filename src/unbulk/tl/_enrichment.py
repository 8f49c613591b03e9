"""Preranked gene set enrichment of one part against another."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from unbulk._core.arguments import require_share
from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import working_copy
from unbulk._core.results import require_writable, write_result
from unbulk._gene_sets.adapter.enrichment import enrich
from unbulk._stats.signals import MIN_FRACTION, MIN_RELIABILITY

if TYPE_CHECKING:
    from unbulk._core.inputs import Data
    from unbulk._io.gene_sets import GeneSets


@shared_parameters
def enrichment(
    data: Data,
    gene_sets: GeneSets,
    *,
    part: str | None = None,
    reference: str | None = None,
    key: str | None = None,
    groupby: str | None = None,
    min_genes: int = 10,
    min_expression: float = 1.0,
    min_fraction: float = MIN_FRACTION,
    min_reliability: float = MIN_RELIABILITY,
    n_permutations: int = 1000,
    mod: str | None = None,
    key_added: str = "enrichment",
    rng: int | np.random.Generator | None = 0,
    copy: bool = False,
) -> Data | None:
    """Find the gene sets that are higher in one part than in another, by preranked GSEA.

    Genes are ranked by the log2 ratio of the two parts' mean profiles, in the whole cohort and in each group. The test
    is gseapy's, which the `enrichment` extra installs. It permutes genes, so it says that a set stands out in the
    ranking, not that another cohort would agree.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.tumeric` or :func:`unbulk.tl.prism`.
    {gene_sets}
    part
        The part in which a set with a positive score is higher. By default the cancer cells.
    reference
        The part to compare it with, or ``"normal"``. By default all other parts, weighted by their fractions.
    {key: fit}
    groupby
        An `obs` column of groups. By default those of the fit. A PRISM fit can be regrouped here.
    min_genes
        A set with fewer ranked genes gets NaN.
    min_expression
        Rank the genes that reach this in either part, in CPM or the input's unit. It is also the ratio's pseudocount.
    min_fraction
        A group in which either part's mean fraction is lower gets NaN.
    min_reliability
        Where the fit gives a reliability, rank the genes that reach this in either part.
    n_permutations
        The number of random sets behind each p-value.
    {mod}
    {key_added}
    {rng}
    {copy}

    Returns
    -------
    The copy, if asked for. The table of :func:`unbulk.get.enrichment` is in ``uns[key_added]["table"]``.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity", groupby="subtype")
    >>> ub.tl.enrichment(bulk, {"fibroblast": bulk.var_names[bulk.var["marker_of"] == "Fibroblast"]})
    >>> (ub.get.enrichment(bulk).set_index("group")["nes"] < 0).to_dict()
    {'all': True, 'luminal': True, 'basal': True}
    """
    require_share(min_fraction, "min_fraction")
    require_share(min_reliability, "min_reliability")
    if n_permutations < 10 or not min_expression > 0:
        raise ValueError("`n_permutations` must be at least 10, and `min_expression` above 0.")
    data = working_copy(data, copy=copy)
    decomposition = read_decomposition(data, key, mod=mod)
    require_writable(decomposition.adata, key_added, "enrichment")
    result = enrich(
        data,
        decomposition,
        gene_sets,
        part=part,
        reference=reference,
        groupby=groupby,
        min_genes=min_genes,
        min_expression=min_expression,
        min_fraction=min_fraction,
        min_reliability=min_reliability,
        n_permutations=n_permutations,
        mod=mod,
        rng=rng,
    )
    write_result(decomposition.adata, key_added, "enrichment", result)
    return data if copy else None
