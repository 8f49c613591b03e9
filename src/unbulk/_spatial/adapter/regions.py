"""Read what `tl.regions` needs: the scale of each slide, and the spots' counts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from unbulk._core.inputs import preview
from unbulk._core.log import logger, warn
from unbulk._spatial.adapter.counts import abundant_counts
from unbulk._spatial.adapter.tissue import libraries_of
from unbulk._spatial.graph import slide_rows
from unbulk._spatial.regions import tumour_spots
from unbulk._spatial.scale import find_grid, micrometres_per_unit, st_array_scale

if TYPE_CHECKING:
    from anndata import AnnData
    from scipy import sparse

    from unbulk._core.decomposition import Decomposition
    from unbulk._spatial.adapter.tissue import Tissue

MICROMETRES = "µm"
_ST_COLUMNS, _ST_SIDE = ["array_x", "array_y"], 35
_SAME_SPACING = 1.1


def distance_scale(adata: AnnData, tissue: Tissue, given: float | Mapping[str, float] | None) -> tuple[np.ndarray, str]:
    """Return the factor that takes each slide's distances to one unit, and that unit's name."""
    if tissue.coordinates is None:
        return np.ones(len(tissue.labels)), "links"
    if given is not None:
        by_name = {str(name): value for name, value in given.items()} if isinstance(given, Mapping) else None
        factors = np.array([given if by_name is None else by_name.get(name, np.nan) for name in tissue.labels], float)
        if (bad := ~(np.isfinite(factors) & (factors > 0))).any():
            raise ValueError(f"`microns_per_unit` needs a positive number for {preview(np.array(tissue.labels)[bad])}.")
        return factors, MICROMETRES
    places = adata.obs.reindex(columns=_ST_COLUMNS).select_dtypes("number")
    on_st_array = places.shape[1] == 2 and bool((places <= _ST_SIDE).all(axis=None))
    grids, factors = [], np.empty(len(tissue.labels))
    for slide, (rows, library) in enumerate(
        zip(slide_rows(tissue.slides), libraries_of(adata, tissue.labels), strict=True)
    ):
        grids.append(find_grid(tissue.coordinates[rows]))
        factors[slide] = micrometres_per_unit(grids[-1], library.get("scalefactors", {}))
        if on_st_array and np.isnan(factors[slide]):
            factors[slide] = st_array_scale(places.to_numpy(float)[rows], tissue.coordinates[rows])
    if np.isfinite(factors).all():
        return factors, MICROMETRES
    logger.info("Neither scale factors nor the grid give the size of a unit. `microns_per_unit=` gives micrometres.")
    spacings = np.array([grid.spacing for grid in grids])
    if all(grid.n_nearest for grid in grids) and spacings.max() > _SAME_SPACING * spacings.min():
        return 1 / spacings, "spot spacings"
    return np.ones(len(grids)), ""


def find_tumour(
    fit: Decomposition, part: str, slides: np.ndarray, graph: sparse.csr_matrix
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the tumour's spots by the default rule, and return each slide's threshold."""
    try:
        counts = abundant_counts(fit)
    except ValueError:
        warn("The counts that were fitted are gone, so the regions go by the shares alone.")
        counts = None
    share, inside = fit.fractions[part].to_numpy(), np.zeros(len(slides), bool)
    thresholds = np.full(slides.max() + 1, np.nan)
    for rows in slide_rows(slides):
        if len(rows := rows[np.isfinite(share[rows])]):
            inside[rows], thresholds[slides[rows[0]]] = tumour_spots(
                share[rows], None if counts is None else counts[rows], graph[rows][:, rows]
            )
    return inside, thresholds
