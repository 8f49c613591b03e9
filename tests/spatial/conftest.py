import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, sparse

import unbulk as ub

TYPES = ["Cancer", "Fibroblast", "T/NK (CD8+)"]
N_GENES = 300


class Lab:
    """Three simulated types with one reference, and square sections made of them."""

    def __init__(self):
        rng = np.random.default_rng(0)
        self.genes = pd.Index([f"G{index}" for index in range(N_GENES)])
        profiles = rng.lognormal(0, 0.5, N_GENES) * rng.lognormal(0, 1.0, (3, N_GENES))
        self.profiles = profiles / profiles.sum(axis=1, keepdims=True)
        rows = rng.poisson(1e6 * np.repeat(self.profiles, 4, axis=0) * rng.lognormal(0, 0.2, (12, N_GENES)))
        obs = pd.DataFrame({"type": np.repeat(TYPES, 4), "state": list("abcdefghijkl")}, index=list("abcdefghijkl"))
        states = ad.AnnData(rows, obs=obs, var=pd.DataFrame(index=self.genes))
        self.reference = ub.pp.reference_from_profiles(states, "type", state_key="state", malignant="Cancer")

    @staticmethod
    def field(side, n, width, rng):
        values = ndimage.gaussian_filter(rng.standard_normal((side, side, n)), (width, width, 0)).reshape(-1, n)
        return (values - values.mean(axis=0)) / values.std(axis=0)

    def section(self, *, side=14, width=2.0, depth=500, shares=None, platform=0.0, factors=1.0, leak=0.0, seed=0):
        rng = np.random.default_rng(seed)
        if shares is None:
            shares = np.exp(1.3 * self.field(side, 3, width, rng))
            shares /= shares.sum(axis=1, keepdims=True)
        profiles = self.profiles * rng.lognormal(0, platform, N_GENES)
        mean = np.reshape(depth, (-1, 1)) * (shares @ (profiles / profiles.sum(axis=1, keepdims=True))) * factors
        counts = sparse.csr_matrix(rng.poisson((1 - leak) * mean + leak * mean.mean(axis=0)))
        obs = pd.DataFrame(index=[f"spot{seed}_{index}" for index in range(side**2)])
        obsm = {"spatial": 100.0 * np.indices((side, side)).reshape(2, -1).T, "truth": shares}
        return ad.AnnData(counts, obs=obs, var=pd.DataFrame(index=self.genes), obsm=obsm)

    def error(self, spots, **options):
        ub.tl.prism(spots, self.reference, profiles=False, **options)
        return np.sqrt(np.mean((ub.get.fractions(spots)[TYPES].to_numpy() - spots.obsm["truth"]) ** 2))


@pytest.fixture(scope="session")
def lab():
    return Lab()


@pytest.fixture(scope="session")
def planted(lab):
    """A ligand of the fibroblasts and a receptor of the cancer cells, both four times higher at the edge."""
    specific = lab.profiles**2 / lab.profiles.sum(axis=0)
    return lab.genes[specific[1].argmax()], lab.genes[specific[0].argmax()]


@pytest.fixture(scope="session")
def pairs(lab, planted):
    others = lab.genes.drop(list(planted))
    return pd.DataFrame(
        [planted, *zip(others[:40], others[40:80], strict=True), ("G1", "NO_PROBE")], columns=["ligand", "receptor"]
    )


@pytest.fixture(scope="session")
def tissue(lab, planted, pairs):
    """Five sections of four patients, each with a round tumour, after the whole job. Copy before changing."""
    outside = np.hypot(*(np.indices((14, 14)).reshape(2, -1) - 6.5)) - 4.5
    cancer = 0.05 + 0.85 / (1 + np.exp(1.5 * outside))
    factors = np.where((np.abs(outside) < 1.3)[:, None] & lab.genes.isin(planted), 4.0, 1.0)
    sections = {}
    for seed in range(5):
        split = 1 / (1 + np.exp(lab.field(14, 1, 2, np.random.default_rng(seed))[:, 0] - 1))
        shares = np.column_stack([cancer, (1 - cancer) * split, (1 - cancer) * (1 - split)])
        sections[f"S{seed}"] = lab.section(shares=shares, factors=factors, depth=1500, platform=0.3, seed=seed)
        sections[f"S{seed}"].obs["patient"] = f"P{min(seed, 3)}"
    spots = ad.concat(sections, label="section")
    ub.tl.prism(spots, lab.reference, library_key="section")
    ub.tl.regions(spots)
    ub.tl.spatial_crosstalk(spots, pairs=pairs)
    return spots


@pytest.fixture(scope="session")
def breast_reference(shared_data):
    states = ad.read_h5ad(shared_data / "single_cell/breast_wu2021_states.h5ad")
    return ub.pp.reference_from_profiles(states, "cell_type", state_key="state", malignant="Cancer Epithelial")
