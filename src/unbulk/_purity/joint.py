"""A posterior over purity and ploidy from depth ratios, allelic imbalance and variants' read counts together."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import betaln, gammaln

from unbulk._core.jit import kernel
from unbulk._purity.genome import Call
from unbulk._purity.joint_priors import (
    COPIES,
    KARYOTYPES,
    LEVEL_STEP,
    MAX_MULTIPLICITY,
    PLOIDIES,
    PURITIES,
    PURITY_PRIOR,
    RESPONSES,
    VAFS,
    imbalance_densities,
    level_densities,
    mean_level_index,
    mixed_copies,
    nearest_copies,
    single_copy,
    vaf_index,
    vaf_priors,
)

if TYPE_CHECKING:
    from unbulk._purity.genome import Segments, Variants

SURFACE_STEP = 0.05
_ALT_READ_YIELD = 0.9  # capture and alignment favour the reference allele
_READ_CONCENTRATION = 200
_MOST_VARIANTS = 400
_LEVEL_WEIGHT, _ALLELE_WEIGHT = 5, 3  # the observations that a whole genome at one level, or one imbalance, counts as
_MIN_DEPTH, _ASSUMED_DEPTH = 10, 60
_MIN_VARIANTS = 3
# The error is the root sum of squares of these times `error_sources`. scripts/fit_purity_error.py fits them.
ERROR_TERMS = {"posterior": 0.926, "variants": 0.062, "quiet": 0.042, "floor": 0.03}
_QUIET_GENOME = 0.1  # the altered share of a genome at which its segments begin to check the variants


def call_joint(segments: Segments, variants: Variants, *, gamma: float | None = None) -> Call:
    """Return the posterior mean purity and its error; `fit` is the chance that the purity lies within 0.1 of it."""
    has_ratios = bool(np.isfinite(segments.log2_ratio).any())
    if not has_ratios and len(_deep(variants)) < _MIN_VARIANTS:
        return Call(note=f"no depth ratios, and fewer than {_MIN_VARIANTS} variants with {_MIN_DEPTH} reads")
    grid = posterior(segments, variants, gamma=gamma)
    by_purity = grid.sum(axis=1)
    purity = float(by_purity @ PURITIES)
    near = np.abs(PURITIES - purity) <= 0.1
    # Rival solutions differ by a doubling, so the ploidy's mean could lie where no solution does.
    ploidy = PLOIDIES[np.argmax(grid.sum(axis=0))] if has_ratios else np.nan
    sd = float(np.linalg.norm(error_sources(by_purity, segments, variants) * list(ERROR_TERMS.values())))
    return Call(purity, ploidy, by_purity[near].sum(), sd, surface=_compact(grid))


def error_sources(by_purity: np.ndarray, segments: Segments, variants: Variants) -> np.ndarray:
    """Return the posterior's sd, and what it does not know of.

    Variants narrow the posterior more than they narrow the error, as a subclone or a doubling can pass for the clone.
    That happens most where the genome has few changes to check them against.
    """
    has_variants = len(_deep(variants)) > 0
    quiet = np.exp(-np.nan_to_num(segments.altered_share) / _QUIET_GENOME)
    spread = np.sqrt(by_purity @ (PURITIES - by_purity @ PURITIES) ** 2)
    return np.array([spread, has_variants, has_variants * quiet, 1])


def posterior(segments: Segments, variants: Variants, *, gamma: float | None = None) -> np.ndarray:
    """Return the posterior probability of `PURITIES` by `PLOIDIES`."""
    variants = _deep(variants)
    measured = segments[np.isfinite(segments.log2_ratio)]
    if len(measured):
        terms = _with_ratios(measured, variants, RESPONSES if gamma is None else {gamma: 1.0})
    else:
        terms = _without_ratios(segments, variants)
    top = max(np.where(prior > 0, log_likelihood, -np.inf).max() for log_likelihood, prior in terms)
    grid = sum(np.exp(np.minimum(log_likelihood - top, 0), dtype=float) * prior for log_likelihood, prior in terms)
    grid = grid * PURITY_PRIOR[:, None]
    return grid / grid.sum()


def _with_ratios(
    segments: Segments, variants: Variants, responses: dict[float, float]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return a log likelihood and a prior over ploidies, for each response and karyotype."""
    ratios = np.clip(segments.log2_ratio - _mean_level(segments.log2_ratio, segments.length), -2.5, 2.5)
    _, levels, shares = _pool(ratios, segments.length / segments.length.sum(), 0.03)
    common = shares >= min(0.002, shares.max())
    # Segments at one level err together, so a level's weight grows more slowly than its share of the genome.
    levels, weights = levels[common], (_LEVEL_WEIGHT * shares[common] ** 0.6).astype(np.float32)

    home = segments.locate(variants.chromosome, variants.position)
    kept = _thin(np.flatnonzero(home >= 0))
    level_of, variant_levels, _ = _pool(ratios[home[kept]], np.ones(len(kept)), 0.06)
    members = (level_of == np.arange(len(variant_levels))[:, None]) * np.float32(_variant_weight(len(kept)))
    reads = _read_likelihoods(variants[kept])
    variant_tables = {}
    for doubled in (False, True):
        priors = vaf_priors(doubled)
        table = members @ np.log(reads @ priors.reshape(len(VAFS), -1))
        variant_tables[doubled] = table.reshape(len(members), *priors.shape[1:])

    allele_levels, imbalances, allele_weights = _pool_alleles(segments, ratios)
    allele_tables = {
        doubled: allele_weights[:, None, None, None] * imbalance_densities(imbalances, doubled)
        for doubled in (False, True)
    }
    terms = []
    for gamma, prior in responses.items():
        centre = _mean_level(ratios / gamma, segments.length)
        steps, variant_steps, allele_steps = (
            np.rint((x / gamma - centre) / LEVEL_STEP).astype(np.int64) for x in (levels, variant_levels, allele_levels)
        )
        for karyotype in KARYOTYPES:
            ploidy_prior = prior * karyotype.ploidy_prior
            origins = np.ascontiguousarray(mean_level_index()[:, ploidy_prior > 0])
            log_likelihood = np.zeros(mean_level_index().shape)
            log_likelihood[:, ploidy_prior > 0] = (
                _log_mean(_sum_levels(level_densities(karyotype), origins, steps, weights))
                + _log_mean(_sum_variants(variant_tables[karyotype.doubled], *single_copy(), origins, variant_steps))
                - weights.sum() * np.log(gamma)
            )
            if len(imbalances):
                sums = _sum_alleles(allele_tables[karyotype.doubled], nearest_copies(), origins, allele_steps)
                log_likelihood[:, ploidy_prior > 0] += _log_mean(sums)
            terms.append((log_likelihood, ploidy_prior))
    return terms


