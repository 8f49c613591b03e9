"""Tests of the parts' shares between groups."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._stats.clustered import Estimates, regress
from unbulk._stats.fdr import adjust
from unbulk._stats.ranks import centred_ranks, partial_rank_correlation

if TYPE_CHECKING:
    from unbulk._stats.design import GroupDesign

_PSEUDO_SHARE = 0.002  # about the smallest share that a decomposition can tell from zero


def compare_shares(fractions: pd.DataFrame, design: GroupDesign, relative_to: str | None, level: float) -> pd.DataFrame:
    """Test each part's log ratio, and its ranks, in each group against the reference."""
    shares = fractions.to_numpy(np.float64)
    rest = 1 - shares if relative_to is None else fractions[[relative_to]].to_numpy(np.float64)
    ratios = np.log2((shares + _PSEUDO_SHARE) / (rest + _PSEUDO_SHARE))
    columns = np.column_stack([design.indicators, design.covariates])
    model = _regress_each(ratios, columns, design.patients)
    # The paper's t-test takes the samples to be independent.
    has_repeats = design.patients.max() + 1 < len(shares)
    by_patient = _regress_each(centred_ranks(ratios), centred_ranks(columns), design.patients) if has_repeats else None
    tables = []
    for index, group in enumerate(design.groups[1:]):
        correlation, rank_pvalue = partial_rank_correlation(ratios, columns[:, index], np.delete(columns, index, 1))
        rank_pvalue = rank_pvalue if by_patient is None else by_patient.pvalue[index]
        table = {
            "group": group,
            "cell_type": fractions.columns,
            "mean_reference": shares[design.codes == 0].mean(axis=0),
            "mean_group": shares[design.codes == index + 1].mean(axis=0),
            "log2fc": model.effect[index],
            "lower": (model.effect - model.margin(level))[index],
            "upper": (model.effect + model.margin(level))[index],
            "pvalue": model.pvalue[index],
            "padj": adjust(model.pvalue[index]),
            "rank_correlation": correlation,
            "rank_pvalue": rank_pvalue,
            "rank_padj": adjust(rank_pvalue),
        }
        tables.append(pd.DataFrame(table))
    return pd.concat(tables, ignore_index=True)


def _regress_each(values: np.ndarray, columns: np.ndarray, patients: np.ndarray) -> Estimates:
    """Regress each part's values; the estimates are columns x parts."""
    return Estimates(*np.stack([regress(part, columns, patients) for part in values.T], axis=2))
