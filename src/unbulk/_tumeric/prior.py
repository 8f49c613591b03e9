"""Weigh each gene's line against what single-cell atlases know of its log2 ratio of cancer to stroma.

A gene's prior is a row of three: the ratio's centre, its scale, and the highest level at which those two hold.
"""

from __future__ import annotations

from functools import cache
from importlib.resources import files

import numpy as np
import pandas as pd

from unbulk._core.jit import kernel

VAGUE = (0.0, 2.5, np.inf)
_TAIL = 4.0  # degrees of freedom
# In real tumours the cancer cells' state follows purity, which biases a slope however many tumours there are: by as
# much as this correlation would, and at most by this much of the gene's mean.
_CONFOUNDING, _MOST_CONFOUNDING = 0.18, 0.5
# The posterior is summed over this many ratios, within this many errors of the slope, and up to this log2 ratio.
_N_POINTS, _REACH, _LARGEST = 32, 4.5, 10.0


@cache
def atlas_table() -> pd.DataFrame:
    """Return the human genes' priors and usual `level`, per million. scripts/fit_gene_priors.py fits them."""
    with files("unbulk").joinpath("_data", "gene_priors.npz").open("rb") as file, np.load(file) as saved:
        return pd.DataFrame(saved["table"], saved["genes"].astype(str), ["centre", "scale", "ceiling", "level"], float)


def gene_priors(atlas: np.ndarray, unit: float | None) -> np.ndarray:
    """Put the genes' rows of `atlas_table` in a cohort's unit. Without a row or a unit, a gene's prior is vague."""
    priors = atlas[:, :3] * [1, 1, unit or np.nan]
    return np.where(np.isnan(priors[:, 2:]), VAGUE, priors)


@kernel
def _log_ratio(slope: float, share: float) -> float:
    """Return the log2 ratio of the ends of a line that is 1 at `share`."""
    cancer, stroma = max(1 + (1 - share) * slope, 1e-9), max(1 - share * slope, 1e-9)
    return min(max(np.log2(cancer / stroma), -_LARGEST), _LARGEST)


@kernel
def posterior_ends(lines: np.ndarray, priors: np.ndarray, confounded: bool) -> tuple[np.ndarray, np.ndarray]:
    """From `kernels.centred_lines`, return (cancer, stroma) at the posterior mean log2 ratio, and that ratio's SD."""
    ends, sds = np.zeros((len(lines), 2)), np.zeros(len(lines))
    ratios, logs = np.empty((2, _N_POINTS))
    for gene in range(len(lines)):
        share, level, slope, error, n = lines[gene]
        if not level > 0:
            continue
        slope, error = slope / level, max(error / level, 1e-9)
        error = np.hypot(error, confounded * min(_CONFOUNDING * error * np.sqrt(n), _MOST_CONFOUNDING))
        centre, scale, ceiling = priors[gene]
        # A gene far over what the atlases' stroma has is this tissue's own, and may be on either side.
        variance = scale**2 + np.log2(max(level / ceiling, 1.0)) ** 2
        nearest = min(max(slope, -1 / (1 - share)), 1 / share)
        low, high = _log_ratio(nearest - _REACH * error, share), _log_ratio(nearest + _REACH * error, share)
        for point in range(_N_POINTS):
            ratios[point] = low + (high - low) * (point + 0.5) / _N_POINTS
            excess = np.exp2(ratios[point]) - 1
            logs[point] = -0.5 * ((excess / (1 + share * excess) - slope) / error) ** 2
            logs[point] -= (_TAIL + 1) / 2 * np.log1p((ratios[point] - centre) ** 2 / (_TAIL * variance))
        chances = np.exp(logs - logs.max())
        chances /= chances.sum()
        mean = (chances * ratios).sum()
        ratio, sds[gene] = np.exp2(mean), np.sqrt((chances * (ratios - mean) ** 2).sum())
        ends[gene, 1] = level / (share * ratio + 1 - share)
        ends[gene, 0] = ratio * ends[gene, 1]
    return ends, sds


def posterior_draws(draws: np.ndarray, shares: np.ndarray, ends: np.ndarray, sds: np.ndarray) -> np.ndarray:
    """Spread the log ratios of genes x parts x draws as the posterior does; `shares` is each draw's mean share.

    A draw keeps its level, and its place among the gene's slopes, so genes still vary together.
    """
    slopes = draws[:, 0] - draws[:, 1]
    levels = np.maximum(draws[:, 1] + shares * slopes, 0)
    slopes -= slopes.mean(axis=1, keepdims=True)
    slopes *= (sds / np.maximum(slopes.std(axis=1), 1e-12))[:, None]
    ratios = np.exp2(slopes.clip(-_LARGEST, _LARGEST)) * (ends[:, :1] / np.maximum(ends[:, 1:], 1e-300)).astype(
        np.float32
    )
    stroma = levels / (shares * ratios + 1 - shares)
    return np.stack([ratios * stroma, stroma], axis=1)
