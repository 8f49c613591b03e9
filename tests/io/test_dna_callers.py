"""Each caller's VCF and segments, laid out as its specification says, with made-up values."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import unbulk as ub
from unbulk._tumeric.adapter.calls import read_calls

# FORMAT, then the normal's and the tumour's fields, for A>T with 30 mutant reads of 100.
COUNTS = {
    "mutect2": "GT:AD:AF:DP 0/0:50,0:0.02:50 0/1:70,30:0.31:104",
    "varscan": "GT:DP:RD:AD:FREQ 0/0:50:50:0:0% 0/1:104:70:30:30%",
    "vardict": "GT:DP:VD:ALD:RD:AD 0/0:50:0:0,0:25,25:50,0 0/1:100:30:14,16:40,30:70,30",
    "strelka": "DP:AU:CU:GU:TU 50:50,52:0,0:0,0:0,0 100:70,75:0,0:0,0:30,36",
    "caveman": "GT:FAZ:FCZ:FGZ:FTZ:RAZ:RCZ:RGZ:RTZ 0|0:20:0:0:0:30:0:0:0 0|1:40:0:0:10:30:0:0:20",
    "sniper": "GT:DP:DP4:BCOUNT:SS 0/0:50:25,25,0,0:50,0,0,0:0 0/1:102:40,30,11,21:70,2,0,30:2",
    "freebayes": "GT:DP:RO:AO 0/0:50:50:0 0/1:100:70:30",
    "platypus": "GT:NR:NV 0/0:50:0 0/1:100:30",
    "frequency": "GT:DP:AF 0/0:50:0 0/1:100:0.3",
}
SEGMENTS = {
    "gatk": (
        "@HD VN:1.6\n" + "@SQ SN:1 LN:9\n" * 99 + "@RG ID:GATKCopyNumber SM:T1\n"
        "CONTIG START END NUM_POINTS_ALLELE_FRACTION LOG2_COPY_RATIO_POSTERIOR_10 LOG2_COPY_RATIO_POSTERIOR_50 "
        "MINOR_ALLELE_FRACTION_POSTERIOR_50\n1 1 900 9 0.1 0.2 0.4",
        [0.2, 0.4, np.nan, np.nan],
    ),
    "maftools": ("Sample Chromosome Start.bp End.bp Num.Markers Seg.CN\nT1 1 1 900 9 0.2", [0.2, *[np.nan] * 3]),
    "purple": (
        "chromosome start end copyNumber bafCount observedBAF baf minorAlleleCopyNumber\nchr1 1 900 2.9 9 0.6 0.67 0.9",
        [np.nan, 0.4, 2.9, 0.9],
    ),
    "sequenza": ("chromosome start.pos end.pos Bf N.BAF depth.ratio CNt A B\n1 1 900 0.4 9 2 3 2 1", [1, 0.4, 3, 1]),
    "battenberg": ("X chr startpos endpos BAF LogR nMaj1_A nMin1_A\n1 1 1 900 0.6 0.2 2 1", [0.2, 0.4, 3, 1]),
    "titan": (
        "Sample Chromosome Start_Position.bp. End_Position.bp. Median_Ratio Median_logR Copy_Number MinorCN\n"
        "T1 1 1 900 0.6 0.2 3 1",
        [0.2, 0.4, 3, 1],
    ),
    "ichorcna": (
        "ID chrom start end seg.median.logR copy.number Corrected_Copy_Number\nT1 1 1 900 0.2 5 7",
        [0.2, np.nan, 7, np.nan],
    ),
    "purecn": ("Sampleid chr start end C M seg.mean maf.observed\nT1 1 1 900 3 1 0.2 0.4", [0.2, 0.4, 3, 1]),
    "absolute": (
        "Sample Chromosome Start End Modal_HSCN_1 Modal_HSCN_2 Modal_Total_CN\nT1 1 1 900 1 2 3",
        [np.nan, np.nan, 3, 1],
    ),
    "xena": ("sample chr start end value\nT1 1 1 900 0.2", [0.2, *[np.nan] * 3]),
    "bed": ("#chrom start end log2\nchr1 1 900 0.2", [0.2, *[np.nan] * 3]),
    "with R's row names": ('"line" "chrom" "start" "end" "mean"\n"1" "T1" 1 1 900 0.2', [0.2, *[np.nan] * 3]),
    "facets without SNPs": ("chrom nhet cnlr.median mafR start end\n1 0 0.2 0 1 900", [0.2, *[np.nan] * 3]),
}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text.replace(" ", "\t") + "\n")
    return path


def vcf(path, *records, samples=" FORMAT NORMAL TUMOR", header=""):
    """Write records that begin at the alleles."""
    lines = [f"1 {100 + i} . {record}" for i, record in enumerate(records)]
    head = f"##fileformat=VCFv4.2\n##contig=<ID=1>\n{header}#CHROM POS ID REF ALT QUAL FILTER INFO{samples}"
    return write(path, "\n".join([head, *lines]))


@pytest.mark.parametrize("caller", [*COUNTS, "lofreq"])
def test_each_callers_read_counts(caller, tmp_path):
    if caller == "lofreq":
        path = vcf(tmp_path / "T1.vcf", "A T . PASS DP=104;AF=0.29;DP4=40,30,10,20", samples="")
    else:
        path = vcf(tmp_path / "T1.filtered.vcf", f"A T . PASS . {COUNTS[caller]}")
    row = ub.pp.read_snvs(path).iloc[0]
    assert row[["sample", "alt_count", "depth", "is_snv", "passed"]].tolist() == ["T1", 30, 100, True, True]


def test_each_callers_germline_marks(tmp_path):
    records = {
        "PASS SS=2 AD 50,0 70,30": True,
        "PASS SS=1 AD 50,0 70,30": False,
        "PASS SS=3 AD 50,0 70,30": False,
        "PASS STATUS=LikelySomatic AD 50,0 70,30": True,
        "PASS STATUS=Germline AD 50,0 70,30": False,
        "PASS STATUS=StrongLOH AD 50,0 70,30": False,
        "PASS . AD:SS 50,0:0 70,30:1": False,
        "Tier2 SOMATIC AD 50,0 70,30": True,
        "Tier5 SOMATIC AD 50,0 70,30": False,
        "PASS . AD 26,24 70,30": False,
        "PASS . GT:AD 0/0:50,0 0/0:99,1": False,
        "PASS . AD:FT 50,0:PASS 70,30:LowGQ": False,
        "PASS . GT:AD 0|1:6,2 0|1:50,50": False,
        "PASS . GT:AD 0|0:50,0 0|0:98,2": False,
        "PASS SOMATIC;NT=het AD 25,25 70,30": False,
        "PASS SOMATIC GT:AD 0/1:45,5 0/1:70,30": True,
    }
    snvs = ub.pp.read_snvs(vcf(tmp_path / "T1.vcf", *(f"A T . {record}" for record in records)))
    assert dict(zip(records, snvs["passed"], strict=True)) == records


def test_calls_without_a_normal(tmp_path):
    def read(*records, header=""):
        return ub.pp.read_snvs(vcf(tmp_path / "T1.vcf", *records, samples=" FORMAT T1", header=header))

    assert read(*(f"A T . PASS POPAF={rarity} AD 5,5" for rarity in (0.5, 7.3)))["passed"].tolist() == [False, True]
    assert not read(*(f"A T . PASS {mark} AD 5,5" for mark in ("gnomADe_AF=0.3", "GERMLINE")))["passed"].any()
    with pytest.raises(ValueError, match="germline calls"):
        read("A T . PASS . AD 5,5", header="##source=HaplotypeCaller\n")
    with pytest.raises(ValueError, match=r"germline.*FilterMutectCalls"):
        read("A T . . . AD 5,5", header="##source=Mutect2\n")
    inherited = ["A T . PASS {} AD 48,52", "A T . PASS {} AD 51,49", "A T . PASS {} AD 0,100"] * 20
    with pytest.raises(ValueError, match="as germline SNPs do"):
        read(*(record.format(".") for record in inherited))
    assert read(*(record.format("SOMATIC") for record in inherited))["passed"].all()


def test_blank_lines_and_broken_files(tmp_path):
    path = vcf(tmp_path / "P1_CR.vcf", f"A T . PASS . {COUNTS['mutect2']}\n")
    assert ub.pp.read_snvs(path)["sample"].tolist() == ["P1_CR"]
    path.write_text(path.read_text().replace("TUMOR\n", "TUMOR \n").replace("104\n", "104 \n"))
    assert ub.pp.read_snvs(path)[["sample", "vaf"]].to_numpy().tolist() == [["P1_CR", 0.3]]
    path.write_text(path.read_text().replace("#CHROM", "CHROM"))
    with pytest.raises(ValueError, match="is not VCF"):
        ub.pp.read_snvs(path)


@pytest.mark.parametrize("normal", ["T1_N", "P1N", "none", "T1-match"])
def test_the_tumour_is_told_from_its_partner(normal, tmp_path):
    snvs = ub.pp.read_snvs(vcf(tmp_path / "a.vcf", "a t . PASS . AD 70,30 50,0", samples=f" FORMAT T1 {normal}"))
    assert snvs[["sample", "vaf", "passed"]].to_numpy().tolist() == [["T1", 0.3, True]]


def test_unknown_counts_are_refused(tmp_path):
    with pytest.raises(ValueError, match="fields that we know"):
        ub.pp.read_snvs(vcf(tmp_path / "T1.vcf", "A T . PASS DP=90;AF=0.5;AN=2", samples=""))
    with pytest.raises(ValueError, match="fields that we know"):
        ub.pp.read_snvs(vcf(tmp_path / "T1.vcf", "A T . PASS . XX 0 30"))


def test_a_cohort_of_strelka_runs(tmp_path):
    for sample in "AB":
        folder = tmp_path / sample / "results" / "variants"
        vcf(folder / "somatic.snvs.vcf", f"A T . PASS SOMATIC {COUNTS['strelka']}")
        vcf(folder / "somatic.indels.vcf", "AT A . PASS SOMATIC TAR:TIR 50,50:0,0 80,85:20,22")
    expected = [[sample, *row] for sample in "AB" for row in ((0.2, False), (0.3, True))]
    assert ub.pp.read_snvs(tmp_path)[["sample", "vaf", "is_snv"]].to_numpy().tolist() == expected
    with pytest.raises(ValueError, match="indels"):
        ub.tl.purity(ad.AnnData(obs=pd.DataFrame(index=["B"])), snvs=folder / "somatic.indels.vcf")


@pytest.mark.parametrize(
    ("columns", "samples", "passed"),
    [
        ({"ID": ["rs1", "."]}, "TT", [True, True]),
        ({"Patient": ["A", "B"], "judgement": ["KEEP", "REJECT"]}, "AB", [True, False]),
        ({"n_alt_count": [0, 20], "n_ref_count": 25}, "TT", [True, False]),
        ({"gnomAD_AF": [np.nan, 0.3]}, "TT", [True, False]),
        ({"n_alt_count": [0, 20], "n_depth": 45}, "TT", [True, False]),
        ({"Biopsy": ["A", "B"], "normal_vaf": [0, 0.48]}, "AB", [True, False]),
    ],
)
def test_tables_of_variants(columns, samples, passed):
    table = pd.DataFrame({"CHROM": 1, "POS": [5, 6], "VAF": ["0.9%", "0.5%"], **columns})
    snvs = ub.pp.read_snvs(table, sample="T")
    assert (list(snvs["sample"]), list(snvs["passed"])) == (list(samples), passed)
    np.testing.assert_allclose(snvs["vaf"], [0.009, 0.005])


@pytest.mark.parametrize("caller", SEGMENTS)
def test_each_callers_segments(caller, tmp_path):
    text, expected = SEGMENTS[caller]
    name = "other.modelFinal.seg" if caller == "gatk" else "T1.purple.cnv.somatic.tsv"
    (row,) = ub.pp.read_segments(write(tmp_path / name, text)).itertuples()
    assert (row.sample, row.chromosome, row.start, row.end) == ("T1", "1", 1, 900)
    np.testing.assert_allclose([row.log2_ratio, row.baf, row.copy_number, row.minor_copy_number], expected)


@pytest.fixture
def two_samples():
    columns = {"chrom": [1, 2, 3] * 2, "start": 1, "end": 90_000_000, "seg.mean": [0, 0.3, -0.2] * 2}
    return pd.DataFrame({"line": list("AAABBB"), **columns})


@pytest.mark.parametrize("header", ["line", "Name", "'ID", "Array"])
def test_a_seg_files_first_column_is_the_sample(two_samples, header):
    assert "".join(ub.pp.read_segments(two_samples.rename(columns={"line": header}))["sample"]) == "AAABBB"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.iloc[:, ::-1].assign(start=range(1, 7)), "overlap"),
        (lambda table: table.assign(**{"seg.mean": 2 ** table["seg.mean"]}), "linear ratios"),
        (lambda table: table.assign(**{"seg.mean": [0, 0.3, -0.2, 2, 3, 1]}), "copy numbers"),
        (lambda table: table.rename(columns={"seg.mean": "ratio"}), "negative values"),
        (lambda table: table.rename(columns={"seg.mean": "log2"}).assign(gene="A", weight=1), "bins"),
        (lambda table: table.assign(start=0.5, end=90.3), "megabases"),
        (lambda table: pd.concat([table] * 4).assign(chrom=range(1, 25), **{"seg.mean": 0.45}), "well above 0"),
    ],
)
def test_segments_that_would_be_misread(two_samples, change, message):
    with pytest.raises(ValueError, match=message):
        ub.pp.read_segments(change(two_samples), sample="T1")


def test_fractional_copy_numbers_are_rounded():
    copies = {"copyNumber": [2.04, -0.2, 0.4, 1.1, 2.4, 3.9, 5.2], "start": range(0, 70, 10), "end": range(9, 70, 10)}
    segments = pd.DataFrame({"sample": "T", "chromosome": [2, *[1] * 6], **copies})
    segments.loc[0, "end"] = 1000
    var = pd.DataFrame({"chromosome": "1", "position": range(15, 70, 10)}, list("abcdef"))
    calls = ub.pp.gene_copy_number(segments, ad.AnnData(obs=pd.DataFrame(index=["T"]), var=var))
    assert calls.iloc[0].tolist() == [-2, -2, -1, 0, 1, 2]


@pytest.mark.parametrize("form", ["table", "indexed", "file"])
def test_gistics_table_as_it_is(form, tmp_path):
    bulk = ad.AnnData(obs=pd.DataFrame(index=["T1", "T2"]), var=pd.DataFrame(index=["TP53", "ERBB2"]))
    table = pd.DataFrame({"Gene Symbol": ["ERBB2", "TP53"], "Locus ID": [2064, 7157], "Cytoband": ["17q12", "17p13"]})
    table = table.assign(T2=[2, -1], T1=[0, -2])
    table.to_csv(path := tmp_path / "all_thresholded.by_genes.txt", sep="\t", index=False)
    cna = {"table": table, "indexed": table.set_index("Gene Symbol"), "file": str(path)}[form]
    assert read_calls(bulk, cna).tolist() == [[-2, -1], [0, 2]]


def test_a_variant_that_is_listed_for_each_transcript_counts_once():
    rows = {"sample": "T1", "chromosome": "1", "position": [10, 10, 20], "gene": ["A", "A-AS1", "B"]}
    snvs = ub.pp.read_snvs(pd.DataFrame({**rows, "alt_count": 20, "depth": 50}))
    assert snvs["position"].tolist() == [10, 20]


def test_the_normal_is_told_by_its_genotypes(tmp_path):
    records = ["A T . PASS . GT:AD 0:50,0 0/1:70,30"] * 5
    snvs = ub.pp.read_snvs(vcf(tmp_path / "a.vcf", *records, samples=" FORMAT P1_skin P1_blood"))
    assert snvs[["sample", "vaf", "passed"]].drop_duplicates().to_numpy().tolist() == [["P1_blood", 0.3, True]]


def test_a_few_germline_calls_in_each_sample():
    table = pd.DataFrame({"sample": list("AAABBB"), "chrom": 1, "pos": range(6), "vaf": [0.48, 0.52, 1] * 2})
    with pytest.raises(ValueError, match="'A', 'B' lie at frequencies"):
        ub.pp.read_snvs(table)
    assert ub.pp.read_snvs(table.assign(chrom=[1, 1, "X"] * 2))["passed"].all()


def test_icgcs_table_with_a_row_that_has_no_place():
    table = {"icgc_sample_id": "T", "matched_icgc_sample_id": "N", "chromosome": 1, "chromosome_start": [5, None]}
    snvs = ub.pp.read_snvs(pd.DataFrame(table | {"total_read_count": 60, "mutant_allele_read_count": [15, None]}))
    assert snvs[["sample", "position", "vaf"]].to_numpy().tolist() == [["T", 5, 0.25]]


def test_ascatngs_has_no_header(tmp_path):
    path = write(tmp_path / "T1.copynumber.caveman.csv", "1,1,100,900,2,1,3,1\n2,X,100,900,1,0,2,0")
    found = ub.pp.read_segments(path)[["sample", "chromosome", "end", "copy_number", "minor_copy_number"]]
    assert found.to_numpy().tolist() == [["T1", "1", 900, 3, 1], ["T1", "X", 900, 2, 0]]


def test_control_freec(tmp_path):
    windows = "1 1 1.1 1 2\n1 101 -1 -1 -1\n1 201 0.9 1 2\n1 301 2.1 2 4\n2 1 1.9 2 4"
    path = write(tmp_path / "T1.bam_ratio.txt", f"Chromosome Start Ratio MedianRatio CopyNumber\n{windows}")
    found = ub.pp.read_segments(path)[["sample", "start", "end", "log2_ratio", "copy_number"]]
    assert found.to_numpy().tolist() == [["T1", 1, 300, 0, 2], ["T1", 301, 400, 1, 4], ["T1", 1, 100, 1, 4]]
    for header in ("", "chr start end copy_number status\n"):
        with pytest.raises(ValueError, match="only the altered regions"):
            ub.pp.read_segments(write(tmp_path / "T1.bam_CNVs", f"{header}1 300 400 4 gain\n2 0 100 1 loss"))


def test_one_sample_with_two_sets_of_segments(two_samples):
    with pytest.raises(ValueError, match="segments of 'P1' overlap"):
        ub.pp.read_segments(two_samples.drop(columns="line").assign(sample="P1", start=range(1, 7)))
