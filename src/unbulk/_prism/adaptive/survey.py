"""Look at every sample once before any is fitted: its depth, its aneuploidy, and whether it is fit to use."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._copy_number.baseline import load_baseline
from unbulk._copy_number.estimate import Estimator
from unbulk._core.blocks import dense, select_rows, stack_blocks, take_rows
from unbulk._core.subsets import spread_subset
from unbulk._prism.adaptive import constants as c
from unbulk._prism.adaptive.presence import TissueScores
from unbulk._prism.adaptive.samples import Samples
from unbulk._prism.normal_types import WHOLE_TRANSCRIPTOME, MarkerShares
from unbulk._prism.problem import CONVERGED, LOW_COUNTS, NO_COUNTS
from unbulk._stats.ranks import row_ranks

if TYPE_CHECKING:
    from unbulk._core.blocks import Arrays, Block
    from unbulk._prism.problem import Problem, SharedGenes
    from unbulk._prism.reference import Reference

LOGGED = "looks log-transformed"
UNLIKE = "genes unrelated to the reference's"
UNEXPLAINED = "mostly unexplained by the reference"
GENOMIC_DNA = "genomic DNA"
FAILURES = (NO_COUNTS, LOGGED, UNLIKE, UNEXPLAINED)  # these samples get no shares
_STATUSES = np.array([CONVERGED, NO_COUNTS, LOW_COUNTS, LOGGED, UNLIKE, GENOMIC_DNA], object)
_OLFACTORY = r"OR\d+[A-Z]\d+P?|OLFR\d+"
_N_CHECKED = 1000  # genes
_LEAST_CHECKED, _LEAST_OLFACTORY = 100, 20  # genes that the checks need


@dataclass(frozen=True)
class ReadScale:
    """Takes values on the shared genes to shares of a sample's reads on the usable genes."""

    usable: np.ndarray
    factors: np.ndarray | None  # by gene, for units that were divided by length
    are_counts: bool

    def __call__(self, values: Block) -> tuple[np.ndarray, np.ndarray]:
        """Return the shares and the number of reads, which is 0 for an empty sample."""
        profiles = dense(values.astype(np.float32), np.float32)  # a copy, since it is scaled in place
        if self.factors is not None:
            profiles *= self.factors.astype(np.float32)
        totals = (profiles * self.usable).sum(axis=1).astype(np.float64)
        profiles /= np.where(totals > 0, totals, 1).astype(np.float32)[:, None]
        return profiles, totals if self.are_counts else c.NOMINAL_READS * (totals > 0)


@dataclass(frozen=True)
class Survey:
    """A problem's samples, with what is known about each."""

    problem: Problem
    to_reads: ReadScale
    totals: np.ndarray  # on the usable genes, in the input's unit
    status: np.ndarray
    lots: np.ndarray  # in effect random, but set by the sample's own values
    aneuploidy: np.ndarray
    tissue: np.ndarray
    markers: np.ndarray  # rough shares of the normal types of normal_types.py
    purity: np.ndarray

    @property
    def codes(self) -> np.ndarray:
        """Number the libraries that have samples to fit; -1 for a sample that cannot be."""
        codes, usable = np.full(len(self.totals), -1), ~np.isin(self.status, FAILURES)
        codes[usable] = np.unique(self.problem.libraries[usable], return_inverse=True)[1]
        return codes

    def with_reference(self, reference: Reference) -> Survey:
        """Return the same samples, to be fitted with other types on the same genes."""
        return replace(self, problem=replace(self.problem, reference=reference))

    def draw(self, members: np.ndarray) -> np.ndarray:
        """Order the members by lot, so that neither their order nor added samples decide which are learned from."""
        sound = members & (self.status == CONVERGED)
        rows = np.flatnonzero(sound if 2 * sound.sum() >= members.sum() else members)
        return rows[np.argsort(self.lots[rows], kind="stable")]

    def known(self, rows: np.ndarray) -> Samples:
        """Return what is known of some samples, without reading them."""
        return Samples(
            np.empty((len(rows), 0)),
            self.totals[rows],
            self.aneuploidy[rows],
            self.tissue[rows],
            self.markers[rows],
            self.purity[rows],
        )

    def load(self, rows: np.ndarray) -> Samples:
        """Read some samples."""
        profiles, reads = self.to_reads(
            self.problem.shared(take_rows(select_rows(self.problem.matrix, rows), slice(None)))
        )
        return self.known(rows)._replace(profiles=profiles, reads=reads)


