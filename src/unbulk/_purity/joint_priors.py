"""The grids and priors of the joint caller, and the tables that follow from them alone.

Levels are log2 of a locus's copies in the mixed sample, over 2. docs/methods/purity.md gives the model.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import ndtr

PURITIES = np.arange(6, 101, 2) / 100
PLOIDIES = 1.1 * 1.012 ** np.arange(146)
LEVEL_STEP, IMBALANCE_STEP, _VAF_STEP = 0.005, 0.0025, 0.05
_LEVELS = np.arange(-4, 4, LEVEL_STEP)
VAFS = 2 ** (_VAF_STEP * np.arange(-115, 1))
COPIES = np.arange(9)
MAX_MULTIPLICITY = 5

# Each sample's own noise, subclonal shares and timing are unknown, so the likelihood is averaged over these.
RESPONSES = {0.85: 0.6, 1.0: 0.4}  # the platform's gamma, and its prior
_LEVEL_NOISES = (0.02, 0.04, 0.08)
_SUBCLONAL_GENOME = (0.1, 0.4)
_SUBCLONAL_VARIANTS = (0.2, 0.55, 0.85)
_BEFORE_DOUBLING = (0.08, 0.35, 0.7)
_STRAY_VARIANTS = 0.005
# Most callers fold each SNP's noisy frequency, so that a balanced segment reads below a half by one of these.
_FOLDING_BIASES = (0.0, 0.015, 0.03, 0.045, 0.06)
_ALLELE_NOISES = (0.008, 0.02)
_SUBCLONAL_ALLELES, _STRAY_ALLELES = 0.2, 0.01
# A locus's copies, its minor allele's, and their chance given the first: without and with a doubling.
_ALLELES = np.array([(copies, minor) for copies in COPIES for minor in range(copies // 2 + 1)])
_MINOR_CHANCES = {
    False: {2: (0.08, 0.92), 3: (0.1, 0.9), 4: (0.1, 0.5, 0.4)},
    True: {2: (0.55, 0.45), 3: (0.15, 0.85), 4: (0.07, 0.18, 0.75)},
}


@dataclass(frozen=True)
class Karyotype:
    """A kind of genome: near haploid, diploid, near triploid or near tetraploid."""

    prior: float
    doubled: bool
    ploidy: float
    ploidy_sd: float
    copies: tuple[float, ...]  # the genome's share at 0, 1, 2, ... copies

    @property
    def ploidy_prior(self) -> np.ndarray:
        """The chance of this kind and of each of `PLOIDIES`."""
        distance = (PLOIDIES - self.ploidy) / self.ploidy_sd
        density = np.where(np.abs(distance) < 3.5, np.exp(-0.5 * distance**2) * PLOIDIES, 0)
        return self.prior * density / density.sum()


KARYOTYPES = (
    Karyotype(0.04, False, 1.55, 0.22, (0.003, 0.478, 0.478, 0.026, 0.01, 0.002, 0.001, 0.001, 0.001)),
    Karyotype(0.60, False, 2.02, 0.18, (0.003, 0.14, 0.718, 0.11, 0.02, 0.005, 0.002, 0.001, 0.001)),
    Karyotype(0.25, True, 3.10, 0.40, (0.001, 0.02, 0.30, 0.33, 0.25, 0.06, 0.024, 0.01, 0.005)),
    Karyotype(0.11, True, 4.10, 0.55, (0.001, 0.005, 0.12, 0.17, 0.455, 0.12, 0.08, 0.03, 0.019)),
)
PURITY_PRIOR = np.minimum(PURITIES / 0.3, 1) * np.minimum((1.04 - PURITIES) / 0.1, 1)


def mixed_copies(purity: float | np.ndarray, copies: float | np.ndarray) -> np.ndarray:
    """Return the mean copies of a locus over cancer cells and diploid normal cells."""
    return np.asarray(purity * copies + 2 * (1 - purity))


def vaf_index(vaf: np.ndarray) -> np.ndarray:
    """Return each frequency's fractional place in `VAFS`."""
    return np.clip(np.log2(vaf / VAFS[0]) / _VAF_STEP, 0, len(VAFS) - 1.001)


def _copies_at_levels() -> np.ndarray:
    return 2 + 2 * (2**_LEVELS - 1) / PURITIES[:, None]


@cache
def mean_level_index() -> np.ndarray:
    """Return where the genome's mean lies in `_LEVELS`, for each purity and ploidy."""
    return np.rint((np.log2(mixed_copies(PURITIES[:, None], PLOIDIES) / 2) - _LEVELS[0]) / LEVEL_STEP).astype(np.int64)


@cache
def single_copy() -> tuple[np.ndarray, np.ndarray]:
    """For each purity and level, return one mutated copy's place in `VAFS`, and the highest multiplicity less one."""
    most = np.clip(np.rint(_copies_at_levels()), 1, MAX_MULTIPLICITY).astype(np.int64) - 1
    return vaf_index(PURITIES[:, None] / (2 * 2**_LEVELS)), most


