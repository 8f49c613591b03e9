"""Fit src/unbulk/_data/copy_number.npz, the baseline of `tl.copy_number`, on the benchmarks' data folder.

python scripts/fit_copy_number_baseline.py

Normal tissue gives a first model. That measures the tumours' copy number, and the final model is fitted on the normals
and on the tumours with their copy number taken out. No DNA data is used.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from unbulk._copy_number.baseline import Baseline, log_expression
from unbulk._copy_number.estimate import ANEUPLOID, Estimator
from unbulk._copy_number.genome import arms_of
from unbulk._core.blocks import dense
from unbulk._core.indicator import indicator
from unbulk._io.genes import gene_info

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "benchmarks"))

from _data import read  # noqa: E402

N_FACTORS = 80  # twice as many add 0.001 to the correlation with SNP arrays
MOST_SAMPLES = 70  # of a study's tumours, and of its normals
LEAST_CPM = 4
VARIANCE_FLOOR = 0.03
UNSEEN_TISSUE = 1.5  # times the residual variance of the fitted samples
FLAT_PRIOR_SD = 10.0  # for a sample's level, and for its slope on gene length, which tells TPM from counts
MALIGNANT_STATES = ("Cancer Epithelial", "Malignant", "Melanoma cells")
TISSUE = [f"bulk/tcga_{name}_counts" for name in ("brca", "skcm", "gbm", "chol", "ucs", "normals")]
TISSUE += ["bulk/tcga_luad_fpkmuq", "bulk/tcga_lihc_fpkm", "bulk/cptac_ucec_rna"]
ONLY_CANCER = ["bulk/hgsc_lee2020_cohort", "bulk/hgsc_hippen2023_bulk", "bulk/breast_cell_lines"]
OTHERS = [
    *("bulk/blood_leucegene_sorted", "bulk/blood_newman2019_bulk", "bulk/pbmc_monaco2019_bulk"),
    *("bulk/pbmc_finotello2019_bulk", "bulk/retina_guo2024_bulk", "profiles/blueprint_blood_ref"),
    *("profiles/gtex_tissue_means", "single_cell/breast_wu2021_states", "single_cell/lung_xing2021_states"),
    "single_cell/melanoma_tirosh2016_states",
]


@dataclass(frozen=True)
class Study:
    """Linear expression of the autosomal protein-coding genes, by symbol, and which samples may hold cancer."""

    name: str
    values: pd.DataFrame
    is_tumour: np.ndarray


def load(name: str) -> Study:
    """Read one data set."""
    adata = read(name)
    obs, genes = adata.obs, gene_info(adata.var)
    values = dense(adata.X, np.float32)
    values = np.exp2(values) - 1 if name.endswith(("ucec_rna", "_array")) else values
    kept = (genes["protein_coding"] == 1) & (arms_of(genes["chromosome"], genes["position"]) >= 0)
    codes, symbols = pd.factorize(genes["symbol"].where(kept))
    table = pd.DataFrame((indicator(codes, len(symbols)) @ values.T).T, adata.obs_names, symbols, dtype=np.float32)
    if "sample_type" in obs:
        is_tumour = ~obs["sample_type"].str.contains("normal")
    else:
        is_cultured = obs.index.str.startswith("Cells - ")  # GTEx's cell lines
        is_tumour = obs.get("cell_type", obs.index).isin(MALIGNANT_STATES) | is_cultured | (name in ONLY_CANCER)
    return Study(name, table, np.asarray(is_tumour))


def fit_baseline(studies: list[Study]) -> Baseline:
    """Fit the model on these studies."""
    genes = choose_genes(studies)
    typical, rng = genes["typical"].to_numpy(np.float32), np.random.default_rng(0)
    pieces = []
    for study in studies:
        present = np.flatnonzero(genes.index.isin(study.values.columns))
        for is_tumour in np.unique(study.is_tumour):
            rows = rng.permutation(np.flatnonzero(study.is_tumour == is_tumour))[:MOST_SAMPLES]
            logged = np.full((len(rows), len(genes)), np.nan, np.float32)
            logged[:, present] = log_expression(study.values[genes.index[present]].to_numpy()[rows], typical[present])
            pieces.append((logged, is_tumour))

    # A study of a few "normals" may well be one mislabelled tumour.
    normals = [logged for logged, is_tumour in pieces if not is_tumour and len(logged) >= 5]
    measured = [~np.isnan(logged[0]) for logged in normals]
    overall = np.nanmean(np.vstack(normals), axis=0)
    filled = [np.where(np.isnan(logged), overall, logged) for logged in normals]
    first = factor_analysis(genes, filled, measured, np.sqrt(0.2 * np.vstack(filled).var(axis=0) + VARIANCE_FLOOR))
    diploid = [without_copy_number(first, *piece) for piece in pieces]
    return factor_analysis(genes, diploid, [~np.isnan(logged[0]) for logged, _ in pieces], first.sd)


def choose_genes(studies: list[Study]) -> pd.DataFrame:
    """Describe, in the genome's order, the genes that most studies express and that no TCGA-like pipeline drops."""
    medians = pd.DataFrame({s.name: s.values.div(s.values.sum(axis=1), axis=0).median() * 1e6 for s in studies})
    typical = medians.median(axis=1)
    typical = typical[(typical > LEAST_CPM) & (medians[medians.columns.intersection(TISSUE)] > 0.1).all(axis=1)]
    genes = gene_info(pd.DataFrame(index=typical.index)).assign(typical=typical)
    genes["arm"] = arms_of(genes["chromosome"], genes["position"])
    return genes[(genes["arm"] >= 0) & (genes["length"] > 0)].sort_values(["arm", "position", "symbol"])


