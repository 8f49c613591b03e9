"""Learn one slide's own profile of each type, from the reference and a sample of the slide's spots."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from unbulk._core.subsets import spread_subset
from unbulk._prism.spots.likelihood import expected, to_shares, with_values

if TYPE_CHECKING:
    from unbulk._core.blocks import Block
    from unbulk._prism.reference import Reference

_MOST_GENES = 3000
_FLOOR = 2e-7  # of any gene's share of a profile
_STATE_PRIOR = 2e4  # counts of its type's mean that are added to a state
_PLATFORM_SHAPE = 2.0  # of the gamma prior on a gene's platform factor
_HALF_WEIGHT = 1e-3  # the share of the reads at which a gene counts half: overdispersion
_BLEND_SPOTS, _BLEND_STEPS = 300, 40
_ADAPT_STEPS, _EXTEND_STEPS = 40, 10
_LEAST_VARIANCE, _VARIANCE_KEPT, _MALIGNANT_VARIANCE = 0.02, 0.3, 3.0
_OVERSHOOT = 1.5  # EM's multiplicative steps are raised to this power
_PRIOR = 1.0


@dataclass(frozen=True)
class States:
    """The reference's rows (states or patients) and types as profiles that sum to 1, with genes along the rows."""

    profiles: np.ndarray  # genes x states
    membership: np.ndarray  # states x types, 0 or 1
    means: np.ndarray  # genes x types
    variance: np.ndarray  # genes x types: of a slide's profile around the blend of states, relative to it


@dataclass(frozen=True)
class Slide:
    """One slide's profiles. Spots are fitted in weighted counts of `genes`; `shares` are of those."""

    profiles: np.ndarray  # all genes x types, each summing to 1
    platform: np.ndarray  # of each gene
    genes: np.ndarray
    weights: np.ndarray
    shares: np.ndarray  # the slide's mean
    model_error: np.ndarray  # of each type's share of the reads, over sqrt(share x (1 - share))

    @property
    def fitted_profiles(self) -> np.ndarray:
        """Fitted genes x types, weighted, each summing to 1."""
        return self.weights[:, None] * self.profiles[self.genes] / self.coverage

    @property
    def coverage(self) -> np.ndarray:
        """The weighted counts that one read of each type gives."""
        return self.weights @ self.profiles[self.genes]

    def fitted_counts(self, counts: Block) -> sparse.csr_matrix:
        """Take counts of all genes to the fitted ones."""
        return sparse.csr_matrix(counts[:, self.genes])

    def weighted(self, fitted: sparse.csr_matrix) -> sparse.csr_matrix:
        """Weight counts of the fitted genes."""
        return with_values(fitted, fitted.data * self.weights[fitted.indices])


def reference_states(reference: Reference) -> States:
    """Turn a reference's sums into profiles, and the spread among a type's rows into a prior variance."""
    membership = np.eye(len(reference.types))[reference.row_type]
    sizes = np.maximum(reference.counts.sum(axis=1), 1e-300)
    weights = membership * np.sqrt(sizes)[:, None]
    weights /= weights.sum(axis=0)
    # Summed profiles may be on any scale, so the prior stays small beside the type's typical row.
    prior = np.minimum(_STATE_PRIOR, 0.1 * membership @ (sizes @ weights))
    means = (reference.counts.T / sizes) @ weights + _FLOOR
    centres = means[:, reference.row_type]
    profiles = (reference.counts.T + prior * centres) / (sizes + prior) + _FLOOR
    spread = np.minimum((profiles - centres) ** 2 @ weights / means**2, 3.0)
    lone = membership.sum(axis=0) == 1
    spread[:, lone] = 0.3 if lone.all() else np.median(spread[:, ~lone], axis=1, keepdims=True)
    variance = _LEAST_VARIANCE + _VARIANCE_KEPT * spread
    if reference.malignant_index is not None:
        variance[:, reference.malignant_index] *= _MALIGNANT_VARIANCE
    return States(profiles, membership, means, variance)


def learn_slide(counts: sparse.csr_matrix, states: States, suitable: np.ndarray, kept: np.ndarray) -> Slide:
    """Blend each type's states, then move the blend gene by gene towards what the spots show."""
    totals = np.asarray(counts.sum(axis=0)).ravel()
    observed, typical = totals / totals.sum(), states.means.mean(axis=1)
    contrast = (states.means * np.log(states.means / typical[:, None])).mean(axis=1) / typical
    usable = np.flatnonzero(suitable & (totals > 0))
    best = usable[np.argsort(-(contrast * np.minimum(typical, observed))[usable])[:_MOST_GENES]]
    genes = np.union1d(best, usable[kept[usable]])
    # On a small panel every gene is a large share of the reads, without being any less reliable.
    half_weight = max(_HALF_WEIGHT, 3.0 / len(genes))
    weights = 1.0 / (1.0 + np.maximum(observed, typical)[genes] / half_weight)

    fitted = counts[:, genes]
    sample = fitted[spread_subset(fitted.shape[0], _BLEND_SPOTS)]
    blend = _blend_states(sample, states.profiles[genes], states.membership, weights)
    by_type = states.membership * blend[:, None]
    blended = states.profiles @ (by_type / by_type.sum(axis=0))

    depth = np.asarray(fitted.sum(axis=1)) + 1.0
    start = by_type.sum(axis=0)
    amounts = depth * (0.9 * start + 0.1 * start.mean()) / (blended[genes] @ start).sum()
    variance = states.variance
    first_amounts, first, _ = _adapt(
        fitted, amounts, blended[genes], 1e-3 * variance[genes], weights, _ADAPT_STEPS // 2
    )
    amounts, _, _ = _adapt(fitted, first_amounts, blended[genes], variance[genes], weights, _ADAPT_STEPS)
    _, profiles, platform = _adapt(counts, amounts, blended, variance, None, _EXTEND_STEPS)

    reads = amounts * profiles.sum(axis=0)
    profiles /= profiles.sum(axis=0)
    weighted_counts = reads.sum(axis=0) * (weights @ profiles[genes])
    before = to_shares(first_amounts * first.sum(axis=0) / profiles[genes].sum(axis=0))
    error = _model_error(before, to_shares(reads))
    return Slide(profiles, platform, genes, weights, weighted_counts / weighted_counts.sum(), error)


