"""The arms of the human autosomes, on GRCh38."""

import numpy as np
import pandas as pd

# The boundary between the p and q cytobands, in megabases.
_CENTROMERES = (
    *(123.4, 93.9, 90.9, 50.0, 48.8, 59.8, 60.1, 45.2, 43.0, 39.8, 53.4),
    *(35.5, 17.7, 17.2, 19.0, 36.8, 25.1, 18.5, 26.2, 28.1, 12.0, 15.0),
)
_ACROCENTRIC = (13, 14, 15, 21, 22)  # their short arms hold almost no genes
ARMS = pd.Index([f"{n}{arm}" for n in range(1, 23) for arm in "pq" if arm == "q" or n not in _ACROCENTRIC])


def arms_of(chromosome: pd.Series, position: pd.Series) -> np.ndarray:
    """Return each gene's place in `ARMS`, or -1."""
    centromere = chromosome.map({str(n): 1e6 * at for n, at in enumerate(_CENTROMERES, 1)}).astype(float)
    names = chromosome.astype(str) + np.where(position < centromere, "p", "q")
    return np.where(position.notna(), ARMS.get_indexer(names), -1)


def run_sums(values: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """Add up the last axis within each run of equal numbers in `runs`."""
    return np.add.reduceat(values, np.flatnonzero(np.diff(runs, prepend=-1)), axis=-1)
