"""The genes that TUMERIC finds specific to cancer or to stroma."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from unbulk._core.arguments import require_n_top
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import require_choice
from unbulk._crosstalk.pairs import describe_pairs, resolve_pairs
from unbulk._io.genes import gene_symbols, locate_genes
from unbulk.get._mean_profiles import log_scale
from unbulk.get._specificity import leading, type_contrasts
from unbulk.get._tumeric import read_tumeric
from unbulk.pl._genes import find_genes, unit_label
from unbulk.pl._labels import label_points
from unbulk.pl._style import NEUTRAL_COLOR, axes, literal, part_colors

if TYPE_CHECKING:
    from collections.abc import Sequence

    from matplotlib.axes import Axes

    from unbulk._core.decomposition import Decomposition
    from unbulk._core.inputs import Data

_N_TOP = {"scatter": 8, "copy_number": 100, "ligands": 10, "receptors": 10, "protein": 8}
_FLOOR = 0.1
_EXPRESSED = 10  # a part must have a gene at this level, in the unit of the means, for its ratio to be drawn


@shared_parameters
def specific_genes(
    data: Data,
    *,
    genes: str | Sequence[str] | None = None,
    n_top: int | None = None,
    kind: Literal["scatter", "copy_number", "ligands", "receptors", "protein"] = "scatter",
    protein: str = "protein",
    key: str | None = None,
    group: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw every gene's cancer mean against its stroma mean, and label the most specific ones.

    Means under 0.1 are spread at random across a shaded band.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.tumeric`.
    genes
        The genes to label, in place of the most specific.
    n_top
        How many of each part's most specific genes to take: 8 to label by default, 10 ligands or receptors, and 100 to
        check.
    kind
        The paper's other panels. ``"copy_number"``: how each part's genes correlate with their copy number (Figure 3a).
        ``"protein"``: cancer over stroma by RNA and by protein (Figure 3e). ``"ligands"`` or ``"receptors"``: the most
        specific ones, with a dot for each group and a bar for their median (Figures 4a and 4b).
    protein
        For ``kind="protein"``, the modality that has a fit under the same key.
    {key: fit}
    group
        One of the fit's groups; the whole cohort by default.
    {mod}
    {ax}

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, _ = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity")
    >>> ax = ub.pl.specific_genes(bulk)
    """
    require_choice(kind, _N_TOP, "kind")
    require_n_top(n_top)
    fit, n_top = read_tumeric(data, key, mod), n_top or _N_TOP[kind]
    if kind in ("ligands", "receptors"):
        return _draw_signals(fit, kind.removesuffix("s"), genes, n_top, group, ax)
    top = leading(table := type_contrasts(fit, group), n_top)
    if kind == "protein":
        return _draw_protein(fit, read_tumeric(data, fit.key, protein), genes or list(top["gene"]), group, ax)
    colors, means = part_colors(fit), fit.gene_table("mean", group)
    if kind == "copy_number":
        if "copy_number_r" not in top:
            raise ValueError("This fit had no copy number. Run `tl.tumeric` again with `cna=`.")
        ax = axes(ax, width=3.5)
        for position, part in enumerate(fit.parts):
            r = top.loc[top["cell_type"] == part, "copy_number_r"].dropna()
            ax.scatter(position + np.linspace(-0.25, 0.25, len(r)), r, 10, colors[part], alpha=0.7, linewidths=0)
            ax.hlines(r.mean(), position - 0.35, position + 0.35, color="black")
        ax.axhline(0, color=NEUTRAL_COLOR, linewidth=0.8)
        ax.set_xticks([0, 1], [f"{part}-specific" for part in fit.parts])
        ax.set_ylabel("Correlation with copy number")
        return ax
    if genes is not None:
        positions = find_genes(fit, genes)
        top = table.iloc[list(positions.values())].assign(symbol=list(positions)).dropna(subset="log2fc")
    ax = axes(ax, width=5, height=4.8)
    low, high = means[fit.parts].min(axis=None), means[fit.parts].max(axis=None)
    if fit.signed:
        limits = (low - 0.1 * (high - low), high + 0.1 * (high - low))
    else:
        limits = (_FLOOR / 10, 4 * max(high, 1))
        means = _spread_low(ax, means[fit.parts], limits[1])
    ax.scatter(means["stroma"], means["cancer"], 3, NEUTRAL_COLOR, alpha=0.3, linewidths=0, rasterized=True)
    ax.plot(limits, limits, color="black", linewidth=0.6)
    x, y = means["stroma"].to_numpy()[top.index], means["cancer"].to_numpy()[top.index]
    ax.scatter(x, y, 16, [colors[part] for part in top["cell_type"]], zorder=3)
    ax.set(xlim=limits, ylim=limits, xlabel=f"Stroma ({unit_label(fit)})", ylabel=f"Cancer ({unit_label(fit)})")
    ax.set_title(literal("" if group is None else group))
    label_points(ax, top["symbol"], x, y)
    return ax


