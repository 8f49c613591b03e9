"""Run TUMERIC's regression over a matrix, for `tl.tumeric` and again for the draws that `tl.crosstalk` needs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.blocks import dense, stack_blocks
from unbulk._core.blocks.genes import stack_genes
from unbulk._core.inputs import preview
from unbulk._core.log import logger
from unbulk._io.units import LOG_RATIO, PAST_A_MILLION
from unbulk._stats.bootstrap import Resampling
from unbulk._stats.rna_share import rna_share
from unbulk._tumeric import shares
from unbulk._tumeric.calibration import calibrate
from unbulk._tumeric.fit import Model, PurityDesign
from unbulk._tumeric.plan import TABLES, Normals, Plan
from unbulk._tumeric.prior import gene_priors
from unbulk._tumeric.split import sample_shares, split_samples
from unbulk._tumeric.tumours import (
    CONVERGED,
    FEWEST_NORMALS,
    NORMAL_BARCODE,
    NORMAL_LABEL,
    NORMAL_SAMPLE,
    WHOLE_COHORT,
    check_design,
    warn_if_shaky,
)

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from unbulk._core.blocks import Arrays, Block, Matrix
    from unbulk._io.expression import Expression
    from unbulk._tumeric.calibration import Landmarks
    from unbulk._tumeric.tumours import Tumours


@dataclass(frozen=True)
class Problem:
    """A cohort's expression, its samples' roles, copy-number calls (genes x samples), and the settings to store.

    Values are divided by `kilobases` before the paper's logarithm.
    """

    source: Expression
    scale: np.ndarray
    tumours: Tumours
    calls: np.ndarray | None
    landmarks: Landmarks
    kilobases: np.ndarray
    params: Mapping[str, Any]


@dataclass(frozen=True)
class Fit:
    """Genes x cohorts x columns tables, the two parts' layers, each sample's share and scale, and the cohorts."""

    tables: dict[str, np.ndarray]
    layers: list[Matrix]
    cancer_share: np.ndarray
    scale: np.ndarray
    cohorts: pd.DataFrame
    cell_size: float | None
    tumours: Tumours
    params: Mapping[str, Any]


def decompose(problem: Problem, rna_ratio: float | None, n_jobs: int | None) -> Fit:
    """Fit every gene in the whole cohort and in each group, and split each sample."""
    source, scale, tumours, params = problem.source, problem.scale, problem.tumours, problem.params
    check_design(tumours, params)
    ratio = shares.RnaRatio(1.0 if rna_ratio is None or tumours.is_rna_share else float(rna_ratio))
    if rna_ratio is None and not (params["model"] == "paper" or params["signed"] or tumours.is_rna_share):
        anchor = params["purity_sd"] is None
        tumours, scale, ratio = calibrate(source, scale, tumours, problem.landmarks, anchor=anchor, n_jobs=n_jobs)
    warn_if_shaky(tumours, params["purity_key"])
    params = {**params, "rna_ratio": ratio.value, "rna_ratio_log_sd": ratio.log_sd, "purity_from_rna": tumours.from_rna}
    params["anchored"] = tumours.shares is not None
    if tumours.shares is not None:
        share, purity = (values[0, tumours.members[0]].mean() for values in (tumours.shares, tumours.purity))
        params["rna_ratio"] = float(share * (1 - purity) / (purity * (1 - share)))
        params["atlas_unit"] = tumours.atlas_unit
    _report(tumours, params)

    plan, genes = make_plan(source, scale, tumours, params), np.arange(len(tumours.folds))
    per_gene = problem.kilobases, gene_priors(problem.landmarks.atlas, tumours.atlas_unit), problem.calls
    (found,) = over_genes(plan.tables, source.matrix, genes, tumours.folds, *per_gene, n_jobs=n_jobs)
    tables = dict(zip(TABLES, found.swapaxes(0, 1), strict=True))
    layers = split_samples(source.matrix, plan, tumours.folds, tables["mean"], tables.pop("variance"), n_jobs)
    tables["at_zero"] = (tables["free"] <= 0) & (not params["signed"])
    tables["two_step"] = tables["two_step"] == 1
    if problem.calls is None:
        del tables["two_step"], tables["copy_number_r"]
    share = sample_shares(plan)[0][:, 0]
    cell_size = rna_ratio if tumours.is_rna_share else params["rna_ratio"]
    return Fit(tables, layers, share, scale, _describe(tumours, plan), cell_size, tumours, params)


def sample_scales(source: Expression, n_jobs: int | None) -> np.ndarray:
    """Return the factor that puts each sample in the unit of the means; NaN for a sample without expression."""
    totals = stack_blocks(partial(_totals, source.to_linear), source.matrix, n_jobs=n_jobs)[0]
    totals[totals == 0] = np.nan
    # The floor of crosstalk and the pseudocount of the paper's fit are meant for values per million.
    known = totals[~np.isnan(totals)]
    is_normalised = len(known) > 1 and np.allclose(known, known[0], rtol=1e-4) and abs(known[0] - 1e6) > 1e3
    # scanpy's counts per 10,000 are normalised, and FPKM-UQ adds up to billions.
    is_off_scale = source.quantity != LOG_RATIO and (
        is_normalised or np.median(known if len(known) else 0) > PAST_A_MILLION
    )
    return 1e6 / totals if source.quantity == "counts" or is_off_scale else totals / totals


def make_plan(source: Expression, scale: np.ndarray, tumours: Tumours, params: Mapping[str, Any]) -> Plan:
    """Settle each cohort's shares and bootstrap draws, which follow from the stored settings alone."""
    rng, n_bootstraps = np.random.default_rng(int(params["seed"])), int(params["n_bootstraps"])
    ratio, purity, error = float(params["rna_ratio"]), tumours.purity, tumours.noise
    if tumours.shares is not None:
        ratio, purity, error = 1.0, tumours.shares, np.zeros_like(error)
    ratios = ratio * np.exp(params["rna_ratio_log_sd"] * rng.standard_normal(n_bootstraps))

    def cohort(rows: np.ndarray) -> PurityDesign:
        draws, noise = Resampling.draw(tumours.patients[rows], n_bootstraps, rng), error[rows]
        purities = purity[:, rows]
        fitted = [rna_share(shares.expected_purity(own, noise), ratio) for own in purities]
        ends = [shares.draw_ends(own, noise, ratio, ratios, draws) for own in purities]
        return PurityDesign(rows, np.array(fitted), np.array(ends), draws)

    cohorts = [None if tumours.obstacle(rows) else cohort(rows) for rows in tumours.members]
    distinct = {rows.tobytes(): rows for rows in tumours.normals if len(rows)}
    normals = {
        name: Normals(rows, Resampling.draw(tumours.patients[rows], n_bootstraps, rng))
        for name, rows in distinct.items()
    }
    model = Model(params["model"] == "paper", bool(params["signed"]), anchored=tumours.shares is not None)
    by_cohort = [normals.get(rows.tobytes()) for rows in tumours.normals]
    return Plan(model, source.to_linear, scale, cohorts, by_cohort, n_bootstraps, float(params["level"]))


