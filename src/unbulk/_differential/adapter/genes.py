"""Compare each group's genes with the reference group's."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.arguments import as_names
from unbulk._core.log import logger
from unbulk._differential.comparison import compare
from unbulk._differential.inputs import Genes, Samples
from unbulk._stats.design import group_design
from unbulk._stats.observed import linear_bulk, linear_profiles, on_all_genes
from unbulk._stats.signals import find_signals
from unbulk._stats.ttest import critical_value

if TYPE_CHECKING:
    from collections.abc import Sequence

    from unbulk._core.decomposition import Decomposition
    from unbulk._core.inputs import Data
    from unbulk._differential.comparison import Comparison
    from unbulk._stats.design import GroupDesign

_FEWEST_GENES = 20
_REPORTED_FDR = 0.05


def compare_genes(
    data: Data,
    decomposition: Decomposition,
    groupby: str,
    *,
    reference: object,
    covariates: str | Sequence[str],
    patient_key: str | None,
    n_factors: int,
    level: float,
    layer: str | None,
    mod: str | None,
    n_jobs: int | None,
) -> dict[str, Any]:
    """Return the entry that `tl.differential` stores."""
    signals = find_signals(data, decomposition.key, layer=layer, mod=mod)
    values, shares = linear_bulk(signals, n_jobs), decomposition.fractions.to_numpy(np.float64)
    design = group_design(
        data,
        groupby,
        reference=reference,
        covariates=covariates,
        patient_key=patient_key,
        usable=np.isfinite(shares).all(axis=1) & np.isfinite(values).any(axis=1),
        mod=mod,
    )
    profiles, tables, summaries = linear_profiles(decomposition), [], []
    share_sd = decomposition.sample_table("fraction_sd") if decomposition.has("obsm", "fraction_sd") else None
    for code, group in enumerate(design.groups[1:], start=1):
        rows, cohort = _cohort(design, code, shares)
        tested = _testable(values[rows], cohort)
        genes = Genes.of(values[np.ix_(rows, tested)], profiles[tested], cohort)
        own_sd = None if share_sd is None else share_sd.to_numpy()[rows]
        result = compare(genes, cohort, share_sd=own_sd, most_factors=n_factors, n_jobs=n_jobs)
        tables.append(_table(result, group, signals.genes[tested], decomposition, level))
        summaries.append((group, len(rows), len(tested), len(result.cohort.factors)))
        _report(result, group, design.groups[0])
    params = {
        "key": decomposition.key,
        "groupby": groupby,
        "reference": design.groups[0],
        "covariates": as_names(covariates),
        "patient_key": patient_key,
        "n_factors": n_factors,
        "level": level,
        "layer": signals.layer,
    }
    return {
        "table": pd.concat(tables, ignore_index=True).astype(dict.fromkeys(["group", "gene", "cell_type"], "category")),
        "comparisons": pd.DataFrame(summaries, columns=["group", "n_samples", "n_genes", "n_factors"]),
        "params": params,
    }


def _cohort(design: GroupDesign, code: int, shares: np.ndarray) -> tuple[np.ndarray, Samples]:
    """Take the samples of one group and of the reference."""
    taken = np.isin(design.codes, [0, code])
    rows = np.flatnonzero(design.used)[taken]
    cohort = Samples.of(shares[rows], design.codes[taken] == code, design.covariates[taken], design.patients[taken])
    n_types, n_covariates = shares.shape[1], len(cohort.covariates)
    if len(rows) < n_types + n_covariates + 2:
        raise ValueError(
            f"The design leaves no residual degrees of freedom: {design.groups[code]!r} and {design.groups[0]!r} have "
            f"{len(rows)} samples, for the levels of {n_types} types, {n_covariates} covariate columns and the group. "
            "Use more samples or fewer covariates, or decompose into fewer types (see `pp.merge_types`)."
        )
    return rows, cohort


def _testable(values: np.ndarray, cohort: Samples) -> np.ndarray:
    """List the genes that vary, are measured in both groups, and are expressed in enough samples."""
    in_group, seen = cohort.contrast > 0, np.isfinite(values)
    n_expressed = max(min(in_group.sum(), (~in_group).sum()) / 2, 3)
    enough = ((values > 0).sum(axis=0) >= n_expressed) & (seen.sum(axis=0) >= len(cohort.shares) + 2)
    enough &= (seen[in_group].sum(axis=0) >= 2) & (seen[~in_group].sum(axis=0) >= 2)
    tested = np.flatnonzero(enough & (np.fmax.reduce(values) > np.fmin.reduce(values)))
    if len(tested) < _FEWEST_GENES:
        raise ValueError(
            f"Only {len(tested)} genes can be tested, and {_FEWEST_GENES} are needed to put the samples on one scale. "
            "Test all genes, and filter the result."
        )
    return tested


def _table(
    result: Comparison, group: str, genes: np.ndarray, decomposition: Decomposition, level: float
) -> pd.DataFrame:
    adata, parts, types = decomposition.adata, decomposition.parts, result.types
    log2fc = result.cohort.log2_fold(types.effect)
    margin = types.se * critical_value(level, np.maximum(types.df, 1))
    columns = {
        "log2fc": log2fc,
        "lower": result.cohort.log2_fold(types.effect - margin),
        "upper": result.cohort.log2_fold(types.effect + margin),
        "pvalue": types.pvalue,
        "padj": result.padj,
        "pvalue_any": np.broadcast_to(result.pvalue_any[:, None], log2fc.shape),
        "padj_any": np.broadcast_to(result.padj_any[:, None], log2fc.shape),
        "share": result.part,
    }
    labels = {"group": group, "gene": adata.var_names.repeat(len(parts)), "cell_type": np.tile(parts, adata.n_vars)}
    numbers = {name: on_all_genes(column, genes, adata.n_vars).ravel() for name, column in columns.items()}
    return pd.DataFrame(labels | numbers)


def _report(result: Comparison, group: str, reference: str) -> None:
    n_changed = (result.padj_any < _REPORTED_FDR).sum()
    n_placed = (result.padj < _REPORTED_FDR).any(axis=1).sum()
    message = "%r against %r: %d of %d tested genes changed at an FDR of %g; the type can be told for %d."
    logger.info(message, group, reference, n_changed, len(result.padj), _REPORTED_FDR, n_placed)
