"""Regress each gene's log level in the bulk on the composition, the covariates and one term of interest."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from unbulk._differential.constants import CURVATURE_SAMPLES, HUBER, LEVEL_FLOOR, PSEUDO_LEVEL

if TYPE_CHECKING:
    from unbulk._stats.patients import Patients

_DAMPING = 1e-5  # outweighs the rounding of single precision in collinear columns
_TINY = 1e-9


@dataclass(frozen=True)
class Samples:
    """What all genes share. The last axis is that of the samples, and arrays are of single precision."""

    shares: np.ndarray  # types x samples
    term: np.ndarray  # centred
    covariates: np.ndarray  # the intercept, then the covariates
    patients: Patients
    sizes: np.ndarray
    weights: np.ndarray  # one over each sample's relative SD
    correlation: float = 0.0  # between the residuals of one patient
    n_purities: int = 0  # the last covariates that measure the composition again

    @classmethod
    def of(cls, shares: np.ndarray, term: np.ndarray, covariates: np.ndarray, patients: Patients) -> Samples:
        """Start from arrays with a row for each sample."""
        varying = covariates[:, np.ptp(covariates, axis=0) > 0]
        ones = np.ones(len(term), np.float32)
        columns = np.vstack([ones, ((varying - varying.mean(axis=0)) / varying.std(axis=0)).T]).astype(np.float32)
        by_type, centred = np.ascontiguousarray(shares.T.clip(1e-5), np.float32), (term - term.mean()).astype("f4")
        return cls(by_type, centred, columns, patients, ones, ones)

    @property
    def shifts(self) -> np.ndarray:
        """The size of each share's difference between the groups, beyond chance, whose effects are in the residuals."""
        squares = self.term @ self.term
        shifts = self.shares @ self.term / squares
        return np.sqrt((shifts**2 - (self.shares - np.outer(shifts, self.term)).var(axis=1) / squares).clip(0))

    @cached_property
    def mean_shares(self) -> np.ndarray:
        """Each type's share of the mean sample."""
        return self.shares.mean(axis=1)

    @cached_property
    def stiffness(self) -> float:
        """How many times its weight the levels' prior gets: 1, unless the term is nearly one of the shares.

        Only the curve's shape would then tell the term from that type's level, and errors in the shares bend it.
        """
        deviations = self.shares - self.mean_shares[:, None]
        squares = (deviations @ self.term) ** 2 / (np.vecdot(deviations, deviations) * (self.term @ self.term) + _TINY)
        return 1 + float(squares.max()) ** 8 * len(self.term) / CURVATURE_SAMPLES


class Strata(NamedTuple):
    """Genes x (between patients, within patients): the residuals' two error strata."""

    squares: np.ndarray
    df: np.ndarray
    weights: np.ndarray  # the part of the term's information that lies in each


