"""The single-sample GSEA score (Barbie et al. 2009), in closed form."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy import sparse

from unbulk._stats.ranks import row_ranks, unsort


def membership(sets: Sequence[np.ndarray], n_genes: int) -> sparse.csr_array:
    """Turn each set's gene positions into a sets x genes indicator; a repeated position counts once."""
    members = [np.unique(positions) for positions in sets]
    starts = np.cumsum([0, *map(len, members)])
    return sparse.csr_array((np.ones(starts[-1]), np.concatenate(members).astype(int), starts), (len(sets), n_genes))


def ssgsea(
    values: np.ndarray,
    members: sparse.csr_array,
    *,
    exponent: float = 0.25,
    ties: Literal["average", "order"] = "average",
) -> np.ndarray:
    """Score each set in each sample: samples x genes in, samples x sets out.

    The score is the running difference between the weighted ECDF of a set's genes and the ECDF of the others, summed
    over the whole ranking. With ``ties="order"``, as in ESTIMATE, the first of tied genes comes first; with
    ``"average"`` the order of the genes does not matter. An empty or full set, or a sample with a NaN, scores NaN.
    """
    n_genes = values.shape[1]
    ranks = heights = row_ranks(values)
    if ties == "order":
        heights = unsort(np.arange(n_genes, 0.0, -1), np.argsort(-ranks, axis=1, kind="stable"))
    weights = ranks**exponent
    with np.errstate(divide="ignore", invalid="ignore"):
        inside = (members @ (weights * heights).T) / (members @ weights.T)
        outside = (n_genes * (n_genes + 1) / 2 - members @ heights.T) / (n_genes - members.sum(axis=1))[:, None]
    return np.where(np.isnan(values).any(axis=1)[:, None], np.nan, (inside - outside).T)
