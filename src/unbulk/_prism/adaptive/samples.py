"""Estimate each sample's fractions, with the cohort's parameters fixed."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import expit, logit

from unbulk._core.blocks import map_items
from unbulk._prism.adaptive import constants as c
from unbulk._prism.adaptive.presence import Evidence, outside_log_odds
from unbulk._prism.adaptive.quiet import like_normals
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
    tissue: np.ndarray  # see `TissueScores`
    markers: np.ndarray  # rough shares of the types of normal_types.py
    purity: np.ndarray  # columns: the share of cancer cells, and its sd

    def take(self, rows: np.ndarray | slice) -> Samples:
        """Keep some samples."""
        return Samples(*(array[rows] for array in self))

    @property
    def known_log_odds(self) -> np.ndarray:
        """What known purities say of the presence of cancer: infinite, or 0."""
        return np.select([self.purity[:, 0] == 0, self.purity[:, 0] > c.SURE_PURITY], [-np.inf, np.inf])

    @property
    def log_odds(self) -> np.ndarray:
        """The odds of cancer by the usual rate, and the evidence that needs no fit."""
        return logit(c.USUAL_CANCER_RATE) + self.known_log_odds + outside_log_odds(self.tissue[:, 2], self.aneuploidy)

    @property
    def bound_purity(self) -> np.ndarray:
        """The known purities that act in the fit, and NaN for the others."""
        return np.where((self.purity[:, 0] > 0) & np.isfinite(self.purity[:, 1]), self.purity[:, 0], np.nan)

    def unbound(self) -> Samples:
        """Keep of the known purities only whether there is cancer."""
        return self._replace(purity=np.column_stack([self.purity[:, 0], np.full(len(self.reads), np.inf)]))


class Estimates(NamedTuple):
    """Arrays with a row for each sample."""

    amounts: np.ndarray  # of the states
    scores: np.ndarray  # on the basis's factors and covariates
    fractions: np.ndarray
    variance: np.ndarray  # of the fractions, and then of the shares of the reference's states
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


def _with_share(fractions: np.ndarray, part: int, share: np.ndarray) -> np.ndarray:
    """Set one type's share, and scale the others to the rest."""
    others = fractions * (np.arange(fractions.shape[1]) != part)
    others *= ((1 - share) / others.sum(axis=1))[:, None]
    others[:, part] = share
    return others


def _kept(probability: np.ndarray) -> np.ndarray:
    """Weigh the fit with cancer against that without."""
    return np.minimum(probability / c.FULL_PROBABILITY, 1) ** 2 * (probability >= c.LEAST_PROBABILITY)


