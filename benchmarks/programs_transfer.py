"""Niches and programmes from breast sections to bulk: `python benchmarks/programs_transfer.py`.

They are learned on four sections and found in the spots of the other four, which gives the truth. Those spots are then
summed, whole or in quarters, decomposed as bulk, and scored by `tl.project`.
"""

import warnings
from itertools import combinations

import anndata as ad
import numpy as np
import pandas as pd
from _data import read
from _spots import breast_states
from programs import COHORTS, correlations
from sklearn.metrics import adjusted_mutual_info_score

import unbulk as ub
from unbulk._core.indicator import indicator

CANCER = "Cancer Epithelial"


def tiles(spots: ad.AnnData, side: int) -> pd.Series:
    """Cut each section into side x side pieces with equal numbers of spots."""
    pieces = spots.obs["section"].astype(str)
    for axis in np.asarray(spots.obsm["spatial"]).T:
        places = pd.Series(axis, spots.obs_names).groupby(pieces).rank(method="first", pct=True)
        pieces = pieces + "_" + np.ceil(side * places).astype(int).astype(str)
    return pieces.astype("category")


def summed(spots: ad.AnnData, pieces: pd.Series, reference: ad.AnnData) -> ad.AnnData:
    """Sum the pieces, and decompose them as a bulk cohort."""
    counts = indicator(pieces.cat.codes.to_numpy(), len(pieces.cat.categories)) @ spots.X
    bulk = ad.AnnData(counts.toarray().astype(np.float32), pd.DataFrame(index=pieces.cat.categories), spots.var[[]])
    ub.tl.prism(bulk, reference, profiles=CANCER)
    return bulk


def recovery(truth: pd.DataFrame, found: pd.DataFrame, purity: pd.Series) -> pd.DataFrame:
    """Correlate each column with its truth, also given purity; and purity itself with that truth."""
    rows = []
    for name in truth.columns[truth.std() > 0]:
        table = pd.DataFrame({"truth": truth[name], "found": found[name], "purity": purity}).dropna()
        (_, both, first), (*_, second) = table.corr().to_numpy()[:2]
        partial = (both - first * second) / np.sqrt((1 - first**2) * (1 - second**2))
        rows.append({"r": both, "given purity": partial, "purity alone": abs(first)})
    return pd.DataFrame(rows)


def held_out(spots: ad.AnnData, sums: dict[str, tuple[pd.Series, ad.AnnData]]) -> pd.DataFrame:
    """Try every half of the sections on the other. The 70 results share eight patients."""
    sections, results = spots.obs["section"].cat.categories, []
    for half in combinations(sections, len(sections) // 2):
        learned = spots.obs["section"].isin(half).to_numpy()
        source, held = spots[learned].copy(), spots[~learned].copy()
        ub.tl.programs(source)
        ub.tl.niches(source)
        ub.tl.project(held, source)
        truths = {
            "niches": pd.get_dummies(held.obs["niches"], dtype=float),
            "programs": ub.get.programs(held).to_df(),
        }
        for size, (pieces, bulk) in sums.items():
            pieces = pieces[~learned].astype(str)
            bulk = ub.tl.project(bulk[pieces.unique()].copy(), source, copy=True)
            found = {"niches": ub.get.niches(bulk), "programs": ub.get.programs(bulk).to_df()}
            for kind, truth in truths.items():
                table = recovery(truth.groupby(pieces).mean(), found[kind], ub.get.fractions(bulk)[CANCER])
                results.append(table.assign(kind=kind, size=size))
    table = pd.concat(results).assign(**{"r >= 0.8": lambda table: table["r"] >= 0.8}).groupby(["kind", "size"])
    return table.median().assign(**{"r >= 0.8": table["r >= 0.8"].mean(), "n": table.size()})


def on_all_sections(spots: ad.AnnData, reference: ad.AnnData) -> None:
    """Describe the niches of all eight, and set them beside the pathologist, shuffled spots and TCGA."""
    ub.tl.programs(spots)
    ub.tl.niches(spots)
    print(ub.get.programs(spots).var[["stability", "top_genes"]].round(2).to_string())
    print(ub.get.niches(spots, summary=True)[["fraction", "stability", "n_slides"]].round(2))
    labelled = spots.obs.query("pathology != 'undetermined'").dropna(subset="niches")
    print(pd.crosstab(labelled["pathology"], labelled["niches"], normalize="index").round(2).to_string())
    information = adjusted_mutual_info_score(labelled["pathology"], labelled["niches"])
    print(f"mutual information with the pathologist: {information:.2f}")

    shuffled, rng = ad.AnnData(spots.X, spots.obs[["section"]], spots.var[[]]), np.random.default_rng(0)
    order = np.arange(spots.n_obs)
    for rows in spots.obs.groupby("section", observed=True).indices.values():
        order[rows] = rng.permutation(rows)
    shuffled.obsm["spatial"] = np.asarray(spots.obsm["spatial"])[order]
    ub.tl.prism(shuffled, reference, library_key="section", profiles=False)
    ub.tl.niches(shuffled)
    print(
        "Moran's I, real and shuffled:", *(f"{data.uns['niches']['autocorrelation']:.2f}" for data in (spots, shuffled))
    )

    cohort = read(COHORTS["breast"][0])
    cohort = cohort[~cohort.obs["sample_type"].str.contains("(?i)normal")].copy()
    ub.tl.prism(cohort, reference, profiles=CANCER)
    ub.tl.programs(cohort, key_added="tcga")
    ub.tl.project(cohort, spots, results="niches")
    leukocytes = correlations(cohort.obs[["leukocyte_fraction"]].to_numpy(), ub.get.niches(cohort).to_numpy())[0]
    print(
        "r with TCGA's leukocyte fraction from DNA:",
        dict(zip(ub.get.niches(cohort), leukocytes.round(2).tolist(), strict=True)),
    )
    ub.tl.project(spots, cohort, results="tcga")
    print("TCGA's programmes in the sections, which are all HER2-positive:")
    print(
        ub.get.programs(spots, key="tcga")
        .to_df()
        .groupby(spots.obs["section"], observed=True)
        .mean()
        .round(1)
        .to_string()
    )


if __name__ == "__main__":
    ub.settings.verbosity = "error"
    warnings.simplefilter("ignore", UserWarning)
    spots, reference = read("spatial/breast_her2st_spatial"), breast_states()[1]
    ub.tl.prism(spots, reference, library_key="section", profiles=CANCER)
    pieces = {"whole": tiles(spots, 1), "quarters": tiles(spots, 2)}
    print(held_out(spots, {size: (one, summed(spots, one, reference)) for size, one in pieces.items()}).round(2))
    on_all_sections(spots, reference)
