"""Find groups of genes that rise together, by independent component analysis, and keep those that halves agree on."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.stats import rankdata
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.extmath import randomized_svd

from unbulk._programs import constants as c

if TYPE_CHECKING:
    from collections.abc import Callable

_TINY = 1e-12


@dataclass(frozen=True)
class Factors:
    """Programmes, with the one that explains most first."""

    weights: np.ndarray  # genes x programmes; each column sums to 1
    stability: np.ndarray
    explained: np.ndarray  # the share of the weighted variance


def factorise(
    values: np.ndarray,
    reliability: np.ndarray,
    units: np.ndarray,
    n: int | None,
    rng: np.random.Generator,
    *,
    others: np.ndarray | None = None,
    damping: np.ndarray | float = 1.0,
    n_rounds: int = 1,
    are_artefacts: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Factors:
    """Factorise samples x genes log values into `n` programmes, or the stable ones.

    Halves keep `units` whole. `others` holds the other parts' shares over this one's, by sample.
    `damping` is the share of each gene's log fold changes that its pseudocount leaves. `are_artefacts` judges scores.
    """
    values = (values - values.mean(axis=0)).astype(np.float32)
    worth, scaled = (values.std(axis=0) * reliability).astype(np.float32), _unit_columns(values)
    weights, stability, is_sound, left = np.empty((len(worth), 0), np.float32), np.empty(0), np.empty(0, bool), values
    seeds, splits = weights, halves(units, rng)
    kept: list[int] = []
    # A broad programme draws the seeds of narrow ones to itself, so each round searches what the last has left.
    for _ in range(n_rounds):
        unit, value = _unit_columns(left), (left.std(axis=0) * reliability).astype(np.float32)
        tails = _tails(unit * np.sqrt(value), max(c.N_COMPONENTS, 2 * (n or 0)), rng)
        new = _settle(unit, tails, value, c.N_STEPS)
        agreement = np.mean([_agreement(left, new, value, half) for half in splits], axis=0)
        is_new_sound = _are_coherent(unit, new, left.std(axis=0) / damping)
        if others is not None:
            is_new_sound &= ~_are_foreign(unit @ new, reliability @ new, others)
        order = len(stability) + np.argsort(-agreement, kind="stable")
        weights, stability = np.hstack([weights, new]), np.append(stability, agreement)
        is_sound, seeds = np.append(is_sound, is_new_sound), np.hstack([seeds, tails])
        scores = _unit_columns(scaled @ weights)
        kept = _distinct(scores, weights, kept, order[is_sound[order] & (stability[order] >= c.LEAST_STABILITY)])
        if not kept:
            break
        basis = np.linalg.qr(scores[:, kept])[0]
        left = values - basis @ (basis.T @ values)
    if are_artefacts is not None:  # dropped only now, since later rounds must search what they leave
        is_sound &= ~are_artefacts(scores)
        kept = [index for index in kept if is_sound[index]]
    if n:  # the best of the rest make up the number, and then seeds that have not settled
        weights, stability = np.hstack([weights, seeds]), np.append(stability * is_sound, 0 * stability)
        scores, order = _unit_columns(scaled @ weights), np.argsort(-stability, kind="stable")
        kept = _distinct(scores, weights, kept, order[weights.any(axis=0)[order]])[:n]
    weighted = scaled * np.sqrt(worth)
    explained = ((scores[:, kept].T @ weighted) ** 2).sum(axis=1) / worth.sum()
    order = np.array(kept, int)[np.argsort(-explained, kind="stable")]
    return Factors(weights[:, order].astype(float), stability[order].clip(0), -np.sort(-explained).astype(float))


def _distinct(scores: np.ndarray, weights: np.ndarray, kept: list[int], candidates: np.ndarray) -> list[int]:
    """Add, in their order, the candidates whose scores and genes repeat none of those kept."""
    genes = _unit_columns(weights)
    are_same = (scores.T @ scores >= c.SAME_PROGRAMME) | (genes.T @ genes >= c.SAME_GENES)
    for index in candidates:
        if not are_same[index, kept].any():
            kept = [*kept, index]
    return kept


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
        powers = (correlations / (correlations.max(axis=0) + _TINY)) ** c.POWER
        weights = (powers - c.LEAST_RELATIVE_CORRELATION**c.POWER).clip(0) * worth[:, None]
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


def _are_foreign(scores: np.ndarray, reliability: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Tell the programmes of unreliable genes whose highs and lows both grow with another part's share."""
    sizes, shares = (_unit_columns(rankdata(x, axis=0)) for x in (np.abs(scores - np.median(scores, axis=0)), others))
    suspect = (sizes.T @ shares).max(axis=1, initial=0) >= c.LEAK_CORRELATION
    if others.shape[1] == 1:  # a stroma of one piece hides its types' shares, so go by whose genes they are
        suspect |= reliability < c.LEAK_SHARE * np.mean(1 / (1 + others))
    return suspect & (reliability < c.LEAK_RELIABILITY)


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
