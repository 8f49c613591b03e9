"""False discovery rates."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.stats import false_discovery_control

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def adjust(pvalues: ArrayLike) -> np.ndarray:
    """Benjamini-Hochberg over all values, in their shape. NaN stays NaN and does not count as a test."""
    pvalues = np.asarray(pvalues, np.float64)
    adjusted, tested = np.full(pvalues.shape, np.nan), ~np.isnan(pvalues)
    if tested.any():
        adjusted[tested] = false_discovery_control(pvalues[tested].clip(0, 1))
    return adjusted
