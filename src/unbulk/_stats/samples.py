"""Find which samples are normal tissue, and which come from one patient."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from unbulk._core.inputs import modality, obs_column, obs_holders
from unbulk._core.log import logger
from unbulk._core.obs import obs_table, sample_codes
from unbulk._io.columns import find_columns, plain_name
from unbulk._io.normals import normal_mask
from unbulk._io.samples import is_tcga_normal, is_tcga_tumour

if TYPE_CHECKING:
    from collections.abc import Collection

    from numpy.typing import ArrayLike

    from unbulk._core.inputs import Data


def normal_samples(data: Data, normal: str | ArrayLike | None, *, mod: str | None) -> np.ndarray:
    """Mark normal tissue: as the user says, or else by TCGA barcodes and the usual columns."""
    if normal is not None:
        return normal_mask(data, normal, mod)
    is_normal = is_tcga_normal(modality(data, mod).obs_names)
    for name in _columns_named(data, ("normal", "isnormal"), mod):
        is_normal |= obs_column(data, name, mod=mod).isin([True]).to_numpy()
    is_normal |= _sample_types(data, r"(?<![a-z])normal", mod)
    if is_normal.any():
        logger.info("Took %d samples to be normal tissue; `normal=` overrides this.", is_normal.sum())
    return is_normal


def labelled_tumours(data: Data, *, mod: str | None) -> np.ndarray:
    """Mark the samples that a TCGA barcode or a column of sample types calls a tumour."""
    named = _sample_types(
        data, r"^(?:primary|recurrent|metasta\w+|tumou?r|cancer)(?:[ _](?:solid|tumou?r|tissue))*$", mod
    )
    return named | is_tcga_tumour(modality(data, mod).obs_names)


def _sample_types(data: Data, pattern: str, mod: str | None) -> np.ndarray:
    found = np.zeros(modality(data, mod).n_obs, bool)
    for name in _columns_named(data, ("sampletype", "tissuetype", "tumornormal"), mod):
        found |= obs_column(data, name, mod=mod).astype("str").str.contains(f"(?i){pattern}").to_numpy(bool)
    return found


def find_patients(
    data: Data, patient_key: str | Literal[False] | None, *, mod: str | None, taken: Collection[str | None] = ()
) -> tuple[str | None, np.ndarray]:
    """Return the patients' column, if any, and a code for each sample; one without a patient is its own.

    Without a `patient_key` they are found by the usual column names, but those `taken`, or else by TCGA barcodes.
    """
    names = modality(data, mod).obs_names
    if patient_key is None:
        found = patient_columns(data, mod)
        if any(name in taken for name in found):
            return None, np.arange(len(names))
        patient_key = next(iter(found), None)
        if patient_key is None and are_barcodes(names):
            return None, pd.factorize(names.str[:12].str.upper())[0]
    return patient_key or None, sample_codes(data, patient_key or None, mod, distinct=True)


def patient_columns(data: Data, mod: str | None) -> list[str]:
    """List the `obs` columns that are named for patients, best first."""
    columns = {name: obs_column(data, name, mod=mod) for name in find_columns(obs_holders(data, mod), "patient")}
    # A column called "case" more often tells cases from controls, as does any that is True or False.
    return [
        name
        for name, column in columns.items()
        if column.nunique() > 2 * ("case" in name.lower() or pd.api.types.is_bool_dtype(column))
    ]


def are_barcodes(names: pd.Index) -> bool:
    """Tell whether all names are TCGA's, which begin with the patient."""
    return bool(names.str.match(r"(?i)TCGA\W\w{2}\W\w{4}").all())


def _columns_named(data: Data, names: Collection[str], mod: str | None) -> list[str]:
    columns = {plain_name(column): column for column in obs_table(data, mod).columns[::-1]}
    return [columns[name] for name in names if name in columns]
