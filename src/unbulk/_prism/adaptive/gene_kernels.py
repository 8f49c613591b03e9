"""Learn one gene's cohort means, loadings and variances at a time. Loops run along samples."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from unbulk._core.jit import kernel
from unbulk._stats.cholesky import solve
from unbulk._stats.exp_log import exp, log

_FREEDOM = 4.0  # of Student's t, for residuals and for the prior of the means
_PRIOR_SAMPLES = 10.0  # what the prior of a variance is worth


class Genes(NamedTuple):
    """Float32 arrays with genes first. Coefficients are a platform factor, a shift a type, and the loadings.

    Variances are each type's own, then the one that all share.
    """

    expected: np.ndarray  # genes x types x samples
    observed: np.ndarray  # genes x samples
    coefficient_prior: np.ndarray  # variances
    variance_prior: np.ndarray
    coefficients: np.ndarray  # updated
    variances: np.ndarray  # updated


@kernel
def learn_genes(
    genes: Genes, read: np.ndarray, scores: np.ndarray, malignant: int, n_steps: int, is_fresh: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Update each gene by robust ridge regression, then its variances. `scores` are factors x samples.

    Returns, by gene: the observed and the expected evidence for each variance; the share of each type's variance that
    a sample reveals; and each sample's standardised malignant deviation.
    """
    n_genes, n_types, n_samples = genes.expected.shape
    evidence = np.empty((n_genes, 2, n_types + 1), f32)
    revealed, deviation = np.empty((n_genes, n_types), f32), np.zeros((n_genes, n_samples), f32)
    design = np.ones((1 + n_types + len(scores), n_samples), f32)
    weighted, share = np.empty_like(design), design[1 : 1 + n_types]
    system, by_sample = np.empty((len(design) + 1, len(design))), np.empty((5, n_samples), f32)
    residual, counting, variance, scratch = by_sample[0], by_sample[1], by_sample[2], by_sample[3:]
    for gene in range(n_genes):
        coefficients, variances = genes.coefficients[gene], genes.variances[gene]
        for step in range(n_steps):
            _predict(
                genes.expected[gene], genes.observed[gene], read, scores, malignant, coefficients, design, by_sample
            )
            _total_variance(share, variances, counting, variance)
            robust = not (is_fresh and step == 0)  # at first, every residual holds the whole platform factor
            used = _regress(
                design, residual, variance, robust, genes.coefficient_prior[gene], coefficients, weighted, system
            )
            if robust:
                free = f32(max(1 - used / n_samples, 0.02))
                _update_variances(
                    share, residual, variance, free, genes.variance_prior[gene], variances, evidence[gene], scratch
                )
                _total_variance(share, variances, counting, variance)
        for part in range(n_types):
            explained = f32(0)
            for sample in range(n_samples):
                explained += share[part, sample] ** 2 / variance[sample]
            revealed[gene, part] = variances[part] * explained / n_samples
        for sample in range(n_samples if malignant >= 0 else 0):
            own = share[malignant, sample] * np.sqrt(variances[malignant])
            deviation[gene, sample] = own * residual[sample] / (f32(0.7) * own * own + f32(0.3) * variance[sample])
    return evidence, revealed, deviation


