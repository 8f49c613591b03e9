"""PurBayes (Larson and Fridley 2013): a binomial mixture of variants in diploid regions, fitted by EM."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import betainc, betaincinv, gammaln, logit, logsumexp

from unbulk._core.jit import kernel
from unbulk._purity.genome import Call

type Criterion = Literal["ped", "bic"]

_MIN_VARIANTS = 5
_MAX_POPULATIONS = 5
_DRAWS = 1000  # from which the original estimates its penalty


@dataclass(frozen=True)
class Mixture:
    """Populations of variants: their allele frequencies, their weights, and each variant's log density under each."""

    vaf: np.ndarray
    weights: np.ndarray
    log_density: np.ndarray

    @property
    def log_likelihoods(self) -> np.ndarray:
        """Each variant's log likelihood."""
        return logsumexp(self.log_density + np.log(self.weights), axis=1)

    @property
    def membership(self) -> np.ndarray:
        """Each variant's chance to belong to each population."""
        return np.exp(self.log_density + np.log(self.weights) - self.log_likelihoods[:, None])


def call_purbayes(alt: np.ndarray, depth: np.ndarray, *, het_vaf: float = 0.5, criterion: Criterion = "ped") -> Call:
    """Return the posterior median share of cells in the largest population; `fit` is the number of populations."""
    if len(alt) < _MIN_VARIANTS:
        return Call(note=f"fewer than {_MIN_VARIANTS} variants with read counts in copy-neutral regions")
    mixtures = []
    scores: list[np.ndarray] = []
    for n_populations in range(1, _MAX_POPULATIONS + 1):
        mixture = fit_mixture(alt, depth, n_populations, het_vaf)
        score = _expected_deviances(mixture, depth) if criterion == "ped" else _bic_terms(mixture)
        if scores and score.sum() > scores[-1].sum():
            break
        mixtures.append(mixture)
        scores.append(score)
    chosen = mixtures[-1]
    if criterion == "ped":  # the fewest populations within one standard error of the best
        excess = np.array(scores) - scores[-1]
        chosen = mixtures[np.argmax(excess.sum(axis=1) <= np.sqrt(len(alt)) * excess.std(axis=1, ddof=1))]
    return Call(median_purity(chosen, alt, depth, het_vaf), fit=len(chosen.vaf))


def fit_mixture(alt: np.ndarray, depth: np.ndarray, n_populations: int, het_vaf: float) -> Mixture:
    """Run EM from quantiles of the frequencies and from an even spread, and keep the likelier fit."""
    observed = np.clip(alt / depth, 0.01 * het_vaf, 0.99 * het_vaf)
    constant = gammaln(depth + 1) - gammaln(alt + 1) - gammaln(depth - alt + 1)
    mixtures = []
    for vaf in (
        np.quantile(observed, (np.arange(n_populations) + 0.5) / n_populations),
        np.linspace(observed.min(), observed.max(), n_populations),
    ):
        weights = np.full(n_populations, 1 / n_populations)
        _maximise(alt, depth, vaf, weights, float(het_vaf))
        log_density = constant[:, None] + np.outer(alt, logit(vaf)) + np.outer(depth, np.log1p(-vaf))
        mixtures.append(Mixture(vaf, weights, log_density))
    return max(mixtures, key=lambda mixture: mixture.log_likelihoods.sum())


def median_purity(mixture: Mixture, alt: np.ndarray, depth: np.ndarray, het_vaf: float) -> float:
    """Return the median of the top population's beta posterior, cut off at a purity of 1."""
    members = mixture.membership[:, np.argmax(mixture.vaf)]
    shape = members @ alt + 1, members @ (depth - alt) + 1
    mass = betainc(*shape, het_vaf)
    return float(betaincinv(*shape, mass / 2) / het_vaf) if mass > 1e-100 else 1.0


def _expected_deviances(mixture: Mixture, depth: np.ndarray) -> np.ndarray:
    """Stand in for each variant's penalised expected deviance, which the original takes from its Markov chains."""
    member, vaf = mixture.membership, mixture.vaf
    divergence = np.subtract.outer(vaf, vaf) * np.subtract.outer(logit(vaf), logit(vaf))
    visited = np.outer(mixture.weights, mixture.weights) * -np.expm1(-_DRAWS * member[:, :, None] * member[:, None, :])
    optimism = depth * (visited * divergence).sum(axis=(1, 2)) / visited.sum(axis=(1, 2))
    return -2 * (member * mixture.log_density).sum(axis=1) + optimism + 3 * len(vaf) / len(depth)


def _bic_terms(mixture: Mixture) -> np.ndarray:
    n_variants, n_populations = mixture.log_density.shape
    return -2 * mixture.log_likelihoods + (2 * n_populations - 1) * np.log(n_variants) / n_variants


@kernel
def _maximise(alt: np.ndarray, depth: np.ndarray, vaf: np.ndarray, weights: np.ndarray, het_vaf: float) -> None:
    """Update `vaf` and `weights` in place by EM."""
    size = len(vaf)
    work = np.empty((7, size))
    log_weight, log_alt, log_ref, member, members, alts, depths = (
        work[0], work[1], work[2], work[3], work[4], work[5], work[6]
    )  # fmt: skip
    for _ in range(500):
        for j in range(size):
            log_weight[j], log_alt[j], log_ref[j] = np.log(weights[j]), np.log(vaf[j]), np.log(1 - vaf[j])
            members[j] = alts[j] = depths[j] = 1e-100
        for i in range(len(alt)):
            top, total = -1e300, 0.0
            for j in range(size):
                member[j] = log_weight[j] + alt[i] * log_alt[j] + (depth[i] - alt[i]) * log_ref[j]
                top = max(top, member[j])
            for j in range(size):
                member[j] = np.exp(member[j] - top)
                total += member[j]
            for j in range(size):
                members[j] += member[j] / total
                alts[j] += member[j] / total * alt[i]
                depths[j] += member[j] / total * depth[i]
        change = 0.0
        for j in range(size):
            updated = min(max(alts[j] / depths[j], 1e-6 * het_vaf), het_vaf)
            change = max(change, abs(updated - vaf[j]), abs(members[j] / len(alt) - weights[j]))
            vaf[j], weights[j] = updated, members[j] / len(alt)
        if change < 1e-6:
            break
