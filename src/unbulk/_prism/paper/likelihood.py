"""Fit the published likelihood to one sample, or to replicates, by Newton's method on each type's amount v = w G."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol

import numpy as np
from scipy.optimize import nnls

from unbulk._prism.paper.kernels import largest_log_q, split_counts, split_derivatives

if TYPE_CHECKING:
    from typing import Self

_MAX_STEPS = 200
_TOLERANCE = 1e-6  # of a step, as a share of the sample
_SPLIT_TOLERANCE = 1e-6  # of the parts' sum, relative to the count
_MOST_SHRINKAGE = 0.02  # an amount keeps this much of itself in one step, so that it stays positive
_SMALLEST_SHARE = 1e-9


@dataclass(frozen=True)
class Types:
    """What the likelihood needs of the reference."""

    sums: np.ndarray  # S, types x genes, positive
    scale: np.ndarray  # R
    dispersion: np.ndarray  # 1 / T, types x genes
    size: np.ndarray  # the sum of S / R over all genes of the fit
    weight: np.ndarray  # the sum of T S over all genes of the fit

    @classmethod
    def of(cls, sums: np.ndarray, scale: np.ndarray, dispersion: np.ndarray) -> Self:
        """Prepare a fit on these genes."""
        sums, dispersion = np.ascontiguousarray(sums), np.ascontiguousarray(dispersion)
        return cls(sums, scale, dispersion, sums.sum(axis=1) / scale, (sums / dispersion).sum(axis=1))

    def seen(self, genes: np.ndarray) -> Self:
        """Keep the genes that have counts; the others enter the likelihood through `size` and `weight` alone."""
        return replace(self, sums=self.sums.take(genes, axis=1), dispersion=self.dispersion.take(genes, axis=1))

    def deepened(self, factors: np.ndarray) -> Self:
        """Count each type's cells several times over, which keeps its profile and makes it harder to move."""
        return replace(
            self, sums=self.sums * factors[:, None], scale=self.scale * factors, weight=self.weight * factors
        )

    def theta(self, amounts: np.ndarray) -> np.ndarray:
        """Return log(v / (R + the sum of v over replicates)) for replicates x types amounts."""
        return np.log(amounts / (self.scale + amounts.sum(axis=0)))


class Splitter(Protocol):
    """The E step for the replicates x genes `counts` of one specimen."""

    types: Types
    counts: np.ndarray

    def odds(self, theta: np.ndarray) -> np.ndarray:
        """Return Z / S, replicates x types x genes."""

    def derivatives(self, theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the split's term of the loss, and its gradient and Hessian in the flattened theta."""


class SampleSplitter:
    """The E step for a sample without replicates; each call starts where the last one ended."""

    def __init__(self, types: Types, counts: np.ndarray) -> None:
        self.types, self.counts = types, counts
        self._precision = 1 / types.dispersion
        self._limits = largest_log_q(counts[0], types.sums)
        self._multipliers = np.zeros(counts.shape[1])
        self._offsets, self._odds = np.empty((2, *types.sums.shape))

    def odds(self, theta: np.ndarray) -> np.ndarray:
        """Return Z / S, 1 x types x genes."""
        sums, dispersion = self.types.sums, self.types.dispersion
        self._offsets[:] = theta.T
        split_counts(
            self.counts[0],
            sums,
            dispersion,
            self._limits,
            self._offsets,
            self._multipliers,
            self._odds,
            _SPLIT_TOLERANCE,
        )
        return self._odds[None]

    def derivatives(self, theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the split's term of the loss, and its gradient and Hessian in theta."""
        sums, dispersion, odds = self.types.sums, self.types.dispersion, self.odds(theta)[0]
        return split_derivatives(self.counts[0], sums, dispersion, self._precision, self._multipliers, odds)


def fit_amounts(splitter: Splitter) -> tuple[np.ndarray, bool]:
    """Return the replicates x types amounts of greatest likelihood, and whether the search converged."""
    types = splitter.types
    amounts = np.array([_first_guess(types, counts) for counts in splitter.counts])
    loss, gradient, hessian = _loss(splitter, amounts)
    for _ in range(_MAX_STEPS):
        shares = amounts / amounts.sum(axis=1, keepdims=True)
        step = _newton_step(gradient, hessian, np.maximum(_MOST_SHRINKAGE, _SMALLEST_SHARE / shares).ravel() - 1)
        size, descent = np.abs(step * shares.ravel()).max(), gradient @ step
        if size < _TOLERANCE:
            return amounts * (1 + step.reshape(amounts.shape)), True
        length = min(1.0, 0.5 / size)
        while True:
            trial = amounts * (1 + length * step.reshape(amounts.shape))
            result = _loss(splitter, trial)
            # The last term allows for rounding in a long sum.
            if result[0] <= loss + 1e-4 * length * descent + 1e-11 * np.sum(
                types.weight * amounts / (types.scale + amounts)
            ):
                break
            length /= 3
            if not length * size > _TOLERANCE / 100:
                return amounts, False
        amounts, (loss, gradient, hessian) = trial, result
    return amounts, False


def _first_guess(types: Types, counts: np.ndarray) -> np.ndarray:
    """Take a few EM steps with the reference held fixed."""
    profiles = types.sums / types.scale[:, None]
    amounts = counts.sum() / len(types.size) / types.size
    for _ in range(10):
        amounts *= profiles @ (counts / (amounts @ profiles)) / types.size
    return np.maximum(amounts, 1e-3 * amounts.sum())


def _loss(splitter: Splitter, amounts: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """Return half the joint deviance, with its gradient and Hessian in the amounts' relative changes."""
    types, (n_replicates, n_types) = splitter.types, amounts.shape
    theta = types.theta(amounts)
    loss, gradient, hessian = splitter.derivatives(theta)
    same_type = np.tile(np.eye(n_types), (n_replicates, n_replicates))
    weights, odds, p = np.tile(types.weight, n_replicates), (amounts / types.scale).ravel(), np.exp(theta).ravel()
    loss += types.weight @ np.log1p(amounts.sum(axis=0) / types.scale)
    gradient = gradient + weights * odds
    hessian = hessian + np.diag(weights * odds) + same_type * np.outer(weights * odds, odds)
    jacobian = np.eye(len(p)) - same_type * p
    curvature = same_type * np.outer(p * (same_type @ gradient), p) - np.diag(gradient)
    return loss, gradient @ jacobian, jacobian.T @ hessian @ jacobian + curvature


def _newton_step(gradient: np.ndarray, hessian: np.ndarray, lowest: np.ndarray) -> np.ndarray:
    """Minimise the quadratic model above a bound, with its curvature made positive."""
    units = np.sqrt(np.abs(np.diag(hessian)) + 1e-3 * np.abs(gradient) + 1e-300)
    # A type that rests on its bound must not bend the others' step.
    free = (gradient <= 0) | (lowest < -0.5)
    hessian = np.where(np.outer(free, free) | np.eye(len(free), dtype=bool), hessian, 0.0)
    values, vectors = np.linalg.eigh(hessian / np.outer(units, units))
    roots = np.sqrt(np.maximum(np.abs(values), 1e-10))
    factor = roots[:, None] * vectors.T
    target = -(vectors.T @ (gradient / units)) / roots - factor @ (lowest * units)
    return lowest + nnls(factor, target, maxiter=100 * len(target))[0] / units
