"""Read the files that quantifiers write for one sample each, and join them by gene."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.inputs import preview
from unbulk._core.log import logger
from unbulk._io.bulk import Bulk, named_rows, table_bulk
from unbulk._io.clinical import storable
from unbulk._io.columns import plain_name
from unbulk._io.sheet import read_sheet
from unbulk._io.tables import PARQUET
from unbulk._io.text import WORKBOOKS, file_type

if TYPE_CHECKING:
    from collections.abc import Collection, Mapping, Sequence
    from pathlib import Path

    from unbulk._io.sheet import Sheet


@dataclass(frozen=True)
class _Format:
    """A quantifier's columns of values by unit, as plain names, and the names that it gives its files, best first."""

    columns: Mapping[str, str]
    files: tuple[str, ...]
    length: str | None = None


_FORMATS = {
    "salmon": _Format({"counts": "numreads", "tpm": "tpm"}, ("quant.genes.sf", "quant.sf", ".sf"), "effectivelength"),
    "kallisto": _Format({"counts": "estcounts", "tpm": "tpm"}, ("abundance.tsv",), "efflength"),
    "RSEM": _Format(
        {"counts": "expectedcount", "tpm": "tpm", "fpkm": "fpkm"},
        ("genes.results", "isoforms.results"),
        "effectivelength",
    ),
    "TCGA's RSEM": _Format({"counts": "rawcount", "linear": "scaledestimate"}, ()),
    "GDC's STAR": _Format(
        {"counts": "unstranded", "tpm": "tpmunstranded", "fpkm": "fpkmunstranded"}, ("star_gene_counts.tsv",)
    ),
    "STAR": _Format({}, ("ReadsPerGene.out.tab",)),
}
_TABLES = (".tsv", ".csv", ".txt", ".tab", ".counts", ".count", ".htseq", ".out", ".gct", *PARQUET, *WORKBOOKS)
_NOT_DATA = re.compile(
    r"readme|manifest|annotations\.txt|md5|sample_?sheet|^log\b|\.log\b|summary|^[.~]", re.IGNORECASE
)
_SUFFIXES = re.compile(
    r"((^|[._-])(gz|bz2|xz|tsv|csv|txt|tab|out|sf|quant|genes|isoforms|results|rsem|abundance|htseq|counts?|"
    r"ReadsPerGene|rna_seq|augmented|star_gene_counts|featureCounts))+$|ReadsPerGene\.out\.tab(\.gz)?$",
    re.IGNORECASE,
)
_STRANDED = 0.8  # share of the reads on one strand, from which a library counts as stranded


