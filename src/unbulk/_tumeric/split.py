"""Share each sample's expression between cancer and stroma."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from unbulk._core.blocks import dense, is_lazy, is_sparse, split_blocks, take_rows
from unbulk._core.blocks.genes import lazily_dense
from unbulk._core.jit import kernel

if TYPE_CHECKING:
    from collections.abc import Callable

    from unbulk._core.blocks import Arrays, Block, Matrix
    from unbulk._tumeric.plan import Plan


def sample_shares(plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    """Return each sample's RNA share by fold (NaN outside the fit), and its cohort: its group if that has a fit."""
    n_folds = max(len(cohort.shares) for cohort in plan.cohorts if cohort is not None)
    by_fold, cohorts = np.full((len(plan.scale), n_folds), np.nan), np.zeros(len(plan.scale), int)
    for index, cohort in enumerate(plan.cohorts):
        if cohort is not None:
            by_fold[cohort.rows], cohorts[cohort.rows] = cohort.shares.T, index
    return by_fold, cohorts


def split_samples(
    matrix: Matrix, plan: Plan, folds: np.ndarray, means: np.ndarray, variances: np.ndarray, n_jobs: int | None
) -> list[Matrix]:
    """Return the cancer and the stroma layer, given genes x cohorts x parts means and variances."""
    if is_sparse(matrix) and (plan.model.signed or plan.to_linear(np.zeros((1, 1))).any()):
        # In this unit a stored zero is not an absent gene, so its parts need room.
        matrix = lazily_dense(matrix) if is_lazy(matrix) else dense(take_rows(matrix, slice(None)))
    moments = np.concatenate([means[..., :2], variances[..., :2]], axis=-1)
    # A gene with too many gaps for a fit in one group is split by the whole cohort's.
    moments = np.ascontiguousarray(np.where(np.isnan(means[..., :1]), moments[:, :1], moments).transpose(1, 2, 0))
    split = partial(_split, plan.to_linear, folds, moments, plan.model.signed)
    return split_blocks(split, matrix, plan.scale, *sample_shares(plan), n_layers=2, n_jobs=n_jobs)[0]


def _split(
    to_linear: Callable[[Block], Block],
    folds: np.ndarray,
    moments: np.ndarray,
    signed: bool,
    block: Block,
    scale: np.ndarray,
    by_fold: np.ndarray,
    cohorts: np.ndarray,
) -> tuple[list[Block], Arrays]:
    values = to_linear(dense(block))
    cancer = cancer_contributions(values * scale[:, None], by_fold, folds, cohorts, moments, signed)
    cancer /= scale[:, None]
    cancer[np.isnan(by_fold[:, 0])] = np.nan
    stroma = values - cancer
    if not signed:
        np.maximum(stroma, 0, out=stroma)
    parts = [cancer.astype(np.float32), stroma.astype(np.float32)]
    if sparse.issparse(block):
        pattern = block.copy()
        pattern.sum_duplicates()
        stored = np.repeat(np.arange(len(values)), np.diff(pattern.indptr)), pattern.indices
        parts = [sparse.csr_matrix((part[stored], pattern.indices, pattern.indptr), block.shape) for part in parts]
    return parts, (np.zeros(1),)


@kernel
def cancer_contributions(
    values: np.ndarray, shares: np.ndarray, folds: np.ndarray, cohorts: np.ndarray, moments: np.ndarray, signed: bool
) -> np.ndarray:
    """Give the cancer cells their mean and their part of each residual, for samples x genes.

    `shares` is samples x folds, and `moments` is cohorts x (the two means, then the two variances) x genes.
    The residual is shared in proportion to the parts' variances. Unless values are signed, it is shared as between
    two gamma variables, which is the same for a small residual and keeps both parts positive for a large one.
    """
    result = np.empty(values.shape)
    for sample in range(len(values)):
        own, row, out = moments[cohorts[sample]], values[sample], result[sample]
        mean_c, mean_s, variance_c, variance_s = own[0], own[1], own[2], own[3]
        for gene in range(len(row)):
            out[gene] = shares[sample, folds[gene]]
        for gene in range(len(row)):
            x, y = out[gene], row[gene]
            cancer, stroma = x * mean_c[gene], (1 - x) * mean_s[gene]
            if signed:
                a, b = x**2 * variance_c[gene], (1 - x) ** 2 * variance_s[gene]
                out[gene] = cancer + (y - cancer - stroma) * (a / (a + b) if a + b > 0 else x)
            else:
                out[gene] = _gamma_part(y, x, cancer, stroma, variance_c[gene], variance_s[gene])
    return result


@kernel
def _gamma_part(y: float, x: float, cancer: float, stroma: float, variance_c: float, variance_s: float) -> float:
    """Solve c + s = y for c = cancer / (1 - t a) and s = stroma / (1 - t b), where a and b are the gamma scales."""
    # Both scales are multiplied by cancer x stroma, which leaves the solution as it is.
    a, b = x**2 * variance_c * stroma, (1 - x) ** 2 * variance_s * cancer
    linear = (a - b) * y - (a * stroma + b * cancer)
    root = np.sqrt(max(linear**2 + 4 * (a - b) * b * cancer * y, 0.0))
    part = 2 * b * cancer * y / (root - linear) if linear < 0 else (linear + root) / (2 * (a - b))
    by_means = y * cancer / (cancer + stroma) if cancer + stroma != 0 else y * x
    return min(max(part, 0.0), y) if a > 0 and b > 0 else by_means
