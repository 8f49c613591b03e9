"""Set the PRISM paper's melanoma claims beside our results on TCGA SKCM.

Run from the project's root: ``python benchmarks/melanoma.py``.
"""

import argparse
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from _folder import DATA
from _measure import measure
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg

import unbulk as ub

HALLMARKS = DATA / "tables" / "h.all.v7.0.symbols.gmt"
CANCER = "Melanoma cells"
NOT_IMMUNE = [CANCER, "Cancer associated fibroblasts", "Endothelial cells"]
N_MARKERS = 50
N_SHUFFLES = 40


def decompose(model):
    """Fit the tumours with the Tirosh reference."""
    bulk = ad.read_h5ad(DATA / "bulk" / "tcga_skcm_counts.h5ad")
    bulk = bulk[bulk.obs["sample_type"] != "normal"].copy()
    bulk.obs["OS_time"] = bulk.obs["OS_time"].where(bulk.obs["OS_time"] >= 0)
    states = ad.read_h5ad(DATA / "single_cell" / "melanoma_tirosh2016_states.h5ad")
    reference = ub.pp.reference_from_profiles(states, "cell_type", state_key="state", malignant=CANCER)
    with measure("tl.prism"):
        ub.tl.prism(bulk, reference, **({"model": model} if model else {}))
    return bulk


def subtype_markers(bulk):
    """Take the genes that best mark each of TCGA's three expression clusters in the bulk. Survival plays no part."""
    labelled = bulk[bulk.obs["rna_cluster"].notna(), bulk.var["prism_covered"]]
    counts = np.asarray(labelled.X, float)
    logged = pd.DataFrame(np.log2(1 + 1e6 * counts / counts.sum(axis=1, keepdims=True)), columns=labelled.var_names)
    means = logged.groupby(labelled.obs["rna_cluster"].to_numpy()).mean()
    return {name: (means.loc[name] - means.drop(name).max()).nlargest(N_MARKERS).index for name in means.index}


def composition_claims(bulk):
    """Yield how much of the variance of each type's own genes is composition, before and after."""
    ub.tl.variance_explained(bulk)
    table = ub.get.variance_explained(bulk)
    own = table[table["share"] > 0.5].dropna(subset=["before", "after"])
    for name, rows in [("cancer", own[own["cell_type"] == CANCER]), ("other", own[own["cell_type"] != CANCER])]:
        for when, claim, low, high in [("before", "40 to 90%", 0.4, 0.9), ("after", "0 to 15%", 0, 0.15)]:
            first, median, third = rows[when].quantile([0.25, 0.5, 0.75])
            found = f"median {median:.0%} (quartiles {first:.0%}, {third:.0%}; {len(rows)} genes)"
            yield f"Composition's share of variance {when}, {name} types' genes", claim, found, low <= median <= high


def subtype_claims(bulk):
    """Yield how the subtypes follow the immune share, and how well they separate survival."""
    markers = subtype_markers(bulk)
    ub.tl.subtypes(bulk, markers)
    immune = ub.get.fractions(bulk).drop(columns=NOT_IMMUNE).sum(axis=1)
    labelled = bulk.obs["rna_cluster"].notna()
    agreement = (bulk.obs["subtypes_bulk"].astype(str) == bulk.obs["rna_cluster"].astype(str))[labelled].mean()
    print(f"Bulk calls match TCGA's clusters, from which their markers came, in {agreement:.0%} of {labelled.sum()}.")
    for part, claim in [("bulk", "77%"), (CANCER, "removed")]:
        rho = ub.get.signatures(bulk, part, key="subtypes").corrwith(immune, method="spearman")
        holds = rho["immune"] > 0.7 if part == "bulk" else abs(rho["immune"]) < 0.3
        yield f"Immune score against immune share, {part}", claim, f"rank correlation {rho['immune']:.2f}", holds
        if part == "bulk":
            others = rho.drop("immune")
            found = ", ".join(f"{name} {value:.2f}" for name, value in others.items())
            yield "The other two scores against immune share, bulk", "weak", found, (others.abs() < 0.3).all()

    ub.tl.subtypes(bulk, {name: genes for name, genes in markers.items() if name != "immune"}, key_added="two")
    for key, name in [("subtypes", "The three subtypes"), ("two", "Keratin and MITF-low alone")]:
        ub.tl.survival(bulk, "OS_time", "OS", features=key, min_reliability=0, key_added=f"by_{key}")
        tests = ub.get.survival(bulk, key=f"by_{key}").query("feature == 'subtype'").set_index("cell_type")
        before, after = tests.loc[["bulk", CANCER], "logrank_pvalue"]
        claim = f"{name} separate survival better from cancer cells than from bulk"
        yield claim, "p = 0.007 against 0.02", f"p = {after:.2g} against {before:.2g}", after < before


