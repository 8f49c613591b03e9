import gc
import runpy
from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import zarr
from hypothesis import settings
from threadpoolctl import threadpool_limits

import unbulk as ub
from unbulk._core.decomposition import write_decomposition

plt.switch_backend("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--update-snapshots", action="store_true", help="save the numbers in tests/snapshots anew")


def pytest_collection_finish():
    # The two workers already fill two cores, and the collector need not walk through the imported libraries again.
    threadpool_limits(1)
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data that benchmarks/README.md describes; tests that need it skip without it."""
    folder = runpy.run_path(Path(__file__).parents[1] / "benchmarks" / "_folder.py")["DATA"]
    if not folder.is_dir():
        pytest.skip(f"needs {folder}")
    return folder


@pytest.fixture(scope="module")
def upstream(shared_data):
    """The same folder, with a full cache of downloads and no server to fall back on."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UNBULK_DATA_DIR", str(shared_data / "upstream"))
        patch.setattr("pooch.core.stream_download", lambda url, *_, **__: pytest.fail(f"{url} is not in the cache"))
        yield shared_data


@pytest.fixture(scope="session")
def simulated():
    """The simulated (bulk, cells). Copy before changing."""
    return ub.datasets.simulated_tumours()


@pytest.fixture(scope="session")
def simulated_reference(simulated):
    return ub.pp.reference(simulated[1], "cell_type", patient_key="patient", malignant="Cancer")


@pytest.fixture(scope="session")
def decomposed(simulated, simulated_reference):
    """The simulated bulk after the default `tl.prism`. Copy before changing."""
    return ub.tl.prism(simulated[0], simulated_reference, copy=True)


@pytest.fixture(params=["h5ad", "zarr"])
def round_trip(request, tmp_path):
    """Save an AnnData and read it back, in each format."""

    def save_and_read(adata):
        # A zarr store's hundreds of small files are slow to write; test_workflow.py saves one on disk.
        store = zarr.storage.MemoryStore() if request.param == "zarr" else tmp_path / "saved.h5ad"
        getattr(adata, f"write_{request.param}")(store)
        return getattr(ad, f"read_{request.param}")(store)

    return save_and_read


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


# Major and minor copies on each of 22 chromosomes.
DIPLOID = [(1, 1)] * 12 + [(1, 0)] * 5 + [(2, 1)] * 4 + [(2, 0)]
DOUBLED = [(2, 2)] * 6 + [(2, 1)] * 7 + [(2, 0)] * 5 + [(3, 2)] * 3 + [(3, 1)]


def simulate_genome(name, purity, alleles, rng):
    major, minor = np.array(alleles).T
    mixed = purity * (major + minor) + 2 * (1 - purity)
    segments = pd.DataFrame({"sample": name, "chrom": np.arange(1, 23), "start": 1, "end": 40_000_000})
    segments["logr"] = np.log2(mixed / mixed.mean()) + rng.normal(0, 0.01, 22)
    segments["baf"] = (purity * minor + 1 - purity) / mixed
    home = rng.integers(22, size=120)
    copies = np.where(rng.random(120) < 0.4, major[home], 1) * np.where(rng.random(120) < 0.2, 0.3, 1)
    snvs = pd.DataFrame({"sample": name, "chrom": [f"chr{index + 1}" for index in home], "depth": 150})
    snvs["position"], snvs["alt_count"] = np.arange(1, 121), rng.binomial(150, purity * copies / mixed[home])
    return segments, snvs, {"sample": name, "true_purity": purity, "true_ploidy": (major + minor).mean()}


@pytest.fixture(scope="session")
def genomes():
    """Simulated tumours' (obs, segments, snvs)."""
    rng = np.random.default_rng(0)
    cases = [(0.3, DIPLOID), (0.55, DIPLOID), (0.9, DIPLOID), (0.45, DOUBLED), (0.75, DOUBLED)]
    segments, snvs, obs = zip(*(simulate_genome(f"T{i}", *case, rng) for i, case in enumerate(cases)), strict=True)
    return pd.DataFrame(obs).set_index("sample").rename_axis(None), pd.concat(segments), pd.concat(snvs)
