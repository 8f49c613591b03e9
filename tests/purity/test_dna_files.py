import anndata as ad
import mudata
import numpy as np
import pandas as pd
import pytest

import unbulk as ub

MAF = """#version 2.4
Hugo_Symbol Chromosome Start_Position Reference_Allele Tumor_Seq_Allele2 Tumor_Sample_Barcode \
t_ref_count t_alt_count FILTER
TP53 chr17 7577120 C T 007 60 20 PASS
EGFR 7 55242465 GGA - 007 50 50 wga
AR 23 66765159 G A 007 . . oxog,wga
"""
VCF = """##fileformat=VCFv4.2
##contig=<ID=chr1>
##FILTER=<ID=weak,Description="weak">
##FORMAT=<ID=AD,Number=R,Type=Integer,Description="reads">
{mark}#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT {samples}
chr1 100 . A C,G . PASS . AD 40,0,0 70,20,10
chr1 200 . AT A . weak . AD 40,0 90,10
"""
SEGMENTS = {
    "seg": (
        "ID chrom loc.start loc.end num.mark seg.mean\nT1 chr1 1 900 30 -0.5",
        {"log2_ratio": -0.5, "n_probes": 30},
    ),
    "ascat": ("sample chr startpos endpos nMajor nMinor\nT1 1 1 900 2 1", {"copy_number": 3, "minor_copy_number": 1}),
    "facets": (
        "chrom seg num.mark nhet cnlr.median mafR start end tcn.em lcn.em\n1 1 30 9 0.2 1.206949 1 900 3 NA",
        {"log2_ratio": 0.2, "baf": 0.25, "n_het": 9, "copy_number": 3},
    ),
    "cnvkit": ("chromosome start end gene log2 baf probes\nchr1 0 900 A,B 0.3 0.7 30", {"log2_ratio": 0.3, "baf": 0.3}),
}


def write(path, text):
    path.write_text(text.replace(" ", "\t"))
    return path


def test_a_maf_keeps_every_row(tmp_path):
    snvs = ub.pp.read_snvs(write(tmp_path / "cohort.maf", MAF))
    assert snvs[["sample", "chromosome", "is_snv", "passed"]].to_numpy().tolist() == [
        ["007", "17", True, True],
        ["007", "7", False, True],
        ["007", "X", True, False],
    ]
    np.testing.assert_allclose(snvs["vaf"], [0.25, 0.5, np.nan])
    pd.testing.assert_frame_equal(ub.pp.read_snvs(snvs), snvs)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("t_alt_count", "other", "no read counts"), ("7577120", "here", "'here'"), ("Chromosome", "Arm", "'Arm'")],
)
def test_a_faulty_maf_names_the_cause(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=message):
        ub.pp.read_snvs(write(tmp_path / "cohort.maf", MAF.replace(old, new)))


@pytest.mark.parametrize(
    ("mark", "samples", "name"), [("##tumor_sample=b\n", "a b", "b"), ("", "NORMAL TUMOR", "case")]
)
def test_a_vcf_gives_the_tumours_reads(tmp_path, mark, samples, name):
    snvs = ub.pp.read_snvs(write(tmp_path / "case.vcf", VCF.format(mark=mark, samples=samples)))
    assert snvs[["sample", "alt", "vaf", "is_snv", "passed"]].to_numpy().tolist() == [
        [name, "C", 0.2, True, True],
        [name, "G", 0.1, True, True],
        [name, "A", 0.1, False, False],
    ]


def test_a_vcf_that_hides_its_tumour_asks(tmp_path):
    path = write(tmp_path / "case.vcf", VCF.format(mark="", samples="a b"))
    with pytest.raises(ValueError, match="which is the tumour"):
        ub.pp.read_snvs(path)
    assert list(ub.pp.read_snvs(path, sample="b")["alt_count"]) == [20, 10, 10]


