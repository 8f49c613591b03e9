import anndata as ad
import numpy as np
import pandas as pd
import pytest

import unbulk as ub


@pytest.fixture(scope="session")
def small():
    """Simulated (bulk, cells), with each type's true reads."""
    return ub.datasets.simulated_tumours(n_samples=48, n_genes=1200, n_cells=2400, true_layers=True, rng=5)


@pytest.fixture
def bulk(small):
    return small[0].copy()


@pytest.fixture(scope="session")
def cells(small):
    return small[1]


@pytest.fixture(scope="session")
def reference(cells):
    return ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer")


@pytest.fixture(scope="session")
def fitted(small, reference):
    """Copy before changing."""
    return ub.tl.prism(small[0], reference, copy=True)


@pytest.fixture(scope="session")
def unlabelled():
    """Hide from the fit which real samples are normal: their barcodes and `sample_type` would tell it."""

    def hide(bulk):
        bulk = bulk.copy()
        bulk.obs = bulk.obs.rename(columns={"sample_type": "truth"}).reset_index(drop=True).rename(index=str)
        return bulk

    return hide


@pytest.fixture(scope="session")
def error():
    """The root mean square error of a fit's RNA shares."""

    def measure(fit):
        gaps = ub.get.fractions(fit) - fit.obsm["true_fractions"]
        return float(np.sqrt((gaps.to_numpy() ** 2).mean()))

    return measure


@pytest.fixture(scope="session")
def remix(small):
    """Sequence the simulated tumours again, with some types' reads multiplied by a number or a value per sample."""

    def sequence(factors):
        tumours, types = small[0], list(small[0].obsm["true_fractions"])
        parts = np.array([tumours.layers[f"true_{name}"] * np.reshape(factors.get(name, 1), (-1, 1)) for name in types])
        counts = np.random.default_rng(0).poisson(parts.sum(axis=0))
        truth = pd.DataFrame((parts.sum(axis=2) / parts.sum(axis=(0, 2))).T, tumours.obs_names, types)
        return ad.AnnData(counts, obs=tumours.obs.copy(), var=tumours.var.copy(), obsm={"true_fractions": truth})

    return sequence


@pytest.fixture(scope="session")
def invented():
    """Invent a bulk cohort, and summed profiles of other patients. With `twins`, the first two types hardly differ."""

    def draw(n_types, *, n_patients=4, n_genes=900, n_samples=16, twins=False):
        rng, types = np.random.default_rng(n_types), [f"type {index}" for index in range(n_types)]
        means = rng.normal(0, 1, n_genes) + 3.0 * (rng.integers(2 * n_types, size=n_genes) == np.c_[:n_types])
        means += rng.normal(0, 0.4, means.shape)
        if twins:
            means[1] = means[0] + rng.normal(0, 0.02, n_genes)
        profiles = np.exp(means + rng.normal(0, 0.25, (n_patients + n_samples, n_types, n_genes)))
        profiles /= profiles.sum(axis=2, keepdims=True)
        var = pd.DataFrame(index=[f"gene{index}" for index in range(n_genes)])
        obs = pd.DataFrame({"cell_type": types * n_patients, "patient": np.repeat(np.arange(n_patients), n_types)})
        summed = rng.poisson(3e5 * profiles[:n_patients].reshape(-1, n_genes))
        truth = pd.DataFrame(rng.dirichlet(np.ones(n_types), n_samples), columns=types).rename(index=str)
        counts = rng.poisson(3e6 * np.einsum("sk,skg->sg", truth, profiles[n_patients:]))
        return (
            ad.AnnData(counts, var=var, obsm={"true_fractions": truth}),
            ad.AnnData(summed, obs=obs.rename(index=str), var=var),
        )

    return draw
