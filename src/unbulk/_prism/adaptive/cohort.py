"""Learn from a cohort how its platform, its cancers and its usual composition differ from the reference's."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from unbulk._core.blocks import map_items
from unbulk._prism.adaptive.share_kernels import Design, Workspace, improve, predict
from unbulk._prism.adaptive.shares import EXCESS_WEIGHT, FREEDOM, ShareModel, ShareTerms

if TYPE_CHECKING:
    from unbulk._prism.adaptive.basis import Basis, Variation
    from unbulk._prism.problem import Problem

_N_GENES = 2300
_LEAST_LEVEL = 3e-5  # of a fitted gene, as a share of the reads of the type that expresses it most
_HIGHEST_LEVEL, _MOST_CONTRAST = 3e-3, 50.0  # past these, a gene gains no more weight
_MALIGNANT_SHIFT = 0.02  # the prior variance of the cohort's mean cancer profile, over that between patients
_COHORT_PULL = 0.4  # how far the prior of the types' shares moves from equal ones to the cohort's mean
_ROUNDS, _FIRST_STEPS = 6, 3
_SAMPLES_A_TASK = 8


def learn_shares(
    problem: Problem, basis: Basis, variation: Variation, profiles: np.ndarray, reads: np.ndarray
) -> ShareTerms:
    """Alternate between fitting some of a cohort's samples and updating what they have in common."""
    weight = _gene_weights(basis, variation.mean, problem.kept, profiles.any(axis=0))
    variance = variation.between_samples + variation.counting / 2
    terms = ShareTerms(
        weight=weight,
        shift=np.zeros_like(variance),
        variance=variance,
        length_trend=np.zeros(len(weight)),
        state_share=basis.state_share,
        type_share=np.full(basis.n_types, 1 / basis.n_types),
        platform_variance=0.3,
        scale=1.0,
        first_scale=1.0,
        n_samples=len(reads),
    )
    log_length = np.log(problem.reference.var["length"].astype(np.float64))
    log_length = (log_length - log_length[weight > 0].median()).fillna(0).clip(-2.5, 2.5).to_numpy()
    cohort = _Cohort(ShareModel(basis, terms), profiles, reads, variation, log_length, problem.n_jobs)
    for index in range(_ROUNDS):
        cohort.refit(terms, _FIRST_STEPS if index == 0 else 1)
        terms = cohort.update(terms, is_first=index == 0)
    return terms


