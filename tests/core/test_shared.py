import anndata as ad
import matplotlib.pyplot as plt
import mudata as md
import numpy as np
import pandas as pd
import pytest

from unbulk._core.arguments import as_names, require_n_top, require_probability, require_share
from unbulk._core.indicator import first_members, indicator
from unbulk._core.inputs import obs_column
from unbulk._core.obs import obs_table, sample_codes
from unbulk.pl._marks import draw_correlations


@pytest.fixture
def samples():
    return ad.AnnData(np.ones((4, 1)), obs=pd.DataFrame({"patient": ["b", None, "a", None]}, index=list("wxyz")))


def test_one_name_several_or_none():
    assert [as_names(names) for names in ("CD4", None, [1, "B", "1"])] == [["CD4"], [], ["1", "B"]]


@pytest.mark.parametrize("value", [-1, 95, np.nan])
def test_proportions_are_checked(value):
    with pytest.raises(ValueError, match="`fdr` must lie"):
        require_probability(value, "fdr")
    with pytest.raises(ValueError, match="`min_share` must be"):
        require_share(value, "min_share")


def test_n_top_is_positive_or_none():
    require_n_top(None)
    with pytest.raises(ValueError, match="None for all pairs"):
        require_n_top(0, "pairs")


def test_groups_leave_out_items_without_a_code():
    codes = np.array([2, -1, 0, 2])
    assert (indicator(codes, 3) @ [1, 10, 100, 1000]).tolist() == [100, 0, 1001]
    assert first_members(codes).tolist() == [2, 0]


def test_samples_without_a_value_are_apart_or_together(samples):
    assert sample_codes(samples, "patient", None, distinct=True).tolist() == [1, 2, 0, 3]
    assert sample_codes(samples, "patient", None, distinct=False).tolist() == [1, 2, 0, 2]


def test_a_mudatas_columns_join_by_name(samples):
    data = md.MuData({"protein": samples[::-1].copy(), "rna": samples[:3, :0].copy()})
    data.obs["name"] = data.obs_names.str.upper()
    assert obs_table(data)["name"].tolist() == ["W", "X", "Y"]
    data["protein"].obs["batch"] = [4, 3, 2, 1]
    assert obs_table(data)["batch"].tolist() == obs_column(data, "batch").tolist() == [1, 2, 3]
    assert obs_table(samples) is not samples.obs


def test_correlations_are_written_in_and_gaps_are_not():
    ax = plt.subplots()[1]
    draw_correlations(ax, np.array([[1, -0.25], [-0.25, np.nan]]), ["$a$", "b"], "r")
    assert [text.get_text() for text in ax.texts] == ["1.00", "-0.25", "-0.25"]
    assert [label.get_text() for label in ax.get_xticklabels()] == [r"\$a\$", "b"]
