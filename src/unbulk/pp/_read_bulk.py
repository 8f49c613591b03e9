"""Read bulk expression, as it comes, into an AnnData."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeGuard

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData, read_h5ad
from scipy import sparse

from unbulk._core.blocks import take_rows
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import Data, modality, preview, require_choice, require_unique_samples
from unbulk._core.log import logger, warn
from unbulk._io import expression
from unbulk._io.bulk import Bulk, gene_likeness, require_samples, table_bulk
from unbulk._io.clinical import join_clinical, saveable, storable
from unbulk._io.cohorts import join_cohorts
from unbulk._io.gene_rows import TranscriptMap, restore_dates, sum_rows, transcript_genes
from unbulk._io.quantifiers import SUFFIXES, files_in, read_files
from unbulk._io.samples import names_from_paths
from unbulk._io.sheet import frame_sheet
from unbulk._io.tables import distinct_names, existing_file
from unbulk._io.text import file_type, require_within_limits, unpacked
from unbulk._io.units import LOG_RATIO, UNKNOWN, Label, Unit, looks_rounded

type _Path = str | PathLike[str]
type _Source = _Path | Iterable[_Path] | pd.DataFrame | Data

_TRANSCRIPTOME = 10_000  # genes; the totals of fewer say nothing of their unit
_MOST_UNMEASURED = 0.25  # share of the genes; a table with more gaps may have left out its zeros


@dataclass(frozen=True)
class _Options:
    unit: str | None
    transcript_map: TranscriptMap | None
    genes_in: str | None
    missing: str | None
    layer: str | None
    mod: str | None
    other_files: set[Path]


@shared_parameters
def read_bulk(
    source: _Source | Iterable[_Source] | Mapping[str, _Source],
    *,
    obs: _Path | pd.DataFrame | list[_Path | pd.DataFrame] | None = None,
    unit: str | None = None,
    transcript_map: TranscriptMap | None = None,
    genes_in: Literal["rows", "columns"] | None = None,
    missing: Literal["raise", "keep", "drop"] | None = None,
    layer: str | None = None,
    mod: str | None = None,
) -> AnnData:
    """Read bulk expression into an AnnData of samples by genes, on a linear scale.

    The layout, the separator and the unit are found from the file. :doc:`/reading` lists the formats and limits.

    Parameters
    ----------
    source
        A table (CSV, TSV, Excel, Parquet, GCT, a GEO series matrix, h5ad; compressed or not), a folder or list of
        per-sample files (HTSeq, STAR, salmon, kallisto, RSEM), a DataFrame, an AnnData or a MuData. Several cohorts,
        as a list or a dict of these, are joined on the genes that they share, and told apart by ``obs["batch"]``.
    obs
        A clinical table, or a list of them. Each is joined by the samples' names, files or patients, never by position.
    unit
        The unit of the input, where the values leave doubt: ``"counts"``, ``"cpm"``, ``"tpm"``, ``"fpkm"``,
        ``"linear"`` (any other scale in proportion to reads), a logarithm such as ``"log2(tpm+0.001)"`` or
        ``"ln(x+1)"``, or ``"log_ratio"``. Of a sample's several columns, it picks one; the default is counts.
    transcript_map
        Each transcript's gene: a table whose first two columns are transcript and gene, or a mapping.
    genes_in
        Whether a table has its genes in rows or in columns, where their names do not show it.
    missing
        What to do with genes that have missing values. By default they are dropped from normalised values, if they
        are under a quarter of all, and are otherwise an error. Those of log ratios are always kept.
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
        The lists ``summed_genes``, ``restored_genes``, ``unclear_dates``, ``dropped_genes`` and
        ``unmatched_samples``.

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
    require_choice(missing, (None, "raise", "keep", "drop"), "missing")
    sheets = [] if obs is None else list(obs) if isinstance(obs, list | tuple) else [obs]
    other_files = {Path(other).expanduser().resolve() for other in [*sheets, transcript_map] if _is_path(other)}
    options = _Options(unit and str(Unit.parse(unit)), transcript_map, genes_in, missing, layer, mod, other_files)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* names are not unique")  # genes are summed, and samples refused
        names, cohorts = zip(*_cohorts(source, options), strict=True)
        adata = join_cohorts(dict(zip(distinct_names(names), cohorts, strict=True))) if cohorts[1:] else cohorts[0]
    require_unique_samples(adata)
    adata.obs, adata.uns["read_bulk"]["unmatched_samples"] = join_clinical(adata.obs, sheets)
    return adata


