"""Divide a tissue into tumour core, edge and stroma."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import KDTree

from unbulk._spatial.graph import slide_rows

REGIONS = ("core", "edge", "stroma")


def find_regions(
    share: np.ndarray,
    graph: sparse.csr_matrix,
    coordinates: np.ndarray | None,
    slides: np.ndarray,
    *,
    threshold: float,
    width: int,
    min_size: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each spot's place in `REGIONS`, or -1 without a share, and its distance to the edge, negative inside."""
    rows = np.flatnonzero(np.isfinite(share))
    graph = graph[rows][:, rows]
    inside = tumour_mask(share[rows], graph, threshold=threshold, min_size=min_size)
    links = links_to_other_side(inside, graph)
    codes, distance = np.full(len(share), -1), np.full(len(share), np.nan)
    codes[rows] = np.where(links <= width, 1, np.where(inside, 0, 2))
    if coordinates is None:
        distance[rows] = np.where(np.isfinite(links), links - 0.5, np.nan)
    else:
        distance[rows] = edge_distance(inside, coordinates[rows], slides[rows])
    distance[rows[inside]] *= -1
    return codes, distance


def tumour_mask(share: np.ndarray, graph: sparse.csr_matrix, *, threshold: float, min_size: int) -> np.ndarray:
    """Mark the spots at or above the threshold. Specks of tumour, and then holes in it, join what surrounds them."""
    inside = share >= threshold
    for side in (True, False):
        rows = np.flatnonzero(inside == side)
        patch = connected_components(graph[rows][:, rows], directed=False)[1]
        touches = np.bincount(patch, (graph @ (inside != side))[rows]) > 0
        inside[rows[((np.bincount(patch) < min_size) & touches)[patch]]] = not side
    return inside


def links_to_other_side(inside: np.ndarray, graph: sparse.csr_matrix) -> np.ndarray:
    """Count the links from each spot to the nearest one across the boundary; infinite where there is no path."""
    at_boundary = np.flatnonzero(np.where(inside, graph @ ~inside, graph @ inside) > 0)
    if not len(at_boundary):
        return np.full(len(inside), np.inf)
    return 1 + dijkstra(graph, indices=at_boundary, unweighted=True, min_only=True)


def edge_distance(inside: np.ndarray, coordinates: np.ndarray, slides: np.ndarray) -> np.ndarray:
    """Measure each spot's distance to the boundary on its slide, which runs midway between spots; NaN without one."""
    distance = np.full(len(inside), np.nan)
    for rows in slide_rows(slides):
        rows = rows[np.isfinite(coordinates[rows]).all(axis=1)]
        sides = rows[inside[rows]], rows[~inside[rows]]
        if all(map(len, sides)):
            for own, other in (sides, sides[::-1]):
                distance[own] = KDTree(coordinates[other]).query(coordinates[own])[0]
            distance[rows] -= distance[rows].min() / 2
    return distance
