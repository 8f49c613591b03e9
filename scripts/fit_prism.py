"""Refit the constants of the default PRISM model, leaving one tissue out at a time.

python scripts/fit_prism.py [presence] [intervals] [tuned]

presence: the weights of the evidence for cancer, and each real cohort's figures with weights that have not seen it.
intervals: the calibration of the shares' errors, and each tissue's coverage without it.
tuned: halves and doubles each tuned constant, and scores each tissue with the values that the others prefer.

It prints values for src/unbulk/_prism/adaptive/constants.py. Copy number and the score of normal tissue always come
from weights that have not seen the tissue.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from unittest import mock

import anndata as ad
import numpy as np
import pandas as pd
from left_out import weights_without
from scipy import optimize, special

import unbulk as ub
from unbulk._prism.adapter.problem import read_problem
from unbulk._prism.adapter.reference import read_reference
from unbulk._prism.adaptive import constants as c
from unbulk._prism.adaptive.learn import Learner
from unbulk._prism.adaptive.presence import Evidence
from unbulk._prism.adaptive.quiet import sort_samples
from unbulk._prism.adaptive.samples import SampleModel, Samples
from unbulk._prism.adaptive.survey import survey
from unbulk._prism.adaptive.uncertainty import share_variance
from unbulk._prism.gene_filter import are_usable
from unbulk._prism.reference import Reference

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "benchmarks"))

import cases
import tissue
from _data import has_cells, read, reference_of

SOURCES = {
    "breast": cases.BREAST,
    "lung": cases.LUNG,
    "skin": cases.MELANOMA,
    "marrow": cases.AML,
    "blood": cases.BLOOD,
}
# Real cohorts: tissue, data set, unit, reference. "other" borrows references that lack the organ's own cells.
REAL = [
    ("breast", "tcga_brca_counts", "counts", "breast"),
    ("lung", "tcga_luad_fpkmuq", "fpkm", "lung"),
    ("skin", "tcga_skcm_counts", "counts", "skin"),
    ("marrow", "pbmc_finotello2019_bulk", "counts", "marrow"),
    ("marrow", "blood_newman2019_bulk", "tpm", "marrow"),
    ("other", "tcga_lihc_fpkm", "fpkm", "breast"),
    ("other", "tcga_chol_counts", "counts", "lung"),
    ("other", "tcga_gbm_counts", "counts", "skin"),
    ("other", "tcga_normals_counts", "counts", "breast"),
    ("other", "tcga_normals_counts", "counts", "lung"),
]
OTHER_ORGANS = {"lihc": "liver", "chol": "bile duct", "gbm": "brain", "normals": "normals"}
INTERVALS = ["POSTERIOR_SD", "PATIENT_SD", "PLATFORM_SD"]
TUNED = """TOWARDS_TYPE TOWARDS_LOOK_ALIKE LEVEL_EXPONENT T_DF EXCESS_WEIGHT TYPE_CONCENTRATION
STATE_CONCENTRATION PATIENT_DESIGN_EFFECT SLOPE_SD MEAN_VARIANCE MALIGNANT_SHIFT CONTRAST_SAMPLES SPREAD_EXPONENT"""
SEED = 11  # the benchmarks' mixtures have 0
Z_90 = special.ndtri(0.95)


@dataclass(frozen=True)
class Cohort:
    """Samples on a reference's genes, and their truth."""

    tissue: str
    name: str
    reference: Reference
    usable: np.ndarray
    samples: Samples
    has_cancer: np.ndarray
    truth: np.ndarray  # shares, or DNA purity

    def take(self, rows: np.ndarray, name: str) -> "Cohort":
        """Keep some samples."""
        kept = {"samples": self.samples.take(rows), "has_cancer": self.has_cancer[rows], "truth": self.truth[rows]}
        return replace(self, name=f"{self.name}, {name}", **kept)

    def model(self, *, is_first_pass: bool = False) -> SampleModel:
        """Learn the cohort's parameters; the first pass takes every sample for a tumour."""
        rows = np.random.default_rng(0).permutation(len(self.truth))
        kinds = sort_samples(self.samples.take, rows, self.samples.log_odds[rows], self.usable)
        learner = Learner(self.reference, self.usable, np.zeros_like(self.usable), None, kinds.normal_tissue)
        with mock.patch.object(c, "TOLERATED_NORMALS", 1 if is_first_pass else c.TOLERATED_NORMALS):
            return learner.shares(self.samples.take, rows)[0]

    def errors(self) -> dict[str, float]:
        """Fit as `tl.prism` does, and score the shares."""
        shares = self.model().fit_all(self.samples, None).fractions
        if self.truth.ndim == 2:
            return {"rmse": np.sqrt(np.mean((shares - self.truth) ** 2))}
        cancer = pd.Series(shares[:, self.reference.malignant_index])
        correlation = cancer.corr(pd.Series(self.truth), min_periods=20)
        return {"1 - r": 1 - correlation, "normal": cancer[~self.has_cancer].mean()}


