"""Learn from a cohort how its platform and its cancers differ from the reference's."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from unbulk._core.blocks import map_items
from unbulk._prism.adaptive import constants as c
from unbulk._prism.adaptive.markers import gene_weights
from unbulk._prism.adaptive.shares import Prediction, ShareModel, ShareTerms, t_weight

if TYPE_CHECKING:
    from unbulk._prism.adaptive.basis import Basis, Variation
    from unbulk._prism.adaptive.shares import Observed

_BLOCK_ROWS = 16


def learn_shares(
    basis: Basis,
    variation: Variation,
    profiles: np.ndarray,
    reads: np.ndarray,
    *,
    target: np.ndarray,
    absent: np.ndarray,
    kept: np.ndarray,
    n_jobs: int | None,
) -> ShareTerms:
    """Alternate between fitting the samples and updating what they have in common."""
    weight = gene_weights(variation.mean, basis.usable & profiles.any(axis=0), kept)
    variance = variation.between_samples + variation.counting / 2
    zeros = np.zeros(len(weight))
    terms = ShareTerms(weight, zeros, zeros, zeros, variance, c.FIRST_PLATFORM_VARIANCE, 1.0, 0.0, len(reads))
    model = ShareModel(basis, terms)
    cohort = _Learner(model, model.observe(profiles, reads, target, absent), variation)
    for index in range(c.ROUNDS):
        terms = cohort.update(terms, cohort.refit(terms, 1 if index else c.FIRST_STEPS, n_jobs), is_first=not index)
    return terms


class _Learner:
    """The samples that parameters are learned from, with their current points."""

    def __init__(self, model: ShareModel, observed: Observed, variation: Variation) -> None:
        self.basis, self.genes, self.observed = model.basis, model.genes, observed
        self.marker_weight, self.type_variance = model.weight, model.variance
        self.mean_variance = c.MEAN_VARIANCE * model.variance / np.sqrt(variation.n_rows)[:, None]
        self.covariates = model.basis.covariates / c.SLOPE_SD
        self.points, self.scale = model.start(observed), np.ones(len(observed.values))

    def refit(self, terms: ShareTerms, n_steps: int, n_jobs: int | None) -> Prediction:
        """Step every sample's point under these parameters."""
        blocks = [slice(start, start + _BLOCK_ROWS) for start in range(0, len(self.scale), _BLOCK_ROWS)]
        pieces = map_items(partial(self._refit_block, ShareModel(self.basis, terms), n_steps), blocks, n_jobs=n_jobs)
        return Prediction(*map(np.concatenate, zip(*pieces, strict=True)))

    def _refit_block(self, model: ShareModel, n_steps: int, rows: slice) -> Prediction:
        observed = self.observed.take(rows)
        for _ in range(n_steps):
            self.points[rows], self.scale[rows], _precision = model.step(self.points[rows], self.scale[rows], observed)
        return model.predict(self.points[rows], observed)

    def update(self, terms: ShareTerms, at: Prediction, *, is_first: bool) -> ShareTerms:
        """Return the parameters that suit the current fit."""
        n_samples, genes, residual = len(self.scale), self.genes, at.residual
        variance, centred = at.variance * self.scale[:, None].astype(np.float32), residual
        if is_first:  # the scales still hold the platform's variance
            variance, centred = at.variance, residual - np.median(residual, axis=0) * (n_samples / (n_samples + 1))
        precision = t_weight(centred**2 / variance) / variance
        precision *= np.where(centred > 0, np.float32(c.EXCESS_WEIGHT), np.float32(1))
        total = precision.sum(axis=0)
        mean_share = np.einsum("sg,skg->kg", precision, at.share) / total
        gap = (residual * precision).sum(axis=0) / total + terms.platform[genes]
        gap_variance = 1 / total + (mean_share**2 * self.mean_variance).sum(axis=0)

        squared = (gap - terms.trend[genes]) ** 2
        platform_variance = _variance_component(squared, gap_variance, terms.platform_variance)
        typical = t_weight(squared / (platform_variance + gap_variance))
        prior_precision = self.marker_weight * typical / (platform_variance + gap_variance)
        rescale, slopes = self._common_step(at, precision * self.marker_weight, mean_share, gap, prior_precision)
        self.points[:, : len(self.basis.states)] *= np.exp(rescale)[self.basis.state_type]
        trend, prior = slopes @ self.covariates, platform_variance / typical
        platform = trend.copy()
        platform[genes] += (gap - rescale @ mean_share - trend[genes]) * prior / (prior + gap_variance)
        residual -= rescale.astype(np.float32) @ at.share + (platform - terms.platform)[genes]

        shift, weight = terms.malignant_shift.copy(), np.zeros_like(terms.weight)
        if self.basis.malignant >= 0:
            share, old = at.share[:, self.basis.malignant], shift[genes].astype(np.float32)
            ridge = (1 + c.SHIFT_SAMPLES / n_samples) / (c.MALIGNANT_SHIFT * self.type_variance[self.basis.malignant])
            information = (precision * share**2).sum(axis=0)
            shift[genes] = ((precision * share * residual).sum(axis=0) + information * old) / (information + ridge)
            residual -= share * (shift[genes] - old)
        # Genes that vary between samples more than the model allows are mostly markers of a state that it lacks.
        spread = np.minimum(residual**2 / at.variance, c.T_DF**2)
        excess = (spread.sum(axis=0) / (spread.mean() + c.TRACE) + c.SPREAD_PRIOR_DF) / (n_samples + c.SPREAD_PRIOR_DF)
        weight[genes] = self.marker_weight * excess**-c.SPREAD_EXPONENT
        return replace(
            terms,
            weight=weight,
            platform=platform,
            trend=trend,
            malignant_shift=shift,
            platform_variance=platform_variance,
            scale=float(np.median(self.scale)),
            bulk_slope=float(slopes[-1]),
        )

    def _common_step(
        self, at: Prediction, precision: np.ndarray, mean_share: np.ndarray, gap: np.ndarray, prior: np.ndarray
    ) -> list[np.ndarray]:
        """Return a log factor for each type in all samples at once, and the platform's slopes on the covariates.

        More of a type everywhere looks like a platform that favours its markers. Alternating steps hardly move along
        that ridge, so this takes a Newton step with the platform effects integrated out. Two things inform it: the
        effects' prior, and how each gene follows the types' shares from sample to sample.
        """
        n_samples, n_types = at.share.shape[:2]
        root = np.sqrt(precision)
        centred = (at.share - mean_share) * root[:, None]
        # A sample's errors are correlated across genes, so few samples say little however many genes there are.
        weight = 1 / (1 + (c.CONTRAST_SAMPLES / n_samples) ** 4)
        design = np.vstack([mean_share, self.covariates[:, self.genes]])
        curvature = (design * prior) @ design.T + c.STEP_PRECISION * np.eye(len(design))
        gradient = (design * prior) @ gap
        curvature[:n_types, :n_types] += weight * (centred @ centred.transpose(0, 2, 1)).sum(axis=0)
        gradient[:n_types] += weight * (centred @ (root * at.residual)[..., None]).sum(axis=0)[:, 0]
        rescale, slopes = np.split(np.linalg.solve(curvature, gradient), [n_types])
        return [np.clip(rescale, -c.LARGEST_STEP, c.LARGEST_STEP), slopes]


def _variance_component(squared: np.ndarray, known: np.ndarray, variance: float) -> float:
    """Estimate the variance that heavy-tailed values have beyond their known one, by fixed-point steps."""
    for _ in range(c.ROUNDS):
        total = variance + known
        variance *= float(np.sum(t_weight(squared / total) * squared / total**2) / np.sum(1 / total))
    return max(variance, c.LEAST_PLATFORM_VARIANCE)
