"""Results drawn on the tissue."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.colors import Normalize, TwoSlopeNorm, to_hex

from unbulk._core.arguments import as_names
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, require_choice, require_known
from unbulk._core.results import result_keys
from unbulk._spatial.adapter.maps import on_tissue
from unbulk._spatial.adapter.tissue import COORDINATES
from unbulk.pl._spot_values import panels
from unbulk.pl._style import DIVERGING, SEQUENTIAL, group_colors, legend, literal
from unbulk.pl._tissue_layout import SHAPES, lay_out

if TYPE_CHECKING:
    from collections.abc import Sequence

    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap

    from unbulk._core.inputs import Data
    from unbulk.pl._spot_values import Panel
    from unbulk.pl._tissue_layout import Layout

MOST_NAMED = 10  # patients or slides that get a colour of their own
_MOST_PANELS = 64
_SIGNED_QUANTILE = 0.99  # of a programme's absolute scores, at which its colours end


@shared_parameters
def spatial(
    data: Data,
    part: str | Sequence[str] | None = None,
    *,
    gene: str | Sequence[str] | None = None,
    pair: tuple[str, str] | None = None,
    direction: tuple[str, str] | None = None,
    score: Literal["rc", "magnitude"] = "magnitude",
    color: str | Sequence[str] | None = None,
    groups: str | Sequence[str] | None = None,
    library: str | Sequence[str] | None = None,
    image: bool = True,
    img_alpha: float | None = None,
    crop_coord: tuple[float, float, float, float] | None = None,
    shape: Literal["circle", "square", "hex"] = "circle",
    size: float = 1.0,
    alpha: float | None = None,
    cmap: str | Colormap | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
    vcenter: float | None = None,
    palette: str | Sequence[str] | Mapping[str, str] | None = None,
    na_color: str = "#E6E6E6",
    colorbar: bool = True,
    legend_loc: Literal["right margin"] | None = "right margin",
    frameon: bool = False,
    title: str | Sequence[str] | None = None,
    ncols: int = 3,
    figsize: tuple[float, float] | None = None,
    key: str | None = None,
    library_key: str | None = None,
    mod: str | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Axes | list[Axes]:
    """Draw fractions, expression, a pair's score, regions, programmes or niches on the tissue, in a panel each.

    The options for style are named as in ``squidpy.pl.spatial_scatter``.

    Parameters
    ----------
    data
        Spots after :func:`unbulk.tl.prism`.
    part
        The parts whose fraction, or whose expression of `gene`, is drawn. By default, the malignant one. Anything that
        `color` takes may stand among them.
    gene
        Genes, drawn in CPM of each part. Spots where the part has under 5% of the reads are grey.
    pair
        A ligand and a receptor, whose score in each spot's neighbourhood is drawn.
    direction
        The pair's sender and receiver. Without it, the magnitude over all directions is drawn.
    score
        The pair's RC score, or its `magnitude`: the root of ligand x receptor, in CPM.
    color
        Columns of `obs`, such as ``"regions"`` or ``"niches"``; the names of single programmes or niches; or
        ``"programs"`` for every programme.
    groups
        The categories to colour. The others get `na_color`.
    library
        The slides. By default all are drawn side by side, on one colour scale.
    image, img_alpha
        Whether to draw the images in ``uns["spatial"]`` or in the SpatialData, and how opaque.
    crop_coord
        Draw only the spots within (left, top, right, bottom), in their coordinates or a SpatialData image's pixels.
    shape, size, alpha
        The spots' shape, their size relative to the true one, and how opaque they are.
    cmap, vmin, vmax, vcenter
        The colour map of numbers, with its ends and its middle. By default a programme's is centred on 0.
    palette
        The categories' colours: a list, a dict, or a colour map's name.
    na_color
        The colour of missing values.
    colorbar, legend_loc, frameon
        Whether to draw the key of numbers, that of categories (None for no), and a frame.
    title
        Each panel's title.
    ncols, figsize
        The number of panels in a row, and the figure's size in inches.
    key
        The decomposition, if there are several; with `pair`, it may be the key of the spatial crosstalk.
    library_key
        The `obs` column of slides. By default, the fit's.
    {mod}
    ax
        The axes to draw on, one for each panel. By default, those of a new figure.

    Returns
    -------
    The axes, or a list of them for several panels.

    Examples
    --------
    >>> import unbulk as ub
    >>> spots, cells = ub.datasets.simulated_sections()
    >>> ub.tl.prism(spots, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.regions(spots)
    >>> axes = ub.pl.spatial(spots, ["Cancer", "Fibroblast"], color="regions", shape="square")
    """
    require_choice(shape, tuple(SHAPES), "shape")
    if legend_loc not in ("right margin", "none", None):
        raise ValueError(f"`legend_loc` must be 'right margin' or None, not {legend_loc!r}.")
    shown = panels(data, part, gene=gene, pair=pair, direction=direction, score=score, color=color, key=key, mod=mod)
    titles = [panel.title for panel in shown] if title is None else [title] if isinstance(title, str) else title
    given = None if ax is None else list(np.array(ax, object).flat)
    if not len(shown) == len(titles) == len(given or shown):
        raise ValueError(f"There are {len(shown)} panels. `title` and `ax`, if given, need an entry for each.")
    if len(shown) > _MOST_PANELS or ncols < 1:
        raise ValueError(f"A figure takes up to {_MOST_PANELS} panels, and `ncols` must be at least 1.")
    no_values = pd.DataFrame(index=shown[0].values.index)
    spots = on_tissue(data, no_values, library_key or _fitted_slides(data, mod), mod, images=image)
    slides = list(spots.uns[COORDINATES]) if library is None else as_names(library)
    for name in slides:
        require_known(name, list(spots.uns[COORDINATES]), "slide")
    layout = lay_out(spots, slides, crop_coord, image=image)
    keys = [_category_colors(data, panel, palette, groups, mod) for panel in shown]

    axes = given or _new_axes(layout, keys, ncols, figsize)
    for one, panel, colors, text in zip(axes, shown, keys, titles, strict=True):
        marks, values = layout.draw(one, shape, size, img_alpha), panel.values.iloc[layout.rows]
        one.set(title=literal(text), xticks=[], yticks=[], frame_on=frameon)
        if colors is not None:
            marks.set_facecolor([colors.get(label, na_color) for label in values])
            if legend_loc == "right margin":
                legend(one, colors)
        else:
            colormap = plt.get_cmap(cmap or (DIVERGING if panel.is_signed else SEQUENTIAL)).with_extremes(bad=na_color)
            numbers = values.to_numpy(float, na_value=np.nan)
            marks.set(array=numbers, cmap=colormap, norm=_norm(numbers, panel, vmin, vmax, vcenter))
            if colorbar and values.notna().any():
                one.figure.colorbar(marks, cax=one.inset_axes((1.02, 0.15, 0.03, 0.7)))
        if alpha is not None:
            marks.set_alpha(alpha)
    return axes if len(axes) > 1 else axes[0]


def _fitted_slides(data: Data, mod: str | None) -> str | None:
    """Return the column of slides that a fit of this object used."""
    adata = modality(data, mod)
    columns = (adata.uns[key]["params"].get("library_key") for key in result_keys(adata, "decomposition"))
    return next(filter(None, columns), None)


def _category_colors(
    data: Data,
    panel: Panel,
    palette: str | Sequence[str] | Mapping[str, str] | None,
    groups: str | Sequence[str] | None,
    mod: str | None,
) -> dict[str, str] | None:
    """Return the colour of each category that is shown, or None for numbers."""
    if not isinstance(panel.values.dtype, pd.CategoricalDtype):
        return None
    colors = group_colors(data, panel.column, mod, malignant="core")
    if isinstance(palette, Mapping):
        chosen = {str(label): color for label, color in palette.items()}
        colors = {label: chosen.get(label, color) for label, color in colors.items()}
    elif isinstance(palette, str):
        colormap = plt.get_cmap(palette)
        places = np.arange(len(colors)) % colormap.N if colormap.N <= 20 else np.linspace(0, 1, len(colors))
        colors = dict(zip(colors, map(to_hex, colormap(places)), strict=True))
    elif palette is not None:
        colors = {label: palette[index % len(palette)] for index, label in enumerate(colors)}
    if groups is None:
        return colors
    for group in as_names(groups):
        require_known(group, colors, f"category of {panel.column!r}")
    return {label: color for label, color in colors.items() if label in as_names(groups)}


def _norm(values: np.ndarray, panel: Panel, vmin: float | None, vmax: float | None, vcenter: float | None) -> Normalize:
    if vcenter is not None:
        return TwoSlopeNorm(vcenter, vmin, vmax)
    if panel.is_signed and np.isfinite(values).any():
        reach = np.nanquantile(np.abs(values), _SIGNED_QUANTILE)
        return Normalize(-reach if vmin is None else vmin, reach if vmax is None else vmax)
    return Normalize(vmin, vmax)


def _new_axes(
    layout: Layout, keys: list[dict[str, str] | None], ncols: int, figsize: tuple[float, float] | None
) -> list[Axes]:
    """Make a figure whose panels have the tissue's proportions, and room for their keys."""
    ncols, nrows = min(ncols, len(keys)), -(-len(keys) // ncols)
    width, height = np.subtract(*layout.corners[::-1])
    tissue_width = float(np.clip(4.2 * width / height, 3.5, 6.5)) * (1 if len(keys) == 1 else 0.75)
    key_width = max((0.8 + 0.07 * max(map(len, key or ()), default=3)) * (1 + len(key or ()) // 17) for key in keys)
    panel = tissue_width + key_width, float(np.clip(tissue_width * height / width, 2.0, 5.5)) + 0.6
    figure = plt.figure(figsize=figsize or (ncols * panel[0], nrows * panel[1]), layout="constrained")
    return [figure.add_subplot(nrows, ncols, 1 + index) for index in range(len(keys))]
