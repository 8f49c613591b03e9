"""ESTIMATE (Yoshihara et al. 2013): purity from the enrichment of stromal and immune genes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from unbulk._stats.ssgsea import membership, ssgsea

if TYPE_CHECKING:
    from collections.abc import Iterable

_PHASE, _FREQUENCY = 0.6049872018, 0.0001467884
PUREST_SCORE = -_PHASE / _FREQUENCY  # below it, the published curve turns down again


def estimate_scores(values: np.ndarray, signatures: Iterable[np.ndarray]) -> np.ndarray:
    """Return the summed score of the signatures, which are masks over the common genes, sorted by symbol."""
    members = membership([np.flatnonzero(signature) for signature in signatures], values.shape[1])
    return ssgsea(values, members, ties="order").sum(axis=1)


def estimate_purity(scores: np.ndarray) -> np.ndarray:
    """Turn scores into purities by the published curve; NaN where it goes below 0."""
    angle = _PHASE + _FREQUENCY * np.maximum(scores, PUREST_SCORE)
    return np.where(angle <= np.pi / 2, np.cos(angle), np.nan)