def _model_error(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Take the distance that adapting the profiles moved the shares as a measure of how far they may still be off."""
    middle = (before + after) / 2
    return np.sqrt(((before - after) ** 2).sum(axis=0) / ((middle * (1 - middle)).sum(axis=0) + 1e-12) + 0.06**2)


def _blend_states(
    counts: sparse.csr_matrix, profiles: np.ndarray, membership: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the slide's amount of each state, from a fit in which every spot has its own blend."""
    totals = np.asarray(counts.sum(axis=0)).ravel()
    even = (membership / membership.sum(axis=0)).sum(axis=1)
    blend = even * (totals.sum() + 1.0) / (profiles @ even).sum()
    # The summed spots first, with relative errors: the platform factor is not known yet.
    for _ in range(200):
        mean = profiles @ blend
        precision = 1.0 / (mean * (1.0 + 2e4 * mean / mean.sum()))
        blend *= (precision * np.minimum(totals, 4 * mean) + 1e-12) @ profiles / ((precision * mean) @ profiles)
    platform = (totals + _PLATFORM_SHAPE) / (profiles @ blend + _PLATFORM_SHAPE)
    depth = np.asarray(counts.sum(axis=1)) + 1.0
    amounts = depth / depth.sum() * (0.7 * blend + 0.3 * blend.sum() * even / even.sum())
    for _ in range(_BLEND_STEPS):
        seen = profiles * platform[:, None]
        amounts *= (
            (_ratios(counts, amounts, seen) @ (weights[:, None] * seen) + 1e-6) / (weights @ seen)
        ) ** _OVERSHOOT
        platform = (totals + _PLATFORM_SHAPE) / (profiles @ amounts.sum(axis=0) + _PLATFORM_SHAPE)
    return amounts.sum(axis=0) + 1e-4 * amounts.sum() * even


def _adapt(
    counts: sparse.csr_matrix,
    amounts: np.ndarray,
    blended: np.ndarray,
    variance: np.ndarray,
    weights: np.ndarray | None,
    steps: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit a platform factor for each gene and a factor for each gene and type, both under gamma priors, by EM.

    Returns the spots' amounts, which stay as they are without `weights`, the profiles and the platform factors.
    """
    shape = 1.0 / variance
    totals = np.asarray(counts.sum(axis=0)).ravel()
    platform = (totals + _PLATFORM_SHAPE) / (blended @ amounts.sum(axis=0) + _PLATFORM_SHAPE)
    profiles = blended * platform[:, None]
    for _ in range(steps):
        if weights is not None:
            amounts = _improve_amounts(counts, amounts, profiles, weights)
        assigned = profiles * (_ratios(counts, amounts, profiles).T @ amounts)
        predicted = blended * amounts.sum(axis=0)
        # The platform factor is solved with the types' factors maximised out; turn by turn they would barely move.
        for _ in range(3):
            trust = shape / (predicted * platform[:, None] + shape)
            platform = ((trust * assigned).sum(axis=1) + _PLATFORM_SHAPE) / (
                (trust * predicted).sum(axis=1) + _PLATFORM_SHAPE
            )
        profiles = blended * platform[:, None] * (assigned + shape) / (predicted * platform[:, None] + shape)
    return amounts, profiles, platform


def _improve_amounts(
    counts: sparse.csr_matrix, amounts: np.ndarray, profiles: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Take a lengthened EM step, under a weak Dirichlet prior around the slide's mean."""
    coverage = weights @ profiles
    current = amounts * coverage
    assigned = amounts * (_ratios(counts, amounts, profiles) @ (weights[:, None] * profiles))
    prior = _PRIOR * (len(coverage) * current.sum(axis=0) / current.sum() + 0.01)
    moved = current * ((assigned + prior) / current) ** _OVERSHOOT
    return to_shares(moved) * (assigned.sum(axis=1, keepdims=True) + 1e-6) / coverage


def _ratios(counts: sparse.csr_matrix, amounts: np.ndarray, profiles: np.ndarray) -> sparse.csr_matrix:
    return with_values(counts, counts.data / expected(counts, amounts, profiles))
