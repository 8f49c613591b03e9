"""Random tables, written in every layout and read back."""

import csv
import gzip

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest

import unbulk as ub
from unbulk._io import tables as tables_module
from unbulk._io import text

GENES = ["TP53", "NA", "EPCAM", "HLA-A", "C1orf112", "ENSG00000141736.14", "KRT8|3856", "CD3D", "SEPT2", "MT-CO1"]
SAMPLES = ["007", "12", "TCGA-02-0047-01A", "tumour 1", "T/NK (a)", "Björn", "S2", "left, upper"]


@pytest.fixture(params=["whole", "fractional"])
def table(request):
    """A random table, another for each test."""
    rng = np.random.default_rng(list(request.node.name.encode()))
    genes, samples = rng.permutation(GENES)[: rng.integers(4, 11)], rng.permutation(SAMPLES)[: rng.integers(1, 6)]
    values = rng.integers(0, 50_000, (len(genes), len(samples)))
    return pd.DataFrame(values if request.param == "whole" else values / 100, index=genes, columns=samples)


def tsv(table, corner="gene"):
    return table.to_csv(sep="\t", index_label=corner)


def annotated(table, **columns):
    return pd.concat([pd.DataFrame(columns, index=table.index), table], axis="columns")


def with_empty_rows(table):
    header, *rows = table.to_csv().splitlines()
    return "\n".join(["", header, rows[0], "", "," * table.shape[1], "  ", *rows[1:], "," * table.shape[1], ""])


def firehose(table):
    header, rest = tsv(table, "Hybridization REF").split("\n", 1)
    return f"{header}\ngene_id" + "\traw_count" * table.shape[1] + f"\n{rest}"


def gct_13(table):
    header, rest = tsv(annotated(table, number=7), "id").split("\n", 1)
    return f"#1.3\n{len(table)}\t{table.shape[1]}\t1\t1\n{header}\nage\tna" + "\t60" * table.shape[1] + f"\n{rest}"


def geo(table):
    titles = "".join(f'\t"title {i}"' for i in range(table.shape[1]))
    body = table.to_csv(sep="\t", index_label="ID_REF", quoting=csv.QUOTE_NONNUMERIC)
    return f'!Series_title\t"x"\n\n!Sample_title{titles}\n!series_matrix_table_begin\n{body}!series_matrix_table_end\n'


TEXT_LAYOUTS = {
    "csv": lambda t: t.to_csv(),
    "tsv": tsv,
    "genes in columns": lambda t: t.T.to_csv(index_label="sample"),
    "no corner": lambda t: t.to_csv(sep="\t", index_label=False),
    "write.table": lambda t: t.to_csv(sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC),
    "row numbers": lambda t: t.rename_axis("gene").reset_index().to_csv(),
    "names last": lambda t: t.assign(gene=t.index).to_csv(index=False),
    "title": lambda t: "Expression, final version\n\n" + tsv(t),
    "padded title": lambda t: "Expression" + "," * t.shape[1] + "\n" + t.to_csv(),
    "empty rows": with_empty_rows,
    "byte-order mark": lambda t: "\ufeff" + t.to_csv(lineterminator="\r\n"),
    "european": lambda t: t.to_csv(sep=";", decimal=","),
    "decimal commas in tsv": lambda t: t.to_csv(sep="\t", decimal=","),
    "thousands": lambda t: t.map("{:,.2f}".format).to_csv(),
    "quoted": lambda t: t.to_csv(quoting=csv.QUOTE_ALL),
    "trailing separator": lambda t: tsv(t).replace("\n", "\t\n"),
    "featureCounts": lambda t: "# Program\n" + tsv(annotated(t, Chr=1, Start=5, End=9, Strand="+", Length=5), "Geneid"),
    "cBioPortal": lambda t: tsv(annotated(t, Entrez_Gene_Id=range(1, len(t) + 1)), "Hugo_Symbol"),
    "GISTIC": lambda t: tsv(annotated(t, **{"Locus ID": 7157, "Cytoband": "17p13.1"}), "Gene Symbol"),
    "Xena": lambda t: tsv(t, "sample"),
    "Firehose": firehose,
    "GCT": lambda t: f"#1.2\n{len(t)}\t{t.shape[1]}\n" + tsv(annotated(t, Description="na"), "Name"),
    "GCT 1.3": gct_13,
    "GEO": geo,
}
BINARY_LAYOUTS = {
    "table.xlsx": lambda t, path: t.to_excel(path, startrow=2, startcol=1),
    "table.parquet": lambda t, path: t.to_parquet(path),
    "columns.parquet": lambda t, path: t.T.rename_axis("sample").reset_index().to_parquet(path),
    "table.h5ad": lambda t, path: ad.AnnData(t.T).write_h5ad(path),
}


