"""Measure `tl.tumeric` on mixtures of real profiles.

Run from the project's root: ``python benchmarks/tumeric_accuracy.py [mixtures] [coverage] [--seeds N]``.
"""

import argparse
import logging
import warnings

import anndata as ad
import cases
import numpy as np
import pandas as pd
from _priors import priors_without

import unbulk as ub

PURITY_ERROR = 0.1


def error(estimate, truth):
    """Return the root mean square error of log2(CPM + 1)."""
    return np.sqrt(np.mean((np.log2(np.asarray(estimate) + 1) - np.log2(np.asarray(truth) + 1)) ** 2))


def covered(table, truth):
    """Return the share of true values that lie within their intervals."""
    return ((table["lower"] <= truth) & (truth <= table["upper"])).mean()


def mixed(source, seed):
    """Return 300 mixtures, their cancer cells' shares of the RNA, and each part's true profiles in CPM."""
    case = cases.mixture(*source, fold=seed % 2, n=300, seed=seed)
    bulk, cancer = case.bulk, case.expected[:, case.types.index(case.malignant)]
    reads = {"cancer": cancer, "stroma": case.expected.sum(axis=1) - cancer}
    truth = {part: values / values.sum(axis=1, keepdims=True) * 1e6 for part, values in reads.items()}
    return bulk, (cancer.sum(axis=1) / case.expected.sum(axis=(1, 2))).astype(float), truth


def one_cohort(source, seed):
    """Score 300 mixtures with the true share, a share of cells, and a noisy share."""
    bulk, share, truth = mixed(source, seed)
    noisy = np.clip(share + np.random.default_rng(seed).normal(0, PURITY_ERROR, len(share)), 0, 1)
    settings = {
        "true RNA share": (share, {}),
        "cell share, ratio 2 not given": (share / (2 - share), {}),
        "error of SD 0.1, given": (noisy, {"purity_sd": PURITY_ERROR}),
        "error of SD 0.1, not given": (noisy, {}),
    }
    for name, (purity, options) in settings.items():
        bulk.obs["purity"] = purity
        ub.tl.tumeric(bulk, model="paper", n_bootstraps=0)
        paper = ub.get.mean_profiles(bulk)
        ub.tl.tumeric(bulk, n_bootstraps=1000 if purity is share else 200, **options)
        table, row = (
            ub.get.mean_profiles(bulk, intervals=True),
            {"purity": name, "ratio": bulk.uns["tumeric"]["params"]["rna_ratio"]},
        )
        for part, own in table.groupby("cell_type"):
            mean = truth[part].mean(axis=0, dtype=float)
            row |= {f"{part} paper": error(paper[part], mean), f"{part} default": error(own["mean"], mean)}
            row[f"{part} coverage"] = covered(own, mean)
            if purity is share:
                row[f"{part} split"] = error(ub.get.profiles(bulk, part).X, truth[part])
                row[f"{part} cohort mean"] = error(own["mean"], truth[part])
                row[f"{part} bulk"] = error(bulk.X / bulk.X.sum(axis=1, keepdims=True) * 1e6, truth[part])
        yield row | {"cancer default/paper": row["cancer default"] / row["cancer paper"]}


def mixtures(n_seeds):
    """Print each tissue's means over the seeds, and each seed's figures with the true share."""
    for tissue, source in (("breast", cases.BREAST), ("lung", cases.LUNG)):
        with priors_without(tissue):
            table = pd.DataFrame([row for seed in range(n_seeds) for row in one_cohort(source, seed)])
        print(f"\n{tissue}\n", table.groupby("purity", sort=False).mean().T.round(3).to_string(), sep="")
        by_seed = table[table["purity"] == "true RNA share"].reset_index().filter(regex="coverage|/paper")
        print(by_seed.T.round(3).to_string(), flush=True)


def coverage(n_seeds):
    """Print how the share of genes that the intervals cover varies between cohorts, on every 20th gene."""
    for tissue, source in (("breast", cases.BREAST), ("lung", cases.LUNG)):
        rows = []
        for seed in range(n_seeds):
            bulk, share, truth = mixed(source, seed)
            bulk = ad.AnnData((bulk.X / bulk.X.sum(axis=1, keepdims=True) * 1e6)[:, ::20], {"purity": share})
            ub.tl.tumeric(bulk, unit="cpm")
            parts = ub.get.mean_profiles(bulk, intervals=True).groupby("cell_type")
            rows.append({part: covered(own, truth[part][:, ::20].mean(axis=0, dtype=float)) for part, own in parts})
        table = pd.DataFrame(rows)
        summary = table.describe().T.assign(under_90=(table < 0.9).sum(), over_99=(table > 0.99).sum())
        print(f"\n{tissue}\n", summary.round(3).to_string(), sep="", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", default=["mixtures", "coverage"])
    parser.add_argument("--seeds", type=int, help="by default 2 cohorts of each tissue, and 12 for coverage")
    arguments = parser.parse_args()
    logging.disable(logging.INFO)
    warnings.filterwarnings("ignore", "The range of purity is narrow")
    for step in arguments.steps:
        run, n_seeds = {"mixtures": (mixtures, 2), "coverage": (coverage, 12)}[step]
        run(arguments.seeds or n_seeds)
