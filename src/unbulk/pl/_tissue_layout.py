"""Lay slides out on one pair of axes, and draw their spots and images."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, AffineDeltaTransform

from unbulk._spatial.adapter.maps import LIBRARY
from unbulk._spatial.adapter.tissue import COORDINATES
from unbulk.pl._style import literal

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from anndata import AnnData
    from matplotlib.axes import Axes

SHAPES = {
    "circle": Path.unit_circle(),
    "square": Path.unit_regular_polygon(4).transformed(Affine2D().rotate_deg(45).scale(np.sqrt(2))),
    "hex": Path.unit_regular_polygon(6).transformed(Affine2D().scale(2 / np.sqrt(3))),
}
_GAP = 1.18  # a slide's cell of the grid, over the largest slide

type Extent = tuple[float, float, float, float]


@dataclass
class Layout:
    """Where everything goes, in the axes' units."""

    rows: np.ndarray  # of the spots that are drawn
    points: np.ndarray
    diameter: float
    images: list[tuple[np.ndarray, Extent]] = field(default_factory=list)
    captions: dict[str, tuple[float, float]] = field(default_factory=dict)

    @property
    def corners(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest coordinates in view."""
        return self.points.min(axis=0) - self.diameter, self.points.max(axis=0) + self.diameter

    def draw(self, ax: Axes, shape: str, size: float, img_alpha: float | None) -> PathCollection:
        """Draw the images and the spots, which are still to be coloured."""
        for image, extent in self.images:
            ax.imshow(image, extent=extent, cmap="gray", alpha=img_alpha)
        path = SHAPES[shape].transformed(Affine2D().scale(size * self.diameter / 2))
        spots = PathCollection([path], offsets=self.points, offset_transform=ax.transData, linewidths=0)
        spots.set_transform(AffineDeltaTransform(ax.transData))  # type: ignore[arg-type]
        ax.add_collection(spots, autolim=False)
        low, high = self.corners
        ax.set(
            xlim=(low[0], high[0]),
            ylim=(high[1], low[1] - 0.05 * (high[1] - low[1]) * bool(self.captions)),
            aspect="equal",
        )
        for name, (x, y) in self.captions.items():
            ax.text(x, y, literal(name), ha="center", va="bottom", fontsize="small")
        return spots


def lay_out(spots: AnnData, slides: Sequence[str], crop: Extent | None, *, image: bool) -> Layout:
    """Put one slide in its image's pixels, or several on a grid with one size of spot."""
    coordinates = spots.obsm[COORDINATES]
    shown = np.isfinite(coordinates).all(axis=1)
    if crop is not None:
        shown &= ((coordinates >= crop[:2]) & (coordinates <= crop[2:])).all(axis=1)
    members = {name: np.flatnonzero(shown & (spots.obs[LIBRARY] == name).to_numpy()) for name in slides}
    each = {
        name: _slide(rows, coordinates, spots.uns[COORDINATES][name], image)
        for name, rows in members.items()
        if len(rows)
    }
    if not each:
        raise ValueError(
            "No spot is left to draw. `crop_coord` is (left, top, right, bottom), in the spots' coordinates."
        )
    if len(each) == 1:
        return next(iter(each.values()))
    cell = _GAP * np.max([np.subtract(*slide.corners[::-1]) / slide.diameter for slide in each.values()], axis=0)
    n_columns, points, images, captions = int(np.ceil(np.sqrt(len(each)))), [], [], {}
    for index, (name, slide) in enumerate(each.items()):
        corner = cell * divmod(index, n_columns)[::-1]
        move = Affine2D().translate(*-slide.corners[0]).scale(1 / slide.diameter).translate(*corner).transform
        points.append(move(slide.points))
        images += [(pixels, tuple(move(np.reshape(extent, (2, 2)).T).T.ravel())) for pixels, extent in slide.images]
        captions[name] = move(np.mean(slide.corners, axis=0))[0], corner[1]
    return Layout(np.concatenate([slide.rows for slide in each.values()]), np.vstack(points), 1.0, images, captions)


def _slide(rows: np.ndarray, coordinates: np.ndarray, library: Mapping[str, Any], image: bool) -> Layout:
    resolution = next((name for name in ("hires", "lowres") if image and name in library.get("images", ())), None)
    scale = library["scalefactors"][f"tissue_{resolution}_scalef"] if resolution else 1.0
    slide = Layout(rows, scale * coordinates[rows], scale * library["scalefactors"]["spot_diameter_fullres"])
    if resolution:
        low, high = slide.corners
        (left, top), (right, bottom) = low.clip(0).astype(int), np.ceil(high).clip(0).astype(int) + 1
        if (pixels := np.asarray(library["images"][resolution])[top:bottom, left:right]).size:
            slide.images.append(
                (pixels, (left - 0.5, left + pixels.shape[1] - 0.5, top + len(pixels) - 0.5, top - 0.5))
            )
    return slide
