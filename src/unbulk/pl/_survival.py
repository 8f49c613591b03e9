"""Kaplan-Meier curves with numbers at risk, or a forest of hazard ratios."""

from __future__ import annotations

import warnings
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.ticker import MaxNLocator
from scipy import stats

from unbulk import get
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, require_known
from unbulk._core.results import read_result
from unbulk._stats.signals import BULK
from unbulk.pl._forest import hazard_forest
from unbulk.pl._style import MALIGNANT_COLOR, axes, group_colors, literal

if TYPE_CHECKING:
    from collections.abc import Mapping

    import pandas as pd
    from matplotlib.axes import Axes

    from unbulk._core.inputs import Data

_LETTERS_PER_INCH, _FEWEST_LETTERS = 17, 21
_ROW_POINTS = 11
_TABLE_TOP_POINTS = 38


@shared_parameters
def survival(
    data: Data,
    feature: str | None = None,
    *,
    part: str | None = None,
    n_top: int = 20,
    fdr: float = 0.05,
    key: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a forest of hazard ratios, or one feature's Kaplan-Meier curves from the bulk beside those from a part.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.survival`.
    feature
        A gene, set, fraction or column that was tested, for its curves and numbers at risk. Without one, the forest.
    part
        The part beside the bulk, or ``"bulk"`` for that alone. By default the part in which the feature is most
        reliable. A forest shows this part alone, and by default all.
    n_top
        How many of the tests with the smallest Cox p-values the forest shows.
    fdr
        The forest's points below this FDR are filled.
    {key}
    {mod}
    {ax}

    Returns
    -------
    The axes. With two panels, those are its `child_axes`. Bands are pointwise intervals, and ticks mark censoring.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity")
    >>> ub.tl.survival(bulk, "os_time", "os_event", features="CA9")
    >>> ax = ub.pl.survival(bulk)
    >>> ax = ub.pl.survival(bulk, "CA9", part="cancer")
    """
    _, entry = read_result(modality(data, mod), key, "survival")
    params, results = entry["params"], get.survival(data, key=key, mod=mod)
    if feature is None:
        return hazard_forest(get.survival(data, part=part, key=key, mod=mod), params, n_top, fdr, ax)
    patients = get.survival_data(data, feature, key=key, mod=mod)
    results = results[results["feature"] == patients["feature"].iloc[0]].set_index("cell_type", drop=False)
    shown = _panels(results[results["cell_type"].isin(patients["cell_type"])], part)
    groups = [str(group) for group in patients["group"].astype("category").cat.categories]
    colors = group_colors(data, feature, mod, labels=groups)
    colors |= {"high": MALIGNANT_COLOR} if groups == ["low", "high"] else {}

    ax = axes(ax, 0.4 + 4.2 * len(shown), 3.7 + 0.16 * len(groups))
    panels = [ax]
    if len(shown) == 2:
        ax.set_axis_off()
        panels = [axes(ax.inset_axes((left, 0, 0.41, 1))) for left in (0, 0.59)]
    for panel, name in zip(panels, shown, strict=True):
        own = patients[patients["cell_type"] == name]
        by_group = {str(group): rows for group, rows in own.groupby("group", observed=True)}
        for group, rows in by_group.items():
            _curve(panel, rows, colors[group], group, float(params["level"]), band=len(by_group) <= 2)
        panel.set(xlim=(0, 1.02 * patients["time"].max()), ylim=(0, 1.03), ylabel="Proportion without an event")
        panel.set_xlabel(literal(params["time_key"]))
        lines = _title(results.loc[name], len(own), params)
        letters = max(int(_LETTERS_PER_INCH * panel.bbox.width / panel.figure.dpi), _FEWEST_LETTERS)
        panel.set_title("\n".join(fill(line, letters) for line in lines), fontsize="medium")
        _numbers_at_risk(panel, by_group, colors)
    return ax


def _panels(results: pd.DataFrame, part: str | None) -> list[str]:
    if part is None:
        tested = results[(results["cell_type"] != BULK) & results["logrank_pvalue"].notna()]
        part = str(tested["reliability"].idxmax()) if len(tested) else BULK
    require_known(str(part), results["cell_type"].tolist(), "part")
    return list(dict.fromkeys([BULK, str(part)]))


def _curve(ax: Axes, rows: pd.DataFrame, color: str, label: str, level: float, *, band: bool) -> None:
    times, censored = rows["time"].to_numpy(), rows["event"].to_numpy() == 0
    estimate = stats.ecdf(stats.CensoredData.right_censored(times, censored)).sf
    steps = np.append(0, estimate.quantiles)
    ax.step(steps, np.append(1, estimate.probabilities), where="post", color=color, label=literal(label))
    ax.scatter(times[censored], estimate.evaluate(times[censored]), marker="|", s=22, linewidth=0.7, color=color)
    if band:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # there is no interval where the curve is at 0 or 1
            interval = estimate.confidence_interval(level, method="log-log")
        low, high = (np.append(1, bound.probabilities) for bound in (interval.low, interval.high))
        ax.fill_between(steps, low, high, step="post", color=color, alpha=0.12, linewidth=0)


def _title(result: pd.Series, n_shown: int, params: Mapping[str, Any]) -> list[str]:
    heading = {
        "fractions": "Fraction of {name}",
        "states": "Fraction of {name}",
        "obs": "{name}",
        "crosstalk": "{name}",
    }.get(params["kind"], "{name} in {part}")
    lines = [literal(heading.format(name=result.get("symbol", result["feature"]), part=result["cell_type"]))]
    if np.isnan(result["logrank_pvalue"]):
        lines.append(f"not tested: {result['status']}")
    elif n_shown != result["n"]:
        lines.append(f"{n_shown} of the {result['n']} patients tested")
    else:
        lines.append(f"log-rank p = {result['logrank_pvalue']:.2g}, Cox p = {result['pvalue']:.2g}")
        if np.isfinite(result["hazard_ratio"]):
            interval = f"{params['level']:.0%}: {result['lower']:.2g} to {result['upper']:.2g}"
            lines.append(f"hazard ratio {result['hazard_ratio']:.2f} ({interval})")
            if result.get("ph_pvalue", 1) < 0.01:
                lines.append(f"the hazards are not proportional (p = {result['ph_pvalue']:.2g})")
    return lines


def _numbers_at_risk(ax: Axes, by_group: dict[str, pd.DataFrame], colors: dict[str, str]) -> None:
    """Write each group's patients at risk under the ticks. The rows' coloured names are the legend."""
    ticks = [tick for tick in MaxNLocator(5).tick_values(*ax.get_xlim()) if 0 <= tick <= ax.get_xlim()[1]]
    ax.set_xticks(ticks)

    def write(text: str, time: float, row: int, color: str, *, is_name: bool = False) -> None:
        ax.annotate(
            text,
            (time, 0),
            xycoords=("data", "axes fraction"),
            xytext=(-14 * is_name, -_TABLE_TOP_POINTS - row * _ROW_POINTS),
            textcoords="offset points",
            ha="right" if is_name else "center",
            va="center",
            color=color,
            fontsize="small",
            annotation_clip=False,
        )

    write("At risk", 0, 0, "black", is_name=True)
    for row, (group, rows) in enumerate(by_group.items(), start=1):
        write(literal(group), 0, row, colors[group], is_name=True)
        for tick in ticks:
            write(str((rows["time"] >= tick).sum()), tick, row, colors[group])
