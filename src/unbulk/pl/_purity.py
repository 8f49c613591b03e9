"""Plots of purity: across a cohort, between methods, and within one tumour."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk import get
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, obs_groups, require_known
from unbulk._core.results import read_result
from unbulk._io.purity import purity_table
from unbulk._purity.dna import VAF_EDGES, VAF_STATES
from unbulk._purity.joint import SURFACE_STEP
from unbulk._purity.joint_priors import PLOIDIES, PURITIES, mixed_copies
from unbulk.pl._marks import dot_size, draw_correlations, label_columns
from unbulk.pl._style import MALIGNANT_COLOR, NEUTRAL_COLOR, axes, group_colors, label_colors, legend, literal

if TYPE_CHECKING:
    from collections.abc import Sequence

    from matplotlib.axes import Axes

    from unbulk._core.inputs import Data

_CONSENSUS = "consensus"
_MARKERS = {"joint": "o", "abscnseq": "s", "ascat": "^"}
_SURFACE_DEPTH = 6  # powers of ten below the peak


@shared_parameters
def purity(
    data: Data, *, groupby: str | None = None, key: str | None = None, mod: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the consensus purity of each cancer type's samples in rising order, with the median.

    Parameters
    ----------
    data
        The samples, after :func:`unbulk.tl.purity`.
    groupby
        The `obs` column of groups; by default the one that the consensus was made in.
    {key}
    {mod}
    {ax}

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, _ = ub.datasets.simulated_tumours()
    >>> ub.tl.purity(bulk, estimates="dna_purity")
    >>> ax = ub.pl.purity(bulk)
    """
    adata = modality(data, mod)
    key, entry = read_result(adata, key, "purity")
    groupby = groupby or entry["params"].get("groupby")
    groups = pd.Series("all", adata.obs_names) if groupby is None else obs_groups(data, groupby, mod=mod)
    by_group = {
        str(label): np.sort(values.dropna())
        for label, values in purity_table(adata, key, "record")["purity"].groupby(groups, observed=True)
    }
    ax = axes(ax, width=max(3.5, 1.5 + 0.4 * len(by_group)))
    colors = group_colors(data, groupby, mod, labels=by_group)
    size = dot_size(4 * max(map(len, by_group.values()), default=0))
    for place, (values, color) in enumerate(zip(by_group.values(), colors.values(), strict=True)):
        if len(values):
            offsets = 0.8 * ((np.arange(len(values)) + 0.5) / len(values) - 0.5)
            ax.scatter(place + offsets, values, s=size, color=color, linewidths=0)
            ax.hlines(np.median(values), place - 0.3, place + 0.3, color="black")
    labels = [f"{label} ({len(values)})" for label, values in by_group.items()]
    label_columns(ax, labels)
    ax.set(xlim=(-0.6, len(labels) - 0.4), ylim=(0, 1.02), ylabel="Purity", xlabel=literal(groupby or ""))
    return ax


