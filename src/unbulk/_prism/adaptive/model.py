"""The adaptive model from end to end."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from unbulk._core.log import logger
from unbulk._prism.adaptive.fit import Cohorts, fit_adaptive, learn_terms
from unbulk._prism.adaptive.samples import ReadScale
from unbulk._prism.adaptive.unknown import UNKNOWN, unknown_counts, with_empty_unknown, with_unknown
from unbulk._prism.gene_filter import are_usable

if TYPE_CHECKING:
    from unbulk._prism.adaptive.terms import Terms
    from unbulk._prism.problem import Fit, Problem


def fit_cohort(problem: Problem, frozen: Terms | None, *, unknown: bool) -> tuple[Problem, Fit]:
    """Fit bulk samples. The problem comes back with the unknown type, if that was asked for."""
    cohorts, terms = cohort_terms(problem, frozen, unknown=unknown)
    fit = fit_adaptive(cohorts, terms)
    if unknown and cohorts.problem.reference.types[-1] != UNKNOWN:
        logger.info("Found no signs of a missing type, so %r has no share.", UNKNOWN)
        return with_empty_unknown(cohorts.problem, fit)
    return cohorts.problem, fit


def cohort_terms(problem: Problem, frozen: Terms | None, *, unknown: bool) -> tuple[Cohorts, list[Terms]]:
    """Return the samples and each library's parameters, learned now or frozen."""
    purity = np.full((len(problem.libraries), 2), np.nan) if problem.purity is None else problem.purity
    to_reads = ReadScale(are_usable(problem.gene_status), problem.read_factors, problem.quantity == "counts")
    if frozen is not None:
        return Cohorts.of(problem, replace(to_reads, usable=frozen.basis.usable), purity), [frozen]
    cohorts = Cohorts.of(problem, to_reads, purity)
    if unknown and UNKNOWN in problem.reference.types:
        with_unknown(problem.reference, np.ones(len(problem.kept)))
    if unknown and (counts := unknown_counts(cohorts)) is not None:
        cohorts = replace(cohorts, problem=replace(problem, reference=with_unknown(problem.reference, counts)))
    return cohorts, learn_terms(cohorts)
