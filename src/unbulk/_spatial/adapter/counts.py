"""Load a few genes of a decomposition's layers, without making the spots dense."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from unbulk._core.blocks import sum_blocks
from unbulk._core.indicator import indicator
from unbulk._core.subsets import spread_subset
from unbulk._spatial.local import PartCounts
from unbulk._stats.signals import Signals

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from unbulk._core.blocks import Block
    from unbulk._core.decomposition import Decomposition
    from unbulk._crosstalk.pairs import Pairs

_BLOCK_ROWS = 512
_N_DECOYS, _DECOY_POOL = 150, 3000
_N_ABUNDANT = 2000


def part_counts(
    decomposition: Decomposition, genes: np.ndarray, *, parts: Sequence[str] | None = None, n_jobs: int | None = None
) -> PartCounts:
    """Load the genes at these positions, and each spot's reads, for some or all parts."""
    if decomposition.signed:
        raise ValueError("Spots need counts, but this decomposition holds log ratios.")
    layers = [decomposition.contribution(part) for part in parts or decomposition.parts]
    loaded = [sum_blocks(partial(_columns, genes), layer, rows=_BLOCK_ROWS, n_jobs=n_jobs) for layer in layers]
    return PartCounts(
        [sparse.vstack(list(blocks), format="csr") for blocks, _ in loaded],
        np.column_stack([np.concatenate(list(reads)) for _, reads in loaded]),
    )


def pair_counts(
    decomposition: Decomposition, pairs: Pairs, *, n_jobs: int | None = None
) -> tuple[PartCounts, np.ndarray, np.ndarray, np.ndarray]:
    """Load the pairs' genes and some decoys, and return them with the ligands', receptors' and decoys' positions.

    Decoys are well expressed genes, the same whatever the pairs are. They show how genes at large behave.
    """
    abundance = decomposition.gene_table("mean").max(axis=1).to_numpy()
    expressed = np.flatnonzero(abundance > 0)
    pool = expressed[np.argsort(-abundance[expressed], kind="stable")[:_DECOY_POOL]]
    wanted = pairs.genes[pairs.ligands], pairs.genes[pairs.receptors], pool[spread_subset(len(pool), _N_DECOYS)]
    genes = np.union1d(pairs.genes, wanted[2])
    ligands, receptors, decoys = (np.searchsorted(genes, positions) for positions in wanted)
    return part_counts(decomposition, genes, n_jobs=n_jobs), ligands, receptors, decoys


def abundant_counts(decomposition: Decomposition) -> sparse.csr_matrix:
    """Load the unsplit counts of the best expressed genes."""
    bulk = Signals(decomposition.adata, decomposition, None, None).bulk
    abundance = decomposition.gene_table("mean")[decomposition.parts].fillna(0) @ decomposition.fractions.mean()
    genes = np.sort(np.argsort(-abundance.to_numpy(), kind="stable")[:_N_ABUNDANT])
    blocks = sum_blocks(partial(_linear_columns, genes, bulk.to_linear), bulk.matrix, rows=_BLOCK_ROWS)[0]
    return sparse.vstack(list(blocks), format="csr")


def _linear_columns(genes: np.ndarray, to_linear: Callable[[Block], Block], block: Block) -> tuple[Any]:
    return ([_known(to_linear(block[:, genes]))],)


def pooled_reads(decomposition: Decomposition, pools: sparse.csr_matrix) -> np.ndarray:
    """Add up the spots of each pool, which do not overlap: pools x parts x covered genes."""
    codes = (pools.T @ (1 + np.arange(pools.shape[0]))).astype(int) - 1
    add_up, layers = partial(_pool_sums, pools.shape[0]), map(decomposition.contribution, decomposition.parts)
    sums = [sum_blocks(add_up, layer, codes, rows=_BLOCK_ROWS)[0][:, decomposition.covered] for layer in layers]
    return np.stack(sums, axis=1)


def _pool_sums(n_pools: int, block: Block, codes: np.ndarray) -> tuple[np.ndarray]:
    return ((indicator(codes, n_pools) @ _known(block)).toarray(),)


def _known(block: Block) -> sparse.csr_matrix:
    block = sparse.csr_matrix(block, dtype=np.float32)
    return sparse.csr_matrix((np.fmax(block.data, 0), block.indices, block.indptr), block.shape)


def _columns(genes: np.ndarray, block: Block) -> tuple[Any, Any]:
    known = _known(block)
    return [known[:, genes]], [known @ np.ones(block.shape[1])]
