"""Turn a part's layer into the rows that programmes are learned from: samples, or pools of neighbouring spots."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from unbulk._core.blocks import dense, is_sparse, stack_blocks, sum_blocks
from unbulk._core.decomposition import without_gaps
from unbulk._core.indicator import indicator
from unbulk._programs import constants as c
from unbulk._spatial.graph import slide_rows

if TYPE_CHECKING:
    from collections.abc import Callable

    from unbulk._core.blocks import Arrays, Block, Matrix

_SPARSE_ROWS = 500  # in a block
_LARGEST_LOG_RATIO = 30


@dataclass(frozen=True)
class Layer:
    """A part's contribution, read on a linear scale and with 0 for what is missing."""

    matrix: Matrix
    shares: np.ndarray
    signed: bool
    n_jobs: int | None

    def apply(self, function: Callable[[Block], np.ndarray]) -> np.ndarray:
        """Stack a function of blocks of rows."""
        return stack_blocks(partial(_applied, self.signed, function), self.matrix, self.shares, **self._options)[0]

    def times(self, weights: np.ndarray) -> np.ndarray:
        """Multiply by genes x columns weights."""
        return self.apply(partial(_times, weights))

    def pooled(self, pools: np.ndarray, genes: np.ndarray | slice = slice(None)) -> sparse.csr_matrix:
        """Add the rows up by code, leaving out those of -1."""
        function = partial(_pooled, self.signed, pools.max() + 1, genes)
        return sum_blocks(function, self.matrix, self.shares, pools, **self._options)[0]

    @property
    def _options(self) -> dict:
        return {"rows": _SPARSE_ROWS if is_sparse(self.matrix) else None, "n_jobs": self.n_jobs}


def pool_spots(reads: np.ndarray, slides: np.ndarray, coordinates: np.ndarray, size: float) -> np.ndarray:
    """Halve each slide along its longer side until a piece has about `size` reads. Spots without reads get -1."""
    pools, n_pools = np.full(len(reads), -1), 0
    pieces = [rows[reads[rows] > 0] for rows in slide_rows(slides)]
    while pieces:
        rows = pieces.pop()
        if len(rows) > 1 and reads[rows].sum() > 2 * size:
            points = coordinates[rows]
            rows = rows[np.lexsort((*points.T, points[:, np.ptp(points, axis=0).argmax()]))]
            totals = np.cumsum(reads[rows])
            pieces += np.split(rows, [np.abs(totals[:-1] - totals[-1] / 2).argmin() + 1])
        elif reads[rows].sum() >= size / 3:
            pools[rows], n_pools = n_pools, n_pools + 1
    return pools


def total_weights(mean: np.ndarray) -> np.ndarray:
    """Weigh genes into a total in millions to which all add alike, so that a few abundant ones do not move it."""
    inverse = np.nan_to_num(1 / (mean + c.PSEUDO_CPM))
    return inverse / (inverse @ np.nan_to_num(mean))


def log_levels(rows: sparse.csr_matrix, mean: np.ndarray, *, counted: bool) -> tuple[np.ndarray, float]:
    """Return log2 CPM and its pseudocount."""
    totals = rows @ total_weights(mean)
    # One count is the least that a shallow row can tell from none.
    pseudocount = max(c.PSEUDO_CPM, counted / np.median(totals))
    values = rows.astype(np.float32).toarray()
    values /= totals[:, None]
    values += pseudocount
    return np.log2(values, out=values), pseudocount


def residuals(values: np.ndarray, covariates: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """Take from each column, in place, its batch's mean and its ridge regression on the covariates."""
    covariates = covariates.astype(values.dtype)
    for rows in slide_rows(batches):
        values[rows] -= values[rows].mean(axis=0)
        covariates[rows] -= covariates[rows].mean(axis=0)
    covariates /= covariates.std(axis=0) + 1e-6
    gram = covariates.T @ covariates + c.RIDGE * len(values) * np.eye(covariates.shape[1], dtype=values.dtype)
    values -= covariates @ np.linalg.solve(gram, covariates.T @ values)
    return values


def _linear(block: Block, shares: np.ndarray, signed: bool) -> Block:
    if signed:
        ratios = np.nan_to_num(dense(block) / np.where(shares > 0, shares, np.nan)[:, None])
        return np.exp2(ratios.clip(-_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO))
    return without_gaps(block)


def _applied(signed: bool, function: Callable[[Block], np.ndarray], block: Block, shares: np.ndarray) -> Arrays:
    return (function(_linear(block, shares, signed)),)


def _times(weights: np.ndarray, block: Block) -> np.ndarray:
    return block @ weights


def _pooled(
    signed: bool, n_pools: int, genes: np.ndarray | slice, block: Block, shares: np.ndarray, pools: np.ndarray
) -> Arrays:
    taken = pools >= 0
    rows = sparse.csr_matrix(_linear(block[taken][:, genes], shares[taken], signed))
    return (indicator(pools[taken], n_pools) @ rows,)