@dataclass
class SampleModel:
    """Fits each sample alone: with cancer, and again without it where the evidence is against it."""

    basis: Basis
    terms: ShareTerms
    mitotic: np.ndarray  # the positions of the genes of mitosis
    rna_ratio: float = 1.0  # of a cancer cell to the average other cell
    prior_log_odds: float = 0.0

    def __post_init__(self) -> None:
        self.shares = ShareModel(self.basis, self.terms)
        # For the evidence, under a prior too weak to give the cancer a share. A cohort without cancer would teach it
        # to look normal, so its shift counts only as far as most samples were found to be tumours without it.
        shift = self.terms.malignant_shift * np.interp(self.prior_log_odds, c.MOSTLY_TUMOURS, (0, 1))
        rigid = replace(self.basis, correlation=0.0, factors=self.basis.factors[:0])
        self._rigid = ShareModel(rigid, replace(self.terms, malignant_shift=shift))
        self._trend = (np.exp(self.terms.trend) * self.basis.usable).astype(np.float32)

    def fit_all(self, samples: Samples, n_jobs: int | None) -> Estimates:
        """Fit samples that are in memory."""
        blocks = [samples.take(slice(start, start + BLOCK_ROWS)) for start in range(0, len(samples.reads), BLOCK_ROWS)]
        return joined([estimates for estimates, _ in map_items(self.fit, blocks, n_jobs=n_jobs)])

    def fit(self, samples: Samples) -> tuple[Estimates, np.ndarray]:
        """Return a block's estimates, and the profiles that the reference alone would give it."""
        basis, malignant, may_have_cancer = self.basis, self.basis.malignant, samples.purity[:, 0] != 0
        estimates, expected, evidence, _ = self.fit_given(samples, may_have_cancer)
        if malignant < 0 or basis.n_types == 1:
            return estimates, expected
        share, tissue_variance = self._cancer_share(estimates.fractions[:, malignant], samples)
        # How every type and state follows the cancer's share, while the others keep their proportions.
        none, whole = (_with_share(estimates.fractions, malignant, 0 * share + end) for end in (0, 1))
        slopes = basis.with_states(estimates.amounts, whole - none)
        estimates.fractions[:] = none + share[:, None] * (whole - none)
        estimates.variance[:] += tissue_variance[:, None] * slopes**2

        log_odds = samples.log_odds if basis.learns_cancer else samples.known_log_odds + evidence.log_odds
        log_odds += self.prior_log_odds
        limit = c.SURE_LOG_ODDS if basis.saw_both else logit(c.FULL_PROBABILITY)
        if len(rows := np.flatnonzero(may_have_cancer & (log_odds < limit))):
            without, its_expected, its_evidence, _ = self.fit_given(samples.take(rows), np.zeros(len(rows), bool))
            if basis.saw_both:  # the cohort's normals and its cancers are equally flexible, so their fits compare
                log_odds[rows] += c.SCALE_RATIO_SLOPE * np.log(
                    its_evidence.scale / evidence.scale[rows] / c.EVEN_SCALE_RATIO
                )
            kept = _kept(expit(log_odds[rows]))
            for array, values in zip((*estimates, expected), (*without, its_expected), strict=True):
                array[rows] = (kept * array[rows].T + (1 - kept) * values.T).T
        probability = expit(log_odds)
        doubt = probability * (1 - _kept(probability)) ** 2 + (1 - probability) * _kept(probability) ** 2
        variance = estimates.variance + (doubt * share**2)[:, None] * slopes**2
        weight = purity_target(samples.purity, self.rna_ratio)[:, 1] / c.PURITY_DESIGN_EFFECT
        variance[:, malignant] /= 1 + weight * variance[:, malignant]
        return estimates._replace(variance=variance, cancer_probability=probability), expected

    def _cancer_share(self, by_markers: np.ndarray, samples: Samples) -> tuple[np.ndarray, np.ndarray]:
        """Average the markers' share with that of the RNA purity model, and give the error that real tissue adds.

        Markers cannot see normal cells that resemble the cancer, nor a cancer that resembles its stroma. That matters
        as far as the tumours differ from the reference's. The model, for its part, knows only bulk of solid tissue.
        """
        terms, basis = self.terms, self.basis
        # The platform effect takes up part of the residuals of a few samples.
        unlike = np.interp(terms.scale + c.PRIOR_SCALE / terms.n_samples, c.UNLIKE_SCALES, (0, 1))
        trust = c.RNA_PURITY_WEIGHT * unlike
        if basis.learns_cancer:  # from these very samples, so that their fit says nothing
            unlike, trust = np.float64(1), np.float64(c.LEARNED_RNA_PURITY_WEIGHT)
        trust *= np.interp(terms.bulk_slope, c.BULK_SLOPES, (0, basis.is_solid))
        trust = trust * np.minimum((1 - by_markers) / c.LEAST_STROMA, 1)
        is_open = np.isnan(samples.bound_purity) & (samples.purity[:, 0] != 0)
        purity, its_variance = np.nan_to_num(samples.tissue[:, :2].T)
        weight = trust * (is_open & (its_variance > 0))
        share = weight * rna_share(purity, c.USUAL_RNA_RATIO) + (1 - weight) * by_markers
        variance = c.TISSUE_SD**2 * 4 * share * (1 - share) * (weight**2 * its_variance + (1 - weight) ** 2)
        return share, is_open * unlike * variance

    def fit_given(self, samples: Samples, has_cancer: np.ndarray) -> tuple[Estimates, np.ndarray, Evidence, Errors]:
        """Fit with or without cancer. Also returns the expected profiles, and what is judged from the fit."""
        basis, shares, profiles = self.basis, self.shares, samples.profiles
        absent = basis.absent_types(has_cancer, samples.markers)
        observed = shares.observe(profiles, samples.reads, purity_target(samples.purity, self.rna_ratio), absent)
        rigid, mode = self._modes(observed)
        amounts, scores = np.split(shares.match_reads(mode.points, observed), [shares.n_states], axis=1)
        expected, fractions = basis.reads_by_type(amounts, scores, profiles)
        fractions /= fractions.sum(axis=1, keepdims=True)
        expected *= self._trend
        explained = c.EXPLAINED_FOLD * (expected + observed.read)
        misfit = np.maximum(profiles * basis.usable - explained, 0).sum(axis=1).astype(np.float64)
        posterior = shares.share_variance(mode, np.hstack([shares.membership.T, basis.state_map])) / mode.scale[:, None]
        errors = Errors(posterior, mode.scale, misfit, samples.reads)
        variance = share_variance(basis.with_states(amounts, fractions), errors, self.terms, basis.correlation)
        estimates = Estimates(amounts, scores, fractions, variance, misfit, 1.0 * has_cancer, 1.0 * mode.converged)
        floor = c.LOG_FLOOR + 1 / samples.reads  # a cancer that hardly divides says nothing this way
        seen, usual = (values[:, self.mitotic].sum(axis=1) + floor for values in (profiles, expected))
        share, rigid_share = fractions[:, basis.malignant], shares.type_shares(rigid.points)[:, basis.malignant]
        is_blood = np.isnan(samples.tissue[:, 2]) & (not basis.is_solid)
        outside = samples.tissue[:, 2], samples.aneuploidy, is_blood, like_normals(profiles, basis.normal_tissue)
        return estimates, expected, Evidence(share, rigid_share, mode.scale, seen / usual, *outside), errors

    def _modes(self, observed: Observed) -> tuple[Mode, Mode]:
        """Fit roughly with the cancer held to the reference's, and then let it move."""
        points, scale = self.shares.start(observed), np.full(len(observed.read), float(self.terms.scale))
        free = np.delete(np.arange(points.shape[1]), self.shares.n_states + np.arange(len(self.basis.factors)))
        held = observed._replace(fixed=observed.fixed[:, free])
        rigid = self._rigid.fit(points[:, free], scale, held, 10 * c.TOLERANCE)
        points[:, free] = rigid.points
        return rigid, self.shares.fit(points, rigid.scale, observed, c.TOLERANCE)