@cache
def nearest_copies() -> np.ndarray:
    """Return the whole copy number nearest to each purity and level."""
    return np.clip(np.rint(_copies_at_levels()), 0, COPIES[-1]).astype(np.int64)


def imbalance_densities(imbalances: np.ndarray, doubled: bool) -> np.ndarray:
    """Return the log density of B-allele frequencies' distances from a half, by purity, copies and setting."""
    return _imbalance_table(doubled)[np.rint(imbalances / IMBALANCE_STEP).astype(int)]


@cache
def _imbalance_table(doubled: bool) -> np.ndarray:
    copies, minor = _ALLELES.T
    chances = [_MINOR_CHANCES[doubled].get(c, [1 / (c // 2 + 1)] * 5)[m] for c, m in _ALLELES]
    by_copies = (copies[:, None] == COPIES) * np.array(chances)[:, None]
    purity, seen = PURITIES[:, None], np.arange(0, 0.501, IMBALANCE_STEP)[:, None, None]
    clonal = purity * (copies / 2 - minor) / np.maximum(mixed_copies(purity, copies), 1e-9)
    # A subclone may give any imbalance up to that of a lost allele, of which one copy more may be left.
    most = purity * (COPIES + 0.5) / 2 / mixed_copies(purity, COPIES + 0.5)
    tables = []
    for bias, noise in product(_FOLDING_BIASES, _ALLELE_NOISES):
        centre, top = ((true**3 + bias**3) ** (1 / 3) for true in (clonal, most))
        sd = noise + 0.04 * clonal
        peaks = sum(np.exp(-0.5 * ((seen - side * centre) / sd) ** 2) for side in (1, -1)) / (sd * np.sqrt(2 * np.pi))
        between = ndtr((top + noise - seen) / noise) / (top + noise)
        tables.append(
            np.log((1 - _SUBCLONAL_ALLELES) * peaks @ by_copies + _SUBCLONAL_ALLELES * between + _STRAY_ALLELES)
        )
    return np.stack(tables, axis=-1, dtype=np.float32)


@cache
def level_densities(karyotype: Karyotype) -> np.ndarray:
    """Return the log density of a stretch of genome, by purity, level and noise setting."""
    shares, copies = np.array(karyotype.copies), _copies_at_levels()
    peaks = np.log2(np.maximum(mixed_copies(PURITIES[:, None], COPIES), 0.1) / 2)[:, :, None]
    between = np.interp(copies, [-1, *COPIES, 12], [0, *shares**0.7 / np.sum(shares**0.7), 0]) * (copies > -0.1)
    between *= 2 * np.log(2) * 2**_LEVELS / PURITIES[:, None]
    tables = []
    for noise in _LEVEL_NOISES:
        sd = noise + 0.04 * np.abs(peaks - peaks[:, [round(karyotype.ploidy)]])
        # The nearest peak alone counts: a sum would reward low purities for piling their peaks together.
        clonal = (shares[:, None] * np.exp(-0.5 * ((_LEVELS - peaks) / sd) ** 2) / sd).max(axis=1) / np.sqrt(2 * np.pi)
        subclonal = gaussian_filter1d(between, noise / LEVEL_STEP)
        tables += [np.log((1 - share) * clonal + share * subclonal + 2e-3) for share in _SUBCLONAL_GENOME]
    return np.stack(tables, axis=-1, dtype=np.float32)


@cache
def vaf_priors(doubled: bool) -> np.ndarray:
    """Return the prior over a variant's true frequency, by its locus's copies, one copy's frequency, and setting."""
    grid = np.arange(len(VAFS))
    # clonal[m - 1][true, single]: m mutated copies, shared between the two nearest grid points.
    clonal = [
        np.maximum(1 - np.abs(grid[:, None] - vaf_index(copies * VAFS)), 0) for copies in range(1, MAX_MULTIPLICITY + 1)
    ]
    subclonal = (grid[:, None] == grid) | ((grid[:, None] < grid) & (VAFS[:, None] >= 0.03))
    subclonal, stray = subclonal / subclonal.sum(axis=0), VAFS[:, None] / VAFS.sum()
    tables = []
    # The chance that a clonal variant is on several copies, where its locus has two, and more than two.
    for of_two, of_more in [(early, early) for early in _BEFORE_DOUBLING] if doubled else [(0.04, 0.25)]:
        by_copies = [clonal[0]]
        for copies in range(2, MAX_MULTIPLICITY + 1):
            several = np.average(clonal[1:copies], axis=0, weights=0.25 ** np.arange(copies - 1))
            by_copies.append(clonal[0] + (of_two if copies == 2 else of_more) * (several - clonal[0]))
        tables += [(1 - share) * np.array(by_copies) + share * subclonal for share in _SUBCLONAL_VARIANTS]
    priors = (1 - _STRAY_VARIANTS) * np.array(tables) + _STRAY_VARIANTS * stray
    return np.ascontiguousarray(priors.transpose(2, 1, 3, 0), np.float32)