@shared_parameters
def purity_agreement(
    data: Data,
    methods: Sequence[str] | None = None,
    *,
    key: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the correlation between each two purity methods, or two methods' values against each other.

    Parameters
    ----------
    data
        The samples, after :func:`unbulk.tl.purity`.
    methods
        Which methods to compare, "consensus" among them. Naming exactly two draws each sample, and gives Lin's
        concordance and the bias: the mean of the second less the first.
    {key}
    {mod}
    {ax}

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, _ = ub.datasets.simulated_tumours()
    >>> ub.tl.purity(bulk, estimates=["dna_purity", "true_purity"])
    >>> ax = ub.pl.purity_agreement(bulk, ["true_purity", "dna_purity"])
    """
    rows = get.purity(data, key=key, mod=mod)
    table = rows.pivot(index="sample", columns="method", values="purity")[rows["method"].unique()]
    consensus = rows.groupby("sample")["consensus"].first()
    # Normal tissue has no consensus, but often carries its patient's purities.
    table = table.assign(**{_CONSENSUS: table.get(_CONSENSUS, consensus)})[consensus.notna()]
    if methods is not None:
        methods = [methods, _CONSENSUS] if isinstance(methods, str) else list(methods)
        for method in methods:
            require_known(method, table.columns, "method")
        table = table[methods]
    labels, correlations = [literal(method) for method in table.columns], table.corr(min_periods=3).to_numpy()
    if methods is not None and len(methods) == 2:
        ax = axes(ax, 4, 4)
        pairs = table.dropna().to_numpy()
        ax.axline((0, 0), slope=1, color=NEUTRAL_COLOR, linewidth=1)
        ax.scatter(pairs[:, 0], pairs[:, 1], s=dot_size(len(pairs)), color=MALIGNANT_COLOR, linewidths=0)
        ax.set(xlim=(0, 1.02), ylim=(0, 1.02), xlabel=labels[0], ylabel=labels[1], aspect="equal")
        ax.set_title(f"r = {correlations[0, 1]:.2f}, {len(pairs)} samples{_level_agreement(pairs)}", fontsize="medium")
        return ax
    ax = axes(ax, 2.8 + 0.5 * len(labels), 1.5 + 0.5 * len(labels))
    draw_correlations(ax, correlations, table.columns, "Pearson's r")
    return ax


@shared_parameters
def purity_surface(
    data: Data, sample: str, *, key: str | None = None, mod: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot one tumour's posterior over purity and ploidy from `joint`, with each DNA caller's answer.

    Several dark islands mean that rival solutions, usually a genome doubling apart, fit about as well.

    Parameters
    ----------
    data
        The samples, after :func:`unbulk.tl.purity` with DNA.
    sample
        The sample's name.
    {key}
    {mod}
    {ax}

    Examples
    --------
    >>> import anndata as ad
    >>> import pandas as pd
    >>> import unbulk as ub
    >>> segments = pd.DataFrame({"sample": "T1", "chrom": range(1, 11), "start": 1, "end": 10**8})
    >>> segments["log2_ratio"] = [0, 0, 0, 0, 0, 0, -0.51, -0.51, 0.38, 0.68]
    >>> tumour = ad.AnnData(obs=pd.DataFrame(index=["T1"]))
    >>> ub.tl.purity(tumour, segments=segments)
    >>> ax = ub.pl.purity_surface(tumour, "T1")
    """
    packed, calls = _one_sample(data, sample, "surface", key, mod)
    if packed.min():
        raise ValueError(f"{sample!r} has no surface: {calls.loc['joint', 'note']}.")
    ax = axes(ax, 5.5, 4)
    surface = -SURFACE_STEP * packed.reshape(len(PURITIES), -1)
    ploidies = PLOIDIES.reshape(surface.shape[1], -1).mean(axis=1)
    mesh = ax.pcolormesh(ploidies, PURITIES, surface, cmap="Blues", vmin=-_SURFACE_DEPTH, vmax=0, rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label="log10 posterior, from the peak")
    for method, call in calls[calls.index.isin(_MARKERS)].dropna(subset="ploidy").iterrows():
        ax.plot(call["ploidy"], call["purity"], _MARKERS[method], color=MALIGNANT_COLOR, mec="white", label=method)
    if ax.lines:
        ax.legend(loc="lower right", fontsize="small")
    ax.set(xlabel="Ploidy", ylabel="Purity", title=literal(sample))
    return ax


@shared_parameters
def allele_frequencies(
    data: Data, sample: str, *, key: str | None = None, mod: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot one tumour's variant allele frequencies by copy-number state.

    The line is where the consensus purity puts a clonal variant on one copy, at the tumour's ploidy.

    Parameters
    ----------
    data
        The samples, after :func:`unbulk.tl.purity` with `snvs=`.
    sample
        The sample's name.
    {key}
    {mod}
    {ax}

    Examples
    --------
    >>> import anndata as ad
    >>> import numpy as np
    >>> import pandas as pd
    >>> import unbulk as ub
    >>> snvs = pd.DataFrame({"sample": "T1", "chrom": 1, "position": range(1, 201), "depth": 120})
    >>> snvs["alt_count"] = np.random.default_rng(0).binomial(120, [0.35] * 140 + [0.1] * 60)
    >>> tumour = ad.AnnData(obs=pd.DataFrame(index=["T1"]))
    >>> ub.tl.purity(tumour, snvs=snvs)
    >>> ax = ub.pl.allele_frequencies(tumour, "T1")
    """
    counts, calls = _one_sample(data, sample, "vaf", key, mod)
    if not counts.any():
        raise ValueError(f"{sample!r} has no variants.")
    ax = axes(ax)
    colors, bottom = {}, np.zeros(len(VAF_EDGES) - 1)
    palette = label_colors(VAF_STATES) | {"unknown": NEUTRAL_COLOR}
    for state, heights in zip(VAF_STATES, counts.reshape(len(VAF_STATES), -1), strict=True):
        if heights.any():
            colors[state] = palette[state]
            ax.bar(VAF_EDGES[:-1], heights, np.diff(VAF_EDGES), bottom, align="edge", color=colors[state])
            bottom = bottom + heights
    legend(ax, colors, "Copy number")
    consensus, ploidy = calls["consensus"].iloc[0], np.nan_to_num(calls["ploidy"].get("joint", np.nan), nan=2.0)
    ax.axvline(consensus / mixed_copies(consensus, ploidy), color="black", linestyle="--")
    ax.set(xlim=(0, 1), xlabel="Variant allele frequency", ylabel="Variants")
    ax.set_title(f"{literal(sample)}: purity {consensus:.2f}")
    return ax


def _level_agreement(pairs: np.ndarray) -> str:
    """Describe what a correlation misses: how far two methods' values lie from the identity line."""
    if len(pairs) < 3 or not pairs.std(axis=0).all():
        return ""
    covariance, bias = np.cov(pairs.T, ddof=0), np.diff(pairs).mean()
    return f"\nconcordance {2 * covariance[0, 1] / (covariance.trace() + bias**2):.2f}, bias {bias:+.2f}"


def _one_sample(
    data: Data, sample: str, table: str, key: str | None, mod: str | None
) -> tuple[np.ndarray, pd.DataFrame]:
    """Return a sample's row of a stored table, and its methods' answers."""
    adata = modality(data, mod)
    key, _ = read_result(adata, key, "purity")
    require_known(sample, adata.obs_names, "sample")
    row = np.asarray(purity_table(adata, key, table)[adata.obs_names.get_loc(sample)])
    calls = get.purity(adata, key=key)
    return row, calls[calls["sample"] == sample].set_index("method")
