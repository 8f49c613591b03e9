"""Learn from a panel of genes what all share: size factors, sample weights, patient correlation and hidden factors."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from unbulk._differential import constants as c
from unbulk._differential.model import Regression, Samples


class Factors(NamedTuple):
    """The principal components of the genes' whitened residuals."""

    vectors: np.ndarray  # samples x factors
    reliabilities: np.ndarray  # the part of each one's variance that is not noise
    differences: np.ndarray  # between the groups: the t that a loading of one residual SD gives a gene
    df: np.ndarray  # that they take from each error stratum

    def remove(self, whitened: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the residuals without the factors, and the t that these predict for each gene, times its SD."""
        loadings = (whitened @ self.vectors) * self.reliabilities
        return whitened - loadings @ self.vectors.T, loadings @ self.differences


def learn(values: np.ndarray, profiles: np.ndarray, samples: Samples) -> Samples:
    """Update `samples` from the panel's genes x samples `values`."""
    coarse = max(4 * len(values) // c.PANEL_GENES, 1)
    for round_, step in enumerate((coarse, coarse, 1)):
        fit = Regression(values[::step], profiles[::step], samples, 1)
        samples = replace(samples, sizes=samples.sizes * _size_factors(fit), correlation=_correlation(fit))
        if round_:  # before the samples are on one scale, a residual says nothing of their quality
            samples = replace(samples, weights=_weights(fit))
    return samples


def control_regression(columns: np.ndarray, t: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Regress the genes' t statistics on the columns, with a ridge, so robustly that changed genes do not count."""
    solution = np.zeros(columns.shape[1])
    for step in range(20):
        residuals = t - columns @ solution
        squares = (residuals / max(stats.median_abs_deviation(residuals, center=_zero, scale="normal"), 0.7)) ** 2
        # The biweight has several optima, so a convex loss finds its start.
        weighted = columns.T * ((1 + squares) ** -0.5 if step < 8 else (1 - squares / c.TUKEY**2).clip(0) ** 2)
        solution = np.linalg.solve(weighted @ columns + np.diag(precision), weighted @ t)
    return solution


def _zero(values: np.ndarray, axis: int) -> float:
    return 0.0


def _size_factors(fit: Regression) -> np.ndarray:
    """Take each sample's median deviation over the steadier genes, which includes a shift of its whole group."""
    deviations = np.where(fit.seen, fit.residuals + fit.effect[:, None] * fit.samples.term, np.nan)
    deviations = deviations[fit.variance <= np.quantile(fit.variance, 0.7)]
    return np.exp(pd.DataFrame(deviations).median().fillna(0).to_numpy(np.float32))


def _weights(fit: Regression) -> np.ndarray:
    """Weigh each sample by the inverse of its residual variance over all genes, as limma's array weights do."""
    squares = (fit.whitened**2 / fit.variance[:, None]).mean(axis=0)
    variance = (squares + 1e-3) / ((fit.seen.mean(axis=0) - fit.leverages()).clip(0) + 1e-3)
    weights = fit.samples.weights / np.sqrt(variance)
    return (weights / np.median(weights)).clip(*c.WEIGHT_LIMITS).astype(np.float32)


def _correlation(fit: Regression) -> float:
    """Move the correlation within patients to where the median gene's two strata have one variance."""
    patients, before = fit.samples.patients, fit.samples.correlation
    if not patients.have_repeats:
        return 0.0
    strata, repeats = fit.strata(), len(patients.codes) / patients.n
    between, within = (strata.squares / strata.df).T
    ratio = np.median(between / within) / stats.f.median(*np.median(strata.df, axis=0))
    ratio *= 1 + repeats * before / (1 - before)
    return float(np.clip((ratio - 1) / (ratio - 1 + repeats), 0, c.HIGHEST_CORRELATION))


def find_factors(fit: Regression, most: int) -> Factors | None:
    """Keep the components that stand out of the noise, and estimate how the groups differ in them, as RUV-4 does.

    Residuals say nothing of how the groups differ in a factor. That shows in the unchanged genes' statistics, which
    follow their loadings.
    """
    sd, strata = np.sqrt(fit.variance)[:, None], fit.strata()
    residuals, df = fit.whitened / sd, np.median(fit.df)
    (n_genes, n_samples), term_df = residuals.shape, np.median((strata.df * strata.weights).sum(axis=1))
    most = int(min(most, term_df // c.DF_PER_FACTOR, n_genes // c.GENES_PER_FACTOR))
    if not most:
        return None
    variances, vectors = _principal_components(residuals, most)
    noise = (fit.df.mean() - variances.sum()) / (df - most)
    n_factors = (variances > 1.2 * noise * (1 + np.sqrt(n_samples / n_genes)) ** 2).sum()  # Marchenko-Pastur's edge
    if not n_factors:
        return None
    variances, vectors = variances[:n_factors], vectors[:, :n_factors]
    loadings, se = residuals @ vectors, sd * np.sqrt(fit.unscaled)[:, None]
    rest = (fit.df - (loadings**2).sum(axis=1)).clip(0) / (fit.df - n_factors).clip(1)
    table = (
        np.column_stack([loadings, fit.parts / se, fit.effect / se[:, 0]]) / np.sqrt(0.8 * rest + 0.2 * noise)[:, None]
    )
    precision = np.r_[[df] * n_factors, [c.DRIFT_SD**-2] * fit.parts.shape[1]]
    slopes = control_regression(table[:, :-1], table[:, -1], precision)[:n_factors]
    reliabilities = 1 - noise / variances  # noise in the loadings attenuates the slopes by as much
    patients, spent = fit.samples.patients, reliabilities.sum(keepdims=True)
    if patients.have_repeats:
        between = reliabilities @ (patients.sums(vectors.T) ** 2 / np.bincount(patients.codes)).sum(axis=1)
        spent = np.append(between, spent - between)
    return Factors(*(table.astype(np.float32) for table in (vectors, reliabilities, slopes / reliabilities, spent)))


def _principal_components(residuals: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the leading variances and samples x n vectors, from the smaller of the two Gram matrices."""
    n_genes, n_samples = residuals.shape
    tall = residuals if n_genes >= n_samples else residuals.T
    squares, vectors = np.linalg.eigh(tall.T @ tall)
    squares, vectors = squares[::-1][:n], vectors[:, ::-1][:, :n]
    return squares / n_genes, vectors if tall is residuals else tall @ vectors / np.sqrt(squares)
