"""Find groups of genes that rise together, by independent component analysis, and keep those that halves agree on."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.extmath import randomized_svd

from unbulk._programs import constants as c

_TINY = 1e-12


@dataclass(frozen=True)
class Factors:
    """Programmes, with the one that explains most first."""

    weights: np.ndarray  # genes x programmes; each column sums to 1
    stability: np.ndarray
    explained: np.ndarray  # the share of the weighted variance


def factorise(
    values: np.ndarray, reliability: np.ndarray, units: np.ndarray, n: int | None, rng: np.random.Generator
) -> Factors:
    """Factorise samples x genes log values into `n` programmes, or the stable ones. Halves keep `units` whole."""
    values = values.astype(np.float32)
    worth, scaled = (values.std(axis=0) * reliability).astype(np.float32), _unit_columns(values)
    weighted = scaled * np.sqrt(worth)
    seeds = _tails(weighted, max(c.N_COMPONENTS, 2 * (n or 0)), rng)
    weights = np.hstack([_settle(scaled, seeds, worth, c.N_STEPS), seeds])
    stability = np.mean([_agreement(values, weights, worth, half) for half in halves(units, rng)], axis=0)
    stability *= _are_coherent(scaled, weights, values.std(axis=0))
    # A seed that has not settled serves only to make up a number that was asked for.
    is_seed = np.arange(weights.shape[1]) >= seeds.shape[1]
    wanted = weights.any(axis=0) if n else ~is_seed & (stability >= c.LEAST_STABILITY)
    scores = _unit_columns(scaled @ weights)
    kept: list[int] = []
    for index in np.lexsort((-stability, is_seed)):
        if wanted[index] and len(kept) != n and (scores[:, index] @ scores[:, kept] < c.SAME_PROGRAMME).all():
            kept.append(index)
    explained = ((scores[:, kept].T @ weighted) ** 2).sum(axis=1) / worth.sum()
    order = np.array(kept, int)[np.argsort(-explained, kind="stable")]
    return Factors(weights[:, order].astype(float), stability[order].clip(0), -np.sort(-explained).astype(float))


def _tails(weighted: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Take both tails of every independent component, at a coarse and at a fine rank."""
    most, seed = min(most, len(weighted) - 1, weighted.shape[1] // c.FEWEST_MEMBERS), int(rng.integers(2**31))
    basis = randomized_svd(weighted, most, random_state=seed)[2].T.astype(float) * np.sqrt(weighted.shape[1])
    # Components of noise never converge, and fail the test of stability.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        ica = FastICA(whiten=False, tol=1e-3, random_state=seed)
        sources = np.hstack([ica.fit_transform(basis[:, :rank]) for rank in (most // 2, most)])
    sources = np.hstack([sources, -sources])
    cutoff = np.minimum(c.TAIL, np.sort(sources, axis=0)[-1 - c.FEWEST_MEMBERS])
    tails = np.maximum(sources - cutoff, 0)
    return (tails / (tails.sum(axis=0) + _TINY)).astype(np.float32)


def _settle(scaled: np.ndarray, weights: np.ndarray, worth: np.ndarray, n_steps: int) -> np.ndarray:
    """Weigh the genes anew by their correlation with the programme, so that different seeds reach the same weights."""
    last = min(c.MOST_MEMBERS + 1, len(worth))
    for _ in range(n_steps):
        correlations = _correlations(scaled, weights)
        weights = (correlations / (correlations.max(axis=0) + _TINY)) ** c.POWER * worth[:, None]
        weights = np.maximum(weights - np.partition(weights, -last, axis=0)[-last], 0)
        weights /= weights.sum(axis=0) + _TINY
    return weights


def _correlations(scaled: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Correlate each gene with each programme's other genes, where that is positive."""
    scores = scaled @ weights
    products, own = scaled.T @ scores, weights * np.einsum("ij,ij->j", scaled, scaled)[:, None]
    squares = (scores**2).sum(axis=0) - weights * (2 * products - own)
    return np.clip((products - own) / np.sqrt(np.maximum(squares, 1e-4)), 0, 1)


def _are_coherent(scaled: np.ndarray, weights: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Tell the programmes that rest on several genes, which follow each other beyond chance and by enough to matter."""
    correlations = _correlations(scaled, weights)
    weakest = np.sort(correlations, axis=0)[-c.FEWEST_MEMBERS]
    has_several = (weights**2).sum(axis=0) < 1 / (c.FEWEST_MEMBERS - 1)
    is_large = sd @ (weights * correlations) >= c.LEAST_SPREAD
    return has_several & is_large & (weakest > np.tanh(c.LEAST_Z / np.sqrt(len(scaled) - 3)))


def halves(units: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Mark one half of the units' rows, for each of several random splits."""
    codes = np.unique(units, return_inverse=True)[1]
    return [rng.permutation(codes.max() + 1)[codes] % 2 == 0 for _ in range(c.N_SPLITS)]


def _agreement(values: np.ndarray, weights: np.ndarray, worth: np.ndarray, half: np.ndarray) -> np.ndarray:
    """Let each programme settle in both halves, and return the least correlation among the three sets of weights."""
    whole = _unit_columns(weights)
    one, other = (
        _unit_columns(_settle(_unit_columns(values[rows]), weights, worth, c.HALF_STEPS)) for rows in (half, ~half)
    )
    return np.min([(a * b).sum(axis=0) for a, b in ((one, other), (one, whole), (other, whole))], axis=0)


def _unit_columns(values: np.ndarray) -> np.ndarray:
    values = values - values.mean(axis=0)
    return values / (np.linalg.norm(values, axis=0) + 1e-6)
