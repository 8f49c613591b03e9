"""The loops of the regression. Arrays are genes x samples; `use` is 1 where a value counts, else 0."""

import numpy as np

from unbulk._core.jit import kernel

_REWEIGHTINGS = 4
# A part's spread between patients grows with its mean, and cancer cells differ more than a mix of stromal cells.
_CANCER_EXCESS = 2.0
# This much of the squared mean is added to each variance, so that no sample near an end takes all the weight.
_VARIANCE_FLOOR = 0.05
# How many samples' worth of belief holds each part's variance to the working one.
_PRIOR_SAMPLES = 20.0


@kernel
def _solve(aa: float, ab: float, bb: float, ay: float, by: float) -> tuple[float, float]:
    determinant = aa * bb - ab * ab
    return (bb * ay - ab * by) / determinant, (aa * by - ab * ay) / determinant


@kernel
def _solve_non_negative(aa: float, ab: float, bb: float, ay: float, by: float) -> tuple[float, float]:
    first, second = _solve(aa, ab, bb, ay, by)
    if first < 0:
        return 0.0, max(by / bb, 0.0)
    return (max(ay / aa, 0.0), 0.0) if second < 0 else (first, second)


@kernel
def _normal_equations(y: np.ndarray, x: np.ndarray, weights: np.ndarray) -> tuple[float, float, float, float, float]:
    aa = ab = bb = ay = by = 0.0
    for i in range(len(y)):
        a, b = weights[i] * x[i], weights[i] * (1 - x[i])
        aa += a * x[i]
        ab += b * x[i]
        bb += b * (1 - x[i])
        ay += a * y[i]
        by += b * y[i]
    return aa, ab, bb, ay, by