@kernel
def _predict(
    expected: np.ndarray,
    observed: np.ndarray,
    read: np.ndarray,
    scores: np.ndarray,
    malignant: int,
    coefficients: np.ndarray,
    design: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the slopes of the log expectation to `design`, and the residual and counting variance to `out`."""
    n_types, n_samples = expected.shape
    total, moved = out[0], out[3]
    total[:] = 0
    moved[:] = 0
    for factor in range(len(scores)):
        loading = coefficients[1 + n_types + factor]
        for sample in range(n_samples):
            moved[sample] += loading * scores[factor, sample]
    for part in range(n_types):
        gain = exp(coefficients[0] + coefficients[1 + part])
        for sample in range(n_samples):
            design[1 + part, sample] = expected[part, sample] * gain
        for sample in range(n_samples if part == malignant else 0):
            design[1 + part, sample] *= exp(min(max(moved[sample], f32(-6)), f32(6)))
        for sample in range(n_samples):
            total[sample] += design[1 + part, sample]
    for part in range(n_types):
        for sample in range(n_samples):
            design[1 + part, sample] /= total[sample]
    for factor in range(len(scores)):
        for sample in range(n_samples):
            design[1 + n_types + factor, sample] = design[1 + malignant, sample] * scores[factor, sample]
    for sample in range(n_samples):
        inverse = f32(1) / (total[sample] + read[sample])
        out[1, sample] = read[sample] * inverse
        total[sample] = log((observed[sample] + read[sample]) * inverse)


@kernel
def _total_variance(share: np.ndarray, variances: np.ndarray, counting: np.ndarray, out: np.ndarray) -> None:
    for sample in range(len(out)):
        out[sample] = counting[sample] + variances[-1]
    for part in range(len(share)):
        for sample in range(len(out)):
            out[sample] += share[part, sample] ** 2 * variances[part]


@kernel
def _regress(
    design: np.ndarray,
    residual: np.ndarray,
    variance: np.ndarray,
    robust: bool,
    prior: np.ndarray,
    coefficients: np.ndarray,
    weighted: np.ndarray,
    system: np.ndarray,
) -> float:
    """Take one Gauss-Newton step, update the residual, and return about the degrees of freedom used."""
    size, n_samples = design.shape
    for sample in range(n_samples):
        squared = residual[sample] ** 2 if robust else variance[sample]
        weighted[0, sample] = f32(_FREEDOM + 1) / (f32(_FREEDOM) * variance[sample] + squared)
    for row in range(1, size):
        for sample in range(n_samples):
            weighted[row, sample] = weighted[0, sample] * design[row, sample]
    # The lower triangle of the normal equations, with the gradient as a last row.
    for row in range(size + 1):
        values = design[row] if row < size else residual
        for column in range(min(row + 1, size)):
            total = f32(0)
            for sample in range(n_samples):
                total += values[sample] * weighted[column, sample]
            system[row, column] = total
    # A gene far from the reference gets a wider prior.
    gap, gap_variance = system[size, 0] / system[0, 0], 1 / system[0, 0]
    for row in range(size):
        gap += system[row, 0] / system[0, 0] * coefficients[row]
        gap_variance += (system[row, 0] / system[0, 0]) ** 2 * prior[row]
    tightness = (_FREEDOM + 1) / (_FREEDOM + gap**2 / gap_variance)
    for row in range(size):
        system[row, row] += tightness / prior[row]
        system[size, row] -= tightness / prior[row] * coefficients[row]
    change, used = solve(system), 0.0
    for row in range(size):
        used += max(1 - tightness / prior[row] / system[row, row] ** 2, 0.0)
        step = f32(min(max(change[row], -3.0), 3.0))
        coefficients[row] += step
        for sample in range(n_samples):
            residual[sample] -= step * design[row, sample]
    return used


@kernel
def _update_variances(
    share: np.ndarray,
    residual: np.ndarray,
    variance: np.ndarray,
    free: f32,
    prior: np.ndarray,
    variances: np.ndarray,
    evidence: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Scale each variance by the ratio of the squared residuals that it accounts for to those that it predicts."""
    seen, predicted = scratch[0], scratch[1]
    for sample in range(len(residual)):
        squared, inverse = residual[sample] ** 2, f32(1) / variance[sample]
        seen[sample] = f32(_FREEDOM + 1) * squared * inverse / (f32(_FREEDOM) * variance[sample] + squared)
        predicted[sample] = free * inverse
    for part in range(len(variances)):
        above, below = f32(0), f32(0)
        if part < len(share):
            for sample in range(len(residual)):
                above += share[part, sample] ** 2 * seen[sample]
                below += share[part, sample] ** 2 * predicted[sample]
        else:
            above, below = seen.sum(), predicted.sum()
        own = variances[part]
        evidence[0, part], evidence[1, part] = above * own, below * own
        variances[part] = (above * own * own + _PRIOR_SAMPLES * prior[part]) / (below * own + _PRIOR_SAMPLES)
