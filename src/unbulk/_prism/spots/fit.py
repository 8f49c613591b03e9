"""The spot model of `tl.prism`: learn each slide, fit its spots, then fit them again with leak and smoothing."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from unbulk._core.blocks import map_items, stack_blocks, take_rows
from unbulk._core.subsets import spread_subset
from unbulk._prism.gene_filter import UNINFORMATIVE
from unbulk._prism.problem import CONVERGED, LOW_COUNTS, NO_COUNTS, NOT_CONVERGED, Fit
from unbulk._prism.spots.leak import estimate_leak
from unbulk._prism.spots.likelihood import expected, fit_shares, to_shares, with_values
from unbulk._prism.spots.slide import Slide, States, learn_slide, reference_states
from unbulk._prism.spots.smoothing import RINGS, Smoothing, choose_smoothing, neighbour_shares
from unbulk._spatial.graph import neighbourhoods, slide_rows

if TYPE_CHECKING:
    from unbulk._core.blocks import Arrays, Block
    from unbulk._prism.problem import Problem, SharedGenes


_BLOCK_ROWS = 256
_SAMPLED_SPOTS = 1000  # of a slide, to learn its profiles
_SAMPLED_COUNTS = 1e6  # shallow slides give more spots than that to the choice of smoothing
_POOLED_COUNTS, _MOST_POOLED_RINGS = 300.0, 3


@dataclass(frozen=True)
class _Spots:
    """Fitted spots. Shares and their variances are of the weighted counts, whose totals are `depth`."""

    shares: np.ndarray
    variances: np.ndarray
    depth: np.ndarray
    converged: np.ndarray
    misfit: np.ndarray


def fit_spots(
    problem: Problem,
    graph: sparse.csr_matrix | None,
    *,
    smooth: bool = True,
    leak: bool = True,
    min_counts: float = 100.0,
    rng: int | np.random.Generator = 0,
) -> Fit:
    """Fit every slide on its own. `graph` links spots of one slide only."""
    n_spots, n_types = len(problem.libraries), len(problem.reference.types)
    graph = sparse.csr_matrix((n_spots, n_spots)) if graph is None else graph
    totals, usable = _over_spots(problem, partial(_totals, problem.shared, problem.suitable))
    members = [rows[usable[rows] > 0] for rows in slide_rows(problem.libraries)]
    members = [rows for rows in members if len(rows)]
    if not members:
        raise ValueError("No spot has any counts of the genes that can be fitted. Check that the matrix holds counts.")
    codes = np.full(n_spots, -1)
    for code, rows in enumerate(members):
        codes[rows] = code
    learn = partial(_learn, problem, reference_states(problem.reference), graph, usable)
    slides = list(map_items(learn, members, n_jobs=problem.n_jobs, progress="Learning slides"))

    def fit_all(prior: np.ndarray, leaked: np.ndarray, start: np.ndarray) -> _Spots:
        return _Spots(*_over_spots(problem, partial(_fit_block, problem.shared, slides), codes, prior, leaked, start))

    means = np.array([slide.shares for slide in slides])[codes]
    leaked, prior = np.zeros_like(means), Smoothing(n_types / 4).prior(means)
    first = fit_all(prior, leaked, means)
    # Every slide gets the same stream, so that its result does not depend on the others.
    seed = int(np.random.default_rng(rng).integers(2**32))

    def tune(code: int) -> tuple[float, Smoothing]:
        rows, rate = members[code], 0.0
        links = graph[rows][:, rows]
        if leak:
            spots = first.shares[rows], first.variances[rows], first.depth[rows]
            rate, leaked[rows] = estimate_leak(*spots, slides[code].fitted_profiles, links)
        own = to_shares(np.maximum(first.shares[rows] - leaked[rows], 0.0))
        links = links if smooth else None
        smoothing, prior[rows] = _prior(problem, slides[code], rows, own, first.depth[rows], leaked[rows], links, seed)
        return rate, smoothing

    rates, smoothings = zip(*map_items(tune, range(len(slides)), n_jobs=problem.n_jobs), strict=True)
    final = fit_all(prior, leaked, first.shares)

    status = np.where(final.converged, np.where(totals < min_counts, LOW_COUNTS, CONVERGED), NOT_CONVERGED)
    status = np.where(codes < 0, NO_COUNTS, status).astype(object)
    settings = pd.DataFrame({"slide": [problem.libraries[rows[0]] for rows in members], "leak": rates})
    fit = _as_fit(slides, codes, final, leaked, status, settings.join(pd.DataFrame(smoothings)))
    unused = problem.suitable.copy()
    unused[np.concatenate([slide.genes for slide in slides])] = False
    return replace(fit, gene_status=np.where(unused, UNINFORMATIVE, problem.gene_status))


def _as_fit(
    slides: list[Slide],
    codes: np.ndarray,
    spots: _Spots,
    leaked: np.ndarray,
    status: np.ndarray,
    settings: pd.DataFrame,
) -> Fit:
    """Turn shares of the weighted counts into shares of all reads."""
    coverage = np.array([slide.coverage for slide in slides])[codes]
    shares = np.where(codes[:, None] < 0, np.nan, spots.shares)
    own = (1 - leaked.sum(axis=1, keepdims=True)) * shares / coverage
    reads, fractions = own + leaked / coverage, to_shares(own)
    counting = spots.variances / (shares * (1 - shares) + 1e-12)
    model = np.array([slide.model_error for slide in slides])[codes] ** 2
    profiles = np.array([slide.profiles.T for slide in slides], np.float32)
    return Fit(
        split=partial(_split_weights, profiles),
        per_row=(codes, reads),
        status=status,
        obs={"misfit": spots.misfit, "leaked": 1 - own.sum(axis=1) / reads.sum(axis=1)},
        var={"platform": np.exp(np.mean([np.log(slide.platform) for slide in slides], axis=0))},
        sample_tables={
            "fractions": fractions,
            "fraction_sd": np.sqrt((counting + model) * fractions * (1 - fractions)),
        },
        extra={"slides": settings},
    )


def _over_spots(problem: Problem, function: partial[Arrays], *per_row: np.ndarray) -> Arrays:
    return stack_blocks(
        function, problem.matrix, *per_row, rows=_BLOCK_ROWS, n_jobs=problem.n_jobs, progress="Fitting spots"
    )


def _totals(shared: SharedGenes, suitable: np.ndarray, block: Block) -> Arrays:
    is_shared = shared.positions >= 0
    return block @ is_shared.astype(np.float64), block @ (is_shared & suitable[shared.positions]).astype(np.float64)


def _load(problem: Problem, rows: np.ndarray) -> sparse.csr_matrix:
    return problem.shared(sparse.csr_matrix(take_rows(problem.matrix, rows)))


def _learn(problem: Problem, states: States, graph: sparse.csr_matrix, depth: np.ndarray, rows: np.ndarray) -> Slide:
    """Learn a slide from a sample of its spots, each pooled with its neighbours where single spots are too shallow."""
    links, pools = graph[rows][:, rows], sparse.identity(len(rows), format="csr")
    for rings in range(1, _MOST_POOLED_RINGS + 1):
        if np.median(pools @ depth[rows]) < _POOLED_COUNTS:
            pools = neighbourhoods(links, rings)
    pools = pools[spread_subset(len(rows), min(_SAMPLED_SPOTS, len(rows) ** 2 // pools.nnz))]
    needed = np.unique(pools.indices)
    return learn_slide(pools[:, needed] @ _load(problem, rows[needed]), states, problem.suitable, problem.kept)


def _prior(
    problem: Problem,
    slide: Slide,
    rows: np.ndarray,
    own: np.ndarray,
    depth: np.ndarray,
    leaked: np.ndarray,
    graph: sparse.csr_matrix | None,
    seed: int,
) -> tuple[Smoothing, np.ndarray]:
    """Choose one slide's smoothing, and return it with its spots' pseudo-counts."""
    sample = spread_subset(len(rows), int(np.clip(_SAMPLED_COUNTS / (1 + depth.mean()), 500, 5000)))
    linked = graph is not None and graph.nnz > 0
    around = {rings: neighbour_shares(own, depth, graph, rings) for rings in RINGS if linked}
    mean = own.mean(axis=0)
    smoothing = choose_smoothing(
        slide.fitted_counts(_load(problem, rows[sample])),
        slide,
        leaked[sample],
        mean,
        {rings: shares[sample] for rings, shares in around.items()},
        np.random.default_rng(seed),
    )
    return smoothing, smoothing.prior(mean, around.get(smoothing.rings, 0.0))


def _fit_block(
    shared: SharedGenes,
    slides: list[Slide],
    block: Block,
    codes: np.ndarray,
    prior: np.ndarray,
    leaked: np.ndarray,
    start: np.ndarray,
) -> Arrays:
    counts = shared(sparse.csr_matrix(block))
    shares, variances = start.copy(), np.full_like(start, np.nan)
    depth, converged, misfit = np.zeros(len(codes)), np.zeros(len(codes), bool), np.full(len(codes), np.nan)
    for code in np.unique(codes[codes >= 0]):
        rows, slide = np.flatnonzero(codes == code), slides[code]
        fitted = slide.fitted_counts(counts[rows])
        weighted, profiles = slide.weighted(fitted), slide.fitted_profiles
        shares[rows], variances[rows], converged[rows] = fit_shares(
            weighted, profiles, prior[rows], leaked[rows], start[rows]
        )
        depth[rows] = np.asarray(weighted.sum(axis=1)).ravel()
        observed = (1 - leaked[rows].sum(axis=1, keepdims=True)) * shares[rows] + leaked[rows]
        misfit[rows] = _misfit(fitted, observed * depth[rows, None], profiles / slide.weights[:, None], slide)
    return shares, variances, depth, converged, misfit


def _misfit(counts: sparse.csr_matrix, amounts: np.ndarray, profiles: np.ndarray, slide: Slide) -> np.ndarray:
    """Estimate each spot's typical relative error of a gene, beyond counting noise."""
    weights = 1 / (profiles @ slide.shares + 1e-4)
    fitted = np.einsum("sk,kl,sl->s", amounts, profiles.T @ (weights[:, None] * profiles), amounts)
    excess = with_values(counts, counts.data * (counts.data - 1 - 2 * expected(counts, amounts, profiles))) @ weights
    return np.sqrt(np.maximum(excess + fitted, 0.0) / np.maximum(fitted, 1e-300))


def _split_weights(profiles: np.ndarray, counts: Block, codes: np.ndarray, reads: np.ndarray) -> np.ndarray:
    """Split in proportion to each type's expected counts, leaked ones included."""
    reads = reads.astype(np.float32)
    if not sparse.issparse(counts):
        return reads[:, :, None] * profiles[codes]
    rows = np.repeat(np.arange(len(codes)), np.diff(counts.indptr))
    return (reads[rows] * profiles[codes[rows], :, counts.indices]).T
