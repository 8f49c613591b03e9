"""Purity from within-sample gene ranks, by a model that scripts/train_rna_purity.py fits.

Genes are ranked within their own fold, so that a prediction without one fold owes nothing to that fold's genes.
"""

from __future__ import annotations

import zlib
from dataclasses import dataclass, fields, replace
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from unbulk._stats.ranks import row_ranks

if TYPE_CHECKING:
    from collections.abc import Iterable

N_FOLDS = 5
MIN_GENES = 1000
NORMAL_LIKE = 0.55  # on a score that is fitted to 0 in tumours and 1 in normal tissue and blood
UNFAMILIAR, UNRECOGNISED = 0.35, 0.2  # correlations with the training tumours' mean ranks
# A host tissue's share follows its markers' mean score: a step of 1 is this much in the logarithm of expression.
_LOG_PER_SCORE = 1.6
# Any tumour shows the first share of each host. Past the second, in all, it is likelier a cancer of that tissue.
_HOST_BACKGROUND, _MOST_HOST = 0.03, 0.45
_HOST_WEIGHT = 0.7  # what the purity score loses for a whole share
_FEWEST_HOST_MARKERS = 8


def gene_folds(symbols: Iterable[str]) -> np.ndarray:
    """Deal genes into folds by their names alone."""
    return np.array([zlib.crc32(symbol.encode()) % N_FOLDS for symbol in symbols])


def normal_scores(values: np.ndarray, folds: np.ndarray, expected: np.ndarray | None = None) -> np.ndarray:
    """Replace each row's values by their normal scores within each fold.

    With `expected`, the genes' usual scores, the ranks take those values instead: a subset of genes, such as the
    highly expressed ones, then stays where it would lie among all.
    """
    scores = np.empty(values.shape, np.float32)
    for fold in np.unique(folds):
        columns = np.flatnonzero(folds == fold)
        steps = np.arange(1, len(columns) + 1)
        levels = ndtri(0.01 + 0.98 * (steps - 0.5) / len(steps)) if expected is None else np.sort(expected[columns])
        half_levels = np.interp(np.arange(2 * len(steps) + 1) / 2, steps, levels)  # ties have half ranks
        scores[:, columns] = half_levels[(2 * row_ranks(values[:, columns])).astype(np.intp)]
    return scores


def unit_free_scores(values: np.ndarray, folds: np.ndarray, expected: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return normal scores that are rid of each sample's trend with gene length, given as its logarithm.

    Counts differ from TPM by such a trend, and so do libraries made by exon capture or from degraded RNA.
    """
    scores = normal_scores(values, folds, expected)
    for fold in np.unique(folds):
        columns = np.flatnonzero(folds == fold)
        design = np.column_stack([np.ones(len(columns)), expected[columns], lengths[columns]])
        scores[:, columns] -= np.outer(np.vecdot(scores[:, columns], np.linalg.pinv(design)[2]), lengths[columns])
    return normal_scores(scores, folds, expected)


@dataclass(frozen=True)
class RnaModel:
    """Two scores, of purity and of normal tissue. Genes come most influential first."""

    knots: np.ndarray  # purity scores, and below them the purities that they stand for
    normal_intercept: np.ndarray
    genes: np.ndarray
    folds: np.ndarray
    expected: np.ndarray  # the normal score of the gene's mean rank in the training tumours
    lengths: np.ndarray  # logarithms
    centre: np.ndarray  # the mean unit-free score in the training tumours
    weights: np.ndarray
    influence: np.ndarray  # the gene's part of the scores' variance
    normal_weights: np.ndarray
    normal_influence: np.ndarray
    hosts: np.ndarray  # genes x tissues that cancers invade: a marker's score in its tissue, else NaN

    def subset(self, kept: np.ndarray) -> RnaModel:
        """Return the model of some of the genes."""
        return replace(self, **{field.name: getattr(self, field.name)[kept] for field in fields(self)[2:]})

    def predict(self, values: np.ndarray, least_genes: int = MIN_GENES) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each row's purity (with all genes, then without each fold), normal score and familiarity.

        A row leaves out the genes where it is NaN, and is NaN itself if too few are left.
        """
        purity = np.full((len(values), 1 + N_FOLDS), np.nan)
        normal, familiarity = np.full((2, len(values)), np.nan)
        complete = ~np.isnan(values).any(axis=1)
        for rows in (np.flatnonzero(complete), *np.flatnonzero(~complete)[:, None]):
            known = ~np.isnan(values[rows[:1]]).any(axis=0)
            if len(rows) and known.sum() >= least_genes:
                purity[rows], normal[rows], familiarity[rows] = self.subset(known)._predict(values[rows][:, known])
        return purity, normal, familiarity

    def purity_scores(self, scores: np.ndarray) -> np.ndarray:
        """Turn unit-free scores into those of purity: with all genes, then without each fold."""
        # The genes that are there speak for the missing ones, in proportion to their influence.
        weights = self._used * self.weights[:, None] / np.maximum(self.influence @ self._used, 0.02)
        return (scores - self.centre) @ weights - self.host_losses(scores)

    def host_losses(self, scores: np.ndarray) -> np.ndarray:
        """Return what host tissue takes from `purity_scores`.

        Its genes are all but silent in most tumours, so their ranks rise as much for a trace of it as for a third of
        the sample, and no weight on a rank can stand for its share.
        """
        total = np.zeros((len(scores), 1 + N_FOLDS))
        for levels in self.hosts.T:
            markers = np.flatnonzero(~np.isnan(levels))
            used = self._used[markers]
            if used.sum(axis=0).min() >= _FEWEST_HOST_MARKERS:
                gaps = (scores[:, markers] - levels[markers]) @ (used / used.sum(axis=0))
                total += np.maximum(np.exp(_LOG_PER_SCORE * gaps) - _HOST_BACKGROUND, 0)
        return _HOST_WEIGHT * np.minimum(total, _MOST_HOST)

    @property
    def _used(self) -> np.ndarray:
        return self.folds[:, None] != np.arange(-1, N_FOLDS)

    def _predict(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        scores = unit_free_scores(values, self.folds, self.expected, self.lengths).astype(float)
        purity = np.interp(self.purity_scores(scores), *self.knots)
        normal = (scores - self.centre) @ self.normal_weights / max(self.normal_influence.sum(), 0.02)
        usual = (self.centre - self.centre.mean()) / self.centre.std()
        familiarity = scores @ usual / len(usual) / np.maximum(scores.std(axis=1), 0.1)
        return purity, self.normal_intercept + normal, np.where(np.ptp(values, axis=1) > 0, familiarity, 0)


@cache
def load_model() -> RnaModel:
    """Return the shipped model."""
    with files("unbulk").joinpath("_data", "rna_purity.npz").open("rb") as file, np.load(file) as saved:
        arrays = {name: saved[name].astype(float) for name in saved if name != "genes"}
        genes = saved["genes"].astype(str)
        return RnaModel(genes=genes, folds=gene_folds(genes), **arrays)
