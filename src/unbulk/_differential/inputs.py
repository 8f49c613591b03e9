"""The genes and samples of one comparison, in the form that the model takes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unbulk._stats.patients import Patients

SMALLEST_SHARE = 1e-3
_PROFILE_FLOOR = 0.05  # of the gene's mean: a type may express a gene that its mean profile lacks
_FIRST_TYPE_VARIANCE = 0.2
_FIRST_OTHER_VARIANCE = 0.02
_LOWEST_LEVEL = 0.01  # of a type in one group, over its mean
_BLOCK_VALUES = 50_000


@dataclass(frozen=True)
class Samples:
    """The samples, and what all genes share."""

    shares: np.ndarray  # types x samples; their sum carries the sample's size factor
    contrast: np.ndarray  # the group indicator, centred
    covariates: np.ndarray  # columns x samples, standardised
    factors: np.ndarray  # hidden covariates, in the same form
    patients: np.ndarray
    components: np.ndarray  # typical variances: within each type, of the whole gene, of counting
    correlation: float = 0.0  # typical, between residuals of one patient

    @classmethod
    def of(cls, shares: np.ndarray, in_group: np.ndarray, covariates: np.ndarray, patients: np.ndarray) -> Samples:
        """Set up a cohort from arrays with a row for each sample."""
        varying = covariates[:, np.ptp(covariates, axis=0) > 0]
        return cls(
            shares=np.ascontiguousarray(np.maximum(shares, SMALLEST_SHARE).T, np.float32),
            contrast=(in_group - in_group.mean()).astype(np.float32),
            covariates=np.ascontiguousarray(((varying - varying.mean(axis=0)) / varying.std(axis=0)).T, np.float32),
            factors=np.empty((0, len(shares)), np.float32),
            patients=np.unique(patients, return_inverse=True)[1],
            components=np.r_[[_FIRST_TYPE_VARIANCE] * shares.shape[1], [_FIRST_OTHER_VARIANCE] * 2],
        )

    @cached_property
    def adjusters(self) -> np.ndarray:
        """The covariates, then the factors."""
        return np.concatenate([self.covariates, self.factors])

    @cached_property
    def change_limits(self) -> tuple[float, float]:
        """The differences between the groups, over the mean, that leave both groups' levels positive."""
        lowest, highest = min(self.contrast.min(), -1e-6), max(self.contrast.max(), 1e-6)
        return (_LOWEST_LEVEL - 1) / highest, (_LOWEST_LEVEL - 1) / lowest

    def log2_fold(self, change: np.ndarray) -> np.ndarray:
        """Turn differences between the groups, over the mean, into log2 fold changes."""
        change = change.clip(*self.change_limits)
        return np.log2((1 + change * self.contrast.max()) / (1 + change * self.contrast.min()))

    @cached_property
    def has_repeats(self) -> bool:
        """Whether some patient has several samples."""
        return bool(self.patients.max() + 1 < len(self.patients))

    @cached_property
    def most_df(self) -> float:
        """A ceiling on the degrees of freedom: groups made of different patients rest on the patients alone."""
        in_group = self.contrast > 0
        n_paired = len(np.intersect1d(self.patients[in_group], self.patients[~in_group]))
        return float(self.patients.max() + n_paired)

    def patient_sums(self, values: np.ndarray) -> np.ndarray:
        """Sum the last axis over each patient's samples."""
        return Patients(self.patients).sums(values) if self.has_repeats else values


@dataclass(frozen=True)
class Genes:
    """Some genes' data, each relative to its own mean."""

    values: np.ndarray  # genes x samples; NaN where not measured
    profiles: np.ndarray  # genes x types: the expected log level in each type
    noise: np.ndarray  # proportional to the counting variance at the gene's mean

    @classmethod
    def of(cls, values: np.ndarray, profiles: np.ndarray, cohort: Samples) -> Genes:
        """Set up genes from their linear values (samples x genes) and their mean profiles (NaN where unknown)."""
        relative = np.array(values.T, np.float32, order="C")
        means = np.nanmean(relative, axis=1)
        relative /= means[:, None]
        with np.errstate(invalid="ignore"):
            levels = np.nan_to_num(profiles / (profiles @ cohort.shares.mean(axis=1))[:, None], nan=1)
        return cls(relative, np.log((1 - _PROFILE_FLOOR) * levels + _PROFILE_FLOOR), np.median(means) / means)

    def __getitem__(self, rows: np.ndarray | slice) -> Genes:
        return Genes(self.values[rows], self.profiles[rows], self.noise[rows])

    def blocks(self) -> list[Genes]:
        """Cut the genes into blocks whose fit stays in the processor's cache."""
        n_genes, n_samples = self.values.shape
        size = int(np.clip(_BLOCK_VALUES // n_samples, 8, 500))
        return [self[start : start + size] for start in range(0, n_genes, size)]

    def expected_parts(self, cohort: Samples) -> np.ndarray:
        """Each type's part of each gene, by the mean profiles."""
        parts = np.exp(self.profiles) * cohort.shares.mean(axis=1)
        return parts / parts.sum(axis=1, keepdims=True)
