"""A value for each spot, in the form that squidpy draws."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import AnnData

from unbulk._core.decomposition import read_decomposition
from unbulk._core.indicator import indicator
from unbulk._core.inputs import modality, require_choice
from unbulk._core.log import warn
from unbulk._core.results import result_keys
from unbulk._crosstalk.pairs import resolve_pairs
from unbulk._crosstalk.score import complex_expression, relative_crosstalk
from unbulk._io.genes import locate_genes
from unbulk._spatial.adapter.counts import part_counts
from unbulk._spatial.adapter.crosstalk import KIND, PAIR
from unbulk._spatial.adapter.images import image_library
from unbulk._spatial.adapter.tissue import (
    ANNOTATES,
    COORDINATES,
    fitted_tissue,
    libraries_of,
    read_coordinates,
    read_slides,
)
from unbulk._spatial.graph import neighbourhoods, slide_rows
from unbulk._spatial.scale import find_grid

if TYPE_CHECKING:
    from collections.abc import Mapping

    from unbulk._core.decomposition import Decomposition
    from unbulk._core.inputs import Data

LIBRARY = "library_id"
TOTAL = "all directions"
_UNSCALED = {"tissue_hires_scalef": 1.0, "tissue_lowres_scalef": 1.0}
_LEAST_SHARE = 0.05  # of a spot's reads, for a part's CPM to mean anything


def direction_name(source: str, target: str) -> str:
    """Name a direction as a variable."""
    return f"{source} -> {target}"


def spot_values(
    data: Data,
    *,
    gene: str | None,
    pair: tuple[str, str] | None,
    score: str,
    normalize: bool,
    key: str | None,
    mod: str | None,
) -> pd.DataFrame:
    """Return spots x parts or directions: the shares, a gene's expression or a pair's score."""
    require_choice(score, ("rc", "magnitude"), "score")
    if pair is None:
        decomposition = read_decomposition(data, key, mod=mod)
        return decomposition.fractions if gene is None else _gene_values(decomposition, gene, normalize)
    if gene is not None or isinstance(pair, str) or len(pair) != 2:
        raise ValueError("Pass either `gene`, or `pair` as a ligand and a receptor, such as ('HGF', 'MET').")
    return _pair_values(data, pair, score, pair_settings(data, key, mod), mod)


def on_tissue(
    data: Data, values: pd.DataFrame, library_key: str | None, mod: str | None, *, images: bool = True
) -> AnnData:
    """Wrap spots x variables with all that squidpy needs to draw them. `images` looks for a SpatialData's."""
    adata, coordinates = modality(data, mod), read_coordinates(data, mod)
    if coordinates is None:
        raise ValueError(f"The spots have no coordinates to be drawn at. Put them in obsm[{COORDINATES!r}].")
    slides, coordinates, libraries = read_slides(data, library_key, mod)[1], coordinates[:, :2].copy(), {}
    known = libraries_of(adata, list(slides.cat.categories))
    if len(known) == 1 and known[0]:
        slides = slides.cat.rename_categories(
            [next(k for k, entry in adata.uns[COORDINATES].items() if entry is known[0])]
        )
    for name, rows, library in zip(slides.cat.categories, slide_rows(slides.cat.codes.to_numpy()), known, strict=True):
        is_in_sdata = images and not library.get("images") and hasattr(data, "images") and ANNOTATES in adata.uns
        if is_in_sdata and (found := image_library(data, adata, rows)):
            coordinates[rows], library = found
        # Without a size of their own, spots nearly touch.
        scales = {"spot_diameter_fullres": 0.95 * find_grid(coordinates[rows]).spacing} | _UNSCALED
        libraries[name] = {"images": {}, **library, "scalefactors": scales | dict(library.get("scalefactors", {}))}
    # squidpy would take a column of obs for the variable of the same name.
    obs = adata.obs.drop(columns=values.columns, errors="ignore").assign(**{LIBRARY: slides})
    return AnnData(
        values.to_numpy(np.float64),
        obs=obs,
        var=pd.DataFrame(index=values.columns.astype(str)),
        obsm={COORDINATES: coordinates},
        uns={COORDINATES: libraries}
        | {name: adata.uns[name] for name in obs.columns.astype(str) + "_colors" if name in adata.uns},
    )


def _gene_values(decomposition: Decomposition, gene: str, normalize: bool) -> pd.DataFrame:
    adata = decomposition.adata
    position = locate_genes(adata.var, [gene])
    if position[0] < 0:
        raise KeyError(f"The gene {gene!r} was not measured in these spots.")
    parts = decomposition.layered_parts or decomposition.parts
    spots, shares = part_counts(decomposition, position, parts=parts), decomposition.fractions[parts]
    values = np.hstack([counts.toarray() for counts in spots.counts])
    if normalize:
        values = 1e6 * values / np.where((shares >= _LEAST_SHARE) & (spots.reads > 0), spots.reads, np.nan)
    return pd.DataFrame(values, adata.obs_names, parts).where(shares.notna() & decomposition.covered[position[0]])


def pair_settings(data: Data, key: str | None, mod: str | None) -> Mapping[str, Any]:
    """Return the settings of the spatial crosstalk that `key` means, or else the defaults."""
    adata = modality(data, mod)
    stored = {name: adata.uns[name]["params"] for name in result_keys(adata, KIND)}
    meant = [name for name, params in stored.items() if key in (None, name, params["key"])]
    if len(meant) > 1:
        require_choice(key, meant, "key")
    return stored[meant[0]] if meant else {"key": key, "rings": 1, "weighted": True}


def _pair_values(
    data: Data, pair: tuple[str, str], score: str, settings: Mapping[str, Any], mod: str | None
) -> pd.DataFrame:
    decomposition = read_decomposition(data, settings.get("key"), mod=mod)
    adata, parts = decomposition.adata, decomposition.parts
    tissue, graph = fitted_tissue(data, decomposition, settings.get("library_key"), mod)
    names = [direction_name(source, target) for source in parts for target in parts]
    values = pd.DataFrame(np.nan, adata.obs_names, names + [TOTAL] * (score == "magnitude"))
    try:
        found = resolve_pairs(pd.DataFrame([pair], columns=PAIR), adata.var, usable=decomposition.covered, report=False)
    except ValueError:
        warn(f"{pair[0]} or {pair[1]} was not measured in these spots, so the pair's scores are NaN.")
        return values
    spots = part_counts(decomposition, found.genes)
    expression = spots.expression(neighbourhoods(graph, int(settings["rings"])), weighted=bool(settings["weighted"]))
    # A gene without a single count on a slide had no probe there, as far as anyone can tell.
    on_slides = spots.pooled(indicator(tissue.slides, len(tissue.labels)))[0].any(axis=2)
    expression[~on_slides[tissue.slides] | ~spots.reads.any(axis=1, keepdims=True)] = np.nan
    sent, received = (complex_expression(expression, side)[:, 0] for side in (found.ligands, found.receptors))
    scores = relative_crosstalk(sent, received)[0].reshape(adata.n_obs, -1)
    if score == "magnitude":
        total = sent.sum(axis=1, keepdims=True) * received.sum(axis=1, keepdims=True)
        scores = np.sqrt(np.hstack([np.nan_to_num(scores) * total, total]))
    return pd.DataFrame(scores, values.index, values.columns)
