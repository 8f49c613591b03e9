"""Several cohorts, joined on their shared genes."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import unbulk as ub


@pytest.fixture(scope="module")
def table(counts):
    return counts[:300]


def test_cohorts_with_other_ids_and_scales(table, human, write, tmp_path, round_trip):
    by_id = table.set_axis(human["id"][:300] + ".4")
    ad.AnnData(table.iloc[:280, 4:].T, obs=pd.DataFrame({"site": "lung"}, ["T4", "T5"])).write_h5ad(tmp_path / "c.h5ad")
    paths = [write(table.iloc[:, :2].to_csv(), "a.csv"), write(np.log2(by_id.iloc[:9:-1, 2:4] + 1).to_csv(), "b.csv")]
    ages = pd.Series(range(6), table.columns, name="age")
    bulk = round_trip(ub.pp.read_bulk([*paths, tmp_path / "c.h5ad"], obs=ages))
    pd.testing.assert_frame_equal(bulk.to_df().T, table[10:280], check_dtype=False)
    assert list(bulk.obs["batch"]) == list("aabbcc")
    assert list(bulk.obs["age"]) == list(range(6))
    assert set(table.index[:10]) <= set(bulk.uns["read_bulk"]["dropped_genes"])
    assert ub.pp.read_bulk(paths).obs["batch"].tolist() == list("aabb")


def test_a_dict_names_the_cohorts_and_folders_are_cohorts(table, write, tmp_path):
    for sample, folder in zip(table, "xxxyyy", strict=True):
        write(table[sample][: 200 + 50 * (folder == "y")].to_csv(sep="\t", header=False), f"{folder}/{sample}.counts")
    assert ub.pp.read_bulk([tmp_path / "x", tmp_path / "y"]).obs["batch"].tolist() == list("xxxyyy")
    own = ad.AnnData(table[["T5"]].T, obs=pd.DataFrame({"batch": [7]}, ["T5"]))
    assert ub.pp.read_bulk({"old": table[["T0"]], "new": own}).obs["batch"].tolist() == ["old", "new_7"]


def test_cohorts_that_cannot_be_joined(table):
    with pytest.raises(ValueError, match="a is counts, b is cpm"):
        ub.pp.read_bulk({"a": table.iloc[:, :3], "b": (table / table.sum() * 1e6).iloc[:, 3:]})
    with pytest.raises(ValueError, match="Duplicate sample names"):
        ub.pp.read_bulk([table, table])
