"""Read somatic variants from MAF and VCF files."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.inputs import preview, require_known
from unbulk._io.columns import plain_name
from unbulk._io.dna_columns import CHROMOSOME, SAMPLE, Columns, read_files
from unbulk._io.samples import is_tcga_normal
from unbulk._io.tables import read_table

if TYPE_CHECKING:
    from pathlib import Path

    from unbulk._io.dna_columns import Source

_POSITION = ("startposition", "position", "pos", "start")
_ALT_COUNT = ("taltcount", "altcount", "tumoraltcount", "altcounts", "varcounts", "tumorvarreads", "altreads")
_REF_COUNT = ("trefcount", "refcount", "tumorrefcount", "refcounts", "tumorrefreads", "refreads")
_DEPTH = ("tdepth", "depth", "tumordepth", "total", "totalcount", "dp")
_VAF = ("tvaf", "vaf", "tumorvaf", "tumorvarfreq", "tumorf", "itumorvafwu", "itumorvaf")
_GENE, _REF, _ALT = ("hugosymbol", "gene"), ("referenceallele", "ref"), ("tumorseqallele2", "alt")
_FLAGS = ("issnv", "varianttype", "passed", "filter", "mutationstatus")
_USED = {*SAMPLE, *CHROMOSOME, *_POSITION, *_ALT_COUNT, *_REF_COUNT, *_DEPTH, *_VAF, *_GENE, *_REF, *_ALT, *_FLAGS}
# The last two mark every variant of an amplified library, and say nothing against any one.
_PASSING = {"", ".", "pass", "wga", "native_wga_mix"}


def tidy_variants(source: Source, *, sample: str | None = None) -> pd.DataFrame:
    """Return the table that `pp.read_snvs` describes."""
    if isinstance(source, pd.DataFrame):
        return _tidy(Columns(source, "The table of variants"), sample)
    return read_files(source, partial(_read_file, tumour=sample))


def _read_file(path: Path, name: str, tumour: str | None) -> pd.DataFrame:
    is_vcf = {".vcf", ".bcf"} & {suffix.lower() for suffix in path.suffixes[-2:]}
    if is_vcf:
        return _tidy(Columns(_read_vcf(path, name, tumour), str(path)), name)
    header: list[str] = []

    def is_used(column: str) -> bool:  # a MAF has a hundred columns or more
        header.append(column)
        return plain_name(column) in _USED

    return _tidy(Columns(read_table(path, columns=is_used), str(path), header), tumour or name)


def _tidy(columns: Columns, sample: str | None) -> pd.DataFrame:
    columns.require({"the chromosome": CHROMOSOME, "the position (such as `Start_Position`)": _POSITION})
    table = columns.located(sample, position=_POSITION)
    table["gene"] = columns.text(_GENE)
    table["ref"] = columns.text(_REF)
    table["alt"] = columns.text(_ALT)
    # In an allele's place, `alt` may hold its count.
    counted = ("alt",) if table["alt"].str.isdigit().any() else ()
    alt_count, vaf = columns.numbers((*_ALT_COUNT, *counted)), columns.numbers(_VAF)
    vaf = vaf / 100 if vaf.max() > 1 else vaf
    depth = (alt_count + columns.numbers(_REF_COUNT)).fillna(columns.numbers(_DEPTH))
    alt_count = alt_count.fillna((vaf * depth).round())
    # cBioPortal writes -1 for a count that it does not have.
    known = (alt_count >= 0) & (depth > 0)
    if (alt_count[known] > depth[known]).any() or (vaf > 1).any():
        raise ValueError(f"{columns.origin} has variants with more mutant reads than reads. Check its count columns.")
    table["alt_count"], table["depth"] = alt_count.where(known), depth.where(known)
    table["vaf"] = (alt_count / depth).where(known, vaf.where(vaf >= 0))
    if len(table) and table["vaf"].isna().all():
        raise ValueError(
            f"{columns.origin} has no read counts (`t_alt_count` with `t_ref_count` or `t_depth`) or allele "
            f"frequencies (`vaf`), which purity is read from. Its columns are {preview(columns.header, 25)}."
        )
    if counted:
        table["alt"] = columns.text(())
    table["is_snv"] = _is_snv(columns, table)
    table["passed"] = _passed(columns)
    return table.reset_index(drop=True)


def _is_snv(columns: Columns, table: pd.DataFrame) -> pd.Series:
    if columns.has(("issnv",)):
        return columns.text(("issnv",)).str.lower().isin(["true", "1"])
    bases = table[["ref", "alt"]].apply(lambda allele: allele.isna() | allele.str.upper().isin(list("ACGT")))
    return bases.all(axis=1) & ~columns.text(("varianttype",)).str.upper().isin(["INS", "DEL", "DNP", "TNP", "ONP"])


def _passed(columns: Columns) -> pd.Series:
    if columns.has(("passed",)):
        return columns.text(("passed",)).str.lower().isin(["true", "1"])
    flags = columns.text(("filter",)).fillna("").str.lower()
    passing = [flag for flag in flags.unique() if set(flag.replace(";", ",").split(",")) <= _PASSING]
    return flags.isin(passing) & ~columns.text(("mutationstatus",)).str.lower().isin(["germline", "loh"])


def _read_vcf(path: Path, name: str, tumour: str | None) -> pd.DataFrame:
    try:
        from cyvcf2 import VCF
    except ImportError as error:
        raise ImportError('Reading VCF needs cyvcf2: `pip install cyvcf2`, or `pip install ".[vcf]"`.') from error

    reader = VCF(str(path))
    try:
        tumours = _tumour_columns(reader.samples, reader.raw_header, tumour, path)
        rows = []
        for record in reader:
            for column in tumours:
                label = reader.samples[column]
                label = name if label.upper() in ("TUMOR", "TUMOUR") else label
                counts = _allele_counts(record, column)
                rows += [
                    (label, record.CHROM, record.POS, record.REF, allele, count, counts.sum(), record.FILTER or "PASS")
                    for allele, count in zip(record.ALT, counts[1:], strict=False)
                    if count != 0
                ]
    finally:
        reader.close()
    return pd.DataFrame(rows, columns=["sample", "chrom", "pos", "ref", "alt", "alt_count", "depth", "filter"])


def _tumour_columns(samples: list[str], header: str, tumour: str | None, path: Path) -> list[int]:
    if tumour is not None:
        require_known(tumour, samples, "VCF sample")
        return [samples.index(tumour)]
    lines = set(header.splitlines())
    is_normal = is_tcga_normal(samples) | np.array(
        [sample.upper() == "NORMAL" or f"##normal_sample={sample}" in lines for sample in samples], bool
    )
    declared = [index for index, sample in enumerate(samples) if f"##tumor_sample={sample}" in lines]
    others = np.flatnonzero(~is_normal).tolist()
    if not declared and len(others) != 1:
        raise ValueError(f"{path} does not say which is the tumour. Pass `sample=` as one of {preview(samples)}.")
    return declared or others


def _allele_counts(record: Any, column: int) -> np.ndarray:
    """Return the reads of the reference and of each other allele; NaN where the record does not give them."""
    alleles, fields = [record.REF, *record.ALT], record.FORMAT
    if "AD" in fields and "RD" in fields:  # VarScan
        counts = np.r_[record.format("RD")[column], record.format("AD")[column]]
    elif "AD" in fields:
        counts = record.format("AD")[column][: len(alleles)]
    elif all(f"{allele}U" in fields for allele in alleles):  # Strelka
        counts = np.array([record.format(f"{allele}U")[column][0] for allele in alleles])
    else:
        counts = np.full(len(alleles), -1)
    return np.where(counts >= 0, counts, np.nan)
