"""A cohort and sections with planted programmes and niches."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, sparse

import unbulk as ub

TYPES = ["Cancer", "Fibroblast", "T/NK (CD8+)", "B cell"]
N_GENES = 800
# Programmes of the cancer cells, and one of the fibroblasts.
MEMBERS = {"first": range(400, 430), "second": range(430, 460), "stromal": range(100, 130)}
NICHES = np.array([[0.85, 0.08, 0.04, 0.03], [0.3, 0.6, 0.05, 0.05], [0.3, 0.1, 0.55, 0.05], [0.3, 0.1, 0.1, 0.5]])


class Tissue:
    genes = pd.Index([f"gene{index}" for index in range(N_GENES)])

    def __init__(self):
        rng = np.random.default_rng(0)
        self.profiles = rng.lognormal(0, 0.7, N_GENES) * rng.lognormal(0, 0.2, (4, N_GENES))
        for kind in range(4):
            self.profiles[kind, 100 * kind : 100 * kind + 60] *= 15
        self.profiles[0, 400:460] *= 3
        self.sets = {name: list(self.genes[list(genes)]) for name, genes in MEMBERS.items()}
        donors = np.repeat(self.profiles, 40, axis=0) * np.tile(rng.lognormal(0, 0.15, (4, N_GENES)), (40, 1))
        obs = pd.DataFrame({"type": np.repeat(TYPES, 40), "donor": np.tile(list("abcd"), 40)}, map(str, range(160)))
        cells = ad.AnnData(rng.poisson(5 * donors), obs, pd.DataFrame(index=self.genes))
        self.reference = ub.pp.reference(cells, "type", patient_key="donor", malignant="Cancer")

    def mix(self, shares, levels, reads, noise, rng):
        profiles = self.profiles * rng.lognormal(0, noise, (len(shares), 4, N_GENES))
        for (name, genes), level in zip(MEMBERS.items(), levels.T, strict=True):
            profiles[:, int(name == "stromal"), list(genes)] *= np.exp(level[:, None])
        expected = np.einsum("sk,skg->sg", shares, profiles / profiles.sum(axis=2, keepdims=True))
        counts = rng.poisson(expected * reads * rng.lognormal(0, 0.4, (len(shares), 1))).astype(np.float32)
        obs = pd.DataFrame(levels, [f"s{index}" for index in range(len(shares))], list(MEMBERS))
        return ad.AnnData(counts, obs.assign(purity=shares[:, 0]), pd.DataFrame(index=self.genes))

    def cohort(self, n=80, strength=0.6, seed=1, shares=None):
        rng = np.random.default_rng(seed)
        shares = rng.dirichlet([8, 3, 2, 1], n) if shares is None else shares
        bulk = self.mix(shares, strength * rng.standard_normal((len(shares), 3)), 1e6, 0.2, rng)
        ub.tl.prism(bulk, self.reference)
        return bulk

    def sections(self, n=4, side=14, strength=0.6, seed=2):
        rng = np.random.default_rng(seed)
        fields = ndimage.gaussian_filter(rng.standard_normal((n, side, side, 7)), (0, 2, 2, 0)).reshape(-1, 7)
        fields /= fields.std(axis=0)
        niche = fields[:, :4].argmax(axis=1)
        shares = np.array([rng.dirichlet(80 * NICHES[index]) for index in niche])
        spots = self.mix(shares, strength * fields[:, 4:], 3000, 0, rng)
        spots.X = sparse.csr_matrix(spots.X)
        spots.obs["true_niche"], spots.obs["section"] = niche, pd.Categorical(np.repeat(range(n), side**2).astype(str))
        spots.obsm["spatial"] = 100.0 * np.tile(np.indices((side, side)).reshape(2, -1).T, (n, 1))
        ub.tl.prism(spots, self.reference, library_key="section")
        return spots


@pytest.fixture(scope="session")
def tissue():
    return Tissue()


def analysed_once(data, tissue):
    ub.tl.programs(data, "Cancer", gene_sets=tissue.sets)
    ub.tl.niches(data)
    return data


@pytest.fixture(scope="session")
def _cohort(tissue):
    return analysed_once(tissue.cohort(), tissue)


@pytest.fixture(scope="session")
def _spots(tissue):
    return analysed_once(tissue.sections(), tissue)


@pytest.fixture
def cohort(_cohort):
    return _cohort.copy()


@pytest.fixture
def spots(_spots):
    return _spots.copy()
