"""Test gene sets within each type.

A set is tested as one gene: the weighted sum of its genes' changes, against the same sum of their residuals. So the
correlation between the genes is in the error, as in limma's fry. The error is at least what the scatter of their
changes gives, so that one changed gene makes no pathway.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from unbulk._differential.constants import PATHWAY_BIAS, PILOT_FDR
from unbulk._differential.effects import estimate, satterthwaite
from unbulk._differential.engine import testable
from unbulk._stats.fdr import adjust
from unbulk._stats.ttest import critical_value, two_sided

if TYPE_CHECKING:
    from collections.abc import Sequence

    from unbulk._differential.effects import Bulk, Effects
    from unbulk._differential.engine import Comparison
    from unbulk._stats.patients import Patients

FEWEST_MEMBERS = 3
_RIDGE = 0.05  # of one gene's information: keeps the types that hardly make the set's genes from taking its change


def compare_sets(
    bulk: Bulk, sets: Sequence[np.ndarray], by_gene: Comparison, *, level: float, n_jobs: int | None
) -> dict[str, np.ndarray]:
    """Return tables of sets x types. `sets` are positions among the genes."""
    tested, subset = testable(bulk)
    # A pathway's activity is itself a hidden factor, so none is adjusted for.
    effects = estimate(subset, 0, n_jobs=n_jobs, residuals=True)
    # A change that the test of genes puts down to one type is no evidence for another, which usually makes the gene.
    changed, probability = by_gene.columns["padj_any"][tested] < PILOT_FDR, by_gene.columns["probability"][tested]
    effects = effects._replace(parts=np.where(changed, np.minimum(effects.parts, probability), effects.parts))
    rows, n_types = np.full(len(bulk.values), -1), bulk.profiles.shape[1]
    share_bias = np.maximum(np.minimum(bulk.share_sd, bulk.samples.shifts), bulk.confusion * bulk.share_sd)
    bias = PATHWAY_BIAS * share_bias / bulk.samples.mean_shares
    rows[tested] = np.arange(len(tested))
    sizes, results = np.zeros((len(sets), n_types), int), np.full((4, len(sets), n_types), np.nan)
    for index, members in enumerate(sets):
        genes = rows[members][rows[members] >= 0]
        sizes[index] = np.bincount(effects.parts[genes].argmax(axis=1), minlength=n_types)
        if len(genes) >= FEWEST_MEMBERS:
            results[:, index] = _one_set(effects, genes, bulk.samples.patients, bias)
    effect, se, df, pvalue = np.where(sizes >= FEWEST_MEMBERS, results, np.nan)
    log2fc, margin = effect / np.log(2), se / np.log(2) * critical_value(level, df)
    columns = {"n_genes": sizes, "log2fc": log2fc, "lower": log2fc - margin, "upper": log2fc + margin}
    return columns | {"pvalue": pvalue, "padj": np.apply_along_axis(adjust, 0, pvalue)}


def _one_set(effects: Effects, genes: np.ndarray, patients: Patients, bias: np.ndarray) -> np.ndarray:
    """Regress the genes' changes on the types' parts of them: jointly, which is the estimate, and type by type.

    Alone, a type echoes the others' changes; jointly, it may take an opposite one. Both tests must agree.
    """
    parts, precision = effects.parts[genes], effects.se[genes] ** -2
    weighted = parts.T * (precision / precision.mean())
    information = weighted @ parts
    weights = np.stack([np.linalg.solve(information + _RIDGE * np.eye(len(weighted)), weighted), weighted])
    effect, residuals = weights @ effects.effect[genes], weights @ effects.residuals[genes]
    squares = (residuals**2).sum(axis=2, keepdims=True)
    if patients.have_repeats:
        between = (patients.sums(residuals) ** 2 / np.bincount(patients.codes)).sum(axis=2, keepdims=True)
        squares = np.dstack([between, squares - between])
    stratum_df, stratum_weights = (table[genes].mean(axis=0) for table in (effects.strata.df, effects.strata.weights))
    variance, df = satterthwaite(squares / stratum_df + 1e-30, stratum_df, stratum_weights)
    variance = np.maximum(variance, weights**2 @ (effects.effect[genes] - parts @ effect[0]) ** 2)
    variance += (bias * np.stack([np.ones(len(bias)), np.diag(information)])) ** 2
    pvalue = np.where(effect.prod(axis=0) > 0, two_sided(effect / np.sqrt(variance), df).max(axis=0), 1)
    return np.stack([effect[0], np.sqrt(variance[0]), df[0], pvalue])