def _without_ratios(segments: Segments, variants: Variants) -> list[tuple[np.ndarray, np.ndarray]]:
    """Do the same from variants alone, whose copy numbers are whole-number calls or else unknown."""
    variants = variants[_thin(np.arange(len(variants)))]
    home, copies = segments.locate(variants.chromosome, variants.position), COPIES[1:]
    called, minor = (np.append(values, np.nan)[home] for values in (segments.copy_number, segments.minor_copy_number))
    single = PURITIES[:, None] / mixed_copies(PURITIES[:, None], copies)
    reads, columns = _read_likelihoods(variants), np.rint(vaf_index(single)).astype(int)
    # A variant lies on one allele, so on at most the major one's copies. Two or more of those came from a gain.
    major, has_alleles = np.rint(called - minor).clip(1, MAX_MULTIPLICITY), np.isfinite(called - minor).any()
    terms = []
    for karyotype in KARYOTYPES:
        priors = vaf_priors(karyotype.doubled or bool(has_alleles))
        chance = np.where(np.isnan(called)[:, None], karyotype.copies[1:], called.clip(1, 8).round()[:, None] == copies)
        likelihood = np.empty((len(variants), len(PURITIES), priors.shape[-1]))
        for most in np.unique(limits := np.nan_to_num(major, nan=MAX_MULTIPLICITY).astype(int)):
            table, own = priors[:, np.minimum(copies, most) - 1, columns], limits == most
            likelihood[own] = np.einsum("kc,kpco->kpo", chance[own], np.tensordot(reads[own], table, 1))
        log_likelihood = _log_mean(_variant_weight(len(variants)) * np.log(likelihood).sum(axis=0))
        terms.append((log_likelihood[:, None], karyotype.ploidy_prior))
    return terms


def _compact(grid: np.ndarray) -> np.ndarray:
    """Pack a posterior into a byte for each purity and pair of ploidies: `SURFACE_STEP`s of log10 below the peak."""
    pooled = grid.reshape(len(PURITIES), -1, 2).sum(axis=2)
    return np.rint(np.minimum(-np.log10(pooled / pooled.max() + 1e-99) / SURFACE_STEP, 255)).astype(np.uint8).ravel()


def _deep(variants: Variants) -> Variants:
    return variants[~(variants.depth < _MIN_DEPTH)]


