"""Read copy number off what the baseline leaves of a sample's expression. Each sample stands alone."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from unbulk._copy_number.baseline import PSEUDOCOUNT, log_expression
from unbulk._copy_number.genome import ARMS, run_sums

if TYPE_CHECKING:
    from unbulk._copy_number.baseline import Baseline

STATUSES = ("measured", "too few genes", "unlike human tissue")
MIN_GENES = 2000  # detected; with fewer, the noise hides the usual tumour's changes
ANEUPLOID = 0.03  # the score that normal tissue stays under
_WINDOW_GENES = 60
_HUBER_LIMIT = 1.5  # in SDs; single genes that are switched on or off count no further
_HUBER_STEPS = 2  # from the least-squares start
_ARM_PRIOR_SD = 0.2  # of an arm's log2 ratio, while the factors are fitted
_LEAST_EXPLAINED = 0.25  # of the variance between genes; real tissue has over 0.5, and shuffled genes none
# An arm's error in left-out normal tissue, which benchmarks/copy_number.py fits: neighbours are regulated together,
# so it is larger than independent genes would give, and has a floor.
_OVERDISPERSION, _ERROR_FLOOR = 1.4, 0.02
_GARROTE = 2.0  # in SEs; an arm nearer to zero adds nothing to the score
_MAD_TO_SD = 1.4826


class Windows(NamedTuple):
    """Samples x windows of neighbouring genes, and each sample's place in `STATUSES`."""

    ratios: np.ndarray
    precision: np.ndarray  # as if the genes' errors were independent
    status: np.ndarray


class CopyNumber(NamedTuple):
    """A row for each sample, which is NaN where its status is not 0."""

    arms: np.ndarray  # log2 ratios to the median arm, in the order of `ARMS`
    errors: np.ndarray  # their standard errors
    aneuploidy: np.ndarray  # the mean absolute ratio, less what noise could give
    noise: np.ndarray  # the mean standard error
    windows: np.ndarray
    status: np.ndarray


