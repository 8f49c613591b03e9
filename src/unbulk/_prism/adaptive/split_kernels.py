"""Share out one sample's residuals among the types. Loops run along genes."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from unbulk._core.jit import kernel
from unbulk._stats.cholesky import solve
from unbulk._stats.exp_log import exp, log

_PATH_STEPS, _SCORE_STEPS, _BALANCE_STEPS = 3, 3, 3
_TILE = 256  # genes that are split together, in the fastest cache


class Spread(NamedTuple):
    """Float32, C-ordered arrays with genes last."""

    gain: np.ndarray  # types x genes: the cohort's profile over the reference's
    sd: np.ndarray  # types x genes
    noise: np.ndarray  # the variance that all types share
    loadings: np.ndarray  # the cohort's malignant factors x genes
    scoring: np.ndarray  # the positions of the genes that score those factors
    scoring_loadings: np.ndarray
    malignant: int
    correlation: float


@kernel
def split_sample(spread: Spread, observed: np.ndarray, read: float, fractions: np.ndarray, parts: np.ndarray) -> None:
    """Turn `parts` from the types' expectations into their shares of each gene, `fractions` of the reads in all."""
    n_types, n_genes = parts.shape
    for part in range(n_types):
        for gene in range(n_genes):
            parts[part, gene] *= spread.gain[part, gene]
    if len(spread.loadings):
        # Where a patient's types deviate together, part of a factor is theirs too, and is left in the residual.
        scores = _scores(spread, observed, f32(read), parts) * f32((1 - spread.correlation) ** 2)
        moved, cancer = scores @ spread.loadings, parts[spread.malignant]
        for gene in range(n_genes):
            cancer[gene] *= exp(min(max(moved[gene], f32(-6)), f32(6)))
    scratch = np.empty((5, _TILE), f32)
    for start in range(0, n_genes, _TILE):
        _share_residuals(spread, observed, f32(read), parts, start, min(start + _TILE, n_genes), scratch)
    _balance(observed, fractions, parts)


@kernel
def _scores(spread: Spread, observed: np.ndarray, read: f32, parts: np.ndarray) -> np.ndarray:
    """Fit the sample's scores on the cohort's factors."""
    loadings, n_genes = spread.scoring_loadings, len(spread.scoring)
    cancer, others, other_variance = np.empty(n_genes, f32), np.zeros(n_genes, f32), np.zeros(n_genes, f32)
    values, cancer_sd, noise = (
        observed[spread.scoring],
        spread.sd[spread.malignant][spread.scoring],
        spread.noise[spread.scoring],
    )
    for part in range(len(parts)):
        for index in range(n_genes):
            value = parts[part, spread.scoring[index]]
            if part == spread.malignant:
                cancer[index] = value
            else:
                others[index] += value
                other_variance[index] += (value * spread.sd[part, spread.scoring[index]]) ** 2
    scores, jacobian = np.zeros(len(loadings), f32), np.empty_like(loadings)
    slope, pull, system = np.empty(n_genes, f32), np.empty(n_genes, f32), np.empty((len(scores) + 1, len(scores)))
    for _ in range(_SCORE_STEPS):
        moved = scores @ loadings
        for index in range(n_genes):
            own = cancer[index] * exp(min(max(moved[index], f32(-6)), f32(6)))
            inverse = f32(1) / (own + others[index] + read)
            residual = log((values[index] + read) * inverse)
            variance = (
                ((own * cancer_sd[index]) ** 2 + other_variance[index]) * inverse**2 + noise[index] + read * inverse
            )
            root = np.sqrt(f32(5) / (f32(4) * variance + residual**2))
            slope[index], pull[index] = root * own * inverse, root * residual
        for factor in range(len(loadings)):
            for index in range(n_genes):
                jacobian[factor, index] = loadings[factor, index] * slope[index]
        curvature, gradient = np.dot(jacobian, jacobian.T), jacobian @ pull
        for factor in range(len(scores)):
            system[-1, factor] = gradient[factor] - scores[factor]
            for other in range(len(scores)):
                system[factor, other] = curvature[factor, other] + (factor == other)
        change = solve(system)
        for factor in range(len(scores)):
            scores[factor] += min(max(change[factor], -3.0), 3.0)
    return scores


@kernel
def _share_residuals(
    spread: Spread, observed: np.ndarray, read: f32, parts: np.ndarray, start: int, stop: int, scratch: np.ndarray
) -> None:
    """Walk from the expectation to the observed value, moving each type by its covariance with the total."""
    size, together = stop - start, f32(spread.correlation)
    total, remaining, common, squares, stride = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    values, noise = observed[start:stop], spread.noise[start:stop]
    total[:] = 0
    for part in range(len(parts)):
        share = parts[part, start:stop]
        for gene in range(size):
            total[gene] += share[gene]
    for step in range(_PATH_STEPS):
        common[:] = 0
        squares[:] = 0
        for part in range(len(parts)):
            share, sd = parts[part, start:stop], spread.sd[part, start:stop]
            for gene in range(size):
                share[gene] /= total[gene]
                common[gene] += share[gene] * sd[gene]
                squares[gene] += (share[gene] * sd[gene]) ** 2
        for gene in range(size):
            variance = (f32(1) - together) * squares[gene] + together * common[gene] ** 2
            if step == 0:  # what is due to noise that all types share is left to be split in proportion
                inverse = f32(1) / (total[gene] + read)
                remaining[gene] = (
                    log((values[gene] + read) * inverse) * variance / (variance + noise[gene] + read * inverse)
                )
            else:
                remaining[gene] -= log(total[gene])
            stride[gene] = remaining[gene] / (f32(_PATH_STEPS - step) * variance)
            total[gene] = 0
        for part in range(len(parts)):
            share, sd = parts[part, start:stop], spread.sd[part, start:stop]
            for gene in range(size):
                covariance = sd[gene] * ((f32(1) - together) * share[gene] * sd[gene] + together * common[gene])
                share[gene] *= exp(min(max(covariance * stride[gene], f32(-4)), f32(4)))
                total[gene] += share[gene]


@kernel
def _balance(observed: np.ndarray, fractions: np.ndarray, parts: np.ndarray) -> None:
    """Scale each type so that its share of the reads is the fitted one."""
    n_types, n_genes = parts.shape
    scale, ratio = np.ones(n_types, f32), np.empty(n_genes, f32)
    for _ in range(_BALANCE_STEPS):
        total = scale @ parts
        for gene in range(n_genes):
            ratio[gene] = observed[gene] / total[gene]
        reads = parts @ ratio * scale
        for part in range(n_types):
            scale[part] *= (fractions[part] * reads.sum() / reads[part]) ** 1.5
    for part in range(n_types):
        for gene in range(n_genes):
            parts[part, gene] *= scale[part]
