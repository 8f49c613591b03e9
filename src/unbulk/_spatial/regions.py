"""Divide a tissue into tumour core, edge and stroma."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import KDTree

from unbulk._spatial.components import principal_components
from unbulk._spatial.graph import diffuse, slide_rows

REGIONS = ("core", "edge", "stroma")

# The default rule, chosen on the eight annotated breast cancer sections of Andersson 2021.
_N_COMPONENTS, _SPOTS_A_COMPONENT = 10, 10
_SMOOTHING_STEPS = 8
_LEAST_THRESHOLD, _MOST_THRESHOLD = 0.47, 0.75
_STROMA_SCORE = 1.5  # standard deviations under the slide's mean, where leak keeps every spot above the least threshold


def tumour_spots(
    shares: np.ndarray, part: int, counts: sparse.csr_matrix | None, graph: sparse.csr_matrix
) -> tuple[np.ndarray, float]:
    """Mark one slide's tumour, with the stroma among its nests, and return the threshold."""
    share = shares[:, part]
    if counts is not None and (n_components := min(_N_COMPONENTS, len(share) // _SPOTS_A_COMPONENT)):
        # The stroma within a tumour has an expression of its own, which says how much cancer lies around a spot.
        around, depth = diffuse(graph, share[:, None], 1)[:, 0], np.log(np.asarray(counts.sum(axis=1)) + 100)
        design = np.hstack([principal_components(counts, n_components), depth, np.ones_like(depth)])
        predicted = design @ np.linalg.lstsq(design, around)[0]
        share = share + (predicted - share) * predicted.var() / (around.var() + 1e-12)
    share = _smooth_within_tissues(share, np.sqrt(shares), graph)
    threshold = float(np.clip(share.mean() - _STROMA_SCORE * share.std(), _LEAST_THRESHOLD, _MOST_THRESHOLD))
    return share >= threshold, threshold


def _smooth_within_tissues(values: np.ndarray, features: np.ndarray, graph: sparse.csr_matrix) -> np.ndarray:
    """Average each spot with the neighbours that are like it (a bilateral filter), so that borders stay in place."""
    if graph.nnz:
        sources, targets = graph.nonzero()
        distances = ((features[sources] - features[targets]) ** 2).sum(axis=1)
        weights = sparse.csr_matrix(
            (np.exp(-distances / (np.median(distances) + 1e-12)), (sources, targets)), graph.shape
        )
        for _ in range(_SMOOTHING_STEPS):
            values = (values + weights @ values) / (1 + weights @ np.ones(len(values)))
    return values


def find_regions(
    tumour: np.ndarray,
    known: np.ndarray,
    graph: sparse.csr_matrix,
    coordinates: np.ndarray | None,
    slides: np.ndarray,
    *,
    width: int,
    min_size: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each spot's place in `REGIONS`, or -1 unless `known`, and its distance to the edge, negative inside."""
    rows = np.flatnonzero(known)
    graph = graph[rows][:, rows]
    inside = without_specks(tumour[rows], graph, min_size)
    links = links_to_other_side(inside, graph)
    codes, distance = np.full(len(known), -1), np.full(len(known), np.nan)
    codes[rows] = np.where(links <= width, 1, np.where(inside, 0, 2))
    if coordinates is None:
        distance[rows] = np.where(np.isfinite(links), links - 0.5, np.nan)
    else:
        distance[rows] = edge_distance(inside, coordinates[rows], slides[rows])
    distance[rows[inside]] *= -1
    return codes, distance


def without_specks(inside: np.ndarray, graph: sparse.csr_matrix, min_size: int) -> np.ndarray:
    """Let specks of tumour, and then holes in it, join what surrounds them."""
    inside = inside.copy()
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
