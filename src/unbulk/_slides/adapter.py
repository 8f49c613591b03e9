"""Find a decomposition's estimates for the genes and compartments that slides measured."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.arguments import as_names
from unbulk._core.blocks import take_columns
from unbulk._core.inputs import obs_groups, preview, require_known
from unbulk._core.log import logger, warn
from unbulk._core.parts import part_profiles
from unbulk._core.text import as_text
from unbulk._io.columns import plain_name
from unbulk._io.genes import locate_genes
from unbulk._io.samples import match_samples
from unbulk._slides.concordance import compare, slide_means

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from unbulk._core.decomposition import Decomposition
    from unbulk._core.inputs import Data

type Parts = Mapping[str, str | Sequence[str]]

_CANCER = ("tumor", "tumour", "cancer", "malignant", "tumorcells", "tumourcells", "cancercells")
_REST = ("stroma", "stromal", "tme", "microenvironment")


def side_by_side(
    data: Data, fit: Decomposition, slides: pd.DataFrame, by: str, parts: Parts | None, mod: str | None
) -> pd.DataFrame:
    """Return measured and estimated levels for each unit (the cohort, a group or a sample), gene and compartment."""
    slides = _tidy(slides)
    members = _members(fit, list(slides["compartment"].unique()), parts or {})
    slides = slides[slides["compartment"].isin(members)]
    genes = _covered_genes(fit, slides["gene"].unique())
    slides = slides[slides["gene"].isin(genes.index)]
    slides = slides.assign(unit=_units(data, fit, slides, by, mod)).dropna(subset="unit")
    if len(members) == 1 and slides["unit"].nunique() == 1:
        raise ValueError(
            f"The slides have only the compartment {preview(members)}, so there is nothing to contrast it with. Mark "
            "another and name it in `parts=`, or compare groups or samples with `by=`."
        )
    means = slide_means(slides)
    complete = means.dropna()
    if complete.empty:
        raise ValueError(
            f"No slide has a gene measured in all of {preview(members)}. Drop the rarer compartments' rows."
        )
    if len(complete) < len(means):
        warn(f"Left out {len(means) - len(complete)} of {len(means)} stainings, which lack one of {preview(members)}.")
    units = complete.index.unique("unit")
    if by == "sample":
        levels, shares = _sample_profiles(fit, units, genes, {part for own in members.values() for part in own})
    else:
        levels, shares = _mean_profiles(data, fit, units, genes, mod)
    pooled = {}
    for compartment, own in members.items():
        weights = shares[own].reindex(levels.index, level="unit") + 1e-12
        pooled[compartment] = (levels[own] * weights).sum(axis=1, skipna=False) / weights.sum(axis=1)
    estimates = pd.DataFrame(pooled).rename_axis(columns="compartment")
    return compare(complete, np.exp2(estimates) if fit.signed else estimates)


def is_cancer(compartment: str) -> bool:
    """Tell the usual names of the cancer cells' compartment."""
    return plain_name(compartment) in _CANCER


def _tidy(slides: pd.DataFrame) -> pd.DataFrame:
    if not isinstance(slides, pd.DataFrame):
        raise TypeError("`slides` must be a DataFrame, as from `pp.measure_slide` or `pp.read_qupath`.")
    if absent := [name for name in ("gene", "compartment", "value") if name not in slides]:
        raise ValueError(f"`slides` lacks the columns {preview(absent)}. It has {preview(slides.columns)}.")
    slides = slides.assign(sample=slides.get("sample", "slide"), weight=slides.get("weight", 1.0))
    slides = slides.dropna(subset=["sample", "gene", "compartment", "value"]).reset_index(drop=True)
    numbers = slides[["value", "weight"]].apply(pd.to_numeric, errors="coerce").astype(float)
    if slides.empty or not np.isfinite(numbers).all(axis=None) or (numbers["weight"] < 0).any():
        raise ValueError("`slides` needs rows with a finite `value` on a linear scale, and no negative `weight`.")
    return as_text(slides[slides.columns.intersection(["sample", "gene", "compartment", "group"])]).join(numbers)


