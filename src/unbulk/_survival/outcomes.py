"""Read survival times and events as clinical tables code them."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from unbulk._core.inputs import preview
from unbulk._core.log import warn
from unbulk._io.columns import find_columns, plain_name

_UNKNOWN = {
    *("", "na", "nan", "nd", "none", "null", "missing", "unknown", "notavailable", "notreported", "notapplicable"),
    *("notevaluated", "notallowedtocollect", "discrepancy"),
}
_EVENT_WORDS = {
    *("dead", "deceased", "died", "death", "dod", "deadofdisease", "diedofdisease", "event", "progressed"),
    *("progression", "recurred", "recurrence", "relapse", "relapsed", "recurredprogressed", "deadwithtumor"),
}
_CENSORED_WORDS = {
    *("alive", "living", "censored", "censor", "noevent", "diseasefree", "progressionfree", "noprogression"),
    *("norecurrence", "norelapse", "ned", "losttofollowup", "aliveordeadtumorfree", "notrecurred"),
}
_FLAGS = dict.fromkeys(("1", "true", "t", "yes", "y"), 1.0) | dict.fromkeys(("0", "false", "f", "no", "n"), 0.0)
_REVERSED_NAME = re.compile(r"cens|cnsr|alive|living|survived|survivor|free$|^survival$")
_MOST_NEGATIVE = 0.05  # of the times: registries hold a few such slips, and more mean another kind of column
_LOPSIDED = 0.5  # the gap between the censored and the others, in the share without a time, that is no accident


def read_times(column: pd.Series) -> np.ndarray:
    """Return follow-up times as numbers, NaN where unknown. Durations become days."""
    if pd.api.types.is_datetime64_any_dtype(column):
        raise ValueError(f"obs[{column.name!r}] holds dates. Subtract each patient's start date to get a duration.")
    if pd.api.types.is_timedelta64_dtype(column):
        column = column / pd.Timedelta(days=1)
    times = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(float, na_value=np.nan)
    if words := [value for value in column[np.isnan(times)].dropna().unique() if plain_name(value) not in _UNKNOWN]:
        raise ValueError(f"obs[{column.name!r}] must hold times as plain numbers, but has {preview(words, 5)}.")
    negative, known = times < 0, times[~np.isnan(times)]
    impossible = column.index[negative | np.isinf(times)]
    if np.isinf(times).any() or negative.sum() > max(_MOST_NEGATIVE * len(known), 1):
        raise ValueError(
            f"obs[{column.name!r}] has negative or infinite times, in {preview(impossible, 5)}. "
            "Correct them, or set them to NaN to leave those samples out."
        )
    if len(known) > 10 and set(known) == {0, 1}:
        raise ValueError(f"obs[{column.name!r}] holds only 0 and 1, so it is no time. Pass the times first.")
    if negative.any():
        warn(f"The negative times in obs[{column.name!r}] are taken as unknown: {preview(impossible, 5)}.")
    return np.where(negative, np.nan, times)


def join_times(obs: pd.DataFrame, names: list[str], event: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Return each sample's time, and the columns that it came from: the events' first, then the last follow-up's.

    Registries keep the two apart. Where one such column is named, the other is looked for.
    """
    if len(names) == 1:
        names = _with_partners(obs, names[0], event)
    first, *others = (read_times(obs[name]) for name in names)
    times = first
    if others:
        times = np.where(event == 1, first, np.fmax.reduce(others))
        if find_columns(names[:1], "death_time"):  # a patient who died later without the event was followed until then
            times = np.where(event == 0, np.fmax(times, first), times)
    lacking = {"censored": ~(times[event == 0] > 0), "with an event": ~(times[event == 1] > 0)}
    if all(len(marks) for marks in lacking.values()):
        worst = max(lacking, key=lambda side: lacking[side].mean())
        if np.ptp([marks.mean() for marks in lacking.values()]) > _LOPSIDED:
            raise ValueError(
                f"{lacking[worst].sum()} of the {len(lacking[worst])} patients {worst} have no time in "
                f"{preview(names)}, and leaving them out would bias every test. Pass `time_key` as two columns in one "
                "unit: the time of the event, then that of the last follow-up."
            )
    return times, names


def _with_partners(obs: pd.DataFrame, name: str, event: np.ndarray) -> list[str]:
    deaths, visits = (
        [other for other in find_columns(obs, role) if _time_unit(other) == _time_unit(name)]
        for role in ("death_time", "follow_up_time")
    )
    if name not in (*deaths, *visits) or not deaths or not visits or (name in visits and not _time_unit(name)):
        return [name]
    death = name if name in deaths else deaths[0]
    has_died = pd.to_numeric(obs[death].astype(object), errors="coerce").to_numpy(float, na_value=np.nan) > 0
    # The times of death may be complete already, or the events may be of something else.
    is_apart = (
        has_died[event == 1].sum() > (event == 1).sum() / 2 and has_died[event == 0].sum() <= (event == 0).sum() / 2
    )
    return [death, *visits] if is_apart else [name]


def _time_unit(name: str) -> list[str]:
    return re.findall("day|month|year", str(name).lower())[:1]


def read_events(column: pd.Series, event_values: object = None) -> np.ndarray:
    """Return 1 for an event, 0 for censoring and NaN where unknown, from numbers, booleans or words."""
    codes, labels = pd.factorize(column)
    words = [_word(label, coded=event_values is None) for label in labels]
    known = [word for word in words if word not in _UNKNOWN]
    meanings = _usual_meanings(column.name, known) if event_values is None else _stated(column, known, event_values)
    if not any(meanings[word] == 0 for word in known):  # then "None" is no gap, but the word for no event
        meanings["none"] = 0.0
    return np.array([*(meanings.get(word, np.nan) for word in words), np.nan])[codes]


def _word(label: object, *, coded: bool = False) -> str:
    """Spell 1, 1.0 and "1" alike, and take cBioPortal's "1:DECEASED" by its word, or if `coded` and new, its code."""
    text = str(label).strip()
    if re.fullmatch(r"-?\d+(\.\d*)?", text):
        return f"{float(text):g}"
    code, word = re.match(r"\d(?=\s*:)|", text)[0], plain_name(re.sub(r"^\d\s*:", "", text))  # type: ignore[index]
    return code if coded and code and word not in _EVENT_WORDS | _CENSORED_WORDS | _UNKNOWN else word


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
