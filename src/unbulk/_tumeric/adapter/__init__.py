"""Read what `tl.tumeric` needs from the user's object, and store the fit there."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.decomposition import write_decomposition
from unbulk._core.inputs import modality, preview, require_unique_samples
from unbulk._core.log import logger
from unbulk._core.parts import fitted_input
from unbulk._io.expression import Expression, expression, select_matrix
from unbulk._io.genes import gene_info, gene_lengths, gene_symbols, locate_genes
from unbulk._io.normals import normal_mask
from unbulk._io.units import LOG_RATIO, PER_LENGTH, Unit
from unbulk._stats.samples import find_patients, normal_samples
from unbulk._tumeric.adapter.calls import pack_calls, read_calls, unpack_calls
from unbulk._tumeric.adapter.samples import sort_samples
from unbulk._tumeric.anchors import epithelial_markers, stromal_markers
from unbulk._tumeric.calibration import Landmarks
from unbulk._tumeric.prior import atlas_table, gene_priors
from unbulk._tumeric.regression import Problem, make_plan, over_genes, sample_scales
from unbulk._tumeric.tumours import NORMAL_LABEL, NORMAL_SAMPLE

if TYPE_CHECKING:
    from collections.abc import Mapping

    from anndata import AnnData
    from numpy.typing import ArrayLike

    from unbulk._core.decomposition import Decomposition
    from unbulk._core.inputs import Data
    from unbulk._tumeric.adapter.calls import Calls
    from unbulk._tumeric.regression import Fit

PARTS = ["cancer", "stroma"]


def read_problem(
    data: Data,
    settings: Mapping[str, Any],
    *,
    unit: str | None,
    normal: str | ArrayLike | None,
    cna: Calls | None,
    mod: str | None,
    n_jobs: int | None,
) -> Problem:
    """Read the expression, and the columns and calls that the arguments of `tl.tumeric` name."""
    adata = modality(data, mod)
    require_unique_samples(adata)
    source = expression(adata, layer=settings["layer"], unit=unit)
    scale = sample_scales(source, n_jobs)
    is_scaled = source.quantity == "counts" or (scale[~np.isnan(scale)] != 1).any()
    quantity = ("tpm" if source.quantity in PER_LENGTH else "cpm") if is_scaled else source.quantity
    params = {**settings, "unit": source.unit, "quantity": quantity, "signed": quantity == LOG_RATIO}
    labelled = normal_samples(data, normal, mod=mod)
    column, patients = find_patients(data, params["patient_key"], mod=mod, taken=[params["groupby"]])
    params["patient_key"] = column or params["patient_key"]  # False is kept, for the tools that follow
    tumours = sort_samples(data, params, normal_mask(data, normal, mod), labelled, ~np.isnan(scale), patients, mod)
    calls = None if cna is None else read_calls(data, cna, mod=mod)
    is_per_base = params["model"] == "paper" and quantity == "cpm"
    kilobases = _kilobases(adata.var) if is_per_base else np.ones(adata.n_vars)
    return Problem(source, scale, tumours, calls, _landmarks(adata.var), kilobases, params)


def write_fit(adata: AnnData, key: str, problem: Problem, fit: Fit) -> None:
    """Store the fit as a decomposition."""
    covered = ~np.isnan(fit.tables["mean"][:, 0, 0])
    var: dict[str, Any] = {"status": pd.Categorical(np.where(covered, "fitted", "too few values"))}
    extra: dict[str, Any] = {"cohorts": fit.cohorts}
    if problem.calls is not None:
        changed = var["two_step"] = fit.tables["two_step"].any(axis=(1, 2))
        extra["calls"] = pack_calls(problem.calls[changed], adata.var_names[changed], adata.obs_names)
        symbols = gene_symbols(adata.var)[changed]
        logger.info("The copy-number step changed %d gene(s): %s.", len(symbols), preview(symbols))
    if (problem.kilobases != 1).any():
        var["kilobases"] = problem.kilobases
    obsm = {}
    if fit.tumours.shares is not None:
        obsm["fold_shares"], var["fold"] = fit.tumours.shares.T.copy(), fit.tumours.folds.astype(np.int8)
        obsm["given_purity"] = fit.tumours.purity[:1].T.copy()
    write_decomposition(
        adata,
        key,
        method="tumeric",
        parts=PARTS,
        malignant="cancer",
        sample_tables={"fractions": np.column_stack([fit.cancer_share, 1 - fit.cancer_share])},
        gene_tables=fit.tables,
        layers=dict(zip(PARTS, fit.layers, strict=True)),
        covered=covered,
        obs={"status": pd.Categorical(problem.tumours.status), "scale": fit.scale},
        var=var,
        params=fit.params,
        rna_per_cell=None if fit.cell_size is None else np.array([fit.cell_size, 1.0]),
        groups=problem.tumours.groups,
        has_normal=fit.tables["mean"].shape[-1] > len(PARTS),
        extra=extra,
        obsm=obsm,
    )


def draw_again(
    data: Data,
    fit: Decomposition,
    genes: np.ndarray,
    patients: np.ndarray,
    settings: Mapping[str, Any],
    *,
    mod: str | None,
    n_jobs: int | None,
) -> tuple[np.ndarray, ...] | None:
    """Return `Plan.draws` of some genes under other bootstrap settings, and each cohort's number of patients.

    The object must have all the fit's samples. The result is None if their groups are no longer those of the fit.
    """
    adata = fit.adata
    params: dict[str, Any] = dict.fromkeys(("purity_sd", "groupby", "layer")) | dict(fit.params) | dict(settings)
    holder, layer, unit = fitted_input(fit)
    source = Expression(select_matrix(holder, layer, "bulk")[0], Unit.parse(unit or params["unit"]))
    scale, status = fit.column("obs", "scale").to_numpy(), fit.column("obs", "status").to_numpy()
    tumours = sort_samples(
        data, params, status == NORMAL_SAMPLE, status == NORMAL_LABEL, ~np.isnan(scale), patients, mod
    )
    if tumours.groups != fit.groups:
        return None
    if params.get("anchored"):
        shares, folds = np.asarray(fit.column("obsm", "fold_shares")).T, fit.column("var", "fold").to_numpy(int)
        tumours = replace(tumours, shares=shares, folds=folds)
    plan = make_plan(source, scale, tumours, params)
    calls = unpack_calls(fit.uns.get("calls", {}), adata.var_names[genes], adata.obs_names)
    per_gene = stored_kilobases(fit)[genes], gene_priors(_atlas_rows(adata.var)[genes], params.get("atlas_unit")), calls
    fitted = over_genes(plan.draws, source.matrix, genes, tumours.folds[genes], *per_gene, n_jobs=n_jobs)
    return *fitted, np.array([len(np.unique(tumours.patients[rows])) for rows in tumours.members])


def stored_kilobases(fit: Decomposition) -> np.ndarray:
    """Return what each gene's values were divided by before the paper's logarithm."""
    return fit.column("var", "kilobases").to_numpy() if fit.has("var", "kilobases") else np.ones(fit.adata.n_vars)


def _landmarks(var: pd.DataFrame) -> Landmarks:
    found = (pd.unique(locate_genes(var, markers)) for markers in (stromal_markers(), epithelial_markers()))
    stromal, epithelial = (columns[columns >= 0] for columns in found)
    return Landmarks(stromal, epithelial, np.flatnonzero(gene_info(var)["chromosome"].isin(["MT"])), _atlas_rows(var))


def _atlas_rows(var: pd.DataFrame) -> np.ndarray:
    table, found = atlas_table(), locate_genes(var, atlas_table().index)
    rows = np.full((len(var), table.shape[1]), np.nan)
    rows[found[found >= 0]] = table[found >= 0]
    return rows


def _kilobases(var: pd.DataFrame) -> np.ndarray:
    """Find the lengths that turn CPM into FPKM, the paper's unit; a gene of unknown length takes the median."""
    lengths = gene_lengths(var) / 1000
    if np.isnan(lengths).mean() > 0.5:
        logger.info("The genes' lengths are unknown, so the logarithm is of CPM, where the paper has FPKM.")
        return np.ones(len(var))
    return np.where(np.isnan(lengths), np.nanmedian(lengths), lengths)
