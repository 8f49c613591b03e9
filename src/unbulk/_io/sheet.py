"""Split a table into its labels and its block of numbers, whichever way round it is."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from unbulk._core.log import warn
from unbulk._core.text import as_text
from unbulk._io.columns import find_columns, holds
from unbulk._io.genes import looks_like_gene
from unbulk._io.numbers import MISSING, is_number, parse_numbers
from unbulk._io.tables import PARQUET, TextTable, read_parquet, read_table, text_frame
from unbulk._io.text import file_type
from unbulk._io.units import whole

_ANNOTATIONS = ("symbol", "gene_id", "entrez", "length", "chromosome", "annotation")  # they may hold numbers
_NAMES = ("identifier", "row_number", "sample", "patient")  # of a first column whose numbers are names


@dataclass
class Sheet:
    """A table's text columns, and its columns of numbers."""

    where: str
    labels: pd.DataFrame
    names: list[str]
    separator: str = ","
    starts_with_labels: bool = True
    preamble: list[str] = field(default_factory=list)
    subheader: list[list[str]] = field(default_factory=list)  # rows of words under the header, with their label
    values: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.float32))
    n_rows: int = 0

    def append(self, rows: np.ndarray, n_expected: float = 0) -> None:
        """Add rows of numbers, in half the memory for as long as no digit is lost, as with counts."""
        start, self.n_rows = self.n_rows, self.n_rows + len(rows)
        dtype = np.float32 if self.values.dtype == np.float32 and _fits_float32(rows) else np.float64
        if not start or dtype != self.values.dtype:
            earlier = self.values[:start].reshape(start, len(self.names))
            self.values = np.empty((max(int(n_expected), self.n_rows), len(self.names)), dtype)
            self.values[:start] = earlier
        elif self.n_rows > len(self.values):
            self.values.resize((self.n_rows, len(self.names)), refcheck=False)  # grows in place
        self.values[start : self.n_rows] = rows


def read_sheet(path: Path) -> Sheet:
    """Read any table file."""
    if file_type(path) in PARQUET:
        return frame_sheet(read_parquet(path), str(path))
    table = TextTable(path, _is_data)
    layout, header = table.layout, table.layout.header
    n_declared, n_labels, n_subheader = _gct_shape(layout.preamble)
    n_subheader = n_subheader or int(any(header) and _is_subheader(layout.rows[:2]))
    sampled = layout.rows[n_subheader:]
    seen = {i: [cells[i] for cells in sampled] for i in _unannotated(header)}
    # An annotation that few genes have, and a sample that lacks the first genes, show only further down.
    if blank := {header[i]: i for i, cells in seen.items() if header[i] and set(cells) <= set(MISSING)}:
        below = read_table(path, columns=blank.__contains__, as_text=True)
        seen |= {i: list(below[name].dropna().unique()[:40]) for name, i in blank.items() if name in below}
    numeric = [i for i, cells in seen.items() if _holds_values(header[i], cells)]
    # Names may be numbers too. They come first, unless a sample does and there is text further on.
    has_later_text = any(header[i] for i in set(range(1, len(header))) - set(numeric))
    starts_with_labels = not (numeric[:1] == [0] and has_later_text) or holds(header[0], *_NAMES)
    first, last = (n_labels, len(header)) if starts_with_labels else (0, len(header) - n_labels * bool(n_declared))
    numeric = [i for i in numeric if first <= i < last]
    others = sorted(set(range(len(header))) - set(numeric))
    names = [header[i] for i in numeric]
    sheet = Sheet(str(path), pd.DataFrame(), names, layout.separator, starts_with_labels, layout.preamble)
    name_column = others[0] if starts_with_labels else others[-1]
    sheet.subheader = [[cells[name_column], *(cells[i] for i in numeric)] for cells in layout.rows[:n_subheader]]
    labels = []
    for text, n_before in table.texts(n_subheader):
        parsed = table.plain_numbers(text, others, numeric)
        if not parsed or (layout.separator not in ",;" and "." in text and all(map(_may_hide_thousands, parsed[1]))):
            cells = table.cells(text, n_before, range(len(header)))
            parsed = cells.select(others), [_numbers(cells.select(numeric), cells[name_column], sheet)]
        labels.append(parsed[0])
        for rows in parsed[1]:
            sheet.append(rows, table.n_lines_expected)
        ends_in_value = rows.size and numeric[-1] == len(header) - 1 and not np.isnan(rows[-1]).all()
        if ends_in_value and not text.endswith("\n"):
            message = f"{path} may be truncated: its last line, {n_before + text.count('\n') + 1}, has no line end"
            if text.endswith(layout.separator):
                raise ValueError(f"{message} and no last value.")
            if sheet.n_rows > 1000:  # tables that people type often lack it
                warn(f"{message}.")
    sheet.values = sheet.values[: sheet.n_rows]
    sheet.labels = text_frame(pa.concat_tables(labels).columns, [header[i] for i in others])
    if (n_rows := int(sheet.labels.notna().any(axis="columns").sum())) < n_declared:
        raise ValueError(f"{path} is truncated: it declares {n_declared} genes, but has {n_rows}.")
    return sheet


