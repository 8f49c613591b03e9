"""The published PRISM model: scaled Poisson counts, with each sample fitted jointly with the reference."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from unbulk._core.blocks import dense, select_rows, stack_blocks
from unbulk._prism.paper.dispersion import estimate_dispersion
from unbulk._prism.paper.likelihood import SampleSplitter, Types, fit_amounts
from unbulk._prism.paper.replicates import ReplicateSplitter
from unbulk._prism.problem import CONVERGED, NO_COUNTS, NOT_CONVERGED, Fit

if TYPE_CHECKING:
    from collections.abc import Iterator

    from unbulk._core.blocks import Arrays, Block
    from unbulk._prism.paper.likelihood import Splitter
    from unbulk._prism.problem import Problem, SharedGenes
    from unbulk._prism.reference import Reference

_MAX_REPLICATES = 8
_REFERENCE_WEIGHT = 30.0
_PSEUDOCOUNT = 0.1  # keeps the likelihood smooth where a type has no count of a gene


def paper_types(reference: Reference) -> Types:
    """Pool the reference by cell type, and estimate its dispersions."""
    sums = reference.by_type(reference.counts) + _PSEUDOCOUNT
    return Types.of(sums, reference.by_type(reference.scale), estimate_dispersion(reference))


def fit_paper(problem: Problem, *, reference_weight: float = _REFERENCE_WEIGHT) -> Fit:
    """Fit each sample's composition and scale factor.

    Each type's reference counts as at least `reference_weight` times the sample's reads. Without that, the most likely
    fit hands a deep sample to the type with the fewest reads, whose profile is the cheapest to rewrite.
    """
    types, genes = paper_types(problem.reference), np.flatnonzero(problem.suitable)
    members = _replicate_members(problem.replicates)
    others = [select_rows(problem.matrix, np.where(rows < 0, members[:, 0], rows)) for rows in members.T[1:]]
    to_reads = np.ones(len(problem.suitable)) if problem.read_factors is None else problem.read_factors
    fitted = Types.of(types.sums[:, genes], types.scale, types.dispersion[:, genes])
    amounts, factors, converged = stack_blocks(
        partial(_fit_block, fitted, reference_weight, problem.shared, genes, to_reads[genes]),
        problem.matrix,
        members,
        *others,
        rows=int(np.clip(len(members) // 32, 2, 50)),
        n_jobs=problem.n_jobs,
        progress="Fitting",
    )
    scale = amounts.sum(axis=1)
    return Fit(
        split=partial(_split_block, types, problem.shared, to_reads),
        per_row=(np.where(members[..., None] < 0, np.nan, amounts[members]), factors, members, *others),
        status=np.select([np.isnan(scale), converged], [NO_COUNTS, CONVERGED], NOT_CONVERGED),
        obs={"scale": scale},
        sample_tables={"composition": amounts / scale[:, None]},
        gene_tables={"dispersion": types.dispersion.T},
    )


def _replicate_members(replicates: np.ndarray) -> np.ndarray:
    """List, for each sample, itself and then its replicates, padded with -1."""
    sizes = np.bincount(replicates)
    if sizes.max() > _MAX_REPLICATES:
        raise ValueError(
            f"`replicate_key` joins {sizes.max()} samples, but at most {_MAX_REPLICATES} can be replicates of one "
            "specimen. For the mean profiles of groups, use `groupby`."
        )
    order = np.argsort(replicates, kind="stable")
    start, size = (np.cumsum(sizes) - sizes)[replicates, None], sizes[replicates, None]
    turns = np.arange(sizes.max())
    return np.where(turns < size, order[start + (np.argsort(order)[:, None] - start + turns) % size], -1)


def _specimens(members: np.ndarray, counts: list[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield a block's specimens: their rows here, the columns of `members` that they take, and each row's replicate.

    Replicates come in the cohort's order, so that every block that holds one of them solves the same problem.
    """
    has_counts = (members >= 0) & np.transpose([values.any(axis=1) for values in counts])
    specimen = np.where(has_counts[:, 0], members.max(axis=1), -1)
    for label in np.unique(specimen[specimen >= 0]):
        rows = np.flatnonzero(specimen == label)
        turns = np.flatnonzero(has_counts[rows[0]])
        turns = turns[np.argsort(members[rows[0], turns])]
        yield rows, turns, np.searchsorted(members[rows[0], turns], members[rows, 0])


def _splitter(types: Types, counts: np.ndarray) -> Splitter:
    return (SampleSplitter if len(counts) == 1 else ReplicateSplitter)(types, np.ascontiguousarray(counts))


def _fit_block(
    types: Types,
    reference_weight: float,
    shared: SharedGenes,
    genes: np.ndarray,
    to_reads: np.ndarray,
    block: Block,
    members: np.ndarray,
    *others: Block,
) -> Arrays:
    counts = [dense(shared(rows)[:, genes]) * to_reads for rows in (block, *others)]
    amounts, converged = np.full((len(members), len(types.scale)), np.nan), np.zeros(len(members), bool)
    factors = np.ones_like(amounts)
    for rows, turns, replicate in _specimens(members, counts):
        values = np.array([counts[turn][rows[0]] for turn in turns])
        seen = np.flatnonzero(values.any(axis=0))
        factors[rows] = np.maximum(1, reference_weight * values.sum() / (types.size * types.scale))
        fitted, converged[rows] = fit_amounts(_splitter(types.seen(seen).deepened(factors[rows[0]]), values[:, seen]))
        amounts[rows] = fitted[replicate]
    return amounts, factors, converged


def _split_block(
    types: Types,
    shared: SharedGenes,
    to_reads: np.ndarray,
    block: Block,
    amounts: np.ndarray,
    factors: np.ndarray,
    members: np.ndarray,
    *others: Block,
) -> np.ndarray:
    """Weigh each type by X v, with the specimen's own profiles X = (S + Z) / (R + v)."""
    counts = [dense(rows) * to_reads for rows in (block, *map(shared, others))]
    weights = np.full((len(members), *types.sums.shape), np.nan, np.float32)
    usable = [np.isfinite(values) for values in amounts.transpose(1, 0, 2)]
    for rows, turns, replicate in _specimens(members, usable):
        deepened = types.deepened(factors[rows[0]])
        theta = deepened.theta(amounts[rows[0], turns])
        odds = _splitter(deepened, np.array([counts[turn][rows[0]] for turn in turns])).odds(theta)
        weights[rows] = deepened.sums * (1 + odds.sum(axis=0)) * np.exp(theta[replicate])[..., None]
    return weights
