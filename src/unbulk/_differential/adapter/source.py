"""Read a decomposition and its bulk once, for any number of comparisons."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.blocks import take_columns
from unbulk._differential.constants import FEWEST_GENES
from unbulk._differential.effects import Bulk
from unbulk._differential.model import Samples
from unbulk._stats.observed import linear_bulk, linear_profiles, on_all_genes
from unbulk._stats.patients import Patients
from unbulk._stats.signals import find_signals

if TYPE_CHECKING:
    from collections.abc import Mapping

    from unbulk._core.decomposition import Decomposition
    from unbulk._core.inputs import Data
    from unbulk._stats.signals import Signals


@dataclass(frozen=True)
class Source:
    """The samples of a decomposition, or pools of them. A sample that cannot be used has NaN shares."""

    fit: Decomposition
    values: np.ndarray  # samples x covered genes, linear
    shares: pd.DataFrame
    share_sd: np.ndarray  # samples x parts
    purity: np.ndarray | None = None  # as given, where the shares have moved away from it

    @classmethod
    def of(cls, signals: Signals, fit: Decomposition, n_jobs: int | None) -> Source:
        """Load the bulk."""
        if len(signals.genes) >= FEWEST_GENES or signals.signed:
            values = linear_bulk(signals, n_jobs)
        elif fit.method == "tumeric":  # a few genes cannot put the samples on one scale, but the fit has done so
            values = signals.bulk.to_linear(take_columns(signals.bulk.matrix, signals.genes))
            values = values * fit.column("obs", "scale").to_numpy()[:, None]
        else:
            raise ValueError(
                f"Only {len(signals.genes)} genes are covered, and {FEWEST_GENES} are needed to put the samples on one "
                "scale. Test all genes, and filter the result."
            )
        shares = fit.fractions
        shares[~np.isfinite(values).any(axis=1)] = np.nan
        sd = fit.sample_table("fraction_sd").to_numpy() if fit.has("obsm", "fraction_sd") else np.zeros(shares.shape)
        # DNA also counts the cells with little RNA, which anchored shares hardly see.
        purity = np.asarray(fit.column("obsm", "given_purity"))[:, 0] if fit.has("obsm", "given_purity") else None
        return cls(fit, values, shares, np.nan_to_num(sd), purity)

    def bulk(
        self, rows: np.ndarray, term: np.ndarray, patients: np.ndarray, covariates: np.ndarray | None = None
    ) -> Bulk:
        """Set up one comparison of these samples."""
        covariates = np.empty((len(rows), 0)) if covariates is None else covariates
        shares, codes = self.shares.to_numpy()[rows], Patients(pd.factorize(patients)[0])
        if self.purity is not None and _adds_to(self.purity[rows], np.column_stack([term, covariates]), shares):
            samples = Samples.of(shares, term, np.column_stack([covariates, self.purity[rows]]), codes)
            samples = replace(samples, n_purities=1)
        else:
            samples = Samples.of(shares, term, covariates, codes)
        malignant = None if self.fit.malignant is None else self.fit.parts.index(self.fit.malignant)
        values = np.ascontiguousarray(self.values[rows].T, np.float32)
        return Bulk(values, linear_profiles(self.fit), samples, self.share_sd[rows].mean(axis=0), malignant)

    def on_all_genes(self, columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Spread tables of the covered genes over all genes."""
        covered = self.fit.covered
        return {name: on_all_genes(table, covered, len(covered)) for name, table in columns.items()}


def read_source(
    data: Data, fit: Decomposition, *, layer: str | None = None, mod: str | None, n_jobs: int | None = None
) -> Source:
    """Load the bulk that was decomposed, or else `layer`."""
    return Source.of(find_signals(data, fit.key, layer=layer, mod=mod), fit, n_jobs)


def _adds_to(purity: np.ndarray, design: np.ndarray, shares: np.ndarray) -> bool:
    """Whether there are samples to spare, and neither purity nor a share is tested or adjusted for already."""
    both, design = np.column_stack([purity, shares]), design - design.mean(axis=0)
    rest = both - design @ np.linalg.pinv(design) @ both
    return len(design) >= 2 * design.shape[1] + 8 and bool((rest.var(axis=0) > 0.01 * both.var(axis=0)).all())
