"""Describe a matrix or a column briefly, so that a change shows later, also in a subset of its rows and columns."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from scipy import sparse

from unbulk._core.blocks import dense, is_lazy, take_rows
from unbulk._core.subsets import spread_subset

if TYPE_CHECKING:
    from unbulk._core.blocks import Block, Matrix

_PROBES = 256  # rows and columns whose crossings are kept
_PROBED_ON_DISK = 16  # the first rows only, so that one chunk is read
_VALUE_TOLERANCE, _TOTAL_TOLERANCE = 1e-4, 1e-6  # relative; they allow for single precision
_LEAST_CORRELATION = 0.8  # of a gene's ranks before and after scaling; other samples' values give about 0


class Match(Enum):
    """What a matrix is to the one that was described."""

    SAME = auto()
    NORMALISED = auto()
    OTHER = auto()
    UNKNOWN = auto()  # the subset holds nothing to go by


@dataclass(frozen=True)
class Fingerprint:
    """A matrix's totals, and its values where some rows and columns cross.

    `rows` and `columns` hold each one's `total`, and as `probe` its place in `values` or -1. They are subset with
    the matrix. A matrix on disk is never read whole, so most of its totals are NaN.
    """

    rows: pd.DataFrame
    columns: pd.DataFrame
    values: np.ndarray
    shape: tuple[int, ...]

    @classmethod
    def of(cls, matrix: Matrix) -> Self:
        """Describe a matrix."""
        (n_rows, n_columns), tables = matrix.shape, []
        rows = spread_subset(n_rows, _PROBES) if _in_memory(matrix) else np.arange(min(n_rows, _PROBED_ON_DISK))
        columns = spread_subset(n_columns, _PROBES)
        for axis, probes in enumerate((rows, columns)):
            place = pd.Index(probes).get_indexer(range(matrix.shape[axis])).astype(np.int16)
            total = _totals(matrix, 1 - axis) if _in_memory(matrix) else np.nan
            tables.append(pd.DataFrame({"probe": place, "total": total}))
        return cls(tables[0], tables[1], _crossings(matrix, rows, columns).astype(np.float32), matrix.shape)

    def match(self, matrix: Matrix, columns: np.ndarray | bool = True) -> Match:
        """Compare a matrix with the one described, in all or in the marked columns."""
        places = self.rows["probe"].to_numpy(), np.where(columns, self.columns["probe"], -1)
        rows, genes = (np.flatnonzero(place >= 0) for place in places)
        same_totals = self._same_totals(matrix) if np.all(columns) else None
        if not (len(rows) and len(genes)):
            return {True: Match.SAME, False: Match.NORMALISED, None: Match.UNKNOWN}[same_totals]
        old = self.values[np.ix_(places[0][rows].astype(int), places[1][genes].astype(int))].astype(float)
        new = _crossings(matrix, rows, genes)
        kept = np.isclose(new, old, rtol=_VALUE_TOLERANCE, atol=0, equal_nan=True)
        if kept.all() and same_totals is not False:
            return Match.SAME
        # A normalisation moves nearly every value, and an edit few.
        if not (old != 0).any() or kept[old != 0].mean() <= 0.5:
            is_rescaled = (new < 0).any() or _is_whole(old) != _is_whole(new)
            if _keeps_order_in_rows(old, new) or (is_rescaled and _keeps_order_in_columns(old, new)):
                return Match.NORMALISED
        return Match.OTHER

    def restore(self, matrix: Matrix) -> Block | None:
        """Undo scanpy's `normalize_total` and `log1p`, if that gives the described matrix back."""
        if not _in_memory(matrix) or matrix.shape[1] != self.shape[1] or not 0 <= matrix.min() <= matrix.max():
            return None
        for undo in (np.positive, np.expm1)[: 1 + bool(matrix.max() < 30)]:
            values = sparse.csr_matrix(matrix, dtype=float, copy=True)
            values.data = undo(values.data)
            factors = self.rows["total"].to_numpy() / np.maximum(_totals(values, 1), 1e-300)
            values.data *= np.repeat(factors, np.diff(values.indptr))
            values = values.rint() if _is_whole(self.values) else values
            if self.match(values) is Match.SAME:
                return values if sparse.issparse(matrix) else values.toarray()
        return None

    def _same_totals(self, matrix: Matrix) -> bool | None:
        """Compare the totals along an axis that is still whole, if there is one."""
        for axis, table in ((1, self.rows), (0, self.columns)):
            if _in_memory(matrix) and matrix.shape[axis] == self.shape[axis] and table["total"].notna().any():
                old = table["total"].to_numpy()
                # Signed values may cancel, so the tolerance also goes by a typical value.
                slack = _TOTAL_TOLERANCE * np.sqrt(self.shape[axis]) * np.abs(np.nan_to_num(self.values)).mean()
                return bool(np.allclose(_totals(matrix, axis), old, _TOTAL_TOLERANCE, slack, equal_nan=True))
        return None


