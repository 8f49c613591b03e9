"""Measure `tl.tumeric` on mixtures of real profiles, and its contrasts on real tumours under permuted labels.

Run from the project's root: ``python benchmarks/tumeric_accuracy.py [mixtures] [coverage] [null] [--seeds N]``.
"""

import argparse
import logging
import warnings

import anndata as ad
import cases
import numpy as np
import pandas as pd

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
        table, row = ub.get.estimates(bulk), {"purity": name, "ratio": bulk.uns["tumeric"]["params"]["rna_ratio"]}
        for part, own in table.groupby("part"):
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
            parts = ub.get.estimates(bulk).groupby("part")
            rows.append({part: covered(own, truth[part][:, ::20].mean(axis=0, dtype=float)) for part, own in parts})
        table = pd.DataFrame(rows)
        summary = table.describe().T.assign(under_90=(table < 0.9).sum(), over_99=(table > 0.99).sum())
        print(f"\n{tissue}\n", summary.round(3).to_string(), sep="", flush=True)


def contrasts(bulk, labels, model, n_bootstraps):
    """Test group a against group b: the genes of each part, and crosstalk."""
    bulk.obs["label"] = labels
    ub.tl.tumeric(bulk, "purity_consensus", model=model, unit="cpm", groupby="label", n_bootstraps=n_bootstraps)
    ub.tl.crosstalk(bulk, n_bootstraps=n_bootstraps)
    tables = {f"{part} genes": table for part, table in ub.get.contrasts(bulk, "a").groupby("part")}
    return tables | {"crosstalk": ub.get.crosstalk_contrasts(bulk, "a")}


def null(n_seeds):
    """Print the false-positive rates of both kinds of contrast, on the pairs' genes and every tenth other gene."""
    bulk = cases.read("bulk/tcga_brca_counts")
    bulk = bulk[bulk.obs["purity_consensus"].notna(), bulk.var["biotype"] == "protein_coding"]
    bulk = ub.pp.convert_units(bulk[bulk.obs["sample_type"] != "normal"].copy(), "cpm")
    ub.tl.tumeric(bulk, "purity_consensus", n_bootstraps=0)
    paired = ub.get.crosstalk(ub.tl.crosstalk(bulk, n_bootstraps=0, copy=True), expressed=True)
    kept = bulk.var["symbol"].isin([*paired["ligand"], *paired["receptor"]]) | (np.arange(bulk.n_vars) % 10 == 0)
    bulk, rows = bulk[:, kept].copy(), []
    subtypes = bulk.obs["pam50"].astype(str).map({"Basal": "a", "LumA": "b", "LumB": "b"})
    for model in ("linear", "paper"):
        for size in (20, 70):
            for seed in range(n_seeds):
                labels = np.where(np.random.default_rng(seed).permutation(bulk.n_obs) < size, "a", "b")
                for name, table in contrasts(bulk, labels, model, 200).items():
                    p = table["pvalue"].dropna()
                    rates = {"p < 0.05": (p < 0.05).mean(), "p < 0.001": (p < 0.001).mean()}
                    rates["any padj < 0.05"] = (table["padj"] < 0.05).any()
                    rows.append({"test": name, "model": model, "groups": f"{size} v {bulk.n_obs - size}", **rates})
        found = {name: int((t["padj"] < 0.05).sum()) for name, t in contrasts(bulk, subtypes, model, 1000).items()}
        print(f"{model}, basal v luminal, padj < 0.05 among {bulk.n_vars} genes: {found}", flush=True)
    print(pd.DataFrame(rows).groupby(["test", "model", "groups"]).mean().round(4).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", default=["mixtures", "coverage", "null"])
    parser.add_argument(
        "--seeds", type=int, help="by default 2 cohorts of each tissue, 12 for coverage, and 30 permutations"
    )
    arguments = parser.parse_args()
    logging.disable(logging.INFO)
    warnings.filterwarnings("ignore", "The range of purity is narrow")
    for step in arguments.steps:
        run, n_seeds = {"mixtures": (mixtures, 2), "coverage": (coverage, 12), "null": (null, 30)}[step]
        run(arguments.seeds or n_seeds)
