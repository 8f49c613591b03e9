"""Add items up by group."""

import numpy as np
from scipy import sparse


def indicator(codes: np.ndarray, n_groups: int) -> sparse.csr_matrix:
    """Build the groups x items matrix that adds items up by code; a code of -1 is left out."""
    items = np.flatnonzero(codes >= 0)
    return sparse.csr_matrix((np.ones(len(items)), (codes[items], items)), shape=(n_groups, len(codes)))


def first_members(codes: np.ndarray) -> np.ndarray:
    """Return the first item of each group that has any, in the groups' order; a code of -1 is left out."""
    items = np.flatnonzero(codes >= 0)
    return items[np.unique(codes[items], return_index=True)[1]]
