"""findings.py in other cancers and on other results: `python benchmarks/findings_elsewhere.py [STEP ...]`.

The steps are `known`, `on_top`, `planted`, `whole`, `small`, `widespread` and `random`; their docstrings define
the figures.
"""

import sys
from collections.abc import Iterator
from itertools import chain, islice

import anndata as ad
import numpy as np
import pandas as pd
from _data import read, reference_of
from _folder import DATA
from cases import BREAST, LUNG
from findings import ALPHA, bulk_test, rates, split, tumours
from scipy import optimize, special, stats

import unbulk as ub

MELANOMA = ("single_cell/melanoma_tirosh2016_states", "Melanoma cells")
# Known cancer-cell genes that are up and down in each comparison, and genes of normal cells (all model-labelled).
KNOWN = {
    "melanoma": ("NGFR AXL SOX9 WNT5A NRG1 EGFR", "MITF MLANA TYR PMEL TRPM1 SLC45A2 OCA2 RAB27A TYRP1 SLC24A5"),
    "lung": ("AKR1C1 AKR1C2 AKR1C3 AKR1B10 NQO1 GCLC GCLM TXNRD1 SLC7A11 SRXN1 CYP4F11 GPX2 ALDH3A1 PGD OSGIN1", ""),
    "glioblastoma": ("EGFR CHI3L1 PDPN EMP3 PDGFA SOCS2 MEOX2", "PDGFRA SOX10 DLL3 ERBB3 NKX2-2 DCX SOX11 MYT1"),
    "lung, STK11": ("CPS1 FGL1 INHA PDE4D NR4A2 ODC1 DUSP4 SIK1 AVPI1 ID1 CALCA", "TMEM173"),
    "luminal B": ("MKI67 CCNB1 UBE2C BIRC5 CDC20 CEP55 MYBL2 RRM2 AURKA TOP2A", ""),
    "endometrial": ("CDKN2A L1CAM IGF2BP2 CLDN6 CCNE1 WNT7A HMGA2", "PGR ESR1 TFF3 MSX1 SCGB2A1 SPDEF IHH FOXA2"),
}
NORMAL = "CD3D CD3E CD2 CD8A GZMB NKG7 CXCL13 CD79A MS4A1 MZB1 C1QA CD163 FCGR3A TYROBP COL3A1 LUM DCN VWF CDH5 PECAM1"


def comparisons() -> Iterator[tuple[str, ad.AnnData, ad.AnnData | None]]:
    """Yield tumours whose `group` is "a" or "b", with their cell states if there are any."""
    states = read(MELANOMA[0])
    bulk = tumours("bulk/tcga_skcm_counts", states)
    bulk.obs["group"] = bulk.obs["rna_cluster"].astype(object).str.contains("MITF").map({True: "a", False: "b"})
    yield "melanoma", bulk, states

    yield "lung", *mutant_lungs("KEAP1", "NFE2L2")

    bulk = tumours("bulk/tcga_gbm_counts", read(MELANOMA[0]))
    bulk.obs["group"] = bulk.obs["subtype_mrna"].astype(object).map({"LGr4": "a", "LGr1": "b", "LGr3": "b"})
    yield "glioblastoma", bulk, None


def held_out() -> Iterator[tuple[str, ad.AnnData, ad.AnnData | None]]:
    """Yield comparisons on which no constant for telling the type was chosen."""
    yield "lung, STK11", *mutant_lungs("STK11")

    _, bulk, states = breast()
    bulk.obs["group"] = bulk.obs["pam50"].astype(object).map({"LumB": "a", "LumA": "b"})
    yield "luminal B", bulk, states

    bulk = read("bulk/cptac_ucec_rna")
    bulk = ad.AnnData(np.exp2(np.nan_to_num(bulk.X)).clip(1) - 1, obs=bulk.obs, var=bulk.var)
    bulk.obs["group"] = bulk.obs["Genomics_subtype"].astype(object).map({"CNV_high": "a", "CNV_low": "b"})
    bulk.obs["purity_absolute"] = bulk.obs["Purity_Cancer"].where(bulk.obs["Purity_Cancer"] > 0.05)
    yield "endometrial", bulk, None


def mutant_lungs(*genes: str) -> tuple[ad.AnnData, ad.AnnData]:
    """Lung tumours with a variant in one of these genes, against the others."""
    states = read(LUNG[0])
    bulk = ub.pp.read_bulk(tumours("bulk/tcga_luad_fpkmuq", states), unit="fpkm")
    variants = pd.read_csv(DATA / "dna/tcga_luad.hg19.maf.gz", sep="\t").query("Variant_Classification != 'Silent'")
    mutant = variants.loc[variants["Hugo_Symbol"].isin(genes), "Tumor_Sample_Barcode"].str[:12]
    bulk.obs["group"] = np.where(bulk.obs_names.str[:12].isin(mutant), "a", "b")
    return bulk[bulk.obs_names.str[:12].isin(variants["Tumor_Sample_Barcode"].str[:12])], states


