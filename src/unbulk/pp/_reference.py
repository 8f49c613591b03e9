"""Summarise labelled cells, or summed profiles, as a reference."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from unbulk._core.blocks import dense, is_sparse, sum_blocks
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, obs_column, obs_groups, preview, require_choice, require_known
from unbulk._core.log import logger, warn
from unbulk._core.text import as_text
from unbulk._io.expression import UNIT_KEY, from_raw, linear_expression
from unbulk._io.units import PER_LENGTH
from unbulk._prism.adapter.donors import find_donors
from unbulk._prism.adapter.reference import read_reference, reference_rows, write_reference
from unbulk._prism.cells.sums import mixture_terms, sum_cells, sum_mixtures

if TYPE_CHECKING:
    from unbulk._core.blocks import Arrays, Matrix
    from unbulk._core.inputs import Data

_SPARSE_BLOCK_CELLS = 2000
_DENSE_BLOCK_CELLS = 500
# CELLxGENE's schema has "unknown" and "na", and had "native cell".
_NO_TYPE = (
    r"(?:[ ?._-]*|(?:un(?:known|assigned|labell?ed|annotated|classified|determined|defined|identified|clear|resolved)"
    r"|ambiguous|not[ _.-]?(?:assigned|determined|available|annotated)|n/?a|nan|none|native cell)"
    r"(?:[ _.-]*(?:cells?|type|cluster|\d+))*[ ?]*)"
)
_ARTEFACT = (
    r"doublet|multiplet|low[ _.-]?(?:quality|qc?\b)|debris|empty[ _.-]?drop|^(?:ambient|junk|remove|discard|exclude)"
)
_FEW_CELLS = 10


@shared_parameters
def reference(
    cells: Data,
    cell_type_key: str,
    *,
    patient_key: str | Literal[False] | None = None,
    state_key: str | None = None,
    malignant: str | None = None,
    layer: str | None = None,
    unit: str | None = None,
    scale_key: str | None = None,
    unlabelled: Literal["ignore", "fit"] = "ignore",
    mod: str | None = None,
    n_jobs: int | None = None,
) -> AnnData:
    """Summarise labelled single cells as a reference for :func:`unbulk.tl.prism`.

    The cells are read a block at a time and never made dense, so they may be sparse, backed or a Dask array.

    Parameters
    ----------
    cells
        Counts, cells x genes, with all genes and not only the highly variable ones.
    cell_type_key
        The `obs` column of the types to split the bulk into. Labels such as ``"unknown"`` and ``"doublet"`` count as
        missing; see :doc:`/cellxgene`.
    patient_key
        The `obs` column of donors. With several, the fit learns how much each gene varies between people.
        By default a column such as `patient` or `donor_id`; see :doc:`/cellxgene`. False pools all cells.
    state_key
        The `obs` column of finer states or clusters within the types.
    malignant
        The type that holds the cancer cells.
    layer
        The layer that holds the counts, or ``"raw"`` for `.raw`. By default, `X`.
    unit
        ``"tpm"`` or ``"fpkm"`` for full-length protocols such as Smart-seq2, if the values were divided by gene length.
    scale_key
        The `obs` column of each cell's scale factor, as from :func:`unbulk.pp.scale_factors`.
        By default, a cell's total count.
    unlabelled
        What to do with cells whose type is missing: ``"ignore"`` them, or ``"fit"`` each as a mixture of the labelled
        types and add its parts to them (PRISM's free reference composition).
    {mod}
    {n_jobs}

    Returns
    -------
    A small AnnData with a row for each cell type, state and patient present. It can be saved, and subset by rows or
    genes. `X` holds summed counts and ``layers["squares"]`` what their variances need. `obs` has `cell_type`, `state`,
    `patient`, `n_cells`, `n_observations`, `total_counts` and `scale`.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ref = ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer")
    >>> int(ref.obs["n_cells"].sum()) == cells.n_obs
    True
    """
    require_choice(unlabelled, ("ignore", "fit"), "unlabelled")
    adata = modality(cells, mod)
    labels = _labels(cells, cell_type_key, state_key, patient_key, malignant, mod, are_cells=True)
    scale = np.full(len(labels), np.nan) if scale_key is None else _numbers(cells, scale_key, mod, needed=False)
    matrix, var, per_length = _counts(adata, layer, unit)
    codes, rows = reference_rows(labels)
    block_cells = _SPARSE_BLOCK_CELLS if is_sparse(matrix) else _DENSE_BLOCK_CELLS
    run = partial(sum_blocks, rows=block_cells, n_jobs=n_jobs, progress="Summing cells")
    unscaled = np.isnan(scale) & (scale_key is not None)
    if unscaled.any():
        logger.info("Ignored %d cells without a scale factor.", unscaled.sum())
    sums = _in_reads(run(partial(sum_cells, n_rows=len(rows)), matrix, np.where(unscaled, -1, codes), scale))
    result = _assemble(rows, var, sums, sums[-1], malignant, per_length)
    if (codes < 0).any() and unlabelled == "fit":
        patients, types = labels["patient"].cat, read_reference(result)
        function = partial(sum_mixtures, terms=mixture_terms(types), n_patients=len(patients.categories))
        usable = (codes < 0) & ~_are_artefacts(obs_groups(cells, cell_type_key, mod=mod))
        parts = run(function, matrix, np.where(usable, patients.codes, -1))
        rows = _with_mixture_rows(rows, types.types, patients.categories, has_states=state_key is not None)
        sums = tuple(np.concatenate(pair) for pair in zip(sums, parts, strict=True))
        result = _assemble(rows, var, sums, sums[-1], malignant, per_length)
        logger.info("Fitted %d cells without a type as mixtures, and added their parts.", usable.sum())
    elif (codes < 0).any():
        logger.info('Ignored %d cells without a type; `unlabelled="fit"` would use them.', (codes < 0).sum())
    _report(result, warn_of_one_donor=patient_key is not False)
    return result


@shared_parameters
def reference_from_profiles(
    profiles: Data,
    cell_type_key: str,
    *,
    state_key: str | None = None,
    patient_key: str | Literal[False] | None = None,
    n_cells_key: str | None = None,
    malignant: str | None = None,
    layer: str | None = None,
    unit: str | None = None,
    mod: str | None = None,
) -> AnnData:
    """Make a reference from rows that are already summed, such as pseudobulks or sorted populations.

    Parameters
    ----------
    profiles
        Profiles x genes, on a linear scale; summed counts are best. A type may have several rows.
    cell_type_key
        The `obs` column of the types to split the bulk into. Labels such as ``"unknown"`` and ``"doublet"`` count as
        missing; see :doc:`/cellxgene`.
    state_key
        The `obs` column of finer states within the types.
    patient_key
        The `obs` column of donors. By default a column such as `patient` or `donor_id`. False pools a state's rows.
    n_cells_key
        The `obs` column of the number of cells summed in each row. Shares of cells need it.
    malignant
        The type that holds the cancer cells.
    layer
        The layer that holds the profiles, such as ``"sum"`` after :func:`scanpy.get.aggregate`. By default, `X`.
    unit
        ``"tpm"`` or ``"fpkm"`` declares that the values were divided by gene length, as for most sorted populations.
        A bulk in TPM or FPKM is then taken as it is, and its shares are of transcripts and not of reads. ``"linear"``
        declares that small values, such as means per cell, are not logarithms.
    {mod}

    Returns
    -------
    A reference, as from :func:`unbulk.pp.reference`.

    Examples
    --------
    >>> import scanpy as sc
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> summed = sc.get.aggregate(cells, ["cell_type", "patient"], "sum")
    >>> ref = ub.pp.reference_from_profiles(
    ...     summed, "cell_type", patient_key="patient", n_cells_key="n_obs_aggregated", layer="sum"
    ... )
    >>> ref.shape == summed.shape
    True
    """
    adata = modality(profiles, mod)
    labels = _labels(profiles, cell_type_key, state_key, patient_key, malignant, mod, are_cells=False)
    cell_numbers = (
        None if n_cells_key is None else _numbers(profiles, n_cells_key, mod, needed=labels["cell_type"].notna())
    )
    matrix, var, per_length = _counts(adata, layer, unit)
    codes, rows = reference_rows(labels)
    if (codes < 0).any():
        logger.info("Ignored %d profiles without a type.", (codes < 0).sum())
    counts, squares, scale, n_profiles = _in_reads(
        sum_blocks(
            partial(sum_cells, n_rows=len(rows)), matrix, codes, np.full(len(codes), np.nan), rows=_DENSE_BLOCK_CELLS
        )
    )
    n_cells = np.full(len(rows), np.nan)
    if cell_numbers is not None:
        n_cells = np.bincount(codes[codes >= 0], cell_numbers[codes >= 0])
    # Shares or percentages would be read as almost no counts, and so as almost no evidence.
    factor = 1e6 * n_profiles.sum() / scale.sum() if 0 < scale.sum() < 101 * n_profiles.sum() else 1.0
    result = _assemble(
        rows, var, (counts * factor, squares * factor, scale * factor, n_profiles), n_cells, malignant, per_length
    )
    _report(result, warn_of_one_donor=bool(patient_key))
    return result


def _labels(
    data: Data,
    type_key: str,
    state_key: str | None,
    patient_key: str | Literal[False] | None,
    malignant: str | None,
    mod: str | None,
    *,
    are_cells: bool,
) -> pd.DataFrame:
    types = obs_groups(data, type_key, mod=mod).array
    names = as_text(types.categories)
    untyped = names[(names.str.fullmatch(_NO_TYPE, case=False) | _are_artefacts(names)) & (names != malignant)]
    if len(untyped):
        logger.info("These labels name no cell type: %s. Rename any that should be one.", preview(untyped))
        types = types.remove_categories(untyped)
    if not len(types.categories):
        raise ValueError(f"obs[{type_key!r}] holds no cell types.")
    if malignant is not None:
        require_known(str(malignant), types.categories, "`malignant` type")

    def filled(column: pd.Series) -> pd.Categorical:
        groups = column.array
        return groups.set_categories(groups.categories.union(["unknown"], sort=False)).fillna("unknown")

    states = types if state_key is None else filled(obs_groups(data, state_key, mod=mod))
    labels = pd.DataFrame({"cell_type": types, "state": states})
    if patient_key is None:
        donors = find_donors(data, labels, mod, are_cells=are_cells)
    else:
        donors = None if patient_key is False else obs_groups(data, patient_key, mod=mod)
    one = pd.Categorical.from_codes(np.zeros(len(types), np.int8), ["all"])
    return labels.assign(patient=one if donors is None else filled(donors))


def _are_artefacts(labels: pd.Index | pd.Series) -> np.ndarray:
    return np.asarray(labels.str.contains(_ARTEFACT, case=False, na=False), bool)


def _numbers(data: Data, key: str, mod: str | None, *, needed: bool | pd.Series) -> np.ndarray:
    """Read a column of positive numbers, which may be missing only where they are not `needed`."""
    column = obs_column(data, key, mod=mod)
    values = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(np.float64)
    bad = ~((values > 0) & np.isfinite(values)) & (column.notna().to_numpy() | np.asarray(needed))
    if bad.any():
        raise ValueError(f"obs[{key!r}] must hold positive numbers, but does not for {preview(column.index[bad], 5)}.")
    return values


def _counts(adata: AnnData, layer: str | None, unit: str | None) -> tuple[Matrix, pd.DataFrame, bool]:
    """Return the matrix, its genes, and whether it is known to be per length: UMIs per million look like TPM too."""
    adata, layer = from_raw(adata, layer)
    source = linear_expression(adata, layer=layer, unit=unit, what="reference")
    return source.matrix, adata.var, source.quantity in PER_LENGTH and bool(unit or layer or UNIT_KEY in adata.uns)


def _in_reads(sums: Arrays) -> Arrays:
    """Make the sums dense, with scale factors that add up to the counts, whatever unit they came in."""
    counts, squares, scale, n_observations = dense(sums[0]), dense(sums[1]), sums[2], sums[3]
    factor = counts.sum() / scale.sum() if scale.any() else 1.0
    return counts, squares / factor, scale * factor, n_observations


def _with_mixture_rows(rows: pd.DataFrame, types: list[str], patients: pd.Index, *, has_states: bool) -> pd.DataFrame:
    """Append the labels of the rows of `sum_mixtures`."""
    added = pd.MultiIndex.from_product([patients, types], names=["patient", "cell_type"]).to_frame(index=False)
    added["state"] = "unlabelled" if has_states else added["cell_type"]
    joined = pd.concat([rows.astype(str), added], ignore_index=True)
    return joined.astype({name: pd.CategoricalDtype(joined[name].unique()) for name in joined})


def _assemble(
    rows: pd.DataFrame, var: pd.DataFrame, sums: Arrays, n_cells: np.ndarray, malignant: str | None, per_length: bool
) -> AnnData:
    counts, squares, scale, n_observations = sums
    present = n_observations >= 0.5
    lost = rows["cell_type"].cat.categories.difference(rows["cell_type"][present].unique())
    if len(lost):
        raise ValueError(f"The reference has no counts at all for {preview(lost)}. Remove those cells or rows.")
    totals = counts.sum(axis=1)
    depths = totals[present] / n_observations[present]
    if len(depths) > 1 and np.ptp(depths) < 1e-3 * depths.mean():
        logger.info("The rows were scaled to one total, so the RNA content of each type's cells is unknown.")
        totals = np.full_like(totals, np.nan)
    return write_reference(
        rows.assign(cell_type=rows["cell_type"].where(present)),
        var,
        sums={"counts": counts, "squares": squares, "scale": scale, "n_observations": n_observations}
        | {"n_cells": n_cells, "total_counts": totals},
        malignant=None if malignant is None else str(malignant),
        per_length=per_length,
    )


def _report(result: AnnData, *, warn_of_one_donor: bool) -> None:
    by_type = result.obs.groupby("cell_type", observed=True)
    n_patients, patients, cells = result.obs["patient"].nunique(), by_type["patient"].nunique(), by_type["n_cells"]
    donors = f" from {n_patients} donors" if n_patients > 1 else ""
    logger.info("The reference has %d types%s, on %d genes.", len(patients), donors, result.n_vars)
    if n_patients == 1 and warn_of_one_donor:
        warn("The reference has one donor, so donor variance is unknown. If it has more, pass `patient_key`.")
    elif n_patients > 1 and (patients == 1).any():
        logger.info("Seen in one donor only: %s.", preview(patients.index[patients == 1]))
    rare = patients.index[cells.sum(min_count=1) < _FEW_CELLS]
    if len(rare):
        warn(f"Fewer than {_FEW_CELLS} cells make a noisy profile: {preview(rare)}. See `pp.merge_types`.")
