"""Read copy-number segments, or make them from per-SNP values."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import expit

from unbulk._core.blocks import map_items
from unbulk._core.log import logger
from unbulk._io.dna_columns import CHROMOSOME, Columns, read_files
from unbulk._io.tables import read_table

if TYPE_CHECKING:
    from collections.abc import Callable

    from unbulk._io.dna_columns import Source

type Segmenter = Callable[[pd.DataFrame], pd.DataFrame]

_START = ("start", "locstart", "startpos", "startposition", "segstart")
_END = ("end", "locend", "endpos", "endposition", "segend", "stop")
_POSITION = ("position", "pos")
_LOG_RATIO = ("log2ratio", "segmean", "segmentmean", "log2", "logr", "cnlrmedian", "meanlog2copyratio", "logratio")
_RATIO = ("normalizedratio", "depthratio", "ratio")
_BAF = ("baf", "bf", "minorallelefractionposterior50")
_MAJOR = ("nmajor", "majorcopynumber", "majorcn", "cn1")
_COPY_NUMBER = ("copynumber", "tcnem", "tcn", "totalcn", "cn", "cnt")
_COUNTS = {
    "n_probes": ("nprobes", "nummark", "numprobes", "probes", "nummarkers", "numpointscopyratio"),
    "n_het": ("nhet", "nbaf", "numpointsallelefraction"),
    "covered_bases": ("coveredbases", "effseglen"),
    "minor_copy_number": ("minorcopynumber", "nminor", "minorcn", "lcnem", "lcn", "cn2"),
}
_VALUES = ("log2_ratio", "baf", "n_probes", "n_het", "covered_bases", "copy_number", "minor_copy_number")


def tidy_segments(source: Source, segment: Segmenter, *, sample: str | None = None) -> pd.DataFrame:
    """Return the table that `pp.read_segments` describes. `segment` turns one sample's SNPs into segments."""
    if isinstance(source, pd.DataFrame):
        return _tidy(Columns(source, "The table of segments"), sample, segment)
    return read_files(source, lambda path, name: _tidy(Columns(read_table(path), str(path)), sample or name, segment))


def _tidy(columns: Columns, sample: str | None, segment: Segmenter) -> pd.DataFrame:
    is_per_snp = columns.has(_POSITION) and not columns.has(_END)
    table = _from_probes(columns, sample, segment) if is_per_snp else _from_segments(columns, sample)
    return table.reindex(columns=["sample", "chromosome", "start", "end", *_VALUES]).reset_index(drop=True)


def _from_segments(columns: Columns, sample: str | None) -> pd.DataFrame:
    level = "the log2 ratio (such as `seg.mean`) or the copy number"
    columns.require(
        {"the chromosome": CHROMOSOME, "the start": _START, "the end": _END}
        | {level: (*_LOG_RATIO, *_RATIO, *_COPY_NUMBER, *_MAJOR)}
    )
    table = columns.located(sample, start=_START, end=_END)
    if (table["end"] < table["start"]).any():
        raise ValueError(f"{columns.origin} has segments that end before they start. Check its columns.")
    if columns.has(("log2",)) and columns.has(("gene",)):  # CNVkit counts from 0
        table["start"] += 1
    table["log2_ratio"] = _log_ratios(columns)
    # FACETS gives the square of the alleles' log odds ratio.
    table["baf"] = _frequencies(columns, _BAF).fillna(expit(-np.sqrt(columns.numbers(("mafr",)).clip(lower=0))))
    table["baf"] = np.minimum(table["baf"], 1 - table["baf"])
    for name, names in _COUNTS.items():
        table[name] = columns.numbers(names)
    table["copy_number"] = columns.numbers(_COPY_NUMBER).fillna(columns.numbers(_MAJOR) + table["minor_copy_number"])
    return table


def _from_probes(columns: Columns, sample: str | None, segment: Segmenter) -> pd.DataFrame:
    columns.require({"the chromosome": CHROMOSOME, "`logr`": (*_LOG_RATIO, *_RATIO), "`baf`": _BAF})
    probes = columns.located(sample, position=_POSITION)
    probes["log2_ratio"], probes["baf"] = _log_ratios(columns), _frequencies(columns, _BAF)
    germline = ("germlinebaf", "normalbaf")
    if columns.has(germline):
        probes["baf"] = probes["baf"].where(_frequencies(columns, germline).between(0.3, 0.7))
    else:
        logger.info("%s has no `germline_baf`, so every SNP with a `baf` is taken as heterozygous.", columns.origin)
        if (probes["baf"].dropna().sub(0.5).abs() > 0.45).mean() > 0.5:
            raise ValueError(
                f"Most B-allele frequencies in {columns.origin} are near 0 or 1, as at homozygous SNPs. "
                "Add the normal sample's as a column `germline_baf`."
            )
    probes = probes[np.isfinite(probes["log2_ratio"])]
    if probes.empty:
        raise ValueError(f"{columns.origin} has no SNP with a log ratio.")
    return pd.concat(map_items(segment, [rows for _, rows in probes.groupby("sample", sort=False)]))


def _log_ratios(columns: Columns) -> pd.Series:
    if not columns.has(_LOG_RATIO):
        return np.log2(columns.numbers(_RATIO).clip(lower=1e-3))
    ratios = columns.numbers(_LOG_RATIO)
    if len(ratios) >= 20 and ratios.min() >= 0 and ratios.median() > 0.7:
        raise ValueError(
            f"The log2 ratios in {columns.origin} are never negative, and their median is {ratios.median():.2g}. "
            "If they are linear ratios or copy numbers, name the column `ratio` or `copy_number`."
        )
    return ratios


def _frequencies(columns: Columns, names: tuple[str, ...]) -> pd.Series:
    values = columns.numbers(names)
    if values.min() < -0.1 or values.max() > 1.1:
        raise ValueError(f"The B-allele frequencies in {columns.origin} must lie between 0 and 1.")
    return values.clip(0, 1)