def breast() -> tuple[str, ad.AnnData, ad.AnnData]:
    """Basal against luminal tumours."""
    states = read(BREAST[0])
    bulk = tumours("bulk/tcga_brca_counts", states)
    bulk.obs["group"] = bulk.obs["pam50"].astype(object).map({"Basal": "a", "LumA": "b", "LumB": "b"})
    return "breast", bulk, states


def reference(states: ad.AnnData | None) -> ad.AnnData:
    """Summarise a cancer's own states, or else take the reference for any tumour."""
    return ub.datasets.pan_cancer_reference() if states is None else reference_of(states)


def usable(bulk: ad.AnnData) -> ad.AnnData:
    """Keep the tumours that have a group and a purity."""
    return bulk[bulk.obs["group"].notna() & bulk.obs["purity_absolute"].notna()].copy()


def known() -> pd.DataFrame:
    """MITF-low melanomas, KEAP1- or NFE2L2-mutant lung tumours, and glioblastomas of cluster LGr4 against LGr1 and 3.

    Held out are STK11-mutant lung tumours, luminal B against A, and endometrial tumours by copy-number class.
    `markers_changed` is `markers` among the known genes that the bulk test finds.
    `normal` counts the genes of immune and stromal cells that are called in the cancer cells, of 20.
    """
    rows = {}
    for name, bulk, states in chain(comparisons(), held_out()):
        bulk = usable(bulk)
        plain = bulk_test(bulk.to_df(), (bulk.obs["group"] == "a").to_numpy(), bulk.obs["purity_absolute"].to_numpy())
        sure = plain.index[(plain["padj"] < 1e-6) & (plain["log2fc"].abs() > 1)]
        sign = pd.Series(
            {gene: side for side, genes in zip((1, -1), KNOWN[name], strict=True) for gene in genes.split()}
        )
        sign = sign[sign.index.isin(bulk.var_names)]
        ub.tl.tumeric(bulk, "purity_absolute", groupby="group", n_bootstraps=0)
        ub.tl.prism(bulk, reference(states), profiles=False)
        for key in ("prism", "tumeric"):
            ub.tl.differential(bulk, "group", reference="b", key=key)
            own = ub.get.differential(bulk, part=bulk.uns[key]["malignant"]).set_index("gene")
            found = (own["padj"][sign.index] < ALPHA) & (own["log2fc"][sign.index] * sign > 0)
            rows[name, key] = {
                "markers": found.mean(),
                "markers_changed": found[plain["padj"].reindex(sign.index) < ALPHA].mean(),
                "recall": (own["padj_any"][sure] < ALPHA).mean(),
                "changed": (own["padj_any"] < ALPHA).sum(),
                "bulk_changed": (plain["padj"] < ALPHA).sum(),
                "normal": (own["padj"].reindex(NORMAL.split()) < ALPHA).sum(),
                "missed": " ".join(found.index[~found]),
            }
    return pd.DataFrame.from_dict(rows, orient="index")


def on_top(n_genes: int = 200) -> pd.DataFrame:
    """Add reads to some of the fibroblasts' genes in one subtype: in step with the fibroblasts, or with the purity.

    So the true source is the fibroblasts, or cancer cells that switch those genes on. Only genes count that hardly
    differed before and are now found to have changed. `right` and `wrong` are the shares called in the true type and in
    another; `sure_right` is how often a probability over 0.9 was right.
    """
    rows = {}
    for name, bulk, states in (breast(), *islice(comparisons(), 2)):
        bulk, rng = usable(bulk), np.random.default_rng(0)
        counts, in_group, purity = bulk.X.astype(float), bulk.obs["group"] == "a", bulk.obs["purity_absolute"]
        fibroblast = next(label for label in states.obs["cell_type"] if "CAF" in label or "ibroblast" in label)
        depth = counts.sum(axis=1, keepdims=True) / 1e6
        own, cpm = split(counts, states[:, bulk.var_names], fibroblast) * counts / depth, np.median(counts / depth, 0)
        before = bulk_test(bulk.to_df(), in_group.to_numpy(), purity.to_numpy())["log2fc"].reindex(bulk.var_names)
        eligible = (own.mean(axis=0) > 0.5 * (counts / depth).mean(axis=0)) & (cpm > 10) & (cpm < 300)
        genes = rng.permutation(np.flatnonzero(eligible & (before.abs() < 0.5)))[:n_genes]
        gains = own[:, genes].mean(axis=0) * rng.choice([1, 3, 15], len(genes))
        gains = gains * (in_group.to_numpy()[:, None] == (rng.random(len(genes)) < 0.5))
        for source, amount, spread in (("fibroblasts", own.sum(axis=1), 0.4), ("cancer", purity.to_numpy(), 0.6)):
            changed = bulk.copy()
            added = gains * depth * (amount / amount.mean())[:, None] * rng.lognormal(0, spread, gains.shape)
            changed.X[:, genes] += added.astype(changed.X.dtype)
            ub.tl.prism(changed, reference(states), profiles=False)
            ub.tl.tumeric(changed, "purity_absolute", groupby="group", n_bootstraps=0)
            for key, normal in (("prism", fibroblast), ("tumeric", "stroma")):
                ub.tl.differential(changed, "group", key=key)
                table = ub.get.differential(changed).query("padj_any < @ALPHA")
                table = table[table["gene"].isin(bulk.var_names[genes])]
                is_true = table["cell_type"] == (changed.uns[key]["malignant"] if source == "cancer" else normal)
                called = table["padj"] < ALPHA
                rows[name, source, key] = {
                    "genes": is_true.sum(),
                    "right": called[is_true].mean(),
                    "wrong": called[~is_true].sum() / is_true.sum(),
                    "sure_right": is_true[table["probability"] > 0.9].mean(),
                }
    return pd.DataFrame.from_dict(rows, orient="index")


