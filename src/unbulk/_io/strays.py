"""Check by their values that the columns taken for samples are samples, and that those set aside are not."""

import re

import numpy as np
import pandas as pd

from unbulk._core.inputs import preview
from unbulk._io.bulk import Bulk
from unbulk._io.columns import ambiguous, holds
from unbulk._io.units import whole

_CHECKED_GENES, _FEWEST_GENES = 500, 200
_MOST_GROUPED = 30  # samples, among which the mean of any group is looked for
_SAME_ORDER = 0.9995  # the rank correlation of one column in two units, as rounding leaves it


def require_samples(bulk: Bulk, *, may_be_counts: bool) -> None:
    """Refuse a statistic or a second unit among the samples, and a sample among the statistics, whatever its name."""
    step = max(1, bulk.values.shape[1] // _CHECKED_GENES)
    some = pd.DataFrame(bulk.values[:, ::step].T, columns=bulk.obs.index).loc[:, ~bulk.obs.index.duplicated()]
    n_known, n_fractions = (some.abs() > 0).sum(), (~whole(some)).sum()
    is_stray = (n_fractions > 0.95 * n_known) & (n_known >= 20) & may_be_counts & ((n_fractions == 0).mean() >= 0.5)
    if len(some) >= _FEWEST_GENES and some.shape[1] > 2:
        likeness = _likeness(some, some.median(axis=1))
        is_stray |= (likeness < 0.3) & (likeness.median() > 0.8) & (n_known > len(some) / 2)  # not a failed library
        is_stray |= _are_summaries(some.fillna(0).astype(float)) | [_is_twin(name, some) for name in some]
    if is_stray.any():
        readings = ["statistics of the genes", "samples in another unit"]
        raise ambiguous(bulk.sheet.where, preview(some.columns[is_stray], 5), readings, "Remove them.")
    aside = [name for name in bulk.var if not (bulk.unit or holds(name, "only_statistic"))]
    if lost := [name for name in aside if _is_sample(bulk.var[name], bulk.values, some, step)]:
        remedy = "The values are like a sample's. Rename a sample, or remove a statistic."
        raise ambiguous(bulk.sheet.where, preview(lost, 5), ["statistics of the genes", "samples"], remedy)


def _likeness(columns: pd.DataFrame, other: pd.Series) -> pd.Series:
    """Return each column's rank correlation with another, 0 for a constant one."""
    ranks = pd.DataFrame(np.column_stack([columns, other])).rank()
    scores = ((ranks - ranks.mean()) / ranks.std(ddof=0)).fillna(0).to_numpy()
    return scores[:, -1] @ scores[:, :-1] / columns.count().clip(lower=1)


def _are_summaries(some: pd.DataFrame) -> np.ndarray:
    """Mark the sum or the mean of all other columns and, in a small table, the mean of any group of them."""
    values, found = some.to_numpy(), np.zeros(some.shape[1], bool)
    rounding = np.where(whole(values).all(axis=0), 0.51, 0.02)
    for summary in (values.sum(axis=1) / 2, values.mean(axis=1))[: 2 * (len(found) > 3)]:
        is_summary = np.abs(values.T - summary).max(axis=1) < rounding
        found |= is_summary & (is_summary.sum() == 1) & (summary.max() > 10)
    for i, column in enumerate(values.T if 3 < len(found) <= _MOST_GROUPED else ()):
        weights = np.linalg.lstsq(others := np.delete(values, i, axis=1), column)[0]
        group = others[:, weights >= min(weights.max(), weights.max() / 2)]
        found[i] |= np.abs(group.mean(axis=1) - column).max() < rounding[i] < np.ptp(group, axis=1).max() / 20
    return found


def _is_twin(name: str, some: pd.DataFrame) -> bool:
    """Whether a column such as `A_scaled` ranks the genes just as `A` does, with other values."""
    stems = {re.sub(affix, "", name) for affix in (r"^[^\W_]+[\W_]+", r"[\W_]+[^\W_]+$")} - {name}
    others = [stem for stem in stems if stem in some and not some[stem].equals(some[name])]
    return bool(others and _likeness(some[others], some[name]).max() > _SAME_ORDER)


def _is_sample(column: pd.Series, values: np.ndarray, some: pd.DataFrame, step: int) -> bool:
    """Whether a column follows the samples on their scale, and is none of their sums, means, extremes or spreads."""
    own, typical = pd.to_numeric(column[::step], errors="coerce"), some.median(axis=1)
    if (
        (own > 0).sum() < 20
        or not 0.02 < own.sum() / typical.sum() < 50
        or whole(own).all() < whole(some).all(axis=None)
    ):
        return False
    likeness = _likeness(pd.DataFrame({"median": typical, "sd": some.std(axis=1)}), own)
    if likeness["median"] < 0.7 or likeness["sd"] > _SAME_ORDER:
        return False
    everywhere, rounding = pd.to_numeric(column, errors="coerce").to_numpy(float), 0.51 if whole(own).all() else 0.02
    low, high = np.fmin.reduce(values) - rounding, np.fmax.reduce(values) + rounding
    is_sum = not (everywhere < high - 2 * rounding).any()
    return bool(((everywhere < low) | (everywhere > high)).any() and not is_sum)
