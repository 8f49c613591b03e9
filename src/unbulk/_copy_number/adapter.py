"""Read an object's expression for copy number, and lay the result out."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._copy_number.baseline import load_baseline
from unbulk._copy_number.estimate import MIN_GENES, STATUSES, CopyNumber, Estimator, Windows
from unbulk._copy_number.genome import ARMS, arms_of
from unbulk._core.blocks import dense, stack_blocks
from unbulk._core.inputs import preview
from unbulk._core.log import logger, warn
from unbulk._core.results import read_result, slot_name
from unbulk._io.genes import gene_info, gene_species, gene_symbols
from unbulk._io.species import HUMAN
from unbulk._io.units import LOG_RATIO

if TYPE_CHECKING:
    from collections.abc import Callable

    from anndata import AnnData

    from unbulk._core.blocks import Arrays, Block
    from unbulk._io.expression import Expression

KIND = "copy_number"
_ALTERED = 0.12  # the log2 ratio from which an arm is called; it matches 0.1 on a SNP array


def estimator_for(var: pd.DataFrame) -> Estimator:
    """Prepare the shipped baseline for an object's genes, whatever ids name them."""
    baseline = load_baseline()
    return Estimator(baseline, pd.Index(baseline.genes).get_indexer(gene_symbols(var)))


def estimate(
    adata: AnnData, source: Expression, is_normal: np.ndarray, *, n_jobs: int | None
) -> tuple[Estimator, CopyNumber]:
    """Estimate every sample, and take off what the normal ones share."""
    if source.quantity == LOG_RATIO:
        raise ValueError("Copy number needs expression levels, but these are log ratios. Use counts, TPM or FPKM.")
    if gene_species(adata.var) != HUMAN:
        raise ValueError("These are mouse genes. Copy number is of human chromosome arms: other species will not do.")
    estimator = estimator_for(adata.var)
    if len(estimator.genes) < MIN_GENES:
        raise ValueError(
            f"Copy number needs at least {MIN_GENES} widely expressed human genes, but only {len(estimator.genes)} are "
            f"among these {adata.n_vars}, named like {preview(adata.var_names[:3])}. Use the whole transcriptome: "
            "panels, variable genes and other species will not do."
        )
    measure = partial(_measure, estimator=estimator, to_linear=source.to_linear)
    windows = Windows(*stack_blocks(measure, source.matrix, n_jobs=n_jobs, progress="Copy number"))
    measured = windows.status == 0
    counts = pd.Series(np.take(STATUSES, windows.status)).value_counts()
    summary = ", ".join(f"{count} {status}" for status, count in counts.items())
    if not measured.any():
        raise ValueError(f"No sample's copy number could be measured ({summary}). Check the genes' names and `unit`.")
    if is_normal.any():
        if not (is_normal & measured).any():
            raise ValueError("None of the `normal` samples could be measured. Leave `normal` out.")
        windows.ratios[:] -= np.median(estimator.summarise(windows).windows[is_normal & measured], axis=0)
        windows.ratios[measured] = np.nan_to_num(windows.ratios[measured])  # windows without genes have no weight
    (logger.info if measured.all() else warn)(f"Copy number from {len(estimator.genes)} genes. Samples: {summary}.")
    return estimator, estimator.summarise(windows)


def slots(estimator: Estimator, result: CopyNumber, samples: pd.Index) -> dict[str, dict[str, Any]]:
    """Name what goes into `obs` and `obsm`."""
    places = zip(ARMS[estimator.window_arms], estimator.window_starts, estimator.window_ends, strict=True)
    windows = [f"{arm}_{start}_{end}" for arm, start, end in places]
    status = pd.Categorical.from_codes(result.status, pd.Index(STATUSES))
    tables = {"arms": (result.arms, ARMS), "errors": (result.errors, ARMS), "windows": (result.windows, windows)}
    return {
        "obs": {"": result.aneuploidy, "noise": result.noise, "status": status},
        "obsm": {name: pd.DataFrame(v.astype(np.float32), samples, names) for name, (v, names) in tables.items()},
    }


def read_table(adata: AnnData, key: str | None, name: str) -> tuple[str, pd.DataFrame]:
    """Return the result's key and one of its tables."""
    key = read_result(adata, key, KIND, made_by="`tl.copy_number`")[0]
    return key, adata.obsm[slot_name(key, name)]


def gene_calls(arms: pd.DataFrame, var: pd.DataFrame) -> np.ndarray:
    """Call each gene lost (-1), neutral or gained (1) with its arm, as samples x genes; NaN where that is unknown."""
    ratios = arms.reindex(columns=[*ARMS, None]).to_numpy(np.float32, na_value=np.nan)
    genes = gene_info(var)
    return (np.sign(ratios) * (np.abs(ratios) > _ALTERED))[:, arms_of(genes["chromosome"], genes["position"])]


def _measure(block: Block, estimator: Estimator, to_linear: Callable[[Block], Block]) -> Arrays:
    return tuple(estimator.windows(dense(to_linear(block), np.float32)))
