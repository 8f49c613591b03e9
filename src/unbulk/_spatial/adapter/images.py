"""Find the image under a SpatialData's spots, and describe it as ``uns["spatial"]`` would."""

from __future__ import annotations

from difflib import SequenceMatcher
from typing import TYPE_CHECKING, Any

import numpy as np

from unbulk._spatial.adapter.tissue import ANNOTATES, element_centres
from unbulk._spatial.scale import find_grid

if TYPE_CHECKING:
    from anndata import AnnData

_MOST_PIXELS = 2000  # along a side, as in Space Ranger's larger image
_AXES = ("x", "y")


def image_library(sdata: Any, table: AnnData, rows: np.ndarray) -> tuple[np.ndarray, dict[str, Any]] | None:
    """Return one slide's spots in its image's pixels, and its images and scale factors; None if it has no image."""
    from spatialdata.transformations import get_transformation

    keys = table.uns[ANNOTATES]
    region, *others = table.obs[keys["region_key"]].iloc[rows].unique()
    if others:
        return None
    element, found = sdata[region], []
    for system, placed in get_transformation(element, get_all=True).items():
        images = {
            name: image for name, image in sdata.images.items() if system in get_transformation(image, get_all=True)
        }
        centres = element_centres(element, system, table.obs[keys["instance_key"]].iloc[rows]) if images else None
        for name, image in images.items():
            to_pixels = get_transformation(image, system).inverse().to_affine_matrix(_AXES, _AXES)
            points, levels = centres @ to_pixels[:2, :2].T + to_pixels[:2, 2], _levels(image)
            covered = np.mean(((points >= 0) & (points <= levels[0].shape[:0:-1])).all(axis=1))
            zoom = np.sqrt(abs(np.linalg.det(to_pixels @ placed.to_affine_matrix(_AXES, _AXES))))
            # Slides may share a coordinate system, and then only the names tell which image is whose.
            likeness = SequenceMatcher(None, name, region).find_longest_match().size
            found += [((round(covered, 1), likeness, zoom), points, levels)] * bool(covered)
    if not found:
        return None
    (_, _, zoom), points, levels = max(found, key=lambda candidate: candidate[0])
    radii = element["radius"] if "radius" in getattr(element, "columns", ()) else None
    diameter = 0.95 * find_grid(points).spacing if radii is None else 2 * zoom * float(np.median(radii))
    pixels, scale = _thumbnail(levels)
    return points, {
        "images": {"hires": pixels},
        "scalefactors": {"tissue_hires_scalef": scale, "spot_diameter_fullres": diameter},
    }


def _levels(image: Any) -> list[Any]:
    """List an image's resolutions from the finest, each as channels x rows x columns."""
    levels = [level["image"] for level in image.children.values()] if hasattr(image, "children") else [image]
    return [level.max("z") if "z" in level.dims else level for level in levels]


def _thumbnail(levels: list[Any]) -> tuple[np.ndarray, float]:
    """Load the image at about `_MOST_PIXELS`, as RGB or grey, and return its scale."""
    level = next((level for level in reversed(levels) if max(level.shape) >= _MOST_PIXELS), levels[0])
    step = max(1, max(level.shape) // _MOST_PIXELS)
    pixels = np.moveaxis(np.asarray(level[:3, ::step, ::step]), 0, -1)
    if pixels.shape[2] < 3:
        pixels = pixels[:, :, :1].repeat(3, axis=2)
    if pixels.dtype != np.uint8:
        pixels = np.clip(pixels / max(pixels.max(), 1), 0, 1).astype(np.float32)
    return pixels, level.shape[2] / levels[0].shape[2] / step
