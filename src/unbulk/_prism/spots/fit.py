"""The spot model of `tl.prism`: learn each slide, fit its spots, then fit them again with leak and smoothing."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from unbulk._core.blocks import map_items, stack_blocks, take_rows
from unbulk._core.subsets import spread_subset
from unbulk._prism.gene_filter import UNINFORMATIVE
from unbulk._prism.normal_types import ANY_CANCER, MarkerShares, hidden_types
from unbulk._prism.problem import CONVERGED, LOW_COUNTS, NO_COUNTS, NOT_CONVERGED, Fit
from unbulk._prism.spots.leak import estimate_leak, is_ambient
from unbulk._prism.spots.likelihood import expected, fit_shares, to_shares, with_values
from unbulk._prism.spots.pools import Pools, States, fit_pools, pool_members, reference_states
from unbulk._prism.spots.slide import Slide, learn_slide
from unbulk._prism.spots.smoothing import RINGS, Smoothing, choose_smoothing, neighbour_shares
from unbulk._prism.spots.survey import cancer_log_odds, deepened, marker_ceilings, ruled_out
from unbulk._spatial.graph import neighbourhoods, slide_rows

if TYPE_CHECKING:
    from collections.abc import Callable

    from unbulk._core.blocks import Arrays, Block
    from unbulk._prism.problem import Problem, SharedGenes
    from unbulk._prism.reference import Reference


_BLOCK_ROWS = 256
_SAMPLED_SPOTS = 2000  # of a slide, to learn its profiles
_TESTED_SPOTS = 500  # for ambient RNA
_FIRST_PRIOR = Smoothing(2.0)
_SAMPLED_COUNTS = 4e5  # from which a slide's smoothing is chosen
# Set so that 90% intervals hold on `benchmarks/spatial_accuracy.py simulated`.
_LEAST_ERROR, _DRIFT_WEIGHT, _MISFIT_WEIGHT = 0.06, 0.25, 0.35
_POOLED_COUNTS, _MOST_POOLED_RINGS = 300.0, 3


@dataclass(frozen=True)
class _Spots:
    """Fitted spots. Shares and their variances are of the weighted counts, whose totals are `depth`.

    `shares` has a column for each component, padded to the slide with the most; `variances` has one for each type.
    """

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
) -> tuple[Reference, Fit]:
    """Fit every slide on its own, and return the reference without the optional types that none shows.

    `graph` links spots of one slide only.
    """
    n_spots = len(problem.libraries)
    graph = sparse.csr_matrix((n_spots, n_spots)) if graph is None else graph
    totals, usable = _over_spots(problem, partial(_totals, problem.shared, problem.suitable))
    members = [rows[usable[rows] > 0] for rows in slide_rows(problem.libraries)]
    members = [rows for rows in members if len(rows)]
    if not members:
        raise ValueError("No spot has any counts of the genes that can be fitted. Check that the matrix holds counts.")
    codes = np.full(n_spots, -1)
    for code, rows in enumerate(members):
        codes[rows] = code
    states = cache(lambda hidden: reference_states(problem.reference.without(hidden)))
    learn = partial(_learn, problem, states, graph, usable, leak)
    slides = list(map_items(learn, members, n_jobs=problem.n_jobs, progress="Learning slides"))
    shown = problem.reference.without(set(problem.reference.types).difference(*(slide.types for slide in slides)))
    problem, slides = replace(problem, reference=shown), [slide.among(shown) for slide in slides]

    def fit_all(prior: np.ndarray, leaked: np.ndarray, start: np.ndarray) -> _Spots:
        return _Spots(*_over_spots(problem, partial(_fit_block, problem.shared, slides), codes, prior, leaked, start))

    means = _padded([slide.shares for slide in slides])[codes]
    leaked, prior = np.zeros_like(means), _padded([_FIRST_PRIOR.prior(slide.shares) for slide in slides])[codes]
    first = fit_all(prior, leaked, means)
    # Every slide gets the same stream, so that its result does not depend on the others.
    seed = int(np.random.default_rng(rng).integers(2**32))

    def tune(code: int) -> tuple[float, Smoothing]:
        rows, slide, rate = members[code], slides[code], 0.0
        links, cells, depth = graph[rows][:, rows], (rows, slice(len(slide.shares))), first.depth[rows]
        if leak:
            rate, leaked[cells] = estimate_leak(first.shares[cells], first.variances[rows], depth, slide, links)
        own = to_shares(np.maximum(first.shares[cells] - leaked[cells], 0.0))
        smoothing, prior[cells] = _prior(
            problem, slide, rows, own, depth, leaked[cells], links if smooth else None, seed
        )
        return rate, smoothing

    rates, smoothings = zip(*map_items(tune, range(len(slides)), n_jobs=problem.n_jobs), strict=True)
    final = fit_all(prior, leaked, first.shares)

    status = np.where(final.converged, np.where(totals < min_counts, LOW_COUNTS, CONVERGED), NOT_CONVERGED)
    status = np.where(codes < 0, NO_COUNTS, status).astype(object)
    settings = pd.DataFrame({"slide": [problem.libraries[rows[0]] for rows in members], "leak": rates})
    settings["ambient"] = [slide.shares @ slide.is_ambient for slide in slides]
    settings["cancer_odds"] = [slide.cancer_odds for slide in slides]
    settings["has_cancer"] = [slide.has_cancer for slide in slides]
    fit = _as_fit(slides, members, codes, final, leaked, status, settings.join(pd.DataFrame(smoothings)))
    unused = problem.suitable.copy()
    unused[np.concatenate([slide.genes for slide in slides])] = False
    return shown, replace(fit, gene_status=np.where(unused, UNINFORMATIVE, problem.gene_status))


def _as_fit(
    slides: list[Slide],
    members: list[np.ndarray],
    codes: np.ndarray,
    spots: _Spots,
    leaked: np.ndarray,
    status: np.ndarray,
    settings: pd.DataFrame,
) -> Fit:
    """Turn components' shares of the weighted counts into types' shares of all reads."""
    reads, foreign = np.full_like(leaked, np.nan), np.full(len(codes), np.nan)
    fractions, errors = np.full((2, *spots.variances.shape), np.nan)
    states = np.full((len(codes), slides[0].states.shape[1]), np.nan, np.float32)
    gene_reads = np.zeros((len(slides[0].profiles), fractions.shape[1]))
    for slide, rows in zip(slides, members, strict=True):
        cells = rows, slice(len(slide.shares))
        own = (1 - leaked[rows].sum(axis=1, keepdims=True)) * spots.shares[cells] / slide.coverage
        reads[cells] = own + leaked[cells] / slide.coverage
        by_type, states[rows] = own @ slide.own_membership, (own * ~slide.is_ambient) @ slide.states
        fractions[rows], foreign[rows] = to_shares(by_type), 1 - by_type.sum(axis=1) / reads[cells].sum(axis=1)
        errors[rows] = _errors(fractions[rows], spots, rows, slide)
        gene_reads += (slide.profiles * (spots.depth[rows] @ reads[cells])) @ slide.membership
    parts = [(slide.profiles.astype(np.float32), slide.membership.astype(np.float32)) for slide in slides]
    return Fit(
        split=partial(_split_weights, parts),
        per_row=(codes, reads),
        status=status,
        shares=fractions,
        obs={"misfit": spots.misfit, "leaked": np.maximum(foreign, 0.0)},
        var={"platform": np.exp(np.mean([np.log(slide.platform) for slide in slides], axis=0))},
        sample_tables={"fractions": fractions, "fraction_sd": errors},
        # Counts are split in proportion, so a type's values follow the spots as far as it makes the gene.
        gene_tables={"reliability": to_shares(gene_reads)},
        # Most of a type's states keep one ratio over a slide, so a spot has no error of its own for them.
        states=(states, np.broadcast_to(np.float32("nan"), states.shape)),
        extra={"slides": settings},
    )


def _errors(fractions: np.ndarray, spots: _Spots, rows: np.ndarray, slide: Slide) -> np.ndarray:
    """Add the model's error to the posterior's spread. It grows with the profiles' drift, and the slide's misfit."""
    shares = spots.shares[rows, : len(slide.shares)] @ slide.own_membership
    counting = spots.variances[rows] / (shares * (1 - shares) + 1e-12) / shares.sum(axis=1, keepdims=True)
    model = _LEAST_ERROR**2 + _DRIFT_WEIGHT * slide.drift**2 + _MISFIT_WEIGHT * np.median(spots.misfit[rows]) ** 2
    return np.sqrt((counting + model) * fractions * (1 - fractions))


def _padded(rows: list[np.ndarray]) -> np.ndarray:
    return np.array([np.pad(row, (0, max(map(len, rows)) - len(row))) for row in rows])


def _over_spots(problem: Problem, function: partial[Arrays], *per_row: np.ndarray) -> Arrays:
    return stack_blocks(
        function, problem.matrix, *per_row, rows=_BLOCK_ROWS, n_jobs=problem.n_jobs, progress="Fitting spots"
    )


def _totals(shared: SharedGenes, suitable: np.ndarray, block: Block) -> Arrays:
    is_shared = shared.positions >= 0
    return block @ is_shared.astype(np.float64), block @ (is_shared & suitable[shared.positions]).astype(np.float64)


def _load(problem: Problem, rows: np.ndarray) -> sparse.csr_matrix:
    return problem.shared(sparse.csr_matrix(take_rows(problem.matrix, rows)))


def _learn(
    problem: Problem,
    states_without: Callable[[frozenset[str]], States],
    graph: sparse.csr_matrix,
    depth: np.ndarray,
    leak: bool,
    rows: np.ndarray,
) -> Slide:
    """Learn a slide from a sample of its spots, each summed with its neighbours where single spots are too shallow."""
    links, sums, depth = graph[rows][:, rows], sparse.identity(len(rows), format="csr"), depth[rows]
    for rings in range(1, _MOST_POOLED_RINGS + 1):
        if np.median(sums @ depth) < _POOLED_COUNTS:
            sums = neighbourhoods(links, rings)
    single = sums.nnz == len(rows)
    sample = spread_subset(len(rows), min(_SAMPLED_SPOTS, len(rows) ** 2 // sums.nnz))
    needed = np.unique(sums[sample].indices)
    own_genes = sums[sample][:, needed] @ sparse.csr_matrix(take_rows(problem.matrix, rows[needed]))
    members = pool_members((counts := problem.shared(own_genes))[:, problem.suitable])
    states, pools = _first_fit(problem, states_without, (members @ own_genes).toarray(), members.getnnz(axis=1))
    learn = partial(learn_slide, pools, states, problem.suitable, problem.kept)
    if leak and single and links.nnz and pools.has_cancer and len(states.means) > 1:
        slide, tested = learn(ambient=True), spread_subset(len(sample), _TESTED_SPOTS)
        start, spots = np.tile(slide.shares, (len(tested), 1)), sample[tested]
        weighted = slide.weighted(slide.fitted_counts(counts[tested]))
        shares = fit_shares(weighted, slide.fitted_profiles, _FIRST_PRIOR.prior(start), 0 * start, start)[0]
        around = links[spots] @ depth / np.maximum(links[spots].getnnz(axis=1), 1)
        if is_ambient(shares @ slide.is_ambient * depth[spots], depth[spots], around):
            return slide
    return learn(ambient=False)


def _first_fit(
    problem: Problem, states_without: Callable[[frozenset[str]], States], sums: np.ndarray, n_spots: np.ndarray
) -> tuple[States, Pools]:
    """Choose a slide's types, and fit its pools, whose `sums` are on the object's own genes."""
    deep, counts = deepened(sums), problem.shared(sums)
    markers = MarkerShares(problem.symbols)(deep)
    states = states_without(hidden := frozenset(hidden_types(markers, problem.reference)))
    reference, log_odds = problem.reference.without(hidden), cancer_log_odds(deep, problem.symbols)
    ceilings = marker_ceilings(markers, reference) * ~ruled_out(log_odds, reference)
    odds = np.exp(log_odds) if reference.in_role(ANY_CANCER) else None
    return states, fit_pools(counts, n_spots, states, problem.suitable, ceilings, odds)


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
    sample = spread_subset(len(rows), int(np.clip(_SAMPLED_COUNTS / (1 + depth.mean()), 200, 5000)))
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
    shares, variances = start.copy(), np.full((len(codes), slides[0].membership.shape[1]), np.nan)
    depth, converged, misfit = np.zeros(len(codes)), np.zeros(len(codes), bool), np.full(len(codes), np.nan)
    for code in np.unique(codes[codes >= 0]):
        rows, slide = np.flatnonzero(codes == code), slides[code]
        fitted, cells = slide.fitted_counts(counts[rows]), (rows, slice(len(slide.shares)))
        weighted, profiles = slide.weighted(fitted), slide.fitted_profiles
        shares[cells], variances[rows], converged[rows] = fit_shares(
            weighted, profiles, prior[cells], leaked[cells], start[cells], groups=slide.own_membership
        )
        depth[rows] = np.asarray(weighted.sum(axis=1)).ravel()
        observed = (1 - leaked[rows].sum(axis=1, keepdims=True)) * shares[cells] + leaked[cells]
        misfit[rows] = _misfit(fitted, observed * depth[rows, None], profiles / slide.weights[:, None], slide)
    return shares, variances, depth, converged, misfit


def _misfit(counts: sparse.csr_matrix, amounts: np.ndarray, profiles: np.ndarray, slide: Slide) -> np.ndarray:
    """Estimate each spot's typical relative error of a gene, beyond counting noise."""
    weights = 1 / (profiles @ slide.shares + 1e-4)
    fitted = np.einsum("sk,kl,sl->s", amounts, profiles.T @ (weights[:, None] * profiles), amounts)
    excess = with_values(counts, counts.data * (counts.data - 1 - 2 * expected(counts, amounts, profiles))) @ weights
    return np.sqrt(np.maximum(excess + fitted, 0.0) / np.maximum(fitted, 1e-300))


def _split_weights(
    parts: list[tuple[np.ndarray, np.ndarray]], counts: Block, codes: np.ndarray, reads: np.ndarray
) -> np.ndarray:
    """Split in proportion to each type's expected counts, leaked ones included."""
    n_types, is_sparse = parts[0][1].shape[1], sparse.issparse(counts)
    weights = np.full(
        (n_types, counts.nnz) if is_sparse else (len(codes), n_types, counts.shape[1]), np.nan, np.float32
    )
    for row in np.flatnonzero(codes >= 0):
        profiles, membership = parts[codes[row]]
        by_type = membership.T * reads[row, : len(membership)].astype(np.float32)
        if is_sparse:
            entries = slice(*counts.indptr[row : row + 2])
            weights[:, entries] = by_type @ profiles.take(counts.indices[entries], axis=0).T
        else:
            weights[row] = by_type @ profiles.T
    return weights