def _spread_low(ax: Axes, means: pd.DataFrame, high: float) -> pd.DataFrame:
    """Make the axes logarithmic, with a shaded band across which the means at or near zero are spread."""
    ax.set(xscale="log", yscale="log")
    ticks = 10.0 ** np.arange(0, np.log10(high))
    for axis, shade in ((ax.xaxis, ax.axvspan), (ax.yaxis, ax.axhspan)):
        shade(_FLOOR / 10, _FLOOR, color="0.94", linewidth=0, zorder=0)
        axis.set_ticks([_FLOOR / 10**0.5, *ticks], [f"<{_FLOOR:g}", *(f"$10^{{{np.log10(t):.0f}}}$" for t in ticks)])
        axis.minorticks_off()
    return means.mask(means < _FLOOR, _FLOOR * 10 ** np.random.default_rng(0).uniform(-0.9, -0.1, means.shape))


def _log_ratios(fit: Decomposition, group: str | None) -> np.ndarray:
    return log_scale(fit, fit.gene_table("mean", group)[fit.parts].to_numpy()) @ [1, -1]


def _is_expressed(fit: Decomposition, group: str | None) -> np.ndarray:
    return fit.signed | (fit.gene_table("mean", group)[fit.parts].max(axis=1) >= _EXPRESSED).to_numpy()


def _draw_signals(
    fit: Decomposition, side: str, genes: str | Sequence[str] | None, n_top: int, group: str | None, ax: Axes | None
) -> Axes:
    labels: Sequence[str | None] = fit.groups if group is None and fit.groups else [group]
    ratios = pd.DataFrame({label: _log_ratios(fit, label) for label in labels})
    medians = ratios.median(axis=1)
    if genes is None:
        pairs = resolve_pairs(None, fit.adata.var, report=False)
        is_signal = describe_pairs(pairs.table, pairs.resource)["signalling"] != "intracellular"
        rows = np.unique(pairs.genes[(pairs.ligands if side == "ligand" else pairs.receptors)[is_signal]])
        ranked = medians[rows[_is_expressed(fit, group)[rows]]].dropna().sort_values()
        ranked = pd.concat([ranked[ranked < 0].head(n_top), ranked[ranked > 0].tail(n_top)])
    else:
        ranked = medians[list(find_genes(fit, genes).values())].sort_values()
    ax, colors, y = axes(ax, width=4.8, height=1.3 + 0.2 * len(ranked)), part_colors(fit), np.arange(len(ranked))
    ax.barh(y, ranked, 0.7, color=[colors["cancer" if value > 0 else "stroma"] for value in ranked])
    if ratios.shape[1] > 1:
        ax.scatter(ratios.loc[ranked.index].to_numpy().ravel(), y.repeat(ratios.shape[1]), 7, "black", linewidths=0)
    ax.axvline(0, color="black", linewidth=0.7)
    ax.set_yticks(y, map(literal, gene_symbols(fit.adata.var)[ranked.index]), fontsize="small")
    ax.set(xlabel="log2 of cancer over stroma", title=literal(f"{side.capitalize()}s{f', {group}' if group else ''}"))
    return ax


def _draw_protein(
    rna: Decomposition, protein: Decomposition, genes: str | Sequence[str], group: str | None, ax: Axes | None
) -> Axes:
    symbols = gene_symbols(rna.adata.var)
    rows = locate_genes(protein.adata.var, symbols)
    x, y = _log_ratios(rna, group), np.where(rows >= 0, _log_ratios(protein, group)[rows], np.nan)
    both = ~np.isnan(x + y) & _is_expressed(rna, group)
    if both.sum() < 3:
        raise ValueError("The two modalities share too few fitted genes.")
    ax, colors = axes(ax, width=5, height=4.8), part_colors(rna)
    ax.scatter(x[both], y[both], 4, NEUTRAL_COLOR, alpha=0.4, linewidths=0, rasterized=True)
    named = np.array([row for row in find_genes(rna, genes).values() if not np.isnan(x[row] + y[row])], int)
    for part, own in (("cancer", named[x[named] > 0]), ("stroma", named[x[named] <= 0])):
        ax.scatter(x[own], y[own], 16, colors[part], zorder=3)
    ax.axhline(0, color="black", linewidth=0.6)
    ax.axvline(0, color="black", linewidth=0.6)
    title = f"r = {np.corrcoef(x[both], y[both])[0, 1]:.2f}, {both.sum():,} genes"
    ax.set(xlabel="RNA: log2 of cancer over stroma", ylabel="Protein: log2 of cancer over stroma", title=title)
    label_points(ax, symbols[named], x[named], y[named])
    return ax
