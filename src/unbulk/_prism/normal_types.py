"""Tell from a few markers which normal cell types a bulk sample shows. The lists are model-labelled."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._io.genes import gene_symbols

if TYPE_CHECKING:
    from unbulk._prism.reference import Reference

# A type's seven markers, and about their median CPM in its cells or in the GTEx tissue that is made of them.
MARKERS = {
    "Neutrophil": ("FCGR3B CXCR2 CXCR1 S100A12 PROK2 FPR2 CMTM2", 600),
    "Red cell": ("HBB HBA1 HBA2 ALAS2 SLC4A1 AHSP HBD", 800),
    "Adipocyte": ("ADIPOQ PLIN1 PLIN4 CIDEC GPD1 FABP4 LIPE", 1200),
    "Striated muscle": ("ACTA1 CKM MYH7 ACTN2 MYL2 TRDN NRAP", 3000),
    "Hepatocyte": ("ALB APOA2 APOC3 APOH FGA FGB AMBP", 3000),
    "Alveolar": ("SFTPC SFTPA1 SFTPA2 SFTPD AGER CLDN18 NAPSA", 3800),
    "Airway": ("SCGB1A1 SCGB3A1 BPIFB1 TPPP3 CAPS SNTN FOXJ1", 3000),
    "Mammary": ("SCGB2A2 SCGB1D2 PIP MUCL1 ANKRD30A KRT14 OXTR", 800),
    "Prostate": ("KLK3 KLK2 KLK4 MSMB ACP3 NKX3-1 TGM4", 1400),
    "Keratinocyte": ("KRT1 KRT2 KRT10 KRTDAP DSG1 DSC1 CCL27", 1000),
    "Acinar": ("CPA1 CPB1 CTRC CELA3A PNLIP CLPS CTRB2", 25000),
    "Islet": ("INS GCG IAPP SST SLC30A8 CHGB SCGN", 4000),
    "Neuron": ("SNAP25 SYT1 RBFOX3 GABRA1 GABRG2 SYN2 CAMK2A", 500),
    "Astrocyte": ("GFAP AQP4 SLC1A2 SLC39A12 NTSR2 GJB6 ETNPPL", 450),
    "Oligodendrocyte": ("PLP1 MOG MAG MOBP ERMN OPALIN CNDP1", 700),
}
# A type of a ready reference may have a role: a name in MARKERS, so that it is fitted only where those show, or one of
# the two whose profiles are learned from the cohort.
ANY_CANCER, ORGAN_CELLS = "Cancer", "Other normal"
LEAST_SHARE, LEAST_IN_SAMPLE = 0.03, 0.003  # by the markers: in some sample, and then in each that gets the type
WHOLE_TRANSCRIPTOME = 5000  # genes; on a panel, CPM mean something else
VESSELS = "CDH5 CLDN5 COL4A1 PLVAP RAMP2 SPARCL1 VWF"  # every solid tissue has them; blood and cultures do not
_IN_ENDOTHELIUM = 1e-4  # the least share of reads that the median one has there
_BACKGROUND_FOLD = 4.0
_EXPLAINED = 0.1  # a reference's state with this much of a type's markers may stand for it


class MarkerShares:
    """Gives rough shares of the normal types. Most markers must be high, so that stray genes count for nothing."""

    def __init__(self, symbols: pd.Index) -> None:
        names = symbols.astype(str).str.upper() if len(symbols) >= WHOLE_TRANSCRIPTOME else symbols[:0]  # also mouse
        markers = pd.Index(" ".join(genes for genes, _ in MARKERS.values()).split())
        known = np.flatnonzero(names.isin(markers))
        self._columns, self._are = known, names[known].to_numpy(str)[:, None] == markers.to_numpy(str)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Return samples x types for dense values. A marker that is not among the genes was filtered out as silent."""
        levels = (values[:, self._columns] @ self._are).reshape(len(values), len(MARKERS), -1)
        # Most types are absent from any tissue, so the middle marker shows what an array or genomic DNA gives any gene.
        background = np.median(values[:, self._columns], axis=1, keepdims=True) if len(self._columns) else 0
        medians = np.maximum(np.median(levels, axis=2) - _BACKGROUND_FOLD * background, 0)
        cpm = 1e6 * medians / np.maximum(values.sum(axis=1, keepdims=True, dtype=float), 1e-300)
        return cpm / [pure for _, pure in MARKERS.values()]


def has_vessels(reference: Reference) -> bool:
    """Tell whether a reference is of solid tissue."""
    states = reference.by_state(reference.counts)
    own = states[:, gene_symbols(reference.var).str.upper().isin(VESSELS.split())]
    return bool(own.size and (np.median(own, axis=1) > _IN_ENDOTHELIUM * states.sum(axis=1)).any())


def shown_types(shares: np.ndarray) -> pd.Series:
    """Return the types that some sample shows, with their largest shares, largest first."""
    largest = pd.Series(shares.max(axis=0, initial=0), list(MARKERS))
    return largest[largest >= LEAST_SHARE].sort_values(ascending=False)


def hidden_types(shares: np.ndarray, reference: Reference) -> set[str]:
    """Return the reference's types that are fitted only where they show, and that no sample shows."""
    hidden = set(MARKERS) - set(shown_types(shares).index)
    return {name for name, role in reference.roles.items() if role in hidden}


def lacking_types(shares: np.ndarray, reference: Reference) -> pd.Series:
    """Return the shown types that no state of the reference can stand for."""
    has_role = np.array([reference.in_role(role) is not None for role in MARKERS])
    known = has_role + MarkerShares(gene_symbols(reference.var))(reference.by_state(reference.counts)).max(axis=0)
    return shown_types(shares * (known < _EXPLAINED))
