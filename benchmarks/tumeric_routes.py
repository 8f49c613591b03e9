"""Compare `tl.tumeric` on DNA's purity with the same on a purity from RNA, and both with single cells.

python benchmarks/tumeric_routes.py [--left-out FILE] [COHORT ...]

The shipped RNA model has seen these cohorts. FILE, from `scripts/train_rna_purity.py --left-out`, has the purities of
models that have not. The genes' priors are always fitted without the cohort's own atlas.
"""

import argparse

import anndata as ad
import numpy as np
import pandas as pd
from _data import read
from _priors import priors_without
from scipy import sparse

import unbulk as ub
from unbulk._io.genes import gene_info

COHORTS = {
    "LUAD": ("tcga_luad_fpkmuq", "lung_xing2021_states"),
    "BRCA": ("tcga_brca_counts", "breast_wu2021_states"),
    "SKCM": ("tcga_skcm_counts", "melanoma_tirosh2016_states"),
    "GBM": ("tcga_gbm_counts", None),
    "LIHC": ("tcga_lihc_fpkm", None),
    "CHOL": ("tcga_chol_counts", None),
    "UCS": ("tcga_ucs_counts", None),
}
EXPRESSED = 10  # per million, in the mean tumour
GENES = ("KRT8", "KRT18", "KRT19", "EPCAM", "SNRPB", "B2M", "COL1A1")


def by_symbol(data):
    """Keep the protein-coding genes, as a dense table."""
    info = gene_info(data.var)
    kept = ((info["protein_coding"] == 1) & ~info["symbol"].duplicated()).to_numpy()
    values = data.X[:, kept]
    return pd.DataFrame(values.toarray() if sparse.issparse(values) else values, data.obs_names, info["symbol"][kept])


def single_cell_ratios(atlas):
    """Return log2 of the cancer cells' CPM over that of all other cells."""
    states = read(f"single_cell/{atlas}")
    sums = by_symbol(states).groupby((states.obs["cell_type"] == states.uns["malignant"]).to_numpy()).sum().T
    return np.log2(sums / sums.sum() * 1e6 + 1) @ np.array([-1, 1])


def routes(name, left_out):
    """Yield the figures of both routes in one cohort."""
    data, atlas = read(f"bulk/{COHORTS[name][0]}"), COHORTS[name][1]
    data = data[data.obs["purity_absolute"].notna() & (data.obs["sample_type"] != "normal")]
    bulk = ad.AnnData(by_symbol(data).rename_axis(columns=None), data.obs[["purity_absolute"]])
    ub.tl.purity(bulk)
    if left_out is not None:
        record = bulk.obsm["purity_record"]
        for column in ["purity", *record.filter(like="without_fold")]:
            record[column] = bulk.obs["purity"] = left_out.reindex(bulk.obs_names)
    values = bulk.to_df()
    expressed = values.div(values.sum(axis=1) / 1e6, axis=0).mean() > EXPRESSED
    ratios = {}
    for route, key in {"DNA": "purity_absolute", "RNA": "purity"}.items():
        with priors_without(atlas):
            ub.tl.tumeric(bulk, key, n_bootstraps=200)
        means = ub.get.mean_profiles(bulk)
        ratios[route] = (np.log2(means + 1) @ np.array([1, -1]))[expressed]
        ub.tl.specificity(bulk)
        top = ub.get.specificity(bulk, part="cancer", n_top=6)["symbol"]
        yield {
            "cohort": name,
            "route": route,
            "RNA ratio": bulk.uns["tumeric"]["params"]["rna_ratio"],
            "r, routes": ratios[route].corr(ratios["DNA"]) if route == "RNA" else np.nan,
            "r, cells": ratios[route].corr(single_cell_ratios(atlas)) if atlas else np.nan,
            "% tenfold lower": 100 * (means["cancer"] > 10 * means["stroma"])[expressed].mean(),
            "% at zero": 100 * bulk.varm["tumeric_at_zero"]["stroma"][expressed].mean(),
            **(means["stroma"] / means["cancer"])[expressed].reindex(GENES),
            "top cancer genes": " ".join(top),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohorts", nargs="*", default=list(COHORTS))
    parser.add_argument("--left-out", type=lambda path: pd.read_csv(path, index_col=0)["purity"])
    arguments = parser.parse_args()
    ub.settings.verbosity = "warning"
    table = pd.DataFrame([row for name in arguments.cohorts for row in routes(name, arguments.left_out)])
    print("Genes: the stroma's level over the cancer's.", table.round(2).to_string(index=False), sep="\n")
