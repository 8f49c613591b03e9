"""Score each sample's own profiles."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.decomposition import NORMAL, read_decomposition
from unbulk._core.inputs import obs_groups
from unbulk._crosstalk.adapter.profiles import linear_means, sample_profiles
from unbulk._crosstalk.pairs import resolve_pairs
from unbulk._crosstalk.table import require_rows, score_table

if TYPE_CHECKING:
    from collections.abc import Mapping

    from unbulk._core.inputs import Data


def score_samples(data: Data, result: Mapping[str, Any], pairs: pd.DataFrame, mod: str | None) -> pd.DataFrame:
    """Return the flat table of these pairs' scores, with a `sample` column for `group`."""
    if result["params"].get("key") is None:
        raise ValueError("Scores by sample need a decomposition, but these are of rows that are profiles.")
    fit = read_decomposition(data, result["params"]["key"], mod=mod)
    found = resolve_pairs(pairs, fit.adata.var, report=False)
    require_rows(fit.adata.n_obs, len(found.table), len(fit.parts) ** 2)
    columns = [sample_profiles(fit, found.genes, part) for part in fit.parts]
    has_normal = bool(fit.uns["has_normal"])
    if has_normal:
        normals = np.array([fit.gene_table("mean", group)[NORMAL].iloc[found.genes] for group in [*fit.groups, None]])
        labels = obs_groups(data, fit.params["groupby"], mod=mod) if fit.groups else [None] * fit.adata.n_obs
        columns.append(linear_means(fit, normals[pd.Index(fit.groups).get_indexer(labels)]))
    means = np.stack(columns, axis=-1)
    means[fit.fractions.isna().any(axis=1)] = np.nan
    table = score_table(found, means, fit.adata.obs_names, [*fit.parts, *[NORMAL] * has_normal], has_normal)
    return table.dropna(subset="rc", ignore_index=True).rename(columns={"group": "sample"})
