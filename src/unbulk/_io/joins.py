"""Join clinical tables to samples by their ids: the samples' names, their files, or their patients."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import pandas as pd

from unbulk._core.inputs import preview
from unbulk._core.log import logger, warn
from unbulk._core.results import safe_names
from unbulk._core.text import as_text
from unbulk._io.clinical import mend_labels, one_row_each, saveable, storable
from unbulk._io.columns import ambiguous, find_column, find_columns
from unbulk._io.samples import match_samples
from unbulk._io.tables import distinct_names, read_table

type Clinical = str | PathLike[str] | pd.DataFrame | pd.Series

_WHAT = "the clinical table"
_INDEX = "obs_names"  # a DataFrame's index of text, which never merely counts rows


class _Match(NamedTuple):
    key: str  # of the samples: "name", "file" or "patient"
    column: str
    rows: np.ndarray  # each sample's first row, or -1
    repeats: bool


def join_clinical(obs: pd.DataFrame, sources: Iterable[Clinical]) -> tuple[pd.DataFrame, list[str]]:
    """Return obs with the tables' columns, and the samples that some table has no row for."""
    lacking = np.zeros(len(obs), bool)
    # A table of patients may need the patients' ids from a table of samples.
    for table in sorted(map(_table, sources), key=lambda table: find_column(table.columns, "sample") is None):
        key, column, rows, repeats = _best_match(obs, table)
        found, sample_column = rows >= 0, find_column(table.columns, "sample")
        ids = table[column].to_numpy()[rows]
        table = table[table[column].isin(ids[found])]  # the other rows may hold notes or a second header
        if separator := table.attrs.get("separator"):
            table = mend_labels(storable(table, separator, keep_text=column))
        table = one_row_each(table, column) if repeats else table
        rows = np.where(found, pd.Index(table[column]).get_indexer(ids), -1)
        if not found.all():
            table = table.astype(dict.fromkeys(table.select_dtypes(bool), "boolean"))
        joined = table.reset_index(drop=True).reindex(rows).set_axis(obs.index)
        if key == "file" and sample_column not in (None, column):  # the GDC's files have random names
            names = distinct_names(list(_ids(joined[sample_column]).where(found, obs.index.to_numpy())))
            obs, joined = obs.set_axis(names), joined.set_axis(names)
        logger.info("Joined %d of %d samples to %s by %r.", found.sum(), len(obs), _WHAT, column)
        if (key == "patient" and column in obs) or (as_text(joined[column]) == obs.index)[found].all():
            del joined[column]
        obs, lacking = _merged(obs, saveable(joined)), lacking | ~found
    if lacking.any():
        warn(f"No clinical row for {preview(obs.index[lacking])}.")
    return obs, list(obs.index[lacking])


def _table(source: Clinical) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame | pd.Series):
        table = pd.DataFrame(source)
        table = table.rename_axis(_INDEX) if table.index.names == [None] and table.index.dtype.kind == "O" else table
        counts_rows = isinstance(table.index, pd.RangeIndex) and table.index.name is None
        table = table.reset_index(drop=counts_rows, allow_duplicates=True)
    else:
        table = read_table(source, as_text=True)
    table = table.set_axis(safe_names(table.columns), axis="columns").dropna(how="all")
    return table[~table.astype(str).duplicated()]


def _ids(column: pd.Series) -> pd.Series:
    """Return ids as text, 4.0 as 4. The GDC repeats a case for each of its pooled samples, as in "a, a"."""
    return as_text(column.astype(object)).fillna("").str.replace(r"^(?:(\S+-\S+), .*|(\d+)\.0)$", r"\1\2", regex=True)


def _keys(obs: pd.DataFrame) -> Iterator[tuple[str, pd.Index]]:
    """Yield each thing that the samples may be known by."""
    yield "name", obs.index
    for name in [*find_columns(obs.columns, "sample"), *obs.columns.intersection(["title"])]:
        yield "name", pd.Index(_ids(obs[name]))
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
    keys = list(_keys(obs))
    for name in table:
        ids = _ids(table[name]).reset_index(drop=True)
        is_numeric = name != _INDEX and not ids.str.contains(r"[^\d.,+-]|^0\d").any()
        if is_numeric and name not in (*samples, *patients):
            counts_rows = list(ids) in ([str(start + i) for i in range(len(ids))] for start in (0, 1))
            is_counter = (counts_rows and id_like - {name}) or (name in counters and (samples or patients))
            names_all = counters and ids.is_unique and obs.index.isin(ids).all()  # then row numbers have a rival
            if is_counter or not (names_all or name in (*id_like, table.columns[0])):
                continue
        distinct, by_key = ids[ids != ""].drop_duplicates(), []
        for key, names in keys:
            if key != "patient" or name in patients or not (is_numeric or name in samples):
                try:
                    places = match_samples(names, _padded_like(distinct, names), what=_WHAT, per_patient=True)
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
        raise ValueError(
            f"No sample is in {_WHAT}. Samples are named like {preview(obs.index[:4])}; its column {preview(shown)} "
            f"has {preview(table[shown][:4].to_numpy().ravel())}. Give it a column `sample` with the samples' names, "
            "or pass a sample sheet too. Row numbers are not taken for names."
        )

    def rank(match: _Match) -> tuple[bool, bool, int, int]:
        return match.column in samples, not match.repeats, len(set(match.rows) - {-1}), int((match.rows >= 0).sum())

    matches = [match for match in matches if 2 * (match.rows >= 0).sum() >= most]
    best = max(matches, key=rank)
    peers = (match for match in matches if rank(match)[:2] == rank(best)[:2])
    rivals = [
        match.column for match in peers if ((match.rows != best.rows) & (match.rows >= 0) & (best.rows >= 0)).any()
    ]
    if rivals and (best.column != table.columns[0] or obs.index.str.isdecimal().all()):
        remedy = "They give a sample different rows. Call the right one `sample`, and rename the others."
        raise ambiguous(_WHAT.capitalize(), "its column of ids", [best.column, *rivals], remedy)
    if best.repeats and (samples or find_column(table.columns, "treatment") is None):
        ids = table[best.column]
        name = ids[ids.duplicated() & ids.isin(ids.iloc[best.rows[best.rows >= 0]])].iloc[0]
        rows = [f"row {row + 1}" for row in np.flatnonzero(ids == name)]
        raise ambiguous(f"A sample id in {_WHAT}", repr(name), rows, "Keep one row for each.")
    return best


def _padded_like(ids: pd.Series, names: pd.Index) -> list[str]:
    """Give back the zeros that a spreadsheet took from 007."""
    digits = names[names.str.fullmatch(r"\d+")].unique()
    padded = dict(zip(digits.str.lstrip("0"), digits, strict=True))
    if not padded or len(padded) < len(digits) or ids.isin(digits[digits.str.startswith("0")]).any():
        return list(ids)
    return [padded.get(name.lstrip("0"), name) if name.isdecimal() else name for name in ids]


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
