"""The PRISM paper's rank ANOVA, before and after decomposition."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from unbulk._stats.ranks import RankAnova

if TYPE_CHECKING:
    from unbulk._core.blocks import Arrays

STATISTICS = ("before", "after", "pvalue_before", "pvalue_after", "captured")


def split_variance(both: np.ndarray, shares: np.ndarray) -> Arrays:
    """Analyse a block of genes x (the samples' bulk values, then the part's), each on the samples that measured it."""
    bulk, profiles = np.split(both.T, 2)
    seen = np.isfinite(bulk) & np.isfinite(profiles)
    complete = seen.all(axis=0)
    results = np.full((len(both), len(STATISTICS)), np.nan)
    for genes in [np.flatnonzero(complete), *np.flatnonzero(~complete)[:, None]]:
        rows = seen[:, genes].all(axis=1)
        if len(genes) and rows.sum() >= shares.shape[1] + 3:
            anova = RankAnova(shares[rows])
            (before, rest), (after, own) = (anova.split(values[np.ix_(rows, genes)]) for values in (bulk, profiles))
            captured = (rest * own).sum(axis=0) ** 2 / np.maximum(1 - after, 1e-12)
            results[genes] = np.column_stack([before, after, anova.pvalue(before), anova.pvalue(after), captured])
    return (results,)
