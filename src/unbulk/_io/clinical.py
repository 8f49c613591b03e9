"""Join clinical tables to samples by their names, files or patients, in types that can be saved."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import pandas as pd

from unbulk._core.inputs import preview
from unbulk._core.log import logger, warn
from unbulk._core.results import safe_names
from unbulk._core.text import as_labels, as_text, is_text
from unbulk._io.columns import ambiguous, find_column, find_columns, holds
from unbulk._io.layout import split_rows
from unbulk._io.numbers import MISSING, is_number
from unbulk._io.samples import match_samples
from unbulk._io.tables import TextTable, distinct_names, existing_file, read_table, typed_column

type Clinical = str | PathLike[str] | pd.DataFrame | pd.Series

_WHAT = "the clinical table"
_INDEX = "obs_names"  # a DataFrame's index of text, which never merely counts rows
_NO_NUMBER = r"(?i)unk(nown)?|missing|none|na|n\.?/?[ad]\.?|\?+|not .*"  # labels elsewhere, but gaps among numbers
_THINNED = 3  # rows keep their numbers when a table is filtered, so these may run to several times its length
_BOOLEANS = {"true": True, "false": False, "wahr": True, "falsch": False}
# Spellings of a date. A column that fits both orders of day and month has no one reading.
_DATES = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d.%m.%y", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y"]
_DATES += ["%d-%m-%Y", "%m-%d-%Y", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"]
_DATE_FORMATS = [f"{date}{time}" for time in ("", " %H:%M:%S", " %H:%M") for date in _DATES]


class _Match(NamedTuple):
    key: str  # of the samples: "name", "file" or "patient"
    column: str
    rows: np.ndarray  # each sample's first row, or -1
    repeats: bool


def join_clinical(obs: pd.DataFrame, sources: Iterable[Clinical]) -> tuple[pd.DataFrame, list[str]]:
    """Return obs with the tables' columns, and the samples whose row some table lacks and no other makes up for."""
    absences, lacking = [], np.zeros(len(obs), bool)
    # A table of patients may need the patients' ids from a table of samples.
    for table in sorted(map(_table, sources), key=lambda table: find_column(table.columns, "sample") is None):
        key, column, rows, repeats = _best_match(obs, table)
        found, sample_column = rows >= 0, find_column(table.columns, "sample")
        ids = table[column].to_numpy()[rows]
        table = table[table[column].isin(ids[found])]  # the other rows may hold notes or a second header
        if separator := table.attrs.get("separator"):
            table = _mend_labels(storable(table, separator, keep_text=column))
        table = _one_row_each(table, column) if repeats else table
        rows = np.where(found, pd.Index(table[column]).get_indexer(ids), -1)
        table = table if found.all() else table.astype(dict.fromkeys(table.select_dtypes(bool), "boolean"))
        joined = table.reset_index(drop=True).reindex(rows).set_axis(obs.index)
        if key == "file" and sample_column not in (None, column):  # the GDC's files have random names
            names = distinct_names(list(_ids(joined[sample_column]).where(found, obs.index.to_numpy())))
            obs, joined = obs.set_axis(names), joined.set_axis(names)
        logger.info("Joined %d of %d samples to %s by %r.", found.sum(), len(obs), _WHAT, column)
        for name in joined.columns.intersection([column, _INDEX, "column_1"]):  # obs has these ids already
            if (key == "patient" and name == column in obs) or (as_text(joined[name]) == obs.index)[found].all():
                del joined[name]
        obs = _merged(obs, saveable(joined))
        absences.append((~found, joined.columns))
    for is_absent, columns in absences:  # each cohort may have a table of its own
        lacking |= is_absent & ~(obs[columns].notna().mean(axis=1) > 0.5).to_numpy()
    if lacking.any():
        warn(f"No clinical row for {preview(obs.index[lacking], 3)}.")
    return obs, list(obs.index[lacking])