def planted() -> pd.DataFrame:
    """Run the planted changes of findings.py in melanomas, with twice its seeds."""
    return rates("bulk/tcga_skcm_counts", MELANOMA[0], (MELANOMA[1], "Macrophages/Monocytes"), seeds=(0, 1, 2, 3))


def moderated_test(bulk: ad.AnnData, key: str = "prism", *, pooled: bool = True) -> np.ndarray:
    """Return the adjusted p-values of limma's model, as written here: log CPM on the group and the shares.

    Unless `pooled`, each gene's variance is scaled by the HC2 sandwich's, so that the groups may differ in spread.
    """
    y = np.log2(0.5 + 1e6 * bulk.X / bulk.X.sum(axis=1, keepdims=True))
    y -= np.median(y - y.mean(axis=0), axis=1, keepdims=True)
    x = np.column_stack([bulk.obs["group"] == "a", ub.get.fractions(bulk, key=key)])
    solver, df = np.linalg.pinv(x, 1e-6), len(y) - np.linalg.matrix_rank(x, 1e-6)
    errors = (y - x @ solver @ y) ** 2
    squares = errors.sum(axis=0) + 1e-9
    logs = np.log(squares / 2) - special.digamma(df / 2)
    trend = np.polynomial.Polynomial.fit(y.mean(axis=0), logs, 3)(y.mean(axis=0))
    excess = max((logs - trend).var() - special.polygamma(1, df / 2), 1e-3)
    prior_df = optimize.brentq(lambda prior: special.polygamma(1, prior / 2) - excess, 1e-3, 1e5)
    variance = (squares + 2 * np.exp(trend + special.digamma(prior_df / 2))) / (df + prior_df)
    sandwich = solver[0] ** 2 / (1 - np.diag(x @ solver)).clip(1e-6) @ errors * df / squares
    t = solver[0] @ y / np.sqrt(variance * (solver[0] @ solver[0] if pooled else sandwich))
    return stats.false_discovery_control(2 * stats.t.sf(np.abs(t), df + prior_df))


def expressed(bulk: ad.AnnData) -> np.ndarray:
    """Return the positions of the genes over 1 CPM."""
    return np.flatnonzero((bulk.X / bulk.X.sum(axis=1, keepdims=True)).mean(axis=0) > 1e-6)


def changed_genes(bulk: ad.AnnData, key: str = "prism") -> pd.Index:
    """Return the genes that differ between the groups beyond composition."""
    ub.tl.differential(bulk, "group", key=key)
    return pd.Index(ub.get.differential(bulk).query("padj_any < @ALPHA")["gene"].unique())


def whole() -> pd.DataFrame:
    """Count the changed genes in the whole cohorts. We test all genes, and limma those over 1 CPM.

    `ours_expressed` counts our calls among those, and `limma_sandwich` lets the groups differ in spread.
    """
    rows = {}
    for name, bulk, states in (breast(), *comparisons(), *held_out()):
        bulk = usable(bulk)
        ub.tl.prism(bulk, reference(states), profiles=False)
        ub.tl.tumeric(bulk, "purity_absolute", groupby="group", n_bootstraps=0)
        filtered = bulk[:, expressed(bulk)].copy()
        for key in ("prism", "tumeric"):
            ours = changed_genes(bulk, key)
            rows[name, key] = {
                "ours": len(ours),
                "ours_expressed": ours.isin(filtered.var_names).sum(),
                "limma": (moderated_test(filtered, key) < ALPHA).sum(),
                "limma_sandwich": (moderated_test(filtered, key, pooled=False) < ALPHA).sum(),
            }
    return pd.DataFrame.from_dict(rows, orient="index")


