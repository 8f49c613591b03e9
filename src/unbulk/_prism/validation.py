"""Test a reference on mixtures of its own held-out patients."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression

from unbulk._core.indicator import indicator
from unbulk._prism.adaptive.learn import Learner
from unbulk._prism.adaptive.samples import Samples
from unbulk._prism.adaptive.survey import ReadScale
from unbulk._prism.gene_filter import are_usable

if TYPE_CHECKING:
    from unbulk._prism.reference import Reference

PATIENTS, STATES, COUNTS = "patients", "states", "counts"
_ENOUGH_READS = 3e4  # for a held-out profile to be more than counting noise
_AVERAGE_READS, _BULK_READS = 1e6, 2e7
_ABSENT, _RARE = 0.2, 0.2  # the chances that a type is left out of a mixture, or diluted up to a hundredfold
_BLANK_QUANTILE, _POWER, _LEAST_MIXTURES = 0.95, 0.9, 5
_TRADING_CORRELATION, _TRADING_SIZE = -0.5, 0.25


@dataclass(frozen=True)
class Mixtures:
    """Mixtures x types: true and estimated shares of the reads."""

    truth: np.ndarray
    estimate: np.ndarray
    held_out: np.ndarray  # of each type: PATIENTS, STATES or COUNTS
    n_held_out: np.ndarray  # of each type: the patients or states that went into mixtures


def mix_and_fit(
    reference: Reference,
    gene_status: np.ndarray,
    *,
    n_folds: int,
    n_mixtures: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Mixtures:
    """Fit mixtures of each fold's held-out rows with the rest of the reference."""
    usable = are_usable(gene_status)
    reference = reference.rows(reference.counts @ usable > 0)
    held_out, donor = _donors(reference)
    is_split = (held_out == COUNTS)[reference.row_type]
    counts = reference.counts
    if (counts != np.rint(counts)).any():  # averages do not tell their depth
        counts = counts * np.maximum(_AVERAGE_READS / counts.sum(axis=1, keepdims=True), 1)
    folds = _folds(reference, held_out, donor, n_folds, rng)
    truths, estimates, tested = [], [], np.zeros(len(donor), bool)
    for held, size in zip(folds, map(len, np.array_split(np.arange(n_mixtures), len(folds))), strict=True):
        seen, unseen = reference.counts.copy(), counts * held[:, None]
        whole = np.rint(counts[is_split]).astype(np.int64)
        unseen[is_split] = rng.binomial(whole, 0.5)
        seen[is_split] = whole - unseen[is_split]
        mixed = is_split | (held & _deep_enough(unseen.sum(axis=1), reference.row_type, donor))
        truth, values, reads = _mix(unseen[mixed], reference.rows(mixed), donor[mixed], held_out, size, rng)
        estimates.append(_fit(replace(reference, counts=seen).rows(~held), usable, values, reads, n_jobs))
        truths.append(truth)
        tested |= mixed & held
    n_held_out = [len(np.unique(donor[tested & (reference.row_type == part)])) for part in range(len(held_out))]
    return Mixtures(np.vstack(truths), np.vstack(estimates), held_out, np.array(n_held_out))


def type_errors(truth: np.ndarray, estimate: np.ndarray) -> pd.DataFrame:
    """Summarise each type's errors."""
    error = estimate - truth
    blank, limit = np.transpose([_detection(*columns) for columns in zip(truth.T, estimate.T, strict=True)])
    return pd.DataFrame(
        {
            "bias": error.mean(axis=0),
            "rmse": np.sqrt((error**2).mean(axis=0)),
            "r": pd.DataFrame(truth).corrwith(pd.DataFrame(estimate)),
            "background": blank,
            "detection_limit": limit,
        }
    )


def pair_errors(truth: np.ndarray, estimate: np.ndarray) -> pd.DataFrame:
    """Measure, for each pair of types, how much of their errors is RNA that one takes from the other."""
    error, (first, second) = estimate - truth, np.triu_indices(truth.shape[1], 1)
    products = error.T @ error / len(error)
    own, joint, spread = np.diag(products), products[first, second], truth.std(axis=0)
    correlation, traded = joint / np.sqrt(own[first] * own[second]), np.sqrt(np.maximum(-joint, 0))
    is_large = traded > _TRADING_SIZE * np.minimum(spread[first], spread[second])
    table = {
        "first": first,
        "second": second,
        "correlation": correlation,
        "traded": traded,
        "merged_rmse": np.sqrt(np.maximum(own[first] + own[second] + 2 * joint, 0)),
        "trades_off": is_large & (correlation < _TRADING_CORRELATION),
    }
    return pd.DataFrame(table).sort_values(["trades_off", "traded"], ascending=False, ignore_index=True)


