"""Put cell types of several published atlases on one set of genes. The grouping into types is model-labelled."""

from __future__ import annotations

from importlib.resources import files

import numpy as np
import pandas as pd
from anndata import AnnData

from unbulk._io.genes import gene_symbols
from unbulk._io.species import HUMAN
from unbulk._prism.normal_types import ANY_CANCER, ORGAN_CELLS
from unbulk.datasets._download import fetch

STATE_ATLASES = {"BRCA": "Cancer Epithelial", "LUAD": "Malignant", "SKCM": "Melanoma cells"}  # and their cancers
_WHOLE_CELLS = "whole_cells"  # shipped: see scripts/fit_whole_cells.py
_TPM_DEPTH = 1e7  # the melanoma atlas has no counts to recover
_DEPTH = 1e6  # of a row that was not summed from counts
_BROADLY_EXPRESSED = 5e-6  # an atlas that lacks such a gene has filtered it out; other genes it lacks are silent
_REMOVED = r"M?RP[LS]\w+|DAP3|FAU|KGD4|RSL24D1|UBA52"  # ribosomal: gone from the tumour atlases, as are X and Y
_AMBIENT = 0.1  # of the type that makes a gene: what cancer cells show below this is mostly leaked RNA

# Mean UMIs a cell in the ovarian tumour of Hippen et al. (2023). "Other" is about that of its stromal cells.
CELL_SIZES = {"Cancer": 26100, "Fibroblast": 10500, "Endothelial": 9000, "Myeloid": 9700, "Mast": 3400, "T/NK": 5600}
CELL_SIZES |= {"B": 5200, "Plasma": 10600, "Other": 10000}

# Type: state: the atlas, and a pattern for its rows.
Recipe = dict[str, dict[str, tuple[str, str]]]
MICROENVIRONMENT: Recipe = {
    "Fibroblast": {
        "myCAF": ("BRCA", "myCAF|Transitioning"),
        "iCAF": ("BRCA", "iCAF"),
        "Tissue fibroblast": ("LUAD", "Fibroblast_(?:Normal|Subsolid)"),
    },
    "Mural": {"Pericyte": ("BRCA", "PVL.Immature"), "Smooth muscle": ("BRCA", "PVL Differentiated")},
    "Endothelial": {
        "Venous": ("BRCA", "ACKR1"),
        "Capillary and arterial": ("BRCA", "Endothelial (?:RGS5|CXCL12)"),
        "Lymphatic": ("BRCA", "LYVE1"),
    },
    "Myeloid": {
        "Macrophage": ("BRCA", "Macrophage"),
        "Lipid-associated macrophage": ("BRCA", "LAM[12]"),
        "Alveolar macrophage": ("LUAD", "Macrophage_Normal"),
        "Monocyte": ("BRCA", "Monocyte"),
        "cDC": ("BRCA", "cDC|LAMP3"),
        "pDC": ("BRCA", "pDC"),
    },
    "Mast": {"Mast": ("LUAD", "Mast")},
    "T/NK": {
        "CD4 T": ("BRCA", "CCR7|IL7R"),
        "Treg": ("BRCA", "FOXP3"),
        "Tfh": ("BRCA", "Tfh"),
        "CD8 T": ("BRCA", "CD8"),
        "NK": ("BRCA", "NK"),
    },
    "B": {"B": ("BRCA", "B cells")},
    "Plasma": {"Plasma": ("BRCA", "Plasmablasts")},
}
NORMAL_TYPES: Recipe = {
    "Neutrophil": {"Neutrophil": ("LUAD", "Granulocytes")},
    "Red cell": {"Red cell": ("LUAD", "Erythroblast")},
    "Adipocyte": {"Adipocyte": (_WHOLE_CELLS, "Adipocyte")},
    "Striated muscle": {"Striated muscle": (_WHOLE_CELLS, "muscle")},
    "Hepatocyte": {"Pericentral": ("Liver_HCA", r"Hep\.[1246]"), "Acute phase": ("Liver_HCA", r"Hep\.[35]")},
    "Alveolar": {"AT1": ("LUAD", "AT1"), "AT2": ("LUAD", "AT2")},
    "Airway": {"Club": ("LUAD", "Club|EPCAM"), "Ciliated": ("LUAD", "Ciliated")},
    "Mammary": {"Myoepithelial": ("BRCA", "Myoepithelial"), "Luminal": ("BRCA", "Luminal")},
    "Prostate": {"Prostate": ("Prostate_Henry", "luminal")},
    "Keratinocyte": {"Suprabasal": ("Skin_HCA", r"Keratinocytes\.1"), "Basal": ("Skin_HCA", r"Keratinocytes\.2")},
    "Acinar": {"Acinar": ("Pancreas_HCA", "acinar")},
    "Islet": {"Alpha": ("Pancreas_HCA", r"A\.cell"), "Beta": ("Pancreas_HCA", r"type\.B")},
    "Neuron": {"Neuron": ("Brain_Darmanis", "Neuron")},
    "Astrocyte": {"Astrocyte": ("Brain_Darmanis", "Astrocyte")},
    "Oligodendrocyte": {"Oligodendrocyte": ("Brain_Darmanis", "Oligodendrocyte")},
}
# Only the start of the two types whose profiles come from the cohort.
LEARNED_TYPES: Recipe = {
    ANY_CANCER: {
        "Basal breast": ("BRCA", "Cancer (?:Basal|Cycling)"),
        "Luminal breast": ("BRCA", "Cancer (?:Lum|Her2)"),
        "Early lung": ("LUAD", "Malignant_SSN"),
        "Advanced lung": ("LUAD", "Malignant_NM"),
        "Melanoma": ("SKCM", "Melanoma"),
        "Glioblastoma": ("Brain_Darmanis", "Neoplastic"),
    },
    ORGAN_CELLS: {
        "Pancreatic duct": ("Pancreas_HCA", "ductal"),
        "Urethra": ("Prostate_Henry", "hillock|club"),
        "Breast duct": ("BRCA", "Mature Luminal"),
    },
}


