"""Find a delimited table's separator and header from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from unbulk._io.numbers import is_number
from unbulk._io.text import require_within_limits

type IsData = Callable[[list[str], list[str], str], bool]  # of a row, the row below it and the text

_COMMENT = re.compile(r'"?[#!]|sep=|@(HD|SQ|RG|PG|CO)\t')  # GATK's tables begin like SAM files
_NUMBER_SIGN = re.compile(r"#[\t;,]+\w")  # not a comment, but the header over a column of row numbers
_SEPARATORS = "\t;,| "  # on a tie the first wins: decimal commas and spaces in names can be regular too
_SAMPLED_LINES, _SAMPLED_ROWS, _SAMPLED_TEXT = 50_000, 40, 300_000
_CORNER = re.compile(r"(gene|symbol|name|id|[_ ])*", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """How a table is laid out. The `preamble` is every line above its first row of data."""

    separator: str
    preamble: list[str]
    header: list[str]
    rows: list[list[str]]


def split_rows(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """Split lines into cells."""
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t")


def find_layout(path: Path, text: str, is_data: IsData | None = None) -> Layout:
    """Skip comments, titles and empty rows. A first row that `is_data` means that there is no header."""
    lines, content = _first_lines(text)
    if not content or text.startswith("version https://git-lfs"):
        raise ValueError(f"{path} is empty, or is Git LFS's pointer to a file: it holds no table.")
    require_within_limits(path, 1, max(lines[content[-1]].count(separator) for separator in "\t;,"))
    separator = max(_SEPARATORS, key=lambda separator: _regularity([lines[i] for i in content], separator))
    reader = split_rows(lines[content[0] :], separator)
    rows = [(content[0] + reader.line_num, cells) for cells in reader]  # type: ignore[attr-defined]
    rows = [(end, cells) for end, cells in rows if any(map(str.strip, cells)) and not re.match("#.|!", cells[0])]
    width = Counter(len(cells) for _, cells in reversed(rows)).most_common(1)[0][0]
    ends, table = [end for end, _ in rows], [cells for _, cells in rows]

    def has_no_header(i: int) -> bool:
        return bool(is_data and len(table[i]) == width > 1 and is_data(table[i], table[i : i + 2][-1], text))

    first = next((i for i in range(len(table)) if _is_header(table[i : i + 3], width) or has_no_header(i)), 0)
    end, (header, *body) = ends[first], table[first:]
    commented = next(split_rows([lines[content[0] - 1].lstrip("# ")], separator), []) if content[0] else []
    has_commented_header = len(commented) == width > 1 and not first and not any(map(is_number, commented[1:]))
    is_row = is_number(header[-1]) if is_data else any(map(is_number, header))
    if has_no_header(first) or (len(header) == width and has_commented_header and is_row):
        end, body = ends[first - 1] if first else content[0], [header, *body]
        header = commented if has_commented_header else [""] * width
    elif body and len(header) == len(body[0]) - 1 == width - 1:
        if not any(cells[-1].strip() for cells in body):  # every row ends in a separator
            header = [*header, ""]
        elif header[0].lower() != "gene" or is_number(body[0][0]) or not is_number(body[0][1]):
            header = ["", *header]  # R leaves the corner cell out; over numbers, "gene" shows a header cut short
    elif len(header) == width + 1 and not header[-1].strip():
        header = header[:-1]
    body = [cells for cells in body if len(cells) == len(header)]
    return Layout(separator, lines[:end], [cell.strip() for cell in header], body)


def _first_lines(text: str) -> tuple[list[str], list[int]]:
    """Return some lines, and the positions of those that are neither comments nor empty."""
    lines: list[str] = []
    content, n_characters = [], 0
    for line in (found[0] for found in islice(re.finditer(r".*\n|.+", text), _SAMPLED_LINES)):
        after_gct_version = bool(lines) and bool(re.match(r'"?#1\.[23]\b', lines[-1]))
        is_comment = after_gct_version or (_COMMENT.match(line) and not _NUMBER_SIGN.match(line))
        if line.strip(_SEPARATORS + '"\n') and not is_comment:
            content.append(len(lines))
            n_characters += len(line)
        lines.append(line)
        if len(content) >= _SAMPLED_ROWS or (n_characters > _SAMPLED_TEXT and len(content) > 5):
            break
    return lines, content


def _regularity(lines: list[str], separator: str) -> tuple[bool, float]:
    """Score a separator by the share of lines that it splits into equally many cells."""
    is_common = sum(separator in line for line in lines) * 2 >= len(lines)
    try:
        widths = Counter(map(len, split_rows(lines, separator)) if is_common else [1])
    except csv.Error:
        return False, 0.0
    width, n_lines = widths.most_common(1)[0]
    share = n_lines / widths.total() if width > 1 else 0.0
    # A tab is never there by chance, and a space mostly is.
    if separator == " ":
        return False, share * (share > 0.6)
    return share > 0, float(share > 0) if separator == "\t" else share


def _is_header(rows: list[list[str]], width: int) -> bool:
    """Tell a header from a title, given the rows that follow it."""
    cells, *later = rows
    n_filled = sum(bool(cell.strip()) for cell in cells)
    if width > 1 and n_filled == 1 and cells[0].strip():
        # The header of R's one-column table is a single name too.
        below = later[0] if later else [""]
        is_first_row = not _CORNER.fullmatch(below[0]) and (is_number(below[-1]) or bool(re.search(r"\d", below[0])))
        return width == 2 and len(cells) == 1 and is_first_row
    n_below = max((sum(bool(cell.strip()) for cell in row) for row in later), default=0)
    if n_filled + 1 < n_below and n_filled <= max(2, n_below / 2):
        return False
    has_numbers = [any(map(is_number, row[1:50])) for row in later]
    return not (len(cells) < width and has_numbers == [False, True] and len(later[0]) == width)
