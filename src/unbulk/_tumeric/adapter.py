"""Sort a cohort's samples into tumours, normals and groups, and check that purity can carry a regression."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.inputs import modality, obs_column, obs_groups, preview, require_known
from unbulk._core.obs import sample_codes
from unbulk._io.purity import read_purity
from unbulk._io.samples import is_tcga_normal
from unbulk._tumeric.fit import FEWEST_SAMPLES, LEAST_SPREAD
from unbulk._tumeric.shares import LEAST_RELIABILITY, reliability

if TYPE_CHECKING:
    from collections.abc import Collection, Mapping, Sequence

    from unbulk._core.inputs import Data

CONVERGED, NORMAL_SAMPLE = "converged", "normal sample"
WHOLE_COHORT = "all"
# An end point more than this many standard deviations from the mean purity is a far extrapolation.
_FAR = 8.0


@dataclass(frozen=True)
class Tumours:
    """Each sample's role. `purity` is folds x samples, with the purity itself first, and `folds` is each gene's row.

    `noise` is the variance of the error that flattens a slope. `members` and `normals` list rows for the whole
    cohort, then for each group.
    """

    status: np.ndarray
    purity: np.ndarray
    folds: np.ndarray
    noise: np.ndarray
    is_rna_share: bool
    from_rna: bool
    patients: np.ndarray
    groups: list[str]
    members: list[np.ndarray]
    normals: list[np.ndarray]

    def obstacle(self, rows: np.ndarray) -> str:
        """Say why these tumours cannot be fitted; empty if they can."""
        purity, n_patients = self.purity[0, rows], len(np.unique(self.patients[rows]))
        if n_patients < FEWEST_SAMPLES:
            counted = "sample" if n_patients == len(rows) else "patient"
            return f"too few samples: {n_patients} {counted}(s) with a purity, where a fit needs {FEWEST_SAMPLES}"
        if np.ptp(purity) < 1e-9:
            return f"purity is constant at {purity[0]:.3g}, so there is no slope to fit"
        if self.purity[:, rows].std(axis=1).min() < LEAST_SPREAD:
            return (
                f"the range of purity, {purity.min():.3g} to {purity.max():.3g} (SD {purity.std():.2g}), "
                "is too narrow to extrapolate to 0 and 1"
            )
        return ""


def sort_samples(
    data: Data, params: Mapping[str, Any], normal: np.ndarray, has_reads: np.ndarray, mod: str | None
) -> Tumours:
    """Read the columns that the settings of `tl.tumeric` name."""
    adata = modality(data, mod)
    purity = read_purity(data, params["purity_key"], mod=mod, strict=True)
    status = np.select(
        [~has_reads, normal, np.isnan(purity.values), is_tcga_normal(adata.obs_names)],
        ["no expression", NORMAL_SAMPLE, "no purity", "barcode of normal tissue"],
        CONVERGED,
    )
    suspect = (status == CONVERGED) & (False if purity.suspect is None else purity.suspect)
    # Where most samples are suspect, it is the cohort that is unfamiliar, and no sample stands out from it.
    if suspect.sum() < (status == CONVERGED).sum() / 2:
        status = np.where(suspect, "looks like normal tissue, or unlike a tumour", status)
    fitted, normal = status == CONVERGED, status == NORMAL_SAMPLE
    values, folds = purity.values[None], np.zeros(adata.n_vars, int)
    if purity.fold_values is not None and purity.gene_folds is not None:
        values = np.vstack([values, np.where(np.isnan(purity.fold_values.T), values, purity.fold_values.T)])
        folds = purity.gene_folds + 1
    noise = np.zeros(adata.n_obs)
    if params["purity_sd"] is not None:
        noise = _given_sd(data, params["purity_sd"], fitted, mod) ** 2
    elif params["model"] != "paper" and purity.sd is not None and not purity.calibrated:
        noise = np.nan_to_num(purity.sd) ** 2

    groups, members, normals = [], [np.flatnonzero(fitted)], [np.flatnonzero(normal)]
    if params["groupby"] is not None:
        labels = obs_groups(data, params["groupby"], mod=mod)
        groups = list(labels[~normal].cat.remove_unused_categories().cat.categories)
        if not groups:
            raise ValueError(f"obs[{params['groupby']!r}] gives no tumour a group.")
        codes = pd.Index(groups).get_indexer(labels)
        members += [np.flatnonzero(fitted & (codes == code)) for code in range(len(groups))]
        # Groups such as subtypes do not describe normal tissue, which shows in normals that belong to none of them.
        shared = (codes[normal] < 0).any()
        normals += [normals[0] if shared else np.flatnonzero(normal & (codes == code)) for code in range(len(groups))]
    patients = sample_codes(data, params["patient_key"], mod, distinct=True)
    return Tumours(
        status, values, folds, noise, purity.share == "rna", purity.from_rna, patients, groups, members, normals
    )


def check_design(tumours: Tumours, params: Mapping[str, Any]) -> None:
    """Refuse a cohort that cannot be fitted, and warn of groups that cannot and of fits that will be shaky."""
    key = params["purity_key"]
    cohort, *obstacles = map(tumours.obstacle, tumours.members)
    if cohort:
        raise ValueError(
            f"Cannot regress on obs[{key!r}]: {cohort}. `tl.tumeric` needs a cohort of tumours that differ in purity; "
            "with a single-cell reference, `tl.prism` takes even one sample."
        )
    unfit = [f"{group!r}: {obstacle}" for group, obstacle in zip(tumours.groups, obstacles, strict=True) if obstacle]
    if unfit:
        reasons = "; ".join(unfit[:5]) + (f"; and {len(unfit) - 5} more" if len(unfit) > 5 else "")
        if all(obstacles):
            raise ValueError(f"No group of obs[{params['groupby']!r}] can be fitted. {reasons}. Merge small groups.")
        _warn(f"Some groups cannot be fitted, and their means are NaN. {reasons}. Merge small groups.")
    far, noisy = [], []
    for name, rows in zip([WHOLE_COHORT, *tumours.groups], tumours.members, strict=True):
        purity = tumours.purity[0, rows]
        if not tumours.obstacle(rows):
            if max(purity.mean(), 1 - purity.mean()) > _FAR * purity.std():
                far.append(f"{name}: {purity.min():.2f} to {purity.max():.2f}")
            if reliability(purity, tumours.noise[rows]) < LEAST_RELIABILITY:
                noisy.append(name)
    if far:
        _warn(
            f"The range of purity is narrow ({preview(far, 5)}), so pure stroma or pure cancer is a far extrapolation. "
            "Read the intervals, not only the means."
        )
    if noisy:
        _warn(
            f"In {preview(noisy, 5)}, the error of obs[{key!r}] is over two thirds of its variance. Only that much is "
            "corrected, so cancer and stroma may look too alike."
        )


def compared_groups(
    group: str, reference: str | Sequence[str], groups: Sequence[str], *, fitted: Collection[str]
) -> list[str]:
    """List the group of interest, then those that it is compared with."""
    if len(groups) < 2:
        raise ValueError("There are no groups to compare. Fit again with `groupby=`.")
    others = [str(name) for name in ([reference] if np.ndim(reference) == 0 else reference)]
    if others == ["rest"] and "rest" not in groups:
        others = [name for name in groups if name != str(group) and name in fitted]
    for name in [str(group), *others]:
        require_known(name, groups, "group")
        if name not in fitted:
            raise ValueError(f"Group {name!r} has no fit: it had too few samples, or too narrow a range of purity.")
    if not others or str(group) in others:
        raise ValueError(f"`reference` must name other fitted groups than {str(group)!r}.")
    return [str(group), *dict.fromkeys(others)]


def _warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=4)


def _given_sd(data: Data, purity_sd: str | float, fitted: np.ndarray, mod: str | None) -> np.ndarray:
    given = obs_column(data, purity_sd, mod=mod) if isinstance(purity_sd, str) else np.full(len(fitted), purity_sd)
    sd = pd.to_numeric(pd.Series(given), errors="coerce").astype(float)
    known = sd[fitted].dropna()
    if (known.empty and fitted.any()) or not known.between(0, 0.5).all():
        raise ValueError(f"`purity_sd={purity_sd!r}` must give standard deviations between 0 and 0.5, not percentages.")
    return sd.fillna(known.median()).to_numpy()