def factor_analysis(genes: pd.DataFrame, pieces: list, measured: list, sd: np.ndarray) -> Baseline:
    """Take principal components in units of `sd`. A study counts as the root of its size."""
    weights = np.concatenate([np.full(len(piece), max(len(piece), 10) ** -0.5) for piece in pieces])
    weights = (weights / weights.sum()).astype(np.float32)
    logged, seen = np.vstack(pieces), np.repeat(measured, [len(piece) for piece in pieces], axis=0)
    mean, length = weights @ logged, np.log(genes["length"].to_numpy())
    given = np.array([np.ones(len(genes)), length - length.mean()], np.float32)
    scaled = (logged - mean) * np.sqrt(weights)[:, None] / sd
    basis = np.linalg.qr((given / sd).T)[0]
    scaled -= scaled @ basis @ basis.T
    scores = np.linalg.eigh(scaled @ scaled.T)[1][:, ::-1][:, : min(N_FACTORS, len(logged) // 4)]
    loadings = scores.T @ scaled
    variance = ((scaled - scores @ loadings) ** 2 * seen).sum(axis=0) / (weights @ seen) * sd**2
    return Baseline(
        *(genes.index.to_numpy(str), genes["arm"].to_numpy(), genes["position"].to_numpy(np.int32)),
        typical=genes["typical"].to_numpy(np.float32),
        mean=mean,
        sd=np.sqrt(UNSEEN_TISSUE * variance + VARIANCE_FLOOR),
        loadings=np.vstack([FLAT_PRIOR_SD * given, loadings * sd]),
    )


def without_copy_number(baseline: Baseline, logged: np.ndarray, is_tumour: bool) -> np.ndarray:
    """Take the copy number out of tumours and of normals that hold some, and predict the genes that a study lacks."""
    present = np.flatnonzero(~np.isnan(logged[0]))
    estimator = Estimator(baseline, present)
    windows, expected, dosage = estimator.fit(logged[:, present])
    factors = np.linalg.lstsq(baseline.loadings[:, present].T, (expected - baseline.mean[present]).T)[0]
    diploid = baseline.mean + factors.T @ baseline.loadings
    has_changes = is_tumour | (estimator.summarise(windows).aneuploidy > ANEUPLOID)
    diploid[:, present] = logged[:, present] - dosage * has_changes[:, None]
    return diploid


if __name__ == "__main__":
    path = ROOT / "src" / "unbulk" / "_data" / "copy_number.npz"
    baseline = fit_baseline([load(name) for name in TISSUE + ONLY_CANCER + OTHERS])
    baseline.save(path)
    print(f"{len(baseline.genes)} genes and {len(baseline.loadings)} factors: {path.stat().st_size} bytes")
