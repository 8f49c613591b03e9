"""Find and parse the columns that tables of variants, segments and probes share."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.inputs import preview
from unbulk._io.columns import plain_name
from unbulk._io.tables import existing_file

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

type Source = str | Path | Sequence[str | Path] | pd.DataFrame

# Column names in lower case and without punctuation, best first.
SAMPLE = ("tumorsamplebarcode", "sample", "sampleid", "samplename", "id", "gdcaliquot", "gdcaliquotid", "case")
CHROMOSOME = ("chromosome", "chrom", "chr", "contig", "seqnames")
_SEX_AND_MITOCHONDRIAL = {"23": "X", "24": "Y", "25": "MT", "M": "MT"}
_ENDINGS = re.compile(r"(\.(gz|bz2|txt|tsv|csv|xlsx|maf|vcf|bcf|seg|cns|call|cncf|segments|segments_raw|raw))+$", re.I)


class Columns:
    """A table's columns, looked up under any of their usual names."""

    def __init__(self, table: pd.DataFrame, origin: str, header: Sequence[str] = ()) -> None:
        self.header = list(header) or list(table.columns)
        self.table, self.origin = table.reset_index(drop=True).dropna(how="all"), origin
        self._names = {plain_name(column): column for column in reversed(table.columns)}

    def has(self, names: Sequence[str]) -> bool:
        """Tell whether any of these columns is there."""
        return any(name in self._names for name in names)

    def require(self, wanted: Mapping[str, Sequence[str]]) -> None:
        """Refuse a table that lacks any of these things."""
        missing = [what for what, names in wanted.items() if not self.has(names)]
        if missing:
            raise ValueError(
                f"{self.origin} has no column for {', or for '.join(missing)}. "
                f"Its columns are {preview(self.header, most=25)}."
            )

    def text(self, names: Sequence[str]) -> pd.Series:
        """Return the first of these columns as text; all NaN if there is none."""
        column = self._first(names)
        if pd.api.types.is_float_dtype(column) and (column.dropna() % 1 == 0).all():
            column = column.astype("Int64")
        return column.astype("str").str.strip()

    def numbers(self, names: Sequence[str]) -> pd.Series:
        """Return the first of these columns as floats; all NaN if there is none."""
        column = self._first(names)
        if pd.api.types.is_numeric_dtype(column):
            return column.astype(float).replace([-np.inf, np.inf], np.nan)
        text = column.astype("str").str.strip()
        numbers = pd.to_numeric(text, errors="coerce").astype(float)
        unreadable = text[numbers.isna() & text.notna() & ~text.str.lower().isin(["", ".", "-", "na", "nan", "n/a"])]
        if len(unreadable):
            raise ValueError(
                f"Column {column.name!r} of {self.origin} must hold numbers, but has {preview(unreadable.unique(), 3)}."
            )
        return numbers

    def located(self, sample: str | None, **positions: Sequence[str]) -> pd.DataFrame:
        """Return the sample, chromosome and positions, which every row must have."""
        if sample is None:
            self.require({"the sample (such as `sample`)": SAMPLE})
        table = pd.DataFrame(
            {
                "sample": self.text(SAMPLE) if self.has(SAMPLE) else sample,
                "chromosome": plain_chromosomes(self.text(CHROMOSOME)),
                **{name: self.numbers(names) for name, names in positions.items()},
            }
        )
        if table["sample"].str.lower().isin(["total", "sum"]).any():
            raise ValueError(f"{self.origin} has a row of totals. Remove it.")
        if table.isna().any(axis=None):
            gaps = table.isna()
            raise ValueError(
                f"{self.origin} lacks the {' or '.join(table.columns[gaps.any()])} in {gaps.any(axis=1).sum()} rows, "
                f"first in data row {gaps.any(axis=1).idxmax() + 1}. Complete or remove them."
            )
        return table.astype(dict.fromkeys(positions, np.int64))

    def _first(self, names: Sequence[str]) -> pd.Series:
        found = (self.table[self._names[name]] for name in names if name in self._names)
        return next((column for column in found if column.notna().any()), pd.Series(np.nan, self.table.index))


def plain_chromosomes(names: pd.Series) -> pd.Series:
    """Spell chromosomes as 1 to 22, X, Y and MT."""
    distinct = pd.Series(names.dropna().unique(), dtype="str")
    plain = distinct.str.replace(r"^(chr(om(osome)?)?[ _]?)?0*", "", case=False, regex=True).str.upper()
    return names.map(dict(zip(distinct, plain.replace(_SEX_AND_MITOCHONDRIAL), strict=True))).astype("str")


def read_files(source: str | Path | Sequence[str | Path], read: Callable[[Path, str], pd.DataFrame]) -> pd.DataFrame:
    """Stack the tables of a file, a list of files or a folder; `read` takes a path and the sample that it names."""
    paths = [Path(path).expanduser() for path in ([source] if isinstance(source, str | Path) else source)]
    if len(paths) == 1 and paths[0].is_dir():
        paths = sorted(path for path in paths[0].iterdir() if _ENDINGS.search(path.name) and path.name[0] != ".")
    if not paths:
        raise FileNotFoundError(f"There are no files to read in {source!r}.")
    tables = []
    origins: dict[str, Path] = {}
    for path in paths:
        tables.append(read(existing_file(path), _ENDINGS.sub("", path.name)))
        for sample in tables[-1]["sample"].unique():
            if origins.setdefault(sample, path) is not path:
                raise ValueError(f"The sample {sample!r} is in both {origins[sample]} and {path}. Keep one.")
    return pd.concat(tables, ignore_index=True)
