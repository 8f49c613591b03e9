"""The one reader and writer of a decomposition: each sample's shares of some parts, and each part's expression."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.inputs import modality, preview, require_known
from unbulk._core.provenance import require_current
from unbulk._core.results import read_result, safe_names, slot_name, write_result

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from anndata import AnnData

    from unbulk._core.blocks import Matrix
    from unbulk._core.inputs import Data

NORMAL = "normal"


def write_decomposition(
    adata: AnnData,
    key: str,
    *,
    method: str,
    parts: Sequence[str],
    malignant: str | None,
    sample_tables: Mapping[str, np.ndarray],
    gene_tables: Mapping[str, np.ndarray],
    layers: Mapping[str, Matrix],
    covered: np.ndarray,
    obs: Mapping[str, Any],
    var: Mapping[str, Any],
    params: Mapping[str, Any],
    rna_per_cell: np.ndarray | None = None,
    groups: Sequence[str] = (),
    has_normal: bool = False,
    extra: Mapping[str, Any] | None = None,
    obsm: Mapping[str, Any] | None = None,
) -> None:
    """Store a decomposition under `key`, replacing any earlier one.

    Parameters
    ----------
    sample_tables
        Samples x parts arrays for `obsm`. `fractions` is required.
    gene_tables
        Arrays for `varm`, of genes x columns, or genes x (1 + groups) x columns with the whole cohort first.
        The columns are the parts, then `normal` if `has_normal`. `mean` is required.
    layers
        The contributions of some or all parts, by label.
    covered
        Which genes were split.
    params
        The settings. `layer` and `unit` describe the input; `groupby` names the column that holds `groups`.
    rna_per_cell
        The relative RNA content of a cell of each part, where it is known.
    extra, obsm
        Further entries of ``uns[key]``, and of `obsm`.
    """
    labels = [*parts, *[NORMAL] * has_normal]
    if "spatialdata_attrs" in adata.uns:  # a SpatialData saves keys of these characters only
        labels = [re.sub(r"[^\w.-]", "_", label) for label in labels]
    names = safe_names(labels)
    part_names = names[: len(parts)]
    columns = safe_names([*names, *(f"{name} in {group}" for group in groups for name in names)])
    flat = {name: table.reshape(adata.n_vars, -1) for name, table in gene_tables.items()}
    uns = {
        "method": method,
        "parts": list(parts),
        "part_names": part_names,
        "malignant": malignant,
        "rna_per_cell": rna_per_cell,
        "groups": list(groups),
        "has_normal": has_normal,
        "gene_table_columns": columns,
        "params": params,
    }
    write_result(
        adata,
        key,
        "decomposition",
        {**(extra or {}), **uns},
        obs=obs,
        var={"covered": covered, **var},
        obsm={name: pd.DataFrame(table, adata.obs_names, part_names) for name, table in sample_tables.items()}
        | dict(obsm or {}),
        varm={name: pd.DataFrame(table, adata.var_names, columns[: table.shape[1]]) for name, table in flat.items()},
        layers={part_names[list(parts).index(part)]: layer for part, layer in layers.items()},
    )


def read_decomposition(data: Data, key: str | None = None, *, mod: str | None = None) -> Decomposition:
    """Find the decomposition under `key`, or the only one."""
    adata = modality(data, mod)
    return Decomposition(adata, *read_result(adata, key, "decomposition", made_by="`tl.prism` or `tl.tumeric`"))


@dataclass(frozen=True)
class Decomposition:
    """A stored decomposition, under the user's own labels."""

    adata: AnnData
    key: str
    uns: Mapping[str, Any]

    @property
    def method(self) -> str:
        """Either "prism" or "tumeric"."""
        return str(self.uns["method"])

    @property
    def params(self) -> Mapping[str, Any]:
        """The settings of the fit."""
        return self.uns["params"]

    @property
    def parts(self) -> list[str]:
        """The parts' labels."""
        return [str(part) for part in self.uns["parts"]]

    @property
    def malignant(self) -> str | None:
        """The label of the cancer cells, if one was named."""
        return self.uns.get("malignant")

    @property
    def groups(self) -> list[str]:
        """The groups that have mean profiles of their own, if `obs` still has them under these labels."""
        require_current(self.adata, self.key, with_groups=True)
        return [str(group) for group in self.uns["groups"]]

    @property
    def rna_per_cell(self) -> np.ndarray | None:
        """The relative RNA content of a cell of each part, where it is known."""
        return self.uns.get("rna_per_cell")

    @property
    def signed(self) -> bool:
        """Whether the values are log ratios, which may be negative."""
        return bool(self.params.get("signed", False))

    @property
    def layered_parts(self) -> list[str]:
        """The parts that have a layer."""
        return [part for part, name in zip(self.parts, self.uns["part_names"], strict=True) if self.has("layers", name)]

    @property
    def covered(self) -> np.ndarray:
        """Which genes were split."""
        return self.column("var", "covered").to_numpy(bool)

    @property
    def fractions(self) -> pd.DataFrame:
        """Each sample's RNA shares; NaN where it could not be fitted."""
        return self.sample_table("fractions")

    def has(self, slot: str, name: str) -> bool:
        """Tell whether the fit wrote this piece, such as ``("varm", "reliability")``."""
        return slot_name(self.key, name) in list(self.uns["slots"].get(slot, ()))

    def column(self, slot: str, name: str) -> pd.Series:
        """Return one of the fit's `obs` or `var` columns, or an `obsm` entry as it is stored."""
        return self._piece(slot, name)

    def sample_table(self, name: str) -> pd.DataFrame:
        """Return a copy of a samples x parts table."""
        table = self._piece("obsm", name)[list(self.uns["part_names"])]
        return pd.DataFrame(table.to_numpy(copy=True), self.adata.obs_names, self.parts)

    def gene_table(self, name: str, group: str | None = None) -> pd.DataFrame:
        """Return a copy of a genes x parts table (and `normal`, if given), for the whole cohort or one group."""
        labels = [*self.parts, *[NORMAL] * bool(self.uns["has_normal"])]
        start = 0
        if group is not None:
            require_known(str(group), self.groups, "group")
            start = (1 + self.groups.index(str(group))) * len(labels)
        table = self._piece("varm", name)[list(self.uns["gene_table_columns"][start : start + len(labels)])]
        return pd.DataFrame(table.to_numpy(copy=True), self.adata.var_names, labels)

    def contribution(self, part: str) -> Matrix:
        """Return the part's layer: samples x all genes, NaN for a gene that is not covered."""
        require_known(str(part), self.parts, "part")
        if str(part) not in self.layered_parts:
            raise KeyError(
                f"The fit under {self.key!r} kept no layer for {part!r} (it kept: {preview(self.layered_parts)}). "
                f"Run it again with {part!r} in `profiles=`."
            )
        return self._piece("layers", self.uns["part_names"][self.parts.index(str(part))])

    def _piece(self, slot: str, name: str) -> Any:
        store, stored_name = getattr(self.adata, slot), slot_name(self.key, name)
        if stored_name not in store:
            raise KeyError(f"{slot}[{stored_name!r}] is missing. Run `tl.{self.method}` again to write it.")
        return store[stored_name]