def frame_sheet(frame: pd.DataFrame, where: str = "The table") -> Sheet:
    """Split a DataFrame. Its index holds labels, unless it merely counts the rows."""
    names = [re.sub("^Unnamed: .*", "", str(name).strip()) for name in frame.columns.get_level_values(0)]
    kinds = [dtype.kind for dtype in frame.dtypes]
    texts = {i: list(map(str, frame.iloc[:, i].dropna().unique()[:40])) for i, kind in enumerate(kinds) if kind == "O"}
    numeric = [i for i in _unannotated(names) if kinds[i] in "iufO" and _holds_values(names[i], texts.get(i, []))]
    index_is_position = frame.index.dtype.kind in "iu" and frame.index.name is None and frame.index.min() == 0
    numeric = [i for i in numeric if i or not (index_is_position and holds(names[0], *_NAMES))]
    others = sorted(set(range(len(names))) - set(numeric))
    labels, label_names = frame.iloc[:, others].reset_index(drop=True), [names[i] for i in others]
    if not (others and index_is_position):
        labels = pd.concat([frame.index.to_frame(index=False), *([labels] if others else [])], axis="columns")
        label_names = [str(name or "") for name in frame.index.names] + label_names
    sheet = Sheet(where, text_frame(_texts(labels.convert_dtypes()), label_names), [names[i] for i in numeric])
    sheet.starts_with_labels = not (index_is_position and numeric[:1] == [0])
    values = frame.iloc[:, numeric]
    if texts.keys() & numeric:
        cells = pa.table(_texts(values), sheet.names)
        sheet.append(_numbers(cells, pa.array(sheet.labels.iloc[:, 0], from_pandas=True), sheet))
    else:
        for start in range(0, len(values), 2000):
            sheet.append(values.iloc[start : start + 2000].to_numpy(np.float64, na_value=np.nan), len(values))
    return sheet


def _may_hide_thousands(rows: np.ndarray) -> bool:
    """Tell whether a point could have been a thousands mark: it leaves values from 1 to 999.999, and zeros."""
    if rows.dtype.kind == "i" or (rows >= 1000).any():
        return False
    some = rows.flat[:: 1 + rows.size // 10_000]
    return bool((~(some < 1) | (some == 0)).all() and whole(1000 * some).all())


def _fits_float32(rows: np.ndarray) -> bool:
    if rows.dtype.kind == "i":
        return bool(rows.view(np.uint32).max() <= 1 << 24)  # negative numbers count as large
    with np.errstate(over="ignore", invalid="ignore"):
        return not (np.abs(rows.astype(np.float32) - rows) > 0).any()


def _is_data(cells: list[str], below: list[str], text: str) -> bool:
    """Tell the first row of a file without a header, such as HTSeq's or STAR's, even if its value is broken."""
    first = cells[0].strip()
    values = [cell.strip() for cell, under in zip(cells[1:100], below[1:], strict=False) if is_number(under)]
    if values and (first.startswith(("__", "N_unmapped")) or (looks_like_gene([first])[0] and not is_number(below[0]))):
        return True
    if not values or (holds(first, "corner", "row_number") and not is_number(first)):
        return False
    are_counts = all(is_number(cell) and not re.match(r"0\d", cell) for cell in values)
    is_htseq = " " not in first and "\n__no_feature" in text
    return are_counts or is_htseq if len(values) == 1 else are_counts and bool(re.search(r"\d", first))


def _is_subheader(rows: list[list[str]]) -> bool:
    """Tell a second header row, such as Firehose's, from a gene whose values are broken."""
    if len(rows) < 2 or any(map(is_number, rows[0])):
        return False
    words = [word for word, cell in zip(*rows, strict=True) if is_number(cell) and word.strip() not in MISSING]
    labels = [word.strip() for word, cell in zip(*rows, strict=True) if not is_number(cell)] or rows[0][:1]
    is_named = any(holds(label, "corner", "row_number") for label in labels)
    return len(words) > (not is_named) and not looks_like_gene(labels).any()


def _gct_shape(preamble: list[str]) -> tuple[int, int, int]:
    """Return the numbers of genes, label columns and rows about the samples that a GCT file declares."""
    sizes = re.findall(r"\d+", preamble[1]) if len(preamble) > 1 and re.match(r'"?#1\.[23]\b', preamble[0]) else []
    n_genes, _, n_facts, n_rows, *_ = [*map(int, sizes), 0, 0, 0, 0]
    return (n_genes, 1 + n_facts, n_rows) if len(sizes) >= 4 else (n_genes, 1 + bool(sizes), 0)


def _unannotated(names: Sequence[str]) -> list[int]:
    annotations = set(find_columns(names, *_ANNOTATIONS)) - {"GC"}  # a gene, where genes are columns
    return [i for i, name in enumerate(names) if name not in annotations]


def _holds_values(name: str, cells: Sequence[str]) -> bool:
    known = [cell for cell in map(str.strip, cells) if cell not in MISSING]
    return is_number(known[0]) or 2 * sum(map(is_number, known)) >= len(known) if known else bool(name)


def _texts(frame: pd.DataFrame) -> list[pa.Array]:
    return [pa.array(as_text(column).to_numpy(object), pa.string(), from_pandas=True) for _, column in frame.items()]


def _numbers(block: pa.Table, row_names: pa.Array, sheet: Sheet) -> np.ndarray:
    if 0 in block.shape:
        return np.empty(block.shape)
    cells = pa.concat_arrays([chunk for column in block.columns for chunk in column.chunks])
    numbers, failure = parse_numbers(cells, sheet.separator, sheet.where)
    if failure is not None:
        column, row = divmod(failure, block.num_rows)
        place = f"row {row_names[row].as_py()!r}" + f" and column {sheet.names[column]!r}" * bool(sheet.names[column])
        raise ValueError(f"{sheet.where}: {cells[failure].as_py()!r}, in {place}, is not a number. Correct it.")
    return numbers.to_numpy(zero_copy_only=False).reshape(block.num_columns, -1).T
