"""The one reader and writer of a decomposition: each sample's shares of some parts, and each part's expression."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from unbulk._core.blocks import is_lazy, stack_blocks, take_rows
from unbulk._core.inputs import modality, preview, require_known
from unbulk._core.provenance import require_current
from unbulk._core.results import read_result, safe_names, slot_name, write_result

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from anndata import AnnData

    from unbulk._core.blocks import Block, Matrix
    from unbulk._core.inputs import Data

NORMAL = "normal"
_CHECKED_ROWS = 8


class States(NamedTuple):
    """Finer shares, which add up to the parts'."""

    parts: pd.Series  # each state's part, by its label
    fractions: np.ndarray  # samples x states
    sd: np.ndarray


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
    all_parts: Sequence[str] = (),
    states: States | None = None,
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
    all_parts
        The parts, with any that were left out because no sample shows them.
    extra, obsm
        Further entries of ``uns[key]``, and of `obsm`.
    """
    labels = [*parts, *[NORMAL] * has_normal]
    names = _names(adata, labels)
    part_names = names[: len(parts)]
    columns = safe_names([*names, *(f"{name} in {group}" for group in groups for name in names)])
    flat = {name: table.reshape(adata.n_vars, -1) for name, table in gene_tables.items()}
    # The layers' totals let a profile's CPM outlast a subset of genes.
    if layers and "totals" not in sample_tables and not any(map(is_lazy, layers.values())):
        totals = [
            stack_blocks(_row_totals, layers[p])[0] if p in layers else np.full(adata.n_obs, np.nan) for p in parts
        ]
        sample_tables = {**sample_tables, "totals": np.column_stack(totals)}
    uns = {
        "n_samples": adata.n_obs,
        "n_covered": int(np.sum(covered)),
        "method": method,
        "parts": list(parts),
        "part_names": part_names,
        "malignant": malignant,
        "rna_per_cell": rna_per_cell,
        "groups": list(groups),
        "has_normal": has_normal,
        "gene_table_columns": columns,
        "params": params,
        "all_parts": list(all_parts or parts),
    }
    if states is not None:
        state_names = _names(adata, list(states.parts.index))
        uns |= {"states": list(states.parts.index), "state_parts": list(states.parts), "state_names": state_names}
        tables = {"state_fractions": states.fractions, "state_sd": states.sd}
        obsm = {name: pd.DataFrame(table, adata.obs_names, state_names) for name, table in tables.items()} | dict(
            obsm or {}
        )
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


def _names(adata: AnnData, labels: list[str]) -> list[str]:
    if "spatialdata_attrs" in adata.uns:  # a SpatialData saves keys of these characters only
        labels = [re.sub(r"[^\w.-]", "_", label) for label in labels]
    return safe_names(labels)


def _row_totals(contribution: Block) -> tuple[np.ndarray]:
    """Add up a block of a layer over the genes that are covered."""
    return (np.asarray(without_gaps(contribution).sum(axis=1), float).ravel(),)


def without_gaps(block: Block) -> Block:
    """Return a block of a layer with 0 for the genes that are not covered."""
    if sparse.issparse(block):
        block = block.tocsr()
        return sparse.csr_matrix((np.fmax(block.data, 0), block.indices, block.indptr), block.shape)
    return np.fmax(block, 0)


def read_decomposition(data: Data, key: str | None = None, *, mod: str | None = None) -> Decomposition:
    """Find the decomposition under `key`, or the only one."""
    adata = modality(data, mod)
    return Decomposition(
        adata, *read_result(adata, key, "decomposition", made_by="`tl.prism`, `tl.tumeric` or `tl.from_fractions`")
    )


@dataclass(frozen=True)
class Decomposition:
    """A stored decomposition, under the user's own labels."""

    adata: AnnData
    key: str
    uns: Mapping[str, Any]

    @property
    def method(self) -> str:
        """The name of the tool: "prism", "tumeric" or "from_fractions"."""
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
    def all_parts(self) -> list[str]:
        """The parts, with those of the reference that no sample shows, and that have no results but a share of 0."""
        return [str(part) for part in self.uns.get("all_parts", self.parts)]

    @property
    def profile_labels(self) -> list[str]:
        """What has a mean profile: the parts, then `normal` if the fit had normal samples."""
        return [*self.parts, *[NORMAL] * bool(self.uns["has_normal"])]

    @property
    def states(self) -> pd.Series:
        """Each state's part, by the state's label."""
        if "states" not in self.uns:
            raise KeyError(f"The fit under {self.key!r} has no shares of states. Run the default `tl.prism`.")
        return pd.Series(list(map(str, self.uns["state_parts"])), list(map(str, self.uns["states"])))

    def state_table(self, name: str = "fractions") -> pd.DataFrame:
        """Return a copy of the shares, or the `sd`, of the states of `parts`."""
        states, table = self.states, self.column("obsm", f"state_{name}")[list(self.uns["state_names"])]
        return pd.DataFrame(table.to_numpy(copy=True), self.adata.obs_names, states.index).loc[
            :, states.isin(self.parts)
        ]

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

    @property
    def has_totals(self) -> bool:
        """Whether each layer's sums are known. Lazy layers and format 1 have none, and users may delete them."""
        return self.has("obsm", "totals") and slot_name(self.key, "totals") in self.adata.obsm

    @property
    def is_subset(self) -> bool:
        """Whether samples have been dropped since the fit, so that its mean profiles are no longer theirs."""
        return bool(self.uns.get("n_samples", self.adata.n_obs) != self.adata.n_obs)

    def require_all_samples(self) -> None:
        """Refuse to make a new result from mean profiles of other samples than those at hand."""
        if self.is_subset:
            raise ValueError(
                f"The mean profiles under {self.key!r} are of {self.uns['n_samples']} samples, and this object has "
                f"{self.adata.n_obs}. Run `tl.{self.method}` again on these, or make this call before subsetting."
            )

    def part_or_malignant(self, part: str | None) -> str:
        """Return the part that was named, or else the cancer cells."""
        if part is None and self.malignant is None:
            raise ValueError(f"No part of this fit is malignant. Pass `part=` as one of {preview(self.parts)}.")
        return str(self.malignant if part is None else part)

    def has(self, slot: str, name: str) -> bool:
        """Tell whether the fit wrote this piece, such as ``("varm", "reliability")``."""
        return slot_name(self.key, name) in list(self.uns["slots"].get(slot, ()))

    def column(self, slot: str, name: str) -> Any:
        """Return one of the fit's `obs` or `var` columns, or an entry of another slot as it is stored."""
        store, stored_name = getattr(self.adata, slot), slot_name(self.key, name)
        if stored_name not in store:
            raise KeyError(f"{slot}[{stored_name!r}] is missing. Run `tl.{self.method}` again to write it.")
        return store[stored_name]

    def sample_table(self, name: str) -> pd.DataFrame:
        """Return a copy of a samples x parts table."""
        table = self.column("obsm", name)[list(self.uns["part_names"])]
        return pd.DataFrame(table.to_numpy(copy=True), self.adata.obs_names, self.parts)

    def gene_table(self, name: str, group: str | None = None) -> pd.DataFrame:
        """Return a copy of a genes x parts table (and `normal`, if given), for the whole cohort or one group."""
        labels, start = self.profile_labels, 0
        if group is not None:
            require_known(str(group), self.groups, "group")
            start = (1 + self.groups.index(str(group))) * len(labels)
        table = self.column("varm", name)[list(self.uns["gene_table_columns"][start : start + len(labels)])]
        return pd.DataFrame(table.to_numpy(copy=True), self.adata.var_names, labels)

    def contribution(self, part: str) -> Matrix:
        """Return the part's layer: samples x all genes, NaN for a gene that is not covered."""
        require_known(str(part), self.all_parts, "part")
        if str(part) not in self.parts and self.layered_parts:
            return 0 * self.contribution(self.layered_parts[0])
        if str(part) not in self.layered_parts:
            raise KeyError(
                f"The fit under {self.key!r} kept no layer for {part!r} (it kept: {preview(self.layered_parts)}). "
                f"Run it again with {part!r} in `profiles=`."
            )
        name = self.uns["part_names"][self.parts.index(str(part))]
        layer = self.column("layers", name)
        if self.has_totals and self.covered.sum() == self.uns["n_covered"] and not is_lazy(layer):
            first = slice(0, _CHECKED_ROWS)
            totals = self.column("obsm", "totals")[name].to_numpy()[first]
            if not np.allclose(_row_totals(take_rows(layer, first))[0], totals, rtol=1e-3):
                raise ValueError(
                    f"layers[{slot_name(self.key, name)!r}] has changed since the fit. Run `tl.{self.method}` again, "
                    "and normalise what `get.profiles` returns, not the layer."
                )
        # A layer that is mostly empty is stored sparse, whatever the input.
        return layer.toarray() if sparse.issparse(layer) and self.uns.get("is_dense") else layer