def _gene_weights(basis: Basis, mean: np.ndarray, kept: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """Choose and weigh genes by level and by contrast between types.

    The errors of weakly contrasting genes are correlated, so that thousands of them would outvote the true markers.
    """
    level = mean.max(axis=0)
    contrast = np.exp(2 * np.log(mean + 1e-6).std(axis=0)) * np.maximum(basis.states.max(axis=0) / level, 1) ** 0.8
    contrast = np.minimum(contrast, _MOST_CONTRAST)
    candidates = np.flatnonzero(basis.usable & measured & (level > _LEAST_LEVEL))
    if len(candidates) < basis.n_types:
        raise ValueError(
            f"The bulk has reads for only {len(candidates)} of the genes that can be fitted, too few for "
            f"{basis.n_types} cell types. Check that the matrix holds expression, and pass more genes."
        )
    chosen = kept.copy()
    chosen[candidates[np.argsort(-(level * contrast**0.55)[candidates], kind="stable")[:_N_GENES]]] = True
    weight = chosen * np.minimum(level, _HIGHEST_LEVEL) ** 0.25 * contrast**0.95
    return weight / weight[chosen].mean()


def _t_weight(squared_z: np.ndarray) -> np.ndarray:
    """Return the weight that Student's t gives to a standardised residual."""
    return (FREEDOM + 1) / (FREEDOM + squared_z)


class _Cohort:
    """The samples that terms are learned from, with their current fit on the fitted genes."""

    def __init__(
        self,
        model: ShareModel,
        profiles: np.ndarray,
        reads: np.ndarray,
        variation: Variation,
        log_length: np.ndarray,
        n_jobs: int | None,
    ) -> None:
        self.basis, self.genes, self.n_jobs = model.basis, model.genes, n_jobs
        self.observed, self.reads, self.log_length = model.cut(profiles), reads, log_length
        self.base_weight, self.type_variance = model.design.weight, model.design.variance
        self.mean_variance = 0.7 * self.type_variance / np.sqrt(variation.n_rows)[:, None]
        self.points, self.scale = model.start(self.observed), np.ones(len(reads))
        self.share = np.empty((len(reads), *self.type_variance.shape), np.float32)
        self.residual, self.variance = np.empty_like(self.observed), np.empty_like(self.observed)
        self.platform, self.malignant_shift = np.zeros((2, len(self.genes)), np.float32)

    def refit(self, terms: ShareTerms, n_steps: int) -> None:
        """Step every sample's point under these terms."""
        step = partial(self._refit_some, ShareModel(self.basis, terms).design, n_steps)
        list(map_items(step, range(0, len(self.reads), _SAMPLES_A_TASK), n_jobs=self.n_jobs))

    def _refit_some(self, design: Design, n_steps: int, first: int) -> None:
        gain = np.empty_like(design.shift)
        for row in range(first, min(first + _SAMPLES_A_TASK, len(self.reads))):
            sample = (design, self.observed[row], 1 / self.reads[row], self.points[row])
            out = Workspace(gain, self.share[row], self.residual[row], self.variance[row])
            self.scale[row] = improve(*sample, self.scale[row], n_steps, 0.0, out)[0]
            predict(*sample, out)

    def update(self, terms: ShareTerms, *, is_first: bool) -> ShareTerms:
        """Return the terms that suit the current fit."""
        n_samples, basis, residual = len(self.reads), self.basis, self.residual
        variance, centred = self.variance * self.scale[:, None].astype(np.float32), residual
        if is_first:  # the scales still hold the platform's variance
            variance, centred = self.variance, residual - np.median(residual, axis=0) * (n_samples / (n_samples + 1))
        precision = _t_weight(centred**2 / variance) / variance
        precision *= np.where(centred > 0, np.float32(EXCESS_WEIGHT), np.float32(1))
        total = precision.sum(axis=0)
        mean_share = np.einsum("sg,skg->kg", precision, self.share) / total
        gap = (residual * precision).sum(axis=0) / total + self.platform
        gap_variance = 1 / total + (mean_share**2 * self.mean_variance).sum(axis=0)

        trend = terms.length_trend[self.genes]
        platform_variance = terms.platform_variance
        for _ in range(6):
            squared, spread = (gap - trend) ** 2, platform_variance + gap_variance
            ratio = np.sum(_t_weight(squared / spread) * squared / spread**2) / np.sum(1 / spread)
            platform_variance = max(float(platform_variance * ratio), 1e-3)
        typical = _t_weight((gap - trend) ** 2 / (platform_variance + gap_variance))
        weight = self.base_weight * typical**1.6

        prior_precision = weight * typical / (platform_variance + gap_variance)
        rescale, slope = self._common_step(precision * weight.astype(np.float32), mean_share, gap, prior_precision)
        self.points[:, : len(basis.states)] *= np.exp(rescale)[basis.state_type]
        gap, trend = gap - rescale @ mean_share, slope * self.log_length[self.genes]
        prior = platform_variance / typical
        platform = (trend + (gap - trend) * prior / (prior + gap_variance)).astype(np.float32)
        residual -= rescale.astype(np.float32) @ self.share + platform - self.platform
        self.platform = platform

        shift = np.zeros_like(terms.shift)
        shift[:, self.genes] = platform
        if basis.malignant >= 0:
            shift[basis.malignant, self.genes] += self._shift_malignant(precision)
        # Genes that vary between samples more than the model allows are mostly markers of a state that it lacks.
        spread = np.minimum(residual**2 / self.variance, 50)
        weight *= ((spread.sum(axis=0) / (spread.mean() + 1e-12) + 8) / (n_samples + 8)) ** -0.8
        weights = np.zeros_like(terms.weight)
        weights[self.genes] = np.maximum(weight * self.base_weight.sum() / weight.sum(), 1e-6)
        amounts = self.points[:, : len(basis.states)]
        totals = amounts @ basis.membership.T
        blends, pull = amounts / totals[:, basis.state_type], _COHORT_PULL * n_samples / (n_samples + 5)
        return replace(
            terms,
            weight=weights,
            shift=shift,
            length_trend=slope * self.log_length,
            state_share=(blends.sum(axis=0) + 3 * basis.state_share) / (n_samples + 3),
            type_share=pull * (totals / totals.sum(axis=1, keepdims=True)).mean(axis=0) + (1 - pull) / basis.n_types,
            platform_variance=platform_variance,
            scale=float(np.median(self.scale)),
            first_scale=float(np.median(self.scale)) if is_first else terms.first_scale,
        )

    def _common_step(
        self, precision: np.ndarray, mean_share: np.ndarray, gap: np.ndarray, prior_precision: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """Return a log factor for each type in all samples at once, and the platform's slope on log length.

        More of a type everywhere looks like a platform that favours its markers. Alternating steps hardly move along
        that ridge, so this takes a Newton step with the platform factors integrated out. Two things inform it: the
        factors' prior, and how each gene follows the types' shares from sample to sample.
        """
        n_samples, n_types = self.share.shape[:2]
        root = np.sqrt(precision)
        centred = (self.share - mean_share) * root[:, None]
        # A sample's errors are correlated across genes, so few samples say little however many genes there are.
        trust = 0.7 * n_samples**2 / (n_samples**2 + 30**2)
        covariates = np.vstack([mean_share, self.log_length[self.genes]])
        curvature = (covariates * prior_precision) @ covariates.T + 10 * np.eye(n_types + 1)
        gradient = (covariates * prior_precision) @ gap
        curvature[:n_types, :n_types] += trust * (centred @ centred.transpose(0, 2, 1)).sum(axis=0)
        gradient[:n_types] += trust * (centred @ (root * self.residual)[..., None]).sum(axis=0)[:, 0]
        step = np.linalg.solve(curvature, gradient)
        return np.clip(step[:n_types], -0.5, 0.5), float(step[-1])

    def _shift_malignant(self, precision: np.ndarray) -> np.ndarray:
        """Let the cohort's cancers differ a little, on average, from the reference's."""
        share, old = self.share[:, self.basis.malignant], self.malignant_shift
        prior = 1 / (_MALIGNANT_SHIFT * self.type_variance[self.basis.malignant])
        new = (precision * share * (self.residual + share * old)).sum(axis=0) / (
            (precision * share**2).sum(axis=0) + prior
        )
        self.residual -= share * (new - old)
        self.malignant_shift = new
        return new
