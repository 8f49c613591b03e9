"""Cox models with Efron's ties, fitted for many features at once."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from unbulk._core.jit import kernel
from unbulk._stats.cholesky import solve

_MOST_STEPS = 50
_TOLERANCE = 1e-6  # on the gain in log-likelihood that the next Newton step promises


@dataclass(frozen=True)
class CoxFits:
    """For each feature: its last coefficient and that one's standard error, and two chi-square statistics."""

    coefficient: np.ndarray
    error: np.ndarray
    statistic: np.ndarray  # the likelihood ratio's
    trend: np.ndarray  # Grambsch and Therneau's, that the coefficient changes with the rank of the event's time


def cox_fits(time: np.ndarray, event: np.ndarray, features: np.ndarray, *, covariates: np.ndarray) -> CoxFits:
    """Add each feature in turn to the model of the covariates.

    `features` is features x columns x patients, and `covariates` is patients x columns. A feature that the covariates
    explain, or whose fit does not converge, gets NaN.
    """
    order = np.argsort(-time, kind="stable")
    # In falling order of time, each risk set is a run from the start.
    last_of_time = np.diff(time[order], append=-np.inf) != 0
    shared, clock = covariates[order].T, np.zeros(len(time))
    ranks = stats.rankdata(time[event])
    clock[event] = (ranks - ranks.mean()) / (ranks.std() or np.inf)
    return CoxFits(
        *_fit_all(
            np.ascontiguousarray(shared - shared.mean(axis=1, keepdims=True), float),
            np.ascontiguousarray((features - features.mean(axis=2, keepdims=True))[:, :, order], float),
            event[order].astype(float),
            clock[order],
            np.flatnonzero(last_of_time) + 1,
        )
    )


@kernel
def _fit_all(
    covariates: np.ndarray, features: np.ndarray, event: np.ndarray, clock: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    n_features, n_columns, n_patients = features.shape
    n_shared = len(covariates)
    results = np.full((4, n_features), np.nan)
    null = np.zeros(n_shared)
    null_fit = _newton(covariates, event, clock, ends, null)[0]
    design = np.empty((n_shared + n_columns, n_patients))
    beta = np.empty(len(design))
    for feature in range(n_features):
        for row in range(len(design)):
            beta[row] = null[row] if row < n_shared else 0.0
            source = covariates[row] if row < n_shared else features[feature, row - n_shared]
            for patient in range(n_patients):
                design[row, patient] = source[patient]
        fit, information, trend = _newton(design, event, clock, ends, beta)
        if np.isfinite(fit - null_fit) and information > 0:
            results[0, feature] = beta[-1]
            results[1, feature] = information**-0.5
            results[2, feature] = max(2 * (fit - null_fit), 0.0)
            results[3, feature] = trend**2
    return results


@kernel
def _newton(
    design: np.ndarray, event: np.ndarray, clock: np.ndarray, ends: np.ndarray, beta: np.ndarray
) -> tuple[float, float, float]:
    """Move `beta` to the maximum. Return the log-likelihood, and the last coefficient's information and trend's z."""
    size = len(beta)
    step, system = np.zeros(size), np.empty((size + 1, size))
    gradient, trends = np.empty(size), np.empty(size)
    best = -np.inf
    for _ in range(_MOST_STEPS):
        fit = _derivatives(design, event, clock, ends, beta, gradient, system, trends)
        if not (np.isfinite(fit) and fit >= best - _TOLERANCE):
            for row in range(size):
                step[row] /= 2
                beta[row] -= step[row]
            continue
        best = fit
        for row in range(size):
            system[size, row] = gradient[row]
        solution = solve(system)
        gain = _dot(solution, gradient) / 2
        for row in range(size):
            step[row] = solution[row]
            beta[row] += step[row]
        if not gain > _TOLERANCE:
            information = trend = 0.0
            for row in range(size):  # forward substitution leaves the last column's trend, given the others'
                for earlier in range(row):
                    trends[row] -= system[row, earlier] * trends[earlier]
                trends[row] = trends[row] / system[row, row] if system[row, row] else 0.0
                information, trend = system[row, row] ** 2, trends[row]
            return fit + gain, information, trend
    return np.nan, np.nan, np.nan


@kernel
def _derivatives(
    design: np.ndarray,
    event: np.ndarray,
    clock: np.ndarray,
    ends: np.ndarray,
    beta: np.ndarray,
    gradient: np.ndarray,
    hessian: np.ndarray,
    trends: np.ndarray,
) -> float:
    """Return the log partial likelihood, and fill in its gradient and the lower half of its negated Hessian.

    `trends` gets the sums of the Schoenfeld residuals times the events' `clock`.
    """
    size, n_patients = design.shape
    risk = np.zeros(n_patients)
    for row in range(size):
        for patient in range(n_patients):
            risk[patient] += beta[row] * design[row, patient]
    fit = _dot(risk, event)
    for patient in range(n_patients):
        risk[patient] = np.exp(risk[patient])

    # Efron's rule takes the tied events out of the risk set by equal steps. `means` has a column for each event:
    # the design's mean over that event's risk set.
    means = np.empty((size, int(_dot(event, event))))
    totals, tied, moments = np.zeros(size), np.zeros(size), np.empty(means.shape[1])
    hazards, reliefs = np.zeros(len(ends)), np.zeros(len(ends))
    total_risk, start, column = 0.0, 0, 0
    for run, end in enumerate(ends):
        n_tied, tied_risk = 0, 0.0
        for patient in range(start, end):
            total_risk += risk[patient]
            for row in range(size):
                totals[row] += risk[patient] * design[row, patient]
            if event[patient]:
                for row in range(size):
                    tied[row] = (tied[row] if n_tied else 0.0) + risk[patient] * design[row, patient]
                moments[column + n_tied] = clock[patient]
                n_tied += 1
                tied_risk += risk[patient]
        for rank in range(n_tied):
            gone = rank / n_tied
            hazard = 1 / (total_risk - gone * tied_risk)
            fit += np.log(hazard)
            hazards[run] += hazard
            reliefs[run] += gone * hazard
            for row in range(size):
                means[row, column] = (totals[row] - gone * tied[row]) * hazard
            column += 1
        start = end

    expected, cumulative = risk, 0.0
    for run in range(len(ends) - 1, -1, -1):
        cumulative += hazards[run]
        for patient in range(ends[run - 1] if run else 0, ends[run]):
            expected[patient] *= cumulative - event[patient] * reliefs[run]
    weighted = np.empty(n_patients)
    for row in range(size):
        for patient in range(n_patients):
            weighted[patient] = expected[patient] * design[row, patient]
        gradient[row] = _dot(event, design[row]) - _dot(expected, design[row])
        trends[row] = _dot(clock, design[row]) - _dot(moments, means[row])
        for other in range(row + 1):
            hessian[row, other] = _dot(weighted, design[other]) - _dot(means[row], means[other])
    return fit


@kernel
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total
