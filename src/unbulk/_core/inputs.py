"""Find the object, column or choice that a user's arguments name."""

from __future__ import annotations

from typing import TYPE_CHECKING

from anndata import AnnData

from unbulk._core.annotations import load_annotations
from unbulk._core.holders import CONTAINERS, column_holders, joined_column
from unbulk._core.provenance import require_current_column

if TYPE_CHECKING:
    from collections.abc import Collection, Iterable

    import pandas as pd
    from mudata import MuData

type Data = AnnData | MuData


def preview(names: Iterable[object], most: int = 12) -> str:
    """Quote the first few names for a message."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest if quoted else "none"


def require_known(name: object, known: Collection[object], what: str) -> None:
    """Raise a KeyError that lists the known names, unless `name` is one of them."""
    if name not in known:
        raise KeyError(f"Unknown {what} {name!r}. Choose from: {preview(known, most=40)}.")


def rows_with(table: pd.DataFrame, column: str, label: object, what: str) -> pd.DataFrame:
    """Keep a table's rows that have this label, which must be one of the column's; None keeps all."""
    if label is None:
        return table
    require_known(str(label), list(table[column].unique()), what)
    return table[table[column] == str(label)].reset_index(drop=True)


def require_choice(value: object, choices: Collection[object], argument: str) -> None:
    """Raise a ValueError unless `value` is one of an argument's fixed choices."""
    if value not in choices:
        raise ValueError(f"`{argument}` must be one of {preview(choices)}, not {value!r}.")


def require_unique_samples(adata: AnnData) -> None:
    """Refuse repeated sample names, since everything is joined by name."""
    repeated = adata.obs_names[adata.obs_names.duplicated()].unique()
    if len(repeated):
        raise ValueError(
            f"Duplicate sample names: {preview(repeated)}. Rename them, for example with `.obs_names_make_unique()`."
        )


def modality(data: Data, mod: str | None = None) -> AnnData:
    """Return an AnnData itself, or a MuData's modality or SpatialData's table: `mod`, else the evident one."""
    if isinstance(data, AnnData):
        if mod is not None:
            raise ValueError(f"`mod={mod!r}` needs a MuData, but this is an AnnData. Leave `mod` out.")
        return load_annotations(data)
    members = getattr(data, "mod", getattr(data, "tables", None))
    if members is None or callable(members):  # a DataFrame has a method called mod
        raise TypeError(f"Expected an AnnData or a MuData, not {type(data).__name__}. `pp.read_bulk` reads tables.")
    if mod is None:
        candidates = [name for name in members if len(members) == 1 or name.lower() in ("rna", "table")]
        if len(candidates) != 1:
            raise ValueError(f"Say which modality to use: pass `mod=` as one of {preview(members)}.")
        mod = candidates[0]
    require_known(mod, members, "modality")
    CONTAINERS[id(members[mod])] = data
    return load_annotations(members[mod])


def obs_holders(data: Data, mod: str | None = None) -> dict[str, Data]:
    """Name the object that each `obs` column is taken from: the modality, else the MuData, else another modality."""
    return column_holders(modality(data, mod), data)


def obs_column(data: Data, name: str, *, mod: str | None = None) -> pd.Series:
    """Return a column for the modality's samples. One of the MuData or of another modality is joined by sample name."""
    holders = obs_holders(data, mod)
    require_known(name, holders, "obs column")
    require_current_column(holders[name], name)
    return joined_column(modality(data, mod), holders[name], name)


def obs_groups(data: Data, name: str, *, mod: str | None = None) -> pd.Series:
    """Return a column as a categorical of text labels, in the user's order and without unused categories."""
    groups = obs_column(data, name, mod=mod).astype("category").cat.remove_unused_categories()
    return groups.cat.rename_categories([str(label) for label in groups.cat.categories])


def working_copy(data: Data, *, copy: bool) -> Data:
    """Return the object that a `tl` function writes to."""
    if not copy:
        return data
    if hasattr(data, "tables"):
        from spatialdata import deepcopy

        return deepcopy(data)
    return data.to_memory(copy=True) if isinstance(data, AnnData) and data.isbacked else data.copy()
