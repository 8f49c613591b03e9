"""Read a delimited, Excel or Parquet table. Libraries parse it, a piece of the file at a time."""

import csv
from collections.abc import Callable, Iterator, Sequence
from io import StringIO
from itertools import chain, count
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv
from pyarrow import parquet

from unbulk._io.layout import IsData, find_layout, split_rows
from unbulk._io.numbers import MISSING, blank_missing, is_number, parse_numbers
from unbulk._io.text import file_type, pieces, require_within_limits, unpacked

type Parsed = tuple[pa.Table, list[np.ndarray]]  # labels, and blocks of rows of numbers

PARQUET = (".parquet", ".pq")
_NARROW, _WIDE = 20, 5000  # columns
_GEO_BEGIN, _GEO_END = "!series_matrix_table_begin", "!series_matrix_table_end"


class TextTable:
    """An open table, whose layout is known and whose rows can be read once."""

    def __init__(self, path: Path, is_data: IsData | None = None) -> None:
        self.path = path
        self._pieces = pieces(path)
        text, self._share = next(self._pieces, ("", 1.0))
        if text.count("\n") < 200 and (more := next(self._pieces, None)):  # wide rows, or GEO's long preamble
            text, self._share = text + more[0], more[1]
        self.layout = find_layout(path, text, is_data)
        self._first = text[self.layout.start :]
        self.n_lines_expected, self._has_quotes = 0.0, False
        # numpy is twice as quick as pyarrow on long rows of whole numbers, and eight times on wide tables.
        width = len(self.layout.header)
        self._row_types: list[type] = [np.int32] * (width >= _NARROW) + [np.float64] * (width >= _WIDE)

    def texts(self, skip_rows: int = 0) -> Iterator[tuple[str, int]]:
        """Yield the rows under the header in pieces, each with the number of lines before it."""
        n_lines, text = len(self.layout.preamble) + skip_rows, ""
        remaining = chain([(self._first.split("\n", skip_rows)[-1], self._share)], self._pieces)
        self._first = ""
        for text, share in remaining:
            n_before, n_lines = n_lines, n_lines + text.count("\n")
            self.n_lines_expected, self._has_quotes = n_lines / share, '"' in text
            require_within_limits(self.path, self.n_lines_expected, len(self.layout.header), n_read=n_before)
            yield text, n_before
        if any(line.startswith(_GEO_BEGIN) for line in self.layout.preamble) and _GEO_END not in text[-100_000:]:
            raise ValueError(f"{self.path} is truncated: it ends at line {n_lines:,}, without {_GEO_END}.")

    def cells(self, text: str, n_before: int, columns: Sequence[int]) -> pa.Table:
        """Parse some columns of a piece as text."""
        return self.checked(self._parse(text, columns, ()) or self._parse_with_care(text, columns, n_before))

    def checked(self, cells: pa.Table) -> pa.Table:
        """Refuse a cell that holds whole rows, which two stray quotation marks have swallowed."""
        for column in cells.columns if self._has_quotes else ():
            for cell in column.filter(pc.match_substring(column, "\n")).to_pylist():
                if cell.count(self.layout.separator) >= max(2, len(self.layout.header) - 1):
                    raise ValueError(f"{self.path} has a stray quotation mark before {cell[:40]!r}. Remove it.")
        return cells

    def plain_numbers(self, text: str, labels: list[int], numeric: list[int]) -> Parsed | None:
        """Parse a clean piece into its labels and its numbers; None if anything in it needs a closer look."""
        if not (labels and numeric and text) or text.isspace() or self.layout.separator == " ":
            return None
        for dtype in self._row_types:
            if parsed := self._parse_by_rows(text, labels, numeric, dtype):
                return parsed
        if not (table := self._parse(text, labels, numeric)):
            return None
        batches = table.select(range(len(labels), table.num_columns)).to_batches()
        tensors = [batch.to_tensor(null_to_nan=True).to_numpy() for batch in batches if len(batch)]
        return table.select(range(len(labels))), tensors

    def _parse_by_rows(self, text: str, labels: list[int], numeric: list[int], dtype: type) -> Parsed | None:
        before, after = numeric[0], len(self.layout.header) - numeric[-1] - 1
        if before + after < len(labels) or (dtype is np.float64 and self.layout.separator == ";"):
            return None
        fields = [("before", object, (before,)), ("numbers", dtype, (len(numeric),)), ("after", object, (after,))]
        try:
            rows = np.loadtxt(text.split("\n"), fields, None, self.layout.separator, quotechar='"', ndmin=1)
        except ValueError:
            return None
        texts = [pa.array(column, pa.string()) for column in (*rows["before"].T, *rows["after"].T)]
        return pa.table(texts, list(map(str, labels))), [rows["numbers"]]

    def _parse(self, text: str, as_text: Sequence[int], as_floats: Sequence[int]) -> pa.Table | None:
        if (layout := self.layout).separator == " ":
            return None
        names = list(map(str, range(len(layout.header))))
        types = {names[i]: pa.string() for i in as_text} | {names[i]: pa.float64() for i in as_floats}
        read = arrow_csv.ReadOptions(column_names=names, block_size=max(1 << 22, 2000 * len(names)))
        parse = arrow_csv.ParseOptions(delimiter=layout.separator, newlines_in_values='"' in text)
        convert = arrow_csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=MISSING)
        convert.decimal_point = "," if layout.separator == ";" else "."
        try:
            return arrow_csv.read_csv(pa.py_buffer(text.encode()), read, parse, convert)
        except pa.ArrowInvalid:
            return None

    def _parse_with_care(self, text: str, columns: Sequence[int], n_before: int) -> pa.Table:
        """Pass over empty rows and comments, and name the line of any other row that does not fit."""
        width, rows = len(self.layout.header), []
        reader = split_rows(StringIO(text), self.layout.separator)
        line = n_before + 1
        try:
            for cells in reader:
                if len(cells) >= width and not any(cells[width:]):
                    rows.append(cells)
                elif any(map(str.strip, cells)) and not cells[0].startswith(("#", "!")):
                    cause = f"The row that starts with {cells[0][:40]!r} is ragged, or the file is truncated."
                    where = f"{self.path}, line {line}"
                    raise ValueError(f"{where}: {len(cells)} cells where the header has {width}. {cause}")
                line = n_before + reader.line_num + 1  # type: ignore[attr-defined]
        except csv.Error as error:
            raise ValueError(f"{self.path}, line {line}: a quotation mark is never closed ({error}).") from error
        by_column = list(zip(*rows, strict=False)) or [()] * width
        return pa.table({str(i): pa.array(by_column[i], pa.string()) for i in columns})


