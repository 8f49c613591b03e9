"""Refuse to read lazy arrays whose store is gone: zarr gives zeros for every chunk that it does not find."""

import io
import pickle
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from unbulk._core.blocks import is_lazy

_NEVER_ALL_ZERO = 1000  # values; an array's last chunk may be smaller


def require_stores(matrices: Iterable[Any]) -> None:
    """Raise FileNotFoundError if a zarr array that any of these reads has been moved, reshaped or partly deleted."""
    if not (graphs := [matrix.dask for matrix in matrices if is_lazy(matrix)]):
        return
    import zarr

    for node in _zarr_nodes(graphs):
        try:
            now = zarr.open(node.store, path=node.path, mode="r")
        except FileNotFoundError:
            now = None
        if now is None or getattr(now, "shape", None) != getattr(node, "shape", None):
            raise FileNotFoundError(
                f"The lazy input {node.store_path} has been moved, deleted or replaced. Put it back, or read it again."
            )
        if isinstance(now, zarr.Group) and "indptr" in now and isinstance(now.store, zarr.storage.LocalStore):
            _require_chunks(now)


def _require_chunks(group: Any) -> None:
    """Look for lost chunks of a sparse matrix. A dense one cannot be checked: zarr leaves out chunks of zeros."""
    # A single row or column has only zeros as its indices.
    for array in (group["data"], group["indices"])[: 1 + (min(group.attrs["shape"]) > 1)]:
        (size,), folder = array.shards or array.chunks, group.store.root / array.path
        for place, start in enumerate(range(0, array.size, size)):
            file = folder / array.metadata.encode_chunk_key((place,))
            if min(size, array.size - start) >= _NEVER_ALL_ZERO and not file.exists():
                raise FileNotFoundError(
                    f"The lazy input lacks its chunk {file}. Copy the store again. If the matrix stores zeros, "
                    "call its `eliminate_zeros()` before you save it."
                )


def _zarr_nodes(graphs: list[Any]) -> list[Any]:
    """List the zarr arrays and groups that Dask graphs hold, however deep in their tasks those are."""
    import cloudpickle
    import zarr

    found = {}

    class Walker(cloudpickle.Pickler):
        def persistent_id(self, value: object) -> int | None:
            if isinstance(value, zarr.Group | zarr.Array):
                found[str(value.store_path)] = value
            is_data = isinstance(value, zarr.Group | zarr.Array | np.ndarray)
            return 0 if is_data or type(value).__module__.startswith(("h5py", "_thread")) else None

    for graph in graphs:
        with suppress(TypeError, pickle.PicklingError):  # on threads, a task may hold any open file
            Walker(io.BytesIO()).dump(graph)
    return list(found.values())
