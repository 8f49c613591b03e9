"""Run a function over blocks of rows, on threads or on the current Dask client.

A block function takes ``(block, *per_row)``: some rows of the matrix, as an ndarray or a CSR matrix, and the same rows
of each further array. Blocks depend on the matrix's shape alone and are combined in a fixed order, so results do not
depend on the number of threads or on Dask's chunks.
"""

from __future__ import annotations

import os
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial, reduce
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.linalg  # noqa: F401  # loads the BLAS that numba calls, so that its threads can be limited
from scipy import sparse
from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm

from unbulk._core.blocks.layers import DenseLayers, SparseLayers
from unbulk._core.blocks.memory import memory_bytes as memory_bytes
from unbulk._core.log import shows_progress

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from numpy.typing import DTypeLike

    from unbulk._core.blocks.graph import BlockTasks

type Matrix = Any  # an ndarray, a scipy sparse matrix or array, a backed dataset or a Dask array
type Block = Any  # an ndarray or a CSR matrix
type Arrays = tuple[np.ndarray, ...]

_BLOCK_VALUES = 1_000_000
_FAN_IN = 8  # totals are added in runs of this many blocks, so that a cluster can add runs side by side
_PROGRESS_DELAY = 2.0  # seconds before a bar appears


def is_lazy(matrix: Matrix) -> bool:
    """Tell a Dask array without importing Dask."""
    return hasattr(matrix, "__dask_graph__")


def is_sparse(matrix: Matrix) -> bool:
    """Tell whether the matrix's blocks are sparse."""
    return sparse.issparse(getattr(matrix, "_meta", matrix)) or getattr(matrix, "format", None) in ("csr", "csc")


def stored_entries(matrix: Matrix) -> int:
    """Count the stored values of a sparse matrix, in memory or backed."""
    return matrix.nnz if sparse.issparse(matrix) else matrix.group["data"].shape[0]


def dense(block: Block, dtype: DTypeLike = np.float64) -> np.ndarray:
    """Return a block as a C-ordered array, without a copy where it is one already."""
    return np.ascontiguousarray(block.toarray() if sparse.issparse(block) else block, dtype=dtype)


def take_rows(matrix: Matrix, rows: np.ndarray | slice) -> Block:
    """Load a few rows, given in increasing order."""
    block = matrix[rows]
    return _as_block(block.compute() if is_lazy(block) else block)


def select_rows(matrix: Matrix, rows: np.ndarray) -> Matrix:
    """Return ``matrix[rows]``, for rows in any order, as a per-row array that is loaded a block at a time."""
    return matrix[rows] if is_lazy(matrix) else _SelectedRows(_by_rows(matrix), rows)


def take_columns(matrix: Matrix, columns: np.ndarray, *, n_jobs: int | None = None) -> np.ndarray:
    """Load a few columns, as a dense array."""
    return stack_blocks(partial(_columns, columns=columns), matrix, n_jobs=n_jobs)[0]


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS serial. Between runs over blocks too, since its idle threads spin on the cores that ours need."""
    with _blas().limit(limits=1):
        yield


def map_items[T, R](
    function: Callable[[T], R], items: Sequence[T], *, n_jobs: int | None = None, progress: str | None = None
) -> Iterator[R]:
    """Yield the function's value for each item in order, computed on `n_jobs` threads (all cores by default)."""
    n_threads = _thread_count(n_jobs)
    bar = tqdm(total=len(items), unit="block", **_bar_options(progress, len(items)))
    pending: deque[Future[R]] = deque()
    with one_blas_thread(), ThreadPoolExecutor(n_threads) as pool, bar:
        for index in range(len(items)):
            # Few items are in flight, so that memory stays flat and an interrupt ends the run quickly.
            while len(pending) < 2 * n_threads and index + len(pending) < len(items):
                pending.append(pool.submit(function, items[index + len(pending)]))
            yield pending.popleft().result()
            bar.update()


