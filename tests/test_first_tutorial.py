"""Run the first tutorial's own cells, and hold them to what its text says."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import unbulk as ub

pytestmark = pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")


@pytest.fixture(scope="module")
def names():
    text = (Path(__file__).parents[1] / "tutorials" / "01_ten_minutes.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```\{code-cell\} ipython3\n(.*?)```", text, re.DOTALL)), names)
    return names


def test_the_fractions_of_rna_and_of_cells_are_near_the_truth(names):
    fractions = names["fractions"]
    assert (fractions["RNA"] - fractions["true RNA"]).abs().mean() < 0.03
    assert (fractions["cells"] - fractions["true cells"]).abs().mean() < 0.03


def test_cancer_falls_and_t_cells_rise_most(names):
    changes = ub.get.composition(names["bulk"]).set_index("cell_type")
    assert changes.loc["Cancer", "log2fc"] == pytest.approx(-1.2, abs=0.3)
    assert changes["log2fc"].idxmax() == "T cell"
    assert (changes.loc[["Cancer", "T cell", "Fibroblast"], "padj"] < 0.05).all()


def test_the_hundred_planted_genes_are_called_in_cancer(names):
    assert len(names["planted"]) == 100
    assert names["correct"].sum() >= 95
    assert (~names["correct"]).sum() <= 5


def test_the_cancer_profiles_separate_by_subtype_and_phase(names):
    cancer = names["cancer"]
    for component, column in zip(cancer.obsm["X_pca"].T, ["subtype", "phase"], strict=False):
        assert abs(stats.pearsonr(component, cancer.obs[column].cat.codes).statistic) > 0.9


def test_epcam_is_higher_in_cancer_and_csf1_signals_to_the_stroma(names):
    means = ub.get.mean_profiles(names["tumours"]).loc[["EPCAM", "CSF1R"], ["cancer", "stroma"]]
    assert means.loc["EPCAM", "cancer"] > 3 * means.loc["EPCAM", "stroma"]
    assert means.loc["CSF1R", "stroma"] > 20 * means.loc["CSF1R", "cancer"]
    pair = ub.get.crosstalk(names["tumours"]).query("ligand == 'CSF1' and receptor == 'CSF1R'")
    scores = pair.set_index(["source", "target"])["rc"]
    np.testing.assert_allclose(scores[[("cancer", "stroma"), ("stroma", "stroma")]], [0.31, 0.51], atol=0.07)