def _table(source: Clinical) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame | pd.Series):
        table = pd.DataFrame(source)
        table = table.rename_axis(_INDEX) if table.index.names == [None] and table.index.dtype.kind == "O" else table
        counts_rows = isinstance(table.index, pd.RangeIndex) and table.index.name is None
        table = table.reset_index(drop=counts_rows, allow_duplicates=True)
    elif "series_matrix" in str(source):
        layout = TextTable(existing_file(source)).layout
        facts = geo_facts(layout.preamble, layout.separator, len(layout.header) - 1)
        table = storable(pd.DataFrame({"geo_accession": layout.header[1:], **facts}), layout.separator)
    else:
        table = read_table(source, as_text=True)
    table = table.set_axis(safe_names(table.columns), axis="columns").dropna(how="all")
    return table[~table.astype(str).duplicated()]


def geo_facts(preamble: list[str], separator: str, n_samples: int) -> dict[str, list[str | None]]:
    """Read the samples' titles and their "name: value" characteristics, which need not line up."""
    facts: dict[str, list[str | None]] = {}
    for label, *cells in split_rows((line for line in preamble if line.startswith("!Sample_")), separator):
        for position, cell in enumerate(cells[:n_samples]):
            text = cell if label == "!Sample_characteristics_ch1" else f"{label.removeprefix('!Sample_')}:{cell}"
            name, colon, value = text.partition(":")
            if colon and label in ("!Sample_title", "!Sample_source_name_ch1", "!Sample_characteristics_ch1"):
                facts.setdefault(name.strip(), [None] * n_samples)[position] = value.strip()
    return facts


def _ids(column: pd.Series) -> pd.Series:
    """Return ids as text, 4.0 as 4. The GDC repeats a case for each of its pooled samples, as in "a, a"."""
    return as_text(column.astype(object)).fillna("").str.replace(r"^(?:(\S+-\S+), .*|(\d+)\.0)$", r"\1\2", regex=True)


def _keys(obs: pd.DataFrame) -> Iterator[tuple[str, pd.Index]]:
    """Yield each thing that the samples may be known by."""
    columns = [*find_columns(obs.columns, "sample"), *obs.columns.intersection(["title"])]
    yield from (("name", pd.Index(_ids(names))) for names in (obs.index.to_series(), *map(obs.get, columns)))
    if "file" in obs:
        paths = [PurePath(str(path)) for path in obs["file"]]
        for names in (pd.Index([path.name for path in paths]), pd.Index([path.parent.name for path in paths])):
            yield from [("file", names)] * names.is_unique
    for name in find_columns(obs.columns, "patient"):
        yield "patient", pd.Index(_ids(obs[name]))


def _matches(obs: pd.DataFrame, table: pd.DataFrame, errors: list[ValueError]) -> Iterator[_Match]:
    """Try each column that could hold ids. Numbers that count rows or measure something match by chance."""
    samples, patients, counters = (find_columns(table.columns, role) for role in ("sample", "patient", "row_number"))
    id_like = {*samples, *patients, *find_columns(table.columns, "corner")} - {*counters}
    varied = table.columns[(table.nunique() > 1) | table.columns.isin(id_like) | (len(table) == 1)]
    keys, columns = list(_keys(obs)), {name: _ids(table[name]).reset_index(drop=True) for name in varied}
    in_order = [[str(start + i) for i in range(len(table))] for start in (0, 1)]
    counting = [name for name, ids in columns.items() if ids.tolist() in in_order]
    for name, ids in columns.items():
        is_numeric = name != _INDEX and not ids.str.contains(r"[^\d.,+-]|^0\d").any()
        if is_numeric and name not in (*samples, *patients):
            is_counter = (name in counting and id_like - {name}) or (name in counters and (samples or patients))
            is_rival = (counters or table.columns[0] in counting) and ids.is_unique and obs.index.isin(ids).mean() > 0.5
            if is_counter or not (is_rival or name in (*id_like, table.columns[0])):
                continue
        distinct, by_key = ids[ids != ""].drop_duplicates(), []
        for key, names in keys:
            if key != "patient" or name in patients or not (is_numeric or name in samples):
                try:
                    places = match_samples(names, distinct, what=_WHAT, per_patient=True)
                except ValueError as error:
                    errors.append(error)
                    continue
                rows = np.append(distinct.index, -1)[places]
                if (rows >= 0).any():
                    by_key.append(_Match(key, name, rows, ids.duplicated(keep=False)[rows[rows >= 0]].any()))
        # Patient 3 is not sample 3, where the samples' patients are known.
        yield from [match for match in by_key if match.key == "patient" and name in patients] or by_key


