"""Test one part's features against survival, and lay the results out as a table."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.blocks import map_items
from unbulk._stats.fdr import adjust
from unbulk._survival.statistics import STATISTICS, compare_groups, likelihood_interval, scan

if TYPE_CHECKING:
    from unbulk._survival.statistics import FollowUp

_EVENTS_PER_SHARE = 10  # more terms than this allows make a Cox model's p-values too small
_FEATURES_PER_BLOCK = 500
_LEAST_LOG_CPM = 1.0
_UNRELIABLE = "unreliable in this part"


@dataclass(frozen=True)
class Predictors:
    """One part's samples x features, NaN where a sample has no value.

    `labels` is set where the features are the 0/1 columns of one categorical, such as a subtype.
    """

    part: str
    values: pd.DataFrame
    reliability: np.ndarray | float = 1.0
    labels: pd.Series | None = None


def shares_to_adjust_for(fractions: pd.DataFrame, part: str, follow_up: FollowUp) -> list[str]:
    """Choose as many shares as the events can bear: the part's own, then those that vary most, never all."""
    order = sorted(fractions.columns, key=lambda name: (name != part, -fractions[name].var()))
    room = max(1, follow_up.event.sum() // _EVENTS_PER_SHARE - follow_up.covariates.shape[1] - 1)
    return order[: min(room, len(order) - 1)]


def part_table(
    predictors: Predictors,
    used: np.ndarray,
    follow_up: FollowUp,
    *,
    fractions: pd.DataFrame | None,
    only_expressed: bool,
    min_reliability: float,
    n_jobs: int | None,
) -> pd.DataFrame:
    """Return a row for each feature, and for labels one more that tests them together."""
    values = np.ascontiguousarray(predictors.values.to_numpy()[used].T)
    shares: list[str] = []
    if fractions is not None:
        shares = shares_to_adjust_for(
            fractions[used], predictors.part, follow_up.subset(np.isfinite(values).any(axis=0))
        )
        follow_up = replace(follow_up, covariates=np.column_stack([follow_up.covariates, fractions.loc[used, shares]]))
    reliability = np.broadcast_to(predictors.reliability, len(values))
    n_measured = np.isfinite(values).sum(axis=1)
    reasons = {
        "no values": n_measured == 0,
        "not expressed": only_expressed & (2 * (values >= _LEAST_LOG_CPM).sum(axis=1) < n_measured),
        _UNRELIABLE: reliability < min_reliability,
    }
    status = np.select(list(reasons.values()), list(reasons), "")
    tested = values[status == ""]
    blocks = np.array_split(tested, 1 + len(tested) // _FEATURES_PER_BLOCK)
    results = np.full((len(values), len(STATISTICS)), np.nan)
    results[status == ""] = np.concatenate(list(map_items(partial(scan, follow_up), blocks, n_jobs=n_jobs)))
    names = list(predictors.values.columns)
    if predictors.labels is not None:
        reliable = reliability.mean() >= min_reliability
        overall = compare_groups(follow_up, np.where(reliable, predictors.labels.cat.codes.to_numpy()[used], -1))
        names, results = [str(predictors.labels.name), *names], np.vstack([overall, results])
        reliability = np.append(reliability.mean(), reliability)
        status = np.append("" if reliable else _UNRELIABLE, status)
    table = pd.DataFrame(results, columns=list(STATISTICS))
    few_events = table["n_events"] < follow_up.fewest_events()
    status = np.select(
        [status != "", table["pvalue"].notna(), few_events, table["logrank_pvalue"].isna()],
        [status, "converged", "too few events", "constant"],
        "Cox model not estimable",
    )
    return table.assign(
        feature=names, part=predictors.part, reliability=reliability, adjusted_for=", ".join(shares), status=status
    )


def finish_table(table: pd.DataFrame, level: float) -> pd.DataFrame:
    """Add hazard ratios with intervals, and the FDR within each part."""
    coefficient, error, pvalue = table[["log_hazard_ratio", "error", "pvalue"]].to_numpy(float).T
    lower, upper = likelihood_interval(coefficient, error, pvalue, level)
    by_part = table.groupby("part", sort=False)
    with np.errstate(over="ignore"):  # a group without events has an unbounded ratio
        columns = {
            "feature": table["feature"],
            "part": table["part"],
            "hazard_ratio": np.exp(table["log_hazard_ratio"]),
            "lower": np.exp(lower),
            "upper": np.exp(upper),
            "pvalue": table["pvalue"],
            "padj": by_part["pvalue"].transform(adjust),
            "ph_pvalue": table["ph_pvalue"],
            "logrank_statistic": table["logrank_statistic"],
            "logrank_pvalue": table["logrank_pvalue"],
            "logrank_padj": by_part["logrank_pvalue"].transform(adjust),
            "n": table["n"].fillna(0).astype(int),
            "n_events": table["n_events"].fillna(0).astype(int),
            "reliability": table["reliability"],
            "adjusted_for": table["adjusted_for"].fillna(""),
            "status": table["status"],
        }
    return pd.DataFrame(columns).astype(dict.fromkeys(("feature", "part", "adjusted_for", "status"), "category"))
