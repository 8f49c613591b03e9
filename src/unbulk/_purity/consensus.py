"""Join several methods' purities for one cancer type: TUMERIC's consensus, and a weighted one."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pandas as pd

from unbulk._purity.impute import impute_pca

_LOWEST, _HIGHEST = 0.10, 0.98
_MIN_COHORT = 10  # samples from which a method's offset and error can be learned
_PRIOR_SAMPLES = 20
_UNALIGNED_SD = 0.3
_REPEAT_DISCOUNT = 5  # a second reading of the same data adds little
_TAIL = 3  # degrees of freedom of the methods' errors


class Scale(IntEnum):
    """How far a method's level can be trusted. The best kind at hand sets the consensus's level."""

    DNA = 0
    LEARNED = 1
    RELATIVE = 2


@dataclass(frozen=True)
class Estimates:
    """Samples x methods: purities, their errors, and which repeat another's data. Then facts of each method."""

    values: np.ndarray
    sd: np.ndarray
    repeats: np.ndarray
    scale: np.ndarray
    knows_its_error: np.ndarray


@dataclass(frozen=True)
class Consensus:
    """Each sample's purity and its error, and how each method entered: samples x methods."""

    purity: np.ndarray
    sd: np.ndarray
    aligned: np.ndarray
    weights: np.ndarray
    imputed: np.ndarray


def paper_consensus(estimates: Estimates) -> Consensus:
    """Mask extremes, impute by iterative PCA, quantile-normalise to the DNA methods, and average."""
    values = _without_extremes(_informative(estimates))
    observed = ~np.isnan(values)
    columns = pd.DataFrame(values).nunique().to_numpy() > 1
    rows = observed[:, columns].any(axis=1)
    aligned = values.copy()
    if rows.sum() >= 3:  # else there is no distribution to normalise
        table = values[np.ix_(rows, columns)]
        table = impute_pca(table, n_components=min(2, table.shape[1] - 1, len(table) - 2)).clip(0, 1)
        scale = estimates.scale[columns]
        aligned[:] = np.nan
        aligned[np.ix_(rows, columns)] = quantile_normalise(table, scale == scale.min())
    return _summarise(aligned, ~np.isnan(aligned), np.where(observed, estimates.sd**2, np.inf))


def quantile_normalise(table: np.ndarray, is_reference: np.ndarray) -> np.ndarray:
    """Give every column the reference columns' mean distribution; tied values share the mean of their places."""
    reference = np.sort(table[:, is_reference], axis=0).mean(axis=1)
    columns = []
    for column in table.T:
        _, which, counts = np.unique(column, return_inverse=True, return_counts=True)
        columns.append((np.add.reduceat(reference, np.cumsum(counts) - counts) / counts)[which])
    return np.column_stack(columns)


def weighted_consensus(estimates: Estimates) -> Consensus:
    """Align the methods' levels, then average them by precision, with little weight on a value far from the rest."""
    values = _informative(estimates)
    # The published callers land on their bounds when they fail, but an extreme value beats none.
    moderate = np.where(estimates.knows_its_error | (estimates.scale > Scale.DNA), values, _without_extremes(values))
    # Low values are taken for failures only where more methods did see a tumour.
    is_low = values < _LOWEST
    n_low, n_above = (is_low & ~estimates.repeats).sum(axis=1), ((moderate >= _LOWEST) & ~estimates.repeats).sum(axis=1)
    moderate = np.where(is_low & (n_low >= n_above)[:, None], values, moderate)
    values = np.where(np.isnan(moderate).all(axis=1, keepdims=True), values, moderate)
    discount = np.where(estimates.repeats, _REPEAT_DISCOUNT, 1.0)
    aligned, variance = _align(values, np.where(np.isnan(values), np.inf, discount * estimates.sd**2), estimates.scale)
    if (np.isfinite(variance).sum(axis=1) > 1).sum() >= _MIN_COHORT:
        variance = _learn_errors(aligned, variance, ~estimates.knows_its_error & ~estimates.repeats.any(axis=0))
    weights = 1 / variance
    weights[(n_low > n_above)[:, None] & ~is_low] = 0  # the iteration then starts among those that saw none
    for _ in range(10):
        weights = 1 / (_TAIL * variance + np.nan_to_num(aligned - _mean(aligned, weights)[:, None]) ** 2)
    return _summarise(aligned, weights, variance, estimates.repeats)


