"""Make a table of genes readable, whatever ids name them."""

import numpy as np
import pandas as pd

from unbulk._io.genes import are_ids, gene_symbols


def with_symbols(table: pd.DataFrame, var: pd.DataFrame, column: str = "gene") -> pd.DataFrame:
    """Return the table with a `symbol` after its column of var's names; a gene that var has lost keeps its name."""
    symbols = dict(zip(var.index.tolist(), gene_symbols(var).tolist(), strict=True))
    codes, genes = pd.factorize(table[column])
    table = table.copy(deep=False)
    named = pd.array([symbols.get(gene, gene) for gene in genes.tolist()], dtype="str")
    table.insert(int(np.argmax(table.columns == column)) + 1, "symbol", named.take(codes))
    return table


def named_by_symbol(var: pd.DataFrame, levels: np.ndarray) -> pd.DataFrame:
    """Return var with symbols in place of ids, which go to `gene_id`. Names that are symbols stay as they are.

    Of several genes with one symbol, that of the highest level takes it, and the others keep their ids.
    """
    symbols, is_id = gene_symbols(var), are_ids(var)
    order = np.argsort(-np.nan_to_num(levels), kind="stable")
    is_first = ~symbols.where(is_id)[order].duplicated()[np.argsort(order)]
    renamed = is_id & is_first & ~symbols.isin(var.index) & (symbols != "")
    if not renamed.any():
        return var
    names = pd.Index(np.where(renamed, symbols, var.index), dtype="str")
    return var.assign(**{"bulk_gene_id" if "gene_id" in var else "gene_id": var.index}).set_axis(names)
