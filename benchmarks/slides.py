"""Check the measuring of slides on simulated ones, and set decompositions beside real GeoMx regions.

python benchmarks/slides.py
"""

import time
import warnings

import anndata as ad
import numpy as np
import pandas as pd
from _data import read, reference_of
from _simulated_slides import DAB, HEMATOXYLIN, LABELS, brightfield, dots, fluorescence, tissue

import unbulk as ub

LEAST_OVER_BACKGROUND = 2.0


def simulated() -> None:
    """Print measured over true stain and dots, and the time."""
    rng = np.random.default_rng(0)
    mask, nuclei = tissue(1000, rng)
    for levels in ([0.8, 0.1], [0.2, 0.4], [0.0, 0.0]):
        image = brightfield([(nuclei, HEMATOXYLIN), (np.array(levels)[mask - 1], DAB)], rng)
        print("DAB", levels, ub.pp.measure_slide(image, mask, "gene", labels=LABELS)["value"].round(3).tolist())
    for density in (0, 0.5, 2, 8, 20):
        signal, counts = dots(np.where(mask == 1, density, density / 4), 4, rng)
        images = {"DAB": brightfield([(nuclei, HEMATOXYLIN), (0.5 * signal, DAB)], rng)}
        images[1] = fluorescence(signal, nuclei, rng)
        found = [
            ub.pp.measure_slide(image, mask, {"gene": s}, labels=LABELS, dot_diameter=4) for s, image in images.items()
        ]
        truth = [int(counts[mask == label].sum()) for label in LABELS]
        print(
            f"{density} dots per 1,000 pixels: true {truth}; DAB, fluorescence",
            *(f["dots"].round().tolist() for f in found),
        )
    for copies in (1, 4):
        image, labels = np.tile(images["DAB"], (copies, copies, 1)), np.tile(mask, (copies, copies))
        for diameter in (None, 4):
            start = time.process_time()
            ub.pp.measure_slide(image, labels, "gene", labels=LABELS, dot_diameter=diameter)
            print(f"{copies**2} million pixels, dots {bool(diameter)}: {time.process_time() - start:.2f} s of CPU")


def geomx() -> tuple[ad.AnnData, pd.DataFrame]:
    """Return each region whole, as a small bulk sample, and its two segments as slides."""
    segments = read("spatial/lung_danaher2022_geomx")
    segments = segments[segments.obs["roi"].duplicated(keep=False)]
    counts, obs = segments.to_df(), segments.obs.astype({"roi": str, "compartment": str})
    background = counts.filter(like="NegProbe").mean(axis=1)
    counts = counts.loc[:, ~counts.columns.str.startswith("NegProbe")]
    over = counts.groupby(obs["compartment"]).sum().div(background.groupby(obs["compartment"]).sum(), axis=0)
    signal = counts.sub(background, axis=0).clip(lower=0).loc[:, over.max() > LEAST_OVER_BACKGROUND].round()
    bulk = ad.AnnData(signal.groupby(obs["roi"]).sum().rename_axis(None))
    nuclei = obs.pivot(index="roi", columns="compartment", values="n_nuclei")
    bulk.obs["purity"] = nuclei["Tumor"] / nuclei.sum(axis=1)
    levels = signal.div(signal.sum(axis=1), axis=0).assign(sample=obs["roi"], compartment=obs["compartment"])
    return bulk, levels.melt(["sample", "compartment"], var_name="gene")


def real() -> None:
    """Print the cancer compartment's concordance, for fits that did not see the regions' split."""
    regions, slides = geomx()
    half, others = regions[::2].copy(), slides[slides["sample"].isin(regions.obs_names[1::2])]
    tcga = read("bulk/tcga_luad_fpkmuq")
    tcga = ub.pp.read_bulk(tcga, unit="fpkm")
    tcga = tcga[tcga.obs["sample_type"] == "primary"].copy()
    lung = reference_of(read("single_cell/lung_xing2021_states"))
    fits = {
        "TUMERIC, half the regions against the others": (ub.tl.tumeric(half, "purity", copy=True), others, "gene"),
        "PRISM, the same": (ub.tl.prism(half, lung, copy=True), others, "gene"),
        "PRISM, each region against itself": (ub.tl.prism(regions, lung, copy=True), slides, "sample"),
        "TUMERIC on TCGA LUAD": (ub.tl.tumeric(tcga, "purity_absolute", copy=True), slides, "gene"),
        "PRISM on TCGA LUAD": (ub.tl.prism(tcga, lung, copy=True), slides, "gene"),
    }
    for seed in range(5):
        tcga.obs["shuffled"] = np.random.default_rng(seed).permutation(tcga.obs["purity_absolute"])
        fit = ub.tl.tumeric(tcga, "shuffled", n_bootstraps=20, copy=True)
        fits[f"TUMERIC on TCGA LUAD, purities shuffled ({seed})"] = fit, slides, "gene"
    rows = {name: ub.get.slide_concordance(fit, s, by=by)[1].loc["Tumor"] for name, (fit, s, by) in fits.items()}
    print(pd.DataFrame(rows).T.drop(columns="pvalue").round(2).to_string())


if __name__ == "__main__":
    ub.settings.verbosity = "warning"
    warnings.filterwarnings("ignore", "Left out .* genes|.*marker genes do not fall|.*low counts")
    simulated()
    real()
