"""The observed bulk of a decomposition, for models that are fitted to it and not to the split profiles."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._stats.signals import BULK

if TYPE_CHECKING:
    from unbulk._core.decomposition import Decomposition
    from unbulk._stats.signals import Signals

_LARGEST_LOG_RATIO = 30


def profile_values(signals: Signals, name: str, n_jobs: int | None) -> np.ndarray:
    """Load the bulk's or a part's profiles: samples x covered genes, in single precision."""
    return signals.apply(name, _single_precision, n_jobs=n_jobs)


def linear_bulk(signals: Signals, n_jobs: int | None) -> np.ndarray:
    """Load the bulk on a linear scale, taking log ratios to be of base 2. What was not measured is NaN."""
    values = profile_values(signals, BULK, n_jobs)
    return np.exp2(values.clip(-_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO)) if signals.signed else values


def linear_profiles(decomposition: Decomposition) -> np.ndarray:
    """Return the mean profiles on a linear scale: covered genes x parts."""
    means = decomposition.gene_table("mean")[decomposition.parts].to_numpy(np.float64)[decomposition.covered]
    return np.exp2(means.clip(-_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO)) if decomposition.signed else means


def read_shares(decomposition: Decomposition, samples: np.ndarray | slice = slice(None)) -> pd.DataFrame:
    """Return each part's share of each gene's reads in the mean of these samples: all genes x parts."""
    reads = linear_profiles(decomposition) * decomposition.fractions[samples].mean().to_numpy()
    with np.errstate(invalid="ignore"):
        shares = reads / reads.sum(axis=1, keepdims=True)
    names = decomposition.adata.var_names
    return pd.DataFrame(on_all_genes(shares, decomposition.covered, len(names)), names, decomposition.parts)


def state_reliability(decomposition: Decomposition) -> pd.Series:
    """Return how far each state's share tells the samples apart: its variance, over that plus its error's."""
    variance = decomposition.state_table().var()
    return (variance / (variance + (decomposition.state_table("sd") ** 2).mean())).fillna(0)


def on_all_genes(values: np.ndarray, genes: np.ndarray, n_genes: int) -> np.ndarray:
    """Spread rows over all genes, with NaN for the genes that have none."""
    spread = np.full((n_genes, *values.shape[1:]), np.nan)
    spread[genes] = values
    return spread


def _single_precision(block: np.ndarray) -> np.ndarray:
    return block.astype(np.float32)
