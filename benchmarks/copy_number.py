"""Score `tl.copy_number`, each study with a baseline that was fitted without it, and time the shipped one.

python benchmarks/copy_number.py
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from _data import read
from _folder import DATA
from scipy import optimize
from sklearn.metrics import roc_auc_score

import unbulk as ub
from unbulk._copy_number.estimate import _ERROR_FLOOR, _OVERDISPERSION, ANEUPLOID, CopyNumber, Estimator
from unbulk._copy_number.genome import ARMS

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "scripts"))

import fit_copy_number_baseline as fitting

NEVER_FITTED = ["profiles/hpa_tissues", "bulk/immune_nadel2021_array"]
# What is left out together: an organ's tumours and cells, or a pipeline's studies, or all blood.
FOLDS = ("brca|breast", "skcm|melanoma", "luad|lung", "gbm", "lihc", "chol|ucs|normals", "ucec|hgsc")
FOLDS += ("blood|pbmc|array", "gtex|hpa|retina")
HG19_CENTROMERES = (125, 93.3, 91, 50.4, 48.4, 61, 59.9, 45.6, 49, 40.2, 53.7)  # in megabases
HG19_CENTROMERES += (35.8, 17.9, 17.6, 19, 36.6, 24, 17.2, 26.5, 27.5, 13.2, 14.7)


def left_out() -> dict[str, tuple[fitting.Study, Estimator]]:
    """Pair each study with a baseline that has not seen its fold."""
    studies = [fitting.load(name) for name in fitting.TISSUE + fitting.ONLY_CANCER + fitting.OTHERS + NEVER_FITTED]
    pairs = {}
    for fold in FOLDS:
        held = [study for study in studies if any(word in study.name for word in fold.split("|"))]
        baseline = fitting.fit_baseline([s for s in studies if s.name not in [h.name for h in held] + NEVER_FITTED])
        for study in held:
            rows = pd.Index(baseline.genes).get_indexer(study.values.columns)
            pairs[study.name.split("/")[1]] = study, Estimator(baseline, rows)
    return pairs


def snp_arms(cancer: str) -> pd.DataFrame:
    """Average a SNP array's segments over each arm, by length, and centre each sample on its median arm."""
    seg = pd.read_csv(DATA / "dna" / f"tcga_{cancer}.hg19.seg.gz", sep="\t", dtype={"chrom": str})
    arms = {}
    for arm in ARMS:
        own, centromere = seg[seg["chrom"] == arm[:-1]], 1e6 * HG19_CENTROMERES[int(arm[:-1]) - 1]
        start, end = (
            own[["loc.start", "loc.end"]].clip(*((0, centromere) if "p" in arm else (centromere, None))).T.values
        )
        length = pd.Series(end - start, own.index)
        arms[arm] = (length * own["seg.mean"]).groupby(own["ID"]).sum() / length.groupby(own["ID"]).sum()
    table = pd.DataFrame(arms).dropna()
    return table.sub(table.median(axis=1), axis=0)


def against_arrays(study: fitting.Study, result: CopyNumber, truth: pd.DataFrame) -> dict[str, float]:
    """Compare with the arrays of the same tumours."""
    rows = np.flatnonzero(study.is_tumour & study.values.index.str[:15].isin(truth.index))
    ours, theirs = pd.DataFrame(result.arms[rows]), pd.DataFrame(truth.loc[study.values.index.str[:15][rows]].values)
    return {
        "tumours": len(rows),
        "median r within a tumour": ours.corrwith(theirs, axis=1).median(),
        "median r within an arm": ours.corrwith(theirs).median(),
        "slope": np.nansum(ours * theirs) / np.nansum(theirs**2),
        "r of the score": pd.Series(result.aneuploidy[rows]).corr(theirs.abs().mean(axis=1)),
    }


def separation(study: fitting.Study, result: CopyNumber) -> dict[str, float]:
    """Describe the scores of normals and of tumours."""
    scores, row = pd.Series(result.aneuploidy), {"unmeasured": np.count_nonzero(result.status)}
    for name, chosen in {"normals": ~study.is_tumour, "tumours": study.is_tumour}.items():
        own = scores[chosen].dropna()
        row |= {name: len(own), f"{name}' median": own.median(), f"{name} over": (own > ANEUPLOID).sum()}
    if row["normals"] and row["tumours"]:
        row["AUC"] = roc_auc_score(study.is_tumour[scores.notna()], scores.dropna())
    return row


def error_constants(normals: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Fit the overdispersion and the floor to normal samples' arms, by a t likelihood; each study counts once."""

    def deviance(constants: np.ndarray) -> float:
        total = 0.0
        for arms, errors in normals:
            variance = (constants[0] / _OVERDISPERSION) ** 2 * (errors**2 - _ERROR_FLOOR**2) + constants[1] ** 2
            total += np.nanmean(np.log(variance) + 21 * np.log1p(arms**2 / variance / 20))
        return total

    return optimize.minimize(deviance, [1.0, 0.02], method="Nelder-Mead").x


def degraded(study: fitting.Study, estimator: Estimator) -> dict[str, CopyNumber]:
    """Estimate the study's samples as shallow libraries."""
    values, rng = study.values.to_numpy(float), np.random.default_rng(0)
    shares = values / values.sum(axis=1, keepdims=True)
    return {f"{reads:,} reads": estimator(rng.poisson(shares * reads)) for reads in (1_000_000, 100_000)}


def report(pairs: dict[str, tuple[fitting.Study, Estimator]]) -> None:
    """Print every table."""
    results = {name: estimator(study.values.to_numpy()) for name, (study, estimator) in pairs.items()}
    lung, skin, arrays = pairs["tcga_luad_fpkmuq"], pairs["tcga_skcm_counts"], snp_arms("luad")
    variants = {"LUAD": results["tcga_luad_fpkmuq"]} | {f"LUAD, {k}": v for k, v in degraded(*lung).items()}
    table = {name: against_arrays(lung[0], result, arrays) for name, result in variants.items()}
    table["SKCM"] = against_arrays(skin[0], results["tcga_skcm_counts"], snp_arms("skcm"))
    print(pd.DataFrame(table).T.round(3).to_string(), end="\n\n")
    table = {name: separation(pairs[name][0], result) for name, result in results.items()}
    table |= {name: separation(lung[0], result) for name, result in variants.items() if name != "LUAD"}
    print(f"Aneuploidy, and samples over {ANEUPLOID}\n{pd.DataFrame(table).T.round(3).to_string(na_rep='')}\n")
    normal = {name: ~study.is_tumour for name, (study, _) in pairs.items() if (~study.is_tumour).sum() >= 5}
    fitted = error_constants([(results[name].arms[rows], results[name].errors[rows]) for name, rows in normal.items()])
    print("Overdispersion {:.2f} and floor {:.3f} of an arm's error".format(*fitted))


if __name__ == "__main__":
    ub.settings.verbosity = "warning"
    report(left_out())
    melanoma = read("bulk/tcga_skcm_counts")
    for bulk in (melanoma[:1].copy(), melanoma[:1].copy(), melanoma):
        start = time.process_time()
        ub.tl.copy_number(bulk)
        print(f"{bulk.n_obs} samples: {time.process_time() - start:.2f} s of CPU")
