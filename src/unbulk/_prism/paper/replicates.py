"""The published model's E step for replicates, which share their profiles and so are split together.

Each replicate r has a multiplier per gene, q_r = exp(theta_r + lambda_r phi), and Z_r = S q_r / (1 - the sum of q).
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from unbulk._prism.paper.kernels import largest_log_q, split_counts

if TYPE_CHECKING:
    from unbulk._prism.paper.likelihood import Types

_MAX_STEPS = 200
_TOLERANCE = 1e-7


class ReplicateSplitter:
    """Maximises each gene's concave dual, sum(lambda y) + sum(T S log(1 - the sum of q)), by Newton's method.

    After each step the multipliers are shifted together to meet the pooled count, which keeps the sum of q below 1.
    """

    def __init__(self, types: Types, counts: np.ndarray) -> None:
        self.types, self.counts = types, counts
        self._limits = largest_log_q(counts.sum(axis=0), types.sums)
        self._multipliers = np.zeros_like(counts)

    def odds(self, theta: np.ndarray) -> np.ndarray:
        """Return Z / S, replicates x types x genes."""
        genes = np.arange(self.counts.shape[1])
        self._multipliers, odds, dual = self._meet_pooled_count(theta, self._multipliers, genes)
        lengths = np.ones(len(genes))
        for _ in range(_MAX_STEPS):
            counts, totals = self.counts[:, genes], np.einsum("rlg,lg->rg", odds[..., genes], self.types.sums[:, genes])
            is_open = (np.abs(totals - counts) > _TOLERANCE * counts).any(axis=0)
            genes, counts, totals = genes[is_open], counts[:, is_open], totals[:, is_open]
            if not len(genes):
                break
            inverse, gradient = np.linalg.inv(self._slopes(odds[..., genes], genes)[1]), counts - totals
            # Totals grow exponentially, so a step on their logs is the better one wherever it leads uphill.
            step = np.einsum("grs,sg->rg", inverse, totals * np.log((counts + 1e-300) / (totals + 1e-300)))
            step = np.where((step * gradient).sum(axis=0) > 0, step, np.einsum("grs,sg->rg", inverse, gradient))
            trial = self._meet_pooled_count(theta, self._multipliers[:, genes] + lengths[genes] * step, genes)
            better = trial[2] >= dual[genes] - 1e-9 * (1 + np.abs(dual[genes]))
            for state, values in zip((self._multipliers, odds, dual), trial, strict=True):
                state[..., genes[better]] = values[..., better]
            lengths[genes] = np.where(better, np.minimum(4 * lengths[genes], 1), lengths[genes] / 4)
        self._dual = dual
        return odds

    def derivatives(self, theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the split's term of the loss, and its gradient and Hessian in the flattened theta."""
        odds, precision = self.odds(theta), 1 / self.types.dispersion
        slopes, curvature = self._slopes(odds, np.arange(self.counts.shape[1]))
        response = np.linalg.inv(np.linalg.cholesky(curvature)) @ slopes.reshape(*curvature.shape[:2], theta.size)
        response = response.reshape(-1, theta.size)
        direct = np.einsum("lg,grsl,lm->rlsm", precision, slopes, np.eye(len(precision)), optimize=True)
        gradient = -np.einsum("rlg,lg->rl", odds, self.types.sums * precision)
        return self._dual.sum(), gradient.ravel(), response.T @ response - direct.reshape(theta.size, theta.size)

    def _meet_pooled_count(
        self, theta: np.ndarray, multipliers: np.ndarray, genes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Shift the multipliers together, and return them with the odds and the dual."""
        types, counts = self.types.seen(genes), self.counts[:, genes]
        log_q = np.where(counts[:, None] > 0, theta[..., None] + multipliers[:, None] * types.dispersion, -1e200)
        highest = log_q.max(axis=0)
        shares = np.exp(np.maximum(log_q - highest, -600)) * (counts[:, None] > 0)
        total = np.maximum(shares.sum(axis=0), 1)
        offsets = np.ascontiguousarray(np.where(counts.any(axis=0), highest + np.log(total), -1))
        shift, pooled = np.zeros(len(genes)), np.empty_like(types.sums)
        limits = self._limits.take(genes, axis=1)
        split_counts(counts.sum(axis=0), types.sums, types.dispersion, limits, offsets, shift, pooled, _TOLERANCE / 100)
        multipliers = multipliers + shift
        dual = (multipliers * counts).sum(axis=0) - (types.sums / types.dispersion * np.log1p(pooled)).sum(axis=0)
        return multipliers, shares * (pooled / total), dual

    def _slopes(self, odds: np.ndarray, genes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return dZ / d log q, genes x replicates x replicates x types, and the totals' slopes in the multipliers."""
        types, identity = self.types.seen(genes), np.eye(len(odds))
        odds = odds.transpose(2, 0, 1)
        slopes = (odds * types.sums.T[:, None])[:, :, None] * (odds[:, None] + identity[..., None])
        curvature = np.einsum("grsl,lg->grs", slopes, types.dispersion)
        # A replicate without a count of the gene has no multiplier to find.
        return slopes, curvature + identity * np.where(self.counts[:, genes].T > 0, 1e-100, 1.0)[:, None]