class Estimator:
    """The baseline, solved once for one list of genes. `rows` gives each one's place in the baseline, or -1."""

    def __init__(self, baseline: Baseline, rows: np.ndarray) -> None:
        known = np.flatnonzero(rows >= 0)
        self._columns = known[np.argsort(rows[known], kind="stable")]
        self._rows = rows[self._columns]
        self.genes = genes = np.unique(self._rows)
        self._typical, self._mean, self._sd = baseline.typical[genes], baseline.mean[genes], baseline.sd[genes]
        self._loadings = baseline.loadings[:, genes]
        self._projection = _projection(self._loadings, self._sd**-2, baseline.arms[genes])

        windows = _windows(baseline.arms)
        first = np.flatnonzero(np.diff(windows, prepend=-1))
        self._window_of = windows[genes]
        self._filled, self._window_firsts = np.unique(self._window_of, return_index=True)
        self.window_arms = baseline.arms[first]
        self.window_starts = baseline.positions[first]
        self.window_ends = np.maximum.reduceat(baseline.positions, first)
        # An arm's ratio is meant as its mean by length, but the windows of gene deserts are no better measured.
        self._window_weights = np.sqrt(self.window_ends - self.window_starts)

    def __call__(self, values: np.ndarray) -> CopyNumber:
        """Estimate dense samples x genes of any linear unit."""
        return self.summarise(self.windows(values))

    def windows(self, values: np.ndarray) -> Windows:
        """Measure each window's log2 ratio."""
        if len(self.genes) < MIN_GENES:
            unknown = np.full((len(values), len(self.window_arms)), np.nan, np.float32)
            return Windows(unknown, unknown, np.ones(len(values), np.int8))
        linear = self.select(values)
        windows = self.fit(log_expression(linear, self._typical))[0]
        windows.status[np.count_nonzero(linear > 0, axis=1) < MIN_GENES] = 1
        windows.ratios[windows.status > 0] = np.nan
        return windows

    def select(self, values: np.ndarray) -> np.ndarray:
        """Take the columns of `genes`, and add up those that name one gene."""
        linear = np.take(values, self._columns, axis=1).astype(np.float32, copy=False)
        return linear if len(self._rows) == len(self.genes) else run_sums(linear, self._rows)

    def fit(self, logged: np.ndarray) -> tuple[Windows, np.ndarray, np.ndarray]:
        """Split log expression by Huber regression; also return its parts from the factors and from copy number."""
        residuals = logged - self._mean
        residuals -= residuals @ self._projection @ self._loadings
        # The pseudocount hides a change in a gene that this tissue hardly expresses.
        response = np.maximum(1 - PSEUDOCOUNT * np.exp2(residuals - logged), 0.05)
        weights = response / self._sd**2
        information = self._by_window(weights * response)
        limits = _HUBER_LIMIT * self._spread(residuals) * self._sd
        divisor = np.maximum(information, 1e-6)
        ratios = self._by_window(residuals * weights) / divisor
        dosage = np.take(ratios, self._window_of, axis=1) * response
        for step in range(_HUBER_STEPS):
            clipped = np.minimum(np.maximum(residuals - dosage, -limits), limits)
            ratios += self._by_window(clipped * weights) / divisor
            if step == 0:
                residuals -= (dosage + clipped) @ self._projection @ self._loadings
            dosage = np.take(ratios, self._window_of, axis=1) * response
        errors = residuals - dosage
        is_unlike = ~(errors.var(axis=1) < (1 - _LEAST_EXPLAINED) * logged.var(axis=1))
        precision = information / np.maximum(self._spread(errors), 0.01) ** 2
        return Windows(ratios, precision, 2 * is_unlike.astype(np.int8)), logged - residuals, dosage

    def summarise(self, windows: Windows) -> CopyNumber:
        """Average the windows of each arm, and score the arms."""
        weights = windows.precision * self._window_weights
        totals = run_sums(weights, self.window_arms)
        totals[~(totals > 0) | (windows.status[:, None] > 0)] = np.nan
        arms = run_sums(weights * windows.ratios, self.window_arms) / totals
        independent = run_sums(weights * self._window_weights, self.window_arms) / totals**2
        errors = np.sqrt(_OVERDISPERSION**2 * independent + _ERROR_FLOOR**2)
        known = np.isfinite(arms)
        centre = np.ma.median(np.ma.array(arms, mask=~known), axis=1, keepdims=True).filled(np.nan)
        arms -= centre
        # The non-negative garrote leaves a clear change nearly whole.
        sizes = np.abs(arms) - (_GARROTE * errors) ** 2 / np.maximum(np.abs(arms), _GARROTE * errors)
        shares = known * run_sums(self.window_ends - self.window_starts + 0.0, self.window_arms)
        shares /= np.where(known.any(axis=1), shares.sum(axis=1), np.nan)[:, None]
        score, noise = (np.vecdot(np.nan_to_num(np.maximum(each, 0)), shares) for each in (sizes, errors))
        ratios = np.where(windows.precision > 0, windows.ratios - centre, np.nan)
        return CopyNumber(arms, errors, score, noise, ratios, windows.status)

    def _by_window(self, values: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(values), len(self.window_arms)), np.float32)
        sums[:, self._filled] = np.add.reduceat(values, self._window_firsts, axis=1)
        return sums

    def _spread(self, residuals: np.ndarray) -> np.ndarray:
        """Return each sample's SD in units of the baseline's. Every eighth gene is plenty for that."""
        return _MAD_TO_SD * np.median(np.abs(residuals[:, ::8]) / self._sd[::8], axis=1, keepdims=True)


def _windows(arms: np.ndarray) -> np.ndarray:
    """Cut each arm's genes into equal runs."""
    sizes = np.bincount(arms, minlength=len(ARMS))
    counts = np.maximum(np.rint(sizes / _WINDOW_GENES), 1).astype(int)
    within = np.arange(len(arms)) - (np.cumsum(sizes) - sizes)[arms]
    return (np.cumsum(counts) - counts)[arms] + within * counts[arms] // sizes[arms]


def _projection(loadings: np.ndarray, precision: np.ndarray, arms: np.ndarray) -> np.ndarray:
    """Return genes x factors: generalised least squares with a random effect for each arm, lest a factor absorb it."""
    weighted = loadings.astype(float) * precision
    arm_means = run_sums(weighted, arms) / (run_sums(precision, arms) + _ARM_PRIOR_SD**-2)
    weighted -= arm_means[:, np.unique(arms, return_inverse=True)[1]] * precision
    return (weighted.T @ np.linalg.inv(weighted @ loadings.T + np.eye(len(loadings)))).astype(np.float32)
