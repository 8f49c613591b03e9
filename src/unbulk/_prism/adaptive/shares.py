"""Find the posterior mode of samples' states and factors, with the cohort's parameters fixed.

A point holds the amounts of the states, then the scores on the basis's factors and covariates. Arrays have a row for
each sample of a small block.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from unbulk._prism.adaptive import constants as c

if TYPE_CHECKING:
    from unbulk._prism.adaptive.basis import Basis


@dataclass(frozen=True)
class ShareTerms:
    """What the fit of shares learns from a cohort. Genes are all the shared ones, and effects are logs."""

    weight: np.ndarray  # 0 for a gene outside the fit
    platform: np.ndarray
    trend: np.ndarray  # the part of the platform effect that the covariates explain, for every gene
    malignant_shift: np.ndarray
    variance: np.ndarray  # types x genes
    platform_variance: float
    scale: float  # of a typical sample's variances
    bulk_slope: float  # of the platform effect on the usual one of bulk against single cells
    n_samples: int  # that were learned from


class Observed(NamedTuple):
    """Samples on the fitted genes."""

    values: np.ndarray
    read: np.ndarray  # one read in the unit of `values`, as a column
    target: np.ndarray  # columns: a known malignant share, and its precision, which is 0 without one
    fixed: np.ndarray  # which coordinates of the point must not move

    def take(self, rows: np.ndarray | slice) -> Observed:
        """Keep some samples."""
        return Observed(*(array[rows] for array in self))


class Prediction(NamedTuple):
    """Samples x genes, but for `share`, which is samples x types x genes."""

    share: np.ndarray
    total: np.ndarray  # before the platform effect
    malignant_gain: np.ndarray
    residual: np.ndarray
    variance: np.ndarray


class Mode(NamedTuple):
    """Fitted samples."""

    points: np.ndarray
    scale: np.ndarray  # of the sample's variances
    precision: np.ndarray  # of the point
    converged: np.ndarray


def t_weight(squared_z: np.ndarray) -> np.ndarray:
    """Return the weight that Student's t gives to a standardised residual."""
    return (c.T_DF + 1) / (c.T_DF + squared_z)


