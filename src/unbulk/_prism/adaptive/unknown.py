"""Learn the profile of a cell type that the reference lacks, from the reads that it cannot explain."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from unbulk._prism.adaptive.constants import LEARNING_SAMPLES, TRACE
from unbulk._prism.adaptive.learn import Learner

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from unbulk._prism.adaptive.samples import Samples
    from unbulk._prism.adaptive.survey import Survey
    from unbulk._prism.problem import Fit, Problem

UNKNOWN = "unknown"
_READS = 1e6  # the profile is trusted like a reference type of this depth
_LEAST_SAMPLES, _LEAST_MARKERS, _LEAST_RARE_MARKERS = 8, 12, 30
_MOST_CANDIDATES, _MOST_CLUSTERS, _LEAST_FOLD = 1000, 6, 2.0
_TOGETHER, _RELATED = 0.75, 0.6  # correlations between genes
_WIDESPREAD, _FOLLOWS_CANCER = 0.3, 0.2
_MOST_ROUNDS, _GROWTH, _RESIDUAL_VARIANCE = 6, 1.1, 0.2
_FLOOR = 5e-6
_ONE_MORE = ((0, 0), (0, 1))  # column


class _Fitted(NamedTuple):
    known: np.ndarray  # samples x genes: what the reference's own types contribute
    amounts: np.ndarray  # samples x types
    fractions: np.ndarray  # the same, as shares of the reads
    mean: np.ndarray  # types x genes
    trend: np.ndarray  # the platform's factor for each gene's length
    platform_variance: float


def unknown_counts(survey: Survey) -> np.ndarray | None:
    """Return a row of a reference for the missing type, or None without signs of one."""
    problem, usable, reference = survey.problem, survey.to_reads.usable, survey.problem.reference
    samples = survey.load(survey.draw(survey.codes >= 0)[:LEARNING_SAMPLES])
    profiles = samples.profiles
    if len(profiles) < _LEAST_SAMPLES:
        raise ValueError(
            f"`unknown` learns from how samples differ, and needs at least {_LEAST_SAMPLES}. Leave it out and read "
            "`get.unexplained_genes`, or learn it from a cohort with `pp.freeze_reference`."
        )
    fit = _fit(problem, usable, samples, len(reference.types))
    markers = _markers(profiles, fit, usable, reference.malignant_index)
    if markers is None:
        return None
    own, background = np.maximum(profiles - fit.known, 0)[:, markers].mean(axis=0), np.median(fit.mean, axis=0)
    marker_share = _marker_share(fit.mean * usable, len(markers))
    profile = (1 - marker_share) * background / (background @ usable)
    profile[markers] += marker_share * own / own.sum()
    best, largest = np.rint(_READS * profile), 0.0
    for _ in range(_MOST_ROUNDS):
        counts = np.rint(_READS * profile / (profile @ usable))
        extended = replace(problem, reference=reference.with_type(UNKNOWN, counts[None]))
        fit = _fit(extended, usable, samples, len(reference.types))
        share = fit.fractions[:, -1].mean()
        # Once the share stops growing, further rounds only let the cancer's factors take the type's common genes.
        if share < _GROWTH * largest:
            return counts if share > largest else best
        best, largest, profile = counts, share, _regress(profiles, fit, background)
    return best


def with_empty_unknown(problem: Problem, fit: Fit) -> tuple[Problem, Fit]:
    """Add an unknown type that takes a trace of every gene, and leaves a finished fit as it is."""

    def padded(tables: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: np.column_stack([table, 0 * table[:, 0]]) for name, table in tables.items()}

    return replace(problem, reference=problem.reference.with_type(UNKNOWN, problem.reference.counts[:1])), replace(
        fit,
        split=partial(_split_with_trace, fit.split),
        shares=np.column_stack([fit.shares, 0 * fit.shares[:, 0]]),
        states=fit.states and (np.pad(fit.states[0], _ONE_MORE), np.pad(fit.states[1], _ONE_MORE)),
        sample_tables=padded(fit.sample_tables),
        gene_tables=padded(fit.gene_tables),
        rna_per_cell=None if fit.rna_per_cell is None else np.append(fit.rna_per_cell, fit.rna_per_cell.mean()),
    )


def _split_with_trace(split: Callable[..., np.ndarray], *arrays: Any) -> np.ndarray:
    parts = split(*arrays)
    return np.concatenate([parts, TRACE * parts.sum(axis=1, keepdims=True)], axis=1)


def _fit(problem: Problem, usable: np.ndarray, samples: Samples, n_known: int) -> _Fitted:
    learner, n_jobs = Learner(problem.reference, usable, problem.kept, problem.n_jobs), problem.n_jobs
    basis, model = learner.basis, learner.shares(samples.take, np.arange(len(samples.reads)))[0]
    estimates, trend = model.fit_all(samples, n_jobs), np.exp(model.terms.trend)
    points = zip(estimates.amounts[:, None], estimates.scores[:, None], strict=True)
    known = np.array([basis.expected(*point)[0, :n_known].sum(axis=0) for point in points]) * trend
    amounts, mean = estimates.amounts @ basis.membership.T, learner.variation.mean
    return _Fitted(known, amounts, estimates.fractions, mean, trend, model.terms.platform_variance)


def _markers(profiles: np.ndarray, fit: _Fitted, usable: np.ndarray, malignant: int | None) -> np.ndarray | None:
    """Find unexplained genes that rise and fall together across samples, as a platform's outliers do not.

    So do the genes of a few patients' cancers. Those follow the cancer's share, or are few and silent in most samples.
    """
    fold = usable * (profiles.mean(axis=0) + _FLOOR) / (fit.known.mean(axis=0) + _FLOOR)
    genes = np.argsort(-fold, kind="stable")[: min(_MOST_CANDIDATES, np.count_nonzero(fold > _LEAST_FOLD))]
    observed, expected, weight = profiles[:, genes] + _FLOOR / 5, fit.known[:, genes] + _FLOOR / 5, np.log(fold[genes])
    excess = np.maximum(observed - expected, 0)
    roots, ratios = _standardised(np.sqrt(excess)), _standardised(np.log(observed / expected))
    correlation, left = np.minimum(roots.T @ roots, ratios.T @ ratios), np.ones(len(genes), bool)
    best, best_score = None, 0.0
    for _ in range(_MOST_CLUSTERS):
        if left.sum() < _LEAST_MARKERS:
            break
        seed = correlation[np.argmax(left * ((correlation > _TOGETHER) @ (left * weight)))]
        members, left = np.flatnonzero(left & (seed > _TOGETHER)), left & (seed <= _RELATED)
        if len(members) < _LEAST_MARKERS:
            continue
        pattern = np.median(excess[:, members] / excess[:, members].mean(axis=0), axis=1)
        is_widespread = np.median(pattern) > _WIDESPREAD * pattern.mean()
        cancer = 0 if malignant is None else _standardised(pattern) @ _standardised(fit.fractions[:, malignant])
        score = weight[members].sum() * (1.0 if is_widespread else 0.1 * (len(members) >= _LEAST_RARE_MARKERS))
        if cancer < _FOLLOWS_CANCER and score > best_score:
            best, best_score = genes[members], score
    return best


def _standardised(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(axis=0)
    return centred / (np.linalg.norm(centred, axis=0) + 1e-12)


def _marker_share(mean: np.ndarray, n_markers: int) -> float:
    """Return the share of a typical known type's RNA that goes to as many of its best markers."""
    others = (mean.sum(axis=0) - mean) / max(len(mean) - 1, 1)
    best = np.argsort(-mean / (others + 10 * _FLOOR), axis=1, kind="stable")[:, :n_markers]
    return float(np.clip(np.median(np.take_along_axis(mean, best, axis=1).sum(axis=1)), 0.005, 0.5))


def _regress(profiles: np.ndarray, fit: _Fitted, background: np.ndarray) -> np.ndarray:
    """Regress each gene on the known types' reads and the unknown's amount, with priors at the current fit."""
    amount, current = fit.amounts[:, -1:], fit.mean[-1]
    expected = fit.known + amount * current * fit.trend
    ratio = (profiles + _FLOOR / 5) / (expected + _FLOOR / 5)
    residual = 2 * (ratio - 1) / (ratio + 1)  # a log ratio that one patient's outlier cannot blow up
    slope = amount * fit.trend / (expected + _FLOOR / 5)
    # The gene's platform factor is integrated out, so across platforms only differences between samples count.
    pull = len(amount) / (len(amount) + _RESIDUAL_VARIANCE / (fit.platform_variance + 0.01))
    centred = slope - pull * slope.mean(axis=0)
    precision = (centred * slope).sum(axis=0) + _RESIDUAL_VARIANCE / (current + background) ** 2
    return np.maximum(current + (centred * residual).sum(axis=0) / precision, 0.1 * current)
