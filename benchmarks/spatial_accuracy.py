"""Accuracy on spots: `python benchmarks/spatial_accuracy.py [STEP ...]`.

The steps are `sections`, `thinned`, `xenium`, `geomx`, `controls`, `organs` and `simulated`.
"""

import sys
import warnings

import anndata as ad
import cases
import numpy as np
import pandas as pd
from _controls import from_bulk, of_states, pure_cancer
from _data import read, reference_of
from _folder import DATA
from _spots import breast_states, composition, section
from _xenium import on_labels, visium_with_truth
from scipy import optimize, sparse, stats
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import cross_val_predict

import unbulk as ub
from unbulk._spatial.components import principal_components
from unbulk._spatial.graph import graph_from_coordinates, neighbourhoods

SIDE, DEPTH, CELLS, LEAK = 20, 2000, 20, 0.25
CANCER = "Cancer Epithelial"
# Bulk cohorts, and the word for their cancer among the pan-cancer reference's.
ORGANS = {
    "brca_counts": "breast",
    "luad_fpkmuq": "lung",
    "gbm_counts": "Glio",
    "lihc_fpkm": "liver",
    "chol_counts": "bile",
}
SOURCES = {"aml": ("aml_vangalen2019", "Malignant"), "blood": ("pbmc_kang2018", None)}


def nnls(spots: ad.AnnData, reference: ad.AnnData) -> pd.DataFrame:
    """Fit each spot by non-negative least squares on the types' mean profiles."""
    genes = spots.var_names.intersection(reference.var_names)
    profiles = reference[:, genes].to_df().groupby(reference.obs["cell_type"], observed=True).sum()
    basis, triangle = np.linalg.qr(profiles.div(profiles.sum(axis=1), axis=0).T)
    amounts = np.array([optimize.nnls(triangle, row)[0] for row in spots[:, genes].X @ basis]) + 1e-12
    return pd.DataFrame(amounts / amounts.sum(axis=1, keepdims=True), spots.obs_names, profiles.index)


def plain_em(spots: ad.AnnData, reference: ad.AnnData) -> pd.DataFrame:
    """Fit each spot as a multinomial mixture of the reference's states, by 100 steps of EM."""
    genes = spots.var_names.intersection(reference.var_names)
    profiles, counts = (data[:, genes].to_df().to_numpy(np.float32) for data in (reference, spots))
    profiles, amounts = (
        profiles / profiles.sum(axis=1, keepdims=True) + 1e-9,
        np.ones((len(counts), len(profiles)), "f"),
    )
    for _ in range(100):
        amounts *= (counts / (amounts @ profiles)) @ profiles.T
    types = pd.DataFrame(amounts, spots.obs_names) @ pd.get_dummies(reference.obs["cell_type"].to_numpy()).astype(float)
    return types.div(types.sum(axis=1), axis=0)


def fitted(spots: ad.AnnData, reference: ad.AnnData, **options: object) -> pd.DataFrame:
    """Fit the spots, and return their shares."""
    ub.tl.prism(spots, reference, profiles=False, **options)
    return ub.get.fractions(spots)


def pan_cancer(without: str) -> ad.AnnData:
    """Return the pan-cancer reference without the cancers whose names hold this word."""
    reference = ub.datasets.pan_cancer_reference()
    return reference[~reference.obs["patient"].str.contains(without) | (reference.obs["cell_type"] != "Cancer")].copy()


def breast_references() -> dict[str, tuple[ad.AnnData, str]]:
    """Return three references for breast cancer, with their malignant types."""
    ready = ub.datasets.breast_reference()
    return {"atlas": (breast_states()[1], CANCER), "ready": (ready, CANCER), "pan": (pan_cancer("breast"), "Cancer")}


def in_tumour(spots: ad.AnnData) -> pd.Series:
    """Mark the spots that `tl.regions` takes for tumour."""
    ub.tl.regions(spots)
    return spots.obs["regions_distance"].lt(0) | spots.obs["regions"].eq("core")


def sections() -> pd.DataFrame:
    """Set the shares and the regions beside the pathologist's labels, in each real section."""
    spots, rows = read("spatial/breast_her2st_spatial"), {}
    label, section = spots.obs["pathology"].astype(str), spots.obs["section"].astype(str)
    cancer = label.str.contains("cancer").astype(float).where(label != "undetermined")
    for kind, (reference, malignant) in breast_references().items():
        share, baseline, inside = fitted(spots, reference)[malignant], nnls(spots, reference), in_tumour(spots)
        for name in (*section.unique(), "all"):
            own = (section == name) | (name == "all")
            rows[kind, name] = {
                "r": share[own].corr(cancer),
                "r, NNLS": baseline[malignant][own].corr(cancer),
                "in situ: cancer": share[own & (label == "cancer in situ")].mean(),
                "glands: cancer": share[own & (label == "breast glands")].mean(),
                "cancer spots found": inside[own & (cancer == 1)].mean(),
                "false spots": inside[own & (cancer == 0)].sum(),
            }
    return pd.DataFrame(rows).T