def stack_blocks(
    function: Callable[..., Arrays],
    matrix: Matrix,
    *per_row: Any,
    rows: int | None = None,
    n_jobs: int | None = None,
    progress: str | None = None,
) -> Arrays:
    """Stack a block function's arrays, which have a row for each row of the block."""
    if is_lazy(matrix):
        with _lazy_run(progress, len(_spans(matrix, rows))):
            results = _tasks(function, matrix, per_row, rows).gather(n_jobs and _thread_count(n_jobs))
    else:
        results = list(_threaded(function, matrix, per_row, rows, n_jobs, progress))
    return tuple(np.concatenate(pieces) for pieces in zip(*results, strict=True))


def sum_blocks(
    function: Callable[..., Arrays],
    matrix: Matrix,
    *per_row: Any,
    rows: int | None = None,
    n_jobs: int | None = None,
    progress: str | None = None,
) -> Arrays:
    """Add up a block function's arrays over all blocks. A list among them is joined, in the blocks' order."""
    if is_lazy(matrix):
        with _lazy_run(progress, len(_spans(matrix, rows))):
            return _tasks(function, matrix, per_row, rows).reduce(_add, _FAN_IN, n_jobs and _thread_count(n_jobs))
    return _total(_threaded(function, matrix, per_row, rows, n_jobs, progress), len(_spans(matrix, rows)))


def split_blocks(
    function: Callable[..., tuple[Sequence[Block], Arrays]],
    matrix: Matrix,
    *per_row: Any,
    n_layers: int,
    rows: int | None = None,
    n_jobs: int | None = None,
    progress: str | None = None,
) -> tuple[list[Matrix], Arrays]:
    """Build float32 layers shaped like the matrix, and add up some totals on the way.

    The block function returns `n_layers` blocks and a tuple of arrays to add up. For a sparse block, they are CSR
    matrices with one pattern, within the block's own. Layers of a Dask array stay lazy, and refuse to be
    computed from other values than those that the totals came from.
    """
    if is_lazy(matrix):
        first = partial(_totals_and_checks, function)
        *sums, checks = sum_blocks(first, matrix, *per_row, rows=rows, n_jobs=n_jobs, progress=progress)
        tasks = _tasks(partial(_checked_layers, function), matrix, (np.concatenate(checks), *per_row), rows)
        meta = sparse.csr_matrix((0, 0), dtype=np.float32) if is_sparse(matrix) else np.empty((0, 0), np.float32)
        return [tasks.layer(index, matrix.shape[1], meta) for index in range(n_layers)], tuple(sums)
    layers: DenseLayers | SparseLayers
    if is_sparse(matrix) and n_layers:
        layers = SparseLayers(matrix.shape, n_layers, stored_entries(matrix))
    else:
        layers = DenseLayers(matrix.shape, n_layers)

    def run(block: Block, positions: range, *arrays: Any) -> tuple[Sequence[Block], Arrays]:
        pieces, totals = function(block, *arrays)
        return layers.place(slice(positions.start, positions.stop), pieces), totals

    def in_order() -> Iterator[Arrays]:
        for pieces, totals in _threaded(run, matrix, (range(matrix.shape[0]), *per_row), rows, n_jobs, progress):
            layers.append(pieces)
            yield totals

    totals = _total(in_order(), len(_spans(matrix, rows)))
    return layers.finish(), totals


class _SelectedRows:
    """Some rows of a matrix, read when sliced."""

    def __init__(self, matrix: Matrix, rows: np.ndarray) -> None:
        self._matrix, self._rows = matrix, rows

    def __getitem__(self, span: slice) -> Block:
        rows, order = np.unique(self._rows[span], return_inverse=True)
        return take_rows(self._matrix, rows)[order]


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _bar_options(progress: str | None, n_blocks: int) -> dict[str, Any]:
    """Show a bar only where it can move and someone can watch. ``disable=False`` would override TQDM_DISABLE."""
    shown = progress is not None and n_blocks > 1 and shows_progress()
    return {"desc": progress, "delay": _PROGRESS_DELAY} if shown else {"disable": True}


def _thread_count(n_jobs: int | None) -> int:
    if n_jobs is None or n_jobs == -1:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if n_jobs < 1:
        raise ValueError(f"`n_jobs` must be a positive number of threads, or None for all cores, not {n_jobs}.")
    return n_jobs


