"""Estimate the RNA that reaches each spot from the rest of its slide.

Leaked RNA looks like any other mixture of the types, so one spot cannot show it. A slide shows it in two ways: sparse
spots resemble their surroundings more than dense spots do, and no spot has less of a type than leaks into it.
Ambient RNA that also has a profile of its own is a component of the slide, and is only tested here.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from unbulk._spatial.graph import diffuse

if TYPE_CHECKING:
    from scipy import sparse

    from unbulk._prism.spots.slide import Slide

_RATES = np.linspace(0.0, 0.5, 51)
_LEAST_RATE = 0.1  # the prior's pull on sparse spots can pass for a smaller leak
_LOCAL_SHARES = (0.0, 0.5)  # of the leak that settles nearby; the rest spreads over the whole slide
_DIFFUSION_STEPS = 8
_MOST_LEAKED = 0.9  # of a spot's counts
_LEAST_COUNTS, _LEAST_SPOTS = 100.0, 50
_EVIDENCE = 12.0  # twice the log likelihood ratio that a leak needs
_MOST_NOISE = 0.15  # of the variance among spots
_BELOW_FLOOR = 0.05  # the share of spots that may fall clearly short of their leak
_MOST_ELASTICITY = 0.5  # of ambient reads on a spot's depth: 0 if they come from elsewhere, 1 if they are its own


def is_ambient(reads: np.ndarray, depth: np.ndarray, around: np.ndarray) -> bool:
    """Tell whether spots hold as many of these reads whatever their own depth, given the depth `around` them."""
    logs = np.log(np.column_stack([depth, around]) + _LEAST_COUNTS)
    logs -= logs.mean(axis=0)
    slopes, squares, rank, _ = np.linalg.lstsq(logs, reads / reads.mean() - 1)
    if len(reads) < _LEAST_SPOTS or rank < 2:
        return False
    error = np.sqrt(squares[0] / len(reads) * np.linalg.inv(logs.T @ logs)[0, 0])
    return bool(slopes[0] + 2 * error < _MOST_ELASTICITY)


def estimate_leak(
    shares: np.ndarray, variances: np.ndarray, depth: np.ndarray, slide: Slide, graph: sparse.csr_matrix
) -> tuple[float, np.ndarray]:
    """Return the share of one slide's RNA that leaks, and the leaked shares of each spot's counts, like `shares`.

    `shares` are spots x components, and `variances` spots x types.
    """
    best = 0.0, np.zeros_like(shares)
    deep = depth >= _LEAST_COUNTS
    if deep.sum() < _LEAST_SPOTS:
        return best
    counts, types = shares * depth[:, None] * ~slide.is_ambient, slide.own_membership
    nearby = diffuse(graph, counts, _DIFFUSION_STEPS)
    for local in _LOCAL_SHARES if graph.nnz else (0.0,):
        arriving = (local * nearby + (1 - local) * counts.mean(axis=0)) / np.maximum(depth, 1.0)[:, None]
        rate = _rate_from_floor(shares[deep] @ types, arriving[deep] @ types, depth[deep], variances[deep])
        if not slide.is_ambient.any():  # which would be proof enough that RNA moves on this slide
            rate = min(rate, _rate_from_contrast(shares[deep], arriving[deep], depth[deep], slide.fitted_profiles))
            rate *= rate > _LEAST_RATE
        if (rate := min(rate, _RATES[-1])) > best[0]:
            best = rate, _leaked(rate, arriving)
    return best


def _leaked(rate: float, arriving: np.ndarray) -> np.ndarray:
    return arriving * np.minimum(rate, _MOST_LEAKED / arriving.sum(axis=1, keepdims=True))


def _rate_from_contrast(shares: np.ndarray, arriving: np.ndarray, depth: np.ndarray, profiles: np.ndarray) -> float:
    """Fit how a spot's squared distance from the leak's composition shrinks with its leaked share."""
    load = arriving.sum(axis=1)
    # On these axes, counting noise has a variance of 1 / depth in every direction.
    root = np.linalg.qr(profiles / np.sqrt(profiles @ shares.mean(axis=0))[:, None], mode="r")
    offsets = (shares - arriving / load[:, None]) @ root.T
    spread, directions = np.linalg.eigh(offsets.T @ offsets / len(load))
    # The prior pulls sparse spots towards the mean too, so only the directions that they determine well are evidence.
    clear = np.mean(1 / depth[load >= np.quantile(load, 0.75)]) < _MOST_NOISE * spread
    if not clear.any():
        return 0.0
    contrast = ((offsets @ directions[:, clear]) ** 2 - 1 / depth[:, None]) @ (1 / spread[clear])
    shapes = (1 - np.minimum(_RATES[:, None] * load, _MOST_LEAKED)) ** 2
    errors = contrast @ contrast - np.maximum(shapes @ contrast, 0.0) ** 2 / (shapes**2).sum(axis=1)
    convincing = len(load) * (errors[0] - errors.min()) > _EVIDENCE * errors.min()
    return float(_RATES[errors.argmin()]) if convincing else 0.0


def _rate_from_floor(shares: np.ndarray, arriving: np.ndarray, depth: np.ndarray, variances: np.ndarray) -> float:
    """Find the largest rate at which few spots hold clearly less of any type than would leak into them."""
    typical = np.median(variances * depth[:, None], axis=0) / depth[:, None]
    most = (shares + np.sqrt(np.maximum(variances, typical)) + 0.005) / (arriving + 1e-12)
    return float(np.quantile(most, _BELOW_FLOOR, axis=0).min())
