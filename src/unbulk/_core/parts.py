"""What follows from a stored decomposition: shares of cells, profiles within a part, and its input."""

from __future__ import annotations

import re
from functools import reduce
from operator import add
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from unbulk._core.blocks import is_lazy
from unbulk._core.decomposition import without_gaps
from unbulk._core.fingerprint import Fingerprint, Match
from unbulk._core.inputs import preview
from unbulk._core.provenance import find_input, fingerprint

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from unbulk._core.blocks import Block, Matrix
    from unbulk._core.decomposition import Decomposition


def cell_fractions(
    decomposition: Decomposition, rna_per_cell: Mapping[str, float] | pd.Series | None = None
) -> pd.DataFrame:
    """Return each sample's shares of cells, by the given or the stored RNA content of a cell of each part."""
    sizes = decomposition.rna_per_cell if rna_per_cell is None else cell_sizes(rna_per_cell, decomposition.parts)
    if sizes is None:
        raise ValueError(
            f"The fit under {decomposition.key!r} has no cell sizes, so it cannot give shares of cells. Pass "
            "`rna_per_cell=`, or make the reference from counts of cells or with `n_cells_key`."
        )
    cells = decomposition.fractions / sizes
    return cells.div(cells.sum(axis=1, skipna=False), axis=0)


def part_profiles(decomposition: Decomposition, part: str, *, normalize: bool = True) -> Matrix:
    """Return a new samples x covered genes matrix: the part's profile in CPM, or else its contribution."""
    genes = np.flatnonzero(decomposition.covered)
    contribution = decomposition.contribution(part)
    if normalize and decomposition.signed:
        shares = decomposition.fractions[str(part)].to_numpy(np.float32)
        values = contribution[:, genes]
        return (values.toarray() if sparse.issparse(values) else values) / np.where(shares > 0, shares, np.nan)[:, None]
    if normalize and len(genes) < decomposition.uns.get("n_covered", 0):
        if not decomposition.has_totals:
            raise ValueError(
                f"Genes have been dropped since {decomposition.key!r} was fitted, and a lazy fit keeps no totals to "
                "give CPM by. Get the profiles first, from all genes, and subset the result."
            )
        factors = per_million(decomposition.sample_table("totals")[str(part)].to_numpy()).astype(np.float32)
        values = part_profiles(decomposition, part, normalize=False)
        return values.multiply(factors[:, None]).tocsr() if sparse.issparse(values) else values * factors[:, None]
    if is_lazy(contribution):
        rows = contribution.rechunk({1: -1})
        values = rows.map_blocks(_on_genes, genes, normalize, chunks=(rows.chunks[0], len(genes)), meta=rows._meta)
    else:
        values = _on_genes(contribution, genes, normalize)
    return values


def fitted_input(decomposition: Decomposition) -> tuple[AnnData, str | None, str | None]:
    """Return an object and a layer that hold the expression that was split, and its unit.

    Where X has been normalised since, that is a copy of it in a layer, X with the normalisation undone, or the sum of
    the parts. The last has 0 for genes that are not covered.
    """
    adata, unit = decomposition.adata, decomposition.params.get("unit")
    found, layer = find_input(adata, decomposition.key)
    if found is Match.SAME or (found is Match.UNKNOWN and (layer is not None or "log1p" not in adata.uns)):
        return adata, layer, unit
    known = fingerprint(adata, decomposition.key)
    matrix = known.restore(adata.X) if known and layer is None else None
    if matrix is None:
        matrix, unit = _sum_of_parts(decomposition, known), re.sub(r"\w+\((\w+).*", r"\1", unit or "linear")
    if matrix is not None:
        return AnnData(matrix, adata.obs[[]], adata.var), None, unit
    if found is Match.UNKNOWN:
        return adata, layer, None
    raise ValueError(
        f"This needs the expression that {decomposition.key!r} was fitted to, but "
        f"{'X' if layer is None else f'the layer {layer!r}'} has changed, and the fit's layers do not add up to it. "
        "Put the original values into any layer, or make this call before normalising."
    )


def _sum_of_parts(decomposition: Decomposition, known: Fingerprint | None) -> Matrix | None:
    is_whole = decomposition.layered_parts == decomposition.parts and decomposition.fractions.notna().all(axis=None)
    if decomposition.signed or not is_whole:
        return None
    total = reduce(add, map(decomposition.contribution, decomposition.parts))
    total = total.map_blocks(without_gaps, meta=total._meta) if is_lazy(total) else without_gaps(total)
    is_logged = "(" in decomposition.params.get("unit", "")
    found = known.match(total, decomposition.covered) if known else Match.UNKNOWN
    return total if found in (Match.SAME, Match.UNKNOWN) or (is_logged and found is Match.NORMALISED) else None


def cell_sizes(rna_per_cell: Mapping[str, float] | pd.Series, parts: list[str]) -> np.ndarray:
    """Return the RNA content of a cell of each part, in the parts' order."""
    sizes = pd.Series(rna_per_cell, dtype=np.float64).rename(index=str).reindex(parts)
    bad = sizes.index[~((sizes > 0) & np.isfinite(sizes))]
    if len(bad):
        raise ValueError(f"`rna_per_cell` needs a positive number for every part, but has none for {preview(bad)}.")
    return sizes.to_numpy()


def _on_genes(contribution: Block, genes: np.ndarray, normalize: bool) -> Block:
    """Copy the genes' columns, and scale each row to a million where asked."""
    if sparse.issparse(contribution):
        rows = contribution.tocsr()[:, genes]
        if normalize:
            rows.data *= np.repeat(per_million(np.asarray(rows.sum(axis=1)).ravel()), np.diff(rows.indptr))
        return rows
    values = np.asarray(contribution).take(genes, axis=1)
    if normalize:
        values *= per_million(values.sum(1, np.float64, where=values > 0))[:, None]
    return values


def per_million(totals: np.ndarray) -> np.ndarray:
    """Return the factors that bring these totals to a million, and 0 for an empty one."""
    return 1e6 / np.where(totals > 0, totals, np.inf)


def with_absent(shares: pd.DataFrame, labels: Sequence[str]) -> pd.DataFrame:
    """Give a share of 0 to the parts or states that a fit left out."""
    return shares.reindex(columns=labels, fill_value=0.0).where(shares.notna().any(axis=1), axis=0)
