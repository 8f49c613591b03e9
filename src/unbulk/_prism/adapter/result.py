"""Split the bulk by a fit, and store the decomposition."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.arguments import as_names
from unbulk._core.blocks import is_lazy, is_sparse, memory_bytes, stored_entries
from unbulk._core.decomposition import write_decomposition
from unbulk._core.inputs import require_known
from unbulk._core.log import logger, warn
from unbulk._prism.adapter.background import background_share, with_background
from unbulk._prism.adapter.problem import tally
from unbulk._prism.gene_filter import FITTED, NOT_IN_REFERENCE
from unbulk._prism.problem import CONVERGED, NO_COUNTS, Problem
from unbulk._prism.split import split_cohort

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from anndata import AnnData

    from unbulk._core.blocks import Matrix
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
        *((positions >= 0).sum(), adata.n_vars, 100 * read_share, tally(reasons[positions >= 0])),
    )
    if (status != CONVERGED).any():
        warn(f"Samples: {tally(status)}. See obs['{key}_status'].")
    write_decomposition(
        adata,
        key,
        method="prism",
        parts=reference.types,
        malignant=reference.malignant,
        sample_tables={"fractions": split.fractions, **fit.sample_tables},
        gene_tables={"mean": split.mean, "sd": split.standard_error}
        | {name: on_bulk_genes(table) for name, table in fit.gene_tables.items()},
        layers={
            reference.types[index]: with_background(layer, split.fractions[:, index], problem)
            for index, layer in zip(types, split.layers, strict=True)
        },
        covered=positions >= 0,
        obs={"status": pd.Categorical(status), **fit.obs, **background_share(problem)},
        var={"fitted": reasons == FITTED, "status": pd.Categorical(reasons), "gene": shared_names}
        | {name: on_bulk_genes(values) for name, values in fit.var.items()},
        params=params,
        rna_per_cell=reference.rna_per_cell if fit.rna_per_cell is None else fit.rna_per_cell,
        groups=() if groups is None else list(groups.cat.categories),
        extra={"matched_read_share": float(read_share), **fit.extra},
    )


def _on_bulk_genes(positions: np.ndarray, values: np.ndarray) -> np.ndarray:
    spread = values[positions].astype(np.float64)
    spread[positions < 0] = np.nan
    return spread


def _layer_bytes(matrix: Matrix) -> int:
    if matrix is None or is_lazy(matrix):
        return 0
    if is_sparse(matrix):
        return 4 * stored_entries(matrix)
    return 4 * matrix.shape[0] * matrix.shape[1]
