"""Gene sets from GMT files, tables and dicts."""

import re
from collections.abc import Iterable, Mapping
from itertools import chain
from os import PathLike
from pathlib import Path

import pandas as pd

from unbulk._core.inputs import preview
from unbulk._core.text import as_text
from unbulk._io.columns import ambiguous, find_column, find_columns, plain_name
from unbulk._io.gene_rows import restore_dates
from unbulk._io.genes import is_known_gene, looks_like_gene
from unbulk._io.tables import existing_file, read_table
from unbulk._io.text import file_type, pieces

type GeneSets = str | PathLike[str] | pd.DataFrame | Mapping[str, Iterable[str]]

_GMT = re.compile(r"[^\t\n]+\t(na|NA|http\S+)?\t\S")  # as Enrichr's .txt files begin


def read_gene_sets(source: GeneSets) -> dict[str, list[str]]:
    """Return each set's distinct genes, from a dict, a GMT file, a table of sets and genes, or lists side by side."""
    if isinstance(source, str | PathLike):
        path = existing_file(source)
        is_gmt = ".gmt" in path.name.lower() or (file_type(path) == ".txt" and _GMT.match(next(pieces(path), " ")[0]))
        source = _read_gmt(path) if is_gmt else read_table(path, as_text=True)[int(file_type(path) == ".gmx") :]
    if isinstance(source, pd.DataFrame):
        source = _from_table(source)
    if not isinstance(source, Mapping):
        raise TypeError(f"Pass a GMT file, a table or a dict of names to genes, not {type(source).__name__}.")
    sets = {str(name).strip(): _distinct_genes(name, genes) for name, genes in source.items()}
    if len(sets) < len(source):
        raise ValueError(f"Two gene sets have the same name, among {preview(source)}. Rename one.")
    if not any(sets.values()):
        raise ValueError("The gene sets hold no genes.")
    restored = restore_dates(pd.Index(list(dict.fromkeys(chain.from_iterable(sets.values())))))[1]
    return {name: [restored.get(gene, gene) for gene in genes] for name, genes in sets.items()} if restored else sets


def _read_gmt(path: Path) -> dict[str, list[str]]:
    """Read lines of a name, a description and genes, split at tabs only, since the first two may hold spaces."""
    lines = "".join(text for text, _ in pieces(path)).split("\n")
    sets: dict[str, list[str]] = {}
    for number, line in enumerate(lines, start=1):
        fields = line.replace('"', "").split("\t")  # the format has no quoting, but spreadsheets add it
        filled = [field for field in fields if field.strip()]
        if not filled or re.match(r"#(?!\d)", filled[0]):
            continue
        name = fields[0].strip()
        if len(filled) < 2 or not name:
            rule = "Each line of a GMT file has a name, a description and genes, separated by tabs."
            raise ValueError(f"Line {number} of {path.name} starts {filled[0][:40]!r} and is not a gene set. {rule}")
        if name in sets:
            raise ValueError(f"Line {number} of {path.name} repeats the set {name!r}. Rename or remove one.")
        sets[name] = fields[1:]
    # A file that was typed by hand may leave out the descriptions. Enrichr's give each gene a weight.
    firsts = [fields[0] for name, fields in sets.items() if fields[0] not in name]
    start = 0 if len(firsts) == len(sets) and is_known_gene(firsts).all() else 1
    return {name: [gene.partition(",")[0] for gene in fields[start:]] for name, fields in sets.items()}


def _from_table(table: pd.DataFrame) -> dict[str, Iterable[object]]:
    gene_column = find_column(table.columns, "set_member", "gene_id", "entrez")
    set_columns = _set_columns(table, gene_column)
    if not set_columns and gene_column is None and (table.nunique() > 0.5 * table.count()).all():
        has_genes = [looks_like_gene(list(as_text(table[name].dropna()[:50]))).any() for name in table]
        if len(set(has_genes)) == 1 and not (len(has_genes) == 1 and is_known_gene(table.columns).all()):
            return {str(name): table[name] for name in table.columns}  # lists side by side, under their names
    remedy = "Keep one column of sets, called `source`, and one of genes, called `target`."
    if not set_columns or gene_column is None:
        raise ValueError(f"Cannot tell the sets from the genes among the columns {preview(table.columns)}. {remedy}")
    if len({table[name].factorize()[0].tobytes() for name in set_columns}) > 1:
        raise ambiguous("The table of gene sets", "its column of sets", set_columns, remedy)
    for name in find_columns(table.columns, "weight"):
        is_down = as_text(table[name]).str.match(r"(?i)-|down|dn", na=False)
        if is_down.groupby(table[set_columns[0]].to_numpy()).nunique().max() > 1:
            raise ValueError(f"A set has positive and negative weights in {name!r}, but sets have no signs. Split it.")
    names, genes = as_text(table[set_columns[0]]).fillna("").str.split().str.join(" "), table[gene_column]
    sets = genes.groupby(names.where(names != "").to_numpy(), sort=False)
    if names.is_unique and genes.dtype.kind == "O":  # a row for each set lists its genes in one cell
        return {name: re.split(r"[,;/\s]+", " ".join(cell.dropna())) for name, cell in sets}
    return dict(list(sets))


def _set_columns(table: pd.DataFrame, gene_column: object) -> list[object]:
    """List the columns that may name the sets. `source` does beside `target`; elsewhere it may name a database."""
    named = find_columns(table.columns, "gene_set")
    vague = [name for name in table if plain_name(name) in ("source", "name")]
    if plain_name(gene_column) == "target":
        named += [name for name in vague if plain_name(name) == "source"]
    elif vague and not named:
        groups = [name for name in table if table[name].dtype.kind == "O" and table[name].nunique() < len(table)]
        named = [name for name in dict.fromkeys([vague[0], *groups]) if name != gene_column]
    return [name for name in named if table[name].nunique() > 1] or named


def _distinct_genes(name: object, genes: Iterable[object]) -> list[str]:
    if isinstance(genes, str) or not isinstance(genes, Iterable):
        raise TypeError(f"The gene set {name!r} must be a list of genes, not {genes!r}.")
    # Entrez ids in a column with gaps arrive as floats.
    names = (f"{gene:.0f}" if isinstance(gene, float) else str(gene).strip() for gene in genes if not pd.isna(gene))
    return list(dict.fromkeys(filter(None, names)))
