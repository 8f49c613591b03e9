"""Score programmes. A level is a ratio of two weighted sums of reads, so it means the same at any depth."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from sklearn.linear_model import Lasso

from unbulk._programs import constants as c
from unbulk._spatial.graph import slide_rows

if TYPE_CHECKING:
    from unbulk._programs.profiles import Layer

_LASSO_PASSES = 3


def levels(
    layer: Layer, weights: np.ndarray, mean: np.ndarray, present: np.ndarray, slides: np.ndarray | None
) -> np.ndarray:
    """Return the log2 of the weighted mean fold of each programme's genes over `mean`, in CPM; NaN where absent.

    Genes whose `mean` is NaN are left out. With `slides`, rows are spots, and are shrunk towards their slide.
    """
    inverse, mean = np.nan_to_num(1 / (mean + c.PSEUDO_CPM)), np.nan_to_num(mean)
    per_read = weights * inverse[:, None]
    sums = layer.times(np.column_stack([inverse / (inverse @ mean), per_read]))
    present = present & (sums[:, 0] > 0)
    millions, floor = sums[:, :1], c.PSEUDO_CPM * per_read.sum(axis=0)
    hits, result = sums[:, 1:] + floor * millions, np.full((len(sums), weights.shape[1]), np.nan)
    # At this depth, counting noise equals the spots' true spread around a level of 1.
    even_depth = (mean + c.PSEUDO_CPM) @ per_read**2 / c.PRIOR_CV**2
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
