"""Run each purity method that the inputs allow on an object's samples."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.blocks import dense, map_items, stack_blocks
from unbulk._core.decomposition import read_decomposition
from unbulk._core.inputs import modality, obs_column, require_known
from unbulk._core.log import logger
from unbulk._core.obs import obs_table
from unbulk._core.results import result_keys
from unbulk._io.genes import gene_symbols, is_human_gene, locate_genes, plain_name
from unbulk._io.purity import as_fractions
from unbulk._purity import rna
from unbulk._purity.consensus import Scale
from unbulk._purity.estimate import PUREST_SCORE, estimate_purity, estimate_scores

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence

    from unbulk._core.blocks import Arrays, Block, Matrix
    from unbulk._core.inputs import Data
    from unbulk._purity.dna import DnaCallers
    from unbulk._purity.genome import Segments, Variants

NOT_GIVEN = "no value given"
# Typical errors against ABSOLUTE, which a cohort's own disagreements then correct.
_TYPICAL_SD = {"absolute": 0.08, "ascat": 0.1, "purbayes": 0.14, "abscnseq": 0.16, "estimate": 0.14, "rna": 0.14}
_OTHER_SD = 0.12
_WITHIN_JOINT = ("abscnseq", "purbayes")  # callers that read nothing that `joint` does not
_ATYPICAL_SD = 0.3
_ESTIMATE_LISTS = ("stromal", "immune", "common")
_ESTIMATE_LEAST, _ESTIMATE_ENOUGH = 0.25, 0.8  # shares of each list


@dataclass
class Method:
    """One method's answers, a value for each sample."""

    name: str
    purity: np.ndarray
    sd: np.ndarray | float
    notes: Sequence[str] | np.ndarray
    ploidy: np.ndarray | float = np.nan
    fit: np.ndarray | float = np.nan
    scale: Scale = Scale.DNA
    is_posterior_mean: bool = False
    is_rna_share: bool = False
    repeats: np.ndarray | bool = False  # in which samples a better method has read the same data
    atypical: np.ndarray | None = None
    # Where it read the object's expression: its purities without each fold, and the fold of each position in var.
    fold_purities: np.ndarray | None = None
    gene_folds: dict[int, int] = field(default_factory=dict)
    surfaces: np.ndarray | None = None


def run_dna(genomes: Sequence[tuple[Segments, Variants]], callers: DnaCallers, n_jobs: int | None) -> list[Method]:
    """Run the DNA callers on each tumour."""
    results = list(map_items(callers, genomes, n_jobs=n_jobs, progress="Purity from DNA"))
    methods = []
    for name in callers.methods:
        calls = [result[name] for result in results]
        purity, sd, ploidy, fit = np.array([(call.purity, call.sd, call.ploidy, call.fit) for call in calls]).T
        sd[np.isnan(sd)] = _TYPICAL_SD.get(name, _OTHER_SD)
        method = Method(name, purity, sd, [call.note for call in calls], ploidy, fit, is_posterior_mean=name == "joint")
        if surfaces := {row: call.surface for row, call in enumerate(calls) if call.surface is not None}:
            blank = np.full_like(next(iter(surfaces.values())), 255)
            method.surfaces = np.array([surfaces.get(row, blank) for row in range(len(calls))])
        methods.append(method)
    for joint in (method for method in methods if method.name == "joint"):
        for method in (method for method in methods if method.name in _WITHIN_JOINT):
            method.repeats = ~np.isnan(joint.purity)
    return methods


def locate_rna_genes(var: pd.DataFrame) -> np.ndarray:
    """Return the position in var of each of the RNA model's genes, or -1."""
    found = locate_genes(var, rna.load_model().genes)
    return np.where(pd.Index(found).duplicated(), -1, found)


