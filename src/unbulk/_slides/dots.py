"""Count the dots of RNA in situ hybridisation, by the Laplacian of Gaussian."""

import numpy as np
from scipy import ndimage, stats

_LEAST_SIGNAL_TO_NOISE = 6.0
_BACKGROUND_DIAMETERS = 3  # anything wider is background, and no cluster of dots
_CLUSTER = 1.7  # times a single dot's signal, which leaves room for bright single dots
_FEWEST_SINGLES = 5
_LEAST_ROUNDNESS = 0.12  # determinant over squared trace of the curvature: 0.25 for a dot, 0 for a line
_FWHM = 2.355  # SDs


def find_dots(signal: np.ndarray, diameter: float, least_height: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each peak's row and column, and how many dots it stands for.

    Dots that run together are counted by their summed signal over a single dot's.
    """
    from skimage.feature import peak_local_max

    sigma = diameter / _FWHM
    # On this scale the filter gives a dot's own height.
    heights = -2 * sigma**2 * ndimage.gaussian_laplace(signal - np.median(signal[::3, ::3]), sigma)
    # The lower half of the deviations is noise even where dots are many.
    noise = np.quantile(np.abs(heights[::3, ::3]), 0.25) / stats.norm.ppf(0.625)
    threshold = max(_LEAST_SIGNAL_TO_NOISE * noise, least_height)
    peaks = peak_local_max(heights, threshold_abs=threshold, exclude_border=False)
    raised = ndimage.white_tophat(ndimage.gaussian_filter(signal, sigma / 2), int(_BACKGROUND_DIAMETERS * diameter) | 1)
    is_raised = raised > np.median(raised[::3, ::3]) + threshold / 2
    # The filter also answers edges, which are not raised, and fibres, which are not round.
    peaks = peaks[is_raised[tuple(peaks.T)] & _is_round(signal, peaks, sigma)]
    return peaks, _dots_per_peak(raised, is_raised, peaks, diameter)


def _dots_per_peak(raised: np.ndarray, is_raised: np.ndarray, peaks: np.ndarray, diameter: float) -> np.ndarray:
    is_peak = np.zeros(raised.shape, bool)
    is_peak[tuple(peaks.T)] = True
    # A patch reaches a little past the threshold, to hold a faint dot's tails as well as a cluster's.
    inside = ndimage.maximum_filter(is_raised, 2 * round(diameter / 5) + 1)
    inside &= ndimage.maximum_filter(is_peak, 2 * round(diameter) + 1)
    patches = ndimage.label(inside)[0]
    patch = patches[tuple(peaks.T)]
    n_peaks = np.bincount(patch)[patch]
    if np.count_nonzero(n_peaks == 1) < _FEWEST_SINGLES:
        return np.ones(len(peaks))
    masses = np.bincount(patches[inside], raised[inside] - np.median(raised[::3, ::3][~inside[::3, ::3]]))[patch]
    per_peak = masses / np.median(masses[n_peaks == 1]) / n_peaks
    return np.where((n_peaks > 1) | (per_peak > _CLUSTER), per_peak, 1)


def _is_round(signal: np.ndarray, peaks: np.ndarray, sigma: float) -> np.ndarray:
    """Tell the peaks at which the signal curves down in every direction."""
    smooth, (rows, columns) = np.pad(ndimage.gaussian_filter(signal, sigma), 1, "edge"), peaks.T + 1
    down, across = (smooth[rows + i, columns + j] + smooth[rows - i, columns - j] for i, j in ((1, 0), (0, 1)))
    down, across = down - 2 * smooth[rows, columns], across - 2 * smooth[rows, columns]
    slant = sum(i * j * smooth[rows + i, columns + j] for i in (-1, 1) for j in (-1, 1)) / 4
    return down * across - slant**2 > _LEAST_ROUNDNESS * (down + across) ** 2
