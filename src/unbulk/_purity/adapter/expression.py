"""Find the genes of the methods that read expression, and run those over the samples."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData

from unbulk._copy_number.adapter import estimator_for
from unbulk._copy_number.estimate import ANEUPLOID
from unbulk._core.blocks import dense, stack_blocks, take_rows
from unbulk._core.log import logger, warn
from unbulk._io.expression import expression
from unbulk._io.genes import gene_species, gene_symbols, is_known_gene, locate_genes
from unbulk._io.species import HUMAN
from unbulk._purity import rna
from unbulk._purity.consensus import Scale
from unbulk._purity.estimate import PUREST_SCORE, estimate_purity, estimate_scores
from unbulk._purity.methods import TYPICAL_SD, Method

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping

    from unbulk._copy_number.estimate import Estimator
    from unbulk._core.blocks import Arrays, Block, Matrix

_ATYPICAL_SD = 0.3
_ROWS_FOR_UNIT = 50
_ESTIMATE_LISTS = ("stromal", "immune", "common")
_ESTIMATE_LEAST, _ESTIMATE_ENOUGH = 0.25, 0.8  # shares of each list


def locate_rna_genes(var: pd.DataFrame) -> np.ndarray:
    """Return the position in var of each of the RNA model's genes, or -1. Its weights are not for orthologues."""
    found = locate_genes(var, rna.load_model().genes)
    return np.where(pd.Index(found).duplicated() | (gene_species(var) != HUMAN), -1, found)


def run_rna(matrix: Matrix, var: pd.DataFrame, found: np.ndarray, is_tumour: np.ndarray, n_jobs: int | None) -> Method:
    """Run the RNA model on the genes that `locate_rna_genes` found; `is_tumour` marks samples known to be tumours."""
    model, columns = rna.load_model().subset(found >= 0), found[found >= 0]
    logger.info("The rna model found %d of its %d genes.", len(columns), len(found))
    purities, normal, familiarity = stack_blocks(partial(_predict, model, columns), matrix, n_jobs=n_jobs)
    # The model reads the share of what is not stroma, which in normal tissue is the organ's own cells.
    looks_normal = (normal > rna.NORMAL_LIKE) & ~is_tumour
    looks_normal[looks_normal] = ~_is_aneuploid(matrix, var, looks_normal, n_jobs)
    purities[looks_normal | ~(familiarity >= rna.UNRECOGNISED)] = np.nan
    notes = np.select(
        [np.isnan(familiarity), familiarity < rna.UNRECOGNISED, looks_normal, familiarity < rna.UNFAMILIAR],
        [
            f"fewer than {rna.MIN_GENES} of the model's genes have values",
            "the genes' order is not that of human tissue: empty, scaled by gene, mislabelled or full of DNA",
            "looks like normal tissue (`normal=` can say that it is a tumour)",
            "unlike the tumours that the model learned from",
        ],
        "",
    )
    return Method(
        "rna",
        purities[:, 0],
        np.where(notes == "", TYPICAL_SD["rna"], _ATYPICAL_SD),
        notes,
        fit=familiarity,
        scale=Scale.LEARNED,
        is_posterior_mean=True,
        atypical=notes != "",
        fold_purities=purities[:, 1:],
        gene_folds=dict(zip(columns, model.folds, strict=True)),
    )


def run_estimate(matrix: Matrix, var: pd.DataFrame, lists: Mapping[str, Iterable[str]], n_jobs: int | None) -> Method:
    """Run ESTIMATE with the given gene lists; without `common`, all genes are ranked."""
    if not hasattr(lists, "keys") or not {"stromal", "immune"} <= set(lists):
        raise ValueError(
            "`estimate_genes` must map 'stromal', 'immune' and 'common' to genes; see `datasets.estimate_genes`."
        )
    positions = {}
    for name in _ESTIMATE_LISTS:
        genes = sorted(set(lists.get(name, gene_symbols(var))))
        positions[name] = _locate_listed(var, pd.Index(genes))
        share = len(positions[name]) / max(len(genes), 1)
        message = f"ESTIMATE found {len(positions[name])} of its {len(genes)} {name} genes."
        if share < _ESTIMATE_LEAST:
            raise ValueError(f"{message} Leave `estimate_genes` out, or pass the whole transcriptome.")
        if share < _ESTIMATE_ENOUGH:
            warn(f"{message} That is few: its purities will be off.")
        else:
            logger.info(message)
    columns = positions["common"]
    signatures = np.array([np.isin(columns, positions[name]) for name in _ESTIMATE_LISTS[:2]])
    folds = rna.gene_folds(gene_symbols(var)[columns])
    (scores,) = stack_blocks(partial(_score, columns, signatures, folds), matrix, n_jobs=n_jobs)
    purities = estimate_purity(scores)
    notes = np.select(
        [np.isnan(scores[:, 0]), np.isnan(purities[:, 0]), scores[:, 0] < PUREST_SCORE],
        [
            "missing or constant expression",
            "the score is past the curve's end",
            "the score is before the curve's start",
        ],
        "",
    )
    return Method(
        "estimate",
        purities[:, 0],
        TYPICAL_SD["estimate"],
        notes,
        fit=scores[:, 0],
        scale=Scale.RELATIVE,
        fold_purities=purities[:, 1:],
        gene_folds=dict(zip(columns, folds, strict=True)),
    )


def _locate_listed(var: pd.DataFrame, genes: pd.Index) -> np.ndarray:
    """Find listed genes under their own or their current names, in the list's order."""
    found = locate_genes(var, genes)
    own = var.index[found]
    # On old arrays a gene's other former symbol marks a fragment of it, which the original leaves out.
    is_former = ~is_known_gene(own) & ~own.str.contains(r"^\d+$|\|") & (gene_symbols(pd.DataFrame(index=own)) != own)
    return pd.unique(found[(found >= 0) & ((own == genes) | ~is_former)])


def _is_aneuploid(matrix: Matrix, var: pd.DataFrame, chosen: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Tell which of the chosen samples have gained or lost chromosome arms, as normal tissue has not."""
    if not chosen.any():
        return np.zeros(0, bool)
    try:
        source = expression(AnnData(take_rows(matrix, np.flatnonzero(chosen)[:_ROWS_FOR_UNIT])))
    except ValueError:  # ranks need no unit, but copy number does
        return np.zeros(chosen.sum(), bool)
    measure = partial(_aneuploidy, estimator_for(var), source.to_linear)
    return stack_blocks(measure, matrix, chosen, n_jobs=n_jobs)[0] > ANEUPLOID


def _aneuploidy(estimator: Estimator, to_linear: Callable[[Block], Block], block: Block, chosen: np.ndarray) -> Arrays:
    return (estimator(dense(to_linear(block[chosen]))).aneuploidy if chosen.any() else np.zeros(0),)


def _predict(model: rna.RnaModel, columns: np.ndarray, block: Block) -> Arrays:
    return model.predict(dense(block[:, columns]))


def _score(columns: np.ndarray, signatures: np.ndarray, folds: np.ndarray, block: Block) -> Arrays:
    """Score with all genes, then without each fold; the score grows with the number of genes, so that is undone."""
    values = dense(block[:, columns])
    kept = folds != np.arange(-1, rna.N_FOLDS)[:, None]
    scores = np.column_stack([estimate_scores(values[:, used], signatures[:, used]) / used.mean() for used in kept])
    return (np.where(np.ptp(values, axis=1, keepdims=True) > 0, scores, np.nan),)
