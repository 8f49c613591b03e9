import anndata as ad
import numpy as np
import pandas as pd
import pytest

from unbulk._core.decomposition import write_decomposition


@pytest.fixture(scope="session")
def make_cohort():
    """Build simulated tumours whose stored decomposition is the truth.

    G0-G39 are the cancer cells' own genes, G40-G79 the lymphocytes' and G80-G119 the fibroblasts'. G0-G19 rise with
    `activity`, which shortens survival, and G20-G39 fall with it. The first three samples have almost no lymphocytes.
    """

    def make(wrap=np.asarray, reliability=None):
        rng = np.random.default_rng(0)
        parts, n_samples, n_genes = ["Cancer", "T/NK (CD8+)", "_fibro $x$"], 120, 300
        fractions = rng.dirichlet([6, 3, 3], n_samples)
        fractions[:3] = [0.7, 0.001, 0.299]
        means = np.tile(rng.lognormal(0, 1, n_genes), (3, 1))
        for part in range(3):
            means[np.arange(3) != part, 40 * part : 40 * part + 40] *= 0.01
        activity = rng.normal(size=n_samples)
        profiles = means[:, None] * rng.lognormal(0, 0.2, (3, n_samples, n_genes))
        profiles[0, :, :40] *= np.exp(0.5 * np.outer(activity, np.repeat([1, -1], 20)))
        profiles *= 1e6 / profiles.sum(axis=2, keepdims=True)
        layers = (profiles * fractions.T[:, :, None]).astype(np.float32)
        time, followed = np.ceil(rng.exponential(20 * np.exp(-activity))), np.ceil(rng.exponential(60, n_samples))
        obs = {
            "time": np.minimum(time, followed),
            "event": (time <= followed).astype(int),
            "activity": activity,
            "age": rng.normal(60, 10, n_samples),
            "arm": pd.Categorical(rng.choice(["a/1", "_b $2$", "c"], n_samples)),
        }
        cohort = ad.AnnData(wrap(layers.sum(axis=0)), obs=pd.DataFrame(obs, [f"S{i}" for i in range(n_samples)]))
        cohort.var_names = [f"G{i}" for i in range(n_genes)]
        covered = np.arange(n_genes) < n_genes - 1
        layers[:, :, ~covered] = np.nan
        write_decomposition(
            cohort,
            "prism",
            method="prism",
            parts=parts,
            malignant="Cancer",
            sample_tables={"fractions": fractions},
            gene_tables={"mean": profiles.mean(axis=1).T}
            | ({} if reliability is None else {"reliability": reliability}),
            layers={part: wrap(layer) for part, layer in zip(parts, layers, strict=True)},
            covered=covered,
            obs={},
            var={},
            params={"layer": None, "unit": "cpm"},
        )
        return cohort

    return make


@pytest.fixture
def cohort(make_cohort):
    return make_cohort()


@pytest.fixture(scope="session")
def sets():
    spans = {"up/active": (0, 20), "down": (20, 40), "lymphoid": (40, 80), "plain": (200, 230)}
    return {name: [f"G{i}" for i in range(*span)] for name, span in spans.items()}