def survey(problem: Problem, usable: np.ndarray) -> Survey:
    """Measure and check the samples."""
    is_library = problem.quantity != "linear" and len(problem.symbols) >= WHOLE_TRANSCRIPTOME
    types, baseline = problem.reference.by_type(problem.reference.counts), load_baseline()
    checked = np.flatnonzero(usable)[np.argsort(problem.reference.var.index[usable], kind="stable")]
    checked = checked[spread_subset(len(checked), _N_CHECKED)]
    types = types[:, checked] / (types @ usable)[:, None]
    check = _Check(
        problem.shared,
        usable,
        checked,
        np.vstack([types, types.mean(axis=0)]),
        np.flatnonzero(is_library & problem.symbols.str.fullmatch(_OLFACTORY, case=False)),
        c.LEAST_READS * (problem.quantity == "counts"),
    )
    estimator = Estimator(baseline, pd.Index(baseline.genes).get_indexer(problem.symbols))
    look = partial(_survey_block, check, estimator, TissueScores(problem.symbols), MarkerShares(problem.symbols))
    totals, codes, lots, aneuploidy, scores, markers = stack_blocks(look, problem.matrix, n_jobs=problem.n_jobs)
    require_fitted(_STATUSES[codes])
    purity = np.full((len(totals), 2), np.nan) if problem.purity is None else problem.purity
    to_reads = ReadScale(usable, problem.read_factors, problem.quantity == "counts")
    return Survey(problem, to_reads, totals, _STATUSES[codes], lots, aneuploidy, scores, markers, purity)


def require_fitted(status: np.ndarray) -> None:
    """Refuse a cohort in which hardly a sample can be fitted."""
    reasons, counts = np.unique(status[np.isin(status, FAILURES)].astype(str), return_counts=True)
    if counts.sum() > c.MOST_FAILURES * len(status):
        remedy = {
            NO_COUNTS: "Check that X holds reads.",
            LOGGED: "Use counts, or state the unit with `pp.read_bulk(adata, unit=...)`, which undoes a logarithm.",
            UNLIKE: "Check that the gene names belong to these values, and have not been sorted or shifted apart.",
            UNEXPLAINED: "Use a reference that has this tissue's main cell types, and check the gene names.",
        }[reasons[counts.argmax()]]
        raise ValueError(f"{counts.max()} of {len(status)} samples: {reasons[counts.argmax()]}. {remedy}")


@dataclass(frozen=True)
class _Check:
    shared: SharedGenes
    usable: np.ndarray
    genes: np.ndarray  # a few of the usable ones
    types: np.ndarray  # the types' profiles on those, and their mean
    olfactory: np.ndarray  # among the bulk's own genes
    least_reads: float

    def __call__(self, block: np.ndarray) -> Arrays:
        """Return each sample's total, its position in `_STATUSES`, and its lot."""
        values = self.shared(block)
        totals, ranks = values @ self.usable, _standardised_ranks(values[:, self.genes])
        likeness = ranks @ _standardised_ranks(self.types).T
        can_tell, spread = len(self.genes) >= _LEAST_CHECKED, _dynamic_range(values[:, self.genes])
        is_flat = spread < min(c.LEAST_RANGE, _dynamic_range(self.types[-1]) / 2)
        has_dna = np.zeros(len(block), bool)
        if len(self.olfactory) >= _LEAST_OLFACTORY:
            has_dna = 1e6 * np.quantile(block[:, self.olfactory], 0.25, axis=1) > c.GENOMIC_DNA_CPM * block.sum(axis=1)
        is_unlike = likeness.max(axis=1) < c.LEAST_CORRELATION
        faults = [totals == 0, can_tell & is_flat, totals < self.least_reads, can_tell & is_unlike, has_dna]
        return totals, np.select(faults, [1, 3, 2, 4, 5]), 1e3 * likeness[:, -1] % 1


def _survey_block(
    check: _Check, estimator: Estimator, tissue: TissueScores, markers: MarkerShares, block: Block
) -> Arrays:
    values = dense(block)
    genome = estimator(values)
    return *check(values), np.column_stack([genome.aneuploidy, genome.noise]), tissue(values), markers(values)


def _standardised_ranks(values: np.ndarray) -> np.ndarray:
    centred = row_ranks(values) - (values.shape[1] + 1) / 2
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1)


def _dynamic_range(values: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(np.divide(*np.quantile(values, [0.99, 0.8], axis=-1)))
