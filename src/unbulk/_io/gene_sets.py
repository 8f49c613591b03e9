"""Gene sets from GMT files, tables and dicts."""

from __future__ import annotations

import csv
import gzip
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path

import pandas as pd

from unbulk._core.inputs import preview
from unbulk._io.columns import plain_name

type GeneSets = str | PathLike[str] | pd.DataFrame | Mapping[str, Iterable[str]]

# Headers of long tables, best first: decoupler's, OmniPath's, msigdbr's and those that people type.
_SET_COLUMNS = ("source", "geneset", "gsname", "set", "setname", "pathway", "signature", "subtype", "term", "name")
_GENE_COLUMNS = ("target", "genesymbol", "symbol", "gene", "genename", "genes", "geneid", "ensemblid", "entrezid")


def read_gene_sets(source: GeneSets) -> dict[str, list[str]]:
    """Return each set's distinct genes, in the order given.

    `source` is a dict, a GMT file, or a table or its file. A table has a column of sets and a column of genes, such
    as `source` and `target`, or else one column for each set.
    """
    if isinstance(source, str | PathLike):
        source = _read_file(Path(source))
    if isinstance(source, pd.DataFrame):
        source = _from_table(source)
    if not isinstance(source, Mapping):
        raise TypeError(
            f"Gene sets must be a GMT file, a table or a dict of names to lists of genes, not {type(source).__name__}."
        )
    sets = {str(name).strip(): _distinct_genes(name, genes) for name, genes in source.items()}
    if len(sets) < len(source):
        raise ValueError(f"Two gene sets have the same name, among {preview(source)}. Rename one.")
    if not any(sets.values()):
        raise ValueError("The gene sets hold no genes.")
    return sets


def _read_file(path: Path) -> pd.DataFrame | dict[str, list[str]]:
    if ".gmt" in (suffix.lower() for suffix in path.suffixes):
        return _read_gmt(path)
    from unbulk._io.tables import read_table

    return read_table(path)


def _read_gmt(path: Path) -> dict[str, list[str]]:
    """Read lines of a name, a description and genes, split at tabs only, since the first two may hold spaces."""
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig", newline="") as file:
        lines = list(csv.reader(file, delimiter="\t"))
    sets: dict[str, list[str]] = {}
    for number, fields in enumerate(lines, start=1):
        filled = [field for field in fields if field.strip()]
        if not filled or filled[0].startswith("#"):
            continue
        name = fields[0].strip()
        if len(filled) < 2 or not name:
            raise ValueError(
                f"Line {number} of {path.name} starts {filled[0][:40]!r} and is not a gene set. Each line of a GMT "
                "file has a name, a description and genes, separated by tabs."
            )
        if name in sets:
            raise ValueError(f"Line {number} of {path.name} repeats the set {name!r}. Rename or remove one.")
        sets[name] = fields[2:]
    return sets


def _from_table(table: pd.DataFrame) -> dict[str, pd.Series]:
    headers = {plain_name(column): column for column in table.columns}
    set_column = next((headers[name] for name in _SET_COLUMNS if name in headers), None)
    gene_column = next((headers[name] for name in _GENE_COLUMNS if name in headers), None)
    if set_column is None and gene_column is None and _has_a_column_per_set(table):
        return {str(name): table[name] for name in table.columns}
    if set_column is None or gene_column is None:
        raise ValueError(
            f"Cannot tell the sets from the genes among the columns {preview(table.columns)}. "
            "Name the column of sets `source` and the column of genes `target`."
        )
    if "weight" in headers and (pd.to_numeric(table[headers["weight"]], errors="coerce") < 0).any():
        raise ValueError(
            "The table has negative weights, but a gene set has no signs. Keep the rows of one sign, or split each set."
        )
    names = table[set_column].astype("str").str.split().str.join(" ").replace("", None)
    return dict(list(table[gene_column].groupby(names.to_numpy(), sort=False)))


def _has_a_column_per_set(table: pd.DataFrame) -> bool:
    """Tell lists of genes side by side from a long table, whose column of sets repeats itself."""
    return all(column.nunique() > 0.5 * column.count() for _, column in table.items())


def _distinct_genes(name: object, genes: Iterable[object]) -> list[str]:
    if isinstance(genes, str) or not isinstance(genes, Iterable):
        raise TypeError(f"The gene set {name!r} must be a list of genes, not {genes!r}.")
    # Entrez ids in a column with gaps arrive as floats.
    names = (f"{gene:.0f}" if isinstance(gene, float) else str(gene).strip() for gene in genes if not pd.isna(gene))
    return list(dict.fromkeys(filter(None, names)))
