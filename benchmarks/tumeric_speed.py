"""Time `tl.tumeric` and `tl.crosstalk` on a simulated cohort, beside a loop over scipy's NNLS.

Run from the project's root: ``python benchmarks/tumeric_speed.py [SAMPLES [GENES [GROUPS]]]``.
"""

import logging
import sys
import time

import anndata as ad
import numpy as np
import pandas as pd
from _measure import measure
from scipy.optimize import nnls

import unbulk as ub
from unbulk._crosstalk.pairs import read_pairs

N_BOOTSTRAPS = 1000


def cohort(n_samples, n_genes, n_groups):
    """Simulate TPM in groups with profiles of their own; the first genes are named after the shipped pairs."""
    rng = np.random.default_rng(0)
    paired = np.unique(read_pairs().stack().str.split("_").explode())
    genes = [*paired, *(f"gene{index}" for index in range(n_genes - len(paired)))]
    purity, group = rng.uniform(0.15, 0.9, n_samples), rng.integers(n_groups, size=n_samples)
    means = rng.lognormal(2, 1.5, n_genes) * rng.lognormal(0, 0.8, (n_groups, 2, n_genes))
    values = np.empty((n_samples, n_genes), np.float32)
    for row in range(n_samples):
        values[row] = [purity[row], 1 - purity[row]] @ means[group[row]] * rng.gamma(6, 1 / 6, n_genes)
    obs = pd.DataFrame({"purity": purity, "group": group, "normal": rng.random(n_samples) < 0.05})
    return ad.AnnData(values, obs.rename(index=str), pd.DataFrame(index=genes))


def scipy_loop(bulk, n_genes=200, n_draws=50):
    """Return the CPU time of the groups' fits alone, scaled up from some genes and draws. The loop uses one core."""
    rng, seconds = np.random.default_rng(0), 0.0
    for rows in bulk.obs.reset_index().query("not normal").groupby("group").groups.values():
        purity, logs = bulk.obs["purity"].to_numpy()[rows], np.log2(bulk.X[rows, :n_genes].T.astype(float) + 1)
        start = time.process_time()
        for _ in range(n_draws):
            drawn = rng.integers(len(rows), size=len(rows))
            design = np.column_stack([purity[drawn], 1 - purity[drawn]])
            for gene in logs[:, drawn]:
                nnls(design, gene)
        seconds += time.process_time() - start
    return seconds * bulk.n_vars / n_genes * (N_BOOTSTRAPS + 1) / n_draws


def run(bulk, model):
    """Fit and score."""
    ub.tl.tumeric(bulk, model=model, unit="tpm", groupby="group", normal="normal", n_bootstraps=N_BOOTSTRAPS)
    ub.tl.crosstalk(bulk, n_bootstraps=N_BOOTSTRAPS)


if __name__ == "__main__":
    logging.disable(logging.INFO)
    size = [*map(int, sys.argv[1:]), *[8000, 20000, 20][len(sys.argv) - 1 :]]
    for model in ("paper", "linear"):
        run(cohort(100, 1500, 2), model)  # compiles the kernels
    bulk = cohort(*size)
    loop = scipy_loop(bulk, n_draws=10)
    print(f"{size[0]} samples x {size[1]} genes in {size[2]} groups; scipy's loop would take {loop:.0f} s")
    for model in ("paper", "linear"):
        fresh = ad.AnnData(bulk.X, bulk.obs.copy(), bulk.var.copy())
        with measure(model) as cost:
            run(fresh, model)
        beyond = cost.peak_gb - cost.start_gb - 2 * bulk.X.nbytes / 1e9
        print(
            f"  {loop / cost.seconds:.0f} times the loop's speed, and {loop / cost.cpu_seconds:.0f} times by CPU time"
        )
        print(f"  {beyond:.2f} GB beyond the input and the layers")
        del fresh