def profiles(recipe: Recipe) -> AnnData:
    """Return a row of summed counts for each state, on the genes that the breast atlas measured."""
    names = {"BRCA", *(name for states in recipe.values() for name, _ in states.values())}
    atlases = {name: _atlas(name) for name in names}
    breast = atlases["BRCA"]
    genes = breast.columns.union(_silent_genes(), sort=False)
    usual = breast.div(breast.sum(axis=1), axis=0).median()
    usual = usual.where(usual > _BROADLY_EXPRESSED, 0).reindex(genes, fill_value=0)
    rows = {}
    for kind, states in recipe.items():
        for state, (name, pattern) in states.items():
            table = atlases[name]
            reads = table[table.index.str.contains(pattern)].sum().reindex(genes)
            shares = (reads / reads.sum() * (1 - usual[reads.isna()].sum())).fillna(usual)
            rows[kind, state] = shares * (min(reads.sum(), 3 * _DEPTH) if name in ("BRCA", "LUAD") else _DEPTH)
    table = pd.DataFrame(rows).T.rename_axis(["cell_type", "state"])
    return AnnData(
        table.to_numpy().round(), table.index.to_frame(index=False).rename(index=str), (usual > 0).to_frame("is_broad")
    )


def without_ambient_rna(states: AnnData) -> AnnData:
    """Lower the learned types' levels of the microenvironment's markers, the more the cleaner they are already."""
    depths, types = states.X.sum(axis=1, keepdims=True), states.obs["cell_type"]
    shares, is_learned = states.X / depths, types.isin(LEARNED_TYPES).to_numpy()
    makers = _AMBIENT * shares[types.isin(MICROENVIRONMENT)].max(axis=0)
    lowest, usual = np.quantile(shares[is_learned], [0.25, 0.5], axis=0)
    ceiling = np.divide(lowest * usual, makers, out=np.full(len(makers), np.inf), where=usual < makers)
    states.X[is_learned] = np.round(np.minimum(shares[is_learned], ceiling) * depths[is_learned])
    return states


def _silent_genes() -> pd.Index:
    """Return the genes for a protein that the breast atlas would have listed, had its cells expressed them."""
    genes = HUMAN.table.to_pandas().query("gene_type == 'protein_coding' and chromosome not in ('X', 'Y', 'M', 'MT')")
    symbols = genes["symbol"].dropna()
    return pd.Index(symbols[~symbols.str.startswith(HUMAN.prefix) & ~symbols.str.fullmatch(_REMOVED)].unique())


def _atlas(name: str) -> pd.DataFrame:
    """Return an atlas's states under current symbols."""
    import rdata

    if name in STATE_ATLASES:
        table = summed_states(name).to_df()
    elif name == _WHOLE_CELLS:
        with files("unbulk").joinpath("_data", f"{name}.npz").open("rb") as file, np.load(file) as saved:
            table = pd.DataFrame(saved["counts"], saved["types"].astype(str), saved["genes"].astype(str))
    else:
        table = rdata.read_rda(fetch(f"{name}.RData"))["profile_matrix"].T.astype(float).rename(index=str, columns=str)
    return table.T.groupby(gene_symbols(table.T[[]]).to_numpy(), sort=False).sum().T


def summed_states(atlas: str) -> AnnData:
    """Download one of InstaPrism's atlases, as cell states x genes of summed counts."""
    import rdata

    classes = {**rdata.conversion.DEFAULT_CLASS_MAP, "refPhi_cs": lambda stored, _attributes: stored}
    stored = rdata.read_rds(fetch(f"{atlas}_refPhi.RDS"), constructor_dict=classes)
    shares = getattr(stored, "phi.cs").to_pandas().T
    shares = shares.sub(shares.min(axis=1), axis=0)  # what an unseen gene has is the pseudocount
    depth = _TPM_DEPTH / shares.sum(axis=1) if atlas == "SKCM" else 1 / one_read(shares)
    type_of = {str(state): str(kind) for kind, states in stored.map.items() for state in states}
    states = summed(shares, depth, cell_type=shares.index.map(type_of), state=shares.index)
    states.uns["malignant"] = STATE_ATLASES[atlas]
    return states


def one_read(table: pd.DataFrame) -> pd.Series:
    """Find what one read is worth in each row: among thousands of genes, some were seen exactly once."""
    return pd.Series(np.min(table.to_numpy(), axis=1, where=table.to_numpy() > 0, initial=np.inf), table.index)


def summed(table: pd.DataFrame, factor: pd.Series, **obs: pd.Index | pd.Series) -> AnnData:
    """Scale each row back to counts."""
    counts = table.mul(factor, axis=0).round().rename_axis(index=None, columns=None)
    return AnnData(counts.to_numpy(), obs=pd.DataFrame(obs, counts.index), var=pd.DataFrame(index=counts.columns))
