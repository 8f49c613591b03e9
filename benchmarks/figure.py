"""Draw the figure of unbulk beside its peers: `python benchmarks/figure.py [--draw]`.

It runs the cases of tissue.py and accuracy.py, and saves our errors in results.tsv. `--draw` only draws the saved ones.
Real tumours and normal tissue are fitted as in scripts/left_out.py, with shipped weights that have not seen the organ.
"""

import argparse
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

HERE = Path(__file__).resolve().parent
RESULTS, PICTURE = HERE / "results.tsv", HERE.parent / "docs/_static/benchmarks.png"
PEERS = {
    "instaprism": ("InstaPrism", "s", "#0072B2"),
    "instaprism_noupdate": ("InstaPrism, no update", "D", "#56B4E9"),
    "music": ("MuSiC", "^", "#009E73"),
    "rectangle": ("Rectangle", "v", "#CC79A7"),
    "nu_svr": ("nu-SVR", "P", "#000000"),
    "nnls": ("NNLS", "X", "#777777"),
}


class Panel(NamedTuple):
    """A title, the axis, and a label for each row, by its metric and case."""

    title: str
    axis: str
    rows: dict[tuple[str, str], str]


def rows(metric: str, prefix: str = "", **labels: str) -> dict[tuple[str, str], str]:
    """Label the cases of one metric."""
    return {(metric, case): prefix + label for case, label in labels.items()}


CANCERS = {"breast": "breast", "breast_cross": "breast*", "lung": "lung", "lung_cross": "lung*"}
CANCERS |= {"aml": "AML", "aml_cross": "AML*"}
MIXTURES = CANCERS | {"blood": "blood", "blood_cross": "blood*"}
ORGANS = {f"any_{name.replace(' ', '_')}": name for name in ("breast", "lung", "liver", "bile duct", "brain")}
SECTIONS = {
    "Real tissue, with a reference of that tissue": [
        Panel(
            "Counted cells",
            "RMSE of the fractions",
            rows("counted", whole_blood="whole blood", pbmc="PBMC, Monaco", flow_pbmc="PBMC, Finotello")
            | rows("counted", retina="retina", sorted_lines="cell lines", array_mix="blood, array", rat="rat, array"),
        ),
        Panel(
            "Cells that are not there",
            "Fraction given to them",
            rows("normal", "cancer in ", brca="normal breast", luad="normal lung")
            | rows("normal", brca_normals="breast normals alone")
            | rows("impure", "others in ", cancer_lines="cancer lines", sorted_blood="sorted blood"),
        ),
        Panel(
            "The cancer's fraction",
            "r with DNA purity or a pathologist",
            rows("tumour", brca="breast", luad="lung", tcga_skcm="melanoma", spatial="two sections"),
        ),
    ],
    "Real tissue, with the pan-cancer reference": [
        Panel("The cancer's fraction", "r with DNA purity", rows("tumour", **ORGANS, any_uterus="uterus")),
        Panel(
            "Cells that are not there",
            "Fraction given to them",
            rows("normal", "cancer in normal ", **ORGANS)
            | rows("normal", any_normals="in seven other organs")
            | rows("impure", any_lines="others in cancer lines"),
        ),
    ],
    "Simulated mixtures of real profiles": [
        Panel(
            "Fractions",
            "RMSE",
            rows("fractions", **MIXTURES)
            | rows("uneven", "rare types, ", breast_uneven="breast*", lung_uneven="lung*"),
        ),
        Panel(
            "Each type's expression",
            "Squared error of log2 CPM",
            rows("cancer_level", "cancer, ", **CANCERS) | rows("normal_level", "others, ", **MIXTURES),
        ),
        Panel(
            "Its differences between samples",
            "r with the truth",
            rows("cancer_tracking", "cancer, ", **CANCERS) | rows("normal_tracking", "others, ", **MIXTURES),
        ),
    ],
}


