"""Recognise patterns that follow a section's rim, where tissue is permeabilised and RNA escapes differently."""

from __future__ import annotations

import numpy as np
from scipy.spatial import ConvexHull, KDTree

from unbulk._programs import constants as c
from unbulk._spatial.graph import slide_rows


def depths(coordinates: np.ndarray, slides: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return two columns: each spot's distance to the nearest with little of the part, and to its section's rim."""
    result, in_part = np.zeros((len(slides), 2)), shares >= np.nanquantile(shares, 0.9) / 2
    for rows in slide_rows(slides):
        points = coordinates[rows, :2]
        if np.linalg.matrix_rank(points - points[0]) < 2:
            continue
        if not in_part[rows].all():
            result[rows, 0] = KDTree(points[~in_part[rows]]).query(points)[0]
        sides = ConvexHull(points).equations
        result[rows, 1] = -(points @ sides[:, :2].T + sides[:, 2]).max(axis=1)
    return result


def follow_rim(depths: np.ndarray, slides: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Tell the scores that the rim explains beyond the part's own border, which spares those of a tumour's core."""
    gain = np.zeros(scores.shape[1])
    for rows in slide_rows(slides):
        if len(rows) >= c.FEWEST_ROWS:
            design, own = np.column_stack([np.ones(len(rows)), depths[rows]]), scores[rows]
            without, full = (own - terms @ np.linalg.lstsq(terms, own)[0] for terms in (design[:, :2], design))
            gain += (without**2 - full**2).sum(axis=0)
    return gain > c.RIM_VARIANCE * (scores**2).sum(axis=0)
