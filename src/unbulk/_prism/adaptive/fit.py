"""Fit and split every sample, with its library's parameters fixed."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from unbulk._core.blocks import sum_blocks
from unbulk._prism.adaptive import constants as c
from unbulk._prism.adaptive.presence import mitotic_genes
from unbulk._prism.adaptive.samples import BLOCK_ROWS, Estimates, SampleModel, Samples, joined
from unbulk._prism.adaptive.split import Splitter
from unbulk._prism.adaptive.survey import UNEXPLAINED, require_fitted
from unbulk._prism.gene_filter import FITTED, UNINFORMATIVE
from unbulk._prism.problem import CONVERGED, NOT_CONVERGED, Fit

if TYPE_CHECKING:
    from collections.abc import Sequence

    from unbulk._core.blocks import Block
    from unbulk._prism.adaptive.basis import Basis
    from unbulk._prism.adaptive.survey import ReadScale, Survey
    from unbulk._prism.adaptive.terms import Terms
    from unbulk._prism.problem import SharedGenes


def fit_adaptive(survey: Survey, terms: Sequence[Terms]) -> Fit:
    """Estimate every sample's fractions, and say how to split it."""
    problem, codes, basis = survey.problem, survey.codes, terms[0].basis
    mitotic = mitotic_genes(problem.reference)
    models = [SampleModel(one.basis, one.shares, mitotic, one.rna_ratio, one.prior_log_odds) for one in terms]
    observed, expected, blocks = sum_blocks(
        partial(_fit_block, problem.shared, survey.to_reads, models),
        problem.matrix,
        codes,
        survey.aneuploidy,
        survey.tissue,
        survey.markers,
        survey.purity,
        rows=BLOCK_ROWS * (1 + len(codes) // 2000),
        n_jobs=problem.n_jobs,
        progress="Fitting",
    )
    estimates, sizes = joined(list(blocks)), np.bincount(codes[codes >= 0])
    is_unexplained = estimates.misfit > c.MOST_MISFIT
    is_open = (survey.status == CONVERGED) & (estimates.converged < 0.5)
    status = np.select([is_unexplained, is_open], [UNEXPLAINED, NOT_CONVERGED], survey.status)
    require_fitted(status)
    for array in (estimates.amounts, estimates.variance, estimates.cancer_probability):
        array[is_unexplained] = np.nan
    codes[is_unexplained] = -1
    floor, cell_sizes = c.LOG_FLOOR * sizes.sum(), problem.reference.sizes(basis.usable)
    fitted = np.any([one.shares.weight > 0 for one in terms], axis=0)
    presence = {"cancer_probability": estimates.cancer_probability} if basis.malignant >= 0 else {}
    reads_per_amount = np.average([one.reads_per_amount for one in terms], 0, sizes)
    sd, state_sd = np.split(np.sqrt(estimates.variance), [basis.n_types], axis=1)
    return Fit(
        split=partial(_split_block, survey.to_reads, basis, [Splitter(basis, one.profiles) for one in terms]),
        per_row=(codes, estimates.amounts, estimates.scores, estimates.fractions),
        status=status,
        shares=np.where(codes[:, None] < 0, np.nan, estimates.fractions),
        gene_status=np.where(fitted, FITTED, np.where(problem.suitable, UNINFORMATIVE, problem.gene_status)),
        obs={"scale": np.where(codes < 0, np.nan, survey.totals), "misfit": estimates.misfit, **presence},
        var={"excess": np.where(basis.usable, np.log2((observed + floor) / (expected + floor)), np.nan)},
        sample_tables={"fraction_sd": sd},
        gene_tables={"reliability": np.average([one.profiles.reliability for one in terms], 0, sizes).T},
        states=(basis.with_states(estimates.amounts, estimates.fractions)[:, basis.n_types :], state_sd),
        rna_per_cell=None if cell_sizes is None else cell_sizes * reads_per_amount,
    )


def _fit_block(
    shared: SharedGenes,
    to_reads: ReadScale,
    models: list[SampleModel],
    block: Block,
    codes: np.ndarray,
    *known: np.ndarray,
) -> tuple[Any, ...]:
    """Return the sums of the observed and of the expected profiles, and the estimates in a list."""
    samples, basis = Samples(*to_reads(shared(block)), *known), models[0].basis
    n_scores, n_shares = len(basis.factors) + len(basis.covariates), basis.n_types + basis.state_map.shape[1]
    widths = (len(basis.states), n_scores, basis.n_types, n_shares)
    estimates = Estimates(*(np.full((len(codes), *width), np.nan) for width in (*zip(widths), (), (), ())))
    expected = np.zeros(len(basis.usable))
    for code in np.unique(codes[codes >= 0]):
        members = np.flatnonzero(codes == code)
        for rows in np.split(members, range(BLOCK_ROWS, len(members), BLOCK_ROWS)):
            some, predicted = models[code].fit(samples.take(rows))
            expected += predicted.sum(axis=0)
            for array, values in zip(estimates, some, strict=True):
                array[rows] = values
    return samples.profiles[codes >= 0].sum(axis=0, dtype=np.float64), expected, [estimates]


def _split_block(
    to_reads: ReadScale,
    basis: Basis,
    splitters: list[Splitter],
    values: Block,
    codes: np.ndarray,
    amounts: np.ndarray,
    scores: np.ndarray,
    fractions: np.ndarray,
) -> np.ndarray:
    profiles, reads = to_reads(values)
    parts = basis.expected(amounts, scores)  # NaN for a sample that was not fitted
    for row in np.flatnonzero(codes >= 0):
        splitters[codes[row]](profiles[row], np.float32(1 / reads[row]), fractions[row], parts[row])
    return parts
