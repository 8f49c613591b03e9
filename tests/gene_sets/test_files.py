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
        (pd.DataFrame({"source": "a", "target": ["A", "B"], "weight": [1, -1]}), "negative weights"),
    ],
)
def test_what_is_not_gene_sets(source, message):
    with pytest.raises((TypeError, ValueError), match=message):
        read_gene_sets(source)


def test_symbols_and_entrez_ids_find_ensembl_rows():
    var = pd.DataFrame(index=["ENSG00000141510.16", "ENSG00000146648.18", "ENSG00000012048.23"])
    located = locate_sets({"symbols": ["BRCA1", "TP53", "NOPE"], "entrez": [1956.0, np.nan]}, var, min_genes=1)
    assert [genes.tolist() for genes in located.positions] == [[0, 2], [1]]