def _is_path(source: object) -> TypeGuard[_Path]:
    return isinstance(source, str | PathLike)


def _cohorts(source: Any, options: _Options) -> Iterator[tuple[str, AnnData]]:
    """Yield each cohort of the source, with a name."""
    if isinstance(source, Mapping) and source:
        for name, entry in source.items():
            yield from ((str(name), cohort) for _, cohort in _cohorts(entry, options))
    elif _is_path(source) and file_type(Path(source)) == ".h5ad":
        name, adata = Path(source).name.split(".h5ad")[0], _in_memory(_read_h5ad(existing_file(source)), options)
        yield name, _settled(adata, Label.parse(options.layer or name), str(source), options)
    elif hasattr(type(source), "obs"):
        yield "cohort", _settled(_in_memory(source, options), Label.parse(options.layer or ""), "The input", options)
    elif isinstance(source, pd.DataFrame | pd.Series) and (source.ndim == 2 or source.dtype.kind in "iuf"):
        table = table_bulk(frame_sheet(pd.DataFrame(source)), options.genes_in, options.unit)
        table.obs = table.obs.rename(index={"": "sample"})
        yield "cohort", _from_table(table, options)
    elif getattr(source, "ndim", 1) == 2 or not (_is_path(source) or np.iterable(source)):
        raise TypeError("Bare numbers have no gene or sample names. Pass a DataFrame, an AnnData or a path.")
    else:
        entries: Any = [source] if _is_path(source) else source
        yield from _listed_cohorts(list(entries), options)


def _listed_cohorts(entries: list[Any], options: _Options) -> Iterator[tuple[str, AnnData]]:
    """Files of one sample each make one cohort. Any other entry, such as a folder of several, is a cohort itself."""
    if not entries:
        raise ValueError("`source` is an empty list of files.")
    paths = [Path(entry).expanduser() for entry in entries if _is_path(entry) and file_type(Path(entry)) != ".h5ad"]
    groups = [files_in(path, options.other_files) if path.is_dir() else [existing_file(path)] for path in paths]
    if len(paths) < len(entries) or (len(groups) > 1 and max(map(len, groups)) > 1):
        for entry in entries:
            yield from _cohorts(entry, options)
        return
    files = [path for group in groups for path in group]
    tables = read_files(files, options.unit, options.genes_in)
    for name, table in zip(names_from_paths(files if len(tables) > 1 else paths[:1], SUFFIXES), tables, strict=True):
        yield name, _from_table(table, options)


def _from_table(table: Bulk, options: _Options) -> AnnData:
    if options.layer or options.mod:
        raise ValueError("`layer` and `mod` apply to an AnnData, a MuData or an h5ad file, and this is a table.")
    require_samples(table, may_be_counts=options.unit in (None, "counts"))
    sheet = table.sheet
    adata = AnnData(table.values, *(storable(frame, sheet.separator) for frame in (table.obs, table.var)))
    names_transcripts = sheet.labels.columns.isin(["Name", "target_id"]).any() and "genes." not in sheet.where
    options = replace(options, unit=options.unit or table.unit)
    adata = _settled(adata, table.label, sheet.where, options, of_transcripts=bool(table.unit and names_transcripts))
    is_guessed = not (options.unit or table.label.quantity or "file" in adata.obs)
    are_counts = adata.uns[expression.UNIT_KEY]["source_unit"] == "counts"
    if is_guessed and are_counts and adata.n_vars >= _TRANSCRIPTOME and looks_rounded(adata.X, adata.var):
        raise expression.unclear_quantity(Unit(UNKNOWN), sheet.where)
    return adata


