"""Tests of the parts' shares between groups."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._stats.clustered import regress
from unbulk._stats.fdr import adjust
from unbulk._stats.ranks import centred_ranks, partial_rank_correlations

if TYPE_CHECKING:
    from unbulk._stats.design import Design

_PSEUDO_SHARE = 0.002  # about the smallest share that a decomposition can tell from zero


def compare_shares(
    fractions: pd.DataFrame, design: Design, relative_to: pd.Series | None, level: float
) -> pd.DataFrame:
    """Test each part's log ratio, and its ranks, against each tested column."""
    shares, n_tested = fractions.to_numpy(np.float64), len(design.labels)
    rest = 1 - shares if relative_to is None else relative_to.to_numpy(np.float64)[:, None]
    ratios = np.log2((shares + _PSEUDO_SHARE) / (rest + _PSEUDO_SHARE))
    ratios[:, shares.max(axis=0) < _PSEUDO_SHARE / 10] = 0  # a part that no sample holds is not tested
    columns = np.column_stack([design.tested, design.covariates])
    model = regress(ratios, columns, design.patients, n_tested)
    correlation, rank_pvalue = (table[:n_tested] for table in partial_rank_correlations(ratios, columns))
    if design.patients.max() + 1 < len(shares):  # the paper's t-test takes the samples to be independent
        rank_pvalue = regress(centred_ranks(ratios), centred_ranks(columns), design.patients, n_tested).pvalue
    means, margin = np.full((2, *model.effect.shape), np.nan), model.margin(level)
    if design.in_reference is not None:
        means[0] = shares[design.in_reference].mean(axis=0)
        means[1] = design.tested.T @ shares / design.tested.sum(axis=0)[:, None]
    numbers = {
        "mean_reference": means[0],
        "mean_group": means[1],
        "log2fc": model.effect,
        "lower": model.effect - margin,
        "upper": model.effect + margin,
        "pvalue": model.pvalue,
        "padj": np.apply_along_axis(adjust, 1, model.pvalue),
        "rank_correlation": correlation,
        "rank_pvalue": rank_pvalue,
        "rank_padj": np.apply_along_axis(adjust, 1, rank_pvalue),
    }
    labels = {"group": np.repeat(design.labels, shares.shape[1]), "cell_type": np.tile(fractions.columns, n_tested)}
    return pd.DataFrame(labels | {name: table.ravel() for name, table in numbers.items()})
