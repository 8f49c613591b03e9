"""Turn columns of `obs` into a design matrix, and refuse a design that cannot be fitted."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from unbulk._core.arguments import as_names
from unbulk._core.inputs import modality, obs_column, obs_groups, preview, require_known
from unbulk._core.log import logger, warn
from unbulk._core.obs import obs_table
from unbulk._stats.formula import formula_terms, formula_variables, is_formula
from unbulk._stats.samples import find_patients

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from unbulk._core.inputs import Data

GROUPS, NUMBER, FORMULA = "groups", "number", "formula"
_MOST_NUMERIC_LABELS = 15  # past this many, labels that read as numbers are a measurement stored as text


@dataclass(frozen=True)
class Design:
    """The columns to test and those to adjust for. The arrays have a row for each sample in use."""

    used: np.ndarray  # which of the object's samples are in use
    labels: list[str]  # of the tested columns: each group but the reference, a variable, or a formula's coefficients
    tested: np.ndarray  # a coefficient is the change for a step of 1
    covariates: np.ndarray  # centred, with no intercept
    patients: np.ndarray  # 0, 1, ...
    params: dict[str, Any]  # to be stored; they name every column that was read

    @property
    def in_reference(self) -> np.ndarray | None:
        """Mark the reference group's samples, if groups are compared."""
        return ~self.tested.any(axis=1) if self.params["design"] == GROUPS else None


def complete_samples(
    data: Data, names: str | Sequence[str], *, mod: str | None = None, among: np.ndarray | bool = True
) -> np.ndarray:
    """Mark the samples, of those `among`, that have a value in every one of these columns, and say how many do not."""
    complete = np.ones(modality(data, mod).n_obs, bool) & among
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


def design_matrix(terms: Mapping[str, np.ndarray], n_samples: int) -> np.ndarray:
    """Join the terms' columns, centred and with no intercept.

    Refuses terms that are confounded, or that leave no residual degree of freedom.
    """
    blocks = {name: block - block.mean(axis=0) for name, block in terms.items()}
    matrix = np.column_stack([np.empty((n_samples, 0)), *blocks.values()])
    if n_samples <= 1 + matrix.shape[1]:
        sizes = ", ".join(f"{block.shape[1]} for {name!r}" for name, block in blocks.items())
        raise ValueError(
            f"The design leaves too few residual degrees of freedom: {n_samples} samples for {1 + matrix.shape[1]} "
            f"coefficients (an intercept, {sizes}), and at least 1 must be left over. "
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


def read_design(
    data: Data,
    groupby: str,
    shares: pd.DataFrame,
    *,
    reference: object,
    covariates: str | Sequence[str],
    patient_key: str | Literal[False] | None,
    mod: str | None,
) -> Design:
    """Set up the test of a column of groups, a number, or a formula's last term, in the samples that have `shares`.

    A name that is no `obs` column may be that of a part, and then stands for its share.
    """
    obs_names = list(obs_table(data, mod).columns)
    parts = {name: shares[name].astype(float) for name in shares if name not in obs_names}
    formula = is_formula(groupby, [*obs_names, *parts])
    variables = formula_variables(groupby) if formula else [groupby]
    covariates = [name for name in as_names(covariates) if name != patient_key]
    if both := set(variables) & set(covariates):
        raise ValueError(f"{preview(both)} is confounded with itself: it is both in `groupby` and a covariate.")
    read = [name for name in (*variables, *covariates) if name not in parts]
    decomposed = shares.notna().all(axis=1).to_numpy()
    used = complete_samples(data, [*read, *([patient_key] if patient_key else [])], mod=mod, among=decomposed)
    patient_key, patients = find_patients(data, patient_key, mod=mod, taken=read)
    patients = pd.factorize(patients[used])[0]
    table = {
        name: parts[name] if name in parts else obs_column(data, name, mod=mod) for name in (*variables, *covariates)
    }
    terms = {name: _columns(name, table[name][used]) for name in covariates}

    if formula:
        frame = pd.DataFrame({name: _typed(name, table[name][used]) for name in variables})
        *others, (name, last) = formula_terms(groupby, frame, reference).items()
        terms |= {term: columns.to_numpy() for term, columns in others}
        kind, first, labels, tested = FORMULA, None, list(last.columns), last.to_numpy()
    elif reference is None and _is_number(table[groupby]):
        tested = _columns(groupby, table[groupby][used])
        kind, first, name, labels, tested = NUMBER, None, groupby, [groupby], tested / (tested.std(ddof=1) or 1)
    else:
        groups = obs_groups(data, groupby, mod=mod)
        ordered = _reference_first(groups, reference, used)
        first, labels = ordered[0], ordered[1:]
        codes = pd.Index(ordered).get_indexer(groups[used].astype(str))
        require_replicates(ordered, codes, patients, groupby)
        kind, name, tested = GROUPS, groupby, np.eye(1 + len(labels))[codes, 1:]
    matrix = design_matrix({name: tested} | terms, len(tested))
    if patients.max() + 1 < len(patients):
        logger.info("Took the %d samples to be of %d patients.", len(patients), patients.max() + 1)
    params: dict[str, Any] = {"design": kind, "groupby": groupby, "reference": first, "patient_key": patient_key}
    params["covariates"] = [name for name in (*variables, *covariates) if name != groupby]
    return Design(used, labels, tested, matrix[:, len(labels) :], patients, params)


def require_replicates(groups: list[str], codes: np.ndarray, patients: np.ndarray, groupby: str) -> None:
    """Refuse a group that has under two patients."""
    n_patients = np.bincount(np.unique([codes, patients], axis=1)[0], minlength=len(groups))
    if single := [group for group, n in zip(groups, n_patients, strict=True) if n < 2]:
        has_repeats = len(np.unique(patients)) < len(patients)
        raise ValueError(
            f"A group of one cannot be tested: in obs[{groupby!r}], only one {'patient' if has_repeats else 'sample'} "
            f"is in {preview(single)}. Merge such groups, or set their label to NaN to leave them out."
            + " To take a patient's samples as independent, pass `patient_key=False`."
            * has_repeats
        )


def _is_number(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)


def _typed(name: str, column: pd.Series) -> pd.Series:
    """Give a formula numbers, or categories of text."""
    _columns(name, column)
    if _is_number(column):
        return column.astype(float)
    return column.astype("category").cat.remove_unused_categories().cat.rename_categories(str)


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