def over_genes(
    function: Callable[..., Arrays],
    matrix: Matrix,
    genes: np.ndarray,
    folds: np.ndarray,
    *others: np.ndarray | None,
    n_jobs: int | None,
) -> Arrays:
    """Run one of a plan's functions on these genes, a fold after another; the other arrays have a row for each."""
    order = np.argsort(folds, kind="stable")
    per_gene = [values[order] for values in (folds, *others) if values is not None]
    results = stack_genes(function, matrix, genes[order], *per_gene, n_jobs=n_jobs, progress="Fitting genes")
    return results if (folds == folds[0]).all() else tuple(result[np.argsort(order)] for result in results)


def _report(tumours: Tumours, params: Mapping[str, Any]) -> None:
    left_out = pd.Series(tumours.status[tumours.status != CONVERGED]).value_counts()
    reasons = "".join(f"; {count} left out ({reason})" for reason, count in left_out.items())
    logger.info("Fitting %d tumours, read as %s%s.", len(tumours.members[0]), params["unit"], reasons)
    if NORMAL_BARCODE in tumours.status or NORMAL_LABEL in tumours.status:
        logger.info("With `normal=`, the normal samples are averaged too, and give crosstalk its normal term.")
    if len(tumours.purity) > 1:
        logger.info("Purity came from this RNA, so each gene is regressed on a purity that was made without it.")
    if params["anchored"]:
        logger.info("Purity is a rough guide to the share of RNA, so marker genes refine and scale it.")
    elif (noise := tumours.noise[tumours.members[0]]).any():
        logger.info("Correcting for an error in purity of SD %.2g.", np.sqrt(noise.mean()))
    if params["rna_ratio_log_sd"]:
        logger.info("A cancer cell holds %.2f times the RNA of a stromal cell.", params["rna_ratio"])
    without = [group for group, rows in zip(tumours.groups, tumours.normals[1:], strict=True) if not len(rows)]
    if without and NORMAL_SAMPLE in tumours.status:
        logger.info(
            "Groups with under %d normal patients, and so no normal mean: %s.", FEWEST_NORMALS, preview(without)
        )


def _describe(tumours: Tumours, plan: Plan) -> pd.DataFrame:
    """Tabulate the whole cohort and each group."""
    rows = []
    for members, normals, cohort in zip(tumours.members, tumours.normals, plan.cohorts, strict=True):
        row: dict[str, Any] = {
            "n_samples": len(members),
            "n_patients": len(set(tumours.patients[members])),
            "n_normals": len(normals),
        }
        if cohort is not None:
            purity = tumours.purity[0, members]
            row |= {
                "purity_mean": purity.mean(),
                "purity_sd": purity.std(ddof=1),
                "purity_reliability": shares.reliability(purity, tumours.noise[members]),
                "cancer_share": cohort.shares[0].mean(),
            }
        rows.append(row | {"status": tumours.obstacle(members) or CONVERGED})
    table = pd.DataFrame(rows)
    table.insert(0, "group", [WHOLE_COHORT, *tumours.groups])
    return table


def _totals(to_linear: Callable[[Block], Block], block: Block) -> Arrays:
    values = abs(to_linear(block))
    totals = np.asarray(values.sum(axis=1, dtype=np.float64)).ravel()
    return (np.nansum(dense(values), axis=1) if np.isnan(totals).any() else totals,)
