"""Give a clinical table one row a patient, and types that can be saved."""

import numpy as np
import pandas as pd
import pyarrow as pa

from unbulk._core.inputs import preview
from unbulk._core.log import logger, warn
from unbulk._core.results import safe_names
from unbulk._core.text import as_text, is_text
from unbulk._io.columns import find_column, find_columns
from unbulk._io.numbers import blank_missing, is_number
from unbulk._io.tables import typed_column

_NO_NUMBER = r"(?i)unk(nown)?|missing|none|na|n\.?/?[ad]\.?|\?+|not .*"  # labels elsewhere, but gaps among numbers
_BOOLEANS = {"true": True, "false": False, "wahr": True, "falsch": False}
# Spellings of a date. A column that fits both orders of day and month has no one reading.
_DATES = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d.%m.%y", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y"]
_DATES += ["%d-%m-%Y", "%m-%d-%Y", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"]
_DATE_FORMATS = [f"{date}{time}" for time in ("", " %H:%M:%S", " %H:%M") for date in _DATES]


def one_row_each(table: pd.DataFrame, patient: str) -> pd.DataFrame:
    """Merge each patient's rows, of which the GDC writes one for each treatment, diagnosis or follow-up."""
    if (flag := find_column(table.columns, "is_primary")) is not None:
        is_primary = as_text(table[flag]).str.lower().eq("true")
        table = table[is_primary | ~is_primary.groupby(table[patient]).transform("any")]
    groups = table.groupby(patient, sort=False, observed=True)
    merged, varies = groups.first(), groups.nunique() > 1
    for name in varies.columns[varies.any()]:
        if table[name].dtype.kind not in "iuf":
            listed = groups[name].agg(lambda cells: "; ".join(map(str, cells.dropna())))
            merged[name] = as_text(merged[name].astype(object)).mask(varies[name], listed)
        else:  # the latest follow-up counts, and any other number has no one value
            merged[name] = groups[name].max() if "follow" in name.lower() else merged[name].mask(varies[name])
    logger.info("Merged each patient's rows. They differ in %s.", preview(varies.columns[varies.any()]))
    return merged.reset_index()


def mend_labels(table: pd.DataFrame) -> pd.DataFrame:
    """Merge labels that differ only in case, width or a full stop, and point out a word among numbers."""
    for name in table.columns.difference(find_columns(table.columns, "sample", "patient"), sort=False):
        if not is_text(table[name]):
            continue
        labels = table[name].value_counts().index
        words = [label for label in labels if not is_number(label)]
        if 0 < len(words) < len(labels) / 2:
            warn(f"Column {name!r} stays text, because it holds {preview(words, 3)} among its numbers.")
        plain = (
            labels.str.normalize("NFKC").str.casefold().str.rstrip(".").where(labels.str.len() != 2, labels)
        )  # the genotype Aa is not AA
        if plain.has_duplicates:
            logger.info("Column %r spells labels in several ways: %s.", name, preview(labels[plain.duplicated(False)]))
            table[name] = table[name].map(pd.Series(labels, labels).groupby(plain).transform("first"))
    return table


def saveable(table: pd.DataFrame) -> pd.DataFrame:
    """Convert the columns that h5ad cannot hold."""
    return pd.DataFrame({name: _saveable(column) for name, column in table.items()}, index=table.index)


def storable(table: pd.DataFrame, separator: str, keep_text: str | None = None) -> pd.DataFrame:
    """Type a table of text as numbers, booleans and ISO dates, under column names that can be saved."""
    columns = {}
    for name, (label, column) in zip(safe_names(table.columns), table.items(), strict=True):
        if (is_text(column) or column.isna().all()) and label != keep_text:
            column = _typed(column, separator).set_axis(table.index)
        columns[name] = column
    return pd.DataFrame(columns, index=table.index)


def _typed(column: pd.Series, separator: str) -> pd.Series:
    cells = blank_missing(pa.array(column.to_numpy(object), pa.string(), from_pandas=True))
    typed = typed_column(cells, separator, f"Column {column.name!r}")
    known = typed.dropna()
    if is_text(known) and len(known):
        numbers = known[~known.str.fullmatch(_NO_NUMBER)]
        if len(numbers) < len(known) and numbers.nunique() > 2 and all(map(is_number, numbers.unique())):
            return _typed(numbers.reindex(typed.index), separator)
    else:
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


def _saveable(column: pd.Series) -> pd.Series:
    """Convert what h5ad cannot hold: dates become ISO text, durations days, and mixed objects text."""
    if column.dtype == object:
        column = column.convert_dtypes()
    if column.dtype.kind == "m":
        return column / pd.Timedelta(days=1)
    if column.dtype.kind == "f":
        return column.astype(float)
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.dtype.kind in "OM":
        return column.cat.rename_categories(as_text(column.cat.categories))
    if column.dtype.kind in "MO" and column.dtype != "category":
        return (
            as_text(column.astype(object) if column.dtype.kind == "O" else column)
            if column.notna().any()
            else pd.Series(np.nan, index=column.index)
        )
    return column
