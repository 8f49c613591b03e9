"""Build src/unbulk/_data/gene_levels.npz from the RNA purity model in the wheel of unbulk 0.1.0.

python scripts/build_gene_levels.py unbulk/_data/rna_purity.npz

The example data sets choose their genes by this table, so that they stay the same when the model is trained again.
"""

import sys
from pathlib import Path

import numpy as np

TARGET = Path(__file__).resolve().parents[1] / "src" / "unbulk" / "_data" / "gene_levels.npz"

if __name__ == "__main__":
    with np.load(sys.argv[1]) as model:
        np.savez_compressed(TARGET, genes=model["genes"], levels=model["centre"])
