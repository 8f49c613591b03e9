"""The second question: in which type? Empirical Bayes model averaging over the possible sources of a change.

A source is a type's fold change of one of several sizes, a gene's switching on in a type, or a hidden factor in which
the groups differ. The likelihood of the bulk change is taken once, on a grid; each source is a prior on that grid.
"""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import special, stats

from unbulk._differential import constants as c

if TYPE_CHECKING:
    from unbulk._differential.effects import Bulk, Effects

_CHANGES = np.concatenate([-np.geomspace(8, 0.01, 40), np.geomspace(0.01, 8, 40)])  # of the bulk's log level
_GRID_ERROR = 0.1  # smooths the likelihood over the grid's steps
_LOGITS = np.linspace(-7, 6, 53)  # of a type's part of a gene
_EM_STEPS = 50


class Attribution(NamedTuple):
    """Genes x types."""

    effect: np.ndarray  # the type's log fold change, averaged over the sources
    se: np.ndarray
    probability: np.ndarray  # that the type is the source, if the gene changed
    changed: np.ndarray  # genes x 1: the probability that it did


def attribute(effects: Effects, bulk: Bulk, n_changed: int) -> Attribution:
    """Weigh the sources of each gene's change, given how many genes were found to have changed."""
    parts, (n_genes, n_types) = effects.parts, effects.parts.shape
    logs = _log_likelihood(effects, np.append(0, _CHANGES), _GRID_ERROR)
    top = logs.max(axis=1, keepdims=True)
    unchanged, likelihood = np.exp(logs[:, 0] - top[:, 0]), np.exp(logs[:, 1:] - top)
    by_logit = (likelihood @ _tables().reshape(-1, len(_CHANGES)).T).reshape(n_genes, len(_LOGITS), -1)
    nearest = np.rint(np.interp(special.logit(parts), _LOGITS, np.arange(len(_LOGITS)))).astype(int)
    sized, moments = np.split(by_logit[np.arange(n_genes)[:, None], nearest], [len(c.SIZES)], axis=2)

    as_only_source = by_logit[:, -1, : len(c.SIZES)]
    sized *= parts[..., None]
    weights, following = np.ones((n_types, len(c.SIZES))), parts.copy()
    if (malignant := bulk.malignant) is not None:
        # Tumours that differ in many genes do so mostly in their cancer cells, which also turn on other types' genes.
        # Where the shares cannot tell the types apart, another type's part of a gene may be the cancer cells' too.
        rewired = max(1 - 1 / (1 + (n_changed / c.WIDESPREAD) ** 3), bulk.confusion)
        large = 1 / (1 + (c.MALIGNANT_SIZE / c.SIZES) ** 4)
        any_gene = parts[:, malignant].mean() * as_only_source
        sized[:, malignant] += rewired * large * (any_gene - sized[:, malignant])
        weights[np.arange(n_types) != malignant] /= c.MALIGNANT_ODDS ** (rewired * large)
        following[:, malignant] *= c.MALIGNANT_ODDS**rewired
    switched = np.broadcast_to(as_only_source[:, None, -3:].mean(axis=2), parts.shape)
    programme = np.exp(_log_likelihood(effects, effects.programme[:, None], c.PROGRAMME_ERROR) - top)
    following *= programme * effects.programme.any() / following.sum(axis=1, keepdims=True)
    sources = np.dstack([sized, switched, following]) + 1e-200
    sources *= _pattern_ratios(effects, bulk)[..., None]

    none, prior = _frequencies(unchanged, sources, weights, parts.sum(axis=0))
    by_type = np.einsum("gls,ls->gl", sources, prior)
    total = by_type.sum(axis=1, keepdims=True)
    probability = by_type / total
    mean, square = np.moveaxis(moments[..., 1:] / (moments[..., :1] + 1e-300), 2, 0) * probability
    # Where another type is the source, this one's change is known only as far as its part of the gene allows.
    unresolved = (1 - probability) / (c.EFFECT_SD**-2 + (parts / effects.se[:, None]) ** 2)
    se = np.sqrt((square - mean**2).clip(0) + unresolved)
    return Attribution(mean, se, probability, total / (total + none * unchanged[:, None]))


