"""Sort a cohort's samples into tumours, normals and groups."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.inputs import modality, obs_column, obs_groups
from unbulk._io.purity import read_purity
from unbulk._io.samples import is_tcga_normal
from unbulk._tumeric.tumours import CONVERGED, FEWEST_NORMALS, NORMAL_BARCODE, NORMAL_LABEL, NORMAL_SAMPLE, Tumours

if TYPE_CHECKING:
    from collections.abc import Mapping

    from unbulk._core.inputs import Data


def sort_samples(
    data: Data,
    params: Mapping[str, Any],
    normal: np.ndarray,
    labelled: np.ndarray,
    has_reads: np.ndarray,
    patients: np.ndarray,
    mod: str | None,
) -> Tumours:
    """Read the columns that the settings of `tl.tumeric` name.

    The `normal` samples are averaged. Those `labelled` as normal often carry their patient's purity, and then stay out.
    """
    adata = modality(data, mod)
    purity = read_purity(data, params["purity_key"], mod=mod, strict=True)
    status = np.select(
        [~has_reads, normal, is_tcga_normal(adata.obs_names), np.isnan(purity.values), labelled & (purity.values > 0)],
        ["no expression", NORMAL_SAMPLE, NORMAL_BARCODE, "no purity", NORMAL_LABEL],
        CONVERGED,
    )
    suspect = (status == CONVERGED) & (False if purity.suspect is None else purity.suspect)
    # Where most samples are suspect, it is the cohort that is unfamiliar, and no sample stands out from it.
    if suspect.sum() < (status == CONVERGED).sum() / 2:
        status = np.where(suspect, "looks like normal tissue, or unlike a tumour", status)
    fitted, normal = status == CONVERGED, status == NORMAL_SAMPLE
    values, folds = purity.values[None], np.zeros(adata.n_vars, int)
    if params["model"] != "paper" and purity.fold_values is not None and purity.gene_folds is not None:
        values = np.vstack([values, np.where(np.isnan(purity.fold_values.T), values, purity.fold_values.T)])
        folds = purity.gene_folds + 1
    noise = np.zeros(adata.n_obs)
    if params["purity_sd"] is not None:
        noise = _given_sd(data, params["purity_sd"], fitted, mod) ** 2
    elif params["model"] != "paper" and purity.sd is not None and not purity.calibrated:
        noise = np.nan_to_num(purity.sd) ** 2

    def is_enough(rows: np.ndarray) -> bool:
        return len(np.unique(patients[rows])) >= FEWEST_NORMALS

    groups, members, normals = [], [np.flatnonzero(fitted)], [np.flatnonzero(normal)]
    if params["groupby"] is not None:
        labels = obs_groups(data, params["groupby"], mod=mod)
        groups = list(labels[~normal].cat.remove_unused_categories().cat.categories)
        if not groups:
            raise ValueError(f"obs[{params['groupby']!r}] gives no tumour a group.")
        codes = pd.Index(groups).get_indexer(labels)
        members += [np.flatnonzero(fitted & (codes == code)) for code in range(len(groups))]
        # Groups such as subtypes do not describe normal tissue, which shows in normals that belong to none of them.
        own = [np.flatnonzero(normal & (codes == code)) for code in range(len(groups))]
        shared = 2 * sum(map(len, own)) <= normal.sum() or not any(map(is_enough, own))
        normals += normals * len(groups) if shared else own
        normals = [rows if is_enough(rows) else rows[:0] for rows in normals]
    return Tumours(
        status, values, folds, noise, purity.share == "rna", purity.from_rna, patients, groups, members, normals
    )


def _given_sd(data: Data, purity_sd: str | float, fitted: np.ndarray, mod: str | None) -> np.ndarray:
    given = obs_column(data, purity_sd, mod=mod) if isinstance(purity_sd, str) else np.full(len(fitted), purity_sd)
    sd = pd.to_numeric(pd.Series(given), errors="coerce").astype(float)
    known = sd[fitted].dropna()
    if (known.empty and fitted.any()) or not known.between(0, 0.5).all():
        raise ValueError(f"`purity_sd={purity_sd!r}` must give standard deviations between 0 and 0.5, not percentages.")
    return sd.fillna(known.median()).to_numpy()
