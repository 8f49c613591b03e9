"""Learn a cohort's mean profiles, malignant factors and variances for every gene, by which residuals are split."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from unbulk._core.blocks import map_items
from unbulk._prism.adaptive.gene_kernels import Genes, learn_genes
from unbulk._prism.adaptive.split_kernels import Spread

if TYPE_CHECKING:
    from unbulk._prism.adaptive.basis import Basis, Variation
    from unbulk._prism.adaptive.shares import ShareTerms

_PILOT_GENES = 1500  # these set the scale of the variances, and the samples' scores on the factors
_SCORING_GENES = 1500
_GENES_A_TASK = 512
_MOST_FACTORS, _SAMPLES_A_FACTOR = 10, 4
_PILOT_ROUNDS, _FACTOR_ROUNDS, _STEPS = 6, 3, 3
_SHIFT_VARIANCE = 0.3  # of a type's cohort mean, over that of a mean of the reference's patients
_NOISE = 0.02


@dataclass(frozen=True)
class ProfileTerms:
    """What the split learns from a cohort."""

    gain: np.ndarray  # types x genes: the cohort's profile over the reference's
    variance: np.ndarray  # types x genes
    noise: np.ndarray  # the variance that all types share
    loadings: np.ndarray  # factors x genes: how the cohort's cancers differ from one another, log
    scoring: np.ndarray  # which genes score those factors
    reliability: np.ndarray  # types x genes: the share of a type's variance that a sample reveals

    def spread(self, basis: Basis) -> Spread:
        """Lay the terms out for the kernels."""
        arrays = (self.gain, np.sqrt(self.variance), self.noise, self.loadings, self.loadings[:, self.scoring])
        gain, sd, noise, loadings, scoring_loadings = (np.ascontiguousarray(array, np.float32) for array in arrays)
        scoring = np.flatnonzero(self.scoring)
        return Spread(
            gain, sd, noise, loadings, scoring, scoring_loadings, int(basis.malignant), float(basis.correlation)
        )


def learn_profiles(
    basis: Basis,
    variation: Variation,
    shares: ShareTerms,
    amounts: np.ndarray,
    scores: np.ndarray,
    profiles: np.ndarray,
    reads: np.ndarray,
    n_jobs: int | None,
) -> ProfileTerms:
    """Regress each gene on the fitted samples' expected parts, with priors that a pilot set of genes scales."""
    learner = _Learner(basis, variation, shares, amounts, scores, profiles, reads, n_jobs)
    expressed = np.flatnonzero(basis.usable & (variation.mean.max(axis=0) > 2e-5))
    pilot = learner.load(expressed[:: -(-len(expressed) // _PILOT_GENES)])
    deviation = learner.tune(pilot, _PILOT_ROUNDS, is_fresh=True)
    n_factors = (
        min(_MOST_FACTORS, len(reads) // _SAMPLES_A_FACTOR - 1, len(deviation) // 20) if basis.malignant >= 0 else 0
    )
    if n_factors > 0:
        learner.tune(learner.add_factors(pilot, deviation, n_factors), _FACTOR_ROUNDS, is_fresh=False)
    chunks = np.array_split(np.arange(len(basis.usable)), -(-len(basis.usable) // _GENES_A_TASK))
    results = map_items(learner.finish, chunks, n_jobs=n_jobs, progress="Learning profiles")
    coefficients, variances, revealed = (np.concatenate(pieces).T for pieces in zip(*results, strict=True))

    n_types = basis.n_types
    gain = np.exp(np.clip(coefficients[0] + coefficients[1 : 1 + n_types] + shares.length_trend, -16, 16))
    loadings, scoring = coefficients[1 + n_types :], np.zeros(len(basis.usable), bool)
    if n_factors > 0:
        own, by_factors = revealed[basis.malignant], (loadings**2).sum(axis=0) / variances[basis.malignant]
        scoring[expressed[np.argsort(-(own * by_factors)[expressed], kind="stable")[:_SCORING_GENES]]] = True
        revealed[basis.malignant] = own * (1 + by_factors) / (1 + own * by_factors)  # factors vary the cancer too
    return ProfileTerms(gain, variances[:-1], variances[-1], loadings, scoring, np.clip(revealed, 0, 1))


@dataclass(frozen=True)
class _Pilot:
    positions: np.ndarray
    genes: Genes


class _Learner:
    """The samples that terms are learned from, and the current priors."""

    def __init__(
        self,
        basis: Basis,
        variation: Variation,
        shares: ShareTerms,
        amounts: np.ndarray,
        scores: np.ndarray,
        profiles: np.ndarray,
        reads: np.ndarray,
        n_jobs: int | None,
    ) -> None:
        self.basis, self.amounts, self.scores, self.profiles, self.n_jobs = basis, amounts, scores, profiles, n_jobs
        self.read, self.trend = (1 / reads).astype(np.float32), np.exp(shares.length_trend).astype(np.float32)
        n_genes = len(basis.usable)
        platform = np.full((1, n_genes), shares.platform_variance)
        self.mean_prior = np.vstack([platform, _SHIFT_VARIANCE * variation.of_mean + variation.counting + 0.01]).T
        # A variance's prior has two terms, each with a scale a type: the reference's, and one for weak expression.
        shared, weak = np.full((1, n_genes), _NOISE), 1e-6 / (variation.mean + 3e-6)
        self.terms = np.stack([np.vstack([variation.between_samples, shared]).T, np.vstack([weak, 0 * shared]).T])
        self.scales = np.ones((2, 1, basis.n_types + 1))
        self.factor_scores, self.factor_scales = np.empty((0, len(reads)), np.float32), np.empty((2, 1, 0))

    def load(self, positions: np.ndarray) -> _Pilot:
        """Gather some genes, at their priors."""
        expected = self.basis.expected(self.amounts, self.scores, positions) * self.trend[positions]
        variances = (self.terms[:, positions] * self.scales).sum(axis=0)
        loading_prior = (self.terms[:, positions, self.basis.malignant, None] * self.factor_scales).sum(axis=0) + 1e-5
        prior = np.hstack([self.mean_prior[positions], loading_prior])
        arrays = (expected.transpose(2, 1, 0), self.profiles[:, positions].T, prior, variances, 0 * prior, variances)
        return _Pilot(positions, Genes(*(np.array(array, np.float32, order="C") for array in arrays)))

    def tune(self, pilot: _Pilot, n_rounds: int, *, is_fresh: bool) -> np.ndarray:
        """Fit the pilot genes, moving the priors' scales to suit them. Returns their malignant deviations."""
        genes, starts = pilot.genes, range(0, len(pilot.positions), _GENES_A_TASK // 2)
        for index in range(n_rounds):
            fresh = is_fresh and index == 0

            def step(start: int, fresh: bool = fresh) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
                some = Genes(*(array[start : start + starts.step] for array in genes))
                return learn_genes(some, self.read, self.factor_scores, self.basis.malignant, 1 + fresh, fresh)

            results = zip(*map_items(step, starts, n_jobs=self.n_jobs), strict=True)
            evidence, _, deviation = (np.concatenate(pieces) for pieces in results)
            terms = self.terms[:, pilot.positions] * self.scales
            seen, predicted = np.einsum("gik,tgk->itk", evidence, terms / terms.sum(axis=0)) + 20
            self.scales = np.maximum(self.scales * (seen / predicted)[:, None] ** 1.5, 1e-3)
            prior = (self.terms[:, pilot.positions] * self.scales).sum(axis=0)
            genes.variances[:] *= prior / genes.variance_prior
            genes.variance_prior[:] = prior
        return deviation

    def add_factors(self, pilot: _Pilot, deviation: np.ndarray, n_factors: int) -> _Pilot:
        """Take the principal components of the malignant deviations as factors, and return the pilot with them."""
        malignant = self.basis.malignant
        deviation = np.clip(deviation, -3, 3)
        deviation = (deviation - deviation.mean(axis=1, keepdims=True)).astype(np.float64)
        values, vectors = (array[..., ::-1] for array in np.linalg.eigh(deviation.T @ deviation))
        explained = (values[:n_factors] - values[n_factors:].mean()) / (values.sum() + 1e-12)
        self.factor_scores = np.ascontiguousarray(vectors[:, :n_factors].T * np.sqrt(len(values)), np.float32)
        self.factor_scales = self.scales[..., malignant, None] * explained
        extended = self.load(pilot.positions)
        extended.genes.coefficients[:, :-n_factors] = pilot.genes.coefficients
        return extended

    def finish(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return some genes' coefficients, variances and revealed shares."""
        genes = self.load(positions).genes
        _, revealed, _ = learn_genes(genes, self.read, self.factor_scores, self.basis.malignant, _STEPS, True)
        return genes.coefficients, genes.variances, revealed
