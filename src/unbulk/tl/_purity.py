"""Tumour purity from DNA, RNA and other people's estimates."""

from __future__ import annotations

from dataclasses import fields
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from unbulk._core.arguments import as_names
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import (
    modality,
    obs_groups,
    preview,
    require_choice,
    require_unique_samples,
    working_copy,
)
from unbulk._core.log import logger
from unbulk._core.results import require_writable, safe_names, slot_name, write_result
from unbulk._io.expression import select_matrix
from unbulk._io.purity import edited_columns
from unbulk._io.samples import is_tcga_normal
from unbulk._purity.adapter import (
    NOT_GIVEN,
    Method,
    locate_rna_genes,
    read_given,
    run_dna,
    run_estimate,
    run_rna,
)
from unbulk._purity.consensus import Consensus, Estimates, Scale, paper_consensus, weighted_consensus
from unbulk._purity.dna import DNA_METHODS, DnaCallers, vaf_histogram
from unbulk._purity.genomes import read_genomes
from unbulk._purity.rna import MIN_GENES, N_FOLDS

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence

    from anndata import AnnData

    from unbulk._core.inputs import Data
    from unbulk._io.dna_columns import Source
    from unbulk._purity.genome import Segments, Variants

_CONSENSUSES = {"weighted": weighted_consensus, "paper": paper_consensus}
_NEEDS = {
    "abscnseq": "`segments=` with log ratios",
    "purbayes": "`snvs=`",
    "ascat": "`segments=` with log ratios and B-allele frequencies",
    "joint": "`snvs=`, or `segments=` with log ratios",
    "estimate": "expression and `estimate_genes=`",
    "rna": f"expression of at least {MIN_GENES} common human genes",
}


