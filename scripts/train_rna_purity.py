"""Train the `rna` purity model, score it on left-out cancers and organs, and list the stroma's marker genes.

python scripts/train_rna_purity.py [--left-out FILE]

The data are those of benchmarks/README.md. FILE takes each tumour's purity by a model that did not see its cancer.
"""

import argparse
import sys
from dataclasses import dataclass, fields, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from unbulk._io.genes import gene_info, gene_lengths
from unbulk._purity.rna import NORMAL_LIKE, UNFAMILIAR, RnaModel, gene_folds, normal_scores, unit_free_scores

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "benchmarks"))
from _data import read  # noqa: E402

TARGET = ROOT / "src" / "unbulk" / "_data"
# Cancers with ABSOLUTE's purity, by organ.
CANCERS = {
    "breast": "tcga_brca_counts",
    "skin": "tcga_skcm_counts",
    "brain": "tcga_gbm_counts",
    "lung": "tcga_luad_fpkmuq",
    "liver": "tcga_lihc_fpkm",
    "bile duct": "tcga_chol_counts",
    "uterus": "tcga_ucs_counts",
}
# Tumours from other laboratories and protocols, so that what is not TCGA is not taken for normal tissue.
OTHER_TUMOURS = {"cptac_ucec_rna": "uterus", "hgsc_lee2020_cohort": "ovary", "hgsc_hippen2023_bulk": "ovary"}
BLOOD = ("pbmc_finotello2019_bulk", "blood_newman2019_bulk")
NORMAL_ORGANS = {
    "BLCA": "bladder",
    "ESCA": "oesophagus",
    "LIHC": "liver",
    "PRAD": "prostate",
    "STAD": "stomach",
    "THCA": "thyroid",
    "UCEC": "uterus",
}
# The atlas tissues that are left out with each organ.
TISSUES = {
    "breast": "breast|adipose",
    "brain": "brain|cereb|amyg|gangl|hippo|hypoth|midbr|spinal",
    "liver": "liver|gall",
    "bile duct": "liver|gall",
    "uterus": "uter|endomet",
    "oesophagus": "esoph",
    "ovary": "ovary|fallop",
    "blood": "blood|marrow",
}
ATLASES = {
    "breast": "breast_wu2021_states",
    "skin": "melanoma_tirosh2016_states",
    "lung": "lung_xing2021_states",
    "ovary": "hgsc_hippen2023_ref",
}
NOT_STROMA = ["Normal Epithelial", "Epithelial", "Erythroblast"]
PENALTY, NORMAL_PENALTY = 0.0015, 0.005  # ridge penalties, of the samples' summed squared norms
BETWEEN_CANCERS = 0.1  # the weight of the cancers' mean purities, which owe much to how each cohort was collected
MARKER_SHARE = 0.25
MARKER_LOG2_FOLD, LEAST_LOG2_FOLD = 3.5, 2.0  # stroma over cancer: the atlases' median, and in every atlas
ATLAS_SHARE = 0.3  # of the normal samples' weight
MOST_SAMPLES = 100  # of a set, for the score of normal tissue
KNOT_LEVELS = [0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98]


@dataclass(frozen=True)
class Samples:
    """Tumours or normal samples of one organ and study."""

    organ: str
    is_normal: bool
    values: pd.DataFrame
    scores: np.ndarray
    purity: np.ndarray | None = None


