"""AbsCN-seq (Bao et al. 2014): least squares on depth ratios and variant allele frequencies, from many starts."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from unbulk._core.jit import kernel
from unbulk._purity.genome import Call

if TYPE_CHECKING:
    from unbulk._purity.genome import Segments, Variants

STARTS = np.array([(purity / 100, ploidy / 100) for purity in range(20, 101, 5) for ploidy in range(150, 501, 5)])
_MIN_COVERED_BASES = 200
_MIN_LENGTH = 1e6  # where covered bases are not given
_MAX_COPIES = 7
_MIN_PURITY = 0.2
_MAX_PASSES = 100


def call_abscnseq(segments: Segments, variants: Variants, *, likely_ploidy: float = 2.0) -> Call:
    """Return the best solution; among exact ties, the one nearest `likely_ploidy`."""
    ratio = 2 ** _usable(segments).log2_ratio
    ratio = ratio[_in_range(ratio)]
    if len(ratio) < 2:
        return Call(note="fewer than 2 segments with a usable depth ratio")
    ends = fit_starts(segments, variants)
    ends = ends[~np.isnan(ends[:, 2])]
    if not len(ends):
        return Call(note="no start converged")
    solutions = rank_solutions(ends)
    tied = solutions[np.isclose(solutions[:, 2], solutions[0, 2], rtol=1e-6, atol=1e-9)]
    purity, ploidy, error, _ = tied[np.argmin(np.abs(tied[:, 1] - likely_ploidy))]
    return Call(purity, ploidy, error, note="tied with a solution of another ploidy" * (len(tied) > 1))


def fit_starts(segments: Segments, variants: Variants) -> np.ndarray:
    """Return the purity, ploidy and error that each of `STARTS` ends at; NaN where it did not converge."""
    segments = _usable(segments)
    ratio = 2**segments.log2_ratio
    fitted = _in_range(ratio)
    home = segments.locate(variants.chromosome, variants.position)
    kept = (home >= 0) & fitted[home]
    return _descend(STARTS, ratio, segments.length / segments.length.sum(), fitted, variants.vaf[kept], home[kept])


def rank_solutions(ends: np.ndarray) -> np.ndarray:
    """Merge neighbouring end points into rows of purity, ploidy, error and count, best first."""
    points, which, counts = np.unique(ends[:, :2].round(2), axis=0, return_inverse=True, return_counts=True)
    precisions = 1 / np.maximum(np.bincount(which, ends[:, 2]) / counts, 1e-12)
    clusters: list[np.ndarray] = []  # purity, ploidy, mean precision, count
    for row in np.argsort(-precisions, kind="stable"):
        new = np.array([*points[row], precisions[row], counts[row]])
        if clusters and (np.abs(new[:2] - clusters[-1][:2]) < (0.10, 0.15)).all():
            pair = np.array([clusters.pop(), new])
            weights, count = pair[:, 2] * pair[:, 3], pair[:, 3].sum()
            new = np.array([*np.average(pair[:, :2], axis=0, weights=weights), weights.sum() / count, count])
        clusters.append(new)
    table = np.array(clusters)
    table[:, :2], table[:, 2] = table[:, :2].round(2), 1 / table[:, 2]
    plausible = (table[:, 1] >= 1.5) & (table[:, 1] <= 5) & (table[:, 3] >= 0.05 * len(ends))
    return table[plausible] if plausible.any() else table


def _usable(segments: Segments) -> Segments:
    # Every segment counts the same, so the slivers that array segmentations abound in would rule the fit.
    is_long = segments.length >= min(_MIN_LENGTH, segments.length.sum() / 1000)
    is_covered = np.where(np.isnan(segments.covered_bases), is_long, segments.covered_bases >= _MIN_COVERED_BASES)
    return segments[np.isfinite(segments.log2_ratio) & is_covered]


def _in_range(ratio: np.ndarray) -> np.ndarray:
    return (ratio >= 1 / 3) & (ratio <= 3)


@kernel
def _descend(
    starts: np.ndarray, ratio: np.ndarray, share: np.ndarray, fitted: np.ndarray, vaf: np.ndarray, home: np.ndarray
) -> np.ndarray:
    """Alternate between integer copy numbers and the best purity for them."""
    ends = np.empty((len(starts), 3))
    copies = np.empty(len(ratio), np.int64)
    # The loss needs only these sums for each copy number: 1, r and r^2 of segments; m^2, f m and f^2 of variants.
    sums = np.empty((_MAX_COPIES + 1, 6))
    n_fitted = 0
    for index in range(len(ratio)):
        n_fitted += fitted[index]
    segment_weight = (0.5 if len(vaf) else 1.0) / n_fitted
    variant_weight = 0.5 / max(len(vaf), 1)
    for start in range(len(starts)):
        purity, ploidy = starts[start, 0], starts[start, 1]
        error, previous, converged = 0.0, -1.0, False
        for _ in range(_MAX_PASSES + 1):
            sums[:] = 0.0
            normal = 2 * (1 - purity)
            scale, ploidy = purity * ploidy + normal, 0.0
            for index in range(len(ratio)):
                count = int(min(max(np.rint((ratio[index] * scale - normal) / purity), 0), _MAX_COPIES))
                copies[index] = count
                ploidy += share[index] * count
                if fitted[index]:
                    sums[count, 0] += 1
                    sums[count, 1] += ratio[index]
                    sums[count, 2] += ratio[index] ** 2
            if converged:
                break
            for index in range(len(vaf)):
                count = copies[home[index]]
                mutated = min(np.rint(vaf[index] * (count + normal / purity)), count)
                sums[count, 3] += mutated**2
                sums[count, 4] += vaf[index] * mutated
                sums[count, 5] += vaf[index] ** 2
            low, high = _MIN_PURITY, 1.0
            loss = 0.0
            while high - low > 1e-7:
                # Bisect on the loss's slope, written in the normal cells' copies for each cancer cell.
                purity = (low + high) / 2
                normal = 2 * (1 - purity) / purity
                loss = slope = 0.0
                for count in range(_MAX_COPIES + 1):
                    level, single = (count + normal) / (ploidy + normal), 1 / (count + normal)
                    by_level = segment_weight * (sums[count, 0] * level - sums[count, 1])
                    by_single = variant_weight * (sums[count, 3] * single - sums[count, 4])
                    slope += by_level * (1 - level) / (ploidy + normal) - by_single * single**2
                    loss += by_level * level + segment_weight * (sums[count, 2] - sums[count, 1] * level)
                    loss += by_single * single + variant_weight * (sums[count, 5] - sums[count, 4] * single)
                if slope > 0:
                    low = purity
                else:
                    high = purity
            error = np.sqrt(max(loss, 0.0) / (n_fitted + len(vaf) - 1))
            converged = error < 1e-7 or abs(error - previous) < 1e-4 * previous
            previous = error
        ends[start, 0], ends[start, 1], ends[start, 2] = purity, ploidy, error if converged else np.nan
    return ends
