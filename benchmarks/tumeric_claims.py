"""Set the TUMERIC paper's claims beside both models' results on TCGA's BRCA, GBM and SKCM, and run CPTAC as a MuData.

Run from the project's root: ``python benchmarks/tumeric_claims.py``.
"""

import logging

import anndata as ad
import mudata
import numpy as np
import pandas as pd
from _folder import DATA

import unbulk as ub

MODELS = ("paper", "linear")
SUBTYPES = {"Basal": "basal", "LumA": "luminal", "LumB": "luminal", "Her2": "HER2"}


def read_cohort(name):
    """Read the protein-coding genes as FPKM, the paper's unit."""
    bulk = ad.read_h5ad(DATA / "bulk" / f"tcga_{name.lower()}_counts.h5ad")
    bulk = bulk[:, bulk.var["biotype"] == "protein_coding"].copy()
    bulk = ub.pp.convert_units(bulk, "fpkm")
    # SKCM's one normal sample is no baseline.
    bulk.obs["normal"] = bulk.obs["sample_type"] == "normal"
    return bulk[~bulk.obs["normal"]].copy() if bulk.obs["normal"].sum() == 1 else bulk


def means(bulk, group=None):
    """Return the mean profiles by symbol."""
    return ub.get.mean_profiles(bulk, group=group, intervals=True).pivot_table("mean", "symbol", "cell_type")


def fold(high, low, least=1.0):
    """Return whether one level is over `least` times the other, and both as text."""
    return high > least * low, f"{high:.3g} v {low:.3g}"


def pan_cancer(fits):
    """Yield the claims that the paper makes of every cohort."""
    profiles = {name: means(bulk) for name, bulk in fits.items()}
    for gene in ("FAP", "CD3D", "CD4", "CSF1R", "CD274", "EPCAM"):
        high, low = ("cancer", "stroma") if gene == "EPCAM" else ("stroma", "cancer")
        for name, table in profiles.items():
            yield f"{gene} higher in {high}, {name}", *fold(table.loc[gene, high], table.loc[gene, low])
    scores = pd.concat(ub.get.crosstalk(bulk).assign(cohort=name) for name, bulk in fits.items())
    rows = scores.groupby(["source", "target", "ligand", "receptor"])
    median = rows["rc"].median()
    checkpoint = median["stroma", "stroma", "CD274", "PDCD1"]
    yield "CD274-PDCD1 mostly stroma to stroma (paper: 87%)", checkpoint > 0.5, f"{checkpoint:.0%}"
    strong = ((median > 0.4) & (rows["expressed"].mean() >= 0.5)).groupby(["source", "target"]).sum()
    claim = "Median RC over 40%: at least 5 times as many stroma-stroma as cancer-cancer pairs (paper: 264 v 3)"
    yield claim, *fold(strong["stroma", "stroma"], strong["cancer", "cancer"], 5)


def glioblastoma(bulk):
    """Yield the claims about GBM."""
    table = means(bulk)
    for gene, least in (("EGFR", 30), ("DLL1", 4), ("NOTCH1", 4)):
        for other in ("stroma", "normal"):
            yield f"GBM {gene}: cancer over {least} times {other}", *fold(*table.loc[gene, ["cancer", other]], least)
    pair = ub.get.crosstalk(bulk).query("ligand == 'DLL1' and receptor == 'NOTCH1' and source == target == 'cancer'")
    rc, lower, upper = pair[["rc", "rc_lower", "rc_upper"]].iloc[0]
    yield "GBM DLL1-NOTCH1: cancer to cancer over 80%", rc > 0.8, f"{rc:.1%} ({lower:.0%} to {upper:.0%})"


def breast(bulk, model):
    """Yield the claims about basal breast cancer."""
    bulk = bulk.copy()
    bulk.obs["subtype"] = bulk.obs["pam50"].astype(str).map(SUBTYPES).where(~bulk.obs["normal"])
    ub.tl.tumeric(bulk, "purity_consensus", model=model, groupby="subtype", normal="normal")
    for gene, high, low, least in (
        ("SFRP1", "basal", "luminal", 1),
        ("IL6ST", "luminal", "basal", 1),
        ("ESR1", "luminal", "basal", 1),
        ("ESR1", "luminal", "basal", 250),
        ("ERBB2", "HER2", "basal", 1),
        ("ERBB2", "HER2", "basal", 60),
    ):
        row = ub.get.contrasts(bulk, high, low).query("symbol == @gene and cell_type == 'cancer'").iloc[0]
        holds, text = fold(row["mean"], row["mean_reference"], least)
        claim = f"{gene} in cancer cells: {high} over {f'{least} times ' * (least > 1)}{low}"
        yield claim, holds, text + f", p = {row['pvalue']:.1g}, padj = {row['padj']:.1g}" * (least == 1)


def cptac(model):
    """Yield the agreement of RNA and protein, fitted as two modalities of one MuData."""
    rna, protein = (ad.read_h5ad(DATA / "bulk" / f"cptac_ucec_{name}.h5ad") for name in ("rna", "protein"))
    data = mudata.MuData({"rna": rna, "protein": protein})
    ratios = {}
    for mod, unit in (("rna", "log2(x+1)"), ("protein", "log_ratio")):
        obs = data[mod].obs
        is_tumour = obs["sample_type"].astype(str).str.lower().isin(["tumor", "tumour"])
        obs["purity"] = obs["Purity_Cancer"].where(obs["Case_excluded"] != "Yes")
        ub.tl.tumeric(data, model=model, mod=mod, unit=unit, normal=~is_tumour)
        means = ub.get.mean_profiles(data, mod=mod)[["cancer", "stroma"]]
        ratio = (means if unit == "log_ratio" else np.log2(means + 1)) @ np.array([1, -1])
        ratios[mod] = ratio[ratio != 0]
    both = pd.DataFrame(ratios).dropna()
    r = both.corr("spearman").iloc[0, 1]
    yield (
        "CPTAC UCEC: RNA and protein agree on cancer over stroma (Spearman over 0.4)",
        r > 0.4,
        f"{r:.2f}, {len(both)} genes",
    )


def claims(cohorts, model):
    """Yield each claim, whether it holds, and the figures."""
    for bulk in cohorts.values():
        ub.tl.tumeric(bulk, "purity_consensus", model=model, normal="normal")
        ub.tl.crosstalk(bulk)
    yield from pan_cancer(cohorts)
    yield from glioblastoma(cohorts["GBM"])
    yield from breast(cohorts["BRCA"], model)
    yield from cptac(model)


if __name__ == "__main__":
    logging.disable(logging.INFO)
    cohorts = {name: read_cohort(name) for name in ("BRCA", "GBM", "SKCM")}
    results = [list(claims(cohorts, model)) for model in MODELS]
    print("| claim |", " | ".join(f'`"{model}"`' for model in MODELS), "|\n|---|---|---|")
    for rows in zip(*results, strict=True):
        print(f"| {rows[0][0]} |", " | ".join(text if holds else f"**fails**: {text}" for _, holds, text in rows), "|")
    for model, rows in zip(MODELS, results, strict=True):
        print(f"{model}: {np.sum([holds for _, holds, _ in rows])} of {len(rows)} hold")
