"""Plot gene set enrichment by group."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps

from unbulk import get
from unbulk._core.arguments import as_names, require_n_top, require_probability
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, require_known
from unbulk._core.results import read_result
from unbulk.pl._marks import label_columns
from unbulk.pl._style import DIVERGING, NEUTRAL_COLOR, axes, literal

if TYPE_CHECKING:
    from collections.abc import Sequence

    from matplotlib.axes import Axes

    from unbulk._core.inputs import Data


@shared_parameters
def enrichment(
    data: Data,
    gene_sets: str | Sequence[str] | None = None,
    *,
    n_top: int = 30,
    fdr: float = 0.05,
    key: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each set's normalised enrichment score in each group, with a dot where it is significant.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.enrichment`.
    gene_sets
        The names of the sets to show. By default the `n_top` with the strongest score in any group.
    n_top
        How many sets to show by default.
    fdr
        The largest `padj` that gets a dot.
    {key}
    {mod}
    {ax}

    Returns
    -------
    The axes. Grey marks a set that could not be tested in a group.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity", groupby="subtype")
    >>> markers = {name: bulk.var_names[bulk.var["marker_of"] == name] for name in ("Cancer", "Fibroblast", "T cell")}
    >>> ub.tl.enrichment(bulk, bulk.uns["gene_sets"] | markers)
    >>> ax = ub.pl.enrichment(bulk)
    """
    require_n_top(n_top, "sets")
    require_probability(fdr, "fdr")
    params = read_result(modality(data, mod), key, "enrichment")[1]["params"]
    table = get.enrichment(data, key=key, mod=mod)
    groups = list(table["group"].unique())
    scores, padj = (table.pivot(index="gene_set", columns="group", values=name)[groups] for name in ("nes", "padj"))
    if not scores.notna().to_numpy().any():
        raise ValueError("No gene set could be tested. See `status` in `get.enrichment`.")
    strongest = scores.abs().max(axis=1).dropna().nlargest(n_top).index
    by_score = list(scores.loc[strongest].mean(axis=1).sort_values(ascending=False).index)
    sets = by_score if gene_sets is None else as_names(gene_sets)
    for name in sets:
        require_known(name, scores.index, "gene set")

    width = 2.4 + 0.075 * max(map(len, sets)) + 0.35 * len(groups)
    ax = axes(ax, width, max(3.0, 1.4 + 0.2 * len(sets)))
    limit = scores.abs().max(axis=None)
    colormap = colormaps[DIVERGING].with_extremes(bad=NEUTRAL_COLOR)
    image = ax.imshow(scores.loc[sets], cmap=colormap, vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest")
    rows, columns = np.nonzero(padj.loc[sets].to_numpy() <= fdr)
    ax.scatter(columns, rows, s=16, color="black", edgecolor="white", linewidth=0.6)
    label_columns(ax, groups)
    ax.set_yticks(range(len(sets)), map(literal, sets), fontsize="small")
    ax.set_title(f"Dots: FDR ≤ {fdr:g}", fontsize="medium")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    label = literal(f"Normalised enrichment score\n← {params['reference']}    {params['part']} →")
    ax.figure.colorbar(image, ax=ax, label=label, fraction=0.25, shrink=min(1.0, 15 / len(sets)), aspect=16)
    return ax
