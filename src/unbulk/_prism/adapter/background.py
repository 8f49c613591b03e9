"""Take the background that GeoMx's negative probes measure out of a fit, and put it back into the layers."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from unbulk._core.blocks import dense, is_sparse, take_rows
from unbulk._core.log import logger
from unbulk._io.probes import negative_probes, probe_pools
from unbulk._prism.gene_filter import are_usable

if TYPE_CHECKING:
    import pandas as pd

    from unbulk._core.blocks import Matrix
    from unbulk._prism.problem import Problem

NEAR_BACKGROUND = "near the background"
_LEAST_SIGNAL = 2.0  # a fitted gene's counts over its background, in all regions together


def without_background(problem: Problem, var: pd.DataFrame) -> Problem:
    """Subtract from each count the region's mean negative probe: that of the gene's own pool, where that is known."""
    negative, pools = negative_probes(var), probe_pools(var)
    if not negative.any():
        return problem
    counts = dense(take_rows(problem.matrix, slice(None)), np.float32)  # a study has a few thousand regions at most
    background = np.empty_like(counts)
    for pool in np.unique(pools):
        own = negative & (pools == pool)
        background[:, pools == pool] = counts[:, own if own.any() else negative].mean(axis=1, keepdims=True)
    totals, floors = problem.shared(np.stack([counts.sum(axis=0), background.sum(axis=0)]))
    is_faint = (totals < _LEAST_SIGNAL * floors) & are_usable(problem.gene_status) & ~problem.kept
    if is_faint.sum() == are_usable(problem.gene_status).sum():
        raise ValueError("No gene has twice the counts of the negative probes. Pass raw or Q3-normalised counts.")
    logger.info(
        "Subtracted the background of %d negative probes; %d genes are near it.", negative.sum(), is_faint.sum()
    )
    background = np.minimum(background, counts)
    signal = counts - background
    return replace(
        problem,
        matrix=sparse.csr_matrix(signal) if is_sparse(problem.matrix) else signal,
        background=background,
        gene_status=np.where(is_faint, NEAR_BACKGROUND, problem.gene_status),
    )


def with_background(layer: Matrix, shares: np.ndarray, problem: Problem) -> Matrix:
    """Give a type its share of the background, so that the layers sum to the input."""
    if problem.background is None:
        return layer
    added = (shares[:, None] * problem.background).astype(np.float32)
    return layer + (sparse.csr_matrix(added) if is_sparse(layer) else added)


def background_share(problem: Problem) -> dict[str, np.ndarray]:
    """Return the column of obs that says how much of each region's counts is background, if any was measured."""
    if problem.background is None:
        return {}
    removed = problem.background.sum(axis=1)
    return {"background": removed / np.maximum(removed + np.asarray(problem.matrix.sum(axis=1)).ravel(), 1e-30)}
