"""Test many features against one outcome: the median split with a log-rank test, and a Cox model."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, stats

from unbulk._survival.cox import cox_fits

FEWEST_EVENTS = 5
STATISTICS = (
    "n",
    "n_events",
    "log_hazard_ratio",
    "error",
    "pvalue",
    "ph_pvalue",
    "logrank_statistic",
    "logrank_pvalue",
)


@dataclass(frozen=True)
class FollowUp:
    """Each patient's time, whether it ended in an event, and covariates."""

    time: np.ndarray
    event: np.ndarray
    covariates: np.ndarray

    def subset(self, patients: np.ndarray) -> Self:
        """Keep the marked patients."""
        return type(self)(self.time[patients], self.event[patients], self.covariates[patients])

    def fewest_events(self, n_columns: int = 1) -> int:
        """Return how many events a model of the covariates and this many more columns needs."""
        return max(FEWEST_EVENTS, self.covariates.shape[1] + n_columns + 1)

    def inflation(self, n_columns: int = 1) -> float:
        """Return Bartlett's factor, roughly: how much too large a likelihood ratio is, with this few events a term."""
        return 1 + (self.covariates.shape[1] + n_columns + 1) / (2 * self.event.sum())


def upper_half(values: np.ndarray) -> np.ndarray:
    """Mark each row's values above its median; where the median is the maximum, those at it."""
    median = np.median(values, axis=-1, keepdims=True)
    return np.where(median < values.max(axis=-1, keepdims=True), values > median, values >= median)


def logrank(time: np.ndarray, event: np.ndarray, in_group: np.ndarray) -> np.ndarray:
    """Return the log-rank z of each row's marked patients against the others: positive where they fare worse."""
    times, deaths = np.unique(time[event], return_counts=True)
    order = np.argsort(-time)
    at_risk = np.searchsorted(-time[order], -times, side="right")
    share = np.cumsum(in_group[:, order], axis=1)[:, at_risk - 1] / at_risk
    variance = (share * (1 - share)) @ (deaths * (at_risk - deaths) / np.maximum(at_risk - 1, 1))
    excess = in_group[:, event].sum(axis=1) - share @ deaths
    return excess / np.sqrt(np.where(variance > 0, variance, np.nan))


def scan(follow_up: FollowUp, values: np.ndarray) -> np.ndarray:
    """Return `STATISTICS` for each row of features x patients, each from the patients that have a value.

    A hazard ratio is per standard deviation, or between the two values of a feature that has just 0 and 1.
    """
    results = np.full((len(values), len(STATISTICS)), np.nan)
    measured = np.isfinite(values)
    results[:, 0], results[:, 1] = measured.sum(axis=1), measured[:, follow_up.event].sum(axis=1)
    alike: dict[bytes, list[int]] = {}
    for row, pattern in enumerate(measured):
        alike.setdefault(pattern.tobytes(), []).append(row)
    for rows in alike.values():
        patients = measured[rows[0]]
        if follow_up.event[patients].sum() >= follow_up.fewest_events():
            results[rows, 2:] = _scan_complete(follow_up.subset(patients), values[rows][:, patients].astype(float))
    return results


def compare_groups(follow_up: FollowUp, codes: np.ndarray) -> np.ndarray:
    """Return `STATISTICS` for any difference between groups, without a hazard ratio. Code -1 is no group."""
    from statsmodels.duration.survfunc import survdiff

    follow_up, codes = follow_up.subset(codes >= 0), codes[codes >= 0]
    results = np.full(len(STATISTICS), np.nan)
    results[:2] = len(codes), follow_up.event.sum()
    # A group that leaves before the first event is never compared with anyone.
    compared = follow_up.time >= follow_up.time.min(where=follow_up.event, initial=np.inf)
    follow_up, codes = follow_up.subset(compared), codes[compared]
    indicators = (np.unique(codes)[1:, None] == codes).astype(float)
    if len(indicators) and follow_up.event.sum() >= follow_up.fewest_events(len(indicators)):
        fit = cox_fits(follow_up.time, follow_up.event, indicators[None], covariates=follow_up.covariates)
        added = _rank(np.column_stack([follow_up.covariates, indicators.T])) - _rank(follow_up.covariates)
        results[4] = stats.chi2.sf(fit.statistic[0] / follow_up.inflation(added), added)
        results[6:] = survdiff(follow_up.time, follow_up.event.astype(float), codes)
    return results


def _rank(columns: np.ndarray) -> int:
    return linalg.orth(columns - columns.mean(axis=0), rcond=1e-9).shape[1]


def _scan_complete(follow_up: FollowUp, values: np.ndarray) -> np.ndarray:
    varies, is_binary = np.ptp(values, axis=1) > 0, ((values == 0) | (values == 1)).all(axis=1)
    units = np.where(varies & ~is_binary, values.std(axis=1, ddof=1), 1.0)
    scaled = (values - values[:, :1]) / units[:, None]
    fits = cox_fits(follow_up.time, follow_up.event, scaled[:, None], covariates=follow_up.covariates)
    squares = logrank(follow_up.time, follow_up.event, upper_half(values)) ** 2
    inflation = follow_up.inflation()
    pvalues = 2 * stats.norm.sf(np.sqrt([fits.statistic / inflation, fits.trend, squares]))
    return np.column_stack(
        [fits.coefficient, fits.error * np.sqrt(inflation), pvalues[0], pvalues[1], squares, pvalues[2]]
    )


def likelihood_interval(coefficient: np.ndarray, error: np.ndarray, pvalue: np.ndarray, level: float) -> np.ndarray:
    """Return the lower and upper bounds that the likelihood-ratio test does not reject.

    The profile likelihood's signed root r is taken to be u / (1 + bend u), at u standard errors from the estimate.
    That has the right slope at the estimate, and `bend` gives it the test's own value at 0.
    """
    wald, root = coefficient / error, np.sign(coefficient) * stats.norm.isf(pvalue.clip(1e-300) / 2)
    reach = stats.norm.isf((1 - level) / 2) * np.array([[1], [-1]])
    with np.errstate(divide="ignore", invalid="ignore"):
        bend = np.where(np.abs(root) < np.minimum(0.2, reach[0] / 2), 0, 1 / root - 1 / wald)  # else mostly rounding
        return coefficient - error * reach / (1 - bend * reach).clip(0)
