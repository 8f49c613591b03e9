"""Weigh the evidence that a sample holds any cancer.

Cancer is the most flexible type, so that a fit with it gives it a share even in normal tissue. A logistic model asks
whether that share looks real. Aneuploidy then multiplies the odds: it can prove a cancer, but since quiet ones exist, a
flat genome counts only so much against one.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import expit, logit

from unbulk._prism.adaptive import constants as c

if TYPE_CHECKING:
    from unbulk._prism.reference import Reference

# Genes of mitosis, which is rarer in most normal tissue than the reference's cancers let expect.
_MITOTIC = "ASPM AURKA BIRC5 CCNB1 CCNB2 CDC20 CDK1 CENPF CEP55 KIF20A MKI67 MYBL2 NUSAP1 PLK1 RRM2 TOP2A TPX2 UBE2C"
_FLOORS = np.array([0.0, 0.02, 0.1, 0.05])  # keep the logarithms from telling small from tiny


def mitotic_genes(reference: Reference) -> np.ndarray:
    """Return the positions of the genes of mitosis. Case is ignored, for mouse symbols."""
    return np.flatnonzero(reference.var["symbol"].astype(str).str.upper().isin(_MITOTIC.split()))


class Evidence(NamedTuple):
    """What a fit with cancer, and the genome, say about samples."""

    share: np.ndarray
    rigid_share: np.ndarray  # while the cancer may not move towards normal types
    scale: np.ndarray  # of the residuals
    mitosis: np.ndarray  # observed over expected reads of `mitotic_genes`
    aneuploidy: np.ndarray  # columns: the score, and its noise; NaN where it cannot be measured

    @property
    def design(self) -> np.ndarray:
        """The logistic model's covariates."""
        columns = np.full(len(self.share), np.e), self.rigid_share, self.scale, np.minimum(self.mitosis, 2)
        return np.log(np.column_stack(columns) + _FLOORS)

    @property
    def genome_log_odds(self) -> np.ndarray:
        """The log likelihood ratio of the aneuploidy. A small share in a noisy genome would not show in any case."""
        score, noise = self.aneuploidy.T
        flat = c.QUIET_CANCERS + (1 - c.QUIET_CANCERS) / (1 + (self.share / (c.VISIBLE_SHARE * noise)) ** 4)
        return np.nan_to_num(np.log(flat + (score / (c.ANEUPLOID * noise)) ** c.ANEUPLOIDY_SLOPE))

    def cancer_probability(self, quiet_log_odds: float) -> np.ndarray:
        """Return the posterior probability of cancer; `quiet_log_odds` takes back from what a flat genome costs."""
        genome = self.genome_log_odds
        return expit(self.design @ c.PRESENCE_WEIGHTS + np.maximum(genome, np.minimum(genome + quiet_log_odds, 0)))


def quiet_log_odds(probability: np.ndarray, is_flat: np.ndarray) -> float:
    """Tell a cohort of quiet cancers: most of its samples with a flat genome look like cancer all the same."""
    rate = (probability[is_flat].sum() + c.QUIET_PRIOR_SAMPLES / 2) / (is_flat.sum() + c.QUIET_PRIOR_SAMPLES)
    return max(float(c.QUIET_SLOPE * logit(rate)), 0.0)
