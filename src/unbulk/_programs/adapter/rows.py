"""What programmes and niches both need to know of an object's samples or spots."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from unbulk._core.inputs import preview
from unbulk._core.obs import sample_codes
from unbulk._core.results import read_result
from unbulk._io.genes import gene_symbols
from unbulk._programs import constants as c
from unbulk._programs.profiles import Layer
from unbulk._spatial.adapter.tissue import has_positions, read_coordinates, read_slides, read_tissue
from unbulk._stats.samples import find_patients, normal_samples

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from anndata import AnnData
    from scipy import sparse

    from unbulk._core.decomposition import Decomposition
    from unbulk._core.inputs import Data


@dataclass
class Rows:
    """The samples or spots of a decomposition."""

    data: Data
    fit: Decomposition
    mod: str | None
    n_jobs: int | None = None

    @cached_property
    def are_spots(self) -> bool:
        """Whether the rows are spots. `tl.prism` has decided that; after another fit, their positions tell."""
        return bool(self.fit.params.get("spots", self.fit.method != "prism" and has_positions(self.data, self.mod)))

    @cached_property
    def library_key(self) -> str | None:
        """The column of slides, or of the batches that the fit was given."""
        named = self.fit.params.get("library_key")
        return read_slides(self.data, named, self.mod)[0] if self.are_spots else named

    @cached_property
    def libraries(self) -> np.ndarray:
        """A code for each row's slide or batch."""
        return sample_codes(self.data, self.library_key, self.mod, distinct=False)

    @cached_property
    def coordinates(self) -> np.ndarray:
        """The spots' positions, or else their order."""
        found = read_coordinates(self.data, self.mod)
        return np.arange(self.fit.adata.n_obs)[:, None] if found is None else np.nan_to_num(found)

    @cached_property
    def graph(self) -> sparse.csr_matrix | None:
        """The neighbours, of spots that have positions."""
        return read_tissue(self.data, self.library_key, self.mod).graph if self.are_spots else None

    @cached_property
    def is_nuisance(self) -> np.ndarray:
        """Which genes say more of the patient or the library than of any cell."""
        return np.asarray(gene_symbols(self.fit.adata.var).str.fullmatch(c.NUISANCE_GENES, case=False), bool)

    def layer(self, part: str) -> Layer:
        """Return a part's contribution."""
        return Layer(self.fit.contribution(part), self.fit.fractions[part].to_numpy(), self.fit.signed, self.n_jobs)

    def tumours(self, normal: str | Sequence[bool] | None) -> np.ndarray:
        """Mark the rows that were fitted and are not normal tissue, unless all of them are."""
        is_normal = normal_samples(self.data, normal, mod=self.mod)
        return self.fit.fractions.notna().all(axis=1).to_numpy() & (~is_normal | is_normal.all())

    def patients(self, rows: np.ndarray) -> np.ndarray:
        """Code some samples by their patients, if there are enough of those to be halved."""
        patients = find_patients(self.data, None, mod=self.mod)[1][rows]
        return patients if len(set(patients)) >= c.FEWEST_ROWS else rows


def read_whole(adata: AnnData, key: str | None, kind: str) -> tuple[str, Mapping[str, Any]]:
    """Return the key and entry of a current result that still has all its columns."""
    key, entry = read_result(adata, key, kind, made_by=f"`tl.{kind}` or `tl.project`")
    for slot, names in entry["slots"].items():
        if missing := [name for name in names if name not in getattr(adata, slot)]:
            raise KeyError(f"{slot} has lost {preview(missing)}. Run `tl.{entry['method']}` again.")
    return key, entry


def feature_columns(adata: AnnData, key: str) -> list[str]:
    """List the `obs` columns to test: each programme, each niche of spots, or the one column of ecotypes."""
    entry = read_whole(adata, key, adata.uns[key]["kind"])[1]
    if not (columns := [str(name) for name in entry["slots"].get("obs", ())]):
        raise ValueError(f"No programme was found under {key!r}, so there is nothing to test.")
    if entry["kind"] == "niches":
        return columns[:1] if entry.get("in_bulk") is None else columns[1:]
    return columns


def require_number(n: int | None, least: int) -> None:
    """Refuse a number of programmes or niches that cannot be."""
    if n is not None and not (isinstance(n, Integral) and n >= least):
        raise ValueError(f"`n` must be a whole number from {least}, or None to choose it by stability, not {n!r}.")
