"""ASCAT's segmentation: pieces over which both the log ratio and the B-allele frequency are constant."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.ndimage import median_filter

from unbulk._core.jit import kernel

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("start", "end", "n_probes", "n_het", "log2_ratio", "baf")
_GAP = 5e6
_MIN_PROBES = 6
_PENALTIES = (70.0, 100.0, 140.0)
_MAX_SEGMENTS = 800
_WINDOW, _MARGIN = 1000, 100


def segment_probes(probes: pd.DataFrame) -> pd.DataFrame:
    """Turn one sample's table of SNPs into a table of segments."""
    probes = probes.assign(code=probes["chromosome"].factorize()[0]).sort_values(["code", "position"])
    first, values = segment_genome(*(probes[name].to_numpy() for name in ("code", "position", "log2_ratio", "baf")))
    table = probes.iloc[first][["sample", "chromosome"]].assign(**dict(zip(COLUMNS, values.T, strict=True)))
    return table.astype({"start": np.int64, "end": np.int64})


def segment_genome(
    chromosome: np.ndarray, position: np.ndarray, log2_ratio: np.ndarray, baf: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Segment probes given in genome order, whose `baf` is NaN unless they are heterozygous in the germline.

    Returns each segment's first probe, and a table of `COLUMNS`.
    """
    breaks = np.flatnonzero((chromosome[1:] != chromosome[:-1]) | (np.diff(position) >= _GAP)) + 1
    runs = np.split(np.arange(len(position)), breaks)
    for penalty in _PENALTIES:
        pieces = [piece for run in runs for piece in _segment_run(run, log2_ratio[run], baf[run], penalty)]
        if len(pieces) < _MAX_SEGMENTS:
            break
    rows = []
    for probes, noise in pieces:
        imbalance = np.abs(baf[probes][~np.isnan(baf[probes])] - 0.5)
        mean = imbalance.mean() if len(imbalance) else np.nan
        level = 0.5 if mean < np.sqrt(3) * noise else 0.5 - mean
        rows.append((*position[probes[[0, -1]]], len(probes), len(imbalance), log2_ratio[probes].mean(), level))
    return np.array([probes[0] for probes, _ in pieces]), np.array(rows)


def _segment_run(
    probes: np.ndarray, log2_ratio: np.ndarray, baf: np.ndarray, penalty: float
) -> list[tuple[np.ndarray, float]]:
    """Split a run of probes without gaps; each piece comes with the noise of the run's mirrored frequencies."""
    het = np.flatnonzero(~np.isnan(baf))
    if len(het) < _MIN_PROBES:
        return [(probes, 0.0)]
    edges = np.r_[0, (het[:-1] + het[1:]) // 2 + 1]
    pooled = np.add.reduceat(_winsorise(log2_ratio), edges) / np.diff(edges, append=len(probes))
    tracks = np.array([pooled, _winsorise(np.minimum(baf[het], 1 - baf[het]))])
    cuts: list[int] = []
    # Overlapping windows keep the quadratic search linear in the number of probes.
    for core in range(0, len(het), _WINDOW - 2 * _MARGIN):
        first = max(core - _MARGIN, 0)
        window = tracks[:, first : core + _WINDOW - _MARGIN]
        sums = np.cumsum(np.pad([track / _noise(track) for track in window], ((0, 0), (1, 0))), axis=1)
        previous = _best_cuts(sums[0], sums[1], penalty)
        cut = previous[-1]
        while cut:
            if core <= first + cut < core + _WINDOW - 2 * _MARGIN:
                cuts.append(first + cut)
            cut = previous[cut]
    noise = _noise(tracks[1])
    return [(piece, noise) for piece in np.split(probes, edges[sorted(cuts)])]


def _trend(track: np.ndarray) -> np.ndarray:
    return median_filter(track, min(51, len(track) - 1 | 1), mode="reflect")


def _noise(track: np.ndarray) -> float:
    residual = track - _trend(track)
    return max(1.4826 * float(np.median(np.abs(residual - np.median(residual)))), 1e-3)


def _winsorise(track: np.ndarray) -> np.ndarray:
    trend, reach = _trend(track), 2.5 * _noise(track)
    return np.clip(track, trend - reach, trend + reach)


@kernel
def _best_cuts(first_sums: np.ndarray, second_sums: np.ndarray, penalty: float) -> np.ndarray:
    """From two tracks' running sums, find where the last piece starts in the best split of each prefix."""
    cost = np.zeros(len(first_sums))
    previous = np.zeros(len(first_sums), np.int64)
    for stop in range(1, len(cost)):
        cost[stop] = 1e300
        for start in range(stop - _MIN_PROBES + 1):
            explained = (first_sums[stop] - first_sums[start]) ** 2 + (second_sums[stop] - second_sums[start]) ** 2
            total = cost[start] + penalty - explained / (stop - start)
            if total < cost[stop]:
                cost[stop], previous[stop] = total, start
    return previous