class Regression:
    """A block of genes, each fitted by Gauss-Newton steps with a normal prior on its types' levels.

    `values` are genes x samples, NaN where not measured, and `profiles` genes x types.
    """

    def __init__(self, values: np.ndarray, profiles: np.ndarray, samples: Samples, n_steps: int) -> None:
        self.samples, seen = samples, np.isfinite(values)
        # Without gaps all genes have one design, which is then solved once.
        self.seen = seen[:1] if seen.all() else seen
        self.n_seen = self.seen.sum(axis=1)
        scaled = np.where(seen, values, 0) / samples.sizes
        scaled *= (self.n_seen / scaled.sum(axis=1)).astype(np.float32)[:, None]
        self._scaled = scaled
        self.observed = self._response = np.log(scaled + PSEUDO_LEVEL)
        self.mean_log = (self.observed * seen).sum(axis=1) / self.n_seen
        self.variance = self.observed.var(axis=1, where=seen) / 2 + _TINY
        self.levels = self._prior = profiles / (profiles @ samples.mean_shares)[:, None]

        self._covariates = self._whiten(samples.covariates * self.seen[:, None])
        gram = _gram(self._covariates, self._covariates)
        self._inverse = np.linalg.inv(gram + _DAMPING * np.eye(len(samples.covariates)))
        self._solver = (self._inverse @ self._covariates).astype(np.float32).swapaxes(1, 2)
        for step in range(n_steps):
            if step:
                self._winsorise()
            self._step()

    @property
    def stated_parts(self) -> np.ndarray:
        """Each type's part of each gene in the mean sample, by the profiles alone."""
        return self._prior * self.samples.mean_shares

    @property
    def parts(self) -> np.ndarray:
        """Each type's part of each gene in the mean sample."""
        parts = self.levels * self.samples.mean_shares
        return parts / parts.sum(axis=1, keepdims=True)

    def _step(self) -> None:
        samples, (n_genes, n_types) = self.samples, self.levels.shape
        expected = self.levels @ samples.shares + PSEUDO_LEVEL
        slope = 1 / expected
        target = self._response - np.log(expected) - ((self._prior - self.levels) @ samples.shares) * slope
        columns = np.empty((n_genes, n_types + 2, len(samples.term)), np.float32)
        np.multiply(samples.shares, slope[:, None], out=columns[:, :n_types])
        columns[:, -2], columns[:, -1] = samples.term, target
        self._columns, slopes = self._adjust(columns)
        moments = _gram(self._columns, self._columns)

        information, penalty = moments[:, :-1, :-1], np.full((n_genes, n_types + 1), _TINY)
        penalty[:, :-1] = samples.stiffness * self.variance[:, None] / (self._prior + LEVEL_FLOOR) ** 2
        penalty[:, :-1] += _DAMPING * _diagonal(information)[:, :-1]
        self._covariance = np.linalg.inv(information + penalty[..., None] * np.eye(n_types + 1))
        solution = (self._covariance @ moments[:, :-1, -1:])[..., 0].astype(np.float32)
        from_prior = np.vecdot(self._covariance[:, -1] ** 2, penalty)  # whose errors are no smaller for its weight
        self.effect, self.unscaled = solution[:, -1], self._covariance[:, -1, -1] + (samples.stiffness - 1) * from_prior
        self.levels = np.maximum(self._prior + solution[:, :-1], self.levels / 4)

        to_residual = np.append(-solution, np.ones((n_genes, 1), np.float32), axis=1)[:, None]
        self.whitened = (to_residual @ self._columns)[:, 0]
        n_fitted = (1 - _diagonal(self._covariance) * penalty).sum(axis=1) + len(samples.covariates)
        self.df = np.maximum(self.n_seen - n_fitted, 0.5)
        self.variance = np.vecdot(self.whitened, self.whitened) / self.df + _TINY

        self._coefficients = (to_residual @ slopes)[:, 0]
        fit = (solution[:, :-1] @ samples.shares) * slope + self._design_fit(len(samples.covariates))
        self.residuals: np.ndarray = (target - fit) * self.seen

    def _design_fit(self, n: int) -> np.ndarray:
        return self.effect[:, None] * self.samples.term + self._coefficients[:, :n] @ self.samples.covariates[:n]

    def _winsorise(self) -> None:
        """Make Huber's pseudo-observations, whose least squares give the robust estimate and its variance."""
        fitted = self._response - self.residuals
        weights, residuals = self.samples.weights, self.observed - fitted
        sd = np.sqrt(self.residuals**2 @ weights**2 / self.df).astype(np.float32)
        limit = HUBER * sd[:, None] / weights
        clipped = residuals.clip(-limit, limit)
        inside = 1 - np.count_nonzero((clipped != residuals) & self.seen, axis=1) / self.n_seen
        self._response = fitted + clipped / inside.clip(0.5).astype(np.float32)[:, None]

    def leverages(self) -> np.ndarray:
        """Return each sample's leverage, averaged over some of the genes."""
        rows = slice(None, None, 10)
        columns = self._columns[rows, :-1]
        own = ((self._covariance[rows].astype(np.float32) @ columns) * columns).sum(axis=1)
        return own.mean(axis=0) + (self._solver.swapaxes(1, 2) * self._covariates)[rows].sum(axis=1).mean(axis=0)

    def departures(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each estimate's skewness, and its variance by the sandwich estimator over the model's."""
        residuals = (self.observed - self._response + self.residuals) * self.seen * self.samples.weights
        influence = (self.samples.term * self.samples.weights) ** 2
        squares = residuals**2 / (1 - influence / influence.sum()).clip(0.1)
        spread = squares @ influence / (self.seen @ influence) * self.n_seen / (squares.sum(axis=1) + _TINY)
        return _cubes(residuals) * np.sqrt(self.n_seen) * _cubes(self._columns[:, -2]), spread

    def squares(self, whitened: np.ndarray) -> np.ndarray:
        """Split each gene's sum of squares between and within patients, if some have several samples."""
        whole = np.vecdot(whitened, whitened).astype(float)
        if not self.samples.patients.have_repeats:
            return whole[:, None].clip(_TINY)
        between = (self._between(whitened[:, None]) ** 2).sum(axis=(1, 2))
        return np.column_stack([between, whole - between]).clip(_TINY)

    def strata(self) -> Strata:
        """Split the residuals, their degrees of freedom and the term's information between and within patients."""
        squares = self.squares(self.whitened)
        if not self.samples.patients.have_repeats:
            return Strata(squares, self.df[:, None], np.ones(squares.shape))
        columns, covariates = self._between(self._columns[:, :-1]), self._between(self._covariates)
        df = (self._repeats > 0).sum(axis=1) - (self._inverse * _gram(covariates, covariates)).sum(axis=(1, 2))
        df = df - (self._covariance * _gram(columns, columns)).sum(axis=(1, 2))
        contrast = self._covariance[:, -1:].astype(np.float32)
        part, whole = (((contrast @ values) ** 2).sum(axis=(1, 2)) for values in (columns, self._columns[:, :-1]))
        weight = (part / (whole + 1e-30)).clip(0, 1)
        return Strata(squares, np.column_stack([df, self.df - df]).clip(0.5), np.column_stack([weight, 1 - weight]))

    @cached_property
    def _repeats(self) -> np.ndarray:
        return self.samples.patients.sums(self.seen.astype(np.float32))

    def _between(self, columns: np.ndarray) -> np.ndarray:
        return self.samples.patients.sums(columns) / np.sqrt(self._repeats.clip(1))[:, None]

    def unexplained(self, parts: np.ndarray, relative: np.ndarray) -> np.ndarray:
        """Return genes x types: the variance left among the higher group's samples, if its gain is all that type's.

        The gain then follows the type's `relative` shares from sample to sample, and the rest the gene's usual `parts`.
        """
        variances = np.repeat(self.variance[:, None], parts.shape[1], axis=1)
        # A change that is lost in the noise has no pattern.
        clear = self.effect**2 > 2 * self.unscaled * self.variance
        design = self._design_fit(len(self.samples.covariates) - self.samples.n_purities)  # purity is in the pattern
        for side in (1, -1):
            rows, higher = np.flatnonzero(clear & (side * self.effect > 0)), side * self.samples.term > 0
            cells, shares = np.ix_(rows, higher), relative[:, higher]
            seen = np.broadcast_to(self.seen, self._scaled.shape)[cells]
            weights = (seen / seen.sum(axis=1, keepdims=True, dtype=np.float32))[:, None]
            gain = -np.expm1(-np.abs(self.effect[rows, None, None]))
            expected = gain * shares + (1 - gain) * (parts[rows] @ shares)[:, None]
            observed = (self._scaled[cells] * np.exp(-design[cells].clip(-20, 20)))[:, None]
            errors = _relative_logs(observed, weights) - _relative_logs(expected, weights)
            variances[rows] = np.vecdot(errors**2, weights) - np.vecdot(errors, weights) ** 2
        return variances

    def _whiten(self, columns: np.ndarray) -> np.ndarray:
        """Make the errors independent and alike, overwriting `columns`."""
        samples, seen = self.samples, self.seen[:, None]
        columns *= samples.weights * seen
        if samples.patients.have_repeats:
            return samples.patients.whiten(columns, samples.correlation, seen)
        return columns

    def _adjust(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whiten genes x columns x samples and regress the covariates out; return the rest and the slopes."""
        stacked = self._whiten(columns).reshape(len(self._solver), -1, columns.shape[2])
        slopes = stacked @ self._solver
        stacked -= slopes @ self._covariates
        return stacked.reshape(columns.shape), slopes.reshape(*columns.shape[:2], -1)


def _relative_logs(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.log(values / (np.vecdot(values, weights)[..., None] + _TINY) + PSEUDO_LEVEL)


def _cubes(rows: np.ndarray) -> np.ndarray:
    """Sum the cubes of rows that are scaled to a length of 1."""
    return np.vecdot(rows * rows, rows) / (np.vecdot(rows, rows) ** 1.5 + _TINY)


def _gram(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left @ right.swapaxes(1, 2)).astype(np.float64, copy=False)


def _diagonal(matrices: np.ndarray) -> np.ndarray:
    return np.einsum("gii->gi", matrices)
