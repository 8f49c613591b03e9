"""Run a function over blocks of genes, for fits that need all samples of a gene at once."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from unbulk._core.blocks import dense, is_lazy, is_sparse, stack_blocks, take_columns

if TYPE_CHECKING:
    from collections.abc import Callable

    from unbulk._core.blocks import Arrays, Matrix

_SLAB_VALUES = 2**25
# Each slab is one pass over the rows, so their number has a ceiling, which keeps the time linear.
_MOST_SLABS = 16
_BLOCK_VALUES = 2**21
_MOST_GENES = 256


def stack_genes(
    function: Callable[..., Arrays],
    matrix: Matrix,
    genes: np.ndarray,
    *per_gene: np.ndarray,
    n_jobs: int | None = None,
    progress: str | None = None,
) -> Arrays:
    """Stack a function's arrays over genes x samples blocks of these genes, in their order.

    The matrix is turned round a slab of genes at a time; a Dask array is turned on the cluster.
    """
    n_samples = matrix.shape[0]
    rows = int(np.clip(_BLOCK_VALUES // n_samples, 1, _MOST_GENES))
    n_slabs = min(-(-n_samples * len(genes) // _SLAB_VALUES), _MOST_SLABS, len(genes))
    results = []
    for slab in np.array_split(np.arange(len(genes)), n_slabs):
        turned = turned_genes(matrix, genes[slab], n_jobs)
        arrays = (array[slab] for array in per_gene)
        results.append(stack_blocks(function, turned, *arrays, rows=rows, n_jobs=n_jobs, progress=progress))
        del turned
    return tuple(np.concatenate(pieces) for pieces in zip(*results, strict=True))


def turned_genes(matrix: Matrix, genes: np.ndarray, n_jobs: int | None) -> Matrix:
    """Return a few genes as genes x samples; those of a Dask array stay lazy."""
    if is_lazy(matrix):
        return lazily_dense(matrix[:, genes]).T
    if isinstance(matrix, np.ndarray):
        is_run = bool((np.diff(genes) == 1).all())
        return (matrix[:, genes[0] : genes[-1] + 1] if is_run else np.take(matrix, genes, axis=1)).T
    return take_columns(matrix, genes, n_jobs=n_jobs).T


def lazily_dense(matrix: Matrix) -> Matrix:
    """Return a Dask array whose chunks are dense."""
    return matrix.map_blocks(dense, dtype=np.float64, meta=np.empty((0, 0))) if is_sparse(matrix) else matrix
