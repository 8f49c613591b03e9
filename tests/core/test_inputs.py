import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest

from unbulk._core.inputs import modality, obs_groups, preview, working_copy


def samples(names, gene):
    return ad.AnnData(np.ones((len(names), 1)), obs=pd.DataFrame(index=list(names)), var=pd.DataFrame(index=[gene]))


def test_the_modality_is_named_or_evident():
    data = md.MuData({"protein": samples("ab", "p"), "RNA": samples("ba", "r")})
    assert modality(data) is data["RNA"]
    assert modality(data, "protein") is data["protein"]
    with pytest.raises(ValueError, match="'x', 'y'"):
        modality(md.MuData({"x": samples("a", "p"), "y": samples("a", "r")}))
    with pytest.raises(ValueError, match="needs a MuData"):
        modality(data["RNA"], "rna")
    with pytest.raises(TypeError, match="read_bulk"):
        modality(pd.DataFrame())


def test_shared_columns_are_joined_by_name():
    data = md.MuData({"protein": samples("abc", "p"), "rna": samples("ca", "r")})
    data.obs["grade"] = pd.Categorical(pd.Series({"a": 1, "b": 2, "c": 3})[data.obs_names], [3, 2, 1])
    groups = obs_groups(data, "grade")
    assert groups.to_dict() == {"c": "3", "a": "1"}
    assert list(groups.cat.categories) == ["3", "1"]


def test_a_copy_of_a_backed_file_is_in_memory(tmp_path):
    samples("ab", "g").write_h5ad(tmp_path / "data.h5ad")
    assert not working_copy(ad.read_h5ad(tmp_path / "data.h5ad", backed="r"), copy=True).isbacked


def test_long_lists_are_cut_short():
    assert preview(range(5), most=2) == "'0', '1' and 3 more"
