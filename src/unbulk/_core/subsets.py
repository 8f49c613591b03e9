"""Thin out a long list without a random draw."""

import numpy as np


def spread_subset(n_items: int, most: int) -> np.ndarray:
    """Pick up to `most` increasing positions, evenly but out of step with any grid: a golden-ratio sequence."""
    return np.sort(np.argsort(np.arange(n_items) * (np.sqrt(5) - 1) / 2 % 1)[:most])
