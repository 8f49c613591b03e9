"""The first question: did the gene change beyond composition? A moderated t-test in the bulk."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, special, stats

from unbulk._core.blocks import map_items
from unbulk._core.subsets import spread_subset
from unbulk._differential import constants as c
from unbulk._differential.model import Regression, Samples, Strata
from unbulk._differential.shared import Factors, control_regression, find_factors, learn
from unbulk._stats.fdr import adjust
from unbulk._stats.ttest import two_sided

_BLOCK_VALUES = 40_000  # keeps a block's columns in the processor's cache


@dataclass(frozen=True)
class Bulk:
    """The genes and samples of one comparison."""

    values: np.ndarray  # genes x samples, linear; NaN where not measured
    profiles: np.ndarray  # genes x types, in any unit; NaN where unknown
    samples: Samples
    share_sd: np.ndarray  # each type's typical error, or 0 where none is stated
    malignant: int | None

    @property
    def confusion(self) -> float:
        """From 0 to 1: how far the decomposition mistakes the types for each other."""
        return 1 - 1 / (1 + (self.share_sd.sum() / c.CONFUSED_SHARES) ** 8)

    @property
    def missed_shift(self) -> float:
        """How much of the groups' difference in composition inexact shares may leave in the genes."""
        return float(np.minimum(self.share_sd, self.samples.shifts).sum())

    @property
    def relative_shares(self) -> np.ndarray:
        """Types x samples: the shares over their means, drawn towards 1 as far as they are inexact."""
        shares, means = self.samples.shares, self.samples.mean_shares
        floor = (c.SHARE_FLOOR * means + self.share_sd / 2)[:, None]
        return ((shares + floor) / (means[:, None] + floor)).astype(np.float32)

    @cached_property
    def ranks(self) -> np.ndarray:
        """Each gene's rank in mean expression, from 0 to 1."""
        return stats.rankdata(np.nanmean(self.values, axis=1)) / len(self.values)

    def of_genes(self, genes: np.ndarray) -> Bulk:
        """Keep these genes."""
        return replace(self, values=self.values[genes], profiles=self.profiles[genes])


class Effects(NamedTuple):
    """Each gene's change of log level in the bulk, and what tells of its source."""

    effect: np.ndarray
    se: np.ndarray
    df: np.ndarray
    parts: np.ndarray  # genes x types: the type's part of the gene
    unexplained: np.ndarray  # genes x types: the variance left in the higher group, if the change is that type's
    programme: np.ndarray  # the change that the hidden factors predict, unless they were adjusted for
    residuals: np.ndarray  # genes x samples, whitened and scaled to the noise of `effect`; without samples if not asked
    strata: Strata
    n_factors: int

    @property
    def pvalue(self) -> np.ndarray:
        """The two-sided t-test of no change."""
        return two_sided(self.effect / self.se, self.df)


class _Fits(NamedTuple):
    """What is kept of each gene's regression."""

    effect: np.ndarray
    unscaled: np.ndarray
    spread: np.ndarray  # the effect's variance by the sandwich estimator, over the model's
    skewness: np.ndarray
    fitted_parts: np.ndarray
    parts: np.ndarray
    unexplained: np.ndarray
    programme: np.ndarray
    mean_log: np.ndarray
    whitened: np.ndarray
    strata: np.ndarray


