"""The report's close: each result's method and settings, and what to cite."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from unbulk._core.inputs import preview
from unbulk.pl._report._checks import command_run

if TYPE_CHECKING:
    from collections.abc import Mapping

    from anndata import AnnData

    from unbulk.pl._report._checks import Results

_METHODS = {
    "prism": "Each sample was fitted as a mixture of a reference's cell types (PRISM). The adaptive model departs from "
    "the paper: it lets each type vary between samples, and learns the platform's effect from the cohort.",
    "tumeric": "Each gene was regressed on purity, to give its mean in cancer and in stroma (TUMERIC).",
    "from_fractions": "The fractions were given, and each gene was split by how it follows them across the cohort.",
    "composition": "The log ratio of each part's fraction to the others was tested with a linear model.",
    "differential": "Genes were tested in the observed bulk for a change beyond composition, and then for the cell "
    "type that it comes from. False discovery rates are within each type and comparison.",
    "crosstalk": "A direction's score is the sender's ligand times the receiver's receptor, over the sum of that "
    "product in all directions. Intervals are from the bootstrap.",
    "survival": "Each feature was tested with a Cox model, and with a log-rank test of the split at its median. Normal "
    "samples were left out, and each patient counted once.",
    "purity": "Purity is the consensus of the methods that could be applied to each sample.",
    "copy_number": "Copy number was estimated from the expression of the genes along each chromosome arm.",
    "enrichment": "Genes were ranked by their difference between parts, and gene sets tested by permutation (GSEA).",
    "signatures": "Gene sets were scored in the bulk and in each part's profiles.",
    "subtypes": "Samples were assigned to their highest scoring gene set, in the bulk and in each part.",
    "programs": "One part's expression was factorised into gene programmes, after adjustment for composition.",
    "niches": "Samples or neighbourhoods were clustered by what they are made of.",
    "specificity": "Each gene's mean expression was compared between the cell types.",
    "variance_explained": "Each gene's ranks were regressed on the fractions, before and after decomposition.",
    "regions": "Spots were assigned to regions by their fraction of cancer and their neighbours'.",
    "spatial crosstalk": "Ligands and receptors were tested for rising together in neighbourhoods, beyond composition.",
}
_PRISM = (
    "Häkkinen et al. (2021). PRISM: recovering cell-type-specific expression profiles from individual composite "
    "RNA-seq samples. Bioinformatics. doi:10.1093/bioinformatics/btab178"
)
_TUMERIC = (
    "Ghoshdastider et al. (2021). Pan-cancer analysis of ligand-receptor cross-talk in the tumor microenvironment. "
    "Cancer Research 81, 1802-1812. doi:10.1158/0008-5472.CAN-20-2352"
)
_PAIRS = "The shipped ligand-receptor pairs are those of Ramilowski et al. (2015) and of CellPhoneDB."
_CITATIONS = {"prism": [_PRISM], "tumeric": [_TUMERIC], "purity": [_TUMERIC], "crosstalk": [_TUMERIC, _PAIRS]}
_CITATIONS["spatial crosstalk"] = _CITATIONS["crosstalk"]


def _method(entry: Mapping[str, Any]) -> str:
    return str(entry["method" if entry["kind"] == "decomposition" else "kind"])


def describe(entry: Mapping[str, Any]) -> tuple[str, str]:
    """Return a result's method in words, and its settings."""
    settings = [
        f"{name} = {str(value) if np.isscalar(value) else preview(value, 6)}"
        for name, value in entry.get("params", {}).items()
        if np.isscalar(value) or (value is not None and len(value))
    ]
    return _METHODS.get(_method(entry), ""), "; ".join([*settings, f"unbulk {entry['unbulk_version']}"])


def citations(adata: AnnData, results: Results) -> list[str]:
    """List the papers behind the results, and the data behind a ready reference."""
    papers = [paper for entry in results.values() for paper in _CITATIONS.get(_method(entry), ())]
    if credit := command_run(adata, results).get("credit"):
        papers.append(f"The reference. {credit}")
    return list(dict.fromkeys(papers))