def _spans(matrix: Matrix, rows: int | None) -> list[slice]:
    n_rows, n_columns = matrix.shape
    rows = rows or max(1, _BLOCK_VALUES // max(n_columns, 1))
    return [slice(start, min(start + rows, n_rows)) for start in range(0, max(n_rows, 1), rows)]


def _as_block(block: Any) -> Block:
    block = block.tocsr() if sparse.issparse(block) else np.asarray(block)
    return block.astype(np.float32) if block.dtype == np.float16 else block  # numba and scipy.sparse have no float16


def _call(function: Callable[..., Any], block: Any, *arrays: Any) -> Any:
    return function(_as_block(block), *arrays)


def _by_rows(matrix: Matrix) -> Matrix:
    """Return a matrix whose rows are cheap to slice. Any row of a backed CSC matrix needs all of it read."""
    if getattr(matrix, "format", None) == "csc" and hasattr(matrix, "to_memory"):
        matrix = matrix.to_memory()
    return matrix.tocsr() if sparse.issparse(matrix) else matrix


def _threaded(
    function: Callable[..., Any],
    matrix: Matrix,
    per_row: Sequence[Any],
    rows: int | None,
    n_jobs: int | None,
    progress: str | None,
) -> Iterator[Any]:
    matrix = _by_rows(matrix)

    def run(span: slice) -> Any:
        arrays = (take_rows(array, span) if is_lazy(array) else array[span] for array in per_row)
        return _call(function, matrix[span], *arrays)

    return map_items(run, _spans(matrix, rows), n_jobs=n_jobs, progress=progress)


def _tasks(function: Callable[..., Any], matrix: Matrix, per_row: Sequence[Any], rows: int | None) -> BlockTasks:
    from unbulk._core.blocks.graph import BlockTasks

    return BlockTasks.of(partial(_call, function), (matrix, *per_row), _spans(matrix, rows))


@contextmanager
def _lazy_run(progress: str | None, n_blocks: int) -> Iterator[None]:
    """Give Dask's local schedulers one BLAS thread a task, and a bar. A cluster has its own settings and dashboard."""
    from tqdm.dask import TqdmCallback

    with one_blas_thread(), TqdmCallback(**_bar_options(progress, n_blocks)):
        yield


def _total(results: Iterator[Arrays], n_results: int) -> Arrays:
    """Add results up in the order of `BlockTasks.reduce`, holding one partial sum for each level."""

    def runs(values: Iterator[Arrays], count: int) -> Iterator[Arrays]:
        for _ in range(count):
            yield reduce(_add, islice(values, _FAN_IN))

    source = results
    while n_results > 1:
        n_results = -(-n_results // _FAN_IN)
        results = runs(results, n_results)
    (total,) = results
    next(source, None)  # ends the source, which frees its threads
    return total


def _add(left: Arrays, right: Arrays) -> Arrays:
    return tuple(a + b for a, b in zip(left, right, strict=True))


def _columns(block: Block, columns: np.ndarray) -> Arrays:
    return (dense(block[:, columns]),)


def _row_checks(block: Block) -> np.ndarray:
    """Add up each row with unequal weights, so that values that moved show too."""
    values = block if sparse.issparse(block) else np.nan_to_num(block, posinf=0, neginf=0)
    return np.asarray(values @ np.linspace(1, 2, block.shape[1]))


def _totals_and_checks(function: Callable[..., Any], block: Block, *arrays: Any) -> tuple[Any, ...]:
    checks = _row_checks(block)
    return (*function(block, *arrays)[1], [checks])


def _checked_layers(function: Callable[..., Any], block: Block, checks: np.ndarray, *arrays: Any) -> Any:
    if not np.allclose(_row_checks(block), checks, rtol=1e-9, equal_nan=True):
        raise ValueError(
            "The input has changed on disk since the fit, or has been moved or deleted, so the lazy layers cannot be "
            "computed. Put it back, or read it and fit again."
        )
    return function(block, *arrays)[0]
