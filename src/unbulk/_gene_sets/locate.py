"""Find the genes of each set among the measured ones."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.inputs import preview
from unbulk._core.log import logger, warn
from unbulk._io.gene_sets import read_gene_sets
from unbulk._io.genes import locate_genes

if TYPE_CHECKING:
    from unbulk._io.gene_sets import GeneSets


@dataclass(frozen=True)
class LocatedSets:
    """Each set's name, its size as given, and its genes' positions."""

    names: list[str]
    sizes: np.ndarray
    positions: list[np.ndarray]


def locate_sets(gene_sets: GeneSets, var: pd.DataFrame, *, min_genes: int) -> LocatedSets:
    """Match the sets' genes to `var`, by any kind of id, and stop if no set has `min_genes` there."""
    if min_genes < 1:
        raise ValueError(f"`min_genes` must be at least 1, not {min_genes}.")
    sets = read_gene_sets(gene_sets)
    sizes = np.array([len(genes) for genes in sets.values()])
    codes, genes = pd.factorize(pd.Index(list(chain.from_iterable(sets.values()))))
    found = locate_genes(var, genes)
    positions = [np.unique(members[members >= 0]) for members in np.split(found[codes], np.cumsum(sizes)[:-1])]
    small = [name for name, members in zip(sets, positions, strict=True) if len(members) < min_genes]
    if len(small) == len(sets):
        raise ValueError(
            f"No gene set has {min_genes} measured genes: {(found >= 0).sum()} of the sets' {len(genes)} genes were "
            f"found. They are named like {preview(genes[:4])}, and the data's like {preview(var.index[:4])}. "
            "Check the species and the kind of id, or lower `min_genes`."
        )
    logger.info("Found %d of the %d genes of %d sets.", (found >= 0).sum(), len(genes), len(sets))
    if small:
        warn(f"{len(small)} sets have under {min_genes} measured genes, and get NaN: {preview(small)}.")
    return LocatedSets(list(sets), sizes, positions)
