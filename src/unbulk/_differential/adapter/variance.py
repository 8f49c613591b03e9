"""Measure how much of each gene's variation is composition, part by part."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.blocks.genes import stack_genes
from unbulk._core.inputs import preview
from unbulk._core.log import warn
from unbulk._core.results import safe_names
from unbulk._differential.variance import STATISTICS, split_variance
from unbulk._stats.observed import on_all_genes, profile_values, read_shares
from unbulk._stats.ranks import RankAnova
from unbulk._stats.signals import BULK

if TYPE_CHECKING:
    from collections.abc import Sequence

    from unbulk._core.decomposition import Decomposition
    from unbulk._stats.signals import Signals


def explain_variance(
    signals: Signals,
    decomposition: Decomposition,
    parts: str | Sequence[str] | None,
    min_fraction: float,
    n_jobs: int | None,
) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    """Return the `uns` entry and the `varm` tables that `tl.variance_explained` stores."""
    adata = decomposition.adata
    names = signals.names(parts)[1:]
    if not names:
        raise ValueError(f"The fit under {decomposition.key!r} kept no profiles. Run it again with `profiles=True`.")
    fractions, bulk = decomposition.fractions, profile_values(signals, BULK, n_jobs)
    fitted = fractions.notna().all(axis=1).to_numpy() & np.isfinite(bulk).any(axis=1)
    results, sizes, chance = np.full((len(signals.genes), len(STATISTICS), len(names)), np.nan), [], []
    for index, name in enumerate(names):
        profiles = profile_values(signals, name, n_jobs)
        used = fitted & signals.present(name, min_fraction) & np.isfinite(profiles).any(axis=1)
        sizes.append(int(used.sum()))
        chance.append(np.nan)
        if used.sum() >= fractions.shape[1] + 3:
            shares = fractions.to_numpy(np.float64)[used]
            both = np.concatenate([bulk[used], profiles[used]])
            measure = partial(split_variance, shares=shares)
            results[..., index] = stack_genes(measure, both, np.arange(both.shape[1]), n_jobs=n_jobs)[0]
            chance[-1] = RankAnova(shares).chance
    _report_rare(names, np.isnan(chance), fractions.shape[1], min_fraction)

    tables = dict(zip(STATISTICS, on_all_genes(results, signals.genes, adata.n_vars).transpose(1, 0, 2), strict=True))
    tables["share"] = read_shares(decomposition)[names].to_numpy()
    columns = safe_names(names)
    entry = {
        "parts": pd.DataFrame({"cell_type": names, "column": columns, "n_samples": sizes, "chance": chance}),
        "params": {"key": decomposition.key, "min_fraction": min_fraction, "layer": signals.layer},
    }
    varm = {name: pd.DataFrame(table, adata.var_names, columns) for name, table in tables.items()}
    return entry, varm


def _report_rare(names: list[str], is_rare: np.ndarray, n_parts: int, min_fraction: float) -> None:
    need = f"{n_parts} shares need {n_parts + 3} samples in which a part has at least {min_fraction:g}"
    if is_rare.all():
        raise ValueError(f"No residual degrees of freedom are left: {need}. Use more samples or fewer parts.")
    if is_rare.any():
        warn(f"The results for {preview(np.array(names)[is_rare])} are NaN: {need}.")