def _best_match(obs: pd.DataFrame, table: pd.DataFrame) -> _Match:
    """Prefer a column that is named for samples, then one that gives the most samples a row of their own."""
    errors: list[ValueError] = []
    matches, samples = list(_matches(obs, table, errors)), find_columns(table.columns, "sample")
    most = max(((match.rows >= 0).sum() for match in matches), default=0)
    if errors and most <= len(obs) / 2:
        raise errors[0]
    if not matches:
        shown = [*find_columns(table.columns, "sample", "patient"), *table.columns][:1]
        theirs = f"its column {preview(shown)} has {preview(table[shown][:4].to_numpy().ravel())}"
        remedy = "Give it a column `sample` with their names, or pass a sample sheet too. Row numbers are not taken."
        raise ValueError(f"No sample is in {_WHAT}. Samples are like {preview(obs.index[:4])}; {theirs}. {remedy}")

    def rank(match: _Match) -> tuple[bool, bool, int, int]:
        return not match.repeats, match.column in samples, len(set(match.rows) - {-1}), int((match.rows >= 0).sum())

    def disagrees(match: _Match) -> bool:
        ids, both = _ids(table[match.column]).to_numpy(), (match.rows >= 0) & (best.rows >= 0)
        return bool((ids[match.rows] != ids[best.rows])[both].any())

    matches = [match for match in matches if 2 * (match.rows >= 0).sum() >= most]
    best = max(matches, key=rank)
    if len(headed := obs.index[best.rows < 0].intersection(table.columns)):
        raise ValueError(f"The header of {_WHAT} holds {preview(headed, 3)}. Give it a header, and each sample a row.")
    rivals = [m.column for m in matches if (m.column in samples or rank(m)[:2] == rank(best)[:2]) and disagrees(m)]
    is_index = best.column == table.columns[0] and holds(best.column, "corner", "row_number", "patient", "tumour")
    if rivals and (not is_index or obs.index.str.isdecimal().all() or {*rivals} & {*samples}):
        remedy = "They give a sample different rows. Call the right one `sample`, and rename the others."
        raise ambiguous(_WHAT.capitalize(), "its column of ids", [best.column, *rivals], remedy)
    numbers = pd.to_numeric(table[best.column].mask(_ids(table[best.column]).str.match(r"0\d")), errors="coerce")
    if holds(best.column, "row_number") and numbers.median(skipna=False) <= _THINNED * len(table):
        remedy = "If they are names, call the column `sample`; if not, add one."
        raise ambiguous(_WHAT.capitalize(), f"its column {best.column!r}", ["row numbers", "samples' names"], remedy)
    # A patient may have a row for each treatment, and a sample one for each sequencing run.
    is_patient = holds(best.column, "patient")
    if best.repeats and ((is_patient and samples) or not find_columns(table.columns, ("run", "treatment")[is_patient])):
        ids = table[best.column]
        name = ids[ids.duplicated() & ids.isin(ids.iloc[best.rows[best.rows >= 0]])].iloc[0]
        rows = [f"row {row + 1}" for row in np.flatnonzero(ids == name)]
        raise ambiguous(f"A sample id in {_WHAT}", repr(name), rows, "Keep one row for each.")
    return best


def _merged(obs: pd.DataFrame, joined: pd.DataFrame) -> pd.DataFrame:
    """Add columns. Where both have a column, the table's values win, and its gaps erase nothing."""
    obs = pd.concat([obs, joined.drop(columns=obs.columns, errors="ignore")], axis="columns")
    for name in joined.columns[[not obs[name].equals(joined[name]) for name in joined]]:
        old, new = obs[name].astype(object), joined[name].astype(object)
        both = old.notna() & new.notna()
        if (old[both] != new[both]).any():
            warn(f"The clinical table replaces values of the column {name!r}.")
        obs[name] = saveable(new.where(new.notna(), old).infer_objects().to_frame()).iloc[:, 0]
    return obs


