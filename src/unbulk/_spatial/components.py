"""The main patterns of expression among one slide's spots."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg

from unbulk._core.subsets import spread_subset

if TYPE_CHECKING:
    from scipy import sparse

PCA_GENES = 1000
_MOST_SPOTS = 2000  # from which the axes are learned
_HALF_TRUSTED = 500.0  # the counts at which a spot's expression has half its weight
_OVERDISPERSED = 3e-3  # the share of the reads from which a gene's variance is twice Poisson's


def principal_components(spots: sparse.csr_matrix, n_components: int) -> np.ndarray:
    """Return the spots' scores on the components of their best expressed genes' Pearson residuals, weakest first."""
    totals = np.asarray(spots.sum(axis=0)).ravel()
    genes = np.argsort(-totals, kind="stable")[: min(PCA_GENES, np.count_nonzero(totals))]
    counts, mean = spots[:, genes].astype(np.float32), (totals[genes] / totals[genes].sum()).astype(np.float32)
    depth, scale = np.asarray(counts.sum(axis=1)), 1 / np.sqrt(mean * (1 + mean / _OVERDISPERSED))
    sample = spread_subset(len(depth), _MOST_SPOTS)
    residuals = (counts[sample].toarray() - depth[sample] * mean) / (depth[sample] + _HALF_TRUSTED) * scale
    top = max(len(mean) - n_components, 0), len(mean) - 1
    axes = scale[:, None] * linalg.eigh(residuals.T @ residuals, subset_by_index=top)[1]
    return (counts @ axes - depth * (mean @ axes)) / (depth + _HALF_TRUSTED)