def column_codes(column: pd.Series) -> np.ndarray:
    """Give each value a 32-bit code that does not depend on how the column is typed or was saved."""
    if column.dtype.kind in "fiu":
        numbers = column.to_numpy(float, na_value=np.nan)
        return np.where(np.isnan(numbers), 0, numbers.astype(np.float32).view(np.uint32) ^ np.uint32(1))
    places, values = pd.factorize(column)
    labels = pd.Series([str(value) for value in values], dtype=object)
    numbers = pd.to_numeric(labels, errors="coerce")
    codes = np.where(numbers.notna(), column_codes(numbers), [zlib.crc32(label.encode()) for label in labels])
    return np.append(codes, 0).astype(np.uint32)[places]


def is_renaming(old: np.ndarray, new: np.ndarray) -> bool:
    """Tell whether two columns' codes put the rows in the same groups, and leave out the same rows."""
    n_pairs = len(pd.DataFrame({"old": old, "new": new}).drop_duplicates())
    return n_pairs == len(pd.unique(old)) == len(pd.unique(new)) and np.array_equal(old == 0, new == 0)


def _in_memory(matrix: Matrix) -> bool:
    return isinstance(matrix, np.ndarray) or sparse.issparse(matrix)


def _totals(matrix: Block, axis: int) -> np.ndarray:
    if sparse.issparse(matrix):  # its own `sum` adds in single precision
        # A product makes a double copy of the values, so it goes piece by piece along the compressed axis.
        rows, axis = (matrix.T, 1 - axis) if matrix.format == "csc" else (matrix.tocsr(), axis)
        pieces = (rows[start : start + 2000] for start in range(0, max(rows.shape[0], 1), 2000))
        sums = ((piece if axis else piece.T) @ np.ones(piece.shape[axis]) for piece in pieces)
        return np.concatenate(list(sums)) if axis else sum(sums, np.zeros(rows.shape[1]))
    return np.asarray(matrix).sum(axis=axis, dtype=float)


def _crossings(matrix: Matrix, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    if isinstance(matrix, np.ndarray):
        return dense(np.asarray(matrix)[np.ix_(rows, columns)])
    if getattr(matrix, "format", None) == "csc":
        return dense(matrix[:, columns][rows])
    if is_lazy(matrix):
        return dense(take_rows(matrix[rows], slice(None))[:, columns])
    return dense(take_rows(matrix.tocsr() if sparse.issparse(matrix) else matrix, rows)[:, columns])


def _is_whole(values: np.ndarray) -> bool:
    return not (np.abs(values - np.rint(values)) > 0).any()


def _keeps_order_in_rows(old: np.ndarray, new: np.ndarray) -> bool:
    """Tell whether each row went through a rising function, as in scaling to a total and in a logarithm."""
    order = np.argsort(old, axis=1)
    before, after = (np.diff(np.take_along_axis(values, order, axis=1), axis=1) for values in (old, new))
    slack = 1e-6 * np.abs(np.nan_to_num(new)).max(axis=1, keepdims=True)
    is_flattened = (before > 0).any(axis=1) & ~(after > 0).any(axis=1)
    return not ((after < -slack) | ((before == 0) & (after > slack))).any() and not is_flattened.any()


def _keeps_order_in_columns(old: np.ndarray, new: np.ndarray) -> bool:
    """Tell whether the columns rank the rows much as before, as after scaling each gene or dividing by its length."""

    def ranks(values: np.ndarray) -> np.ndarray:
        ranked = pd.DataFrame(values).rank()
        return np.nan_to_num((ranked - ranked.mean()).to_numpy()).ravel()

    # The square root keeps a few abundant genes from deciding a row's depth.
    depths = np.sqrt(np.abs(np.nan_to_num(old))).sum(axis=1, keepdims=True) ** 2 + 1e-300
    after = ranks(new)
    return len(old) < 4 or any(
        before @ after >= _LEAST_CORRELATION * np.linalg.norm(before) * np.linalg.norm(after) > 0
        for before in (ranks(old), ranks(old / depths))
    )
