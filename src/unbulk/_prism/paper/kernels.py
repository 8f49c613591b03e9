"""The published model's E step for one sample, with the profiles solved out. Loops run along genes, to vectorise.

With reference sums S, dispersions phi = 1 / T and theta = log(v / (R + v)), the most likely split of a count y is
Z = S q / (1 - q), where q = exp(theta + lambda phi) and the gene's multiplier lambda makes the parts sum to y.
"""

from __future__ import annotations

import numpy as np

from unbulk._core.jit import kernel
from unbulk._stats.exp_log import expm1, log

_TILE = 128  # genes that are solved together, in the fastest cache
_MAX_STEPS = 60


@kernel
def largest_log_q(counts: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Return, for each type and gene, the log q at which that type alone makes up the count."""
    limits = np.empty_like(sums)
    for part in range(len(sums)):
        for gene in range(len(counts)):
            limits[part, gene] = -log(1 + sums[part, gene] / max(counts[gene], 1e-100))
    return limits


@kernel
def split_counts(
    counts: np.ndarray,
    sums: np.ndarray,
    dispersion: np.ndarray,
    limits: np.ndarray,
    offsets: np.ndarray,
    multipliers: np.ndarray,
    odds: np.ndarray,
    tolerance: float,
) -> None:
    """Write Z / S to `odds`, starting from `multipliers` and updating them. `offsets` holds theta for each gene.

    The log of the parts' sum is convex in lambda, so Newton's steps descend to the root from any point above it.
    """
    ceiling, total, slope = np.empty(_TILE), np.empty(_TILE), np.empty(_TILE)
    for start in range(0, len(counts), _TILE):
        stop = min(start + _TILE, len(counts))
        size, y, multiplier = stop - start, counts[start:stop], multipliers[start:stop]
        ceiling[:] = np.inf
        for part in range(len(sums)):
            limit, phi, offset = limits[part, start:stop], dispersion[part, start:stop], offsets[part, start:stop]
            for gene in range(size):
                ceiling[gene] = min(ceiling[gene], (limit[gene] - offset[gene]) / phi[gene])
        for _ in range(_MAX_STEPS):
            for gene in range(size):
                multiplier[gene] = min(multiplier[gene], ceiling[gene])
                total[gene] = slope[gene] = 0.0
            for part in range(len(sums)):
                s, phi, out = sums[part, start:stop], dispersion[part, start:stop], odds[part, start:stop]
                offset = offsets[part, start:stop]
                for gene in range(size):
                    ratio = 1 / expm1(max(-offset[gene] - multiplier[gene] * phi[gene], 1e-300))
                    ratio = ratio if y[gene] > 0 else 0.0
                    out[gene] = ratio
                    total[gene] += s[gene] * ratio
                    slope[gene] += s[gene] * ratio * (1 + ratio) * phi[gene]
            n_open = 0
            for gene in range(size):
                n_open += abs(total[gene] - y[gene]) > tolerance * y[gene]
            if n_open == 0:
                break
            for gene in range(size):
                error = log(total[gene] / y[gene]) if y[gene] > 0 else 0.0
                multiplier[gene] -= error * total[gene] / max(slope[gene], 1e-300)


@kernel
def split_derivatives(
    counts: np.ndarray,
    sums: np.ndarray,
    dispersion: np.ndarray,
    precision: np.ndarray,
    multipliers: np.ndarray,
    odds: np.ndarray,
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the split's term of the loss, sum(lambda y + T S log(1 - q)), with its gradient and Hessian in theta."""
    n_types = len(sums)
    loss, gradient, hessian = 0.0, np.zeros(n_types), np.zeros((n_types, n_types))
    slopes, spread, scaled = np.empty((n_types, _TILE)), np.empty(_TILE), np.empty(_TILE)
    for gene in range(len(counts)):
        loss += multipliers[gene] * counts[gene]
    for start in range(0, len(counts), _TILE):
        stop = min(start + _TILE, len(counts))
        size = stop - start
        spread[:] = 1e-300
        for part in range(n_types):
            s, ratio = sums[part, start:stop], odds[part, start:stop]
            phi, t, slope = dispersion[part, start:stop], precision[part, start:stop], slopes[part]
            value = first = second = 0.0
            for gene in range(size):
                z = s[gene] * ratio[gene]
                slope[gene] = z * (1 + ratio[gene])
                spread[gene] += slope[gene] * phi[gene]
                value += t[gene] * s[gene] * log(1 + ratio[gene])
                first += t[gene] * z
                second += t[gene] * slope[gene]
            loss -= value
            gradient[part] -= first
            hessian[part, part] -= second
        for part in range(n_types):
            for gene in range(size):
                scaled[gene] = slopes[part, gene] / spread[gene]
            for other in range(part + 1):
                product = 0.0
                for gene in range(size):
                    product += scaled[gene] * slopes[other, gene]
                hessian[part, other] += product
                hessian[other, part] = hessian[part, other]
    return loss, gradient, hessian
