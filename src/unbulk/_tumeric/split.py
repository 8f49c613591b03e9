"""Share each sample's expression between cancer and stroma."""

import numpy as np

from unbulk._core.jit import kernel


@kernel
def cancer_contributions(
    values: np.ndarray, shares: np.ndarray, folds: np.ndarray, cohorts: np.ndarray, moments: np.ndarray, signed: bool
) -> np.ndarray:
    """Give the cancer cells their mean and their part of each residual, for samples x genes.

    `shares` is samples x folds, and `moments` is cohorts x (the two means, then the two variances) x genes.
    The residual is shared in proportion to the parts' variances. Unless values are signed, it is shared as between
    two gamma variables, which is the same for a small residual and keeps both parts positive for a large one.
    """
    result = np.empty(values.shape)
    for sample in range(len(values)):
        own, row, out = moments[cohorts[sample]], values[sample], result[sample]
        mean_c, mean_s, variance_c, variance_s = own[0], own[1], own[2], own[3]
        for gene in range(len(row)):
            out[gene] = shares[sample, folds[gene]]
        for gene in range(len(row)):
            x, y = out[gene], row[gene]
            cancer, stroma = x * mean_c[gene], (1 - x) * mean_s[gene]
            if signed:
                a, b = x**2 * variance_c[gene], (1 - x) ** 2 * variance_s[gene]
                out[gene] = cancer + (y - cancer - stroma) * (a / (a + b) if a + b > 0 else x)
            else:
                out[gene] = _gamma_part(y, x, cancer, stroma, variance_c[gene], variance_s[gene])
    return result


@kernel
def _gamma_part(y: float, x: float, cancer: float, stroma: float, variance_c: float, variance_s: float) -> float:
    """Solve c + s = y for c = cancer / (1 - t a) and s = stroma / (1 - t b), where a and b are the gamma scales."""
    # Both scales are multiplied by cancer x stroma, which leaves the solution as it is.
    a, b = x**2 * variance_c * stroma, (1 - x) ** 2 * variance_s * cancer
    linear = (a - b) * y - (a * stroma + b * cancer)
    root = np.sqrt(max(linear**2 + 4 * (a - b) * b * cancer * y, 0.0))
    part = 2 * b * cancer * y / (root - linear) if linear < 0 else (linear + root) / (2 * (a - b))
    by_means = y * cancer / (cancer + stroma) if cancer + stroma != 0 else y * x
    return min(max(part, 0.0), y) if a > 0 and b > 0 else by_means
