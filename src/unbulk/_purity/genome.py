"""One tumour's autosomal segments and variants, and what a caller makes of them."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

_CHROMOSOME_SPAN = 1e10  # longer than any chromosome, so that one number orders all positions
_FEWEST_SNPS = 5
_ALTERED = 0.2  # log2 ratio; cBioPortal's threshold for the fraction of the genome altered
# A flat genome's typical log ratio is what 6% of cancer cells could give, and hardly any of it stands out.
_FLAT_SPREAD, _CLEAR_RATIO, _CLEAR_IMBALANCE, _CLEAR_SHARE = 0.045, 0.15, 0.05, 0.01


@dataclass(frozen=True)
class _Columns:
    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


@dataclass(frozen=True)
class Segments(_Columns):
    """Copy-number segments, both ends included, in genome order. What a file does not give is NaN."""

    chromosome: np.ndarray
    start: np.ndarray
    end: np.ndarray
    log2_ratio: np.ndarray
    baf: np.ndarray
    n_het: np.ndarray
    covered_bases: np.ndarray
    copy_number: np.ndarray
    minor_copy_number: np.ndarray

    @property
    def length(self) -> np.ndarray:
        """Each segment's number of bases."""
        return self.end - self.start + 1

    @property
    def centred_ratio(self) -> np.ndarray:
        """Each log ratio less that of the genome's median base."""
        return self.log2_ratio - self.median(self.log2_ratio)

    @property
    def imbalance(self) -> np.ndarray:
        """Each B-allele frequency's distance from a half; NaN where it rests on too few SNPs."""
        return np.where(self.n_het < _FEWEST_SNPS, np.nan, np.abs(self.baf - 0.5))

    @property
    def altered_share(self) -> float:
        """The share of the measured bases whose log ratio, or else whole copy number, is not the genome's median."""
        has_ratios = np.isfinite(self.log2_ratio).any()
        levels = self.log2_ratio if has_ratios else np.rint(self.copy_number)
        if not (known := np.isfinite(levels)).any():
            return np.nan
        return float(np.average(np.abs(levels[known] - self.median(levels)) > _ALTERED, weights=self.length[known]))

    @property
    def is_flat(self) -> bool:
        """Whether there are log ratios, and neither they nor the B-allele frequencies show more than noise."""
        measured = self[np.isfinite(self.log2_ratio)]
        if not len(measured):
            return False
        levels, imbalance = np.abs(measured.centred_ratio), measured.imbalance
        balanced = np.nanquantile(imbalance, 0.25) if np.isfinite(imbalance).any() else 0
        is_clear = (levels > _CLEAR_RATIO) | (imbalance > min(balanced, _CLEAR_IMBALANCE) + _CLEAR_IMBALANCE)
        spread = np.sqrt(np.average(np.minimum(levels, _CLEAR_RATIO) ** 2, weights=measured.length))
        return bool(spread < _FLAT_SPREAD and np.average(is_clear, weights=measured.length) < _CLEAR_SHARE)

    def median(self, values: np.ndarray) -> float:
        """Return the median over bases of a value for each segment."""
        known = np.isfinite(values)
        return float(np.quantile(values[known], 0.5, weights=self.length[known], method="inverted_cdf"))

    def locate(self, chromosome: np.ndarray, position: np.ndarray) -> np.ndarray:
        """Return the one segment that holds each position, or -1 where there is none or several."""
        points = chromosome * _CHROMOSOME_SPAN + position
        starts, ends = (self.chromosome * _CHROMOSOME_SPAN + edge for edge in (self.start, self.end))
        by_end = np.argsort(ends)
        opened, closed = np.searchsorted(starts, points, "right"), np.searchsorted(ends[by_end], points, "left")
        # Where one segment is open, its index is the sum of the opened indices less the sum of the closed ones.
        index = opened * (opened - 1) // 2 - np.r_[0, np.cumsum(by_end)][closed]
        return np.where(opened - closed == 1, index, -1)


@dataclass(frozen=True)
class Variants(_Columns):
    """Somatic single-base variants. Read counts are NaN where a file gives only frequencies."""

    chromosome: np.ndarray
    position: np.ndarray
    alt_count: np.ndarray
    depth: np.ndarray
    vaf: np.ndarray


@dataclass(frozen=True)
class Call:
    """A caller's answer. `note` says why the purity is NaN, or what to doubt in it.

    `sd` is NaN where the caller has no error of its own, and infinite where the purity is arbitrary.
    """

    purity: float = np.nan
    ploidy: float = np.nan
    fit: float = np.nan
    sd: float = np.nan
    note: str = ""
    surface: np.ndarray | None = None
