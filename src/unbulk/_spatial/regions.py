"""Divide a tissue into tumour core, edge and stroma."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import KDTree

from unbulk._spatial.components import principal_components
from unbulk._spatial.graph import diffuse, slide_rows

if TYPE_CHECKING:
    from collections.abc import Callable

REGIONS = ("core", "edge", "stroma")

# The default rule, chosen on the eight annotated breast cancer sections of Andersson 2021.
_N_COMPONENTS, _SPOTS_A_COMPONENT, _LOOK_ALIKES = 10, 10, 12
_ROUNDS, _STEPS = 2, 9
_USUAL_THRESHOLD, _PUREST = 0.46, 0.98  # where the slide's shares, at that quantile, reach 1
# From the slide's mean to its threshold: leak lifts a whole slide, and averaging dilutes small nests.
_MOST_SDS, _LEAST_REACH = 0.8, 0.05
_THRESHOLDS = 0.15, 0.8


def tumour_spots(
    share: np.ndarray, counts: sparse.csr_matrix | None, graph: sparse.csr_matrix
) -> tuple[np.ndarray, float]:
    """Mark one slide's tumour, with the stroma among its nests, and return the threshold.

    That stroma has an expression of its own, so the share is averaged over look-alikes as well as over neighbours.
    """
    features, n_components = share[:, None], min(_N_COMPONENTS, len(share) // _SPOTS_A_COMPONENT)
    if counts is not None and n_components:
        scores, depth = principal_components(counts, n_components), np.asarray(counts.sum(axis=1))
        features = np.hstack([scores, np.log(depth + 100) * scores[:, -1].std() / 2])
    alike = KDTree(features).query(features, range(1, 1 + min(_LOOK_ALIKES, 2 * n_components + 1)))[1]
    # Look-alikes count as far as they predict each other's shares.
    own, theirs = (values - values.mean() for values in (share, share[alike[:, 1:]].sum(axis=1)))
    trust = max(own @ theirs, 0) / (np.linalg.norm(own) * np.linalg.norm(theirs) + 1e-12)
    around = (smooth := _bilateral_filter(diffuse(graph, features, 1), graph))(share)
    for _ in range(_ROUNDS):
        around = smooth(around + trust * (around[alike].mean(axis=1) - around))
    # A reference can lower or raise all shares, so the threshold goes by the slide's own.
    reach = around.mean() + max(_MOST_SDS * around.std(), _LEAST_REACH) * np.array([-1, 1])
    threshold = float(np.clip(np.clip(_USUAL_THRESHOLD * np.sqrt(np.quantile(share, _PUREST)), *reach), *_THRESHOLDS))
    return around >= threshold, threshold


def _bilateral_filter(features: np.ndarray, graph: sparse.csr_matrix) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that averages each spot with the neighbours that are like it, so that borders stay in place."""
    sources, targets = graph.nonzero()
    distances = ((features[sources] - features[targets]) ** 2).sum(axis=1)
    width = np.median(distances) / 2 + 1e-12 if graph.nnz else 1.0
    weights = sparse.csr_matrix((np.exp(-distances / width), (sources, targets)), graph.shape)
    return lambda values: diffuse(weights, values[:, None], _STEPS)[:, 0]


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
