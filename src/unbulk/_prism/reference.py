"""A single-cell reference as arrays: sums over the cells of each cell type, state and patient."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from unbulk._core.indicator import indicator

if TYPE_CHECKING:
    from typing import Self

    import pandas as pd


@dataclass(frozen=True)
class Reference:
    """Sums with a row for each (cell type, state, patient) present, and a column for each gene.

    An observation is what went into a sum: a cell, or a profile that was already summed.
    """

    counts: np.ndarray  # rows x genes: the sum of z
    squares: np.ndarray  # rows x genes: the sum of z^2 / G, for an observation's scale factor G
    scale: np.ndarray  # the sum of G
    n_observations: np.ndarray
    n_cells: np.ndarray  # NaN where unknown
    total_counts: np.ndarray  # over all genes of the cells; NaN where that says nothing about their size
    row_type: np.ndarray  # positions in `types`
    row_state: np.ndarray  # codes; a state belongs to one type, and without states each type is one
    row_patient: np.ndarray  # codes; all 0 without patients
    types: list[str]
    malignant: str | None
    var: pd.DataFrame
    per_length: bool = False  # whether the values were divided by gene length, as TPM are

    @property
    def malignant_index(self) -> int | None:
        """The position of the cancer cells in `types`."""
        return None if self.malignant is None else self.types.index(self.malignant)

    @property
    def rna_per_cell(self) -> np.ndarray | None:
        """The counts of an average cell of each type, or None where cell sizes are unknown."""
        sizes = self.by_type(self.total_counts) / self.by_type(self.n_cells)
        return sizes if np.isfinite(sizes).all() else None

    def sizes(self, genes: np.ndarray) -> np.ndarray | None:
        """Return the counts of an average cell of each type on some genes, or None where cell sizes are unknown."""
        return None if self.rna_per_cell is None else self.by_type(self.counts @ genes) / self.by_type(self.n_cells)

    def by_type(self, values: np.ndarray) -> np.ndarray:
        """Add up values that have an entry for each row."""
        return indicator(self.row_type, len(self.types)) @ values

    def in_reads(self, lengths: np.ndarray) -> Self:
        """Multiply values that were divided by gene length by these relative lengths."""
        return replace(self, counts=self.counts * lengths, squares=self.squares * lengths**2, per_length=False)

    def on_genes(self, positions: np.ndarray, var: pd.DataFrame) -> Self:
        """Move each gene to its position in `var`, adding up those that share one and leaving out those at -1."""
        merge = indicator(positions, len(var))
        counts = np.ascontiguousarray((merge @ self.counts.T).T)
        # Merged genes are taken as independent, which adds the product of their means to the sum of squares.
        spread = self.squares - self.counts**2 / self.scale[:, None]
        return replace(self, counts=counts, squares=(merge @ spread.T).T + counts**2 / self.scale[:, None], var=var)


def pearson_sum(counts: np.ndarray, squares: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Recover the sum of (z - mu)^2 / mu over a row's observations from its sums."""
    return np.maximum(squares * scale[:, None] / np.where(counts > 0, counts, np.inf) - counts, 0.0)