def _settled(adata: AnnData, label: Label, where: str, options: _Options, *, of_transcripts: bool = False) -> AnnData:
    """Give one cohort linear values without gaps, one row a gene, and a record of its unit."""
    require_unique_samples(adata)
    evidence = expression.survey(expression.select_matrix(adata, None, "table")[0])
    is_logged = evidence.could_be_logged or LOG_RATIO in (options.unit, label.quantity)
    if -1 <= evidence.lowest < 0 and not is_logged and np.nanmean(evidence.rows) > 10:
        logger.info("Setting negatives above -1 to 0: undoing log2(x+1) after a batch correction leaves them.")
        adata.X = adata.X.maximum(0) if sparse.issparse(adata.X) else np.maximum(adata.X, 0)
        evidence, label = expression.survey(adata.X), Label(None, label.log) if label.quantity == "counts" else label
    scale = expression.settle_unit(adata, evidence, options.unit, label, where)
    dropped: list[str] = []
    if evidence.has_gaps and scale.quantity != LOG_RATIO and options.missing != "keep":
        has_gap = np.isnan(np.ravel(adata.X.sum(axis=0)))
        # Counts have no gaps unless a cell is broken. Merged platforms leave some in normalised values.
        is_unmeasured = scale.quantity != "counts" and has_gap.mean() < _MOST_UNMEASURED
        if options.missing == "raise" or not (is_unmeasured or options.missing == "drop"):
            expression.refuse_gaps(adata, evidence, adata.X, where, remedy="Pass `missing='keep'` or `missing='drop'`.")
        dropped, adata = list(adata.var_names[has_gap]), adata[:, ~has_gap].copy()
        warn(f"Dropped {len(dropped)} genes that some samples have no value for: {preview(dropped, 5)}.")
    if scale.quantity == UNKNOWN:
        raise expression.unclear_quantity(scale, where)
    adata.X = expression.linear_values(adata.X, scale, evidence)
    if scale == Unit("tpm") and evidence.are_shares:  # RSEM's scaled estimates
        adata.X = adata.X * 1e6
    adata = _one_row_a_gene(adata, scale.quantity, options, of_transcripts)
    adata.uns["read_bulk"]["dropped_genes"] = dropped
    adata.uns.pop("log1p", None)  # scanpy's mark of logged values
    expression.record_unit(adata, scale.quantity, str(scale))
    logger.info("Read %d x %d values (samples x genes); unit: %s%s.", *adata.shape, scale, ", undone" * bool(scale.log))
    return adata


def _read_h5ad(path: Path) -> AnnData:
    try:
        with h5py.File(content := unpacked(path)) as file:
            if isinstance(matrix := file.get("X"), h5py.Dataset):
                require_within_limits(path, *matrix.shape)
        return read_h5ad(content)
    except OSError as error:
        raise ValueError(f"{path} is truncated or is not h5ad ({error}).") from error


def _in_memory(data: Data, options: _Options) -> AnnData:
    """Copy an object, with the chosen matrix as X. scanpy's readers leave a table's genes in its rows."""
    adata, layer = expression.from_raw(modality(data, options.mod), options.layer)
    values = take_rows(expression.select_matrix(adata, layer, "input")[0], slice(None)).copy()
    copied = adata.to_memory(copy=True)
    copied.X = values
    in_rows, in_columns = (gene_likeness(names.tolist()) for names in (adata.obs_names, adata.var_names))
    is_turned = adata.n_obs > max(50, adata.n_vars) and in_rows > max(0.5, in_columns + 0.3)  # C1 and T2 are genes
    copied = copied.T.copy() if options.genes_in == "rows" or (is_turned and not options.genes_in) else copied
    copied.obs = saveable(copied.obs)
    return copied


def _one_row_a_gene(adata: AnnData, quantity: str, options: _Options, of_transcripts: bool) -> AnnData:
    adata.var_names, restored, unclear = restore_dates(adata.var_names)
    transcripts = transcript_genes(adata.var, options.transcript_map, expected=of_transcripts)
    genes = adata.var_names if transcripts is None else transcripts
    summed = list(genes[genes.duplicated()].unique()) if transcripts is None else []
    if summed:
        logger.info("%s repeated rows: %s.", "Averaged" if quantity == LOG_RATIO else "Summed", preview(summed))
    if summed or transcripts is not None:
        described = adata.var if transcripts is None else adata.var.filter(regex="^(effective_length|gene_name)$")
        values, var = sum_rows(adata.X, described, genes, quantity)
        if lost := [name for name in (*adata.layers, *adata.varm) if name]:
            warn(f"{preview(lost)} describe the rows before summing, and are left out.")
        adata = AnnData(values, obs=adata.obs, var=var, obsm=adata.obsm, obsp=adata.obsp, uns=adata.uns)
    adata.uns["read_bulk"] = {"summed_genes": summed, "restored_genes": [*restored.values()], "unclear_dates": unclear}
    return adata
