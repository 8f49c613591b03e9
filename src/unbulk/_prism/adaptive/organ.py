"""Turn the pan-cancer reference into one for a cohort's organ.

A cancer is closer to its cell of origin than to any other cancer, so no atlas can supply it. Its states are learned
from the tumours, as what the microenvironment leaves of them. Likewise, what the named types leave of the normal
samples becomes the organ's own cells. Which samples are tumours is judged from evidence that only cancer has.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.cluster import hierarchy
from scipy.special import expit

from unbulk._core.indicator import indicator
from unbulk._prism.adaptive import constants as c
from unbulk._prism.adaptive.learn import Learner
from unbulk._prism.normal_types import MARKERS, ORGAN_CELLS

if TYPE_CHECKING:
    from unbulk._prism.adaptive.quiet import Kinds
    from unbulk._prism.adaptive.survey import Survey
    from unbulk._prism.reference import Reference


def for_organ(survey: Survey, kinds: Kinds) -> Survey:
    """Learn the cancer from the cohort's tumours, and the organ's other cells from its normal samples.

    What comes back is for learning only: it hides the genome and tissue of tumours that they would take for normal.
    """
    reference = learned = survey.problem.reference
    cancer, organ = str(reference.malignant), str(reference.in_role(ORGAN_CELLS))
    tumours, quiet, normals, _ = kinds
    has_tumours, has_normals = len(tumours) >= c.LEAST_TUMOURS, len(normals) + len(quiet) > 0
    if len(quiet) > c.TOLERATED_NORMALS * len(tumours):  # a few add little, and may be normal after all
        tumours, survey = np.r_[tumours, quiet], _without_evidence(survey, quiet)
    if len(tumours):
        # The cancer came from the types that most tumours show, and those must not take its reads.
        common = np.array(list(MARKERS))[np.median(survey.markers[tumours], axis=0) > c.ORIGIN_SHARE]
        rest = reference.without({organ, *map(reference.in_role, common)})
        learned = learned.with_type(cancer, learn_type(cancer, rest, survey, tumours))
    # One or two normal-looking samples among tumours may be quiet cancers, and would fit any type made from them.
    if len(normals) >= (c.LEAST_NORMALS if has_tumours else 1):
        learned = learned.with_type(organ, learn_type(organ, reference.without({cancer}), survey, normals))
    return survey.with_reference(replace(learned, saw_both=has_tumours and has_normals))


def _without_evidence(survey: Survey, rows: np.ndarray) -> Survey:
    aneuploidy, tissue = survey.aneuploidy.copy(), survey.tissue.copy()
    aneuploidy[rows] = tissue[rows, -1] = np.nan
    return replace(survey, aneuploidy=aneuploidy, tissue=tissue)


def balanced(survey: Survey, rows: np.ndarray) -> np.ndarray:
    """Reorder rows so that even a few normal samples are among those that are learned from."""
    is_normal = expit(survey.known(rows).log_odds) < c.NORMAL_LOOKING
    turn = np.where(is_normal, c.TUMOURS_A_NORMAL * is_normal.cumsum(), (~is_normal).cumsum())
    return rows[np.argsort(turn, kind="stable")]


def learn_type(name: str, reference: Reference, survey: Survey, rows: np.ndarray) -> np.ndarray:
    """Return new states of a type: what the reference's other types leave of these samples."""
    rows = survey.draw(np.isin(np.arange(len(survey.lots)), rows))[: c.LEARNING_SAMPLES]
    problem, usable, samples = survey.problem, survey.to_reads.usable, survey.load(rows).unbound()
    learner, part = Learner(reference, usable, problem.kept, problem.n_jobs), reference.types.index(name)
    has_cancer = np.full(len(rows), name == reference.malignant)
    model, basis, mean = learner.model(samples, has_cancer), learner.basis, learner.variation.mean
    estimates, is_own = model.fit_given(samples, has_cancer)[0], basis.state_type == part
    amounts, values = (
        estimates.amounts.astype(np.float32),
        samples.profiles / np.exp(model.terms.trend).astype(np.float32),
    )
    own, others = ((amounts * kind) @ basis.states for kind in (is_own, ~is_own))
    # A learned type that took the others' markers would fit as well without those types, and swallow them.
    is_marker = np.delete(mean, part, axis=0).max(axis=0) > c.MARKER_FOLD * mean[part]
    is_marker &= np.median(values / (others + c.LOG_FLOOR / 10), axis=0) < c.CLAIMED_FOLD
    named = " ".join(MARKERS[role][0] for role in map(reference.roles.get, reference.types) if role in MARKERS)
    is_marker |= reference.var["symbol"].astype(str).str.upper().isin(named.split()).to_numpy()
    left = np.where(is_marker, own, np.maximum(values - c.EXPLAINED_FOLD * others, values * own / (own + others)))
    return _pooled(left, usable)


def _pooled(reads: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Add up similar samples. Strays are left out, as they would fit a state of their own whatever they are."""
    n_states = int(np.clip(len(reads) // c.SAMPLES_A_STATE, 1, c.LEARNED_STATES))
    groups = np.zeros(len(reads), int)
    if n_states > 1:
        shares = reads[:, usable] / (reads @ usable)[:, None]
        groups = hierarchy.fcluster(hierarchy.ward(np.log(shares + 10 * c.LOG_FLOOR)), n_states, "maxclust") - 1
    sizes = np.bincount(groups)
    sums = (indicator(groups, len(sizes)) @ reads)[sizes >= min(c.LEAST_NORMALS, int(sizes.max()))]
    return np.rint(c.LEARNED_READS * sums / (sums @ usable)[:, None])
