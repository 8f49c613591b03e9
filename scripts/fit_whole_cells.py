"""Fit src/unbulk/_data/whole_cells.npz: the profiles of fat and muscle cells, which no droplet holds whole.

python scripts/fit_whole_cells.py

Atlases have only their nuclei, whose RNA is unlike the cells'. So each is learned as the pan-cancer reference learns a
cancer: as what the microenvironment leaves of GTEx's mean tissue, starting from a generic cell.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

import unbulk as ub
from unbulk._prism.adapter.problem import read_problem
from unbulk._prism.adapter.reference import read_reference
from unbulk._prism.adaptive.constants import MARKER_FOLD
from unbulk._prism.adaptive.organ import learn_type
from unbulk._prism.adaptive.survey import survey
from unbulk._prism.gene_filter import are_usable
from unbulk._prism.normal_types import MARKERS, ORGAN_CELLS
from unbulk.datasets._atlas import LEARNED_TYPES, MICROENVIRONMENT, NORMAL_TYPES, profiles, without_ambient_rna

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "benchmarks"))

from _data import read  # noqa: E402

TARGET = ROOT / "src" / "unbulk" / "_data" / "whole_cells.npz"
TISSUES = {"Adipocyte": "Adipose - Subcutaneous", "Striated muscle": "Muscle - Skeletal"}


def learn(name: str, start: AnnData, tissues: AnnData) -> pd.Series:
    """Give the generic cell the type's markers, and learn the rest."""
    start, (markers, cpm) = start.copy(), MARKERS[name]
    rows = np.flatnonzero(start.obs["cell_type"] == ORGAN_CELLS)[:, None]
    start.X[rows, start.var_names.get_indexer(markers.split())] = np.rint(cpm / 1e6 * start.X[rows].sum(axis=2))
    reference = ub.pp.reference_from_profiles(start, "cell_type", state_key="state", malignant=ORGAN_CELLS)
    options = dict.fromkeys(["purity_key", "layer", "mod", "n_jobs"])
    problem = read_problem(tissues, read_reference(reference), keep_genes=(), unit="linear", **options)
    samples = survey(problem, are_usable(problem.gene_status))
    (counts,) = learn_type(problem.reference, samples, np.flatnonzero(tissues.obs_names.str.startswith(TISSUES[name])))
    # The tissue means give an antisense gene the reads of the gene that it overlaps.
    return pd.Series(counts, problem.reference.var["symbol"])[problem.reference.var["protein_coding"].to_numpy() == 1]


if __name__ == "__main__":
    start = without_ambient_rna(profiles(MICROENVIRONMENT | {ORGAN_CELLS: LEARNED_TYPES[ORGAN_CELLS]}))
    table = pd.DataFrame({name: learn(name, start, read("profiles/gtex_tissue_means")) for name in TISSUES})
    # A tissue also holds traces of its neighbours, which would cap the type in samples without them.
    others = profiles({name: states for name, states in NORMAL_TYPES.items() if name not in TISSUES} | MICROENVIRONMENT)
    levels = 1e6 * others.to_df().div(others.X.sum(axis=1), axis=0).max().reindex(table.index, fill_value=0)
    is_trace = table.lt(np.maximum(levels, table.max(axis=1)) / MARKER_FOLD, axis=0)
    table = table.mask(is_trace, table // MARKER_FOLD)
    labels = {"types": table.columns.to_numpy("S"), "genes": table.index.to_numpy("S")}
    np.savez_compressed(TARGET, counts=table.to_numpy(np.int32).T, **labels)
    print({name: table[name].nlargest(20).index.tolist() for name in table})
