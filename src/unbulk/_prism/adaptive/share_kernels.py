"""Fit one sample's states and factors by robust Gauss-Newton steps on log ratios. Loops run along genes."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from unbulk._core.jit import kernel
from unbulk._stats.cholesky import solve
from unbulk._stats.exp_log import exp, log

_LEAST_SCALE = 0.01
_BARRIER_STEPS, _FULL_STEPS = 3, 8


class Design(NamedTuple):
    """The model on the fitted genes. Arrays along genes are float32 and C-ordered."""

    states: np.ndarray
    state_type: np.ndarray
    factors: np.ndarray
    malignant: int
    shift: np.ndarray  # types x genes, log
    variance: np.ndarray  # types x genes
    weight: np.ndarray
    noise: float  # the variance that all types share
    state_prior: np.ndarray  # Dirichlet weights of the states within their type
    type_prior: np.ndarray  # and of the types
    freedom: float  # of Student's t
    excess_weight: float  # of a gene above its expectation, against one below


class Workspace(NamedTuple):
    """One sample's prediction."""

    gain: np.ndarray  # types x genes: what multiplies the type's blend, over the expected total
    share: np.ndarray  # types x genes
    residual: np.ndarray
    variance: np.ndarray


@kernel
def predict(design: Design, observed: np.ndarray, read: float, point: np.ndarray, out: Workspace) -> None:
    """Fill `out` for a point (amounts of states, then scores of factors). `read` is one read in `observed`'s unit."""
    n_types, n_genes = design.shift.shape
    n_states = len(design.states)
    total, variance, one_read = out.residual, out.variance, f32(read)
    total[:] = 0
    variance[:] = 0
    for part in range(n_types):
        gain, share, shift = out.gain[part], out.share[part], design.shift[part]
        for gene in range(n_genes):
            gain[gene], share[gene] = shift[gene], 0
        for index in range(len(design.factors) if part == design.malignant else 0):
            _add_scaled(gain, f32(point[n_states + index]), design.factors[index])
        for index in range(n_states):
            if design.state_type[index] == part:
                _add_scaled(share, f32(point[index]), design.states[index])
        for gene in range(n_genes):
            gain[gene] = exp(gain[gene])
            share[gene] *= gain[gene]
            total[gene] += share[gene]
    for part in range(n_types):
        gain, share, own = out.gain[part], out.share[part], design.variance[part]
        for gene in range(n_genes):
            inverse = f32(1) / total[gene]
            gain[gene] *= inverse
            share[gene] *= inverse
            variance[gene] += share[gene] * share[gene] * own[gene]
    for gene in range(n_genes):
        inverse = f32(1) / (total[gene] + one_read)
        variance[gene] += f32(design.noise) + one_read * inverse
        total[gene] = log((observed[gene] + one_read) * inverse)


@kernel
def improve(
    design: Design,
    observed: np.ndarray,
    read: float,
    point: np.ndarray,
    scale: float,
    n_steps: int,
    tolerance: float,
    out: Workspace,
) -> tuple[float, bool, np.ndarray]:
    """Move `point` towards the posterior mode, until no type's share moves by `tolerance`.

    Returns the sample's variance scale, whether it converged, and an array whose lower triangle is the Cholesky factor
    of the point's posterior precision.
    """
    n_genes, n_states = len(observed), len(design.states)
    jacobian = np.empty((len(point), n_genes), f32)
    root, pull = np.empty(n_genes, f32), np.empty(n_genes, f32)
    system = np.empty((len(point) + 1, len(point)))
    freedom, excess = f32(design.freedom), f32(design.excess_weight)
    for step in range(n_steps):
        predict(design, observed, read, point, out)
        chi_square, total_weight, current = f32(0), f32(0), f32(scale)
        for gene in range(n_genes):
            residual = out.residual[gene]
            weight = design.weight[gene] * (freedom + f32(1))
            weight /= freedom * current * out.variance[gene] + residual * residual
            chi_square += weight * residual * residual
            total_weight += design.weight[gene]
            root[gene] = np.sqrt(weight * (excess if residual > 0 else f32(1)))
            pull[gene] = root[gene] * residual
        for index in range(len(point)):
            if index < n_states:
                row, factor = design.states[index], out.gain[design.state_type[index]]
            else:
                row, factor = design.factors[index - n_states], out.share[design.malignant]
            for gene in range(n_genes):
                jacobian[index, gene] = row[gene] * factor[gene] * root[gene]
        before = point.copy()
        _solve_with_priors(design, np.dot(jacobian, jacobian.T), np.dot(jacobian, pull), before, point, system)
        if step >= _FULL_STEPS:  # a fit that takes this long is swinging between two points
            for index in range(len(point)):
                point[index] = (point[index] + before[index]) / 2
        scale = max(scale * float(chi_square / total_weight) ** 1.5, _LEAST_SCALE)
        if _largest_move(design, before, point) < tolerance:
            return scale, True, system
    return scale, False, system


@kernel
def _add_scaled(total: np.ndarray, factor: f32, values: np.ndarray) -> None:
    for gene in range(len(total)):
        total[gene] += factor * values[gene]


@kernel
def _by_type(design: Design, values: np.ndarray) -> np.ndarray:
    totals = np.zeros(len(design.type_prior))
    for state in range(len(design.state_type)):
        totals[design.state_type[state]] += values[state]
    return totals


@kernel
def _largest_move(design: Design, before: np.ndarray, after: np.ndarray) -> float:
    """Return the largest change in a type's share."""
    old, new, largest = _by_type(design, before), _by_type(design, after), 0.0
    for part in range(len(old)):
        largest = max(largest, abs(new[part] / new.sum() - old[part] / old.sum()))
    return largest


@kernel
def _solve_with_priors(
    design: Design,
    curvature: np.ndarray,
    gradient: np.ndarray,
    start: np.ndarray,
    point: np.ndarray,
    system: np.ndarray,
) -> None:
    """Maximise the quadratic likelihood plus the priors, whose logarithms keep every amount positive."""
    n_states, prior = len(design.states), design.state_prior
    prior_totals, precision, pull = _by_type(design, prior), system, system[-1]
    for _ in range(_BARRIER_STEPS):
        amounts, softness = _by_type(design, point), np.zeros(len(prior_totals))
        for state in range(n_states):
            softness[design.state_type[state]] += point[state] ** 2 / prior[state]
        for row in range(len(point)):
            moved = 0.0
            for column in range(len(point)):
                precision[row, column] = curvature[row, column]
                moved += curvature[row, column] * (point[column] - start[column])
            pull[row] = gradient[row] - moved
        for state in range(n_states):
            part = design.state_type[state]
            pull[state] += prior[state] / point[state] + (design.type_prior[part] - prior_totals[part]) / amounts[part]
            precision[state, state] += prior[state] / point[state] ** 2
            # Scaling a whole type leaves its blend unchanged, so only the type's own prior resists that.
            coupling = design.type_prior[part] / amounts[part] ** 2 - 1 / softness[part]
            for other in range(n_states):
                if design.state_type[other] == part:
                    precision[state, other] += coupling
        for index in range(n_states, len(point)):
            pull[index] -= point[index]
            precision[index, index] += 1
        change = solve(system)
        for state in range(n_states):
            relative = change[state] / point[state]
            point[state] *= 1 + relative if relative > 0 else 1 / min(1 - relative + relative**2, 8.0)
        for index in range(n_states, len(point)):
            point[index] = min(max(point[index] + change[index], start[index] - 2), start[index] + 2)
