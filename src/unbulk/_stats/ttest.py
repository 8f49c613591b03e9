"""P-values and confidence intervals from Student's t distribution."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def two_sided(t: ArrayLike, df: ArrayLike) -> np.ndarray:
    """Return the two-sided p-values of t statistics."""
    return 2 * special.stdtr(df, -np.abs(t))


def critical_value(level: float, df: ArrayLike) -> np.ndarray:
    """Return the half-width of a confidence interval, in standard errors."""
    return special.stdtrit(df, (1 + level) / 2)
