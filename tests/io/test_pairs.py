"""Ligand-receptor tables in the layouts of the usual databases."""

import pytest

from unbulk._crosstalk.pairs import read_pairs

EXPECTED = [["TGFB1", "TGFBR1_TGFBR2"], ["HLA-E", "KLRC1"]]
LAYOUTS = {
    "CellChat 1": "ligand,receptor,interaction_name_2\nTGFB1,TGFbR1_R2,TGFB1 - (TGFBR1+TGFBR2)\n"
    "HLA-E,KLRC1,HLA-E  - KLRC1\n",
    "CellChat 2": 'ligand,receptor,ligand.symbol,receptor.symbol\nTGFB1,TGFbR1_R2,TGFB1,"TGFBR1, TGFBR2"\n'
    "HLA-E,KLRC1,,KLRC1\n",
    "cell2cell": "ligand,receptor,ligand_symbol,receptor_symbol\nTGFB1,TGFbR1_R2,TGFB1,TGFBR1&TGFBR2\n"
    "HLA-E,KLRC1,HLA-E,KLRC1\n",
    "CellTalkDB": "lr_pair\tligand_gene_symbol\treceptor_gene_symbol\tligand_gene_id\treceptor_gene_id\n"
    "a\tTGFB1\tTGFBR1_TGFBR2\t7040\t7046\nb\tHLA-E\tKLRC1\t3133\t3821\n",
    "Ramilowski": "Ligand.ApprovedSymbol\tLigand.Name\tReceptor.ApprovedSymbol\tHPMR.Ligand\tPair.Evidence\n"
    "TGFB1\tx\tTGFBR1_TGFBR2\t\tputative\nHLA-E\tx\tKLRC1\t\tliterature supported\nACE\tx\tAGTR2\t\tEXCLUDED\n",
    "OmniPath": "source,target,source_genesymbol,target_genesymbol\nP1,P2,TGFB1,COMPLEX:TGFBR1_TGFBR2\n"
    "P3,P4,HLA-E,KLRC1\n",
    "CellPhoneDB": "partner_a,partner_b,interactors\nP01137,TGFbeta_receptor1,TGFB1-TGFBR1+TGFBR2\n"
    "P13747,P26715,HLA-E-KLRC1\n",
    "ICELLNET": "Ligand 1;Ligand 2;Receptor 1;Receptor 2\nTGFB1;;TGFBR1;TGFBR2\nHLA-E;;KLRC1;\n",
    "LIANA's results": "source,target,ligand,ligand_complex,receptor,receptor_complex\n"
    "B,T,TGFB1,TGFB1,TGFBR1,TGFBR1_TGFBR2\nB,T,HLA-E,HLA-E,KLRC1,KLRC1\nT,T,HLA-E,HLA-E,KLRC1,KLRC1\n",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_genes(layout, write):
    assert read_pairs(write(LAYOUTS[layout])).to_numpy().tolist() == EXPECTED


def test_a_list_of_receptors_is_not_taken_for_a_complex(write):
    with pytest.raises(ValueError, match="'a complex', 'several receptors'"):
        read_pairs(write('ligand,receptor\nCCL5,"CCR1, CCR5"\n'))
