"""Read the inputs of `tl.purity`, and run each method that they allow."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.arguments import as_names
from unbulk._core.decomposition import read_decomposition
from unbulk._core.inputs import modality, obs_column, obs_groups, require_choice, require_known
from unbulk._core.log import logger, warn
from unbulk._core.obs import obs_table
from unbulk._core.results import result_keys
from unbulk._io.columns import plain_name
from unbulk._io.expression import select_matrix
from unbulk._io.purity import as_fractions
from unbulk._io.samples import is_tcga_normal
from unbulk._purity.adapter.expression import locate_rna_genes, run_estimate, run_rna
from unbulk._purity.by_sample import read_genomes
from unbulk._purity.consensus import Scale
from unbulk._purity.dna import run_dna
from unbulk._purity.methods import NOT_GIVEN, OTHER_SD, TYPICAL_SD, Method
from unbulk._purity.rna import MIN_GENES
from unbulk._stats.samples import labelled_tumours, normal_samples

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence

    from numpy.typing import ArrayLike

    from unbulk._core.blocks import Matrix
    from unbulk._core.inputs import Data
    from unbulk._io.dna_columns import Source
    from unbulk._purity.dna import DnaCallers
    from unbulk._purity.genome import Segments, Variants

_NEEDS = {
    "abscnseq": "`segments=` with log ratios",
    "purbayes": "`snvs=`",
    "ascat": "`segments=` with log ratios and B-allele frequencies",
    "joint": "`snvs=`, or `segments=` with log ratios",
    "estimate": "expression and `estimate_genes=`",
    "rna": f"expression of at least {MIN_GENES} common human genes (for mouse, use `tl.prism`)",
}


@dataclass(frozen=True)
class PurityInputs:
    """Each sample's cancer type and genome, the expression with its genes, and the estimates made elsewhere.

    A sample may be known to be normal, known to be a tumour, or neither.
    """

    groups: np.ndarray
    is_normal: np.ndarray
    is_tumour: np.ndarray
    genomes: list[tuple[Segments, Variants]]
    matrix: Matrix | None
    var: pd.DataFrame
    given: list[Method]


def read_inputs(
    data: Data,
    *,
    snvs: Source | None,
    segments: Source | None,
    estimates: str | Sequence[str] | None,
    groupby: str | None,
    normal: str | ArrayLike | None,
    layer: str | None,
    mod: str | None,
) -> PurityInputs:
    """Read what the arguments of `tl.purity` name."""
    adata = modality(data, mod)
    groups = np.zeros(adata.n_obs, int) if groupby is None else obs_groups(data, groupby, mod=mod).cat.codes.to_numpy()
    given = [_read_given(data, name, mod) for name in as_names(estimates)]
    has_expression = adata.n_vars and (layer is not None or adata.X is not None)
    matrix = select_matrix(adata, layer, "bulk")[0] if has_expression else None
    genomes = [] if snvs is None and segments is None else read_genomes(adata.obs_names, segments, snvs)
    is_normal = normal_samples(data, normal, mod=mod) | is_tcga_normal(adata.obs_names)
    is_tumour = ~is_normal & (labelled_tumours(data, mod=mod) | (normal is not None))
    return PurityInputs(groups, is_normal, is_tumour, genomes, matrix, adata.var, given)


def run_methods(
    inputs: PurityInputs,
    methods: str | Sequence[str] | None,
    callers: DnaCallers,
    estimate_genes: Mapping[str, Iterable[str]] | None,
    *,
    published_only: bool,
    n_jobs: int | None,
) -> list[Method]:
    """Run the chosen methods, or all that can run (perhaps without our own), and add the given estimates."""
    rna_genes = np.array([]) if inputs.matrix is None else locate_rna_genes(inputs.var)
    possible = _possible_with_dna(inputs.genomes) | {
        "estimate": inputs.matrix is not None and estimate_genes is not None,
        "rna": int((rna_genes >= 0).sum()) >= MIN_GENES,
    }
    if published_only and methods is None:
        methods = [name for name, can_run in possible.items() if can_run and name not in ("joint", "rna")]
        if not methods and not inputs.given:
            raise ValueError(
                "The paper's consensus joins AbsCN-seq, PurBayes, ASCAT and ESTIMATE, and none of them can run. Pass "
                "`snvs=`, `segments=`, `estimate_genes=` or `estimates=`, or name our own in `methods=`."
            )
    chosen = _choose(methods, possible, has_others=bool(inputs.given))
    ran = []
    if dna_methods := [name for name in callers.methods if name in chosen]:
        ran += run_dna(inputs.genomes, replace(callers, methods=dna_methods), n_jobs)
    if "estimate" in chosen and estimate_genes is not None:
        ran.append(replace(run_estimate(inputs.matrix, inputs.var, estimate_genes, n_jobs), errs_with_others=True))
    if "rna" in chosen:
        ran.append(run_rna(inputs.matrix, inputs.var, rna_genes, inputs.is_tumour, n_jobs))
    return ran + inputs.given


def _read_given(data: Data, name: str, mod: str | None) -> Method:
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
        alike = caller != "absolute"  # the errors are measured against ABSOLUTE
        return Method(name, values, TYPICAL_SD.get(caller, OTHER_SD), notes, scale=scale, errs_with_others=alike)
    fit = read_decomposition(adata, name)
    if fit.method == "tumeric" or fit.malignant is None:
        raise ValueError(f"{name!r} has no malignant share. Run `tl.prism` with a reference made with `malignant=`.")
    values = fit.fractions[fit.malignant].to_numpy(float)
    notes = np.where(np.isnan(values), "PRISM could not fit this sample", "")
    return Method(name, values, OTHER_SD, notes, scale=Scale.RELATIVE, errs_with_others=True, is_rna_share=True)


def _possible_with_dna(genomes: Sequence[tuple[Segments, Variants]]) -> dict[str, bool]:
    has_variants = any(len(variants) for _, variants in genomes)
    has_ratios = any(np.isfinite(segments.log2_ratio).any() for segments, _ in genomes)
    has_alleles = any(np.isfinite(segments.log2_ratio + segments.baf).any() for segments, _ in genomes)
    if genomes and not (has_variants or has_ratios):
        warn("The DNA tables hold no usable variants or log ratios. Whole copy numbers say nothing of purity.")
    return {"abscnseq": has_ratios, "purbayes": has_variants, "ascat": has_alleles, "joint": has_ratios or has_variants}


def _choose(methods: str | Sequence[str] | None, possible: Mapping[str, bool], *, has_others: bool) -> list[str]:
    chosen = [name for name, can_run in possible.items() if can_run] if methods is None else as_names(methods)
    for name in chosen:
        require_choice(name, possible, "methods")
        if not possible[name]:
            raise ValueError(f"The method {name!r} needs {_NEEDS[name]}.")
    if not chosen and not has_others:
        raise ValueError(
            f"No purity method can run. Pass {_NEEDS['joint']}; `estimates=`, the obs columns of purities made "
            f"elsewhere; or {_NEEDS['rna']}. Symbols, Ensembl and Entrez ids are all read."
        )
    return chosen
