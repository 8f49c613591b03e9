"""The first question: did the gene change beyond composition? A moderated t-test in the bulk."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

from unbulk._core.blocks import map_items
from unbulk._core.subsets import spread_subset
from unbulk._differential import constants as c
from unbulk._differential.model import Regression, Samples, Strata
from unbulk._differential.shared import control_regression, learn

_BLOCK_VALUES = 40_000  # keeps a block's columns in the processor's cache


@dataclass(frozen=True)
class Bulk:
    """The genes and samples of one comparison."""

    values: np.ndarray  # genes x samples, linear; NaN where not measured
    profiles: np.ndarray  # genes x types, in any unit; NaN where unknown
    samples: Samples
    share_sd: np.ndarray  # each type's typical error, or 0 where none is stated
    malignant: int | None

    def of_genes(self, genes: np.ndarray) -> Bulk:
        """Keep these genes."""
        return replace(self, values=self.values[genes], profiles=self.profiles[genes])


class Effects(NamedTuple):
    """Each gene's change of log level in the bulk, and what tells of its source."""

    effect: np.ndarray
    se: np.ndarray
    df: np.ndarray
    parts: np.ndarray  # genes x types: the type's part of the gene
    patterns: np.ndarray  # genes x types: the log likelihood ratio of the change's pattern, against an even change
    programme: np.ndarray  # the change that the hidden factors in which the groups differ predict
    residuals: np.ndarray  # genes x samples, whitened and scaled to the noise of `effect`; without samples if not asked
    strata: Strata
    n_factors: int


class _Fits(NamedTuple):
    """What is kept of each gene's regression."""

    effect: np.ndarray
    unscaled: np.ndarray
    sandwich: np.ndarray  # the effect's variance by the sandwich estimator, over the model's
    parts: np.ndarray
    gains: np.ndarray
    programme: np.ndarray
    mean_log: np.ndarray
    whitened: np.ndarray
    strata: np.ndarray