def estimate(bulk: Bulk, most_factors: int, *, n_jobs: int | None, residuals: bool = False) -> Effects:
    """Test every gene plainly, and given the hidden factors; return the latter, unless the groups differ in those.

    Adjusting for factors removes noise, but also a real difference that lies along them. That shows as genes which only
    the plain test finds, at an FDR that the other test's discoveries do not help it to.
    """
    values, profiles, samples, factors = bulk.values, _relative_profiles(bulk), bulk.samples, None
    trends = _trend_terms(bulk.ranks)
    if len(values) >= c.FEWEST_GENES:
        panel = np.argsort(bulk.ranks, kind="stable")[len(values) // 5 :]
        panel = panel[spread_subset(len(panel), c.PANEL_GENES)]
        samples = learn(values[panel], profiles[panel], samples)
        factors = find_factors(Regression(values[panel], profiles[panel], samples, 2), most_factors)
    fit_block = partial(_fit, samples, factors, bulk.relative_shares, residuals)
    blocks = list(map_items(fit_block, _blocks(values, profiles), n_jobs=n_jobs, progress="Testing"))
    plain_fits, adjusted_fits = (
        _Fits(*map(np.concatenate, zip(*fits, strict=True))) for fits in zip(*blocks, strict=True)
    )
    plain = _effects(plain_fits, bulk, trends, controlled=False)
    adjusted = _effects(adjusted_fits, bulk, trends, controlled=True)
    found = adjust(adjusted.pvalue) < c.PILOT_FDR
    # A shift in composition that the shares have missed also lies along the factors, and must not decide.
    hidden = c.HIDDEN_SHIFT * bulk.confusion * len(samples.term) * bulk.missed_shift**2
    others = plain._replace(se=plain.se * np.sqrt(1 + hidden)).pvalue[~found]
    if (adjust(others) < c.PILOT_FDR).sum() > c.STRAY_GENES + c.PILOT_FDR * found.sum():
        return plain
    return adjusted._replace(n_factors=0 if factors is None else len(factors.differences))


def adjust_by_level(pvalue: np.ndarray, bulk: Bulk) -> np.ndarray:
    """Apply Benjamini and Hochberg's rule, weighted by how often genes of each level of expression have changed.

    The weights never fall with the level, or a difference in depth, which moves the low genes, would vouch for itself.
    """
    trends, found = _trend_terms(bulk.ranks), adjust(pvalue) < c.PILOT_FDR
    rates = np.maximum.accumulate(found @ trends / trends.sum(axis=0).clip(1))
    unchanged = (trends @ np.linalg.lstsq(trends, 2.0 * (pvalue > 0.5))[0]).clip(c.LEAST_SHARE, 1)
    if found.sum() < c.WIDESPREAD:  # correlated genes make Storey's share err by a fifth
        unchanged[:] = 1
    odds = (trends @ rates + c.EVEN_DISCOVERIES / len(pvalue)) / unchanged
    # The unchanged genes' weights sum to the number of tests, which is what holds the FDR.
    return np.maximum(adjust(pvalue * (unchanged * odds).mean() / odds), pvalue)


def _effects(fits: _Fits, bulk: Bulk, trends: np.ndarray, *, controlled: bool) -> Effects:
    """Correct the estimates and their errors by what the other genes show."""
    strata, has_controls = Strata(*fits.strata.swapaxes(0, 1)), len(trends) >= c.FEWEST_GENES
    variances, df = _moderate(strata, trends) if has_controls else (strata.squares / strata.df, strata.df)
    variance, df = satterthwaite(variances, df, strata.weights)
    effect, se = fits.effect, np.sqrt(variance * fits.unscaled)
    residuals = fits.whitened * np.sqrt(fits.unscaled).astype(np.float32)[:, None]
    # A small group may be noisier than the rest: in single genes, or in all low ones if it was sequenced less deeply.
    usual = trends @ np.linalg.lstsq(trends, fits.spread)[0] if has_controls else 1
    se *= np.sqrt(np.maximum(np.maximum(fits.spread / c.CHANCE_SPREAD, usual), 1))
    if has_controls:
        effect, se = _without_drift(effect, se, df, fits.fitted_parts, trends, bulk, controlled)
        if residuals.size:  # they stand for the effects' noise, so they lose what those have lost
            basis = linalg.orth(np.column_stack([fits.fitted_parts, trends]) / se[:, None], 1e-3).astype(np.float32)
            residuals -= se[:, None] * basis @ (basis.T @ (residuals / se[:, None]))
    se *= _skew_widening(effect / se, fits.skewness)
    stretch = 1 / (1 - c.PSEUDO_LEVEL / np.exp(fits.mean_log)).clip(0.5)  # undoes the pseudocount's flattening
    return Effects(
        effect=stretch * effect,
        se=stretch * se,
        df=df,
        parts=fits.parts,
        unexplained=fits.unexplained,
        programme=stretch * fits.programme,
        residuals=residuals * stretch.astype(np.float32)[:, None],
        strata=strata,
        n_factors=0,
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


def _fit(
    samples: Samples,
    factors: Factors | None,
    relative_shares: np.ndarray,
    keep_residuals: bool,
    block: tuple[np.ndarray, np.ndarray],
) -> tuple[_Fits, _Fits]:
    """Fit a block of genes, without and with the hidden factors."""
    fit = Regression(*block, samples, 2)
    strata, (skewness, spread), parts = fit.strata(), fit.departures(), (fit.parts + fit.stated_parts) / 2
    kept: slice | list[int] = slice(None) if keep_residuals else []  # a list copies, and so frees the rest
    plain = _Fits(
        effect=fit.effect,
        unscaled=fit.unscaled,
        spread=spread,
        skewness=skewness,
        fitted_parts=fit.parts,
        parts=parts,
        unexplained=fit.unexplained(parts, relative_shares),
        programme=np.zeros(len(parts)),
        mean_log=fit.mean_log,
        whitened=fit.whitened[:, kept],
        strata=np.stack(strata, axis=1),
    )
    if factors is None:
        return plain, plain
    rest, programme = factors.remove(fit.whitened)
    rest, programme = rest * fit.seen, programme * np.sqrt(fit.unscaled)
    # The groups' differences in the factors are estimates, whose error grows with the variance that a gene has lost.
    lost = (strata.squares.sum(axis=1) / fit.squares(rest).sum(axis=1) - 1).clip(0)
    return plain._replace(programme=programme), plain._replace(
        effect=fit.effect - programme,
        unscaled=fit.unscaled * (1 + factors.reliabilities @ factors.differences**2 + c.FACTOR_ERROR * lost),
        whitened=rest[:, kept],
        strata=np.stack([fit.squares(rest), (strata.df - factors.df).clip(0.5), strata.weights], axis=1),
    )


def _skew_widening(t: np.ndarray, skewness: np.ndarray) -> np.ndarray:
    """Widen the errors on the side of a skewed estimate's long tail, by Wilson and Hilferty's cube root.

    A gene that is high in a few tumours would otherwise pass whenever a small group happens to hold them.
    """
    bend = (skewness * t / 2).clip(1e-6)
    return bend / (3 * np.expm1(np.log1p(bend) / 3))


def _trend_terms(ranks: np.ndarray) -> np.ndarray:
    """Return a linear spline's basis in the rank of expression, with its knots closer where counts are low."""
    knots = np.linspace(0, 1, int(np.clip(len(ranks) // c.GENES_PER_FACTOR, 1, 8))) ** 1.5
    return np.column_stack([np.interp(ranks, knots, heights) for heights in np.eye(len(knots))])


def _moderate(strata: Strata, trends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Raise each stratum's low variances towards their trend in expression, by Smyth's empirical Bayes rule."""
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
    moderated = (strata.squares + 2 * np.exp(trend + special.digamma(prior_df / 2))) / df
    # Genes that are on in some tumours and off in others are a class of their own, and no smaller variance is theirs.
    return np.maximum(moderated, strata.squares / strata.df), df


def _without_drift(
    effect: np.ndarray,
    se: np.ndarray,
    df: np.ndarray,
    parts: np.ndarray,
    trends: np.ndarray,
    bulk: Bulk,
    controlled: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Subtract the change that all of a type's genes seem to have, and if `controlled`, apply genomic control.

    A share whose error differs between the groups moves all of its type's genes, however well they are measured.
    A difference in depth moves all low genes.
    """
    columns = np.column_stack([parts, trends])
    solution = control_regression(columns / se[:, None], effect / se, np.full(columns.shape[1], c.DRIFT_SD**-2))
    bias, drift = columns @ solution, solution[: parts.shape[1]]
    null = stats.f(1, np.median(df))
    squares = ((effect - bias) / se) ** 2 / null.median()
    inflation = np.median(squares)
    trust, common = min(c.NO_CONTROLS / max(inflation, 1), 1) ** 2, np.average(bias, weights=se**-2)
    shares, widening = bulk.samples.mean_shares, 1.0
    drift = trust * (drift - shares @ drift)
    if controlled:  # a small type has too few genes to show its drift, which its share's error then stands for
        drift = np.hypot(drift, np.minimum(bulk.share_sd, bulk.samples.shifts) / shares)
        # The factors' errors are generous. They shrink at levels whose statistics are too small, by two SDs of chance.
        sizes, (least, most) = trends.sum(axis=0).clip(1), c.INFLATION_LIMITS
        local = null.median() / null.ppf(((squares < 1) @ trends / sizes - sizes**-0.5).clip(0.1))
        widening = (trends @ local).clip(least, np.clip(inflation, 1, most)) + bulk.missed_shift
    return effect - common - trust * (bias - common), np.sqrt(
        widening * (se**2 + parts**2 @ (c.UNEVEN_DRIFT * drift) ** 2)
    )
