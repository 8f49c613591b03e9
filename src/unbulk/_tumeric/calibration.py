"""Choose what each gene is regressed on: purity with an RNA ratio, or shares that are anchored in the expression."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.blocks import dense, stack_blocks, sum_blocks
from unbulk._core.inputs import preview
from unbulk._core.log import warn
from unbulk._core.subsets import spread_subset
from unbulk._tumeric import anchors
from unbulk._tumeric.shares import LEAST_RELIABILITY, RnaRatio, expected_purity, predict_purity, shown_ratio
from unbulk._tumeric.tumours import WHOLE_COHORT

if TYPE_CHECKING:
    from collections.abc import Callable

    from unbulk._core.blocks import Arrays, Block
    from unbulk._io.expression import Expression
    from unbulk._tumeric.tumours import Tumours

_EXPRESSED = 1e-5  # of all the expression
# The scale is read from at most this many samples of each group, genes, and values in all.
_MOST_SAMPLES, _MOST_GENES, _MOST_VALUES = 300, 6000, 2**24
_FEWEST_GENES, _FEWEST_FOR_ANCHORS, _FEWEST_FOR_RATIO = 20, 500, 20
_ENOUGH_TO_WARN = 50  # with this many tumours, a purity that owes nothing to the markers is not bad luck


@dataclass(frozen=True)
class Landmarks:
    """The columns of the stroma's markers, of the epithelial genes and of the mitochondrial ones.

    `atlas` is each gene's row of `prior.atlas_table`, or NaN.
    """

    stromal: np.ndarray
    epithelial: np.ndarray
    mitochondrial: np.ndarray
    atlas: np.ndarray

    @property
    def markers(self) -> np.ndarray:
        """Both sides' markers, the stroma's first."""
        return np.concatenate([self.stromal, self.epithelial])


@dataclass(frozen=True)
class _Excerpt:
    """Some expressed `genes` of a few `rows` of each cohort, and the markers of all samples."""

    genes: np.ndarray
    rows: list[np.ndarray]
    values: list[np.ndarray]
    markers: np.ndarray


def calibrate(
    source: Expression, scale: np.ndarray, tumours: Tumours, genes: Landmarks, *, anchor: bool, n_jobs: int | None
) -> tuple[Tumours, np.ndarray, RnaRatio]:
    """Return the tumours and their scales: with anchored shares if possible, else with the RNA ratio that they show.

    One scale of shares serves all groups, so that they compare, unless they are different tissues.
    """
    anchor = anchor and len(genes.stromal) >= anchors.FEWEST_MARKERS
    evened = _even_nuclear_totals(source, scale, tumours, genes.mitochondrial, n_jobs) if anchor else scale
    excerpt = _excerpt(source, evened, tumours, genes.markers if anchor else genes.markers[:0], n_jobs)
    groups = [index for index, rows in enumerate(tumours.members) if index and not tumours.obstacle(rows)]
    if anchor:
        cohorts = [0, *groups] if anchors.are_tissues([excerpt.values[index] for index in groups]) else [0]
        if (anchored := _anchored(tumours, excerpt, genes, cohorts)) is not None:
            return anchored, evened, RnaRatio(1.0, anchors.RATIO_LOG_SD)
    if tumours.from_rna:  # how expression bends with such a purity says more about the model than about the cells
        return tumours, scale, RnaRatio()
    predictions, purities, sizes = [], [], []
    for index in groups or [0]:
        rows = excerpt.rows[index]
        values = _measured(excerpt.values[index]) * (scale / evened)[rows, None]
        # A patient's samples of one purity are replicates of a specimen, and add no evidence.
        size = len(set(zip(tumours.patients[rows], tumours.purity[0, rows], strict=True)))
        if size >= _FEWEST_FOR_RATIO and values.shape[1] >= _FEWEST_GENES:
            purities.append(expected_purity(tumours.purity[0, rows], tumours.noise[rows]))
            predictions.append(predict_purity(values, purities[-1], tumours.patients[rows]))
            sizes.append(size)
    return tumours, scale, shown_ratio(predictions, purities, sizes)


def _even_nuclear_totals(
    source: Expression, scale: np.ndarray, tumours: Tumours, mitochondrial: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    """Scale each tumour to its group's mean total outside the mitochondria.

    Those make from 1% to half of a library. That moves all other genes together, and would pass for a change in purity.
    """
    if not len(mitochondrial):
        return scale
    (totals,) = stack_blocks(partial(_nuclear_totals, source.to_linear, mitochondrial), source.matrix, n_jobs=n_jobs)
    evened = scale.copy()
    for rows in (rows[totals[rows] > 0] for rows in tumours.members):
        evened[rows] = totals[rows] @ scale[rows] / (len(rows) * totals[rows])
    return evened


def _anchored(tumours: Tumours, excerpt: _Excerpt, genes: Landmarks, cohorts: list[int]) -> Tumours | None:
    """Anchor each of these cohorts on its own; a later one replaces the shares of an earlier one."""
    purities, folds, markers = tumours.purity, tumours.folds.copy(), genes.markers
    is_stromal = np.arange(len(markers)) < len(genes.stromal)
    if len(purities) == 1:
        purities = purities.repeat(1 + anchors.N_FOLDS, axis=0)
    folds[markers] = np.where(folds[markers] > 0, folds[markers], 1 + np.arange(len(markers)) % (len(purities) - 1))
    shares, is_anchored, unrelated = np.full(purities.shape, np.nan), np.zeros(purities.shape[1], bool), []
    for index in cohorts:
        rows, picked, values = tumours.members[index], excerpt.rows[index], _measured(excerpt.values[index])
        if is_anchored[rows].any() and index and len(rows) < _FEWEST_FOR_RATIO:
            continue
        shares[:, rows] = [expected_purity(purity, tumours.noise[rows]) for purity in purities[:, rows]]
        is_anchored[rows] = False
        of_markers = excerpt.markers[rows].astype(float)
        kept, epithelial = anchors.well_measured(of_markers) & [is_stromal, ~is_stromal]
        own = of_markers[:, kept]
        if kept.sum() < anchors.FEWEST_MARKERS or values.shape[1] < _FEWEST_FOR_ANCHORS:
            continue
        patients = tumours.patients[picked]
        reliability = anchors.RNA_RELIABILITY if tumours.from_rna else _explained(values, purities[0, picked], patients)
        if reliability >= anchors.EXACT_RELIABILITY:
            continue
        if not anchors.follows_markers(own, purities[0, rows]):
            if len(rows) >= _ENOUGH_TO_WARN and (index or len(cohorts) == 1):
                unrelated.append([WHOLE_COHORT, *tumours.groups][index])
        elif (levels := anchors.stroma_levels(own, folds[markers][kept], purities[:, rows], reliability)) is not None:
            # In a carcinoma, the typical epithelial gene is among the expressed ones.
            if epithelial.any() and np.median(of_markers[:, ~is_stromal]) >= values.mean(axis=0).min():
                own, own_folds = of_markers[:, epithelial], folds[markers][epithelial]
                levels = anchors.with_epithelium(levels, own, own_folds, reliability)
            stroma = anchors.mean_stroma_share(values, levels[0, np.isin(rows, picked)], purities[0, rows].mean())
            shares[:, rows], is_anchored[rows] = np.clip(1 - stroma * levels, 0, 1), True
    if unrelated:
        warn(
            f"In {preview(unrelated, 5)}, the stroma's marker genes do not fall as purity rises. "
            "Check that the purities belong to these samples."
        )
    if not is_anchored.any():
        return None
    unit = pd.Series(excerpt.values[0].mean(axis=0) / genes.atlas[excerpt.genes, -1]).dropna().median()
    return replace(tumours, shares=shares, folds=folds, atlas_unit=float(unit))


def _explained(values: np.ndarray, purity: np.ndarray, patients: np.ndarray) -> float:
    """Return the share of the purities' variance that expression predicts, in patients that it has not seen."""
    errors = purity - purity.mean() - predict_purity(values, purity, patients)
    return max(1 - errors.var() / purity.var(), LEAST_RELIABILITY)