def transcriptome_claims(bulk):
    """Yield whether the same genes are more strongly tied to survival in a part than in the bulk."""
    ub.tl.survival(bulk, "OS_time", "OS")
    table = ub.get.survival(bulk, key="survival").query("status == 'converged'")
    in_bulk = table[table["cell_type"] == "bulk"].set_index("feature")
    parts = table[(table["cell_type"] != "bulk") & table["feature"].isin(in_bulk.index)]
    print(f"{in_bulk['n'].max()} patients, {in_bulk['n_events'].max()} deaths.")
    for name, rows in [("cancer", parts[parts["cell_type"] == CANCER]), ("other", parts[parts["cell_type"] != CANCER])]:
        for test, column in [("log-rank", "logrank_pvalue"), ("adjusted Cox", "pvalue")]:
            pvalues = rows[column].to_numpy(), in_bulk.loc[rows["feature"], column].to_numpy()
            after, before = ((stats.false_discovery_control(values) < 0.05).sum() for values in pvalues)
            found = f"{after} against {before} of {len(rows)} at 5% FDR"
            yield f"More survival genes in {name} types than bulk, {test}", "yes", found, after > before


def shuffled_outcomes(bulk):
    """Print the share of small p-values when the patients' outcomes are shuffled."""
    tested = ub.get.survival(bulk, key="survival", part=CANCER).query("status == 'converged'")["feature"].sort_values()
    tables = []
    for seed in range(N_SHUFFLES):
        order = np.random.default_rng(seed).permutation(bulk.n_obs)
        bulk.obs[["shuffled_time", "shuffled_event"]] = bulk.obs[["OS_time", "OS"]].to_numpy()[order]
        genes = tested.sample(1000, random_state=seed).tolist()
        ub.tl.survival(bulk, "shuffled_time", "shuffled_event", features=genes, parts=CANCER, key_added="null")
        tables.append(ub.get.survival(bulk, key="null").query("status == 'converged'"))
    for column in ("logrank_pvalue", "pvalue"):
        pvalues = pd.concat(tables)[column]
        shares = ", ".join(f"{(pvalues < level).mean():.2%} under {level}" for level in (0.05, 0.01, 0.001))
        print(f"Shuffled outcomes, {column}: {shares}")


def speed(bulk):
    """Time the tools on this cohort, and one of the Cox models in statsmodels."""
    with measure("tl.signatures, 50 hallmarks in every part"):
        ub.tl.signatures(bulk, HALLMARKS)
    with measure("tl.enrichment, 50 hallmarks"):
        ub.tl.enrichment(bulk, HALLMARKS)
    for name, options in [("defaults", {}), ("no part or gene held back", {"min_reliability": 0, "min_fraction": 0})]:
        with measure(f"tl.survival, {name}"):
            ub.tl.survival(bulk, "OS_time", "OS", key_added="timed", **options)
        print(f"  {ub.get.survival(bulk, key='timed')['pvalue'].count()} Cox models")
    patients = ub.get.survival_data(bulk, "MITF", key="timed").query("cell_type == 'bulk'")
    design = patients.filter(regex="^value|^fraction_").drop(columns=f"fraction_{CANCER}")
    with measure("statsmodels' PHReg, 10 of those models"):
        for _ in range(10):
            PHReg(patients["time"], design, patients["event"], ties="efron").fit()


def save_plots(bulk, folder):
    """Draw the paper's figures for this cohort."""
    ub.tl.signatures(bulk, HALLMARKS)
    plots = {
        "subtypes": ub.pl.subtypes(bulk),
        "subtype_survival": ub.pl.survival(bulk, "subtype", key="by_subtypes"),
        "gene_survival": ub.pl.survival(bulk, key="survival"),
        "pathways": ub.pl.signatures(bulk, groupby="rna_cluster"),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, ax in plots.items():
        ax.figure.savefig(folder / f"{name}.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="the model of tl.prism, if not the default")
    parser.add_argument("--plots", type=Path, help="a folder for the figures")
    parser.add_argument("--speed", action="store_true", help="time the tools")
    parser.add_argument("--null", action="store_true", help="check the p-values on shuffled outcomes")
    options = parser.parse_args()
    cohort = decompose(options.model)
    claims = [*composition_claims(cohort), *subtype_claims(cohort), *transcriptome_claims(cohort)]
    print("| claim | paper | ours | holds |\n|---|---|---|---|")
    for *cells, holds in claims:
        print("|", " | ".join(cells), "|", "yes" if holds else "no", "|")
    if options.speed:
        speed(cohort)
    if options.null:
        shuffled_outcomes(cohort)
    if options.plots:
        save_plots(cohort, options.plots)
