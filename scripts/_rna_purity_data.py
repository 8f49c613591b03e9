"""The samples, genes and markers that train_rna_purity.py learns from."""

import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from unbulk._io.genes import gene_info, gene_lengths
from unbulk._purity.rna import RnaModel, gene_folds, normal_scores, unit_free_scores

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "benchmarks"))
from _data import read

# Cancers with ABSOLUTE's purity, by organ.
CANCERS = {
    "breast": "tcga_brca_counts",
    "skin": "tcga_skcm_counts",
    "brain": "tcga_gbm_counts",
    "lung": "tcga_luad_fpkmuq",
    "liver": "tcga_lihc_fpkm",
    "bile duct": "tcga_chol_counts",
    "uterus": "tcga_ucs_counts",
}
# Tumours from other laboratories and protocols, so that what is not TCGA is not taken for normal tissue.
OTHER_TUMOURS = {"cptac_ucec_rna": "uterus", "hgsc_lee2020_cohort": "ovary", "hgsc_hippen2023_bulk": "ovary"}
BLOOD = ("pbmc_finotello2019_bulk", "blood_newman2019_bulk", "blood_leucegene_sorted")
NORMAL_ORGANS = {
    "BLCA": "bladder",
    "ESCA": "oesophagus",
    "LIHC": "liver",
    "PRAD": "prostate",
    "STAD": "stomach",
    "THCA": "thyroid",
    "UCEC": "uterus",
}
# The atlas tissues that are left out with each organ.
TISSUES = {
    "breast": "breast|adipose",
    "brain": "brain|cereb|amyg|gangl|hippo|hypoth|midbr|spinal",
    "liver": "liver|gall",
    "bile duct": "liver|gall",
    "uterus": "uter|endomet",
    "oesophagus": "esoph",
    "ovary": "ovary|fallop",
    "blood": "blood|marrow",
}
ATLASES = {
    "breast": "breast_wu2021_states",
    "skin": "melanoma_tirosh2016_states",
    "lung": "lung_xing2021_states",
    "ovary": "hgsc_hippen2023_ref",
}
NORMAL_EPITHELIUM = ["Normal Epithelial", "Epithelial"]
CONNECTIVE = "(?i)fibroblast|CAF|PVL|endothelial"
# Tissues that cancers invade and seldom mimic, as each of two atlases names them. The ridge already sees fat.
HOSTS = ["smooth_muscle", "Esophagus - Muscularis"], ["cerebral_cortex", "Brain - Cortex"]
N_HOST_MARKERS = 40
MARKER_LOG2_FOLD, LEAST_LOG2_FOLD = 3.5, 2.0  # stroma over cancer: the atlases' median, and in every atlas


@dataclass(frozen=True)
class Samples:
    """Tumours or normal samples of one organ and study."""

    organ: str
    is_normal: bool
    values: pd.DataFrame
    scores: np.ndarray
    purity: np.ndarray | None = None


