"""Accuracy of the spot model: `python benchmarks/spatial_accuracy.py [sections] [simulated]`."""

import sys
import warnings

import anndata as ad
import numpy as np
import pandas as pd
from _folder import DATA
from _spots import breast_states, composition, section
from scipy import optimize, sparse

import unbulk as ub

SIDE, DEPTH, CELLS, LEAK = 20, 2000, 20, 0.25
SOURCES = {"aml": ("aml_vangalen2019", "Malignant"), "blood": ("pbmc_kang2018", None)}


def nnls(spots: ad.AnnData, reference: ad.AnnData) -> pd.DataFrame:
    """Fit each spot by non-negative least squares on the types' mean profiles."""
    genes = spots.var_names.intersection(reference.var_names)
    profiles = reference[:, genes].to_df().groupby(reference.obs["cell_type"], observed=True).sum()
    basis, triangle = np.linalg.qr(profiles.div(profiles.sum(axis=1), axis=0).T)
    amounts = np.array([optimize.nnls(triangle, row)[0] for row in spots[:, genes].X @ basis]) + 1e-12
    return pd.DataFrame(amounts / amounts.sum(axis=1, keepdims=True), spots.obs_names, profiles.index)


def variants(spots: ad.AnnData, reference: ad.AnnData) -> dict[str, ad.AnnData]:
    """Fit with the defaults, and with one part of the model left out."""
    options = {"default": {}, "no smoothing": {"smooth": False}, "no leak": {"leak": False}}
    return {name: ub.tl.prism(spots, reference, profiles=False, copy=True, **given) for name, given in options.items()}


def sections() -> pd.DataFrame:
    """Correlate the malignant share with the pathologist's cancer label, in each real section."""
    spots, reference = ad.read_h5ad(DATA / "spatial/breast_her2st_spatial.h5ad"), breast_states()[1]
    label = spots.obs["pathology"].astype(str)
    cancer = label.str.contains("cancer").astype(float).where(label != "undetermined")
    fits = variants(spots, reference)
    shares = {name: ub.get.fractions(fit) for name, fit in fits.items()} | {"NNLS": nnls(spots, reference)}
    shares = pd.DataFrame({name: table["Cancer Epithelial"] for name, table in shares.items()})
    table = shares.groupby(spots.obs["section"], observed=True).corrwith(cancer)
    table.loc["G2 and H1"] = shares[spots.obs["section"].isin(["G2", "H1"])].corrwith(cancer)
    return table.join(fits["default"].uns["prism"]["slides"].set_index("slide")["leak"])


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


def simulated() -> pd.DataFrame:
    """RMSE of the shares, on spots simulated from held-out cells, and how often the 90% intervals hold the truth."""
    rows = {}
    for name, (source, malignant) in SOURCES.items():
        cells, reference = held_out(source, malignant)
        for tissue, width, leak in (("structured", 2, 0), ("unstructured", 0, 0), ("structured, leaking", 2, LEAK)):
            spots = spots_of_cells(cells, width=width, leak=leak, rng=np.random.default_rng(1))
            fits, truth = variants(spots, reference), spots.obsm["truth"]
            shares = {label: ub.get.fractions(fit) for label, fit in fits.items()} | {"NNLS": nnls(spots, reference)}
            errors = {label: table[truth.columns] - truth for label, table in shares.items()}
            sd = fits["default"].obsm["prism_fraction_sd"].set_axis(shares["default"].columns, axis=1)[truth.columns]
            rows[name, tissue] = {label: np.sqrt((error**2).mean(axis=None)) for label, error in errors.items()} | {
                "leak": fits["default"].uns["prism"]["slides"]["leak"].item(),
                "covered": (errors["default"].abs() < 1.645 * sd).mean(axis=None),
            }
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    ub.settings.verbosity = "warning"
    warnings.filterwarnings("ignore", "Samples:")
    for study in (sections, simulated):
        if study.__name__ in (sys.argv[1:] or [study.__name__]):
            print(study().round(3).to_string(), end="\n\n", flush=True)
