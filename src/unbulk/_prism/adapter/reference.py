"""The one writer and reader of a reference: an AnnData of sums over cells."""

from __future__ import annotations

from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import AnnData

from unbulk._core.annotations import load_annotations
from unbulk._core.blocks import dense, take_rows
from unbulk._core.indicator import indicator
from unbulk._core.inputs import preview
from unbulk._core.results import FORMAT_VERSION
from unbulk._prism.reference import Reference

if TYPE_CHECKING:
    from collections.abc import Mapping

LABELS = ["cell_type", "state", "patient"]
_KEY = "unbulk_reference"
ROLE, STATED_SIZE = "unbulk_role", "unbulk_rna_per_cell"  # optional columns, the same within a type
SUMS = ["scale", "n_observations", "n_cells", "total_counts"]


def reference_rows(labels: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    """Return each observation's row, or -1 without a cell type, and the rows' labels in category order."""
    grouped = labels.groupby(LABELS, observed=True)
    return grouped.ngroup().fillna(-1).to_numpy(np.int64), grouped.size().index.to_frame(index=False)


def write_reference(
    labels: pd.DataFrame,
    var: pd.DataFrame,
    *,
    sums: Mapping[str, np.ndarray],
    malignant: str | None,
    per_length: bool,
) -> AnnData:
    """Build a reference from labelled sums (see `Reference`), adding up those that share their labels."""
    codes, rows = reference_rows(labels)
    merge = indicator(codes, len(rows))
    obs = pd.DataFrame({name: rows[name].cat.remove_unused_categories().array for name in LABELS})
    obs = obs.assign(**{name: merge @ sums[name] for name in SUMS}).set_axis(obs.index.astype(str))
    uns = {"format_version": FORMAT_VERSION, "unbulk_version": version("unbulk"), "malignant": malignant}
    uns["per_length"] = per_length
    return AnnData(merge @ sums["counts"], obs, var.copy(), {_KEY: uns}, layers={"squares": merge @ sums["squares"]})


def describe_types(reference: AnnData, roles: Mapping[str, str], sizes: Mapping[str, float]) -> AnnData:
    """Give a reference's types their roles and their stated RNA per cell."""
    types = reference.obs["cell_type"].astype(str)
    if roles:
        reference.obs[ROLE] = pd.Categorical(types.map(roles).fillna(""))
    if sizes:
        reference.obs[STATED_SIZE] = types.map(sizes).astype(float)
    return reference


def _by_type(obs: pd.DataFrame, column: str) -> dict[str, Any]:
    return obs[column].set_axis(obs["cell_type"].astype(str)).dropna().to_dict() if column in obs else {}


def read_reference(adata: AnnData) -> Reference:
    """Read a reference, which may have been saved, or subset by rows or genes."""
    if not isinstance(adata, AnnData) or _KEY not in adata.uns:
        raise ValueError(
            "`reference` is not a summarised reference. Make one from your cells with `pp.reference`, "
            "or from summed profiles with `pp.reference_from_profiles`."
        )
    load_annotations(adata)
    uns, obs = adata.uns[_KEY], adata.obs
    if uns["format_version"] > FORMAT_VERSION:
        raise ValueError(f"This reference was written by the newer unbulk {uns['unbulk_version']}. Upgrade unbulk.")
    missing = [name for name in (*LABELS, *SUMS) if name not in obs] + ["squares"] * ("squares" not in adata.layers)
    if missing:
        raise ValueError(f"The reference has lost {preview(missing)}. Make it again with `pp.reference`.")
    if 0 in adata.shape:
        raise ValueError(f"The reference is empty: it has {adata.n_obs} rows and {adata.n_vars} genes.")
    types = obs["cell_type"].astype("category").cat.remove_unused_categories()
    if types.isna().any():
        raise ValueError("Some rows of the reference have no `cell_type`. To rename types, use `pp.merge_types`.")
    labels = [str(label) for label in types.cat.categories]
    return Reference(
        counts=dense(take_rows(adata.X, slice(None))),
        squares=dense(take_rows(adata.layers["squares"], slice(None))),
        **{name: obs[name].to_numpy(np.float64) for name in SUMS},
        row_type=types.cat.codes.to_numpy(np.int64),
        row_state=obs.groupby(["cell_type", "state"], observed=True, dropna=False).ngroup().to_numpy(),
        state_labels=obs["state"].astype(str).to_numpy(object),
        row_patient=obs.groupby("patient", observed=True, dropna=False).ngroup().to_numpy(),
        types=labels,
        malignant=uns.get("malignant") if uns.get("malignant") in labels else None,
        var=adata.var,
        per_length=bool(uns.get("per_length")),
        roles={name: role for name, role in _by_type(obs, ROLE).items() if role},
        stated_sizes=_by_type(obs, STATED_SIZE),
    )