def existing_file(path: str | PathLike[str]) -> Path:
    """Return the path of a file, or say that there is none."""
    if not (path := Path(path).expanduser()).is_file():
        raise FileNotFoundError(f"There is no file {str(path)!r}.")
    return path


def read_parquet(path: Path) -> pd.DataFrame:
    """Read a Parquet file, after a look at its size."""
    try:
        file = parquet.ParquetFile(unpacked(path))
        require_within_limits(path, file.metadata.num_rows, file.metadata.num_columns)
        return file.read(use_pandas_metadata=True).to_pandas()
    except pa.ArrowInvalid as error:
        raise ValueError(f"{path} is truncated or is not Parquet ({error}).") from error


def read_table(
    path: str | PathLike[str], *, columns: Callable[[str], bool] | None = None, as_text: bool = False
) -> pd.DataFrame:
    """Read the `columns` of a table, none as the index. Numbers are typed unless `as_text`; 007 and NA stay text."""
    if file_type(path := existing_file(path)) in PARQUET:
        frame = read_parquet(path)
        frame = frame if isinstance(frame.index, pd.RangeIndex) else frame.reset_index()
        return frame[[name for name in frame if columns is None or columns(str(name))]]
    table = TextTable(path)
    names = table.layout.header
    chosen = [i for i, name in enumerate(names) if columns is None or columns(name)]
    cells = pa.concat_tables(table.cells(text, n_before, chosen or [0]) for text, n_before in table.texts())
    texts = [pc.utf8_trim_whitespace(column.combine_chunks()) for column in cells.columns]
    is_filled = pc.is_valid(pc.coalesce(*(pc.if_else(pc.equal(text, ""), None, text) for text in texts)))
    kept = {i: text.filter(is_filled) for i, text in zip(chosen, texts, strict=False)}
    kept = {i: text for i, text in kept.items() if names[i] or pc.any(pc.not_equal(text, "")).as_py()}
    typed = (typed_column(text, table.layout.separator, f"{path}, column {names[i]!r}") for i, text in kept.items())
    values = map(text_column, kept.values()) if as_text else typed
    frame = pd.DataFrame(dict(zip(distinct_names([names[i] for i in kept]), values, strict=True)))
    frame.attrs["separator"] = table.layout.separator
    return frame


def typed_column(cells: pa.Array, separator: str, where: str) -> pd.Series:
    """Return a column of numbers as integers or floats, and any other as text."""
    known = blank_missing(cells)
    are_ids = pc.any(pc.match_substring_regex(known, r"^0\d|^\d{16,}$")).as_py()
    is_text = are_ids or not all(map(is_number, known.drop_null()[:20].to_pylist()))
    numbers, failure = (cells, 0) if is_text else parse_numbers(cells, separator, where)
    if failure is not None:
        return text_column(cells)
    is_whole = not numbers.null_count and not pc.any(pc.match_substring_regex(known, r"[.,eEnN]")).as_py()
    return (numbers.cast(pa.int64()) if is_whole else numbers).to_pandas()


def distinct_names(names: Sequence[str]) -> list[str]:
    """Name the columns that have no name, and number those whose name is taken."""
    taken: dict[str, None] = {}
    for position, name in enumerate(names):
        base = name or f"column_{position + 1}"
        taken[next(new for n in count(1) if (new := base if n == 1 else f"{base}_{n}") not in taken)] = None
    return list(taken)


def text_column(cells: pa.Array) -> pd.Series:
    """Return cells as trimmed text, the empty ones missing."""
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.equal(cells, ""), None, cells).to_pandas()
