"""Read bulk expression, as it comes, into an AnnData."""

from __future__ import annotations

import warnings
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData, read_h5ad
from scipy import sparse

from unbulk._core.blocks import take_rows
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, preview, require_choice, require_unique_samples
from unbulk._core.log import logger, warn
from unbulk._io.bulk import Bulk, table_bulk
from unbulk._io.clinical import join_clinical, saveable, storable
from unbulk._io.expression import (
    UNIT_KEY,
    from_raw,
    linear_values,
    named_unit,
    record_unit,
    refuse_gaps,
    select_matrix,
    settle_unit,
    survey,
)
from unbulk._io.gene_rows import restore_dates, sum_rows, transcript_genes
from unbulk._io.quantifiers import files_in, read_files
from unbulk._io.sheet import frame_sheet
from unbulk._io.tables import existing_file
from unbulk._io.text import file_type, require_within_limits, unpacked
from unbulk._io.units import LOG_RATIO, UNIT_HELP, Unit, recognise

if TYPE_CHECKING:
    from collections.abc import Iterable

    from unbulk._core.inputs import Data
    from unbulk._io.gene_rows import TranscriptMap
    from unbulk._io.units import Evidence

type _Path = str | PathLike[str]


@shared_parameters
def read_bulk(
    source: _Path | Iterable[_Path] | pd.DataFrame | Data,
    *,
    obs: _Path | pd.DataFrame | list[_Path | pd.DataFrame] | None = None,
    unit: str | None = None,
    transcript_map: TranscriptMap | None = None,
    genes_in: Literal["rows", "columns"] | None = None,
    missing: Literal["raise", "keep"] = "raise",
    layer: str | None = None,
    mod: str | None = None,
) -> AnnData:
    """Read bulk expression into an AnnData of samples by genes, on a linear scale.

    The layout, the separator and the unit are found from the file. :doc:`/reading` lists the formats and limits.

    Parameters
    ----------
    source
        A table (CSV, TSV, Excel, Parquet, GCT, a GEO series matrix, h5ad; compressed or not), a folder or list of
        per-sample files (HTSeq, STAR, salmon, kallisto, RSEM), a DataFrame, an AnnData or a MuData.
    obs
        A clinical table, or a list of them. Each is joined by the column of the samples' names, never by position.
    unit
        The unit of the input, where the values leave doubt: ``"counts"``, ``"cpm"``, ``"tpm"``, ``"fpkm"``,
        ``"linear"`` (any other linear scale), a logarithm such as ``"log2(tpm+0.001)"`` or ``"ln(x+1)"``, or
        ``"log_ratio"``. Of a quantifier's several columns, it picks one; the default is counts.
    transcript_map
        Each transcript's gene: a table whose first two columns are transcript and gene, or a mapping.
    genes_in
        Whether a table has its genes in rows or in columns, where their names do not show it.
    missing
        What to do with missing values. Those of log ratios are always kept.
    layer
        The layer to read from an AnnData or an h5ad file, or ``"raw"`` for ``.raw``.
    {mod}

    Returns
    -------
    A new AnnData.

    ``X``
        The values, with any logarithm undone and repeated genes summed. Log ratios stay as they are.
    ``obs``, ``var``
        The clinical table, with dates as ISO text, and the table's annotation columns.
    ``uns["expression_unit"]``
        The ``unit`` of ``X`` and the ``source_unit``, so that later calls need no `unit`.
    ``uns["read_bulk"]``
        The lists ``summed_genes``, ``restored_genes``, ``unclear_dates`` and ``unmatched_samples``.

    Examples
    --------
    >>> import pandas as pd
    >>> import unbulk as ub
    >>> counts = pd.DataFrame({"007": [120, 0, 35], "008": [80, 4, 60]}, index=["EPCAM", "CD3D", "2-Sep"])
    >>> clinical = pd.DataFrame({"sample": ["008", "007"], "phase": ["after", "before"]})
    >>> bulk = ub.pp.read_bulk(counts, obs=clinical)
    >>> list(bulk.var_names), list(bulk.obs["phase"]), bulk.uns["expression_unit"]["unit"]
    (['EPCAM', 'CD3D', 'SEPT2'], ['before', 'after'], 'counts')
    """
    require_choice(genes_in, (None, "rows", "columns"), "genes_in")
    require_choice(missing, ("raise", "keep"), "missing")
    unit = str(Unit.parse(unit)) if unit else None
    sheets = [] if obs is None else list(obs) if isinstance(obs, list | tuple) else [obs]
    where = str(source) if isinstance(source, str | PathLike) else "The table"
    if isinstance(source, str | PathLike) and file_type(Path(source)) == ".h5ad":
        source = _read_h5ad(existing_file(source))
    if hasattr(type(source), "obs"):
        adata, table = _in_memory(modality(source, mod), layer), None
    elif layer or mod:
        raise ValueError("`layer` and `mod` apply to an AnnData, a MuData or an h5ad file, and this is a table.")
    else:
        table = _read_tables(source, unit, genes_in, [*sheets, transcript_map])
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* names are not unique")  # genes are summed, and samples refused
            adata = AnnData(table.values, *(storable(frame, table.separator) for frame in (table.obs, table.var)))
    require_unique_samples(adata)

    evidence = survey(select_matrix(adata, None, "table")[0])
    unit = unit or _implied_unit(evidence, table, layer or Path(where).name)
    scale = settle_unit(adata, evidence, unit, where)
    if scale.quantity != LOG_RATIO and missing == "raise":
        refuse_gaps(adata, evidence, adata.X, where, remedy="Pass `missing='keep'` to read them as NaN.")
    if scale.quantity == "linear" and not unit and UNIT_KEY not in adata.uns:
        doubt = (
            f"{where} could be fractional counts, CPM, TPM or FPKM: its values are too few, or too rounded, to tell."
        )
        if not scale.log:
            raise ValueError(f"{doubt} Pass `unit=` as one of {UNIT_HELP}.")
        warn(f"{doubt} It is recorded as 'linear'; to name it, pass a unit such as 'log2(tpm+1)'.")
    adata.X = linear_values(adata.X, scale, evidence)
    adata, report = _one_row_a_gene(adata, scale.quantity, transcript_map, bool(table and table.of_transcripts))
    report["unmatched_samples"] = []
    for sheet in sheets:
        clinical, unmatched = join_clinical(adata.obs_names, sheet)
        report["unmatched_samples"] = list(dict.fromkeys([*report["unmatched_samples"], *unmatched]))
        if replaced := [name for name in clinical if name in adata.obs]:
            warn(f"The clinical table replaces the columns {preview(replaced)}.")
        adata.obs = pd.concat([adata.obs.drop(columns=replaced), clinical], axis="columns")
    adata.uns["read_bulk"] = report
    adata.uns.pop("log1p", None)  # scanpy's mark of logged values
    record_unit(adata, scale.quantity, str(scale))
    logger.info("Read %d samples and %d genes in %s.", *adata.shape, f"{scale}, now linear" if scale.log else scale)
    return adata


