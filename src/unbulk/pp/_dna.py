"""Read somatic variants and copy-number segments."""

from __future__ import annotations

from typing import TYPE_CHECKING

from unbulk._core.log import logger
from unbulk._io.segments import tidy_segments
from unbulk._io.variants import tidy_variants
from unbulk._purity.aspcf import segment_probes

if TYPE_CHECKING:
    import pandas as pd

    from unbulk._io.dna_columns import Source


def read_snvs(path: Source, *, sample: str | None = None) -> pd.DataFrame:
    """Read somatic variants with their read counts, from MAF or VCF.

    Every placed variant is kept. :func:`unbulk.tl.purity` uses those on autosomes that have `is_snv` and `passed`.

    Parameters
    ----------
    path
        A file, a list of files, a folder or a DataFrame. Any table with a chromosome, a position, and read counts or
        allele frequencies will do. A VCF may come from any caller that :doc:`/methods/purity` lists.
    sample
        The tumour's column in a VCF that does not mark it, or the name for a table without a sample column.
        By default such a file, or a VCF column called TUMOR, is named after the file, or after its folder where all
        files share a name.

    Returns
    -------
    A row for each variant, with `sample`, `chromosome` (1 to 22, X, Y, MT), `position` (from 1), `gene`, `ref`, `alt`,
    `alt_count`, `depth`, `vaf`, `is_snv` and `passed` (its filters, and not germline). What a file lacks is NaN.

    Examples
    --------
    >>> import pandas as pd
    >>> import unbulk as ub
    >>> maf = {"Tumor_Sample_Barcode": "T1", "Chromosome": "chr17", "Start_Position": [7577120]}
    >>> snvs = ub.pp.read_snvs(pd.DataFrame(maf | {"t_ref_count": 60, "t_alt_count": 20}))
    >>> snvs[["sample", "chromosome", "depth", "vaf"]]
      sample chromosome  depth   vaf
    0     T1         17   80.0  0.25
    """
    table = tidy_variants(path, sample=sample)
    logger.info("Read %d variants of %d samples.", len(table), table["sample"].nunique())
    return table


def read_segments(path: Source, *, sample: str | None = None) -> pd.DataFrame:
    """Read copy-number segments from SEG or a caller's own table, or segment per-SNP values.

    A table with a row for each SNP (`chrom`, `position`, `logr`, `baf` and, unless all are heterozygous,
    `germline_baf`) goes through ASCAT's segmentation. Its log ratios should already be corrected for GC content.

    Parameters
    ----------
    path
        A file, a list of files, a folder or a DataFrame.
    sample
        The name for a table without a sample column. By default it is the file's.

    Returns
    -------
    A row for each segment, with `sample`, `chromosome` (1 to 22, X, Y, MT), `start` and `end` (from 1, both included),
    `log2_ratio`, `baf` (at most 0.5), `n_probes`, `n_het`, `covered_bases`, `copy_number` and `minor_copy_number`.
    What a file lacks is NaN.

    Examples
    --------
    >>> import pandas as pd
    >>> import unbulk as ub
    >>> seg = {"ID": "T1", "chrom": [8, 23], "loc.start": 1, "loc.end": 90_000_000, "seg.mean": [0.4, -0.3]}
    >>> ub.pp.read_segments(pd.DataFrame(seg))[["sample", "chromosome", "log2_ratio"]]
      sample chromosome  log2_ratio
    0     T1          8         0.4
    1     T1          X        -0.3
    """
    table = tidy_segments(path, segment_probes, sample=sample)
    logger.info("Read %d segments of %d samples.", len(table), table["sample"].nunique())
    return table
