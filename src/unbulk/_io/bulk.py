"""Turn a sheet into samples by genes: find which way round it is, and what its labels and preamble say."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.inputs import preview
from unbulk._core.log import logger, warn
from unbulk._io.columns import plain_name
from unbulk._io.genes import ID_COLUMNS, SYMBOL_COLUMNS, is_human_gene, looks_like_gene
from unbulk._io.layout import split_rows
from unbulk._io.tables import distinct_names

if TYPE_CHECKING:
    from collections.abc import Sequence

    from unbulk._io.sheet import Sheet

_SUMMARY = (
    r"__\w+|N_(unmapped|multimapping|noFeature|ambiguous)|no_feature|ambiguous|too_low_aQual|not_aligned"
    r"|alignment_not_unique|Total|TOTAL|total|Sum|[#!] ?[a-zA-Z_]{2}.*"
)
_SAMPLE_LIKE = re.compile(r"TCGA[-.]|GSM\d|[SE]RR\d|(sample|patient|tumou?r|s)[-_ ]?\d+$", re.IGNORECASE)
_SAMPLE_CORNER = re.compile(r"(sample|patient|case|barcode|specimen)s?(id|ids|name)?")
_DESCRIPTION = re.compile(r"length|strand|type$|^chr|start|^end|transcriptids$|^descr")
# Columns of names, best first.
_NAMES = (*(c for c in ID_COLUMNS if "entrez" not in c), "targetid", "id", "idref", *SYMBOL_COLUMNS, *ID_COLUMNS)
_ALIGNMENT = re.compile(r"^.*[/\\]|([._]?Aligned|[._](sortedByCoord|sorted|out|markdup|dedup))*\.(bam|sam|cram)$")
_UNIT_WORDS = {"rawcount": "counts", "normalizedcount": "linear", "scaledestimate": "linear", "rpkm": "fpkm"}


@dataclass
class Bulk:
    """Values of samples by genes, as the source has them; `unit` is what its format says of them."""

    values: np.ndarray
    obs: pd.DataFrame
    var: pd.DataFrame
    separator: str = ","
    unit: str | None = None
    is_array_format: bool = False
    of_transcripts: bool = False


def table_bulk(sheet: Sheet, genes_in: str | None) -> Bulk:
    """Read a table of many samples."""
    columns = pd.DataFrame(index=pd.Index(sheet.names, dtype="str"))
    if not sheet.names or not len(sheet.labels):
        hint = " GEO keeps RNA-seq values in supplementary files." if _geo_rows(sheet) else ""
        raise ValueError(f"{sheet.where} holds no rows of numbers under a header.{hint}")
    if "" in sheet.names:
        raise ValueError(f"{sheet.where} has a column of numbers without a name. Give each column a header.")
    if (genes_in or _genes_in(sheet)) == "columns":
        obs, values = named_rows(sheet, as_columns=False)
        return _move_sample_facts(Bulk(values, obs, columns, sheet.separator))
    var, values = named_rows(sheet)
    if var.index.str.fullmatch(r"[\d.]+").all() and var.index.str.fullmatch(r"0|\d+\.\d+").any():
        raise ValueError(f"{sheet.where} has no gene names: its rows are called {preview(var.index[:4])}.")
    if var.shape[1]:
        logger.info("Columns %s describe the genes, and go to var.", preview(var.columns))
    facts = {row[0]: row[1:] for row in sheet.subheader} | _geo_facts(sheet)
    bulk = Bulk(values, columns, var, sheet.separator)
    bulk.is_array_format = any(line.startswith(("#1.", "!Series")) for line in sheet.preamble)
    if len(sheet.subheader) == 1 and (kinds := [plain_name(cell) for cell in sheet.subheader[0][1:]])[0] in _UNIT_WORDS:
        # Firehose names each column's kind in a second row, and may give several kinds for each sample.
        chosen = np.array(kinds) == kinds[0]
        bulk.values, bulk.obs, bulk.unit, facts = values[chosen], columns[chosen], _UNIT_WORDS[kinds[0]], {}
        bulk.var = var.drop(columns=[name for name in var if name.startswith(tuple(sheet.names))])
    bulk.obs = pd.DataFrame(facts, index=bulk.obs.index, dtype="str")
    stems = bulk.obs.index.map(alignment_name)
    if not stems.equals(bulk.obs.index) and stems.is_unique:
        bulk.obs = bulk.obs.assign(file=bulk.obs.index).set_axis(stems)
    return bulk


def alignment_name(name: str) -> str:
    """Shorten the path of an alignment, which featureCounts writes as the sample's name."""
    return _ALIGNMENT.sub("", name) if name.endswith((".bam", ".sam", ".cram")) else name


