import anndata as ad
import numpy as np
import pandas as pd
import pytest

from unbulk._purity.rna import load_model


@pytest.fixture
def expression():
    """Simulated expression around the RNA model's typical tumour."""
    model = load_model()
    logs = model.centre[:3000] + np.random.default_rng(0).normal(0, 0.4, (12, 3000))
    return ad.AnnData(pd.DataFrame(100 * np.exp(logs), [f"S{i}" for i in range(12)], model.genes[:3000])).copy()
