"""Programmes in TCGA and in mixtures: `python benchmarks/programs.py [breast|melanoma|lung|planted]`."""

import sys
import warnings

import anndata as ad
import numpy as np
import pandas as pd
from _data import read, reference_of
from _spots import breast_states
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import roc_auc_score

import unbulk as ub
from unbulk._io.genes import locate_genes
from unbulk._programs import constants
from unbulk._programs.factorise import factorise

COHORTS = {
    "breast": (
        "bulk/tcga_brca_counts",
        "single_cell/breast_wu2021_states",
        {
            "oestrogen": "ESR1 GATA3 FOXA1 XBP1 PGR TFF1 CA12 GREB1",
            "proliferation": "MKI67 TOP2A CCNB1 BIRC5 UBE2C AURKA CDC20",
            "basal": "KRT5 KRT14 KRT17 FOXC1 SFRP1 MIA",
            "ERBB2": "ERBB2 GRB7 STARD3 PGAP3 MIEN1",
        },
    ),
    "melanoma": (
        "bulk/tcga_skcm_counts",
        "single_cell/melanoma_tirosh2016_states",
        {"MITF": "MITF PMEL MLANA TYR DCT TYRP1", "keratin": "KRT5 KRT14 KRT1 KRT10 KRT6A KRT17 SFN"},
    ),
    # No constant was chosen on this one.
    "lung": (
        "bulk/tcga_luad_fpkmuq",
        "single_cell/lung_xing2021_states",
        {"proliferation": "MKI67 TOP2A CCNB1 BIRC5 UBE2C AURKA CDC20", "NRF2": "NQO1 AKR1C1 AKR1C2 GCLC SLC7A11 GPX2"},
    ),
}
N_HALVINGS, N_PLANTED, N_MEMBERS = 3, 4, 60


