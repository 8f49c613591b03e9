"""Find which samples are normal tissue, and which come from one patient."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.inputs import modality, obs_column
from unbulk._core.log import logger
from unbulk._core.obs import obs_table, sample_codes
from unbulk._io.columns import plain_name
from unbulk._io.normals import normal_mask
from unbulk._io.samples import is_tcga_normal

if TYPE_CHECKING:
    from collections.abc import Collection, Sequence

    from unbulk._core.inputs import Data

_PATIENT_COLUMNS = ("patient", "patientid", "donor", "donorid", "subject", "subjectid", "caseid", "participant")


def normal_samples(data: Data, normal: str | Sequence[bool] | None, *, mod: str | None) -> np.ndarray:
    """Mark normal tissue: as the user says, or else by TCGA barcodes and the usual columns."""
    if normal is not None:
        return normal_mask(data, normal, mod)
    is_normal = is_tcga_normal(modality(data, mod).obs_names)
    for name in _columns_named(data, ("normal", "isnormal"), mod):
        is_normal |= obs_column(data, name, mod=mod).isin([True]).to_numpy()
    for name in _columns_named(data, ("sampletype", "tissuetype", "tumornormal"), mod):
        is_normal |= obs_column(data, name, mod=mod).astype("str").str.contains(r"(?i)(?<![a-z])normal").to_numpy(bool)
    if is_normal.any():
        logger.info("Took %d samples to be normal tissue; `normal=` overrides this.", is_normal.sum())
    return is_normal


def repeated_samples(data: Data, patient_key: str | None, usable: np.ndarray, *, mod: str | None) -> np.ndarray:
    """Mark the usable samples that follow their patient's first. TCGA barcodes are taken in their sorted order."""
    names = modality(data, mod).obs_names
    patient_key = patient_key or next(iter(_columns_named(data, _PATIENT_COLUMNS, mod)), None)
    is_tcga = names.str.match(r"(?i)TCGA\W\w{2}\W\w{4}").all()
    patients = (
        names.str[:12].str.upper()
        if is_tcga and not patient_key
        else sample_codes(data, patient_key, mod, distinct=True)
    )
    order = np.argsort(names) if is_tcga else np.arange(len(names))
    order = order[usable[order]]
    repeated = np.zeros(len(names), bool)
    repeated[order] = pd.Index(patients[order]).duplicated()
    if repeated.any():
        source = "their barcodes" if patient_key is None else f"obs[{patient_key!r}]"
        logger.info("Kept each patient's first sample, by %s, and left out %d more.", source, repeated.sum())
    return repeated


def _columns_named(data: Data, names: Collection[str], mod: str | None) -> list[str]:
    columns = {plain_name(column): column for column in obs_table(data, mod).columns[::-1]}
    return [columns[name] for name in names if name in columns]
