"""Read somatic variants from MAF and other tables, and from VCF."""

from pathlib import Path

import pandas as pd

from unbulk._core.inputs import preview
from unbulk._io.builds import AUTOSOMES
from unbulk._io.columns import holds
from unbulk._io.dna_columns import Columns, Source, read_files
from unbulk._io.tables import read_table
from unbulk._io.text import file_type
from unbulk._io.vcf import read_vcf

_USED = ("sample", "tumour", "patient", "id", "chromosome", "position", "start", "symbol", "ref", "alt", "variant_type")
_COUNTS = ("alt_count", "ref_count", "depth", "vaf", "normal_alt", "normal_ref", "normal_depth", "normal_vaf")
_MARKS = ("population", "passed", "filter", "status")
# `wga` marks every variant of an amplified library, and MuSE's first four tiers are grades of a pass.
_PASSING = r"((pass(ed)?|keep|wga|native_wga_mix|tier[1-4])?\.?([;,] ?|$))+"
_NOT_SOMATIC = r"germline|loh|wildtype|reference|post.transcr|^(none|[01345]|afdiff|samplespecific|deletion)$"
_COMMON_ALLELE = 0.001  # its frequency in the population
_IN_NORMAL, _LEAST_READS = 0.2, 3  # the share of a normal's reads that no stray cancer cells explain
# A third of a person's SNPs are homozygous, and the rest lie near a half. Few somatic variants reach every read.
_HOMOZYGOUS, _HETEROZYGOUS = 0.1, 0.35
_LEAST_SNPS, _LEAST_POOLED = 50, 5  # a sample with fewer is judged by the whole file


def tidy_variants(source: Source, *, sample: str | None = None) -> pd.DataFrame:
    """Return the table that `pp.read_snvs` describes."""
    if isinstance(source, pd.DataFrame):
        return _tidy(Columns(source, "The table of variants"), sample)
    return read_files(source, lambda path, name: _read_file(path, name, sample))


def _read_file(path: Path, name: str, tumour: str | None) -> pd.DataFrame:
    if file_type(path) == ".vcf":
        return _tidy(Columns(read_vcf(path, name, tumour), str(path)), name)
    table = read_table(path, columns=lambda column: holds(column, *_USED, *_COUNTS, *_MARKS))  # of a hundred or more
    return _tidy(Columns(table, str(path)), tumour or name)


def _tidy(columns: Columns, sample: str | None) -> pd.DataFrame:
    columns.require({"the chromosome": "chromosome", "the position (such as `Start_Position`)": "position start"})
    is_unmeasured = columns.text("position", "start").isna() & columns.text("alt_count", "vaf").isna()
    columns.table = columns.table[~is_unmeasured]  # such as the fusions in cBioPortal's MAFs
    table = columns.located(sample, position="position start")
    table["gene"], table["ref"], table["alt"] = map(columns.text, ("symbol", "ref", "alt"))
    # In the alleles' place, `ref` and `alt` may hold their counts.
    counted = {role: [role] * bool(table[role].dropna().str.isdigit().any()) for role in ("ref", "alt")}
    alt_count, vaf = columns.numbers("alt_count", *counted["alt"]), columns.numbers("vaf")
    vaf = vaf / 100 if vaf.max() > 1 else vaf
    ref_count = columns.numbers("ref_count", *counted["ref"])
    # cBioPortal writes -1 for a count that it does not have.
    depth = (alt_count + ref_count.where(ref_count >= 0)).fillna(columns.numbers("depth"))
    alt_count = alt_count.fillna((vaf * depth).round())
    known = (alt_count >= 0) & (depth > 0)
    if (alt_count[known] > depth[known]).any() or (vaf > 1).any():
        raise ValueError(f"{columns.origin} has variants with more mutant reads than reads. Check its count columns.")
    table["alt_count"], table["depth"] = alt_count.where(known), depth.where(known)
    table["vaf"] = (alt_count / depth).where(known, vaf.where(vaf >= 0))
    table = table.assign(**{role: columns.text() for role in counted if counted[role]})
    table["is_snv"] = ~columns.text("variant_type").fillna("").str.fullmatch(r"(?i)ins.*|\w*del.*|[dtom]n[pv]|false|0")
    for allele in ("ref", "alt"):
        table["is_snv"] &= table[allele].fillna("A").str.upper().isin(list("ACGT"))
    if len(table) and table["vaf"].isna().all():
        wanted = "read counts (`t_alt_count` with `t_ref_count` or `t_depth`) or allele frequencies (`vaf`)"
        raise ValueError(f"{columns.origin} has no {wanted}. Its columns are {preview(columns.header, 25)}.")
    table["passed"] = _passed(columns, table)
    # Annotators write a variant once for each transcript or gene that it touches.
    return table.drop_duplicates(table.columns.drop("gene"), ignore_index=True)


def _passed(columns: Columns, table: pd.DataFrame) -> pd.Series:
    """Mark the variants that passed their filters, and that nothing shows to be germline."""
    if columns.has("passed"):
        return columns.text("passed").fillna("").str.fullmatch(r"(?i)true|1|y(es)?|pass")
    status, in_normal = columns.text("status").fillna("").str.lower(), columns.numbers("normal_alt")
    share = in_normal / (in_normal + columns.numbers("normal_ref")).fillna(columns.numbers("normal_depth"))
    share = share.fillna(columns.numbers("normal_vaf") / (100 if columns.numbers("vaf").max() > 1 else 1))
    is_somatic, is_unpaired = status.str.contains("somatic|^2$"), in_normal.isna() & share.isna()
    is_in_normal = ~(in_normal < _LEAST_READS) & (share >= _IN_NORMAL)
    is_germline = (is_in_normal & ~is_somatic) | (is_unpaired & (columns.numbers("population") > _COMMON_ALLELE))
    passed = columns.text("filter").fillna("").str.normalize("NFKC").str.lower().str.fullmatch(_PASSING)
    passed &= ~is_germline & (status.str.count(_NOT_SOMATIC) == 0)
    unproven = table[passed & is_unpaired & ~is_somatic & table["chromosome"].isin(AUTOSOMES)]
    kinds = pd.DataFrame({"n": 1, "both": unproven["vaf"] > 0.95, "one": unproven["vaf"].between(0.4, 0.6)})
    own = kinds.groupby(unproven["sample"]).sum()
    n, both, one = (own[kind].where(own["n"] >= _LEAST_SNPS, own[kind].sum()) for kind in kinds)
    if len(inherited := n.index[(n >= _LEAST_POOLED) & (both >= _HOMOZYGOUS * n) & (one >= _HETEROZYGOUS * n)]):
        remedy = "Use somatic calls, or if these are, say so: `Mutation_Status` Somatic, or INFO SOMATIC."
        seen = f"the variants of {preview(inherited, 3)} lie at frequencies of a half and of 1, as germline SNPs do"
        raise ValueError(f"In {columns.origin}, {seen}. {remedy}")
    return passed
