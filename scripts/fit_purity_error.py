"""Fit the constants of the joint caller's error on TCGA cohorts, so that its intervals hold ABSOLUTE's purity.

python scripts/fit_purity_error.py DATA_FOLDER

The folder is that of the benchmarks. Each cohort is run with each of its files, both, and only 15 variants. The script
prints `ERROR_TERMS` of _purity/joint.py, and how often a cohort's intervals hold when it is left out of the fit.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import ndtri

import unbulk as ub
from unbulk._purity.by_sample import read_genomes
from unbulk._purity.joint import ERROR_TERMS, error_sources, posterior
from unbulk._purity.joint_priors import PURITIES

COHORTS = ("acc", "gbm", "luad", "skcm")
REACH = ndtri(0.95)
# Above 0.9, since the caller's other constants were set on three of these cohorts.
COVERAGE = 0.92


def errors(name: str, folder: Path, truth: pd.Series) -> pd.DataFrame:
    """Return each tumour's error and what may explain it, for each choice of inputs."""
    paths = (folder / "dna" / f"tcga_{name}.hg19.{ending}.gz" for ending in ("seg", "maf"))
    readers = zip((ub.pp.read_segments, ub.pp.read_snvs), paths, strict=True)
    segments, snvs = (read(path) if path.exists() else None for read, path in readers)
    for table in (table for table in (segments, snvs) if table is not None):
        ids = pd.Series(table["sample"].unique()).str[:15]
        truth = truth[truth.index.isin(ids.where(ids.str.len() > 12, ids + "-01"))]
    rows, rng = [], np.random.default_rng(0)
    for purity, (own, variants) in zip(truth, read_genomes(truth.index, segments, snvs), strict=True):
        choices = {"all": (own, variants)}
        if len(own) and len(variants):
            few = variants[np.sort(rng.permutation(len(variants))[:15])]
            choices |= {"segments": (own, variants[:0]), "variants": (own[:0], variants), "15 variants": (own, few)}
        for inputs, genome in choices.items():
            if len(genome[1]) >= 3 or (len(genome[0]) and not genome[0].is_flat):
                chances = posterior(*genome).sum(axis=1)
                rows.append((name, inputs, abs(chances @ PURITIES - purity), *error_sources(chances, *genome)))
    return pd.DataFrame(rows, columns=["cohort", "inputs", "error", *ERROR_TERMS])


def sds(table: pd.DataFrame, terms: np.ndarray) -> np.ndarray:
    """Return each row's error."""
    return np.linalg.norm(table[list(ERROR_TERMS)].to_numpy() * terms, axis=1)


def fit(table: pd.DataFrame) -> np.ndarray:
    """Minimise the quantile loss, with small cohorts counting for more than their size. The floor stays as it is."""
    weights = table.groupby(["cohort", "inputs"])["error"].transform("size") ** -0.5

    def loss(free: np.ndarray) -> float:
        beyond = table["error"] - REACH * sds(table, np.append(free, ERROR_TERMS["floor"]))
        return np.average(np.maximum(COVERAGE * beyond, (COVERAGE - 1) * beyond), weights=weights)

    return np.append(np.abs(minimize(loss, [1, 0.05, 0.05], method="Nelder-Mead").x), ERROR_TERMS["floor"])


if __name__ == "__main__":
    ub.settings.verbosity = "warning"
    data = Path(sys.argv[1])
    absolute = pd.read_csv(data / "tables" / "purity_absolute_pancanatlas.tsv.gz", sep="\t").dropna(subset="purity")
    absolute = absolute.drop_duplicates("array").set_index("array")["purity"]
    tumours = pd.concat([errors(name, data, absolute) for name in COHORTS], ignore_index=True)
    print(dict(zip(ERROR_TERMS, fit(tumours).round(3).tolist(), strict=True)))
    for cohort, own_rows in tumours.groupby("cohort"):
        held = own_rows["error"] < REACH * sds(own_rows, fit(tumours[tumours["cohort"] != cohort]))
        print(cohort, held.groupby(own_rows["inputs"]).mean().round(2).to_dict())