def thinned() -> pd.DataFrame:
    """Fit the sections again without a random 3% of their reads, to show how much of a result is chance."""
    spots, reference, rows = read("spatial/breast_her2st_spatial"), breast_states()[1], {}
    label, counts = spots.obs["pathology"].astype(str), sparse.csr_matrix(spots.X)
    cancer = label.str.contains("cancer").astype(float).where(label != "undetermined")
    for seed in range(5):
        kept = np.random.default_rng(seed).binomial(counts.data.astype(int), 0.97).astype(np.float32)
        spots.X = sparse.csr_matrix((kept, counts.indices, counts.indptr), counts.shape)
        share, inside = fitted(spots, reference)[CANCER], in_tumour(spots)
        means = share.groupby(spots.obs["section"], observed=True).mean()
        rows[seed] = {
            "cancer spots found": inside[cancer == 1].mean(),
            "false spots": inside[cancer == 0].sum(),
            **means,
        }
    return pd.DataFrame(rows).T


def trained(spots: ad.AnnData, shares: pd.DataFrame, around: sparse.csr_matrix, truth: pd.DataFrame) -> pd.DataFrame:
    """Return the cross-validated errors of a ridge regression of the truth."""
    components, known = principal_components(sparse.csr_matrix(spots.X), 20), truth.notna().all(axis=1).to_numpy()
    features = stats.zscore(
        np.hstack([shares, around @ shares.to_numpy() / around.getnnz(axis=1)[:, None], components])
    )
    predicted = cross_val_predict(RidgeCV(np.logspace(-3, 3, 7)), features[known], truth[known])
    return (predicted - truth[known]).reindex(truth.index)


def xenium() -> pd.DataFrame:
    """RMSE of every type's share in a Visium section, by spot and averaged over each spot and its six neighbours.

    The cells are a few of another section's, so the truth is noisy. `trained` shows what that leaves within reach: a
    regression on our shares and on expression, which learns from the truth of the other four fifths of the section.
    """
    spots, reference = visium_with_truth(), breast_states()[1]
    estimates = {
        name: on_labels(fit(spots, reference)) for name, fit in (("ours", fitted), ("EM", plain_em), ("NNLS", nnls))
    }
    around, rows = neighbourhoods(graph_from_coordinates(spots.obsm["spatial"], np.zeros(len(spots), int)), 1), {}
    for name in ("truth", "unregistered"):
        known = spots.obsm[name].notna().all(axis=1).to_numpy()
        errors = {method: (shares - spots.obsm[name])[known] for method, shares in estimates.items()}
        errors["trained"] = trained(spots, estimates["ours"], around, spots.obsm[name])[known]
        errors["noise of the truth"] = spots.obsm[f"{name} noise"][known]
        pools = around[known][:, known]
        pooled = {method: pools @ error.to_numpy() / pools.getnnz(axis=1)[:, None] for method, error in errors.items()}
        for level, tables in (("spots", errors), ("neighbourhoods", pooled)):
            rows[name, level] = {
                method: np.sqrt(np.mean(np.square(error), axis=None)) for method, error in tables.items()
            }
        for part in errors["ours"] if name == "truth" else ():
            rows[name, f"spots: {part}"] = {
                method: np.sqrt(np.mean(error[part] ** 2)) for method, error in errors.items()
            }
    plain = pd.Series(rows["truth", "spots"])
    rows["truth", "spots, less the noise"] = dict(np.sqrt(plain**2 - plain["noise of the truth"] ** 2))
    inside, cancer = in_tumour(spots), spots.obsm["truth"][CANCER]
    print(f"Regions: {inside[cancer >= 0.4].mean():.0%} of cancer's spots, and {inside[cancer < 0.05].sum()} false.")
    return pd.DataFrame(rows).T.eval("over_EM = ours / EM").eval("over_NNLS = ours / NNLS")


def geomx() -> pd.DataFrame:
    """Mean malignant share of a lung tumour's PanCK-positive and other regions, and their levels of its markers."""
    regions, reference = read("spatial/lung_danaher2022_geomx"), reference_of(read(cases.LUNG[0]))
    counts, is_probe = regions.to_df(), regions.var_names.str.startswith("NegProbe")
    signal = counts.sub(counts.loc[:, is_probe].mean(axis=1), axis=0).clip(lower=0)
    table = {"malignant": fitted(regions, reference)["Malignant"]}
    table["with the background left in"] = fitted(regions[:, ~is_probe].copy(), reference)["Malignant"]
    table["EPCAM and KRT19, % of reads"] = 100 * (signal["EPCAM"] + signal["KRT19"]) / signal.sum(axis=1)
    return pd.DataFrame(table).groupby(regions.obs["compartment"], observed=True).mean()


def controls() -> pd.DataFrame:
    """Mean malignant share of simulated slides, whose spots draw their reads from real bulk samples."""
    rng, reference = np.random.default_rng(0), breast_states()[1]
    normals, mixed = zip(*from_bulk("bulk/tcga_brca_counts", 4, rng), strict=True)
    means = {
        "normal breast": [fitted(spots, reference)[CANCER].mean() for spots in normals],
        "the same beside a tumour": [fitted(one, reference)[CANCER][one.obs["tumour"] == 0].mean() for one in mixed],
        "cancer cell lines": [fitted(spots, reference)[CANCER].mean() for spots in pure_cancer(3, rng)],
    }
    return pd.DataFrame({name: pd.Series(values).agg(["min", "mean", "max"]) for name, values in means.items()}).T