def _detection(truth: np.ndarray, estimate: np.ndarray) -> tuple[float, float]:
    """Return the estimate that an absent type rarely exceeds, and the least true share that usually exceeds it."""
    present = np.flatnonzero(truth)
    if min(len(present), len(truth) - len(present)) < _LEAST_MIXTURES:
        return np.nan, np.nan
    blank, present = (
        np.quantile(estimate[truth == 0], _BLANK_QUANTILE),
        present[np.argsort(truth[present], kind="stable")],
    )
    power = isotonic_regression((estimate[present] > blank).astype(np.float64)).x
    return blank, truth[present][power >= _POWER].min(initial=np.inf)


def _donors(reference: Reference) -> tuple[np.ndarray, np.ndarray]:
    """Choose what to hold out of each type, and give each row the code of its patient or state.

    States of cancer cells stand in for patients. Those of a normal type are subtypes that a new patient has too.
    """
    labels = pd.DataFrame({PATIENTS: reference.row_patient, STATES: reference.row_state})
    several = labels.groupby(reference.row_type).nunique() > 1
    is_malignant = several.index == reference.malignant_index
    held_out = np.select([several[PATIENTS], several[STATES] & is_malignant], [PATIENTS, STATES], COUNTS)
    states = reference.row_patient.max() + 1 + reference.row_state
    return held_out, np.where((held_out == PATIENTS)[reference.row_type], reference.row_patient, states)


def _folds(
    reference: Reference, held_out: np.ndarray, donor: np.ndarray, n_folds: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Return each fold's held-out rows. Donors are dealt type by type, the scarcest first, so that folds share them."""
    members = [np.unique(donor[reference.row_type == part]) for part in np.flatnonzero(held_out != COUNTS)]
    n_folds = min(n_folds, max(map(len, members), default=n_folds))
    fold, dealt = np.full(donor.max() + 1, -1), np.zeros(n_folds)
    for own in sorted(members, key=len):
        for code in rng.permutation(own[fold[own] < 0]):
            taken = np.bincount(fold[own] + 1, minlength=n_folds + 1)[1:]
            fold[code] = np.lexsort([dealt, taken])[0]
            dealt[fold[code]] += 1
    folds = [fold[donor] == index for index in range(n_folds)]
    for held in folds:
        for part in np.flatnonzero(reference.by_type(1.0 * ~held) == 0):  # a type must stay in the reference
            own = reference.row_type == part
            held[own & (donor == donor[own][reference.counts[own].sum(axis=1).argmax()])] = False
    return folds


def _deep_enough(reads: np.ndarray, row_type: np.ndarray, donor: np.ndarray) -> np.ndarray:
    """Pass over donors with a handful of a type's cells, unless the fold has none better."""
    pooled = pd.Series(reads).groupby([row_type, donor]).transform("sum")
    return (pooled >= np.minimum(_ENOUGH_READS, pooled.groupby(row_type).transform("max") / 2)).to_numpy()


def _mix(
    counts: np.ndarray, rows: Reference, donor: np.ndarray, held_out: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return true shares, profiles and their worth in reads.

    A type that a patient lacks comes from another held-out donor, and one of split counts is a blend of its states.
    """
    (pool_type, pool_donor), pool = np.unique([rows.row_type, donor], axis=1, return_inverse=True)
    pools = indicator(pool, len(pool_type)) @ counts
    depth, present = pools.sum(axis=1), np.unique(pool_type)
    shape = (size, len(present))
    shares = rng.exponential(size=shape) * np.where(rng.random(shape) < _RARE, 0.01 ** rng.random(shape), 1)
    shares[:, present == rows.malignant_index] *= max(len(present) - 1, 1)  # about half of a tumour
    absent = rng.random(shape) < _ABSENT
    shares *= ~absent | absent.all(axis=1, keepdims=True)
    shares /= shares.sum(axis=1, keepdims=True)
    patients, weights = np.resize(np.unique(rows.row_patient), size), np.zeros((size, len(pools)))
    for part, column in zip(present, shares.T, strict=True):
        own = np.flatnonzero(pool_type == part)
        if held_out[part] == COUNTS:
            weights[:, own] = column[:, None] * rng.dirichlet(np.sqrt(depth[own] / depth[own].mean()), size)
            continue
        is_theirs = pool_donor[own] == patients[:, None]
        chosen = np.where(is_theirs.any(axis=1), own[is_theirs.argmax(axis=1)], rng.choice(own, size))
        weights[np.arange(size), chosen] = column
    reads = 1 / (weights**2 @ (1 / depth) + 1 / _BULK_READS)
    return weights @ indicator(pool_type, len(rows.types)).T, (weights / depth) @ pools, reads


def _fit(
    reference: Reference, usable: np.ndarray, values: np.ndarray, reads: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    profiles, _ = ReadScale(usable, None, are_counts=False)(values)
    unknown = np.full((len(reads), 3), np.nan)
    samples = Samples(profiles, reads, unknown[:, :2], unknown, np.zeros((len(reads), 1)), unknown[:, :2])
    reference = replace(reference, roles={})  # every type is tested as it stands
    model, _, _ = Learner(reference, usable, np.zeros_like(usable), n_jobs).shares(samples.take, np.arange(len(reads)))
    return model.fit_all(samples, n_jobs).fractions
