"""Make a table's rows into one row a gene: undo Excel's dates, and sum transcripts and repeated names."""

import re
from collections.abc import Mapping
from datetime import date, timedelta
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from unbulk._core.indicator import indicator
from unbulk._core.inputs import preview
from unbulk._core.log import logger, warn
from unbulk._core.text import as_text
from unbulk._io.genes import gene_symbols, is_known_gene, own_lengths
from unbulk._io.tables import distinct_names, read_table

type TranscriptMap = str | PathLike[str] | pd.DataFrame | pd.Series | Mapping[str, str]

_GENE, _TRANSCRIPT = r"ENS[A-Z]*G\d", r"ENS[A-Z]*T\d{6}.*|[NX][MR]_\d+.*"
_VERSIONED = r"^((ENS|[NX][MR]_)\w+)(\.\d+)?(\|.*)?$"
_MONTHS = {"mar": 3, "mrz": 3, "mär": 3, "mrt": 3, "sep": 9, "oct": 10, "okt": 10, "dec": 12, "dez": 12, "déc": 12}
_MONTHS |= {"feb": 2, "apr": 4, "nov": 11}
# The genes that Excel reads as a date, by month and number.
_DATE_GENES = {(3, n): [f"MARCH{n}", *([f"MARC{n}"] if n <= 2 else [])] for n in range(1, 12)}
_DATE_GENES |= {(9, n): [f"SEPT{n}"] for n in (*range(1, 13), 14)} | {(9, 15): ["SEP15"], (12, 1): ["DEC1"]}
_NAMED_MONTH = re.compile(rf"(?i)(?:(\d\d?)[-. /]+)?({'|'.join(_MONTHS)})[a-z]{{0,6}}\.?(?:[-. /]+(\d{{1,4}}))?")
_NUMERIC_DATE = re.compile(r"(\d{1,4})[-./](\d\d?)[-./](\d{1,4})(?:[ T]00:00(?::00)?)?")
_EXCEL_EPOCH = date(1899, 12, 30)


def restore_dates(names: pd.Index) -> tuple[pd.Index, dict[str, str], list[str]]:
    """Return the names with dates turned back into genes, those restored, and those that several or no genes fit."""
    suspects = np.flatnonzero(names.str.match(r"\d|[A-Za-zä]{3,9}[-. /]+\d+$"))
    serials = len(suspects) < len(names) / 2 and not names[suspects].str.fullmatch(r"\d{1,4}|\d{6,}").any()
    dates = {i: days for i in suspects if (days := _days(names[i], serials))}
    if not dates:
        return names, {}, []
    present = set(gene_symbols(pd.DataFrame(index=names)))
    repeated = names.duplicated(keep=False)
    new, restored, unclear = names.to_numpy(object, copy=True), {}, []
    for position, days in dates.items():
        genes = [gene for day in days for gene in _DATE_GENES.get(day, ())]
        if len(genes) > 1:
            genes = [gene for gene in genes if gene_symbols(pd.DataFrame(index=[gene]))[0] not in present]
        if len(genes) == 1 and not (repeated[position] and any(len(_DATE_GENES.get(day, ())) > 1 for day in days)):
            new[position] = restored[names[position]] = genes[0]
        else:
            unclear.append(position)
    new[unclear] = distinct_names(new[unclear])  # 1-Mar twice is two genes, which must not be summed
    if restored:
        logger.info("Restored genes that Excel had turned into dates: %s.", preview(restored.values()))
    if unclear:
        warn(f"Excel turned genes into the dates {preview(new[unclear])}, which fit no single gene.")
    return pd.Index(new, dtype="str"), restored, list(new[unclear])


