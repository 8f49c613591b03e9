"""What `tl.prism` gives a model, and what it takes back. A model is a function from a `Problem` to a `Fit`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from unbulk._core.indicator import first_members, indicator
from unbulk._prism.gene_filter import FITTED

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    import pandas as pd

    from unbulk._core.blocks import Block, Matrix
    from unbulk._prism.levels import ByShares
    from unbulk._prism.reference import Reference

CONVERGED = "converged"
NOT_CONVERGED = "not converged"
LOW_COUNTS = "low counts"
NO_COUNTS = "no counts on the fitted genes"


class SharedGenes:
    """Takes a block of the bulk matrix to the genes that it shares with the reference."""

    def __init__(self, positions: np.ndarray, n_genes: int) -> None:
        self.positions = positions  # of each bulk gene among the shared genes, or -1
        self._merge = indicator(positions, n_genes).T.tocsr()
        self._first = first_members(positions)
        self._further = np.setdiff1d(np.flatnonzero(positions >= 0), self._first, assume_unique=True)

    def __call__(self, block: Block) -> Block:
        """Return rows x shared genes in float64, CSR if the block is; bulk genes of one name are added up."""
        if sparse.issparse(block):
            counts = block @ self._merge
            counts.sort_indices()
            return counts
        counts = block.take(self._first, axis=1).astype(np.float64)
        np.add.at(counts.T, self.positions[self._further], block[:, self._further].T)
        return counts


@dataclass(frozen=True)
class Problem:
    """A bulk cohort and a reference, matched. Genes are the shared ones, in the order of `reference.var`."""

    matrix: Matrix  # as stored, on the bulk's own genes: run the block runner over it, and `shared` on each block
    quantity: str  # "counts", "cpm", "tpm", "fpkm" or "linear"
    symbols: pd.Index  # of the bulk's own genes
    shared: SharedGenes
    reference: Reference
    gene_status: np.ndarray  # FITTED, or why a gene does not suit a fit
    kept: np.ndarray  # which genes the user wants in the fit, whatever a filter says
    libraries: np.ndarray  # each sample's slide or batch, as a code
    replicates: np.ndarray  # codes; samples with one code share their profiles
    n_jobs: int | None = None
    read_factors: np.ndarray | None = None  # for TPM or FPKM: times these, the genes are in proportion to reads
    purity: np.ndarray | None = None  # samples x (known share of cancer cells, its sd); NaN where unknown
    background: np.ndarray | None = None  # like `matrix`, from which it was subtracted
    frozen_genes: ByShares | None = None  # what a frozen reference has learned of the genes that it lacks

    @property
    def suitable(self) -> np.ndarray:
        """Which genes the fit may use."""
        return self.gene_status == FITTED


@dataclass(frozen=True)
class Fit:
    """A fitted model.

    ``split(counts, *per_row)`` takes a block that went through `Problem.shared`, and the same rows of each array in
    `per_row`. It returns non-negative weights, in proportion to which each count is split: rows x types x genes, or,
    for a CSR block, optionally types x stored entries. A sample with a NaN weight is unfitted, and NaN everywhere.
    `split` must pickle, and should hold nothing that grows with the cohort.
    """

    split: Callable[..., np.ndarray]
    per_row: tuple[Any, ...]
    status: np.ndarray  # of each sample: CONVERGED, or the reason why not
    shares: np.ndarray  # samples x types, NaN if unfitted: the genes that the reference lacks are split by these
    gene_status: np.ndarray | None = None  # replaces the problem's, where the model leaves out more genes
    obs: Mapping[str, np.ndarray] = field(default_factory=dict)
    var: Mapping[str, np.ndarray] = field(default_factory=dict)  # numbers, for each shared gene
    sample_tables: Mapping[str, np.ndarray] = field(default_factory=dict)  # samples x types
    gene_tables: Mapping[str, np.ndarray] = field(default_factory=dict)  # shared genes x types
    states: tuple[np.ndarray, np.ndarray] | None = None  # samples x the reference's states: shares, and their errors
    rna_per_cell: np.ndarray | None = None  # replaces the reference's, where the model knows the bulk's platform
    extra: Mapping[str, Any] = field(default_factory=dict)  # entries of uns
