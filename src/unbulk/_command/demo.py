"""Decompose a simulated cohort with both methods, and compare the estimates with the truth. Needs no network."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

import unbulk as ub

if TYPE_CHECKING:
    from pathlib import Path

    from anndata import AnnData
    from matplotlib.figure import Figure

_MARKERS = ["EPCAM", "KRT8", "COL1A1", "CSF1R", "CD3D"]


def run_demo(folder: Path) -> None:
    """Print the estimates beside the truth, and save the result, a figure and the report."""
    bulk, cells = ub.datasets.simulated_tumours()
    reference = ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer")
    ub.tl.prism(bulk, reference)
    ub.tl.tumeric(bulk, "dna_purity")
    ub.tl.crosstalk(bulk, key="tumeric")

    print(f"\nSimulated: {bulk.n_obs} bulk tumours, {bulk.n_vars} genes, and {cells.n_obs} cells of other patients.")
    print("\nPRISM, from the single cells: each type's fraction of the RNA")
    print(_shares(bulk).to_string(float_format="{:.3f}".format))
    print("\nTUMERIC, from DNA purity alone: mean expression in CPM")
    print(_markers(bulk).to_string(float_format="{:.0f}".format))

    print("\nReal tumours are harder: docs/benchmarks.md has the errors on those.")
    bulk.write_h5ad(folder / "simulated_tumours.h5ad")
    _figure(bulk).savefig(folder / "simulated_tumours.png", dpi=130)
    ub.pl.report(bulk, folder / "report.html", title="Simulated tumours")


def _shares(bulk: AnnData) -> pd.DataFrame:
    truth = bulk.obsm["true_fractions"]
    estimate = ub.get.fractions(bulk, key="prism")[truth.columns]
    return pd.DataFrame(
        {
            "true mean": truth.mean(),
            "estimated mean": estimate.mean(),
            "mean abs. error": (estimate - truth).abs().mean(),
            "correlation": estimate.corrwith(truth),
        }
    )


def _markers(bulk: AnnData) -> pd.DataFrame:
    profiles, stromal_shares = bulk.varm["true_profiles"], bulk.obsm["true_fractions"].mean().drop("Cancer")
    estimate = ub.get.mean_profiles(bulk, key="tumeric")
    table = {
        "true cancer": profiles["Cancer"],
        "estimated cancer": estimate["cancer"],
        "true stroma": np.average(profiles[stromal_shares.index], axis=1, weights=stromal_shares),
        "estimated stroma": estimate["stroma"],
    }
    return pd.DataFrame(table).loc[_MARKERS]


def _figure(bulk: AnnData) -> Figure:
    from matplotlib.figure import Figure

    from unbulk._core.decomposition import read_decomposition
    from unbulk.pl._style import NEUTRAL_COLOR, axes, part_colors

    figure = Figure(figsize=(11, 7.5), layout="constrained")
    rows = figure.add_gridspec(2, height_ratios=[2, 3])
    top, bottom = (figure.add_subfigure(rows[row]) for row in range(2))
    ub.pl.fractions(bulk, key="prism", ax=top.add_subplot()).set_title("PRISM: what each simulated tumour is made of")

    left, right = bottom.subplots(1, 2)
    estimate = ub.get.fractions(bulk, key="prism")
    axes(left).axline((0, 0), slope=1, color=NEUTRAL_COLOR, linewidth=1, zorder=0)
    for kind, color in part_colors(read_decomposition(bulk, "prism")).items():
        if kind in estimate:
            left.scatter(bulk.obsm["true_fractions"][kind], estimate[kind], s=10, color=color, linewidths=0)
    left.set(title="PRISM against the truth", xlabel="True fraction of RNA", ylabel="Estimated fraction of RNA")
    ub.pl.crosstalk(bulk, n_top=12, ax=right).set_title("TUMERIC: who signals to whom")
    return figure