def named_rows(sheet: Sheet, *, as_columns: bool = True) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the named labels and the numbers, without empty rows, notes and summaries such as __no_feature."""
    names, labels = _names(sheet)
    keep = ~(names.str.fullmatch(_SUMMARY) | (names == names.name)).to_numpy(bool)  # or the header once more
    gaps = np.flatnonzero(np.isnan(sheet.values[:, :1]).all(axis=1))
    empty = gaps[np.isnan(sheet.values[gaps]).all(axis=1)]
    keep[empty] &= ~names.iloc[empty].fillna(" ").str.contains(" ").to_numpy(bool)  # notes
    if (n_unnamed := int((names.isna() & keep).sum())) and not as_columns:
        raise ValueError(f"{sheet.where} has {n_unnamed} rows of numbers without a sample name. Name or remove them.")
    if n_unnamed:
        warn(f"{sheet.where} has {n_unnamed} rows without a gene name; they are called unnamed_<row>.")
        names = names.fillna("unnamed_" + pd.Series(np.arange(1, len(names) + 1)).astype("str"))
    kept = np.flatnonzero(keep)
    is_one_run = len(kept) and kept[-1] - kept[0] + 1 == len(kept)  # summaries come first or last: no copy is needed
    values = sheet.values[kept[0] : kept[-1] + 1] if is_one_run else sheet.values[kept]
    facts = labels.set_axis(pd.Index(names, dtype="str").rename(None))[keep]
    return facts.dropna(axis="columns", how="all"), values.T if as_columns else values


def _names(sheet: Sheet) -> tuple[pd.Series, pd.DataFrame]:
    """Return the rows' names and their other labels, without empty columns and the row numbers of R and pandas."""
    labels = sheet.labels.dropna(axis="columns", how="all")
    if labels.shape[1] > 1 and plain_name(labels.columns[0]) in ("column1", "x", "index"):
        numbers, names = labels.iloc[:, 0].dropna(), labels.iloc[:, 1].dropna()
        counts_rows = numbers.iloc[0] in ("0", "1") and numbers.str.fullmatch(r"\d+").all()
        is_named = re.search("gene|symbol|sample|name|id$", plain_name(names.name))
        if counts_rows and (is_named or names.is_unique):
            labels = labels.iloc[:, 1:]
    if not labels.shape[1]:
        raise ValueError(f"{sheet.where} has no column of gene or sample names.")
    first = labels.columns[:1] if sheet.starts_with_labels else []
    known = [name for name in labels if plain_name(name) in _NAMES or _SAMPLE_CORNER.fullmatch(plain_name(name))]
    known.sort(key=lambda name: (*_NAMES, plain_name(name)).index(plain_name(name)))
    ranked = [name for name in dict.fromkeys([*first, *known, *labels]) if not _DESCRIPTION.search(plain_name(name))]
    if not ranked:
        raise ValueError(f"{sheet.where} has no column of gene names, only {preview(labels.columns)}.")
    names = labels[ranked[0]]
    for fallback in ranked[1:2]:  # cBioPortal has genes with an Entrez id alone
        names = names.fillna(labels[fallback])
    return names, labels.drop(columns=ranked[0])


def _genes_in(sheet: Sheet) -> str:
    """Decide by the names on both axes, else by the corner cell, else by the shape."""
    row_names = _names(sheet)[0]
    lead = _gene_likeness(sheet.names) - _gene_likeness(row_names.dropna().tolist())
    if abs(lead) > 0.3:
        return "columns" if lead > 0 else "rows"
    corner = plain_name(row_names.name)
    if re.search("gene|symbol|ensembl|entrez|probe|idref", corner):
        return "rows"
    # Xena writes "sample" over its genes, so that word counts only in a table that is wider than long.
    widest = len(row_names) * (1 if _SAMPLE_CORNER.fullmatch(corner) else 2)
    axis = "columns" if len(sheet.names) > widest else "rows"
    logger.info("The names do not show which are genes; taking the %s. `genes_in=` changes that.", axis)
    return axis


def _gene_likeness(names: Sequence[str]) -> float:
    some = names[:: max(1, len(names) // 200)]
    return float(looks_like_gene(some).mean() - np.mean([bool(_SAMPLE_LIKE.match(name)) for name in some]))


def _move_sample_facts(bulk: Bulk) -> Bulk:
    """Move columns such as age or purity, which stand among the genes, to obs."""
    names = bulk.var.index
    is_word = np.asarray(names.str.fullmatch(r"[A-Za-z][a-z_ ]+"), bool)
    if not is_word.any() or is_word.mean() > 0.5 or is_human_gene(names[~is_word][:500]).mean() < 0.5:
        return bulk
    logger.info("Columns %s are no genes, and go to obs.", preview(names[is_word]))
    bulk.obs[distinct_names(names[is_word])] = bulk.values[:, is_word]
    bulk.values, bulk.var = bulk.values[:, ~is_word], bulk.var[~is_word]
    return bulk


def _geo_rows(sheet: Sheet) -> list[list[str]]:
    return list(split_rows((line for line in sheet.preamble if line.startswith("!Sample_")), sheet.separator))


def _geo_facts(sheet: Sheet) -> dict[str, list[str | None]]:
    """Read the samples' titles and their "name: value" characteristics, which need not line up."""
    facts: dict[str, list[str | None]] = {}
    for label, *cells in _geo_rows(sheet):
        for position, cell in enumerate(cells[: len(sheet.names)]):
            name, colon, value = cell.partition(":")
            if label in ("!Sample_title", "!Sample_source_name_ch1"):
                name, value = label.removeprefix("!Sample_"), cell
            elif not (label == "!Sample_characteristics_ch1" and colon):
                continue
            facts.setdefault(name.strip(), [None] * len(sheet.names))[position] = value.strip()
    return facts