def _one_row_each(table: pd.DataFrame, patient: str) -> pd.DataFrame:
    """Merge the rows of one id, of which the GDC writes one for each treatment, diagnosis or follow-up."""
    if (flag := find_column(table.columns, "is_primary")) is not None:
        is_primary = as_text(table[flag]).str.lower().eq("true")
        table = table[is_primary | ~is_primary.groupby(table[patient]).transform("any")]
    groups = table.groupby(patient, sort=False, observed=True)
    merged, varies = groups.first(), groups.nunique() > 1
    for name in varies.columns[varies.any()]:
        if table[name].dtype.kind not in "iuf":
            listed = (as_text(table[name].astype(object)).fillna("NA") + "; ").groupby(table[patient]).sum().str[:-2]
            merged[name] = as_text(merged[name].astype(object)).mask(varies[name], listed)
        else:  # the latest follow-up counts, and any other number has no one value
            merged[name] = groups[name].max() if "follow" in name.lower() else merged[name].mask(varies[name])
    logger.info("Merged the rows of each id. They differ in %s.", preview(varies.columns[varies.any()]))
    return merged.reset_index()


def _mend_labels(table: pd.DataFrame) -> pd.DataFrame:
    """Merge labels that differ only in case, width or a full stop, and point out a word among numbers."""
    for name in [name for name in table if is_text(table[name]) and not holds(name, "sample", "patient")]:
        labels = table[name].value_counts().index
        words = [label for label in labels if not is_number(label)]
        if 0 < len(words) < len(labels) / 2:
            warn(f"Column {name!r} stays text, because it holds {preview(words, 3)} among its numbers.")
        # The genotype Aa is not AA.
        plain = labels.str.normalize("NFKC").str.casefold().str.rstrip(".").where(labels.str.len() != 2, labels)
        if plain.has_duplicates:
            logger.info("Column %r spells labels in several ways: %s.", name, preview(labels[plain.duplicated(False)]))
            table[name] = table[name].map(pd.Series(labels, labels).groupby(plain).transform("first"))
    return table


def saveable(table: pd.DataFrame) -> pd.DataFrame:
    """Convert the columns that h5ad cannot hold."""
    return pd.DataFrame({name: _saveable(column) for name, column in table.items()}, index=table.index)


def storable(table: pd.DataFrame, separator: str, keep_text: str | None = None) -> pd.DataFrame:
    """Type a table of text as numbers, booleans and ISO dates, under column names that can be saved."""
    texts = [name for name, column in table.items() if (is_text(column) or column.isna().all()) and name != keep_text]
    typed = dict(table.items()) | {name: _typed(table[name], separator) for name in texts}
    return pd.DataFrame(dict(zip(safe_names(typed), typed.values(), strict=True)), index=table.index)


def _typed(column: pd.Series, separator: str) -> pd.Series:
    text = as_labels(column)
    typed = typed_column(text.mask(text.isin(MISSING)), separator, f"Column {column.name!r}")
    known = typed.dropna()
    if not (is_text(known) and len(known)):
        is_serial = "date" in str(column.name).lower() and len(known) and known.between(10_000, 60_000).all()
        return _saveable(pd.to_datetime(typed, unit="D", origin="1899-12-30")) if is_serial else typed
    numbers = known[~known.str.fullmatch(_NO_NUMBER)]
    if len(numbers) < len(known) and numbers.nunique() > 2 and all(map(is_number, numbers.unique())):
        return _typed(typed.where(typed.isin(numbers)), separator)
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
    if column.dtype.kind in "mf":
        return column.astype(float) if column.dtype.kind == "f" else column / pd.Timedelta(days=1)
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.dtype.kind in "OM":
        return column.cat.rename_categories(as_text(column.cat.categories))
    if column.dtype.kind in "MO" and column.dtype != "category":
        text = as_text(column.astype(object) if column.dtype.kind == "O" else column)
        return text if column.notna().any() else pd.Series(np.nan, index=column.index)
    return column