@kernel
def reweight(values: np.ndarray, use: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Weigh each value by the inverse of the variance that the fitted means imply."""
    weights = use.copy()
    for gene in range(len(values)):
        y, used, w = values[gene], use[gene], weights[gene]
        for step in range(_REWEIGHTINGS):
            aa, ab, bb, ay, by = _normal_equations(y, x, w)
            cancer, stroma = _solve_non_negative(aa, ab, bb, ay, by)
            if step == 0:
                level = (ay + by) / (aa + 2 * ab + bb)
            if not (level > 0 and np.isfinite(cancer + stroma)):
                break
            of_cancer, of_stroma = _CANCER_EXCESS * (cancer / level) ** 2, (stroma / level) ** 2
            for i in range(len(y)):
                w[i] = used[i] / (of_cancer * x[i] ** 2 + of_stroma * (1 - x[i]) ** 2 + _VARIANCE_FLOOR)
    return weights


@kernel
def fit_lines(values: np.ndarray, weights: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the free and the non-negative (cancer, stroma) of each gene."""
    free, held = np.empty((len(values), 2)), np.empty((len(values), 2))
    for gene in range(len(values)):
        sums = _normal_equations(values[gene], x, weights[gene])
        free[gene, 0], free[gene, 1] = _solve(*sums)
        held[gene, 0], held[gene, 1] = _solve_non_negative(*sums)
    return free, held


@kernel
def centred_lines(
    values: np.ndarray, weights: np.ndarray, x: np.ndarray, free: np.ndarray, bags: np.ndarray
) -> np.ndarray:
    """Return for each gene the weighted mean share, the line's height there, its slope, the slope's error, and n.

    The error takes the samples of a bag to err together.
    """
    lines, scores = np.empty((len(values), 5)), np.empty(len(x))
    for gene in range(len(values)):
        y, w, stroma, slope = values[gene], weights[gene], free[gene, 1], free[gene, 0] - free[gene, 1]
        total = moment = spread = n = scores[:] = 0.0
        for i in range(len(y)):
            total += w[i]
            moment += w[i] * x[i]
            n += w[i] > 0
        share = moment / total
        for i in range(len(y)):
            spread += w[i] * (x[i] - share) ** 2
            scores[bags[i]] += w[i] * (x[i] - share) * (y[i] - stroma - slope * x[i])
        lines[gene] = share, stroma + slope * share, slope, np.sqrt((scores**2).sum()) / spread, n
    return lines


@kernel
def bag_sums(
    values: np.ndarray, weights: np.ndarray, u: np.ndarray, bags: np.ndarray, n_bags: int, n_sums: int
) -> np.ndarray:
    """Sum each bag's weighted values times 1, u and u squared, as far as `n_sums` goes: genes x sums x bags."""
    sums = np.zeros((len(values), n_sums, n_bags), np.float32)
    for gene in range(len(values)):
        for i in range(len(u)):
            term = weights[gene, i] * values[gene, i]
            for power in range(n_sums):
                sums[gene, power, bags[i]] += term
                term *= u[i]
    return sums


@kernel
def solve_draws(design: np.ndarray, response: np.ndarray, ends: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Fit each draw's residuals, add the line `start` (height, slope) and read it at `ends`: genes x 2 x draws.

    `design` holds the sums of 1, u and u squared, for each gene or once for all; `response` those of r and r u.
    """
    draws = np.empty(response.shape, np.float32)
    for gene in range(len(response)):
        own = design[gene if len(design) > 1 else 0]
        n, su, suu, sr, sur = own[0], own[1], own[2], response[gene, 0], response[gene, 1]
        start_height, start_slope = np.float32(start[gene, 0]), np.float32(start[gene, 1])
        zero, tiny = np.float32(0), np.float32(1e-5)
        cancer, stroma, high, low = draws[gene, 0], draws[gene, 1], ends[0], ends[1]
        for draw in range(len(n)):
            determinant = n[draw] * suu[draw] - su[draw] * su[draw]
            # A draw that holds a single purity has no slope of its own.
            solvable = determinant > tiny * n[draw] * suu[draw]
            slope = (n[draw] * sur[draw] - su[draw] * sr[draw]) / determinant if solvable else zero
            height = (sr[draw] - slope * su[draw]) / n[draw] if solvable else zero
            cancer[draw] = height + start_height + (slope + start_slope) * high[draw]
            stroma[draw] = height + start_height + (slope + start_slope) * low[draw]
    return draws


@kernel
def hold_draws(draws: np.ndarray, design: np.ndarray, centre: float) -> None:
    """Turn free draws into those of non-negative least squares, in place; u is the share less `centre`."""
    near, far, zero = np.float32(centre), np.float32(1 - centre), np.float32(0)
    for gene in range(len(draws)):
        own = design[gene if len(design) > 1 else 0]
        n, su, suu, cancer, stroma = own[0], own[1], own[2], draws[gene, 0], draws[gene, 1]
        for draw in range(len(n)):
            aa = suu[draw] + near * (su[draw] + su[draw] + near * n[draw])
            bb = suu[draw] - far * (su[draw] + su[draw] - far * n[draw])
            ab = near * far * n[draw] + (far - near) * su[draw] - suu[draw]
            c, s = cancer[draw], stroma[draw]
            cancer[draw] = max(c + s * ab / aa if s < zero < aa else c, zero)
            stroma[draw] = max(s + c * ab / bb if c < zero < bb else s, zero)


@kernel
def part_variances(values: np.ndarray, use: np.ndarray, x: np.ndarray, means: np.ndarray, signed: bool) -> np.ndarray:
    """Estimate each part's variance between samples from how the squared residuals change with the share."""
    variances = np.zeros((len(values), 2))
    for gene in range(len(values)):
        y, used, cancer, stroma = values[gene], use[gene], means[gene, 0], means[gene, 1]
        floor = _VARIANCE_FLOOR * ((cancer + stroma) / 2) ** 2
        of_cancer, of_stroma = (1.0, 1.0) if signed else (_CANCER_EXCESS * cancer**2, stroma**2)
        aa = ab = bb = ay = by = total = n = 0.0
        for i in range(len(y)):
            a, b = x[i] ** 2, (1 - x[i]) ** 2
            precision = used[i] / (of_cancer * a + of_stroma * b + (0.0 if signed else floor))
            a, b, square = a * precision, b * precision, (y[i] - x[i] * cancer - (1 - x[i]) * stroma) ** 2 * precision
            aa += a * a
            ab += a * b
            bb += b * b
            ay += a * square
            by += b * square
            total += square
            n += used[i]
        first, second = _solve_non_negative(aa, ab, bb, ay, by)
        trust = n / (n + _PRIOR_SAMPLES)
        variances[gene, 0] = trust * first + (1 - trust) * total / n * of_cancer
        variances[gene, 1] = trust * second + (1 - trust) * total / n * of_stroma
    return variances
