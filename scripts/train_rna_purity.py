"""Train the `rna` purity model on the TCGA cohorts in ../shared/data, and score it on left-out cancer types.

python scripts/train_rna_purity.py
"""

from dataclasses import dataclass, fields
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd

from unbulk._io.genes import gene_info, locate_genes
from unbulk._purity.estimate import estimate_purity, estimate_scores
from unbulk._purity.rna import NORMAL_LIKE, RnaModel, gene_folds, normal_scores

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared" / "data"
TYPES = ("brca", "skcm", "gbm")
ATLASES = {
    "brca": "breast_wu2021_states",
    "skcm": "melanoma_tirosh2016_states",
    "luad": "lung_xing2021_states",
    "ov": "hgsc_hippen2023_ref",
}
PENALTY = 0.0015  # of the samples' summed squared norms
NORMAL_WEIGHT = 0.1
MARKER_SHARE = 0.3
MARKER_LOG2_FOLD = 2.5
NORMAL_GENES = 150  # in each direction


@dataclass(frozen=True)
class Cohort:
    """Expression by symbol, as counts and per base, and what is known of each sample."""

    counts: pd.DataFrame
    per_base: pd.DataFrame
    purity: np.ndarray
    is_normal: np.ndarray


def read_cohort(name: str) -> Cohort:
    """Read a cohort's protein-coding genes."""
    bulk = ad.read_h5ad(DATA / "bulk" / f"tcga_{name}_counts.h5ad")
    info = gene_info(bulk.var)
    kept = (info["protein_coding"] == 1) & ~info["chromosome"].isin(["MT", "Y"]) & bulk.var["exon_length"].notna()
    kept &= ~info["symbol"].where(kept).duplicated(keep=False)
    counts = pd.DataFrame(np.asarray(bulk.X[:, kept.to_numpy()], np.float32), columns=info.loc[kept, "symbol"])
    is_normal = bulk.obs["sample_type"].astype(str).str.contains("normal", case=False).to_numpy()
    per_base = counts / bulk.var.loc[kept, "exon_length"].to_numpy(np.float32)
    return Cohort(counts, per_base, bulk.obs["purity_absolute"].to_numpy(float), is_normal)


def stromal_log2_fold(atlas: str, genes: pd.Index) -> np.ndarray:
    """Compare each gene's highest level in a normal cell type with its level in the cancer cells."""
    states = ad.read_h5ad(DATA / "single_cell" / f"{atlas}.h5ad")
    found = locate_genes(states.var, genes)
    counts = states.X.toarray()[:, found] * (found >= 0)
    cpm = pd.DataFrame(1e6 * counts / counts.sum(axis=1, keepdims=True))
    levels = cpm.groupby(states.obs["cell_type"].astype(str).to_numpy()).mean() + 5
    malignant = states.uns.get("malignant", "Epithelial cells")
    return np.log2(levels.drop(malignant).max() / levels.loc[malignant]).to_numpy()


