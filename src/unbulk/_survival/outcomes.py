"""Read survival times and events as clinical tables code them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.inputs import preview
from unbulk._io.columns import plain_name

if TYPE_CHECKING:
    pass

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
