"""Reduce each gene's fit to the scores of its share-by-group terms, and test whether the gene changed at all."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from unbulk._differential.mixture import ADJUSTER_SD, MixtureFit, gram
from unbulk._stats.ttest import two_sided

_OTHER_TYPES = 2  # besides the variable type, a covariate may act on its own in this many of a gene's main types
_MODEL_TRUST = 10.0  # patients' worth of trust in the variance model, against the sandwich
_FEW_PATIENTS = 10.0
_MOST_PRIOR_DF = 8.0
_FEWEST_DF = 1.01
_TINY = 1e-12


class Scores(NamedTuple):
    """For each gene, the likelihood of the types' changes, with all else integrated out."""

    score: np.ndarray  # genes x types
    information: np.ndarray  # genes x types x types
    squares: np.ndarray  # the residual sum of squares with no change
    df: np.ndarray
    unit: np.ndarray  # the variance that all this is in units of, over the variance that is typical of such a gene
    inflation: np.ndarray  # genes x types: by what factor the score varies more than the model says
    part: np.ndarray  # genes x types: the type's mean part of the gene
    reach: np.ndarray  # genes x types: by what factor that part may be too small

    @property
    def unexplained(self) -> np.ndarray:
        """The sum of squares that each type's term leaves."""
        explained = self.score**2 / (np.einsum("gii->gi", self.information) + _TINY)
        return np.maximum(self.squares[:, None] - explained, _TINY)

    @property
    def t(self) -> np.ndarray:
        """The t statistic of each type's term, taken alone."""
        information = np.einsum("gii->gi", self.information) + _TINY
        return self.score / np.sqrt(information * self.inflation * self.unexplained / (self.df - 1)[:, None])

    def any_change(self, spread: float = 1.0) -> np.ndarray:
        """Combine the types' tests by the Cauchy rule, having divided the squared statistics by `spread`."""
        pvalues = two_sided(self.t / np.sqrt(spread), self.df[:, None] - 1).clip(1e-300, 1 - 1e-9)
        return np.arctan2(1, np.average(1 / np.tan(np.pi * pvalues), axis=1, weights=self.part**2)) / np.pi


def moderated(scores: Scores, like: Scores) -> Scores:
    """Draw each gene's residual variance towards those of the genes in `like`, by Smyth's empirical Bayes rule."""
    half = (like.df - 1) / 2
    logs = np.log(like.unexplained.min(axis=1) * like.unit / 2) - special.digamma(half)
    excess = logs.var() - special.polygamma(1, half).mean()
    df = _MOST_PRIOR_DF
    if excess > special.polygamma(1, df / 2):
        df = optimize.brentq(lambda df: special.polygamma(1, df / 2) - excess, 1e-3, df)
    squares = 2 * np.exp(logs.mean() + special.digamma(df / 2))
    return scores._replace(squares=scores.squares + squares / scores.unit, df=scores.df + df)


def group_scores(fit: MixtureFit) -> Scores:
    """Project the share-by-group terms, and the residuals, off the levels and the adjusters."""
    cohort, parts = fit.cohort, fit.unchanged_parts()
    part = parts.mean(axis=2, dtype=np.float64)
    specific = _covariates_in_other_types(fit, part)
    nuisance = fit.whiten([parts, *fit.adjuster_columns(), specific], np.float64)
    precision = np.r_[fit.precision[:-1], [ADJUSTER_SD**-2] * specific.shape[1]]
    offset = np.pad((fit.coefficients - fit.centre)[:, :-1], ((0, 0), (0, specific.shape[1])))
    unchanged = fit.residuals[:, None] + fit.coefficients[:, -1:, None].astype(np.float32) * fit.change_column()
    terms = fit.whiten([parts * cohort.contrast, unchanged], np.float64)

    covariance = np.linalg.inv(gram(nuisance, nuisance) + np.diag(precision))
    products = gram(terms, nuisance)
    products[:, -1] -= precision * offset
    slopes = products @ covariance
    terms -= slopes @ nuisance
    slopes[:, -1] += offset
    moments = gram(terms, terms) + gram(slopes * precision, slopes)
    uncertainty = np.einsum("gii->gi", covariance)
    df = np.maximum(fit.seen.sum(axis=1) - (1 - uncertainty * precision).sum(axis=1), _FEWEST_DF)
    independent = df.clip(None, max(cohort.most_df, _FEWEST_DF))
    # The variance comes from what the best term leaves of the data, without the priors' penalty.
    genes, changes = np.arange(len(df)), moments[:, :-1, -1] / (np.einsum("gii->gi", moments)[:, :-1] + _TINY)
    explained = changes * moments[:, :-1, -1]
    best = explained.argmax(axis=1)
    left = ((terms[:, -1] - changes[genes, best, None] * terms[genes, best]) ** 2).sum(axis=1)
    free = np.maximum(1 - np.einsum("gin,gin->gn", covariance @ nuisance, nuisance), 0.05)
    return Scores(
        score=moments[:, :-1, -1],
        information=moments[:, :-1, :-1],
        squares=explained.max(axis=1) + left * (independent - 1) / (df - 1) + _TINY,
        df=independent,
        unit=(fit.variance / (cohort.components.astype(np.float32) @ fit.sources)).mean(axis=1),
        inflation=_inflation(fit, terms[:, :-1], terms[:, -1], free),
        part=part / part.sum(axis=1, keepdims=True),
        reach=np.exp(uncertainty[:, : fit.n_types] / 2),
    )


def _covariates_in_other_types(fit: MixtureFit, part: np.ndarray) -> np.ndarray:
    n_genes, n_samples = fit.residuals.shape
    order = np.argsort(np.where(np.arange(fit.n_types) == fit.variable[:, None], 1, -part), axis=1)
    main = fit.parts[np.arange(n_genes)[:, None], order[:, : min(_OTHER_TYPES, fit.n_types - 1)]]
    return (main[:, :, None] * fit.cohort.covariates).reshape(n_genes, -1, n_samples)


def _inflation(fit: MixtureFit, columns: np.ndarray, residuals: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Compare the sandwich variance of each score with the model's, and believe it as far as patients support it.

    The jackknife's residuals, from which the change is gone, give more power. Where few patients carry a term, they
    would let one outlier pass for a change, so the residuals with no change take over. `free` is one less each
    sample's leverage, by which the fit has shrunk its residual.
    """
    weight = fit.cohort.patient_sums(columns**2) + _TINY
    total, score = weight.sum(axis=2), np.einsum("gln,gn->gl", columns, residuals)
    restored = fit.cohort.patient_sums(
        columns * (residuals * np.sqrt(free.mean(axis=1, keepdims=True) / free))[:, None]
    )
    squares, n_seen = (residuals**2).sum(axis=1, keepdims=True) + _TINY, fit.seen.sum(axis=1, keepdims=True)
    leverage = weight / total[..., None]
    support = 1 / (leverage**2).sum(axis=2)
    unchanged = (restored**2).sum(axis=2) / squares * n_seen
    left_out = (restored - leverage * score[..., None]) / np.maximum(1 - leverage, 1e-3)
    jackknife = (left_out**2).sum(axis=2) / np.maximum(squares - score**2 / total, _TINY) * (n_seen - 2)
    ratio = (jackknife + (unchanged - jackknife) / (1 + (support / _FEW_PATIENTS) ** 2)) / total
    return (ratio * support + _MODEL_TRUST) / (support + _MODEL_TRUST)
