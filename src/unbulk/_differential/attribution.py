"""The second question: in which type? Empirical Bayes model averaging over the possible sources of a change.

A source is a type's fold change of one of several sizes, or its part in a hidden factor in which the groups differ.
The likelihood of the bulk's change is taken once, on a grid; each source is a prior on that grid.
"""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import special, stats

from unbulk._differential import constants as c
from unbulk._stats.fdr import adjust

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


def attribute(effects: Effects, bulk: Bulk) -> Attribution:
    """Weigh the sources of each gene's change."""
    parts, n_genes = effects.parts, len(effects.parts)
    logs = _log_likelihood(effects, np.append(0, _CHANGES), _GRID_ERROR)
    top = logs.max(axis=1, keepdims=True)
    unchanged, likelihood = np.exp(logs[:, 0] - top[:, 0]), np.exp(logs[:, 1:] - top)
    by_logit = (likelihood @ _tables().reshape(-1, len(_CHANGES)).T).reshape(n_genes, len(_LOGITS), -1)
    nearest = np.rint(np.interp(special.logit(parts), _LOGITS, np.arange(len(_LOGITS)))).astype(int)
    sized, moments = np.split(by_logit[np.arange(n_genes)[:, None], nearest], [len(c.SIZES)], axis=2)
    programme = np.exp(_log_likelihood(effects, effects.programme[:, None], c.PROGRAMME_ERROR) - top)

    proneness = _proneness(effects, bulk)
    sources = np.dstack([sized, np.broadcast_to(programme * effects.programme.any(), parts.shape)]) + 1e-200
    sources *= (proneness * _pattern_ratios(effects, bulk))[..., None]
    none, prior = _frequencies(unchanged, sources, proneness.sum(axis=0))
    if bulk.malignant is not None:
        prior[bulk.malignant] *= c.MALIGNANT_ODDS
    by_type = np.einsum("gls,ls->gl", sources, prior)
    total = by_type.sum(axis=1, keepdims=True)
    probability = by_type / total
    mean, square = np.moveaxis(moments[..., 1:] / (moments[..., :1] + 1e-300), 2, 0) * probability
    # Where another type is the source, this one's change is known only as far as its part of the gene allows.
    unresolved = (1 - probability) / (c.EFFECT_SD**-2 + (parts / effects.se[:, None]) ** 2)
    se = np.sqrt((square - mean**2).clip(0) + unresolved)
    return Attribution(mean, se, probability, total / (total + none * unchanged[:, None]))


def _proneness(effects: Effects, bulk: Bulk) -> np.ndarray:
    """Return genes x types: the prior odds that the type changes this gene, against the others that it might."""
    parts = effects.parts + 0.01 * bulk.samples.mean_shares
    if bulk.malignant is None:
        return parts
    # Tumours differ mostly in their cancer cells: in any gene that these make at all, and in those that vary widely.
    n_changed = (adjust(effects.pvalue) < c.PILOT_FDR).sum()
    exclusive = (1.01 - effects.parts[:, [bulk.malignant]]) ** (2 * n_changed / (n_changed + c.WIDESPREAD))
    steadiness = 0.01 + 1 / (1 + (effects.unexplained / c.NORMAL_SD**2) ** 4)
    is_cancer = np.arange(parts.shape[1]) == bulk.malignant
    return np.where(is_cancer, parts / (parts + c.MALIGNANT_PART), parts * exclusive * steadiness)


def _pattern_ratios(effects: Effects, bulk: Bulk) -> np.ndarray:
    """Return the likelihood ratio of each type's pattern over the higher group's samples, against a typical one."""
    term, patients = bulk.samples.term, bulk.samples.patients.codes
    n_higher = np.where(effects.effect > 0, *(len(np.unique(patients[side * term > 0])) for side in (1, -1)))
    # Where the types are confused, a share follows another type as well, and more samples do not mend its pattern.
    weight = 1 / (1 / n_higher + 1 / c.MOST_SAMPLES + bulk.confusion)
    logs = -weight[:, None] / 2 * np.log(effects.unexplained + 0.01)
    typical = (effects.parts + bulk.samples.mean_shares) / 2
    return np.exp(logs - special.logsumexp(logs, axis=1, b=typical, keepdims=True))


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
        parts = special.expit(logit + errors)[:, None]
        # The sizes take the part for the lower group's, so that a large enough fold explains any change.
        from_lower = np.sign(folds) * np.log1p(parts * np.expm1(np.abs(folds)))
        from_mean = 2 * np.arctanh(parts * np.tanh(folds / 2))
        for rows, changes in ((slice(len(sizes)), from_lower), (slice(len(sizes), None), from_mean)):
            cells = np.searchsorted(edges, changes).ravel()
            table[rows] = [np.bincount(cells, prior, len(_CHANGES)) for prior in priors[rows]]
    return tables


def _frequencies(unchanged: np.ndarray, sources: np.ndarray, n_prone: np.ndarray) -> tuple[float, np.ndarray]:
    """Estimate by EM how often a gene is unchanged, and how often each of a type's `n_prone` genes has each source."""
    n_genes, n_types = sources.shape[:2]
    flat, none, prior = sources.reshape(n_genes, -1), 0.9, np.full(sources.shape[1:], 0.02 / n_types)
    for _ in range(_EM_STEPS):
        inverse = 1 / (none * unchanged + flat @ prior.ravel())
        counts = prior * (inverse @ flat).reshape(prior.shape)
        # The pseudo-counts favour no change, and leave no source impossible.
        none = none * (inverse @ unchanged) / n_genes + 0.02
        pooled = counts.sum(axis=0) + 0.2
        kinds = counts + c.SIZE_COUNT * pooled / pooled.sum()
        rates = (counts.sum(axis=1) + c.TYPE_COUNT) / (n_prone + c.TYPE_COUNT * n_genes / counts.sum().clip(1))
        prior = kinds * (rates / kinds.sum(axis=1))[:, None]
    return none, prior
