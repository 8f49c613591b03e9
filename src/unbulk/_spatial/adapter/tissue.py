"""Find the slides, coordinates and neighbour graph of an object's spots."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.inputs import modality, obs_groups, preview
from unbulk._core.log import logger
from unbulk._io.spots import ANNOTATES, COORDINATES, GRAPH, is_placed
from unbulk._spatial.graph import graph_from_coordinates, within_slides

if TYPE_CHECKING:
    from anndata import AnnData
    from scipy import sparse

    from unbulk._core.decomposition import Decomposition
    from unbulk._core.inputs import Data

ONE_SLIDE = "all"
_SLIDE_COLUMNS = ("library_id", "section", "slide", "slide_id", "library", "sample", "sample_id")
_MOST_STACKED = 0.2  # the share of spots that may lie exactly on another before they are taken for several slides


@dataclass(frozen=True)
class Tissue:
    """Where the spots lie. The graph is symmetric and links spots of one slide only."""

    library_key: str | None
    slides: np.ndarray  # positions in `labels`
    labels: list[str]
    coordinates: np.ndarray | None
    graph: sparse.csr_matrix | None


def has_positions(data: Data, mod: str | None = None) -> bool:
    """Tell whether the rows are spots with coordinates, a spatial graph or shapes."""
    return is_placed(modality(data, mod))


def read_slides(data: Data, library_key: str | None, mod: str | None = None) -> tuple[str | None, pd.Series]:
    """Return the column of slides, which is looked for if none is named, and each spot's slide."""
    adata = modality(data, mod)
    library_key = _slide_column(adata) if library_key is None else library_key
    if library_key is None:
        return None, pd.Series(ONE_SLIDE, adata.obs_names, dtype="category")
    slides = obs_groups(data, library_key, mod=mod)
    if slides.isna().any():
        raise ValueError(
            f"obs[{library_key!r}] names no slide for {preview(slides.index[slides.isna()], 5)}. "
            "Fill it in, or leave those spots out."
        )
    return library_key, slides


def read_tissue(data: Data, library_key: str | None, mod: str | None = None) -> Tissue:
    """Take squidpy's graph where there is one, and else build one from the coordinates."""
    adata = modality(data, mod)
    found, slides = read_slides(data, library_key, mod)
    if found != library_key:
        logger.info("Took obs[%r] for the slides; `library_key` names another column.", found)
    codes, coordinates = slides.cat.codes.to_numpy(np.int64), read_coordinates(data, mod)
    if (
        coordinates is not None
        and pd.DataFrame(coordinates).assign(s=codes).dropna().duplicated().mean() > _MOST_STACKED
    ):
        raise ValueError(
            "Many spots of one slide share their coordinates, so several slides seem to be stacked. "
            "Pass `library_key=` as the obs column that tells them apart."
        )
    if GRAPH in adata.obsp:
        graph = within_slides(adata.obsp[GRAPH], codes)
    else:
        graph = None if coordinates is None else graph_from_coordinates(coordinates, codes)
    return Tissue(found, codes, list(slides.cat.categories), coordinates, graph)


def fitted_tissue(
    data: Data, decomposition: Decomposition, library_key: str | None, mod: str | None
) -> tuple[Tissue, sparse.csr_matrix]:
    """Read the tissue and its graph, by default with the slides that a decomposition was fitted with."""
    tissue = read_tissue(data, library_key or decomposition.params.get("library_key"), mod)
    if tissue.graph is None:
        raise ValueError(
            f"The spots have no positions. Put their coordinates in obsm[{COORDINATES!r}], "
            f"or squidpy's neighbour graph in obsp[{GRAPH!r}]."
        )
    return tissue, tissue.graph


def libraries_of(adata: AnnData, slides: Sequence[str]) -> list[Mapping[str, Any]]:
    """Return each slide's images and scale factors in ``uns["spatial"]``, or nothing."""
    # Other entries are flags, such as CELLxGENE's `is_single`.
    known = {str(name): entry for name, entry in adata.uns.get(COORDINATES, {}).items() if isinstance(entry, Mapping)}
    return list(known.values()) if len(known) == 1 == len(slides) else [known.get(name, {}) for name in slides]


def read_coordinates(data: Data, mod: str | None = None) -> np.ndarray | None:
    """Return the coordinates in obsm, or else the centres of the SpatialData elements that the table annotates."""
    adata = modality(data, mod)
    if COORDINATES in adata.obsm:
        coordinates = np.asarray(adata.obsm[COORDINATES], np.float64)
        if coordinates.ndim != 2:
            raise ValueError(f"obsm[{COORDINATES!r}] must have a row for each spot and a column for each axis.")
        return coordinates
    return _centres(data, adata) if hasattr(data, "tables") and ANNOTATES in adata.uns else None


def element_centres(element: Any, system: str, instances: pd.Series) -> np.ndarray:
    """Return the centres of some of a SpatialData element's shapes, in one of its coordinate systems."""
    from spatialdata import get_centroids

    return get_centroids(element, coordinate_system=system).compute().reindex(instances)[["x", "y"]].to_numpy()


def _centres(sdata: Any, table: AnnData) -> np.ndarray:
    from spatialdata.transformations import get_transformation

    keys, centres = table.uns[ANNOTATES], np.full((table.n_obs, 2), np.nan)
    for region, rows in table.obs.groupby(keys["region_key"], observed=True).indices.items():
        system = next(iter(get_transformation(sdata[region], get_all=True)))
        centres[rows] = element_centres(sdata[region], system, table.obs[keys["instance_key"]].iloc[rows])
    return centres


def _slide_column(adata: AnnData) -> str | None:
    """Find the column that SpatialData names, that lists squidpy's libraries, or that has a slide's usual name."""
    labelled = {name: column for name, column in adata.obs.items() if not pd.api.types.is_float_dtype(column)}
    libraries = list(adata.uns.get(COORDINATES, ()))
    candidates = [
        adata.uns.get(ANNOTATES, {}).get("region_key"),
        *(name for name, column in labelled.items() if len(libraries) > 1 and column.isin(libraries).all()),
        *(name for usual in _SLIDE_COLUMNS for name in labelled if str(name).lower() == usual),
    ]
    # A column with a value for nearly every spot names the spots, not the slides.
    return next(
        (name for name in candidates if name in labelled and 1 < labelled[name].nunique() < len(adata) / 5), None
    )
