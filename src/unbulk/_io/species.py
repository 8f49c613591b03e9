"""The shipped tables of human and mouse genes, and the orthologues between them."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


@dataclass(frozen=True)
class Species:
    """One species' genes. A gene is a row of `table`, and -1 is none."""

    name: str
    stem: str  # of its files
    prefix: str  # of its Ensembl ids

    @property
    def table(self) -> pa.Table:
        """A row for each gene."""
        return _table(self.stem)

    def take(self, column: str, rows: np.ndarray) -> pa.Array:
        """Return a column's values for these genes, and null for -1."""
        return self.table[column].take(pa.array(rows, mask=rows < 0)).combine_chunks()

    def resolve(self, names: pa.Array) -> np.ndarray:
        """Find the gene of each Ensembl id, Entrez id, or current or former symbol."""
        if names.null_count == len(names):
            return np.full(len(names), -1)
        # Hashing the few names and probing with the many known ones is quicker than the reverse.
        known = _names(self).filter(pc.is_in(_names(self)["name"], names))
        return as_positions(known["row"].take(pc.index_in(names, known["name"])))

    def symbols_in(self, other: Self, rows: np.ndarray) -> pa.Array:
        """Return these genes' symbols in a species: that of the best supported orthologue, or null."""
        if other != self:
            pairs = _table("mouse_orthologues")
            best = np.full(len(self.table) + 1, -1)
            mine, first = np.unique(pairs[self.name].to_numpy(), return_index=True)
            best[mine] = pairs[other.name].to_numpy()[first]
            rows = best[rows]
        return other.take("symbol", rows)


HUMAN, MOUSE = Species("human", "genes", "ENSG"), Species("mouse", "mouse_genes", "ENSMUSG")


def as_positions(found: pa.Array) -> np.ndarray:
    """Turn the result of `index_in` into positions, with -1 for none."""
    return found.fill_null(-1).to_numpy().astype(np.intp)


def as_mask(flags: pa.Array) -> np.ndarray:
    """Turn flags into an array, with False for null."""
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


@cache
def shared_symbols() -> pa.Array:
    """Return symbols such as Y_RNA and U6, which many loci share, and which therefore name no gene."""
    genes = HUMAN.table
    is_small_rna = pc.match_substring_regex(genes["gene_type"].cast(pa.string()), "^(misc_|sno|sn|sca|mi|r|s)RNA")
    counts = pc.value_counts(genes.filter(is_small_rna)["symbol"])
    return counts.field("values").filter(pc.greater(counts.field("counts"), 1))


@cache
def _table(name: str) -> pa.Table:
    return pa.ipc.open_file(files("unbulk").joinpath("_data", f"{name}.arrow").read_bytes()).read_all()


@cache
def _names(species: Species) -> pa.Table:
    """Return every `name` of a gene, current ones first, with its `row` in the table."""
    current, parts = species.table.append_column("row", [np.arange(len(species.table), dtype=np.int32)]), []
    for kind in ("ensembl", "entrez", "symbol"):
        own = [current.select([kind, "row"]).rename_columns(["name", "row"])] if kind != "entrez" else []
        table = pa.concat_tables([*own, _table(f"{species.stem}_{kind}")])
        names = table["name"].cast(pa.string())
        if kind == "ensembl":
            names = pc.binary_replace_slice(pc.ascii_lpad(names, 11, "0"), 0, 0, species.prefix)
        parts.append(table.set_column(0, "name", names))
    return pa.concat_tables(parts)
