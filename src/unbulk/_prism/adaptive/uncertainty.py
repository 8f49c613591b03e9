"""How far a sample's shares can be trusted."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from unbulk._prism.adaptive import constants as c

if TYPE_CHECKING:
    from unbulk._prism.adaptive.shares import ShareTerms


class Errors(NamedTuple):
    """What the error of samples' shares depends on."""

    posterior: np.ndarray  # samples x types: the variance, for a scale of 1 and independent genes
    scale: np.ndarray
    misfit: np.ndarray
    reads: np.ndarray


def share_variance(fractions: np.ndarray, errors: Errors, terms: ShareTerms, correlation: float) -> np.ndarray:
    """Widen the posterior variance, which takes genes as independent and the cohort's parameters as known.

    It grows with the sample's residuals and misfit, and with the correlation between a patient's types, which makes
    them look alike. To that comes the part of the platform's gap that the cohort could not tell from composition.
    """
    shallow = np.minimum(c.LEAST_READS / errors.reads, 1)  # the log ratios of a few reads understate their own noise
    scale = (c.POSTERIOR_SD + c.PATIENT_SD * correlation) ** 2 * (errors.scale + errors.misfit + shallow)
    platform = c.PLATFORM_SD**2 * terms.platform_variance / np.sqrt(terms.n_samples)
    return scale[:, None] * errors.posterior + platform * (
        fractions * (1 - fractions) + 1 / max(fractions.shape[1], 1) ** 2
    )
