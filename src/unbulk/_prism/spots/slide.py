"""Learn one slide's own profiles from its pools. A type has one or more components: states, or a cancer's clones."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from unbulk._prism.spots.likelihood import to_shares, with_values
from unbulk._prism.spots.pools import capped

if TYPE_CHECKING:
    from collections.abc import Iterator

    from unbulk._core.blocks import Block
    from unbulk._prism.reference import Reference
    from unbulk._prism.spots.pools import Pools, States

_HALF_WEIGHT = 1e-3  # the share of the reads at which a gene counts half: overdispersion
_OWN_COMPONENT = 0.02  # the share of the slide's reads from which a normal state is fitted apart from its type
_MOST_CLONES = 3
_CLEAR_ODDS, _CLEAR_DENSITY = 2.0, 0.6  # of a pool that may found a clone; its cancer reads a spot, over the mean
_LEAST_START = 1e-3  # of a pool's reads, spread over the components: a multiplicative step cannot leave zero
_PLATFORM_SHAPE = 2.0  # of the gamma prior on a gene's platform factor
_LEAST_VARIANCE, _VARIANCE_KEPT, _MALIGNANT_VARIANCE = 0.02, 0.3, 3.0  # of a profile around its blend of states
_AMBIENT_QUANTILE = 0.25  # of the spots' cancer reads, at which the ambient ones start
_AMBIENT_START = 0.4  # of a pool's reads
_AMBIENT_EVENNESS = 0.3  # how far each round moves the pools' ambient reads a spot towards their mean
_ROUNDS = 25  # of EM. It is stopped early, which keeps the types near what the pools' fit found.
_OVERSHOOT = 1.5  # multiplicative steps are raised to this power


@dataclass(frozen=True)
class Slide:
    """One slide's profiles. Spots are fitted in weighted counts of `genes`; `shares` are of those."""

    profiles: np.ndarray  # all genes x components, each summing to 1
    types: list[str]
    state_codes: np.ndarray
    membership: np.ndarray  # components x types, 0 or 1
    states: np.ndarray  # components x the reference's states, each summing to 1
    is_ambient: np.ndarray  # which component, if any, is cancer RNA that has spread over the slide
    platform: np.ndarray  # of each gene
    genes: np.ndarray
    weights: np.ndarray
    shares: np.ndarray  # the slide's mean
    drift: np.ndarray  # how far learning the profiles moved each type's share, over sqrt(share x (1 - share))
    cancer_odds: float
    has_cancer: bool

    @property
    def fitted_profiles(self) -> np.ndarray:
        """Fitted genes x components, weighted, each summing to 1."""
        return self.weights[:, None] * self.profiles[self.genes] / self.coverage

    @property
    def coverage(self) -> np.ndarray:
        """The weighted counts that one read of each component gives."""
        return self.weights @ self.profiles[self.genes]

    @property
    def own_membership(self) -> np.ndarray:
        """Components x types, without the ambient one."""
        return self.membership * ~self.is_ambient[:, None]

    def among(self, reference: Reference) -> Slide:
        """Make room for the types and states of a larger reference."""
        types = np.array(self.types)[:, None] == np.array(reference.types)
        codes = np.unique(reference.row_state)
        states = self.states @ (self.state_codes[:, None] == codes)
        wider = {"membership": self.membership @ types, "drift": self.drift @ types, "states": states}
        return replace(self, types=reference.types, state_codes=codes, **wider)

    def fitted_counts(self, counts: Block) -> sparse.csr_matrix:
        """Take counts of all genes to the fitted ones."""
        return sparse.csr_matrix(counts[:, self.genes])

    def weighted(self, fitted: sparse.csr_matrix) -> sparse.csr_matrix:
        """Weight counts of the fitted genes."""
        return with_values(fitted, fitted.data * self.weights[fitted.indices])


def learn_slide(pools: Pools, states: States, suitable: np.ndarray, kept: np.ndarray, *, ambient: bool) -> Slide:
    """Blend the states into components, then move each gene by gene towards what the pools show."""
    observed, typical = pools.counts.sum(axis=0) / pools.counts.sum(), states.means.mean(axis=0)
    usable = suitable & (observed > 0)
    genes = np.union1d(states.telling_genes(usable, np.minimum(typical, observed)), np.flatnonzero(usable & kept))
    # On a small panel every gene is a large share of the reads, without being any less reliable.
    weights = 1 / (1 + np.maximum(observed, typical)[genes] / max(_HALF_WEIGHT, 3 / len(genes)))

    types, blends, amounts = (np.array(values) for values in zip(*_components(pools, states, genes), strict=True))
    amounts, own = amounts.T, slice(len(types))
    if ambient:
        cancer = np.flatnonzero(types == states.malignant)
        reads = amounts[:, cancer].sum(axis=1)
        # Pools in which the cancer was ruled out have none to start from.
        seen = np.where(pools.ceilings[:, states.malignant] > 0, reads, _AMBIENT_START * amounts.sum(axis=1))
        level = np.quantile(np.repeat(seen / pools.n_spots, pools.n_spots), _AMBIENT_QUANTILE)
        spread = 0.9 * np.minimum(level * pools.n_spots, seen)
        amounts[:, cancer] *= (1 - spread / seen)[:, None]
        types, amounts = np.append(types, types[cancer[0]]), np.column_stack([amounts, spread])
        blends = np.vstack([blends, blends[cancer].sum(axis=0)])
    amounts += _LEAST_START * amounts.mean(axis=1, keepdims=True)
    blended = to_shares(blends) @ states.profiles
    variance = _LEAST_VARIANCE + _VARIANCE_KEPT * states.variance[types]
    shape = 1 / np.where(
        (types == states.malignant)[:, None] & pools.has_cancer, _MALIGNANT_VARIANCE * variance, variance
    )

    counts, prior = pools.counts[:, genes], (blended[:, genes], shape[:, genes])
    fitted = _adapt(counts, amounts, *prior, None, 0)
    for _ in range(_ROUNDS):
        amounts[:, own] = capped(amounts[:, own], types[own], pools.ceilings)
        fitted = _adapt(counts, amounts, *prior, fitted, 2)
        weighted = weights * fitted[0]
        for _ in range(3):
            amounts *= ((counts / (amounts @ fitted[0])) @ weighted.T / weighted.sum(axis=1) + 1e-9) ** _OVERSHOOT
        if ambient:
            even = pools.n_spots * amounts[:, -1].sum() / pools.n_spots.sum()
            amounts[:, -1] *= (even / amounts[:, -1]) ** _AMBIENT_EVENNESS
    profiles, platform = _adapt(pools.counts, amounts, blended, shape, None, 15)

    reads, profiles = amounts * profiles.sum(axis=1), to_shares(profiles).T
    membership, weighted_counts = np.eye(len(states.means))[types], reads.sum(axis=0) * (weights @ profiles[genes])
    return Slide(
        profiles=profiles,
        types=states.types,
        state_codes=np.unique(states.row_state),
        membership=membership,
        states=to_shares(blends) @ (states.row_state[:, None] == np.unique(states.row_state)),
        is_ambient=(np.arange(len(types)) == len(types) - 1) & ambient,
        platform=platform,
        genes=genes,
        weights=weights,
        shares=weighted_counts / weighted_counts.sum(),
        drift=_drift(pools.amounts @ states.membership, reads @ membership),
        cancer_odds=float(pools.cancer_odds.max()),
        has_cancer=pools.has_cancer,
    )


