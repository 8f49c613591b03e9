"""Choose the genes that a fit may use, and say why not the others."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

    from unbulk._prism.reference import Reference

FITTED = "fitted"
LOW_EXPRESSION = "low expression"
UNINFORMATIVE = "little information"
NOT_IN_REFERENCE = "not in the reference"
NO_READS = "no reads"

# These differ between assays or people far more than between cell types. Case is ignored, for mouse symbols.
_FAMILIES = {
    "ribosomal": r"M?RP[LS]\d+[ALXY]?\d?(?:P\d+|-PS\d*)?|RPLP\d|RPSA|RN(?:18|28|45)S.*|GM42418|GM26917|AY036118",
    "mitochondrial": r"MT-.+|MTRNR2L\d+",
    "haemoglobin": r"HB[ABDEGMQZ]\d?|HB[AB]-.+|HBQ1[AB]",
    "immunoglobulin": r"IG[HKL][VJC](?:\d.*)?|IGH[ADEGM](?:\d.*)?|IGLL5",
    "nuclear RNA": r"MALAT1|NEAT1|RNV?U\d.*|RN7S[KL].*|SNOR[AD]\d.*|SCARNA\d.*|RMRP|RPPH1|VTRNA\d.*|RNY\d.*",
    "histone": r"H1[-F][1-5]|H(?:2[AB]|[34])C\d+|HIST[1-4]H\d.*",  # without a poly(A) tail
    "sex chromosome": r"XIST|TSIX|DDX3Y|EIF1AY|EIF2S3Y|KDM5D|UTY|USP9Y",
}
_MIN_CPM = 10.0


def gene_status(reference: Reference, kept: np.ndarray) -> np.ndarray:
    """Return FITTED, or the reason for leaving it out, for each gene. Genes in `kept` are always fitted."""
    symbols, chromosomes = reference.var["symbol"], reference.var["chromosome"]
    counts = reference.by_type(reference.counts)
    cpm = 1e6 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    status = np.full(len(symbols), FITTED, dtype=object)
    status[cpm.max(axis=0) < _MIN_CPM] = LOW_EXPRESSION
    status[chromosomes.astype(str).str.fullmatch("(?:chr)?[XY]", na=False).to_numpy(bool)] = "sex chromosome"
    for reason, pattern in _FAMILIES.items():
        status[np.asarray(symbols.astype(str).str.fullmatch(pattern, case=False, na=False))] = reason
    status[kept] = FITTED
    return status


def vary_anyway(symbols: pd.Series, chromosomes: pd.Series) -> np.ndarray:
    """Tell which genes differ between assays or people, whatever the cells. X holds many of the cancer's own."""
    pattern = "(?:" + "|".join(_FAMILIES.values()) + ")"
    return np.asarray(symbols.str.fullmatch(pattern, case=False, na=False) | (chromosomes == "Y"), bool)


def are_usable(status: np.ndarray) -> np.ndarray:
    """Tell which genes compare between assays, however weakly they are expressed."""
    return np.isin(status, (FITTED, LOW_EXPRESSION))
