"""Files of gene sets in other layouts than GMT."""

import pytest

from unbulk._io.gene_sets import read_gene_sets


@pytest.mark.parametrize(
    "text",
    [
        "a\t\tTP53\tCD4\t\nb\t\tMYC\t\n",
        "category,gene,source\na,TP53,GO\na,CD4,GO\nb,MYC,GO\n",
        "species,official gene symbol,cell type\nHs,TP53,a\nHs,CD4,a\nHs,MYC,b\n",
        "cluster,gene,avg_log2FC\na,TP53,2\na,CD4,1\nb,MYC,-1\n",
        "a\tb\nTP53\tMYC\nCD4\t\n",
    ],
)
def test_layouts(text, write):
    assert read_gene_sets(write(text)) == {"a": ["TP53", "CD4"], "b": ["MYC"]}


@pytest.mark.parametrize(
    "text",
    [
        "TP53\nCD4\nMYC\n",
        "a,TP53\na,CD4\nb,MYC\nc,EGFR\n",
        ",a,b\nTP53,1,0\nCD4,0,1\nMYC,1,1\n",
        "signature,gene,direction\na,TP53,up\na,CD4,down\n",
    ],
)
def test_layouts_that_would_be_misread(text, write):
    with pytest.raises(ValueError, match=r"Cannot tell the sets|no signs"):
        read_gene_sets(write(text))