def _components(pools: Pools, states: States, genes: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield each component's type, its amounts of the states, and its reads in each pool."""
    totals = pools.amounts.sum(axis=0)
    for index in range(len(states.means)):
        own = states.row_type == index
        even = 1e-4 * totals.sum() * own / own.sum()  # what an absent type is made of
        if index == states.malignant and pools.has_cancer:
            for founders, shares in zip(*_clones(pools, states, genes), strict=True):
                yield index, founders @ pools.amounts * own + even, shares * (pools.amounts @ own)
            continue
        sizes = np.bincount(states.row_state, totals * own)
        sizes[sizes.argmax()] = 0  # the largest state stays with the small ones
        apart = states.row_state == np.flatnonzero(sizes > _OWN_COMPONENT * totals.sum())[:, None]
        for members in (own & ~apart.any(axis=0), *apart):
            yield index, (totals + even) * members, pools.amounts @ members


def _clones(pools: Pools, states: States, genes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Divide the pools that clearly hold cancer among clones, by greedy k-medoids on their cancer cells' profiles.

    Returns clones x pools twice: which pools found each clone, and its share of each pool's cancer. With one profile
    for all the cancer, a second clone or in situ cancer would go to the normal type most like it.
    """
    cancer, profiles = pools.amounts * (states.row_type == states.malignant), states.profiles[:, genes]
    reads = cancer.sum(axis=1)
    density, clear = reads / pools.n_spots, pools.cancer_odds >= min(pools.cancer_odds.max(), _CLEAR_ODDS)
    clear &= density >= _CLEAR_DENSITY * np.average(density[clear], weights=reads[clear])
    parts = pools.counts[:, genes] * (cancer @ profiles) / (pools.amounts @ profiles)
    roots = np.sqrt(to_shares(parts[clear] + 1e-12))
    distances, nearest, medoids = cdist(roots, roots, "sqeuclidean"), np.full(len(roots), np.inf), []
    for _ in range(min(_MOST_CLONES, len(roots))):
        medoids.append(np.argmin(np.minimum(nearest, distances) @ reads[clear]))
        nearest = np.minimum(nearest, distances[medoids[-1]])
    labels = np.unique(distances[medoids].argmin(axis=0), return_inverse=True)[1]
    founders = np.zeros((labels.max() + 1, len(reads)))
    founders[labels, clear] = 1
    overall = (founders @ reads / reads[clear].sum())[:, None]
    return founders, np.where(clear, 0.9 * founders + 0.1 * overall, overall)


def _adapt(
    counts: np.ndarray,
    amounts: np.ndarray,
    blended: np.ndarray,
    shape: np.ndarray,
    start: tuple[np.ndarray, np.ndarray] | None,
    steps: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a platform factor for each gene and a factor for each component and gene, under gamma priors, by EM.

    Returns the profiles and the platform factors, as `start` holds them.
    """
    predicted = blended * amounts.sum(axis=0)[:, None]
    platform = (counts.sum(axis=0) + _PLATFORM_SHAPE) / (predicted.sum(axis=0) + _PLATFORM_SHAPE)
    profiles, platform = start or (blended * platform, platform)
    for _ in range(steps):
        assigned = profiles * (amounts.T @ (counts / (amounts @ profiles)))
        # The platform factor is solved with the others maximised out; turn by turn they would barely move.
        for _ in range(3):
            trust = shape / (predicted * platform + shape)
            platform = ((trust * assigned).sum(axis=0) + _PLATFORM_SHAPE) / (
                (trust * predicted).sum(axis=0) + _PLATFORM_SHAPE
            )
        profiles = blended * platform * (assigned + shape) / (predicted * platform + shape)
    return profiles, platform


def _drift(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Measure how far adapting the profiles moved the pools' shares, which tells how far they may still be off."""
    sizes, before, after = after.sum(axis=1), to_shares(before), to_shares(after)
    middle = (before + after) / 2
    return np.sqrt(sizes @ (before - after) ** 2 / (sizes @ (middle * (1 - middle)) + 1e-12))
