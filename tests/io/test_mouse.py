"""Mouse genes: their names, and everything that reaches them through orthologues."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import unbulk as ub
from unbulk._io.genes import gene_info, gene_lengths, gene_symbols, locate_genes, match_genes, orthologues
from unbulk._io.species import HUMAN, MOUSE

KNOWN = {"Trp53": "TP53", "Cd8b1": "CD8B", "H2-K1": "HLA-A", "Lyz2": "LYZ", "Ccl21a": "CCL21", "mt-Co1": "MT-CO1"}


def var(*names):
    return pd.DataFrame(index=list(names))


def as_mouse(adata, *, ids=False):
    """Rename the genes that have an orthologue of their own, and drop the rest."""
    names = orthologues(adata.var_names, HUMAN, MOUSE)
    kept = (names != "") & ~names.duplicated() & (orthologues(names, MOUSE, HUMAN) == gene_symbols(adata.var))
    mouse = adata[:, kept].copy()
    mouse.var = var(*names[kept])
    if ids:
        numbers = MOUSE.table.to_pandas().drop_duplicates("symbol").set_index("symbol")["ensembl"]
        mouse.var_names = [f"ENSMUSG{number:011d}.2" for number in numbers[mouse.var_names]]
    return adata[:, kept].copy(), mouse


@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        *[(name, "Trp53") for name in ("ENSMUSG00000059552.13", "22059", "Trp53|22059", "ENSMUSG00000059552_Trp53")],
        *[("Emr1", "Adgre1"), ("Sept9", "Septin9"), ("H2.Aa", "H2-Aa"), ("mt_Co1", "mt-Co1"), ("C3", "C3")],
    ],
)
def test_every_kind_of_name_meets_its_symbol(name, symbol):
    assert gene_symbols(var(name, "Cd4", "Actb", "Krt8"))[0] == symbol
    assert match_genes(var(name, "Cd4", "Actb", "Krt8"), var("Cd4", "Actb", "Krt8", symbol)).query[0] == 3


def test_orthologues_are_found_both_ways():
    mouse, human = var(*KNOWN, "Ly6g"), var("GNLY", *KNOWN.values())
    assert locate_genes(mouse, [*KNOWN.values(), "GNLY", "ENSG00000141510"]).tolist() == [*range(6), -1, 0]
    assert locate_genes(human, mouse.index).tolist() == [*range(1, 7), -1]
    assert locate_genes(mouse, ["Trp53", "Lyz2", "Ly6g", "CD8B"]).tolist() == [0, 3, 6, 1]
    assert match_genes(mouse, human).query.tolist() == match_genes(human, mouse).target.tolist() == [*range(6), -1]
    assert match_genes(var("Ins1", "Ins2", "Cd4"), var("INS", "CD4")).query.tolist() == [0, 0, 1]


def test_a_xenografts_genes_stay_with_their_own_species():
    both = var(*KNOWN, *KNOWN.values())
    assert match_genes(both, var(*KNOWN)).query.tolist() == [*range(6), *[-1] * 6]
    assert match_genes(both, var(*KNOWN.values())).query.tolist() == [*[-1] * 6, *range(6)]


def test_lengths_and_chromosomes_are_the_mouses_own():
    genes = var("Ttn", "Ins1", "Xist", "Trp53")
    assert gene_lengths(genes)[0] > 1e5 > 2000 > gene_lengths(genes)[1]
    assert gene_info(genes)["chromosome"].tolist() == ["2", "19", "X", "11"]
    assert gene_info(genes)["position"].isna().all()


@pytest.fixture(scope="module")
def twins(simulated, simulated_reference):
    """The same bulk and reference under human and under mouse names, and the human fit."""
    bulk, mouse = as_mouse(simulated[0][:30], ids=True)
    reference, mouse_reference = as_mouse(simulated_reference)
    return bulk, mouse, reference, mouse_reference, ub.tl.prism(bulk, reference, copy=True)


def test_species_of_bulk_and_reference_do_not_change_the_shares(twins):
    bulk, mouse, reference, mouse_reference, expected = twins
    for samples, types in ((mouse, reference), (bulk, mouse_reference), (mouse, mouse_reference)):
        fitted = ub.tl.prism(samples, types, copy=True)
        np.testing.assert_allclose(ub.get.fractions(fitted), ub.get.fractions(expected), atol=0.02)
        assert (fitted.var["prism_status"] == "ribosomal").sum() == (expected.var["prism_status"] == "ribosomal").sum()


def test_pairs_and_gene_sets_come_in_mouse_symbols(twins, simulated):
    human, mouse = (ub.tl.tumeric(data, "dna_purity", model="linear", n_bootstraps=20, copy=True) for data in twins[:2])
    for data in (human, mouse):
        ub.tl.crosstalk(data, n_bootstraps=0)
        ub.tl.signatures(data, simulated[0].uns["gene_sets"])
    theirs, ours = (ub.get.crosstalk(data, pairs="ramilowski2015") for data in (human, mouse))
    theirs, ours = (
        theirs.query("ligand == 'HGF' and receptor == 'MET'"),
        ours.query("ligand == 'Hgf' and receptor == 'Met'"),
    )
    assert len(ours) == len(theirs) > 0
    np.testing.assert_allclose(ours["rc"], theirs["rc"], atol=0.02)
    assert ours[["pathway", "curated"]].values.tolist() == theirs[["pathway", "curated"]].values.tolist()
    scores = [data.obsm["signatures_bulk_scores"] for data in (human, mouse)]
    assert scores[0].corrwith(scores[1]).min() > 0.99
    assert "Met" in ub.get.profiles(mouse, "cancer").var_names


def test_tools_of_the_human_genome_refuse_clearly():
    genes = MOUSE.table["symbol"][:20_000].unique().to_pylist()
    mouse = ad.AnnData(np.random.default_rng(0).poisson(100, (2, len(genes))), var=var(*genes))
    with pytest.raises(ValueError, match="mouse genes"):
        ub.tl.copy_number(mouse)
    with pytest.raises(ValueError, match=r"for mouse, use `tl\.prism`"):
        ub.tl.purity(mouse)
    segments = pd.DataFrame({"ID": "0", "chrom": 11, "start": [1, 69e6], "end": [68e6, 70e6], "seg.mean": [0.0, -2.0]})
    with pytest.raises(ValueError, match="Pass `positions=`"):
        ub.pp.gene_copy_number(segments, mouse)
    places = pd.DataFrame({"chromosome": "11", "start": [69.5e6]}, ["Trp53"])
    assert ub.pp.gene_copy_number(segments, mouse, positions=places).loc["0", "Trp53"] == -2


@pytest.mark.parametrize("wide", [False, True])
def test_symbols_that_look_like_words_stay_genes(wide, tmp_path):
    genes = MOUSE.table["symbol"][:600].unique().to_pylist()
    table = pd.DataFrame(np.random.default_rng(0).poisson(500, (len(genes), 3)), genes, ["S1", "S2", "S3"])
    (table.T if wide else table).to_csv(tmp_path / "counts.csv")
    assert ub.pp.read_bulk(tmp_path / "counts.csv").var_names.tolist() == genes
