"""A real cluster of two worker processes on loopback."""

import os
import signal
import time

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from distributed.utils import get_mp_context

import unbulk as ub


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": folder, "silence_logs": 50}
    settings = {
        "distributed.scheduler.allowed-failures": 10,  # workers die here on purpose
        "distributed.worker.multiprocessing-method": "forkserver",  # so that a new worker need not import anything
        "distributed.worker.profile.enabled": False,
    }
    with dask.config.set(settings):
        get_mp_context().set_forkserver_preload(["distributed", "unbulk.tl._prism", "unbulk.tl._tumeric"])
    with (
        dask.config.set(settings),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def tripwire(matrix, folder, action, on_read=2):
    """Make a lazy matrix whose last chunk runs `action` on one read; the first is the input check's."""
    lazy = da.from_array(matrix, chunks=(len(matrix) // 3 + 1, 110))
    last = (lazy.numblocks[0] - 1, 0)

    def read(block, block_id=None):
        if block_id == last:
            with (folder / "reads").open("a") as file:
                file.write(".")
            if (folder / "reads").read_text() == "." * on_read:
                action()
        return block

    return lazy.map_blocks(read, meta=lazy._meta)


def test_results_survive_killed_workers(client, bulk, cells, reference, tmp_path_factory):
    bulk.obs["purity"] = bulk.obsm["composition"][:, 0]
    expected = ub.tl.tumeric(bulk, copy=True)
    ub.tl.prism(expected, reference)
    ub.tl.prism(expected, reference, model="paper", profiles=False, key_added="paper")
    counts, folders = bulk.X, [tmp_path_factory.mktemp("reads") for _ in range(3)]
    first_workers = set(client.nthreads())

    cells.X = tripwire(cells.X, folders[0], lambda: os._exit(1))
    summed = ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer")
    np.testing.assert_array_equal(summed.layers["squares"], reference.layers["squares"])

    # The default model reads for the depths and for the samples that it learns from, and only then fits.
    bulk.X = tripwire(counts, folders[1], lambda: os._exit(1), on_read=4)
    ub.tl.prism(bulk, summed)
    assert len((folders[1] / "reads").read_text()) > 4
    ub.tl.prism(bulk, summed, model="paper", profiles=False, key_added="paper")
    for name in ("prism_fractions", "prism_fraction_sd", "paper_fractions"):
        np.testing.assert_allclose(bulk.obsm[name], expected.obsm[name], atol=1e-5)
    np.testing.assert_allclose(bulk.varm["prism_mean"], expected.varm["prism_mean"], rtol=1e-3)

    bulk.X = tripwire(counts, folders[2], lambda: os._exit(1))
    ub.tl.tumeric(bulk)
    np.testing.assert_allclose(*(ub.get.mean_profiles(data, key="tumeric") for data in (bulk, expected)), rtol=1e-9)

    assert all(len((folder / "reads").read_text()) > 2 for folder in folders)
    assert not first_workers <= set(client.nthreads())
    assert isinstance(bulk.layers["prism_Cancer"], da.Array)
    ub.pp.write_zarr(bulk, folders[0] / "out.zarr")
    for name in ("prism_Cancer", "tumeric_stroma"):
        saved = da.from_zarr(str(folders[0] / "out.zarr"), f"layers/{name}")
        np.testing.assert_allclose(saved.compute(), expected.layers[name], rtol=1e-6)


@pytest.mark.parametrize("tool", ["reference", "prism", "tumeric"])
def test_an_interrupt_leaves_the_object_as_it_was(client, fitted, cells, reference, tool, tmp_path):
    data, parent = cells if tool == "reference" else fitted.copy(), os.getpid()
    data.obs["purity"] = np.linspace(0.2, 0.9, data.n_obs)
    data.X = tripwire(data.X, tmp_path, lambda: (os.kill(parent, signal.SIGUSR1), time.sleep(0.2)))
    before, layers = repr(data), dict(data.layers)
    run = {
        "reference": lambda: ub.pp.reference(data, "cell_type", patient_key="patient"),
        "prism": lambda: ub.tl.prism(data, reference, profiles=False),
        "tumeric": lambda: ub.tl.tumeric(data),
    }[tool]
    handler = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run()
    finally:
        signal.signal(signal.SIGUSR1, handler)
    assert repr(data) == before
    assert all(data.layers[name] is layer for name, layer in layers.items())
    assert client.submit(abs, -1).result() == 1
