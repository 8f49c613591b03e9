"""Line up gene-level copy-number calls with an expression matrix."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import AnnData

from unbulk._copy_number.adapter import KIND, gene_calls, read_table
from unbulk._copy_number.genome import ARMS
from unbulk._core.blocks import dense, stack_blocks
from unbulk._core.inputs import modality, preview, require_known
from unbulk._core.log import logger
from unbulk._core.results import result_keys
from unbulk._core.text import is_text
from unbulk._io import tables
from unbulk._io.columns import find_columns
from unbulk._io.genes import match_genes
from unbulk._io.samples import match_samples
from unbulk._tumeric.copy_number import UNKNOWN

if TYPE_CHECKING:
    from collections.abc import Mapping

    from unbulk._core.blocks import Arrays, Block, Matrix
    from unbulk._core.inputs import Data

type Calls = str | Path | pd.DataFrame | AnnData

# Where the calls are total copies, hardly any is zero.
_MOST_DELETED = 0.05


def read_calls(data: Data, cna: Calls, *, mod: str | None = None) -> np.ndarray:
    """Return the calls as genes x samples in the modality's order: 0 for diploid, and `UNKNOWN` where there is none."""
    adata = modality(data, mod)
    matrix, samples, var = _source(data, adata, cna)
    rows = match_samples(adata.obs_names, samples, what="the copy-number calls")
    if (rows < 0).all():
        raise ValueError(
            f"`cna` has none of these samples: it has {preview(samples[:4])}, and the expression has "
            f"{preview(adata.obs_names[:4])}."
        )
    columns = _gene_positions(adata.var, var)
    calls = stack_blocks(_whole_calls, matrix)[0]
    known = np.count_nonzero(calls != UNKNOWN)
    counts_copies = np.count_nonzero(calls > 0) > (1 - _MOST_DELETED) * known and (calls == 2).any()
    if counts_copies and np.count_nonzero(calls >= 0) == known:
        logger.info("Reading `cna` as numbers of copies, of which 2 is diploid.")
        calls[calls != UNKNOWN] -= 2
    aligned = calls[rows].T[columns]
    aligned[columns < 0], aligned[:, rows < 0] = UNKNOWN, UNKNOWN
    logger.info("Copy-number calls cover %d samples and %d genes.", (rows >= 0).sum(), (columns >= 0).sum())
    return aligned


def pack_calls(calls: np.ndarray, genes: pd.Index, samples: pd.Index) -> dict[str, Any]:
    """Keep, in two bits each, as much of some genes' calls as the two-step fit uses."""
    bits = np.packbits([calls == 0, calls == UNKNOWN], axis=-1)
    return {"genes": genes, "samples": samples, "bits": bits} if len(genes) else {}


def unpack_calls(packed: Mapping[str, Any], genes: pd.Index, samples: pd.Index) -> np.ndarray | None:
    """Return packed calls for these genes and samples, with 1 for any alteration; None if nothing was packed."""
    if not packed:
        return None
    names = pd.Index(packed["genes"])
    first = np.flatnonzero(~names.duplicated())
    rows, columns = names[first].get_indexer(genes), pd.Index(packed["samples"]).get_indexer(samples)
    diploid, unknown = np.unpackbits(packed["bits"][:, first[rows]], axis=-1)[..., columns].astype(bool)
    return np.where(unknown | (rows[:, None] < 0) | (columns < 0), UNKNOWN, ~diploid).astype(np.int8)


def _source(data: Data, adata: AnnData, cna: Calls) -> tuple[Matrix, pd.Index, pd.DataFrame]:
    if isinstance(cna, str) and cna in result_keys(adata, KIND):
        cna = read_table(adata, cna, "arms")[1]
    if isinstance(cna, pd.DataFrame) and cna.columns.isin(ARMS).any():
        return gene_calls(cna, adata.var), cna.index.astype(str), adata.var
    if isinstance(cna, Path) or (isinstance(cna, str) and Path(cna).suffix and Path(cna).is_file()):
        cna = tables.read_table(cna)
    if isinstance(cna, str):
        modalities = {} if isinstance(data, AnnData) else data.mod
        require_known(cna, [*modalities, *filter(None, adata.layers), *result_keys(adata, KIND)], "modality or layer")
        if cna not in modalities:
            return adata.layers[cna], adata.obs_names, adata.var
        cna = modalities[cna]
    if isinstance(cna, AnnData):
        return cna.X, cna.obs_names, cna.var
    if not isinstance(cna, pd.DataFrame):
        raise TypeError(
            f"`cna` must be a DataFrame, an AnnData, a file, or a modality's or layer's name, not {type(cna).__name__}."
        )
    in_columns = (match_samples(adata.obs_names, cna.columns.astype(str).unique(), what="the calls") >= 0).any()
    # GISTIC and cBioPortal begin with the genes' names, their Entrez ids and their cytobands.
    labels = find_columns(cna.columns, *(("symbol", "gene_id", "entrez") if in_columns else ("sample", "patient")))
    if pd.api.types.is_integer_dtype(cna.index) and cna.index.name is None and (labels or is_text(cna.iloc[:, 0])):
        cna = cna.set_index((labels or cna.columns)[0])
    if in_columns:
        cna = cna.drop(columns=find_columns(cna.columns, "symbol", "gene_id", "entrez", "annotation", "chromosome"))
        cna = cna.select_dtypes("number").T
    return cna.to_numpy(np.float32, na_value=np.nan), cna.index.astype(str), pd.DataFrame(index=cna.columns.astype(str))


def _gene_positions(var: pd.DataFrame, called: pd.DataFrame) -> np.ndarray:
    if var.index.equals(called.index):
        return np.arange(len(var))
    match = match_genes(var, called)
    positions = np.full(len(match.names) + 1, -1)
    shared = np.flatnonzero(match.target >= 0)[::-1]
    positions[match.target[shared]] = shared
    return positions[match.query]


def _whole_calls(block: Block) -> Arrays:
    values = dense(block, np.float32)
    fractional = values[np.abs(values - np.rint(values)) > 1e-3]
    if fractional.size:
        raise ValueError(
            f"`cna` must hold whole calls (0 for diploid, as GISTIC's -2 to 2), but has values such as "
            f"{fractional[0]:.3g}. Threshold log ratios first; `pp.gene_copy_number` makes calls from segments."
        )
    return (np.where(np.isnan(values), UNKNOWN, np.clip(np.rint(values), -100, 100)).astype(np.int8),)
