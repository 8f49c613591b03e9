"""Pin each model's numbers, so that a mistyped constant fails. To change them: `pytest --update-snapshots`."""

import json
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import unbulk as ub

FOLDER = Path(__file__).with_name("values")
N_KEPT_ROWS = 12


def digest(table):
    """Keep some rows of each numeric column, and the mean size of all of them."""
    table = pd.DataFrame(table.to_df().T.iloc[:, :4] if isinstance(table, ad.AnnData) else table)
    rows = np.unique(np.linspace(0, len(table) - 1, N_KEPT_ROWS).astype(int))
    columns = {str(name): column.to_numpy(float) for name, column in table.select_dtypes(["number", "bool"]).items()}
    return {name: [*v[rows], np.abs(np.where(np.isfinite(v), v, 0)).mean()] for name, v in columns.items()}


@pytest.fixture
def assert_unchanged(request):
    """Compare tables with the saved ones. Fits in single precision need a wider `rtol`, as processors round apart."""

    def compare(*, rtol=1e-6, **tables):
        found = {f"{name}.{column}": v for name, table in tables.items() for column, v in digest(table).items()}
        path = FOLDER / f"{request.node.name.removeprefix('test_').replace('[', '_').rstrip(']')}.json"
        if request.config.getoption("--update-snapshots"):
            lines = (f"{json.dumps(name)}: {json.dumps([float(f'{x:.9g}') for x in v])}" for name, v in found.items())
            path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        saved = json.loads(path.read_text())
        assert found
        assert list(found) == list(saved)
        for name, values in saved.items():
            np.testing.assert_allclose(found[name], values, rtol=rtol, atol=rtol * values[-1] / 10, err_msg=name)

    return compare


@pytest.fixture(scope="session")
def given(simulated):
    """A decomposition that no change to PRISM moves."""
    return ub.tl.tumeric(simulated[0], "dna_purity", groupby="subtype", n_bootstraps=50, copy=True)
