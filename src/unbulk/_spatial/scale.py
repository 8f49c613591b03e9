"""Find how many micrometres one unit of a slide's coordinates is."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

if TYPE_CHECKING:
    from collections.abc import Mapping

# In micrometres. The Spatial Transcriptomics array came before Visium.
_VISIUM_PITCH, _VISIUM_DIAMETER, _ST_PITCH = 100.0, 55.0, 200.0
_VISIUM_DIAMETERS = (0.5, 0.7)  # over the pitch: Space Ranger draws spots up to 65 micrometres wide
_EQUALLY_FAR = 1.15  # the farthest of a spot's nearest neighbours on a grid, over the nearest


class Grid(NamedTuple):
    """How a slide's spots lie."""

    spacing: float
    n_nearest: int  # 6 on a hexagonal grid, 4 on a square one, and 0 for scattered points


def find_grid(coordinates: np.ndarray) -> Grid:
    """Measure the usual distance between neighbours, and tell the kind of grid."""
    points = np.unique(coordinates[np.isfinite(coordinates).all(axis=1)], axis=0)
    if len(points) < 2:
        return Grid(1.0, 0)
    distances = KDTree(points).query(points, 7)[0][:, 1:]
    # Spots at the tissue's border lack neighbours, so a quarter of the spots are enough.
    is_even = np.mean(distances < _EQUALLY_FAR * distances[:, :1], axis=0) > 0.25
    n_nearest = 6 if is_even[5] else 4 if is_even[3] else 0
    return Grid(float(np.median(distances[:, : 3 if n_nearest else 1])), n_nearest)


def st_array_scale(places: np.ndarray, coordinates: np.ndarray) -> float:
    """Go by the spots' columns and rows on a Spatial Transcriptomics array, whose printing is too uneven for a grid."""
    known = np.isfinite(coordinates).all(axis=1)
    steps, _, rank, _ = np.linalg.lstsq(np.column_stack([places, np.ones(len(places))])[known], coordinates[known, :2])
    return float(_ST_PITCH / np.sqrt(abs(np.linalg.det(steps[:2])))) if rank == 3 else np.nan


def micrometres_per_unit(grid: Grid, scale_factors: Mapping[str, Any]) -> float:
    """Go by Space Ranger's scale factors or Visium's hexagonal grid; NaN if neither tells."""
    if "microns_per_pixel" in scale_factors:
        return float(scale_factors["microns_per_pixel"])
    diameter = float(scale_factors.get("spot_diameter_fullres", np.nan))
    is_unusual = diameter < _VISIUM_DIAMETERS[0] * grid.spacing or diameter > _VISIUM_DIAMETERS[1] * grid.spacing
    return _VISIUM_PITCH / grid.spacing if grid.n_nearest == 6 and not is_unusual else _VISIUM_DIAMETER / diameter
