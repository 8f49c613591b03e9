"""Simulated cohorts whose shares, profiles and changes are known, stored as decompositions."""

from dataclasses import dataclass

import anndata as ad
import numpy as np
import pandas as pd
import pytest

from unbulk._core.decomposition import write_decomposition

TYPES = ["Cancer", "Fibroblast", "T/NK (CD8+)"]


@dataclass
class Simulation:
    """Samples x types x genes of expression, to be changed before `decompose` mixes and splits it."""

    rng: np.random.Generator
    obs: pd.DataFrame
    shares: np.ndarray
    profiles: np.ndarray
    expression: np.ndarray

    @property
    def treated(self):
        return (self.obs["group"] == "treated").to_numpy()

    def plant(self, cell_type, n_genes=40, *, fold=3.0, samples=None, skip=0):
        """Raise or lower some of the genes that a type makes much of, and return their true log2 fold changes."""
        index, reads = TYPES.index(cell_type), self.profiles * self.shares.mean(axis=0)[:, None]
        genes = np.flatnonzero(reads[index] > 0.55 * reads.sum(axis=0))[skip : skip + n_genes]
        folds = fold ** np.resize([1.0, -1.0], len(genes))
        self.expression[np.ix_(self.treated if samples is None else samples, [index], genes)] *= folds
        return pd.Series(np.log2(folds), [f"g{gene}" for gene in genes])

    def decompose(self, *, share_error=0.1, reference_error=0.5, state_error=False):
        """Sequence the mixtures, and split them in proportion to an inexact reference, with inexact shares."""
        rng, (n_samples, _, n_genes) = self.rng, self.expression.shape
        expected = np.einsum("nl,nlg->ng", self.shares, self.expression) * rng.uniform(0.5, 2, (n_samples, 1))
        var = pd.DataFrame(index=[f"g{gene}" for gene in range(n_genes)])
        bulk = ad.AnnData(rng.poisson(expected).astype(np.float32), obs=self.obs.copy(), var=var)
        shares = self.shares * rng.lognormal(0, share_error, self.shares.shape)
        shares /= shares.sum(axis=1, keepdims=True)
        reference = self.profiles * rng.lognormal(0, reference_error, self.profiles.shape)
        reference *= 1e6 / reference.sum(axis=1, keepdims=True)
        split = shares.T[:, :, None] * reference[:, None] / (shares @ reference) * bulk.X
        write_decomposition(
            bulk,
            "prism",
            method="prism",
            parts=TYPES,
            malignant="Cancer",
            sample_tables={"fractions": shares} | ({"fraction_sd": share_error * shares} if state_error else {}),
            gene_tables={"mean": reference.T},
            layers=dict(zip(TYPES, split.astype(np.float32), strict=True)),
            covered=np.ones(n_genes, bool),
            obs={},
            var={},
            params={"layer": None, "unit": "counts"},
        )
        return bulk


def _simulate(n_samples=80, n_genes=600, *, purity=(0.55, 0.55), patients=None, treated=None, seed=0):
    rng = np.random.default_rng(seed)
    treated = np.arange(n_samples) % 2 == 1 if treated is None else treated
    patients = np.arange(n_samples) if patients is None else patients
    mean = np.where(treated, purity[1], purity[0])
    cancer = rng.beta(8 * mean, 8 * (1 - mean))[:, None]
    shares = np.column_stack([cancer, (1 - cancer) * rng.dirichlet([2, 2], n_samples)])
    profiles = rng.lognormal(5, 1, n_genes) * rng.lognormal(0, 1.3, (3, n_genes))
    profiles *= 500 * n_genes / profiles.sum(axis=1, keepdims=True)
    spread = np.array([[0.5], [0.25], [0.25]]) * rng.lognormal(0, 0.3, (3, n_genes))
    deviations = 0.9 * rng.normal(size=(n_samples, 3, n_genes))[patients] + 0.44 * rng.normal(
        size=(n_samples, 3, n_genes)
    )
    obs = pd.DataFrame(
        {"group": pd.Categorical(np.where(treated, "treated", "control")), "patient": [f"p{p}" for p in patients]},
        index=[f"s{sample}" for sample in range(n_samples)],
    )
    return Simulation(rng, obs, shares, profiles, profiles * np.exp(spread * deviations))


@pytest.fixture(scope="session")
def simulate():
    return _simulate


@pytest.fixture
def cohort():
    """A small decomposed cohort in which purity falls in the treated group."""
    return _simulate(40, 200, purity=(0.65, 0.4)).decompose()
