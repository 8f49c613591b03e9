"""Results drawn on the tissue, and against the tumour's edge."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import colormaps
from matplotlib.collections import EllipseCollection

from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, obs_column, obs_groups, preview, require_known
from unbulk._core.results import read_result, result_keys, slot_name
from unbulk._spatial.adapter.maps import LIBRARY, TOTAL, direction_name, on_tissue, spot_values
from unbulk._spatial.adapter.tissue import COORDINATES, ONE_SLIDE, read_slides
from unbulk.pl._style import MALIGNANT_COLOR, NEUTRAL_COLOR, SEQUENTIAL, axes, group_colors, legend, literal

if TYPE_CHECKING:
    from collections.abc import Mapping

    from matplotlib.axes import Axes

    from unbulk._core.inputs import Data

_VALUE = "value"
_MISSING_COLOR = "#E6E6E6"
MOST_NAMED = 10  # patients or slides that get a colour of their own


@shared_parameters
def spatial(
    data: Data,
    part: str | None = None,
    *,
    gene: str | None = None,
    pair: tuple[str, str] | None = None,
    direction: tuple[str, str] | None = None,
    score: Literal["rc", "magnitude"] = "magnitude",
    color: str | None = None,
    library: str | None = None,
    image: bool = True,
    key: str | None = None,
    library_key: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a part's share, its expression of a gene, a pair's score or the regions on the tissue.

    Parameters
    ----------
    data
        Spots after :func:`unbulk.tl.prism`.
    part
        The part whose share, or whose expression of `gene`, is drawn. By default, the malignant one.
    gene
        A gene, drawn in CPM of the part. Spots where the part has under 5% of the reads are grey.
    pair
        A ligand and a receptor, whose score in each spot's neighbourhood is drawn.
    direction
        The pair's sender and receiver. Without it, the magnitude over all directions is drawn.
    score
        The pair's RC score, or its `magnitude`: the root of ligand x receptor, in CPM.
    color
        An `obs` column to draw instead, such as ``"regions"``.
    library
        The slide. By default all are drawn side by side, on one colour scale and without their images.
    image
        Draw a single slide over its image in ``uns["spatial"]``, if it has one.
    key
        The decomposition, if there are several; with `pair`, it may be the key of the spatial crosstalk.
    library_key
        The `obs` column of slides. By default, the fit's.
    {mod}
    {ax}

    Examples
    --------
    >>> import unbulk as ub
    >>> spots, cells = ub.datasets.simulated_sections()
    >>> ub.tl.prism(spots, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ax = ub.pl.spatial(spots, pair=("HGF", "MET"), direction=("Fibroblast", "Cancer"))
    """
    values, title = _values(data, part, gene, pair, direction, score, color, key, mod)
    spots = on_tissue(data, pd.DataFrame(index=values.index), library_key or _fitted_slides(data, mod), mod)
    spots.obs = spots.obs[[LIBRARY]].assign(**{_VALUE: values})
    if library is not None:
        require_known(str(library), list(spots.uns[COORDINATES]), "slide")
        spots = spots[spots.obs[LIBRARY] == str(library)].copy()
    captions = _side_by_side(spots) if spots.obs[LIBRARY].nunique() > 1 else {}
    values, slide = spots.obs[_VALUE], spots.uns[COORDINATES][str(spots.obs[LIBRARY].iloc[0])]
    colors = group_colors(data, color, mod, malignant="core") if isinstance(values.dtype, pd.CategoricalDtype) else {}
    width, height = np.nanmax(spots.obsm[COORDINATES], axis=0) - np.nanmin(spots.obsm[COORDINATES], axis=0) + 1e-9
    tissue_width = float(np.clip(4.2 * width / height, 3.5, 6.5))
    key_width = (0.8 + 0.07 * max(map(len, colors), default=7)) * (1 + len(colors) // 17)
    ax = axes(ax, tissue_width + key_width, float(np.clip(tissue_width * height / width, 2.5, 5.5)) + 0.6)
    circles = _draw_slide(ax, spots.obsm[COORDINATES], slide, image=image)
    ax.set_title(literal(title))
    if colors:
        circles.set_facecolor([colors.get(label, _MISSING_COLOR) for label in values])
        legend(ax, colors)
    else:
        circles.set(array=values.to_numpy(float), cmap=colormaps[SEQUENTIAL].with_extremes(bad=_MISSING_COLOR))
        if values.notna().any():
            ax.figure.colorbar(circles, cax=ax.inset_axes((1.02, 0.15, 0.03, 0.7)))
    for name, (x, y) in captions.items():
        ax.text(x, y, literal(name), ha="center", va="bottom", fontsize="small")
    return ax


@shared_parameters
def edge_profile(
    data: Data,
    part: str | None = None,
    *,
    gene: str | None = None,
    pair: tuple[str, str] | None = None,
    direction: tuple[str, str] | None = None,
    score: Literal["rc", "magnitude"] = "magnitude",
    groupby: str | None = None,
    n_bins: int = 15,
    key: str | None = None,
    regions_key: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a share, a gene's expression or a pair's score against the distance to the tumour's edge.

    Each slide or patient has a thin line through its mean in each bin. The thick line is the mean of those, where
    over half of them have spots.

    Parameters
    ----------
    data
        Spots after :func:`unbulk.tl.regions`.
    part, gene, pair, direction, score
        What to draw, as in :func:`spatial`.
    groupby
        The `obs` column, such as the patients, whose groups get a line each. By default, the slides.
    n_bins
        The number of bins of distance.
    key
        The decomposition, if there are several; with `pair`, it may be the key of the spatial crosstalk.
    regions_key
        The key of :func:`unbulk.tl.regions`, if there are several.
    {mod}
    {ax}

    Examples
    --------
    >>> import unbulk as ub
    >>> spots, cells = ub.datasets.simulated_sections()
    >>> ub.tl.prism(spots, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.regions(spots)
    >>> ax = ub.pl.edge_profile(spots, pair=("HGF", "MET"), groupby="patient")
    """
    regions_key, regions = read_result(modality(data, mod), regions_key, "regions", made_by="`tl.regions`")
    distance = obs_column(data, slot_name(regions_key, "distance"), mod=mod)
    if distance.isna().all():
        raise ValueError("No slide has an edge. Run `tl.regions` with another `threshold`.")
    values, title = _values(data, part, gene, pair, direction, score, None, key, mod)
    groupby, groups = read_slides(data, groupby or regions["params"].get("library_key"), mod)
    # Bins of equal numbers of spots, since most spots lie near the edge and a few far from it.
    bins = pd.qcut(distance, n_bins, labels=False, duplicates="drop")
    means = values.groupby([bins, groups], observed=True).mean().unstack()
    centres = distance.groupby(bins).mean()[means.index]

    ax = axes(ax)
    named = group_colors(data, groupby, mod, labels=means.columns) if 1 < means.shape[1] <= MOST_NAMED else {}
    for name, line in means.items():
        ax.plot(centres, line, color=named.get(str(name), NEUTRAL_COLOR), linewidth=1, alpha=0.8)
    # Where few slides reach, their mean would follow which slides these are, and not the distance.
    reached = means.count(axis=1) > means.shape[1] / 2
    ax.plot(centres, means.mean(axis=1).where(reached), color="black", linewidth=2.5)
    ax.axvline(0, color=MALIGNANT_COLOR, linestyle=":", linewidth=1)
    unit = f", in {regions['unit']}" if regions["unit"] else ""
    ax.set(xlabel=f"Distance to the edge{unit} (negative in the tumour)", ylabel=literal(title))
    if named:
        legend(ax, named, groupby)
    return ax


def _values(
    data: Data,
    part: str | None,
    gene: str | None,
    pair: tuple[str, str] | None,
    direction: tuple[str, str] | None,
    score: str,
    color: str | None,
    key: str | None,
    mod: str | None,
) -> tuple[pd.Series, str]:
    """Return the one value of each spot that the arguments name, and its title."""
    if color is not None:
        if (part, gene, pair) != (None, None, None):
            raise ValueError("`color` draws a column of obs, and goes without `part`, `gene` and `pair`.")
        column = obs_column(data, color, mod=mod)
        return column if column.dtype.kind in "fi" else obs_groups(data, color, mod=mod), color
    if pair is None:
        decomposition = read_decomposition(data, key, mod=mod)
        part = decomposition.malignant if part is None else str(part)
        if part is None:
            raise ValueError(f"Say which part to draw: one of {preview(decomposition.parts)}.")
        require_known(part, decomposition.parts, "part")
        if gene is not None:
            decomposition.contribution(part)  # says how to get the layer, where it was not kept
        name, title = part, f"Share of {part}" if gene is None else f"{gene} in {part} (CPM)"
    elif part is not None or (direction is None and score == "rc"):
        raise ValueError("With `pair`, name the parts as `direction=(sender, receiver)`. The RC score needs one.")
    else:
        name = TOTAL if direction is None else direction_name(*direction)
        title = f"{pair[0]} to {pair[1]}, {'RC' if score == 'rc' else 'magnitude (CPM)'}\n{name}"
    table = spot_values(data, gene=gene, pair=pair, score=score, normalize=True, key=key, mod=mod)
    require_known(name, table.columns, "direction")
    return table[name], title


def _fitted_slides(data: Data, mod: str | None) -> str | None:
    """Return the column of slides that a fit of this object used."""
    adata = modality(data, mod)
    columns = (adata.uns[key]["params"].get("library_key") for key in result_keys(adata, "decomposition"))
    return next(filter(None, columns), None)


def _draw_slide(ax: Axes, points: np.ndarray, slide: Mapping[str, Any], *, image: bool) -> EllipseCollection:
    """Draw spots at their true size, over the image if there is one, from an entry of ``uns["spatial"]``."""
    resolution = next((name for name in ("hires", "lowres") if image and name in slide.get("images", ())), None)
    scale = slide["scalefactors"][f"tissue_{resolution}_scalef"] if resolution else 1.0
    points, diameter = scale * points, scale * slide["scalefactors"]["spot_diameter_fullres"]
    circles = EllipseCollection(diameter, diameter, 0, units="xy", offsets=points, offset_transform=ax.transData)
    ax.add_collection(circles)
    if resolution:
        ax.imshow(slide["images"][resolution], cmap="gray")
    else:
        low, high = np.nanmin(points, axis=0) - diameter, np.nanmax(points, axis=0) + diameter
        ax.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]), aspect="equal")
    ax.set_axis_off()
    return circles


def _side_by_side(spots: AnnData) -> dict[str, tuple[float, float]]:
    """Move the slides onto a grid, as one slide with one size of spot. Returns the place of each one's name."""
    slides, libraries = spots.obs[LIBRARY], spots.uns[COORDINATES]
    diameters = slides.map({name: entry["scalefactors"]["spot_diameter_fullres"] for name, entry in libraries.items()})
    points = pd.DataFrame(spots.obsm[COORDINATES], slides.index).div(diameters.astype(float), axis=0)
    points -= points.groupby(slides, observed=True).transform("min")
    cell, n_columns = 1.18 * (points.max().to_numpy() + 1), int(np.ceil(np.sqrt(slides.nunique())))
    corners = cell * np.column_stack(np.divmod(np.arange(len(slides.cat.categories)), n_columns)[::-1])
    middles = points[0].groupby(slides, observed=True).max() / 2
    spots.obsm[COORDINATES] = points.to_numpy() + corners[slides.cat.codes]
    spots.obs[LIBRARY] = pd.Categorical([ONE_SLIDE] * spots.n_obs)
    scales = {"spot_diameter_fullres": 1.0, "tissue_hires_scalef": 1.0}
    spots.uns[COORDINATES] = {ONE_SLIDE: {"images": {}, "scalefactors": scales}}
    return {name: (x + middles[name], y - 0.7) for name, (x, y) in zip(slides.cat.categories, corners, strict=True)}
