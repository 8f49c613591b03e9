import pickle
import sys
import threading
from types import SimpleNamespace

import dask.array as da
import numpy as np
import pytest
from scipy import sparse

from unbulk._core import blocks
from unbulk._core.blocks import (
    dense,
    map_items,
    select_rows,
    split_blocks,
    stack_blocks,
    sum_blocks,
    take_columns,
    take_rows,
)

VALUES = np.random.default_rng(0).lognormal(0, 5, (150, 7)) * (np.arange(1050).reshape(150, 7) % 3 > 0)
STORAGES = {
    "dense": np.asarray,
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "dask": lambda x: da.from_array(x, chunks=(37, 3)),
    "sparse dask": lambda x: da.from_array(x, chunks=(64, 4)).map_blocks(sparse.csc_matrix),
}


@pytest.fixture(params=STORAGES)
def matrix(request):
    return STORAGES[request.param](VALUES)


def weighted_sum(block, weights):
    return (dense(block) * weights[:, None]).sum(axis=0), [len(weights)]


@pytest.mark.parametrize("rows", [2, 19, 1000])
def test_sums_are_equal_to_the_last_bit(matrix, rows):
    weights = np.linspace(1, 2, 150)
    total, sizes = sum_blocks(weighted_sum, matrix, weights, rows=rows, n_jobs=3)
    np.testing.assert_array_equal(total, sum_blocks(weighted_sum, VALUES, weights, rows=rows, n_jobs=1)[0])
    np.testing.assert_allclose(total, weights @ VALUES)
    assert sizes == [min(rows, 150 - start) for start in range(0, 150, rows)]


def test_rows_and_columns_keep_their_order(matrix):
    order = np.arange(150) * 35 % 150
    (pairs,) = stack_blocks(lambda a, b: (dense(a) - dense(b),), matrix, select_rows(matrix, order), rows=40)
    np.testing.assert_array_equal(pairs, VALUES - VALUES[order])
    np.testing.assert_array_equal(take_columns(matrix, np.array([5, 0])), VALUES[:, [5, 0]])


def thirds(block):
    return [(block * share).astype(np.float32) for share in (1 / 3, 2 / 3)], (np.array(block.sum()),)


def test_layers_are_stored_like_the_input(matrix):
    layers, (total,) = split_blocks(thirds, matrix, n_layers=2, rows=40)
    assert (blocks.is_lazy(layers[1]), blocks.is_sparse(layers[1])) == (
        blocks.is_lazy(matrix),
        blocks.is_sparse(matrix),
    )
    np.testing.assert_allclose(dense(take_rows(layers[1], slice(None))), VALUES * 2 / 3, rtol=1e-6)
    assert total == pytest.approx(VALUES.sum())


def test_a_shared_pattern_cannot_be_corrupted(monkeypatch):
    monkeypatch.setattr("unbulk._core.blocks.layers._SHARED_PATTERN_ENTRIES", 0)
    (first, second), _ = split_blocks(thirds, sparse.csr_matrix(VALUES), n_layers=2, rows=40)
    assert np.shares_memory(first.indices, second.indices)
    first.data[:5] = 0
    with pytest.raises(ValueError, match="read-only"):
        first.eliminate_zeros()
    np.testing.assert_allclose(second[:, 1:].toarray(), VALUES[:, 1:] * 2 / 3, rtol=1e-6)


class Model:
    n_pickled = 0

    def __call__(self, block):
        return thirds(block)

    def __reduce__(self):
        Model.n_pickled += 1
        return Model, ()


def test_the_model_is_one_node_of_the_graph():
    (layer, _), _ = split_blocks(Model(), da.from_array(VALUES), n_layers=2, rows=5)
    Model.n_pickled = 0
    for task in dict(layer.dask).values():
        pickle.dumps(task)
    assert Model.n_pickled == 1


@pytest.mark.parametrize("lazy", [False, True])
def test_a_sum_holds_few_results_at_once(lazy):
    class Counted:
        alive = most = 0
        lock = threading.Lock()

        def __init__(self):
            with Counted.lock:
                Counted.alive += 1
                Counted.most = max(Counted.most, Counted.alive)

        def __del__(self):
            with Counted.lock:
                Counted.alive -= 1

        def __add__(self, other):
            return Counted()

    sum_blocks(lambda block: (Counted(),), da.from_array(VALUES, chunks=(3, -1)) if lazy else VALUES, rows=1, n_jobs=2)
    assert Counted.most < 40


def test_an_error_stops_the_run_early():
    started = []
    with pytest.raises(ZeroDivisionError):
        list(map_items(lambda item: started.append(item) or 1 / (item - 3), range(1000), n_jobs=2))
    assert len(started) < 10


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
@pytest.mark.parametrize(
    ("level", "screen", "rows", "shown"),
    [
        ("INFO", "terminal", 2, True),
        ("INFO", "notebook", 2, True),
        ("INFO", "file", 2, False),
        ("INFO", "terminal", 4, False),
        ("WARNING", "terminal", 2, False),
    ],
)
def test_progress_bars_appear_only_where_they_help(wrap, level, screen, rows, shown, monkeypatch, caplog, capsys):
    monkeypatch.setattr("unbulk._core.blocks._PROGRESS_DELAY", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: screen == "terminal")
    if screen == "notebook":
        monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=None)))
    with caplog.at_level(level, "unbulk"):
        stack_blocks(lambda block: (block,), wrap(np.ones((4, 2))), rows=rows, progress="Counting")
    assert ("Counting" in capsys.readouterr().err) == shown
