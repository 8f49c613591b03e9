"""Shares of cells and shares of RNA."""

import numpy as np


def rna_share(purity: np.ndarray, ratio: float | np.ndarray) -> np.ndarray:
    """Turn a share of cells into a share of RNA; `ratio` is the RNA of such a cell over that of any other."""
    return ratio * purity / (1 + (ratio - 1) * purity)
