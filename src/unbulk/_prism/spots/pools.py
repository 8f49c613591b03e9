"""Sum a slide's spots into pools of like spots, and fit the pools with the reference's states as they are.

This fit learns nothing from the slide, so no type can drift into another. It decides which types the slide holds.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.cluster import hierarchy
from scipy.special import xlogy

from unbulk._core.indicator import indicator
from unbulk._prism.spots.likelihood import to_shares
from unbulk._spatial.components import principal_components

if TYPE_CHECKING:
    from scipy import sparse

    from unbulk._prism.reference import Reference

# Normal tissue passes for up to as much cancer as it has look-alike cells, which explains 1 or 2% of its misfit.
_LEAST_ODDS, _LEAST_GAIN = 1.25, 0.04
_FLOOR = 2e-7  # of any gene's share of a profile
_STATE_PRIOR = 2e4  # counts of its type's mean that are added to a state
_MOST_VARIANCE, _LONE_VARIANCE = 3.0, 0.3  # relative, among a type's states; the second where no type has two
_MOST_GENES = 3000
_MOST_POOLS, _POOL_COUNTS = 24, 4e4  # the counts of an average pool
_LEAST_POOL = 0.1  # of those: a smaller pool is a few stray spots
_PCA_COMPONENTS = 12
_PLATFORM_VARIANCE = 0.3  # relative, of a gene between the reference's assay and the slide's
_STATE_VARIANCE = 0.5  # the share of the variance among a type's states that a blend of them leaves
_FREEDOM = 4.0  # of Student's t
_STEPS, _REWEIGHT_EVERY, _OVERSHOOT = 120, 4, 1.7  # multiplicative steps are raised to the last


@dataclass(frozen=True)
class States:
    """The reference's rows (states or patients) and types, as profiles that sum to 1."""

    profiles: np.ndarray  # states x genes
    row_type: np.ndarray
    row_state: np.ndarray
    means: np.ndarray  # types x genes
    variance: np.ndarray  # types x genes: among the type's states, relative to their mean
    malignant: int | None
    types: list[str]

    @property
    def membership(self) -> np.ndarray:
        """States x types, 0 or 1."""
        return np.eye(len(self.means), dtype=np.float32)[self.row_type]

    def telling_genes(self, usable: np.ndarray, level: np.ndarray) -> np.ndarray:
        """Pick the usable genes that best tell the types apart, when they are read at `level`."""
        relative = self.means[:, usable] / self.means[:, usable].mean(axis=0)
        information = (relative * np.log(relative)).mean(axis=0) * level[usable]
        return np.sort(np.flatnonzero(usable)[np.argsort(-information, kind="stable")[:_MOST_GENES]])


@dataclass(frozen=True)
class Pools:
    """Pools of like spots, with each state's reads in them."""

    counts: np.ndarray  # pools x genes
    n_spots: np.ndarray
    ceilings: np.ndarray  # pools x types: the largest shares that evidence from outside the fit allows
    amounts: np.ndarray  # pools x states
    cancer_odds: np.ndarray  # the cancer's share over that of the types which would take its place; NaN without one
    has_cancer: bool  # whether, in any pool, it clearly outweighs those types or explains what they cannot


def reference_states(reference: Reference) -> States:
    """Turn a reference's sums into profiles, and measure the spread among each type's rows."""
    members = np.eye(len(reference.types))[:, reference.row_type]
    sizes = np.maximum(reference.counts.sum(axis=1, keepdims=True), 1e-300)
    weights = to_shares(members * np.sqrt(sizes.T))
    # Summed profiles may be on any scale, so the prior stays small beside the type's typical row.
    prior = np.minimum(_STATE_PRIOR, 0.1 * weights @ sizes)[reference.row_type]
    means = weights @ (reference.counts / sizes) + _FLOOR
    centres = means[reference.row_type]
    profiles = (reference.counts + prior * centres) / (sizes + prior) + _FLOOR
    variance = np.minimum(weights @ (profiles - centres) ** 2 / means**2, _MOST_VARIANCE)
    lone = members.sum(axis=1) == 1
    variance[lone] = _LONE_VARIANCE if lone.all() else np.median(variance[~lone], axis=0)
    malignant, types = reference.malignant_index, reference.types
    return States(profiles, reference.row_type, reference.row_state, means, variance, malignant, types)


