"""Tell quiet cancers from normal tissue by their place in a cohort.

A cancer without copy-number changes may look normal on its own, but it lies among the cohort's other tumours, while
normal samples lie next to one another.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.special import expit

from unbulk._prism.adaptive import constants as c

if TYPE_CHECKING:
    from collections.abc import Callable

    from unbulk._prism.adaptive.samples import Samples


class Kinds(NamedTuple):
    """The rows of the samples that genome and tissue leave little doubt about."""

    tumours: np.ndarray
    quiet: np.ndarray  # look normal, but their nearest neighbours lead to a tumour
    normals: np.ndarray
    normal_tissue: np.ndarray  # see `Basis`


def sort_samples(
    load: Callable[[np.ndarray], Samples], rows: np.ndarray, log_odds: np.ndarray, usable: np.ndarray
) -> Kinds:
    """Sort the first of these rows, given their `Samples.log_odds`."""
    probability, tissue = expit(log_odds), np.empty((0, len(usable)))
    are_tumours, are_normal = probability >= 0.5, probability < c.NORMAL_LOOKING
    tumours, normals = (rows[chosen][: c.MOST_SCANNED // 2] for chosen in (are_tumours, are_normal))
    if len(tumours) < c.LEAST_TUMOURS or not len(normals):
        return Kinds(tumours, normals[:0], normals, tissue)
    samples = load(np.r_[normals, tumours])
    logs = _logs(samples.profiles)
    genes = np.flatnonzero(usable)[np.argsort(-logs.var(axis=0)[usable], kind="stable")[: c.N_GENES]]
    is_quiet = _among_tumours(logs[:, genes], len(normals), samples.known_log_odds == 0)
    apart = logs[: len(normals)][~is_quiet]
    # Where many cancers are quiet, or few samples are clear tumours, those that lie apart may be cancers too.
    is_clear = is_quiet.sum() <= c.TOLERATED_NORMALS * len(tumours) and are_normal.sum() <= are_tumours.sum()
    if is_clear and len(apart) >= c.LEAST_NORMALS:
        tissue = np.stack([apart.mean(axis=0), np.isin(np.arange(len(usable)), genes)])
        tissue[1] /= np.median(_distances(apart, tissue)) * (len(apart) + 1) / (len(apart) - 1) + c.TRACE
    return Kinds(tumours, normals[is_quiet], normals[~is_quiet], tissue)


def like_normals(profiles: np.ndarray, normal_tissue: np.ndarray) -> np.ndarray:
    """Return how surely each sample lies among the cohort's normal samples, from 0 to 1."""
    if not normal_tissue[1:].any():
        return np.zeros(len(profiles))
    return expit(
        c.NORMAL_DISTANCE_SLOPE * (c.EVEN_NORMAL_DISTANCE - np.sqrt(_distances(_logs(profiles), normal_tissue)))
    )


def _logs(profiles: np.ndarray) -> np.ndarray:
    return np.log(profiles + c.LOG_FLOOR / 2)


def _distances(logs: np.ndarray, normal_tissue: np.ndarray) -> np.ndarray:
    """Return squared distances, in which a factor that is common to all genes does not count."""
    centre, weight = normal_tissue
    genes = np.flatnonzero(weight)
    return np.var((logs[:, genes] - centre[genes]) * np.sqrt(weight[genes]), axis=1)


def _among_tumours(logs: np.ndarray, n_normals: int, is_open: np.ndarray) -> np.ndarray:
    neighbours = np.argsort(squareform(pdist(logs)), axis=1, kind="stable")[:, 1 : c.LEAST_NORMALS]
    is_tumour = np.arange(len(logs)) >= n_normals
    for _ in range(n_normals):
        is_tumour |= is_tumour[neighbours].any(axis=1) & is_open
    return is_tumour[:n_normals]
