"""Measure how often the intervals of crosstalk after `tl.prism` hold the truth, and what they are on real tumours.

python benchmarks/crosstalk_prism.py

The mixtures are simulated, of held-out real profiles, and are measured as if on another platform than the reference.
"""

import anndata as ad
import cases
import numpy as np
import pandas as pd
from _data import read, reference_of

import unbulk as ub
from unbulk._stats.signals import MIN_RELIABILITY

ROW = ["ligand", "receptor", "source", "target"]
N_TOP = 100
SAME_TYPES = {
    "T_cell": "T-cells",
    "B_cell": "B-cells",
    "Macrophage": "Myeloid",
    "Fibroblast": "CAFs",
    "Endothelial": "Endothelial",
}


def reference_profiles(cells):
    """Return the reference's own CPM, genes x types."""
    sums = cells.to_df().groupby(cells.obs["cell_type"].astype(str)).sum().T
    return sums / sums.sum() * 1e6


def scores(bulk, cells, malignant=None):
    """Fit, score, and mark each pair's best direction and the rows that rest on the reference."""
    reference = reference_of(cells, malignant)
    ub.tl.prism(bulk, reference)
    ub.tl.crosstalk(bulk, n_bootstraps=200)
    table = ub.get.crosstalk(bulk, expressed=True)
    alone = ub.get.crosstalk(reference_profiles(cells))[[*ROW, "rc"]]
    return table.merge(alone, how="left", on=ROW, suffixes=("", "_reference")).assign(
        width=table["rc_upper"] - table["rc_lower"],
        is_best=table["rc"] == table.groupby(ROW[:2])["rc"].transform("max"),
        is_unreliable=table.filter(like="_reliability").min(axis=1) < MIN_RELIABILITY,
    )


def summary(table):
    """Describe the pairs' best directions, and the leading rows."""
    best = table[table["is_best"]]
    return {
        "r of rc with the reference alone": table["rc"].corr(table["rc_reference"]),
        "r of support with it": table["support"].corr(table["rc_reference"]),
        "best direction unreliable": best["is_unreliable"].mean(),
        "its width": best.loc[best["is_unreliable"], "width"].median(),
        "width of the rest": best.loc[~best["is_unreliable"], "width"].median(),
        "top by rc unreliable": table.nlargest(N_TOP, "rc")["is_unreliable"].mean(),
        "top by support unreliable": table.nlargest(N_TOP, "support")["is_unreliable"].mean(),
    }


def with_breast_stroma(cells):
    """Give the lung reference's common types the profiles of the breast atlas, as a user's reference from elsewhere."""
    breast, values = read(cases.BREAST[0]), cells.X.toarray().astype(float)
    columns = breast.var_names.get_indexer(cells.var_names)
    for own, other in SAME_TYPES.items():
        sums = np.asarray(breast.X[(breast.obs["cell_type"] == other).to_numpy()].sum(axis=0)).ravel()[columns]
        for row in np.flatnonzero(cells.obs["cell_type"] == own):
            values[row] = np.where(columns >= 0, sums / sums[columns >= 0].sum() * values[row].sum(), values[row])
    return ad.AnnData(values.round(), cells.obs, cells.var)


def mixture(source, prepare=lambda cells: cells):
    """Compare the scores with those of the true mean profiles."""
    case = cases.mixture(*source, fold=0, platform=cases.platform_effect(), n=80)
    reads = case.expected.sum(axis=0, dtype=float)
    truth = pd.DataFrame((reads / reads.sum(axis=1, keepdims=True)).T * 1e6, case.bulk.var_names, case.types)
    table = scores(case.bulk, prepare(case.cells), case.malignant).merge(
        ub.get.crosstalk(truth), on=ROW, suffixes=("", "_true")
    )
    best = table[table["is_best"]]
    covers = best["rc_true"].between(best["rc_lower"], best["rc_upper"])
    top = table.nlargest(N_TOP, "support")
    return summary(table) | {
        "coverage, unreliable": covers[best["is_unreliable"]].mean(),
        "coverage, the rest": covers[~best["is_unreliable"]].mean(),
        "error, top by rc": np.abs(table.nlargest(N_TOP, "rc").eval("rc - rc_true")).mean(),
        "error, top by support": np.abs(top.eval("rc - rc_true")).mean(),
    }


if __name__ == "__main__":
    ub.settings.verbosity = "warning"
    results = {"breast": mixture(cases.BREAST), "lung": mixture(cases.LUNG)}
    results["lung, breast's stroma"] = mixture(cases.LUNG, with_breast_stroma)
    bulk = read("bulk/tcga_brca_counts")
    bulk = bulk[bulk.obs["sample_type"] != "normal", bulk.var["biotype"] == "protein_coding"].copy()
    results["TCGA breast"] = summary(scores(bulk, read(cases.BREAST[0])))
    print(pd.DataFrame(results).round(2).to_string())
