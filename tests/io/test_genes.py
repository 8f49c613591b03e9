import datetime

import numpy as np
import pandas as pd
import pytest

import unbulk as ub
from unbulk._io.genes import gene_info, gene_symbols, locate_genes, match_genes


def var(*names, **columns):
    return pd.DataFrame(columns, index=list(names))


def pairs(query, target):
    match = match_genes(query, target)
    return [list(target.index[match.target == gene]) if gene >= 0 else [] for gene in match.query]


@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        *[(name, "TP53") for name in ("ENSG00000141510", "ENSG00000141510.17", "7157", "TP53|7157", "?|7157")],
        ("ENSG00000141510.17|TP53", "TP53"),
        ("ENSG00000182378.14_PAR_Y", "PLCXD1"),
        ("ENSG00000006074", "CCL18"),  # a retired id
        ("IL8", "CXCL8"),
        ("SEPT9", "SEPTIN9"),
        ("C10orf54", "VSIR"),
        *[(name, "HLA-DRA") for name in ("HLA.DRA", "HLA_DRA")],
        ("NKX2_1", "NKX2-1"),
        ("C10ORF54", "VSIR"),
        *[(name, "TP53") for name in ("TP53 (7157)", "ENSG00000141510.17_TP53", "TP53:ENSG00000141510")],
        *[(name, name) for name in ("Cd4", "Trp53", "tp53", "NA", "made up", "ENSDARG00000035559.3")],
    ],
)
def test_every_kind_of_name_meets_its_symbol(name, symbol):
    assert pairs(var(name, "KRT8"), var("KRT8", symbol)) == [[symbol], ["KRT8"]]
    assert list(locate_genes(var("KRT8", name), [symbol, "absent"])) == [1, -1]
    assert list(locate_genes(var("KRT8", symbol), [name])) == [1]
    assert gene_symbols(var(name))[0] == symbol.removesuffix(".3")


def test_a_former_symbol_never_displaces_a_current_one():
    # MET and HGF are current symbols, and also synonyms of SLTM and of IL6 and SOS1.
    assert list(gene_symbols(var("MET", "HGF"))) == ["MET", "HGF"]
    assert list(locate_genes(var("IL8", "CXCL8"), ["CXCL8", "3576", "IL8"])) == [1, 1, 0]
    assert pairs(var("IL8", "CXCL8"), var("CXCL8", "IL8")) == [["IL8"], ["CXCL8"]]


def test_rows_of_one_gene_share_it_and_are_listed():
    query = var("SEPT9", "TP53", "SEPTIN9", "ENSG00000184640.5")
    match = match_genes(query, var("TP53", "SEPTIN9"))
    assert match.merged(query.index) == {"SEPTIN9": ["SEPT9", "SEPTIN9", "ENSG00000184640.5"]}


def test_loci_that_share_a_family_name_stay_apart():
    clones, ids = ["AC009065.1", "AC009121.1", "AL138751.1"], ["ENSG00000200059", "ENSG00000199668"]
    assert list(gene_symbols(var(*clones, *ids))) == [*clones, *ids]
    assert pairs(var(*clones, "TP53"), var("Y_RNA", "TP53", clones[0])) == [[clones[0]], [], [], ["TP53"]]
    assert pairs(var(*ids, "7157", symbol=["Y_RNA", "Y_RNA", "TP53"]), var("Y_RNA", "TP53")) == [[], [], ["TP53"]]


def test_other_species_match_by_their_own_names_or_a_column():
    ids = ["ENSMUSG00000059552", "ENSMUSG00000023274"]
    assert pairs(var(*[f"{i}.3" for i in ids]), var("Cd4", "Trp53", gene_ids=ids[::-1])) == [["Trp53"], ["Cd4"]]
    assert pairs(var(*ids, gene_name=["Trp53", "Cd4"]), var("Cd4", "Trp53")) == [["Trp53"], ["Cd4"]]
    with pytest.raises(ValueError, match=r"Too few shared genes: 1.*'cd4'.*'CD4'"):
        match_genes(
            var("cd4", "C3", *map("zgc:{}".format, range(20))), var("CD4", "C3", *map("KRT{}".format, range(20)))
        )


def test_row_numbers_are_not_names():
    query, target = var("0", "1", "2", symbol=["A1", "B1", "C1"]), var("0", "1", "2", symbol=["C1", "A1", "B1"])
    assert pairs(query, target) == [["1"], ["2"], ["0"]]


