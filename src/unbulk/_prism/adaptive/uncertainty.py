"""How far a sample's shares can be trusted, and how known purity sharpens them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from unbulk._stats.rna_share import rna_share

if TYPE_CHECKING:
    from unbulk._prism.adaptive.shares import Points, ShareTerms

# Fitted so that 90% intervals hold nine true shares in ten, in mixtures of held-out profiles from four tissues.
_POSTERIOR_SD, _COMMON_SD, _PATIENT_EFFECT, _PLATFORM_LEFT = 1.4, 0.043, 9.8, 0.6
LEAST_READS = 1e4  # a sample with fewer is flagged


def calibrated(
    points: Points, fractions: np.ndarray, reads: np.ndarray, terms: ShareTerms, correlation: float
) -> np.ndarray:
    """Widen the posterior covariance of the shares, which takes genes as independent and the terms as known.

    Errors grow with the sample's residuals, with the part of the platform's gap that a small cohort could not tell
    from composition, and with the correlation between a patient's types, which makes them look alike.
    """
    scale = points.scale + _PLATFORM_LEFT * max(terms.first_scale - terms.scale, 0) / terms.n_samples ** (2 / 3)
    scale += np.minimum(LEAST_READS / reads, 1)  # the log ratios of a few reads understate their own noise
    shares = np.stack([fractions, np.full_like(fractions, 1 / fractions.shape[1])])
    common = (shares[..., None] * (np.eye(fractions.shape[1]) - shares[..., None, :])).sum(axis=0)
    unit = _POSTERIOR_SD**2 * points.covariance / points.scale[:, None, None] + _COMMON_SD**2 * common
    return (1 + _PATIENT_EFFECT * correlation) ** 2 * scale[:, None, None] * unit


def rna_ratio(fractions: np.ndarray, purity: np.ndarray, malignant: int) -> float:
    """Estimate the RNA of a cancer cell over another's, as the cohort's median odds ratio; 1 from too few samples."""
    known = np.isfinite(purity)
    shares, purity = np.clip([fractions[known, malignant], purity[known]], 0.02, 0.98)
    return float(np.median(shares / (1 - shares) * (1 - purity) / purity)) if known.sum() >= 5 else 1.0


def anchor(
    fractions: np.ndarray, covariance: np.ndarray, measured: np.ndarray, ratio: np.ndarray, malignant: int
) -> tuple[np.ndarray, np.ndarray]:
    """Condition the shares on a measured share of cancer cells and its sd, which hold `ratio` times the RNA of others.

    The types that the fit could least tell from cancer give or take most. Samples without a purity stay as they are.
    """
    known = np.isfinite(measured[:, 0])
    purity, sd = np.where(known, measured.T, 0.5)
    error = (sd * ratio / (ratio * purity + 1 - purity) ** 2) ** 2
    column = covariance[:, :, malignant]
    gain = known[:, None] * column / (column[:, malignant] + error)[:, None]
    moved = fractions + gain * (rna_share(purity, ratio) - fractions[:, malignant])[:, None]
    cancer = np.clip(moved[:, malignant], 1e-4, 1 - 1e-4)
    moved = np.maximum(moved, 0.02 * fractions)
    moved[:, malignant] = 0
    moved *= ((1 - cancer) / moved.sum(axis=1))[:, None]
    moved[:, malignant] = cancer
    return np.where(known[:, None], moved, fractions), covariance - gain[:, :, None] * column[:, None, :]