def transcript_genes(var: pd.DataFrame, transcript_map: TranscriptMap | None, *, expected: bool) -> pd.Index | None:
    """Return each transcript's gene, or None if the rows are genes. A transcript without one keeps its name."""
    names = var.index
    some = names[:: max(1, len(names) // 200)]
    is_asked = (expected or transcript_map is not None) and np.mean(some.str.match(_GENE) | is_known_gene(some)) <= 0.5
    if not is_asked and np.mean(some.str.fullmatch(_TRANSCRIPT)) <= 0.5:
        return None
    if transcript_map is not None:
        genes = _mapped(names, transcript_map)
    elif "gene_id" in var:  # RSEM's isoforms
        genes = pd.Index(var["gene_id"])
    elif names.str.match(r"[^|]+\|ENS[A-Z]*G").all():  # GENCODE's FASTA headers
        genes = names.str.split("|").str[1]
    else:
        remedy = "Pass `transcript_map=`: a table whose first two columns are transcript and gene, as for tximport."
        raise ValueError(f"The rows are transcripts ({preview(names[:3])}), with no map to sum them to genes. {remedy}")
    if len(lost := names[genes.isna()]) > len(names) / 2:
        raise ValueError(f"`transcript_map` lacks {len(lost)} of {len(names)} transcripts: {preview(lost, 4)}.")
    if len(lost):
        warn(f"{len(lost)} transcripts are not in the map and keep their names: {preview(lost, 5)}.")
    return genes.where(genes.notna(), names)


def sum_rows(values: Any, var: pd.DataFrame, genes: pd.Index, quantity: str) -> tuple[Any, pd.DataFrame]:
    """Sum the columns of each gene, or average them if they are log ratios; a gene's first row describes it."""
    codes, names = pd.factorize(genes)
    members = indicator(codes, len(names)).T
    merged_var = var[~genes.duplicated()].set_axis(names.rename(None))
    if "effective_length" in var and (lengths := own_lengths(var[["effective_length"]])) is not None:
        # Isoforms count by their abundance, so that counts over this length still give the gene's TPM.
        amounts = np.nansum(values, axis=0) if isinstance(values, np.ndarray) else np.ravel(values.sum(axis=0))
        weights = np.nan_to_num((amounts + 1e-9) / (lengths if quantity == "counts" else lengths / lengths))
        with np.errstate(invalid="ignore"):
            merged_var["effective_length"] = np.nan_to_num(weights * lengths) @ members / (weights @ members)
    if quantity == "log_ratio":
        values = values.toarray() if sparse.issparse(values) else values
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(values) @ members / (~np.isnan(values) @ members), merged_var
    return values @ members, merged_var


def _days(name: str, serials: bool) -> set[tuple[int, int]]:
    """List the months and numbers that a date may stand for; none if the name is no date."""
    if (found := _NAMED_MONTH.fullmatch(name)) and (found[1] or found[3]):
        return {(_MONTHS[found[2].lower()], int(found[1] or found[3]) % 100)}
    if serials and re.fullmatch(r"[34]\d{4}", name):
        name = str(_EXCEL_EPOCH + timedelta(int(name)))
    if not (found := _NUMERIC_DATE.fullmatch(name)):
        return set()
    first, second, third = map(int, found.groups())
    readings = [(first, second, third)] if first > 31 else [(third, second, first), (third, first, second)]
    # Some locales read SEPT2 as September 2002, others as the second of September.
    years = {(month, year % 100) for year, month, day in readings if day == 1 and year % 100 <= 15}
    return years | {(month, day) for _, month, day in readings}


def _mapped(names: pd.Index, transcript_map: TranscriptMap) -> pd.Index:
    if isinstance(transcript_map, Mapping | pd.Series | pd.DataFrame):
        table = pd.DataFrame(pd.Series(transcript_map) if isinstance(transcript_map, Mapping) else transcript_map)
        table = table if table.shape[1] > 1 else table.reset_index()
    else:
        table = read_table(transcript_map, as_text=True)
        table.loc[len(table)] = table.columns  # a map may have no header
    if table.shape[1] < 2:
        raise ValueError("`transcript_map` needs two columns: transcript and gene.")
    columns = [pd.Index(as_text(table.iloc[:, i])) for i in range(2)]
    asked, *plain = (ids.str.replace(_VERSIONED, r"\1", regex=True) for ids in (names, *columns))
    side = int(plain[1].isin(asked).sum() > plain[0].isin(asked).sum())  # of the transcripts
    lookup = pd.Series(columns[1 - side], index=plain[side])
    return pd.Index(lookup[~lookup.index.duplicated()].reindex(asked))