def run_rna(matrix: Matrix, found: np.ndarray, n_jobs: int | None) -> Method:
    """Run the RNA model on the genes that `locate_rna_genes` found."""
    model, columns = rna.load_model().subset(found >= 0), found[found >= 0]
    logger.info("The rna model found %d of its %d genes.", len(columns), len(found))
    purities, normal, familiarity = stack_blocks(partial(_predict, model, columns), matrix, n_jobs=n_jobs)
    purities[~(familiarity >= rna.UNRECOGNISED)] = np.nan
    notes = np.select(
        [np.isnan(familiarity), familiarity < rna.UNRECOGNISED, familiarity < rna.UNFAMILIAR, normal > rna.NORMAL_LIKE],
        [
            f"fewer than {rna.MIN_GENES} of the model's genes have values",
            "the genes' order is not that of human tissue: empty, scaled by gene, mislabelled or full of DNA",
            "unlike the tumours that the model learned from",
            "looks like normal tissue",
        ],
        "",
    )
    return Method(
        "rna",
        purities[:, 0],
        np.where(notes == "", _TYPICAL_SD["rna"], _ATYPICAL_SD),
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
            logger.warning("%s That is few: its purities will be off.", message)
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
        _TYPICAL_SD["estimate"],
        notes,
        fit=scores[:, 0],
        scale=Scale.RELATIVE,
        fold_purities=purities[:, 1:],
        gene_folds=dict(zip(columns, folds, strict=True)),
    )


def read_given(data: Data, name: str, mod: str | None) -> Method:
    """Read purities made elsewhere: an `obs` column, or a PRISM result's malignant share."""
    adata = modality(data, mod)
    columns = obs_table(data, mod).columns
    require_known(name, dict.fromkeys([*result_keys(adata, "decomposition"), *columns]), "obs column or PRISM key")
    if name in columns:
        values = as_fractions(obs_column(data, name, mod=mod))
        caller = re.sub("purity|tumou?r", "", plain_name(name))
        if caller == "estimate":
            logger.info("Taking obs[%r] for ESTIMATE's purity: its order counts, but not its level.", name)
        scale = Scale.RELATIVE if caller == "estimate" else Scale.DNA
        notes = np.where(np.isnan(values), NOT_GIVEN, "")
        return Method(name, values, _TYPICAL_SD.get(caller, _OTHER_SD), notes, scale=scale)
    fit = read_decomposition(adata, name)
    if fit.method != "prism" or fit.malignant is None:
        raise ValueError(f"{name!r} has no malignant share. Run `tl.prism` with a reference made with `malignant=`.")
    values = fit.fractions[fit.malignant].to_numpy(float)
    notes = np.where(np.isnan(values), "PRISM could not fit this sample", "")
    return Method(name, values, _OTHER_SD, notes, scale=Scale.RELATIVE, is_rna_share=True)


def _locate_listed(var: pd.DataFrame, genes: pd.Index) -> np.ndarray:
    """Find listed genes under their own or their current names, in the list's order."""
    found = locate_genes(var, genes)
    own = var.index[found]
    # On old arrays a gene's other former symbol marks a fragment of it, which the original leaves out.
    is_former = ~is_human_gene(own) & ~own.str.contains(r"^\d+$|\|") & (gene_symbols(pd.DataFrame(index=own)) != own)
    return pd.unique(found[(found >= 0) & ((own == genes) | ~is_former)])


def _predict(model: rna.RnaModel, columns: np.ndarray, block: Block) -> Arrays:
    return model.predict(dense(block[:, columns]))


def _score(columns: np.ndarray, signatures: np.ndarray, folds: np.ndarray, block: Block) -> Arrays:
    """Score with all genes, then without each fold; the score grows with the number of genes, so that is undone."""
    values = dense(block[:, columns])
    kept = folds != np.arange(-1, rna.N_FOLDS)[:, None]
    scores = np.column_stack([estimate_scores(values[:, used], signatures[:, used]) / used.mean() for used in kept])
    return (np.where(np.ptp(values, axis=1, keepdims=True) > 0, scores, np.nan),)
