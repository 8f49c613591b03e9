"""Test each of a design's columns against every gene and gene set."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.log import logger
from unbulk._differential.engine import compare
from unbulk._differential.pathways import FEWEST_MEMBERS, compare_sets
from unbulk._gene_sets.locate import locate_sets
from unbulk._stats.observed import read_shares

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from unbulk._differential.adapter.source import Source
    from unbulk._differential.effects import Bulk
    from unbulk._io.gene_sets import GeneSets
    from unbulk._stats.design import Design

_REPORTED_FDR = 0.05
_EFFECTS = ("log2fc", "lower", "upper", "log2fc_any")


def compare_genes(
    source: Source, design: Design, gene_sets: GeneSets | None, *, n_factors: int, level: float, n_jobs: int | None
) -> dict[str, Any]:
    """Return the tables that `tl.differential` stores."""
    fit, shares = source.fit, read_shares(source.fit, design.used).to_numpy()
    located = (
        None if gene_sets is None else locate_sets(gene_sets, fit.adata.var[fit.covered], min_genes=FEWEST_MEMBERS)
    )
    genes, sets, summaries = [], [], []
    for index, label in enumerate(design.labels):
        bulk, span = _comparison(source, design, index)
        result = compare(bulk, level=level, most_factors=n_factors, n_jobs=n_jobs)
        genes.append(_per_unit(source.on_all_genes(result.columns), span) | {"share": shares})
        if located is not None:
            sets.append(_per_unit(compare_sets(bulk, located.positions, result, level=level, n_jobs=n_jobs), span))
        summaries.append((label, len(bulk.samples.term), result.n_genes, result.n_factors))
        n_changed, n_placed = (
            (result.columns[name] < _REPORTED_FDR).any(axis=1).sum() for name in ("padj_any", "padj")
        )
        message = "%r: %d of %d tested genes changed at an FDR of %g; the type can be told for %d."
        logger.info(message, label, n_changed, result.n_genes, _REPORTED_FDR, n_placed)
    entry = {
        "table": _long(genes, {"group": design.labels, "gene": fit.adata.var_names, "cell_type": fit.parts}),
        "comparisons": pd.DataFrame(summaries, columns=["group", "n_samples", "n_genes", "n_factors"]),
    }
    if located is not None:
        entry["gene_sets"] = _long(sets, {"group": design.labels, "gene_set": located.names, "cell_type": fit.parts})
    return entry


def _comparison(source: Source, design: Design, index: int) -> tuple[Bulk, float]:
    """Set up the test of one column, and return the span of it that the engine takes for the gap between groups."""
    column = design.tested[:, index]
    if design.in_reference is None:
        taken = np.ones(len(column), bool)
        covariates = np.column_stack([design.covariates, np.delete(design.tested, index, axis=1)])
    else:
        taken = design.in_reference | (column == 1)
        covariates = design.covariates[taken]
    column = column[taken]
    span = np.ptp(column) if len(np.unique(column)) == 2 else 2 * column.std()
    n_columns = np.count_nonzero(np.ptp(covariates, axis=0))
    if len(column) < n_columns + 4:
        raise ValueError(
            f"The design leaves too few residual degrees of freedom: {design.labels[index]!r} is tested in "
            f"{len(column)} samples, with {n_columns} covariate columns. Use more samples or fewer covariates."
        )
    return source.bulk(np.flatnonzero(design.used)[taken], column / span, design.patients[taken], covariates), span


def _per_unit(columns: Mapping[str, np.ndarray], span: float) -> dict[str, np.ndarray]:
    return {name: table / span if name in _EFFECTS else table for name, table in columns.items()}


def _long(tables: list[dict[str, np.ndarray]], axes: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    positions = np.indices([len(labels) for labels in axes.values()]).reshape(len(axes), -1)
    labels = {name: pd.Categorical(axes[name]).take(rows) for name, rows in zip(axes, positions, strict=True)}
    return pd.DataFrame(labels | {name: np.ravel([table[name] for table in tables]) for name in tables[0]})
