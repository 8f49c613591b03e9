"""Lay the purities out in the user's object."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.inputs import preview, require_unique_samples
from unbulk._core.log import logger, warn
from unbulk._core.results import require_writable, safe_names, slot_name, write_result
from unbulk._io.purity import edited_columns
from unbulk._purity.consensus import Scale
from unbulk._purity.dna import NO_TUMOUR, shows_no_tumour, vaf_histogram
from unbulk._purity.methods import NOT_GIVEN, by_method, join, join_without_folds, total_sd

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from anndata import AnnData

    from unbulk._purity.adapter.inputs import PurityInputs
    from unbulk._purity.methods import Method

_NORMAL = "a normal sample"
_FAILED_FIT, _DOUBTED_SD = 0.9, 0.2


def require_room(adata: AnnData, key: str) -> None:
    """Refuse an object without samples, and a key under which the user keeps purities of their own."""
    require_writable(adata, key, "purity")
    require_unique_samples(adata)
    if not adata.n_obs:
        raise ValueError("This object has no samples.")
    is_users = key in adata.obs and slot_name(key, "record") not in adata.obsm
    if taken := [key] if is_users else edited_columns(adata, key):
        raise ValueError(
            f"obs column {preview(taken)} holds values of yours, which this result would overwrite. "
            f"Pass another `key_added` (with `estimates={key!r}` to include them), or rename or delete the column."
        )


def write_purity(
    adata: AnnData, key: str, inputs: PurityInputs, methods: list[Method], params: Mapping[str, Any]
) -> None:
    """Store each method's answers and their consensus."""
    slots = _slots(adata, methods, inputs, params["consensus"])
    if any(len(variants) for _, variants in inputs.genomes):
        slots["obsm"]["vaf"] = np.array([vaf_histogram(*genome) for genome in inputs.genomes])
    if all(method.fold_purities is None for method in methods):  # then the result outlasts a change of X
        params = {name: value for name, value in params.items() if name != "layer"}
    write_result(adata, key, "purity", {"methods": [method.name for method in methods], "params": params}, **slots)


def _slots(adata: AnnData, methods: list[Method], inputs: PurityInputs, consensus: str) -> dict[str, dict[str, Any]]:
    groups, is_normal = inputs.groups, inputs.is_normal
    raw = by_method(methods, "purity")
    values = np.where(is_normal[:, None], np.nan, raw)
    # Where the DNA shows no tumour, a value near 1 is a failed fit, and any other is in doubt.
    no_tumour = np.array([shows_no_tumour(*genome) for genome in inputs.genomes] or [False] * adata.n_obs)
    values[no_tumour[:, None] & (values > _FAILED_FIT)] = np.nan
    result = join(methods, values, groups, consensus)
    reads_rna = np.array([method.fold_purities is not None or method.is_rna_share for method in methods])
    atypical = next((method.atypical for method in methods if method.atypical is not None), None)
    record = {
        "purity": result.purity,
        "sd": np.maximum(total_sd(methods, values, result), _DOUBTED_SD * no_tumour),
        "scatter": result.sd,
        "from_rna": result.weights @ reads_rna,
        "calibrated": result.weights @ [method.is_posterior_mean for method in methods],
        "rna_share": result.weights @ [method.is_rna_share for method in methods],
        "suspect": (atypical is not None and atypical) & (result.weights @ ~reads_rna == 0) & ~np.isnan(result.purity),
    }
    record["suspect"] |= no_tumour & ~np.isnan(result.purity)
    var = {}
    if gene_folds := {gene: fold for method in methods for gene, fold in method.gene_folds.items()}:
        var["gene_fold"] = pd.Series(gene_folds).reindex(range(adata.n_vars), fill_value=-1).to_numpy(np.int8)
        without = join_without_folds(methods, values, groups, consensus, result.purity)
        record |= {f"without_fold_{fold}": column for fold, column in enumerate(without.T)}

    notes = by_method(methods, "notes")
    tables = {"estimates": raw, "ploidy": by_method(methods, "ploidy"), "fit": by_method(methods, "fit")}
    tables |= {"notes": notes, "aligned": result.aligned, "weights": result.weights, "imputed": result.imputed}
    columns = safe_names(method.name for method in methods)
    obsm: dict[str, Any] = {name: pd.DataFrame(table, adata.obs_names, columns) for name, table in tables.items()}
    obsm["record"] = pd.DataFrame(record, adata.obs_names)
    for method in methods:
        if method.surfaces is not None:
            obsm["surface"] = method.surfaces
    status = _status(result.purity, notes, is_normal, record["suspect"], no_tumour)
    _report(methods, status, result.weights)
    obs = {"": result.purity, "sd": record["sd"], "status": status} | (
        {} if atypical is None else {"atypical": atypical}
    )
    if any(len(segments) for segments, _ in inputs.genomes):
        obs["genome_altered"] = np.array([segments.altered_share for segments, _ in inputs.genomes])
    return {"obs": obs, "obsm": obsm, "var": var}


def _status(
    purity: np.ndarray, notes: np.ndarray, is_normal: np.ndarray, suspect: np.ndarray, no_tumour: np.ndarray
) -> pd.Categorical:
    status = np.full(len(purity), "converged", object)
    for row in np.flatnonzero(np.isnan(purity) | suspect):
        # A suspect sample has a purity, so the gap in a given column is not what is wrong with it.
        reasons = [note for note in notes[row] if note and not (suspect[row] and note == NOT_GIVEN)]
        status[row] = "; ".join(dict.fromkeys(reasons)) or "every estimate is extreme"
    status[no_tumour] = NO_TUMOUR
    status[is_normal] = _NORMAL
    return pd.Categorical(status)


def _report(methods: Sequence[Method], status: pd.Categorical, weights: np.ndarray) -> None:
    counts = ", ".join(f"{method.name} {np.isfinite(method.purity).sum()}" for method in methods)
    logger.info("Samples with a purity, of %d: %s.", len(status), counts)
    for reason, count in status.value_counts().drop("converged", errors="ignore").items():
        # The user knows which samples are normals.
        (logger.info if reason == _NORMAL else warn)(f"{count} of {len(status)} samples: {reason}.")
    if unused := [method.name for method, column in zip(methods, weights.T, strict=True) if not column.any()]:
        warn(f"The consensus has nothing from {preview(unused)}: empty, extreme or constant.")
    if all(method.scale == Scale.RELATIVE for method in methods):
        warn("No method here is calibrated on DNA: trust the purities' order more than their level.")