@pytest.mark.parametrize("numbers", [range(1, 3001), range(12, 45_000, 7), range(1, 240_000, 50)])
def test_numbered_probes_are_not_entrez_ids(numbers, human):
    probes, genes = var(*map(str, numbers)), var(*human["symbol"])
    assert gene_info(probes)["chromosome"].isna().all()
    with pytest.raises(ValueError, match="they count probes"):
        match_genes(probes, genes)
    probes = probes[:3000].assign(**{"Gene Symbol": genes.index[::-1]})
    assert list(match_genes(probes, genes).query) == list(range(3000))[::-1]


def test_hyphens_of_other_species():
    assert pairs(var("H2.Aa", "mt_Co1"), var("mt-Co1", "H2-Aa")) == [["H2-Aa"], ["mt-Co1"]]


def test_made_up_names_stay_themselves():
    names = [f"G{i}" for i in range(200)]
    assert list(gene_symbols(var(*names))) == names
    assert pairs(var(*names), var(*names[::-1])) == [[name] for name in names]


def test_gene_info():
    info = gene_info(var("HER2", "unknown", "XIST"))
    assert info.loc["HER2", ["symbol", "chromosome", "protein_coding"]].tolist() == ["ERBB2", "17", 1]
    assert 39_687_000 < info.loc["HER2", "position"] < 39_731_000
    assert 37_844_000 < info.loc["HER2", "position_hg19"] < 37_887_000
    assert info.loc["unknown"].drop("symbol").isna().all()
    assert info.loc["XIST", "protein_coding"] == 0


def test_shipped_table_agrees_with_gencode(shared_data):
    known = pd.read_table(shared_data / "tables/genes_human.tsv.gz")
    known = known[known["biotype"] == "protein_coding"].dropna(subset="entrez_id")
    by_id = gene_symbols(var(*known["ensembl_id"]))
    assert np.mean(by_id == gene_symbols(var(*known["symbol"]))) > 0.98
    assert np.mean(by_id == gene_symbols(var(*known["entrez_id"].astype(int)))) > 0.98


def read_names(names):
    return ub.pp.read_bulk(pd.DataFrame({"S1": 1 + np.arange(len(names) + 3)}, index=[*names, "TP53", "CD4", "KRT8"]))


@pytest.mark.parametrize("date", ["9-Sep", "Sep-09", "09. Sep", "2024-09-09", "9/9/2024", "09.09.2024", "45544"])
def test_excel_dates_are_restored(date):
    bulk = read_names([date])
    assert bulk.var_names[0] == "SEPT9"
    assert bulk.uns["read_bulk"]["restored_genes"] == ["SEPT9"]


def test_a_date_that_fits_two_genes_is_reported_and_not_summed():
    with pytest.warns(UserWarning, match="fit no single gene"):
        bulk = read_names(["1-Mar", "1-Mar", "2-Mar", "MTARC2"])
    assert list(bulk.var_names[:4]) == ["1-Mar", "1-Mar_2", "MARCH2", "MTARC2"]
    assert bulk.uns["read_bulk"]["unclear_dates"] == ["1-Mar", "1-Mar_2"]


def test_date_cells_of_a_workbook_and_entrez_ids(tmp_path):
    pd.DataFrame({"gene": ["TP53", datetime.datetime(2024, 12, 1)], "S1": [1, 2]}).to_excel(tmp_path / "a.xlsx")
    assert list(ub.pp.read_bulk(tmp_path / "a.xlsx").var_names) == ["TP53", "DEC1"]
    assert list(ub.pp.read_bulk(pd.DataFrame({"S1": [1, 2]}, index=[45544, 7157])).var_names) == ["45544", "7157"]


def test_repeated_genes_are_summed_after_undoing_the_logarithm():
    table = pd.DataFrame({"S1": [3.0, 2.0, 3.0]}, index=["TP53", "CD4", "TP53"])
    bulk = ub.pp.read_bulk(table, unit="log2(counts+1)")
    assert bulk.to_df().to_dict("list") == {"TP53": [14], "CD4": [3]}
    assert bulk.uns["read_bulk"]["summed_genes"] == ["TP53"]


@pytest.mark.parametrize("n_rows", [30, 500])
def test_a_short_run_of_numbers_is_no_list_of_entrez_ids(n_rows):
    with pytest.raises(ValueError, match="count probes or rows"):
        match_genes(pd.DataFrame(index=list(map(str, range(1, n_rows)))), pd.DataFrame(index=["A1BG", "A2M", "NAT1"]))
