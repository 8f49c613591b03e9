"""The one test between groups: whether each gene changed beyond composition, and in which type."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from unbulk._differential import constants as c
from unbulk._differential.attribution import attribute
from unbulk._differential.effects import Bulk, adjust_by_level, estimate
from unbulk._stats.ttest import critical_value

MOST_FACTORS = 15


class Comparison(NamedTuple):
    """Genes x types, with NaN for a gene that cannot be tested. `get.differential` describes the columns."""

    columns: dict[str, np.ndarray]
    n_genes: int
    n_factors: int


def compare(
    bulk: Bulk, *, level: float = 0.95, most_factors: int = MOST_FACTORS, n_jobs: int | None = None
) -> Comparison:
    """Test each gene for a change in any type, and in each type."""
    tested, subset = testable(bulk)
    effects = estimate(subset, most_factors, n_jobs=n_jobs)
    pvalue_any = effects.pvalue[:, None]
    padj_any = adjust_by_level(effects.pvalue, subset)[:, None]
    types = attribute(effects, bulk)
    # One less a probability near 1 would lose the digits that rank the surest genes.
    others = types.probability @ (1 - np.eye(types.probability.shape[1]))
    doubt = (1 - types.changed).clip(0) + types.changed * others + 1e-300
    floor = c.EVEN_ODDS * doubt / (1 - doubt).clip(1e-9)
    padj = np.maximum(np.maximum(_running_mean(doubt), floor), padj_any).clip(max=1)
    log2fc, margin = types.effect / np.log(2), types.se / np.log(2) * critical_value(level, effects.df[:, None])
    columns = {
        "log2fc": log2fc,
        "lower": log2fc - margin,
        "upper": log2fc + margin,
        # Doubt about the source counts only where there is some, so that the p-value ranks a type's sure genes.
        "pvalue": np.where(others > c.SOME_DOUBT, others, 0).clip(pvalue_any, padj),
        "padj": padj,
        "probability": types.probability,
        "log2fc_any": effects.effect[:, None] / np.log(2),
        "pvalue_any": pvalue_any,
        "padj_any": padj_any,
    }
    spread = {name: np.full(bulk.profiles.shape, np.nan) for name in columns}
    for name, column in columns.items():
        spread[name][tested] = column
    return Comparison(spread, len(tested), effects.n_factors)


def testable(bulk: Bulk) -> tuple[np.ndarray, Bulk]:
    """Keep the genes that vary, are measured on both sides of the term, and are expressed in enough samples."""
    values, above = bulk.values, bulk.samples.term > 0
    seen = np.isfinite(values)
    n_above, n_below = np.count_nonzero(seen & above, axis=1), np.count_nonzero(seen & ~above, axis=1)
    enough = np.count_nonzero(values > 0, axis=1) >= max(min(above.sum(), (~above).sum()) / 2, 3)
    enough &= (np.minimum(n_above, n_below) >= 2) & (n_above + n_below >= len(bulk.samples.covariates) + 3)
    tested = np.flatnonzero(enough & (np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)))
    if not len(tested):
        raise ValueError("No gene can be tested: none varies and is expressed in three of these samples.")
    return tested, bulk.of_genes(tested)


def _running_mean(doubt: np.ndarray) -> np.ndarray:
    """Return the expected share of false calls among each type's calls that are at least as sure as each."""
    result = np.empty(doubt.shape)
    for index, column in enumerate(doubt.T):
        ordered = np.sort(column)
        n_as_sure = np.searchsorted(ordered, column, side="right")
        result[:, index] = np.cumsum(ordered)[n_as_sure - 1] / n_as_sure
    return result
