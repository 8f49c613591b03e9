"""The documented recipe on a file of CELLxGENE's layout, and labels that are no cell type."""

import re
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import unbulk as ub
from unbulk._io.species import HUMAN

NO_TYPES = ["unknown", "Unknown_2", "Unassigned cells", "N/A", "na", "?", "", "native cell", "not assigned"]
ARTEFACTS = ["Doublets", "T/B doublet", "low-quality", "LowQ", "Debris 1", "removed"]
TYPES = [
    "NK",
    "Naive",
    "NA neuron",
    "Unknown T cell",
    "Other",
    "1",
    "Unciliated",
    "NAN1+ cell",
    "β",
    "CD14 low quiescent",
]


@pytest.fixture(scope="module")
def cells():
    return ub.datasets.simulated_tumours(n_samples=4, n_genes=600, n_cells=900)[1]


@pytest.mark.parametrize("has_raw", [True, False])
def test_the_recipe_gives_the_reference_of_the_clean_cells(cells, has_raw, tmp_path, monkeypatch):
    table = HUMAN.table.to_pandas().drop_duplicates("symbol").set_index("symbol")["ensembl"]
    cells = cells[:, cells.var_names.isin(table.index)]
    terms = cells.obs["cell_type"].astype(str)
    terms = terms.replace({"Cancer": "malignant cell", "T cell": "CD8-positive, alpha-beta T cell"})
    terms.iloc[:30] = "unknown"
    kinds = np.where(np.arange(cells.n_obs) < cells.n_obs - 30, "cell", "nucleus")
    obs = pd.DataFrame({"cell_type": terms, "donor_id": cells.obs["patient"], "suspension_type": kinds})
    ids = [f"ENSG{number:011d}" for number in table[cells.var_names]]
    var = pd.DataFrame({"feature_name": pd.Categorical(cells.var_names), "feature_length": 2000}, ids)
    file = ad.AnnData(sparse.csr_matrix(cells.X, dtype=np.float32), obs.astype("category"), var)
    if has_raw:
        file.raw = file.copy()
        file.X = file.X.log1p()
    monkeypatch.chdir(tmp_path)
    file.write_h5ad("cellxgene.h5ad")
    page = (Path(__file__).parents[2] / "docs" / "cellxgene.md").read_text()
    scope = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], scope)
    scope["cells"].file.close()
    found, clean = ad.read_h5ad("reference.h5ad"), cells[30:-30]
    sums = found.to_df().groupby(found.obs["cell_type"].astype(str)).sum()
    expected = clean.to_df().groupby(clean.obs["cell_type"].astype(str)).sum()
    assert sums.index.tolist() == expected.index.tolist()
    np.testing.assert_allclose(sums, expected)
    assert set(found.obs["patient"]) == set(clean.obs["patient"])


def test_labels_that_are_no_type_are_left_out(cells):
    labels = np.resize([*NO_TYPES, *ARTEFACTS, *TYPES], cells.n_obs)
    cells = ad.AnnData(cells.X, cells.obs.assign(label=labels), cells.var)
    plain, fitted = (
        ub.pp.reference(cells, "label", patient_key="patient", unlabelled=how) for how in ("ignore", "fit")
    )
    assert set(plain.obs["cell_type"]) == set(fitted.obs["cell_type"]) == set(TYPES)
    assert plain.X.sum() == pytest.approx(cells.X[np.isin(labels, TYPES)].sum())
    assert fitted.X.sum() == pytest.approx(cells.X[~np.isin(labels, ARTEFACTS)].sum(), rel=5e-3)
    named = ub.pp.reference(cells, "label", patient_key="patient", malignant="unknown")
    assert set(named.obs["cell_type"]) == {*TYPES, "unknown"}