def _thin(rows: np.ndarray) -> np.ndarray:
    return rows[:: 1 + len(rows) // _MOST_VARIANTS]


def _variant_weight(n_variants: int) -> float:
    """Discount the evidence, since the model's misfit does not shrink as variants are added."""
    return 0.6 * 150 / (150 + n_variants)


def _mean_level(levels: np.ndarray, lengths: np.ndarray) -> float:
    return np.log2(np.average(2 ** np.minimum(levels, np.median(levels) + 3), weights=lengths))


def _pool(values: np.ndarray, weights: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each value's bin, and the bins' means and weights."""
    bins = np.unique(np.rint(values / width), return_inverse=True)[1]
    totals = np.bincount(bins, weights)
    return bins, np.bincount(bins, weights * values) / totals, totals


def _pool_alleles(segments: Segments, ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the level, the imbalance and the weight of each kind of segment that has a B-allele frequency."""
    known = np.isfinite(segments.imbalance)
    ratios, imbalances, shares = (
        ratios[known],
        segments.imbalance[known],
        segments.length[known] / segments.length.sum(),
    )
    bins, _, totals = _pool(np.rint(ratios / 0.05) + 1000 * np.rint(imbalances / 0.015), shares, 1)
    common = totals >= 0.002
    levels, imbalances = ((np.bincount(bins, shares * values) / totals)[common] for values in (ratios, imbalances))
    return levels, imbalances, (_ALLELE_WEIGHT * totals[common] ** 0.6).astype(np.float32)


def _log_mean(log_values: np.ndarray) -> np.ndarray:
    top = log_values.max(axis=-1)
    return top + np.log(np.exp(log_values - top[..., None]).mean(axis=-1))


def _read_likelihoods(variants: Variants) -> np.ndarray:
    """Return each variant's beta-binomial likelihood at each of `VAFS`, up to a constant."""
    depth = np.nan_to_num(variants.depth, nan=_ASSUMED_DEPTH)[:, None]
    alt = variants.vaf[:, None] * depth
    mean = _ALT_READ_YIELD * np.minimum(VAFS, 0.99)
    mean /= mean + 1 - np.minimum(VAFS, 0.99)
    first, second = _READ_CONCENTRATION * mean, _READ_CONCENTRATION * (1 - mean)
    log_likelihood = gammaln(alt + first) + gammaln(depth - alt + second) - betaln(first, second)
    return (np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True)) + 1e-20).astype(np.float32)


@kernel
def _sum_levels(densities: np.ndarray, origins: np.ndarray, steps: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Add up the log densities of the sample's levels, by purity, ploidy and setting."""
    sums = np.zeros((origins.shape[0], origins.shape[1], densities.shape[2]), np.float32)
    for purity in range(origins.shape[0]):
        for ploidy in range(origins.shape[1]):
            for index in range(len(steps)):
                level = min(max(origins[purity, ploidy] + steps[index], 0), densities.shape[1] - 1)
                for setting in range(densities.shape[2]):
                    sums[purity, ploidy, setting] += weights[index] * densities[purity, level, setting]
    return sums


@kernel
def _sum_alleles(tables: np.ndarray, copies: np.ndarray, origins: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Add up the log densities of the imbalances, each given its level's copies, by purity, ploidy and setting."""
    sums = np.zeros((origins.shape[0], origins.shape[1], tables.shape[3]), np.float32)
    for purity in range(origins.shape[0]):
        for ploidy in range(origins.shape[1]):
            for index in range(len(steps)):
                level = min(max(origins[purity, ploidy] + steps[index], 0), copies.shape[1] - 1)
                for setting in range(tables.shape[3]):
                    sums[purity, ploidy, setting] += tables[index, purity, copies[purity, level], setting]
    return sums


@kernel
def _sum_variants(
    tables: np.ndarray, single: np.ndarray, most: np.ndarray, origins: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """Add up the log likelihoods of each level's variants, by purity, ploidy and setting."""
    sums = np.zeros((origins.shape[0], origins.shape[1], tables.shape[3]), np.float32)
    for purity in range(origins.shape[0]):
        for ploidy in range(origins.shape[1]):
            for index in range(len(steps)):
                level = min(max(origins[purity, ploidy] + steps[index], 0), single.shape[1] - 1)
                below, copies = int(single[purity, level]), most[purity, level]
                part = np.float32(single[purity, level] - below)
                for setting in range(tables.shape[3]):
                    low, high = tables[index, copies, below, setting], tables[index, copies, below + 1, setting]
                    sums[purity, ploidy, setting] += low + part * (high - low)
    return sums
