"""Test whether a ligand and its receptor are high in neighbouring spots, beyond what the spots' composition explains.

Under the null, the two genes' departures from their composition are independent fields, each with its own spatial
autocorrelation. The statistic's variance then follows from the fields' spectra on the graph. It is widened as far as
the ligand's and the receptor's statistics with decoy genes show that it falls short.

Plain co-localisation is the same test with all reads as one part, the spot among its own neighbours, and no decoys.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse, stats

_STEPS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)  # of diffusion; the spectrum is measured in the bands between them
_LEAST_SPOTS = 30  # on a slide
_LEAST_DETECTED = 10  # spots of a slide with counts of a gene
_PROBE_VALUES = 400_000
_RIDGE = 0.02  # on the bands' overlap: a sharper spectrum is a noisier one
_PRIOR_DECOYS, _MOST_SCORE = 5.0, 4.0


@dataclass(frozen=True)
class _Side:
    """Genes as one side of a pair: their fields, spots x genes, with the moments of each value, and their spectra."""

    values: np.ndarray
    second: np.ndarray
    third: np.ndarray
    spectrum: np.ndarray


class SlideNull:
    """The null of one slide. `reads` are spots x parts, `counts` spots x genes and `rates` parts x genes."""

    def __init__(
        self,
        graph: sparse.csr_matrix,
        reads: np.ndarray,
        counts: sparse.csc_matrix,
        rates: np.ndarray,
        decoys: np.ndarray,
        *,
        with_own_spot: bool = False,
    ) -> None:
        scale = sparse.diags(1 / np.sqrt(np.maximum(graph.getnnz(axis=1), 1)))
        self._links = (scale @ graph @ scale).astype(np.float32).tocsr()
        self._step = ((self._links + sparse.identity(len(reads), np.float32)) / 2).tocsr()
        if with_own_spot:
            self._links = self._step
        self._reads, self._counts, self._rates = reads, counts, rates
        linked = (graph.getnnz(axis=1) > 0).sum() >= _LEAST_SPOTS
        self._detected = linked & ((counts > 0).getnnz(axis=0) >= _LEAST_DETECTED)
        self._per_pattern = self._band_precision()
        self._decoys = decoys[self._detected[decoys]]
        self._decoy_sides = self._sides(self._decoys)
        distinct = ~np.eye(len(self._decoys), dtype=bool)
        self._typical = _mean_square(_scores(*self._decoy_sides).reshape(1, -1), distinct.reshape(1, -1))

    def test(self, pairs: np.ndarray) -> np.ndarray:
        """Return the statistics of 2 x pairs genes, and their skewness under the null; NaN where they have no test."""
        tested = self._detected[pairs].all(axis=0) & (pairs[0] != pairs[1])
        genes, positions = np.unique(pairs[:, tested], return_inverse=True)
        (sent, received), (ligands, receptors) = self._sides(genes), positions.reshape(2, -1)
        others = (pairs[:, tested, None] != self._decoys).all(axis=0)
        by_ligand = _mean_square(_scores(sent, self._decoy_sides[1])[ligands], others)
        by_receptor = _mean_square(_scores(self._decoy_sides[0], received).T[receptors], others)
        excess = np.max([by_ligand, by_receptor, by_ligand * by_receptor / self._typical], axis=0, initial=1.0)
        results = np.full(pairs.shape, np.nan)
        results[0, tested] = _scores(sent, received)[ligands, receptors] / np.sqrt(excess)
        results[1, tested] = ((sent.third.T @ received.third) / (sent.second.T @ received.second) ** 1.5)[
            ligands, receptors
        ]
        return results

    def _sides(self, genes: np.ndarray) -> tuple[_Side, _Side]:
        """Return the genes as ligands, in each spot, and as receptors, around it."""
        values, second, third = _departures(
            self._counts[:, genes].toarray(order="C"), self._reads, self._rates[:, genes]
        )
        # Trends wider than the last band have too few independent patterns to test, and are taken out.
        values -= self._spectrum(values)[1]
        around = self._links @ values
        moments = self._links.power(2) @ second, self._links.power(3) @ third
        return (
            _Side(values, second, third, self._spectrum(values)[0]),
            _Side(around, *moments, self._per_pattern @ self._spectrum(around)[0]),
        )

    def _band_precision(self) -> np.ndarray:
        """Return two matrices that take the bands' energies to the energy of one pattern in each.

        White noise shows how many independent patterns a band holds, and how far the bands overlap. The first
        matrix ignores the overlap, which understates a smooth field's variance. The second undoes it, with more noise.
        """
        shape = self._step.shape[0], max(16, min(256, _PROBE_VALUES // self._step.shape[0]))
        probes, energies = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), shape), []
        for _ in range(2 * _STEPS[-1] + 1):
            energies.append(np.einsum("sg,sg->", probes, probes, dtype=np.float64) / shape[1])
            probes = self._step @ probes
        steps = np.array([0, *_STEPS])
        overlap = np.diff(np.diff(np.array(energies)[steps + steps[:, None]], append=0), axis=0, append=0)
        dimensions = np.diag(np.maximum(overlap.sum(axis=1), 1e-12))
        return np.linalg.inv([dimensions, (overlap + _RIDGE * dimensions) / (1 + _RIDGE)])

    def _spectrum(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each column's energy in each band, from rough to smooth, and what is left after all diffusion."""
        energies = [np.einsum("sg,sg->g", values, values, dtype=np.float64)]
        for step in range(1, _STEPS[-1] + 1):
            values = self._step @ values
            if step in _STEPS:
                energies.append(np.einsum("sg,sg->g", values, values, dtype=np.float64))
        return -np.diff([*energies, np.zeros(values.shape[1])], axis=0), values


