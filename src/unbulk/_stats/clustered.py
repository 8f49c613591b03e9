"""Linear regression in which a patient's samples are correlated and groups may differ in spread."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from unbulk._stats.patients import Patients
from unbulk._stats.ttest import critical_value, two_sided

_HIGHEST_CORRELATION = 0.95


class Estimates(NamedTuple):
    """Coefficients with their standard errors and degrees of freedom."""

    effect: np.ndarray
    se: np.ndarray
    df: np.ndarray

    @property
    def pvalue(self) -> np.ndarray:
        """The two-sided t-test of no effect."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return two_sided(self.effect / self.se, self.df)

    def margin(self, level: float) -> np.ndarray:
        """Half the width of the confidence interval."""
        return self.se * critical_value(level, self.df)


def regress(values: np.ndarray, columns: np.ndarray, codes: np.ndarray) -> Estimates:
    """Regress the values on an intercept and the columns, and return the columns' coefficients.

    The fit is generalised least squares with a random intercept for each patient. Its errors do not rely on that
    model: they are Bell and McCaffrey's bias-reduced sandwich (CR2), with Satterthwaite's degrees of freedom.
    """
    if np.ptp(values) == 0:
        return Estimates(np.zeros(columns.shape[1]), *np.full((2, columns.shape[1]), np.nan))
    table = np.column_stack([np.ones(len(values)), columns, values])
    patients = Patients(codes)
    table = patients.whiten(table.T, _correlation(table, patients), np.ones(len(table), bool)).T
    basis, triangle = np.linalg.qr(table[:, :-1])
    weights = np.linalg.solve(triangle, basis.T)[1:].T
    residuals = table[:, -1] - basis @ (basis.T @ table[:, -1])

    adjusted = _leverage_adjusted(weights, basis, codes)
    variance = (patients.sums(adjusted.T * residuals) ** 2).sum(axis=1)
    own = patients.sums(adjusted.T**2).T
    fitted = patients.sums(adjusted.T[:, None] * basis.T).transpose(2, 0, 1)
    overlap = (fitted**2).sum(axis=2)
    squares = (own**2 - 2 * own * overlap).sum(axis=0) + (np.einsum("pci,pcj->cij", fitted, fitted) ** 2).sum(
        axis=(1, 2)
    )
    return Estimates(table[:, -1] @ weights, np.sqrt(variance), (own - overlap).sum(axis=0) ** 2 / squares)


def _correlation(table: np.ndarray, patients: Patients) -> float:
    """One less the ratio of the residual variance within patients to the whole residual variance."""

    def squares_and_rank(table: np.ndarray) -> tuple[float, int]:
        coefficients, _, rank, _ = np.linalg.lstsq(table[:, :-1], table[:, -1])
        return ((table[:, -1] - table[:, :-1] @ coefficients) ** 2).sum(), int(rank)

    whole, n_terms = squares_and_rank(table)
    deviations = table - (patients.sums(table.T) / np.bincount(patients.codes)).T[patients.codes]
    deviations[np.abs(deviations) < 1e-12 * np.abs(table).max(axis=0)] = 0
    within, n_within_terms = squares_and_rank(deviations)
    df = len(table) - patients.n - n_within_terms
    if df < 1 or whole == 0:
        return 0.0
    return float(np.clip(1 - within / df / (whole / (len(table) - n_terms)), 0, _HIGHEST_CORRELATION))


def _leverage_adjusted(weights: np.ndarray, basis: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """Multiply each patient's rows by the inverse square root of one less that patient's block of the hat matrix."""
    adjusted, order = np.empty_like(weights), np.argsort(patients, kind="stable")
    repeats = np.bincount(patients)[patients[order]]
    for size in np.unique(repeats):
        rows = order[repeats == size].reshape(-1, size)
        vectors, lengths, _ = np.linalg.svd(basis[rows], full_matrices=False)
        free = 1 - lengths**2
        stretch = np.where(free > 1e-9, np.maximum(free, 1e-9) ** -0.5, 0) - 1
        adjusted[rows] = weights[rows] + (vectors * stretch[:, None]) @ (vectors.transpose(0, 2, 1) @ weights[rows])
    return adjusted