def _pattern_ratios(effects: Effects, bulk: Bulk) -> np.ndarray:
    """Return the likelihood ratio of each type's pattern against a typical one, tempered as the shares are inexact."""
    error = bulk.share_sd.sum() or c.CONFUSED_SHARES  # shares that state no error are not taken for exact
    blur = (1 + (error / c.BLURRED_PATTERNS) ** 2) * (1 + (c.PATTERN_ERROR * effects.effect / effects.se) ** 2)
    # Where the types are confused, a share follows another type as well, and its pattern misleads.
    logs = (1 - bulk.confusion) * effects.patterns / blur[:, None]
    weights = (effects.parts + bulk.samples.mean_shares) / 2
    return np.exp(logs - special.logsumexp(logs, axis=1, b=weights, keepdims=True))


def _log_likelihood(effects: Effects, changes: np.ndarray, error: float) -> np.ndarray:
    variance, df = effects.se[:, None] ** 2 + (error * changes) ** 2, effects.df[:, None]
    return -(df + 1) / 2 * np.log1p((effects.effect[:, None] - changes) ** 2 / (variance * df)) - np.log(variance) / 2


@cache
def _tables() -> np.ndarray:
    """Return logits x priors x changes: where each prior on a type's log fold change puts the bulk's.

    The priors are the sizes, then the estimates' Laplace prior times the fold change to the powers 0, 1 and 2.
    """
    folds, errors = np.linspace(-10, 10, 600), np.linspace(-4, 4, 41)
    sizes = stats.lognorm.pdf(np.abs(folds), c.SIZE_SD, scale=c.SIZES[:, None])
    wide = stats.laplace.pdf(folds, scale=c.EFFECT_SD / np.sqrt(2)) * folds ** np.arange(3)[:, None]
    sizes /= sizes.sum(axis=1, keepdims=True)
    priors = [np.outer(special.softmax(-((errors / c.SHARE_SD) ** 2) / 2), size).ravel() for size in sizes]
    priors += [np.outer(stats.t.pdf(errors, 4, scale=c.ESTIMATE_SHARE_SD), moment).ravel() for moment in wide]
    edges = (_CHANGES[1:] + _CHANGES[:-1]) / 2
    tables = np.empty((len(_LOGITS), len(priors), len(_CHANGES)))
    for table, logit in zip(tables, _LOGITS, strict=True):
        changes = 2 * np.arctanh(special.expit(logit + errors)[:, None] * np.tanh(folds / 2))
        cells = np.searchsorted(edges, changes).ravel()
        table[:] = [np.bincount(cells, prior, len(_CHANGES)) for prior in priors]
    return tables


def _frequencies(
    unchanged: np.ndarray, sources: np.ndarray, weights: np.ndarray, n_made: np.ndarray
) -> tuple[float, np.ndarray]:
    """Estimate by EM how often a gene is unchanged, and how often it has each of the types x sources.

    A fold change's frequency is its weight times a rate for its type and one for its size, among the `n_made` genes'
    worth that the type makes. Each type's switching on has its own, and the hidden factors have one together.
    """
    n_genes, n_types = sources.shape[:2]
    flat = sources.reshape(n_genes, -1)
    none, of_factors, of_sizes = 0.9, 0.02, np.full(weights.shape[1], 0.02)
    of_types, of_switches = np.full(n_types, 1 / n_types), np.full(n_types, 1e-3 / n_types)
    for _ in range(_EM_STEPS):
        prior = np.column_stack([of_types[:, None] * weights * of_sizes, of_switches, np.full(n_types, of_factors)])
        inverse = 1 / (none * unchanged + flat @ prior.ravel())
        counts = prior * (inverse @ flat).reshape(prior.shape)
        # The pseudo-counts favour no change, and leave no source impossible.
        none, of_factors = none * (inverse @ unchanged) / n_genes + 0.02, counts[:, -1].sum() / n_genes
        of_switches = (counts[:, -2] + 0.1 / n_types) / n_genes
        exposure = (n_made + c.TYPE_COUNT * n_genes / counts.sum().clip(1)) * (weights @ of_sizes)
        of_types = (counts[:, :-2].sum(axis=1) + c.TYPE_COUNT) / exposure
        of_sizes = (counts[:, :-2].sum(axis=0) + 0.2) / (n_made * of_types @ weights)
    return none, prior
