"""Choose and weigh the genes that shares are fitted on."""

from __future__ import annotations

import numpy as np

from unbulk._prism.adaptive import constants as c


def gene_weights(mean: np.ndarray, candidates: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Give each type's markers the same weight in all, and 0 to the genes that are left out.

    The errors of weakly contrasting genes are correlated, so that thousands of them would outvote the true markers.
    """
    level = mean.max(axis=0)
    if candidates.sum() < len(mean):
        raise ValueError(
            f"The bulk has reads for only {candidates.sum()} of the genes that can be fitted, too few for "
            f"{len(mean)} cell types. Check that the matrix holds expression, and pass more genes."
        )
    logs, size = np.log(mean + c.LOG_FLOOR), candidates * level**c.LEVEL_EXPONENT
    runner_up = np.sort(logs, axis=0)[max(len(mean) - 2, 0)]
    contrast = np.clip(logs - runner_up, 0, c.LARGEST_MOVE) + c.LINEAGE_WEIGHT * np.maximum(logs - logs.mean(axis=0), 0)
    markers = (contrast + c.TRACE) * size
    weight = (markers / markers.sum(axis=1, keepdims=True)).sum(axis=0)
    best = np.argsort(-weight * level**c.LEVEL_EXPONENT, kind="stable")[: min(c.N_GENES, candidates.sum())]
    chosen = np.isin(np.arange(len(weight)), best)
    return np.where(kept, np.maximum(weight, np.median(weight[best])), weight * chosen)
