"""Build src/unbulk/_data/endometrial_* from the tables in the wheel of the cptac package.

pip download --no-deps cptac==0.4.1
python scripts/build_endometrial.py cptac-0.4.1-py3-none-any.whl
"""

import argparse
import io
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

from unbulk._crosstalk.pairs import read_pairs
from unbulk._io.genes import locate_genes
from unbulk.datasets._simulated_biology import gene_levels
from unbulk.datasets._simulated_genes import NAMED_GENES

TARGET = Path(__file__).resolve().parents[1] / "src" / "unbulk" / "_data"
# What fits in 1.8 MB.
N_GENES, N_PROTEINS = 8700, 5000
N_PURITY_GENES = 5000
COLUMNS = {
    "Proteomics_Participant_ID": "patient",
    "Purity_Cancer": "study_purity",
    "Genomics_subtype": "subtype",
    "Histologic_type": "histology",
    "tumor_Stage-Pathological": "stage",
    "Age": "age",
}


def read(wheel: zipfile.ZipFile, name: str) -> pd.DataFrame:
    """Read one of the wheel's endometrial tables."""
    file = io.BytesIO(wheel.read(f"cptac/endometrial/data/{name}"))
    return pd.read_table(file, index_col=0, encoding="latin-1", compression="gzip" if name.endswith(".gz") else None)


def choose(table: pd.DataFrame, wanted: list[str], count: int) -> pd.DataFrame:
    """Keep the first `count` wanted genes that the table has, under its own names and in its own order."""
    rows = pd.unique(locate_genes(table[[]], wanted))
    return table.iloc[np.sort(rows[rows >= 0][:count])]


def main() -> None:
    """Write the tables, and the licence that must go with them."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    with zipfile.ZipFile(parser.parse_args().wheel) as wheel:
        clinical = read(wheel, "clinical.txt")
        rna, protein = read(wheel, "transcriptomics_linear.cct.gz"), read(wheel, "proteomics.cct.gz")
        (TARGET / "endometrial_LICENSE.txt").write_bytes(wheel.read("cptac-0.4.1.dist-info/LICENSE.md"))

    clinical = clinical[(clinical["Case_excluded"] == "No") & clinical.index.isin(rna.columns)]
    rna, protein = rna[clinical.index], protein[clinical.index]
    samples = clinical[list(COLUMNS)].rename(columns=COLUMNS).round(4)
    samples.insert(1, "normal", clinical["Proteomics_Tumor_Normal"] != "Tumor")
    # The values are log2(normalised count + 1). The total over all genes lets the loader give a subset in true CPM.
    samples["rna_total"] = (2**rna - 1).sum().round()
    samples.to_csv(TARGET / "endometrial_samples.tsv", sep="\t", index_label="sample")

    pairs = read_pairs("ramilowski2015")
    abundant = rna.mean(axis=1).sort_values(ascending=False, kind="stable").index
    wanted = [*pairs["ligand"], *pairs["receptor"], *NAMED_GENES, *gene_levels().index[:N_PURITY_GENES], *abundant]
    measured = protein[protein.notna().mean(axis=1) >= 0.5]
    tables = {"rna": choose(rna, wanted, N_GENES), "protein": choose(measured, wanted, N_PROTEINS).round(2)}
    for name, table in tables.items():
        path = TARGET / f"endometrial_{name}.tsv.bz2"
        table.to_csv(path, sep="\t", index_label="gene")
        print(f"{path.name}: {len(table)} genes, {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
