"""Rank statistics of the PRISM paper."""

from __future__ import annotations

import numpy as np
from scipy import linalg, stats


def row_ranks(values: np.ndarray) -> np.ndarray:
    """Rank each row from 1, with ties averaged. SciPy's does the same, but with a stable sort that is far slower."""
    order = np.argsort(values, axis=1)
    return unsort(1 + _mean_positions(np.take_along_axis(values, order, axis=1)), order)


def _mean_positions(ordered: np.ndarray) -> np.ndarray:
    """Give each entry of sorted rows the mean position, from 0, of its run of equal values."""
    opens_run = np.ones(ordered.shape, bool)
    opens_run[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = np.flatnonzero(opens_run)
    lengths = np.diff(starts, append=ordered.size)
    return np.repeat(starts % ordered.shape[1] + (lengths - 1) / 2, lengths).reshape(ordered.shape)


def unsort(ordered: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Put values that follow each row's `order` back in the row's own order."""
    values = np.empty(order.shape)
    np.put_along_axis(values, order, ordered, axis=1)
    return values


def centred_ranks(values: np.ndarray) -> np.ndarray:
    """Rank each column, with ties averaged, and subtract the mean rank."""
    ranks = row_ranks(np.ascontiguousarray(values.T)).T - (len(values) + 1) / 2
    return np.where(np.isnan(values).any(axis=0), np.nan, ranks)


class RankAnova:
    """Regression of ranked features on the ranked shares of the same samples."""

    def __init__(self, fractions: np.ndarray) -> None:
        self.basis = linalg.orth(centred_ranks(fractions), rcond=1e-9)
        self.n_terms = self.basis.shape[1]
        self.df = len(fractions) - 1 - self.n_terms

    @property
    def chance(self) -> float:
        """The share of variance that the shares explain of an unrelated feature, on average."""
        return self.n_terms / (self.n_terms + self.df)

    def split(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each column's share of variance that is composition, and the rest, as residuals of that length."""
        ranks = centred_ranks(values)
        with np.errstate(invalid="ignore"):
            ranks /= np.linalg.norm(ranks, axis=0)
        fitted = self.basis.T @ ranks
        return np.minimum((fitted**2).sum(axis=0), 1), ranks - self.basis @ fitted

    def pvalue(self, explained: np.ndarray) -> np.ndarray:
        """Test that composition explains nothing; this equals the F test."""
        return stats.beta.sf(explained, self.n_terms / 2, self.df / 2)


def rank_anova(values: np.ndarray, fractions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's share of rank variance that is composition, and its p-value; NaN for a constant column."""
    anova = RankAnova(fractions)
    explained = anova.split(values)[0]
    return explained, anova.pvalue(explained)


def partial_rank_correlations(values: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return columns x features: Spearman's correlations given the other columns, and their t-tests' p-values."""
    terms, ranks = centred_ranks(columns), centred_ranks(values)
    solver, df = np.linalg.pinv(terms, rcond=1e-9), len(terms) - 1 - np.linalg.matrix_rank(terms)
    slopes = solver @ ranks
    own = slopes / np.linalg.norm(solver, axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):
        correlation = own / np.sqrt(own**2 + ((ranks - terms @ slopes) ** 2).sum(axis=0))
    return correlation, stats.beta.sf(correlation**2, 0.5, df / 2)
