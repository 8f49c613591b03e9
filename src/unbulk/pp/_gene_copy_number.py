"""Turn copy-number segments into a call for each gene."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, preview, require_choice
from unbulk._core.log import logger
from unbulk._core.text import as_text
from unbulk._io.builds import AUTOSOMES, BUILDS, infer_build
from unbulk._io.dna_columns import Columns, plain_chromosomes
from unbulk._io.genes import gene_info, gene_species, gene_symbols, locate_genes
from unbulk._io.segments import tidy_segments
from unbulk._io.species import HUMAN
from unbulk._purity.aspcf import segment_probes
from unbulk._purity.by_sample import split_by_sample
from unbulk._purity.genome import Segments

if TYPE_CHECKING:
    from collections.abc import Sequence

    from unbulk._core.inputs import Data
    from unbulk._io.dna_columns import Source

_SHIPPED = {"hg19": "position_hg19", "hg38": "position"}
_SAME_PLACE = 100_000  # bases between a typical gene's start and its middle, with room to spare


@shared_parameters
def gene_copy_number(
    segments: Source,
    data: Data,
    *,
    positions: pd.DataFrame | None = None,
    build: Literal["hg19", "hg38"] | None = None,
    thresholds: Sequence[float] = (-1.0, -0.1, 0.1, 0.9),
    mod: str | None = None,
) -> pd.DataFrame:
    """Call each gene lost, neutral or gained in each sample, from the segment that holds the gene's middle.

    Calls are relative to the sample's median level, so a doubled genome is neutral. Copy numbers are rounded, and
    no copy left is always -2. Where there are no log ratios, 2 is over twice the median.

    Parameters
    ----------
    segments
        What :func:`unbulk.pp.read_segments` takes or returns.
    data
        The samples and genes to call.
    positions
        A table of genes (the index, or a column `gene`) with `chromosome`, and `position` or `start` and `end`. By
        default such columns of `var`, unless they are on another build than the segments; else the shipped table.
    build
        The segments' genome build, where their ends do not reveal it.
    thresholds
        The log2 ratios that separate the five calls.
    {mod}

    Returns
    -------
    Samples x genes: -2 (deep loss), -1, 0 (neutral), 1 or 2 (amplified), and NaN where no segment holds the gene.
    :func:`unbulk.tl.tumeric` takes it as `cna`.

    Examples
    --------
    >>> import anndata as ad
    >>> import pandas as pd
    >>> import unbulk as ub
    >>> bulk = ad.AnnData(obs=pd.DataFrame(index=["T1"]), var=pd.DataFrame(index=["TP53", "ERBB2"]))
    >>> seg = {"ID": "T1", "chrom": 17, "start": [1, 37e6], "end": [36e6, 39e6], "seg.mean": [0.0, 1.6]}
    >>> ub.pp.gene_copy_number(pd.DataFrame(seg), bulk, build="hg19")
        TP53  ERBB2
    T1   0.0    2.0
    """
    if len(thresholds) != 4 or (np.diff(thresholds) <= 0).any():
        raise ValueError(f"`thresholds` must be four increasing log2 ratios, not {thresholds!r}.")
    adata, table = modality(data, mod), tidy_segments(segments, segment_probes)
    genes = _place_genes(adata.var, positions, _segments_build(table, build))
    chromosomes = AUTOSOMES.union(table["chromosome"].unique(), sort=False)
    codes, middles = chromosomes.get_indexer(genes["chromosome"]), genes["position"].to_numpy(float)
    placed = np.flatnonzero((codes >= 0) & ~np.isnan(middles))
    if not len(placed):
        raise ValueError(
            f"No position is known for genes named like {preview(adata.var_names[:3])}. Pass `positions=`."
        )
    placed = placed[np.lexsort((middles[placed], codes[placed]))]  # searching in order is several times quicker
    codes, middles = codes[placed], middles[placed]
    calls = np.full(adata.shape, np.nan, np.float32)
    for row, own in enumerate(split_by_sample(table, adata.obs_names, Segments, "the segments", chromosomes)):
        calls[row, placed] = np.append(_call(own, thresholds), np.nan)[own.locate(codes, middles)]
    logger.info("Placed %d of %d genes.", len(placed), adata.n_vars)
    return pd.DataFrame(calls, adata.obs_names, adata.var_names, copy=False)


def _call(segments: Segments, thresholds: Sequence[float]) -> np.ndarray:
    copies = np.rint(segments.copy_number.clip(0))
    if np.isfinite(segments.log2_ratio).any():
        calls = np.where(np.isnan(segments.log2_ratio), np.nan, np.digitize(segments.centred_ratio, thresholds) - 2)
    elif np.isfinite(copies).any():
        calls = np.sign(copies - segments.median(copies)) + (copies > 2 * segments.median(copies))
    else:
        return copies
    return np.where(copies == 0, -2, calls)


def _segments_build(table: pd.DataFrame, stated: str | None) -> str | None:
    inferred = infer_build(table["chromosome"], table["end"])
    if stated is not None:
        require_choice(stated, BUILDS, "build")
        if inferred not in (None, stated):
            raise ValueError(f"The segments run past the ends of {stated}'s chromosomes, but fit {inferred}'s.")
    return stated or inferred


def _place_genes(var: pd.DataFrame, positions: pd.DataFrame | None, build: str | None) -> pd.DataFrame:
    """Return each gene's chromosome and position on the segments' build."""
    shipped = gene_info(var).reset_index(drop=True)
    own = _own_positions(var, positions)
    if gene_species(var) != HUMAN:
        if own is None:
            raise ValueError("Only human genes' positions are shipped. Pass `positions=`, on the segments' build.")
        return own
    if own is not None:
        own_build = _genes_build(own, shipped)
        if own_build and not build:
            raise ValueError(
                f"The genes are on {own_build}, but the segments do not reveal their build. Pass `build=`."
            )
        if own_build in (None, build):
            return own
        if positions is not None:
            raise ValueError(f"`positions` is on {own_build} and the segments on {build}. Leave `positions` out.")
        logger.info("The positions in var are on %s and the segments on %s: using the shipped ones.", own_build, build)
    if build is None:
        raise ValueError("The segments do not reveal their genome build. Pass `build='hg19'` or `build='hg38'`.")
    return shipped.assign(position=shipped[_SHIPPED[build]])


def _own_positions(var: pd.DataFrame, positions: pd.DataFrame | None) -> pd.DataFrame | None:
    # featureCounts lists every exon's place; the first will do.
    table = as_text(var if positions is None else positions).replace(";.*", "", regex=True)
    columns = Columns(table, "The table of gene positions")
    if positions is None and not (columns.has("chromosome") and columns.has("position", "start")):
        return None
    columns.require({"the chromosome": "chromosome", "the position or start": "position start"})
    start = columns.numbers("position", "start")
    middle = (start + columns.numbers("end").fillna(start)) / 2
    placed = pd.DataFrame({"chromosome": plain_chromosomes(columns.text("chromosome")), "position": middle})
    rows = np.arange(len(var))
    if positions is not None:
        rows = locate_genes(positions, var.index)
        rows = np.where(rows < 0, locate_genes(positions, gene_symbols(var)), rows)
    return placed.reindex(rows).reset_index(drop=True)


def _genes_build(own: pd.DataFrame, shipped: pd.DataFrame) -> str | None:
    """Name the build on which the shipped table puts these genes nearest to the given places."""
    offsets = shipped[list(_SHIPPED.values())].sub(own["position"], axis=0).abs().dropna().median()
    if offsets.min() < _SAME_PLACE:
        return list(_SHIPPED)[offsets.argmin()]
    return infer_build(own["chromosome"], own["position"])
