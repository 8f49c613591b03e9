"""Regress each gene's bulk level on the shares, on the log scale, with a variance that follows the shares."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from unbulk._stats.patients import Patients

if TYPE_CHECKING:
    from unbulk._differential.inputs import Genes, Samples

ADJUSTER_SD = 1.0  # the prior's, of the effect of one standard deviation of a covariate
_CHANGE_SD = 2.0  # of the difference between the groups, over the type's mean level
_PROFILE_SD = 2.0  # of a type's log level around its mean profile
_PSEUDO_LEVEL = np.float32(0.05)  # of the gene's mean, added before the log so that zeros are no outliers
_VARIANCE_PRIOR = 8.0  # samples' worth of trust in the cohort's variance components
_CORRELATION_PRIOR = 5.0  # repeats' worth of trust in the cohort's correlation within patients
_SMALLEST_VARIANCE = 1e-6
_DAMPING = 1e-5  # outweighs the rounding of single precision in collinear columns


class MixtureFit:
    """The model of a block of genes, in which at most one type of each gene differs between the groups.

    The coefficients are the types' log levels; the adjusters' effects on the whole gene, then on its `variable` type,
    which is expected to add the most variance; and the difference between the groups in its `changed` type, over that
    type's mean level.
    """

    def __init__(self, genes: Genes, cohort: Samples) -> None:
        n_genes, self.n_types = genes.profiles.shape
        self.genes, self.cohort = genes, cohort
        self.seen = np.isfinite(genes.values)
        self.observed = np.log(np.where(self.seen, genes.values, 1) + _PSEUDO_LEVEL)
        n_effects = 2 * len(cohort.adjusters)
        self.centre = np.pad(genes.profiles, ((0, 0), (0, n_effects + 1)))
        self.precision = np.r_[[_PROFILE_SD] * self.n_types, [ADJUSTER_SD] * n_effects, _CHANGE_SD] ** -2.0
        self.coefficients = self.centre.copy()
        self.variable = (genes.expected_parts(cohort) ** 2 * cohort.components[: self.n_types]).argmax(axis=1)
        self.changed = np.full(n_genes, -1)
        self.components = np.tile(cohort.components, (n_genes, 1))
        self.correlation = np.full(n_genes, cohort.correlation)
        self.predict()

    def suppose_main(self) -> None:
        """Let each gene's largest part differ between the groups, so that a change does not pass for variance."""
        self.suppose(self.parts.mean(axis=2).argmax(axis=1), np.zeros(len(self.changed)))

    def subset(self, rows: np.ndarray) -> MixtureFit:
        """Return the fit of some of the genes, to be improved on its own."""
        fit = MixtureFit(self.genes[rows], self.cohort)
        fit.coefficients, fit.components = self.coefficients[rows], self.components[rows]
        fit.correlation, fit.changed = self.correlation[rows], self.changed[rows]
        return fit

    def suppose(self, changed: np.ndarray, change: np.ndarray) -> None:
        """Let this type of each gene differ between the groups, at first by about this much; type -1 is none."""
        lowest, highest = 0.8 * np.array(self.cohort.change_limits)
        rows = np.flatnonzero(changed != self.changed)
        change = np.where(changed >= 0, change, 0)[rows]
        # A gain beyond the type's mean level raises that mean.
        self.coefficients[rows, changed[rows] % self.n_types] += np.log(np.maximum(change / highest, 1))
        self.coefficients[rows, -1] = change.clip(lowest, highest)
        self.changed = changed
        self.predict()

    def predict(self) -> None:
        """Update each type's part of each value, the residuals and their variance."""
        cohort, coefficients = self.cohort, self.coefficients.astype(np.float32)
        n_genes = len(coefficients)
        effects = coefficients[:, self.n_types : -1].reshape(n_genes, 2, -1) @ cohort.adjusters
        on_whole, on_variable = np.exp(effects.clip(-15, 15)).transpose(1, 0, 2)
        parts = np.exp(coefficients[:, : self.n_types, None]) * cohort.shares
        parts[np.arange(n_genes), self.variable] *= on_variable
        rows = np.flatnonzero(self.changed >= 0)
        self.fold = 1 + coefficients[:, -1:] * cohort.contrast
        parts[rows, self.changed[rows]] *= self.fold[rows]
        expected = parts.sum(axis=1) * on_whole
        shifted = expected + _PSEUDO_LEVEL
        parts *= (on_whole / shifted)[:, None]
        self.parts, self.whole = parts, expected / shifted
        self.residuals = (self.observed - np.log(shifted)) * self.seen
        counting = self.genes.noise[:, None] * self.whole / shifted
        self.sources = np.concatenate([parts**2, np.ones_like(shifted)[:, None], counting[:, None]], axis=1)
        self._weigh()

    def improve(self, n_steps: int) -> None:
        """Alternate Gauss-Newton steps on the coefficients with updates of the variance."""
        diagonal = np.arange(len(self.precision))
        for _ in range(n_steps):
            columns = self.whiten([self.parts, *self.adjuster_columns(), self.change_column(), self.residuals[:, None]])
            products = gram(columns, columns)
            information = products[:, :-1, :-1]
            information[:, diagonal, diagonal] = information[:, diagonal, diagonal] * (1 + _DAMPING) + self.precision
            covariance = np.linalg.inv(information)
            score = products[:, :-1, -1] - self.precision * (self.coefficients - self.centre)
            step = np.einsum("gij,gj->gi", covariance, score)
            levels, effects = step[:, : self.n_types], step[:, self.n_types :]
            # Collinear effects cancel each other, so they are shortened together.
            effects /= np.maximum(np.abs(effects).max(axis=1, keepdims=True), 1)
            levels.clip(-1, 1, out=levels)
            self.coefficients += step
            self.coefficients[:, -1].clip(*self.cohort.change_limits, out=self.coefficients[:, -1])
            self.predict()
            self._update_variance((1 - covariance[:, diagonal, diagonal] * self.precision).sum(axis=1))

    def adjuster_columns(self) -> list[np.ndarray]:
        """Return the log prediction's slopes in the adjusters' effects, as genes x columns x samples pieces."""
        adjusters = self.cohort.adjusters
        return [self.whole[:, None] * adjusters, self._part(self.variable) * adjusters]

    def change_column(self) -> np.ndarray:
        """Return the log prediction's slope in the change: genes x 1 x samples."""
        return self._part(self.changed) * ((self.changed >= 0)[:, None] * self.cohort.contrast / self.fold)[:, None]

    def unchanged_parts(self) -> np.ndarray:
        """Return `parts` with the changed type at its mean level in both groups."""
        parts = self.parts.copy()
        parts[np.arange(len(parts)), self.changed] /= self.fold
        return parts

    def whiten(self, pieces: list[np.ndarray], dtype: type = np.float32) -> np.ndarray:
        """Join genes x columns x samples pieces, transformed so that the errors are independent and alike."""
        cohort, columns = self.cohort, np.concatenate(pieces, axis=1)
        if not cohort.has_repeats:
            return np.multiply(columns, self.weights[:, None], dtype=dtype)
        rho = self.correlation[:, None, None].astype(np.float32)
        return Patients(cohort.patients).whiten(columns * self.weights[:, None], rho, self.seen[:, None]).astype(dtype)

    def _part(self, types: np.ndarray) -> np.ndarray:
        return self.parts[np.arange(len(types)), types][:, None]

    def _weigh(self) -> None:
        self.variance = (self.components[:, None].astype(np.float32) @ self.sources)[:, 0]
        self.weights = self.seen / np.sqrt(self.variance)

    def _update_variance(self, n_fitted: np.ndarray) -> None:
        """Move each component by the squared residuals that it answers for, shrunk to the cohort's proportions."""
        n_seen = self.seen.sum(axis=1)
        df = np.maximum(n_seen - n_fitted, 1)
        standard = self.residuals * self.weights
        squares = standard**2
        scale = np.maximum(squares.sum(axis=1) / df, 1e-3)[:, None]
        claims = self.sources @ (np.stack([squares, self.seen], axis=2) / self.variance[..., None])
        # For each component: its sum of squares, and the degrees of freedom that it should match.
        self.component_squares = claims[..., 0] * self.components / scale
        self.component_df = claims[..., 1] * self.components * (df / n_seen)[:, None]
        typical = self.cohort.components / self.components
        typical /= np.average(typical, axis=1, weights=self.component_df, keepdims=True)
        ratio = (self.component_squares + _VARIANCE_PRIOR * typical) / (self.component_df + _VARIANCE_PRIOR)
        self.components = np.maximum(self.components * scale * ratio, _SMALLEST_VARIANCE)
        if self.cohort.has_repeats:
            self._update_correlation(standard)
        self._weigh()

    def _update_correlation(self, standard: np.ndarray) -> None:
        cohort = self.cohort
        repeats = cohort.patient_sums(self.seen.astype(np.float32))
        total = (standard**2).sum(axis=1) + 1e-12
        within = total - (cohort.patient_sums(standard) ** 2 / np.maximum(repeats, 1)).sum(axis=1)
        n_within = np.maximum(repeats - 1, 0).sum(axis=1)
        apart = within / total * repeats.sum(axis=1) + _CORRELATION_PRIOR * (1 - cohort.correlation)
        self.correlation = (1 - apart / (n_within + _CORRELATION_PRIOR)).clip(0, 0.99)


def gram(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return each gene's products of columns, summed over the samples."""
    return (left @ right.transpose(0, 2, 1)).astype(np.float64, copy=False)
