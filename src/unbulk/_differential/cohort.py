"""Learn from a panel of genes what all genes share: size factors, bias in the shares, variances and hidden factors."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg, stats

from unbulk._differential.attribution import likeliest
from unbulk._differential.inputs import SMALLEST_SHARE
from unbulk._differential.mixture import MixtureFit
from unbulk._differential.scores import Scores, group_scores
from unbulk._stats.clustered import regress

if TYPE_CHECKING:
    from unbulk._differential.inputs import Genes, Samples

_PANEL_GENES = 1200
_PANEL_MARKERS = 40  # of each type
_FEWEST_ROUNDS, _MOST_ROUNDS = 4, 12
_SETTLED = 0.02  # a round moves no log ratio of the groups' mean shares by more
_CLEAR = 1e-3  # the p-value below which a gene is no control
_SHARE_SD = 0.03  # keeps a step short where few genes inform it
_OUTLIER_DF = 4.0
_VOTE_CAP = 9.0  # the most that one gene counts against an account, as a squared z
_VOTING_PART = 0.2  # of a gene, which a type must make for the gene to vote on its share
_CLEAR_VOTE = 0.4  # the share of the votes at stake by which another account must win
_SHIFTS = np.linspace(-1.5, 1.5, 31)
_DF_PER_FACTOR = 6
_GENES_PER_FACTOR = 50
_ABOVE_NOISE = 3.0  # a factor's variance, over that of the median component
_BY_CHANCE = 0.005  # the p-value below which factors differ between the groups by more than chance


def learn(genes: Genes, cohort: Samples, most_factors: int) -> Samples:
    """Alternate between fitting the panel's genes and updating what they share."""
    fit = MixtureFit(genes[_panel(genes, cohort)], cohort)
    fit.improve(2)
    for round_ in range(_MOST_ROUNDS + 1):
        # No gene can be told from a control before the samples are on one scale.
        shares = _corrected_shares(fit, with_bias=round_ > 0)
        moved = np.abs(_log_ratios(shares, cohort) - _log_ratios(fit.cohort.shares, cohort)).max()
        correlation = float(np.median(fit.correlation))
        fit.cohort = replace(fit.cohort, shares=shares, components=_typical_components(fit), correlation=correlation)
        fit.predict()
        fit.improve(1)
        if round_ >= _FEWEST_ROUNDS and moved < _SETTLED:
            break
        scores = group_scores(fit)
        types, change = likeliest(scores)
        fit.suppose(np.where(scores.any_change() < _CLEAR, types, -1), change)
        fit.improve(1)
    return replace(fit.cohort, components=_typical_components(fit), factors=_hidden_factors(fit, most_factors))


def outvoted_shares(scores: Scores, cohort: Samples) -> np.ndarray | None:
    """Return other shares if most genes of some type seem to have changed alike, and None otherwise.

    Where many of a type's markers change, its share can settle on them, so that its unchanged genes seem to change.
    """
    information = np.einsum("gii->gi", scores.information)
    precision = (
        information / scores.inflation * (scores.df[:, None] - 1) / scores.unexplained * (scores.part > _VOTING_PART)
    )
    changes = scores.score / (information + 1e-12)
    lowest, highest = 0.9 * np.array(cohort.change_limits)
    shifts = _SHIFTS[(lowest < _SHIFTS) & (highest > _SHIFTS) & (np.abs(_SHIFTS) > 0.35)]
    now = np.minimum(precision * changes**2, _VOTE_CAP)
    margins = np.empty((len(shifts), changes.shape[1]))
    for row, shift in zip(margins, shifts, strict=True):
        gains = now - np.minimum(precision * (changes - shift) ** 2, _VOTE_CAP)
        row[:] = gains.sum(axis=0) - _CLEAR_VOTE * np.abs(gains).sum(axis=0) - 5 * _VOTE_CAP
    if margins.max() <= 0:
        return None
    shift, part = np.unravel_index(margins.argmax(), margins.shape)
    shares = cohort.shares.copy()
    shares[part] *= 1 + shifts[shift] * cohort.contrast
    return shares


