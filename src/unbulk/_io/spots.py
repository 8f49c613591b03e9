"""Tell spatial spots from bulk samples."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from unbulk._core.blocks import dense, take_rows
from unbulk._core.subsets import spread_subset
from unbulk._io.probes import negative_probes

if TYPE_CHECKING:
    from anndata import AnnData

    from unbulk._core.blocks import Matrix

COORDINATES = "spatial"
GRAPH = "spatial_connectivities"
ANNOTATES = "spatialdata_attrs"
_SHALLOW_COUNTS, _LEAST_SHALLOW, _LEAST_PANEL = 50_000, 100, 1000  # counts, rows, genes


def is_placed(adata: AnnData) -> bool:
    """Tell whether the rows have coordinates, a spatial graph or shapes."""
    return COORDINATES in adata.obsm or GRAPH in adata.obsp or ANNOTATES in adata.uns


def are_spots(adata: AnnData, matrix: Matrix, quantity: str) -> bool:
    """Tell spots from bulk samples: they have positions, or are many rows of few counts.

    GeoMx regions may have both, but hold hundreds of cells. They have negative probes, or else never a zero.
    """
    placed = is_placed(adata)
    if negative_probes(adata.var).any() or not (placed or (quantity == "counts" and len(adata) >= _LEAST_SHALLOW)):
        return False
    rows = dense(take_rows(matrix, spread_subset(min(len(adata), 1000), 32)))
    if rows.shape[1] >= _LEAST_PANEL and rows.min() > 0:
        return False
    return placed or bool(np.median(rows.sum(axis=1)) < _SHALLOW_COUNTS)
