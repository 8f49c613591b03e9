"""How far a sample's shares can be trusted."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from unbulk._prism.adaptive import constants as c

if TYPE_CHECKING:
    from unbulk._prism.adaptive.shares import ShareTerms


class Errors(NamedTuple):
    """What the error of samples' shares depends on."""

    posterior: np.ndarray  # samples x shares: the variance, for a scale of 1 and independent genes
    scale: np.ndarray
    misfit: np.ndarray
    reads: np.ndarray


def share_variance(fractions: np.ndarray, errors: Errors, terms: ShareTerms, correlation: float) -> np.ndarray:
    """Widen the posterior variance, which takes genes as independent and the cohort's parameters as known.

    It grows with the sample's residuals and misfit. Two errors come on top, which more genes do not lessen: a
    patient's types look alike where they deviate together, and a cohort cannot wholly tell platform from composition.
    """
    shallow = np.minimum(c.LEAST_READS / errors.reads, 1)  # the log ratios of a few reads understate their own noise
    scale, binomial = np.sqrt(errors.scale + errors.misfit) + shallow, fractions * np.maximum(1 - fractions, 0)
    platform = c.PLATFORM_SD**2 * terms.platform_variance / terms.n_samples**0.75 * binomial**1.5
    patient = c.PATIENT_SD**2 * correlation * binomial
    return c.POSTERIOR_SD**2 * scale[:, None] * errors.posterior + patient + platform + c.LEAST_SD**2
