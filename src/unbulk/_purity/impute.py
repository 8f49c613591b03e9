"""Fill gaps by regularised iterative PCA (Josse and Husson 2012)."""

from __future__ import annotations

import numpy as np


def impute_pca(
    values: np.ndarray, *, n_components: int = 2, scale: bool = True, regularise: bool = True, tolerance: float = 1e-6
) -> np.ndarray:
    """Return the table with its NaN filled in. Every column must vary, and `n_components` <= min(n - 2, p - 1)."""
    missing = np.isnan(values)
    filled = np.where(missing, np.nanmean(values, axis=0), values)
    if not missing.any() or n_components < 1:
        return filled
    n_rows, n_columns = values.shape
    spare = (n_rows - 1 - n_components) * (n_columns - n_components)
    previous = np.inf
    for step in range(1, 1001):
        mean, sd = filled.mean(axis=0), filled.std(axis=0) if scale else 1.0
        standard = (filled - mean) / sd
        left, singular, right = np.linalg.svd(standard / np.sqrt(n_rows), full_matrices=False)
        kept, rest = singular[:n_components], singular[n_components:]
        noise = min(values.size / min(n_columns, n_rows - 1) * (rest @ rest) / spare, rest[0] ** 2) if regularise else 0
        shrunk = kept - noise / np.maximum(kept, 1e-12)
        fit = np.sqrt(n_rows) * (left[:, :n_components] * shrunk) @ right[:n_components]
        loss = ((standard - fit)[~missing] ** 2).sum() / n_rows
        if step == 1000 or (step >= 5 and (loss < tolerance or abs(previous - loss) < tolerance * previous)):
            break
        previous = loss
        filled[missing] = (fit * sd + mean)[missing]
    return filled
