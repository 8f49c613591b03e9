"""Score the DNA purity callers against ABSOLUTE on TCGA cohorts, and time them.

python benchmarks/purity_dna.py [cohort ...] [--folder FOLDER]

A cohort is tcga_<name>.hg19.maf.gz, tcga_<name>.hg19.seg.gz or both.
"""

import argparse
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from _folder import DATA
from _measure import measure

import unbulk as ub


def score(name: str, folder: Path, absolute: pd.DataFrame) -> pd.Series:
    """Run the default on the cohort's tumours that are in every file and have an ABSOLUTE purity."""
    readers = {"snvs": (ub.pp.read_snvs, "maf"), "segments": (ub.pp.read_segments, "seg")}
    paths = {what: folder / f"tcga_{name}.hg19.{ending}.gz" for what, (_, ending) in readers.items()}
    with measure(f"{name}, reading"):
        tables = {what: readers[what][0](path) for what, path in paths.items() if path.exists()}
    for table in tables.values():
        ids = pd.Series(table["sample"].unique()).str[:15]
        absolute = absolute[absolute.index.isin(ids.where(ids.str.len() > 12, ids + "-01"))]
    tumours = ad.AnnData(obs=absolute[[]])
    with measure(f"{name}, {tumours.n_obs} tumours"):
        ub.tl.purity(tumours, **tables)
    estimates = tumours.obsm["purity_estimates"]
    same = ad.AnnData(obs=estimates)
    ub.tl.purity(same, estimates=list(estimates.columns.drop("joint")), consensus="paper")
    error = tumours.obs["purity"] - absolute["purity"]
    purities = estimates.assign(published=same.obs["purity"], default=tumours.obs["purity"])
    return pd.Series(
        {
            "tumours": tumours.n_obs,
            "called": error.notna().mean(),
            **purities.corrwith(absolute["purity"]).add_prefix("r, "),
            "bias": error.mean(),
            "mean absolute error": error.abs().mean(),
            "within 1.64 sd": (error.abs() < 1.64 * tumours.obs["purity_sd"])[error.notna()].mean(),
            "ploidy within 0.5": np.mean((tumours.obsm["purity_ploidy"]["joint"] - absolute["ploidy"]).abs() < 0.5),
        }
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohorts", nargs="*", default=["acc", "luad", "gbm", "skcm"])
    parser.add_argument("--folder", type=Path, default=DATA / "dna")
    arguments = parser.parse_args()
    ub.settings.verbosity = "warning"
    truth = pd.read_csv(DATA / "tables" / "purity_absolute_pancanatlas.tsv.gz", sep="\t").dropna(subset="purity")
    truth = truth.drop_duplicates("array").set_index("array")
    results = {name: score(name, arguments.folder, truth) for name in arguments.cohorts}
    print(pd.DataFrame(results).round(3).to_string())
