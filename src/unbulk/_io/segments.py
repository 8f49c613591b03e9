"""Read copy-number segments, or make them from per-SNP values."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from unbulk._core.blocks import map_items
from unbulk._core.inputs import preview
from unbulk._core.log import logger
from unbulk._io.columns import ambiguous, plain_name
from unbulk._io.dna_columns import Columns, Source, read_files
from unbulk._io.numbers import is_number
from unbulk._io.tables import read_table

type Segmenter = Callable[[pd.DataFrame], pd.DataFrame]

_VALUES = ("log2_ratio", "baf", "n_probes", "n_het", "covered_bases", "copy_number", "minor_copy_number")
_MOST_OVERLAP = 0.02  # of a sample's bases; a liftover leaves a little
_ASCAT_NGS = ["row", "chromosome", "start", "end", "normal_total", "normal_minor", "copy_number", "minor_copy_number"]


def tidy_segments(source: Source, segment: Segmenter, *, sample: str | None = None) -> pd.DataFrame:
    """Return the table that `pp.read_segments` describes. `segment` turns one sample's SNPs into segments."""

    def read(path: Path, name: str) -> pd.DataFrame:
        table = read_table(path)
        preamble, header = table.attrs.get("preamble", ""), table.attrs.get("header", [""])
        if "##fileformat=VCF" in preamble:
            raise ValueError(f"{path} is a VCF. Pass the caller's table of segments, such as its .seg file.")
        named = re.search(r"(?m)^@RG\t.*SM:([^\t\n]+)", preamble)  # GATK names its sample
        if "copynumber.caveman" in path.name and table.shape[1] == 8 and is_number(header[0]):
            table = pd.DataFrame([header[:8], *table.to_numpy(object)], columns=_ASCAT_NGS).iloc[:, 1:]
        return _tidy(Columns(table, str(path)), sample or (named[1] if named else name), segment)

    if isinstance(source, pd.DataFrame):
        return _tidy(Columns(source, "The table of segments"), sample, segment)
    return read_files(source, read)


def _tidy(columns: Columns, sample: str | None, segment: Segmenter) -> pd.DataFrame:
    # Calls are relative to a sample's median level, which gains and losses alone do not show.
    status, names = columns.text("status").fillna("").str.lower(), set(map(plain_name, columns.header))
    is_freec = "wilcoxonranksumtestpvalue" in names or (names & {"gain", "loss"} and not columns.has("chromosome"))
    if is_freec or (len(status) and status.isin(["gain", "loss"]).all()):
        raise ValueError(f"{columns.origin} lists only the altered regions. Pass Control-FREEC's `_ratio.txt`.")
    if {"chromosome", "start", "ratio", "medianratio"} <= names:
        columns = Columns(_from_windows(columns), columns.origin)
    is_per_snp = columns.has("position") and not columns.has("end")
    table = _from_probes(columns, sample, segment) if is_per_snp else _from_segments(columns, sample)
    return table.reindex(columns=["sample", "chromosome", "start", "end", *_VALUES]).reset_index(drop=True)


def _from_windows(columns: Columns) -> pd.DataFrame:
    """Join Control-FREEC's windows, each of which has its segment's median ratio."""
    windows = columns.located("", start="start").assign(ratio=columns.numbers("median_ratio"))
    windows = windows.assign(copy_number=columns.numbers("copy_number")).query("ratio >= 0")
    levels = windows[["chromosome", "ratio", "copy_number"]].fillna(-1)
    gaps = windows["start"].diff()
    runs = windows.groupby((levels != levels.shift()).any(axis=1).cumsum())
    ends = runs["start"].last() + gaps[gaps > 0].min() - 1
    return runs[[*levels, "start"]].first().assign(end=ends, n_probes=runs.size())


