"""Divide spots into tumour core, edge and stroma."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import preview, require_known, working_copy
from unbulk._core.log import warn
from unbulk._core.results import require_writable, write_result
from unbulk._spatial.adapter.regions import distance_scale, find_tumour
from unbulk._spatial.adapter.tissue import fitted_tissue
from unbulk._spatial.regions import REGIONS, find_regions

if TYPE_CHECKING:
    from collections.abc import Mapping

    from unbulk._core.inputs import Data


@shared_parameters
def regions(
    data: Data,
    *,
    key: str | None = None,
    part: str | None = None,
    threshold: float | None = None,
    width: int = 1,
    min_size: int = 3,
    microns_per_unit: float | Mapping[str, float] | None = None,
    library_key: str | None = None,
    mod: str | None = None,
    key_added: str = "regions",
    copy: bool = False,
) -> Data | None:
    """Label each spot as tumour core, edge or stroma by its malignant fraction, and measure its distance to the edge.

    Parameters
    ----------
    data
        Spots after :func:`unbulk.tl.prism`, with coordinates or squidpy's neighbour graph.
    {key: fit}
    part
        The part whose fraction marks the tumour. By default, the malignant one.
    threshold
        The fraction of a spot's own RNA from which it is tumour. By default the tumour also takes in the stroma among
        its nests, as a pathologist's outline does: the fraction is averaged over like spots, and each slide has a
        threshold.
    width
        How many rings of spots, on each side of the boundary, are edge.
    min_size
        Patches of fewer spots than this join what surrounds them.
    microns_per_unit
        The micrometres in one unit of the coordinates, for all slides or by slide. By default they come from Space
        Ranger's scale factors, or from the grid: 100 between the spots of a hexagonal one, and 200 on an ST array.
    library_key
        The `obs` column of slides. By default, the fit's. No edge or distance crosses slides.
    {mod}
    {key_added}
    {copy}

    Returns
    -------
    None, or the copy. With the default key, it writes:

    ``obs["regions"]``
        `core`, `edge` or `stroma`; missing for a spot that has no fractions.
    ``obs["regions_distance"]``
        The distance to the boundary in micrometres, negative inside the tumour. NaN on a slide that is all tumour or
        all stroma.
    ``uns["regions"]``
        Each slide's threshold and scale in `slides`, and the distances' `unit`. Where the scale is unknown, that is the
        coordinates' own, or spot spacings if the slides' differ, or links if there is only a graph.

    Examples
    --------
    >>> import unbulk as ub
    >>> spots, cells = ub.datasets.simulated_sections(n_sections=1)
    >>> ub.tl.prism(spots, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.regions(spots)
    >>> list(spots.obs["regions"].cat.categories)
    ['core', 'edge', 'stroma']
    """
    if threshold is not None and not 0 < threshold < 1:
        raise ValueError(f"`threshold` is a fraction, and must lie between 0 and 1, not {threshold}.")
    if width < 1:
        raise ValueError(f"`width` counts rings of spots, and must be at least 1, not {width}.")
    data = working_copy(data, copy=copy)
    decomposition = read_decomposition(data, key, mod=mod)
    require_writable(decomposition.adata, key_added, "regions")
    part = decomposition.part_or_malignant(part)
    require_known(part, decomposition.parts, "part")
    tissue, graph = fitted_tissue(data, decomposition, library_key, mod)
    scales, unit = distance_scale(decomposition.adata, tissue, microns_per_unit)
    share = decomposition.fractions[part].to_numpy()
    if threshold is None:
        tumour, thresholds = find_tumour(decomposition, part, tissue.slides, graph)
    else:
        tumour, thresholds = share >= threshold, np.full(len(scales), threshold)
    codes, distance = find_regions(
        tumour, np.isfinite(share), graph, tissue.coordinates, tissue.slides, width=width, min_size=min_size
    )
    if len(edgeless := np.delete(tissue.labels, tissue.slides[codes == REGIONS.index("edge")])):
        where = f" on slides {preview(edgeless)}" if tissue.library_key else ""
        warn(f"No edge{where}: the fraction of {part!r} is above the threshold everywhere, or nowhere.")
    slides = pd.DataFrame({"slide": tissue.labels, "threshold": thresholds, "scale": scales})
    params = {"key": decomposition.key, "part": part, "threshold": threshold, "width": width, "min_size": min_size}
    write_result(
        decomposition.adata,
        key_added,
        "regions",
        {"params": params | {"library_key": tissue.library_key}, "unit": unit, "slides": slides},
        obs={"": pd.Categorical.from_codes(codes, list(REGIONS)), "distance": distance * scales[tissue.slides]},
    )
    return data if copy else None
