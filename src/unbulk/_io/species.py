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
        rows = np.full(len(names), -1)
        digits = pc.binary_slice(names.cast(pa.binary()), len(self.prefix), 99).view(pa.string())
        is_ensembl = pc.and_(pc.starts_with(names, f"{self.prefix}00"), pc.ascii_is_decimal(digits))
        is_entrez = pc.ascii_is_decimal(names)
        for kind, chosen, keys in (
            ("ensembl", pc.and_(is_ensembl, pc.less(pc.binary_length(digits), 12)), digits),
            ("entrez", pc.and_(is_entrez, pc.less(pc.binary_length(names), 16)), names),
            ("symbol", pc.invert(pc.or_(is_ensembl, is_entrez)), names),
        ):
            if pc.any(chosen).as_py():
                known, known_rows = _lookup(self.stem, kind)
                # Hashing the few keys and probing with the many known names is quicker than the reverse.
                keys = keys.filter(chosen).cast(known.type).dictionary_encode()
                hits = as_positions(pc.index_in(known, keys.dictionary))
                found = np.flatnonzero(hits >= 0)[::-1]
                distinct_rows = np.full(len(keys.dictionary), -1)
                distinct_rows[hits[found]] = known_rows[found]  # the first of several hits is written last
                rows[as_mask(chosen)] = distinct_rows[keys.indices.to_numpy()]
        return rows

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
def _lookup(stem: str, kind: str) -> tuple[pa.Array, np.ndarray]:
    """Return the names of one kind, current ones first, and their rows in the table."""
    genes, others = _table(stem), _table(f"{stem}_{kind}")
    current = [genes[kind]] if kind in genes.column_names else []
    names = pa.concat_arrays([column.combine_chunks() for column in (*current, others["name"])])
    names = names if kind == "symbol" else names.cast(pa.int64())
    return names, np.concatenate([np.arange(len(genes) * len(current)), others["row"].to_numpy()])
