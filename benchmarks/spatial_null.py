"""The spatial tests: `python benchmarks/spatial_null.py [neighbours] [colocalisation] [real] [regions]`."""

import sys

import anndata as ad
import numpy as np
import pandas as pd
from _folder import DATA
from _measure import measure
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
    spots.obs["region"] = np.where(
        shares[:, 2 % len(profiles)] > np.median(shares[:, 2 % len(profiles)]), "tumour", "stroma"
    )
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
    """Print the rates of the adjusted test on simulated tissues."""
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
    print(pd.DataFrame(rows).T.round(4).to_string())


def colocalisation() -> None:
    """Print the rates of plain co-localisation on tissues of one type, where only planted pairs share a pattern."""
    rng, (profiles, reference) = np.random.default_rng(0), atlas()
    pairs, rows = random_pairs(profiles.columns, rng), {}
    for width in (1.5, 4):
        spots = tissue(profiles[2:3], 30, width, pairs[:N_PLANTED], rng)
        ub.tl.prism(spots, reference)
        tests = pair_tests(spots, pairs)
        called = tests["coloc_padj"] < 0.05
        found = {"false at 5% FDR": called[N_PLANTED:].sum(), "planted found": called[:N_PLANTED].sum()}
        rows[f"width {width}"] = rates(tests["coloc_pvalue"][N_PLANTED:]) | found
    print(pd.DataFrame(rows).T.round(4).to_string())


def real() -> None:
    """Print what the tests find on the real sections, and how random gene sets' scores follow the depth."""
    rng, spots = np.random.default_rng(0), ad.read_h5ad(DATA / "spatial/breast_her2st_spatial.h5ad")
    ub.tl.prism(spots, atlas()[1], library_key="section")
    ub.tl.spatial_crosstalk(spots)
    tests = ub.get.spatial_crosstalk(spots, test="colocalization").drop_duplicates(["ligand", "receptor"])
    print(tests["pvalue"].count(), "pairs; at 5% FDR:", (tests[["padj", "coloc_padj"]] < 0.05).sum().to_dict())
    print(tests.head(20)[["ligand", "receptor", "source", "target", "coloc_zscore"]].to_string())
    ub.tl.regions(spots)
    with measure("get.region_contrasts"):
        contrasts = ub.get.region_contrasts(spots, "edge", "core")
    print(contrasts.head(3).iloc[:, :10].to_string())
    seen = spots.var_names[(spots.X > 0).getnnz(axis=0) > 100]
    ub.tl.signatures(spots, {str(index): list(rng.choice(seen, 200, replace=False)) for index in range(20)})
    depth = np.log(spots.to_df().sum(axis=1))
    for part in ("bulk", "Cancer Epithelial"):
        scores = ub.get.signatures(spots, part).groupby(spots.obs["section"], observed=True)
        print(part, "mean |r| with log counts:", [round(one.corrwith(depth).abs().mean(), 2) for _, one in scores])


if __name__ == "__main__":
    ub.settings.verbosity = "warning"
    for study in (neighbours, colocalisation, real, regions):
        if study.__name__ in (sys.argv[1:] or [study.__name__]):
            study()
