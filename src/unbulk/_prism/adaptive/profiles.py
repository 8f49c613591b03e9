"""Learn a cohort's mean profiles, malignant factors and variances for every gene, by which residuals are split."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from unbulk._core.blocks import map_items
from unbulk._core.subsets import spread_subset
from unbulk._prism.adaptive import constants as c
from unbulk._prism.adaptive.gene_kernels import Findings, Genes, learn_genes
from unbulk._prism.adaptive.samples import joined

if TYPE_CHECKING:
    from unbulk._prism.adaptive.basis import Basis, Variation
    from unbulk._prism.adaptive.samples import Estimates, Samples
    from unbulk._prism.adaptive.shares import ShareTerms

_GENES_A_TASK = 512


@dataclass(frozen=True)
class ProfileTerms:
    """What the split learns from a cohort."""

    gain: np.ndarray  # types x genes: the cohort's profile over the reference's
    variance: np.ndarray  # types x genes
    noise: np.ndarray  # the variance that all types share
    loadings: np.ndarray  # factors x genes: how the cohort's cancers differ from one another, log
    scoring: np.ndarray  # which genes score those factors
    reliability: np.ndarray  # types x genes: how far the bulk's value of the gene speaks of the type


def learn_profiles(
    basis: Basis, variation: Variation, shares: ShareTerms, samples: Samples, estimates: Estimates, n_jobs: int | None
) -> ProfileTerms:
    """Regress each gene on the fitted samples' expected parts, with priors that a pilot set of genes scales."""
    learner = _GeneLearner(basis, variation, shares, samples, estimates)
    expressed = np.flatnonzero(basis.usable & (variation.mean.max(axis=0) > c.EXPRESSED))
    expressed = expressed[np.argsort(variation.mean.sum(axis=0)[expressed], kind="stable")]  # whatever the genes' order
    positions = expressed[spread_subset(len(expressed), c.PILOT_GENES)]
    pilot = learner.load(positions)
    deviation = learner.tune(pilot, positions, c.PILOT_ROUNDS, n_jobs)
    n_tumours = estimates.has_cancer.sum() if basis.malignant >= 0 else 0
    n_factors = min(c.MOST_FACTORS, n_tumours // c.SAMPLES_A_FACTOR - 1, len(positions) // c.GENES_A_FACTOR)
    if n_factors > 0:
        learner.add_factors(deviation, n_factors)
        extended = learner.load(positions)
        extended.coefficients[:, :-n_factors] = pilot.coefficients
        learner.tune(extended, positions, c.FACTOR_ROUNDS, n_jobs)
    chunks = np.array_split(np.arange(len(basis.usable)), -(-len(basis.usable) // _GENES_A_TASK))
    results = map_items(learner.finish, chunks, n_jobs=n_jobs, progress="Learning profiles")
    coefficients, variances, reliability = (np.concatenate(pieces).T for pieces in zip(*results, strict=True))

    platform, shifts, loadings = np.split(coefficients, [1, 1 + basis.n_types])
    information = reliability[basis.malignant] * (loadings**2).sum(axis=0) / variances[basis.malignant]
    scoring = np.zeros(len(basis.usable), bool)
    scoring[expressed[np.argsort(-information[expressed], kind="stable")[: c.PILOT_GENES]]] = n_factors > 0
    gain = np.exp(platform + shifts + shares.trend)
    return ProfileTerms(gain, variances[:-1], variances[-1], loadings, scoring, np.clip(reliability, 0, 1))


class _GeneLearner:
    """The samples that profiles are learned from, and the current priors."""

    def __init__(
        self, basis: Basis, variation: Variation, shares: ShareTerms, samples: Samples, estimates: Estimates
    ) -> None:
        self.basis, self.estimates, self.profiles = basis, estimates, samples.profiles
        self.read, self.trend = (1 / samples.reads).astype(np.float32), np.exp(shares.trend).astype(np.float32)
        platform = np.full((1, len(basis.usable)), shares.platform_variance)
        shifts = c.SHIFT_VARIANCE * variation.of_mean + variation.counting + c.LEAST_SHIFT_VARIANCE
        self.mean_prior = np.vstack([platform, shifts]).T
        # A variance's prior has two terms, each with a scale a type: the reference's, and one for weak expression.
        shared = np.full_like(platform, c.SPLIT_NOISE)
        own = np.stack([variation.between_samples, c.WEAK_LEVEL / (variation.mean + 3 * c.WEAK_LEVEL)])
        if basis.malignant >= 0:
            # What a reference's cancers show of another type's marker is ambient RNA, whose variation means nothing.
            in_cancer = basis.states[basis.state_type == basis.malignant].max(axis=0)
            own[:, basis.malignant, in_cancer < c.AMBIENT_LEVEL * variation.mean.max(axis=0)] *= c.AMBIENT_VARIANCE
        self.terms = np.stack([np.vstack([own[0], shared]).T, np.vstack([own[1], 0 * shared]).T])
        self.scales = np.ones((2, 1, basis.n_types + 1))
        self.factor_scores, self.factor_scales = np.empty((0, len(self.read)), np.float32), np.empty((2, 1, 0))

    def load(self, positions: np.ndarray) -> Genes:
        """Gather some genes, at their priors."""
        expected = self.basis.expected(self.estimates.amounts, self.estimates.scores, positions) * self.trend[positions]
        variances = (self.terms[:, positions] * self.scales).sum(axis=0)
        loading_prior = (self.terms[:, positions, self.basis.malignant, None] * self.factor_scales).sum(axis=0)
        prior = np.hstack([self.mean_prior[positions], loading_prior + c.TRACE])
        arrays = (expected.transpose(2, 1, 0), self.profiles[:, positions].T, prior, variances, 0 * prior, variances)
        return Genes(*(np.array(array, np.float32, order="C") for array in arrays))

    def tune(self, pilot: Genes, positions: np.ndarray, n_rounds: int, n_jobs: int | None) -> np.ndarray:
        """Fit the pilot genes, moving the priors' scales to suit them. Returns their malignant deviations."""
        halves = range(0, len(positions), _GENES_A_TASK // 2)
        blocks = [Genes(*(array[start : start + halves.step] for array in pilot)) for start in halves]
        for _ in range(n_rounds):
            found = joined(list(map_items(partial(self._step, n_steps=1), blocks, n_jobs=n_jobs)))
            terms = self.terms[:, positions] * self.scales
            seen, predicted = np.einsum("gik,tgk->itk", found.evidence, terms / terms.sum(axis=0)) + c.SCALE_PRIOR_DF
            self.scales = np.maximum(self.scales * (seen / predicted)[:, None] ** c.OVERRELAXATION, c.LEAST_PRIOR_SCALE)
            prior = (self.terms[:, positions] * self.scales).sum(axis=0)
            pilot.variances[:] *= prior / pilot.variance_prior
            pilot.variance_prior[:] = prior
        return found.deviation

    def add_factors(self, deviation: np.ndarray, n_factors: int) -> None:
        """Take the principal components of the malignant deviations as factors."""
        deviation = np.clip(deviation, -c.LARGEST_GENE_STEP, c.LARGEST_GENE_STEP)
        deviation = (deviation - deviation.mean(axis=1, keepdims=True)).astype(np.float64)
        values, vectors = (array[..., ::-1] for array in np.linalg.eigh(deviation.T @ deviation))
        explained = (values[:n_factors] - values[n_factors:].mean()) / (values.sum() + c.TRACE)
        self.factor_scores = np.ascontiguousarray(vectors[:, :n_factors].T * np.sqrt(len(values)), np.float32)
        self.factor_scales = self.scales[..., self.basis.malignant, None] * explained

    def finish(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return some genes' coefficients, variances and reliability."""
        genes = self.load(positions)
        return genes.coefficients, genes.variances, self._step(genes, c.GENE_STEPS).reliability

    def _step(self, genes: Genes, n_steps: int) -> Findings:
        is_fresh = not genes.coefficients.any()
        arguments = (self.read, self.factor_scores, self.basis.malignant, n_steps + is_fresh)
        return learn_genes(genes, *arguments, is_fresh=is_fresh)
