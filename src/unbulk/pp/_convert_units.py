"""Convert expression between counts, CPM, TPM and FPKM."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from unbulk._core.blocks import take_rows
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, obs_column, preview, require_choice, require_known
from unbulk._core.log import logger
from unbulk._io.expression import expression, record_unit
from unbulk._io.genes import gene_lengths, own_lengths
from unbulk._io.units import PER_LENGTH

if TYPE_CHECKING:
    from anndata import AnnData

    from unbulk._core.inputs import Data


@shared_parameters
def convert_units(
    data: Data,
    to: Literal["counts", "cpm", "tpm", "fpkm"],
    *,
    unit: str | None = None,
    length_key: str | None = None,
    depth_key: str | None = None,
    layer: str | None = None,
    mod: str | None = None,
) -> AnnData:
    """Return a copy whose X is in another unit.

    Totals are taken over the genes in the object, so convert before cutting it to a subset.

    Parameters
    ----------
    data
        Samples by genes, linear or logged.
    to
        The new unit.
    unit
        The present unit, if it is neither recorded by :func:`~unbulk.pp.read_bulk` nor plain from the values.
    length_key
        The ``var`` column of gene lengths in bases. By default, a column such as ``effective_length`` or ``Length``,
        else a human gene's longest transcript, or a mouse gene's exons.
        Genes of unknown length take the median.
    depth_key
        The ``obs`` column of each sample's total reads, needed to get counts from a unit that has lost them.
    layer
        The layer to convert, instead of X.
    {mod}

    Returns
    -------
    A new AnnData with the converted ``X``, and its unit in ``uns["expression_unit"]``.

    Examples
    --------
    >>> import pandas as pd
    >>> import unbulk as ub
    >>> table = pd.DataFrame({"length": [1000, 3000], "S1": [50, 50]}, index=["EPCAM", "CD3D"])
    >>> ub.pp.convert_units(ub.pp.read_bulk(table), "tpm").X.round()
    array([[750000., 250000.]])
    """
    require_choice(to, ("counts", "cpm", "tpm", "fpkm"), "to")
    adata = modality(data, mod)
    source = expression(adata, layer=layer, unit=unit)
    if source.quantity not in ("counts", "cpm", *PER_LENGTH):
        raise ValueError(
            f"Values in {source.unit} cannot be converted. Pass `unit=` if they are counts, CPM, TPM or FPKM."
        )
    if to == "counts" != source.quantity and depth_key is None:
        raise ValueError(
            f"{source.quantity.upper()} has lost the samples' depth. Pass `depth_key=`, an obs column of total reads."
        )
    values = source.to_linear(take_rows(source.matrix, slice(None))).astype(np.float64)
    if to != source.quantity:
        per_length = source.quantity in PER_LENGTH
        needs_lengths = (per_length or to in PER_LENGTH) and (source.quantity, to) != ("fpkm", "tpm")
        depths = obs_column(data, depth_key, mod=mod).to_numpy(float) if depth_key and to == "counts" else 1e6
        lengths = _lengths(adata.var, length_key) if needs_lengths else np.ones(adata.n_vars)
        values = _converted(values, to, lengths, depths, per_length=per_length)
    converted = adata.to_memory(copy=True)
    converted.X = values
    converted.uns.pop("log1p", None)
    record_unit(converted, to, source.unit)
    return converted


def _converted(values: Any, to: str, lengths: np.ndarray, depths: np.ndarray | float, *, per_length: bool) -> Any:
    """Turn linear rows into TPM, FPKM, or reads that add up to `depths`; `per_length` rows are TPM or FPKM already."""
    to_reads = lengths / 1000 if per_length else np.ones(len(lengths))
    to_molecules = to_reads / (lengths / 1000)
    totals = values @ (to_molecules if to == "tpm" else to_reads)
    by_row = np.divide(depths, totals, out=np.zeros(len(totals)), where=totals > 0)
    by_gene = to_molecules if to in PER_LENGTH else to_reads
    if sparse.issparse(values):
        return type(values)(sparse.diags(by_row) @ values @ sparse.diags(by_gene))
    return values * by_row[:, None] * by_gene


def _lengths(var: pd.DataFrame, length_key: str | None) -> np.ndarray:
    if length_key is not None:
        require_known(length_key, var.columns, "var column")
        var = var[[length_key]].set_axis(["length"], axis="columns")
    elif own_lengths(var) is None:
        logger.info("var has no gene lengths; using each gene's longest transcript.")
    lengths = gene_lengths(var)
    unknown = np.isnan(lengths)
    if unknown.mean() > 0.5:
        raise ValueError(
            f"Gene lengths are unknown for {preview(var.index[unknown], 4)}. Put them in var, and pass `length_key=`."
        )
    if unknown.any():
        logger.info("%d genes of unknown length take the median: %s.", unknown.sum(), preview(var.index[unknown], 4))
    return np.where(unknown, np.nanmedian(lengths), lengths)