def assert_reads_as(source, table):
    bulk = ub.pp.read_bulk(source, unit="counts")
    assert list(bulk.obs_names) == list(table.columns)
    assert list(bulk.var_names) == list(table.index)
    np.testing.assert_allclose(bulk.X, table.T, rtol=1e-15)


@pytest.mark.parametrize("layout", TEXT_LAYOUTS)
def test_text_layouts(layout, table, write):
    content = TEXT_LAYOUTS[layout](table)
    assert_reads_as(write(content) if table.size % 2 else write(gzip.compress(content.encode()), "table.gz"), table)


@pytest.mark.parametrize("name", BINARY_LAYOUTS)
def test_binary_layouts(name, table, write, tmp_path):
    BINARY_LAYOUTS[name](table, path := tmp_path / name)
    assert_reads_as(path, table)
    assert_reads_as(write(gzip.compress(path.read_bytes()), f"{name}.gz"), table)


def test_data_frames(table):
    for frame in (table, table.T, table.reset_index(), table.astype(str), table.convert_dtypes()):
        assert_reads_as(frame, table)


def test_a_file_read_in_many_pieces(counts, write, monkeypatch):
    monkeypatch.setattr(tables_module, "_NARROW", 5)
    monkeypatch.setattr(text, "_PIECE", 20_000)
    table = annotated(counts, note="two\nlines")
    assert_reads_as(write(table.to_csv()), counts)
    for late in (2**24 + 1, 2**31, 0.1):  # each needs a wider type than the rows above it
        table = counts.astype(object)
        table.iloc[2900, 1] = late
        assert_reads_as(write(table.to_csv()), table.astype(float))
    lines = counts.to_csv().splitlines()
    lines[2500] += ",1"
    with pytest.raises(ValueError, match="line 2501: 8 cells"):
        ub.pp.read_bulk(write("\n".join(lines)))


@pytest.mark.parametrize("n_samples", [3, 30])
def test_stray_quotation_marks_swallow_no_rows(n_samples, write):
    table = pd.DataFrame(5, GENES, [f"S{i}" for i in range(n_samples)])
    content = tsv(annotated(table, note=["x", '"open', "x", '5"', *"xxxxxx"])).replace('"""open"', '"open')
    with pytest.raises(ValueError, match="line 3: a stray quotation mark"):
        ub.pp.read_bulk(write(content.replace('"5"""', '5"')))


def test_wide_tables(counts, write, monkeypatch):
    monkeypatch.setattr(tables_module, "_WIDE", 100)
    content = counts[:200].T.assign(site="liver").to_csv()
    assert_reads_as(write(content), counts[:200])
    assert_reads_as(write((counts[:200] / 4).T.to_csv()), counts[:200] / 4)
    assert_reads_as(write(content.replace("liver", '"liver, left"')), counts[:200])
    with pytest.raises(ValueError, match="line 7: 203 cells"):
        ub.pp.read_bulk(write(content.rstrip() + ",1"))


def test_annotations_go_to_var_and_sample_facts_to_obs(write):
    bulk = ub.pp.read_bulk(write("gene,type,entrez,A,B,Length\nTP53,coding,7157,1,2,2500\nCD3D,coding,,3,4,700\n"))
    assert list(bulk.obs_names) == ["A", "B"]
    assert bulk.var.loc["TP53"].tolist() == ["coding", 7157, 2500]
    bulk = ub.pp.read_bulk(write("sample,site,age,TP53,GC,CD3D\nA,liver,61.5,1,2,3\nB,lung,48,4,5,6\n"))
    assert list(bulk.var_names) == ["TP53", "GC", "CD3D"]
    assert bulk.obs.loc["A"].tolist() == ["liver", 61.5]


@pytest.mark.parametrize("header", ["gene\t1\t2", "1\t2", "\t1\t2", "#gene\tA\tB"])
def test_the_header_is_not_mistaken_for_data(header, write):
    bulk = ub.pp.read_bulk(write(f"{header}\nabc\t5\t6\nxyz\t7\t8\n"))
    assert bulk.X.tolist() == [[5, 7], [6, 8]]


