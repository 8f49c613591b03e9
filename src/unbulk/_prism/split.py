"""Split the bulk by a fitted model's weights, into layers, shares of reads and mean profiles."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from unbulk._core.blocks import Block, Matrix, dense, is_lazy, is_sparse, split_blocks
from unbulk._core.jit import kernel
from unbulk._prism.levels import ABSENT

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from unbulk._prism.levels import ByShares
    from unbulk._prism.problem import SharedGenes

_CUBE_VALUES = 6_000_000  # rows x types x genes of one block
_SPARSE_LAYER = 1 / 3  # the share of a dense layer in use, under which it is stored sparse: an entry then costs double


@dataclass(frozen=True)
class Modelled:
    """The genes that a reference describes, and a `Fit`'s `split` and `per_row` for them."""

    shared: SharedGenes
    split: Callable[..., np.ndarray]
    per_row: tuple[Any, ...]
    read_factors: np.ndarray | None


@dataclass(frozen=True)
class Split:
    """The bulk, taken apart. Gene tables are bulk genes x (1 + groups) x types, with the whole cohort first."""

    layers: list[Matrix]
    fractions: np.ndarray  # of the reads on the modelled genes, also where the input is TPM
    mean: np.ndarray  # per million of the type, in the input's unit
    standard_error: np.ndarray
    gene_totals: np.ndarray
    totals: np.ndarray  # samples x types: the sums of the layers


