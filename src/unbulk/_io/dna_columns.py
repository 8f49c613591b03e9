"""Find and parse the columns that tables of variants, segments and probes share."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from unbulk._core.inputs import preview
from unbulk._core.text import as_labels, as_text
from unbulk._io.columns import find_columns, holds, plain_name
from unbulk._io.numbers import MISSING
from unbulk._io.samples import names_from_paths
from unbulk._io.tables import existing_file

type Source = str | Path | Sequence[str | Path] | pd.DataFrame

_SEX_AND_MITOCHONDRIAL = {"23": "X", "24": "Y", "25": "MT", "M": "MT"}
_NO_SAMPLES = ("gene_id", "symbol", "entrez", "position", "start", "end", "annotation", "description")
_EXTENSION = r"\.(txt|tsv|csv|xlsx|maf|vcf|bcf|seg|cns|cncf|b?gz|bz2)"
# What callers add to a sample's name, or put in its place.
_TAGS = re.compile(
    r"(?i)((^|[._])(somatic|results|variants|segments(_raw)?|subclones|dnacopy|cncf|filtered|(bam_)?ratio)"
    r"|(^|\.)(call(ed)?|segs?|raw|purple|cnv|snvs?|snp|indels?|modelfinal|cr|maf|vcf|seqz|copynumber|caveman)"
    rf"|\.(mutect2?|strelka2?)|{_EXTENSION})+$"
)


class Columns:
    """A table's columns, looked up by what they hold: the roles of `NAMES`."""

    def __init__(self, table: pd.DataFrame, origin: str) -> None:
        self.header = table.attrs.get("header", list(table.columns))  # also the columns that were not read
        self.table, self.origin = table.reset_index(drop=True).dropna(how="all"), origin

    def has(self, *roles: str) -> bool:
        """Tell whether any of these columns is there."""
        return bool(find_columns(self.table.columns, *roles))

    def require(self, wanted: Mapping[str, str]) -> None:
        """Refuse a table that lacks any of these things, each of which may have several roles."""
        if missing := [what for what, roles in wanted.items() if not self.has(*roles.split())]:
            present = f"It needs a header that names them, and has {preview(self.header, most=25)}."
            raise ValueError(f"{self.origin} has no column for {', or for '.join(missing)}. {present}")

    def text(self, *roles: str) -> pd.Series:
        """Return the best of these columns as text; all NaN if there is none."""
        return as_labels(self._first(roles))

    def numbers(self, *roles: str) -> pd.Series:
        """Return the best of these columns as floats; all NaN if there is none."""
        column = self._first(roles)
        if pd.api.types.is_numeric_dtype(column):
            return column.astype(float).replace([-np.inf, np.inf], np.nan)
        text = as_labels(column).fillna("")
        numbers = pd.to_numeric(text.str.rstrip("% "), errors="coerce").astype(float)
        if len(words := text[numbers.isna() & ~text.str.lower().isin([gap.lower() for gap in MISSING])].unique()):
            raise ValueError(f"Column {column.name!r} of {self.origin} must hold numbers, but has {preview(words, 3)}.")
        return numbers.replace([-np.inf, np.inf], np.nan) / np.where(text.str.endswith("%"), 100, 1)

    def located(self, sample: str | None, **positions: str) -> pd.DataFrame:
        """Return the sample, chromosome and positions, which every row must have."""
        if (samples := self._samples()) is None and sample is None:
            self.require({"the sample (such as `sample`)": "sample"})
        table = pd.DataFrame({"chromosome": plain_chromosomes(self.text("chromosome"))})
        table.insert(0, "sample", sample if samples is None else samples)
        table = table.assign(**{name: self.numbers(*roles.split()) for name, roles in positions.items()})
        if table["sample"].astype(str).str.lower().isin(["total", "sum"]).any():
            raise ValueError(f"{self.origin} has a row of totals. Remove it.")
        if (gaps := table.isna()).any(axis=None):
            where = f"{gaps.any(axis=1).sum()} rows, first in data row {gaps.any(axis=1).idxmax() + 1}"
            raise ValueError(f"{self.origin} lacks the {' or '.join(table.columns[gaps.any()])} in {where}. Mend them.")
        if (table[list(positions)] < 300).all(axis=None) and (table[list(positions)] % 1).any(axis=None):
            raise ValueError(f"{self.origin} has positions with decimals, as megabases have. Give them in bases.")
        return table.astype(dict.fromkeys(positions, np.int64))

    def _samples(self) -> pd.Series | None:
        """Find the samples by their column's name, or else in an `ID` or, as in SEG, first column that is no row id."""
        if self._first(("sample", "tumour", "patient")).notna().any():
            return self.text("sample", "tumour", "patient")
        first = [name for name, after in pairwise(self.table.columns[:3]) if holds(after, "chromosome")]
        first = [name for name in first if plain_name(name) == "name" or not holds(name, *_NO_SAMPLES)]
        for name in (*find_columns(self.table.columns, "id"), *first):
            labels = as_labels(self.table[name])
            is_count = labels.str.isdigit().all() and (len(labels) > 1 or holds(name, "row_number"))
            names_rows = labels.is_unique and (len(labels) > 10 or is_count)
            if not names_rows and labels.notna().any() and not labels.str.match(r"rs\d|\.$", na=False).any():
                return labels
        return None

    def _first(self, roles: Sequence[str]) -> pd.Series:
        found = (self.table[name] for name in find_columns(self.table.columns, *roles))
        return next((column for column in found if column.notna().any()), pd.Series(np.nan, self.table.index))


def plain_chromosomes(names: pd.Series) -> pd.Series:
    """Spell chromosomes as 1 to 22, X, Y and MT."""
    prefix = re.compile(r"^(chr(om(osome)?)?[ _]?|NC_)?0*|\.\d+$", re.I)  # also RefSeq's, as in NC_000007.14
    plain = {name: prefix.sub("", name).upper() for name in names.dropna().unique()}
    return as_text(names.map({name: _SEX_AND_MITOCHONDRIAL.get(short, short) for name, short in plain.items()}))


def read_files(source: str | Path | Sequence[str | Path], read: Callable[[Path, str], pd.DataFrame]) -> pd.DataFrame:
    """Stack the tables of a file, a list of files or a folder; `read` takes a path and the sample that it names."""
    paths = [Path(path).expanduser() for path in ([source] if isinstance(source, str | Path) else source)]
    if len(paths) == 1 and (folder := paths[0]).is_dir():
        paths = sorted(path for path in folder.glob("[!.]*") if re.fullmatch(_EXTENSION, path.suffix.lower()))
        paths = paths or sorted(p for p in folder.rglob("[!.]*") if re.search(r"\.(vcf|maf|seg|cns)(\.gz)?$", p.name))
    if not paths:
        raise FileNotFoundError(f"There are no files to read in {source!r}.")
    tables = list(map(read, map(existing_file, paths), names_from_paths(paths, _TAGS, of_folders=True)))
    origins: dict[str, Path] = {}
    for path, table in zip(paths, tables, strict=True):
        # A sample's indels may have a file of their own.
        for sample in (table[table["is_snv"]] if "is_snv" in table else table)["sample"].unique():
            if origins.setdefault(sample, path) is not path:
                raise ValueError(f"The sample {sample!r} is in both {origins[sample]} and {path}. Keep one.")
    return pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)
