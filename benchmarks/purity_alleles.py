"""Score the default purity on simulated segments with allele frequencies, down to samples with almost no tumour.

python benchmarks/purity_alleles.py [--tumours N]
"""

import argparse
import warnings

import anndata as ad
import numpy as np
import pandas as pd

import unbulk as ub

N_ARMS, ARM = 44, 60_000_000
PURITY_BINS = [0, 0.08, 0.2, 0.4, 0.7, 1]


def simulate(name: str, purity: float, rng: np.random.Generator) -> pd.DataFrame:
    """Gain and lose arms, perhaps around a doubling and in a subclone, and measure them as a caller would."""
    alleles, rate = np.ones((N_ARMS, 2)), rng.uniform(0.05, 0.3)

    def change(alleles: np.ndarray, loss: float, gain: float) -> np.ndarray:
        changed = (alleles + rng.choice([-1, 0, 1], alleles.shape, p=[loss, 1 - loss - gain, gain])) * (alleles > 0)
        return np.where(changed.sum(axis=1, keepdims=True) > 0, changed, alleles)

    alleles = change(alleles, 0.6 * rate, 0.4 * rate)
    if rng.random() < 0.35:
        alleles = change(2 * alleles, rng.uniform(0.15, 0.35), 0.05)
    share = rng.uniform(0, 0.12)
    alleles += rng.uniform(0.2, 0.8) * (change(alleles, share / 2, share / 2) - alleles)
    mixed = purity * alleles + 1 - purity
    total = mixed.sum(axis=1)
    # A caller that folds each SNP's frequency reads a balanced arm below a half, the more so the fewer its reads.
    snps = (mixed[:, 0] / total)[:, None] + rng.normal(0, rng.choice([0.01, 0.04, 0.07]), (N_ARMS, 60))
    baf = np.abs(snps - 0.5).mean(axis=1) + rng.normal(0, 0.004, N_ARMS)
    start = 1 + ARM * (np.arange(N_ARMS) % 2)
    table = pd.DataFrame({"sample": name, "chrom": np.arange(N_ARMS) // 2 + 1, "start": start, "end": start + ARM - 1})
    noise = rng.normal(0, rng.uniform(0.01, 0.04), N_ARMS)
    return table.assign(logr=np.log2(total / total.mean()) + noise, baf=(0.5 - baf).clip(0, 0.5))


def score(segments: pd.DataFrame, truth: pd.Series) -> pd.DataFrame:
    """Summarise the consensus by true purity."""
    tumours = ad.AnnData(obs=pd.DataFrame(index=truth.index))
    with warnings.catch_warnings(action="ignore"):
        ub.tl.purity(tumours, segments=segments)
    error = tumours.obs["purity"] - truth
    columns = {
        "called": error.notna(),
        "mean absolute error": error.abs(),
        "off by over 0.2": error.abs() > 0.2,
        "within 1.64 sd": (error.abs() < 1.64 * tumours.obs["purity_sd"]).astype(float).where(error.notna()),
    }
    return pd.DataFrame(columns).groupby(pd.cut(truth, PURITY_BINS), observed=True).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tumours", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    ub.settings.verbosity = "warning"
    generator = np.random.default_rng(arguments.seed)
    purities = pd.Series(0.01 + 0.97 * generator.random(arguments.tumours) ** 1.5).rename(index="T{}".format)
    simulated = pd.concat(simulate(str(name), purity, generator) for name, purity in purities.items())
    results = {"with BAF": score(simulated, purities), "without": score(simulated.drop(columns="baf"), purities)}
    print(pd.concat(results).round(3).to_string())