def measure() -> pd.DataFrame:
    """Fit every case of the figure."""
    sys.path.insert(0, str(HERE.parent / "scripts"))
    import accuracy
    import left_out
    import tissue

    organs, results = left_out.ORGANS | {"tcga_skcm": "skin"}, []
    for case in dict.fromkeys(case for panels in SECTIONS.values() for panel in panels for _, case in panel.rows):
        module, cases = (tissue, tissue.EVERY_CASE) if case in tissue.EVERY_CASE else (accuracy, accuracy.CASES)
        with left_out.weights_without(organs[case]) if case in organs else nullcontext():
            errors = module.run(cases[case]())
        results += [(case, metric, error) for metric, error in errors.items()]
    return pd.DataFrame(results, columns=["case", "metric", "error"])


def geometric_mean(ratios: pd.Series) -> float:
    """Average ratios."""
    return np.exp(np.log(ratios).mean())


def draw_panel(ax: plt.Axes, panel: Panel, errors: pd.DataFrame, ratios: pd.Series) -> None:
    """Draw a row for each case, with better results to the left."""
    is_correlation = panel.axis.startswith("r with")  # saved as 1 - r
    values, places = 1 - errors if is_correlation else errors, np.arange(len(errors))
    ax.plot(values["unbulk"], places, "o", color="#F08A24", markeredgecolor="black", markersize=9, label="unbulk")
    for peer, (name, marker, color) in PEERS.items():
        ax.plot(values[peer], places, marker, color=color, markersize=4.5, label=name)
    for place, value, ratio in zip(places, values["unbulk"], ratios, strict=True):
        style = {"color": "#B2182B", "fontweight": "bold"} if ratio > 1 else {}
        text = f"{value:.3f}" if value < 0.1 else f"{value:.2f}"
        ax.text(1.02, place, text, transform=ax.get_yaxis_transform(), va="center", **style)
    ax.set(yticks=places, yticklabels=panel.rows.values(), ylim=(len(places) - 0.5, -0.5), xlabel=panel.axis)
    ax.set_title(panel.title + (f"\n{geometric_mean(ratios):.2f} x the best peer's error" if ratios.count() else ""))
    if is_correlation:
        ax.set_xlim(1.03, min(0, values.min(axis=None)) - 0.05)
    elif "log2" in panel.axis:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
    else:
        largest = max(values.max(axis=None), 0.3)
        ax.set_xlim(-0.04 * largest, 1.04 * largest)
    ax.grid(axis="y", color="#E6E6E6")
    ax.tick_params(axis="y", length=0)
    ax.spines[["top", "right", "left"]].set_visible(False)


def draw(ours: pd.DataFrame) -> None:
    """Save the figure, and print each metric's ratios."""
    peers = [pd.read_csv(HERE / name, sep="\t") for name in ("peers.tsv", "tissue_peers.tsv")]
    errors = pd.concat([ours.assign(peer="unbulk"), *peers]).pivot(
        index=["metric", "case"], columns="peer", values="error"
    )
    ratios = errors["unbulk"] / errors[list(PEERS)].min(axis=1)
    plt.rcParams.update({"font.size": 9.5, "axes.titlesize": 10})
    figure = plt.figure(figsize=(11, 10), layout="constrained")
    bands = figure.subfigures(3, 1, height_ratios=[1.05, 1, 1.6], hspace=0.04)
    for band, (heading, panels) in zip(bands, SECTIONS.items(), strict=True):
        band.suptitle(heading, x=0.003, ha="left", fontweight="bold", fontsize=12)
        for ax, panel in zip(band.subplots(1, 3), panels, strict=False):
            shown = list(panel.rows)
            draw_panel(ax, panel, errors.loc[shown, ["unbulk", *PEERS]], ratios[shown])
    key = bands[1].axes[2]
    key.legend(*bands[0].axes[0].get_legend_handles_labels(), loc="upper left", frameon=False, labelspacing=0.2)
    note = "Left is better. Numbers are unbulk's,\nin bold red where a peer wins.\n* Across platforms"
    key.set(xlabel=note, xticks=[], yticks=[], frame_on=False)
    figure.savefig(PICTURE, dpi=130)
    print(ratios.dropna().groupby("metric").agg(mean=geometric_mean, worst="max").round(2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draw", action="store_true")
    if not parser.parse_args().draw:
        measure().to_csv(RESULTS, sep="\t", index=False, float_format="%.4g")
    draw(pd.read_csv(RESULTS, sep="\t"))
