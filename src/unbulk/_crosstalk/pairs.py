"""Ligand-receptor pairs: the shipped list or the user's own, resolved to positions among the genes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd

from unbulk._core.inputs import preview
from unbulk._core.log import logger
from unbulk._io.genes import gene_species, locate_genes, orthologues
from unbulk._io.pairs import tidy_pairs
from unbulk._io.species import HUMAN, Species
from unbulk._io.tables import read_table

type PairSource = str | Path | pd.DataFrame | None

SHIPPED = ("combined", "ramilowski2015")  # the default, and the paper's part of it
PAIR = ["ligand", "receptor"]
ROW = [*PAIR, "source", "target"]  # the columns that name a score
# Names that two species share by chance (C3, F2, F10) measure well under this share of a pair list.
_LEAST_MEASURED = 0.02


@dataclass(frozen=True)
class Pairs:
    """The pairs whose every gene is measured.

    `genes` are increasing positions in var. `ligands` and `receptors` are pairs x subunits, of positions in `genes`;
    a short complex repeats its first subunit. `table` and `unmeasured` have `ligand` and `receptor` columns, and
    `unmeasured` names what it lacks in `missing`.
    """

    resource: str
    table: pd.DataFrame
    genes: np.ndarray
    ligands: np.ndarray
    receptors: np.ndarray
    unmeasured: pd.DataFrame


def read_pairs(pairs: PairSource = None, species: Species = HUMAN) -> pd.DataFrame:
    """Return the distinct pairs of a resource's name, a file or a table, as `ligand` and `receptor` columns."""
    if isinstance(pairs, pd.DataFrame):
        table = pairs
    elif (resource := _resource(pairs)) in SHIPPED:
        table = _shipped(species) if resource == SHIPPED[0] else _shipped(species).query("origin != 'cellphonedb'")
    elif isinstance(pairs, str | Path) and Path(pairs).is_file():
        table = read_table(pairs)
    else:
        raise ValueError(
            f"Unknown `pairs` {pairs!r}. Pass one of {preview(SHIPPED)}, or a DataFrame or file with `ligand` and "
            "`receptor` columns."
        )
    return tidy_pairs(table)


def resolve_pairs(
    pairs: PairSource, var: pd.DataFrame, *, usable: np.ndarray | None = None, report: bool = True
) -> Pairs:
    """Find each pair's genes in `var`, report how many pairs are measured, and stop if almost none are.

    A complex joins its subunits with underscores. A gene that is False in `usable` counts as unmeasured.
    """
    table = read_pairs(pairs, gene_species(var))
    names = pd.unique(table.to_numpy().ravel()).tolist()
    candidates = list(dict.fromkeys([*names, *(subunit for name in names for subunit in name.split("_"))]))
    found = dict(zip(candidates, locate_genes(var, candidates).tolist(), strict=True))
    # A gene of the data may have an underscore in its own name.
    subunits = {name: [name] if found[name] >= 0 else name.split("_") for name in names}
    absent = {gene for gene, position in found.items() if position < 0 or (usable is not None and not usable[position])}
    missing = pd.Series(
        [", ".join(gene for name in pair for gene in subunits[name] if gene in absent) for pair in table.to_numpy()]
    )
    measured = table[missing == ""].reset_index(drop=True)
    if len(measured) < _LEAST_MEASURED * len(table):
        raise ValueError(
            f"Only {len(measured)} of {len(table)} ligand-receptor pairs are measured. The pairs name genes such as "
            f"{preview(names[:4])}; the data has {preview(var.index[:4])}. The shipped pairs are for human and "
            "mouse: for other species, other ids or a small panel, pass your own table as `pairs=`."
        )
    if report:
        logger.info("%d of %d ligand-receptor pairs are measured.", len(measured), len(table))
    ligands, receptors = (
        _padded([[found[gene] for gene in subunits[name]] for name in measured[side]]) for side in PAIR
    )
    genes = np.union1d(ligands, receptors)
    unmeasured = table.assign(missing=missing)[missing != ""].reset_index(drop=True)
    ligands, receptors = np.searchsorted(genes, ligands), np.searchsorted(genes, receptors)
    return Pairs(_resource(pairs), measured, genes, ligands, receptors, unmeasured)


def species_of(table: pd.DataFrame) -> Species:
    """Tell whose symbols a table of pairs is written in."""
    return gene_species(pd.DataFrame(index=[*table["ligand"].unique(), *table["receptor"].unique()]))


def describe_pairs(table: pd.DataFrame, resource: str) -> pd.DataFrame:
    """Add each pair's `pathway` and `signalling`, which go by its ligand, and whether it is `curated`.

    The pairs of a user's own list all count as curated.
    """
    ligands, names = pd.factorize(table["ligand"])
    shipped = _shipped(species_of(table))
    known = shipped.drop_duplicates("ligand").set_index("ligand").reindex(names)
    pathway, signalling = known["pathway"].fillna(pd.Series(names, names)), known["signalling"].fillna("unknown")
    curated = pd.MultiIndex.from_frame(shipped.query("curated")[PAIR])
    return table.assign(
        pathway=pathway.array.take(ligands),
        signalling=signalling.array.take(ligands),
        curated=resource not in SHIPPED or pd.MultiIndex.from_frame(table[PAIR]).isin(curated),
    )


@cache
def _shipped(species: Species) -> pd.DataFrame:
    """Read the pairs, in a species' own symbols. A gene without an orthologue keeps its human one."""
    with (files("unbulk") / "_data" / "pairs.tsv").open() as file:
        table = pd.read_csv(file, sep="\t")
    if species != HUMAN:
        for side in PAIR:
            genes = table[side].str.split("_").explode()
            symbols = orthologues(genes, HUMAN, species)
            table[side] = genes.mask(symbols != "", symbols.to_numpy()).groupby(level=0).agg("_".join)
    return table


def _resource(pairs: PairSource) -> str:
    if pairs is None:
        return SHIPPED[0]
    return pairs.lower() if isinstance(pairs, str) and pairs.lower() in SHIPPED else "custom"


def _padded(rows: list[list[int]]) -> np.ndarray:
    width = max(map(len, rows))
    return np.array([row + row[:1] * (width - len(row)) for row in rows])