@pytest.mark.parametrize("tool", SEGMENTS)
def test_each_tools_segments(tmp_path, tool):
    text, expected = SEGMENTS[tool]
    segments = ub.pp.read_segments(write(tmp_path / "T1.txt", text + "\n"))
    assert segments.iloc[0, :4].tolist() == ["T1", "1", 1, 900]
    assert segments.iloc[0][list(expected)].to_dict() == pytest.approx(expected)
    pd.testing.assert_frame_equal(ub.pp.read_segments(segments), segments)


def test_a_folder_has_a_file_for_each_sample(tmp_path):
    for name in ("A.call.cns", "B.cns"):
        write(tmp_path / name, SEGMENTS["cnvkit"][0])
    assert list(ub.pp.read_segments(tmp_path)["sample"]) == ["A", "B"]
    write(tmp_path / "A.cns", SEGMENTS["cnvkit"][0])
    with pytest.raises(ValueError, match="'A' is in both"):
        ub.pp.read_segments(tmp_path)


@pytest.fixture
def amplified():
    """ERBB2 is at 37.9 Mb on hg19 and 39.7 Mb on hg38; the end of chromosome 2 shows that these are on hg19."""
    columns = {"chrom": [2, 17, 17, 17], "start": [1, 1, 37e6, 38.5e6], "end": [243e6, 20e6, 38.4e6, 80e6]}
    return pd.DataFrame({"ID": "T1", **columns, "seg.mean": [0.2, -0.2, 2, 0.2]})


def genes(**columns):
    return ad.AnnData(obs=pd.DataFrame(index=["t1", "T2"]), var=pd.DataFrame(columns, ["ERBB2", "TP53", "made-up"]))


def test_genes_are_called_on_the_segments_build(amplified):
    on_hg38 = genes(chrom=["chr17", "chr17", None], start=[39_687_914, 7_661_779, None])
    for bulk in (genes(), on_hg38):
        np.testing.assert_array_equal(ub.pp.gene_copy_number(amplified, bulk), [[2, -1, np.nan], [np.nan] * 3])
    with pytest.raises(ValueError, match="hg38 and the segments on hg19"):
        ub.pp.gene_copy_number(amplified, genes(), positions=on_hg38.var)
    with pytest.raises(ValueError, match="build="):
        ub.pp.gene_copy_number(amplified[1:], genes())


def test_own_positions_and_whole_copy_numbers(amplified):
    segments = amplified.drop(columns="seg.mean").assign(cn=[4, 0, 9, 4])
    positions = pd.DataFrame({"gene": ["made-up"], "chromosome": 17, "position": 5})
    np.testing.assert_array_equal(ub.pp.gene_copy_number(segments, genes()).iloc[0], [2, -2, np.nan])
    assert ub.pp.gene_copy_number(segments, genes(), positions=positions).iloc[0, 2] == -2


@pytest.mark.filterwarnings("ignore:var_names are not unique")
def test_modalities_join_by_name(tmp_path):
    names = ["TCGA-AA-0001-01A-11R", "TCGA-AA-0001-01B-11R", "TCGA-AA-0001-11A-11R", "TCGA-AA-0002-01A-11R"]
    rna = ad.AnnData(pd.DataFrame({"ERBB2": [1.0, 2, 3, 4]}, names))
    cna = write(tmp_path / "cna.txt", "Gene TCGA.AA.0003.01 TCGA.AA.0001.01\nERBB2 -1 2\nTP53 0 -1\n")
    protein = pd.DataFrame({"ERBB2": [np.nan, -0.5]}, ["TCGA-AA-0002", "TCGA-AA-0001-11"])
    ub.pp.assemble(rna, cna=cna, protein=protein).write(tmp_path / "saved.h5mu")
    data = mudata.read(tmp_path / "saved.h5mu")
    assert data["cna"].to_df()["ERBB2"].to_dict() == {names[0]: 2, names[1]: 2, "TCGA.AA.0003.01": -1}
    assert data["protein"].obs["source_id"].to_dict() == {names[2]: "TCGA-AA-0001-11", names[3]: "TCGA-AA-0002"}
    assert list(data.obs_names[data.obs["is_normal"]]) == [names[2]]
