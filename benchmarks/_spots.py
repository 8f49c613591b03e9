"""Simulated sections for the spatial benchmarks, made of real cells or profiles that the reference has not seen."""

import anndata as ad
import numpy as np
import pandas as pd
from _data import read, reference_of
from scipy import ndimage, sparse


def field(shape: tuple[int, int], n: int, width: float, rng: np.random.Generator) -> np.ndarray:
    """Draw spots x `n` standard Gaussian fields that are smooth over `width` spots; 0 gives white noise."""
    values = ndimage.gaussian_filter(rng.standard_normal((*shape, n)), (width, width, 0)).reshape(-1, n)
    return (values - values.mean(axis=0)) / values.std(axis=0)


def composition(side: int, n_types: int, width: float, rng: np.random.Generator) -> np.ndarray:
    """Draw each spot's shares."""
    shares = np.exp(1.3 * field((side, side), n_types, width, rng))
    return shares / shares.sum(axis=1, keepdims=True)


def section(counts: sparse.csr_matrix, genes: pd.Index, side: int) -> ad.AnnData:
    """Lay spots on a square grid."""
    obs = pd.DataFrame(index=[f"spot{index}" for index in range(counts.shape[0])])
    coordinates = np.indices((side, side)).reshape(2, -1).T.astype(float)
    return ad.AnnData(counts, obs=obs, var=pd.DataFrame(index=genes), obsm={"spatial": coordinates})


def breast_states() -> tuple[ad.AnnData, ad.AnnData]:
    """Return the breast cancer atlas's summed states, and the reference made of them."""
    states = read("single_cell/breast_wu2021_states")
    return states, reference_of(states)


def type_profiles(states: ad.AnnData) -> np.ndarray:
    """Return types x genes, each summing to 1."""
    sums = states.to_df().groupby(states.obs["cell_type"], observed=True).sum().to_numpy(float)
    return sums / sums.sum(axis=1, keepdims=True)


def draw(amounts: np.ndarray, profiles: np.ndarray, rng: np.random.Generator) -> sparse.csr_matrix:
    """Draw Poisson counts around spots x types amounts of the profiles, read by read."""
    blocks = []
    cumulative = (np.cumsum(profiles, axis=1) + np.arange(len(profiles))[:, None]).ravel()
    for block in np.array_split(amounts, 1 + len(amounts) // 500):
        spots, types = np.divmod(np.repeat(np.arange(block.size), rng.poisson(block).ravel()), len(profiles))
        genes = np.searchsorted(cumulative, types + rng.random(len(types))) % profiles.shape[1]
        blocks.append(
            sparse.csr_matrix((np.ones(len(genes), np.float32), (spots, genes)), (len(block), profiles.shape[1]))
        )
    return sparse.vstack(blocks, format="csr")
