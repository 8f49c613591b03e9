"""How specific a gene is to one cell type, and the PRISM paper's checks of that."""

from __future__ import annotations

import numpy as np
from scipy import stats

_NEIGHBOURS = 20  # on each side, in order of expression


def tau(profiles: np.ndarray) -> np.ndarray:
    """Return Yanai's index of genes x types: 0 if all types express a gene alike, 1 if only one does."""
    with np.errstate(invalid="ignore"):
        return (1 - profiles / profiles.max(axis=1, keepdims=True)).sum(axis=1) / (profiles.shape[1] - 1)


def comparable_genes(levels: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """List the other genes that lie nearest in expression to the chosen ones. A level of NaN is never listed."""
    others = np.setdiff1d(np.flatnonzero(np.isfinite(levels)), chosen)
    others = others[np.argsort(levels[others], kind="stable")]
    near = np.searchsorted(levels[others], levels[chosen])[:, None] + np.arange(-_NEIGHBOURS, _NEIGHBOURS)
    return others[np.unique(near[(near >= 0) & (near < len(others))])]


def exceeds(values: np.ndarray, others: np.ndarray) -> float:
    """Return the one-sided rank-sum p-value that the values are the larger; NaN if either side has none."""
    values, others = values[np.isfinite(values)], others[np.isfinite(others)]
    return stats.mannwhitneyu(values, others, alternative="greater").pvalue if len(values) and len(others) else np.nan
