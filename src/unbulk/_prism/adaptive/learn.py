"""Choose the samples that a cohort's parameters are learned from, and learn them."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from unbulk._prism.adaptive import constants as c
from unbulk._prism.adaptive.basis import describe
from unbulk._prism.adaptive.cohort import learn_shares
from unbulk._prism.adaptive.presence import cohort_log_odds, mitotic_genes
from unbulk._prism.adaptive.profiles import learn_profiles
from unbulk._prism.adaptive.samples import SampleModel, joined, purity_target
from unbulk._prism.adaptive.terms import Terms

if TYPE_CHECKING:
    from collections.abc import Callable

    from unbulk._prism.adaptive.samples import Estimates, Samples
    from unbulk._prism.reference import Reference


class Learner:
    """A reference, ready to learn from cohorts."""

    def __init__(
        self,
        reference: Reference,
        usable: np.ndarray,
        kept: np.ndarray,
        n_jobs: int | None,
        normal_tissue: np.ndarray | None = None,
    ) -> None:
        self.basis, self.variation = describe(reference, usable)
        if normal_tissue is not None:
            self.basis = replace(self.basis, normal_tissue=normal_tissue)
        self._reference, self._kept, self._n_jobs = reference, kept, n_jobs

    def terms(self, load: Callable[[np.ndarray], Samples], rows: np.ndarray) -> Terms:
        """Learn everything from the first of these rows."""
        model, samples, estimates = self.shares(load, rows)
        profiles = learn_profiles(self.basis, self.variation, model.terms, samples, estimates, self._n_jobs)
        sizes = self._reads_per_amount(estimates)
        return Terms(self.basis, model.terms, profiles, model.rna_ratio, model.prior_log_odds, sizes)

    def shares(self, load: Callable[[np.ndarray], Samples], rows: np.ndarray) -> tuple[SampleModel, Samples, Estimates]:
        """Return the model of shares, with the samples that it was learned from and their estimates.

        A first pass finds the tumours, and the RNA in their cells. If it matters, a second learns from those alone, so
        that normal tissue in the cohort neither moves the tumours nor teaches the cancer to look normal.
        """
        model, samples, estimates = self.screen(load, rows)
        purity = samples.bound_purity
        if self._is_enough(estimates) and len(purity) <= c.LEARNING_SAMPLES and not (purity > 0).any():
            return model, samples, estimates
        chosen = self._can_teach(estimates)
        if chosen.sum() < max(c.LEAST_TUMOURS, c.TOLERATED_NORMALS * len(chosen)):
            chosen = estimates.misfit <= max(c.MOST_MISFIT, estimates.misfit.min())
        chosen = np.flatnonzero(chosen)[: c.LEARNING_SAMPLES]
        samples, ratio = samples.take(chosen), self._rna_ratio(estimates, purity)
        model = self.model(samples, estimates.has_cancer[chosen], ratio, model.prior_log_odds)
        return model, samples, model.fit_all(samples, self._n_jobs)

    def screen(self, load: Callable[[np.ndarray], Samples], rows: np.ndarray) -> tuple[SampleModel, Samples, Estimates]:
        """Learn from the first rows as if they were tumours, and judge rows until enough tumours are found."""
        samples = load(rows[: c.LEARNING_SAMPLES])
        is_learned = self.basis.learns_cancer  # it would fit normal samples too, so a fit cannot find them
        may_have_cancer = expit(samples.log_odds) >= c.NORMAL_LOOKING if is_learned else samples.purity[:, 0] != 0
        model = self.model(samples.unbound(), may_have_cancer)
        estimates = model.fit_all(samples.unbound(), self._n_jobs)
        if self.basis.malignant >= 0:
            is_open = samples.known_log_odds == 0
            model = replace(model, prior_log_odds=cohort_log_odds(estimates.cancer_probability[is_open]))
            if len(unsure := np.flatnonzero(is_open & (estimates.cancer_probability < c.CERTAIN))):
                for array, again in zip(
                    estimates, model.fit_all(samples.unbound().take(unsure), self._n_jobs), strict=True
                ):
                    array[unsure] = again
        for start in range(c.LEARNING_SAMPLES, min(len(rows), c.MOST_SCANNED), c.LEARNING_SAMPLES):
            if not self._is_enough(estimates) and self._can_teach(estimates).sum() < c.LEARNING_SAMPLES:
                more = load(rows[start : start + c.LEARNING_SAMPLES])
                estimates = joined([estimates, model.fit_all(more.unbound(), self._n_jobs)])
                samples = joined([samples, more])
        return model, samples, estimates

    def model(self, samples: Samples, has_cancer: np.ndarray, ratio: float = 1.0, prior: float = 0.0) -> SampleModel:
        """Learn the model of shares from these samples."""
        terms = learn_shares(
            self.basis,
            self.variation,
            samples.profiles,
            samples.reads,
            target=purity_target(samples.purity, ratio),
            absent=self.basis.absent_types(has_cancer, samples.markers),
            kept=self._kept,
            n_jobs=self._n_jobs,
        )
        return SampleModel(self.basis, terms, mitotic_genes(self._reference), ratio, prior)

    def _is_enough(self, estimates: Estimates) -> bool:
        return bool(np.mean(~self._can_teach(estimates)) <= c.TOLERATED_NORMALS)

    def _can_teach(self, estimates: Estimates) -> np.ndarray:
        """Mark the tumours that the reference describes, and normal samples too where they have a type of their own."""
        return (estimates.has_cancer | self.basis.learns_cancer) & (estimates.misfit <= c.MOST_MISFIT)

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
