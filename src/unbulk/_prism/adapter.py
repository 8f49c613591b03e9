"""What every PRISM model shares: matching bulk and reference beforehand, and splitting and storing afterwards."""

from __future__ import annotations

import warnings
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.arguments import as_names
from unbulk._core.blocks import is_lazy, is_sparse, memory_bytes, stored_entries
from unbulk._core.decomposition import write_decomposition
from unbulk._core.indicator import first_members
from unbulk._core.inputs import preview, require_known, require_unique_samples
from unbulk._core.log import logger
from unbulk._io.expression import read_count_factors
from unbulk._io.genes import gene_info, gene_symbols, locate_genes, match_genes
from unbulk._prism.gene_filter import FITTED, NOT_IN_REFERENCE, are_usable, gene_status
from unbulk._prism.problem import CONVERGED, NO_COUNTS, Problem, SharedGenes
from unbulk._prism.split import split_cohort

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from anndata import AnnData

    from unbulk._core.blocks import Matrix
    from unbulk._io.expression import Expression
    from unbulk._prism.problem import Fit
    from unbulk._prism.reference import Reference


def layer_types(profiles: bool | str | Sequence[str], reference: Reference, matrix: Matrix) -> np.ndarray:
    """Return the positions of the types that get a layer, refusing more than would fit in memory."""
    names = (reference.types if profiles else []) if isinstance(profiles, bool | np.bool_) else as_names(profiles)
    for name in names:
        require_known(name, reference.types, "cell type in `profiles`")
    types = np.flatnonzero(np.isin(reference.types, names))
    needed, available = len(types) * _layer_bytes(matrix), memory_bytes()
    if needed > available:
        raise MemoryError(
            f"{len(types)} layers would take {needed / 1e9:.1f} GB, but only {available / 1e9:.1f} GB are free. "
            "Pass `profiles=` as a list of the types you need, or False, or give X as a Dask array."
        )
    return types


def match_problem(
    adata: AnnData,
    expression: Expression,
    reference: Reference,
    *,
    keep_genes: str | Sequence[str],
    libraries: np.ndarray,
    replicates: np.ndarray,
    n_jobs: int | None,
) -> Problem:
    """Match the genes of bulk and reference, and choose those to fit."""
    require_unique_samples(adata)
    match = match_genes(adata.var, reference.var)
    first = first_members(match.query)
    var = gene_info(adata.var).iloc[first].set_axis(match.names)
    symbols = gene_symbols(adata.var)[first]
    # Ids of other species have no known symbol, but the reference may give one.
    given = gene_symbols(reference.var)[first_members(match.target)]
    var["symbol"] = symbols.where(~symbols.str.match(r"ENS[A-Z]*G\d|\d+$"), given)
    matched = reference.on_genes(match.target, var)
    kept = _kept_genes(adata.var, match.query, len(var), [keep_genes] if isinstance(keep_genes, str) else keep_genes)
    status = gene_status(matched, kept)
    if (status == FITTED).sum() < len(matched.types):
        raise ValueError(
            f"Only {(status == FITTED).sum()} of the {len(var)} shared genes are fit to use ({_tally(status)}), "
            f"for {len(matched.types)} cell types. Pass more genes, or name some in `keep_genes`."
        )
    silent = np.asarray(matched.types)[~matched.by_type(matched.counts[:, status == FITTED]).any(axis=1)]
    if len(silent):
        raise ValueError(f"The reference has no counts for {preview(silent)} on the genes shared with the bulk.")
    if len(var) > 5000 and are_usable(status).all() and not kept.any():
        message = "No ribosomal or other gene family was recognised, so none is filtered. Add a `symbol` column to var."
        warnings.warn(message, stacklevel=3)
    if merged := match.merged(adata.var_names):
        examples = preview(map(" + ".join, merged.values()), 5)
        logger.info("Summed rows that name one gene, for %d genes: %s.", len(merged), examples)
    factors = read_count_factors(adata, expression.quantity)
    return Problem(
        expression.matrix,
        expression.quantity,
        SharedGenes(match.query, len(var)),
        matched,
        status,
        kept,
        libraries,
        replicates,
        n_jobs,
        None if factors is None else factors[first],
    )