def estimate(bulk: Bulk, most_factors: int, *, n_jobs: int | None, residuals: bool = False) -> Effects:
    """Fit every gene, and correct the estimates by what the unchanged genes show."""
    values, profiles = bulk.values, _relative_profiles(bulk)
    ranks = stats.rankdata(np.nanmean(values, axis=1)) / len(values)
    panel = np.argsort(ranks, kind="stable")[len(ranks) // 5 :]
    panel = panel[spread_subset(len(panel), c.PANEL_GENES)]
    has_controls = len(values) >= c.FEWEST_GENES
    samples = learn(values[panel], profiles[panel], bulk.samples, most_factors) if has_controls else bulk.samples
    blocks = map_items(partial(_fit, samples, residuals), _blocks(values, profiles), n_jobs=n_jobs, progress="Testing")
    fits = _Fits(*map(np.concatenate, zip(*blocks, strict=True)))

    strata, trends = Strata(*fits.strata.swapaxes(0, 1)), _trend_terms(ranks)
    variances, df = _moderate(strata, trends) if has_controls else (strata.squares / strata.df, strata.df)
    variance, df = satterthwaite(variances, df, strata.weights)
    effect, se = fits.effect, np.sqrt(variance * fits.unscaled)
    if has_controls:
        # A small group that was sequenced less deeply is noisier than the rest, but only in the low genes.
        se *= np.sqrt(np.maximum(trends @ np.linalg.lstsq(trends, fits.sandwich)[0], 1))
        effect, se = _without_drift(effect, se, df, fits.parts, trends, bulk)
    stretch = 1 / (1 - c.PSEUDO_LEVEL / np.exp(fits.mean_log)).clip(0.5)  # undoes the pseudocount's flattening
    stated = profiles * samples.mean_shares
    return Effects(
        effect=stretch * effect,
        se=stretch * se,
        df=df,
        parts=(fits.parts + stated / stated.sum(axis=1, keepdims=True)) / 2,
        patterns=c.PATTERN_WEIGHT * fits.gains / (variance * (1 + (c.PATTERN_ERROR * effect / se) ** 2))[:, None],
        programme=stretch * fits.programme,
        residuals=fits.whitened * (stretch * np.sqrt(fits.unscaled)).astype(np.float32)[:, None],
        strata=strata,
        n_factors=len(samples.ridge) - len(bulk.samples.ridge),
    )


def fitted_parts(bulk: Bulk, *, n_jobs: int | None) -> np.ndarray:
    """Return each type's part of each gene, by how the gene's bulk level follows the shares."""
    blocks = _blocks(bulk.values, _relative_profiles(bulk))
    return np.concatenate(
        list(map_items(lambda block: Regression(*block, bulk.samples, 3).parts, blocks, n_jobs=n_jobs))
    )


def satterthwaite(variances: np.ndarray, df: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted sum of the strata's variances, and its degrees of freedom."""
    terms = weights * variances
    return terms.sum(axis=-1), terms.sum(axis=-1) ** 2 / (terms**2 / df).sum(axis=-1)


def _relative_profiles(bulk: Bulk) -> np.ndarray:
    """Divide the profiles by the gene's mean level. A gene without a profile is taken to be made by all types alike."""
    with np.errstate(invalid="ignore", divide="ignore"):
        relative = bulk.profiles.clip(0) / (bulk.profiles.clip(0) @ bulk.samples.mean_shares)[:, None]
    return (np.where(np.isfinite(relative), relative, 1).clip(max=1e3) + 0.01).astype(np.float32)


def _blocks(values: np.ndarray, profiles: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    size = int(np.clip(_BLOCK_VALUES // values.shape[1], 8, 1000))
    return [(values[start : start + size], profiles[start : start + size]) for start in range(0, len(values), size)]


def _fit(samples: Samples, residuals: bool, block: tuple[np.ndarray, np.ndarray]) -> _Fits:
    fit = Regression(*block, samples, 2)
    gains, rows = np.zeros(fit.levels.shape), np.flatnonzero(fit.effect**2 > 3 * fit.unscaled * fit.variance)
    if len(rows):  # a change that is lost in the noise has no pattern
        gains[rows] = fit.pattern_gains(rows)
    programme = fit.whitened @ samples.programme * np.sqrt(fit.unscaled)
    whitened = fit.whitened if residuals else np.empty((len(gains), 0), np.float32)
    influence = (samples.term * samples.weights) ** 2
    sandwich = fit.whitened**2 @ influence / (fit.seen @ influence) * fit.n_seen / (fit.variance * fit.df)
    strata = np.stack(fit.strata(), axis=1)
    return _Fits(fit.effect, fit.unscaled, sandwich, fit.parts, gains, programme, fit.mean_log, whitened, strata)


def _trend_terms(ranks: np.ndarray) -> np.ndarray:
    """Return a linear spline's basis in the rank of expression, with its knots closer where counts are low."""
    knots = np.linspace(0, 1, int(np.clip(len(ranks) // c.GENES_PER_FACTOR, 1, 8))) ** 1.5
    return np.column_stack([np.interp(ranks, knots, heights) for heights in np.eye(len(knots))])


def _moderate(strata: Strata, trends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shrink each stratum's variances to their trend in the expression rank, by Smyth's empirical Bayes rule."""
    half = strata.df / 2
    logs = np.log(strata.squares / 2) - special.digamma(half)
    trend = trends @ np.linalg.lstsq(trends, logs)[0]
    excesses = (logs - trend).var(axis=0) - special.polygamma(1, half[:: 1 + len(half) // 500]).mean(axis=0)
    prior_df = np.array(
        [
            optimize.brentq(lambda df, excess: special.polygamma(1, df / 2) - excess, 1e-3, 1e3, (excess,))
            for excess in excesses.clip(special.polygamma(1, c.MOST_PRIOR_DF / 2))
        ]
    )
    df = strata.df + prior_df
    return (strata.squares + 2 * np.exp(trend + special.digamma(prior_df / 2))) / df, df


def _without_drift(
    effect: np.ndarray, se: np.ndarray, df: np.ndarray, parts: np.ndarray, trends: np.ndarray, bulk: Bulk
) -> tuple[np.ndarray, np.ndarray]:
    """Subtract the change that all of a type's genes seem to have, and widen the errors by genomic control.

    A share whose error differs between the groups moves all of its type's genes, however well they are measured.
    A difference in depth moves all low genes.
    """
    samples, columns = bulk.samples, np.column_stack([parts, trends])
    solution = control_regression(columns / se[:, None], effect / se, np.full(columns.shape[1], c.DRIFT_SD**-2))
    drift, effect = solution[: parts.shape[1]], effect - trends @ solution[parts.shape[1] :]
    inflation = np.median(((effect - parts @ drift) / se) ** 2) / stats.f.median(1, np.median(df))
    trust = min(c.NO_CONTROLS / max(inflation, 1), 1) ** 2
    common = samples.mean_shares @ drift
    drift = trust * (drift - common)
    # Where the groups differ in composition, inexact shares leave some of that difference in every gene.
    shifts = np.abs(samples.shares @ samples.term) / (samples.term @ samples.term)
    widening = 1 + trust * (np.clip(inflation, 1, c.MOST_INFLATION) - 1 + np.minimum(bulk.share_sd, shifts).sum())
    return effect - common - parts @ drift, np.sqrt(widening * (se**2 + parts**2 @ (c.UNEVEN_DRIFT * drift) ** 2))
