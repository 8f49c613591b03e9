"""The pan-cancer reference on real cohorts: `python benchmarks/pan_cancer.py [markers] [completion] [speed]`.

markers: where well-known genes land, and the immune share against TCGA's leukocyte fraction.
completion: the types that `datasets.complete_reference` adds, where some are missing and where none are.
speed: 500 melanomas, with every layer.
"""

import resource
import sys
import time
import warnings

import anndata as ad
import cases
import numpy as np
import pandas as pd
from _data import read, reference_of
from tissue import by_symbol

import unbulk as ub

IMMUNE = ["Myeloid", "Mast", "T/NK", "B", "Plasma", "Neutrophil"]
# Cohort and unit: gene: the parts where it belongs, and the samples that are looked at.
EXPECTED = {
    ("tcga_gbm_counts", "counts"): {"EGFR": ("Cancer", False), "SOX2": ("Cancer", False), "SNAP25": ("Neuron", True)},
    ("tcga_lihc_fpkm", "fpkm"): {"GPC3": ("Cancer", False), "ALB": ("Hepatocyte", True)},
    ("tcga_brca_counts", "counts"): {"ADIPOQ": ("Adipocyte", True), "ERBB2": ("Cancer", False)},
    ("tcga_luad_fpkmuq", "fpkm"): {"SFTPC": ("Alveolar", True), "CEACAM5": ("Cancer", False)},
    ("tcga_skcm_counts", "counts"): {"PMEL": ("Cancer", False), "KRT1": ("Keratinocyte", False)},
}


def markers() -> None:
    """Print the share of each gene's reads that its part gets, and that part's rank by mean CPM."""
    reference, rows = ub.datasets.pan_cancer_reference(), []
    for (name, unit), expected in EXPECTED.items():
        bulk = ub.pp.read_bulk(by_symbol(read(f"bulk/{name}"))[:250], unit=unit)
        ub.tl.prism(bulk, reference)
        shares, is_normal = ub.get.fractions(bulk), (bulk.obs["sample_type"] == "normal").to_numpy()
        for gene, (part, in_normals) in (expected | {"PTPRC": ("Cancer", False)}).items():
            samples = bulk[is_normal == in_normals, gene]
            reads = ub.get.profiles(bulk, part, normalize=False, symbols=False)[samples.obs_names, gene].X.sum()
            rank = ub.get.mean_profiles(bulk).loc[gene].rank(ascending=False)[part]
            rows.append((name, gene, part, "normal" if in_normals else "tumour", reads / samples.X.sum(), int(rank)))
        if "leukocyte_fraction" in bulk.obs:
            correlation = shares[IMMUNE].sum(axis=1)[~is_normal].corr(bulk.obs["leukocyte_fraction"])
            print(f"{name}: r of the immune share with the leukocyte fraction {correlation:.3f}")
    print(
        pd.DataFrame(rows, columns=["cohort", "gene", "part", "samples", "share of reads", "rank"]).round(2).to_string()
    )


def completion() -> None:
    """Print what is added to references that are complete, and to ones that are not."""
    pairs = {}
    for name in ("breast", "breast_cross", "lung", "lung_cross", "aml_cross", "blood_cross"):
        case = cases.CASES[name]()
        pairs[f"simulated {name}"] = reference_of(case.cells, case.malignant), case.bulk
    for cohort, source in {
        "brca_counts": cases.BREAST,
        "skcm_counts": cases.MELANOMA,
        "gbm_counts": cases.BREAST,
    }.items():
        pairs[cohort] = reference_of(read(source[0])), read(f"bulk/tcga_{cohort}")
    pairs["whole blood"] = reference_of(read(cases.BLOOD[0])), ad.AnnData(read("bulk/blood_newman2019_bulk").to_df())
    for name, (reference, bulk) in pairs.items():
        types = ub.datasets.complete_reference(reference, bulk).obs["cell_type"]
        print(f"{name}: {', '.join(types[~types.isin(reference.obs['cell_type'])].unique()) or 'nothing'}")


def speed() -> None:
    """Print the time and the peak memory."""
    reference, bulk = ub.datasets.pan_cancer_reference(), read("bulk/tcga_skcm_counts")
    bulk = ad.AnnData(bulk.X[np.arange(500) % bulk.n_obs], var=bulk.var[[]])
    ub.tl.prism(bulk[:20].copy(), reference)
    start = time.perf_counter()
    ub.tl.prism(bulk, reference)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{bulk.shape}, {len(bulk.layers)} layers: {seconds:.1f} s, with a peak of {peak:.2f} GB")


if __name__ == "__main__":
    ub.settings.verbosity = "warning"
    warnings.filterwarnings("ignore", "The reference has one donor|Excel")
    for part in sys.argv[1:] or ("speed", "markers", "completion"):
        {"markers": markers, "completion": completion, "speed": speed}[part]()