def organs() -> pd.DataFrame:
    """Fit such slides of five organs with the pan-cancer reference, less the organ's own cancer."""
    rng, rows = np.random.default_rng(1), {}
    for cohort, word in ORGANS.items():
        reference = pan_cancer(word)
        for index, (normal, mixed) in enumerate(from_bulk(f"bulk/tcga_{cohort}", 2, rng)):
            share, truth = fitted(mixed, reference)["Cancer"], mixed.obs["tumour"] * mixed.uns["purity"]
            rows[cohort, index] = {
                "normal slide": fitted(normal, reference)["Cancer"].mean(),
                "beside the tumour": share[truth == 0].mean(),
                "r": share.corr(truth),
                "in the tumour": share[truth > 0.8 * truth.max()].mean(),
                "by DNA purity": truth[truth > 0.8 * truth.max()].mean(),
            }
    return pd.DataFrame(rows).T


def held_out(source: str, malignant: str | None) -> tuple[ad.AnnData, ad.AnnData]:
    """Return the cells of every other patient, and a reference of the rest."""
    cells = ad.read_h5ad(DATA / f"single_cell/{source}.h5ad")
    stimulated = cells.obs["condition"].astype(str).str.startswith("stim")
    held = cells.obs["patient"].isin(cells.obs["patient"].value_counts().index[::2])
    table = pd.crosstab(cells.obs["cell_type"], held)
    common = cells.obs["cell_type"].isin(table.index[table.min(axis=1) >= 50]) & ~stimulated
    reference = ub.pp.reference(cells[common & ~held].copy(), "cell_type", patient_key="patient", malignant=malignant)
    return cells[common & held].copy(), reference


def spots_of_cells(cells: ad.AnnData, *, width: float, leak: float, rng: np.random.Generator) -> ad.AnnData:
    """Simulate spots of whole cells, whose types vary smoothly over `width` spots; with a leak, density varies too."""
    types = cells.obs["cell_type"].astype(str)
    members = [np.flatnonzero(types == name) for name in sorted(set(types))]
    shares = composition(SIDE, len(members), width, rng)
    # Each type's share is spread over some of its cells, which brings their own variation into the spot.
    weights = np.zeros((len(shares), cells.n_obs))
    for spot, row in zip(weights, shares, strict=True):
        for pool, share in zip(members, row, strict=True):
            chosen = rng.choice(pool, int(np.ceil(CELLS * share)), replace=False)
            spot[chosen] = share / cells.X[chosen].sum()
    density = rng.lognormal(0, 0.7 if leak else 0.3, (len(shares), 1))
    expected = (sparse.csr_matrix(weights * DEPTH * density / density.mean()) @ cells.X).toarray()
    counts = rng.poisson((1 - leak) * expected + leak * expected.mean(axis=0))
    spots = section(sparse.csr_matrix(counts), cells.var_names, SIDE)
    spots.obsm["truth"] = pd.DataFrame(shares, spots.obs_names, sorted(set(types)))
    return spots


def judged(spots: ad.AnnData, reference: ad.AnnData) -> dict[str, float]:
    """RMSE of the shares, and how often the 90% intervals hold the truth."""
    estimates = {"no smoothing": fitted(spots, reference, smooth=False), "NNLS": nnls(spots, reference)}
    estimates, truth = {"default": fitted(spots, reference)} | estimates, spots.obsm["truth"]
    lower, upper = (bound[truth.columns] for bound in ub.get.fraction_intervals(spots))
    errors = {name: np.sqrt(((shares - truth) ** 2).mean(axis=None)) for name, shares in estimates.items()}
    return errors | {"covered": ((lower <= truth) & (truth <= upper)).mean(axis=None)}


def simulated() -> pd.DataFrame:
    """Judge the shares of spots that are simulated from held-out cells, or from held-out states across platforms."""
    rows = {}
    for name, (source, malignant) in SOURCES.items():
        cells, reference = held_out(source, malignant)
        for tissue, width, leak in (("structured", 2, 0), ("unstructured", 0, 0), ("structured, leaking", 2, LEAK)):
            spots = spots_of_cells(cells, width=width, leak=leak, rng=np.random.default_rng(1))
            rows[name, tissue] = judged(spots, reference)
    for name, (source, malignant) in {"breast": cases.BREAST, "lung": cases.LUNG}.items():
        spots, states = of_states(source, malignant, 0)
        rows[name, "structured"] = judged(spots, reference_of(states, malignant))
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    ub.settings.verbosity = "warning"
    warnings.filterwarnings("ignore", "Samples:")
    for study in (sections, thinned, xenium, geomx, controls, organs, simulated):
        if study.__name__ in (sys.argv[1:] or [study.__name__]):
            print(study().round(3).to_string(), end="\n\n", flush=True)
