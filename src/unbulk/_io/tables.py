"""Read a delimited, Excel or Parquet table. Libraries parse it, a piece of the file at a time."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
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
        text, share = next(later := pieces(path), ("", 1.0))
        self.layout, self.n_lines_expected = find_layout(path, text, is_data), 0.0
        self._pieces = chain([(text[sum(map(len, self.layout.preamble)) :], share)], later)

    def texts(self, skip_rows: int = 0) -> Iterator[tuple[str, int]]:
        """Yield the rows under the header in pieces, each with the number of lines before it."""
        n_lines, text = len(self.layout.preamble) + skip_rows, ""
        for piece, share in self._pieces:
            text, skip_rows = piece.split("\n", skip_rows)[-1], 0
            n_before, n_lines = n_lines, n_lines + text.count("\n")
            self.n_lines_expected = n_lines / share
            require_within_limits(self.path, self.n_lines_expected, len(self.layout.header), n_read=n_before)
            yield text, n_before
        if any(line.startswith(_GEO_BEGIN) for line in self.layout.preamble) and _GEO_END not in text[-100_000:]:
            raise ValueError(f"{self.path} is truncated: it ends at line {n_lines:,}, without {_GEO_END}.")

    def cells(self, text: str, n_before: int, columns: Sequence[int]) -> pa.Table:
        """Parse some columns as text. Pass over empty rows and comments, and name the line of a row that is unfit."""
        if regular := self._parse(text, columns, ()):
            return regular
        width, separator, rows, line = len(self.layout.header), self.layout.separator, [], n_before + 1
        reader = split_rows(StringIO(text), separator)
        try:
            for cells in reader:
                if "\n" in "".join(cells) and max(cell.count(separator) for cell in cells) >= max(2, width - 1):
                    raise ValueError(f"{self.path}, line {line}: a stray quotation mark swallows rows. Remove it.")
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

    def plain_numbers(self, text: str, labels: list[int], numeric: list[int]) -> Parsed | None:
        """Parse a clean piece into its labels and its numbers; None if anything in it needs a closer look."""
        if not (labels and numeric and text) or text.isspace() or (separator := self.layout.separator) == " ":
            return None
        before, after = numeric[0], (width := len(self.layout.header)) - numeric[-1] - 1
        # numpy is twice as quick as pyarrow on long rows of whole numbers, and eight times on wide tables.
        dtypes = [np.int32] * (width >= _NARROW) + [np.float64] * (width >= _WIDE and separator != ";")
        for dtype in dtypes if before + after == len(labels) else ():
            fields = [("before", object, (before,)), ("numbers", dtype, (len(numeric),)), ("after", object, (after,))]
            with suppress(ValueError):
                rows = np.loadtxt(lines := text.split("\n"), fields, None, separator, quotechar='"', ndmin=1)
                if len(rows) == len(lines) - lines.count(""):
                    texts = [pa.array(column, pa.string()) for column in (*rows["before"].T, *rows["after"].T)]
                    return pa.table(texts, list(map(str, labels))), [rows["numbers"]]
        if not (table := self._parse(text, labels, numeric)):
            return None
        batches = table.select(range(len(labels), table.num_columns)).to_batches()
        tensors = [batch.to_tensor(null_to_nan=True).to_numpy() for batch in batches if len(batch)]
        return table.select(range(len(labels))), tensors

    def _parse(self, text: str, as_text: Sequence[int], as_floats: Sequence[int]) -> pa.Table | None:
        """Parse a piece that has one regular row on each line."""
        separator, names = self.layout.separator, list(map(str, range(len(self.layout.header))))
        types = {names[i]: pa.string() for i in as_text} | {names[i]: pa.float64() for i in as_floats}
        read = arrow_csv.ReadOptions(column_names=names, block_size=max(1 << 22, 2000 * len(names)))
        parse = arrow_csv.ParseOptions(delimiter=separator, newlines_in_values='"' in text)
        convert = arrow_csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=MISSING)
        convert.decimal_point = "," if separator == ";" else "."
        with suppress(pa.ArrowInvalid):
            table = separator != " " and arrow_csv.read_csv(pa.py_buffer(text.encode()), read, parse, convert)
            if table and not (parse.newlines_in_values and len(table) <= text.rstrip("\n").count("\n")):
                return table
        return None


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
    """Read the first column and any `columns`, none as the index. Numbers, but not 007, are typed unless `as_text`."""
    if file_type(path := existing_file(path)) in PARQUET:
        frame = read_parquet(path)
        return frame if isinstance(frame.index, pd.RangeIndex) else frame.reset_index()
    table = TextTable(path)
    names, separator = table.layout.header, table.layout.separator
    chosen = [i for i, name in enumerate(names) if not i or columns is None or columns(name)]
    cells = pa.concat_tables(table.cells(text, n_before, chosen) for text, n_before in table.texts())
    frame = text_frame(cells.columns, [names[i] for i in chosen]).dropna(how="all", ignore_index=True)
    frame = frame.loc[:, frame.notna().any() | (np.array(names)[chosen] != "")]
    for name in () if as_text else frame:
        frame[name] = typed_column(frame[name], separator, f"{path}, column {name!r}")
    frame.attrs = {"separator": separator, "header": names, "preamble": "".join(table.layout.preamble)}
    return frame


def typed_column(column: pd.Series, separator: str, where: str) -> pd.Series:
    """Return a column of numbers as integers or floats, and any other as text."""
    known = blank_missing(pa.array(column.to_numpy(object), pa.string(), from_pandas=True))
    are_ids = pc.any(pc.match_substring_regex(known, r"^0\d|^\d{16,}$")).as_py()
    is_text = are_ids or not all(map(is_number, known.drop_null()[:20].to_pylist()))
    numbers, failure = (known, 0) if is_text else parse_numbers(known, separator, where)
    if failure is not None:
        return column
    is_whole = not numbers.null_count and not pc.any(pc.match_substring_regex(known, r"[.,eEnN]")).as_py()
    return (numbers.cast(pa.int64()) if is_whole else numbers).to_pandas().set_axis(column.index)


def distinct_names(names: Sequence[str]) -> list[str]:
    """Name the columns that have no name, and number those whose name is taken."""
    taken: dict[str, None] = {}
    for position, name in enumerate(names):
        base = name or f"column_{position + 1}"
        taken[next(new for n in count(1) if (new := base if n == 1 else f"{base}_{n}") not in taken)] = None
    return list(taken)


def text_frame(columns: Iterable[pa.Array], names: Sequence[str]) -> pd.DataFrame:
    """Return cells as trimmed text, the empty ones missing, under distinct names."""
    texts = [pc.if_else(pc.equal(cells, ""), None, cells) for cells in map(pc.utf8_trim_whitespace, columns)]
    return pa.table(texts, distinct_names(names)).to_pandas()
