"""A Visium section's true shares, from the Xenium cells of a neighbouring section. The labels are model-labelled."""

import anndata as ad
import numpy as np
import pandas as pd
from _data import read
from scipy import optimize, sparse, stats
from scipy.spatial import KDTree
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

# The breast atlas's types. Pericytes share their clusters with endothelium, so the two are judged together.
MARKERS = {
    "Cancer Epithelial": "ERBB2 CEACAM6 CCND1 FOXA1 GATA3 EPCAM KRT8 TCIM",
    "Normal Epithelial": "KRT14 KRT5 KRT6B KRT15 KRT23 DST MYLK PTN",
    "CAFs": "LUM POSTN MMP2 CCDC80 FBLN1 PDGFRA CXCL12 SFRP4",
    "Vessels": "AQP1 VWF PECAM1 CD93 CLEC14A KDR RAMP2 NDUFA4L2",
    "Myeloid": "LYZ CD14 CD68 CD163 FCER1G AIF1 CPA3 CTSG",
    "T-cells": "CD3E TRAC CD3G IL7R CD8A CCL5 GZMA KLRB1",
    "B-cells": "MS4A1 BANK1 CD79A CD19 MZB1 TENT5C ITM2C SLAMF7",
}
RADIUS = 8.5  # 50 micrometres: half-way to the next spot, since the two sections are not the same cells


def label_cells(cells: ad.AnnData) -> np.ndarray:
    """Cluster the cells, and give each cluster the type whose markers it expresses nearest to their peak."""
    counts = cells.to_df()
    roots = np.sqrt(counts.div(counts.sum(axis=1).clip(lower=1), axis=0))
    clusters = KMeans(60, n_init=2, random_state=0).fit_predict(PCA(30, random_state=0).fit_transform(roots))
    means = (roots**2).groupby(clusters).mean()
    scores = pd.DataFrame({name: (means / means.max())[genes.split()].mean(axis=1) for name, genes in MARKERS.items()})
    return scores.idxmax(axis=1)[clusters].to_numpy()


def register(spots: ad.AnnData, cells: ad.AnnData) -> np.ndarray:
    """Move the spots by the affine map under which the two assays' counts agree best. No label or fit plays a part."""
    genes = cells[:, cells.var_names.isin(spots.var_names)].to_df().sum().nlargest(100).index
    points, tree, counts = spots.obsm["spatial"], KDTree(cells.obsm["spatial"]), sparse.csr_matrix(cells[:, genes].X)

    def moved(shifts: np.ndarray) -> np.ndarray:
        return points + shifts[:2] + (points - points.mean(axis=0)) @ shifts[2:].reshape(2, 2) / 200

    def scaled(values: np.ndarray) -> np.ndarray:
        return stats.zscore(np.sqrt(values / (values.sum(axis=1, keepdims=True) + 50)))

    def disagreement(shifts: np.ndarray) -> float:
        near = KDTree(moved(shifts)).sparse_distance_matrix(tree, 2 * RADIUS, output_type="coo_matrix")
        near.data = np.exp(-1.5 * (near.data / RADIUS) ** 2)
        return -np.mean(seen * scaled((near @ counts).toarray()))

    seen, simplex = scaled(spots[:, genes].to_df().to_numpy()), np.vstack([np.zeros(6), RADIUS * np.eye(6)])
    options = {"initial_simplex": simplex, "xatol": 0.3}
    return moved(optimize.minimize(disagreement, np.zeros(6), method="Nelder-Mead", options=options).x)


def visium_with_truth() -> ad.AnnData:
    """Return the spots, with each type's share of the Xenium molecules around them.

    `obsm["truth"]` is after registration, and `obsm["unregistered"]` in the coordinates as they came. The
    noise of each is half the difference between two random halves of the cells.
    """
    spots, cells = (read(f"spatial/breast_janesick2023_{name}") for name in ("visium", "xenium"))
    molecules = pd.get_dummies(label_cells(cells)).mul(np.asarray(cells.X.sum(axis=1)).ravel(), axis=0)
    rng = np.random.default_rng(0)
    for name, points in (("truth", register(spots, cells)), ("unregistered", spots.obsm["spatial"])):
        near = list(map(rng.permutation, KDTree(cells.obsm["spatial"]).query_ball_point(points, RADIUS)))
        halves = [
            pd.DataFrame([molecules.iloc[rows[half::2]].sum() for rows in near], spots.obs_names) for half in (0, 1)
        ]
        enough = [len(rows) >= 5 for rows in near]
        whole, first, second = (sums.div(sums.sum(axis=1).where(enough), axis=0) for sums in (sum(halves), *halves))
        spots.obsm[name], spots.obsm[f"{name} noise"] = whole, (first - second) / 2
    return spots


def on_labels(shares: pd.DataFrame) -> pd.DataFrame:
    """Take shares of the atlas's types to the labels."""
    return shares.assign(Vessels=shares["Endothelial"] + shares["PVL"])[list(MARKERS)]