@cache
def expression(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read a data set's protein-coding genes by symbol, and its samples' annotations."""
    data = read(name)
    info = gene_info(data.var)
    kept = (info["protein_coding"] == 1) & ~info["chromosome"].isin(["MT", "Y"])
    kept &= ~info["symbol"].where(kept).duplicated()
    values = data.X[:, kept.to_numpy()]
    values = values.toarray() if sparse.issparse(values) else values
    return pd.DataFrame(values, data.obs_names, info.loc[kept, "symbol"], np.float32), data.obs


def per_million(values: pd.DataFrame) -> pd.DataFrame:
    """Scale each row."""
    rows = values.to_numpy()
    return pd.DataFrame(rows / np.nansum(rows, axis=1, keepdims=True) * 1e6, values.index, values.columns)


@cache
def blank_model() -> RnaModel:
    """Choose the genes that most cancers express, and find their usual ranks."""
    tables = [expression(f"bulk/{name}") for name in CANCERS.values()]
    medians = [per_million(values[obs["sample_type"] != "normal"]).median() for values, obs in tables]
    medians = pd.concat(medians, axis=1).dropna()
    medians = medians[(medians.max(axis=1) > 2) & (medians.median(axis=1) > 0.5)]
    lengths = gene_lengths(pd.DataFrame(index=medians.index))
    medians, lengths = medians[lengths > 0], lengths[lengths > 0]
    genes = medians.index.to_numpy(str)
    folds, zeros = gene_folds(genes), np.zeros(len(genes))
    per_base = medians.to_numpy().T / np.array([lengths ** ("counts" in name) for name in CANCERS.values()])
    expected = normal_scores(normal_scores(per_base, folds).mean(axis=0)[None], folds)[0]
    per_gene = genes, folds, expected, np.log(lengths / 3000), *[zeros] * 5, np.zeros((len(genes), 0))
    return RnaModel(np.zeros((2, 1)), np.zeros(()), *per_gene)


def samples(
    model: RnaModel, organ: str, is_normal: bool, values: pd.DataFrame, purity: pd.Series | None = None
) -> Samples:
    """Score samples; a gene that their study lacks takes its usual score."""
    values = values.reindex(columns=model.genes)
    known = values.notna().all().to_numpy()
    own, scores = model.subset(known), np.tile(model.expected.astype(np.float32), (len(values), 1))
    scores[:, known] = unit_free_scores(values.to_numpy()[:, known], own.folds, own.expected, own.lengths)
    return Samples(organ, is_normal, values, scores, None if purity is None else purity.to_numpy(float))


@cache
def atlas_tissues() -> Samples:
    """Return the mean normal tissues of two atlases."""
    tables = [expression(f"profiles/{name}")[0] for name in ("gtex_tissue_means", "hpa_tissues")]
    tissues = pd.concat(tables, join="inner")
    return samples(blank_model(), "atlas", True, tissues[~tissues.index.str.startswith("Cells")])


def read_samples(model: RnaModel) -> tuple[list[Samples], Samples]:
    """Return the sets of tumours and of normal samples, and the atlases' normal tissues."""
    sets = []
    for name, organ in ({name: organ for organ, name in CANCERS.items()} | OTHER_TUMOURS).items():
        values, obs = expression(f"bulk/{name}")
        is_normal = obs.get("sample_type", pd.Series("", obs.index)).astype(str).str.contains("normal")
        purity = obs["purity_absolute"][~is_normal].dropna() if name in CANCERS.values() else None
        sets.append(
            samples(model, organ, False, values[~is_normal] if purity is None else values.loc[purity.index], purity)
        )
        if is_normal.sum() > 2:
            sets.append(samples(model, organ, True, values[is_normal]))
    values, obs = expression("bulk/tcga_normals_counts")
    sets += [samples(model, organ, True, values[obs["cancer_type"] == code]) for code, organ in NORMAL_ORGANS.items()]
    sets += [samples(model, "blood", True, expression(f"bulk/{name}")[0]) for name in BLOOD]
    return sets, atlas_tissues()


@cache
def atlas_levels(organ: str, of_model: bool = False) -> tuple[pd.Series, pd.DataFrame]:
    """Return the cancer cells' CPM + 1 and that of each other type, among all genes or the model's."""
    values, obs = expression(f"single_cell/{ATLASES[organ]}")
    levels = per_million(values.reindex(columns=blank_model().genes) if of_model else values) + 1
    levels = levels.groupby(obs["cell_type"].astype(str).to_numpy()).mean()
    malignant = read(f"single_cell/{ATLASES[organ]}").uns.get("malignant", "Epithelial cells")
    return levels.loc[malignant], levels.drop([malignant, "Erythroblast"], errors="ignore")


def _model_levels(organ: str) -> tuple[pd.Series, pd.DataFrame]:
    cancer, others = atlas_levels(organ, of_model=True)
    return cancer, others.drop(NORMAL_EPITHELIUM, errors="ignore")


def stromal_markers(left_out: str = "") -> np.ndarray:
    """Weigh the model's genes that the atlases' stroma expresses and their cancer cells do not; the others get 0.

    The markers of connective tissue and vessels, which are few, weigh as much as those of immune cells.
    """
    atlases = [_model_levels(organ) for organ in ATLASES if organ != left_out]
    folds = np.log2([stroma.mean() / cancer for cancer, stroma in atlases])
    leanings = np.log2([stroma.filter(regex=CONNECTIVE, axis=0).mean() / stroma.mean() for _, stroma in atlases])
    is_marker = (np.median(folds, axis=0) > MARKER_LOG2_FOLD) & (folds.min(axis=0) > LEAST_LOG2_FOLD)
    kinds = (np.median(leanings, axis=0) > 0).astype(int)
    return is_marker / np.bincount(kinds[is_marker])[kinds]


def host_markers(cancers: list[Samples]) -> np.ndarray:
    """Return `RnaModel.hosts`: each host's genes that lie furthest over every cancer's usual score, and over glia's."""
    tissues = atlas_tissues()
    scores = pd.DataFrame(tissues.scores, tissues.values.index)
    usual = np.max([*(np.median(cancer.scores, axis=0) for cancer in cancers), scores.loc["spinal_cord"]], axis=0)
    hosts = np.array([scores.loc[names] for names in HOSTS])
    # Levels under a score of 0.5, about 40 TPM, count alike, so that the markers are well expressed.
    leads = pd.DataFrame((hosts.min(axis=1) - np.logaddexp(2 * usual, 1) / 2).T)
    places = leads.where(leads.rank(axis=1, ascending=False) == 1).rank(ascending=False)
    return np.where(places <= N_HOST_MARKERS, hosts.mean(axis=1).T, np.nan)


def epithelial_markers() -> np.ndarray:
    """Tell which of the model's genes every carcinoma's cancer cells express, and its stroma does not."""
    atlases = [_model_levels(organ) for organ in ATLASES if organ != "skin"]
    return np.log2([cancer / stroma.mean() for cancer, stroma in atlases]).min(axis=0) > LEAST_LOG2_FOLD
