"""Weigh the evidence that a sample holds any cancer.

Cancer is the most flexible type, so that a fit with it gives it a share even in normal tissue. A logistic model asks
whether that share looks real. Aneuploidy and the look of the tissue then multiply the odds. They can prove a cancer,
but since quiet and well differentiated ones exist, they count only so much against one.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from unbulk._prism.adaptive import constants as c
from unbulk._prism.normal_types import VESSELS
from unbulk._purity.rna import MIN_GENES, UNFAMILIAR, load_model

if TYPE_CHECKING:
    from unbulk._prism.reference import Reference

# Genes of mitosis, which is rarer in most normal tissue than the reference's cancers let expect.
_MITOTIC = "ASPM AURKA BIRC5 CCNB1 CCNB2 CDC20 CDK1 CENPF CEP55 KIF20A MKI67 MYBL2 NUSAP1 PLK1 RRM2 TOP2A TPX2 UBE2C"
# These keep the logarithms from telling small from tiny, or large from huge.
_FLOORS, _CEILINGS = np.array([0.0, 0.02, 0.5, 0.01]), np.array([np.e, 1.0, 2.0, 2.0])


def mitotic_genes(reference: Reference) -> np.ndarray:
    """Return the positions of the genes of mitosis. Case is ignored, for mouse symbols."""
    return np.flatnonzero(reference.var["symbol"].astype(str).str.upper().isin(_MITOTIC.split()))


class TissueScores:
    """Runs the RNA purity model, on its most influential genes. It knows only solid human tissue."""

    def __init__(self, symbols: pd.Index) -> None:
        model = load_model()
        first = pd.Series(np.arange(len(symbols)), symbols)[~symbols.duplicated()].reindex(model.genes)
        used = first.notna() & (first.notna().cumsum() <= c.PURITY_GENES)
        self._model, self._columns = model.subset(used.to_numpy()), first[used].to_numpy(int)
        self._vessels = np.flatnonzero(symbols.isin(VESSELS.split()))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Return three columns for dense samples: the purity, its relative variance, and the score of normal tissue.

        That runs from 0 for a tumour to 1, and is too noisy on a panel.
        """
        purity, normal, familiarity = self._model.predict(values[:, self._columns], c.LEAST_PURITY_GENES)
        n_genes, applies = len(self._columns), familiarity > UNFAMILIAR
        if len(self._vessels):
            applies &= 1e6 * np.median(values[:, self._vessels], axis=1) > c.VESSEL_CPM * values.sum(axis=1)
        if n_genes < MIN_GENES or not len(self._vessels):
            normal[:] = np.nan
        variance = np.full(len(values), 1 + c.NOISY_PURITY_GENES / max(n_genes, 1))
        return np.where(applies[:, None], np.column_stack([purity[:, 0], variance, normal]), np.nan)


class Evidence(NamedTuple):
    """What a fit with cancer, the tissue and the genome say about samples."""

    share: np.ndarray
    rigid_share: np.ndarray  # while the cancer is held to the reference's
    scale: np.ndarray  # of the residuals
    mitosis: np.ndarray  # observed over expected reads of `mitotic_genes`
    normal_score: np.ndarray  # see `TissueScores`; NaN where it cannot be measured
    aneuploidy: np.ndarray  # columns: the score, and its noise; likewise
    is_blood: np.ndarray  # neither the sample nor the reference shows solid tissue
    like_normals: np.ndarray  # see quiet.py; what lies among the cohort's normal samples is no quiet cancer

    @property
    def design(self) -> np.ndarray:
        """The logistic model's covariates. Slow growth counts only in what looks like normal tissue, or blood.

        Large residuals mark the normal cells of an organ that the reference lacks, and so do not count in blood.
        """
        scale = np.where(self.is_blood, np.minimum(self.scale, 1), self.scale)
        columns = np.full(len(self.share), np.e), self.rigid_share, scale, self.mitosis
        design = np.log(np.minimum(np.column_stack(columns), _CEILINGS) + _FLOORS)
        looks_normal = np.nan_to_num(
            np.where(self.is_blood, 1, expit(-self._tissue_log_odds)) / (1 + self._aneuploidy_odds)
        )
        design[:, -1] *= np.where(design[:, -1] < 0, looks_normal, 1)
        return design

    @property
    def _aneuploidy_odds(self) -> np.ndarray:
        return (np.divide(*self.aneuploidy.T) / c.ANEUPLOID) ** c.ANEUPLOIDY_SLOPE

    @property
    def _tissue_log_odds(self) -> np.ndarray:
        return c.NORMAL_SCORE_SLOPE * (c.EVEN_NORMAL_SCORE - self.normal_score)

    @property
    def outside_log_odds(self) -> np.ndarray:
        """The log likelihood ratio of genome and tissue. A small share in a noisy genome would not show in any case."""
        noise, quiet = self.aneuploidy[:, 1], np.where(self.is_blood, c.QUIET_LEUKAEMIAS, c.QUIET_CANCERS)
        unseen = 1 / (1 + (self.share / (c.VISIBLE_SHARE * noise)) ** 4)
        genome = quiet + (1 - quiet) * unseen + self._aneuploidy_odds
        signs = np.nan_to_num(genome, nan=1) * np.exp(np.nan_to_num(self._tissue_log_odds))
        return np.log(quiet * (1 - self.like_normals) + (1 - quiet) * signs)

    @property
    def log_odds(self) -> np.ndarray:
        """The log odds of cancer, for the usual prior."""
        return self.design @ c.PRESENCE_WEIGHTS + self.outside_log_odds


def outside_log_odds(normal_score: np.ndarray, aneuploidy: np.ndarray) -> np.ndarray:
    """Judge by genome and tissue alone, for a cancer that is learned from the samples and so fits any of them."""
    ones = np.ones(len(normal_score))
    return Evidence(ones, ones, ones, ones, normal_score, aneuploidy, 0 * ones, 0 * ones).outside_log_odds


def cohort_log_odds(probability: np.ndarray) -> float:
    """Return how far a cohort's own rate of cancer moves the prior, by EM.

    That lifts a cohort of quiet cancers, and keeps one of normal tissue from being learned as a cancer.
    """
    log_odds, usual, shift = logit(probability), logit(c.USUAL_CANCER_RATE), 0.0
    for _ in range(c.RATE_STEPS):
        tumours = expit(log_odds + shift).sum() + c.RATE_PRIOR_SAMPLES * c.USUAL_CANCER_RATE
        shift = logit(tumours / (len(log_odds) + c.RATE_PRIOR_SAMPLES)) - usual
    return float(shift)
