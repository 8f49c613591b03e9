"""False positives and power of the spatial tests: `python benchmarks/spatial_null.py [neighbours] [regions]`."""

import sys

import anndata as ad
import numpy as np
import pandas as pd
from _folder import DATA
from _spots import breast_states, composition, field, section, type_profiles
from scipy import sparse, stats

import unbulk as ub

N_GENES, N_PAIRS, N_PLANTED, DEPTH, SPREAD = 4000, 1500, 100, 4000, 0.5


def random_pairs(genes: pd.Index, rng: np.random.Generator) -> pd.DataFrame:
    """Pair genes at random, each at most once."""
    return pd.DataFrame(rng.choice(genes, (N_PAIRS, 2), replace=False), columns=["ligand", "receptor"])


def tissue(
    profiles: pd.DataFrame, side: int, width: float | None, planted: pd.DataFrame, rng: np.random.Generator
) -> ad.AnnData:
    """Simulate a section in which each gene has its own field of `width` spots; a planted pair shares one."""
    shares = composition(side, len(profiles), 2, rng)
    fields = np.zeros((side**2, N_GENES)) if width is None else field((side, side), N_GENES, width, rng)
    fields[:, profiles.columns.get_indexer(planted["receptor"])] = fields[
        :, profiles.columns.get_indexer(planted["ligand"])
    ]
    depth = DEPTH * np.exp(0.5 * field((side, side), 1, 2, rng))
    own = profiles.to_numpy() * rng.lognormal(0, 0.3, profiles.shape)
    spots = section(
        sparse.csr_matrix(rng.poisson(depth * (shares @ own) * np.exp(SPREAD * fields))), profiles.columns, side
    )
    spots.obs["region"] = np.where(shares[:, 2] > np.median(shares[:, 2]), "tumour", "stroma")
    return spots


def pair_tests(spots: ad.AnnData, pairs: pd.DataFrame) -> pd.DataFrame:
    """Return each pair's test, in the order of `pairs`."""
    ub.tl.spatial_crosstalk(spots, pairs=pairs)
    return pairs.merge(ub.get.spatial_crosstalk(spots).drop_duplicates(["ligand", "receptor"]))


def rates(pvalues: pd.Series) -> dict[str, float]:
    """Summarise p-values that should be uniform."""
    return {"tests": pvalues.count()} | {
        f"p < {level}": (pvalues.dropna() < level).mean() for level in (0.05, 0.01, 0.001)
    }


def naive(spots: ad.AnnData, pairs: pd.DataFrame) -> float:
    """Return the share of pairs that a plain one-sided correlation of the two genes calls at 5%."""
    shares = spots.to_df().div(spots.to_df().sum(axis=1), axis=0)
    test = stats.pearsonr(shares[pairs["ligand"]], shares[pairs["receptor"]], alternative="greater")
    return float(np.mean(test.pvalue < 0.05))


def atlas() -> tuple[pd.DataFrame, ad.AnnData]:
    """Return the breast cancer types' profiles of their most expressed genes, and the reference."""
    states, reference = breast_states()
    profiles = pd.DataFrame(type_profiles(states), columns=states.var_names)
    return profiles[profiles.max().nlargest(N_GENES).index], reference


def regions() -> None:
    """Print the rates of region contrasts in eight patients whose regions differ in composition only."""
    rng, (profiles, reference) = np.random.default_rng(1), atlas()
    pairs = random_pairs(profiles.columns, rng)
    slides = {f"P{index}": tissue(profiles, 15, 2, pairs[:0], rng) for index in range(8)}
    spots = ad.concat(slides, label="patient", index_unique="-")
    ub.tl.prism(spots, reference, library_key="patient")
    ub.tl.spatial_crosstalk(spots, pairs=pairs)
    tests = ub.get.region_contrasts(spots, "tumour", "stroma", groupby="region")
    print(pd.Series(rates(tests["pvalue"]) | {"false at 5% FDR": (tests["padj"] < 0.05).sum()}).round(4).to_string())


def neighbours() -> None:
    """Print the rates on simulated tissues, and on the real sections."""
    rng, (profiles, reference) = np.random.default_rng(0), atlas()
    pairs, rows = random_pairs(profiles.columns, rng), {}
    for n_slides, side, width in [(1, 30, None), (1, 30, 0), (1, 30, 1.5), (1, 30, 4), (1, 60, 10), (8, 20, 2)]:
        planted = pairs[: N_PLANTED * bool(width)]
        slides = {f"S{index}": tissue(profiles, side, width, planted, rng) for index in range(n_slides)}
        spots = ad.concat(slides, label="section", index_unique="-")
        ub.tl.prism(spots, reference, library_key="section")
        tests = pair_tests(spots, pairs)
        null, called = tests[len(planted) :], tests["padj"] < 0.05
        rows[f"{n_slides} x {side**2} spots, width {width}"] = rates(null["pvalue"]) | {
            "false at 5% FDR": called[len(planted) :].sum(),
            "planted found": called[: len(planted)].sum() if width else np.nan,
            "plain correlation": naive(spots, null),
        }

    spots = ad.read_h5ad(DATA / "spatial/breast_her2st_spatial.h5ad")
    ub.tl.prism(spots, reference, library_key="section")
    ub.tl.spatial_crosstalk(spots)
    shipped = ub.get.spatial_crosstalk(spots).drop_duplicates(["ligand", "receptor"]).dropna(subset="pvalue")
    shuffled = shipped[["ligand", "receptor"]].assign(receptor=rng.permutation(shipped["receptor"])).drop_duplicates()
    for name, tests in (("shipped pairs", shipped), ("shuffled partners", pair_tests(spots, shuffled))):
        rows[f"real sections, {name}"] = rates(tests["pvalue"]) | {"called at 5% FDR": (tests["padj"] < 0.05).sum()}
    print(pd.DataFrame(rows).T.round(4).to_string(), shipped.head(10).iloc[:, :5].to_string(), sep="\n\n")


if __name__ == "__main__":
    ub.settings.verbosity = "warning"
    for study in (neighbours, regions):
        if study.__name__ in (sys.argv[1:] or [study.__name__]):
            study()
