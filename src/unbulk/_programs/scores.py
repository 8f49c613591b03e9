"""Score programmes against a mean profile in CPM, which is NaN for the genes that are left out."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from sklearn.linear_model import Lasso

from unbulk._core.blocks import dense
from unbulk._programs import constants as c
from unbulk._programs.profiles import total_weights
from unbulk._spatial.graph import slide_rows

if TYPE_CHECKING:
    from unbulk._core.blocks import Block
    from unbulk._programs.profiles import Layer

_LASSO_PASSES = 3


def geometric_levels(layer: Layer, weights: np.ndarray, mean: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Return the weighted mean log2 fold of each programme's genes; NaN where absent. It needs deep samples."""
    genes = np.flatnonzero(weights.any(axis=1))
    result = layer.apply(partial(_mean_logs, total_weights(mean), genes, weights[genes]))
    return np.where(present[:, None], result - np.log2(mean[genes] + c.PSEUDO_CPM) @ weights[genes], np.nan)


def _mean_logs(totals: np.ndarray, genes: np.ndarray, weights: np.ndarray, block: Block) -> np.ndarray:
    millions = (block @ totals)[:, None]
    return np.log2(dense(block[:, genes]) / np.where(millions > 0, millions, np.nan) + c.PSEUDO_CPM) @ weights


def arithmetic_levels(
    layer: Layer, weights: np.ndarray, mean: np.ndarray, present: np.ndarray, slides: np.ndarray | None
) -> np.ndarray:
    """Return the log2 of the weighted mean fold of each programme's genes; NaN where absent.

    That is a ratio of two weighted sums of reads, so it means the same in a spot and in a sum of spots. With `slides`,
    rows are spots, and are shrunk towards their slide.
    """
    per_read = np.nan_to_num(weights / (mean[:, None] + c.PSEUDO_CPM))
    sums = layer.times(np.column_stack([total_weights(mean), per_read]))
    present = present & (sums[:, 0] > 0)
    millions, floor = sums[:, :1], c.PSEUDO_CPM * per_read.sum(axis=0)
    hits, result = sums[:, 1:] + floor * millions, np.full((len(sums), weights.shape[1]), np.nan)
    # At this depth, counting noise equals the spots' true spread around a level of 1.
    even_depth = (weights * per_read).sum(axis=0) / c.PRIOR_CV**2
    for rows in slide_rows(np.zeros(len(sums), int) if slides is None else slides):
        if (rows := rows[present[rows]]).size:
            pooled = hits[rows].sum(axis=0) / millions[rows].sum()
            prior = 0 if slides is None else even_depth
            result[rows] = np.log2((hits[rows] + prior) / (millions[rows] + prior / pooled))
    return result


def composition_slopes(scores: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """Return covariates x programmes slopes that take away any dependence past a small correlation, and no more.

    That is the lasso, whose residuals' covariance with each covariate is at most the penalty. A full regression would
    also take away what is true of tumours, such as that those which divide fast hold fewer fibroblasts.
    """
    slopes = np.zeros((covariates.shape[1], scores.shape[1]))
    if len(scores) < c.FEWEST_ROWS or not scores.size:
        return slopes
    spread = covariates.std(axis=0) + 1e-6
    for _ in range(_LASSO_PASSES):  # the penalty is relative to what is left
        left = scores - covariates @ slopes
        sd = left.std(axis=0) + 1e-6
        lasso = Lasso(c.LASSO, tol=1e-3).fit(covariates / spread, left / sd)
        slopes += np.atleast_2d(lasso.coef_).T * sd / spread[:, None]
    return slopes


def within_slides(scores: np.ndarray, covariates: np.ndarray, slides: np.ndarray) -> np.ndarray:
    """Take composition and depth out of each slide's scores, leaving the slide's mean as it is."""
    scores = scores.copy()
    for rows in slide_rows(slides):
        if (rows := rows[np.isfinite(scores[rows]).all(axis=1) & np.isfinite(covariates[rows]).all(axis=1)]).size:
            centred = covariates[rows] - covariates[rows].mean(axis=0)
            scores[rows] -= centred @ composition_slopes(scores[rows], centred)
    return scores