@shared_parameters
def purity(
    data: Data,
    *,
    snvs: Source | None = None,
    segments: Source | None = None,
    estimates: str | Sequence[str] | None = None,
    estimate_genes: Mapping[str, Iterable[str]] | None = None,
    groupby: str | None = None,
    methods: str | Sequence[str] | None = None,
    consensus: Literal["weighted", "paper"] = "weighted",
    gamma: float | None = None,
    het_vaf: float = 0.5,
    criterion: Literal["ped", "bic"] = "ped",
    layer: str | None = None,
    mod: str | None = None,
    key_added: str = "purity",
    copy: bool = False,
    n_jobs: int | None = None,
) -> Data | None:
    """Estimate each sample's share of cancer cells by every method that the inputs allow, and join the estimates.

    From DNA come `abscnseq`, `purbayes`, `ascat` and `joint`, which fits segments and variants together. From
    expression come `rna`, a shipped model of gene ranks, and `estimate`. Nothing is downloaded. A sample that a method
    cannot fit gets NaN and a reason; so does a sample whose TCGA barcode says that it is a normal.

    Parameters
    ----------
    data
        The samples, which need have no genes. Expression may be in any unit, logged or not, but not scaled by gene.
    snvs, segments
        What :func:`unbulk.pp.read_snvs` and :func:`unbulk.pp.read_segments` take or return. Joined by sample name.
    estimates
        `obs` columns of purities made elsewhere, as fractions or percentages, or keys of :func:`unbulk.tl.prism`
        results, for their malignant share. A column named for its caller, such as `purity_ascat` or `ESTIMATE`, starts
        from that caller's weight.
    estimate_genes
        ESTIMATE's `stromal`, `immune` and `common` genes, as from :func:`unbulk.datasets.estimate_genes`.
    groupby
        The `obs` column of cancer types. Each gets a consensus of its own.
    methods
        Which methods to run; ``[]`` joins `estimates` alone. By default, all that can run.
    consensus
        "weighted" averages by each method's error and discounts outliers. "paper" is TUMERIC's: mask extremes, impute,
        quantile-normalise to the DNA methods, average.
    gamma
        The slope of the measured log ratio on the true one: 1 for sequencing, 0.55 for raw SNP arrays. By default
        `joint` allows for 0.85 to 1, and the others take 1.
    het_vaf
        The allele frequency of germline heterozygous sites, for `purbayes`.
    criterion
        How `purbayes` picks its number of populations: the original's penalised deviance, or BIC.
    layer
        The layer of expression, if not `X`.
    {mod}
    key_added
        Where to store the result. A column of yours by that name, or one that you have edited, is never overwritten.
    {copy}
    {n_jobs}

    Returns
    -------
    None, or the copy, with these slots. :func:`unbulk.get.purity` joins them into one table.

    ``obs["purity"]``, ``obs["purity_sd"]``, ``obs["purity_status"]``
        The consensus; its error, from the methods' errors and their spread; "converged", or what is wrong.
    ``obs["purity_atypical"]``
        Where `rna` ran, whether the sample is unlike the tumours that it learned from, such as normal tissue.
    ``obsm["purity_estimates"]``
        Each method's own purity. Tables like it are `purity_ploidy`, `purity_fit`, `purity_notes` (reasons for
        failure), `purity_aligned`, `purity_weights` and `purity_imputed` (the value was missing or masked).
    ``obsm["purity_record"]``, ``var["purity_gene_fold"]``
        The consensus without each fold of genes, so that :func:`unbulk.tl.tumeric` regresses no gene on itself.
    ``obsm["purity_surface"]``, ``obsm["purity_vaf"]``
        What :func:`unbulk.pl.purity_surface` and :func:`unbulk.pl.allele_frequencies` draw.

    Examples
    --------
    >>> import anndata as ad
    >>> import pandas as pd
    >>> import unbulk as ub
    >>> snvs = pd.DataFrame({"sample": "T1", "chrom": 1, "position": range(1, 31), "depth": 100})
    >>> snvs["alt_count"] = [26, 30, 33] * 10
    >>> tumour = ad.AnnData(obs=pd.DataFrame({"pathologist": ["70%"]}, index=["T1"]))
    >>> ub.tl.purity(tumour, snvs=snvs, estimates="pathologist")
    >>> tumour.obsm["purity_estimates"].round(1)
        purbayes  joint  pathologist
    T1       0.6    0.6          0.7
    """
    require_choice(consensus, _CONSENSUSES, "consensus")
    require_choice(criterion, ("ped", "bic"), "criterion")
    if not 0 < het_vaf < 1 or not (gamma is None or 0.2 <= gamma <= 1.5):
        raise ValueError(
            f"`het_vaf` must lie between 0 and 1, and `gamma` between 0.2 and 1.5, not {het_vaf}, {gamma}."
        )
    data = working_copy(data, copy=copy)
    adata = modality(data, mod)
    _require_room(adata, key_added)
    groups = np.zeros(adata.n_obs, int) if groupby is None else obs_groups(data, groupby, mod=mod).cat.codes.to_numpy()
    given = [read_given(data, name, mod) for name in as_names(estimates)]
    has_expression = adata.n_vars and (layer is not None or adata.X is not None)
    matrix = select_matrix(adata, layer, "bulk")[0] if has_expression else None
    genomes = [] if snvs is None and segments is None else read_genomes(adata.obs_names, segments, snvs)
    rna_genes = np.array([]) if matrix is None else locate_rna_genes(adata.var)
    possible = _possible_with_dna(genomes) | {
        "estimate": matrix is not None and estimate_genes is not None,
        "rna": int((rna_genes >= 0).sum()) >= MIN_GENES,
    }
    chosen = _choose(methods, possible, has_others=bool(given))

    ran = []
    if dna_methods := [name for name in DNA_METHODS if name in chosen]:
        ran += run_dna(genomes, DnaCallers(dna_methods, gamma, het_vaf, criterion), n_jobs)
    if "estimate" in chosen and estimate_genes is not None:
        ran.append(run_estimate(matrix, adata.var, estimate_genes, n_jobs))
    if "rna" in chosen:
        ran.append(run_rna(matrix, rna_genes, n_jobs))
    slots = _slots(adata, ran + given, groups, consensus)
    if any(len(variants) for _, variants in genomes):
        slots["obsm"]["vaf"] = np.array([vaf_histogram(*genome) for genome in genomes])
    params = {"groupby": groupby, "consensus": consensus, "gamma": gamma, "het_vaf": het_vaf, "criterion": criterion}
    uns = {"methods": [method.name for method in ran + given], "params": params | {"layer": layer}}
    write_result(adata, key_added, "purity", uns, **slots)
    return data if copy else None


def _require_room(adata: AnnData, key: str) -> None:
    require_writable(adata, key)
    require_unique_samples(adata)
    if not adata.n_obs:
        raise ValueError("This object has no samples.")
    is_users = key in adata.obs and slot_name(key, "record") not in adata.obsm
    if taken := [key] if is_users else edited_columns(adata, key):
        raise ValueError(
            f"obs column {preview(taken)} holds values of yours, which this result would overwrite. "
            f"Pass another `key_added` (with `estimates={key!r}` to include them), or rename or delete the column."
        )


def _possible_with_dna(genomes: Sequence[tuple[Segments, Variants]]) -> dict[str, bool]:
    has_variants = any(len(variants) for _, variants in genomes)
    has_ratios = any(np.isfinite(segments.log2_ratio).any() for segments, _ in genomes)
    has_alleles = any(np.isfinite(segments.log2_ratio + segments.baf).any() for segments, _ in genomes)
    if genomes and not (has_variants or has_ratios):
        logger.warning(
            "The DNA tables hold no usable variants or log ratios. Whole copy numbers say nothing of purity."
        )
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
            f"elsewhere; or {_NEEDS['rna']}, named by symbol, Ensembl or Entrez id."
        )
    return chosen