def split_cohort(
    matrix: Matrix,
    modelled: Modelled | None,
    by_shares: ByShares,
    *,
    shares: np.ndarray,
    libraries: np.ndarray,
    types: np.ndarray,
    groups: np.ndarray,
    n_jobs: int | None,
) -> Split:
    """Split every gene, keeping layers for `types`. `groups` codes the samples, with -1 for none."""
    n_types, n_groups = shares.shape[1], int(groups.max(initial=-1)) + 1
    counted, split, per_row = np.ones(matrix.shape[1]), None, ()
    if modelled is not None:
        positions, factors = modelled.shared.positions, modelled.read_factors
        counted = np.where(positions >= 0, 1.0 if factors is None else factors[positions], 0.0)
        split, per_row = (modelled.shared, modelled.split), modelled.per_row
    holds = ~(shares <= ABSENT)
    built = types[(shares[:, types] > ABSENT).any(axis=0) | (not is_dense(matrix))]
    layers, (moments, gene_totals, sizes, all_shares, read_shares) = split_blocks(
        partial(_split_block, split, by_shares, counted, built, n_groups),
        matrix,
        groups,
        shares,
        libraries,
        *per_row,
        n_layers=len(built),
        rows=max(1, _CUBE_VALUES // (n_types * matrix.shape[1])),
        n_jobs=n_jobs,
        progress="Splitting",
    )
    fractions = np.concatenate(list(all_shares))
    if is_dense(matrix):
        by_type = dict(zip(built, layers, strict=True))
        del layers
        layers = [_compact(by_type.pop(part, None), holds[:, part], gene_totals > 0) for part in types]
    moments[0] = moments.sum(axis=0)  # until now it held the samples without a group
    members = [np.ones(len(groups), bool), *(groups == group for group in range(n_groups))]
    tables = [_mean_profiles(sums, fractions[rows]) for sums, rows in zip(moments, members, strict=True)]
    mean, error = np.transpose(tables, (1, 3, 0, 2))
    mean[gene_totals == 0] = mean[:, 0, np.nansum(fractions, axis=0) == 0] = 0.0
    genes = by_shares.positions >= 0
    doubt = np.mean([levels.error for levels in by_shares.levels], axis=0)[:, by_shares.positions[genes]].T
    overall = mean[genes, 0] @ np.nansum(fractions, axis=0) / max(np.nansum(fractions), 1)
    error[genes] = np.hypot(error[genes], (doubt * overall[:, None])[:, None])
    totals = np.nan_to_num(fractions) * np.concatenate(list(sizes))[:, None]
    return Split(layers, np.concatenate(list(read_shares)), mean, error, gene_totals, totals)


def is_dense(matrix: Matrix) -> bool:
    """Tell whether the layers of a matrix are built as arrays in memory."""
    return not (is_lazy(matrix) or is_sparse(matrix))


def _compact(layer: np.ndarray | None, rows: np.ndarray, has_reads: np.ndarray) -> Matrix:
    """Store a layer sparse where most of it is samples that lack the type, or genes without reads."""
    if layer is None:
        return sparse.csr_matrix((len(rows), len(has_reads)), dtype=np.float32)
    if rows.mean() * has_reads.mean() >= _SPARSE_LAYER:
        return layer
    return sparse.csr_matrix(layer)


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


def _split_block(  # the block runner passes arrays by position
    model: tuple[SharedGenes, Callable[..., np.ndarray]] | None,
    by_shares: ByShares,
    counted: np.ndarray,
    types: np.ndarray,
    n_groups: int,
    block: Block,
    groups: np.ndarray,
    shares: np.ndarray,
    libraries: np.ndarray,
    *per_row: Any,
) -> tuple[list[Block], tuple[Any, ...]]:
    (n_rows, n_columns), n_types = block.shape, shares.shape[1]
    if sparse.issparse(block) and not block.has_canonical_format:
        block = block.copy()
        block.sum_duplicates()
    modelled = None if model is None else _modelled_weights(*model, block, per_row)
    parts = np.empty((len(types), block.nnz if sparse.issparse(block) else block.size), np.float32)
    moments = np.zeros((1 + n_groups, 3, n_types, n_columns))
    fractions = np.empty((2, n_rows, n_types))
    for row, (span, values, columns) in enumerate(_rows(block)):
        weights, places = next(modelled) if modelled else (np.ones((n_types, 1), np.float32), 0 * columns)
        if len(others := np.flatnonzero((by_shares.positions[columns] >= 0) & (values > 0))):
            places[others] = weights.shape[1] + np.arange(len(others))
            weights = np.hstack([weights, by_shares.weights(values, columns, others, shares[row], libraries[row])])
        own = ~(shares[row] <= ABSENT), fractions[0, row], fractions[1, row], moments[1 + groups[row]]
        _split_row(values, columns, weights, places, counted, types, span.start, parts, *own)
    if sparse.issparse(block):
        pieces = [sparse.csr_matrix((part, block.indices, block.indptr), block.shape) for part in parts]
    else:
        pieces = list(parts.reshape(len(types), n_rows, n_columns))
    gene_totals, sizes = (np.asarray(block.sum(axis=axis, dtype=np.float64)).ravel() for axis in (0, 1))
    return pieces, (moments, gene_totals, [sizes], *([one] for one in fractions))


def _rows(block: Block) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Yield each row's span of stored entries, and their values and columns."""
    columns = np.arange(block.shape[1])
    for row in range(block.shape[0]):
        if sparse.issparse(block):
            span = slice(int(block.indptr[row]), int(block.indptr[row + 1]))
            yield span, block.data[span].astype(np.float64), block.indices[span].astype(np.int64)
        else:
            yield slice(row * len(columns), (row + 1) * len(columns)), block[row].astype(np.float64), columns


def _modelled_weights(
    shared: SharedGenes, split: Callable[..., np.ndarray], block: Block, per_row: tuple[Any, ...]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each row's weights, and each stored entry's place in them; that of a gene that is not shared is 0."""
    counts, positions = shared(block), shared.positions.clip(0).astype(np.int64)
    weights = dense(split(counts, *per_row), np.float32)
    for row in range(block.shape[0]):
        columns = block.indices[block.indptr[row] : block.indptr[row + 1]] if sparse.issparse(block) else slice(None)
        if weights.ndim == 3:
            yield weights[row], positions[columns].copy()
            continue
        stored = slice(counts.indptr[row], counts.indptr[row + 1])
        # One more column, for a stored zero that `counts` does not hold.
        row_weights = np.ones((len(weights), stored.stop - stored.start + 1), np.float32)
        row_weights[:, :-1] = weights[:, stored]
        yield row_weights, np.searchsorted(counts.indices[stored], positions[columns])


@kernel
def _split_row(  # plain arrays compile faster than tuples of them
    values: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    places: np.ndarray,
    counted: np.ndarray,
    types: np.ndarray,
    start: int,
    parts: np.ndarray,
    holds: np.ndarray,
    fractions: np.ndarray,
    read_shares: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Write one sample's `types` to `parts` and its shares of all values and of the counted ones; add to `moments`.

    A type that the sample does not hold gets nothing, even of a gene that only it makes.
    """
    n_types, n_places = weights.shape
    totals = np.zeros(n_places)
    for part in range(n_types):
        for place in range(n_places):
            totals[place] += weights[part, place] * holds[part]
    n_entries, even, library, reads = len(values), 1 / holds.sum(), 0.0, 0.0
    factors, evens, counts, own = np.empty(n_entries), np.empty(n_entries), np.empty(n_entries), np.empty(n_entries)
    for entry in range(n_entries):
        value, whole, counts[entry] = values[entry], totals[places[entry]], counted[columns[entry]]
        factors[entry], evens[entry] = (value / whole, 0.0) if whole > 0 else (0.0, value * even)
        library += value
        reads += value * counts[entry]
    is_fitted, is_whole, layer = reads > 0 and np.isfinite(totals.sum()), n_entries == len(counted), 0
    for part in range(n_types):
        held, of_part, total, total_reads = holds[part] if is_fitted else np.nan, weights[part], 0.0, 0.0
        for entry in range(n_entries):
            own[entry] = of_part[np.uint64(places[entry])]  # unsigned indices and plain loops let LLVM vectorise
        for entry in range(n_entries):
            own[entry] = held * (factors[entry] * own[entry] + evens[entry])
            total += own[entry]
            total_reads += own[entry] * counts[entry]
        fractions[part], read_shares[part] = total / library, total_reads / reads
        if layer < len(types) and types[layer] == part:
            out, layer = parts[layer, start:], layer + 1
            for entry in range(n_entries):
                out[entry] = own[entry]
        inverse, fraction = 1 / library, total / library
        first, second, cross = moments[0, part], moments[1, part], moments[2, part]
        for entry in range(n_entries * is_fitted):
            share, column = own[entry] * inverse, np.uint64(entry if is_whole else columns[entry])
            first[column] += share
            second[column] += share * share
            cross[column] += share * fraction
