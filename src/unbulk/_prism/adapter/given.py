"""Split the bulk by shares that were measured elsewhere, and store the decomposition."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.decomposition import write_decomposition
from unbulk._core.inputs import preview
from unbulk._core.log import logger, warn
from unbulk._prism.adapter.problem import tally
from unbulk._prism.adapter.result import genes_by_shares, group_codes
from unbulk._prism.gene_filter import FITTED, NO_READS
from unbulk._prism.levels import ABSENT
from unbulk._prism.problem import CONVERGED
from unbulk._prism.split import is_dense, split_cohort

if TYPE_CHECKING:
    from collections.abc import Mapping

    from anndata import AnnData

    from unbulk._io.expression import Expression

_MOST_SAMPLES = 1000  # that are learned from; all are split
_LEAST_SD = 0.01  # of the share that varies most
_WHOLE_SAMPLE = 2000  # genes; fewer may be a panel


def store_given(
    adata: AnnData,
    key: str,
    source: Expression,
    *,
    fractions: pd.DataFrame,
    malignant: str | None,
    rna_per_cell: np.ndarray | None,
    types: np.ndarray,
    groups: pd.Series | None,
    params: Mapping[str, Any],
    n_jobs: int | None,
) -> None:
    """Learn every gene's levels from the shares, split the samples, and write the decomposition."""
    parts, shares = list(fractions.columns), fractions.to_numpy(np.float64, copy=True)
    by_shares = genes_by_shares(adata.var, np.ones(adata.n_vars, bool), source.quantity)
    cancer = None if malignant is None else parts.index(malignant)
    levels = by_shares.learn(source.matrix, shares, cancer, profiles=None, most=_MOST_SAMPLES, n_jobs=n_jobs)
    split = split_cohort(
        source.matrix,
        None,
        replace(by_shares, levels=(levels,), is_whole=True),
        shares=shares,
        libraries=np.zeros(adata.n_obs, int),
        types=types,
        groups=group_codes(adata, groups),
        n_jobs=n_jobs,
    )
    status = np.select([np.isnan(shares[:, 0]), np.isnan(split.fractions[:, 0])], ["no shares", "no counts"], CONVERGED)
    shares[status != CONVERGED] = np.nan
    _report(shares[status == CONVERGED], parts, adata.n_vars)
    if (status != CONVERGED).any():
        warn(f"Samples: {tally(status)}. See obs['{key}_status'].")
    write_decomposition(
        adata,
        key,
        method="from_fractions",
        parts=parts,
        malignant=malignant,
        sample_tables={"fractions": shares},
        gene_tables={"mean": split.mean, "sd": split.standard_error, "reliability": levels.reliability.T},
        layers={parts[index]: layer for index, layer in zip(types, split.layers, strict=True)},
        covered=np.ones(adata.n_vars, bool),
        obs={"status": pd.Categorical(status)},
        var={"status": pd.Categorical(np.where(split.gene_totals > 0, FITTED, NO_READS))},
        params=params,
        rna_per_cell=rna_per_cell,
        groups=() if groups is None else list(groups.cat.categories),
        extra={"is_dense": is_dense(source.matrix)},
    )


def _report(shares: np.ndarray, parts: list[str], n_genes: int) -> None:
    if not len(shares):
        raise ValueError("None of the samples that have shares has any reads.")
    is_present = shares.max(axis=0) > ABSENT
    if not is_present.all():
        logger.info("No sample holds %s, whose profiles are 0.", preview(np.array(parts)[~is_present]))
    if len(shares) < is_present.sum() + 2 or shares.std(axis=0).max() < _LEAST_SD:
        warn(
            f"The shares of {len(shares)} samples cannot tell {is_present.sum()} parts apart, so the parts' profiles "
            "stay close to the bulk's. Use more samples, whose shares differ, or add up related parts."
        )
    if n_genes < _WHOLE_SAMPLE:
        logger.info("The shares are taken to be those of the reads on these %d genes.", n_genes)
