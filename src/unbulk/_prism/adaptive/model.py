"""The adaptive model from end to end."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from unbulk._core.log import logger
from unbulk._prism.adaptive.fit import fit_adaptive
from unbulk._prism.adaptive.learn import Learner
from unbulk._prism.adaptive.survey import Survey, survey
from unbulk._prism.adaptive.unknown import UNKNOWN, unknown_counts, with_empty_unknown, with_unknown
from unbulk._prism.gene_filter import are_usable

if TYPE_CHECKING:
    from unbulk._prism.adaptive.terms import Terms
    from unbulk._prism.problem import Fit, Problem


def fit_cohort(problem: Problem, frozen: Terms | None, *, unknown: bool) -> tuple[Problem, Fit]:
    """Fit bulk samples. The problem comes back with the unknown type, if that was asked for."""
    samples, terms = (survey(problem, frozen.basis.usable), [frozen]) if frozen else learn(problem, unknown=unknown)
    fit = fit_adaptive(samples, terms)
    if unknown and UNKNOWN not in samples.problem.reference.types:
        logger.info("Found no signs of a missing type, so %r has no share.", UNKNOWN)
        return with_empty_unknown(samples.problem, fit)
    return samples.problem, fit


def learn(problem: Problem, *, unknown: bool) -> tuple[Survey, list[Terms]]:
    """Return the surveyed samples, and each library's parameters."""
    if unknown and UNKNOWN in problem.reference.types:
        raise ValueError(f"The reference already has a type called {UNKNOWN!r}. Rename it with `pp.merge_types`.")
    samples = survey(problem, are_usable(problem.gene_status))
    if unknown and (counts := unknown_counts(samples)) is not None:
        samples = replace(samples, problem=replace(problem, reference=with_unknown(problem.reference, counts)))
    learner, codes = (
        Learner(samples.problem.reference, samples.to_reads.usable, problem.kept, problem.n_jobs),
        samples.codes,
    )
    return samples, [learner.terms(samples.load, samples.draw(codes == code)) for code in range(codes.max() + 1)]
