"""Cluster compositions by what they are rich in."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from unbulk._core.indicator import indicator
from unbulk._programs import constants as c
from unbulk._programs.factorise import halves

if TYPE_CHECKING:
    from scipy import sparse

_N_STARTS, _N_HALF_STARTS = 6, 2


def with_neighbours(values: np.ndarray, graph: sparse.csr_matrix) -> np.ndarray:
    """Blend each spot with its neighbourhood. NaN rows stay so."""
    known, filled = np.isfinite(values).all(axis=1), np.nan_to_num(values)
    return c.OWN_WEIGHT * values + (1 - c.OWN_WEIGHT) * (filled + graph @ filled) / (1 + graph @ known)[:, None]


def autocorrelation(centred: np.ndarray, graph: sparse.csr_matrix) -> float:
    """Return Moran's I over all columns together: about 0 where spots do not resemble their neighbours."""
    return float((centred * (graph @ centred)).sum() / (graph.getnnz(axis=1) @ (centred**2).sum(axis=1) + 1e-12))


def directions(standardised: np.ndarray, core: float) -> np.ndarray:
    """Keep what a composition is rich in, and forget by how much. Otherwise clusters are mostly steps of purity."""
    return standardised / np.sqrt((standardised**2).sum(axis=1, keepdims=True) + core**2)


def cluster(
    points: np.ndarray, units: np.ndarray, n: int | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, dict[int, float]]:
    """Return k-means' centres, largest first, their stability, and the least stability for each number tried."""
    splits, seed = halves(units, rng), int(rng.integers(2**31))
    most = min(c.MOST_NICHES, len(points) // c.FEWEST_A_NICHE)
    # One thread gives the same sums on any machine. Repeated points leave a cluster empty, and so unstable.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fits = {k: _k_means(points, k, splits, seed) for k in ([n] if n else range(2, most + 1))}
    weakest = {k: float(stability.min()) for k, (_, stability) in fits.items()}
    # Two clusters are stable along any gradient, so they compete only where a gap lies between them.
    # Among numbers that all leave some niche unstable, the largest would only add patients' own niches.
    needs = {2: c.CLEAR_JACCARD, 3: 0.0}
    rivals = {k: value for k, value in weakest.items() if value >= needs.get(k, c.LEAST_JACCARD)} or weakest
    enough = min(max(rivals.values()) - c.JACCARD_TOLERANCE, c.SOUND_JACCARD)
    chosen = max(k for k, value in rivals.items() if value >= enough)
    return *fits[chosen], weakest


def memberships(points: np.ndarray, centres: np.ndarray, variance: float) -> np.ndarray:
    """Give each point's probability of each cluster, with one variance for all."""
    return softmax(-cdist(points, centres, "sqeuclidean") / (2 * variance), axis=1)


def _k_means(points: np.ndarray, k: int, splits: list[np.ndarray], seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Cluster all points. A cluster's stability is its mean Jaccard index with its match, as learned from a half."""
    whole = KMeans(k, n_init=_N_STARTS, random_state=seed).fit(points)
    members, matches = indicator(whole.labels_, k), []
    sizes = members.getnnz(axis=1)
    for half in splits:
        rows = half if half.sum() >= k else ~half
        labels = KMeans(k, n_init=_N_HALF_STARTS, random_state=seed).fit(points[rows]).predict(points)
        shared = members @ np.eye(k)[labels]
        matches.append((shared / np.maximum(sizes[:, None] + shared.sum(axis=0) - shared, 1)).max(axis=1))
    order = np.argsort(-sizes, kind="stable")
    return whole.cluster_centers_[order], np.mean(matches, axis=0)[order]
