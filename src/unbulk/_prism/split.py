"""Split the bulk by a fitted model's weights, into layers, shares of reads and mean profiles."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from unbulk._core.blocks import Block, Matrix, dense, split_blocks
from unbulk._core.jit import kernel

if TYPE_CHECKING:
    from collections.abc import Callable

    from unbulk._prism.problem import Fit, Problem, SharedGenes

_CUBE_VALUES = 8_000_000  # rows x types x genes of one block


@dataclass(frozen=True)
class Split:
    """The bulk, taken apart. Gene tables are bulk genes x (1 + groups) x types, with the whole cohort first."""

    layers: list[Matrix]
    fractions: np.ndarray  # of the reads, also where the input is TPM
    mean: np.ndarray  # per million of the type, in the input's unit
    standard_error: np.ndarray
    gene_totals: np.ndarray


def split_cohort(problem: Problem, fit: Fit, *, types: np.ndarray, groups: np.ndarray) -> Split:
    """Split every shared gene, keeping layers for `types`. `groups` codes the samples, with -1 for none."""
    n_types, n_groups = len(problem.reference.types), int(groups.max(initial=-1)) + 1
    layers, (moments, gene_totals, shares, read_shares) = split_blocks(
        partial(_split_block, fit.split, problem.shared, problem.read_factors, types, n_groups),
        problem.matrix,
        groups,
        *fit.per_row,
        n_layers=len(types),
        rows=max(1, _CUBE_VALUES // (n_types * problem.matrix.shape[1])),
        n_jobs=problem.n_jobs,
        progress="Splitting",
    )
    fractions = np.concatenate(list(shares))
    moments[0] = moments.sum(axis=0)  # until now it held the samples without a group
    members = [np.ones(len(groups), bool), *(groups == group for group in range(n_groups))]
    tables = [_mean_profiles(sums, fractions[rows]) for sums, rows in zip(moments, members, strict=True)]
    mean, error = np.transpose(tables, (1, 3, 0, 2))
    for table in (mean, error):
        table[problem.shared.positions < 0] = np.nan
    mean[gene_totals == 0] = 0.0
    return Split(layers, np.concatenate(list(read_shares)), mean, error, gene_totals)


def _mean_profiles(moments: np.ndarray, fractions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Average the samples' profiles, weighted by the type's share, with the standard error of a ratio."""
    fractions = fractions[np.isfinite(fractions[:, 0])]
    n_samples, weight = len(fractions), fractions.sum(axis=0)[:, None]
    first, second, cross = moments
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = first / weight
        spread = np.maximum(second - 2 * mean * cross + mean**2 * (fractions**2).sum(axis=0)[:, None], 0.0)
        error = np.sqrt(spread * (n_samples / (n_samples - 1) if n_samples > 1 else np.nan)) / weight
    return 1e6 * mean, 1e6 * error


def _split_block(
    split: Callable[..., np.ndarray],
    shared: SharedGenes,
    read_factors: np.ndarray | None,
    types: np.ndarray,
    n_groups: int,
    block: Block,
    groups: np.ndarray,
    *per_row: Any,
) -> tuple[list[Block], tuple[Any, ...]]:
    n_rows, n_columns = block.shape
    if sparse.issparse(block) and not block.has_canonical_format:
        block = block.copy()
        block.sum_duplicates()
    counts = shared(block)
    weights = dense(split(counts, *per_row), np.float32)
    n_types = weights.shape[-2]
    parts = np.empty((len(types), block.nnz if sparse.issparse(block) else block.size), np.float32)
    moments = np.zeros((1 + n_groups, 3, n_types, n_columns))
    fractions = np.empty((n_rows, n_types))
    read_shares = fractions if read_factors is None else np.empty_like(fractions)
    for row, (span, values, columns, row_weights, places) in enumerate(_rows(block, counts, weights, shared.positions)):
        row_parts = _split_row(values, columns, row_weights, places, fractions[row], moments[1 + groups[row]])
        parts[:, span] = row_parts[types]
        if read_factors is not None:
            genes = shared.positions[columns]
            reads = row_parts[:, genes >= 0] @ read_factors[genes[genes >= 0]]
            read_shares[row] = reads / (reads.sum() or np.nan)
    if sparse.issparse(block):
        pieces = [sparse.csr_matrix((part, block.indices, block.indptr), block.shape) for part in parts]
    else:
        pieces = list(parts.reshape(len(types), n_rows, n_columns))
    return pieces, (moments, np.asarray(block.sum(axis=0, dtype=np.float64)).ravel(), [fractions], [read_shares])


def _rows(block: Block, counts: Block, weights: np.ndarray, positions: np.ndarray) -> Any:
    """Yield each row's span of stored entries, their values and columns, its weights, and each entry's place there."""
    if not sparse.issparse(block):
        columns = np.arange(block.shape[1])
        for row, values in enumerate(block):
            span = slice(row * len(columns), (row + 1) * len(columns))
            yield span, values.astype(np.float64), columns, weights[row], positions.astype(np.int64)
        return
    for row in range(block.shape[0]):
        span = slice(block.indptr[row], block.indptr[row + 1])
        values, columns = block.data[span].astype(np.float64), block.indices[span].astype(np.int64)
        places = positions[columns].astype(np.int64)
        if weights.ndim == 3:
            yield span, values, columns, weights[row], places
            continue
        stored = slice(counts.indptr[row], counts.indptr[row + 1])
        # One more column, for a stored zero that `counts` does not hold.
        row_weights = np.ones((len(weights), stored.stop - stored.start + 1), np.float32)
        row_weights[:, :-1] = weights[:, stored]
        places = np.where(places < 0, -1, np.searchsorted(counts.indices[stored], places))
        yield span, values, columns, row_weights, places


@kernel
def _split_row(
    values: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    places: np.ndarray,
    fractions: np.ndarray,
    moments: np.ndarray,
) -> np.ndarray:
    """Return one sample's parts, write its shares of reads to `fractions`, and add it to `moments`."""
    n_types, n_values = len(weights), len(values)
    totals = np.zeros(weights.shape[1])
    for part in range(n_types):
        for gene in range(len(totals)):
            totals[gene] += weights[part, gene] + 1e-35  # all-zero weights split evenly
    factors = np.zeros(n_values)
    library = 0.0
    for entry in range(n_values):
        if places[entry] >= 0:
            factors[entry] = values[entry] / totals[places[entry]]
            library += values[entry]
    parts = np.empty((n_types, n_values), np.float32)
    if library == 0 or not np.isfinite(totals.sum()):
        fractions[:] = np.nan
        parts[:] = np.nan
        return parts
    for part in range(n_types):
        reads = 0.0
        for entry in range(n_values):
            value = factors[entry] * (weights[part, max(places[entry], 0)] + 1e-35)
            reads += value
            parts[part, entry] = value if places[entry] >= 0 else np.nan
        fraction = fractions[part] = reads / library
        first, second, cross = moments[0, part], moments[1, part], moments[2, part]
        for entry in range(n_values):
            if factors[entry] > 0:
                share = parts[part, entry] / library
                first[columns[entry]] += share
                second[columns[entry]] += share * share
                cross[columns[entry]] += share * fraction
    return parts
