"""Choose the samples that a cohort's parameters are learned from, and learn them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from unbulk._prism.adaptive import constants as c
from unbulk._prism.adaptive.basis import describe
from unbulk._prism.adaptive.cohort import learn_shares
from unbulk._prism.adaptive.presence import mitotic_genes, quiet_log_odds
from unbulk._prism.adaptive.profiles import learn_profiles
from unbulk._prism.adaptive.samples import SampleModel, joined, purity_target
from unbulk._prism.adaptive.terms import Terms

if TYPE_CHECKING:
    from collections.abc import Callable

    from unbulk._prism.adaptive.samples import Estimates, Samples
    from unbulk._prism.reference import Reference


class Learner:
    """A reference, ready to learn from cohorts."""

    def __init__(self, reference: Reference, usable: np.ndarray, kept: np.ndarray, n_jobs: int | None) -> None:
        self.basis, self.variation = describe(reference, usable)
        self._reference, self._kept, self._n_jobs = reference, kept, n_jobs

    def terms(self, load: Callable[[np.ndarray], Samples], rows: np.ndarray) -> Terms:
        """Learn everything from the first of these rows."""
        model, samples, estimates = self.shares(load, rows)
        profiles = learn_profiles(self.basis, self.variation, model.terms, samples, estimates, self._n_jobs)
        sizes = self._reads_per_amount(estimates)
        return Terms(self.basis, model.terms, profiles, model.rna_ratio, model.quiet_log_odds, sizes)

    def shares(self, load: Callable[[np.ndarray], Samples], rows: np.ndarray) -> tuple[SampleModel, Samples, Estimates]:
        """Return the model of shares, with the samples that it was learned from and their estimates.

        A first pass finds the tumours, and the RNA in their cells. If it matters, a second learns from those alone, so
        that normal tissue in the cohort neither moves the tumours nor teaches the cancer to look normal.
        """
        samples = load(rows[: c.LEARNING_SAMPLES])
        purity = samples.purity[:, 0]
        free = samples._replace(purity=np.where(purity[:, None] == 0, samples.purity, np.nan))
        model, estimates = self._learn(free, purity != 0, 1.0, 0.0)
        is_flat = (np.divide(*samples.aneuploidy.T) < c.ANEUPLOID) & (purity != 0) & (self.basis.malignant >= 0)
        model.quiet_log_odds = quiet_log_odds(estimates.cancer_probability, is_flat)
        if model.quiet_log_odds and not estimates.has_cancer[is_flat].all():
            estimates = model.fit_all(free, self._n_jobs)
        if np.mean(~self._are_tumours(estimates)) <= c.TOLERATED_NORMALS and not (purity > 0).any():
            return model, samples, estimates
        for start in range(c.LEARNING_SAMPLES, min(len(rows), c.MOST_SCANNED), c.LEARNING_SAMPLES):
            if self._are_tumours(estimates).sum() < c.LEARNING_SAMPLES:
                more = load(rows[start : start + c.LEARNING_SAMPLES])
                samples, estimates = joined([samples, more]), joined([estimates, model.fit_all(more, self._n_jobs)])
        chosen = self._are_tumours(estimates) | (samples.purity[:, 0] > 2 * samples.purity[:, 1])
        if chosen.sum() < max(c.LEAST_TUMOURS, c.TOLERATED_NORMALS * len(chosen)):
            chosen = estimates.misfit <= max(c.MOST_MISFIT, estimates.misfit.min())
        chosen = np.flatnonzero(chosen)[: c.LEARNING_SAMPLES]
        samples, ratio = samples.take(chosen), self._rna_ratio(estimates, samples.purity[:, 0])
        has_cancer = estimates.has_cancer[chosen] | (samples.purity[:, 0] > 2 * samples.purity[:, 1])
        model, estimates = self._learn(samples, has_cancer, ratio, model.quiet_log_odds)
        return model, samples, estimates

    def _learn(
        self, samples: Samples, has_cancer: np.ndarray, ratio: float, quiet: float
    ) -> tuple[SampleModel, Estimates]:
        terms = learn_shares(
            self.basis,
            self.variation,
            samples.profiles,
            samples.reads,
            target=purity_target(samples.purity, ratio),
            has_cancer=has_cancer,
            kept=self._kept,
            n_jobs=self._n_jobs,
        )
        model = SampleModel(self.basis, terms, mitotic_genes(self._reference), ratio, quiet)
        return model, model.fit_all(samples, self._n_jobs)

    @staticmethod
    def _are_tumours(estimates: Estimates) -> np.ndarray:
        return estimates.has_cancer & (estimates.misfit <= c.MOST_MISFIT)

    def _reads_per_amount(self, estimates: Estimates) -> np.ndarray:
        """Return how many of the bulk's reads each type gives for a usable read of the reference."""
        return estimates.fractions.sum(axis=0) / (self.basis.membership @ estimates.amounts.sum(axis=0))

    def _rna_ratio(self, estimates: Estimates, purity: np.ndarray) -> float:
        """Return the RNA of a cancer cell over that of the average other cell, on the usable genes.

        Without the reference's cell sizes it is the cohort's median odds ratio of share to purity, or else 1.
        """
        known, malignant = (purity > 0) & estimates.has_cancer, self.basis.malignant
        amounts, sizes = estimates.amounts[known] @ self.basis.membership.T, self._reference.sizes(self.basis.usable)
        shares = amounts[:, malignant] / amounts.sum(axis=1)
        if sizes is not None and known.any():
            purity = (amounts / sizes)[:, malignant] / (amounts / sizes).sum(axis=1)
        elif known.sum() >= c.LEAST_TUMOURS:
            purity = np.minimum(purity[known], 0.99)
        else:
            return 1.0
        return float(np.median(shares / (1 - shares) * (1 - purity) / purity))
