"""Programmes and niches, as heat maps."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, obs_groups
from unbulk._core.subsets import spread_subset
from unbulk._programs.adapter.niches import PROGRAMME, STATE, read_niches
from unbulk.get._programs import programs as get_programs
from unbulk.pl._marks import label_columns
from unbulk.pl._style import DIVERGING, axes, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from unbulk._core.inputs import Data

_MOST_DRAWN = 1000
_MOST_STATES = 8
_LIMIT = 2.5  # standard deviations


@shared_parameters
def programs(
    data: Data,
    *,
    groupby: str | None = None,
    n_genes: int = 4,
    key: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each programme's standardised score in each sample, beside its leading genes.

    Samples are ordered by their highest programme. Of more than 1,000, an even selection is drawn.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.programs` or :func:`unbulk.tl.project`.
    groupby
        An `obs` column whose groups are drawn side by side, such as subtypes, slides or ``"niches"``.
    n_genes
        The number of genes to name, up to 10.
    {key}
    {mod}
    {ax}

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity")
    >>> ub.tl.programs(bulk, "cancer")
    >>> ax = ub.pl.programs(bulk, groupby="subtype")
    """
    found = get_programs(data, key=key, mod=mod)
    groups = pd.Categorical([""] * found.n_obs) if groupby is None else obs_groups(data, groupby, mod=mod).array
    rows = np.flatnonzero(np.isfinite(found.X).any(axis=1) & (groups.codes >= 0))
    if not len(rows):
        raise ValueError("There are no scores to draw: no programme was found, or no sample holds its part.")
    scores = found.to_df().iloc[rows]
    is_cohort = len(rows) > 2  # a biopsy or two are drawn on the source's scale
    values = ((scores - scores.mean()) / scores.std() if is_cohort else scores).to_numpy()
    known = np.nan_to_num(values)
    order = np.lexsort((-known.max(axis=1), known.argmax(axis=1), groups.codes[rows]))
    order = order[spread_subset(len(order), _MOST_DRAWN)]
    ax = axes(ax, 9.5, 1.6 + 0.32 * found.n_vars)
    _heat_map(ax, values[order].T, "score (SD)" if is_cohort else "log2 fold", location="top")
    ax.set_yticks(range(found.n_vars), [literal(name) for name in found.var["name"]])
    for row, genes in enumerate(found.var["top_genes"]):
        text = literal(", ".join(genes.split(", ")[:n_genes]))
        ax.text(1.01, row, text, transform=ax.get_yaxis_transform(), va="center", style="italic", fontsize="small")
    codes, starts, sizes = np.unique(groups.codes[rows][order], return_index=True, return_counts=True)
    ax.vlines(starts[1:] - 0.5, -0.5, found.n_vars - 0.5, color="black", linewidth=0.8)
    labels = [literal(groups.categories[code]) for code in codes]
    is_long = sum(map(len, labels)) > 40
    ax.set_xticks(starts + (sizes - 1) / 2, labels, rotation=30 * is_long, ha="right" if is_long else "center")
    ax.set_xlabel(literal(f"{found.var['cell_type'].iloc[0]} in {len(rows):,} {'spots' if found.obsm else 'samples'}"))
    return ax


@shared_parameters
def niches(data: Data, *, key: str | None = None, mod: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw what each niche is rich in, with its fraction of this object and its stability.

    The colour is the distance from the average sample or spot, and the number a type's mean fraction in percent. To
    draw the niches on the tissue, use :func:`unbulk.pl.spatial`.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.niches` or :func:`unbulk.tl.project`.
    {key}
    {mod}
    {ax}

    Examples
    --------
    >>> import unbulk as ub
    >>> spots, cells = ub.datasets.simulated_sections()
    >>> ub.tl.prism(spots, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.niches(spots)
    >>> ax = ub.pl.niches(spots)
    """
    _, found, shares = read_niches(modality(data, mod), key)
    features, table = found.features, found.table
    values = (found.profiles - features["mean"].to_numpy()) / features["sd"].to_numpy()
    is_score = (features["kind"] == PROGRAMME).to_numpy()
    # Of many states, only those that tell the niches apart are drawn.
    ranks = pd.Series(np.ptp(values, axis=0)).where(features["kind"] == STATE).rank(ascending=False, method="first")
    shown = ~(ranks > _MOST_STATES).to_numpy()
    features, values, means, is_score = features[shown], values[:, shown], found.profiles[:, shown], is_score[shown]
    ax = axes(ax, 4.5 + 0.42 * len(features), 2.2 + 0.45 * len(table))
    _heat_map(ax, values, "SD from the average", location="right")
    for row, column in np.argwhere(np.broadcast_to(~is_score, values.shape)):
        color = "white" if abs(values[row, column]) > 0.65 * _LIMIT else "black"
        ax.text(column, row, f"{100 * means[row, column]:.0f}", ha="center", va="center", color=color)
    starts = np.flatnonzero(features["kind"].ne(features["kind"].shift()))[1:]
    ax.vlines(starts - 0.5, -0.5, len(table) - 0.5, color="black", linewidth=0.8)
    names = features["name"].mask(is_score, features["name"].str.partition(": ")[2])
    label_columns(ax, names)
    rows = zip(table["name"], shares.mean(), table["stability"], strict=True)
    labels = [f"{literal(name)}\n{share:.0%}, stability {stability:.2f}" for name, share, stability in rows]
    ax.set_yticks(range(len(table)), labels, fontsize="small")
    return ax


def _heat_map(ax: Axes, values: np.ndarray, label: str, *, location: str) -> None:
    image = ax.imshow(values, cmap=DIVERGING, vmin=-_LIMIT, vmax=_LIMIT, aspect="auto", interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label=label, location=location, shrink=0.3 if location == "top" else 0.8)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
