"""Find the genes that a plot is asked for, and name their unit."""

from __future__ import annotations

from typing import TYPE_CHECKING

from unbulk._core.arguments import as_names
from unbulk._core.inputs import preview
from unbulk._io.genes import locate_genes

if TYPE_CHECKING:
    from collections.abc import Sequence

    from unbulk._core.decomposition import Decomposition


def find_genes(fit: Decomposition, genes: str | Sequence[str]) -> dict[str, int]:
    """Give each name, as typed, its position among the genes."""
    names = as_names(genes)
    if not names:
        raise ValueError("Name at least one gene.")
    positions = dict(zip(names, locate_genes(fit.adata.var, names).tolist(), strict=True))
    if unknown := [name for name, position in positions.items() if position < 0]:
        raise KeyError(f"Unknown gene {preview(unknown)}. The genes are named like {preview(fit.adata.var_names[:4])}.")
    return positions


def unit_label(fit: Decomposition) -> str:
    """Name the unit of the mean profiles."""
    quantity = str(fit.params["quantity"]) if fit.method == "tumeric" else "cpm"
    return {"linear": "input units", "log_ratio": "log ratio"}.get(quantity, quantity.upper())