class ShareModel:
    """A basis and a cohort's parameters, cut down to the fitted genes."""

    def __init__(self, basis: Basis, terms: ShareTerms) -> None:
        self.basis, self.genes, self.membership = basis, np.flatnonzero(terms.weight), basis.membership
        self.n_states, self._n_local = len(basis.states), len(basis.states) + len(basis.factors)
        self._rows = self.cut(np.vstack([basis.states, basis.factors, basis.covariates]))
        self._platform, self._shift = self.cut(terms.platform), self.cut(terms.malignant_shift)
        self.variance, weight = self.cut(terms.variance), self.cut(terms.weight)
        self.weight = weight * (weight.sum() / (weight @ weight))  # they add up to Kish's effective number
        level = np.where(basis.usable, basis.states.max(axis=0), np.inf)
        self._silent = np.argsort(level, kind="stable")[: int(c.SILENT_GENES * basis.usable.sum())]
        self._background = np.median(level[self._silent]) if len(self._silent) else 0
        # The platform effect absorbs the residuals of the few samples that it was learned from.
        self._least_scale = c.PRIOR_SCALE / terms.n_samples
        self._edges = np.searchsorted(basis.state_type, np.arange(basis.n_types + 1))
        self.is_malignant = basis.state_type == basis.malignant
        self._state_prior = c.STATE_CONCENTRATION * basis.state_share * np.diff(self._edges)[basis.state_type]
        usual = np.where(np.arange(basis.n_types) == basis.malignant, max(basis.n_types - 1, 1), 1)
        concentration = c.TYPE_CONCENTRATION * (1 + c.PATIENT_DESIGN_EFFECT * basis.correlation)
        self._type_prior = concentration * usual / usual.sum()

    def cut(self, values: np.ndarray) -> np.ndarray:
        """Keep the fitted genes."""
        return np.ascontiguousarray(values.take(self.genes, axis=-1), np.float32)

    def observe(self, profiles: np.ndarray, reads: np.ndarray, target: np.ndarray, absent: np.ndarray) -> Observed:
        """Cut samples down to the fitted genes. The states and factors of `absent` types stay where they start."""
        fixed = np.zeros((len(reads), len(self._rows)), bool)
        fixed[:, : self.n_states] = absent[:, self.basis.state_type]
        fixed[:, self.n_states : self._n_local] = absent[:, [self.basis.malignant]]
        # Arrays, and libraries with genomic DNA, give even silent genes a level; under it, ratios mean nothing.
        background = np.zeros((len(reads), 1), np.float32)
        if len(self._silent) >= c.LEAST_SILENT:
            background = np.maximum(np.median(profiles[:, self._silent], axis=1, keepdims=True) - self._background, 0)
        read = (1 / reads[:, None]).astype(np.float32) + background
        return Observed(np.maximum(self.cut(profiles) - background, 0), read, target, fixed)

    def type_shares(self, points: np.ndarray) -> np.ndarray:
        """Return each type's share of the amounts."""
        amounts = points[:, : self.n_states] @ self.membership.T
        return amounts / amounts.sum(axis=1, keepdims=True)

    def start(self, observed: Observed) -> np.ndarray:
        """Return rough points from a few multiplicative updates, which cannot go far wrong."""
        basis, states = self.basis, self._rows[: self.n_states] * np.exp(self._platform)
        is_absent = observed.fixed[:, : self.n_states]
        amounts = (basis.state_share / basis.n_types * ~is_absent).astype(np.float32)
        for _ in range(c.START_STEPS):
            expected = amounts @ states
            weight = self.weight / np.sqrt(expected + 10 * c.LOG_FLOOR)
            amounts *= (weight * (observed.values + observed.read) / expected) @ states.T / (weight @ states.T)
        totals = amounts @ self.membership.T
        # Cancer starts high, since its look-alikes would otherwise keep what they took first.
        totals += totals.sum(axis=1, keepdims=True) * np.where(np.arange(basis.n_types) == basis.malignant, 1, 0.01)
        points = np.zeros(observed.fixed.shape)
        blended = (amounts + totals[:, basis.state_type] * basis.state_share) / 2
        points[:, : self.n_states] = np.where(is_absent, c.TRACE * basis.state_share, blended)
        return points

    def predict(self, points: np.ndarray, observed: Observed) -> Prediction:
        """Compare samples with their points."""
        points, rows, local = points.astype(np.float32), self._rows, self._n_local
        share = np.empty((len(points), *self.variance.shape), np.float32)
        for part, own in enumerate(map(slice, self._edges[:-1], self._edges[1:])):
            np.matmul(points[:, own], rows[own], out=share[:, part])
        gain = np.exp(points[:, self.n_states : local] @ rows[self.n_states : local] + self._shift)
        share[:, self.basis.malignant] *= gain
        total = share.sum(axis=1)
        share /= total[:, None]
        expected = total * np.exp(points[:, local:] @ rows[local:] + self._platform) + observed.read
        variance = np.einsum("skg,skg,kg->sg", share, share, self.variance) + observed.read / expected
        residual = np.log((observed.values + observed.read) / expected)
        return Prediction(share, total, gain, residual, variance + c.SHARED_VARIANCE)

    def step(self, points: np.ndarray, scale: np.ndarray, observed: Observed) -> tuple[np.ndarray, ...]:
        """Take one robust Gauss-Newton step. Returns the points, their variance scales, and their precision."""
        at, malignant, local = self.predict(points, observed), self.basis.malignant, self._n_local
        variance = scale[:, None].astype(np.float32) * at.variance
        weight = self.weight * t_weight(at.residual**2 / variance) / variance
        chi_square = (weight * at.residual**2).sum(axis=1) / self.weight.sum()
        root = np.sqrt(weight * np.where(at.residual > 0, np.float32(c.EXCESS_WEIGHT), np.float32(1)))
        # The residuals are the last row, so that one product gives the curvature and the gradient.
        design = np.empty((len(self._rows) + 1, len(self.genes)), np.float32)
        products = np.empty((len(points), len(design), len(design)))
        for row, per_amount in enumerate(root / at.total):
            np.multiply(self._rows[: self.n_states], per_amount, out=design[: self.n_states])
            design[self._edges[malignant] : self._edges[malignant + 1]] *= at.malignant_gain[row]
            design[self.n_states : -1], design[-1] = self._rows[self.n_states :], at.residual[row]
            design[self.n_states : local] *= at.share[row, malignant]
            design[self.n_states :] *= root[row]
            products[row] = design @ design.T
        moved, precision = self._with_priors(points, products[:, :-1, :-1], products[:, -1, :-1], observed)
        return moved, np.maximum(scale * chi_square**c.OVERRELAXATION, self._least_scale), precision

    def fit(self, points: np.ndarray, scale: np.ndarray, observed: Observed, tolerance: float) -> Mode:
        """Step each sample until no type's share moves by `tolerance`."""
        points, scale, moving = points.copy(), scale.copy(), np.arange(len(points))
        precision = np.empty((*points.shape, points.shape[1]))
        for index in range(c.MOST_STEPS):
            old = points[moving]
            new, scale[moving], precision[moving] = self.step(old, scale[moving], observed.take(moving))
            # A fit that takes long is swinging between two points.
            points[moving] = new = new if index < c.FULL_STEPS else (new + old) / 2
            moving = moving[np.abs(self.type_shares(new) - self.type_shares(old)).max(axis=1) > tolerance]
            if not len(moving):
                break
        return Mode(points, scale, precision, ~np.isin(np.arange(len(points)), moving))

    def match_reads(self, points: np.ndarray, observed: Observed) -> np.ndarray:
        """Rescale a type whose genes hold significantly more or fewer reads than its markers let expect."""
        points = points.copy()
        for _ in range(c.READS_STEPS):
            at = self.predict(points, observed)
            expected = ((observed.values + observed.read) * np.exp(-at.residual))[..., None]
            excess = (observed.values + observed.read)[..., None] - expected
            total, variance = (at.share @ excess)[..., 0], (at.share**2 @ excess**2)[..., 0]
            shrunk = np.maximum(1 - c.READS_TEST * variance / (total**2 + np.float32(1e-30)), 0)  # James-Stein
            factors = 1 + shrunk * total / (at.share @ expected)[..., 0]
            points[:, : self.n_states] *= np.where(
                observed.fixed[:, : self.n_states], 1, factors[:, self.basis.state_type]
            )
        return points

    def share_variance(self, mode: Mode, members: np.ndarray) -> np.ndarray:
        """Return the posterior variances of shares, by Laplace's approximation. `members` is states x shares."""
        amounts = mode.points[:, : self.n_states]
        totals, slopes = amounts.sum(axis=1, keepdims=True), np.zeros((*mode.points.shape, members.shape[1]))
        slopes[:, : self.n_states] = (members - (amounts / totals @ members)[:, None]) / totals[..., None]
        return np.maximum((slopes * np.linalg.solve(mode.precision, slopes)).sum(axis=1), 0)

    def _with_priors(
        self, start: np.ndarray, curvature: np.ndarray, gradient: np.ndarray, observed: Observed
    ) -> tuple[np.ndarray, np.ndarray]:
        """Maximise the quadratic likelihood plus the priors, whose logarithms keep every amount positive."""
        n, types, prior = self.n_states, self.basis.state_type, self._state_prior
        points, diagonal, is_sibling = start.copy(), np.arange(start.shape[1]), types[:, None] == types
        amounts, scores = points[:, :n], points[:, n:]
        least = np.where(observed.fixed[:, :n], 0, c.LEAST_AMOUNT * self.basis.state_share)
        for _ in range(c.BARRIER_STEPS):
            totals = amounts @ self.membership.T
            precision, pull = curvature.copy(), gradient - (curvature @ (points - start)[..., None])[..., 0]
            pull[:, :n] += prior / amounts + ((self._type_prior - self.membership @ prior) / totals)[:, types]
            pull[:, :n] -= self._type_prior.sum() / totals.sum(axis=1, keepdims=True)  # the prior is on shares alone
            pull[:, n:] -= scores
            precision[:, diagonal, diagonal] += np.hstack([prior / amounts**2, np.ones_like(scores)])
            # Scaling a whole type leaves its blend unchanged, so only the type's own prior resists that.
            coupling = self._type_prior / totals**2 - 1 / ((amounts**2 / prior) @ self.membership.T)
            precision[:, :n, :n] += is_sibling * coupling[:, types, None]
            if observed.target[:, 1].any():
                share = self.type_shares(points)[:, [self.basis.malignant]]
                slope, weight = (self.is_malignant - share) / totals.sum(axis=1, keepdims=True), observed.target[:, 1:]
                pull[:, :n] += weight * (observed.target[:, :1] - share) * slope
                precision[:, :n, :n] += (weight * slope)[..., None] * slope[:, None]
            precision[:, diagonal, diagonal] += observed.fixed / c.TRACE**4
            change = np.linalg.solve(precision, pull[..., None])[..., 0]
            relative = change[:, :n] / amounts
            amounts *= np.where(relative > 0, 1 + relative, 1 / np.minimum(1 - relative + relative**2, 8))
            np.maximum(amounts, least, out=amounts)
            scores[:] = np.clip(scores + change[:, n:], start[:, n:] - 2, start[:, n:] + 2)
        return points, precision
