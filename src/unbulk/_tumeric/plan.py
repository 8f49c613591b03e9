"""Everything that a block of genes needs in order to be fitted, and the functions that run on such blocks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from unbulk._stats.bootstrap import interval, mean_and_draws, spread
from unbulk._tumeric import copy_number, kernels
from unbulk._tumeric.fit import fit_genes, fit_scale, reported_scale

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from unbulk._stats.bootstrap import Resampling
    from unbulk._tumeric.fit import Lines, Model, PurityDesign

TABLES = ("mean", "sd", "lower", "upper", "free", "free_sd", "variance", "two_step", "copy_number_r")
_POWERS = {"mean": 1, "sd": 1, "lower": 1, "upper": 1, "variance": 2}  # of the unit of the means
# A part's variance is itself a rough estimate, so no more than this share of the draws' variance is put down to it.
_MOST_REMOVED = 0.3


@dataclass(frozen=True)
class Normals:
    """Normal samples that are averaged together."""

    rows: np.ndarray
    resampling: Resampling


@dataclass(frozen=True)
class Plan:
    """The whole cohort, then each group; None where one has no fit or no normals. `scale` makes counts CPM.

    With groups, the whole cohort has no fit of its own, which would take differences between the groups for
    differences between the parts. Its estimates are the medians of theirs.
    """

    model: Model
    to_linear: Callable[[np.ndarray], np.ndarray]
    scale: np.ndarray
    cohorts: list[PurityDesign | None]
    normals: list[Normals | None]
    n_bootstraps: int
    level: float

    @property
    def n_columns(self) -> int:
        """Two parts, and normal tissue if there is any."""
        return 2 + (self.normals[0] is not None)

    def linear(self, block: np.ndarray, kilobases: np.ndarray) -> np.ndarray:
        """Put a genes x samples block in the unit of the means, over each gene's `kilobases`."""
        values = self.to_linear(np.ascontiguousarray(block, dtype=np.float64)) * self.scale
        return values / kilobases[:, None] if self.model.logs else values

    def tables(
        self,
        block: np.ndarray,
        folds: np.ndarray,
        kilobases: np.ndarray,
        priors: np.ndarray,
        calls: np.ndarray | None = None,
    ) -> tuple[np.ndarray]:
        """Fit a genes x samples block: genes x `TABLES` x cohorts x columns."""
        result = np.full((len(block), len(TABLES), len(self.cohorts), self.n_columns), np.nan)
        table = dict(zip(TABLES, result.swapaxes(0, 1), strict=True))
        values = self.linear(block, kilobases)
        logs = values if self.model.signed or calls is None else np.log2(values + 1)
        for index, cohort, genes, fold, lines in self._lines(values, folds, priors, calls):
            own, use = _filled(values[genes], cohort.rows)
            mean, x = reported_scale(lines.mean, self.model), cohort.shares[fold]
            lower, upper = interval(lines.draws, self.level, cohort.resampling.n_patients, 2)
            variance = kernels.part_variances(own, use.astype(float), x, mean, self.model.signed)
            if self.model.weighs:
                factor = _own_mean_factor(variance / len(x), lines.free_sd)
                lower, upper = (mean + factor * (lower - mean)) * (lower > 0), mean + factor * (upper - mean)
            found = {
                "mean": mean,
                "sd": spread(reported_scale(lines.draws, self.model)),
                "lower": np.minimum(reported_scale(lower, self.model), mean),
                "upper": np.maximum(reported_scale(upper, self.model), mean),
                "free": lines.free,
                "free_sd": lines.free_sd,
                "variance": variance,
                "two_step": lines.two_step[:, None],
            }
            if calls is not None:
                r = copy_number.correlations(*_filled(logs[genes], cohort.rows), calls[genes][:, cohort.rows])
                found["copy_number_r"] = r[:, None]
            for name, value in found.items():
                table[name][genes, index, :2] = value
        for indices, normals, mean, draws in self._normals(values):
            lower, upper = interval(draws, self.level, normals.resampling.n_patients, 1)
            sd = spread(draws) if normals.resampling.n_patients > 1 else np.full(len(mean), np.nan)
            found = {"mean": mean, "sd": sd, "lower": np.minimum(lower, mean), "upper": np.maximum(upper, mean)}
            for name, value in found.items():
                table[name][:, indices, 2] = value[:, None]
        for name, power in _POWERS.items():
            table[name] *= kilobases[:, None, None] ** power
        if len(self.cohorts) > 1:
            result[:, :, 0] = _median(result[:, :, 1:], axis=2)
            table["two_step"][:, 0] = np.fmax.reduce(table["two_step"][:, 1:], axis=1)
        return (result,)

    def draws(
        self,
        block: np.ndarray,
        folds: np.ndarray,
        kilobases: np.ndarray,
        priors: np.ndarray,
        calls: np.ndarray | None = None,
    ) -> tuple[np.ndarray, ...]:
        """Fit a genes x samples block: the means, genes x cohorts x columns, and their draws along a further axis."""
        means = np.full((len(block), len(self.cohorts), self.n_columns), np.nan)
        draws = np.full((*means.shape, self.n_bootstraps), np.nan, np.float32)
        values = self.linear(block, kilobases)
        for index, _, genes, _, lines in self._lines(values, folds, priors, calls):
            means[genes, index, :2] = reported_scale(lines.mean, self.model)
            draws[genes, index, :2] = reported_scale(lines.draws, self.model)
        for indices, _, mean, drawn in self._normals(values):
            means[:, indices, 2], draws[:, indices, 2] = mean[:, None], drawn[:, None]
        means *= kilobases[:, None, None]
        draws *= kilobases[:, None, None, None].astype(np.float32)
        return means, draws

    def _lines(
        self, values: np.ndarray, folds: np.ndarray, priors: np.ndarray, calls: np.ndarray | None
    ) -> Iterator[tuple[int, PurityDesign, slice, int, Lines]]:
        values = fit_scale(values, self.model)
        starts = [0, *(np.flatnonzero(np.diff(folds)) + 1)]
        for genes in map(slice, starts, [*starts[1:], len(folds)]):
            fold = int(folds[genes.start])
            for index, cohort in enumerate(self.cohorts):
                if cohort is not None and (index or len(self.cohorts) == 1):
                    own_calls = None if calls is None else calls[genes][:, cohort.rows]
                    own, use = _filled(values[genes], cohort.rows)
                    lines = fit_genes(own, use, priors[genes], own_calls, cohort, fold, self.model)
                    yield index, cohort, genes, fold, lines

    def _normals(self, values: np.ndarray) -> Iterator[tuple[list[int], Normals, np.ndarray, np.ndarray]]:
        for normals in {id(normals): normals for normals in self.normals if normals is not None}.values():
            own, use = _filled(values, normals.rows)
            indices = [index for index, other in enumerate(self.normals) if other is normals]
            yield indices, normals, *mean_and_draws(own.T, (use[:1] if use.all() else use).T, normals.resampling)


def _own_mean_factor(between_cohorts: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Narrow an interval to the mean of these very tumours: the draws also hold how that mean varies among cohorts."""
    share = np.divide(between_cohorts, sd**2, out=np.zeros_like(sd), where=sd > 0)
    return np.sqrt(1 - np.fmin(share, _MOST_REMOVED))


def _median(values: np.ndarray, axis: int) -> np.ndarray:
    """Take the median of the values that are not NaN, without `nanmedian`'s warning where there are none."""
    ordered, n = np.sort(values, axis=axis), (~np.isnan(values)).sum(axis=axis, keepdims=True)
    return np.take_along_axis(ordered, np.concatenate([np.maximum(n - 1, 0) // 2, n // 2], axis), axis).mean(axis)


def _filled(values: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Take some samples, with 0 in their gaps, and say which values are real."""
    own = np.take(values, rows, axis=1)
    gaps = np.isnan(own)
    own[gaps] = 0
    return own, ~gaps
