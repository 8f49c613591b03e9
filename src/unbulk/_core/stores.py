"""Refuse to read lazy arrays whose store is gone: zarr gives zeros for every chunk that it does not find."""

import io
import pickle
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from unbulk._core.blocks import is_lazy

_NEVER_ALL_ZERO = 1000  # values; the chunks at an array's edges may be smaller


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
        _require_chunks(now)


def _require_chunks(node: Any) -> None:
    """Look for lost chunks of X or of sparse values. A dense layer may well lack some: zarr skips chunks of zeros."""
    import zarr

    is_sparse = isinstance(node, zarr.Group) and "indptr" in node
    arrays = [node["data"], node["indices"]] if is_sparse else [node] * (node.basename == "X")
    for array in arrays if isinstance(node.store, zarr.storage.LocalStore) else ():
        size, folder = array.shards or array.chunks, node.store.root / array.path
        for place in np.ndindex(*(-(-np.array(array.shape) // size))):
            n_values = np.minimum(size, array.shape - np.multiply(place, size)).prod()
            if n_values >= _NEVER_ALL_ZERO and not (file := folder / array.metadata.encode_chunk_key(place)).exists():
                raise FileNotFoundError(
                    f"The lazy input lacks its chunk {file}. Copy the store again. If the chunk held only zeros, "
                    "save the store after `zarr.config.set({'array.write_empty_chunks': True})`."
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
