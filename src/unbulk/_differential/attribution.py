"""Decide in which type a gene changed, by weighing accounts of the change against each other.

The accounts are: no type changed, one type changed, and several types changed.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from unbulk._differential.scores import Scores
from unbulk._stats.ttest import two_sided

_SCALES = np.array([0.3, 1.0])  # prior standard deviations of small and of large changes
_GAIN = 1.0  # and of a gain by a type that hardly had the gene, relative to the whole gene
_EFFECT_SD = 1.5  # the prior's, in the estimates
_MISFIT = 0.15  # how closely the shares can be trusted to trace a change, relative to its size
_EVEN_SHARE = 0.1  # of the prior of a change stays spread over all accounts, whatever the other genes did
_EM_STEPS = 100
_TINY = 1e-12


class Attribution(NamedTuple):
    """Genes x types."""

    effect: np.ndarray  # the difference between the groups, over the type's mean level
    se: np.ndarray
    df: np.ndarray
    pvalue: np.ndarray
    doubt: np.ndarray  # the posterior probability that the type did not change


class _Factors(NamedTuple):
    """Log Bayes factors against no change."""

    single: np.ndarray  # genes x types x scales: this type alone changed
    others: np.ndarray  # genes x types: all types but this one changed
    several: np.ndarray  # genes: all types changed


class _Conditional(NamedTuple):
    """Each type's score given an account of the rest: genes x types x (no other, each other, all others)."""

    score: np.ndarray
    information: np.ndarray
    explained: np.ndarray  # the sum of squares that the account takes
    n_fitted: np.ndarray  # the degrees of freedom that it takes


def attribute(scores: Scores, leak: np.ndarray) -> Attribution:
    """Estimate and test each type's change.

    `leak` is genes x types x types: the probability that a change of the first type shows in the second's term.
    """
    alone_pvalue = two_sided(scores.t, scores.df[:, None] - 1)
    scores = _tempered(scores)
    factors, given = _compare(scores)
    n_types = scores.score.shape[1]
    top = np.maximum(factors.single.max(axis=(1, 2)), factors.several).clip(0)
    none, several = np.exp(-top)[:, None], np.exp(factors.several - top)[:, None]
    single, others = np.exp(factors.single - top[:, None, None]), np.exp(factors.others - top[:, None])
    prior = _frequencies(np.column_stack([none, (leak @ single).reshape(len(top), -1), several]))
    none, several, others = prior[0] * none, prior[-1] / 2 * several, prior[-1] / 2 * others
    shown = leak * np.einsum("ls,gks->glk", prior[1:-1].reshape(n_types, -1), single)
    is_other = 1 - np.eye(n_types)
    alone, by_others = shown.sum(axis=2), np.einsum("lm,gmk->glk", is_other, shown)
    against = none + by_others.sum(axis=2) + others
    doubt = against / (against + alone + several)

    information = np.maximum(given.information, _TINY)
    df = np.maximum(scores.df[:, None, None] - 1 - given.n_fitted, 1e-3)
    variance = np.maximum(scores.squares[:, None, None] - given.explained - given.score**2 / information, _TINY) / df
    # The test supposes that the type did not change, so it weighs only the accounts without it.
    weights = _weights(none + 1e-300, by_others * is_other, others)
    pvalues = two_sided(given.score / np.sqrt(information * variance), df)
    pvalues[..., 0] = alone_pvalue
    pvalue = (weights * pvalues).sum(axis=2)
    own = np.einsum("gll->gl", by_others)
    weights = _weights(none + alone + own, by_others * is_other, others + several)
    effects = given.score / (information + variance / _EFFECT_SD**2)
    effect = (weights * effects).sum(axis=2)
    spread = variance / (information + variance / _EFFECT_SD**2) + (effects - effect[..., None]) ** 2
    return Attribution(
        effect, np.sqrt((weights * spread).sum(axis=2)), (weights * df).sum(axis=2), pvalue.clip(0, 1), doubt
    )


def likeliest(scores: Scores) -> tuple[np.ndarray, np.ndarray]:
    """Return the type whose change alone explains each gene best, and the size of that change."""
    factors, variance = _single_factors(scores)
    genes = np.arange(len(factors))
    types, scales = np.divmod(factors.reshape(len(genes), -1).argmax(axis=1), factors.shape[2])
    precision = scores.information[genes, types, types] + 1 / variance[genes, types, scales]
    return types, scores.score[genes, types] / precision


