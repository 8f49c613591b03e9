"""Learn the types' levels of genes that no reference describes, from how each follows the shares across a cohort.

A gene is first compared with some hundred candidate patterns over the types, whose posterior mean is sound even in a
few samples. That is then the prior of the adaptive model's own regression, which also finds the types' variances.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy import float32 as f32
from scipy import sparse

from unbulk._core.blocks import dense, map_items, take_rows
from unbulk._core.indicator import indicator
from unbulk._core.subsets import spread_subset
from unbulk._prism.adaptive import constants as c
from unbulk._prism.adaptive.gene_kernels import Genes, learn_genes
from unbulk._prism.adaptive.split import match_fractions, share_residuals

if TYPE_CHECKING:
    from unbulk._core.blocks import Matrix

ABSENT = 1e-6  # a share up to this is none

# The candidates. Levels are over the gene's level in the mean sample.
_N_PATTERNS = 256
_PATTERN_SDS = (0.3, 0.7, 1.5, 3.0)  # of log levels, for the random patterns that stand in for a reference's
_MARKER_LEAKS = (0.3, 0.1, 0.02, 0.003)  # the other types' level of a marker
_LEAST_CPM = 2.0  # of a reference's gene in the mean sample, to serve as a pattern
_PSEUDO_LEVEL = 0.05

# Their likelihood and prior. Tuned on the mixtures of benchmarks/every_gene.py.
_EFFECTIVE_SAMPLES = 40.0  # no cohort counts for more, as samples share programmes and errors of their shares
_LEAST_SQUARES = 0.03  # keeps an exact fit of two or three samples from being certain
_USUAL_VARIANCE = 0.2  # past this, unexplained variance speaks for the cancer: clones differ more than normal cells
_CANCER_ODDS, _MOST_CANCER_ODDS = 16.0, 10.0  # the log odds for each unit of that variance, and their limit

# The regression. Tuned likewise.
_LEAST_READS = 5.0  # a sample, on average; weaker genes keep the posterior mean
_SHIFT_VARIANCE, _LEAST_SHIFT_VARIANCE = 0.5, 0.02  # of a log level: over the posterior's variance, and added to it
_STEPS = 3
_TRACE = 1e-9

_POOL_READS, _LEAST_POOLS, _MOST_ROWS = 3e5, 32, 4096  # shallow rows are summed into pools of like composition
_ROWS_AT_ONCE, _GENES_A_TASK = 512, 1024


class Levels(NamedTuple):
    """Float32 arrays whose last axis is genes; all but `noise` have a row for each type."""

    level: np.ndarray  # as a share of the type's library
    sd: np.ndarray  # between samples, of the log level
    noise: np.ndarray  # the variance that all types share
    reliability: np.ndarray
    error: np.ndarray  # of the level, over the gene's level in the mean sample

    @classmethod
    def flat(cls, n_types: int, n_genes: int) -> Levels:
        """Describe genes of which nothing is known, so that they are split by the shares alone."""
        level, sd, reliability, error = (np.full((n_types, n_genes), value, f32) for value in (_TRACE, 1e-3, 0, np.nan))
        return cls(level, sd, np.ones(n_genes, f32), reliability, error)

    def place(self, genes: np.ndarray, found: Levels) -> None:
        """Overwrite some genes."""
        for array, values in zip(self, found, strict=True):
            array[..., genes] = values


@dataclass(frozen=True)
class ByShares:
    """Splits some of a matrix's genes by their `levels`, of which each library has its own."""

    positions: np.ndarray  # of each of the matrix's genes in the levels, or -1
    varies: np.ndarray  # of the matrix's genes: which differ between people or assays, whatever the cells
    are_counts: bool
    levels: tuple[Levels, ...] = ()
    is_whole: bool = False  # whether these are all the genes, whose parts must then have the shares

    @cached_property
    def steady(self) -> np.ndarray:
        """The genes' weights in a sample's library."""
        return np.where(self.varies, 1e-3, 1.0)

    def weights(
        self, values: np.ndarray, columns: np.ndarray, entries: np.ndarray, shares: np.ndarray, code: int
    ) -> np.ndarray:
        """Return types x `entries` weights for one sample, given all its stored values and their columns."""
        levels, genes = self.levels[code], self.positions[columns[entries]]
        library = values @ self.steady[columns]
        parts, observed = levels.level.take(genes, axis=1), (values[entries] / (library or np.nan)).astype(f32)
        parts *= np.maximum(shares, _TRACE).astype(f32)[:, None]
        read = f32(1 / max(library, 1) if self.are_counts else 1 / c.NOMINAL_READS)
        share_residuals(parts, levels.sd.take(genes, axis=1), levels.noise[genes], observed, read)
        if self.is_whole:
            match_fractions(parts, observed, np.maximum(shares, _TRACE), n_steps=10)
        return parts

    def learn(
        self,
        matrix: Matrix,
        shares: np.ndarray,
        malignant: int | None,
        *,
        profiles: np.ndarray | None,
        most: int,
        n_jobs: int | None,
    ) -> Levels:
        """Learn from up to `most` samples whose shares are not NaN. `profiles` are a reference's, on its own genes."""
        levels = Levels.flat(shares.shape[1], int(np.sum(self.positions >= 0)))
        if not len(levels.noise) or np.isnan(shares[:, 0]).all():
            return levels
        values, libraries, shares = self._pools(matrix, shares, most)
        types, genes = np.flatnonzero(shares.max(axis=0, initial=0) > ABSENT), np.flatnonzero(values.any(axis=0))
        if not len(genes) or not len(types):
            return levels
        reads = libraries if self.are_counts else np.full(len(libraries), c.NOMINAL_READS)
        patterns = (
            _random_patterns(shares[:, types])
            if profiles is None
            else _reference_patterns(profiles[types], shares[:, types])
        )
        cohort = _Cohort(shares[:, types], reads, types == malignant, patterns)
        chunks = np.array_split(genes, -(-len(genes) // _GENES_A_TASK))
        fit = partial(_fit_chunk, cohort, values, libraries, self.varies[self.positions >= 0])
        for chunk, found in zip(chunks, map_items(fit, chunks, n_jobs=n_jobs), strict=True):
            levels.level[:, chunk] = cohort.mean_shares @ found.level  # for types that only later samples hold
            levels.noise[chunk] = found.noise
            for name in ("level", "sd", "reliability", "error"):
                getattr(levels, name)[np.ix_(types, chunk)] = getattr(found, name)
        return levels

    def _pools(self, matrix: Matrix, shares: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Load samples, or sums of shallow ones, spread over the compositions: their values, libraries and shares."""
        rows = np.flatnonzero(~np.isnan(shares[:, 0]))
        rows, size = rows[np.lexsort(shares[rows].T)], 1
        if self.are_counts and len(rows) >= 2 * _LEAST_POOLS:
            depth = np.median(take_rows(matrix, np.sort(rows[spread_subset(len(rows), 16)])) @ self.steady)
            size = int(np.clip(_POOL_READS // max(depth, 1), 1, min(len(rows), _MOST_ROWS) // _LEAST_POOLS))
        n_pools = min(most, len(rows) // size, _MOST_ROWS // size)
        rows = np.sort(rows[spread_subset(len(rows), n_pools * size)])
        codes = np.argsort(_by_likeness(np.sqrt(shares[rows]), size)) // size
        genes = np.flatnonzero(self.positions >= 0)
        values, reads = np.zeros((n_pools, len(genes)), f32), np.zeros((n_pools, shares.shape[1]))
        for some in np.array_split(np.arange(len(rows)), -(-len(rows) // _ROWS_AT_ONCE)):
            block, add = take_rows(matrix, rows[some]), indicator(codes[some], n_pools)
            block = block.astype(f32) if sparse.issparse(block) else dense(block, f32)
            chosen = block[:, genes] if sparse.issparse(block) else block.take(genes, axis=1)
            values += dense(add.astype(f32) @ chosen, f32)
            reads += add @ ((block @ self.steady.astype(f32))[:, None] * shares[rows[some]])
        libraries = reads.sum(axis=1)
        kept = slice(None) if libraries.all() else libraries > 0
        return values[kept], libraries[kept], reads[kept] / libraries[kept, None]


def _by_likeness(points: np.ndarray, size: int) -> np.ndarray:
    """Order points so that each run of `size` is a cell of a k-d tree."""
    if len(points) <= size:
        return np.arange(len(points))
    order, half = np.argsort(points[:, points.var(axis=0).argmax()], kind="stable"), len(points) // size // 2 * size
    return np.concatenate([side[_by_likeness(points[side], size)] for side in (order[:half], order[half:])])


def _markers(n_types: int) -> np.ndarray:
    return np.vstack([np.ones(n_types), *(np.eye(n_types).clip(leak) for leak in _MARKER_LEAKS)])


def _reference_patterns(profiles: np.ndarray, shares: np.ndarray) -> np.ndarray:
    cpm = (1e6 * profiles / profiles.sum(axis=1, keepdims=True)).T
    cpm = cpm[cpm @ shares.mean(axis=0) > _LEAST_CPM]
    cpm = cpm[np.lexsort([*cpm.T, cpm.sum(axis=1)])]  # whatever the genes' order
    cpm = cpm[spread_subset(len(cpm), _N_PATTERNS)]
    return np.vstack([cpm + _MARKER_LEAKS[-1] * cpm.mean(axis=1, keepdims=True), _markers(len(profiles))])


def _random_patterns(shares: np.ndarray) -> np.ndarray:
    n_types = shares.shape[1]
    logs = np.resize(_PATTERN_SDS, _N_PATTERNS)[:, None] * np.random.default_rng(0).normal(size=(_N_PATTERNS, n_types))
    ranks = np.argsort(np.argsort(shares.mean(axis=0)))  # whatever the types' order
    return np.vstack([np.exp(logs), np.exp(-logs), _markers(n_types)])[:, ranks]


class _Cohort:
    """The samples that are learned from, and what each candidate pattern predicts for them."""

    def __init__(self, shares: np.ndarray, reads: np.ndarray, is_cancer: np.ndarray, patterns: np.ndarray) -> None:
        self.shares, self.reads, self.is_cancer = shares.T.astype(f32) + f32(_TRACE), reads.astype(f32), is_cancer
        self.mean_shares = self.shares.mean(axis=1)
        self.patterns = (patterns / (patterns @ self.mean_shares)[:, None]).astype(f32)
        self.type_variances = np.where(is_cancer, c.MALIGNANT_VARIANCE, c.NORMAL_VARIANCE).astype(f32)
        expected = self.patterns @ self.shares + f32(_PSEUDO_LEVEL)
        self.logs = np.log(expected) - np.log(expected).mean(axis=1, keepdims=True)
        self.cancer_parts = self.patterns @ (self.mean_shares * is_cancer)

    def posterior(self, relative: np.ndarray, counting: np.ndarray, varies: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return each gene's mean pattern, its variance, and the gene's variance that speaks for the cancer."""
        df = relative.shape[1] - 1
        logs = np.log(relative + f32(_PSEUDO_LEVEL))
        logs -= logs.mean(axis=1, keepdims=True)
        squares = (logs**2).sum(axis=1, keepdims=True) - 2 * logs @ self.logs.T + (self.logs**2).sum(axis=1)
        squares = (np.maximum(squares, 0) + f32(_LEAST_SQUARES)) / max(df, 1)
        excess = np.maximum(squares.min(axis=1) - 2 * counting - f32(_USUAL_VARIANCE), 0) * ~varies
        odds = np.log(squares) * f32(-df / (1 + df / _EFFECTIVE_SAMPLES) / 2)
        odds += np.minimum(_CANCER_ODDS * excess, _MOST_CANCER_ODDS)[:, None] * self.cancer_parts
        weights = np.exp(np.maximum(odds - odds.max(axis=1, keepdims=True), -40))
        weights /= weights.sum(axis=1, keepdims=True)
        mean = weights @ self.patterns
        return mean, np.maximum(weights @ self.patterns**2 - mean**2, 0), excess


def _fit_chunk(
    cohort: _Cohort, values: np.ndarray, libraries: np.ndarray, varies: np.ndarray, genes: np.ndarray
) -> Levels:
    observed = np.ascontiguousarray((values[:, genes] / libraries[:, None]).T, f32)
    overall, n_types = observed.mean(axis=1, keepdims=True), len(cohort.shares)
    reads = overall[:, 0] * np.median(cohort.reads)
    pattern, doubt, excess = cohort.posterior(observed / overall, 1 / (reads + 1), varies[genes])
    pattern **= f32(1 - 1 / len(libraries))  # the prior's mean alone is no better than the shares
    pattern /= (pattern @ cohort.mean_shares)[:, None]
    level, reliability = pattern * overall, np.zeros_like(pattern)
    own = cohort.type_variances + excess[:, None] * cohort.is_cancer
    variances = np.column_stack([own, np.full(len(genes), c.SPLIT_NOISE, f32)])
    if len(strong := np.flatnonzero(reads >= _LEAST_READS)):
        shifts = _SHIFT_VARIANCE * np.log1p(doubt[strong] / pattern[strong] ** 2) + _LEAST_SHIFT_VARIANCE
        prior, usual = np.column_stack([np.full(len(strong), 10, f32), shifts]), variances[strong]
        fit = Genes(level[strong, :, None] * cohort.shares, observed[strong], prior, usual, 0 * prior, usual.copy())
        found = learn_genes(fit, 1 / cohort.reads, np.empty((0, len(cohort.reads)), f32), -1, _STEPS, is_fresh=True)
        level[strong] *= np.exp(fit.coefficients[:, :1] + fit.coefficients[:, 1:])
        variances[strong], reliability[strong] = fit.variances, found.reliability
    # A value speaks of a type only as far as the cohort has shown whose the gene is.
    unsure = doubt @ cohort.mean_shares**2 / (cohort.patterns.var(axis=0) @ cohort.mean_shares**2 + f32(_TRACE))
    reliability = (reliability * (1 - unsure[:, None]).clip(0)).clip(0, 1)
    return Levels(level.T, np.sqrt(variances[:, :n_types]).T, variances[:, -1], reliability.T, np.sqrt(doubt).T)
