"""Read survival times and events from `obs`, and choose one tumour for each patient."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.inputs import modality, obs_column, preview
from unbulk._core.log import logger
from unbulk._core.obs import obs_table, sample_codes
from unbulk._io.genes import plain_name
from unbulk._io.normals import normal_mask
from unbulk._io.samples import is_tcga_normal

if TYPE_CHECKING:
    from collections.abc import Collection, Sequence

    from unbulk._core.inputs import Data

_UNKNOWN = {"", "na", "nan", "none", "null", "unknown", "notavailable", "notreported", "notapplicable", "discrepancy"}
_EVENT_WORDS = {
    *("dead", "deceased", "died", "death", "dod", "deadofdisease", "diedofdisease", "event", "progressed"),
    *("progression", "recurred", "recurrence", "relapse", "relapsed", "recurredprogressed"),
}
_CENSORED_WORDS = {
    *("alive", "living", "censored", "censor", "noevent", "diseasefree", "progressionfree", "noprogression"),
    *("norecurrence", "norelapse", "ned", "losttofollowup"),
}
_FLAGS = dict.fromkeys(("1", "true", "t", "yes", "y"), 1.0) | dict.fromkeys(("0", "false", "f", "no", "n"), 0.0)
_REVERSED_NAME = re.compile(r"cens|alive|living|survived")
_PATIENT_COLUMNS = ("patient", "patientid", "donor", "donorid", "subject", "subjectid", "caseid", "participant")


def read_times(column: pd.Series) -> np.ndarray:
    """Return follow-up times as numbers, NaN where unknown. Durations become days."""
    if pd.api.types.is_datetime64_any_dtype(column):
        raise ValueError(f"obs[{column.name!r}] holds dates. Subtract each patient's start date to get a duration.")
    if pd.api.types.is_timedelta64_dtype(column):
        column = column / pd.Timedelta(days=1)
    times = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(float, na_value=np.nan)
    if words := [value for value in column[np.isnan(times)].dropna().unique() if plain_name(value) not in _UNKNOWN]:
        raise ValueError(f"obs[{column.name!r}] must hold times as plain numbers, but has {preview(words, 5)}.")
    if (impossible := (times < 0) | np.isinf(times)).any():
        raise ValueError(
            f"obs[{column.name!r}] has negative or infinite times, in {preview(column.index[impossible], 5)}. "
            "Correct them, or set them to NaN to leave those samples out."
        )
    return times


def read_events(column: pd.Series, event_values: object = None) -> np.ndarray:
    """Return 1 for an event, 0 for censoring and NaN where unknown, from numbers, booleans or words."""
    codes, labels = pd.factorize(column)
    words = [_word(label) for label in labels]
    known = [word for word in words if word not in _UNKNOWN]
    meanings = _usual_meanings(column.name, known) if event_values is None else _stated(column, known, event_values)
    return np.array([*(meanings.get(word, np.nan) for word in words), np.nan])[codes]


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


def _word(label: object) -> str:
    """Spell 1, 1.0 and "1" alike, and drop the code from cBioPortal's "1:DECEASED"."""
    text = str(label).strip()
    if re.fullmatch(r"-?\d+(\.\d*)?", text):
        return f"{float(text):g}"
    return plain_name(re.sub(r"^\d\s*:", "", text))


def _usual_meanings(name: object, words: list[str]) -> dict[str, float]:
    meanings = dict.fromkeys(_EVENT_WORDS, 1.0) | dict.fromkeys(_CENSORED_WORDS, 0.0)
    remedy = "Pass `event_values=` with the value or values that mean an event."
    if _REVERSED_NAME.search(str(name).lower()) and _FLAGS.keys() & words:
        raise ValueError(f"By its name, obs[{name!r}] may mark the patients without an event. {remedy}")
    if any(word not in meanings | _FLAGS for word in words):
        raise ValueError(f"Cannot tell events from censoring in obs[{name!r}], which has {preview(words)}. {remedy}")
    return meanings | _FLAGS


def _stated(column: pd.Series, words: list[str], event_values: object) -> dict[str, float]:
    values = event_values if isinstance(event_values, list | tuple | set | np.ndarray) else [event_values]
    events = {_FLAGS.get(word, word) for word in map(_word, values)}
    if not events <= {_FLAGS.get(word, word) for word in words}:
        raise ValueError(
            f"`event_values` names {preview(values)}, but obs[{column.name!r}] has {preview(column.dropna().unique())}."
        )
    return {word: float(_FLAGS.get(word, word) in events) for word in words}
