"""Passes over a matrix of cells that keep it sparse, for scale factors and clusters."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from unbulk._core.blocks import is_sparse, sum_blocks

if TYPE_CHECKING:
    from collections.abc import Callable

    from unbulk._core.blocks import Block, Matrix

_SPARSE_ROWS = 2_000


def sum_over_cells(function: Callable[..., tuple[Any, ...]], matrix: Matrix, *per_cell: np.ndarray) -> tuple[Any, ...]:
    """Add up a function of blocks of cells, each a CSR array without stored zeros. Lists are joined in order."""
    rows = _SPARSE_ROWS if is_sparse(matrix) else None
    return sum_blocks(partial(_on_csr, function), matrix, *per_cell, rows=rows)


def margins(matrix: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Return the reads of each cell and of each gene."""
    cells, genes = sum_over_cells(_margins, matrix)
    return np.concatenate(cells), genes


def most_deviant_genes(matrix: Matrix, scale: np.ndarray, gene_reads: np.ndarray, n_genes: int) -> np.ndarray:
    """Find the genes that one profile for all cells fits worst. Cells of scale 0 must have no reads."""
    (saturated,) = sum_over_cells(_saturated_fit, matrix, scale)
    seen = np.flatnonzero(gene_reads > 0)
    deviance = saturated[seen] - gene_reads[seen] * np.log(gene_reads[seen] / scale.sum())
    return np.sort(seen[np.argsort(-deviance, kind="stable")[:n_genes]])


def load_genes(matrix: Matrix, genes: np.ndarray) -> sparse.csr_array:
    """Load some genes of every cell."""
    return sparse.vstack(sum_over_cells(partial(_columns, genes=genes), matrix)[0], format="csr")


def _on_csr(function: Callable[..., tuple[Any, ...]], block: Block, *per_cell: np.ndarray) -> tuple[Any, ...]:
    counts = sparse.csr_array(block, dtype=float, copy=True)
    counts.eliminate_zeros()
    return function(counts, *per_cell)


def _margins(counts: sparse.csr_array) -> tuple[list[np.ndarray], np.ndarray]:
    return [counts.sum(axis=1)], counts.sum(axis=0)


def _saturated_fit(counts: sparse.csr_array, scale: np.ndarray) -> tuple[np.ndarray]:
    terms = counts.data * np.log(counts.data / np.repeat(scale, np.diff(counts.indptr)))
    return (np.bincount(counts.indices, terms, counts.shape[1]),)


def _columns(counts: sparse.csr_array, genes: np.ndarray) -> tuple[list[sparse.csr_array]]:
    return ([counts[:, genes].astype(np.float32)],)
