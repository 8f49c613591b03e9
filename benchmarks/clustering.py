"""Compare `tl.cluster` and Leiden with the labels of the Kang and AML cells, and time 50,000 simulated cells.

Run from the project's root: ``python benchmarks/clustering.py [agreement] [scales] [speed]``. `agreement` needs
the data folder, and igraph for scanpy's Leiden. To keep igraph out of the environment, run
``pip install --target FOLDER igraph`` and set ``PYTHONPATH=FOLDER``.
"""

import sys

import anndata as ad
import numpy as np
import pandas as pd
from _folder import DATA
from _measure import measure
from scipy import sparse
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

import unbulk as ub

CELLS = DATA / "single_cell"
LABELS = {"pbmc_kang2018": ["cell_type"], "aml_vangalen2019": ["cell_type", "author_cell_type"]}


def leiden(cells):
    """Follow scanpy's clustering tutorial, with exact neighbours and the default resolution."""
    import scanpy as sc

    logged = ad.AnnData(cells.X.astype(np.float32))
    sc.pp.normalize_total(logged)
    sc.pp.log1p(logged)
    sc.pp.highly_variable_genes(logged, n_top_genes=2000)
    sc.pp.pca(logged, svd_solver="covariance_eigh")
    sc.pp.neighbors(logged, transformer="sklearn")
    sc.tl.leiden(logged, flavor="igraph", n_iterations=2)
    return logged.obs["leiden"].to_numpy()


def agreement():
    """Print how well each clustering matches each set of labels."""
    print("| cells, labels | method | clusters | ARI | AMI | purity |\n|---|---|---|---|---|---|")
    for name, columns in LABELS.items():
        cells = ad.read_h5ad(CELLS / f"{name}.h5ad")
        found = {"Leiden": leiden(cells)}
        for method, count in [("BIC", None), ("Leiden's count", len(set(found["Leiden"])))]:
            ub.tl.cluster(cells, n_clusters=count)
            found[f"`tl.cluster`, {method}"] = cells.obs["cluster"].to_numpy()
        for column in columns:
            labels = cells.obs[column].to_numpy()
            for method, clusters in found.items():
                purity = pd.crosstab(clusters, labels).max(axis=1).sum() / len(labels)
                scores = adjusted_rand_score(labels, clusters), adjusted_mutual_info_score(labels, clusters), purity
                figures = " | ".join(f"{score:.2f}" for score in scores)
                print(f"| {name}, {column} ({len(set(labels))}) | {method} | {len(set(clusters))} | {figures} |")


def simulate(n, depth, *, n_genes, n_types, perturbed):
    """Simulate pure samples, in which the types raise from none up to the share `perturbed` of the genes."""
    rng = np.random.default_rng(1)
    profiles = np.tile(rng.lognormal(0, 1.7, n_genes), (n_types, 1))
    profiles /= profiles[0].sum()
    raised = rng.random(profiles.shape) < np.linspace(0, perturbed, n_types)[:, None]
    profiles[raised] *= rng.lognormal(1.5, 0.7, raised.sum())
    types, scales = np.arange(n) % n_types, rng.lognormal(0, 0.4, n)
    blocks = []
    for rows in np.array_split(np.arange(n), 1 + n // 500):
        means = depth * scales[rows, None] * profiles[types[rows]]
        blocks.append(sparse.csr_matrix(rng.poisson(means * rng.uniform(0.7, 1.3, means.shape)), dtype=np.float32))
    obs = pd.DataFrame({"type": types, "scale": scales}).rename(index=str)
    return ad.AnnData(sparse.vstack(blocks), obs=obs)


def scales():
    """Print the error of the scale factors, and of total counts, against simulated truth."""
    print("| samples | reads | `pp.scale_factors` | total count |\n|---|---|---|---|")
    for n, depth in [(8, 5e6), (100, 5e6), (100, 2000), (5000, 2000)]:
        samples = simulate(n, depth, n_genes=10_000, n_types=4, perturbed=0.3)
        ub.pp.scale_factors(samples)
        estimates = samples.obs["scale_factor"], samples.X.sum(axis=1).A1
        errors = " | ".join(f"{np.log(estimate / samples.obs['scale']).std():.3f}" for estimate in estimates)
        print(f"| {n:,} | {depth:,.0f} | {errors} |")


def speed():
    """Time both tools on growing numbers of cells."""
    cells = simulate(50_000, 2000, n_genes=10_000, n_types=12, perturbed=0.3)
    for n in (5_000, 50_000):
        some = cells[:n].copy() if n < cells.n_obs else cells
        with measure(f"pp.scale_factors, {n} cells"):
            ub.pp.scale_factors(some)
        with measure(f"tl.cluster, {n} cells"):
            ub.tl.cluster(some)
        ari = adjusted_rand_score(some.obs["type"], some.obs["cluster"])
        print(f"{some.uns['cluster']['n_clusters']} clusters for 12 types, ARI {ari:.2f}")


if __name__ == "__main__":
    steps = {step.__name__: step for step in (agreement, scales, speed)}
    for step in sys.argv[1:] or steps:
        steps[step]()
