"""Estimate the scaled Poisson model's dispersion, 1 / T, for each type and gene."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from unbulk._prism.reference import pearson_sum

if TYPE_CHECKING:
    from unbulk._prism.reference import Reference

_FLOOR = 0.1
_PRIOR_FREEDOM = 10.0  # the weight of the trend across genes, in observations
_GENES_PER_BIN = 200


def estimate_dispersion(reference: Reference) -> np.ndarray:
    """Return types x genes moment estimates, shrunk towards their trend with expression.

    Between summed profiles, the estimate shows how unlike a type's states are and not how its cells vary, and the most
    varied type would take every misfit. So those types share each gene's geometric mean.

    A type with one observation takes the trend of the others. If all have one, the counts are taken as Poisson.
    """
    counts, squares, scale, n_observations = (
        reference.by_type(values)
        for values in (reference.counts, reference.squares, reference.scale, reference.n_observations)
    )
    raw = pearson_sum(counts, squares, scale) / np.maximum(n_observations - 1, 1)[:, None]
    # A gene seen in few observations says little about its spread, however many there are.
    freedom = np.minimum((n_observations - 1)[:, None], counts)
    known = freedom > 0
    if not known.any():
        return np.ones_like(counts)
    level = np.log((counts + 0.5) / n_observations[:, None])
    trend = _trend(level, level[known], raw[known])
    for index in np.flatnonzero(known.any(axis=1)):
        seen = known[index]
        trend[index] = _trend(level[index], level[index, seen], raw[index, seen])
    dispersion = np.maximum((freedom * raw + _PRIOR_FREEDOM * trend) / (freedom + _PRIOR_FREEDOM), _FLOOR)
    summed = ~(reference.by_type(reference.n_cells) <= n_observations)
    if summed.any():
        dispersion[summed] = np.exp(np.log(dispersion[summed]).mean(axis=0))
    return dispersion


def _trend(at: np.ndarray, level: np.ndarray, dispersion: np.ndarray) -> np.ndarray:
    """Interpolate the mean dispersion of genes of like expression, on the log scale."""
    edges = np.quantile(level, np.linspace(0, 1, 2 + len(level) // _GENES_PER_BIN)[1:-1])
    bins = np.unique(np.searchsorted(edges, level), return_inverse=True)[1]
    sizes = np.bincount(bins)
    means = np.maximum(np.bincount(bins, dispersion) / sizes, _FLOOR)
    return np.exp(np.interp(at, np.bincount(bins, level) / sizes, np.log(means)))
