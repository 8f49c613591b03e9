"""Join a clinical table to samples by name, in types that can be saved."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa

from unbulk._core.inputs import preview
from unbulk._core.log import logger, warn
from unbulk._core.results import safe_names
from unbulk._io.bulk import alignment_name
from unbulk._io.numbers import blank_missing, is_number
from unbulk._io.samples import match_samples
from unbulk._io.tables import read_table, typed_column

if TYPE_CHECKING:
    from os import PathLike

_WHAT = "the clinical table"
_ID_NAME = re.compile(r"id$|_id|^id|sample|patient|barcode|name|^index$|^column_1$", re.IGNORECASE)
_BOOLEANS = {"true": True, "false": False, "wahr": True, "falsch": False}
# Spellings of a date. A column that fits both orders of day and month has no one reading.
_DATE_FORMATS = [
    f"{date}{time}"
    for time in ("", " %H:%M:%S", " %H:%M")
    for date in (
        *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d.%m.%y", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y"),
        *("%d-%m-%Y", "%m-%d-%Y", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
    )
]


def join_clinical(
    names: pd.Index, source: str | PathLike[str] | pd.DataFrame | pd.Series
) -> tuple[pd.DataFrame, list[str]]:
    """Return the table's rows in the order of `names`, and the samples that have none."""
    source = source.to_frame() if isinstance(source, pd.Series) else source
    if isinstance(source, pd.DataFrame):
        counts_rows = isinstance(source.index, pd.RangeIndex) and source.index.name is None
        table = source.reset_index(drop=counts_rows, allow_duplicates=True)
    else:
        table = read_table(source, as_text=True)
    separator = table.attrs.get("separator", ",")
    table = table.set_axis(safe_names(table.columns), axis="columns").dropna(how="all")
    table = table[~table.astype("str").duplicated()]
    id_column, positions = _best_match(names, table)
    if not isinstance(source, pd.DataFrame):
        table = storable(table, separator, keep_text=id_column)
        for name, column in table.drop(columns=id_column).select_dtypes("str").items():
            _warn_of_strays(column.dropna(), str(name))
    joined = table.reset_index(drop=True).pipe(_nullable, positions).reindex(positions).set_axis(names)
    if (joined[id_column].astype("str") == names)[positions >= 0].all():
        del joined[id_column]
    unmatched, n_unused = names[positions < 0], len(table) - len(set(positions) - {-1})
    logger.info(
        "Joined %d of %d samples to %s by %r; %d of its rows are unused.",
        *(len(names) - len(unmatched), len(names), _WHAT, id_column, n_unused),
    )
    if len(unmatched):
        warn(f"No clinical row for {preview(unmatched)}.")
    return saveable(joined), list(unmatched)


def saveable(table: pd.DataFrame) -> pd.DataFrame:
    """Convert the columns that h5ad cannot hold."""
    return pd.DataFrame({name: _saveable(column) for name, column in table.items()}, index=table.index)


def storable(table: pd.DataFrame, separator: str, keep_text: str | None = None) -> pd.DataFrame:
    """Type a table of text as numbers, booleans and ISO dates, under column names that can be saved."""
    columns = {}
    for name, (label, column) in zip(safe_names(table.columns), table.items(), strict=True):
        if column.dtype == "str" and label != keep_text:
            column = _typed(column, separator).set_axis(table.index)
        columns[name] = column
    return pd.DataFrame(columns, index=table.index)


