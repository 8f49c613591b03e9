"""Learn each cohort's terms from some of its samples, then fit and split every sample on those terms."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from unbulk._core.blocks import map_items, select_rows, stack_blocks, sum_blocks, take_rows
from unbulk._prism.adaptive.basis import describe
from unbulk._prism.adaptive.cohort import learn_shares
from unbulk._prism.adaptive.profiles import learn_profiles
from unbulk._prism.adaptive.samples import ReadScale, SampleModel, Samples
from unbulk._prism.adaptive.split_kernels import split_sample
from unbulk._prism.adaptive.terms import Terms
from unbulk._prism.adaptive.uncertainty import LEAST_READS, rna_ratio
from unbulk._prism.gene_filter import FITTED, UNINFORMATIVE
from unbulk._prism.problem import CONVERGED, LOW_COUNTS, NO_COUNTS, NOT_CONVERGED, Fit

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from unbulk._core.blocks import Arrays, Block
    from unbulk._prism.adaptive.basis import Basis, Variation
    from unbulk._prism.adaptive.split_kernels import Spread
    from unbulk._prism.problem import Problem, SharedGenes

LEARNING_SAMPLES = 96
_BLOCK_ROWS = 8
_EXCESS_FLOOR = 1e-5  # keeps the ratios of weak genes from looking like findings


@dataclass(frozen=True)
class Cohorts:
    """A problem's samples by library, with what is known about them."""

    problem: Problem
    to_reads: ReadScale
    purity: np.ndarray  # samples x (value, sd); NaN where unknown
    totals: np.ndarray  # on the usable genes, in the input's unit

    @classmethod
    def of(cls, problem: Problem, to_reads: ReadScale, purity: np.ndarray) -> Cohorts:
        """Measure the samples' depths."""
        columns = (problem.shared.positions >= 0) & to_reads.usable[problem.shared.positions]
        (totals,) = stack_blocks(partial(_totals, columns.astype(np.float64)), problem.matrix, n_jobs=problem.n_jobs)
        if not totals.any():
            raise ValueError("No sample has any reads on the genes that can be fitted. Check that X holds expression.")
        return cls(problem, to_reads, purity, totals)

    @property
    def codes(self) -> np.ndarray:
        """Number the libraries that have reads; -1 for an empty sample."""
        codes = np.full(len(self.totals), -1)
        codes[self.totals > 0] = np.unique(self.problem.libraries[self.totals > 0], return_inverse=True)[1]
        return codes

    def learning_samples(self, members: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the profiles, reads and purities of samples spread over the depths, whatever the cohort's order."""
        rows = np.flatnonzero(members)
        rows = rows[np.argsort(self.totals[rows], kind="stable")]
        rows = rows[((np.arange(size := min(len(rows), LEARNING_SAMPLES)) + 0.5) * len(rows) / size).astype(int)]
        values = self.problem.shared(take_rows(select_rows(self.problem.matrix, rows), slice(None)))
        return *self.to_reads(values), self.purity[rows]


def learn_terms(cohorts: Cohorts) -> list[Terms]:
    """Learn the terms of each library."""
    codes, described = cohorts.codes, describe(cohorts.problem.reference, cohorts.to_reads.usable)
    return [
        _learn(cohorts.problem, *described, *cohorts.learning_samples(codes == code)) for code in range(codes.max() + 1)
    ]


def fit_adaptive(cohorts: Cohorts, terms: Sequence[Terms]) -> Fit:
    """Fit every sample on its library's terms."""
    problem, codes = cohorts.problem, cohorts.codes
    models = [SampleModel(one.basis, one.shares, problem.reference.rna_per_cell, one.rna_ratio) for one in terms]
    observed, expected, blocks = sum_blocks(
        partial(_fit_block, problem.shared, cohorts.to_reads, models),
        problem.matrix,
        codes,
        cohorts.purity,
        rows=_BLOCK_ROWS * (1 + len(codes) // 1000),
        n_jobs=problem.n_jobs,
        progress="Fitting",
    )
    samples = _joined(list(blocks))
    sizes = np.bincount(codes[codes >= 0])
    floor, basis = _EXCESS_FLOOR * sizes.sum(), terms[0].basis
    fitted = np.any([one.shares.weight > 0 for one in terms], axis=0)
    spreads = [one.profiles.spread(basis) for one in terms]
    is_shallow = cohorts.to_reads.are_counts & (cohorts.totals < LEAST_READS)
    return Fit(
        split=partial(_split_block, cohorts.to_reads, basis, spreads),
        per_row=(codes, samples.amounts, samples.scores, samples.fractions),
        status=np.select([codes < 0, is_shallow, samples.converged], [NO_COUNTS, LOW_COUNTS, CONVERGED], NOT_CONVERGED),
        gene_status=np.where(fitted, FITTED, np.where(problem.suitable, UNINFORMATIVE, problem.gene_status)),
        obs={"scale": np.where(codes < 0, np.nan, cohorts.totals), "misfit": samples.misfit},
        var={"excess": np.where(basis.usable, np.log2((observed + floor) / (expected + floor)), np.nan)},
        sample_tables={"fraction_sd": samples.sd},
        gene_tables={"reliability": np.average([one.profiles.reliability for one in terms], 0, sizes).T},
    )


def fit_samples(
    model: SampleModel, profiles: np.ndarray, reads: np.ndarray, purity: np.ndarray, n_jobs: int | None
) -> Samples:
    """Fit samples that are in memory."""

    def run(start: int) -> Samples:
        return model.fit(*(array[start : start + _BLOCK_ROWS] for array in (profiles, reads, purity)))[0]

    return _joined(list(map_items(run, range(0, len(reads), _BLOCK_ROWS), n_jobs=n_jobs)))


def _learn(
    problem: Problem, basis: Basis, variation: Variation, profiles: np.ndarray, reads: np.ndarray, purity: np.ndarray
) -> Terms:
    reference, n_jobs = problem.reference, problem.n_jobs
    shares = learn_shares(problem, basis, variation, profiles, reads)
    model = partial(SampleModel, basis, shares, reference.rna_per_cell)
    samples = fit_samples(model(), profiles, reads, np.nan * purity, n_jobs)
    ratio = rna_ratio(samples.fractions, purity[:, 0], basis.malignant)
    if np.isfinite(purity).any():
        samples = fit_samples(model(ratio), profiles, reads, purity, n_jobs)
    learned = learn_profiles(basis, variation, shares, samples.amounts, samples.scores, profiles, reads, n_jobs)
    return Terms(basis, shares, learned, ratio)


def _joined(pieces: list[Samples]) -> Samples:
    return Samples(*(np.concatenate(arrays) for arrays in zip(*pieces, strict=True)))


def _totals(columns: np.ndarray, block: Block) -> Arrays:
    return (block @ columns,)


def _libraries(codes: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each library of a block with a few of its rows at a time."""
    for code in np.unique(codes[codes >= 0]):
        rows = np.flatnonzero(codes == code)
        for start in range(0, len(rows), _BLOCK_ROWS):
            yield code, rows[start : start + _BLOCK_ROWS]


def _fit_block(
    shared: SharedGenes,
    to_reads: ReadScale,
    models: list[SampleModel],
    block: Block,
    codes: np.ndarray,
    purity: np.ndarray,
) -> tuple[Any, ...]:
    """Return the sums of the observed and of the expected profiles, and the fitted samples in a list."""
    profiles, reads = to_reads(shared(block))
    basis, expected = models[0].basis, np.zeros(profiles.shape[1])
    widths = (len(basis.states), len(basis.factors), basis.n_types, basis.n_types)
    amounts, scores, fractions, sd = (np.full((len(codes), width), np.nan) for width in widths)
    samples = Samples(amounts, scores, fractions, sd, np.full(len(codes), np.nan), np.zeros(len(codes), bool))
    for code, rows in _libraries(codes):
        some, predicted = models[code].fit(profiles[rows], reads[rows], purity[rows])
        expected += predicted.sum(axis=0)
        for array, values in zip(samples, some, strict=True):
            array[rows] = values
    return profiles.sum(axis=0, dtype=np.float64), expected, [samples]


def _split_block(
    to_reads: ReadScale,
    basis: Basis,
    spreads: list[Spread],
    values: Block,
    codes: np.ndarray,
    amounts: np.ndarray,
    scores: np.ndarray,
    fractions: np.ndarray,
) -> np.ndarray:
    profiles, reads = to_reads(values)
    parts = basis.expected(amounts, scores)  # NaN for an empty sample
    for row in np.flatnonzero(codes >= 0):
        split_sample(spreads[codes[row]], profiles[row], 1 / reads[row], fractions[row], parts[row])
    return parts
