"""The adaptive model from end to end."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from unbulk._core.blocks import one_blas_thread
from unbulk._core.inputs import preview
from unbulk._core.log import logger, warn
from unbulk._prism.adaptive.fit import fit_adaptive
from unbulk._prism.adaptive.learn import Learner
from unbulk._prism.adaptive.organ import balanced, for_organ
from unbulk._prism.adaptive.quiet import sort_samples
from unbulk._prism.adaptive.survey import Survey, survey
from unbulk._prism.adaptive.unknown import UNKNOWN, unknown_counts, with_empty_unknown
from unbulk._prism.gene_filter import are_usable
from unbulk._prism.normal_types import ANY_CANCER, hidden_types, lacking_types

if TYPE_CHECKING:
    from unbulk._prism.adaptive.terms import Terms
    from unbulk._prism.problem import Fit, Problem

_NONE = 1e-3  # a share


@one_blas_thread()
def fit_cohort(problem: Problem, frozen: Terms | None, *, unknown: bool) -> tuple[Problem, Fit]:
    """Fit bulk samples. The problem comes back with the unknown type, if that was asked for."""
    samples, terms = (survey(problem, frozen.basis.usable), [frozen]) if frozen else learn(problem, unknown=unknown)
    fit = fit_adaptive(samples, terms)
    if lacking := list(lacking_types(samples.markers[samples.codes >= 0], samples.problem.reference).index):
        fit = replace(fit, extra={**fit.extra, "lacking_types": lacking})
    _report(samples, fit)
    if unknown and UNKNOWN not in samples.problem.reference.types:
        logger.info("Found no signs of a missing type, so %r has no share.", UNKNOWN)
        return with_empty_unknown(samples.problem, fit)
    return samples.problem, fit


@one_blas_thread()
def learn(problem: Problem, *, unknown: bool) -> tuple[Survey, list[Terms]]:
    """Return the surveyed samples, and each library's parameters."""
    if unknown and UNKNOWN in problem.reference.types:
        raise ValueError(f"The reference already has a type called {UNKNOWN!r}. Rename it with `pp.merge_types`.")
    samples = survey(problem, are_usable(problem.gene_status))
    hidden = hidden_types(samples.markers[samples.codes >= 0], problem.reference)
    teachers = samples.with_reference(problem.reference.without(hidden))
    rows = samples.draw(samples.codes >= 0)
    kinds = sort_samples(samples.load, rows, samples.known(rows).log_odds, samples.to_reads.usable)
    if problem.reference.in_role(ANY_CANCER):
        teachers = for_organ(teachers, kinds)
    reference = teachers.problem.reference
    if unknown and (counts := unknown_counts(teachers)) is not None:
        reference = reference.with_type(UNKNOWN, counts[None])
    learner = Learner(reference, samples.to_reads.usable, problem.kept, problem.n_jobs, kinds.normal_tissue)
    draws = (teachers.draw(samples.codes == code) for code in range(samples.codes.max() + 1))
    if learner.basis.learns_cancer:
        draws = (balanced(teachers, rows) for rows in draws)
    return samples.with_reference(reference), [learner.terms(teachers.load, rows) for rows in draws]


def _report(samples: Survey, fit: Fit) -> None:
    if lacking := fit.extra.get("lacking_types"):
        warn(
            f"Some samples have the markers of types that the reference lacks: {preview(lacking)}. Their reads "
            "go to other types. `reference = ub.datasets.complete_reference(reference, bulk)` adds them."
        )
    is_blind = np.isnan([samples.aneuploidy[:, 0], samples.tissue[:, -1], samples.purity[:, 0]]).all(axis=0)
    if samples.problem.reference.in_role(ANY_CANCER) and (is_blind & (samples.codes >= 0)).any():
        warn(
            "The pan-cancer reference needs the whole human transcriptome to tell normal tissue from tumours, and "
            "took every sample without a label for a tumour. Say which are normal with `normal=`."
        )
    cancer = samples.problem.reference.malignant_index
    if cancer is not None and (n_without := np.sum((fit.shares[:, cancer] < _NONE) & (samples.purity[:, 0] != 0))):
        logger.info(
            "Found no cancer in %d of %d samples. If you know which are tumours, pass `normal=`.",
            n_without,
            len(fit.shares),
        )