def _measured(values: np.ndarray) -> np.ndarray:
    return values[:, anchors.well_measured(values)].astype(float)


def _excerpt(
    source: Expression, scale: np.ndarray, tumours: Tumours, markers: np.ndarray, n_jobs: int | None
) -> _Excerpt:
    by_purity = [rows[np.argsort(tumours.purity[0, rows], kind="stable")] for rows in tumours.members]
    rows = [np.sort(own[spread_subset(len(own), _MOST_SAMPLES)]) for own in by_purity]
    chosen = np.isin(np.arange(len(scale)), np.concatenate(rows))
    (totals,) = sum_blocks(partial(_gene_totals, source.to_linear), source.matrix, scale, chosen, n_jobs=n_jobs)
    genes = np.flatnonzero(totals >= _EXPRESSED * np.nansum(totals))
    # Chosen in order of level, so that the genes' order in the matrix does not matter.
    genes = genes[np.argsort(totals[genes], kind="stable")]
    genes = np.sort(genes[spread_subset(len(genes), min(max(_MOST_VALUES // int(chosen.sum()), 1000), _MOST_GENES))])
    take = partial(_take, source.to_linear, genes, markers)
    values, of_markers = stack_blocks(take, source.matrix, scale, chosen, n_jobs=n_jobs)
    return _Excerpt(genes, rows, [values[np.cumsum(chosen)[own] - 1] for own in rows], of_markers)


def _nuclear_totals(to_linear: Callable[[Block], Block], mitochondrial: np.ndarray, block: Block) -> Arrays:
    values = to_linear(dense(block))
    return (np.nansum(values, axis=1, dtype=float) - np.nansum(values[:, mitochondrial], axis=1, dtype=float),)


def _gene_totals(to_linear: Callable[[Block], Block], block: Block, scale: np.ndarray, chosen: np.ndarray) -> Arrays:
    return (scale[chosen] @ to_linear(dense(block[chosen])),)


def _take(
    to_linear: Callable[[Block], Block],
    genes: np.ndarray,
    markers: np.ndarray,
    block: Block,
    scale: np.ndarray,
    chosen: np.ndarray,
) -> Arrays:
    values = to_linear(dense(block[chosen][:, genes])) * scale[chosen, None]
    return values.astype(np.float32), (to_linear(dense(block[:, markers])) * scale[:, None]).astype(np.float32)
