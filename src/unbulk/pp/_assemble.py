"""Put RNA, copy number and protein of the same samples into one object."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData

from unbulk._core.inputs import preview, require_unique_samples
from unbulk._core.log import logger
from unbulk._core.stores import require_stores
from unbulk._io.samples import is_tcga_normal, join_samples, match_samples
from unbulk.pp._read_bulk import read_bulk

if TYPE_CHECKING:
    from pathlib import Path

    from mudata import MuData

type Table = AnnData | pd.DataFrame | str | Path


def assemble(rna: Table, *, cna: Table | None = None, protein: Table | None = None) -> MuData:
    """Build a MuData of RNA, gene-level copy number and protein, joined by sample name.

    Samples take the RNA's names. TCGA barcodes of different lengths join, as do ids in another letter case or with R's
    dots. A tumour never takes its normal's data, and an ambiguous match is an error. Two RNA aliquots of one sample
    each get its row; a sample without RNA stays under its own name. The inputs are not changed.

    Parameters
    ----------
    rna
        An AnnData, or what :func:`unbulk.pp.read_bulk` reads.
    cna
        The same for copy-number calls, such as GISTIC's table or that of :func:`unbulk.pp.gene_copy_number`.
    protein
        The same for protein. Tables of both may have negative and missing values.

    Returns
    -------
    The modalities `rna`, `cna` and `protein`. The last two keep each sample's own id in ``obs["source_id"]``. Where
    barcodes mark normal samples, so does the MuData's ``obs["is_normal"]``.

    Examples
    --------
    >>> import anndata as ad
    >>> import pandas as pd
    >>> import unbulk as ub
    >>> rna = ad.AnnData(pd.DataFrame({"ERBB2": [900.0, 30.0]}, ["TCGA-A1-A0SB-01A", "TCGA-A1-A0SB-11A"]))
    >>> cna = pd.DataFrame({"ERBB2": [2]}, ["TCGA.A1.A0SB.01"])
    >>> data = ub.pp.assemble(rna, cna=cna)
    >>> data["cna"].to_df()
                      ERBB2
    TCGA-A1-A0SB-01A    2.0
    """
    from mudata import MuData

    for table in (rna, cna, protein):
        require_stores(table.layers.values() if isinstance(table, AnnData) else ())
    modalities = {"rna": rna.to_memory(copy=True) if isinstance(rna, AnnData) else read_bulk(rna)}
    require_unique_samples(modalities["rna"])
    names = modalities["rna"].obs_names
    for name, table in {"cna": cna, "protein": protein}.items():
        if table is not None:
            modalities[name] = _renamed(_as_anndata(table, names), names, f"the {name} table")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*var_names.*")  # the modalities are meant to share genes
        data = MuData(modalities)
    if (is_normal := is_tcga_normal(data.obs_names)).any():
        data.obs["is_normal"] = is_normal
    return data


def _as_anndata(table: Table, names: pd.Index) -> AnnData:
    if isinstance(table, AnnData):
        return table
    # A table with the RNA's samples down its side needs no guess at its layout.
    if isinstance(table, pd.DataFrame) and not isinstance(table.index, pd.RangeIndex):
        is_numbers = table.select_dtypes("number").shape == table.shape
        if is_numbers and (match_samples(names, table.index.unique()) >= 0).any():
            return AnnData(table.astype(np.float32).rename(index=str, columns=str))
    return read_bulk(table, unit="log_ratio")


def _renamed(other: AnnData, names: pd.Index, what: str) -> AnnData:
    matches = join_samples(names, other.obs_names, what=what)
    found = matches >= 0
    shared = found & pd.Index(matches).duplicated(keep=False)
    if shared.any():
        logger.info("These samples share rows of %s: %s.", what, preview(names[shared]))
    rest = np.setdiff1d(np.arange(other.n_obs), matches)
    if len(rest):
        logger.info("%d samples of %s have no RNA: %s.", len(rest), what, preview(other.obs_names[rest], 5))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Observation names are not unique")  # until the next lines
        result = other.to_memory()[np.r_[matches[found], rest]].copy()
    if "source_id" not in result.obs:
        result.obs["source_id"] = result.obs_names
    result.obs_names = names[found].append(other.obs_names[rest])
    return result
