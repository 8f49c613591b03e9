"""The Poisson likelihood of sparse spots, with work in proportion to their non-zero counts.

`profiles` are genes x types here, so that one gene's values lie together.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from unbulk._core.jit import kernel

_MOST_STEPS = 60
_TOLERANCE = 1e-3  # of the log posterior that a further Newton step would gain


def expected(counts: sparse.csr_matrix, amounts: np.ndarray, profiles: np.ndarray) -> np.ndarray:
    """Return ``amounts @ profiles.T`` at the stored entries of `counts`."""
    return _expected(*_pattern(counts), np.ascontiguousarray(amounts), np.ascontiguousarray(profiles))


def with_values(counts: sparse.csr_matrix, values: np.ndarray) -> sparse.csr_matrix:
    """Put other values at the stored entries of `counts`."""
    return sparse.csr_matrix((values, counts.indices, counts.indptr), counts.shape)


def to_shares(amounts: np.ndarray) -> np.ndarray:
    """Scale each row to sum to 1."""
    return amounts / amounts.sum(axis=1, keepdims=True)


def fit_shares(
    counts: sparse.csr_matrix,
    profiles: np.ndarray,
    prior: np.ndarray,
    leaked: np.ndarray,
    start: np.ndarray,
    *,
    groups: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each spot's own shares, their variances, and whether Newton's method converged.

    Each profile sums to 1. `prior` holds Dirichlet pseudo-counts and `leaked` the shares of the spot's counts that
    came from elsewhere; like `start`, they are spots x types. With `groups`, types x groups, the variances are those
    of the groups' sums.
    """
    profiles = np.ascontiguousarray(profiles)
    own = 1.0 - leaked.sum(axis=1, keepdims=True)
    groups = np.eye(start.shape[1]) if groups is None else groups
    shares, variances = start.copy(), np.empty((len(start), groups.shape[1]))
    active, types = np.arange(len(start)), np.arange(start.shape[1])
    pattern = _pattern(counts)
    for _ in range(_MOST_STEPS):
        now, scale = shares[active], own[active]
        slope, curvature = _derivatives(*pattern, counts.data, active, scale * now + leaked[active], profiles)
        slope = scale * slope + prior[active] / now
        curvature *= scale[:, :, None] ** 2
        # Where a share is being pushed to zero, that push is the better guide to its curvature (a primal-dual step).
        push = (slope * now).sum(axis=1, keepdims=True) - slope
        curvature[:, types, types] += prior[active] / now**2 + np.maximum(push, 0.0) / now
        covariance = np.linalg.inv(curvature)
        along_sum = covariance.sum(axis=2)
        covariance -= along_sum[:, :, None] * along_sum[:, None, :] / along_sum.sum(axis=1)[:, None, None]
        step = -np.einsum("skl,sl->sk", covariance, push)
        variances[active] = np.maximum((covariance @ groups * groups).sum(axis=1), 0.0)
        moved = np.maximum(now + step, 0.1 * now)
        shares[active] = to_shares(moved)
        active = active[-(step * push).sum(axis=1) > _TOLERANCE]
        if not len(active):
            break
    return shares, variances, ~np.isin(np.arange(len(start)), active)


def _pattern(counts: sparse.csr_matrix) -> tuple[np.ndarray, np.ndarray]:
    return counts.indptr.astype(np.int64), counts.indices.astype(np.int32, copy=False)


@kernel
def _expected(starts: np.ndarray, genes: np.ndarray, amounts: np.ndarray, profiles: np.ndarray) -> np.ndarray:
    means = np.empty(len(genes))
    for spot in range(len(amounts)):
        for entry in range(starts[spot], starts[spot + 1]):
            profile, mean = profiles[genes[entry]], 0.0
            for part in range(len(profile)):
                mean += amounts[spot, part] * profile[part]
            means[entry] = mean
    return means


@kernel
def _derivatives(
    starts: np.ndarray,
    genes: np.ndarray,
    counts: np.ndarray,
    spots: np.ndarray,
    shares: np.ndarray,
    profiles: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradient and the negative Hessian of the sum of count x log(mean), for the listed spots."""
    n_types = profiles.shape[1]
    slope, curvature = np.zeros((len(spots), n_types)), np.zeros((len(spots), n_types, n_types))
    for row in range(len(spots)):
        first, size = starts[spots[row]], starts[spots[row] + 1] - starts[spots[row]]
        if size == 0:
            continue
        scaled = np.empty((size, n_types))
        for entry in range(size):
            profile, mean = profiles[genes[first + entry]], 0.0
            for part in range(n_types):
                mean += shares[row, part] * profile[part]
            root = np.sqrt(counts[first + entry])
            for part in range(n_types):
                scaled[entry, part] = root / mean * profile[part]
                slope[row, part] += root * scaled[entry, part]
        np.dot(scaled.T, scaled, curvature[row])
    return slope, curvature
