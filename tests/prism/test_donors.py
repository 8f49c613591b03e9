import anndata as ad
import numpy as np
import pandas as pd
import pytest

import unbulk as ub


def labelled(n=240, **columns):
    """Simulated cells of two types, with these columns repeated along them."""
    obs = pd.DataFrame({"cell_type": np.repeat(["A", "B"], n // 2)}, [f"c{index}" for index in range(n)])
    obs = obs.assign(**{name: np.resize(np.array(values), n) for name, values in columns.items()})
    return ad.AnnData(np.random.default_rng(0).poisson(5, (n, 30)) + np.arange(n)[:, None] % 7, obs)


@pytest.mark.parametrize("summarise", [ub.pp.reference, ub.pp.reference_from_profiles])
@pytest.mark.parametrize("name", ["patient", "donor_id", "Donor", "Patient ID"])
def test_a_plain_column_gives_the_donors(summarise, name, caplog):
    cells = labelled(**{name: ["P1", "P2", "P3", None]})
    with caplog.at_level("INFO", "unbulk"):
        found = summarise(cells, "cell_type")
    assert f"donors from obs[{name!r}]" in caplog.text
    assert found.obs["patient"].tolist() == ["P1", "P2", "P3", "unknown"] * 2
    np.testing.assert_array_equal(found.X, cells.X.reshape(2, 30, 4, 30).sum(axis=1).reshape(8, 30))
    assert summarise(cells, "cell_type", patient_key=False).obs["patient"].tolist() == ["all"] * 2


@pytest.mark.parametrize(
    "columns",
    [{"submitter_id": range(240)}, {"case": ["case", "control"]}, {"patient": [True, False]}, {"donor": [np.nan]}],
    ids=["each cell", "condition", "boolean", "empty"],
)
def test_other_columns_of_such_a_name_are_no_donors(columns):
    with pytest.warns(UserWarning, match="one donor"):
        assert ub.pp.reference(labelled(**columns), "cell_type").n_obs == 2
    assert ub.pp.reference(labelled(**columns, donor_id=[1, 2, 3]), "cell_type").n_obs == 6


def test_a_profile_may_be_its_donors_only_one_but_a_state_is_no_donor():
    profiles = labelled(12, patient=range(12), state=range(12))
    assert ub.pp.reference_from_profiles(profiles, "cell_type").obs["patient"].nunique() == 12
    assert ub.pp.reference_from_profiles(profiles, "cell_type", state_key="state").obs["patient"].nunique() == 1
    assert ub.pp.reference_from_profiles(labelled(patient=range(240)), "cell_type").n_obs == 2


def test_several_columns():
    def donors(**columns):
        return sorted(ub.pp.reference(labelled(**columns), "cell_type").obs["patient"].unique())

    assert donors(case=["x", "y", "z"], donor=list("abcdef")) == list("abcdef")
    assert donors(patient=[*"123", None, None], donor=[None, None, None, *"12"]) == [*"123", "donor 1", "donor 2"]
    with pytest.warns(UserWarning, match="'patient'.*'donor'.* disagree"):
        assert donors(donor=["x", "y"], patient=list("abc")) == list("abc")


def test_of_thousands_of_donors_the_largest_stay_apart():
    cells = labelled(48_000, donor=[*range(1900), *range(1800, 1900)])
    found = ub.pp.reference(cells, "cell_type")
    assert set(found.obs["patient"]) == {*map(str, range(1800, 1900)), "unknown"}
    np.testing.assert_array_equal(found.X.sum(axis=0), cells.X.sum(axis=0))
    assert ub.pp.reference(cells, "cell_type", patient_key="donor").n_obs == 3800
