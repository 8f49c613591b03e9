"""Learn one gene's cohort means, loadings and variances at a time. Loops run along samples."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from unbulk._core.jit import inner, kernel
from unbulk._prism.adaptive import constants as c
from unbulk._stats.cholesky import solve
from unbulk._stats.exp_log import exp, log

_RESIDUAL, _COUNTING, _VARIANCE, _SEEN, _PREDICTED = range(5)  # the rows of `by_sample`


class Genes(NamedTuple):
    """Float32 arrays with genes first. Coefficients are a platform effect, a shift a type, and the loadings.

    Variances are each type's own, then the one that all share.
    """

    expected: np.ndarray  # genes x types x samples
    observed: np.ndarray  # genes x samples
    coefficient_prior: np.ndarray  # variances
    variance_prior: np.ndarray
    coefficients: np.ndarray  # updated
    variances: np.ndarray  # updated


class Findings(NamedTuple):
    """By gene."""

    evidence: np.ndarray  # the observed and the expected evidence for each variance
    reliability: np.ndarray  # of each type
    deviation: np.ndarray  # each sample's standardised malignant one


def learn_genes(
    genes: Genes, read: np.ndarray, scores: np.ndarray, malignant: int, n_steps: int, *, is_fresh: bool
) -> Findings:
    """Update each gene by robust ridge regression, then its variances. `scores` are factors x samples."""
    n_genes, n_types, n_samples = genes.expected.shape
    found = Findings(*(np.zeros((n_genes, *shape), f32) for shape in ((2, n_types + 1), (n_types,), (n_samples,))))
    size = 1 + n_types + len(scores)
    scratch = np.ones((2, size, n_samples), f32), np.empty((5, n_samples), f32), np.empty((size + 1, size))
    _learn(*genes, read, scores, int(malignant), n_steps, is_fresh, *found, *scratch)
    return found


@kernel
def _learn(  # noqa: PLR0917  # plain arrays compile faster than tuples of them
    expected: np.ndarray,
    observed: np.ndarray,
    coefficient_prior: np.ndarray,
    variance_prior: np.ndarray,
    coefficients: np.ndarray,
    all_variances: np.ndarray,
    read: np.ndarray,
    scores: np.ndarray,
    malignant: int,
    n_steps: int,
    is_fresh: bool,
    evidence: np.ndarray,
    reliability: np.ndarray,
    deviation: np.ndarray,
    designs: np.ndarray,
    by_sample: np.ndarray,
    system: np.ndarray,
) -> None:
    n_genes, n_types, n_samples = expected.shape
    design, share = designs[0], designs[0][1 : 1 + n_types]
    for gene in range(n_genes):
        variances = all_variances[gene]
        for step in range(n_steps):
            _predict(expected[gene], observed[gene], read, scores, malignant, coefficients[gene], design, by_sample)
            _total_variance(share, variances, by_sample)
            robust = not (is_fresh and step == 0)  # at first, every residual holds the whole platform effect
            used = _regress(design, designs[1], by_sample, robust, coefficient_prior[gene], coefficients[gene], system)
            if robust:
                free = f32(max(1 - used / n_samples, c.LEAST_RESIDUAL_DF))
                _update_variances(share, by_sample, free, variance_prior[gene], variances, evidence[gene])
        _total_variance(share, variances, by_sample)
        _reliability(share, variances, by_sample, reliability[gene])
        for sample in range(n_samples if malignant >= 0 else 0):
            own = share[malignant, sample] * np.sqrt(variances[malignant])
            variance = (f32(1) - f32(c.DEVIATION_RIDGE)) * own * own + f32(c.DEVIATION_RIDGE) * by_sample[
                _VARIANCE, sample
            ]
            deviation[gene, sample] = own * by_sample[_RESIDUAL, sample] / variance


@inner
def _predict(
    expected: np.ndarray,
    observed: np.ndarray,
    read: np.ndarray,
    scores: np.ndarray,
    malignant: int,
    coefficients: np.ndarray,
    design: np.ndarray,
    by_sample: np.ndarray,
) -> None:
    """Write the slopes of the log expectation to `design`, and the residual and counting variance to `by_sample`."""
    n_types, n_samples = expected.shape
    total, moved, limit = by_sample[_RESIDUAL], by_sample[_SEEN], f32(c.LARGEST_FACTOR)
    for sample in range(n_samples):
        total[sample] = moved[sample] = 0
    for factor in range(len(scores)):
        loading = coefficients[1 + n_types + factor]
        for sample in range(n_samples):
            moved[sample] += loading * scores[factor, sample]
    for sample in range(n_samples):
        moved[sample] = exp(min(max(moved[sample], -limit), limit))
    for part in range(n_types):
        gain, own = exp(coefficients[0] + coefficients[1 + part]), design[1 + part]
        for sample in range(n_samples):
            own[sample] = expected[part, sample] * (gain * moved[sample] if part == malignant else gain)
            total[sample] += own[sample]
    for part in range(n_types):
        for sample in range(n_samples):
            design[1 + part, sample] /= total[sample]
    for factor in range(len(scores)):
        for sample in range(n_samples):
            design[1 + n_types + factor, sample] = design[1 + malignant, sample] * scores[factor, sample]
    for sample in range(n_samples):
        inverse = f32(1) / (total[sample] + read[sample])
        by_sample[_COUNTING, sample] = read[sample] * inverse
        total[sample] = log((observed[sample] + read[sample]) * inverse)


@inner
def _total_variance(share: np.ndarray, variances: np.ndarray, by_sample: np.ndarray) -> None:
    total = by_sample[_VARIANCE]
    for sample in range(len(total)):
        total[sample] = by_sample[_COUNTING, sample] + variances[-1]
    for part in range(len(share)):
        for sample in range(len(total)):
            total[sample] += share[part, sample] * share[part, sample] * variances[part]


@inner
def _regress(
    design: np.ndarray,
    weighted: np.ndarray,
    by_sample: np.ndarray,
    robust: bool,
    prior: np.ndarray,
    coefficients: np.ndarray,
    system: np.ndarray,
) -> float:
    """Take one Gauss-Newton step, update the residual, and return about the degrees of freedom used."""
    (size, n_samples), residual, variance = design.shape, by_sample[_RESIDUAL], by_sample[_VARIANCE]
    for sample in range(n_samples):
        squared = residual[sample] * residual[sample] if robust else variance[sample]
        weighted[0, sample] = f32(c.SPLIT_T_DF + 1) / (f32(c.SPLIT_T_DF) * variance[sample] + squared)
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
    # The prior is Student's t too: a gene far from the reference gets a wider one.
    gap, gap_variance = system[size, 0] / system[0, 0], 1 / system[0, 0]
    for row in range(size):
        slope = system[row, 0] / system[0, 0]
        gap += slope * coefficients[row]
        gap_variance += slope * slope * prior[row]
    tightness = (c.SPLIT_T_DF + 1) / (c.SPLIT_T_DF + gap * gap / gap_variance)
    for row in range(size):
        system[row, row] += tightness / prior[row]
        system[size, row] -= tightness / prior[row] * coefficients[row]
    change, used = solve(system), 0.0
    for row in range(size):
        used += max(1 - tightness / (prior[row] * system[row, row] * system[row, row]), 0.0)
        step = f32(min(max(change[row], -c.LARGEST_GENE_STEP), c.LARGEST_GENE_STEP))
        coefficients[row] += step
        for sample in range(n_samples):
            residual[sample] -= step * design[row, sample]
    return used


@inner
def _update_variances(
    share: np.ndarray, by_sample: np.ndarray, free: f32, prior: np.ndarray, variances: np.ndarray, evidence: np.ndarray
) -> None:
    """Scale each variance by the ratio of the squared residuals that it accounts for to those that it predicts."""
    seen, predicted = by_sample[_SEEN], by_sample[_PREDICTED]
    for sample in range(len(seen)):
        residual, variance = by_sample[_RESIDUAL, sample], by_sample[_VARIANCE, sample]
        squared = residual * residual
        seen[sample] = f32(c.SPLIT_T_DF + 1) * squared / (variance * (f32(c.SPLIT_T_DF) * variance + squared))
        predicted[sample] = free / variance
    for part in range(len(variances)):
        above, below, own, row = f32(0), f32(0), variances[part], share[min(part, len(share) - 1)]
        for sample in range(len(seen)):
            weight = row[sample] * row[sample] if part < len(share) else f32(1)
            above += weight * seen[sample]
            below += weight * predicted[sample]
        evidence[0, part], evidence[1, part] = above * own, below * own
        variances[part] = (above * own * own + c.VARIANCE_PRIOR_DF * prior[part]) / (below * own + c.VARIANCE_PRIOR_DF)


@inner
def _reliability(share: np.ndarray, variances: np.ndarray, by_sample: np.ndarray, out: np.ndarray) -> None:
    """Divide the part of the gene's variance that is not noise among the types, by their squared shares of it.

    Samples count by their reads of the gene: where its maker is absent, the few stray ones say nothing.
    """
    weight = by_sample[_SEEN]
    for sample in range(len(weight)):
        weight[sample] = 0
    for part in range(len(share)):
        for sample in range(len(weight)):
            weight[sample] += share[part, sample] * share[part, sample]
    all_reads = f32(0)
    for sample in range(len(weight)):
        noise = (by_sample[_COUNTING, sample] + variances[-1]) / by_sample[_VARIANCE, sample]
        reads = f32(1) / by_sample[_COUNTING, sample]
        weight[sample] = reads * (f32(1) - noise) / weight[sample]
        all_reads += reads
    for part in range(len(share)):
        total = f32(0)
        for sample in range(len(weight)):
            total += share[part, sample] * share[part, sample] * weight[sample]
        out[part] = total / all_reads
