"""The published PRISM model: scaled Poisson counts, with each sample fitted jointly with the reference."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from unbulk._core.blocks import dense, select_rows, stack_blocks
from unbulk._core.indicator import indicator
from unbulk._prism.paper.dispersion import estimate_dispersion
from unbulk._prism.paper.likelihood import States, expected_parts, fit_amounts
from unbulk._prism.problem import CONVERGED, NO_COUNTS, NOT_CONVERGED, Fit

if TYPE_CHECKING:
    from collections.abc import Iterator

    from unbulk._core.blocks import Arrays, Block
    from unbulk._prism.problem import Problem, SharedGenes
    from unbulk._prism.reference import Reference

_MAX_REPLICATES = 8
_PSEUDOCOUNT = 0.1  # keeps the likelihood smooth where a state has no count of a gene


def paper_states(reference: Reference, dispersion: np.ndarray) -> States:
    """Pool the reference's rows by state, and its cancer cells by patient too, since no two cancers are alike."""
    patients = np.where(reference.row_type == reference.malignant_index, reference.row_patient, 0)
    labels, codes = np.unique(
        np.column_stack([reference.row_type, reference.row_state, patients]), axis=0, return_inverse=True
    )
    pool = indicator(codes, len(labels))
    sums, scale = pool @ reference.counts, pool @ reference.scale
    seen = sums.any(axis=1)
    types, scale = labels[seen, 0], scale[seen]
    profiles = (sums[seen] + _PSEUDOCOUNT) / scale[:, None]
    membership = np.eye(len(reference.types))[:, types]
    return States(
        *(
            np.ascontiguousarray(values, np.float32)
            for values in (profiles, profiles * dispersion[types], scale, membership)
        )
    )


def fit_paper(problem: Problem) -> Fit:
    """Fit each sample's composition and scale factor."""
    dispersion = estimate_dispersion(problem.reference)
    states, genes = paper_states(problem.reference, dispersion), np.flatnonzero(problem.suitable)
    members = _replicate_members(problem.replicates)
    others = [select_rows(problem.matrix, np.where(rows < 0, members[:, 0], rows)) for rows in members.T[1:]]
    to_reads = np.ones(len(problem.suitable)) if problem.read_factors is None else problem.read_factors
    amounts, spread, converged = stack_blocks(
        partial(_fit_block, states.on_genes(genes), problem.shared, genes, to_reads[genes]),
        problem.matrix,
        members,
        *others,
        rows=int(np.clip(len(members) // 32, 2, 50)),
        n_jobs=problem.n_jobs,
        progress="Fitting",
    )
    scale = amounts.sum(axis=1)
    composition = amounts @ states.membership.T / scale[:, None]
    return Fit(
        split=partial(_split_block, states, problem.shared, to_reads),
        per_row=(np.where(members[..., None] < 0, np.nan, amounts[members]), spread, members, *others),
        status=np.select([np.isnan(scale), converged], [NO_COUNTS, CONVERGED], NOT_CONVERGED),
        shares=composition,
        obs={"scale": scale},
        sample_tables={"composition": composition},
        gene_tables={"dispersion": dispersion.T},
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


def _fit_block(
    states: States,
    shared: SharedGenes,
    genes: np.ndarray,
    to_reads: np.ndarray,
    block: Block,
    members: np.ndarray,
    *others: Block,
) -> Arrays:
    counts = [dense(shared(rows)[:, genes]) * to_reads for rows in (block, *others)]
    amounts, converged = np.full((len(members), len(states.scale)), np.nan), np.zeros(len(members), bool)
    spread = np.full(len(members), np.nan)
    for rows, turns, replicate in _specimens(members, counts):
        values = np.array([counts[turn][rows[0]] for turn in turns])
        fitted, spread[rows], converged[rows] = fit_amounts(states, values)
        amounts[rows] = fitted[replicate]
    return amounts, spread, converged


def _split_block(
    states: States,
    shared: SharedGenes,
    to_reads: np.ndarray,
    block: Block,
    amounts: np.ndarray,
    spread: np.ndarray,
    members: np.ndarray,
    *others: Block,
) -> np.ndarray:
    """Weigh each type by X v, with the specimen's own profiles X."""
    counts = [dense(rows) * to_reads for rows in (block, *map(shared, others))]
    weights = np.full((len(members), len(states.membership), len(to_reads)), np.nan, np.float32)
    usable = [np.isfinite(values) for values in amounts.transpose(1, 0, 2)]
    for rows, turns, replicate in _specimens(members, usable):
        values = np.array([counts[turn][rows[0]] for turn in turns], np.float32)
        weights[rows] = expected_parts(states, values, amounts[rows[0], turns], float(spread[rows[0]]))[replicate]
    return weights
