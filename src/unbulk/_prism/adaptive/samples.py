"""Estimate each sample's fractions, with the cohort's parameters fixed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from unbulk._core.blocks import map_items
from unbulk._prism.adaptive import constants as c
from unbulk._prism.adaptive.presence import Evidence
from unbulk._prism.adaptive.shares import Mode, ShareModel
from unbulk._prism.adaptive.uncertainty import Errors, share_variance
from unbulk._stats.rna_share import rna_share

if TYPE_CHECKING:
    from unbulk._prism.adaptive.basis import Basis
    from unbulk._prism.adaptive.shares import Observed, ShareTerms

BLOCK_ROWS = 16


class Samples(NamedTuple):
    """Bulk samples, and what is known about them; NaN where it is not."""

    profiles: np.ndarray  # shares of the reads on the usable genes
    reads: np.ndarray
    aneuploidy: np.ndarray  # columns: the score, and its noise
    purity: np.ndarray  # columns: the share of cancer cells, and its sd

    def take(self, rows: np.ndarray | slice) -> Samples:
        """Keep some samples."""
        return Samples(*(array[rows] for array in self))


class Estimates(NamedTuple):
    """Arrays with a row for each sample."""

    amounts: np.ndarray  # of the states
    scores: np.ndarray  # on the basis's factors and covariates
    fractions: np.ndarray
    sd: np.ndarray
    misfit: np.ndarray
    cancer_probability: np.ndarray
    converged: np.ndarray

    @property
    def has_cancer(self) -> np.ndarray:
        """Which samples more likely hold cancer than not."""
        return self.cancer_probability >= 0.5


def joined[T: tuple[np.ndarray, ...]](pieces: list[T]) -> T:
    """Stack blocks of samples."""
    return type(pieces[0])(*map(np.concatenate, zip(*pieces, strict=True)))


def purity_target(purity: np.ndarray, rna_ratio: float) -> np.ndarray:
    """Turn known shares of cancer cells and their sds into shares of RNA and their weights in the fit."""
    value, sd = purity.T
    slope = rna_ratio / (1 + (rna_ratio - 1) * value) ** 2
    target = np.column_stack([rna_share(value, rna_ratio), c.PURITY_DESIGN_EFFECT / (sd * slope) ** 2])
    return np.where(value[:, None] > 0, target, 0.0)


@dataclass
class SampleModel:
    """Fits each sample alone: with cancer, and again without it where the evidence is against it."""

    basis: Basis
    terms: ShareTerms
    mitotic: np.ndarray  # the positions of the genes of mitosis
    rna_ratio: float = 1.0  # of a cancer cell to the average other cell
    quiet_log_odds: float = 0.0

    def __post_init__(self) -> None:
        self.shares = ShareModel(self.basis, self.terms)
        self._trend = (np.exp(self.terms.trend) * self.basis.usable).astype(np.float32)

    def fit_all(self, samples: Samples, n_jobs: int | None) -> Estimates:
        """Fit samples that are in memory."""
        blocks = [samples.take(slice(start, start + BLOCK_ROWS)) for start in range(0, len(samples.reads), BLOCK_ROWS)]
        return joined([estimates for estimates, _ in map_items(self.fit, blocks, n_jobs=n_jobs)])

    def fit(self, samples: Samples) -> tuple[Estimates, np.ndarray]:
        """Return a block's estimates, and the profiles that the reference alone would give it."""
        malignant, (purity, purity_sd) = self.basis.malignant, samples.purity.T
        estimates, expected, evidence, _ = self.fit_given(samples, purity != 0)
        if malignant < 0 or self.basis.n_types == 1:
            return estimates, expected
        probability = evidence.cancer_probability(self.quiet_log_odds)
        probability = np.select([purity == 0, purity > 2 * purity_sd], [0.0, 1.0], probability)
        kept = probability >= c.LEAST_PROBABILITY
        is_malignant = np.arange(self.basis.n_types) == malignant
        others = estimates.fractions * ~is_malignant
        gap = estimates.fractions - others / others.sum(axis=1, keepdims=True)
        if len(absent := np.flatnonzero(~kept & (purity != 0))):
            without, expected[absent], _, _ = self.fit_given(samples.take(absent), np.zeros(len(absent), bool))
            for array, values in zip(estimates, without, strict=True):
                array[absent] = values
        # The error is that around the chosen answer, with the chance that the other one is right.
        variance = estimates.sd**2 + np.where(kept, 1 - probability, probability)[:, None] * gap**2
        weight = purity_target(samples.purity, self.rna_ratio)[:, 1] / c.PURITY_DESIGN_EFFECT
        variance[:, malignant] /= 1 + weight * variance[:, malignant]
        return estimates._replace(sd=np.sqrt(variance), cancer_probability=probability), expected

    def fit_given(self, samples: Samples, has_cancer: np.ndarray) -> tuple[Estimates, np.ndarray, Evidence, Errors]:
        """Fit with or without cancer. Also returns the expected profiles, and what is judged from the fit."""
        basis, shares, profiles = self.basis, self.shares, samples.profiles
        observed = shares.observe(profiles, samples.reads, purity_target(samples.purity, self.rna_ratio), has_cancer)
        rigid, mode = self._modes(observed)
        amounts, scores = np.split(shares.match_reads(mode.points, observed), [shares.n_states], axis=1)
        parts = basis.expected(amounts, scores)
        expected = parts.sum(axis=1)
        fractions = (parts @ (profiles / expected)[..., None])[..., 0].astype(np.float64)
        fractions /= fractions.sum(axis=1, keepdims=True)
        expected *= self._trend
        explained = c.EXPLAINED_FOLD * (expected + observed.read)
        misfit = np.maximum(profiles * basis.usable - explained, 0).sum(axis=1).astype(np.float64)
        errors = Errors(shares.share_variance(mode) / mode.scale[:, None], mode.scale, misfit, samples.reads)
        sd = np.sqrt(share_variance(fractions, errors, self.terms, basis.correlation))
        estimates = Estimates(amounts, scores, fractions, sd, misfit, 1.0 * has_cancer, mode.converged)
        seen, usual = (values[:, self.mitotic].sum(axis=1) + 1 / samples.reads for values in (profiles, expected))
        share, rigid_share = fractions[:, basis.malignant], shares.type_shares(rigid.points)[:, basis.malignant]
        return estimates, expected, Evidence(share, rigid_share, mode.scale, seen / usual, samples.aneuploidy), errors

    def _modes(self, observed: Observed) -> tuple[Mode, Mode]:
        """Fit roughly with the cancer held to the reference's, and then let it move."""
        shares, held = self.shares, observed.fixed.copy()
        held[:, shares.n_states : shares.n_states + len(self.basis.factors)] = True
        scale = np.full(len(held), float(self.terms.scale))
        rigid = shares.fit(shares.start(observed), scale, observed._replace(fixed=held), 10 * c.TOLERANCE)
        return rigid, shares.fit(rigid.points, rigid.scale, observed, c.TOLERANCE)
