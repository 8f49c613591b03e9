"""Add up a block of cells by reference row."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from unbulk._core.indicator import indicator
from unbulk._core.jit import kernel
from unbulk._prism.paper.dispersion import estimate_dispersion
from unbulk._prism.spots.likelihood import expected, fit_shares, to_shares, with_values

if TYPE_CHECKING:
    from unbulk._core.blocks import Arrays, Block
    from unbulk._prism.reference import Reference

_PSEUDOCOUNT = 0.1  # for a gene that a type never showed
_PRIOR = 1e-3  # counts of each type in a cell: enough to keep its shares positive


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


def mixture_terms(reference: Reference) -> tuple[np.ndarray, np.ndarray]:
    """Return the genes x types profiles, and each gene's weight T. The types share T, or the loosest would take all."""
    profiles = (reference.by_type(reference.counts).T + _PSEUDOCOUNT) / reference.by_type(reference.scale)
    return profiles, 1 / estimate_dispersion(reference).mean(axis=0)


def sum_mixtures(
    block: Block, patients: np.ndarray, *, terms: tuple[np.ndarray, np.ndarray], n_patients: int
) -> Arrays:
    """Fit cells without a label as mixtures of the types, and sum their parts as `sum_cells` does.

    `patients` is -1 for a cell to leave out. The rows are patients x types, flattened.
    """
    profiles, weights = terms
    block = sparse.csr_matrix(block, dtype=np.float64)
    cells = np.flatnonzero((patients >= 0) & (block @ weights > 0))
    block, by_patient = block[cells], indicator(patients[cells], n_patients)
    block.sum_duplicates()
    coverage, ones = weights @ profiles, np.ones((len(cells), profiles.shape[1]))
    weighted = with_values(block, block.data * weights[block.indices])
    shares = fit_shares(weighted, weights[:, None] * profiles / coverage, _PRIOR * ones, 0 * ones, to_shares(ones))[0]
    amounts = shares / coverage
    ratios = with_values(block, block.data / expected(block, amounts, profiles))
    sizes = amounts * (ratios @ profiles) / profiles.sum(axis=0)
    counts, squares = np.zeros((2, n_patients, *profiles.T.shape))
    for index, profile in enumerate(profiles.T):
        counts[:, index] = (by_patient @ sparse.diags(amounts[:, index]) @ ratios).toarray() * profile
        factors = sparse.diags(amounts[:, index] ** 2 / sizes[:, index])
        squares[:, index] = (by_patient @ factors @ ratios.power(2)).toarray() * profile**2
    scale, n_observations = by_patient @ sizes, by_patient @ to_shares(sizes)
    return counts.reshape(-1, len(weights)), squares.reshape(-1, len(weights)), scale.ravel(), n_observations.ravel()
