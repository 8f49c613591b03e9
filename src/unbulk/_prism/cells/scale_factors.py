"""PRISM's scale factors for pure samples: a trimmed fit of one common profile."""

import numpy as np
from scipy.special import xlogy

_MOST_ROUNDS = 50
_TOLERANCE = 1e-3
_LEAST_MEDIAN_COUNT = 3
_CHI2_MEDIAN = 0.455
_PRIOR_SAMPLES = 10  # how many samples' worth of weight the dispersion's trend has against one gene's own


def trimmed_scales(counts: np.ndarray, alpha: float) -> np.ndarray:
    """Fit each sample's scale on the share `alpha` of genes that stray least from the common profile.

    Every gene must have reads in some sample.
    """
    totals = np.maximum(counts.sum(axis=1), 0.5)
    profile = counts.sum(axis=0) / counts.sum()
    # Trimming tiny counts would keep just their mode, so such a sample is scaled by its total.
    shallow = np.median(counts, axis=1) < _LEAST_MEDIAN_COUNT
    scales = np.where(shallow, totals, np.median(counts / profile, axis=1))
    saturated = xlogy(counts, counts) - counts
    last = max(round(alpha * counts.shape[1]), 1) - 1
    for _ in range(0 if shallow.all() else _MOST_ROUNDS):
        # A profile from the kept genes alone would lock in the first guess.
        typical = np.median(counts[~shallow] / scales[~shallow, None], axis=0)
        profile = np.where(typical > 0, typical, profile)
        deviance = 2 * (saturated + np.outer(scales, profile) - counts * np.add.outer(np.log(scales), np.log(profile)))
        precision = _precision(deviance[~shallow], profile)
        misfit = deviance * precision
        kept = misfit <= np.partition(misfit, last, axis=1)[:, [last]]
        observed = (counts * kept) @ precision
        refitted = np.where(
            shallow | (observed == 0), totals / profile.sum(), observed / (kept @ (precision * profile))
        )
        change, scales = np.std(np.log(refitted / scales)), refitted
        if change < _TOLERANCE:
            break
    return scales


def _precision(deviance: np.ndarray, profile: np.ndarray) -> np.ndarray:
    """Estimate each gene's T from its median deviance, shrunk towards a dispersion that grows with the mean."""
    n_samples = len(deviance)
    own = np.maximum(np.median(deviance, axis=0) / _CHI2_MEDIAN, 1)
    trend = 1 + profile * np.median((own - 1) / profile)
    return (n_samples + _PRIOR_SAMPLES) / (n_samples * own + _PRIOR_SAMPLES * trend)
