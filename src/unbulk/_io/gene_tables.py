"""Make a table of genes readable, whatever ids name them."""

import numpy as np
import pandas as pd

from unbulk._io.genes import gene_symbols


def with_symbols(table: pd.DataFrame, var: pd.DataFrame, column: str = "gene") -> pd.DataFrame:
    """Return the table with a `symbol` after its column of var's names; a gene that var has lost keeps its name."""
    symbols = dict(zip(var.index.tolist(), gene_symbols(var).tolist(), strict=True))
    codes, genes = pd.factorize(table[column])
    table = table.copy(deep=False)
    named = pd.array([symbols.get(gene, gene) for gene in genes.tolist()], dtype="str")
    table.insert(int(np.argmax(table.columns == column)) + 1, "symbol", named.take(codes))
    return table