@cache
def expression(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read a data set's protein-coding genes by symbol, and its samples' annotations."""
    data = read(name)
    info = gene_info(data.var)
    kept = (info["protein_coding"] == 1) & ~info["chromosome"].isin(["MT", "Y"])
    kept &= ~info["symbol"].where(kept).duplicated()
    values = data.X[:, kept.to_numpy()]
    values = values.toarray() if sparse.issparse(values) else values
    return pd.DataFrame(values, data.obs_names, info.loc[kept, "symbol"], np.float32), data.obs


def per_million(values: pd.DataFrame) -> pd.DataFrame:
    """Scale each row."""
    return values.div(values.sum(axis=1) / 1e6, axis=0)


def blank_model() -> RnaModel:
    """Choose the genes that most cancers express, and find their usual ranks."""
    tables = [expression(f"bulk/{name}") for name in CANCERS.values()]
    medians = [per_million(values[obs["sample_type"] != "normal"]).median() for values, obs in tables]
    medians = pd.concat(medians, axis=1).dropna()
    medians = medians[(medians.max(axis=1) > 2) & (medians.median(axis=1) > 0.5)]
    lengths = gene_lengths(pd.DataFrame(index=medians.index))
    medians, lengths = medians[lengths > 0], lengths[lengths > 0]
    genes = medians.index.to_numpy(str)
    folds, zeros = gene_folds(genes), np.zeros(len(genes))
    per_base = medians.to_numpy().T / np.array([lengths ** ("counts" in name) for name in CANCERS.values()])
    expected = normal_scores(normal_scores(per_base, folds).mean(axis=0)[None], folds)[0]
    return RnaModel(np.zeros((2, 1)), np.zeros(()), genes, folds, expected, np.log(lengths / 3000), *[zeros] * 5)


def samples(
    model: RnaModel, organ: str, is_normal: bool, values: pd.DataFrame, purity: pd.Series | None = None
) -> Samples:
    """Score samples; a gene that their study lacks takes its usual score."""
    values = values.reindex(columns=model.genes)
    known = values.notna().all().to_numpy()
    own, scores = model.subset(known), np.tile(model.expected.astype(np.float32), (len(values), 1))
    scores[:, known] = unit_free_scores(values.to_numpy()[:, known], own.folds, own.expected, own.lengths)
    return Samples(organ, is_normal, values, scores, None if purity is None else purity.to_numpy(float))


def read_samples(model: RnaModel) -> tuple[list[Samples], Samples]:
    """Return the sets of tumours and of normal samples, and the atlases' normal tissues."""
    sets = []
    for name, organ in ({name: organ for organ, name in CANCERS.items()} | OTHER_TUMOURS).items():
        values, obs = expression(f"bulk/{name}")
        is_normal = obs.get("sample_type", pd.Series("", obs.index)).astype(str).str.contains("normal")
        purity = obs["purity_absolute"][~is_normal].dropna() if name in CANCERS.values() else None
        sets.append(
            samples(model, organ, False, values[~is_normal] if purity is None else values.loc[purity.index], purity)
        )
        if is_normal.sum() > 2:
            sets.append(samples(model, organ, True, values[is_normal]))
    values, obs = expression("bulk/tcga_normals_counts")
    sets += [samples(model, organ, True, values[obs["cancer_type"] == code]) for code, organ in NORMAL_ORGANS.items()]
    sets += [samples(model, "blood", True, expression(f"bulk/{name}")[0]) for name in BLOOD]
    tissues = pd.concat(
        [expression(f"profiles/{name}")[0] for name in ("gtex_tissue_means", "hpa_tissues")], join="inner"
    )
    return sets, samples(model, "atlas", True, tissues[~tissues.index.str.startswith("Cells")])


def stromal_markers(genes: np.ndarray, left_out: str = "") -> np.ndarray:
    """Tell which genes the atlases' immune, vessel and connective cells express, and their cancer cells do not."""
    folds = []
    for atlas in (atlas for organ, atlas in ATLASES.items() if organ != left_out):
        values, obs = expression(f"single_cell/{atlas}")
        levels = per_million(values.reindex(columns=genes)).groupby(obs["cell_type"].astype(str).to_numpy()).mean() + 1
        malignant = read(f"single_cell/{atlas}").uns.get("malignant", "Epithelial cells")
        folds.append(np.log2(levels.drop([malignant, *NOT_STROMA], errors="ignore").mean() / levels.loc[malignant]))
    return (np.median(folds, axis=0) > MARKER_LOG2_FOLD) & (np.min(folds, axis=0) > LEAST_LOG2_FOLD)


def ridge(rows: np.ndarray, targets: np.ndarray, emphasis: np.ndarray, penalty: float) -> np.ndarray:
    """Fit weights whose prior SD is proportional to `emphasis`."""
    design = (rows * emphasis).astype(np.float32, copy=False)
    gram = (design @ design.T).astype(float)
    return emphasis * (np.linalg.solve(gram + penalty * np.trace(gram) * np.eye(len(gram)), targets) @ design)


def fit_purity(model: RnaModel, cancers: list[Samples], markers: np.ndarray) -> RnaModel:
    """Blend a ridge regression within cancers with a plain score of stromal markers, which travels better."""
    centres, means = np.array([c.scores.mean(axis=0) for c in cancers]), np.array([c.purity.mean() for c in cancers])
    sizes = np.array([len(c.purity) for c in cancers])
    # A cancer's weight grows with the square root of its size.
    factors = (sizes / sizes.mean()) ** 0.25 / np.sqrt(sizes)
    within = [np.float32(f) * (c.scores - centre) for c, centre, f in zip(cancers, centres, factors, strict=True)]
    targets = [f * (c.purity - c.purity.mean()) for c, f in zip(cancers, factors, strict=True)]
    sds = np.array([c.scores.std(axis=0) for c in cancers]) + 0.01
    covariances = np.array([(c.purity - c.purity.mean()) @ c.scores / c.purity.std() for c in cancers]) / sizes[:, None]
    correlation = np.average(covariances / sds, axis=0, weights=np.sqrt(sizes))
    rows, target, centre = np.vstack(within), np.concatenate(targets), centres.mean(axis=0)
    weights = ridge(
        np.vstack([rows, BETWEEN_CANCERS * (centres - centre)]),
        np.append(target, BETWEEN_CANCERS * (means - means.mean())),
        np.abs(correlation) / sds.mean(axis=0),
        PENALTY,
    )
    score = rows @ markers
    weights = (1 - MARKER_SHARE) * weights + MARKER_SHARE * markers * (score @ target) / (score @ score)
    influence = weights * (rows @ weights @ rows)
    return replace(model, centre=centre, weights=weights, influence=influence / influence.sum())


def fit_scale(model: RnaModel, cancers: list[Samples], scores: list[np.ndarray]) -> RnaModel:
    """Give left-out scores the distribution of ABSOLUTE's purities, so that no end of the scale is shrunk."""
    weights = np.concatenate([np.full(len(score), len(score) ** -0.5) for score in scores])
    x, y = (
        np.quantile(np.concatenate(values), KNOT_LEVELS, weights=weights, method="inverted_cdf")
        for values in (scores, [c.purity for c in cancers])
    )
    at_zero = x[0] - y[0] * (x[2] - x[0]) / (y[2] - y[0])
    return replace(model, knots=np.array([[at_zero, *x, 2 * x[-1] - x[-2]], [0, *y, 1]]))


def fit_normal(model: RnaModel, sets: list[Samples], tissues: np.ndarray) -> RnaModel:
    """Regress being normal on the genes, with the same weight for tumours as for normals, and for each set."""
    tumours, normals = (
        [s.scores[_is_familiar(model, s)][:MOST_SAMPLES] for s in sets if s.is_normal == kind] for kind in (False, True)
    )
    shares = [1 / len(tumours)] * len(tumours) + [(1 - ATLAS_SHARE) / len(normals)] * len(normals) + [ATLAS_SHARE]
    blocks = [*tumours, *normals, tissues]
    weights = np.concatenate([np.full(len(b), share / len(b)) for b, share in zip(blocks, shares, strict=True)])
    of_tumours, of_normals = (np.array([block.mean(axis=0) for block in kind]) for kind in (tumours, normals))
    variance = np.mean([block.var(axis=0) for block in tumours + normals], axis=0)
    variance += of_tumours.var(axis=0) + np.vstack([of_normals, tissues]).var(axis=0)
    gap, rows = of_normals.mean(axis=0) - of_tumours.mean(axis=0), np.vstack(blocks)
    middle, roots = weights @ rows / 2, np.sqrt(weights)
    targets = (np.arange(len(rows)) >= sum(map(len, tumours))) - 0.5
    fitted = ridge((rows - middle) * roots[:, None], targets * roots, np.abs(gap) / variance, NORMAL_PENALTY)
    return replace(
        model,
        normal_intercept=np.array(0.5 + (model.centre - middle) @ fitted),
        normal_weights=fitted,
        normal_influence=fitted * gap / (fitted @ gap),
    )


def _is_familiar(model: RnaModel, own: Samples) -> np.ndarray:
    return np.array([np.corrcoef(row, model.expected)[0, 1] > UNFAMILIAR for row in own.scores])


def score_purity(model: RnaModel, cancer: Samples) -> tuple[pd.Series, dict[str, float]]:
    """Compare a model with ABSOLUTE, also on a fifth of the genes and in the other unit."""
    values, truth = cancer.values.to_numpy(), cancer.purity
    fifth = np.random.default_rng(0).random(len(model.genes)) < 0.2
    purity = model.predict(values)[0][:, 0]
    other_unit = values * np.exp(model.lengths * (-1 if "counts" in CANCERS[cancer.organ] else 1))
    return pd.Series(purity, cancer.values.index), {
        "tumours": len(truth),
        "r": np.corrcoef(purity, truth)[0, 1],
        "r, a fifth of the genes": np.corrcoef(model.subset(fifth).predict(values[:, fifth])[0][:, 0], truth)[0, 1],
        "RMSE": np.sqrt(np.mean((purity - truth) ** 2)),
        "bias": np.mean(purity - truth),
        "SD over ABSOLUTE's": purity.std() / truth.std(),
        "slope on ABSOLUTE": np.polyfit(truth, purity, 1)[0],
        "slope of ABSOLUTE": np.polyfit(purity, truth, 1)[0],
        "change with the unit": np.abs(model.predict(other_unit)[0][:, 0] - purity).mean(),
    }


def score_normal(model: RnaModel, sets: list[Samples], tissues: Samples) -> pd.DataFrame:
    """Return the share of each left-out organ's tumours and normal samples that are taken for normal."""
    rows = []
    for organ in dict.fromkeys(s.organ for s in sets):
        pattern = TISSUES.get(organ, organ)
        others = [s for s in sets if TISSUES.get(s.organ, s.organ) != pattern]
        fitted = fit_normal(model, others, tissues.scores[~tissues.values.index.str.contains(pattern, case=False)])
        for own in (s for s in sets if s.organ == organ):
            calls = fitted.normal_intercept + (own.scores - model.centre) @ fitted.normal_weights > NORMAL_LIKE
            rows += [(organ, "normal" if own.is_normal else "tumour", call) for call in calls]
    return pd.DataFrame(rows, columns=["organ", "kind", "call"]).pivot_table("call", "organ", "kind", margins=True)


def main() -> None:
    """Print the scores, and save the model of all samples."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--left-out", type=Path)
    path = parser.parse_args().left_out
    blank = blank_model()
    sets, tissues = read_samples(blank)
    cancers = [s for s in sets if s.purity is not None]
    rests = [[other for other in cancers if other is not cancer] for cancer in cancers]
    models = [
        fit_purity(blank, rest, stromal_markers(blank.genes, c.organ)) for c, rest in zip(cancers, rests, strict=True)
    ]
    scores = {c.organ: (c.scores - model.centre) @ model.weights for c, model in zip(cancers, models, strict=True)}
    purities, table = [], {}
    for cancer, rest, model in zip(cancers, rests, models, strict=True):
        purity, table[cancer.organ] = score_purity(fit_scale(model, rest, [scores[c.organ] for c in rest]), cancer)
        purities.append(purity)
    print(pd.DataFrame(table).assign(mean=lambda t: t.mean(axis=1)).round(3).to_string(), flush=True)
    if path:
        pd.concat(purities).rename("purity").to_csv(path)

    markers = stromal_markers(blank.genes)
    model = fit_scale(fit_purity(blank, cancers, markers), cancers, list(scores.values()))
    print("Taken for normal tissue:", score_normal(model, sets, tissues).round(2).to_string(), sep="\n")
    model = fit_normal(model, sets, tissues.scores)
    model = model.subset(np.argsort(-np.abs(model.influence) - np.abs(model.normal_influence)))
    names = [field.name for field in fields(model) if field.name not in ("genes", "folds")]
    arrays = {name: getattr(model, name).astype(np.float32) for name in names}
    np.savez_compressed(TARGET / "rna_purity.npz", genes=model.genes.astype("S"), **arrays)
    (TARGET / "stromal_markers.txt").write_text("".join(f"{gene}\n" for gene in sorted(blank.genes[markers])))
    print(f"Saved {len(model.genes)} genes and {markers.sum()} markers.")


if __name__ == "__main__":
    main()
