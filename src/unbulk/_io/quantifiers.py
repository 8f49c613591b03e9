"""Read the files that quantifiers write for one sample each, and join them by gene."""

import re
from collections.abc import Collection, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from unbulk._core.inputs import preview
from unbulk._core.log import logger
from unbulk._io.bulk import Bulk, named_rows, sheet_label, table_bulk
from unbulk._io.clinical import storable
from unbulk._io.columns import ambiguous, find_columns
from unbulk._io.samples import names_from_paths
from unbulk._io.sheet import Sheet, read_sheet
from unbulk._io.tables import PARQUET
from unbulk._io.text import WORKBOOKS, file_type

# How the names of each quantifier's files end, best first.
_FILES = {"salmon": ("quant.genes.sf", "quant.sf", ".sf"), "RSEM": ("genes.results", "isoforms.results")}
_FILES |= {"kallisto": ("abundance.tsv",), "GDC's STAR": ("star_gene_counts.tsv",), "STAR": ("ReadsPerGene.out.tab",)}
_TABLES = (".tsv", ".csv", ".txt", ".tab", ".counts", ".count", ".htseq", ".out", ".gct", *PARQUET, *WORKBOOKS)
_NOT_DATA = r"(?i)readme|manifest|annotations\.txt|md5|sample_?sheet|^(log|metadata|clinical)\b|\.log\b|summary|^[.~]"
SUFFIXES = re.compile(
    r"(?i)((^|[._-])(gz|bz2|xz|tsv|csv|txt|tab|out|sf|quant|genes|isoforms|results|rsem|abundance|htseq|counts?|"
    r"ReadsPerGene|rna_seq|augmented|star_gene_counts|featureCounts|[fr]pkm|uq|tpm))+$|ReadsPerGene\.out\.tab(\.gz)?$"
)
_NO_NAME = r"(?i)values?|expr(ession)?|abundance|x|v2"
_STRANDED = 0.8  # share of the reads on one strand, from which a library counts as stranded


def files_in(folder: Path, ignore: Collection[Path]) -> list[Path]:
    """List a folder's quantifications at any depth, or else its tables."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file() and path.resolve() not in ignore)
    paths = [path for path in paths if not any(part.startswith(".") for part in path.relative_to(folder).parts)]
    ending_in = {end: [p for p in paths if p.name.removesuffix(".gz").endswith(end)] for end in chain(*_FILES.values())}
    found = {tool: most for tool, ends in _FILES.items() if (most := max((ending_in[end] for end in ends), key=len))}
    if len(found) > 1:
        raise ValueError(f"{folder} holds output of {' and '.join(found)}. Pass a list of the files of one of them.")
    tables = [path for path in paths if file_type(path) in _TABLES and not re.search(_NOT_DATA, path.name)]
    chosen = next(iter(found.values()), tables)
    if not chosen:
        raise ValueError(f"{folder} holds no tables of expression. It has {preview(p.name for p in paths)}.")
    if others := sorted({path.name for path in set(paths) - set(chosen)}):
        logger.info("Reading %d files, and not %s.", len(chosen), preview(others, 5))
    return chosen


def read_files(paths: Sequence[Path], unit: str | None, genes_in: str | None) -> list[Bulk]:
    """Read each file. Files of one sample each, which must hold the same genes in any order, are stacked into one."""
    parts: list[Bulk] = []
    lengths = []
    for path, name in zip(paths, names_from_paths(paths, SUFFIXES), strict=True):
        sheet = read_sheet(path)
        part = table_bulk(sheet, genes_in, unit) if any(sheet.names) or not sheet.names else _headerless(sheet)
        if list(part.obs.index) == [""] or (len(paths) > 1 and re.fullmatch(_NO_NAME, "|".join(part.obs.index))):
            part.obs = part.obs.set_axis([name]).assign(file=sheet.where)
        if len(part.obs) == 1 and (not parts or len(parts[0].obs) == 1):
            _align(part, parts[0] if parts else part)
            for column in find_columns(part.var.filter(regex="^[Ee]ff").columns, "length"):
                own = storable(part.var.pop(column).to_frame(), sheet.separator).iloc[:, 0]
                lengths.append(pd.to_numeric(own, "coerce").to_numpy(np.float32))
            if parts:  # a thousand copies of the genes' names would not fit in memory
                part.var, part.sheet = parts[0].var, parts[0].sheet
        parts.append(part)
    bulk = parts[0]
    if any(len(part.obs) > 1 for part in parts):
        return parts
    bulk.values, bulk.obs = np.concatenate([p.values for p in parts]), pd.concat([p.obs for p in parts])
    if lengths:
        bulk.var["effective_length"] = np.sum(lengths, axis=0) / np.maximum(np.count_nonzero(lengths, axis=0), 1)
    return [bulk]


def _headerless(sheet: Sheet) -> Bulk:
    """Read HTSeq's one column, or the right one of STAR's unstranded, forward and reverse counts."""
    is_star = len(sheet.names) == 3 and ("ReadsPerGene" in sheet.where or "N_noFeature" in sheet.labels[:4].to_numpy())
    if len(sheet.names) > 1 and not is_star:
        raise ValueError(f"{sheet.where} has no header that names its samples. Add one, starting with 'gene'.")
    (var, values), obs, column = named_rows(sheet), pd.DataFrame(index=[""]), 0
    if is_star:
        _, forward, reverse = values.sum(axis=1, dtype=np.float64)
        column = 1 if forward > _STRANDED * (forward + reverse) else 2 * int(reverse > _STRANDED * (forward + reverse))
        obs["strand"] = ("unstranded", "forward", "reverse")[column]
    var = var.set_axis(["gene_name"][: var.shape[1]], axis="columns")
    return Bulk(values[[column]], obs, var, sheet, sheet_label(sheet))


def _align(part: Bulk, first: Bulk) -> None:
    mine, theirs, path, first_path = part.var.index, first.var.index, part.sheet.where, first.sheet.where
    if len(quantities := {part.label.quantity, first.label.quantity} - {None}) > 1:
        raise ambiguous(f"The unit of {path} and {first_path}", "it", quantities, "Pass the files of one unit.")
    if mine.equals(theirs):
        return
    if len(mine) != len(theirs) or not (mine.sort_values() == theirs.sort_values()).all():
        raise ValueError(
            f"{path} ({len(mine)} genes) and {first_path} ({len(theirs)}) differ in "
            f"{preview(mine.symmetric_difference(theirs), 4)}. {path if len(mine) < len(theirs) else first_path} "
            "is truncated, or they were made with different annotations: then pass a list of each cohort's folder."
        )
    order = mine.argsort(kind="stable")[np.argsort(theirs.argsort(kind="stable"))]
    part.values, part.var = part.values[:, order], part.var.iloc[order]
