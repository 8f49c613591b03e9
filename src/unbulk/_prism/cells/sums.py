"""Add up a block of cells by reference row."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from unbulk._core.indicator import indicator
from unbulk._core.jit import kernel
from unbulk._prism.paper.likelihood import SampleSplitter, Types, fit_amounts

if TYPE_CHECKING:
    from unbulk._core.blocks import Arrays, Block


def sum_cells(block: Block, rows: np.ndarray, scale: np.ndarray, *, n_rows: int) -> Arrays:
    """Return each row's counts and squares, as sparse matrices, and its scale and number of observations.

    `rows` is -1 for a cell to leave out. A `scale` of NaN stands for the cell's total count.
    """
    block = sparse.csr_matrix(block)
    members = indicator(rows, n_rows)
    cells = members.indptr.astype(np.int64), members.indices.astype(np.int64)
    genes = block.indices.astype(np.int32, copy=False).view(np.uint32)  # unsigned indices need no check for wrapping
    entries = block.indptr.astype(np.int64), genes, block.data.astype(np.float64, copy=False)
    indptr, indices, counts, squares, *totals = _sum_rows(*cells, *entries, np.array(scale), block.shape[1])
    shape = (n_rows, block.shape[1])
    return *(sparse.csr_matrix((values, indices, indptr), shape) for values in (counts, squares)), *totals


@kernel
def _sum_rows(
    row_starts: np.ndarray,
    cells: np.ndarray,
    starts: np.ndarray,
    genes: np.ndarray,
    values: np.ndarray,
    scale: np.ndarray,
    n_genes: int,
) -> tuple[np.ndarray, ...]:
    n_rows = len(row_starts) - 1
    size = min(len(values), n_rows * n_genes)
    indptr, indices, counts, squares = (
        np.zeros(n_rows + 1, np.int64),
        np.empty(size, np.int32),
        np.empty(size),
        np.empty(size),
    )
    row_scale, n_observations, sums = np.zeros(n_rows), np.zeros(n_rows), np.zeros((n_genes, 2))
    for row in range(n_rows):
        for cell in cells[row_starts[row] : row_starts[row + 1]]:
            cell_genes, cell_values = genes[starts[cell] : starts[cell + 1]], values[starts[cell] : starts[cell + 1]]
            total = cell_values.sum()
            if total > 0:
                factor = total if np.isnan(scale[cell]) else scale[cell]
                row_scale[row] += factor
                n_observations[row] += 1
                for entry in range(len(cell_genes)):
                    sums[cell_genes[entry], 0] += cell_values[entry]
                    sums[cell_genes[entry], 1] += cell_values[entry] ** 2 / factor
        end = indptr[row]
        for gene in range(n_genes if n_observations[row] else 0):
            if sums[gene, 0] > 0:
                indices[end], counts[end], squares[end] = gene, sums[gene, 0], sums[gene, 1]
                sums[gene, 0] = sums[gene, 1] = 0.0
                end += 1
        indptr[row + 1] = end
    return indptr, indices[: indptr[-1]], counts[: indptr[-1]], squares[: indptr[-1]], row_scale, n_observations


def on_equal_terms(types: Types) -> Types:
    """Give all types one dispersion a gene and one depth, or the loosest type would take in the others' cells."""
    shared = np.tile(types.dispersion.mean(axis=0), (len(types.scale), 1))
    depths = types.sums.sum(axis=1)
    return Types.of(types.sums, types.scale, shared).deepened(depths.max() / depths)


def sum_mixtures(block: Block, patients: np.ndarray, *, types: Types, n_patients: int) -> Arrays:
    """Fit cells without a label as mixtures of the types, and sum their parts as `sum_cells` does.

    `patients` is -1 for a cell to leave out. The rows are patients x types, flattened.
    """
    block = sparse.csr_matrix(block[patients >= 0], dtype=np.float64)
    block.sum_duplicates()
    block.eliminate_zeros()
    counts, squares = np.zeros((2, n_patients, *types.sums.shape))
    scale, n_observations = np.zeros((2, n_patients, len(types.scale)))
    for patient, start, stop in zip(patients[patients >= 0], block.indptr[:-1], block.indptr[1:], strict=True):
        if start == stop:
            continue
        genes = block.indices[start:stop]
        splitter = SampleSplitter(types.seen(genes), block.data[None, start:stop])
        amounts = fit_amounts(splitter)[0]
        parts = splitter.types.sums * splitter.odds(types.theta(amounts))[0]
        sizes = np.maximum(parts.sum(axis=1), 1e-300) / types.size
        counts[patient][:, genes] += parts
        squares[patient][:, genes] += parts**2 / sizes[:, None]
        scale[patient] += sizes
        n_observations[patient] += sizes / sizes.sum()
    n_genes = block.shape[1]
    return counts.reshape(-1, n_genes), squares.reshape(-1, n_genes), scale.ravel(), n_observations.ravel()