def _members(fit: Decomposition, compartments: list[str], given: Parts) -> dict[str, list[str]]:
    """List each compartment's parts: as given, by name, or for the stroma all that no other compartment has."""
    members, by_name = {}, {plain_name(part): part for part in fit.parts}
    for compartment, own in given.items():
        require_known(compartment, compartments, "compartment")
        members[compartment] = as_names(own)
        for part in members[compartment]:
            require_known(part, fit.parts, "part")
    for compartment in compartments:
        name = plain_name(compartment)
        if namesake := by_name.get(name) or (fit.malignant if is_cancer(compartment) else None):
            members.setdefault(compartment, [namesake])
    taken = {fit.malignant, *(part for own in members.values() for part in own)}
    for compartment in compartments:
        if plain_name(compartment) in _REST and fit.malignant and (rest := [p for p in fit.parts if p not in taken]):
            members.setdefault(compartment, rest)
    unknown = [compartment for compartment in compartments if compartment not in members]
    remedy = f"Match them to {preview(fit.parts)} with `parts=`."
    if not members:
        raise ValueError(f"None of the compartments {preview(unknown)} is a part of the fit. {remedy}")
    if unknown:
        warn(f"Left out the compartments {preview(unknown)}, which are no parts of the fit. {remedy}")
    logger.info("Comparing %s.", "; ".join(f"{name!r} with {preview(own)}" for name, own in members.items()))
    return members


def _covered_genes(fit: Decomposition, names: Sequence[str]) -> pd.Series:
    positions = pd.Series(locate_genes(fit.adata.var, names), names)
    usable = (positions >= 0) & fit.covered[positions]
    if not usable.any():
        raise ValueError(f"The fit covers none of {preview(names)}. Name each stain by its gene, as CD274 for PD-L1.")
    if not usable.all():
        warn(f"Left out {(~usable).sum()} genes that the fit does not cover: {preview(positions.index[~usable])}.")
    return positions[usable]


def _units(data: Data, fit: Decomposition, slides: pd.DataFrame, by: str, mod: str | None) -> pd.Series:
    """Name the estimate that each row is to be set beside."""
    if by == "gene":
        return pd.Series("", slides.index)
    if by == "group" and not fit.groups:
        raise ValueError(f"This fit has no groups. Run `tl.{fit.method}` again with `groupby=`.")
    if by == "group" and "group" in slides:
        for group in slides["group"].dropna().unique():
            require_known(group, fit.groups, "group")
        return slides["group"]
    names = pd.Index(slides["sample"].unique())
    rows = match_samples(names, fit.adata.obs_names, what="the fitted samples")
    units = fit.adata.obs_names.to_series() if by == "sample" else obs_groups(data, fit.params["groupby"], mod=mod)
    units = pd.Series(as_text(units).to_numpy()[rows], names).where(rows >= 0)
    units = units if by == "sample" else units.where(units.isin(fit.groups))
    if units.isna().all():
        remedy = "Rename them, add a column `group` to `slides`," if by == "group" else "Rename them,"
        raise ValueError(f"None of the slides {preview(names, 4)} is a fitted sample. {remedy} or use `by='gene'`.")
    if units.isna().any():
        warn(f"Left out the slides {preview(names[units.isna()])}, which have no {by} in the fit.")
    return slides["sample"].map(units)


def _mean_profiles(
    data: Data, fit: Decomposition, units: pd.Index, genes: pd.Series, mod: str | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    levels = {unit: fit.gene_table("mean", unit or None).iloc[genes].set_axis(genes.index) for unit in units}
    groups = obs_groups(data, fit.params["groupby"], mod=mod) if units[0] else pd.Series("", fit.adata.obs_names)
    shares = pd.DataFrame({unit: fit.fractions[groups == unit].mean() for unit in units}).T
    return pd.concat(levels, names=["unit", "gene"]), shares.fillna(fit.fractions.mean())


def _sample_profiles(
    fit: Decomposition, units: pd.Index, genes: pd.Series, parts: set[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    few = replace(fit, adata=fit.adata[fit.adata.obs_names.isin(units)])
    columns = np.searchsorted(np.flatnonzero(fit.covered), genes)
    index = pd.MultiIndex.from_product([few.adata.obs_names, genes.index], names=["unit", "gene"])
    levels = {part: take_columns(part_profiles(few, part), columns).ravel() for part in parts}
    return pd.DataFrame(levels, index), few.fractions