def _panel(genes: Genes, cohort: Samples) -> np.ndarray:
    """Choose genes evenly over the range of expression, and each type's well-expressed markers."""
    by_level = np.argsort(genes.noise, kind="stable")
    upper = by_level[: (len(by_level) + 1) // 2]
    markers = upper[np.argsort(-genes.expected_parts(cohort)[upper], axis=0, kind="stable")[:_PANEL_MARKERS]]
    return np.union1d(by_level[:: max(round(len(by_level) / _PANEL_GENES), 1)], markers)


def _log_ratios(shares: np.ndarray, cohort: Samples) -> np.ndarray:
    relative, in_group = shares / shares.sum(axis=0) + 0.01, cohort.contrast > 0
    return np.log(relative[:, in_group].mean(axis=1) / relative[:, ~in_group].mean(axis=1))


def _typical_components(fit: MixtureFit) -> np.ndarray:
    own = fit.components * (fit.component_squares + 1) / (fit.component_df + 1)
    return np.exp(np.average(np.log(own), axis=0, weights=fit.component_df + 1e-12))


def _corrected_shares(fit: MixtureFit, *, with_bias: bool) -> np.ndarray:
    """Take one robust step towards each sample's size factor, and towards shares whose error is alike in both groups.

    The rest of each sample's step is not taken: it would turn states of one type into other types.
    """
    shares, contrast = fit.cohort.shares.astype(np.float64), fit.cohort.contrast
    size = shares.sum(axis=0)
    relative = shares / size
    robust = np.sqrt((_OUTLIER_DF + 1) / (_OUTLIER_DF + (fit.residuals * fit.weights) ** 2))
    weights = fit.weights * robust * (fit.changed < 0)[:, None]
    columns = (fit.parts * weights[:, None]).transpose(2, 1, 0) / relative.T[..., None]
    information = columns @ columns.transpose(0, 2, 1)
    score = np.einsum("nlg,gn->nl", columns, fit.residuals * weights)
    resize = np.einsum("ln,nl->n", relative, score) / (np.einsum("ln,nlk,kn->n", relative, information, relative) + 1)
    score -= np.einsum("nlk,kn,n->nl", information, relative, resize)
    step = np.linalg.solve(information + np.eye(len(shares)) / _SHARE_SD**2, score[..., None])[..., 0].T
    step -= relative * step.sum(axis=0)
    bias = np.empty(step.shape)
    for index, share in enumerate(relative):
        terms, weight = np.column_stack([contrast, contrast * share]), (share + 0.05) ** -0.5
        design = np.column_stack([terms, relative.T, fit.cohort.covariates.T])
        bias[index] = terms @ np.linalg.lstsq(design * weight[:, None], step[index] * weight, rcond=1e-4)[0][:2]
    corrected = np.maximum(relative + with_bias * bias, np.maximum(relative / 3, SMALLEST_SHARE))
    return (corrected * size * np.exp(resize)).astype(np.float32)


def _hidden_factors(fit: MixtureFit, most: int) -> np.ndarray:
    """Find the principal components of the control genes' residuals that the groups differ in by chance alone.

    A component that follows the groups more closely than that is a real difference between them, and stays in the data.
    """
    cohort = fit.cohort
    residuals = (fit.residuals * fit.weights)[fit.changed < 0].astype(np.float64)
    known = np.column_stack([cohort.shares[1:].T / cohort.shares.sum(axis=0)[:, None], cohort.covariates.T])
    known = linalg.orth(known - known.mean(axis=0), rcond=1e-6)
    n_samples = len(known)
    most = min(most, (n_samples - known.shape[1] - 1) // _DF_PER_FACTOR, len(residuals) // _GENES_PER_FACTOR)
    unexplained = cohort.contrast - known @ (known.T @ cohort.contrast)
    if most < 1 or np.linalg.norm(unexplained) < 1e-3:
        return cohort.factors
    _, lengths, components = linalg.svd(residuals, full_matrices=False)
    # A patient's own deviations, shared by its samples, are no factor.
    usual = np.median(lengths[: cohort.patients.max() + 1] ** 2)
    factors = components[:most][lengths[:most] ** 2 > _ABOVE_NOISE * usual]
    columns = np.column_stack([cohort.contrast, known])
    surprise = np.array([stats.chi2.isf(regress(factor, columns, cohort.patients).pvalue[0], 1) for factor in factors])
    kept = np.argsort(surprise)
    while len(kept) and not stats.chi2.sf(surprise[kept].sum(), len(kept)) > _BY_CHANCE:
        kept = kept[:-1]
    return (factors[np.sort(kept)] * np.sqrt(n_samples)).astype(np.float32)
