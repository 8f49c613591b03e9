"""One gene against purity, with TUMERIC's line."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from unbulk._core.blocks import take_columns
from unbulk._core.decomposition import NORMAL
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import obs_groups
from unbulk._tumeric.adapter import stored_kilobases
from unbulk.get._tumeric import read_tumeric
from unbulk.pl._genes import find_genes, unit_label
from unbulk.pl._marks import dot_size
from unbulk.pl._style import LEGEND_ROWS, NEUTRAL_COLOR, axes, group_colors, legend, literal, part_colors

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from unbulk._core.inputs import Data


@shared_parameters
def purity_fit(
    data: Data,
    gene: str,
    *,
    key: str | None = None,
    group: str | None = None,
    by_group: bool = False,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a gene against purity, with the fitted line and its two ends: pure stroma and pure cancer.

    The line is dashed where it extrapolates. The axes are those of the fit: the cancer cells' fraction of the RNA after
    any correction, and for the paper's model, log2(x + 1).

    Parameters
    ----------
    data
        After :func:`unbulk.tl.tumeric`.
    gene
        The gene, by symbol or id.
    {key: fit}
    group
        One of the fit's groups; the whole cohort by default.
    by_group
        Draw a line for every group of the fit.
    {mod}
    {ax}

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, _ = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity")
    >>> ax = ub.pl.purity_fit(bulk, "CSF1R")
    """
    fit = read_tumeric(data, key, mod)
    if by_group and (group is not None or not fit.groups):
        raise ValueError("`by_group` needs a fit that was given `groupby`, and no `group`.")
    (row,) = find_genes(fit, str(gene)).values()
    is_paper = fit.params["model"] == "paper"
    logs = is_paper and not fit.signed
    kilobases = stored_kilobases(fit)[row]
    unit = "FPKM" if fit.has("var", "kilobases") else unit_label(fit)
    shown = (lambda values: np.log2(values / kilobases + 1)) if logs else np.asarray
    x = fit.fractions["cancer"].to_numpy()
    y = sum(take_columns(fit.contribution(part), np.array([row]))[:, 0] for part in fit.parts)
    y = shown(y * fit.column("obs", "scale").to_numpy())
    groups = fit.groups if by_group else [group]
    ends = [
        shown(np.array([fit.gene_table(name, label).iloc[row] for name in ("mean", "lower", "upper")]))
        for label in groups
    ]
    colors, by_group_colors = part_colors(fit), group_colors(data, fit.params.get("groupby"), mod, labels=fit.groups)
    ax = axes(ax, width=5.6 + 1.6 * ((len(groups) - 1) // LEGEND_ROWS))
    for place, (label, (mean, lower, upper)) in enumerate(zip(groups, ends, strict=True)):
        own = ~np.isnan(x)
        if label is not None:
            own &= (obs_groups(data, fit.params["groupby"], mod=mod) == str(label)).to_numpy()
        color = by_group_colors[str(label)] if by_group else None
        size = dot_size(len(x))
        ax.scatter(
            x[own], y[own], size, color=color or NEUTRAL_COLOR, alpha=0.6, linewidths=0, rasterized=len(x) > 2000
        )
        ax.plot([0, 1], mean[[1, 0]], color=color or "black", linestyle="--", linewidth=1)
        if own.any():
            span = np.array([x[own].min(), x[own].max()])
            ax.plot(span, np.interp(span, [0, 1], mean[[1, 0]]), color=color or "black", linewidth=1.6)
        end_colors = [color or colors[part] for part in fit.parts]
        shift = place * min(0.025, 0.2 / len(groups))  # so that no group's interval hides another's
        ax.vlines([1 + shift, -shift], lower[:2], upper[:2], colors=end_colors, linewidth=2)
        ax.scatter([1 + shift, -shift], mean[:2], 55, end_colors, edgecolors="white", zorder=3)
        if len(mean) == 3 and not by_group:
            ax.axhline(mean[2], color=colors[NORMAL], linestyle=":")
    # A small group's interval can be many times the data's range; it then runs off the plot.
    drawn = np.concatenate([y[~np.isnan(x)], *(mean for mean, _, _ in ends)])
    if (reach := np.nanmax(drawn, initial=0) - np.nanmin(drawn, initial=0)) > 0:
        bottom, top = ax.get_ylim()
        ax.set_ylim(max(bottom, np.nanmin(drawn, initial=0) - 0.1 * reach), min(top, np.nanmax(drawn) + 0.3 * reach))
    legend(ax, by_group_colors if by_group else {part: colors[part] for part in fit.profile_labels})
    ax.set(
        xticks=np.linspace(0, 1, 6),
        xlabel="Purity" if is_paper else "Purity, as the cancer cells' fraction of the RNA",
        ylabel=f"log2({unit} + 1)" if logs else f"Expression ({unit})",
        title=literal(gene if group is None else f"{gene}, {group}"),
    )
    return ax
