"""Estimate each sample's states and factors, on a cohort's terms."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import solve_triangular

from unbulk._prism.adaptive.share_kernels import Design, Workspace, improve

if TYPE_CHECKING:
    from unbulk._prism.adaptive.basis import Basis

_NOISE = 0.035  # the variance of a gene's log ratio that all types share
_TYPE_PRIOR, _STATE_PRIOR = 20.0, 0.7  # strong, since the likelihood counts correlated genes as independent
_MOST_STEPS, _TOLERANCE = 30, 2e-3
FREEDOM = 5.0  # of Student's t
EXCESS_WEIGHT = 1.7  # a gene below its expectation is more often a dropout or a silenced gene than a lack of cells


@dataclass(frozen=True)
class ShareTerms:
    """What the fit of shares learns from a cohort. Genes are all the shared ones."""

    weight: np.ndarray  # 0 for a gene outside the fit
    shift: np.ndarray  # types x genes, log: the platform factor, and the malignant type's own shift
    variance: np.ndarray  # types x genes
    length_trend: np.ndarray  # the part of the platform factor that gene length explains, log
    state_share: np.ndarray  # the cohort's usual share of each state in its type
    type_share: np.ndarray  # and of each type, drawn towards equal shares
    platform_variance: float
    scale: float  # of a typical sample's variances
    first_scale: float  # the same, before anything was learned
    n_samples: int  # that were learned from


@dataclass(frozen=True)
class Points:
    """Fitted samples."""

    amounts: np.ndarray  # samples x states
    scores: np.ndarray  # samples x factors
    covariance: np.ndarray  # samples x types x types: of the types' shares, if genes were independent
    scale: np.ndarray  # of the sample's variances
    converged: np.ndarray


class ShareModel:
    """A basis and a cohort's terms, cut down to the fitted genes."""

    def __init__(self, basis: Basis, terms: ShareTerms) -> None:
        self.basis, self.genes = basis, np.flatnonzero(terms.weight)
        self._state_share, self._scale = terms.state_share, float(terms.scale)
        self.design = Design(
            states=self.cut(basis.states),
            state_type=basis.state_type.astype(np.int64),
            factors=self.cut(basis.factors),
            malignant=int(basis.malignant),
            shift=self.cut(terms.shift),
            variance=self.cut(terms.variance),
            weight=self.cut(terms.weight),
            noise=_NOISE,
            state_prior=_STATE_PRIOR * terms.state_share * np.bincount(basis.state_type)[basis.state_type],
            type_prior=_TYPE_PRIOR * basis.n_types * terms.type_share,
            freedom=FREEDOM,
            excess_weight=EXCESS_WEIGHT,
        )

    def cut(self, values: np.ndarray) -> np.ndarray:
        """Keep the fitted genes."""
        return np.ascontiguousarray(values.take(self.genes, axis=-1), np.float32)

    def start(self, observed: np.ndarray) -> np.ndarray:
        """Return rough points from a few multiplicative updates, which cannot go far wrong."""
        design, basis = self.design, self.basis
        states = design.states * np.exp(design.shift)[design.state_type]
        points = np.zeros((len(observed), len(states) + len(design.factors)))
        for point, values in zip(points, observed, strict=True):  # one by one, so that blocks cannot change a result
            amounts = (self._state_share / basis.n_types).astype(np.float32)
            for _ in range(10):
                expected = amounts @ states
                weight = design.weight / np.sqrt(expected + 1e-4)
                amounts *= (states @ (weight * (values + 1e-7) / expected)) / (states @ weight) + 1e-6
            totals = np.bincount(design.state_type, amounts)
            totals += totals.sum() * (np.arange(len(totals)) == basis.malignant)  # cancer first, look-alikes after
            point[: len(states)] = (amounts + (totals + 0.01 * totals.sum())[design.state_type] * self._state_share) / 2
        return points

    def fit(self, profiles: np.ndarray, reads: np.ndarray) -> Points:
        """Fit samples, given as shares of their `reads`."""
        observed, basis = self.cut(profiles), self.basis
        points, n_states = self.start(observed), len(basis.states)
        covariance, converged = np.empty((len(points), basis.n_types, basis.n_types)), np.empty(len(points), bool)
        scale = np.empty(len(points))
        workspace, membership = _workspace(*self.design.shift.shape), basis.membership
        for row, point in enumerate(points):
            scale[row], converged[row], factor = improve(
                self.design, observed[row], 1 / reads[row], point, self._scale, _MOST_STEPS, _TOLERANCE, workspace
            )
            amounts = membership @ point[:n_states]
            slopes = np.zeros((basis.n_types, len(point)))
            slopes[:, :n_states] = (membership - amounts[:, None] / amounts.sum()) / amounts.sum()
            whitened = solve_triangular(factor[:-1], slopes.T, lower=True, check_finite=False)
            covariance[row] = whitened.T @ whitened
        return Points(points[:, :n_states], points[:, n_states:], covariance, scale, converged)


def _workspace(*shape: int) -> Workspace:
    return Workspace(*(np.empty(size, np.float32) for size in (shape, shape, shape[-1], shape[-1])))