def store_fit(
    adata: AnnData,
    key: str,
    problem: Problem,
    *,
    fit: Fit,
    types: np.ndarray,
    groups: pd.Series | None,
    params: Mapping[str, Any],
) -> None:
    """Split the bulk by a fit, and write the decomposition."""
    reference, positions = problem.reference, problem.shared.positions
    codes = np.full(adata.n_obs, -1) if groups is None else groups.cat.codes.to_numpy(np.int64)
    split = split_cohort(problem, fit, types=types, groups=codes)
    on_bulk_genes = partial(_on_bulk_genes, positions)
    gene_reasons = problem.gene_status if fit.gene_status is None else fit.gene_status
    reasons = np.where(positions >= 0, gene_reasons[positions], NOT_IN_REFERENCE)
    status = np.where(np.isnan(split.fractions[:, 0]) & (fit.status == CONVERGED), NO_COUNTS, fit.status)
    shared_names = pd.Categorical.from_codes(positions, reference.var.index)
    read_share = split.gene_totals[positions >= 0].sum() / max(split.gene_totals.sum(), 1e-300)
    logger.info(
        "Matched %d of %d bulk genes, which hold %.1f%% of the reads: %s.",
        *((positions >= 0).sum(), adata.n_vars, 100 * read_share, _tally(reasons[positions >= 0])),
    )
    if (status != CONVERGED).any():
        warnings.warn(f"Samples: {_tally(status)}. See obs['{key}_status'].", stacklevel=3)
    write_decomposition(
        adata,
        key,
        method="prism",
        parts=reference.types,
        malignant=reference.malignant,
        sample_tables={"fractions": split.fractions, **fit.sample_tables},
        gene_tables={"mean": split.mean, "sd": split.standard_error}
        | {name: on_bulk_genes(table) for name, table in fit.gene_tables.items()},
        layers={reference.types[index]: layer for index, layer in zip(types, split.layers, strict=True)},
        covered=positions >= 0,
        obs={"status": pd.Categorical(status), **fit.obs},
        var={"fitted": reasons == FITTED, "status": pd.Categorical(reasons), "gene": shared_names}
        | {name: on_bulk_genes(values) for name, values in fit.var.items()},
        params=params,
        rna_per_cell=reference.rna_per_cell,
        groups=() if groups is None else list(groups.cat.categories),
        extra={"matched_read_share": float(read_share), **fit.extra},
    )


def _kept_genes(var: pd.DataFrame, positions: np.ndarray, n_shared: int, names: Sequence[str]) -> np.ndarray:
    kept = np.zeros(n_shared, bool)
    if len(names):
        found = locate_genes(var, list(names))
        found = np.where(found >= 0, positions[found], -1)
        if (found < 0).any():
            missing = preview(np.asarray(names)[found < 0])
            warnings.warn(f"These `keep_genes` are not in both bulk and reference: {missing}.", stacklevel=4)
        kept[found[found >= 0]] = True
    return kept


def _on_bulk_genes(positions: np.ndarray, values: np.ndarray) -> np.ndarray:
    spread = values[positions].astype(np.float64)
    spread[positions < 0] = np.nan
    return spread


def _tally(labels: np.ndarray) -> str:
    return ", ".join(f"{count} {label}" for label, count in pd.Series(labels).value_counts().items())


def _layer_bytes(matrix: Matrix) -> int:
    if matrix is None or is_lazy(matrix):
        return 0
    if is_sparse(matrix):
        return 4 * stored_entries(matrix)
    return 4 * matrix.shape[0] * matrix.shape[1]