def _informative(estimates: Estimates) -> np.ndarray:
    return np.where(np.isfinite(estimates.sd), estimates.values, np.nan)


def _without_extremes(values: np.ndarray) -> np.ndarray:
    return np.where((values < _LOWEST) | (values > _HIGHEST), np.nan, values)


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each row's weighted mean; NaN where no value has weight."""
    with np.errstate(invalid="ignore"):
        return (np.nan_to_num(values) * weights).sum(axis=1) / weights.sum(axis=1)


def _align(values: np.ndarray, variance: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shift each method to the best methods' level; stretch one that gives only an order to their spread, too."""
    best = scale[~np.isnan(values).all(axis=0)].min(initial=Scale.RELATIVE)
    reference = _mean(values, (scale == best) / variance)
    aligned, variance = values.copy(), variance.copy()
    for column, kind in enumerate(scale):
        both = ~np.isnan(values[:, column] + reference)
        own, target = values[both, column], reference[both]
        if len(own) >= _MIN_COHORT and np.ptp(own):
            stretch = target.std() / own.std() if kind == Scale.RELATIVE > best else 1.0
            aligned[:, column] = target.mean() + stretch * (values[:, column] - own.mean())
        elif kind == Scale.RELATIVE:
            variance[:, column] = np.maximum(variance[:, column], _UNALIGNED_SD**2)
    return aligned, variance


def _learn_errors(values: np.ndarray, variance: np.ndarray, unknown: np.ndarray) -> np.ndarray:
    """Rescale the errors of the `unknown` methods by how far each strays from the rest, by EM."""
    shared = np.isfinite(variance).sum(axis=1) > 1
    values, prior = values[shared], variance[shared]
    counts, factor = np.isfinite(prior).sum(axis=0), np.ones(len(unknown))
    for _ in range(30):
        precision = 1 / (prior * factor)
        squares = np.nan_to_num(values - _mean(values, precision)[:, None]) ** 2 + 1 / precision.sum(axis=1)[:, None]
        factor = np.where(unknown, ((squares / prior).sum(axis=0) + _PRIOR_SAMPLES) / (counts + _PRIOR_SAMPLES), 1)
    return variance * factor


def _summarise(
    aligned: np.ndarray, weights: np.ndarray, variance: np.ndarray, repeats: np.ndarray | bool = False
) -> Consensus:
    purity, observed = _mean(aligned, weights), np.isfinite(variance)
    # The methods' own errors give a first figure, which their spread in this sample then widens or narrows.
    spread = (np.nan_to_num(aligned - purity[:, None]) ** 2 / variance * np.where(repeats, _REPEAT_DISCOUNT, 1)).sum(
        axis=1
    )
    factor, repeats = (_TAIL + spread) / (_TAIL + observed.sum(axis=1) - 1), observed & repeats
    with np.errstate(divide="ignore", invalid="ignore"):
        # A second reading of the same data can raise a doubt, but never lower one.
        precision = np.where(repeats & (observed & ~repeats).any(axis=1, keepdims=True), 0, 1 / variance).sum(axis=1)
        sd = np.sqrt(np.where(np.any(repeats, axis=1), np.maximum(factor, 1), factor) / precision)
        shares = np.nan_to_num(weights / weights.sum(axis=1, keepdims=True))
    called = ~np.isnan(purity)
    return Consensus(purity.clip(0, 1), np.where(called, sd, np.nan), aligned, shares, ~observed & called[:, None])