def _read_h5ad(path: Path) -> AnnData:
    import h5py

    try:
        with h5py.File(content := unpacked(path)) as file:
            if isinstance(matrix := file.get("X"), h5py.Dataset):
                require_within_limits(path, *matrix.shape)
        return read_h5ad(content)
    except OSError as error:
        raise ValueError(f"{path} is truncated or is not h5ad ({error}).") from error


def _in_memory(adata: AnnData, layer: str | None) -> AnnData:
    """Copy an object, with the chosen matrix as X."""
    adata, layer = from_raw(adata, layer)
    matrix = select_matrix(adata, layer, "input")[0]
    values = take_rows(matrix, slice(None)).copy()
    copied = adata.to_memory(copy=True)
    copied.X, copied.obs = values, saveable(copied.obs)
    return copied


def _read_tables(source: Any, unit: str | None, genes_in: str | None, others: list[Any]) -> Bulk:
    if isinstance(source, pd.DataFrame | pd.Series) and (source.ndim == 2 or source.dtype.kind in "iuf"):
        return table_bulk(frame_sheet(pd.DataFrame(source)), genes_in)
    if (isinstance(source, np.ndarray) and source.ndim == 2) or sparse.issparse(source):
        raise TypeError("An array has no gene or sample names. Pass a DataFrame, an AnnData or a path.")
    ignore = {Path(other).expanduser().resolve() for other in others if isinstance(other, str | PathLike)}
    paths = []
    for entry in [source] if isinstance(source, str | PathLike) else source:
        path = Path(entry).expanduser()
        paths += files_in(path, ignore) if path.is_dir() else [existing_file(path)]
    if not paths:
        raise ValueError("`source` is an empty list of files.")
    return read_files(paths, unit, genes_in)


def _implied_unit(evidence: Evidence, table: Bulk | None, name: str) -> str | None:
    """Return the unit that the format, or the name of the file or layer, gives."""
    if table and table.unit:
        return table.unit
    if table and table.is_array_format and evidence.lowest > 0 and evidence.highest > 8 and not recognise(evidence):
        logger.info("Taking the values as log2, as is usual for arrays. Pass `unit=` if they are not.")
        return "log2(x)"
    return named_unit(evidence, name)


def _one_row_a_gene(
    adata: AnnData, quantity: str, transcript_map: TranscriptMap | None, of_transcripts: bool
) -> tuple[AnnData, dict[str, list[str]]]:
    adata.var_names, restored, unclear = restore_dates(adata.var_names)
    transcripts = transcript_genes(adata.var, transcript_map, expected=of_transcripts)
    genes = adata.var_names if transcripts is None else transcripts
    summed = list(genes[genes.duplicated()].unique()) if transcripts is None else []
    if summed:
        verb = "Averaged" if quantity == LOG_RATIO else "Summed"
        logger.info("%s the repeated rows of %d genes: %s.", verb, len(summed), preview(summed))
    if summed or transcripts is not None:
        described = adata.var if transcripts is None else adata.var.filter(regex="^(effective_length|gene_name)$")
        values, var = sum_rows(adata.X, described, genes, quantity)
        if lost := [name for name in (*adata.layers, *adata.varm) if name]:
            warn(f"{preview(lost)} describe the rows before summing, and are left out.")
        adata = AnnData(values, obs=adata.obs, var=var, obsm=adata.obsm, obsp=adata.obsp, uns=adata.uns)
    return adata, {"summed_genes": summed, "restored_genes": list(restored.values()), "unclear_dates": unclear}
