"""Linear regression in which a patient's samples are correlated and groups may differ in spread."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from unbulk._stats.patients import Patients
from unbulk._stats.ttest import critical_value, two_sided

_HIGHEST_CORRELATION = 0.95
_NEGLIGIBLE = 1e-3  # of the heaviest patient's part in a coefficient's variance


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


def regress(values: np.ndarray, columns: np.ndarray, codes: np.ndarray, n_tested: int) -> Estimates:
    """Regress each of samples x features on an intercept and the columns; return the first columns x features.

    The fit is generalised least squares with a random intercept for each patient. Its errors do not rely on that
    model: they are Bell and McCaffrey's bias-reduced sandwich (CR2), with Satterthwaite's degrees of freedom.
    """
    codes = pd.factorize(codes)[0]
    patients, design = Patients(codes), np.column_stack([np.ones(len(values)), columns])
    correlations = _correlations(values, design, patients)
    results = np.empty((3, n_tested, values.shape[1]))
    for correlation in np.unique(correlations):
        alike = correlations == correlation
        table = patients.whiten(np.vstack([design.T, values.T[alike]]), correlation, np.ones(len(values), bool)).T
        basis, triangle = np.linalg.qr(table[:, : design.shape[1]])
        weights, whitened = np.linalg.solve(triangle, basis.T)[1 : 1 + n_tested].T, table[:, design.shape[1] :]
        residuals, adjusted = whitened - basis @ (basis.T @ whitened), _leverage_adjusted(weights, basis, codes)
        results[0][:, alike] = weights.T @ whitened
        scores = patients.sums(adjusted.T[:, None] * residuals.T)
        results[1][:, alike] = np.linalg.norm(scores, axis=2)
        results[2][:, alike] = _degrees_of_freedom(weights, adjusted, basis, patients)[:, None]
    results[..., np.ptp(values, axis=0) == 0] = np.array([0, np.nan, np.nan])[:, None, None]
    return Estimates(*results)


def _degrees_of_freedom(weights: np.ndarray, adjusted: np.ndarray, basis: np.ndarray, patients: Patients) -> np.ndarray:
    """Return Satterthwaite's for each coefficient: its variance squared, over the squares of the scores' covariances.

    Only patients that weigh in a coefficient are taken to covary, so that a group costs no more for there being others.
    """
    squares = []
    for column, own in zip(adjusted.T, patients.sums(adjusted.T**2), strict=True):
        heavy = own > _NEGLIGIBLE * own.max()
        rows = heavy[patients.codes]
        fitted = Patients(np.cumsum(heavy)[patients.codes[rows]] - 1).sums(column[rows] * basis[rows].T)
        gram = fitted @ fitted.T if len(fitted) < fitted.shape[1] else fitted.T @ fitted
        squares.append(own @ own - 2 * own[heavy] @ (fitted**2).sum(axis=0) + (gram**2).sum())
    return (weights**2).sum(axis=0) ** 2 / squares


def _correlations(values: np.ndarray, design: np.ndarray, patients: Patients) -> np.ndarray:
    """For each feature, one less the ratio of the residual variance within patients to the whole."""

    def variances(table: np.ndarray, n_spent: int) -> np.ndarray:
        columns, features = np.split(table, [design.shape[1]], axis=1)
        coefficients, _, rank, _ = np.linalg.lstsq(columns, features)
        df = len(table) - n_spent - rank
        return ((features - columns @ coefficients) ** 2).sum(axis=0) / (df if df >= 1 else np.nan)

    if not patients.have_repeats:
        return np.zeros(values.shape[1])
    table = np.column_stack([design, values])
    deviations = table - (patients.sums(table.T) / np.bincount(patients.codes)).T[patients.codes]
    deviations[np.abs(deviations) < 1e-12 * np.abs(table).max(axis=0)] = 0
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.nan_to_num(1 - variances(deviations, patients.n) / variances(table, 0)).clip(0, _HIGHEST_CORRELATION)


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
