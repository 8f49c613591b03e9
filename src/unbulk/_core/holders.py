"""Find the `obs` columns that go with an AnnData: its own, and those of the MuData that it was taken from."""

from __future__ import annotations

from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData

    from unbulk._core.inputs import Data

# A modality does not know its MuData, whose columns the result store must see. By the modality's id.
CONTAINERS: WeakValueDictionary[int, Data] = WeakValueDictionary()


def column_holders(adata: AnnData, data: Data | None = None) -> dict[str, Data]:
    """Name the object that each column is taken from: the modality, else the MuData, else another modality."""
    container: Data = CONTAINERS.get(id(adata), adata) if data is None else data
    members = list(getattr(container, "mod", {}).values())
    holders: dict[str, Data] = {}
    for holder in (adata, container, *members) if any(member is adata for member in members) else (adata,):
        for name in holder.obs:
            holders.setdefault(name, holder)
    return holders


def joined_column(adata: AnnData, holder: Data, name: str) -> pd.Series:
    """Return a holder's column for the modality's samples, by name."""
    return adata.obs[name] if holder is adata else holder.obs[name].reindex(adata.obs_names)
