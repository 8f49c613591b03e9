"""Bootstrap draws as one matrix of counts, their intervals, and tests between groups."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special

from unbulk._stats.ttest import critical_value, two_sided

_MOST_BAGS = 500
_FEWEST_DRAWS = 20
# The whole cohort's variance also holds real differences, so it raises that of the groups by this factor at most.
_MOST_RAISED = 4.0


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
    if not 0 < level < 1:
        raise ValueError(f"`level` must lie between 0 and 1, such as 0.95, not {level!r}.")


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


def compare(
    estimates: np.ndarray,
    sds: np.ndarray,
    leverages: np.ndarray,
    n_patients: np.ndarray,
    *,
    n_draws: int,
    level: float,
    extrapolated: bool,
    bounded: bool = False,
    cohort_unit: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """Test the first group against the mean of the others, weighted by their sizes. Arrays are groups x items.

    A small group that happens to lack a skewed gene's high values has a low mean and a low SD, which fools a test on
    the groups' own SDs. So the test is also made with the variance that all groups give if they are alike, scaled by
    each one's leverage, and the larger p-value stands. `extrapolated` estimates are ends of a regression.
    The draws of a `bounded` estimate hardly vary at a bound, so the groups' largest variance is the one that is pooled.
    Weights that follow a group's own fit can leave every group with too small an SD, so `cohort_unit`, the variance
    over the leverage in one fit of all samples, is a floor under the pooled one.
    """
    n = np.asarray(n_patients, float)[:, None]
    weights = np.vstack([[1.0], -n[1:] / n[1:].sum()])
    df = np.maximum(n - 2, 1)
    # A line's end hangs on the samples of extreme purity, so its variance is known as if from a third of them.
    effective_df = np.maximum(df / 3, np.minimum(df, 4)) if extrapolated else df
    effective_df = 1 / (1 / effective_df + 1 / n_draws)
    difference, variances = (weights * estimates).sum(axis=0), sds**2 * n / df
    with np.errstate(invalid="ignore", divide="ignore"):
        own = (weights**2 * variances).sum(axis=0)
        own_df = np.where(own > 0, own**2 / ((weights**2 * variances) ** 2 / effective_df).sum(axis=0), df.sum())
        unit = variances / leverages
        unit = unit.max(axis=0) if bounded else (df * unit).sum(axis=0) / df.sum()
        if cohort_unit is not None:
            unit = np.maximum(unit, np.fmin(cohort_unit, _MOST_RAISED * unit))
        pooled = unit * (weights**2 * leverages).sum(axis=0)
        tests = [(np.sqrt(own), own_df), (np.sqrt(pooled), df.sum())]
        pvalue = np.maximum(*(two_sided(difference / sd, df) for sd, df in tests))
    reach = np.maximum(*(critical_value(level, df) * sd for sd, df in tests))
    return {"difference": difference, "lower": difference - reach, "upper": difference + reach, "pvalue": pvalue}
