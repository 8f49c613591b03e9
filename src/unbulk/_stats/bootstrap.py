"""Bootstrap draws as one matrix of counts, their intervals, and tests between groups."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special

from unbulk._core.arguments import require_probability
from unbulk._stats.ttest import critical_value, two_sided

_MOST_BAGS = 500
_FEWEST_DRAWS = 20


@dataclass(frozen=True)
class Resampling:
    """Which bag each sample is in, and how often each draw takes each bag (bags x draws).

    A bag is a patient, or in a large cohort a random set of patients, so that a draw's cost has a ceiling.
    """

    bags: np.ndarray
    counts: np.ndarray
    n_patients: int

    @classmethod
    def draw(cls, patients: np.ndarray, n_bootstraps: int, rng: np.random.Generator) -> Resampling:
        """Resample the patients, given as a code for each sample."""
        distinct, codes = np.unique(patients, return_inverse=True)
        n_bags = min(len(distinct), _MOST_BAGS)
        chosen = rng.integers(n_bags, size=(n_bootstraps, n_bags)) * n_bootstraps + np.arange(n_bootstraps)[:, None]
        counts = np.bincount(chosen.ravel(), minlength=n_bags * n_bootstraps).reshape(n_bags, n_bootstraps)
        return cls((rng.permutation(len(distinct)) % n_bags)[codes], counts.astype(np.uint8), len(distinct))

    @cached_property
    def multiplier(self) -> np.ndarray:
        """The counts in single precision, made where they are first needed, so that only bytes travel to a cluster."""
        return self.counts.astype(np.float32)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Sum a samples x columns array over each draw, into columns x draws."""
        n_samples = len(self.bags)
        members = sparse.csr_array((np.ones(n_samples, values.dtype), (self.bags, np.arange(n_samples))))
        return (members @ values).T @ (self.multiplier if values.dtype == np.float32 else self.counts.astype(float))


def require_bootstrap_settings(n_bootstraps: int, level: float) -> None:
    """Refuse too few draws, or a level that is not a probability."""
    if not isinstance(n_bootstraps, int | np.integer) or (n_bootstraps != 0 and n_bootstraps < _FEWEST_DRAWS):
        raise ValueError(f"`n_bootstraps` must be 0 or a whole number from {_FEWEST_DRAWS} up, not {n_bootstraps!r}.")
    require_probability(level)


def interval(draws: np.ndarray, level: float, n_patients: int, n_parameters: int) -> tuple[np.ndarray, np.ndarray]:
    """Return percentile bounds over the last axis, which is sorted in place.

    Draws from few patients spread too little, so the percentiles move outwards as Student's t does.
    """
    n_draws, df = draws.shape[-1], n_patients - n_parameters
    if n_draws == 0 or df < 1:
        return np.full(draws.shape[:-1], np.nan), np.full(draws.shape[:-1], np.nan)
    tail = special.ndtr(-np.sqrt(n_patients / df) * critical_value(level, df))
    rank = int(tail * n_draws)
    draws.sort(axis=-1)
    return draws[..., rank].copy(), draws[..., n_draws - 1 - rank].copy()


def spread(draws: np.ndarray) -> np.ndarray:
    """Return the standard deviation over the last axis; NaN without draws."""
    if draws.shape[-1] == 0:
        return np.full(draws.shape[:-1], np.nan)
    centred = draws - draws.mean(axis=-1, keepdims=True)
    return np.sqrt(np.vecdot(centred, centred) / (draws.shape[-1] - 1))


def mean_and_draws(sums: np.ndarray, weights: np.ndarray, draws: Resampling) -> tuple[np.ndarray, np.ndarray]:
    """Divide the column totals of samples x columns `sums` by those of `weights`, in the cohort and in each draw."""
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = sums.sum(axis=0, dtype=np.float64) / weights.sum(axis=0, dtype=np.float64)
        drawn = draws.sums(sums.astype(np.float32)) / draws.sums(weights.astype(np.float32))
    return mean, np.where(np.isnan(drawn), mean[:, None].astype(np.float32), drawn)


def compare(scores: np.ndarray, sds: np.ndarray, n_patients: np.ndarray, level: float) -> dict[str, np.ndarray]:
    """Test the first of groups x items `scores` against the mean of the others, weighted by their sizes.

    The draws of a score at 0 or 1 hardly vary, which fools Welch's test. So the test is also made as if all groups had
    the largest of their variances, and the larger p-value stands.
    """
    n = np.asarray(n_patients, float)[:, None]
    weights, df = np.vstack([[1.0], -n[1:] / n[1:].sum()]), np.maximum(n - 2, 1)
    difference, variances = (weights * scores).sum(axis=0), sds**2 * n / df
    with np.errstate(invalid="ignore", divide="ignore"):
        own = (weights**2 * variances).sum(axis=0)
        own_df = np.where(own > 0, own**2 / ((weights**2 * variances) ** 2 / df).sum(axis=0), df.sum())
        tests = [(np.sqrt(own), own_df), (np.sqrt((variances * n).max(axis=0) * (weights**2 / n).sum()), df.sum())]
        pvalue = np.maximum(*(two_sided(difference / sd, df) for sd, df in tests))
    reach = np.maximum(*(critical_value(level, df) * sd for sd, df in tests))
    return {"difference": difference, "lower": difference - reach, "upper": difference + reach, "pvalue": pvalue}
