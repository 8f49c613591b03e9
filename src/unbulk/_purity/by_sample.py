"""Hand each sample its own segments and variants."""

from __future__ import annotations

from dataclasses import fields
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.log import logger
from unbulk._io.builds import AUTOSOMES, infer_build
from unbulk._io.samples import join_samples
from unbulk._io.segments import tidy_segments
from unbulk._io.variants import tidy_variants
from unbulk._purity.aspcf import segment_probes
from unbulk._purity.genome import Segments, Variants

if TYPE_CHECKING:
    from unbulk._io.dna_columns import Source


def read_genomes(names: pd.Index, segments: Source | None, snvs: Source | None) -> list[tuple[Segments, Variants]]:
    """Return each named sample's autosomal segments, and its single-base variants that passed their filters."""
    segment_table = None if segments is None else tidy_segments(segments, segment_probes)
    variant_table = None if snvs is None else tidy_variants(snvs)
    if variant_table is not None:
        usable = variant_table["passed"] & variant_table["is_snv"] & (variant_table["vaf"] > 0)
        if len(usable) and not variant_table["is_snv"].any():
            raise ValueError("`snvs` holds only indels, whose allele frequencies are biased. Pass the file of SNVs.")
        logger.info("Using the %d of %d variants that are SNVs with reads and passed.", usable.sum(), len(usable))
        variant_table = variant_table[usable].drop_duplicates(["sample", "chromosome", "position", "alt", "vaf"])
    if segment_table is not None and variant_table is not None:
        segment_build = infer_build(segment_table["chromosome"], segment_table["end"])
        variant_build = infer_build(variant_table["chromosome"], variant_table["position"])
        if segment_build and variant_build and segment_build != variant_build:
            raise ValueError(f"The segments are on {segment_build} and the variants on {variant_build}. Lift one over.")
    by_sample = (
        split_by_sample(segment_table, names, Segments, "the segments", AUTOSOMES),
        split_by_sample(variant_table, names, Variants, "the variants", AUTOSOMES),
    )
    return list(zip(*by_sample, strict=True))


def split_by_sample[T: (Segments, Variants)](
    table: pd.DataFrame | None, names: pd.Index, kind: type[T], what: str, chromosomes: pd.Index
) -> list[T]:
    """Return each named sample's rows in genome order, with chromosomes numbered as in `chromosomes`."""
    columns: list[str] = [field.name for field in fields(kind)]
    nothing = kind(*np.empty((len(columns), 0)))
    if table is None or table.empty:
        return [nothing] * len(names)
    codes, samples = pd.factorize(table["sample"])
    matches = join_samples(names, samples, what=what)
    table = table.assign(code=codes, chromosome=chromosomes.get_indexer(table["chromosome"]))
    table = table[table["chromosome"] >= 0].sort_values(["code", *columns[:2]], kind="stable")
    rows = kind(*(table[column].to_numpy(float, copy=True) for column in columns))
    bounds = np.searchsorted(table["code"], np.arange(len(samples) + 1))
    return [rows[bounds[match] : bounds[match + 1]] if match >= 0 else nothing for match in matches]
