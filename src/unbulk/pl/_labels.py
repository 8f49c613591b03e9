"""Name points in a scatter plot, each label near its point and clear of the others."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from unbulk.pl._style import literal

if TYPE_CHECKING:
    from collections.abc import Iterable

    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

# Lengths are in points, and places are complex numbers.
_OFFSETS = np.outer([5, 9, 14, 20, 28, 38, 50, 65, 85, 110, 140], np.exp(2j * np.pi * np.arange(24) / 24)).ravel()
_PAD = 1.2 + 0.8j
_COVERED, _CROSSED = 3000, 300  # what a fault costs, as a length of line
_PASSES, _MOST_PLACINGS = 3, 200


def label_points(ax: Axes, names: Iterable[object], x: ArrayLike, y: ArrayLike) -> None:
    """Write each name at the end of a short line from its point. Call it last: it needs the final layout."""
    spots = np.column_stack([x, y]).astype(float)
    if not len(spots):
        return
    ax.figure.canvas.figure.draw_without_rendering()
    scale = 72 / ax.figure.dpi
    points, frame = (scale * xy @ [1, 1j] for xy in (ax.transData.transform(spots), ax.bbox.get_points()))
    texts = [ax.text(0, 0, literal(name), fontsize="x-small") for name in names]
    halves = np.array([scale * complex(*text.get_window_extent().size) / 2 + _PAD for text in texts])
    for text, spot, offset in zip(texts, spots, _place(points, halves, frame), strict=True):
        text.remove()
        side = _side(offset)
        ax.annotate(
            text.get_text(),
            tuple(spot),
            (offset.real, offset.imag),
            textcoords="offset points",
            ha=("right", "center", "left")[int(side.real) + 1],
            va=("top", "center", "bottom")[int(side.imag) + 1],
            fontsize="x-small",
            in_layout=False,
            bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5},  # to be read over a cloud of dots
            arrowprops={
                "arrowstyle": "-",
                "color": "0.35",
                "linewidth": 0.4,
                "relpos": ((1 - side.real) / 2, (1 - side.imag) / 2),
                "patchA": None,
                "shrinkA": 0.5,
            },
        )


def _place(points: np.ndarray, halves: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Find the labels' offsets. While any label is in another's way, start again, in a new order and further out."""
    rng, attempts = np.random.default_rng(0), []
    for attempt in range(max(_MOST_PLACINGS // len(points), 1)):
        attempts.append(_place_in_order(points, halves, frame, rng.permutation(len(points)), 10 * attempt))
        if attempts[-1][0].max() < _CROSSED:
            break
    return min(attempts, key=lambda tried: tried[0].sum())[1]


def _place_in_order(
    points: np.ndarray, halves: np.ndarray, frame: np.ndarray, order: np.ndarray, reach: float
) -> tuple[np.ndarray, np.ndarray]:
    """Put each label in turn about `reach` away, then draw it in as far as the others allow. Return costs, offsets."""
    costs = np.zeros(len(points))
    offsets, centres = np.zeros_like(points), points.copy()
    is_placed, sides = np.zeros(len(points), bool), _side(_OFFSETS)
    for step, index in enumerate(np.tile(order, _PASSES)):
        is_placed[index] = False
        point, half = points[index], halves[index]
        ends = (point + _OFFSETS)[:, None]
        own = ends + (sides.real * (half - _PAD).real + 1j * sides.imag * (half - _PAD).imag)[:, None]
        starts, tips = points[is_placed], (points + offsets)[is_placed]
        covered = (
            _within(own - centres[is_placed], half + halves[is_placed]).sum(axis=1)
            + _within(own - points, half + 1 + 1j).sum(axis=1)
            + ~_within(own[:, 0] - frame.mean(), (frame[1] - frame[0]) / 2 - half)
        )
        crossed = (
            _cross(point, ends, starts, tips)
            + _through(point, ends, centres[is_placed], halves[is_placed])
            + _through(starts, tips, own, half)
        ).sum(axis=1)
        cost = np.abs(np.abs(_OFFSETS) - reach * (step < len(order))) + _COVERED * covered + _CROSSED * crossed
        best, costs[index] = cost.argmin(), cost.min()
        offsets[index], centres[index], is_placed[index] = _OFFSETS[best], own[best, 0], True
    return costs, offsets


def _side(offset: np.ndarray) -> np.ndarray:
    """Say where a label lies from the end of its line: -1, 0 or 1 in each direction."""
    direction = offset / np.abs(offset)
    return np.round(2.5 * direction.real).clip(-1, 1) + 1j * np.round(0.7 * direction.imag)


def _within(gap: np.ndarray, half: np.ndarray) -> np.ndarray:
    return (np.abs(gap.real) < half.real) & (np.abs(gap.imag) < half.imag)


def _cross(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> np.ndarray:
    """Tell whether the line from a to b crosses that from c to d."""
    first, second = np.conj(b - a), np.conj(d - c)
    return ((first * (c - a)).imag * (first * (d - a)).imag < 0) & (
        (second * (a - c)).imag * (second * (b - c)).imag < 0
    )


def _through(a: np.ndarray, b: np.ndarray, centre: np.ndarray, half: np.ndarray) -> np.ndarray:
    """Tell whether a line passes through a box, as it then cuts one of its diagonals."""
    return _cross(a, b, centre - half, centre + half) | _cross(a, b, centre - np.conj(half), centre + np.conj(half))
