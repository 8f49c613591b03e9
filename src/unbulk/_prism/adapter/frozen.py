"""Keep what the adaptive model learned from a cohort in a reference, and read it back."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.indicator import first_members
from unbulk._core.inputs import preview
from unbulk._io.genes import gene_symbols, locate_genes, match_genes
from unbulk._prism.adapter.result import genes_by_shares
from unbulk._prism.adaptive.terms import Terms
from unbulk._prism.adaptive.unknown import UNKNOWN
from unbulk._prism.levels import ByShares, Levels

if TYPE_CHECKING:
    from collections.abc import Mapping

    from anndata import AnnData

    from unbulk._prism.problem import Problem

_FROZEN = "unbulk_frozen"


def is_frozen(reference: AnnData) -> bool:
    """Tell whether a reference carries a cohort's terms."""
    return _FROZEN in reference.uns


def freeze(
    var: pd.DataFrame, problem: Problem, reference: AnnData, terms: Terms, *, lacking: ByShares, unknown: bool
) -> AnnData:
    """Return a copy of the reference on the genes that it shares with the cohort, with the terms in it."""
    positions = match_genes(var, reference.var).target
    frozen = reference[:, positions >= 0].to_memory(copy=True)
    by_gene, others = terms.flatten()
    if unknown and problem.reference.types[-1] == UNKNOWN:
        by_gene[UNKNOWN] = problem.reference.counts[-1]
    for name, values in by_gene.items():
        if values.size:
            frozen.varm[f"{_FROZEN}_{name}"] = np.atleast_2d(values).T[positions[positions >= 0]]
    frozen.uns[_FROZEN] = {
        "types": problem.reference.types,
        "unknown": unknown,
        "values": others,
        "dimensions": {name: values.ndim if values.size else 0 for name, values in by_gene.items()},
    }
    (levels,), names = lacking.levels, var.index[lacking.positions >= 0]
    seen = ~np.isnan(levels.error).all(axis=0)
    if seen.any():
        symbols = gene_symbols(var)[lacking.positions >= 0]
        stored = {name: array[..., seen] for name, array in levels._asdict().items()}
        frozen.uns[_FROZEN]["lacking"] = {"genes": pd.DataFrame({"symbol": symbols}, names)[seen], **stored}
    return frozen


def thaw(var: pd.DataFrame, problem: Problem, frozen: AnnData, *, unknown: bool) -> tuple[Problem, Terms, bool]:
    """Return the problem with any unknown type that was frozen, the terms on its genes, and the frozen `unknown`."""
    stored, rows = frozen.uns[_FROZEN], first_members(match_genes(var, frozen.var).target)
    if problem.libraries.max() > 0 or problem.kept.any() or (unknown and not stored["unknown"]):
        raise ValueError(
            "A frozen reference learns nothing new, so `library_key`, `keep_genes` and `unknown` cannot change it. "
            "Leave them out, or use the reference that it was made from."
        )
    values = dict(stored["values"])
    for name, dimensions in stored["dimensions"].items():
        table = np.asarray(frozen.varm[f"{_FROZEN}_{name}"])[rows].T if dimensions else np.empty((0, len(rows)))
        values[name] = np.ascontiguousarray(table[0] if dimensions == 1 else table)
    reference = problem.reference.without(set(problem.reference.roles) - set(stored["types"]))
    reference = reference.with_type(UNKNOWN, values[UNKNOWN][None]) if UNKNOWN in values else reference
    if reference.types != list(stored["types"]):
        raise ValueError(
            f"This reference was frozen with the types {preview(stored['types'])}, but now has "
            f"{preview(reference.types)}. Change the types first, then freeze the reference."
        )
    terms = Terms.of(values)
    if np.count_nonzero(terms.shares.weight) < len(reference.types):
        raise ValueError("The bulk has almost none of the genes that the frozen reference fits. Pass all its genes.")
    n_types = len(reference.types) + (bool(stored["unknown"]) and UNKNOWN not in reference.types)
    lacking = _lacking_genes(var, problem, stored.get("lacking"), n_types)
    problem = replace(problem, reference=reference, libraries=0 * problem.libraries, frozen_genes=lacking)
    return problem, terms, bool(stored["unknown"])


def _lacking_genes(var: pd.DataFrame, problem: Problem, stored: Mapping[str, Any] | None, n_types: int) -> ByShares:
    """Give the genes that the reference lacks their frozen levels; those without go by the shares alone."""
    is_lacking = problem.shared.positions < 0
    levels = Levels.flat(n_types, int(is_lacking.sum()))
    if stored is not None:
        rows = locate_genes(stored["genes"], var.index)
        rows = np.where(rows < 0, locate_genes(stored["genes"], gene_symbols(var)), rows)[is_lacking]
        levels.place(rows >= 0, Levels(*(np.asarray(stored[name])[..., rows[rows >= 0]] for name in Levels._fields)))
    return replace(genes_by_shares(var, is_lacking, problem.quantity), levels=(levels,))