def leaks(fitted: np.ndarray, expected: np.ndarray, shares: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Say in which type's term a change of each type would show: genes x changed types x terms.

    A decomposition takes some states of a large, variable type for a smaller type. That type's term then holds RNA of
    the larger one, and looks variable itself. `fitted` and `expected` are each type's part of each gene, by the
    regression and by the mean profiles.
    """
    variable = np.minimum(variances, 1)
    confusion = variable[:, None] * variable * np.minimum(shares[:, None] / shares, 1) ** 2
    strays = confusion * expected[:, :, None]
    owned = np.where(np.eye(len(shares), dtype=bool), 1, strays / (strays + expected[:, None]))
    shown = owned * fitted[:, None]
    return shown / shown.sum(axis=2, keepdims=True)


def _weights(none: np.ndarray, single: np.ndarray, others: np.ndarray) -> np.ndarray:
    weights = np.concatenate([np.broadcast_to(none, others.shape)[..., None], single, others[..., None]], axis=2)
    return weights / weights.sum(axis=2, keepdims=True)


def _tempered(scores: Scores) -> Scores:
    """Widen the errors by the sandwich's excess, and by a misfit that grows with the change."""
    strength = np.abs(scores.t)
    inflation = np.take_along_axis(scores.inflation, strength.argmax(axis=1)[:, None], axis=1)[:, 0]
    widening = np.maximum(inflation, 1) + (_MISFIT * strength.max(axis=1)) ** 2
    explained = (scores.score**2 / (np.einsum("gii->gi", scores.information) + _TINY)).max(axis=1)
    return scores._replace(
        score=scores.score / widening[:, None],
        information=scores.information / widening[:, None, None],
        squares=scores.squares - explained * (1 - 1 / widening),
    )


def _log_factor(scores: Scores, explained: np.ndarray, log_determinant: np.ndarray) -> np.ndarray:
    left = np.maximum(1 - explained.T / scores.squares, _TINY)
    return (-scores.df / 2 * np.log(left)).T - log_determinant / 2


def _single_factors(scores: Scores) -> tuple[np.ndarray, np.ndarray]:
    """Return the log Bayes factor and the prior variance of each type's small change, large change and gain."""
    gain = _GAIN / np.maximum(scores.part, 1e-4)
    variance = np.concatenate([scores.reach[..., None] * _SCALES, gain[..., None]], axis=2) ** 2
    precision = np.einsum("gii->gi", scores.information)[..., None] + 1 / variance
    factors = _log_factor(scores, scores.score[..., None] ** 2 / precision, np.log(variance * precision))
    factors[..., -1] += np.log(2) + special.log_ndtr(scores.score / np.sqrt(precision[..., -1]))
    return factors, variance


def _compare(scores: Scores) -> tuple[_Factors, _Conditional]:
    score, information = scores.score, scores.information
    n_genes, n_types = score.shape
    diagonal = np.einsum("gii->gi", information)
    single, variances = _single_factors(scores)
    given = _Conditional(*np.zeros((4, n_genes, n_types, n_types + 2)))
    given.score[..., 0], given.information[..., 0] = score, diagonal
    variance = variances[..., -2]
    precision = diagonal + 1 / np.where(single[..., -1] > single[..., -2], variances[..., -1], variance)
    slope = information / precision[:, None]
    given.score[..., 1:-1] = score[..., None] - slope * score[:, None]
    given.information[..., 1:-1] = diagonal[..., None] - slope * information
    given.explained[..., 1:-1] = (score**2 / precision)[:, None]
    given.n_fitted[..., 1:-1] = (diagonal / precision)[:, None]

    # Leaving one type out of the joint model is a rank-one change of it.
    joint = information + np.eye(n_types) / variance[:, None]
    covariance = np.linalg.inv(joint)
    effect, own = np.einsum("gij,gj->gi", covariance, score), np.einsum("gii->gi", covariance)
    explained = (effect * score).sum(axis=1)
    log_determinant = np.linalg.slogdet(joint)[1] + np.log(variance).sum(axis=1)
    given.score[..., -1], given.information[..., -1] = effect / own, 1 / own - 1 / variance
    given.explained[..., -1] = explained[:, None] - effect**2 / own
    given.n_fitted[..., -1] = (1 - own / variance).sum(axis=1, keepdims=True) - (1 - own / variance)
    others = _log_factor(scores, given.explained[..., -1], log_determinant[:, None] + np.log(own / variance))
    return _Factors(single, others, _log_factor(scores, explained, log_determinant)), given


def _frequencies(likelihoods: np.ndarray) -> np.ndarray:
    """Estimate by EM how often each account holds: no change, each type at each scale, several types."""
    n_genes, n_accounts = likelihoods.shape
    even = np.r_[0, [0.5 / (n_accounts - 2)] * (n_accounts - 2), 0.5]
    pseudo_counts = 2 * even + np.eye(n_accounts)[0] * (2 + 0.02 * n_genes)
    weights = 0.1 * even + 0.9 * np.eye(n_accounts)[0]
    for _ in range(_EM_STEPS):
        counts = weights * (likelihoods.T @ (1 / (likelihoods @ weights))) + pseudo_counts
        weights = counts / counts.sum()
    weights[1:] = (1 - _EVEN_SHARE) * weights[1:] + _EVEN_SHARE * (1 - weights[0]) * even[1:]
    return weights
