"""Results on spots, in the forms that squidpy's plots take."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.spatial import KDTree

from unbulk._core.arguments import require_n_top
from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.indicator import indicator
from unbulk._core.inputs import modality, require_choice
from unbulk._core.log import logger
from unbulk._core.results import result_keys
from unbulk._crosstalk.pairs import resolve_pairs
from unbulk._crosstalk.score import complex_expression, relative_crosstalk
from unbulk._io.genes import locate_genes
from unbulk._spatial.adapter import ANNOTATES, COORDINATES, fitted_tissue, read_coordinates, read_slides
from unbulk._spatial.counts import part_counts
from unbulk._spatial.graph import neighbourhoods, slide_rows
from unbulk.get._spatial_crosstalk import PAIR, read_spatial_crosstalk, spatial_crosstalk

if TYPE_CHECKING:
    from collections.abc import Mapping

    from unbulk._core.decomposition import Decomposition
    from unbulk._core.inputs import Data

LIBRARY = "library_id"
TOTAL = "all directions"
_LEAST_SHARE = 0.05  # of a spot's reads, for a part's CPM to mean anything


@shared_parameters
def spatial_scatter(
    data: Data,
    *,
    gene: str | None = None,
    pair: tuple[str, str] | None = None,
    score: Literal["rc", "magnitude"] = "rc",
    normalize: bool = True,
    key: str | None = None,
    library_key: str | None = None,
    mod: str | None = None,
) -> AnnData:
    """Return shares, a gene's expression or a pair's scores as a small AnnData for ``sq.pl.spatial_scatter``.

    Parameters
    ----------
    data
        Spots after :func:`unbulk.tl.prism`.
    gene
        Give this gene's expression in each part, not the parts' shares.
    pair
        Give this ligand and receptor's score in each spot's neighbourhood, for each direction.
    score
        The RC score, or the `magnitude`: the root of ligand x receptor, in CPM.
    normalize
        Give the gene in CPM of the part, which is NaN where the part has under 5% of the reads; or else in counts.
    key
        The decomposition, if there are several. With `pair`, it may be the key of :func:`unbulk.tl.spatial_crosstalk`,
        whose settings are used if there is only one.
    library_key
        The `obs` column of slides. By default, the fit's.
    {mod}

    Returns
    -------
    The spots, with their `obs`, coordinates and images. Its variables, for `color=`, are the parts, or for a pair the
    directions, named ``"Fibroblast -> Cancer"``; magnitudes also have ``"all directions"``. ``obs["library_id"]`` holds
    the slides, for `library_key=`. Pass ``img=False`` where there is no image. What was not measured is NaN.
    Made from a SpatialData, it annotates the same shapes: add it as a table, and spatialdata-plot draws it.

    Examples
    --------
    >>> import squidpy as sq
    >>> import unbulk as ub
    >>> spots, cells = ub.datasets.simulated_sections(n_sections=1)
    >>> ub.tl.prism(spots, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> sq.pl.spatial_scatter(ub.get.spatial_scatter(spots), color="Cancer", img=False)
    """
    adata = modality(data, mod)
    values = spot_values(data, gene=gene, pair=pair, score=score, normalize=normalize, key=key, mod=mod)
    fit_key = _pair_settings(data, key, mod)["key"] if pair is not None else key
    spots = on_tissue(data, values, library_key or read_decomposition(adata, fit_key).params.get("library_key"), mod)
    if ANNOTATES in adata.uns:
        spots.uns[ANNOTATES] = dict(adata.uns[ANNOTATES])
    return spots


@shared_parameters
def ligrec(
    data: Data, *, n_top: int | None = 30, min_rc: float = 0.1, key: str = "spatial_crosstalk", mod: str | None = None
) -> dict[str, pd.DataFrame]:
    """Return spatial crosstalk as the dict that ``sq.pl.ligrec`` takes. It is not stored, as it could not be saved.

    Parameters
    ----------
    data
        Spots after :func:`unbulk.tl.spatial_crosstalk`.
    n_top
        How many of the best supported pairs to give; None for all that were tested.
    min_rc
        The RC score from which a direction shows its pair's p-value. Other directions' are NaN.
    key
        The result's key.
    {mod}

    Returns
    -------
    `means`, the mean of the ligand's CPM in the sender and the receptor's in the receiver, and `pvalues`, adjusted for
    the number of pairs. Rows are (ligand, receptor), and columns (sender, receiver).

    Examples
    --------
    >>> import squidpy as sq
    >>> import unbulk as ub
    >>> spots, cells = ub.datasets.simulated_sections()
    >>> ub.tl.prism(spots, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.spatial_crosstalk(spots)
    >>> sq.pl.ligrec(ub.get.ligrec(spots, n_top=10), source_groups="Fibroblast")
    """
    require_n_top(n_top, "pairs")
    table = spatial_crosstalk(data, key=key, mod=mod).dropna(subset="pvalue")
    if table.empty:
        raise ValueError("No pair had enough counts to be tested. `get.spatial_crosstalk` gives the scores.")
    rows = pd.MultiIndex.from_frame(table[PAIR].drop_duplicates()[:n_top])
    table = table.assign(
        means=(table["ligand_means"] + table["receptor_means"]) / 2, pvalues=table["padj"].where(table["rc"] >= min_rc)
    )
    return {
        name: table.pivot(index=PAIR, columns=["source", "target"], values=name)
        .reindex(rows)
        .sort_index(axis=1)
        .rename_axis(index=["source", "target"], columns=["cluster_1", "cluster_2"])
        for name in ("means", "pvalues")
    }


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
    return _pair_values(data, pair, score, _pair_settings(data, key, mod), mod)


def on_tissue(data: Data, values: pd.DataFrame, library_key: str | None, mod: str | None) -> AnnData:
    """Wrap spots x variables with all that squidpy needs to draw them."""
    adata, coordinates = modality(data, mod), read_coordinates(data, mod)
    if coordinates is None:
        raise ValueError(f"The spots have no coordinates to be drawn at. Put them in obsm[{COORDINATES!r}].")
    slides, known = read_slides(data, library_key, mod)[1], adata.uns.get(COORDINATES, {})
    if len(known) == 1 == len(slides.cat.categories):
        slides = slides.cat.rename_categories(list(known))
    libraries = {
        slides.iloc[rows[0]]: known.get(slides.iloc[rows[0]]) or _without_image(coordinates[rows, :2])
        for rows in slide_rows(slides.cat.codes.to_numpy())
    }
    # squidpy would take a column of obs for the variable of the same name.
    obs = adata.obs.drop(columns=values.columns, errors="ignore").assign(**{LIBRARY: slides})
    return AnnData(
        values.to_numpy(np.float64),
        obs=obs,
        var=pd.DataFrame(index=values.columns.astype(str)),
        obsm={COORDINATES: coordinates[:, :2].copy()},
        uns={COORDINATES: libraries},
    )


def _without_image(coordinates: np.ndarray) -> dict[str, Any]:
    """Describe a slide to squidpy, with spots that nearly touch."""
    points = np.unique(coordinates[np.isfinite(coordinates).all(axis=1)], axis=0)
    spacing = np.median(KDTree(points).query(points, 2)[0][:, 1]) if len(points) > 1 else 1.0
    scales = {"spot_diameter_fullres": 0.95 * float(spacing), "tissue_hires_scalef": 1.0, "tissue_lowres_scalef": 1.0}
    return {"images": {}, "scalefactors": scales}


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


def _pair_settings(data: Data, key: str | None, mod: str | None) -> Mapping[str, Any]:
    """Return the settings of the spatial crosstalk that `key` means, or else the defaults."""
    keys = result_keys(modality(data, mod), "spatial crosstalk")
    stored = {name: read_spatial_crosstalk(data, name, mod)["params"] for name in keys}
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
        logger.warning("%s or %s was not measured in these spots, so the pair's scores are NaN.", *pair)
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
