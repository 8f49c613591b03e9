"""Fit the scaled Poisson model to one specimen: each state's amount v = w G in each replicate, and its own profiles.

A state's profile X is known from the reference's sum S over a scale R, so it is uncertain by X / (T R). With that
integrated out, a gene's count has the mean sum(X v) and the variance sum(X v (1 + v / R) / T), and replicates covary.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.optimize import nnls

if TYPE_CHECKING:
    from typing import Self

_FREEDOM = 4.0  # of the gamma prior on a sample's own factor of each gene's T, which makes the errors Student's t
_FIRST_STEPS = 5  # of plain EM, for a start
_MAX_STEPS = 200
_TOLERANCE = 1e-4  # of a step, as a share of the sample
_SMALLEST_SHARE = 1e-9  # an absent state keeps this, and so keeps a profile
_RIDGE = 1e-5  # above the rounding of single precision, so that identical states can be solved for


@dataclass(frozen=True)
class States:
    """What the likelihood needs of the reference. Rows are the states."""

    profiles: np.ndarray  # X = S / R, states x genes, positive
    variances: np.ndarray  # X / T
    scale: np.ndarray  # R
    membership: np.ndarray  # types x states, 0 or 1

    def on_genes(self, genes: np.ndarray) -> Self:
        """Keep some genes."""
        return type(self)(self.profiles.take(genes, 1), self.variances.take(genes, 1), self.scale, self.membership)


def fit_amounts(states: States, counts: np.ndarray) -> tuple[np.ndarray, float, bool]:
    """Return replicates x states amounts, the specimen's factor on all dispersions, and whether the search converged.

    Each step of Fisher scoring is a non-negative least-squares problem, on the states that are in or want to come in.
    """
    counts, sizes = counts.astype(np.float32), states.profiles.sum(axis=1)
    totals = counts.sum(axis=1, keepdims=True)
    amounts = totals / sizes * ((1 / states.membership.sum(axis=1)) @ states.membership) / len(states.membership)
    for _ in range(_FIRST_STEPS):
        amounts *= (counts / (amounts @ states.profiles)) @ states.profiles.T / sizes
    spread, length, last = np.nan, 1.0, np.zeros_like(amounts)
    for _ in range(_MAX_STEPS):
        mean = amounts @ states.profiles
        weights, spread = _weights(counts, mean, _covariance(states, amounts), spread)
        score = (weights * (counts - mean)).sum(axis=1) @ states.profiles.T
        step = _scoring_step(states.profiles, weights, score, amounts)
        moved = step * sizes / totals
        if converged := bool(np.abs(moved).max() < _TOLERANCE):
            break
        # The weights follow the amounts, so steps can swing to and fro, or creep: take the secant's length.
        if last.any():
            length = float(np.clip(length / max(1 - (moved * last).sum() / (last * last).sum(), 0.3), 0.05, 3))
        amounts, last = np.maximum(amounts + length * step, 0), moved
    return np.maximum(amounts, _SMALLEST_SHARE * totals / sizes).astype(float), spread, converged


def expected_parts(states: States, counts: np.ndarray, amounts: np.ndarray, spread: float) -> np.ndarray:
    """Return X v, replicates x types x genes, with the specimen's own profiles X.

    Only the misfit that the reference's own dispersions explain moves X: the rest is mostly the platform's.
    """
    amounts = amounts.astype(np.float32)
    by_type = amounts[:, None] * states.membership
    parts = by_type @ states.profiles
    residuals = (_inverse(_covariance(states, amounts)) * (counts - parts.sum(axis=1))).sum(axis=1) / max(spread, 1)
    change = sum(
        (by_type * other) @ states.variances * residual
        for other, residual in zip(_leverage(states, amounts), residuals.astype(np.float32), strict=True)
    )
    change = change / parts
    # The linear estimate of a profile that falls can pass zero; this one agrees with it to first order.
    return parts * np.where(change > 0, 1 + change, 1 / (1 + np.abs(change)))


def _leverage(states: States, amounts: np.ndarray) -> np.ndarray:
    """Return v / R. A state counts as at least as deep as the specimen, or the shallowest takes every misfit."""
    return amounts / np.maximum(states.scale, amounts.sum())


def _covariance(states: States, amounts: np.ndarray) -> np.ndarray:
    """Return replicates x replicates x genes."""
    n = len(amounts)
    factors = amounts[:, None] * (_leverage(states, amounts) + np.eye(n, dtype=np.float32)[..., None])
    return (factors.reshape(n * n, -1) @ states.variances).reshape(n, n, -1)


def _inverse(covariance: np.ndarray) -> np.ndarray:
    if len(covariance) == 1:
        return 1 / covariance
    return np.linalg.inv(covariance.T + _RIDGE * np.eye(len(covariance)) * covariance.T).T.astype(np.float32)


def _weights(counts: np.ndarray, mean: np.ndarray, covariance: np.ndarray, spread: float) -> tuple[np.ndarray, float]:
    """Return each gene's precision in this specimen, and the factor `spread` on all its dispersions, one EM step on."""
    n = len(counts)
    deviance = 2 * np.maximum(counts * np.log(np.maximum(counts / mean, 1e-20)) - counts + mean, 0)
    residuals = np.copysign(np.sqrt(deviance * mean), counts - mean)
    if np.isnan(spread):
        spread = float(np.median(residuals**2 / covariance[range(n), range(n)])) + 1e-6
    # However well the rest agrees, a count keeps its counting noise.
    precision = _inverse(spread * covariance + np.eye(n, dtype=np.float32)[..., None] * mean)
    distance = ((precision * residuals).sum(axis=1) * residuals).sum(axis=0)
    factors = (_FREEDOM + n) / (_FREEDOM + distance)
    return precision * factors, max(spread * float(factors @ distance / factors.sum()) / n, 1e-6)


def _scoring_step(profiles: np.ndarray, weights: np.ndarray, score: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    free = np.flatnonzero(((amounts > 0) | (score > 0)).any(axis=0))
    rows = profiles[free]
    information = np.block([[(rows * weight) @ rows.T for weight in row] for row in weights]).astype(float)
    units = np.sqrt(np.diag(information))
    root = np.linalg.cholesky(information / np.outer(units, units) + _RIDGE * np.eye(len(units))).T
    now = amounts[:, free].ravel() * units
    target = root @ now + np.linalg.solve(root.T, score[:, free].ravel() / units)
    step = np.zeros_like(amounts)
    step[:, free] = ((nnls(root, target, maxiter=100 * len(now))[0] - now) / units).reshape(len(amounts), -1)
    return step
