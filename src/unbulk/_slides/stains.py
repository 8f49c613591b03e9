"""The amount of each stain in each pixel, by the colour deconvolution of Ruifrok and Johnston (2001)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from unbulk._core.inputs import preview
from unbulk._io.columns import plain_name

if TYPE_CHECKING:
    from collections.abc import Sequence

type Chromogen = str | Sequence[float]

_LEAST_VOLUME = 0.02  # spanned by the stains' unit vectors; nearer to a plane, separating them mostly amplifies noise


def unmixing(chromogens: Sequence[Chromogen], counterstain: Chromogen) -> np.ndarray:
    """Return chromogens x RGB: the weights that turn a pixel's optical densities into each one's amount."""
    vectors = [_vector(stain) for stain in (*chromogens, counterstain)]
    if len(vectors) > 3:
        raise ValueError("Red, green and blue can tell apart only two chromogens and the counterstain.")
    if len(vectors) == 2:
        other = np.cross(vectors[0], vectors[1])
        vectors.append(other / max(np.linalg.norm(other), _LEAST_VOLUME))
    if abs(np.linalg.det(vectors)) < _LEAST_VOLUME:
        raise ValueError("These stains and the counterstain are too alike in colour to be told apart.")
    return np.linalg.inv(vectors).T[: len(chromogens)]


def stain_amount(image: np.ndarray, weights: np.ndarray, white: np.ndarray) -> np.ndarray:
    """Return one stain's optical density, in base 10. Noise may take it below zero, which keeps means unbiased."""
    amount = np.zeros(image.shape[:2], np.float32)
    for channel, (weight, full) in enumerate(zip(weights.tolist(), white.tolist(), strict=True)):
        light = np.maximum(image[..., channel], full / 255, dtype=np.float32)
        amount -= weight * np.log10(light / full)
    return amount


def _vector(stain: Chromogen) -> np.ndarray:
    from skimage import color

    known = {
        "DAB": color.rgb_from_hdx[1],
        "AEC": color.rgb_from_hax[1],
        "Fast Red": color.rgb_from_rbd[0],
        "Fast Blue": color.rgb_from_rbd[1],
        "hematoxylin": color.rgb_from_hdx[0],
        "methyl green": color.rgb_from_gdx[0],
    }
    if isinstance(stain, str):
        found = {plain_name(name): vector for name, vector in known.items()}.get(
            plain_name(stain).replace("haem", "hem")
        )
    else:
        found = np.asarray(stain, float)
    if found is None or found.shape != (3,) or not (found.min() >= 0 < found.max()):
        raise ValueError(
            f"Unknown stain {stain!r}. Use one of {preview(known)}, its optical densities in red, green and blue, or "
            "the number of a fluorescence channel."
        )
    return found / np.linalg.norm(found)