def widespread(n_draws: int = 8) -> pd.DataFrame:
    """Split 64 tumours at random into 20 and 44, and scale 40% of the genes in one group by factors of log SD 0.5.

    It takes the genes over 1 CPM. `right` is the mean number of true calls, and `false` the mean share of the others.
    """
    rng, rows = np.random.default_rng(0), []
    for name, bulk, states in (breast(), *comparisons()):
        bulk, summary = usable(bulk), reference(states)
        for _ in range(n_draws):
            drawn = bulk[rng.permutation(bulk.n_obs)[:64], expressed(bulk)].copy()
            drawn.obs["group"], is_planted = np.repeat(["a", "b"], [20, 44]), rng.random(drawn.n_vars) < 0.4
            scaled = drawn.X[:20] * rng.lognormal(0, 0.5, drawn.n_vars) ** is_planted
            drawn.X[:20] = scaled.round() if (drawn.X % 1 == 0).all() else scaled
            ub.tl.prism(drawn, summary, profiles=False)
            calls = {"ours": drawn.var_names.isin(changed_genes(drawn)), "limma": moderated_test(drawn) < ALPHA}
            for test, called in calls.items():
                right = is_planted[called]
                rows.append({"cancer": name, "test": test, "right": right.sum(), "false": 1 - right.mean()})
    return pd.DataFrame(rows).groupby(["cancer", "test"], sort=False).mean()


def small(n_draws: int = 20) -> pd.DataFrame:
    """Count the changed genes in small draws of the real comparisons, on every third gene over 1 CPM."""
    rng, rows = np.random.default_rng(0), []
    for name, bulk, states in (breast(), *comparisons()):
        bulk = usable(bulk)
        ub.tl.prism(bulk, reference(states), profiles=False)
        genes = expressed(bulk)[::3]
        for size in np.repeat([10, 20], n_draws):
            drawn = bulk[bulk.obs.groupby("group", observed=True).sample(size, random_state=rng).index, genes].copy()
            ours = len(changed_genes(drawn))
            rows.append({"cancer": name, "a_group": size, "ours": ours, "limma": (moderated_test(drawn) < ALPHA).sum()})
    return pd.DataFrame(rows).groupby(["cancer", "a_group"], sort=False).mean()


def random(n_splits: int = 20) -> pd.DataFrame:
    """Count the calls between the breast subtypes, and between random groups of the same tumours and sizes."""
    (_, bulk, states), rng, rows = breast(), np.random.default_rng(0), []
    bulk, pathways = usable(bulk), ub.datasets.hallmark()
    ub.tl.prism(bulk, reference_of(states))
    for draw in range(1 + n_splits):
        ub.tl.tumeric(bulk, "purity_absolute", groupby="group", n_bootstraps=0)
        for key in ("prism", "tumeric"):
            ub.tl.differential(bulk, "group", key=key, gene_sets=pathways)
            ub.tl.crosstalk(bulk, key=key, groupby="group", n_bootstraps=0)
            genes = ub.get.differential(bulk)
            tables = {
                "changed genes": genes.drop_duplicates("gene").eval("pvalue = pvalue_any").eval("padj = padj_any"),
                "genes in a type": genes,
                "pathways in a type": ub.get.differential(bulk, kind="gene_sets"),
                "crosstalk": ub.get.crosstalk_contrasts(bulk, "a"),
            }
            for test, table in tables.items():
                small = {f"p < {cut}": (table["pvalue"].dropna() < cut).mean() for cut in (0.05, 0.001)}
                rows.append({"key": key, "test": test, "split": draw, "calls": (table["padj"] < ALPHA).sum(), **small})
        bulk.obs["group"] = rng.permutation(bulk.obs["group"].to_numpy())
    table = pd.DataFrame(rows).set_index(["key", "test"])
    null = table[table["split"] > 0].groupby(["key", "test"], sort=False)
    return (
        null[["p < 0.05", "p < 0.001"]]
        .mean()
        .assign(
            splits_with_calls=null["calls"].agg(np.count_nonzero),
            most_calls=null["calls"].max(),
            subtypes=table.loc[table["split"] == 0, "calls"],
        )
    )


if __name__ == "__main__":
    ub.settings.verbosity = "warning"
    steps = {step.__name__: step for step in (known, on_top, planted, whole, small, widespread, random)}
    for name in sys.argv[1:] or steps:
        print(steps[name]().round(4).to_string(), flush=True)
