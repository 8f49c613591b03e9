"""Bring the small tables of a lazily read AnnData into memory."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from unbulk._core.blocks import is_lazy
from unbulk._core.stores import require_stores

if TYPE_CHECKING:
    from anndata import AnnData


def load_annotations(adata: AnnData) -> AnnData:
    """Load the tables and results that `read_lazy` left on disk, in place. Matrices stay lazy."""
    if isinstance(adata.obs, pd.DataFrame) and isinstance(adata.var, pd.DataFrame):
        return adata
    require_stores(adata.layers.values())
    adata.obs, adata.var = loaded(adata.obs), loaded(adata.var)
    for tables in (adata.obsm, adata.varm):
        for name, table in list(tables.items()):
            tables[name] = table if is_lazy(table) else loaded(table)
    for key, entry in list(adata.uns.items()):
        if isinstance(entry, dict) and "unbulk_version" in entry:
            adata.uns[key] = loaded(entry)
    return adata


def loaded(value: Any) -> Any:
    """Bring a lazy array or table, or a dict of them, into memory."""
    if isinstance(value, dict):
        return {name: loaded(item) for name, item in value.items()}
    if is_lazy(value):
        return value.compute()
    return value.to_memory() if hasattr(value, "to_memory") and hasattr(value, "columns") else value
