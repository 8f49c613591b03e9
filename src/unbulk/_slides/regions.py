"""Turn marked regions into one image of labels."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from unbulk._core.inputs import preview

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from unbulk._io.qupath import Outline

_OVERHANG = 0.05  # of the image's size, by which a hand-drawn outline may pass its edge


class Regions(NamedTuple):
    """Each pixel's region, from 1, or 0 for none; and each region's compartment."""

    labels: np.ndarray
    compartments: list[str]


def from_outlines(outlines: Sequence[Outline], shape: tuple[int, ...], downsample: float) -> Regions:
    """Fill the outlines. Where they overlap the smaller wins, so a nest of cancer is cut out of the stroma round it."""
    size, pieces = np.array(shape[::-1]), []
    for outline in outlines:
        rings = [ring / downsample for ring in outline.rings]
        points = np.vstack(rings)
        if (points.min(axis=0) < -_OVERHANG * size).any() or (points.max(axis=0) > (1 + _OVERHANG) * size).any():
            raise ValueError(
                "A region reaches to x = {:.0f}, y = {:.0f}, ".format(*points.max(axis=0))
                + f"but the image is {shape[1]} x {shape[0]} pixels. If it was exported smaller than the slide, pass "
                "`downsample=`. If it is a crop, export the regions from the crop."
            )
        pieces.append(_fill(rings, size))
    labels = np.zeros(shape, np.int32)
    for index in np.argsort([-np.count_nonzero(inside) for _, inside in pieces], kind="stable"):
        box, inside = pieces[index]
        labels[box][inside] = index + 1
    return Regions(labels, [outline.compartment for outline in outlines])


def from_masks(masks: Mapping[str, np.ndarray], shape: tuple[int, ...]) -> Regions:
    """Join the compartments' masks; here too the smaller wins."""
    inside = [_fitting(mask, shape) != 0 for mask in masks.values()]
    labels = np.zeros(shape, np.int32)
    for index in np.argsort([-np.count_nonzero(mask) for mask in inside], kind="stable"):
        labels[inside[index]] = index + 1
    return Regions(labels, list(map(str, masks)))


def from_labels(mask: np.ndarray, names: Mapping[int, str] | None, shape: tuple[int, ...]) -> Regions:
    """Take the named values of an image of labels."""
    mask = _fitting(mask, shape)
    if not names:
        raise ValueError(
            f"Name the mask's values ({preview(np.unique(mask), 6)}), as in `labels={{1: 'Tumor', 2: 'Stroma'}}`."
        )
    labels = np.zeros(shape, np.int32)
    for index, value in enumerate(names):
        labels[mask == value] = index + 1
    return Regions(labels, list(map(str, names.values())))


def _fitting(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if np.shape(mask) != shape:
        raise ValueError(
            f"The mask must have one value for each pixel, so the shape {shape}, but has {np.shape(mask)}."
        )
    return np.asarray(mask)


def _fill(rings: Sequence[np.ndarray], size: np.ndarray) -> tuple[tuple[slice, slice], np.ndarray]:
    """Return a box, and its pixels whose centres lie inside an odd number of rings.

    This scan-line fill is linear; scikit-image's tests every pixel against every vertex, of which there are thousands.
    """
    starts = np.vstack(rings) - 0.5
    ends = np.vstack([np.roll(ring, -1, axis=0) for ring in rings]) - 0.5
    (left, top), (right, bottom) = np.clip(np.ceil([starts.min(axis=0), starts.max(axis=0)]), 0, size).astype(int)
    first, last = np.clip(np.ceil(np.sort([starts[:, 1], ends[:, 1]], axis=0)), top, bottom).astype(int)
    edges = np.repeat(np.arange(len(starts)), last - first)
    rows = first[edges] + np.arange(len(edges)) - np.searchsorted(edges, edges)
    (x0, y0), (x1, y1) = starts[edges].T, ends[edges].T
    columns = np.clip(np.ceil(x0 + (rows - y0) * (x1 - x0) / (y1 - y0)), left, right).astype(int)
    crossings = np.zeros((bottom - top, right - left + 1), bool)
    np.logical_xor.at(crossings, (rows - top, columns - left), True)
    return (slice(top, bottom), slice(left, right)), np.logical_xor.accumulate(crossings, axis=1)[:, :-1]
