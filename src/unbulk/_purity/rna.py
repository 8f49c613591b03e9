"""Purity from within-sample gene ranks, by a linear model that scripts/train_rna_purity.py fits.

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
from scipy.stats import rankdata

if TYPE_CHECKING:
    from collections.abc import Iterable

N_FOLDS = 5
MIN_GENES = 1000
NORMAL_LIKE = 0.6  # of the way from the training tumours to the training normals
UNFAMILIAR, UNRECOGNISED = 0.45, 0.25  # correlations with the training tumours' mean ranks
_LOWEST_PURITY = 0.02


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
        scores[:, columns] = half_levels[(2 * rankdata(values[:, columns], axis=1)).astype(np.intp)]
    return scores


@dataclass(frozen=True)
class RnaModel:
    """The model's genes, most influential first, and what it knows of each."""

    mean_purity: float
    genes: np.ndarray
    folds: np.ndarray
    centre: np.ndarray  # the mean score in the training tumours
    expected: np.ndarray  # the normal score of `centre`
    weights: np.ndarray
    influence: np.ndarray  # the gene's part of the predictions' variance
    normal_weights: np.ndarray
    normal_influence: np.ndarray

    def subset(self, kept: np.ndarray) -> RnaModel:
        """Return the model of some of the genes."""
        return replace(self, **{field.name: getattr(self, field.name)[kept] for field in fields(self)[1:]})

    def predict(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each row's purity (with all genes, then without each fold), normal score and familiarity.

        A row leaves out the genes where it is NaN, and is NaN itself if too few are left.
        """
        purity = np.full((len(values), 1 + N_FOLDS), np.nan)
        normal, familiarity = np.full((2, len(values)), np.nan)
        complete = ~np.isnan(values).any(axis=1)
        for rows in (np.flatnonzero(complete), *np.flatnonzero(~complete)[:, None]):
            known = ~np.isnan(values[rows[:1]]).any(axis=0)
            if len(rows) and known.sum() >= MIN_GENES:
                purity[rows], normal[rows], familiarity[rows] = self.subset(known)._predict(values[rows][:, known])
        return purity, normal, familiarity

    def _predict(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        scores = normal_scores(values, self.folds, self.expected).astype(float)
        used = self.folds[:, None] != np.arange(-1, N_FOLDS)
        # The genes that are there speak for the missing ones, in proportion to their influence.
        weights = used * self.weights[:, None] / np.maximum(self.influence @ used, 0.02)
        purity = np.clip(self.mean_purity + (scores - self.centre) @ weights, _LOWEST_PURITY, 1)
        normal = (scores - self.centre) @ self.normal_weights / max(self.normal_influence.sum(), 0.1)
        usual = (self.centre - self.centre.mean()) / self.centre.std()
        return purity, normal, scores @ usual / len(usual) / np.maximum(scores.std(axis=1), 0.1)


@cache
def load_model() -> RnaModel:
    """Return the shipped model."""
    with files("unbulk").joinpath("_data", "rna_purity.npz").open("rb") as file, np.load(file) as saved:
        arrays = {name: saved[name].astype(float) for name in saved if name not in ("genes", "mean_purity")}
        genes = saved["genes"].astype(str)
        return RnaModel(float(saved["mean_purity"]), genes, gene_folds(genes), **arrays)