def pool_members(spots: sparse.csr_matrix) -> sparse.csr_matrix:
    """Return pools x spots, by Ward's clustering of the spots' principal components and their depth."""
    depth = np.asarray(spots.sum(axis=1))
    n_pools, codes = int(min(_MOST_POOLS, depth.sum() / _POOL_COUNTS, len(depth))), np.zeros(len(depth), int)
    if n_pools > 1:
        scores = principal_components(spots, _PCA_COMPONENTS)
        log_depth = np.log1p(np.maximum(depth, np.quantile(depth, 0.05)))
        tree = hierarchy.ward(np.hstack([scores, log_depth * scores[:, -1].std() / np.sqrt(2)]))
        codes = hierarchy.fcluster(tree, n_pools, "maxclust") - 1
    totals = np.bincount(codes, depth[:, 0])
    return indicator(codes, len(totals))[totals >= min(_LEAST_POOL * _POOL_COUNTS, totals.max())]


def fit_pools(
    counts: np.ndarray,
    n_spots: np.ndarray,
    states: States,
    suitable: np.ndarray,
    ceilings: np.ndarray,
    odds: np.ndarray | None = None,
) -> Pools:
    """Fit the pools. Unless their `odds` of cancer are known, fit them without it too, to see whether any shows it."""
    # A marker that is never seen shows that its type is absent, unless the matrix is padded with unmeasured genes.
    typical, seen = states.means.mean(axis=0), counts.any(axis=0)
    genes = states.telling_genes(suitable, typical)
    if seen[genes].mean() < 0.5:
        genes = states.telling_genes(suitable & seen, typical)
    amounts, pools = _fit_states(counts, states, genes, ceilings), partial(Pools, counts, n_spots, ceilings)
    if states.malignant is None:
        return pools(amounts, np.full(len(counts), np.nan), False)
    if odds is not None or len(states.types) == 1:
        odds = np.full(len(counts), np.inf) if odds is None else odds
        return pools(amounts, odds, bool(ceilings[:, states.malignant].any()))
    without = _fit_states(counts, states, genes, ceilings * (np.arange(len(states.types)) != states.malignant))
    shares, others = (to_shares(values @ states.membership) for values in (amounts, without))
    substitutes = to_shares(np.maximum(others - shares, 1e-12))
    odds = shares[:, states.malignant] / ((substitutes * shares).sum(axis=1) + 1e-3)
    misfit, worse = (_misfit(counts[:, genes], values @ states.profiles[:, genes]) for values in (amounts, without))
    has_cancer = bool(odds.max() >= _LEAST_ODDS or (misfit < (1 - _LEAST_GAIN) * worse).any())
    return pools(amounts if has_cancer else without, odds, has_cancer)


def capped(amounts: np.ndarray, types: np.ndarray, ceilings: np.ndarray) -> np.ndarray:
    """Scale down the columns, which have these `types`, where a type exceeds its ceiling. None gets to zero."""
    shares = to_shares(amounts @ np.eye(ceilings.shape[1], dtype=amounts.dtype)[types]) + 1e-30
    return np.maximum(amounts * np.minimum(ceilings / shares, 1).astype(amounts.dtype)[:, types], 1e-6)


def _misfit(counts: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Add up each pool's negative binomial deviances, with heavy tails."""
    size = 1 / _PLATFORM_VARIANCE
    deviance = 2 * (xlogy(counts, counts / mean) - (counts + size) * np.log((counts + size) / (mean + size)))
    return np.log1p(deviance / _FREEDOM).sum(axis=1)


def _fit_states(counts: np.ndarray, states: States, genes: np.ndarray, ceilings: np.ndarray) -> np.ndarray:
    """Return pools x states reads, by quasi-likelihood with errors that are relative and heavy-tailed."""
    counts, profiles = counts[:, genes].astype(np.float32), states.profiles[:, genes].astype(np.float32)
    membership = states.membership
    spread = (_STATE_VARIANCE * states.variance[:, genes] * states.means[:, genes] ** 2).astype(np.float32)
    even = (ceilings[:, states.row_type] > 0) / (membership @ membership.sum(axis=0))
    amounts = (counts.sum(axis=1, keepdims=True) + 1) * even / even.sum(axis=1, keepdims=True) / profiles.sum(axis=1)
    for step in range(_STEPS):
        mean = amounts @ profiles
        if step % _REWEIGHT_EVERY == 0:
            weights = 1 / (mean + _PLATFORM_VARIANCE * mean**2 + (amounts @ membership) ** 2 @ spread)
            if step:
                deviance = 2 * (counts * np.log(np.maximum(counts / mean, 1e-9)) - counts + mean)
                weights /= _FREEDOM + deviance * mean * weights
            observed = (weights * counts) @ profiles.T
        amounts *= (observed / ((weights * mean) @ profiles.T)) ** _OVERSHOOT
        amounts = capped(amounts + 1e-6, states.row_type, ceilings)
    return amounts.astype(float)
