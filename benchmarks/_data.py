"""Read a data set from the data folder or, where `unbulk.datasets` has its source, from a download."""

from collections.abc import Callable
from functools import partial

import anndata as ad
from _folder import DATA
from scipy import sparse

import unbulk as ub
from unbulk.datasets._atlas import summed_states
from unbulk.datasets._download import fetch_rda


def _states(atlas: str) -> ad.AnnData:
    states = summed_states(atlas)
    states.X, states.obs["patient"] = sparse.csr_matrix(states.X, dtype="int32"), states.obs["state"]
    return states


def _ovarian(name: str) -> ad.AnnData:
    return ad.AnnData(fetch_rda(name).T.astype("int32").rename(index=str, columns=str))


DOWNLOADS: dict[str, Callable[[], ad.AnnData]] = {
    "single_cell/breast_wu2021_states": partial(_states, "BRCA"),
    "single_cell/lung_xing2021_states": partial(_states, "LUAD"),
    "single_cell/melanoma_tirosh2016_states": partial(_states, "SKCM"),
    "bulk/hgsc_hippen2023_bulk": partial(_ovarian, "hgsc_benchmark_bulk"),
    "bulk/hgsc_hippen2023_scsum_bulk": partial(_ovarian, "hgsc_benchmark_pseudobulk"),
}


def read(name: str) -> ad.AnnData:
    """Read a data set by its path in the data folder, or by an absolute path, without the `.h5ad`."""
    path = DATA / f"{name}.h5ad"
    if path.exists():
        return ad.read_h5ad(path)
    if name in DOWNLOADS:
        return DOWNLOADS[name]()
    raise FileNotFoundError(f"{path} is missing. benchmarks/README.md gives its source.")


def reference_of(cells: ad.AnnData, malignant: str | None = None) -> ad.AnnData:
    """Summarise cells, or summed states or profiles, as a user would."""
    malignant = malignant or cells.uns.get("malignant")
    if has_cells(cells):
        return ub.pp.reference(cells, "cell_type", patient_key="patient", malignant=malignant)
    state_key = "state" if "state" in cells.obs else None
    return ub.pp.reference_from_profiles(cells, "cell_type", state_key=state_key, malignant=malignant)


def has_cells(data: ad.AnnData) -> bool:
    """Tell single cells from summed profiles, of which no data set has 200."""
    return data.n_obs > 200
