"""Compare two groups, gene by gene and type by type."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from unbulk._core.blocks import map_items
from unbulk._differential.attribution import Attribution, attribute, leaks, likeliest
from unbulk._differential.cohort import learn, outvoted_shares
from unbulk._differential.mixture import MixtureFit
from unbulk._differential.null import drifts, null_spread, without_drifts
from unbulk._differential.scores import Scores, group_scores, moderated
from unbulk._stats.fdr import adjust

if TYPE_CHECKING:
    from unbulk._differential.inputs import Genes, Samples

_STEPS = 5
_MOST_PASSES = 3
_WORTH_REFITTING = 3e-3
_DOUBT_OVER_FDR = 4.0  # sure claims may not carry one whose own doubt is more than this many times the FDR


class Comparison(NamedTuple):
    """The tests of one group against the reference."""

    types: Attribution
    cohort: Samples
    padj: np.ndarray  # genes x types
    part: np.ndarray  # genes x types
    pvalue_any: np.ndarray
    padj_any: np.ndarray


def compare(
    genes: Genes, cohort: Samples, *, share_sd: np.ndarray | None = None, most_factors: int, n_jobs: int | None
) -> Comparison:
    """Test each gene for a change in any type, and in each type.

    `share_sd` is samples x types: the error of the shares, if the decomposition states it.
    """
    error = np.zeros(len(cohort.shares)) if share_sd is None else np.nan_to_num(share_sd).mean(axis=0)
    for _ in range(_MOST_PASSES):
        learned = learn(genes, cohort, most_factors)
        blocks = map_items(partial(_score_block, cohort=learned), genes.blocks(), n_jobs=n_jobs, progress="Testing")
        first, best = (Scores(*map(np.concatenate, zip(*pieces, strict=True))) for pieces in zip(*blocks, strict=True))
        shares = outvoted_shares(best, learned)
        if shares is None:
            break
        cohort = replace(cohort, shares=shares)
    return _decide(first, best, genes.expected_parts(learned), learned, error)


def _decide(first: Scores, best: Scores, expected: np.ndarray, cohort: Samples, error: np.ndarray) -> Comparison:
    """Make the tests. Whether a gene changed is read from the `first` scores, which no search has favoured."""
    first, best = moderated(first, best), moderated(best, best)
    spread = null_spread(first, error)
    largest = error / cohort.shares.mean(axis=1)
    drift = drifts(best, spread).clip(-largest, largest)
    first, best = without_drifts(first, drift), without_drifts(best, drift)
    pvalue_any = first.any_change(spread)
    padj_any = adjust(pvalue_any)
    leak = leaks(best.part, expected, cohort.shares.mean(axis=1), cohort.components[: len(cohort.shares)])
    types = attribute(best, leak)
    doubt = np.maximum(types.doubt, padj_any[:, None])
    padj = np.maximum.reduce([_running_mean(doubt), doubt / _DOUBT_OVER_FDR, types.pvalue])
    padj = np.maximum(padj, padj_any[:, None])
    return Comparison(types, cohort, padj, best.part, pvalue_any, padj_any)


def fitted_parts(genes: Genes, cohort: Samples, *, n_jobs: int | None) -> np.ndarray:
    """Return each type's part of each gene, by how the gene's bulk level follows the shares."""

    def parts(block: Genes) -> np.ndarray:
        fit = MixtureFit(block, cohort)
        fit.improve(_STEPS)
        levels = np.exp(fit.coefficients[:, : fit.n_types]) * cohort.shares.mean(axis=1)
        return levels / levels.sum(axis=1, keepdims=True)

    return np.concatenate(list(map_items(parts, genes.blocks(), n_jobs=n_jobs)))


def _score_block(genes: Genes, cohort: Samples) -> tuple[Scores, Scores]:
    """Score the genes around a change of their main type; and, where another type does better, around that one."""
    fit = MixtureFit(genes, cohort)
    fit.improve(2)
    fit.suppose_main()
    fit.improve(_STEPS - 2)
    first = group_scores(fit)
    rows = np.flatnonzero(first.any_change() < _WORTH_REFITTING)
    if not len(rows):
        return first, first
    fit, scores = fit.subset(rows), Scores(*(array[rows] for array in first))
    for _ in range(2):
        fit.suppose(*likeliest(scores))
        fit.improve(2)
        scores = group_scores(fit)
    best = Scores(*(array.copy() for array in first))
    for whole, refitted in zip(best, scores, strict=True):
        whole[rows] = refitted
    return first, best


def _running_mean(doubt: np.ndarray) -> np.ndarray:
    """Return the expected share of false claims among each type's claims that are at least as sure as each."""
    result = np.empty(doubt.shape)
    for index, column in enumerate(doubt.T):
        ordered = np.sort(column)
        n_as_sure = np.searchsorted(ordered, column, side="right")
        result[:, index] = np.cumsum(ordered)[n_as_sure - 1] / n_as_sure
    return result
