"""What a fit asks of the machine: memory, threads and the network."""

import asyncio
import os
import socket
import tracemalloc

import anndata as ad
import numpy as np
import pytest

import unbulk as ub
from unbulk._core import blocks


@pytest.fixture
def bulk(simulated):
    return simulated[0][:20].copy()


@pytest.fixture(scope="module")
def frozen(simulated, simulated_reference):
    return ub.pp.freeze_reference(simulated_reference, simulated[0][:24])


def test_memory_grows_far_slower_than_the_cohort(simulated, frozen, monkeypatch):
    monkeypatch.setattr("unbulk._prism.split._CUBE_VALUES", 200_000)
    monkeypatch.setattr(blocks, "_BLOCK_VALUES", 50_000)

    def peak(n_samples):
        cohort = ad.AnnData(np.resize(simulated[0].X, (n_samples, simulated[0].n_vars)), var=simulated[0].var)
        tracemalloc.start()
        ub.tl.prism(cohort, frozen, profiles=False, n_jobs=1)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(2)  # compiles and imports
    added_input = 300 * simulated[0].X[0].nbytes
    assert peak(400) - peak(100) < added_input


def test_threads_run_inside_a_notebooks_event_loop_and_show_progress(bulk, frozen, monkeypatch, capsys):
    monkeypatch.setattr(blocks, "_PROGRESS_DELAY", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setattr(os, "fork", lambda: pytest.fail("A fork can hang a notebook."), raising=False)

    async def cell():
        ub.tl.prism(bulk, frozen, n_jobs=32)

    asyncio.run(cell())
    assert "Fitting: 100%" in capsys.readouterr().err
    assert ub.get.fractions(bulk).equals(ub.get.fractions(ub.tl.prism(bulk, frozen, n_jobs=1, copy=True)))


def test_nothing_uses_the_network_and_the_pair_list_is_named(simulated, frozen, monkeypatch):
    for name in ("socket", "getaddrinfo"):
        monkeypatch.setattr(socket, name, lambda *_, **__: pytest.fail("The network was used."))
    bulk = ub.pp.read_bulk(simulated[0][:24].to_df())
    ub.tl.prism(bulk, frozen)
    ub.tl.purity(bulk)
    ub.tl.crosstalk(bulk, n_bootstraps=0)
    assert bulk.uns["crosstalk"]["params"]["resource"] == "combined"
    assert bulk.uns["crosstalk"]["unbulk_version"] == ub.__version__
