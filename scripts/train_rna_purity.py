"""Train the `rna` purity model, score it on left-out cancers and organs, and list TUMERIC's marker genes.

python scripts/train_rna_purity.py [--left-out FILE]

The data are those of benchmarks/README.md. FILE takes each tumour's purity by a model that did not see its cancer.
"""

import argparse
from dataclasses import fields, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from _rna_purity_data import (
    CANCERS,
    TISSUES,
    Samples,
    blank_model,
    epithelial_markers,
    expression,
    host_markers,
    per_million,
    read_samples,
    samples,
    stromal_markers,
)
from scipy import optimize

from unbulk._purity.methods import TYPICAL_SD
from unbulk._purity.rna import NORMAL_LIKE, UNFAMILIAR, RnaModel

TARGET = Path(__file__).resolve().parents[1] / "src" / "unbulk" / "_data"
PENALTY, NORMAL_PENALTY = 0.0015, 0.005  # ridge penalties, of the samples' summed squared norms
# Weights beside a cancer's of 1: the cancers' mean purities, which owe much to how each cohort was collected; blood,
# as a purity of 0; and tumours that are diluted with normal tissue, which is stroma too.
BETWEEN_CANCERS, OF_BLOOD, OF_DILUTION = 0.1, 0.1, 0.15
N_DILUTED, SHRINKAGE = 30, 0.75
# A gene counts less if its correlation with purity differs between cancers, or its level does, beyond their purities.
UNEVEN_CORRELATION, UNEVEN_LEVEL = 30, 2
MARKER_SHARE = 0.25
LOW_BEND, HIGH_BEND = 0.2, 0.08  # how far from 0 and from 1 the scale begins to flatten
ATLAS_SHARE = 0.3  # of the normal samples' weight
MOST_SAMPLES = 100  # of a set, for the score of normal tissue


