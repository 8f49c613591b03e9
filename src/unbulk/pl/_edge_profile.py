"""Results against the distance to the tumour's edge."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import pandas as pd

from unbulk._core.arguments import require_probability
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, obs_column, obs_holders
from unbulk._core.results import read_result, slot_name
from unbulk._spatial.adapter.tissue import read_slides
from unbulk._stats.ttest import critical_value
from unbulk.pl._spatial import MOST_NAMED
from unbulk.pl._spot_values import panels
from unbulk.pl._style import MALIGNANT_COLOR, NEUTRAL_COLOR, axes, group_colors, legend, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from unbulk._core.inputs import Data

_LEAST_FOR_BAND = 3


@shared_parameters
def edge_profile(
    data: Data,
    part: str | None = None,
    *,
    gene: str | None = None,
    pair: tuple[str, str] | None = None,
    direction: tuple[str, str] | None = None,
    score: Literal["rc", "magnitude"] = "magnitude",
    color: str | None = None,
    groupby: str | None = None,
    confidence: float = 0.95,
    n_bins: int = 15,
    key: str | None = None,
    regions_key: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a fraction, a gene's expression, a pair's score or a programme against the distance to the tumour's edge.

    Each patient has a thin line through its mean in each bin. The thick line is the mean of those, where over half of
    them have spots. The band is its confidence interval over the patients, where there are three or more.

    Parameters
    ----------
    data
        Spots after :func:`unbulk.tl.regions`.
    part, gene, pair, direction, score, color
        The one value to draw, as in :func:`spatial`.
    groupby
        The `obs` column whose groups get a line each. By default `patient`, or without that column the slides.
    {confidence}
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
    >>> ub.tl.regions(spots, microns_per_unit=1)
    >>> ax = ub.pl.edge_profile(spots, pair=("HGF", "MET"))
    """
    require_probability(confidence)
    regions_key, regions = read_result(modality(data, mod), regions_key, "regions")
    distance = obs_column(data, slot_name(regions_key, "distance"), mod=mod)
    if distance.isna().all():
        raise ValueError("No slide has an edge. Run `tl.regions` with another `threshold`.")
    panel, *more = panels(
        data, part, gene=gene, pair=pair, direction=direction, score=score, color=color, key=key, mod=mod
    )
    if more or panel.values.dtype.kind not in "fi":
        raise ValueError("A profile shows one number of each spot. Name one part, gene, pair, programme or niche.")
    if groupby is None:
        has_patients = "patient" in obs_holders(data, mod) and obs_column(data, "patient", mod=mod).notna().all()
        groupby = "patient" if has_patients else regions["params"].get("library_key")
    groupby, groups = read_slides(data, groupby, mod)
    # Bins of equal numbers of spots, since most spots lie near the edge and a few far from it.
    bins = pd.qcut(distance, n_bins, labels=False, duplicates="drop")
    means = panel.values.groupby([bins, groups], observed=True).mean().unstack()
    centres, counts = distance.groupby(bins).mean()[means.index], means.count(axis=1)

    ax = axes(ax)
    named = group_colors(data, groupby, mod, labels=means.columns) if 1 < means.shape[1] <= MOST_NAMED else {}
    for name, line in means.items():
        ax.plot(centres, line, color=named.get(str(name), NEUTRAL_COLOR), linewidth=1, alpha=0.8)
    # Where few patients reach, their mean would follow which patients these are, and not the distance.
    mean = means.mean(axis=1).where(counts > means.shape[1] / 2)
    margin = means.sem(axis=1) * critical_value(confidence, counts.where(counts >= _LEAST_FOR_BAND).to_numpy() - 1)
    ax.fill_between(centres, mean - margin, mean + margin, color="black", alpha=0.15, linewidth=0)
    ax.plot(centres, mean, color="black", linewidth=2.5)
    ax.axvline(0, color=MALIGNANT_COLOR, linestyle=":", linewidth=1)
    unit = regions["unit"] or "the coordinates' unit"
    ax.set(xlabel=f"Distance to the edge ({unit}; negative in the tumour)", ylabel=literal(panel.title))
    if named:
        legend(ax, named, groupby)
    return ax
