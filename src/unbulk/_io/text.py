"""Open a plain, compressed or Excel file as text, within the reader's limits."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unicodedata import normalize

from unbulk._core.blocks import memory_bytes
from unbulk._core.log import logger
from unbulk._io.columns import ambiguous

MAX_CELLS = 6_000_000_000
MAX_ROWS = 20_000_000
MAX_COLUMNS = 1_000_000
MAX_LINE = 32_000_000  # characters
MAX_TEXT = 120_000_000_000  # characters
MAX_WORKBOOK = 2_000_000_000  # bytes, unpacked
COMPRESSED: dict[str, Any] = {".gz": gzip.open, ".bgz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_OTHER_FORMATS = {
    (".rds", ".rda", ".rdata"): "is an R object (RDS or RData). In R, save its table with `write.csv`",
    (".bcf",): "is BCF. Convert it to VCF with `bcftools view`",
    (".zip", ".tar", ".tgz"): "is an archive. Unpack it, and pass the folder or the file",
    (".h5", ".h5mu", ".loom", ".mtx"): "is no table. Open it with scanpy or mudata, and pass the object",
}
_DAMAGED = (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError)
_PIECE = 1 << 23  # characters


def file_type(path: Path) -> str:
    """Return the file's suffix, compression aside."""
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSED else path).suffix.lower()


def unpacked(path: Path) -> Path | io.BytesIO:
    """Return a binary file, unpacking it in memory if it is compressed."""
    if path.suffix.lower() not in COMPRESSED:
        return path
    content = io.BytesIO()
    with path.open("rb") as raw, COMPRESSED[path.suffix.lower()](raw) as stream:
        while content.write(stream.read(_PIECE)):
            if content.tell() * path.stat().st_size > MAX_WORKBOOK * raw.tell():
                raise ValueError(f"{path} expands past {MAX_WORKBOOK:,} bytes. Unpack it first.")
    return io.BytesIO(content.getvalue())


def require_within_limits(path: object, n_rows: float, n_columns: int, n_read: int = 0) -> None:
    """Refuse a table that is larger than the reader takes, or whose unread rows cannot fit in memory."""
    if n_rows > MAX_ROWS or n_columns > MAX_COLUMNS or n_rows * n_columns > MAX_CELLS:
        limit = f"{MAX_CELLS:,} values, in at most {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns. Split it."
        raise ValueError(
            f"{path} is too large: about {n_rows:,.0f} rows of {n_columns:,} columns. The limit is {limit}"
        )
    if (n_bytes := 4 * (n_rows - n_read) * n_columns) > _PIECE and n_bytes > memory_bytes():  # asking takes a while
        raise MemoryError(f"{path} has about {n_rows * n_columns:,.0f} values, more than free memory holds. Split it.")


def pieces(path: Path) -> Iterator[tuple[str, float]]:
    """Yield the text in pieces of whole rows, each with the share of the file that has been read."""
    for suffixes, problem in _OTHER_FORMATS.items():
        if file_type(path) in suffixes:
            raise ValueError(f"{path} {problem}.")
    if file_type(path) in WORKBOOKS:
        with COMPRESSED.get(path.suffix.lower(), open)(path, "rb") as file:
            if file.read(2) in (b"PK", b"\xd0\xcf"):  # sequencing companies name their text files .xls
                yield _sheet_as_text(path), 1.0
                return
    size, n_characters = path.stat().st_size, 0
    unpack = COMPRESSED.get(path.suffix.lower(), io.BufferedReader)
    with path.open("rb", buffering=0) as raw, io.TextIOWrapper(unpack(raw), encoding="utf-8-sig") as text:
        try:
            while piece := text.read(_PIECE):
                n_quotes = '"' in piece and piece.count('"')
                for _ in range(100):  # finish the row, whose quoted cells may hold line breaks
                    piece += (line := text.readline(MAX_LINE))
                    if len(line) == MAX_LINE:
                        raise ValueError(f"{path} is too large, with a line past the limit of {MAX_LINE:,} bytes.")
                    if (n_quotes := n_quotes + line.count('"')) % 2 == 0:
                        break
                n_characters, share = n_characters + len(piece), raw.tell() / size
                if "\x00" in piece[:1000]:
                    raise UnicodeError
                if n_characters / share > MAX_TEXT:
                    raise ValueError(f"{path} is too large: it expands past the limit of {MAX_TEXT:,} bytes.")
                yield normalize("NFC", piece), share
        except UnicodeError as error:
            raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel, 'CSV UTF-8').") from error
        except _DAMAGED as error:
            raise ValueError(f"{path} is truncated or damaged ({error}). Copy it again.") from error


def _sheet_as_text(path: Path) -> str:
    """Write the workbook's fullest sheet as a tab-separated table, so that it is read like any other."""
    from python_calamine import CalamineError, CalamineWorkbook

    if zipfile.is_zipfile(source := unpacked(path)):
        with zipfile.ZipFile(source) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK:
                raise ValueError(f"{path} is too large: it expands past the limit of {MAX_WORKBOOK:,} bytes. Use CSV.")
    try:
        workbook = CalamineWorkbook.from_object(unpacked(path))
        sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in workbook.sheet_names]
    except CalamineError as error:
        raise ValueError(f"{path} is truncated or is no workbook ({error}).") from error
    sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    large = [other.name for other in sheets if 2 * other.height * other.width > sheet.height * sheet.width]
    if len(large) > 1:
        raise ambiguous(path, "its sheet", large, "Pass one as `pd.read_excel(path, sheet, engine='calamine')`.")
    logger.info("Reading the sheet %r of %s.", sheet.name, path.name)
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(_as_typed, row) for row in sheet.to_python())
    return normalize("NFC", text.getvalue())


def _as_typed(cell: object) -> object:
    """Write whole numbers without a point, and 1.234 with a zero that shows its point to be a decimal one."""
    text = str(cell).removesuffix(".0")
    return text + "0" * (text[-4:-3] == ".") if isinstance(cell, float) else cell
