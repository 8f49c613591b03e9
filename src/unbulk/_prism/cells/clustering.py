"""Agglomerative clustering under PRISM's scaled Poisson model, cut at the least BIC."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from unbulk._core.indicator import indicator
from unbulk._prism.cells.pools import pool_cells

MOST_POOLS = 500
_MOST_REASSIGNMENTS = 10
_PRIOR_READS = 1.0  # keeps a gene that a cluster has not shown from ruling a cell out


@dataclass(frozen=True)
class Clustering:
    """Each cell's cluster, largest first, and the BIC of the tree's cuts into 1, 2, ... clusters."""

    labels: np.ndarray
    bic: np.ndarray


def cluster_cells(
    counts: sparse.csr_array, scale: np.ndarray, *, n_clusters: int | None, rng: np.random.Generator
) -> Clustering:
    """Pool the cells, merge the pools into a tree, cut it, and move each cell to its most likely cluster."""
    n_cells, n_genes = counts.shape
    n_pools = min(MOST_POOLS, max(n_cells // 10, min(n_cells // 2, 50), 2 * (n_clusters or 0)), n_cells - 1)
    pools = pool_cells(counts, scale, n_pools, rng)
    sums, sizes = _summed(counts, scale, pools)
    precision = _precision(counts, scale, pools, sums, sizes)
    pairs, costs = agglomerate(sums * precision, sizes)
    deviance = np.concatenate([np.cumsum(costs)[::-1], [0.0]])
    bic = deviance + np.arange(1, len(deviance) + 1) * n_genes * np.log(n_cells)
    labels = cut(pairs, min(n_clusters or int(np.argmin(bic)) + 1, len(sizes)))[pools]
    labels = _reassign(counts, scale, labels, precision)
    by_size = np.argsort(-np.bincount(labels), kind="stable")
    return Clustering(np.argsort(by_size)[labels], bic)


def agglomerate(sums: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Merge, again and again, the two rows whose pooling adds the least Poisson deviance.

    Returns each merge's two rows, of which the first stands for both from then on, and the deviance that it adds.
    """
    sums, sizes = sums.astype(float), sizes.astype(float)
    n_rows = len(sizes)
    fits = _log_likelihood(sums, sizes)

    def added_deviance(row: int, others: np.ndarray) -> np.ndarray:
        return 2 * (fits[row] + fits[others] - _log_likelihood(sums[others] + sums[row], sizes[others] + sizes[row]))

    table = np.full((n_rows, n_rows), np.inf)
    for row in range(1, n_rows):
        table[row, :row] = table[:row, row] = added_deviance(row, np.arange(row))
    pairs, costs = np.empty((n_rows - 1, 2), int), np.empty(n_rows - 1)
    for step in range(n_rows - 1):
        kept, gone = pairs[step] = divmod(int(np.argmin(table)), n_rows)
        costs[step] = table[kept, gone]
        sums[kept] += sums[gone]
        sizes[kept] += sizes[gone]
        fits[kept] += fits[gone] - costs[step] / 2
        table[gone] = table[:, gone] = np.inf
        others = np.flatnonzero(np.isfinite(table[kept]))
        table[kept, others] = table[others, kept] = added_deviance(kept, others)
    return pairs, costs


def cut(pairs: np.ndarray, n_clusters: int) -> np.ndarray:
    """Label the tree's leaves after all but its last ``n_clusters - 1`` merges."""
    labels = np.arange(len(pairs) + 1)
    for kept, gone in pairs[: len(labels) - n_clusters]:
        labels[labels == gone] = kept
    return np.unique(labels, return_inverse=True)[1]


def _log_likelihood(sums: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each row's Poisson log-likelihood at its own profile, less the terms that no merge changes."""
    return np.vecdot(sums, np.log(np.maximum(sums, 1e-300))) - sums.sum(axis=1) * np.log(sizes)


def _summed(counts: sparse.csr_array, scale: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    members = indicator(labels, labels.max() + 1)
    return (members @ counts).toarray(), members @ scale


def _precision(
    counts: sparse.csr_array, scale: np.ndarray, pools: np.ndarray, sums: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """Estimate each gene's T: its mean over its variance within pools, and at most the Poisson's 1."""
    members = indicator(pools, len(sizes))
    squares = (members.multiply(1 / scale).tocsr() @ counts.power(2)).toarray()
    scatter = (squares - sums**2 / sizes[:, None]).sum(axis=0)
    expected = (np.bincount(pools) - 1) @ (sums / sizes[:, None])
    return np.divide(expected, scatter, out=np.ones(len(scatter)), where=scatter > expected)


def _reassign(counts: sparse.csr_array, scale: np.ndarray, labels: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Mend the pools' rough borders, without emptying a cluster."""
    for _ in range(_MOST_REASSIGNMENTS):
        sums, sizes = _summed(counts, scale, labels)
        overall = sums.sum(axis=0) / sizes.sum()
        prior_size = _PRIOR_READS * np.mean(scale)
        profiles = (sums + prior_size * overall) / (sizes + prior_size)[:, None]
        fits = counts @ (precision * np.log(profiles)).T - np.outer(scale, profiles @ precision)
        moved = np.argmax(fits + np.log(np.bincount(labels)), axis=1)
        if np.array_equal(moved, labels) or len(np.unique(moved)) < len(sizes):
            break
        labels = moved
    return labels
