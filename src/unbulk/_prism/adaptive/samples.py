"""Fit samples on given terms."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from unbulk._core.blocks import dense
from unbulk._prism.adaptive.shares import ShareModel
from unbulk._prism.adaptive.uncertainty import anchor, calibrated

if TYPE_CHECKING:
    from unbulk._core.blocks import Block
    from unbulk._prism.adaptive.basis import Basis
    from unbulk._prism.adaptive.shares import ShareTerms

_NOMINAL_READS = 2e7  # of a sample whose unit hides its depth
EXPLAINED_FOLD = 4.0  # platforms alone rarely put a gene further above its expectation


@dataclass(frozen=True)
class ReadScale:
    """Takes values on the shared genes to shares of a sample's reads on the usable genes."""

    usable: np.ndarray
    factors: np.ndarray | None  # by gene, for units that were divided by length
    are_counts: bool

    def __call__(self, values: Block) -> tuple[np.ndarray, np.ndarray]:
        """Return the shares and the number of reads, which is 0 for an empty sample."""
        profiles = dense(values.astype(np.float32), np.float32)  # a copy, since it is scaled in place
        if self.factors is not None:
            profiles *= self.factors.astype(np.float32)
        totals = (profiles * self.usable).sum(axis=1).astype(np.float64)
        profiles /= np.where(totals > 0, totals, 1).astype(np.float32)[:, None]
        return profiles, totals if self.are_counts else _NOMINAL_READS * (totals > 0)


class Samples(NamedTuple):
    """Arrays with a row for each sample."""

    amounts: np.ndarray  # of the states
    scores: np.ndarray  # on the reference's factors
    fractions: np.ndarray
    sd: np.ndarray
    misfit: np.ndarray
    converged: np.ndarray


class SampleModel:
    """Fits each sample alone."""

    def __init__(self, basis: Basis, terms: ShareTerms, rna_per_cell: np.ndarray | None, rna_ratio: float = 1) -> None:
        self.basis, self.shares = basis, ShareModel(basis, terms)
        self._trend = (np.exp(terms.length_trend) * basis.usable).astype(np.float32)
        self._terms, self._rna_per_cell, self._rna_ratio = terms, rna_per_cell, rna_ratio

    def fit(self, profiles: np.ndarray, reads: np.ndarray, purity: np.ndarray) -> tuple[Samples, np.ndarray]:
        """Return the fitted samples, and the profiles that the reference alone would give them."""
        basis, points = self.basis, self.shares.fit(profiles, reads)
        parts = basis.expected(points.amounts, points.scores)
        expected = parts.sum(axis=1)
        fractions = (parts @ (profiles / expected)[..., None])[..., 0].astype(np.float64)
        fractions /= fractions.sum(axis=1, keepdims=True)
        amounts, covariance = points.amounts, calibrated(points, fractions, reads, self._terms, basis.correlation)
        if np.isfinite(purity).any():
            free = fractions
            fractions, covariance = anchor(free, covariance, purity, self._ratios(free), basis.malignant)
            amounts = amounts * (fractions / free)[:, basis.state_type]
        expected *= self._trend
        misfit = np.maximum(
            profiles * basis.usable - EXPLAINED_FOLD * expected - 3 / reads[:, None].astype(np.float32), 0
        ).sum(axis=1)
        sd = np.sqrt(np.maximum(np.diagonal(covariance, axis1=1, axis2=2), 0))
        return Samples(amounts, points.scores, fractions, sd, misfit, points.converged), expected

    def _ratios(self, fractions: np.ndarray) -> np.ndarray:
        """Return the RNA of a cancer cell over that of each sample's average other cell."""
        if self._rna_per_cell is None:
            return np.full(len(fractions), self._rna_ratio)
        others = np.arange(fractions.shape[1]) != self.basis.malignant
        cells = (fractions / self._rna_per_cell)[:, others].sum(axis=1)
        return self._rna_per_cell[self.basis.malignant] * cells / fractions[:, others].sum(axis=1)