def train(cohorts: list[Cohort], atlases: list[str]) -> RnaModel:
    """Blend a ridge regression with a plain score of stromal markers, which travels better to other tissues."""
    medians = pd.concat([c.counts.div(c.counts.sum(axis=1) / 1e6, axis=0).median() for c in cohorts], axis=1).dropna()
    genes = medians.index[(medians.max(axis=1) > 2) & (medians.median(axis=1) > 0.3)]
    folds = gene_folds(genes)
    within, purities, correlations, sds, centres, means, other_rows, other_targets, normals = ([] for _ in range(9))
    for cohort in cohorts:
        as_counts, per_base = (normal_scores(x[genes].to_numpy(), folds) for x in (cohort.counts, cohort.per_base))
        scores, labelled = (as_counts + per_base) / 2, ~np.isnan(cohort.purity)
        centres.append(scores[labelled].mean(axis=0))
        means.append(cohort.purity[labelled].mean())
        # Each cancer type weighs the same.
        within.append((scores[labelled] - centres[-1]) / np.sqrt(labelled.sum()))
        purities.append((cohort.purity[labelled] - means[-1]) / np.sqrt(labelled.sum()))
        sds.append(np.linalg.norm(within[-1], axis=0) + 0.01)
        correlations.append(purities[-1] @ within[-1] / sds[-1] / np.linalg.norm(purities[-1]))
        # The unit must not matter.
        other_rows.append((as_counts - per_base).mean(axis=0, keepdims=True))
        other_targets.append([0.0])
        if cohort.is_normal.sum() > 2:  # normal tissue has a purity of 0
            weight = NORMAL_WEIGHT / np.sqrt(cohort.is_normal.sum())
            other_rows.append(weight * (scores[cohort.is_normal] - centres[-1]))
            other_targets.append(np.full(cohort.is_normal.sum(), -weight * means[-1]))
            normals.append(scores[cohort.is_normal].mean(axis=0))
    centre, mean_purity, correlation, sd = (np.mean(x, axis=0) for x in (centres, means, correlations, sds))
    rows, targets = np.vstack(within), np.concatenate(purities)

    emphasis = np.sqrt(np.abs(correlation) / sd)
    design = np.vstack([rows, *other_rows, centres - centre]) * emphasis
    gram = design @ design.T
    gram += PENALTY * np.trace(gram[: len(rows), : len(rows)]) * np.eye(len(gram))
    ridge = emphasis * (np.linalg.solve(gram, np.concatenate([targets, *other_targets, means - mean_purity])) @ design)

    stromal = np.median([stromal_log2_fold(atlas, genes) for atlas in atlases], axis=0)
    markers = (stromal > MARKER_LOG2_FOLD) & (correlation < 0)
    score = rows @ markers
    weights = (1 - MARKER_SHARE) * ridge + MARKER_SHARE * markers * (score @ targets) / (score @ score)
    influence = weights * (rows @ weights @ rows)

    # Genes that are higher, or lower, in every normal tissue than in every tumour type.
    normal_weights = np.zeros(len(genes))
    for sign in (1, -1):
        margin = (np.min(sign * np.array(normals), axis=0) - np.max(sign * np.array(centres), axis=0)) / (sd + 0.1)
        normal_weights[np.argsort(-margin)[:NORMAL_GENES]] = sign
    normal_influence = normal_weights * (np.mean(normals, axis=0) - centre)
    model = RnaModel(
        mean_purity,
        genes.to_numpy(str),
        folds,
        centre,
        normal_scores(centre[None], folds)[0],
        weights,
        influence / influence.sum(),
        normal_weights / normal_influence.sum(),
        normal_influence / normal_influence.sum(),
    )
    return model.subset(np.argsort(-np.abs(model.influence) - model.normal_influence))


def score(model: RnaModel, cohort: Cohort) -> dict[str, float]:
    """Compare the model and ESTIMATE with ABSOLUTE."""
    lists = DATA / "oracles" / "estimate"
    common = np.sort(pd.read_csv(lists / "common_genes.tsv", sep="\t")["symbol"].to_numpy(str))
    found = locate_genes(pd.DataFrame(index=cohort.counts.columns), common)
    sets = pd.read_csv(lists / "gene_sets.tsv", sep="\t").groupby("set")["symbol"]
    signatures = [np.isin(common[found >= 0], genes) for _, genes in sets]
    estimate = estimate_purity(estimate_scores(cohort.per_base.to_numpy()[:, found[found >= 0]], signatures))
    model = model.subset(pd.Index(model.genes).isin(cohort.counts.columns))
    tenth = np.random.default_rng(0).random(len(model.genes)) < 0.1
    purity, normal, _ = model.predict(cohort.counts[model.genes].to_numpy())
    predictions = {
        "r, counts": purity[:, 0],
        "r, TPM": model.predict(cohort.per_base[model.genes].to_numpy())[0][:, 0],
        "r, a tenth of the genes": model.subset(tenth).predict(cohort.counts[model.genes[tenth]].to_numpy())[0][:, 0],
        "r, ESTIMATE": estimate,
    }
    return {
        "tumours": np.isfinite(cohort.purity).sum(),
        **pd.DataFrame(predictions).corrwith(pd.Series(cohort.purity)),
        "RMSE": np.sqrt(np.nanmean((purity[:, 0] - cohort.purity) ** 2)),
        "RMSE, ESTIMATE": np.sqrt(np.nanmean((estimate - cohort.purity) ** 2)),
        "tumours flagged": np.mean(normal[~cohort.is_normal] > NORMAL_LIKE),
    }


def main() -> None:
    """Print the scores on left-out types, and save the model of all three."""
    cohorts = {name: read_cohort(name) for name in TYPES}
    scores = {}
    for left_out, cohort in cohorts.items():
        atlases = [atlas for name, atlas in ATLASES.items() if name != left_out]
        scores[left_out] = score(train([c for c in cohorts.values() if c is not cohort], atlases), cohort)
    table = pd.DataFrame(scores)
    print(table.assign(mean=table.mean(axis=1)).round(3).to_string())

    model = train(list(cohorts.values()), list(ATLASES.values()))
    arrays = {field.name: getattr(model, field.name).astype(np.float32) for field in fields(model)[3:]}
    path = ROOT / "src" / "unbulk" / "_data" / "rna_purity.npz"
    np.savez_compressed(path, mean_purity=model.mean_purity, genes=model.genes.astype("S"), **arrays)
    print(f"Saved {len(model.genes)} genes in {path.stat().st_size // 1000} kB.")


if __name__ == "__main__":
    main()
