import logging

import numpy as np
import pandas as pd
import pytest

from unbulk._io.species import HUMAN


@pytest.fixture(scope="session")
def human():
    """Ensembl ids and symbols of 3,000 coding genes."""
    table = HUMAN.table.slice(0, 3000).to_pandas()
    return pd.DataFrame({"id": [f"ENSG{number:011d}" for number in table["ensembl"]], "symbol": table["symbol"]})


@pytest.fixture(scope="session")
def counts(human):
    """Simulated counts of 3,000 genes, in rows, for six samples of different depth."""
    rng = np.random.default_rng(0)
    means = rng.lognormal(3.5, 2.6, (len(human), 1)) * rng.lognormal(0, 0.4, (len(human), 6)) * rng.uniform(1, 3, 6)
    return pd.DataFrame(rng.poisson(means), index=list(human["symbol"]), columns=[f"T{i}" for i in range(6)])


@pytest.fixture
def write(tmp_path):
    def write_text(text, name="table.txt"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write_text


@pytest.fixture
def log(caplog):
    logger = logging.getLogger("unbulk")
    logger.addHandler(caplog.handler)
    yield caplog
    logger.removeHandler(caplog.handler)
