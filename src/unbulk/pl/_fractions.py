"""Plot each sample's fractions: stacked bars, or boxes by group."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.patches import StepPatch
from matplotlib.ticker import PercentFormatter

from unbulk import get
from unbulk._core.arguments import as_names
from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import obs_groups, require_choice, require_known
from unbulk.pl._marks import label_columns
from unbulk.pl._style import LEGEND_ROWS, NEUTRAL_COLOR, axes, group_colors, legend, literal, part_colors, shades

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from matplotlib.axes import Axes

    from unbulk._core.decomposition import Decomposition
    from unbulk._core.inputs import Data

SHARE_LABELS = {"rna": "Fraction of RNA", "cells": "Fraction of cells"}
_MISSING = "(missing)"
_MOST_NAMED_SAMPLES = 40
_MOST_RANKED = 100  # more bars than this, ranked by one part, leave the others as speckle
_MOST_STACKED, _MOST_SHADES = 12, 3
_MOST_LINEAR = 6  # among more parts, the boxes of the rare ones would be lines
_ROOT_TICKS = (0, 0.01, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1)
_POOLED_COLOR = "#D9D9D9"
_MOST_DOTS = 100  # with a larger group, the boxes are drawn without their samples


@shared_parameters
def fractions(
    data: Data,
    *,
    groupby: str | None = None,
    kind: Literal["bars", "boxes"] | None = None,
    parts: str | Sequence[str] | None = None,
    level: Literal["type", "state"] = "type",
    patient_key: str | None = None,
    of: Literal["rna", "cells"] = "rna",
    sort: bool = True,
    key: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the parts' fractions, as a stacked bar for each sample or as boxes by group.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.prism` or :func:`unbulk.tl.tumeric`.
    groupby
        The `obs` column of groups to set side by side, in the order of its categories.
    kind
        ``"bars"`` or ``"boxes"``. By default, boxes with `groupby` and bars without. The boxes of more than 6 parts
        are on a square-root scale.
    parts
        The parts to show, in this order; all by default. Unless they are named, bars pool the smallest of more than
        12 parts, and the smallest of a part's states if it has more than 3.
    level
        ``"state"`` splits each part into the reference's states, in shades of its colour.
    patient_key
        An `obs` column; a line joins each patient's mean fractions in the groups' boxes.
    of
        Fractions of ``"rna"`` or of ``"cells"``; see :func:`unbulk.get.fractions`.
    sort
        Order the bars by the first part's fraction, which is the cancer's by default. More than 100 samples are ordered
        by likeness in all parts. A sample without a fit is a gap.
    {key: fit}
    {mod}
    {ax}

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ax = ub.pl.fractions(bulk, groupby="phase", kind="bars")
    """
    kind = kind or ("bars" if groupby is None else "boxes")
    require_choice(kind, ("bars", "boxes"), "kind")
    decomposition = read_decomposition(data, key, mod=mod)
    if patient_key is not None and (groupby is None or kind != "boxes"):
        raise ValueError("`patient_key` joins a patient's samples across boxes. Pass `groupby` with it, and no `kind`.")
    named = as_names(parts)
    for part in named:
        require_known(part, decomposition.parts, "part")
    shares = get.fractions(data, key=key, level=level, of=of, mod=mod)
    members = {
        part: [part] if level == "type" else list(decomposition.states.index[decomposition.states == part])
        for part in named or cancer_first(decomposition)
    }
    shares, colors, n_first = _columns(shares, members, part_colors(decomposition), pool=kind == "bars" and not named)
    parts = list(colors)
    groups = {"": shares} if groupby is None else by_group(shares, obs_groups(data, groupby, mod=mod))
    patients = None if patient_key is None else obs_groups(data, patient_key, mod=mod)
    if kind == "bars":
        names_height = 0.07 * max(map(len, shares.index)) * (len(shares) <= _MOST_NAMED_SAMPLES)
        ax = axes(ax, 7.5 + 2.2 * ((len(parts) - 1) // LEGEND_ROWS), 3.8 + min(names_height, 3))
        _bars(ax, groups, colors, n_first if sort else 0)
        legend(ax, {part: colors[part] for part in reversed(parts)})
    else:
        groups.pop(_MISSING, None)  # boxes compare groups, where bars show every sample
        ax = axes(ax, float(np.clip(2.5 + len(parts) * (0.15 + 0.15 * len(groups)), 4.5, 16)), 3.8)
        box_colors = None if groupby is None else colors_of(data, groupby, mod, groups)
        _boxes(ax, groups, parts, colors, box_colors)
        if patients is not None:
            _join_patients(ax, groups, patients)
        if box_colors is not None:
            legend(ax, box_colors, groupby)
    ax.set_ylabel(SHARE_LABELS[of])
    if kind == "boxes" and len(parts) > _MOST_LINEAR:
        top = ax.get_ylim()[1]
        ax.set_yscale("function", functions=(lambda share: np.sqrt(np.fmax(share, 0)), np.square))
        ax.set(yticks=_ROOT_TICKS, ylim=(0, top), ylabel=f"{SHARE_LABELS[of]} (square-root scale)")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def cancer_first(decomposition: Decomposition) -> list[str]:
    """List the parts in the order in which they are stacked."""
    return sorted(decomposition.parts, key=lambda part: part != decomposition.malignant)


def by_group(table: pd.DataFrame, groups: pd.Series) -> dict[str, pd.DataFrame]:
    """Split a table of samples by group, keeping those without one as a group of their own."""
    tables = {str(label): table[(groups == label).to_numpy()] for label in groups.cat.categories}
    return tables | ({_MISSING: table[groups.isna().to_numpy()]} if groups.isna().any() else {})


def colors_of(data: Data, groupby: str | None, mod: str | None, groups: Mapping[str, pd.DataFrame]) -> dict[str, str]:
    """Colour the groups of `by_group`, with grey for the samples in none."""
    colors = group_colors(data, groupby, mod, labels=[label for label in groups if label != _MISSING])
    return {label: colors.get(label, NEUTRAL_COLOR) for label in groups}


def _columns(
    shares: pd.DataFrame, members: Mapping[str, list[str]], palette: Mapping[str, str], *, pool: bool
) -> tuple[pd.DataFrame, dict[str, str], int]:
    """Choose the columns to draw, part by part. Return them, their colours, and how many are the first part's."""
    totals = pd.DataFrame({part: shares[names].sum(axis=1) for part, names in members.items()})
    first, *others = members
    small = _smallest(totals[others], _MOST_STACKED - 1) if pool else []
    columns: dict[str, list[str]] = {}
    colors: dict[str, str] = {}
    for part in (part for part in members if part not in small):
        rest = _smallest(shares[members[part]], _MOST_SHADES) if pool else []
        own = {name: [name] for name in members[part] if name not in rest}
        own |= {f"{part}: {len(rest)} more states": rest} if rest else {}
        columns |= own
        colors |= dict(zip(own, shades(palette[part], len(own)), strict=True))
    if small:
        label = f"{len(small)} smaller types"
        columns[label], colors[label] = [name for part in small for name in members[part]], _POOLED_COLOR
    table = pd.DataFrame({label: shares[names].sum(axis=1, skipna=False) for label, names in columns.items()})
    return table, colors, sum(names[0] in members[first] for names in columns.values())


def _smallest(shares: pd.DataFrame, n_places: int) -> list[str]:
    """List the columns that must share the last place. Squares favour a type that is large in a few samples."""
    ranked = (shares**2).sum().sort_values(ascending=False, kind="stable").index
    return list(ranked[n_places - 1 :]) if len(ranked) > n_places else []


def _alike_together(shares: np.ndarray) -> np.ndarray:
    """Order samples so that neighbours are alike: halve them along their main axis, and join the nearest ends."""
    if len(shares) <= 2:
        return np.arange(len(shares))
    centred = shares - shares.mean(axis=0)
    scores = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
    cut = np.clip((scores < 0).sum(), 1 + len(shares) // 10, len(shares) - 1 - len(shares) // 10)
    left, right = (half[_alike_together(shares[half])] for half in np.split(np.argsort(scores, kind="stable"), [cut]))
    joins = [(one, other) for one in (left, left[::-1]) for other in (right, right[::-1])]
    return np.concatenate(
        min(joins, key=lambda ends: np.abs(shares[ends[0][-3:]].mean(axis=0) - shares[ends[1][:3]].mean(axis=0)).sum())
    )


def _sorted(table: pd.DataFrame, n_first: int, *, by_likeness: bool) -> pd.DataFrame:
    """Put the samples with most of the first `n_first` columns on the left, and those without a fit last."""
    table = table.iloc[np.argsort(-table.to_numpy()[:, :n_first].sum(axis=1), kind="stable")]
    fitted = table.dropna().to_numpy()
    if not by_likeness or not len(fitted):
        return table
    order = _alike_together(fitted.cumsum(axis=1))
    order = order if order @ np.arange(len(order)) >= order[::-1] @ np.arange(len(order)) else order[::-1]
    return table.iloc[np.r_[order, len(order) : len(table)]]


def _bars(ax: Axes, groups: Mapping[str, pd.DataFrame], colors: Mapping[str, str], n_first: int) -> None:
    n_samples = sum(len(table) for table in groups.values())
    is_named, start, centres = n_samples <= _MOST_NAMED_SAMPLES, 0.0, []
    names: dict[float, str] = {}
    gap = max(0.5, n_samples / 80)
    for table in groups.values():
        table = _sorted(table, n_first, by_likeness=n_samples > _MOST_RANKED) if n_first else table
        edges, tops = start + np.arange(len(table) + 1), table.fillna(0).cumsum(axis=1)
        for part in table:  # one patch a part, however many samples there are
            bottom = (tops[part] - table[part].fillna(0)).to_numpy()
            steps = StepPatch(tops[part].to_numpy(), edges, baseline=bottom, color=colors[part], linewidth=0)
            steps.set_antialiased(False)  # bars thinner than a pixel would blend to grey
            ax.add_artist(steps)  # add_patch would visit every step in Python, to find limits that are known
        if is_named:
            ax.vlines(edges, 0, 1, color="white", linewidth=1)
            names |= dict(zip(edges[:-1] + 0.5, table.index, strict=True))
        centres.append(edges.mean())
        start = edges[-1] + gap
    ax.set(xlim=(0, start - gap), ylim=(0, 1), xlabel=None if is_named else f"{n_samples:,} samples")
    ax.set_xticks(list(names), [literal(name) for name in names.values()], rotation=90, fontsize="small")
    if list(groups) != [""]:
        top = ax.secondary_xaxis("top")
        top.set_xticks(centres, [literal(label) for label in groups], rotation=90 if len(groups) > 6 else 0)
        top.tick_params(length=0)
        top.spines["top"].set_visible(False)


def _boxes(
    ax: Axes,
    groups: Mapping[str, pd.DataFrame],
    parts: Sequence[str],
    colors: Mapping[str, str],
    box_colors: Mapping[str, str] | None,
) -> None:
    width, has_dots = 0.8 / len(groups), max(map(len, groups.values())) <= _MOST_DOTS
    for index, (label, table) in enumerate(groups.items()):
        values, positions = table.dropna().to_numpy(), _positions(len(parts), len(groups))[index]
        if not len(values):
            continue
        drawn = ax.boxplot(
            values,
            positions=positions,
            widths=0.85 * width,
            patch_artist=True,
            manage_ticks=False,
            showcaps=False,
            showfliers=not has_dots,
            medianprops={"color": "black"},
            flierprops={"marker": ".", "markersize": 3, "markeredgewidth": 0, "markerfacecolor": NEUTRAL_COLOR},
        )
        for box, part in zip(drawn["boxes"], parts, strict=True):
            box.set(facecolor=colors[part] if box_colors is None else box_colors[label], linewidth=0.6)
        if has_dots:
            jitter = np.random.default_rng(0).uniform(-0.25, 0.25, (len(values), 1)) * width
            ax.scatter(positions + jitter, values, s=4, color="black", alpha=0.45, linewidths=0, zorder=3)
    label_columns(ax, parts)
    ax.set(xlim=(-0.6, len(parts) - 0.4), ylim=(0, None))


def _join_patients(ax: Axes, groups: Mapping[str, pd.DataFrame], patients: pd.Series) -> None:
    means = np.stack([table.groupby(patients, observed=False).mean() for table in groups.values()], axis=2)
    positions = np.broadcast_to(_positions(means.shape[1], len(groups)).T, means.shape)
    paths = np.stack([positions, means], axis=3).reshape(-1, len(groups), 2)
    lines = [path[seen] for path in paths if (seen := np.isfinite(path[:, 1])).sum() > 1]
    alpha = float(np.clip(15 / max(len(means), 1), 0.02, 0.4))
    ax.add_collection(LineCollection(lines, colors="black", linewidths=0.5, alpha=alpha, zorder=1))


def _positions(n_parts: int, n_groups: int) -> np.ndarray:
    """Place the boxes: groups x parts."""
    return np.arange(n_parts) - 0.4 + 0.8 * (np.arange(n_groups)[:, None] + 0.5) / n_groups