def _by_method(methods: Sequence[Method], name: str) -> np.ndarray:
    """Stack one of the methods' attributes into a samples x methods table."""
    return np.column_stack([np.broadcast_to(getattr(method, name), len(method.purity)) for method in methods])


def _join(methods: Sequence[Method], values: np.ndarray, groups: np.ndarray, consensus: str) -> Consensus:
    """Make each group's consensus, and put the samples back in order."""
    sd, repeats, scale, knows = (_by_method(methods, name) for name in ("sd", "repeats", "scale", "is_posterior_mean"))
    members = list(pd.Series(groups).groupby(groups).indices.values())
    parts = [
        _CONSENSUSES[consensus](Estimates(values[rows], sd[rows], repeats[rows], scale[0], knows[0]))
        for rows in members
    ]
    order = np.argsort(np.concatenate(members))
    return Consensus(*(np.concatenate([getattr(part, f.name) for part in parts])[order] for f in fields(Consensus)))


def _slots(adata: AnnData, methods: list[Method], groups: np.ndarray, consensus: str) -> dict[str, dict[str, Any]]:
    is_normal = is_tcga_normal(adata.obs_names)
    raw = _by_method(methods, "purity")
    values = np.where(is_normal[:, None], np.nan, raw)
    result = _join(methods, values, groups, consensus)
    reads_rna = np.array([method.fold_purities is not None or method.is_rna_share for method in methods])
    atypical = next((method.atypical for method in methods if method.atypical is not None), None)
    record = {
        "purity": result.purity,
        "sd": result.sd,
        "from_rna": result.weights @ reads_rna,
        "calibrated": result.weights @ [method.is_posterior_mean for method in methods],
        "rna_share": result.weights @ [method.is_rna_share for method in methods],
        "suspect": (atypical is not None and atypical) & (result.weights @ ~reads_rna == 0) & ~np.isnan(result.purity),
    }
    var = {}
    if gene_folds := {gene: fold for method in methods for gene, fold in method.gene_folds.items()}:
        var["gene_fold"] = pd.Series(gene_folds).reindex(range(adata.n_vars), fill_value=-1).to_numpy(np.int8)
        for fold in range(N_FOLDS):
            without = np.column_stack(
                [m.purity if m.fold_purities is None else m.fold_purities[:, fold] for m in methods]
            )
            remade = _join(methods, np.where(np.isnan(values), np.nan, without), groups, consensus).purity
            # A value on the edge of a mask may be lost in one fold; that sample keeps its consensus.
            record[f"without_fold_{fold}"] = np.where(np.isnan(remade + result.purity), result.purity, remade)

    notes = _by_method(methods, "notes")
    tables = {"estimates": raw, "ploidy": _by_method(methods, "ploidy"), "fit": _by_method(methods, "fit")}
    tables |= {"notes": notes, "aligned": result.aligned, "weights": result.weights, "imputed": result.imputed}
    columns = safe_names(method.name for method in methods)
    obsm: dict[str, Any] = {name: pd.DataFrame(table, adata.obs_names, columns) for name, table in tables.items()}
    obsm["record"] = pd.DataFrame(record, adata.obs_names)
    for method in methods:
        if method.surfaces is not None:
            obsm["surface"] = method.surfaces
    status = _status(result.purity, notes, is_normal, record["suspect"])
    _report(methods, status, result.weights)
    obs = {"": result.purity, "sd": result.sd, "status": status} | ({} if atypical is None else {"atypical": atypical})
    return {"obs": obs, "obsm": obsm, "var": var}


def _status(purity: np.ndarray, notes: np.ndarray, is_normal: np.ndarray, suspect: np.ndarray) -> pd.Categorical:
    status = np.full(len(purity), "converged", object)
    for row in np.flatnonzero(np.isnan(purity) | suspect):
        # A suspect sample has a purity, so the gap in a given column is not what is wrong with it.
        reasons = [note for note in notes[row] if note and not (suspect[row] and note == NOT_GIVEN)]
        status[row] = "; ".join(dict.fromkeys(reasons)) or "every estimate is extreme"
    status[is_normal] = "a normal sample, by its barcode"
    return pd.Categorical(status)


def _report(methods: Sequence[Method], status: pd.Categorical, weights: np.ndarray) -> None:
    counts = ", ".join(f"{method.name} {np.isfinite(method.purity).sum()}" for method in methods)
    logger.info("Samples with a purity, of %d: %s.", len(status), counts)
    for reason, count in status.value_counts().drop("converged", errors="ignore").items():
        logger.warning("%d of %d samples: %s.", count, len(status), reason)
    if unused := [method.name for method, column in zip(methods, weights.T, strict=True) if not column.any()]:
        logger.warning("The consensus has nothing from %s: empty, extreme or constant.", preview(unused))
    if all(method.scale == Scale.RELATIVE for method in methods):
        logger.warning("No method here is calibrated on DNA: trust the purities' order more than their level.")
