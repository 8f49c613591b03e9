"""Deconvolve real blood within and across species: `python benchmarks/mouse.py`.

The figures compare shares of RNA with flow cytometry's shares of cells, both rescaled over four lineages.
"""

import warnings

import numpy as np
import pandas as pd
from _data import read, reference_of

import unbulk as ub

LINEAGES = {
    "T": r"^(?:CD[48] )?T(?: cells?)?(?: CD[48])?(?: conv)?$|^Tregs?$",
    "B": "^B",
    "NK": "^NK",
    "Monocyte": "^Mono",
}
BLOOD = ["B cells", "T cells", "NK cells", "Monocytes", "Granulocytes", "Dendritic cells", "Erythrocytes"]


def by_lineage(shares: pd.DataFrame) -> pd.DataFrame:
    """Add up the columns of each lineage, and rescale."""
    table = pd.DataFrame({name: shares.filter(regex=pattern).sum(axis=1) for name, pattern in LINEAGES.items()})
    return table.div(table.sum(axis=1), axis=0)


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    ub.settings.verbosity = "warning"
    sorted_cells = read("profiles/mouse_sorted_ref")[BLOOD].copy()
    sorted_cells.X = np.exp2(sorted_cells.to_df().to_numpy()) - 1
    references = {
        "mouse": ub.pp.reference_from_profiles(sorted_cells, "cell_type", unit="linear"),
        "human": reference_of(read("single_cell/pbmc_hao2021_ref")),
    }
    rows = {}
    for species, cohort in (("mouse", "mouse_petitprez2020_bulk"), ("human", "pbmc_finotello2019_bulk")):
        bulk = read(f"bulk/{cohort}")
        truth = by_lineage(bulk.obsm["truth"])
        for name, reference in references.items():
            ub.tl.prism(bulk, reference, profiles=False)
            ours = by_lineage(ub.get.fractions(bulk))
            rows[f"{species} bulk", f"{name} reference"] = {
                "shared genes": bulk.var["prism_gene"].nunique(),
                "r": ours.stack().corr(truth.stack()),
                "r within a lineage": ours.corrwith(truth).mean(),
                "RMSE": np.sqrt(((ours - truth) ** 2).mean(axis=None)),
            }
    print(pd.DataFrame(rows).T.round(3).to_string())
