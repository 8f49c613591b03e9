"""Save an AnnData whose layers are lazy, computing them together."""

from __future__ import annotations

import shutil
import tempfile
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anndata as ad
import numpy as np
import zarr
from scipy import sparse

from unbulk._core.annotations import load_annotations, loaded
from unbulk._core.blocks import is_lazy, is_sparse
from unbulk._core.fingerprint import Match
from unbulk._core.provenance import find_input
from unbulk._core.results import result_keys
from unbulk._core.stores import require_stores

if TYPE_CHECKING:
    from os import PathLike

    from unbulk._core.blocks import Matrix

_SPARSE_BATCH_VALUES = 500_000_000  # rows x genes x layers that are computed at once, zeros included


def write_zarr(adata: ad.AnnData, path: str | PathLike[str]) -> None:
    """Save an AnnData as zarr, computing all its Dask layers in one pass.

    It never writes over anything, and stops if a lazy input has been moved or changed. Do not use
    :meth:`anndata.AnnData.write_zarr` on lazy data: it empties its target first, even if that is the input.

    Parameters
    ----------
    adata
        Usually after :func:`unbulk.tl.prism` or :func:`unbulk.tl.tumeric` on a Dask array.
    path
        A folder that does not exist yet, where every Dask worker can write. It appears once it is complete.

    Examples
    --------
    >>> import tempfile
    >>> import anndata as ad
    >>> import dask.array as da
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours(n_samples=12)
    >>> bulk.X = da.from_array(bulk.X, chunks=(4, -1))
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ub.pp.write_zarr(bulk, f"{folder}/split.zarr")
    ...     ad.read_zarr(f"{folder}/split.zarr").layers["prism_Cancer"].shape
    (12, 2000)
    """
    path = Path(path).resolve()
    if path.exists():
        raise FileExistsError(f"{path} exists, and the lazy layers may be reading from it. Choose a new path.")
    load_annotations(adata)
    slots: tuple[Any, ...] = adata.layers, adata.obsm, adata.varm, adata.obsp, adata.varp
    matrices = [getattr(adata.raw, "X", None), *(matrix for slot in slots for matrix in slot.values())]
    require_stores(matrices)
    for key in result_keys(adata, "decomposition"):
        if find_input(adata, key, reread=True)[0] is Match.OTHER and find_input(adata, key)[0] is Match.SAME:
            raise ValueError(f"The input has changed on disk since {key!r} was fitted. Put it back, or fit again.")
    lazy = {name: layer for name, layer in adata.layers.items() if is_lazy(layer)}
    rest = ad.AnnData(
        layers={name: layer for name, layer in adata.layers.items() if name not in lazy},
        uns=loaded(dict(adata.uns)),
        **{slot: getattr(adata, slot) for slot in ("obs", "var", "obsm", "varm", "obsp", "varp", "raw")},
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=f".{path.name}.", dir=path.parent))
    try:
        ad.io.write_zarr(staging / path.name, rest, consolidate_metadata=False)
        root = zarr.open_group(staging / path.name, mode="r+", use_consolidated=False)
        places = {"X" if name is None else f"layers/{name}": layer for name, layer in lazy.items()}
        _write_dense(root, {place: layer for place, layer in places.items() if not is_sparse(layer)})
        _write_sparse(root, {place: layer for place, layer in places.items() if is_sparse(layer)})
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Consolidated metadata")  # as anndata does, whose readers use it
            zarr.consolidate_metadata(root.store)
        require_stores(matrices)
        (staging / path.name).rename(path)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _write_dense(root: zarr.Group, layers: dict[str, Matrix]) -> None:
    if not layers:
        return
    import dask.array as da

    # Each task writes whole chunks of its own, so no lock is needed.
    sources = [layer.rechunk(layer.chunksize) for layer in layers.values()]
    attributes: dict[str, Any] = {"encoding-type": "array", "encoding-version": "0.2.0"}
    options: dict[str, Any] = {"attributes": attributes, "overwrite": True, "config": {"write_empty_chunks": True}}
    targets = [
        root.create_array(place, shape=layer.shape, dtype=layer.dtype, chunks=layer.chunksize, **options)
        for place, layer in zip(layers, sources, strict=True)
    ]
    da.store(sources, targets, lock=False)


def _write_sparse(root: zarr.Group, layers: dict[str, Matrix]) -> None:
    """Append batches of rows in order, since a row's place on disk depends on all rows before it."""
    if not layers:
        return
    import dask

    n_rows, n_columns = next(iter(layers.values())).shape
    batch = max(1, _SPARSE_BATCH_VALUES // (n_columns * len(layers)))
    for start in range(0, n_rows, batch):
        blocks = dask.compute(*(layer[start : start + batch] for layer in layers.values()))
        for place, block in zip(layers, blocks, strict=True):
            rows = sparse.csr_matrix(block)
            rows.indptr = rows.indptr.astype(np.int64)  # the whole may hold more entries than 32 bits can count
            if start == 0:
                group, _, name = place.rpartition("/")
                ad.io.write_elem(root[group] if group else root, name, rows)
            else:
                ad.io.sparse_dataset(root[place]).append(rows)
