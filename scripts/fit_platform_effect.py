"""Fit src/unbulk/_data/platform.npz: each gene's usual log ratio of bulk RNA-seq to summed single cells.

python scripts/fit_platform_effect.py

Tissues are written as mixtures of the Human Protein Atlas's cell types, and what is left in most of them is the
platform's. None of these data sets is one that `tl.prism` is scored on with a reference of its own.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from unbulk._core.blocks import dense
from unbulk._io.genes import gene_lengths, gene_symbols

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "benchmarks"))

from _data import read  # noqa: E402

TISSUES = ["profiles/hpa_tissues", "profiles/gtex_tissue_means", "bulk/tcga_lihc_fpkm"]
TISSUES += [f"bulk/tcga_{name}_counts" for name in ("normals", "chol", "ucs", "gbm")]
MOST_SAMPLES, ROUNDS, EM_STEPS = 100, 4, 40


def load(name: str) -> pd.DataFrame:
    """Return samples x symbols, without the families that no fit uses."""
    adata = read(name)[:MOST_SAMPLES]
    table = pd.DataFrame(dense(adata.X, np.float32).T).groupby(gene_symbols(adata.var).to_numpy()).sum().T
    return table.loc[:, ~table.columns.str.match(r"MT-|RP[LS]\d|IG[HKL]")]


def log_ratios(bulk: pd.DataFrame, types: pd.DataFrame) -> pd.Series:
    """Alternate between the mixtures and the genes' ratios. The slope on gene length is a covariate of its own."""
    observed, profiles = (1e6 * t.div(t.sum(axis=1), axis=0) for t in bulk.align(types, join="inner", axis=1))
    genes, observed, profiles = observed.columns, observed.to_numpy(), profiles.to_numpy()
    ratios, amounts = np.zeros(len(genes), np.float32), np.full((len(bulk), len(types)), 1 / len(types), np.float32)
    for _ in range(ROUNDS):
        adapted = profiles * np.exp(ratios)
        for _ in range(EM_STEPS):
            expected = amounts @ adapted + 1
            weight = (expected + 20) ** -0.75
            amounts *= (weight * np.minimum((observed + 1) / expected, 10)) @ adapted.T / (weight @ adapted.T)
        expected = amounts @ adapted
        weight = np.sqrt(np.minimum(np.minimum(expected, observed), 100)) + 0.1
        ratios += np.average(np.log((observed + 0.5) / (expected + 0.5)).clip(-2, 2), axis=0, weights=weight)
    length = np.log(gene_lengths(pd.DataFrame(index=genes)))
    length, strong = np.nan_to_num(length - np.nanmedian(length)).clip(-2.5, 2.5), profiles.max(axis=0) > 50
    return pd.Series(ratios - np.polyval(np.polyfit(length[strong], ratios[strong], 1), length), genes)


if __name__ == "__main__":
    cell_types = load("profiles/hpa_cell_types")
    usual = pd.DataFrame({name: log_ratios(load(name), cell_types) for name in TISSUES}).median(axis=1)
    path = ROOT / "src" / "unbulk" / "_data" / "platform.npz"
    np.savez_compressed(path, genes=usual.index.to_numpy(str).astype(bytes), ratios=usual.to_numpy(np.float16))
    print(f"{len(usual)} genes, SD {usual.std():.2f}: {path.stat().st_size} bytes")
