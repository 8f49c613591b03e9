"""Group similar cells into small pools, whose summed counts are deep enough to model."""

import warnings

import numpy as np
from scipy import sparse

_N_COMPONENTS = 50
_MOST_TRAINING_CELLS = 20_000


def pool_cells(counts: sparse.csr_array, scale: np.ndarray, n_pools: int, rng: np.random.Generator) -> np.ndarray:
    """Give each cell one of at most `n_pools` labels, by k-means on principal components of its log counts.

    `scale` is each cell's positive size, in reads. Labels run from 0 without gaps.
    """
    from sklearn.cluster import KMeans
    from sklearn.decomposition import PCA
    from sklearn.exceptions import ConvergenceWarning

    n_cells, n_genes = counts.shape
    if n_pools == 1 or n_genes < 2:
        return np.zeros(n_cells, int)
    logged = (sparse.diags_array((np.median(scale) / scale).astype(np.float32)) @ counts).log1p()
    training = np.sort(rng.permutation(n_cells)[:_MOST_TRAINING_CELLS])
    seed = int(rng.integers(2**31))
    n_components = min(_N_COMPONENTS, n_cells - 1, n_genes - 1)
    with np.errstate(divide="ignore", invalid="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # identical cells only leave some pools empty
        points = PCA(n_components, svd_solver="arpack", random_state=seed).fit(logged[training]).transform(logged)
        pools = KMeans(n_pools, n_init=1, max_iter=20, random_state=seed).fit(points[training]).predict(points)
    return np.unique(pools, return_inverse=True)[1]
