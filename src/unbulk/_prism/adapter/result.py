"""Split the bulk by a fit, and store the decomposition."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.arguments import as_names
from unbulk._core.blocks import is_lazy, is_sparse, memory_bytes, one_blas_thread, stored_entries
from unbulk._core.decomposition import States, write_decomposition
from unbulk._core.indicator import indicator
from unbulk._core.inputs import require_known
from unbulk._core.log import logger, warn
from unbulk._io.genes import gene_info
from unbulk._prism.adapter.background import background_share, with_background
from unbulk._prism.adapter.problem import tally
from unbulk._prism.gene_filter import FITTED, NO_READS, NOT_IN_REFERENCE, vary_anyway
from unbulk._prism.levels import ByShares
from unbulk._prism.problem import CONVERGED, NO_COUNTS, Problem
from unbulk._prism.split import Modelled, is_dense, split_cohort

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from anndata import AnnData

    from unbulk._core.blocks import Matrix
    from unbulk._prism.problem import Fit
    from unbulk._prism.reference import Reference

_MOST_SAMPLES = 128  # that the genes which the reference lacks are learned from


def layer_types(profiles: bool | str | Sequence[str], labels: list[str], matrix: Matrix) -> np.ndarray:
    """Return the positions of the types that get a layer, refusing more than would fit in memory."""
    names = (labels if profiles else []) if isinstance(profiles, bool | np.bool_) else as_names(profiles)
    for name in names:
        require_known(name, labels, "cell type in `profiles`")
    types = np.flatnonzero(np.isin(labels, names))
    needed, available = len(types) * _layer_bytes(matrix), memory_bytes()
    if needed > available:
        raise MemoryError(
            f"{len(types)} layers would take {needed / 1e9:.1f} GB, but only {available / 1e9:.1f} GB are free. "
            "Pass `profiles=` as a list of the types you need, or False, or give X as a Dask array."
        )
    return types


def genes_by_shares(var: pd.DataFrame, chosen: np.ndarray, quantity: str) -> ByShares:
    """Prepare to learn the levels of the chosen genes."""
    genes = gene_info(var)
    varies = vary_anyway(genes["symbol"], genes["chromosome"])
    return ByShares(np.where(chosen, np.cumsum(chosen) - 1, -1), varies, quantity == "counts")


def learn_lacking_genes(var: pd.DataFrame, problem: Problem, shares: np.ndarray, libraries: np.ndarray) -> ByShares:
    """Learn, in each library, how the genes that the reference lacks follow the shares."""
    by_shares, reference = genes_by_shares(var, problem.shared.positions < 0, problem.quantity), problem.reference
    profiles = reference.by_type(reference.counts)
    learn = partial(by_shares.learn, problem.matrix, profiles=profiles, most=_MOST_SAMPLES, n_jobs=problem.n_jobs)
    own = (np.where(libraries[:, None] == code, shares, np.nan) for code in range(libraries.max() + 1))
    return replace(by_shares, levels=tuple(learn(some, reference.malignant_index) for some in own))


def group_codes(adata: AnnData, groups: pd.Series | None) -> np.ndarray:
    """Code the samples' groups, with -1 for none."""
    return np.full(adata.n_obs, -1) if groups is None else groups.cat.codes.to_numpy(np.int64)


@one_blas_thread()
def store_fit(
    adata: AnnData,
    key: str,
    problem: Problem,
    *,
    whole: Reference,
    fit: Fit,
    types: np.ndarray,
    groups: pd.Series | None,
    params: Mapping[str, Any],
) -> None:
    """Split the bulk by a fit, and write the decomposition. The `whole` reference may have types that it left out."""
    reference, positions = problem.reference, problem.shared.positions
    libraries = problem.libraries * (not params.get("spots"))  # one slide is too shallow to learn from
    by_shares = problem.frozen_genes or learn_lacking_genes(adata.var, problem, fit.shares, libraries)
    split = split_cohort(
        problem.matrix,
        Modelled(problem.shared, fit.split, fit.per_row, problem.read_factors),
        by_shares,
        shares=fit.shares,
        libraries=libraries,
        types=types,
        groups=group_codes(adata, groups),
        n_jobs=problem.n_jobs,
    )
    on_bulk_genes = partial(_on_bulk_genes, positions)
    gene_reasons = problem.gene_status if fit.gene_status is None else fit.gene_status
    reasons = np.select([positions >= 0, split.gene_totals > 0], [gene_reasons[positions], NOT_IN_REFERENCE], NO_READS)
    gene_tables = {name: on_bulk_genes(table) for name, table in fit.gene_tables.items()}
    if "reliability" in gene_tables:
        found = np.average([levels.reliability for levels in by_shares.levels], 0, np.bincount(libraries))
        gene_tables["reliability"][positions < 0] = found.T[by_shares.positions[positions < 0]]
    status = np.where(np.isnan(split.fractions[:, 0]) & (fit.status == CONVERGED), NO_COUNTS, fit.status)
    shared_names = pd.Categorical.from_codes(positions, reference.var.index)
    read_share = split.gene_totals[positions >= 0].sum() / max(split.gene_totals.sum(), 1e-300)
    logger.info(
        "Matched %d of %d genes, with %.0f%% of the reads, and fitted the fractions on %d of them.",
        *((positions >= 0).sum(), adata.n_vars, 100 * read_share, (reasons == FITTED).sum()),
    )
    if (status != CONVERGED).any():
        warn(f"Samples: {tally(status)}. See obs['{key}_status'].")
    totals = (
        {"totals": split.totals} if len(types) and problem.background is None and not is_lazy(problem.matrix) else {}
    )
    write_decomposition(
        adata,
        key,
        method="prism",
        parts=reference.types,
        malignant=reference.malignant,
        sample_tables={"fractions": split.fractions, **totals, **fit.sample_tables},
        gene_tables={"mean": split.mean, "sd": split.standard_error, **gene_tables},
        layers={
            reference.types[index]: with_background(layer, split.fractions[:, index], problem)
            for index, layer in zip(types, split.layers, strict=True)
        },
        covered=reasons != NO_READS,
        obs={"status": pd.Categorical(status), **fit.obs, **background_share(problem)},
        var={"fitted": reasons == FITTED, "status": pd.Categorical(reasons), "gene": shared_names}
        | {name: on_bulk_genes(values) for name, values in fit.var.items()},
        params=params,
        rna_per_cell=reference.rna_per_cell if fit.rna_per_cell is None else fit.rna_per_cell,
        all_parts=list(dict.fromkeys([*whole.types, *reference.types])),
        states=_states(fit, fit.sample_tables.get("fractions", split.fractions), reference, whole),
        groups=() if groups is None else list(groups.cat.categories),
        extra={"is_dense": is_dense(problem.matrix), "matched_read_share": float(read_share), **fit.extra},
    )


def _states(fit: Fit, fractions: np.ndarray, reference: Reference, whole: Reference) -> States | None:
    """Scale each type's states to its share after the split, and add those of the types that were left out."""
    fitted = reference.states
    if fit.states is None or fit.states[0].shape[1] != len(fitted):  # references that were frozen in format 1 have none
        return None
    (shares, sd), types = fit.states, pd.Index(reference.types).get_indexer(fitted)
    shares = shares + 1e-30
    shares *= (fractions / (shares @ indicator(types, len(reference.types)).T))[:, types]
    every = pd.concat([whole.states, fitted[~fitted.isin(whole.types)]])
    columns = np.flatnonzero(every.isin(reference.types))
    tables = np.zeros((2, len(shares), len(every))) * fractions[:, :1]
    tables[:, :, columns] = shares, sd
    return States(every, *tables)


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
