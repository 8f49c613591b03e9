"""Turn cells of text into numbers, however a spreadsheet or a locale wrote them."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from unbulk._io.columns import ambiguous

MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "#N/A", "#NV", "#DIV/0!", "#VALUE!", "#NUM!"]
MISSING += [".", "-", "--", "'--", "[Not Available]", "[Not Applicable]", "[Not Evaluated]"]
MISSING += ["[Unknown]", "[Discrepancy]"]
_GROUPING = "[ '\u2019\u00a0\u202f]"
# Each style of writing numbers: its pattern, thousands mark and decimal mark.
_PATTERN = r"^[-+]?((\d+|[1-9]\d{{0,2}}((\{0}|{2})\d{{3}})+)(\{1}\d*)?|\{1}\d+)([eE][-+]?\d+)?$|^[-+]?[iI]nf$"
_STYLES = {name: (_PATTERN.format(*marks, _GROUPING), *marks) for name, marks in (("point", ",."), ("comma", ".,"))}
_NUMBER = re.compile("|".join(pattern for pattern, _, _ in _STYLES.values()))


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number in some style."""
    return bool(_NUMBER.match(cell.strip().replace("\u2212", "-")))


def blank_missing(cells: pa.Array) -> pa.Array:
    """Turn every spelling of a missing value into null."""
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(cells, pa.array(MISSING)), None, cells)


def parse_numbers(cells: pa.Array, separator: str, where: str) -> tuple[pa.Array, int | None]:
    """Return cells of one style as floats, or else the position of the first that is not a number."""
    cells = pc.replace_substring(blank_missing(cells), "\u2212", "-")
    fits = {name: pc.match_substring_regex(cells, style[0]).fill_null(True) for name, style in _STYLES.items()}
    styles = [style for style, fit in fits.items() if pc.all(fit, min_count=0).as_py()]
    if not styles:
        return cells, pc.index(max(fits.values(), key=lambda fit: fit.true_count), False).as_py()
    style = _settle_style(cells, separator, where) if len(styles) == 2 else styles[0]
    _, mark, point = _STYLES[style]
    plain = pc.replace_substring(pc.replace_substring_regex(cells, rf"\{mark}|{_GROUPING}|^\+", ""), point, ".")
    return plain.cast(pa.float64()), None


def _settle_style(cells: pa.Array, separator: str, where: str) -> str:
    """Where the cells fit both styles, as 1,234 does, go by the table's separator, or ask."""
    marked = cells.filter(pc.match_substring_regex(cells, "[.,]"))
    if not len(marked):
        return "point"
    example = marked[0].as_py()
    is_decimal = "point" if "." in example else "comma"
    # A table that groups thousands has no long number without a mark.
    if pc.any(pc.match_substring_regex(cells, r"\d{4}")).as_py():
        return is_decimal
    # Thousands marks give 1.200 beside 15. Decimals give 1.2 or 15.000, and logarithms may be negative.
    are_decimals = len(marked) == len(cells.drop_null()) or pc.any(pc.starts_with(cells, "-")).as_py()
    if separator == "," or (separator != ";" and is_decimal == "point" and are_decimals):
        return "point"
    if separator == ";" and is_decimal == "comma":
        return "comma"
    remedy = "Save the table without thousands marks, or as CSV with commas between cells and decimal points."
    raise ambiguous(where, f"the mark in {example!r}", ["a decimal mark", "a thousands mark"], remedy)
