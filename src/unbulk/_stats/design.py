"""Turn columns of `obs` into a design matrix, and refuse a design that cannot be fitted."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.arguments import as_names
from unbulk._core.inputs import modality, obs_column, obs_groups, preview, require_known
from unbulk._core.log import warn

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from unbulk._core.inputs import Data

_MOST_NUMERIC_LABELS = 15  # past this many, labels that read as numbers are a measurement stored as text


@dataclass(frozen=True)
class GroupDesign:
    """A comparison of groups with a reference group. The arrays have a row for each sample in use."""

    used: np.ndarray  # which of the object's samples are in use
    groups: list[str]  # the reference first
    codes: np.ndarray  # each sample's position in `groups`
    covariates: np.ndarray  # centred, with no intercept
    patients: np.ndarray  # 0, 1, ...; every sample has its own where no patients are named

    @property
    def indicators(self) -> np.ndarray:
        """A 0/1 column for each group but the reference."""
        return np.eye(len(self.groups))[self.codes, 1:]


def complete_samples(data: Data, names: str | Sequence[str], *, mod: str | None = None) -> np.ndarray:
    """Mark the samples that have a value in every one of these columns, and say how many do not."""
    complete = np.ones(modality(data, mod).n_obs, bool)
    for name in as_names(names):
        column = obs_column(data, name, mod=mod)
        missing = (column.isna() | column.isin([np.inf, -np.inf, ""])).to_numpy()
        if missing.all():
            raise ValueError(f"obs[{name!r}] has no values. Fill it in or leave it out.")
        missing = missing & complete
        if missing.any():
            warn(f"Left out {missing.sum()} samples with no {name!r}: {preview(column.index[missing], 5)}.")
        complete &= ~missing
    return complete


def covariate_terms(
    data: Data, covariates: str | Sequence[str], used: np.ndarray, *, mod: str | None = None
) -> dict[str, np.ndarray]:
    """Code each covariate for the samples marked `used`: a number as it is, labels as 0/1 columns less the first."""
    return {name: _columns(name, obs_column(data, name, mod=mod)[used]) for name in as_names(covariates)}


def design_matrix(terms: Mapping[str, np.ndarray], n_samples: int, *, spare: int = 1) -> np.ndarray:
    """Join the terms' columns, centred and with no intercept.

    Refuses terms that are confounded, or that leave fewer than `spare` residual degrees of freedom.
    """
    blocks = {name: block - block.mean(axis=0) for name, block in terms.items()}
    matrix = np.column_stack([np.empty((n_samples, 0)), *blocks.values()])
    if n_samples < 1 + matrix.shape[1] + spare:
        sizes = ", ".join(f"{block.shape[1]} for {name!r}" for name, block in blocks.items())
        raise ValueError(
            f"The design leaves too few residual degrees of freedom: {n_samples} samples for {1 + matrix.shape[1]} "
            f"coefficients (an intercept, {sizes}), and at least {spare} must be left over. "
            "Use fewer covariates or groups, or more samples."
        )
    earlier: dict[str, np.ndarray] = {}
    for name, block in blocks.items():
        if not _independent(block):
            raise ValueError(f"{name!r} is the same in all {n_samples} samples in use. Leave it out.")
        if not _independent(block, *earlier.values()):
            partners = [other for other in earlier if not _independent(block, earlier[other])] or list(earlier)
            raise ValueError(
                f"{name!r} is confounded with {preview(partners)}: their effects cannot be told apart. Leave it out, "
                "or compare samples in which they vary separately. If it names patients, pass it as `patient_key`."
            )
        earlier[name] = block
    return matrix


def group_design(
    data: Data,
    groupby: str,
    *,
    reference: object,
    covariates: str | Sequence[str] = (),
    patient_key: str | None = None,
    usable: np.ndarray | None = None,
    mod: str | None = None,
) -> GroupDesign:
    """Set up the comparison of each group with `reference` (None: the first), among the `usable` samples."""
    covariates = as_names(covariates)
    if groupby in covariates:
        raise ValueError(f"{groupby!r} is confounded with itself: it is both `groupby` and a covariate.")
    covariates = [name for name in covariates if name != patient_key]
    used = complete_samples(data, [groupby, *covariates, *([patient_key] if patient_key else [])], mod=mod)
    used &= True if usable is None else usable
    labels = obs_groups(data, groupby, mod=mod)
    groups = _reference_first(labels, reference, used)
    codes = pd.Index(groups).get_indexer(labels[used].astype(str))
    patients = pd.factorize(obs_column(data, patient_key, mod=mod)[used])[0] if patient_key else np.arange(len(codes))
    _require_replicates(groups, codes, patients, groupby, "patient" if patient_key else "sample")
    indicators = np.eye(len(groups))[codes, 1:]
    matrix = design_matrix({groupby: indicators} | covariate_terms(data, covariates, used, mod=mod), len(codes))
    return GroupDesign(used, groups, codes, matrix[:, len(groups) - 1 :], patients)


def _columns(name: str, column: pd.Series) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(np.float64)[:, None]
    codes, labels = pd.factorize(column, sort=isinstance(column.dtype, pd.CategoricalDtype))
    numbers = pd.to_numeric(pd.Series(labels.astype(str)), errors="coerce")
    chosen_as_labels = isinstance(column.dtype, pd.CategoricalDtype) and numbers.notna().all()
    if not chosen_as_labels and numbers.notna().sum() > max(_MOST_NUMERIC_LABELS, len(labels) / 2):
        words = f", because of {preview(labels[numbers.isna()], 3)}" if numbers.isna().any() else ""
        raise ValueError(
            f"obs[{name!r}] holds numbers stored as text{words}. Convert it with "
            "`pd.to_numeric(..., errors='coerce')`, or with `.astype('category')` if the numbers are labels."
        )
    return (codes[:, None] == np.arange(1, max(len(labels), 2))).astype(np.float64)


def _independent(*blocks: np.ndarray) -> bool:
    matrix = np.column_stack(blocks)
    lengths = np.linalg.norm(matrix, axis=0)
    varies = (np.ptp(matrix, axis=0) > 0).all()
    return bool(varies and np.linalg.matrix_rank(matrix / lengths, tol=1e-7) == matrix.shape[1])


def _reference_first(labels: pd.Series, reference: object, used: np.ndarray) -> list[str]:
    present = set(labels[used])
    groups = [label for label in labels.cat.categories if label in present]
    if len(groups) < 2:
        raise ValueError(
            f"obs[{labels.name!r}] has only {preview(groups)} among the usable samples. Two groups are needed."
        )
    if reference is None:
        return groups
    # A column of whole numbers with a gap in it is read as floats, so 0 has become "0.0".
    first = next((label for label in (str(reference), f"{reference}.0") if label in groups), str(reference))
    require_known(first, groups, "reference group")
    return [first, *(label for label in groups if label != first)]


def _require_replicates(groups: list[str], codes: np.ndarray, patients: np.ndarray, groupby: str, unit: str) -> None:
    single = [group for code, group in enumerate(groups) if len(np.unique(patients[codes == code])) < 2]
    if single:
        raise ValueError(
            f"A group of one cannot be tested: in obs[{groupby!r}], only one {unit} is in {preview(single)}. "
            "Merge such groups, or set their label to NaN to leave them out. `groupby` takes labels, not measurements."
        )
