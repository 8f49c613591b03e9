"""Sums over each patient's samples, and the whitening of a random intercept for each patient."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from unbulk._core.indicator import indicator


@dataclass(frozen=True)
class Patients:
    """Each sample's patient, coded 0, 1, ... without gaps. The methods work on a last axis of samples."""

    codes: np.ndarray

    @cached_property
    def n(self) -> int:
        """The number of patients."""
        return int(self.codes.max()) + 1

    @property
    def have_repeats(self) -> bool:
        """Whether some patient has several samples."""
        return self.n < len(self.codes)

    @cached_property
    def _membership(self) -> sparse.csr_matrix:
        return indicator(self.codes, self.n).astype(np.float32)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Sum each patient's samples."""
        if not self.have_repeats:
            return values
        return (self._membership @ values.reshape(-1, values.shape[-1]).T).T.reshape(*values.shape[:-1], self.n)

    def whiten(self, values: np.ndarray, correlation: float, seen: np.ndarray) -> np.ndarray:
        """Make errors independent that have this correlation within patients. Values not `seen` must be 0."""
        repeats = np.maximum(self.sums(seen.astype(values.dtype)), 1)
        pull = (1 - ((1 - correlation) / (1 - correlation + repeats * correlation)) ** 0.5) / repeats
        return (values - (self.sums(values) * pull).take(self.codes, axis=-1)) * (
            seen / (1 - correlation) ** 0.5
        ).astype(values.dtype)
