"""Neighbour graphs of spots, as symmetric 0/1 CSR matrices with an empty diagonal."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

if TYPE_CHECKING:
    from collections.abc import Iterator

_MOST_NEIGHBOURS = 8
# In spacings: takes in a square grid's diagonals (1.41), and leaves out a hexagonal grid's second ring (1.73).
_REACH = 1.6


def slide_rows(slides: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each slide's rows, in increasing order."""
    order = np.argsort(slides, kind="stable")
    yield from np.split(order, np.flatnonzero(np.diff(slides[order])) + 1)


def graph_from_coordinates(coordinates: np.ndarray, slides: np.ndarray) -> sparse.csr_matrix:
    """Link each spot to the ring around it on its own slide. A spot without coordinates has no neighbours."""
    sources, targets = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for rows in slide_rows(slides):
        rows = rows[np.isfinite(coordinates[rows]).all(axis=1)]
        if len(rows) < 2:
            continue
        distances, nearest = KDTree(coordinates[rows]).query(coordinates[rows], min(_MOST_NEIGHBOURS + 1, len(rows)))
        # On a grid the third nearest is one spacing away; among scattered cells it is a steadier scale than the first.
        close = distances <= _REACH * np.median(distances[:, min(3, len(rows) - 1)])
        sources.append(rows[np.nonzero(close)[0]])
        targets.append(rows[nearest[close]])
    return _undirected(np.concatenate(sources), np.concatenate(targets), len(slides))


def within_slides(graph: sparse.spmatrix, slides: np.ndarray) -> sparse.csr_matrix:
    """Make any graph symmetric, and cut its links between slides."""
    sources, targets = sparse.csr_matrix(graph).nonzero()
    same = slides[sources] == slides[targets]
    return _undirected(sources[same], targets[same], len(slides))


def neighbourhoods(graph: sparse.csr_matrix, rings: int, *, centre: bool = True) -> sparse.csr_matrix:
    """Mark the spots within `rings` links of each spot, with or without the spot itself."""
    identity = sparse.identity(graph.shape[0], format="csr")
    reach = identity
    for _ in range(rings):
        reach = (reach @ (graph + identity)).sign()
    return reach if centre else reach - identity


def diffuse(graph: sparse.csr_matrix, values: np.ndarray, steps: int) -> np.ndarray:
    """Replace each row of `values` by its mean with its neighbours', weighted by their links, `steps` times."""
    sizes = 1.0 + np.asarray(graph.sum(axis=1))
    for _ in range(steps):
        values = (values + graph @ values) / sizes
    return values


def _undirected(sources: np.ndarray, targets: np.ndarray, n_spots: int) -> sparse.csr_matrix:
    links = sources != targets
    graph = sparse.csr_matrix((np.ones(links.sum()), (sources[links], targets[links])), shape=(n_spots, n_spots))
    return (graph + graph.T).sign().tocsr()
