"""Measure how far the unchanged genes stray from theory, and allow for it in the scores."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import stats

if TYPE_CHECKING:
    from unbulk._differential.scores import Scores

_WIDEST_NULL = 1.5  # with exact shares; statistics that spread more are taken for many real changes
_WIDENING = 2.5  # of that limit, per unit of the shares' summed error
_TELLING_PART = 0.3  # of a gene, which a type must make for the gene to tell of its drift
_DRIFTS = np.linspace(-0.6, 0.6, 49)
_DRIFT_SCALE = 0.1  # of the Laplace prior
_UNEVEN = 0.5  # the standard deviation of a drift among the type's genes, relative to its mean
_UNCHANGED = (0.3, 0.5, 0.7, 0.85, 0.95, 0.99)  # the proportions of a type's genes that are tried
_CHANGE_SD = 1.0
_TINY = 1e-12


def null_spread(scores: Scores, error: np.ndarray) -> float:
    """Measure how much wider than in theory the statistics of most genes are, as happens when genes move together.

    The larger the `error` of each type's share, the more of the width can be a hidden shift in composition.
    """
    widest = _WIDEST_NULL + _WIDENING * error.sum()
    main = np.take_along_axis(scores.t, scores.part.argmax(axis=1)[:, None], axis=1)[:, 0]
    return float(np.clip(np.median(main**2) / stats.f.median(1, np.median(scores.df) - 1), 1, widest))


def drifts(scores: Scores, spread: float) -> np.ndarray:
    """Estimate, for each type, the mean change that its unchanged genes seem to have.

    A share whose error differs between the groups moves all of the type's genes, however well they are measured.
    """
    information = np.einsum("gii->gi", scores.information) + _TINY
    changes = scores.score / information
    variances = spread * scores.inflation * scores.unexplained / (scores.df - 1)[:, None] / information
    return np.array(
        [
            _drift(change[telling], variance[telling], scores.df[telling])
            for change, variance, telling in zip(changes.T, variances.T, scores.part.T > _TELLING_PART, strict=True)
        ]
    )


def without_drifts(scores: Scores, drift: np.ndarray) -> Scores:
    """Subtract each type's drift, and integrate out each gene's own departure from it."""
    shift = scores.information @ drift
    centred, squares = scores.score - shift, scores.squares + (shift - 2 * scores.score) @ drift
    prior = (_UNEVEN * drift) ** 2 * ((scores.df - 1) / scores.unexplained.min(axis=1))[:, None]
    kept = np.linalg.inv(np.eye(len(drift)) + scores.information * prior[:, None])
    score = np.einsum("gij,gj->gi", kept, centred)
    squares -= (centred * prior * score).sum(axis=1)
    return scores._replace(score=score, information=kept @ scores.information, squares=squares)


def _drift(changes: np.ndarray, variances: np.ndarray, df: np.ndarray) -> float:
    """Fit a mixture of genes that only drift and genes that changed."""

    def density(mean: np.ndarray | float, sd: np.ndarray | float) -> np.ndarray:
        total = variances + sd**2
        return (1 + (changes - mean) ** 2 / total / df) ** (-(df + 1) / 2) / np.sqrt(total) + 1e-300

    drifting, changed = density(_DRIFTS[:, None], _UNEVEN * _DRIFTS[:, None]), density(0, _CHANGE_SD)
    fits = [np.log(unchanged * drifting + (1 - unchanged) * changed).sum(axis=1) for unchanged in _UNCHANGED]
    return float(_DRIFTS[(np.max(fits, axis=0) - np.abs(_DRIFTS) / _DRIFT_SCALE).argmax()])
