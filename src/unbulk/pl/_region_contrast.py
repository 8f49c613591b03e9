"""One pair's signal in two regions, patient by patient."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import pandas as pd

from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import require_choice, require_known
from unbulk._crosstalk.pairs import PAIR
from unbulk.get._spatial_crosstalk import region_contrasts
from unbulk.pl._spatial import MOST_NAMED
from unbulk.pl._style import NEUTRAL_COLOR, axes, group_colors, legend, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from unbulk._core.inputs import Data


@shared_parameters
def region_contrast(
    data: Data,
    pair: tuple[str, str],
    direction: tuple[str, str],
    *,
    group: str = "edge",
    reference: str = "core",
    score: Literal["rc", "magnitude"] = "magnitude",
    groupby: str = "regions",
    patient_key: str = "patient",
    key: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a pair's signal in two regions as joined dots, with a line for each patient.

    Parameters
    ----------
    data
        Spots after :func:`unbulk.tl.spatial_crosstalk`.
    pair, direction
        The ligand and receptor, and the sender and receiver.
    group, reference, groupby, patient_key
        The regions and patients, as in :func:`unbulk.get.region_contrasts`.
    score
        The RC score, or the `magnitude`: the root of ligand x receptor, each in CPM of its part.
    {key}
    {mod}
    {ax}

    Examples
    --------
    >>> import unbulk as ub
    >>> spots, cells = ub.datasets.simulated_sections()
    >>> ub.tl.prism(spots, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.spatial_crosstalk(spots)
    >>> ub.tl.regions(spots)
    >>> ax = ub.pl.region_contrast(spots, ("HGF", "MET"), ("Fibroblast", "Cancer"))
    """
    require_choice(score, ("rc", "magnitude"), "score")
    pairs = pd.DataFrame([pair], columns=PAIR)
    table = region_contrasts(
        data, group, reference, groupby=groupby, patient_key=patient_key, pairs=pairs, by_patient=True, key=key, mod=mod
    )
    for part in direction:
        require_known(part, table["source"].unique(), "part")
    table = table[(table[["source", "target"]] == list(direction)).all(axis=1)].set_index("patient")

    ax = axes(ax, 4.0)
    named = group_colors(data, patient_key, mod, labels=table.index) if len(table) <= MOST_NAMED else {}
    for patient, values in table[[f"{score}_reference", score]].iterrows():
        ax.plot([0, 1], values, "o-", color=named.get(str(patient), NEUTRAL_COLOR), linewidth=1)
    ax.set_xticks([0, 1], [literal(reference), literal(group)])
    title = literal(f"{pair[0]} → {pair[1]}\n{direction[0]} → {direction[1]}")
    ax.set(xlim=(-0.3, 1.3), ylim=(0, None), ylabel="RC" if score == "rc" else "Magnitude (CPM)", title=title)
    if named:
        legend(ax, named, patient_key)
    return ax
