"""Cluster unlabelled cells, so that they can make a reference."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.blocks.cells import load_genes, margins, most_deviant_genes
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, obs_column, working_copy
from unbulk._core.log import logger
from unbulk._core.results import require_writable, write_result
from unbulk._io.expression import linear_expression
from unbulk._prism.cells.clustering import MOST_POOLS, cluster_cells

if TYPE_CHECKING:
    from unbulk._core.inputs import Data

_FEWEST_CELLS = 4
_FEWEST_GENES = 2


@shared_parameters
def cluster(
    data: Data,
    *,
    n_clusters: int | None = None,
    n_genes: int = 2000,
    scale_key: str | None = None,
    layer: str | None = None,
    mod: str | None = None,
    key_added: str = "cluster",
    rng: int | np.random.Generator | None = 0,
    copy: bool = False,
) -> Data | None:
    """Cluster cells under PRISM's count model, and choose the number of clusters by BIC.

    Similar cells are first gathered into at most 500 pools. The two clusters whose merger adds the least scaled
    Poisson deviance are then merged until one is left, and the tree is cut at the least BIC. Time and memory are
    linear in the cells. Clusters follow whatever differs between cells, patients and batches included, so expect
    several to a cell type: they make good states for :func:`unbulk.pp.reference`.

    Parameters
    ----------
    data
        Cells with counts: dense, sparse, backed or Dask.
    n_clusters
        Cut the tree into this many clusters instead.
    n_genes
        How many of the most variable genes to use.
    scale_key
        The `obs` column of :func:`unbulk.pp.scale_factors`. By default a cell's scale is its total count.
    {layer}
    {mod}
    {key_added}
    {rng}
    {copy}

    Returns
    -------
    The copy, if asked for. Writes:

    ``obs[key_added]``
        The clusters "0", "1", ..., largest first. A cell without reads has none.
    ``obs["{key_added}_status"]``
        "converged", or why the cell has no cluster.
    ``uns[key_added]``
        `n_clusters`, and `bic`: the BIC of 1, 2, ... clusters, up to a constant.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours(n_cells=600)
    >>> ub.tl.cluster(cells)
    >>> reference = ub.pp.reference(cells, "cluster", patient_key="patient")
    """
    data = working_copy(data, copy=copy)
    adata = modality(data, mod)
    require_writable(adata, key_added, "cluster")
    matrix = linear_expression(adata, layer=layer, what="cells").matrix
    reads, gene_reads = margins(matrix)
    used = reads > 0
    _require_enough(int(used.sum()), min(n_genes, int((gene_reads > 0).sum())), n_clusters)
    scale = reads if scale_key is None else _scale_in_reads(obs_column(data, scale_key, mod=mod), reads)
    counts = load_genes(matrix, most_deviant_genes(matrix, scale, gene_reads, n_genes))[used]
    result = cluster_cells(counts, scale[used], n_clusters=n_clusters, rng=np.random.default_rng(rng))

    found = int(result.labels.max()) + 1
    if n_clusters is not None and found < n_clusters:
        raise ValueError(f"These cells fall into at most {found} distinct clusters. Lower `n_clusters`.")
    logger.info("Found %d clusters among %d cells.", found, used.sum())
    codes = np.full(adata.n_obs, -1)
    codes[used] = result.labels
    write_result(
        adata,
        key_added,
        "cluster",
        {
            "n_clusters": found,
            "bic": result.bic,
            "params": {"n_clusters": n_clusters, "n_genes": n_genes, "scale_key": scale_key, "layer": layer},
        },
        obs={
            "": pd.Categorical.from_codes(codes, [str(label) for label in range(found)]),
            "status": pd.Categorical(np.where(used, "converged", "no reads")),
        },
    )
    return data if copy else None


def _require_enough(n_cells: int, n_genes: int, n_clusters: int | None) -> None:
    if n_cells < _FEWEST_CELLS or n_genes < _FEWEST_GENES:
        raise ValueError(
            f"Clustering needs at least {_FEWEST_CELLS} cells and {_FEWEST_GENES} genes with reads, "
            f"but has {n_cells} and {n_genes}."
        )
    most = min(MOST_POOLS, n_cells - 1)
    if n_clusters is not None and not 1 <= n_clusters <= most:
        raise ValueError(f"`n_clusters` must be from 1 to {most} for these cells, not {n_clusters}.")


def _scale_in_reads(column: pd.Series, reads: np.ndarray) -> np.ndarray:
    scale = np.where(reads > 0, pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan), 0.0)
    if not (np.isfinite(scale).all() and (scale[reads > 0] > 0).all()):
        raise ValueError(
            f"obs[{column.name!r}] must hold a positive number for every cell with reads. `pp.scale_factors` makes one."
        )
    return scale * reads.sum() / scale.sum()
