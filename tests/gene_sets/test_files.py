import gzip

import numpy as np
import pandas as pd
import pytest

from unbulk._gene_sets.locate import locate_sets
from unbulk._io.gene_sets import read_gene_sets

SETS = {"T cells": ["CD3D", "CD2", "CD8A"], "stroma": ["FAP", "DCN"]}
LONG = "T cells{0}CD3D\nT cells{0}CD2\nT cells{0}CD8A\nstroma{0}FAP\nstroma{0}DCN\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.gmt", "T cells\tsome words here\tCD3D\tCD2\tCD8A\nstroma\t\tFAP\tDCN\n"),
        ("a.GMT", '\ufeff# mine\r\n"T cells"\tna\tCD3D \tCD2\tCD8A\tCD2\r\n\t\t\r\nstroma\tna\tFAP\tDCN\t\t\r\n'),
        ("a.gmt.gz", "T cells\tna\tCD3D\tCD2\tCD8A\nstroma\tna\tFAP\tDCN"),
        ("a.gmt", 'T cells\t"open\tCD3D\tCD2\tCD8A\nstroma\t5" x\tFAP\tDCN\n'),
        ("a.gmt", "T cells\tCD3D\tCD2\tCD8A\nstroma\tFAP\tDCN\n"),
        ("a.gmt", "T cells\t\tCD3D,1.0\tCD2,0.5\tCD8A,1.0\nstroma\t\tFAP,1.0\tDCN,1.0\n"),
        ("a.gmx", "T cells\tstroma\nna\tna\nCD3D\tFAP\nCD2\tDCN\nCD8A\t\n"),
        ("a.csv", "cell_type,gene,source\n" + LONG.format(",").replace("\n", ",GO\n").replace("GO", "KEGG", 1)),
        ("a.csv", "pathway,target,source\n" + LONG.format(",").replace("\n", ",KEGG\n")),
        ("a.csv", 'term,genes\nT cells,"CD3D, CD2, CD8A"\nstroma,FAP;DCN\n'),
        ("a.tsv", "source\ttarget\n" + LONG.format("\t")),
        ("a.csv", "Gene Set;Gene Symbol\n" + LONG.format(";").replace(" ", "\xa0", 1)),
        ("a.csv", "T cells,stroma\nCD3D,FAP\nCD2,DCN\nCD8A,\n"),
    ],
)
def test_files_as_people_save_them(tmp_path, name, text):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    assert read_gene_sets(tmp_path / name) == SETS


@pytest.mark.parametrize(
    ("text", "message"),
    [("a na CD2 CD3D\n", "separated by tabs"), ("a\t\tCD2\na\t\tFAP\n", "repeats"), ("", "no genes")],
)
def test_broken_gmt_files(tmp_path, text, message):
    (tmp_path / "a.gmt").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_gene_sets(tmp_path / "a.gmt")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (["CD2"], "dict of names"),
        ({"a": "CD2"}, "list of genes"),
        (pd.DataFrame({"x": ["a"] * 4, "y": list("ABCD")}), "Cannot tell"),
        (pd.DataFrame({"pathway": list("aabb"), "subtype": list("xyxy"), "gene": list("ABCD")}), "ambiguous"),
        (pd.DataFrame({"process": list("aabb"), "source": list("xyxy"), "gene": list("ABCD")}), "ambiguous"),
        (pd.DataFrame({"source": "a", "target": ["A", "B"], "weight": [1, -1]}), "negative weights"),
    ],
)
def test_what_is_not_gene_sets(source, message):
    with pytest.raises((TypeError, ValueError), match=message):
        read_gene_sets(source)


def test_dates_are_genes_again():
    assert read_gene_sets({"a": ["9-Sep", "TP53", "CD4"]}) == {"a": ["SEPT9", "TP53", "CD4"]}


def test_symbols_and_entrez_ids_find_ensembl_rows():
    var = pd.DataFrame(index=["ENSG00000141510.16", "ENSG00000146648.18", "ENSG00000012048.23"])
    located = locate_sets({"symbols": ["BRCA1", "TP53", "NOPE"], "entrez": [1956.0, np.nan]}, var, min_genes=1)
    assert [genes.tolist() for genes in located.positions] == [[0, 2], [1]]
