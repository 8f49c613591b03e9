"""Ligand and receptor expression in spots' neighbourhoods, and in regions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from unbulk._core.blocks import map_items
from unbulk._crosstalk.score import complex_expression
from unbulk._spatial.graph import slide_rows
from unbulk._spatial.null import SlideNull

if TYPE_CHECKING:
    from typing import Self

_BLOCK_VALUES = 2_000_000
_LEAST_DECOYS = 20
_LEAST_EXPECTED = 2.0  # counts of a gene, from one part in one region
_LEAST_SHARE = 0.1  # of a gene's counts; a part with less would only echo the change in the others


@dataclass(frozen=True)
class PartCounts:
    """Some genes' counts in spots, split among the parts. A spot that was not fitted has none."""

    counts: list[sparse.csr_matrix]  # spots x genes, for each part
    reads: np.ndarray  # spots x parts, over all genes

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)([counts[rows] for counts in self.counts], self.reads[rows])

    def pooled(self, pools: sparse.csr_matrix) -> tuple[np.ndarray, np.ndarray]:
        """Add up the spots that each row of `pools` marks: pools x genes x parts, and pools x parts."""
        pools = pools.astype(np.float32)
        return np.stack([(pools @ counts).toarray() for counts in self.counts], axis=-1), pools @ self.reads

    def expression(self, pools: sparse.csr_matrix, *, weighted: bool) -> np.ndarray:
        """Return pools x genes x parts in CPM: of all the pool's reads if `weighted`, or else of the part's."""
        counts, reads = self.pooled(pools)
        reads = reads.sum(axis=1, keepdims=True) if weighted else reads
        return counts * (1e6 / np.where(reads > 0, reads, np.inf)).astype(np.float32)[:, None, :]

    def totals(self) -> np.ndarray:
        """Return genes x parts, summed over the spots."""
        return np.column_stack([np.ones(len(self.reads)) @ counts for counts in self.counts])


def mean_products(
    spots: PartCounts,
    pools: sparse.csr_matrix,
    ligands: np.ndarray,
    receptors: np.ndarray,
    *,
    weighted: bool,
    n_jobs: int | None,
) -> np.ndarray:
    """Average ligand x receptor over the neighbourhoods in `pools`: pairs x senders x receivers."""

    def products(start: int) -> np.ndarray:
        expression = spots.expression(pools[start : start + size], weighted=weighted)
        sent, received = complex_expression(expression, ligands), complex_expression(expression, receptors)
        return (sent.transpose(1, 2, 0) @ received.transpose(1, 0, 2)).astype(np.float64)

    size = max(1, _BLOCK_VALUES // (len(ligands) * len(spots.counts)))
    blocks = map_items(products, range(0, pools.shape[0], size), n_jobs=n_jobs, progress="Scoring")
    return sum(blocks, np.zeros(())) / pools.shape[0]


def slide_statistics(
    spots: PartCounts,
    graph: sparse.csr_matrix,
    slides: np.ndarray,
    ligands: np.ndarray,
    receptors: np.ndarray,
    *,
    decoys: np.ndarray,
    n_jobs: int | None,
) -> np.ndarray:
    """Return slides x pairs statistics and their skewness: for the adjusted test, and then for plain co-localisation.

    A complex is tested by its least expressed subunit.
    """
    totals = spots.totals().sum(axis=1)
    sides = [np.take_along_axis(side, totals[side].argmin(axis=1)[:, None], 1)[:, 0] for side in (ligands, receptors)]
    results = np.full((2, 2, slides.max() + 1, len(ligands)), np.nan)
    order = np.argsort(sides[0], kind="stable")  # pairs of one ligand share their work
    for rows in slide_rows(slides):
        rows = rows[spots.reads[rows].any(axis=1)]
        if len(rows):
            slide = spots[rows]
            rates = (slide.totals() / np.maximum(slide.reads.sum(axis=0), 1e-300)).T
            counts = sum(slide.counts[1:], slide.counts[0]).tocsc()
            links, depth = graph[rows][:, rows], slide.reads.sum(axis=1, keepdims=True)
            adjusted = SlideNull(links, slide.reads, counts, rates, decoys)
            overall = slide.totals().sum(axis=1)[None] / depth.sum()
            plain = SlideNull(links, depth, counts, overall, decoys[:0], with_own_spot=True)
            n_chunks = min(len(order), 1 + len(order) * max(len(rows), 2000) // (_BLOCK_VALUES // 2))
            chunks = np.array_split(np.array(sides)[:, order], n_chunks, axis=1)
            for result, null in zip(results, (adjusted, plain), strict=True):
                tests = map_items(null.test, chunks, n_jobs=n_jobs, progress="Testing")
                result[:, slides[rows[0]], order] = np.hstack(list(tests))
    return results


def region_changes(counts: np.ndarray, reads: np.ndarray, subunits: np.ndarray) -> np.ndarray:
    """Return the log2 change of each pair's side between two regions: slides x pairs x parts, NaN with few counts.

    `counts` are pools x genes x parts and `reads` pools x parts; a slide's region comes before its reference region.
    A complex is represented by its least expressed subunit.
    """
    both, sizes = counts[::2] + counts[1::2], (reads[::2, None], reads[1::2, None])
    with np.errstate(invalid="ignore", divide="ignore"):
        share = both / both.sum(axis=2, keepdims=True)
        enough = (both * np.minimum(*sizes) / np.add(*sizes) >= _LEAST_EXPECTED) & (share >= _LEAST_SHARE)
        # Half a count, shared among the parts, makes the logarithm of a Poisson count nearly unbiased.
        added = 0.5 * share
        changes = np.log2((counts[::2] + added) / (counts[1::2] + added) * sizes[1] / sizes[0])
    least = both[:, subunits].argmin(axis=2, keepdims=True)
    return np.take_along_axis(np.where(enough, changes, np.nan)[:, subunits], least, 2)[:, :, 0]


def typical_change(counts: np.ndarray, reads: np.ndarray, decoys: np.ndarray) -> np.ndarray:
    """Return the median of `region_changes` over the decoy genes, slides x 1 x parts; 0 where few can be measured."""
    changes = region_changes(counts, reads, decoys[:, None])
    enough = np.isfinite(changes).sum(axis=1, keepdims=True) >= _LEAST_DECOYS
    return np.nanmedian(np.where(enough, changes, 0.0), axis=1, keepdims=True)
