"""Keep what the adaptive model learned from a cohort in a reference, and read it back."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from unbulk._core.indicator import first_members
from unbulk._core.inputs import preview
from unbulk._io.genes import match_genes
from unbulk._prism.adaptive.terms import Terms
from unbulk._prism.adaptive.unknown import UNKNOWN, with_unknown

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData

    from unbulk._prism.problem import Problem

_FROZEN = "unbulk_frozen"


def is_frozen(reference: AnnData) -> bool:
    """Tell whether a reference carries a cohort's terms."""
    return _FROZEN in reference.uns


def freeze(var: pd.DataFrame, problem: Problem, reference: AnnData, terms: Terms, *, unknown: bool) -> AnnData:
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
    reference = with_unknown(problem.reference, values[UNKNOWN]) if UNKNOWN in values else problem.reference
    if reference.types != list(stored["types"]):
        raise ValueError(
            f"This reference was frozen with the types {preview(stored['types'])}, but now has "
            f"{preview(reference.types)}. Change the types first, then freeze the reference."
        )
    terms = Terms.of(values)
    if np.count_nonzero(terms.shares.weight) < len(reference.types):
        raise ValueError("The bulk has almost none of the genes that the frozen reference fits. Pass all its genes.")
    return replace(problem, reference=reference, libraries=0 * problem.libraries), terms, bool(stored["unknown"])