def test_orientation_of_unknown_names_can_be_stated():
    table = pd.DataFrame(np.arange(12).reshape(4, 3), index=list("abcd"), columns=["u", "v", "w"])
    assert ub.pp.read_bulk(table).shape == (3, 4)
    assert ub.pp.read_bulk(table, genes_in="columns").shape == (4, 3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("gene,A,B\n", "no rows of numbers"),
        ("title\n\ngene,A,B\nTP53,1,2\nCD3D,3\nKRT8,5,6\n", r"table.txt, line 5: 2 cells"),
        ("gene,A,B\nTP53,1,2\nKRT8,5,6\nCD3D,3,4,5\n", "line 4: 4 cells"),
        ("gene,A,B\nTP53,1,2\nKRT8,5,6\nCD", "line 4.*truncated"),
        ("gene,A,B\nTP53,1,2\nKRT8,5,low\nCD3D,1,3\n", "'low', in row 'KRT8' and column 'B'"),
        ("gene,A\nTP53,low\nKRT8,5\nCD3D,1\n", "'low', in row 'TP53' and column 'A'"),
        ("gene,A,B\nTP53,x,x\nKRT8,5,6\nCD3D,1,3\n", "'x', in row 'TP53'"),
        ("gene,A\nTP53,1,2\nKRT8,5,6\nCD3D,1,3\n", "line 2: 3 cells"),
        ("TP53\t4\t5\t1\nCD3D\t2\t9\t1\n", "no header"),
        ("gene,A,B\nTP53,1,\nKRT8,5,6\n", "NaN.*'B'.*'TP53'.*missing='keep'"),
        ("gene,A,B\nTP53,1,2\nKRT8,5,", "truncated: its last line, 3,"),
        ("gene,A,A\nTP53,1,2\nKRT8,5,6\n", "Duplicate sample names: 'A'"),
        ("gene\tA\tB\nTP53\t1,234\t2\nKRT8\t5\t6\n", "'1,234' could be.*a thousands mark"),
        ("gene\tA\tB\nTP53\t1.234\t2.500\nKRT8\t5\t16.001\n", "thousands mark"),
        ("gene\tA\tB\nTP53\t1.234\t2\nKRT8\t5\t16\n", "'1.234' could be.*a thousands mark"),
        ("gene\tA\n" + "TP53\t1\n" * 50 + "KRT8\t2.000\n", "'2.000' could be.*a thousands mark"),
        ("#1.2\n3\t1\nName\tDescription\tA\nTP53\tx\t1\n", "truncated: it declares 3 genes"),
        ('!series_matrix_table_begin\n"ID_REF"\t"GSM1"\n"TP53"\t1\n', "truncated: it ends at line 3"),
        ("sample,gene,count\nA,TP53,1\nA,CD4,2\nB,TP53,3\nB,CD4,4\n", "Pivot it"),
        ("gene,baseMean,log2FoldChange,padj\nTP53,100.5,1.5,0.01\n", "a test's results"),
        ("gene,A_TPM,B_FPKM\nTP53,100.5,1.5\n", "ambiguous: its unit"),
        ('gene\tnote\tA\nTP53\t"open\t1\nCD4\tx\t2\nKRT8\t5"\t3\nFAP\tx\t4\n', "stray quotation mark"),
        ("A,B\n1.5,200\n0,400\n", "no gene names"),
        ("gene,A\nTP53,1\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_tables_are_refused_with_the_cause(content, message, write):
    with pytest.raises(ValueError, match=message):
        ub.pp.read_bulk(write(content))


@pytest.mark.parametrize(("name", "cause"), [("a.rds", "R object"), ("a.RData", "R object"), ("a.tar.gz", "archive")])
def test_other_formats_are_named(name, cause, write):
    with pytest.raises(ValueError, match=cause):
        ub.pp.read_bulk(write(gzip.compress(b"X\n\0\0\0\3"), name))


def test_text_that_is_named_xls(table, write):
    assert_reads_as(write(tsv(table), "gene_count.xls"), table)


def test_sheets_of_like_size_are_ambiguous(counts, tmp_path):
    for other, path in ((counts[:2], tmp_path / "notes.xlsx"), (counts[:21] / 3, tmp_path / "twins.xlsx")):
        with pd.ExcelWriter(path) as workbook:
            other.to_excel(workbook, sheet_name="other")
            counts[:20].to_excel(workbook, sheet_name="counts")
    assert_reads_as(tmp_path / "notes.xlsx", counts[:20])
    with pytest.raises(ValueError, match="could be any of 'other', 'counts'"):
        ub.pp.read_bulk(tmp_path / "twins.xlsx")


def test_points_that_can_only_be_decimal(write, tmp_path):
    table = pd.DataFrame({"A": [1.234, 50]}, index=["TP53", "KRT8"])
    table.to_excel(tmp_path / "table.xlsx")
    assert_reads_as(tmp_path / "table.xlsx", table)
    assert_reads_as(write("gene,A\nTP53,1.234\nKRT8,50\n"), table)
    assert_reads_as(write("gene\tA\nTP53\t1.234\nKRT8\t50.000\n"), table)
    assert_reads_as(write("gene\tA\nTP53\t1.234\nKRT8\t5000\n"), table.replace(50, 5000))


@pytest.mark.parametrize("layout", ["featureCounts", "cBioPortal", "Firehose", "GCT", "GCT 1.3"])
def test_reversed_columns(layout, counts, write):
    lines = TEXT_LAYOUTS[layout](counts[:5]).splitlines()
    n_above = {"featureCounts": 1, "GCT": 2, "GCT 1.3": 2}.get(layout, 0)
    lines[n_above:] = ["\t".join(line.split("\t")[::-1]) for line in lines[n_above:]]
    assert_reads_as(write("\n".join([*lines, ""])), counts.iloc[:5, ::-1])


def test_a_repeated_header_is_no_gene(write):
    assert ub.pp.read_bulk(write("gene,1,2\nTP53,5,6\ngene,1,2\nKRT8,7,8\n")).X.tolist() == [[5, 7], [6, 8]]


def test_missing_values_can_be_kept(write):
    bulk = ub.pp.read_bulk(write("gene,A,B\nTP53,1,NA\nKRT8,5,6\n"), missing="keep")
    np.testing.assert_array_equal(bulk.X, [[1, 5], [np.nan, 6]])


@pytest.mark.parametrize("name", ["table.tsv.gz", *BINARY_LAYOUTS])
def test_truncated_files_are_named(name, counts, tmp_path):
    path = tmp_path / name
    BINARY_LAYOUTS.get(name, lambda t, path: t.to_csv(path, sep="\t"))(counts[:200], path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match=f"{name} is truncated"):
        ub.pp.read_bulk(path)


def test_a_small_file_that_expands_past_the_limit_is_refused_early(write, monkeypatch):
    monkeypatch.setattr(text, "_PIECE", 1 << 21)
    rows = gzip.compress(b"g,1\n" * 250_000)
    path = write(gzip.compress(b"gene,A\n") + rows * 4000 + b"the end is never reached", "large.csv.gz")
    with pytest.raises(ValueError, match=r"too large.*20,000,000 rows"):
        ub.pp.read_bulk(path)
    with pytest.raises(ValueError, match=r"too large.*line past the limit"):
        ub.pp.read_bulk(write(gzip.compress(b"0" * 1_000_000) * 4000, "line.csv.gz"))
    with h5py.File(path := write(b"", "large.h5ad"), "w") as file:
        file.create_dataset("X", (200_000, 60_000), "f4", compression="gzip")
    with pytest.raises(ValueError, match=r"too large.*6,000,000,000 values"):
        ub.pp.read_bulk(path)


@pytest.mark.parametrize(
    ("name", "shape", "unit", "first_value"),
    [
        ("featurecounts_yeast.txt", (24, 300), "counts", 10),
        ("020fcc42-97ff-4959-b52f-f7f119c3f643.htseq.counts.gz", (1, 300), "counts", 6290),
        ("d832db0a-348f-4e28-953a-741192fe0826.rna_seq.augmented_star_gene_counts.tsv", (1, 300), "counts", 791),
        ("ReadsPerGene.out.tab", (1, 300), "counts", 0),
        ("ERR188021.genes.results", (1, 300), "counts", 55),
        ("tcga_legacy.rsem.genes.results", (1, 300), "counts", 1),
        ("estimate_sample_input.gct", (10, 300), "log2(linear)", 2**4.88153988660284),
        ("cbioportal_data_expression_median.txt", (526, 6), "log_ratio", 1.4345),
        ("GSE17308_series_matrix.txt.gz", (46, 299), "log_ratio", np.nan),
        ("reformatted/expression.xlsx", (10, 300), "counts", 2425),
        ("reformatted/xena_layout.htseq_counts.tsv.gz", (10, 300), "log2(counts+1)", 2425),
        ("reformatted/firehose_layout.RSEM_genes_normalized.data.txt", (10, 300), "linear", 3595.3213),
    ],
)
def test_real_files(name, shape, unit, first_value, shared_data):
    bulk = ub.pp.read_bulk(shared_data / "formats" / name)
    assert (bulk.shape, bulk.uns["expression_unit"]["source_unit"]) == (shape, unit)
    np.testing.assert_allclose(bulk.X[0, 0], first_value)


def test_geo_characteristics_and_empty_series(shared_data):
    assert "figo stage" in ub.pp.read_bulk(shared_data / "formats/GSE17308_series_matrix.txt.gz").obs
    with pytest.raises(ValueError, match="supplementary files"):
        ub.pp.read_bulk(shared_data / "formats/GSE99709_series_matrix.txt.gz")
