"""What a reference says about each type: the profiles that it blends, and how it varies beyond them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from unbulk._core.indicator import indicator
from unbulk._prism.adaptive import constants as c
from unbulk._prism.adaptive.platform import platform_covariates
from unbulk._prism.normal_types import LEAST_IN_SAMPLE, MARKERS, ORGAN_CELLS

if TYPE_CHECKING:
    from unbulk._prism.reference import Reference


@dataclass(frozen=True)
class Basis:
    """A sample's type is a non-negative blend of its states, times the exponential of a sum of its factors.

    Profiles are shares of the reads on the usable genes.
    """

    states: np.ndarray  # states x genes; a state is one of the user's, or a patient
    state_type: np.ndarray  # in increasing order
    state_share: np.ndarray  # the usual share of each state in its type
    state_map: np.ndarray  # states x the reference's states: the part of each that they make up
    marker_columns: np.ndarray  # of each type in normal_types.py, or -1 for one that any sample may hold
    factors: np.ndarray  # factors x genes: log fold changes of the malignant type, each of prior sd 1
    covariates: np.ndarray  # the same for all types at once: what a sample's own platform effect follows
    malignant: int  # -1 without one
    organ_cells: int  # the type that stands in for the cancer in samples without it; -1 without one
    is_solid: bool  # see `Reference`
    saw_both: bool  # likewise
    usable: np.ndarray  # genes that compare between assays
    correlation: float  # between the deviations of two types in one patient
    normal_tissue: np.ndarray  # rows, or none: the mean log profile of the cohort's normals, and 1 / their variance

    @property
    def n_types(self) -> int:
        """The number of types."""
        return int(self.state_type[-1]) + 1

    @property
    def learns_cancer(self) -> bool:
        """Whether the cancer's states come from the cohort, as those of the pan-cancer reference do."""
        return self.organ_cells >= 0

    @property
    def membership(self) -> np.ndarray:
        """Types x states: 1 where the state belongs to the type."""
        return (self.state_type == np.arange(self.n_types)[:, None]).astype(np.float64)

    def absent_types(self, has_cancer: np.ndarray, markers: np.ndarray) -> np.ndarray:
        """Return samples x types: what the samples' fits go without."""
        absent = (self.marker_columns >= 0) & (markers[:, self.marker_columns] < LEAST_IN_SAMPLE)
        types = np.arange(self.n_types)
        return absent | np.where(has_cancer[:, None], types == self.organ_cells, types == self.malignant)

    def with_states(self, amounts: np.ndarray, fractions: np.ndarray) -> np.ndarray:
        """Return the types' fractions, and then those of the reference's states, among which they are divided."""
        per_amount = fractions / (amounts @ self.membership.T)
        return np.hstack([fractions, (amounts * per_amount[:, self.state_type]) @ self.state_map])

    def expected(self, amounts: np.ndarray, scores: np.ndarray, genes: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Return samples x types x genes: what each type contributes, for scores on the factors and covariates."""
        states, amounts = self.states[:, genes], amounts.astype(np.float32)
        parts = np.empty((len(amounts), self.n_types, states.shape[1]), np.float32)
        edges = np.searchsorted(self.state_type, np.arange(self.n_types + 1))
        for part in range(self.n_types):
            own = slice(edges[part], edges[part + 1])
            np.matmul(amounts[:, own], states[own], out=parts[:, part])
        moves, slopes = np.split(scores.astype(np.float32), [len(self.factors)], axis=1)
        parts[:, self.malignant] *= np.exp(moves @ self.factors[:, genes])
        parts *= np.exp(slopes @ self.covariates[:, genes])[:, None]
        return parts

    def reads_by_type(
        self, amounts: np.ndarray, scores: np.ndarray, profiles: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the sum of `expected`, and each type's part of the profiles, without building every type's own."""
        amounts, is_malignant = amounts.astype(np.float32), self.state_type == self.malignant % self.n_types
        moves, slopes = np.split(scores.astype(np.float32), [len(self.factors)], axis=1)
        gain, blocks = np.exp(moves @ self.factors), (self.states[~is_malignant], self.states[is_malignant])
        total = amounts[:, ~is_malignant] @ blocks[0] + gain * (amounts[:, is_malignant] @ blocks[1])
        ratio, reads = profiles / total, np.empty(amounts.shape)
        reads[:, ~is_malignant], reads[:, is_malignant] = ratio @ blocks[0].T, (ratio * gain) @ blocks[1].T
        return total * np.exp(slopes @ self.covariates), (reads * amounts) @ self.membership.T


@dataclass(frozen=True)
class Variation:
    """Each type's mean profile and its relative variances: arrays of types x genes."""

    mean: np.ndarray
    between_samples: np.ndarray  # beyond what the basis can express
    counting: np.ndarray  # of the mean, from the reference's limited reads
    n_rows: np.ndarray  # of each type

    @property
    def of_mean(self) -> np.ndarray:
        """The variance of the mean that comes from having seen few patients."""
        return self.between_samples / np.sqrt(self.n_rows)[:, None]


def describe(reference: Reference, usable: np.ndarray) -> tuple[Basis, Variation]:
    """Estimate each type's states, factors and variances from the reference's sums."""
    rows = _Rows(reference, usable)
    malignant = -1 if reference.malignant_index is None else reference.malignant_index
    organ = reference.in_role(ORGAN_CELLS)
    organ_cells = -1 if organ in (None, reference.malignant) else reference.types.index(organ)
    is_variable = np.isin(np.arange(len(reference.types)), [malignant, organ_cells])
    total, unexplained = _variances(rows, is_variable[:, None])
    states, state_type, state_share, state_map = _states(rows, total, malignant)
    factors = _factors(rows, states[state_type != malignant], malignant)
    covariates = c.SLOPE_SD * platform_covariates(reference.var, rows.expressed)
    counting = np.log1p(c.OVERDISPERSION / (rows.mean * rows.effective_depth[:, None]))
    columns = pd.Index(list(MARKERS)).get_indexer([reference.roles.get(name) for name in reference.types])
    basis = Basis(
        *(states, state_type, state_share, state_map, columns, factors, covariates),
        *(malignant, organ_cells, reference.is_solid, reference.saw_both, usable, _correlation(rows), states[:0]),
    )
    return basis, Variation(rows.mean, unexplained, counting, np.bincount(rows.type))


class _Rows:
    """The reference's rows that have counts, each type's mean, and each row's log deviation from it."""

    def __init__(self, reference: Reference, usable: np.ndarray) -> None:
        counts = _as_counts(reference.counts).astype(np.float32)
        depth = counts @ usable.astype(np.float32)
        kept = depth > 0
        self.counts, self.depth, self.type = counts[kept], depth[kept], reference.row_type[kept]
        self.state = np.unique(reference.row_state[kept], return_inverse=True)[1]
        states = np.unique(reference.row_state, return_inverse=True)[1]
        self.in_reference_state = states[kept, None] == np.arange(states.max() + 1)
        self.patient = reference.row_patient[kept]
        self.by_type = indicator(self.type, len(reference.types)).astype(np.float32)
        self.by_state = indicator(self.state, int(self.state.max()) + 1).astype(np.float32)

        # Patients count about equally within a state, and states by the root of their size.
        weight = self.depth / (self.depth + c.FULL_WEIGHT_READS)
        weight *= (np.sqrt(self.by_state @ self.depth) / (self.by_state @ weight))[self.state]
        self.weight = weight / (self.by_type @ weight)[self.type]
        self.effective_depth = 1 / (self.by_type @ (self.weight**2 / self.depth))
        mean = self.by_type.multiply(self.weight / self.depth).tocsr() @ self.counts
        depth = self.effective_depth[:, None]
        self.mean = mean + np.clip(mean.mean(axis=0) * depth / 3, c.LEAST_PSEUDOCOUNT, c.PSEUDOCOUNT) / depth
        self.expressed = usable & (self.mean.mean(axis=0) > c.EXPRESSED)

        self.expected = self.depth[:, None] * self.mean[self.type]
        self.information = self.expected / (self.expected + c.INFORMATIVE_READS)
        self._log_ratio = np.log((self.counts + c.OVERDISPERSION) / (self.expected + c.OVERDISPERSION))
        self.deviation = self.centred(self.type)

    def centred(self, groups: np.ndarray) -> np.ndarray:
        """Return the rows' log ratios less their group's mean."""
        average = indicator(groups, groups.max() + 1).multiply(self.weight).tocsr().astype(np.float32)
        centre = (average @ (self._log_ratio * self.information)) / (average @ self.information)
        return self._log_ratio - centre[groups] * self.information

    def spread(self, deviation: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each type's sum of squares beyond counting noise, and its degrees of freedom."""
        free = (1 - 1 / np.bincount(groups)[groups]).astype(np.float32)[:, None]
        counting = c.OVERDISPERSION * self.expected / (self.expected + c.OVERDISPERSION) ** 2
        excess = np.maximum(deviation**2 - counting, 0)
        return self.by_type @ (excess * self.information * (free > 0)), self.by_type @ (self.information * free)


def _as_counts(sums: np.ndarray) -> np.ndarray:
    """Give rows of averages or shares a depth: their least value is taken as one read, within plausible totals."""
    if (sums == np.rint(sums)).all():
        return sums
    totals = np.maximum(sums.sum(axis=1, keepdims=True), 1e-300)
    least = np.min(sums, axis=1, keepdims=True, where=sums > 0, initial=np.inf)
    return sums * np.maximum(np.minimum(1 / least, 1e6 / totals), 1.0)


def _variances(rows: _Rows, is_malignant: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each type's whole variance and that which a blend of states leaves, shrunk across genes and types."""
    level = np.where(is_malignant, c.MALIGNANT_VARIANCE, c.NORMAL_VARIANCE).astype(np.float32)
    trend = level * (1 + np.sqrt(c.EXPRESSED / (rows.mean + c.EXPRESSED / 10)))
    squares, freedom = rows.spread(rows.deviation, rows.type)
    # A gene that varies in some types tends to vary in the others.
    by_gene = ((squares / trend).sum(axis=0) + 3) / (freedom.sum(axis=0) + 3)
    prior = trend * by_gene / np.average(by_gene, weights=rows.expressed + 1e-9).astype(np.float32)
    total = (squares + c.VARIANCE_PRIOR_DF * prior) / (freedom + c.VARIANCE_PRIOR_DF)
    has_states = (np.bincount(rows.type[np.unique(rows.state, return_index=True)[1]]) > 1)[:, None] & ~is_malignant
    if not has_states.any():
        return total, total
    within = c.BLENDED_VARIANCE * prior
    if rows.state.max() + 1 < len(rows.state):
        squares, freedom = rows.spread(rows.centred(rows.state), rows.state)
        within = (squares + c.VARIANCE_PRIOR_DF * np.where(freedom > 0, prior, within)) / (
            freedom + c.VARIANCE_PRIOR_DF
        )
    return total, np.where(has_states, within, total)


def _states(rows: _Rows, variance: np.ndarray, malignant: int) -> tuple[np.ndarray, ...]:
    """Return the denoised profiles that each type blends, with their types, usual shares and reference states."""
    members = [np.flatnonzero(rows.type == part) for part in range(len(rows.mean))]
    groups = []
    for part, own in enumerate(members):
        codes = np.unique(rows.state[own], return_inverse=True)[1]
        groups.append(codes if codes.max() > 0 and part != malignant else np.arange(len(own)))
    sizes = np.array([codes.max() + 1 for codes in groups])
    most = max(cap for cap in range(1, c.MOST_STATES + 1) if cap == 1 or np.minimum(sizes, cap).sum() <= c.MOST_STATES)
    profiles, shares, maps = [], [], []
    for part, (own, codes) in enumerate(zip(members, groups, strict=True)):
        limit = max(most, c.LEAST_CANCER_STATES) if part == malignant else most
        if sizes[part] > limit:
            codes = _merge_alike(indicator(codes, sizes[part]), rows, own, limit)[codes]
        pool = indicator(codes, int(codes.max()) + 1).astype(np.float32)
        pseudocount = c.OVERDISPERSION / variance[part]
        profiles.append(
            rows.mean[part] * (pool @ rows.counts[own] + pseudocount) / (pool @ rows.expected[own] + pseudocount)
        )
        shares.append(pool @ rows.weight[own])
        maps.append(pool @ (rows.weight[own, None] * rows.in_reference_state[own]) / shares[-1][:, None])
    state_type = np.repeat(np.arange(len(shares)), [len(share) for share in shares])
    return (
        np.vstack(profiles).astype(np.float32),
        state_type,
        np.concatenate(shares).astype(np.float64),
        np.vstack(maps),
    )


def _merge_alike(pool: np.ndarray, rows: _Rows, own: np.ndarray, n_groups: int) -> np.ndarray:
    centres = (pool @ rows.deviation[own][:, rows.expressed]) / (pool @ np.ones((len(own), 1)))
    products = centres @ centres.T
    squared = np.maximum(np.diag(products) + np.diag(products)[:, None] - 2 * products, 0)
    tree = hierarchy.ward(squareform(np.sqrt(squared), checks=False))
    return hierarchy.fcluster(tree, n_groups, "maxclust") - 1


def _factors(rows: _Rows, normal_states: np.ndarray, malignant: int) -> np.ndarray:
    """Let cancer cells move part of the way towards the normal types and states that resemble them.

    That keeps a tumour from being counted as its cell of origin: only the genes that the normal type alone expresses
    strongly are left to tell the two apart.
    """
    if malignant < 0:
        return np.empty((0, rows.mean.shape[1]), np.float32)
    others = np.vstack([np.delete(rows.mean, malignant, axis=0), normal_states])
    moves, n_others = np.log((others + c.LOG_FLOOR) / (rows.mean[malignant] + c.LOG_FLOOR)), len(rows.mean) - 1
    distance = np.sqrt((moves[:, rows.expressed] ** 2).mean(axis=1))
    sd = np.where(np.arange(len(moves)) < n_others, c.TOWARDS_TYPE / np.sqrt(max(n_others, 1)), 0)
    sd[n_others + np.argsort(distance[n_others:], kind="stable")[: c.N_LOOK_ALIKES]] = c.TOWARDS_LOOK_ALIKE
    kept = (sd > 0) & (distance < c.LOOK_ALIKE_DISTANCE)
    return (sd[kept, None] * moves[kept] / np.hypot(1, moves[kept] / c.LARGEST_MOVE)).astype(np.float32)


def _correlation(rows: _Rows) -> float:
    """Correlate the deviations of different types in one patient; 0 where the reference has no such pairs."""
    pairs = (rows.patient[:, None] == rows.patient) & (rows.type[:, None] != rows.type)
    if rows.patient.max() == rows.patient.min() or not pairs.any():
        return 0.0
    measured = (rows.expected[:, rows.expressed] > c.INFORMATIVE_READS / 2).astype(np.float32)
    deviation = rows.deviation[:, rows.expressed] * measured
    squares = (deviation**2 @ measured.T)[pairs].sum()
    return float(np.clip((deviation @ deviation.T)[pairs].sum() / (squares + 1), 0, 0.8))
