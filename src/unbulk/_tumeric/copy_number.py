"""How a gene's expression follows its copy number. Arrays are genes x samples."""

import numpy as np
from scipy import special, stats

UNKNOWN = np.iinfo(np.int8).min
DRIVEN_PVALUE = 1e-6


def altered_pvalues(values: np.ndarray, use: np.ndarray, calls: np.ndarray) -> np.ndarray:
    """Compare diploid with other samples by the two-sided Mann-Whitney test; NaN where either kind is absent.

    The tail is that of a symmetric beta with the statistic's variance and kurtosis. By the normal's, seven amplified
    tumours could never reach `DRIVEN_PVALUE`, however high their expression. Ties make it cautious.
    """
    known = use & (calls != UNKNOWN)
    altered = known & (calls != 0)
    n, n_altered = known.sum(axis=1), altered.sum(axis=1)
    # Unknown values rank last, which leaves the others' ranks as they are.
    ranks = (stats.rankdata(np.where(known, values, np.inf), axis=1) - (n[:, None] + 1) / 2) * known
    with np.errstate(invalid="ignore", divide="ignore"):
        n_pairs = np.where(n_altered % n, n_altered * (n - n_altered), np.nan)
        kurtosis = -1.2 * (1 / n_pairs - 1 / (n * (n + 1.0))) * n
        shape = -3 / kurtosis - 1.5
        width = np.sqrt(n_pairs * (n + 1) / 3 * (2 * shape + 1))
    position = np.maximum(0.5 - (np.abs(np.vecdot(ranks, altered)) - 0.5) / width, 0)
    return np.minimum(2 * special.betainc(shape, shape, position), 1)


def correlations(values: np.ndarray, use: np.ndarray, calls: np.ndarray) -> np.ndarray:
    """Return Pearson's r between each gene's values and its calls; NaN where either is constant."""
    known = use & (calls != UNKNOWN)
    with np.errstate(invalid="ignore", divide="ignore"):
        a, b = (
            (side - (np.vecdot(side, known) / known.sum(axis=1))[:, None]) * known for side in (values, 1.0 * calls)
        )
        return np.vecdot(a, b) / np.sqrt(np.vecdot(a, a) * np.vecdot(b, b))
