"""Folders and lists of per-sample files."""

import numpy as np
import pandas as pd
import pytest

import unbulk as ub

GENES = ["ENSG00000141510.3", "ENSG00000119888.1", "ENSG00000167286.2"]
TRANSCRIPTS = {f"ENST0000000000{2 * i + half}": gene for i, gene in enumerate(GENES) for half in (0, 1)}
STAR_SUMMARY = "".join(f"N_{name}\t900\t900\t900\n" for name in ("unmapped", "multimapping", "noFeature", "ambiguous"))


def by_gene(template):
    return lambda counts: "".join(template.format(g=gene, n=n, few=n // 50, half=n // 2) for gene, n in counts.items())


def by_transcript(template):
    return lambda counts: "".join(template.format(t=t, g=g, n=counts[g] / 2) for t, g in TRANSCRIPTS.items())


# File name, header, rows and footer.
FORMATS = {
    "HTSeq": ("{}.htseq.counts", "", by_gene("{g}\t{n}\n"), "__no_feature\t77\n__ambiguous\t5\n"),
    "HTSeq with names": ("{}.txt", "", by_gene("{g}\tABC\t{n}\n"), "__no_feature\t\t77\n"),
    "unstranded": ("{}_ReadsPerGene.out.tab", STAR_SUMMARY, by_gene("{g}\t{n}\t{half}\t{half}\n"), ""),
    "forward": ("{}/ReadsPerGene.out.tab", STAR_SUMMARY, by_gene("{g}\t{half}\t{n}\t{few}\n"), ""),
    "reverse": ("{}.ReadsPerGene.out.tab", STAR_SUMMARY, by_gene("{g}\t{half}\t{few}\t{n}\n"), ""),
    "GDC": (
        "uuid/{}.rna_seq.augmented_star_gene_counts.tsv",
        "# gene-model\ngene_id\tgene_name\tunstranded\tstranded_first\ttpm_unstranded\nN_unmapped\t\t9\t9\t\n",
        by_gene("{g}\tABC\t{n}\t{few}\t1.5\n"),
        "",
    ),
    "RSEM": ("{}.genes.results", "gene_id\tlength\texpected_count\tTPM\tFPKM\n", by_gene("{g}\t9\t{n}\t1.5\t2\n"), ""),
    "RSEM isoforms": (
        "{}.isoforms.results",
        "transcript_id\tgene_id\texpected_count\tTPM\tFPKM\n",
        by_transcript("{t}\t{g}\t{n}\t1.5\t2\n"),
        "",
    ),
    "salmon": ("{}/quant.sf", "Name\tEffectiveLength\tTPM\tNumReads\n", by_transcript("{t}.4\t80\t1.5\t{n}\n"), ""),
    "kallisto": (
        "{}/abundance.tsv",
        "target_id\teff_length\test_counts\ttpm\n",
        by_transcript("{t}\t80\t{n}\t1\n"),
        "",
    ),
    "plain": ("{}.csv", "gene,count\n", by_gene("{g},{n}\n"), ""),
}


@pytest.mark.parametrize("tool", FORMATS)
def test_folders(tool, tmp_path):
    rng, folder = np.random.default_rng(list(tool.encode())), tmp_path
    counts = pd.DataFrame(rng.integers(100, 9000, (3, 3)), index=GENES, columns=["007", "B.1", "C"])
    name, header, rows, footer = FORMATS[tool]
    for sample, column in counts.items():
        path = folder / name.format(sample)
        path.parent.mkdir(exist_ok=True)
        path.write_text(header + rows(column if sample == "007" else column.sample(frac=1, random_state=rng)) + footer)
    (folder / "README.txt").write_text("How these were made")
    (folder / "clinical.csv").write_text("id,age\nC,3\n007,1\nB.1,2\n")
    mapping = TRANSCRIPTS if tool in ("salmon", "kallisto") else None
    bulk = ub.pp.read_bulk(folder, obs=folder / "clinical.csv", transcript_map=mapping)
    pd.testing.assert_frame_equal(bulk.to_df().T, counts, check_dtype=False)
    assert list(bulk.obs["age"]) == [1, 2, 3]


@pytest.mark.parametrize("gene", ["TP53", "ENSG00000141510.3", "abd-A"])
def test_the_first_gene_is_never_taken_for_a_header(gene, write):
    def read(value, **options):
        return ub.pp.read_bulk(write(f"{gene}\t{value}\naay\t2\nabo\t3\n__no_feature\t5\n", "A.counts"), **options)

    assert read(4).to_df().to_dict("index") == {"A": {gene: 4, "aay": 2, "abo": 3}}
    with pytest.raises(ValueError, match=f"'4x', in row '{gene}', is not a number"):
        read("4x")
    for gap in ("", "NA"):
        np.testing.assert_array_equal(read(gap, missing="keep").X, [[np.nan, 2, 3]])


@pytest.mark.parametrize("order", [[3, 2, 1, 0], [1, 2, 0, 3]])
def test_gdc_columns_in_any_order(order, write):
    rows = [
        ["gene_id", "gene_name", "unstranded", "tpm_unstranded"],
        ["N_unmapped", "", 9, ""],
        [GENES[0], "TP53", 7, 1],
    ]
    bulk = ub.pp.read_bulk(write(pd.DataFrame(rows)[order].to_csv(sep="\t", header=False, index=False)))
    assert bulk.X.tolist() == [[7]]
    assert bulk.var_names[0] in (GENES[0], "TP53")


SALMON = "Name\tLength\tEffectiveLength\tTPM\tNumReads\nNM_1\t9\t1000\t750000\t30\nNM_2\t9\t3000\t250000\t30\n"


def test_transcripts_need_a_map(write):
    path = write(SALMON, "A/quant.sf")
    with pytest.raises(ValueError, match=r"transcripts.*transcript_map"):
        ub.pp.read_bulk(path)
    with pytest.raises(ValueError, match="lacks 2 of 2"):
        ub.pp.read_bulk(path, transcript_map={"NM_9": "TP53"})
    for mapping in ("NM_1,TP53\nNM_2,TP53\n", "gene\ttx\nTP53\tNM_1.2\nTP53\tNM_2.1\n"):
        bulk = ub.pp.read_bulk(path, transcript_map=write(mapping))
        assert bulk.to_df().to_dict() == {"TP53": {"A": 60}}
        assert bulk.var["effective_length"].item() == pytest.approx(0.75 * 1000 + 0.25 * 3000)


def test_unit_picks_the_column(write):
    bulk = ub.pp.read_bulk(write(SALMON, "A/quant.sf"), unit="tpm", transcript_map={"NM_1": "TP53", "NM_2": "CD3D"})
    assert bulk.X.tolist() == [[750000, 250000]]


def test_a_file_with_fewer_genes_is_named(write):
    paths = [write("TP53\t1\nCD3D\t2\nKRT8\t3\n", "a.counts"), write("TP53\t1\nCD3D\t2\n", "b.counts")]
    with pytest.raises(ValueError, match=r"'KRT8'.*b.counts is truncated"):
        ub.pp.read_bulk(paths)


@pytest.mark.parametrize(("name", "column"), [("quant.sf", "NumReads"), ("abundance.tsv", "est_counts")])
def test_real_transcripts_keep_their_reads(name, column, shared_data):
    table = pd.read_table(shared_data / "formats" / name, index_col=0)
    bulk = ub.pp.read_bulk(shared_data / "formats" / name, transcript_map={t: f"G{t[-1]}" for t in table.index})
    expected = table[column].groupby(lambda t: f"G{t[-1]}").sum()
    np.testing.assert_allclose(bulk[:, expected.index].X[0], expected)
