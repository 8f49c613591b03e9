"""Set the adaptive model up from users' objects, and keep what it learned in a frozen reference."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from unbulk._core.indicator import first_members
from unbulk._core.inputs import modality, preview
from unbulk._core.log import logger
from unbulk._io.genes import match_genes
from unbulk._io.purity import read_purity
from unbulk._prism.adaptive.fit import Cohorts, fit_adaptive, learn_terms
from unbulk._prism.adaptive.samples import ReadScale
from unbulk._prism.adaptive.terms import Terms
from unbulk._prism.adaptive.unknown import UNKNOWN, unknown_counts, with_empty_unknown, with_unknown
from unbulk._prism.gene_filter import are_usable

if TYPE_CHECKING:
    from anndata import AnnData

    from unbulk._core.inputs import Data
    from unbulk._prism.problem import Fit, Problem

_FROZEN = "unbulk_frozen"
_PURITY_SD = 0.05  # of a DNA caller, where `tl.purity` did not say


def is_frozen(reference: AnnData) -> bool:
    """Tell whether a reference carries a cohort's terms."""
    return _FROZEN in reference.uns


def fit_cohort(
    data: Data, problem: Problem, reference: AnnData, *, purity_key: str | None, unknown: bool, mod: str | None
) -> tuple[Problem, Fit]:
    """Fit bulk samples. The problem comes back with the unknown type, if that was asked for or frozen."""
    cohorts, terms = cohort_terms(data, problem, reference, purity_key=purity_key, unknown=unknown, mod=mod)
    fit, is_wanted = fit_adaptive(cohorts, terms), reference.uns.get(_FROZEN, {}).get("unknown", unknown)
    if is_wanted and cohorts.problem.reference.types == problem.reference.types:
        logger.info("Found no signs of a missing type, so %r has no share.", UNKNOWN)
        return with_empty_unknown(cohorts.problem, fit)
    return cohorts.problem, fit


def cohort_terms(
    data: Data, problem: Problem, reference: AnnData, *, purity_key: str | None, unknown: bool, mod: str | None
) -> tuple[Cohorts, list[Terms]]:
    """Return the samples and each library's terms, learned now or taken from a frozen reference."""
    adata, purity = modality(data, mod), _purity(data, problem, purity_key, mod)
    to_reads = ReadScale(are_usable(problem.gene_status), problem.read_factors, problem.quantity == "counts")
    if is_frozen(reference):
        problem, terms = _thaw(adata, problem, reference, unknown=unknown)
        return Cohorts.of(problem, replace(to_reads, usable=terms.basis.usable), purity), [terms]
    cohorts = Cohorts.of(problem, to_reads, purity)
    if unknown and (counts := unknown_counts(cohorts)) is not None:
        cohorts = replace(cohorts, problem=replace(problem, reference=with_unknown(problem.reference, counts)))
    return cohorts, learn_terms(cohorts)


def freeze(adata: AnnData, problem: Problem, reference: AnnData, terms: Terms, *, unknown: bool) -> AnnData:
    """Return a copy of the reference on the genes that it shares with the cohort, with the terms in it."""
    positions = match_genes(adata.var, reference.var).target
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


def _thaw(adata: AnnData, problem: Problem, frozen: AnnData, *, unknown: bool) -> tuple[Problem, Terms]:
    stored, rows = frozen.uns[_FROZEN], first_members(match_genes(adata.var, frozen.var).target)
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
    return replace(problem, reference=reference, libraries=0 * problem.libraries), terms


def _purity(data: Data, problem: Problem, purity_key: str | None, mod: str | None) -> np.ndarray:
    """Return each sample's known purity and its sd."""
    if purity_key is None:
        return np.full((len(problem.libraries), 2), np.nan)
    if problem.reference.malignant is None or len(problem.reference.types) < 2:
        raise ValueError("`purity_key` anchors the cancer cells' share: build the reference with `malignant=`.")
    purity = read_purity(data, purity_key, mod=mod)
    if np.isnan(purity.values).all():
        raise ValueError(f"obs[{purity_key!r}] has no purity for any sample.")
    sd = _PURITY_SD if purity.sd is None else np.maximum(purity.sd, 0.01)
    return np.column_stack([purity.values, sd + 0 * purity.values])