def files_in(folder: Path, ignore: Collection[Path]) -> list[Path]:
    """List a folder's quantifications at any depth, or else its tables."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file() and path.resolve() not in ignore)
    paths = [path for path in paths if not any(part.startswith(".") for part in path.relative_to(folder).parts)]
    found: dict[str, list[Path]] = {}
    for tool, known in _FORMATS.items():
        for ending in reversed(known.files):
            if matches := [path for path in paths if path.name.removesuffix(".gz").endswith(ending)]:
                found[tool] = max(matches, found.get(tool, []), key=len)
    if len(found) > 1:
        raise ValueError(f"{folder} holds output of {' and '.join(found)}. Pass a list of the files of one of them.")
    tables = [path for path in paths if file_type(path) in _TABLES and not _NOT_DATA.search(path.name)]
    chosen = next(iter(found.values()), tables)
    if not chosen:
        raise ValueError(f"{folder} holds no tables of expression. It has {preview(p.name for p in paths)}.")
    if len(chosen) < len(paths):
        logger.info(
            "Reading %d files, and not %s.", len(chosen), preview(sorted({p.name for p in set(paths) - set(chosen)}), 5)
        )
    return chosen


def read_files(paths: Sequence[Path], unit: str | None, genes_in: str | None) -> Bulk:
    """Read and stack files that hold the same genes, in any order."""
    parts: list[Bulk] = []
    lengths = []
    for path, name in zip(paths, _sample_names(paths), strict=True):
        sheet = read_sheet(path)
        part = _one_sample(sheet, name, unit) or table_bulk(sheet, genes_in)
        if (
            len(paths) > 1
            and len(part.obs) == 1
            and re.fullmatch(r"(raw_?)?counts?|reads|value|tpm|fpkm", part.obs.index[0], re.I)
        ):
            part.obs.index = pd.Index([name])
        if parts:
            _align(part, parts[0], path, paths[0])
        if "effective_length" in part.var:
            lengths.append(part.var["effective_length"].to_numpy(np.float32))
        part.var = parts[0].var if parts else part.var
        parts.append(part)
    bulk = parts[0]
    if len(parts) > 1:
        bulk.values, bulk.obs = np.concatenate([p.values for p in parts]), pd.concat([p.obs for p in parts])
    if lengths:
        bulk.var["effective_length"] = np.sum(lengths, axis=0) / np.maximum(np.count_nonzero(lengths, axis=0), 1)
    return bulk


def _one_sample(sheet: Sheet, name: str, unit: str | None) -> Bulk | None:
    """Read a quantifier's file; None for any other table."""
    obs = pd.DataFrame({"file": [sheet.where]}, index=[name])
    if sheet.names and not any(sheet.names):
        is_star = len(sheet.names) == 3 and (
            "ReadsPerGene" in sheet.where or "N_noFeature" in sheet.labels[:4].to_numpy()
        )
        if len(sheet.names) > 1 and not is_star:
            raise ValueError(f"{sheet.where} has no header that names its samples. Add one, starting with 'gene'.")
        var, values = named_rows(sheet)
        column = _strand(values) if is_star else 0
        if is_star:
            obs["strand"] = ("unstranded", "forward", "reverse")[column]
        var = var.set_axis(["gene_name"][: var.shape[1]], axis="columns")
        return Bulk(values[[column]], obs, var)
    names = [plain_name(name) for name in sheet.names] if len(sheet.names) < 10 else []
    for tool, known in _FORMATS.items():
        if known.columns and names and known.columns["counts"] in names and len(set(names)) == len(names) > 1:
            unit = unit or "counts"
            if known.columns.get(unit) not in names:
                raise ValueError(
                    f"{sheet.where} is {tool} output, which has no {unit}. Leave `unit` out to read counts."
                )
            var, values = named_rows(sheet)
            for length in [name for name in var if plain_name(name) == known.length]:
                lengths = storable(var.pop(length).to_frame(), sheet.separator).iloc[:, 0]
                var["effective_length"] = pd.to_numeric(lengths, "coerce").to_numpy()
            bulk = Bulk(values[[names.index(known.columns[unit])]], obs, var, sheet.separator, unit)
            names_transcripts = sheet.labels.columns.map(plain_name).isin(["name", "targetid"]).any()
            bulk.of_transcripts = bool(names_transcripts and "genes." not in sheet.where)
            return bulk
    return None


def _strand(counts: np.ndarray) -> int:
    """Choose among STAR's unstranded, forward and reverse counts."""
    _, forward, reverse = counts.sum(axis=1, dtype=np.float64)
    return 1 if forward > _STRANDED * (forward + reverse) else 2 if reverse > _STRANDED * (forward + reverse) else 0


def _sample_names(paths: Sequence[Path]) -> list[str]:
    """Name samples after their files, or after their folders where the files have a tool's fixed name."""
    names = [_SUFFIXES.sub("", path.name).rstrip("._-") for path in paths]
    if all(names) and len(set(names)) == len(names):
        return names
    for level in range(min(len(path.absolute().parents) for path in paths)):
        folders = [path.absolute().parents[level].name for path in paths]
        if len(set(folders)) == len(folders):
            return folders
    return [name or path.absolute().parent.name for name, path in zip(names, paths, strict=True)]


def _align(part: Bulk, first: Bulk, path: Path, first_path: Path) -> None:
    mine, theirs = part.var.index, first.var.index
    if mine.equals(theirs):
        return
    if len(mine) != len(theirs) or not (mine.sort_values() == theirs.sort_values()).all():
        shorter, n_genes = min((path, len(mine)), (first_path, len(theirs)), key=lambda pair: pair[1])
        raise ValueError(
            f"{path} ({len(mine)} genes) and {first_path} ({len(theirs)}) differ in "
            f"{preview(mine.symmetric_difference(theirs), 4)}. Either {shorter.name} is truncated at about line "
            f"{n_genes}, or the files were made with different annotations: read those apart."
        )
    order = np.empty(len(mine), int)
    order[theirs.argsort(kind="stable")] = mine.argsort(kind="stable")
    part.values, part.var = part.values[:, order], part.var.iloc[order]
