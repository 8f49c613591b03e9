"""Build layers in memory from blocks, without a second copy.

Threads `place` their pieces in any order, and what that leaves over is given to `append` in the blocks' order.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

if TYPE_CHECKING:
    from collections.abc import Sequence

_SHARED_PATTERN_ENTRIES = 20_000_000  # larger sparse layers share one read-only copy of their indices


class DenseLayers:
    """Layers that each thread writes its own rows of."""

    def __init__(self, shape: tuple[int, int], n_layers: int) -> None:
        self._layers = [np.empty(shape, np.float32) for _ in range(n_layers)]

    def place(self, span: slice, pieces: Sequence[Any]) -> Sequence[Any]:
        for layer, piece in zip(self._layers, pieces, strict=True):
            layer[span] = piece
        return ()

    def append(self, pieces: Sequence[Any]) -> None:
        pass

    def finish(self) -> list[Any]:
        return self._layers


class SparseLayers:
    """CSR layers with one pattern of at most `size` entries, filled block after block."""

    def __init__(self, shape: tuple[int, int], n_layers: int, size: int) -> None:
        self._shape = shape
        self._values = [np.empty(size, np.float32) for _ in range(n_layers)]
        self._indices = np.empty(size, sparse.get_index_dtype(maxval=max(size, *shape)))
        self._ends = [np.zeros(1, np.int64)]

    def place(self, span: slice, pieces: Sequence[Any]) -> Sequence[Any]:
        if not all(np.array_equal(piece.indices, pieces[0].indices) for piece in pieces[1:]):
            raise ValueError("The sparse parts of a block must share one pattern.")
        return pieces

    def append(self, pieces: Sequence[Any]) -> None:
        start = self._ends[-1][-1]
        self._ends.append(start + pieces[0].indptr[1:])
        self._indices[start : self._ends[-1][-1]] = pieces[0].indices
        for values, piece in zip(self._values, pieces, strict=True):
            values[start : self._ends[-1][-1]] = piece.data

    def finish(self) -> list[Any]:
        indptr = np.concatenate(self._ends).astype(self._indices.dtype)
        size, is_shared = indptr[-1], indptr[-1] > _SHARED_PATTERN_ENTRIES
        self._indices.flags.writeable = not is_shared
        return [
            sparse.csr_matrix(
                (values[:size], self._indices[:size] if is_shared else self._indices[:size].copy(), indptr.copy()),
                self._shape,
            )
            for values in self._values
        ]