def dilute(model: RnaModel, cancer: Samples, tissues: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Mix some tumours with normal tissues; return the changes in their genes' scores and in their linear score."""
    rng = np.random.default_rng(0)
    rows, shares = rng.choice(len(cancer.purity), N_DILUTED, replace=False), rng.uniform(0.1, 0.6, (N_DILUTED, 1))
    tumours = per_million(cancer.values.iloc[rows] / np.exp(model.lengths * ("counts" in CANCERS[cancer.organ])))
    added = per_million(tissues.sample(N_DILUTED, random_state=rng)).to_numpy()
    mixed = tumours.to_numpy() + shares * np.nan_to_num(added - tumours.to_numpy())
    scores = samples(model, cancer.organ, False, pd.DataFrame(mixed, columns=model.genes)).scores
    of_hosts = (model.host_losses(scores) - model.host_losses(cancer.scores[rows]))[:, 0]
    return scores - cancer.scores[rows], np.minimum(of_hosts - SHRINKAGE * shares[:, 0] * cancer.purity[rows], 0)


def ridge(rows: np.ndarray, targets: np.ndarray, emphasis: np.ndarray, penalty: float) -> np.ndarray:
    """Fit weights whose prior SD is proportional to `emphasis`."""
    design = (rows * emphasis).astype(np.float32, copy=False)
    gram = (design @ design.T).astype(float)
    return emphasis * (np.linalg.solve(gram + penalty * np.trace(gram) * np.eye(len(gram)), targets) @ design)


def gene_emphasis(cancers: list[Samples]) -> np.ndarray:
    """Favour the genes that follow purity, and do so alike in all cancers."""
    centres, means = np.array([c.scores.mean(axis=0) for c in cancers]), np.array([c.purity.mean() for c in cancers])
    sds = np.array([c.scores.std(axis=0) for c in cancers]) + 0.01
    slopes = np.array([(c.purity - c.purity.mean()) @ c.scores / c.purity.var() / len(c.purity) for c in cancers])
    correlations = slopes * np.array([[c.purity.std()] for c in cancers]) / sds
    average = partial(np.average, axis=0, weights=[np.sqrt(len(c.purity)) for c in cancers])
    uneven_correlation = average((correlations - average(correlations)) ** 2)
    uneven_level = (centres - np.outer(means, average(slopes))).var(axis=0)
    spread = np.sqrt(sds.mean(axis=0) ** 2 + UNEVEN_LEVEL * uneven_level)
    return np.abs(average(correlations)) / (1 + UNEVEN_CORRELATION * uneven_correlation) / spread


def fit_purity(model: RnaModel, cancers: list[Samples], blood: np.ndarray, left_out: str = "") -> RnaModel:
    """Blend a ridge regression within cancers with a plain score of stromal markers, which travels better."""
    model = replace(model, hosts=host_markers(cancers))
    cancers = [replace(c, purity=c.purity + model.host_losses(c.scores)[:, 0]) for c in cancers]
    centres, means = np.array([c.scores.mean(axis=0) for c in cancers]), np.array([c.purity.mean() for c in cancers])
    sizes, centre = np.array([len(c.purity) for c in cancers]), centres.mean(axis=0)
    # A cancer's weight grows with the square root of its size.
    factors = (sizes / sizes.mean()) ** 0.25 / np.sqrt(sizes)
    rows = np.vstack([np.float32(f) * (c.scores - own) for c, own, f in zip(cancers, centres, factors, strict=True)])
    target = np.concatenate([f * (c.purity - c.purity.mean()) for c, f in zip(cancers, factors, strict=True)])
    tissues = expression("profiles/hpa_tissues")[0].reindex(columns=model.genes)
    tissues = tissues[~tissues.index.str.contains(TISSUES.get(left_out, left_out or "^$"))]
    # The score is shrunk towards the mean purity, so what is known exactly is shrunk too.
    blocks = [
        (1, rows, target),
        (BETWEEN_CANCERS, centres - centre, means - means.mean()),
        (OF_BLOOD / np.sqrt(len(blood)), blood - centre, np.full(len(blood), -SHRINKAGE * means.mean())),
    ]
    for changes, losses in (dilute(model, cancer, tissues) for cancer in cancers):
        blocks.append((OF_DILUTION / np.sqrt(N_DILUTED), changes, losses))
    design, targets = (np.concatenate([np.float32(block[0]) * block[side] for block in blocks]) for side in (1, 2))
    weights, markers = ridge(design, targets, gene_emphasis(cancers), PENALTY), stromal_markers(left_out)
    score = rows @ markers
    weights = (1 - MARKER_SHARE) * weights + MARKER_SHARE * markers * (score @ target) / (score @ score)
    influence = weights * (rows @ weights @ rows)
    return replace(model, centre=centre, weights=weights, influence=influence / influence.sum())


def fit_scale(model: RnaModel, cancers: list[Samples], scores: list[np.ndarray]) -> RnaModel:
    """Stretch left-out scores to ABSOLUTE's mean and SD within cancers, by a line that flattens at both ends."""

    def curve(score: np.ndarray, level: float, slope: float) -> np.ndarray:
        line = LOW_BEND * np.logaddexp(0, (level + slope * score) / LOW_BEND)
        return np.maximum(1 - HIGH_BEND * np.logaddexp(0, (1 - line) / HIGH_BEND), 0)

    def gaps(line: np.ndarray) -> np.ndarray:
        pairs = [(curve(score, *line), cancer.purity) for score, cancer in zip(scores, cancers, strict=True)]
        return np.sqrt([len(own) for own in scores]) @ [(x.mean() - y.mean(), x.std() - y.std()) for x, y in pairs]

    grid = np.linspace(-0.5, 1.3, 181)
    purities = curve(grid, *optimize.root(gaps, [-0.3, 1.5]).x)
    return replace(model, knots=np.array([grid - mean_purity(cancers), purities]))


def mean_purity(cancers: list[Samples]) -> float:
    """Return the purity that a score of 0 stands for, in a model of these cancers."""
    return np.mean([cancer.purity.mean() for cancer in cancers])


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


def by_influence(model: RnaModel) -> RnaModel:
    """Order the genes, so that the first few thousand can stand for all."""
    influence = np.abs(model.influence) + np.abs(model.normal_influence)
    return model.subset(np.lexsort([-influence, np.isnan(model.hosts).all(axis=1)]))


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
        "within 1.64 sd": np.mean(np.abs(purity - truth) < 1.64 * TYPICAL_SD["rna"]),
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
    blood = np.vstack([s.scores for s in sets if s.organ == "blood"])
    models = [fit_purity(blank, rest, blood, c.organ) for c, rest in zip(cancers, rests, strict=True)]
    scores = {
        cancer.organ: mean_purity(rest) + model.purity_scores(cancer.scores)[:, 0]
        for cancer, rest, model in zip(cancers, rests, models, strict=True)
    }
    purities, table = [], {}
    for cancer, rest, model in zip(cancers, rests, models, strict=True):
        purity, table[cancer.organ] = score_purity(fit_scale(model, rest, [scores[c.organ] for c in rest]), cancer)
        purities.append(purity)
    print(pd.DataFrame(table).assign(mean=lambda t: t.mean(axis=1)).round(3).to_string(), flush=True)
    purity, truth = pd.concat(purities).rename("purity"), np.concatenate([c.purity for c in cancers])
    print(f"Pooled: r {np.corrcoef(purity, truth)[0, 1]:.3f}, slope on ABSOLUTE {np.polyfit(truth, purity, 1)[0]:.3f}")
    if path:
        purity.to_csv(path)

    model = fit_scale(fit_purity(blank, cancers, blood), cancers, list(scores.values()))
    print("Taken for normal tissue:", score_normal(model, sets, tissues).round(2).to_string(), sep="\n")
    model = by_influence(fit_normal(model, sets, tissues.scores))
    names = [field.name for field in fields(model) if field.name not in ("genes", "folds")]
    arrays = {name: getattr(model, name).astype(np.float32) for name in names}
    np.savez_compressed(TARGET / "rna_purity.npz", genes=model.genes.astype("S"), **arrays)
    for name, markers in {"stromal": stromal_markers() > 0, "epithelial": epithelial_markers()}.items():
        (TARGET / f"{name}_markers.txt").write_text("".join(f"{gene}\n" for gene in sorted(blank.genes[markers])))
    print(f"Saved {len(model.genes)} genes.")


if __name__ == "__main__":
    main()