def prepare(organ: str, name: str, bulk: ad.AnnData, reference: ad.AnnData, truth: object, unit: str) -> Cohort:
    """Match and survey a cohort. `truth` is a table of shares, or DNA purities with 0 for normal tissue."""
    options = dict.fromkeys(["purity_key", "layer", "mod", "n_jobs"])
    problem = read_problem(bulk, read_reference(reference), keep_genes=(), unit=unit, **options)
    usable, sums = are_usable(problem.gene_status), problem.reference
    with weights_without(next((OTHER_ORGANS[study] for study in OTHER_ORGANS if study in name), organ)):
        samples = survey(problem, usable).load(np.arange(bulk.n_obs))
    samples.purity[:] = np.nan  # no label may tell the fit
    if isinstance(truth, pd.DataFrame):
        has_cancer = truth[sums.malignant] != 0 if sums.malignant else np.ones(len(truth), bool)
        return Cohort(organ, name, sums, usable, samples, np.asarray(has_cancer), truth[sums.types].to_numpy())
    return Cohort(organ, name, sums, usable, samples, truth != 0, np.where(truth == 0, np.nan, truth))


@cache
def real_cohorts() -> list[Cohort]:
    """Read the real cohorts."""
    cohorts = []
    for organ, name, unit, source in REAL:
        bulk = tissue.by_symbol(read(f"bulk/{name}"))
        bulk = bulk[:: 1 + bulk.n_obs // 300].copy()
        is_normal = bulk.obs.get("sample_type", pd.Series("normal", bulk.obs_names)) == "normal"
        purity = np.where(is_normal, 0, bulk.obs.get("purity_absolute", np.nan))
        cohorts.append(
            prepare(
                organ,
                f"{name}, {source}",
                bulk,
                reference_of(read(SOURCES[source][0]), SOURCES[source][1]),
                purity,
                unit,
            )
        )
    return [*cohorts, *summed_marrows()]


def summed_marrows() -> Iterator[Cohort]:
    """Sum the cells of held-out people, with leukaemia or without."""
    cells = read(cases.AML[0])
    people = cells.obs["patient"].value_counts().loc[lambda n: n > 100].index
    for fold in range(3):
        is_held = cells.obs["patient"].isin(people[fold::3])
        table, obs = cells[is_held].to_df(), cells.obs[is_held]
        whole, cancer = (
            t.groupby(obs["patient"], observed=True).sum()
            for t in (table, table.mul(obs["cell_type"] == "Malignant", axis=0))
        )
        share, reference = cancer.sum(axis=1) / whole.sum(axis=1), reference_of(cells[~is_held].copy(), "Malignant")
        yield prepare(
            "marrow", f"summed cells {fold}", ad.AnnData(whole.rename(index=str)), reference, share.to_numpy(), "counts"
        )


@cache
def mixtures() -> list[Cohort]:
    """Simulate mixtures of each tissue's held-out profiles: plain, across platforms, uneven, few, and on a panel."""
    cohorts, rng = [], np.random.default_rng(SEED)
    for organ, (source, malignant) in SOURCES.items():
        for fold, (name, platform) in enumerate({"plain": None, "platform": cases.platform_effect()}.items()):
            case = cases.mixture(source, malignant, fold=1 - fold, platform=platform, seed=SEED)
            reference = reference_of(case.cells, malignant)
            panel = rng.choice(case.bulk.n_vars, 300, False, (p := case.bulk.X.mean(axis=0) ** 0.5) / p.sum())
            for kind, genes in {name: slice(None), f"{name}, panel": panel}.items():
                reads = pd.DataFrame(case.expected[:, :, genes].sum(axis=2), columns=case.types)
                truth = reads.div(reads.sum(axis=1), axis=0)
                cohorts.append(prepare(organ, kind, case.bulk[:, genes].copy(), reference, truth, "counts"))
        cohorts.append(cohorts[-2].take(np.arange(6), "6 samples"))
        if not has_cells(case.cells):
            uneven = tissue.uneven(source, malignant, fold=1, seed=SEED)
            cohorts.append(
                prepare(organ, "uneven", uneven.bulk, reference_of(uneven.cells, malignant), uneven.truth, "counts")
            )
    return cohorts


def first_passes() -> Iterator[Cohort]:
    """Yield cohorts as the first pass may meet them: whole, their normals alone, and single samples."""
    for cohort in real_cohorts() + [one for one in mixtures() if one.reference.malignant]:
        yield cohort.take(np.arange(0, len(cohort.truth), 1 + len(cohort.truth) // 130), "whole")
        if (~cohort.has_cancer).sum() >= 5 and cohort.has_cancer.any():
            yield cohort.take(np.flatnonzero(~cohort.has_cancer)[:40], "normals")
            for rows in (cohort.has_cancer, ~cohort.has_cancer):
                yield from (cohort.take(np.array([row]), "alone") for row in np.flatnonzero(rows)[:6])


def evidence_table() -> pd.DataFrame:
    """Gather the evidence of every sample: as the first pass sees it, and once the tumours alone were learned from."""
    tables = []
    for cohort in first_passes():
        tumours = [cohort.take(np.flatnonzero(cohort.has_cancer), "tumours")] * bool(0 < cohort.has_cancer.mean() < 1)
        for learned in (cohort, *tumours):
            found = learned.model(is_first_pass=True).fit_given(cohort.samples, np.ones(len(cohort.truth), bool))[2]
            table = pd.DataFrame(
                np.column_stack(found), columns=[*Evidence._fields[:-2], "noise", *Evidence._fields[-2:]]
            )
            truth = cohort.truth[:, cohort.reference.malignant_index] if cohort.truth.ndim == 2 else cohort.truth
            tables.append(
                table.assign(tissue=cohort.tissue, name=learned.name, has_cancer=cohort.has_cancer, truth=truth)
            )
    return pd.concat(tables, ignore_index=True)


def fit_presence(table: pd.DataFrame) -> tuple[float, ...]:
    """Maximise the likelihood, in which each cancer also counts as a quiet one, and a trace of cancer hardly counts."""
    found = Evidence(
        *(table[["aneuploidy", "noise"] if name == "aneuploidy" else name].to_numpy() for name in Evidence._fields)
    )
    is_cancer, rate = table["has_cancer"].to_numpy(), c.USUAL_CANCER_RATE
    weight = table.groupby(["tissue", "name", "has_cancer"])["share"].transform("size").to_numpy() ** -0.5
    weight = weight * np.where(is_cancer, np.minimum(table["truth"].fillna(1) / 0.15, 1), 1)
    weight *= np.where(is_cancer, rate / weight[is_cancer].sum(), (1 - rate) / weight[~is_cancer].sum())
    design, outside = found.design, found.outside_log_odds

    def loss(coefficients: np.ndarray) -> float:
        seen = special.log_expit(np.where(is_cancer, 1, -1) * (design @ coefficients + outside))
        if_quiet = special.log_expit(design @ coefficients + np.log(c.QUIET_CANCERS))
        return -weight @ (seen + c.QUIET_CANCERS * is_cancer * if_quiet)

    return tuple(optimize.minimize(loss, np.zeros(found.design.shape[1])).x.round(2).tolist())


def presence() -> None:
    """Print the weights, and the real cohorts' figures without their tissue."""
    table, rows = evidence_table(), {}
    for cohort in real_cohorts():
        alone = [cohort.take(np.flatnonzero(~cohort.has_cancer), "normals")] * bool(0 < cohort.has_cancer.mean() < 0.99)
        with mock.patch.object(c, "PRESENCE_WEIGHTS", fit_presence(table[table["tissue"] != cohort.tissue])):
            rows |= {one.name: one.errors() for one in [cohort, *alone]}
    print(f"PRESENCE_WEIGHTS = {fit_presence(table)}", pd.DataFrame(rows).T.round(3).to_string(), sep="\n")


def interval_maker(cohort: Cohort) -> Callable[[], tuple[np.ndarray, np.ndarray]]:
    """Fit a cohort, and return a function of the current constants: the errors, and the intervals' half widths."""
    model = cohort.model()
    estimates, _, _, errors = model.fit_given(cohort.samples, cohort.has_cancer)
    shares, terms, correlation = estimates.fractions, model.terms, model.basis.correlation
    errors = errors._replace(posterior=errors.posterior[:, : shares.shape[1]])
    return lambda: (np.abs(shares - cohort.truth), Z_90 * np.sqrt(share_variance(shares, errors, terms, correlation)))


def fit_intervals(makers: list[Callable[[], tuple[np.ndarray, np.ndarray]]]) -> dict[str, float]:
    """Minimise the mean log of the cohorts' interval scores (Gneiting and Raftery 2007)."""

    def loss(logs: np.ndarray) -> float:
        with mock.patch.multiple(c, **dict(zip(INTERVALS, np.exp(logs), strict=True))):
            return np.mean([np.log(np.mean(half + 10 * np.maximum(e - half, 0))) for e, half in (f() for f in makers)])

    best = optimize.minimize(loss, np.log([getattr(c, name) for name in INTERVALS]), bounds=[(-6, 4)] * len(INTERVALS))
    return {name: float(f"{value:.2g}") for name, value in zip(INTERVALS, np.exp(best.x), strict=True)}


def intervals() -> None:
    """Print the calibration, and each cohort's coverage without its tissue."""
    makers, coverage = {(cohort.tissue, cohort.name): interval_maker(cohort) for cohort in mixtures()}, {}
    for organ in SOURCES:
        with mock.patch.multiple(c, **fit_intervals([f for key, f in makers.items() if key[0] != organ])):
            coverage |= {key: np.less_equal(*f()).mean() for key, f in makers.items() if key[0] == organ}
    print(fit_intervals(list(makers.values())), pd.Series(coverage).unstack(0).round(2).to_string(), sep="\n")


def tuned() -> None:
    """Print each tissue's error for each change, over the current one, and what the other tissues would choose."""
    cohorts = [one for one in mixtures() if "," not in one.name]
    cohorts += [one.take(np.flatnonzero(one.has_cancer)[:100], "tumours") for one in real_cohorts()[:3]]

    def log_errors(changes: dict[str, float]) -> pd.Series:
        with mock.patch.multiple(c, **{"TRACE": c.TRACE, **changes}):
            errors = [next(iter(one.errors().values())) for one in cohorts]
        return pd.Series(np.log(errors)).groupby([one.tissue for one in cohorts]).mean()

    current = log_errors({})
    values = [(name, factor * getattr(c, name)) for name in TUNED.split() for factor in (0.5, 2)]
    table = pd.DataFrame({change: log_errors(dict([change])) - current for change in values}).T
    print(np.exp(table.assign(mean=table.mean(axis=1))).round(2).to_string())
    for organ in table:
        gains = table.drop(columns=organ).mean(axis=1).sort_values(ascending=False)
        chosen = dict(gains[gains < -0.02].index)
        print(f"{organ}: {np.exp(log_errors(chosen) - current)[organ]:.2f} times the error, with {chosen}")


if __name__ == "__main__":
    ub.settings.verbosity = "warning"
    warnings.simplefilter("ignore", UserWarning)
    for part in sys.argv[1:] or ("presence", "intervals"):
        {"presence": presence, "intervals": intervals, "tuned": tuned}[part]()
