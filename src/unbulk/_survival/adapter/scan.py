"""Test the features of each part, and join the results."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from unbulk._io.gene_tables import with_symbols
from unbulk._survival.adapter.features import load_predictors
from unbulk._survival.statistics import FollowUp
from unbulk._survival.table import finish_table, part_table

if TYPE_CHECKING:
    from collections.abc import Sequence

    from unbulk._core.inputs import Data
    from unbulk._stats.signals import Signals
    from unbulk._survival.adapter.features import Selection


def scan_features(
    data: Data,
    selection: Selection,
    signals: Signals,
    samples: pd.DataFrame,
    follow_up: FollowUp,
    *,
    parts: str | Sequence[str] | None,
    adjust_composition: bool,
    min_fraction: float,
    min_reliability: float,
    level: float,
    mod: str | None,
    n_jobs: int | None,
) -> pd.DataFrame:
    """Return the table of `get.survival`."""
    used = (samples["status"] == "converged").to_numpy()
    fractions = signals.decomposition.fractions if signals.decomposition else None
    are_shares = selection.kind in ("fractions", "states") or selection.are_niches
    tables = [
        part_table(
            predictors,
            used,
            follow_up,
            fractions=fractions if adjust_composition and not are_shares else None,
            only_expressed=selection.kind == "transcriptome" and not signals.signed,
            min_reliability=min_reliability,
            n_jobs=n_jobs,
        )
        for predictors in load_predictors(
            data, selection, signals, parts=parts, min_fraction=min_fraction, mod=mod, n_jobs=n_jobs
        )
    ]
    return _joined(tables, selection, signals, parts, level)


def _joined(
    tables: list[pd.DataFrame], selection: Selection, signals: Signals, parts: str | Sequence[str] | None, level: float
) -> pd.DataFrame:
    """Join the parts' tables. Genes get their symbols, and those that were not split get rows that say so."""
    if selection.kind not in ("transcriptome", "genes"):
        return finish_table(pd.concat(tables, ignore_index=True), level)
    var_names = signals.adata.var_names
    uncovered = var_names.delete(signals.genes)
    uncovered = uncovered[uncovered.isin(selection.names)] if selection.names else uncovered
    gaps = [
        pd.DataFrame({"feature": uncovered, "part": part, "status": "not covered"}) for part in signals.names(parts)
    ]
    table = finish_table(pd.concat([*tables, *gaps], ignore_index=True), level)
    return with_symbols(table, signals.adata.var, "feature").astype({"symbol": "category"})
