"""Name programmes after gene sets, and results after their labels."""

from __future__ import annotations

import re
from importlib.resources import files
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

from unbulk._core.results import safe_names
from unbulk._io.gene_sets import read_gene_sets
from unbulk._io.genes import gene_symbols, locate_genes
from unbulk._programs import constants as c

if TYPE_CHECKING:
    from collections.abc import Iterable

    from unbulk._io.gene_sets import GeneSets

_N_LISTED, _N_TESTED = 10, 50


def naming_sets(gene_sets: GeneSets | None) -> dict[str, list[str]]:
    """Read the user's gene sets, or the shipped markers of common programmes."""
    return read_gene_sets(str(files("unbulk") / "_data" / "programs.gmt") if gene_sets is None else gene_sets)


def describe(weights: np.ndarray, var: pd.DataFrame, sets: dict[str, list[str]]) -> pd.DataFrame:
    """Give each programme its leading genes, and the set that holds most of its weight among those enriched in it."""
    symbols = gene_symbols(var)
    found = locate_genes(var, [gene for genes in sets.values() for gene in genes])
    pieces = np.split(found, np.cumsum([len(genes) for genes in sets.values()])[:-1])
    members = [np.unique(piece[piece >= 0]) for piece in pieces]
    rows = []
    for column in weights.T:
        top = np.argsort(-column, kind="stable")[: min(_N_TESTED, np.count_nonzero(column))]
        overlaps = np.array([np.isin(genes, top).sum() for genes in members])
        pvalues = hypergeom.sf(overlaps - 1, len(var), list(map(len, members)), len(top))
        held = np.array([column[genes].sum() for genes in members]) * (pvalues < c.NAME_PVALUE)
        is_named, best = held.max() >= c.NAME_SHARE, held.argmax()
        gene_set, pvalue = (list(sets)[best], pvalues[best]) if is_named else ("", np.nan)
        rows.append((gene_set or symbols[top[0]], gene_set, pvalue, ", ".join(symbols[top[:_N_LISTED]])))
    table = pd.DataFrame(rows, columns=["name", "gene_set", "gene_set_pvalue", "top_genes"])
    table = table.astype(
        {"name": "category", "gene_set": "category", "gene_set_pvalue": float, "top_genes": "category"}
    )
    return table.assign(name=pd.Categorical(numbered(table["name"])))


def numbered(labels: Iterable[str]) -> list[str]:
    """Tell repeats of a label apart by a number."""
    labels = list(labels)
    return [f"{label} {k + 1}" if (k := labels[:index].count(label)) else label for index, label in enumerate(labels)]


def column_names(labels: Iterable[str]) -> list[str]:
    """Make labels into distinct words, which a formula, a file and a SpatialData all take."""
    return safe_names(re.sub(r"\W+", "_", label).strip("_") for label in labels)
