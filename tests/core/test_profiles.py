"""`get.profiles` in the forms that other packages take."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import unbulk as ub
from unbulk._core.blocks import dense, take_rows
from unbulk._core.results import result_keys

EPCAM, PTPRC, CXCL8 = "ENSG00000119888", "ENSG00000081237", "ENSG00000169429"


def test_ids_become_distinct_symbols_and_symbols_stay(cohort, round_trip):
    # G40 is the lymphocytes' own gene, and the two rows of PTPRC differ in level.
    names = {"G0": f"{EPCAM}.11", "G1": "3815", "G2": "IL8", "G3": "ENSG00000999999", "G40": PTPRC, "G41": f"{PTPRC}.2"}
    cohort.var_names = pd.Index(cohort.var_names.map(lambda name: names.get(name, name)), name="gene_id")
    profiles = round_trip(ub.get.profiles(cohort, "Cancer"))
    assert profiles.var_names[:4].tolist() == ["EPCAM", "KIT", "IL8", "ENSG00000999999"]
    stronger = 40 + cohort.X[:, 40:42].sum(axis=0).argmax()
    assert profiles.var_names[stronger] == "PTPRC"
    assert profiles.var_names.is_unique
    plain = ub.get.profiles(cohort, "Cancer", symbols=False)
    assert plain.var_names.tolist() == profiles.var["gene_id"].tolist() == cohort.var_names[:-1].tolist()
    np.testing.assert_array_equal(plain.X, profiles.X)


def test_an_id_does_not_take_a_name_that_is_in_use_and_probes_take_their_symbols(cohort):
    cohort.var_names = ["CXCL8", CXCL8, *cohort.var_names[2:]]
    assert ub.get.profiles(cohort, "Cancer").var_names[:2].tolist() == ["CXCL8", CXCL8]
    cohort.var_names = [f"{i}_at" for i in range(cohort.n_vars)]
    cohort.var["symbol"] = ["EPCAM", *[None] * (cohort.n_vars - 1)]
    assert ub.get.profiles(cohort, "Cancer").var_names[:2].tolist() == ["EPCAM", "1_at"]


@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_matrix, da.from_array])
def test_stacked_rows_are_each_parts_own(make_cohort, wrap):
    cohort = make_cohort(wrap)
    stacked = ub.get.profiles(cohort)
    assert type(stacked.X) is type(cohort.X)
    assert stacked.obs_names.is_unique
    values = dense(take_rows(stacked.X, slice(None)))
    for part, shares in ub.get.fractions(cohort).items():
        rows, present = (stacked.obs["cell_type"] == part).to_numpy(), (shares >= 0.01).to_numpy()
        assert stacked.obs["sample"][rows].tolist() == shares.index[present].tolist()
        np.testing.assert_array_equal(stacked.obs["fraction"][rows], shares[present])
        np.testing.assert_array_equal(stacked.obs["age"][rows], cohort.obs["age"][present])
        np.testing.assert_allclose(
            values[rows], dense(take_rows(ub.get.profiles(cohort, part).X, slice(None)))[present]
        )
    assert ub.get.profiles(cohort, min_fraction=0).n_obs == 3 * cohort.n_obs > stacked.n_obs


def test_one_part_keeps_every_sample_unless_asked(cohort):
    whole = ub.get.profiles(cohort, "Cancer")
    least = whole.obs["fraction"].median()
    kept = ub.get.profiles(cohort, "Cancer", min_fraction=least)
    assert whole.n_obs == cohort.n_obs > kept.n_obs
    pd.testing.assert_frame_equal(kept.to_df(), whole[whole.obs["fraction"] >= least].to_df())


def test_stacked_parts_save_and_keep_the_users_columns(make_cohort, round_trip):
    cohort = make_cohort(reliability=np.tile([0.1, 0.2, 0.3], (300, 1)))
    cohort.obs["sample"] = "mine"
    stacked = round_trip(ub.get.profiles(cohort, ["T/NK (CD8+)", "Cancer"]))
    assert stacked.obs["cell_type"].cat.categories.tolist() == ["T/NK (CD8+)", "Cancer"]
    assert (stacked.obs["bulk_sample"] == "mine").all()
    assert stacked.varm["reliability"].iloc[0].tolist() == [0.2, 0.1]
    with pytest.raises(KeyError, match="Unknown part 'B'"):
        ub.get.profiles(cohort, ["Cancer", "B"])
    with pytest.raises(ValueError, match="no part to stack"):
        ub.get.profiles(cohort, [])


def test_a_type_that_no_sample_shows_stacks_to_no_rows(make_cohort):
    cohort = make_cohort(reliability=np.full((300, 3), 0.5))
    (key,) = result_keys(cohort, "decomposition")
    cohort.uns[key]["all_parts"].append("Neuron")
    stacked = ub.get.profiles(cohort, ["Neuron", "Cancer"])
    np.testing.assert_array_equal(stacked.X, ub.get.profiles(cohort, ["Cancer"]).X)
    assert set(stacked.obs["cell_type"]) == {"Cancer"}
    assert not stacked.varm["reliability"]["Neuron"].any()
