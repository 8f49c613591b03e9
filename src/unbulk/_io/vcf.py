"""Read a VCF as a table with a MAF's meaning. Each caller has its own fields for read counts and for germline calls."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from unbulk._core.inputs import require_known
from unbulk._io.columns import ambiguous, holds
from unbulk._io.samples import is_tcga_normal
from unbulk._io.text import pieces

_COLUMNS = ["sample", "chrom", "pos", "ref", "alt", "alt_count", "depth", "n_alt_count", "n_ref_count"]
_NORMAL, _TUMOUR = r"(?i)(.*[._-])?(normal|blood|germline)([._-].*)?", r"(?i:(dna_)?tumou?r|primary)|SAMPLE"
_PARTNER = r"(.*[\d._-])?N|none|.*-match"  # beside a tumour: by habit, in MuTect 1 and in VarDict
_LEAST_CALLS = 5  # to tell the normal by
_GERMLINE_CALLERS = r"(source=|<ID=)(HaplotypeCaller|UnifiedGenotyper)|germline small-variant"


def read_vcf(path: Path, name: str, tumour: str | None) -> pd.DataFrame:
    """Return a row for each allele that a tumour has reads of. A column called TUMOR is given the `name`."""
    lines = [line.strip() for text, _ in pieces(path) for line in text.split("\n") if line.strip()]
    header = "\n".join(line for line in lines if line.startswith("##"))
    titles, *records = [line.split("\t") for line in lines if not line.startswith("##")] or [[""]]
    if broken := [cells for cells in [titles, *records] if not 8 <= len(cells) == len(titles) or titles[0] != "#CHROM"]:
        raise ValueError(f"{path} is truncated or is not VCF, at the line that starts {' '.join(broken[0][:5])!r}.")
    names = pd.Series([*map(str.strip, titles[9:])] or ["TUMOR"], dtype=object)  # LoFreq writes none
    is_normal = _are_normal(names, header.split("\n"), records)
    is_tumour = names.str.fullmatch(_TUMOUR) | ("##tumor_sample=" + names).isin(header.split("\n"))
    if tumour is not None:
        require_known(tumour, list(names), "VCF sample")
        is_tumour = names == tumour
    if not is_tumour.any() and (is_tumour := ~is_normal).sum() != 1:
        raise ambiguous(path, "the column which is the tumour", names, "Pass `sample=`.")
    normal = next(iter(names.index[is_normal & ~is_tumour]), None)
    labels = names.mask(names.str.fullmatch(_TUMOUR), name)[is_tumour].to_dict()
    rows = [row for cells in records for row in _rows(cells, labels, normal)]
    table = pd.DataFrame(rows, columns=[*_COLUMNS, "filter", "status", "pop_af"])
    is_raw = "##source=Mutect2" in header and normal is None and len(table) and (table["filter"] == ".").all()
    if is_raw or "##filtering_status=Warning: unfiltered" in header:
        raise ValueError(f"{path} holds unfiltered calls, with germline SNPs and artefacts. Run FilterMutectCalls.")
    if normal is None and (caller := re.search(_GERMLINE_CALLERS, header)) and "Mutect" not in header:
        raise ValueError(f"{path} holds germline calls ({caller[2] or caller[0]}). Purity needs somatic ones.")
    if len(table) and table["alt_count"].isna().all():
        raise ValueError(f"{path} has no SNV with read counts in fields that we know, such as AD. Pass a table.")
    return table


def _are_normal(names: pd.Series, header: list[str], records: list[list[str]]) -> pd.Series:
    """Mark the normal. Of two columns, it is the one without a mutant genotype, whatever they are called."""
    is_named = is_tcga_normal(names) | names.str.fullmatch(_NORMAL) | ("##normal_sample=" + names).isin(header)
    if len(names) != 2:
        return is_named
    called = [cells for cells in records if cells[8].startswith("GT")]
    is_mutant = pd.Series([any(re.match(r"[^:]*[1-9]", cells[i]) for cells in called) for i in (9, 10)])
    by_name = is_named if is_named.any() else names.str.fullmatch(_PARTNER)
    return ~is_mutant if is_mutant.sum() == 1 and len(called) >= _LEAST_CALLS else by_name


def _rows(cells: list[str], labels: dict[int, str], normal: int | None) -> list[tuple[object, ...]]:
    chromosome, position, _, ref, alts, _, filters, notes, *genotypes = cells
    alleles, info = f"{ref},{alts}".upper().split(","), dict(note.partition("=")[::2] for note in notes.split(";"))
    fields = [dict(zip(genotypes[0].split(":"), own.split(":"), strict=False)) for own in genotypes[1:]]
    fields = fields or [{} if "AN" in info else info]  # beside AN, AF is the allele's share in a cohort
    in_normal = [np.nan] * len(alleles) if normal is None else _allele_counts(fields[normal], alleles)
    population = [10**-value for value in _numbers(info.get("POPAF", ""))]
    population = population or next((_numbers(info[key]) for key in info if holds(key, "population")), [])
    population += [np.nan] * len(alleles)
    inherited = set() if normal is None else set(re.findall(r"\d+", fields[normal].get("GT", "")))
    rows: list[tuple[object, ...]] = []
    for column, label in labels.items():
        own, counts = fields[column], _allele_counts(fields[column], alleles)
        # VarScan's and VarDict's marks, SomaticSniper's and MuSE's, Strelka's, then flags, then the genotypes.
        marks = [info.get("SS"), info.get("STATUS"), own.get("SS"), "germline" * ("het" in info.get("NT", ""))]
        marks += [flag for flag in ("SOMATIC", "GERMLINE") if flag in info]
        marks += ["reference" * (own.get("GT") in ("0/0", "0|0")), "germline" * bool(inherited - {"0"})]
        verdicts = f"{filters};{own['FT']}" if "FT" in own else filters, next((m for m in marks if m and m != "."), "")
        depth = sum(count for count in counts if count > 0) if counts[0] >= 0 else np.nan
        for i, alt in enumerate(alleles[1:], start=1):
            if counts[i] != 0 and alt not in (".", "*", "<*>", "<NON_REF>"):
                reads = counts[i], depth, in_normal[i], in_normal[0]
                rows.append((label, chromosome, position, ref, alt, *reads, *verdicts, population[i - 1]))
    return rows


def _allele_counts(fields: dict[str, str], alleles: list[str]) -> list[float]:
    """Return the reads of the reference and of each other allele; NaN where the record does not give them."""

    def values(*names: str) -> list[float]:
        return [value for name in names for value in _numbers(fields.get(name, ""))]

    counts = values("AD")  # Mutect, MuSE, VarDict, SAGE, DRAGEN
    if len(values("RD")) == 1 and len(counts) < len(alleles):  # VarScan
        counts = values("RD", "AD")
    elif len(counts) >= len(alleles) and counts[0] >= 0:
        return counts[: len(alleles)]
    elif all(f"{allele}U" in fields for allele in alleles) or "TIR" in fields:  # Strelka's first tier
        counts = [values(name)[0] for name in (["TAR", "TIR"] if "TIR" in fields else [f"{a}U" for a in alleles])]
    elif all(f"F{allele}Z" in fields for allele in alleles):  # CaVEMan, by strand
        counts = [sum(values(f"F{allele}Z", f"R{allele}Z")) for allele in alleles]
    elif len(bases := values("BCOUNT")) == 4 and set(alleles) <= set("ACGT"):  # SomaticSniper
        counts = [bases["ACGT".index(allele)] for allele in alleles]
    elif len(counts := values("RO", "AO")) != len(alleles):  # unless FreeBayes or Ion Torrent
        strands, shares, depth = values("DP4"), values("AF", "FA", "VAF"), values("DP", "NR")
        found = values("NV") or [round(share * total, 0) for share in shares[:1] for total in depth[:1]]  # Platypus
        counts = [depth[0] - found[0], found[0]] if found and depth else []
        counts = [sum(strands[:2]), sum(strands[2:])] if len(strands) == 4 else counts  # LoFreq
    return (counts + [np.nan] * len(alleles))[: len(alleles)]


def _numbers(text: str) -> list[float]:
    return [float(value) if value[-1].isdigit() else np.nan for value in text.split(",") if value]
