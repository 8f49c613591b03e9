"""From measured purity to the cancer cells' share of the RNA, with its uncertainty."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from unbulk._core.subsets import spread_subset
from unbulk._stats.rna_share import rna_share

if TYPE_CHECKING:
    from collections.abc import Sequence

    from unbulk._stats.bootstrap import Resampling

# Correcting further than this would multiply the noise by more than it removes of the bias.
LEAST_RELIABILITY = 1 / 3
_N_PROBES = 64
_LOG_RATIOS = np.log(2) * np.linspace(-3, 3, 241)
_PRIOR_SD = np.log(2)
# A ratio counts as shown when its log posterior beats that of 1 by this much, and it is far enough from 1 to matter.
_LEAST_EVIDENCE = 4.0
_LEAST_LOG_RATIO = np.log(1.15)
_PENALTIES = np.geomspace(0.01, 30, 8)
_INTERCEPT = 1e4  # a constant added to the inner products acts as a free intercept


@dataclass(frozen=True)
class RnaRatio:
    """The RNA of a cancer cell over that of a stromal cell, and the standard error of its logarithm."""

    value: float = 1.0
    log_sd: float = 0.0


def reliability(purity: np.ndarray, noise: np.ndarray) -> float:
    """Return the part of the purities' variance that is not error; `noise` is each sample's error variance."""
    return float(1 - noise.mean() / purity.var(ddof=1))


def expected_purity(purity: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Shrink each purity towards the mean by its error, which undoes the flattening of a slope."""
    return _shrunk(purity, noise, purity.mean(), purity.var(ddof=1), noise.mean())


def draw_ends(purity: np.ndarray, noise: np.ndarray, ratio: float, ratios: np.ndarray, draws: Resampling) -> np.ndarray:
    """Place pure cancer and pure stroma, in each draw, on the scale of the fitted shares: 2 x draws.

    A draw has its own correction for error and its own RNA ratio. Its shares are nearly a straight line in the fitted
    ones, so one regression serves all draws, and only the points where it is read off move.
    """
    n, total, squares, total_noise = draws.sums(np.column_stack([np.ones_like(purity), purity, purity**2, noise]))
    variance = np.maximum((squares - total**2 / n) / (n - 1), 1e-12)
    probes = np.argsort(purity, kind="stable")[spread_subset(len(purity), _N_PROBES)]
    fitted = rna_share(expected_purity(purity, noise)[probes], ratio)
    drawn = rna_share(_shrunk(purity[probes, None], noise[probes, None], total / n, variance, total_noise / n), ratios)
    centred = fitted - fitted.mean()
    slope = np.maximum(centred @ drawn / (centred @ centred), LEAST_RELIABILITY)
    return fitted.mean() + (np.array([[1.0], [0.0]]) - drawn.mean(axis=0)) / slope


def predict_purity(values: np.ndarray, purity: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """Predict each centred purity from samples x genes, by a ridge regression on the other patients' samples."""
    scores = (values - values.mean(axis=0)) / values.std(axis=0)
    eigenvalues, vectors = np.linalg.eigh(scores @ scores.T / values.shape[1] + _INTERCEPT)
    inverses = 1 / (eigenvalues[:, None] + _PENALTIES)
    errors = vectors @ (inverses * (vectors.T @ (purity - purity.mean()))[:, None])
    for rows in (patients == patient for patient in np.unique(patients)):
        blocks = (vectors[rows] * inverses.T[:, None]) @ vectors[rows].T  # of the inverse kernel, for each penalty
        errors[rows] = np.linalg.solve(blocks, errors[rows].T[..., None])[..., 0].T
    prediction = purity - errors[:, (errors**2).sum(axis=0).argmin()]
    return prediction - prediction.mean()


def shown_ratio(predictions: Sequence[np.ndarray], purities: Sequence[np.ndarray], sizes: Sequence[int]) -> RnaRatio:
    """Find the RNA ratio from the way that expression bends with purity, in one or more groups of samples.

    Any weighted sum of genes is a straight line in the RNA share. The ratio is the one that straightens the sum that
    best follows purity, or 1 if the groups do not clearly show another. `sizes` counts their specimens.
    """
    log_posterior = -0.5 * (_LOG_RATIOS / _PRIOR_SD) ** 2
    for score, purity, size in zip(predictions, purities, sizes, strict=True):
        shares = rna_share(purity, np.exp(_LOG_RATIOS)[:, None])
        shares -= shares.mean(axis=1, keepdims=True)
        explained = np.maximum(shares @ score, 0) ** 2 / (np.vecdot(shares, shares) * (score @ score))
        log_posterior -= (size - 3) / 2 * np.log(1 - explained + 1e-6)
    posterior = np.exp(log_posterior - log_posterior.max())
    mean = np.average(_LOG_RATIOS, weights=posterior)
    evidence = log_posterior.max() - log_posterior[len(_LOG_RATIOS) // 2]
    if evidence < _LEAST_EVIDENCE or abs(mean) < _LEAST_LOG_RATIO:
        return RnaRatio()
    return RnaRatio(float(np.exp(mean)), float(np.sqrt(np.average((_LOG_RATIOS - mean) ** 2, weights=posterior))))


def _shrunk(
    purity: np.ndarray, noise: np.ndarray, mean: np.ndarray, variance: np.ndarray, mean_noise: np.ndarray
) -> np.ndarray:
    signal = np.maximum(variance - mean_noise, LEAST_RELIABILITY * variance)
    noise = noise * (variance - signal) / np.maximum(mean_noise, 1e-300)
    return purity + noise / (signal + noise) * (mean - purity)
