"""Simulated slides with known stains and dots, for the benchmark and the tests."""

import numpy as np
from scipy import ndimage

# QuPath's default vectors, which are near but not equal to the ones that unbulk assumes.
HEMATOXYLIN, DAB = np.array([0.651, 0.701, 0.290]), np.array([0.269, 0.568, 0.778])
LABELS = {1: "Tumor", 2: "Stroma"}


def tissue(side: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return nests of cancer (1) in stroma (2), and the counterstain, whose nuclei are denser in the nests."""
    field = ndimage.gaussian_filter(rng.normal(size=(side, side)), side / 16)
    mask = np.where(field > np.quantile(field, 0.6), 1, 2)
    nuclei = ndimage.binary_dilation(rng.random(mask.shape) < np.where(mask == 1, 2e-3, 6e-4), iterations=7)
    return mask, 0.05 + 0.5 * ndimage.gaussian_filter(nuclei.astype(float), 1.5)


def dots(density: np.ndarray, diameter: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Scatter dots of uneven strength, at so many per 1,000 pixels. Return their signal, of height 1, and counts."""
    counts, sigma = rng.poisson(density / 1000), diameter / 2.355
    strengths = counts * rng.lognormal(0, 0.2, counts.shape)
    return 2 * np.pi * sigma**2 * ndimage.gaussian_filter(strengths, sigma), counts


def brightfield(stains: list[tuple[np.ndarray, np.ndarray]], rng: np.random.Generator, white=255.0) -> np.ndarray:
    """Photograph (amount, vector) pairs by the Beer-Lambert law, with a camera's noise."""
    light = white * 10 ** -sum(amount[..., None] * vector for amount, vector in stains)
    return np.clip(np.rint(rng.normal(light, 2)), 0, 255).astype(np.uint8)


def fluorescence(signal: np.ndarray, nuclei: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Photograph the nuclei in channel 0 and the dots in channel 1, over uneven autofluorescence."""
    glow = 100 + 60 * nuclei + np.linspace(0, 100, len(signal))
    return rng.poisson(np.stack([1000 * nuclei, glow + 400 * signal])).astype(np.uint16)
