"""Score the split of genes without a reference: `python benchmarks/every_gene.py [mixtures] [given] [tumours]`.

mixtures: a tenth of the reference's genes are hidden from `tl.prism`.
given:    `tl.from_fractions` gets the true shares, and no reference.
tumours:  genes whose home is known are hidden, in real cohorts.

An error is the share of a gene's reads that go to a wrong type, averaged over the genes with 20 reads a sample.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from _data import read, reference_of
from accuracy import build_reference
from anndata import AnnData
from cases import BREAST, CASES, MELANOMA, Case
from scipy.optimize import nnls

import unbulk as ub
from unbulk._io.genes import locate_genes

MIXTURES = ["breast", "breast_cross", "lung", "lung_cross", "aml", "aml_cross", "blood", "blood_cross"]
HOMES = {
    "cancer-testis": (
        "MAGEA1 MAGEA3 MAGEA4 MAGEA6 MAGEA10 MAGEA12 MAGEC2 CTAG2 CSAG1 PAGE5 CT83 PRAME",
        "Cancer E|Melan",
    ),
    "lymphoid": (
        "CD3E CD2 GZMK CD8A MS4A1 CD79A CD19 IGKC IGHG1 JCHAIN PTPRC",
        "T-cells|B-cells|Tcell|B cells|Natural",
    ),
    "myeloid": ("CD163 C1QA CSF1R MS4A6A FCER1G", "Myeloid|Macro|Dendritic"),
    "vessels": ("CDH5 VWF CLEC14A ESAM", "Endothelial|PVL"),
    "fibroblasts": ("COL1A1 COL3A1 LUM DCN", "CAFs|fibroblasts"),
}
ub.settings.verbosity = "warning"


def errors(case: Case, rows: slice, genes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each gene's error under samples x types x genes weights."""
    truth = case.expected[rows][:, :, genes]
    weights = weights + 1e-12
    split = weights / weights.sum(axis=1, keepdims=True) * truth.sum(axis=1, keepdims=True)
    return np.nansum(np.abs(split - truth), axis=(0, 1)) / 2 / truth.sum(axis=(0, 1))


def score(case: Case, hidden: np.ndarray, bulk: AnnData, rows: slice) -> dict[str, float]:
    """Compare a decomposition's hidden genes with the truth, beside two simple splits by the same shares."""
    genes = np.flatnonzero(hidden & (bulk.X.mean(axis=0) >= 20))
    shares, names = ub.get.fractions(bulk)[case.types].fillna(0).to_numpy(), bulk.var_names[genes]
    parts = [
        ub.get.profiles(bulk, part, normalize=False).to_df().reindex(columns=names).fillna(0) for part in case.types
    ]
    ours = errors(case, rows, genes, np.stack(parts, axis=1))
    levels = np.array([nnls(shares, values)[0] for values in (bulk.X[:, genes] / bulk.X.sum(axis=1)[:, None]).T])
    is_reliable = ub.get.reliability(bulk).loc[names].max(axis=1).to_numpy() >= 0.5
    return {
        "unbulk": ours.mean(),
        "shares alone": errors(case, rows, genes, shares[..., None]).mean(),
        "NNLS": errors(case, rows, genes, shares[..., None] * (levels.T + 1e-12)).mean(),
        "reliable genes": is_reliable.mean(),
        "their error": ours[is_reliable].mean() if is_reliable.any() else np.nan,
    }


def on_mixtures(*, given: bool) -> pd.DataFrame:
    """Score cohorts of 40 and of 8."""
    table = {}
    for name in MIXTURES:
        case = CASES[name]()
        hidden, reference = np.random.default_rng(0).random(case.bulk.n_vars) < 0.1, build_reference(case)
        for n_samples in (40, 8):
            rows = slice(n_samples)
            bulk, reads = case.bulk[rows].copy(), case.expected[rows].sum(axis=2)
            if given:
                shares = pd.DataFrame(reads / reads.sum(axis=1, keepdims=True), bulk.obs_names, case.types)
                ub.tl.from_fractions(bulk, shares, malignant=case.malignant)
            else:
                ub.tl.prism(bulk, reference[:, ~hidden])
            # A hidden gene may still be there under another name.
            is_lacking = True if given else bulk.var["prism_gene"].isna().to_numpy()
            table[n_samples, name] = score(case, hidden & is_lacking, bulk, rows)
    return pd.DataFrame(table).T.sort_index()


def on_tumours() -> pd.DataFrame:
    """Return the share of the hidden genes' reads that reach their home, and the home's share of the samples."""
    table = {}
    for cohort, (source, _) in (("tcga_brca_counts", BREAST), ("tcga_skcm_counts", MELANOMA)):
        bulk, reference = read(f"bulk/{cohort}"), reference_of(read(source))
        bulk = bulk[bulk.obs["sample_type"] != "normal"][:150].copy()
        hidden = " ".join(genes for genes, _ in HOMES.values()).split()
        ub.tl.prism(
            bulk,
            reference[:, ~np.isin(np.arange(reference.n_vars), locate_genes(reference.var, hidden))],
            profiles=False,
        )
        shares = ub.get.fractions(bulk).mean()
        reads, is_cancer = ub.get.mean_profiles(bulk) * shares, shares.index == bulk.uns["prism"]["malignant"]
        for kind, (genes, home) in HOMES.items():
            found, at_home = locate_genes(bulk.var, genes.split()), shares.index.str.contains(home)
            parts = reads.iloc[found[found >= 0]].pipe(lambda table: table.div(table.sum(axis=1), axis=0))
            own = parts.loc[:, at_home].sum(axis=1)
            table[cohort, kind] = {
                "shares alone": shares[at_home].sum(),
                "median": own.median(),
                "worst": own.min(),
                "most in cancer": parts.loc[:, is_cancer].max(axis=None),
            }
    return pd.DataFrame(table).T


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # of cohorts this small
    for task in sys.argv[1:] or ("mixtures", "given", "tumours"):
        result = on_tumours() if task == "tumours" else on_mixtures(given=task == "given")
        print(task, result.round(3).to_string(), sep="\n")
        if task != "tumours":
            print(result.groupby(level=0).mean().round(3).to_string())