def correlations(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Correlate every column of one table with every column of another, over the rows that have all."""
    rows = np.isfinite(one).all(axis=1) & np.isfinite(other).all(axis=1)
    return np.corrcoef(one[rows].T, other[rows].T)[: one.shape[1], one.shape[1] :]


def fitted(bulk: ad.AnnData, reference: ad.AnnData, method: str) -> ad.AnnData:
    """Decompose a copy, and find its cancer cells' programmes."""
    bulk, unit = bulk.copy(), bulk.uns.get("unit")
    if method == "prism":
        ub.tl.prism(bulk, reference, unit=unit, profiles=reference.uns["unbulk_reference"]["malignant"])
    else:
        if "purity" not in bulk.obs:
            ub.tl.purity(bulk)
        ub.tl.tumeric(bulk, "purity", unit=unit, n_bootstraps=0)
    ub.tl.programs(bulk)
    return bulk


def agreement(whole: ad.AnnData, one: ad.AnnData, other: ad.AnnData) -> dict[str, float]:
    """Pair the programmes of two halves one to one, by their genes' weights and by their scores in all samples."""
    found = [ub.get.programs(ub.tl.project(whole, half, copy=True)) for half in (one, other)]
    result = {"paired": min(half.n_vars for half in found) / max(half.n_vars for half in found)}
    for name, tables in (("weights", [f.varm["genes"].to_numpy().T for f in found]), ("scores", [f.X for f in found])):
        table = correlations(*tables)
        paired = table[linear_sum_assignment(-table)]
        result |= {f"{name}, median": np.median(paired), f"{name}, mean": paired.mean()}
    return result


def cohort(name: str) -> None:
    """Set the programmes beside known markers, the shares, and those of halves that were fitted apart."""
    bulk_name, reference_name, markers = COHORTS[name]
    bulk, reference = read(bulk_name), reference_of(read(reference_name))
    bulk.uns["unit"] = "fpkm" if "fpkm" in bulk_name else "counts"
    bulk = bulk[~bulk.obs["sample_type"].str.contains("(?i)normal")].copy()
    bulk = bulk[:, np.ravel(bulk.X.mean(axis=0)) >= 1].copy()
    logged = np.log2(1 + 1e6 * (values := bulk.to_df().to_numpy()) / values.sum(axis=1, keepdims=True))
    known = np.column_stack([logged[:, locate_genes(bulk.var, g.split())].mean(axis=1) for g in markers.values()])
    for method in ("prism", "tumeric"):
        whole = fitted(bulk, reference, method)
        found = ub.get.programs(whole)
        print(f"\n{name}, {bulk.n_obs} tumours, {method}: {', '.join(found.var['name'])}")
        for marker, row in zip(markers, correlations(known, found.X), strict=True):
            print(f"  {marker}: r = {row.max():.2f} ({found.var['name'].iloc[row.argmax()]})")
        if name == "breast":  # bulk markers of the basal cancer also come from normal myoepithelium
            scores = found.to_df().iloc[:, correlations(known, found.X)[list(markers).index("basal")].argmax()].dropna()
            auc = roc_auc_score(whole.obs["pam50"][scores.index].isin(["Basal"]), scores)
            print(f"  basal against PAM50: AUC {auc:.3f}")
        shares = ub.get.fractions(whole).to_numpy()
        print(f"  largest |r| with a share: {np.abs(correlations(shares, found.X)).max():.2f}")
        patients = pd.factorize(bulk.obs_names.str[:12])[0]
        halves = [np.random.default_rng(seed).permutation(bulk.n_obs)[patients] % 2 for seed in range(N_HALVINGS)]
        pairs = ([fitted(bulk[half == side], reference, method) for side in (0, 1)] for half in halves)
        print("  halves:", pd.DataFrame([agreement(whole, *pair) for pair in pairs]).mean().round(2).to_dict())


def mixtures(states: ad.AnnData, strength: float, rng: np.random.Generator) -> tuple[ad.AnnData, np.ndarray]:
    """Mix real cell states into 150 tumours, with programmes in the cancer cells and as many in the fibroblasts."""
    kinds, n = states.obs["cell_type"].astype(str).to_numpy(), 150
    genes = states.var_names[states.to_df().sum() > 1e-5 * states.X.sum()]
    profiles = states[:, genes].X.toarray().astype(float)
    profiles /= profiles.sum(axis=1, keepdims=True)
    types = [states.uns["malignant"], "CAFs", *sorted(set(kinds) - {states.uns["malignant"], "CAFs"})]
    shares, expected, truth = rng.dirichlet([4, 1.5, *[0.4] * (len(types) - 2)], n), 0, None
    for index, kind in enumerate(types):
        own = profiles[kinds == kind]
        # The cancer cells have one profile, so that the planted programmes are their only ones.
        blend = rng.dirichlet(np.full(len(own), 2.0 if index else 1e4), n) @ own
        logs = 0.3 * rng.standard_normal(blend.shape)
        if index < 2:
            levels = strength * rng.standard_normal((n, N_PLANTED))
            members = rng.choice(np.flatnonzero(own.mean(axis=0) > 2e-5), (N_PLANTED, N_MEMBERS), replace=False)
            logs[:, members] += levels[:, :, None] * rng.uniform(0.5, 1.5, members.shape)
            truth = truth if index else levels
        blend *= np.exp(logs)
        expected += shares[:, [index]] * blend / blend.sum(axis=1, keepdims=True)
    counts = rng.poisson(2e7 * expected * rng.lognormal(0, 0.5, len(genes)) * rng.lognormal(0, 0.4, (n, 1)))
    obs = pd.DataFrame(
        {"purity": (shares[:, 0] + rng.normal(0, 0.05, n)).clip(0.02, 0.98)}, [f"T{i}" for i in range(n)]
    )
    return ad.AnnData(counts.astype(np.float32), obs, pd.DataFrame(index=genes)), truth


def raw_programs(bulk: ad.AnnData) -> np.ndarray:
    """Give the bulk's log CPM to the same factorisation, and score its programmes the same way."""
    cpm = 1e6 * bulk.X / bulk.X.sum(axis=1, keepdims=True) + constants.PSEUDO_CPM
    cpm = cpm[:, np.argsort(-np.log(cpm).var(axis=0))[: constants.N_GENES]]
    found = factorise(np.log2(cpm), np.ones(cpm.shape[1]), np.arange(len(cpm)), None, np.random.default_rng(0))
    return np.log2(cpm) @ found.weights


def planted() -> None:
    """Recover the cancer cells' planted programmes, and count the others found. Strength 0 is the control."""
    (states, reference), rows = breast_states(), []
    for strength, seed in ((strength, seed) for strength in (0.0, 0.3, 0.6) for seed in range(3)):
        bulk, truth = mixtures(states, strength, np.random.default_rng(seed))
        scores = {method: ub.get.programs(fitted(bulk, reference, method)).X for method in ("prism", "tumeric")}
        for method, found in (scores | {"raw bulk": raw_programs(bulk)}).items():
            table = correlations(truth, found) if strength and found.size else np.zeros((1, found.shape[1]))
            own = {"r": table.max(axis=1, initial=0).mean(), "others": (table.max(axis=0) < 0.7).sum()}
            rows.append({"strength": strength, "method": method, **own})
    print(pd.DataFrame(rows).groupby(["strength", "method"]).mean().round(2))


if __name__ == "__main__":
    ub.settings.verbosity = "error"
    warnings.simplefilter("ignore", UserWarning)
    for name in sys.argv[1:] or [*COHORTS, "planted"]:
        planted() if name == "planted" else cohort(name)
