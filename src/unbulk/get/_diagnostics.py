"""Where a fit can be trusted, gene by gene."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from unbulk._core.arguments import require_n_top
from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._io.genes import gene_symbols

if TYPE_CHECKING:
    from unbulk._core.inputs import Data


@shared_parameters
def reliability(data: Data, *, key: str | None = None, mod: str | None = None) -> pd.DataFrame:
    """Return how far each type's expression of each gene comes from the samples, and not from the reference.

    A gene's variation between samples, less its noise, is divided among the types by their squared fractions of its
    reads. Near 1, the type makes the gene, and its values follow each sample. Near 0, they repeat the cohort's mean or
    echo other types. It speaks of differences between samples, not of the mean level.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.prism` with the adaptive model.
    {key: fit}
    {mod}

    Returns
    -------
    Genes x types, from 0 to 1; a gene that was split by the fractions scores only as far as the cohort shows whose it
    is.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.get.reliability(bulk).loc["COL1A1"].idxmax()
    'Fibroblast'
    """
    decomposition = read_decomposition(data, key, mod=mod)
    if not decomposition.has("varm", "reliability"):
        raise KeyError(f"The fit under {decomposition.key!r} has no reliability. Run the default `tl.prism` on bulk.")
    return decomposition.gene_table("reliability")


@shared_parameters
def unexplained_genes(
    data: Data, *, n_top: int | None = 30, key: str | None = None, mod: str | None = None
) -> pd.DataFrame:
    """Return the genes that have far more reads than the reference can explain.

    Markers of one cell type near the top mean that the reference lacks it: add it, or pass ``unknown=True`` to
    :func:`unbulk.tl.prism`. Genes that the bulk's platform favours, such as histones and nuclear RNAs, come up too.

    The list cannot show a gene that the reference does not have at all, a family that the fit leaves out (haemoglobins,
    immunoglobulins, sex chromosomes), or a missing type that resembles a present one. It is an average over the
    samples that were fitted, so a type in very few of them stands out more if those are fitted alone.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.prism` with the adaptive model.
    n_top
        The number of genes; None for all that were compared.
    {key: fit}
    {mod}

    Returns
    -------
    A row for each gene, the least explained first: its `symbol`, its `excess` (the log2 ratio of observed to expected
    reads, with 10 per million added to both), and `mean_cpm`, its mean level in the bulk.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> cells = cells[cells.obs["cell_type"] != "Fibroblast"]
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> genes = ub.get.unexplained_genes(bulk, n_top=10)
    >>> bulk.var.loc[genes.index, "marker_of"].mode()[0]
    'Fibroblast'
    """
    require_n_top(n_top)
    decomposition = read_decomposition(data, key, mod=mod)
    if not decomposition.has("var", "excess"):
        raise KeyError(f"The fit under {decomposition.key!r} has no gene excess. Run the default `tl.prism` on bulk.")
    var, means = decomposition.adata.var, decomposition.gene_table("mean")[decomposition.parts]
    table = {
        "symbol": gene_symbols(var),
        "excess": decomposition.column("var", "excess").to_numpy(),
        "mean_cpm": means.to_numpy() @ decomposition.fractions.mean().to_numpy(),
    }
    return pd.DataFrame(table, var.index).dropna(subset="excess").sort_values("excess", ascending=False).iloc[:n_top]
