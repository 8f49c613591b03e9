"""ASCAT's fit (Van Loo et al. 2010): the purity and ploidy that put each minor allele nearest a whole number."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.ndimage import minimum_filter

from unbulk._purity.genome import Call

if TYPE_CHECKING:
    from unbulk._purity.genome import Segments

PLOIDIES = np.arange(100, 601, 5) / 100
PURITIES = np.arange(10, 106) / 100
_BALANCED_WITHIN = 0.02
_BALANCED_WEIGHT = 0.05
_NEIGHBOURS = np.arange(49).reshape(7, 7) != 24
_EXCLUDED = 1e20


def is_balanced(baf: np.ndarray) -> np.ndarray:
    """Tell which segments show no allelic imbalance."""
    return np.abs(baf - 0.5) < _BALANCED_WITHIN


class AlleleFit:
    """The segments that have a log ratio and a B-allele frequency, as ASCAT weighs them."""

    def __init__(self, segments: Segments, gamma: float) -> None:
        segments = segments[np.isfinite(segments.log2_ratio) & np.isfinite(segments.baf) & (segments.n_het != 0)]
        self.ratio = 2 ** (segments.log2_ratio / gamma)
        self.balanced = is_balanced(segments.baf)
        self.baf = np.where(self.balanced, 0.5, np.minimum(segments.baf, 1 - segments.baf))
        self.size = segments.length if np.isnan(segments.n_het).any() else segments.n_het
        self.weight = self.size * np.where(self.balanced, _BALANCED_WEIGHT, 1.0)

    def raw_copies(self, purity: float | np.ndarray, ploidy: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the major and the minor allele's copy numbers, before rounding."""
        total = self.ratio * (2 * (1 - purity) + purity * ploidy)
        return (purity - 1 + (1 - self.baf) * total) / purity, (purity - 1 + self.baf * total) / purity

    def distances(self) -> np.ndarray:
        """Return the distance from whole numbers, for `PLOIDIES` by `PURITIES`."""
        minors = (self.raw_copies(PURITIES[:, None], ploidy)[1] for ploidy in PLOIDIES)
        return np.array([(minor - np.maximum(np.rint(minor), 0)) ** 2 @ self.weight for minor in minors])

    def goodness(self, distance: np.ndarray) -> np.ndarray:
        """Turn distances into ASCAT's goodness of fit, in percent."""
        return 100 * (1 - distance / (0.25 * self.weight.sum()))

    def integer_copies(self, purity: float, ploidy: float) -> tuple[np.ndarray, np.ndarray]:
        """Return each segment's whole major and minor copy number."""
        major, minor = self.raw_copies(purity, ploidy)
        total = np.maximum(major + minor, 0)
        minor = np.clip(minor, 0, total)
        major, minor = np.rint(total - minor), np.rint(minor)
        # Balanced alleles round alike, which would never give an odd total.
        surplus = np.where(self.balanced, total - major - minor, 0)
        return major + (surplus > 0.5), minor - (surplus < -0.5)

    def solve(self) -> tuple[float, float, float] | None:
        """Return the purity, ploidy parameter and goodness of the best local minimum that passes ASCAT's filters."""
        distances = self.distances()
        unbalanced = self.size[~self.balanced] / self.size.sum()
        aberrant = unbalanced.sum() > 0.03 or unbalanced.max(initial=0) > 0.005
        for lenient, surface in ((False, distances), (True, np.where(PURITIES > 1, _EXCLUDED, distances))):
            is_minimum = surface < minimum_filter(surface, footprint=_NEIGHBOURS, mode="constant", cval=-1.0)
            minima = np.argwhere(is_minimum & (PURITIES >= 0.2) & (self.goodness(surface) > 80))
            ranked = sorted(map(tuple, minima), key=lambda cell: (surface[cell], -cell[0], -cell[1]))
            for near_diploid in (False, True) if aberrant else (True,):
                for row, column in ranked:
                    if self._is_plausible(PURITIES[column], PLOIDIES[row], lenient, near_diploid):
                        return PURITIES[column], PLOIDIES[row], float(self.goodness(surface[row, column]))
        return None

    def _is_plausible(self, purity: float, ploidy: float, lenient: bool, near_diploid: bool) -> bool:
        major, minor = self.raw_copies(purity, ploidy)
        mean_copies = np.average(major + minor, weights=self.size)
        lost = (np.rint(major) == 0).astype(int) + (np.rint(minor) == 0)
        unbalanced = self.size * ~self.balanced
        lost_where_unbalanced = lost @ unbalanced > 0.1 * unbalanced.sum()
        if near_diploid:
            return 1.7 < mean_copies < 2.3 and (lenient or lost_where_unbalanced)
        odd = np.average((np.rint(major) + np.rint(minor)) % 2, weights=self.size) > 0.05
        has_losses = np.average(lost, weights=self.size) > 0.02
        return 1.5 < mean_copies < 5.5 and (has_losses or (lenient and (lost_where_unbalanced or odd)))


def call_ascat(segments: Segments, *, gamma: float = 1.0) -> Call:
    """Return ASCAT's purity, the mean whole copy number, and the goodness of fit."""
    fit = AlleleFit(segments, gamma)
    if not len(fit.size):
        return Call(note="no segments with both a log ratio and a B-allele frequency")
    solution = fit.solve()
    if solution is None:
        return Call(note="no solution passes ASCAT's filters")
    purity, psi, goodness = solution
    ploidy = np.average(np.add(*fit.integer_copies(min(purity, 1.0), psi)), weights=fit.size)
    if fit.balanced.all():
        return Call(min(purity, 1.0), ploidy, goodness, np.inf, "no allelic imbalance, so the purity is arbitrary")
    return Call(min(purity, 1.0), ploidy, goodness)
