"""Score each sample's own profiles."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import AnnData

from unbulk._core.decomposition import NORMAL, read_decomposition
from unbulk._core.inputs import obs_groups
from unbulk._core.obs import obs_table
from unbulk._crosstalk.adapter.profiles import linear_means, sample_profiles
from unbulk._crosstalk.pairs import resolve_pairs
from unbulk._crosstalk.score import complex_expression, direction_scores, directions
from unbulk._stats.signals import gene_reliability

if TYPE_CHECKING:
    from collections.abc import Mapping

    from unbulk._core.inputs import Data

_MOST_SCORES = 500_000_000
_BLOCK_SCORES = 1_000_000


def score_samples(data: Data, result: Mapping[str, Any], pairs: pd.DataFrame, mod: str | None) -> AnnData:
    """Return these pairs' scores: samples x (pairs and directions), NaN for a sample that was not fitted."""
    if result["params"].get("key") is None:
        raise ValueError("Scores by sample need a decomposition, but these are of rows that are profiles.")
    fit = read_decomposition(data, result["params"]["key"], mod=mod)
    found, has_normal = resolve_pairs(pairs, fit.adata.var, report=False), bool(fit.uns["has_normal"])
    senders, receivers = directions(len(fit.parts), has_normal=has_normal)
    n_samples, n_scores = fit.adata.n_obs, len(found.table) * len(senders)
    if n_samples * n_scores > _MOST_SCORES:
        raise ValueError(
            f"{n_samples:,} samples x {n_scores:,} pairs and directions is over the limit of {_MOST_SCORES:,} scores. "
            "Pass fewer `pairs`, or take fewer samples or types."
        )
    columns = [sample_profiles(fit, found.genes, part) for part in fit.parts]
    if has_normal:
        normals = np.array([fit.gene_table("mean", group)[NORMAL].iloc[found.genes] for group in [*fit.groups, None]])
        labels = obs_groups(data, fit.params["groupby"], mod=mod) if fit.groups else [None] * n_samples
        columns.append(linear_means(fit, normals[pd.Index(fit.groups).get_indexer(labels)]))
    means = np.stack(columns, axis=-1, dtype=np.float32)
    # A type that is absent from a sample sends and receives nothing there.
    np.copyto(means[..., : len(fit.parts)], 0, where=fit.fractions.to_numpy()[:, None] == 0)
    means[fit.fractions.isna().any(axis=1)] = np.nan

    scores, magnitudes = np.empty((2, n_samples, len(found.table), len(senders)), np.float32)
    step = max(_BLOCK_SCORES // max(n_scores, 1), 1)
    for rows in (slice(start, start + step) for start in range(0, n_samples, step)):
        ligand, receptor = (complex_expression(means[rows], side) for side in (found.ligands, found.receptors))
        scores[rows] = direction_scores(ligand, receptor, has_normal=has_normal)
        magnitudes[rows] = np.sqrt(ligand[..., senders] * receptor[..., receivers])

    of_genes = np.zeros((len(found.genes), len(columns)))
    of_genes[:, : len(fit.parts)] = np.column_stack([gene_reliability(fit, part)[found.genes] for part in fit.parts])
    sent, received = (complex_expression(np.nan_to_num(of_genes), side) for side in (found.ligands, found.receptors))
    parts = np.array([*fit.parts, NORMAL], object)
    var = found.table.merge(pd.DataFrame({"source": parts[senders], "target": parts[receivers]}), how="cross")
    var.index = pd.Index(var["ligand"] + "-" + var["receptor"] + ", " + var["source"] + " to " + var["target"])
    var = var.astype("category").assign(reliability=np.minimum(sent[:, senders], received[:, receivers]).ravel())
    layers = {"magnitude": magnitudes.reshape(n_samples, -1)}
    return AnnData(scores.reshape(n_samples, -1), obs_table(data, mod), var, layers=layers)