def _from_segments(columns: Columns, sample: str | None) -> pd.DataFrame:
    level = {"the log2 ratio (such as `seg.mean`) or the copy number": "log2_ratio ratio copy_number major"}
    columns.require({"the chromosome": "chromosome", "the start": "start", "the end": "end"} | level)
    table, names = columns.located(sample, start="start", end="end"), set(map(plain_name, columns.header))
    if (table["end"] < table["start"]).any():
        raise ValueError(f"{columns.origin} has segments that end before they start. Check its columns.")
    if {"log2", "gene", "weight"} <= names and "probes" not in names:
        raise ValueError(f"{columns.origin} holds CNVkit's bins, not segments. Pass the .cns file.")
    table["start"] += {"log2", "gene"} <= names  # CNVkit counts from 0
    table["log2_ratio"] = _log_ratios(columns, table["sample"], bases := table["end"] - table["start"] + 1)
    table = table.assign(**{name: columns.numbers(name) for name in _VALUES[2:]})
    table["copy_number"] = table["copy_number"].fillna(columns.numbers("major") + table["minor_copy_number"])
    # FACETS gives the square of the alleles' log odds ratio.
    baf = _frequencies(columns, "baf").fillna(expit(-np.sqrt(columns.numbers("squared_log_odds").clip(lower=0))))
    table["baf"] = np.minimum(baf, 1 - baf).mask(table["n_het"] == 0)
    table = table.drop_duplicates()
    ordered = table.sort_values(["sample", "chromosome", "start"])
    places = [ordered["sample"], ordered["chromosome"]]
    reached = ordered["end"].groupby(places).cummax().groupby(places).shift()
    overlaps = (np.minimum(reached, ordered["end"]) - ordered["start"]).clip(lower=0)
    shares = overlaps.groupby(table["sample"]).sum() / bases[table.index].groupby(table["sample"]).sum()
    if len(doubled := shares.index[shares > _MOST_OVERLAP]):
        remedy = "Keep one set of segments a sample, and name it in a column `sample`."
        raise ValueError(f"In {columns.origin}, the segments of {preview(doubled, 3)} overlap. {remedy}")
    return table


def _from_probes(columns: Columns, sample: str | None, segment: Segmenter) -> pd.DataFrame:
    columns.require({"the chromosome": "chromosome", "`logr`": "log2_ratio ratio", "`baf`": "baf"})
    probes = columns.located(sample, position="position")
    probes["log2_ratio"], probes["baf"] = _log_ratios(columns, probes["sample"], 1), _frequencies(columns, "baf")
    if columns.has("germline_baf", "zygosity"):
        is_het = _frequencies(columns, "germline_baf").between(0.3, 0.7) | (columns.text("zygosity") == "het")
        probes["baf"] = probes["baf"].where(is_het)
    else:
        logger.info("%s has no `germline_baf`, so every SNP with a `baf` is taken as heterozygous.", columns.origin)
        if (probes["baf"].dropna().sub(0.5).abs() > 0.45).mean() > 0.5:
            remedy = "Add the normal sample's B-allele frequencies as a column `germline_baf`."
            raise ValueError(f"Most SNPs in {columns.origin} lie near 0 or 1, as homozygous ones do. {remedy}")
    probes = probes[np.isfinite(probes["log2_ratio"])]
    if probes.empty:
        raise ValueError(f"{columns.origin} has no SNP with a log ratio.")
    return pd.concat(map_items(segment, [rows for _, rows in probes.groupby("sample", sort=False)]))


def _log_ratios(columns: Columns, samples: pd.Series, bases: pd.Series | int) -> pd.Series:
    """Read or take the logarithms. Those of a genome lie around 0, and some are negative."""
    scales = ["log2 ratios", "linear ratios", "copy numbers"]
    remedy = "Name the column `ratio` if it is linear or `copy_number`, or centre log2 ratios on 0 as `log2_ratio`."
    if not columns.has("log2_ratio"):
        ratios = columns.numbers("ratio").replace(-1, np.nan)  # Control-FREEC's gap
        if (ratios < 0).any():
            raise ambiguous(columns.origin, "the `ratio` column, which has negative values,", scales[:2], remedy)
        return np.log2(ratios.clip(lower=1e-3))
    ratios = columns.numbers("log2_ratio")
    sums = pd.DataFrame({"n": 1, "all": bases, "high": bases * (ratios > 0.6), "low": ratios < -0.3})
    sums = sums.assign(raised=ratios > 0.1)[ratios.notna()].groupby(samples).sum()
    is_high = ((sums["n"] > 2) | (sums["all"] > 1e8)) & (sums["high"] > sums["all"] / 2) & (sums["low"] == 0)
    if is_high.any() or (sums["n"].sum() >= 20 and ratios.min() >= 0 and (sums["raised"] > 0.8 * sums["n"]).all()):
        raise ambiguous(columns.origin, "the segment means, which lie well above 0,", scales, remedy)
    return ratios


def _frequencies(columns: Columns, role: str) -> pd.Series:
    values = columns.numbers(role)
    values = values.mask(values == -1)
    if values.min() < -0.1 or values.max() > 1.1:
        raise ValueError(f"The B-allele frequencies in {columns.origin} must lie between 0 and 1.")
    return values.clip(0, 1)
