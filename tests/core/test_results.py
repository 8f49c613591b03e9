import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unbulk._core.decomposition import read_decomposition, write_decomposition
from unbulk._core.results import read_result, safe_names, write_result

PARTS = ["T/NK", "T_NK", "t_nk", "_index"]


@pytest.fixture
def adata():
    return ad.AnnData(np.ones((3, 2)), obs=pd.DataFrame(index=list("abc")), var=pd.DataFrame(index=list("xy")))


def decompose(adata, key="fit", layers=PARTS):
    write_decomposition(
        adata,
        key,
        method="prism",
        parts=PARTS,
        malignant=None,
        sample_tables={"fractions": np.arange(12.0).reshape(3, 4)},
        gene_tables={"mean": np.arange(16.0).reshape(2, 2, 4)},
        layers={part: adata.X * PARTS.index(part) for part in layers},
        covered=np.array([True, False]),
        obs={},
        var={},
        params={"layer": None, "sizes": (1, 2)},
        groups=["a/b"],
    )


@given(st.lists(st.text("aA/\\_.:", max_size=3)))
def test_safe_names_are_distinct_on_any_file_system(labels):
    names = safe_names(labels)
    assert len({name.casefold() for name in names}) == len(labels)
    assert not any(set(name) & set("/\\:") or name in ("", ".", "..") for name in names)


def test_clashing_labels_survive_saving_and_reordering(adata, round_trip):
    decompose(adata)
    result = read_decomposition(round_trip(adata)[["c", "a"], ["y"]])
    assert result.fractions.loc["c"].to_dict() == dict(zip(PARTS, [8, 9, 10, 11], strict=True))
    assert list(result.gene_table("mean", "a/b").loc["y"]) == [12, 13, 14, 15]
    assert [result.contribution(part)[0, 0] for part in PARTS] == [0, 1, 2, 3]


def test_a_second_run_leaves_nothing_of_the_first(adata):
    decompose(adata)
    decompose(adata, layers=["T/NK"])
    assert [name for name in adata.layers if name] == ["fit_T_NK"]


def test_a_result_can_be_redone_after_concatenation(adata):
    decompose(adata)
    joined = ad.concat([adata[:1], adata[1:]])
    decompose(joined)
    assert read_decomposition(joined).fractions.shape == (3, 4)


@pytest.mark.parametrize(("key", "message"), [("mine", "holds something"), ("age", "overwrite"), ("a/b", "plain name")])
def test_the_users_own_data_is_never_overwritten(adata, key, message):
    adata.uns["mine"], adata.obs["age"] = 1, 50
    with pytest.raises(ValueError, match=message):
        write_result(adata, key, "test", {}, obs={"": 0}, var={"": 0})
    assert (dict(adata.uns), list(adata.obs["age"]), list(adata.var)) == ({"mine": 1}, [50] * 3, [])


def test_keys_are_found_or_listed(adata):
    with pytest.raises(KeyError, match=r"Run `tl\.prism`"):
        read_decomposition(adata)
    decompose(adata, "one")
    decompose(adata, "two")
    with pytest.raises(ValueError, match="'one', 'two'"):
        read_decomposition(adata)
    with pytest.raises(KeyError, match="'one', 'two'"):
        read_decomposition(adata, "three")
    adata.uns["two"]["format_version"] = 99
    with pytest.raises(ValueError, match="Upgrade"):
        read_result(adata, "two", "decomposition")


def test_a_result_of_another_kind_is_not_replaced(adata):
    write_result(adata, "first", "decomposition", {}, obs={"scale": np.ones(adata.n_obs)})
    with pytest.raises(ValueError, match="holds a decomposition result"):
        write_result(adata, "first", "differential", {})
    assert adata.uns["first"]["kind"] == "decomposition"
    assert "first_scale" in adata.obs
