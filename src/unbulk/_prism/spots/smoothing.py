"""Choose how much a spot borrows from its neighbours and its slide, by predicting counts that were held out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from unbulk._prism.spots.likelihood import expected, fit_shares, with_values
from unbulk._spatial.graph import neighbourhoods

if TYPE_CHECKING:
    from collections.abc import Mapping

    from scipy import sparse

    from unbulk._prism.spots.slide import Slide

RINGS = (1, 2)

_HELD_OUT = 0.25
_STRENGTHS = 2.0 ** np.arange(13)
_LOCAL_SHARES = (0.98, 0.9, 0.6)
_LEAST_PRIOR = 0.1  # counts, of all components together
_HALF_TRUSTED = 50.0  # the counts at which a neighbour has half its full weight
_EVIDENCE = 2.0  # standard errors by which neighbours must improve the prediction


@dataclass(frozen=True)
class Smoothing:
    """A Dirichlet prior of `strength` counts, of which the share `local` follows the spots within `rings` links."""

    strength: float
    local: float = 0.0
    rings: int = 0

    def prior(self, mean: np.ndarray, around: np.ndarray | float = 0.0) -> np.ndarray:
        """Return the pseudo-counts, given the slide's mean shares and the neighbours'."""
        return self.strength * ((1 - self.local) * mean + self.local * around) + _LEAST_PRIOR / mean.shape[-1]


def neighbour_shares(shares: np.ndarray, depth: np.ndarray, graph: sparse.csr_matrix, rings: int) -> np.ndarray:
    """Average the shares around each spot, without its own; 0 for a spot with no neighbours."""
    around, trust = neighbourhoods(graph, rings, centre=False), (depth / (depth + _HALF_TRUSTED))[:, None]
    return around @ (trust * shares) / np.maximum(around @ trust, 1e-12)


def choose_smoothing(
    counts: sparse.csr_matrix,
    slide: Slide,
    leaked: np.ndarray,
    mean: np.ndarray,
    around: Mapping[int, np.ndarray],
    rng: np.random.Generator,
) -> Smoothing:
    """Pick the prior that best predicts a quarter of some spots' counts from the rest.

    `counts` are of the fitted genes. `around` holds those spots' neighbours' shares, for each number of rings to try.
    """
    test = rng.binomial(counts.data.astype(np.int64), _HELD_OUT) + _HELD_OUT * (counts.data % 1)
    seen, unseen = (slide.weighted(with_values(counts, values)) for values in (counts.data - test, test))
    seen = seen.copy()
    seen.eliminate_zeros()
    profiles, own = slide.fitted_profiles, 1 - leaked.sum(axis=1, keepdims=True)
    shares = np.tile(mean, (len(leaked), 1))

    def predict(smoothing: Smoothing, neighbours: np.ndarray | float) -> np.ndarray:
        prior = np.broadcast_to(smoothing.prior(mean, neighbours), shares.shape)
        shares[:] = fit_shares(seen, profiles, prior, leaked, shares)[0]
        logs = np.log(expected(unseen, own * shares + leaked, profiles))
        return np.asarray(with_values(unseen, unseen.data * logs).sum(axis=1)).ravel()

    def climb(local: float, rings: int, neighbours: np.ndarray | float, start: float) -> tuple[Smoothing, np.ndarray]:
        best = Smoothing(start, local, rings)
        best_scores = predict(best, neighbours)
        for strengths in (_STRENGTHS[start < _STRENGTHS], _STRENGTHS[start > _STRENGTHS][::-1]):
            for strength in strengths if best.strength == start else ():
                scores = predict(trial := Smoothing(float(strength), local, rings), neighbours)
                if scores.sum() <= best_scores.sum():
                    break
                best, best_scores = trial, scores
        return best, best_scores

    alone, alone_scores = climb(0.0, 0, 0.0, 8.0)
    if not around:
        return alone
    # Each setting is changed only as long as that helps: most tissues end where the search starts.
    best, scores = climb(_LOCAL_SHARES[0], RINGS[0], around[RINGS[0]], alone.strength)
    for local in _LOCAL_SHARES[1:]:
        trial = climb(local, best.rings, around[best.rings], best.strength)
        if trial[1].sum() <= scores.sum():
            break
        best, scores = trial
    wider = climb(best.local, RINGS[1], around[RINGS[1]], best.strength)
    best, scores = wider if wider[1].sum() > scores.sum() else (best, scores)
    gains = scores - alone_scores
    return best if gains.sum() > _EVIDENCE * np.sqrt(len(gains)) * gains.std() else alone
