"""Share out each sample's residuals among the types."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy import float32 as f32

from unbulk._core.jit import kernel
from unbulk._prism.adaptive import constants as c
from unbulk._stats.exp_log import exp, log

if TYPE_CHECKING:
    from unbulk._prism.adaptive.basis import Basis
    from unbulk._prism.adaptive.profiles import ProfileTerms

_TILE = 256  # genes that are split together, in the fastest cache


class Splitter:
    """A cohort's profiles, laid out for splitting its samples."""

    def __init__(self, basis: Basis, terms: ProfileTerms) -> None:
        arrays = (terms.gain, np.sqrt(terms.variance), terms.noise, terms.loadings)
        self._gain, self._sd, self._noise, self._loadings = (np.ascontiguousarray(array, f32) for array in arrays)
        self._malignant, self._correlation = int(basis.malignant), float(basis.correlation)
        self._scoring = np.flatnonzero(terms.scoring)
        self._on_scoring = [array.take(self._scoring, axis=-1) for array in (self._sd**2, self._noise, self._loadings)]

    def __call__(self, observed: np.ndarray, read: f32, fractions: np.ndarray, parts: np.ndarray) -> None:
        """Turn one sample's `parts` from the types' expectations into weights that give them these `fractions`."""
        parts *= self._gain
        if len(self._loadings):
            # Where a patient's types deviate together, part of a factor is theirs too, and is left in the residual.
            moved = self._scores(observed, read, parts) * (1 - self._correlation) ** 2 @ self._loadings
            parts[self._malignant] *= np.exp(moved.clip(-c.LARGEST_FACTOR, c.LARGEST_FACTOR))
        share_residuals(parts, self._sd, self._noise, observed, read, together=self._correlation)
        match_fractions(parts, observed, fractions)

    def _scores(self, observed: np.ndarray, read: f32, parts: np.ndarray) -> np.ndarray:
        """Fit the sample's scores on the cohort's malignant factors, by robust Gauss-Newton steps."""
        (variances, noise, loadings), parts = self._on_scoring, parts.take(self._scoring, axis=1)
        values, cancer = observed[self._scoring] + read, parts[self._malignant].copy()
        parts[self._malignant] = 0
        others, their_variance = parts.sum(axis=0) + read, (parts**2 * variances).sum(axis=0)
        scores, prior = np.zeros(len(loadings), f32), np.eye(len(loadings), dtype=f32)
        for _ in range(c.SPLIT_STEPS):
            own = cancer * np.exp((scores @ loadings).clip(-c.LARGEST_FACTOR, c.LARGEST_FACTOR))
            total = own + others
            residual, slopes = np.log(values / total), loadings * (own / total)
            variance = (own**2 * variances[self._malignant] + their_variance) / total**2 + noise + read / total
            weighted = slopes * ((c.SPLIT_T_DF + 1) / (c.SPLIT_T_DF * variance + residual**2))
            step = np.linalg.solve(weighted @ slopes.T + prior, weighted @ residual - scores)
            scores += step.clip(-c.LARGEST_GENE_STEP, c.LARGEST_GENE_STEP)
        return scores


def share_residuals(
    parts: np.ndarray, sds: np.ndarray, noise: np.ndarray, observed: np.ndarray, read: f32, *, together: float = 0.0
) -> None:
    """Turn one sample's expected `parts`, types x genes, into weights that follow the observed values."""
    _share_residuals(parts, sds, noise, observed, read, f32(together), np.empty((5, _TILE), f32))


def match_fractions(
    parts: np.ndarray, observed: np.ndarray, fractions: np.ndarray, n_steps: int = c.SPLIT_STEPS
) -> None:
    """Scale each type's weights, so that it gets its fraction of the observed values."""
    scale = np.ones(len(parts), f32)
    for _ in range(n_steps):
        reads = parts @ (observed / (scale @ parts)) * scale
        scale *= (fractions * reads.sum() / reads) ** c.OVERRELAXATION
    parts *= scale[:, None]


@kernel
def _share_residuals(
    parts: np.ndarray,
    sds: np.ndarray,
    noises: np.ndarray,
    observed: np.ndarray,
    read: f32,
    together: f32,
    scratch: np.ndarray,
) -> None:
    """Walk from the expectation to the observed value, moving each type by its covariance with the total."""
    total, remaining, common, squares, stride = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    limit = f32(c.LARGEST_GENE_STEP)
    for start in range(0, len(observed), _TILE):
        values, noise = observed[start : start + _TILE], noises[start : start + _TILE]
        for step in range(c.SPLIT_STEPS):
            for gene in range(len(values)):
                total[gene] = common[gene] = squares[gene] = 0
            for part in range(len(parts)):
                share, sd = parts[part][start:], sds[part][start:]
                for gene in range(len(values)):
                    spread = share[gene] * sd[gene]
                    total[gene] += share[gene]
                    common[gene] += spread
                    squares[gene] += spread * spread
            for gene in range(len(values)):
                inverse = f32(1) / total[gene]
                common[gene] *= inverse
                variance = (f32(1) - together) * squares[gene] * inverse**2 + together * common[gene] ** 2
                if step == 0:  # what is due to noise that all types share is left to be split in proportion
                    padded = total[gene] + read
                    part_due = variance / (variance + noise[gene] + read / padded)
                    remaining[gene] = log((values[gene] + read) / padded) * part_due
                else:
                    remaining[gene] -= log(total[gene])
                stride[gene] = remaining[gene] / (f32(c.SPLIT_STEPS - step) * variance)
                total[gene] = inverse
            for part in range(len(parts)):
                share, sd = parts[part][start:], sds[part][start:]
                for gene in range(len(values)):
                    own = share[gene] * total[gene]
                    move = sd[gene] * ((f32(1) - together) * own * sd[gene] + together * common[gene]) * stride[gene]
                    share[gene] = own * exp(min(max(move, -limit), limit))