def combine_slides(statistics: np.ndarray, skewness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Add up slides x pairs statistics, and return the z-scores with their one-sided p-values."""
    tested = np.isfinite(statistics)
    n_slides = np.where(tested.any(axis=0), tested.sum(axis=0), np.nan)
    score = np.where(tested, statistics, 0).sum(axis=0) / np.sqrt(n_slides)
    skew = np.where(tested, skewness, 0).sum(axis=0) / n_slides**1.5
    return score, stats.pearson3.sf(score, np.nan_to_num(skew))


def _scores(sent: _Side, received: _Side) -> np.ndarray:
    """Return ligands x receptors sums of products, over the standard deviation that their spectra give."""
    # Genes that are noisy in the same places vary together more than their spectra say.
    overlap = sent.second.T @ received.second / np.outer(sent.second.sum(axis=0), received.second.mean(axis=0))
    variance = (sent.spectrum.T @ received.spectrum).max(axis=0) * np.maximum(overlap, 1.0)
    return sent.values.T @ received.values / np.sqrt(np.maximum(variance, 1e-30))


def _mean_square(scores: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Average each row's squared scores, drawn towards 1 where there are few."""
    squares = np.minimum(scores**2, _MOST_SCORE**2) * used
    return (squares.sum(axis=1) + _PRIOR_DECOYS) / (used.sum(axis=1) + _PRIOR_DECOYS)


def _departures(counts: np.ndarray, reads: np.ndarray, rates: np.ndarray) -> list[np.ndarray]:
    """Regress each gene on the parts' reads, and scale its residuals so that no few spots dominate.

    Returns the scaled residuals, and the second and third moments of each.
    """
    mean = reads @ rates + 1e-9
    dispersion = np.clip(((counts - mean) ** 2 - counts).sum(axis=0) / (mean**2).sum(axis=0), 0.0, 10.0)
    variance = mean * (1 + dispersion * mean)
    precision = 1 / (variance + 0.1 * variance.mean(axis=0))
    design = reads / np.maximum(np.linalg.norm(reads, axis=0), 1e-300)
    n_parts = design.shape[1]
    gram = (precision.T @ (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)).reshape(
        -1, n_parts, n_parts
    )
    slopes = np.linalg.pinv(gram, 1e-8, hermitian=True) @ ((precision * (counts - mean)).T @ design)[:, :, None]
    scale = 1 / np.sqrt(variance + variance.mean(axis=0))
    values = scale * (counts - mean - design @ slopes[:, :, 0].T)
    moments = values, variance * scale**2, variance * (1 + 2 * dispersion * mean) * scale**3
    return [moment.astype(np.float32) for moment in moments]
