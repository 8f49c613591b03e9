"""A single-cell reference as arrays: sums over the cells of each cell type, state and patient."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.indicator import indicator

if TYPE_CHECKING:
    from collections.abc import Collection, Mapping
    from typing import Self

_BY_ROW = (
    "counts",
    "squares",
    "scale",
    "n_observations",
    "n_cells",
    "total_counts",
    "row_type",
    "row_state",
    "row_patient",
    "state_labels",
)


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
    state_labels: np.ndarray  # of each row
    row_patient: np.ndarray  # codes; all 0 without patients
    types: list[str]
    malignant: str | None
    var: pd.DataFrame
    per_length: bool = False  # whether the values were divided by gene length, as TPM are
    roles: Mapping[str, str] = field(default_factory=dict)  # of the types that have one: see normal_types.py
    stated_sizes: Mapping[str, float] = field(default_factory=dict)  # RNA per cell from other data, by type
    is_solid: bool = False  # whether it is of a tissue with vessels; judged before the genes are matched
    saw_both: bool = False  # whether the learned types come from a cohort of tumours and of normal-looking samples

    def in_role(self, role: str) -> str | None:
        """Return the type that has this role."""
        return next((name for name in self.types if self.roles.get(name) == role), None)

    @property
    def states(self) -> pd.Series:
        """Each state's type, in the order of their codes. A label that several types use gets the type's before it."""
        first = np.unique(self.row_state, return_index=True)[1]
        types, labels = pd.Index(self.types)[self.row_type[first]], pd.Index(self.state_labels)[first]
        return pd.Series(types, labels.where(~labels.duplicated(keep=False), types + ": " + labels))

    @property
    def malignant_index(self) -> int | None:
        """The position of the cancer cells in `types`."""
        return None if self.malignant is None else self.types.index(self.malignant)

    @property
    def rna_per_cell(self) -> np.ndarray | None:
        """The counts of an average cell of each type, or None where cell sizes are unknown."""
        sizes = pd.Series(self.by_type(self.total_counts) / self.by_type(self.n_cells), self.types)
        if self.stated_sizes:
            sizes = sizes.fillna(dict(self.stated_sizes))
            sizes = sizes.fillna(sizes.median())
        return sizes.to_numpy() if np.isfinite(sizes).all() else None

    def sizes(self, genes: np.ndarray) -> np.ndarray | None:
        """Return the counts of an average cell of each type on some genes, or None where no cell was counted."""
        if self.rna_per_cell is None or np.isnan(self.n_cells).all():
            return None
        return self.rna_per_cell * self.by_type(self.counts @ genes) / self.by_type(self.total_counts)

    def by_type(self, values: np.ndarray) -> np.ndarray:
        """Add up values that have an entry for each row."""
        return indicator(self.row_type, len(self.types)) @ values

    def by_state(self, values: np.ndarray) -> np.ndarray:
        """Add up values that have an entry for each row."""
        codes = np.unique(self.row_state, return_inverse=True)[1]
        return indicator(codes, int(codes.max()) + 1) @ values

    def without(self, names: Collection[str | None]) -> Self:
        """Leave out some types."""
        kept = np.array([name not in names for name in self.types])
        rest, types = self.rows(kept[self.row_type]), [name for name in self.types if name not in names]
        malignant = self.malignant if self.malignant in types else None
        return replace(rest, types=types, malignant=malignant, row_type=(np.cumsum(kept) - 1)[rest.row_type])

    def rows(self, kept: np.ndarray) -> Self:
        """Keep some rows."""
        return replace(self, **{name: getattr(self, name)[kept] for name in _BY_ROW})

    def with_type(self, name: str, counts: np.ndarray) -> Self:
        """Add a type, or replace one, with a patient for each row of `counts`. Its cells are of average size."""
        types, sizes = list(dict.fromkeys([*self.types, name])), self.rna_per_cell
        kept = self.row_type != types.index(name)
        new = {
            **profile_sums(counts),
            "n_cells": counts.sum(axis=1) / (np.nan if sizes is None or self.stated_sizes else sizes.mean()),
            "row_type": np.full(len(counts), types.index(name)),
            "row_state": np.full(len(counts), self.row_state[~kept].min(initial=self.row_state.max() + 1)),
            "state_labels": np.full(len(counts), name, object),
            "row_patient": (self.row_patient.max() > 0) * (self.row_patient.max() + 1 + np.arange(len(counts))),
        }
        rows: dict[str, Any] = {key: np.concatenate([getattr(self, key)[kept], new[key]]) for key in _BY_ROW}
        return replace(self, types=types, **rows)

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


def profile_sums(counts: np.ndarray) -> dict[str, np.ndarray]:
    """Return the sums of a `Reference` for rows that are one profile each, of an unknown number of cells."""
    totals = counts.sum(axis=1)
    by_row = {
        "scale": totals,
        "n_observations": np.ones(len(counts)),
        "n_cells": np.nan * totals,
        "total_counts": totals,
    }
    return {"counts": counts, "squares": counts**2 / totals[:, None], **by_row}


def pearson_sum(counts: np.ndarray, squares: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Recover the sum of (z - mu)^2 / mu over a row's observations from its sums."""
    return np.maximum(squares * scale[:, None] / np.where(counts > 0, counts, np.inf) - counts, 0.0)