def _best_match(names: pd.Index, table: pd.DataFrame) -> tuple[str, np.ndarray]:
    """Find the column of ids: the one that names the most samples, each with a row of its own if possible."""
    results, errors = [], []
    for place, (name, column) in enumerate(table.items()):
        ids = column.convert_dtypes().astype("str")
        # A column of measurements could match samples called 1, 2, 3 by chance.
        if place and not _ID_NAME.search(str(name)) and not ids.str.contains("[A-Za-z]").any():
            continue
        ids = ids.fillna("").map(alignment_name)
        try:
            positions = match_samples(names, _padded_like(ids, names), what=_WHAT, per_patient=True)
        except ValueError as error:
            errors.append(error)
            continue
        results.append(((positions >= 0).sum(), len(set(positions)), -place, str(name), positions))
    best = max(results, key=lambda result: result[:3], default=None)
    if errors and (best is None or best[0] <= len(names) / 2):
        raise errors[0]
    if best is None or not best[0]:
        first = preview(table.iloc[:4, 0]) if table.shape[1] else "none"
        raise ValueError(
            f"No sample is in {_WHAT}. Samples are named like {preview(names[:4])}; its first column has {first}. "
            "Give it a column with the samples' names."
        )
    return best[3:]


def _padded_like(ids: pd.Series, names: pd.Index) -> list[str]:
    """Give back the zeros that a spreadsheet took from 007."""
    digits = names[names.str.fullmatch(r"\d+")]
    padded = dict(zip(digits.str.lstrip("0"), digits, strict=True))
    if len(padded) < len(digits) or ids.isin(digits[digits.str.startswith("0")]).any():
        return list(ids)
    return [padded.get(name.lstrip("0"), name) if name.isdecimal() else name for name in ids]


def _typed(column: pd.Series, separator: str) -> pd.Series:
    cells = blank_missing(pa.array(column.to_numpy(object), pa.string(), from_pandas=True))
    typed = typed_column(cells, separator, f"Column {column.name!r}")
    known = typed.dropna()
    if typed.dtype != "str":
        is_serial = "date" in str(column.name).lower() and len(known) and known.between(10_000, 60_000).all()
        return _saveable(pd.to_datetime(typed, unit="D", origin="1899-12-30")) if is_serial else typed
    if known.str.lower().isin(list(_BOOLEANS)).all():
        return typed.str.lower().map(_BOOLEANS).astype("boolean" if typed.hasnans else bool)
    if not known.str.match(r"\d{1,4}[-./ ]\w+[-./ ]\d{2}|[A-Za-z]+ \d+, \d{4}").all():
        return typed
    readings = [pd.to_datetime(typed, format=spelling, errors="coerce") for spelling in _DATE_FORMATS]
    readings = [dates for dates in readings if dates.count() == len(known)]
    if any(not dates.equals(readings[0]) for dates in readings):
        warn(f"Dates of {column.name!r} stay as typed: {known.iloc[0]!r} could have the day or the month first.")
        return typed
    return _saveable(readings[0]) if readings else typed


def _warn_of_strays(cells: pd.Series, name: str) -> None:
    """Point out a word among numbers, and labels that differ by a slip. Both are left as typed."""
    labels = cells.drop_duplicates()
    words = [label for label in labels if not is_number(label)]
    slips = labels[labels.str.normalize("NFKC").str.casefold().str.rstrip(".").duplicated(keep=False)]
    if 0 < len(words) < len(labels) / 2:
        warn(f"Column {name!r} stays text, because it holds {preview(words, 3)} among its numbers.")
    elif len(slips):
        warn(f"Column {name!r} has labels that may be meant as one: {preview(slips, 4)}.")


def _nullable(table: pd.DataFrame, positions: np.ndarray) -> pd.DataFrame:
    """Let booleans stay booleans when a sample has no row."""
    return table.astype(dict.fromkeys(table.select_dtypes(bool), "boolean")) if (positions < 0).any() else table


def _saveable(column: pd.Series) -> pd.Series:
    """Convert what h5ad cannot hold: dates become ISO text, durations days, and mixed objects text."""
    if column.dtype == object:
        column = column.convert_dtypes()
    if column.dtype.kind == "m":
        return column / pd.Timedelta(days=1)
    if column.dtype.kind == "f":
        return column.astype(float)
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.dtype.kind in "OM":
        return column.cat.rename_categories(column.cat.categories.astype("str"))
    if column.dtype.kind in "MO" and column.dtype != "category":
        return column.astype("str") if column.notna().any() else pd.Series(np.nan, index=column.index)
    return column
