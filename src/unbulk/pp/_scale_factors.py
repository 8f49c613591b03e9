"""Scale factors of pure samples and single cells."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from unbulk._core.blocks.cells import load_genes, margins, most_deviant_genes
from unbulk._core.docstrings import shared_parameters
from unbulk._core.indicator import indicator
from unbulk._core.inputs import modality, working_copy
from unbulk._core.results import require_writable, write_result
from unbulk._io.expression import linear_expression
from unbulk._prism.cells.pools import pool_cells
from unbulk._prism.cells.scale_factors import trimmed_scales

if TYPE_CHECKING:
    from unbulk._core.blocks import Matrix
    from unbulk._core.inputs import Data

_MOST_GENES = 4000
_POOLING_GENES = 1000
_MOST_POOLS = 200
_DEEP_DETECTION = 0.75  # samples that show fewer of the expressed genes are pooled, however deep
_LEAST_READS = 20  # of a gene in an average pool; trimming smaller counts would favour their mode


@shared_parameters
def scale_factors(
    data: Data,
    *,
    alpha: float = 0.5,
    layer: str | None = None,
    mod: str | None = None,
    key_added: str = "scale_factor",
    rng: int | np.random.Generator | None = 0,
    copy: bool = False,
) -> Data | None:
    """Estimate the scale of pure samples or single cells from their unperturbed genes.

    A total count overstates the scale of a sample that is full of a few transcripts, such as a plasma cell. Here each
    sample's scale is fitted only on the genes in which it is closest to a profile common to all. Cells are too
    shallow to choose genes one by one, so similar cells are pooled and choose together. Mixtures need none of this:
    :func:`unbulk.tl.prism` fits their scale.

    Parameters
    ----------
    data
        Samples or cells with counts: dense, sparse, backed or Dask.
    alpha
        The share of genes taken to be unperturbed in each sample.
    layer
        The layer of counts, if not `X`.
    {mod}
    {key_added}
    rng
        The seed of the pooling.
    {copy}

    Returns
    -------
    The copy, if asked for. Writes ``obs[key_added]``: the factors to divide by, with mean 1, and NaN for a sample
    without reads. Pass its name as `scale_key` to :func:`unbulk.pp.reference` or :func:`unbulk.tl.cluster`.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours(n_cells=600)
    >>> ub.pp.scale_factors(cells)
    >>> reference = ub.pp.reference(cells, "cell_type", patient_key="patient", scale_key="scale_factor")
    """
    if not 0 < alpha <= 1:
        raise ValueError(f"`alpha` is a share of the genes, above 0 and at most 1, not {alpha}.")
    data = working_copy(data, copy=copy)
    adata = modality(data, mod)
    require_writable(adata, key_added, "scale factor")
    factors = _fit(linear_expression(adata, layer=layer, what="cells").matrix, alpha, np.random.default_rng(rng))
    write_result(adata, key_added, "scale factor", {"params": {"alpha": alpha, "layer": layer}}, obs={"": factors})
    return data if copy else None


def _fit(matrix: Matrix, alpha: float, rng: np.random.Generator) -> np.ndarray:
    reads, gene_reads = margins(matrix)
    used = reads > 0
    if not used.any():
        raise ValueError("No sample has any reads, so there is no scale to estimate.")
    genes = _expressed_genes(gene_reads)
    counts = load_genes(matrix, genes)[used]
    n_samples = counts.shape[0]
    pools = np.arange(n_samples)
    deep_pools = np.median(gene_reads[genes]) / _LEAST_READS
    if deep_pools < n_samples or counts.nnz < _DEEP_DETECTION * n_samples * len(genes):
        n_pools = int(np.clip(deep_pools, 1, min(_MOST_POOLS, n_samples)))
        variable = load_genes(matrix, most_deviant_genes(matrix, reads, gene_reads, _POOLING_GENES))[used]
        pools = pool_cells(variable, reads[used], n_pools, rng)
    factors = np.full(len(reads), np.nan)
    members = indicator(pools, pools.max() + 1)
    per_read = trimmed_scales((members @ counts).toarray(), alpha) / (members @ reads[used])
    factors[used] = reads[used] * per_read[pools]
    return factors / np.nanmean(factors)


def _expressed_genes(gene_reads: np.ndarray) -> np.ndarray:
    """Take genes evenly from those that hold 95% of the reads, or a third of the genes seen if that is more."""
    order = np.argsort(-gene_reads, kind="stable")
    n_expressed = np.searchsorted(np.cumsum(gene_reads[order]), 0.95 * gene_reads.sum()) + 1
    expressed = order[: max(n_expressed, np.count_nonzero(gene_reads) // 3)]
    return np.sort(expressed[:: -(-len(expressed) // _MOST_GENES)])
