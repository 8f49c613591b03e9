"""Score gene sets in shallow profiles, such as spots.

Most of a spot's genes tie at zero, so any score of ranks measures how many were detected. This score is linear in the
counts instead, and its expectation does not depend on the depth.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from unbulk._core.indicator import indicator

if TYPE_CHECKING:
    from unbulk._core.blocks import Arrays, Block

_HALF_WEIGHT = 5e-5  # the share of the reads under which a gene's few counts, and not its fold change, set its weight
_MOST_BINS, _LEAST_BIN = 25, 100  # of genes that are expressed alike


def excess_weights(totals: np.ndarray, members: sparse.csr_array) -> np.ndarray:
    """Return genes x sets weights, which take a profile's shares of reads to each set's relative excess.

    That is the set's level over its level in `totals`, less the same ratio for genes that are expressed alike. A set
    without counts has NaN weights.
    """
    mean = totals / max(totals.sum(), 1e-300)
    seen = np.flatnonzero(mean > 0)
    n_bins, bins = int(np.clip(len(seen) // _LEAST_BIN, 1, _MOST_BINS)), np.full(len(mean), -1)
    bins[seen[np.argsort(mean[seen], kind="stable")]] = np.arange(len(seen)) * n_bins // max(len(seen), 1)
    weights, in_bin = 1 / (mean + _HALF_WEIGHT), indicator(bins, n_bins)
    expected = sparse.csr_matrix(members.multiply(weights * mean)) @ in_bin.T  # sets x bins
    controls = in_bin.T @ (expected.toarray() / np.maximum(in_bin @ (weights * mean), 1e-300)).T
    sizes = np.asarray(expected.sum(axis=1)).ravel()
    return weights[:, None] * (members.T.toarray() - controls) / np.where(sizes > 0, sizes, np.nan)


def gene_totals(block: Block) -> Arrays:
    """Add up a block's rows."""
    return (np.ones(block.shape[0]) @ block,)


def excess(weights: np.ndarray, prior: float, block: Block) -> Arrays:
    """Score a block of counts, with `prior` more of the mean profile in each row. A row without any is NaN."""
    depth = block @ np.ones((block.shape[1], 1))
    return (block @ weights / np.where(depth > 0, depth + prior, np.nan),)
