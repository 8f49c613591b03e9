"""Holding out a reference's own patients."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import unbulk as ub
from unbulk._prism import validation


@pytest.fixture(scope="module")
def validated(reference):
    return ub.tl.validate_reference(ub.pp.merge_types(reference, {"T cell": "T/NK ($CD8+$)"}), copy=True)


def test_errors_are_those_of_the_mixtures(validated):
    types, mixtures = ub.get.validation(validated), ub.get.validation(validated, kind="mixtures")
    gaps = (mixtures["estimate"] - mixtures["truth"]).groupby(mixtures["cell_type"], observed=True)
    np.testing.assert_allclose(types["bias"], gaps.mean())
    np.testing.assert_allclose(types["rmse"], gaps.agg(lambda gap: np.sqrt((gap**2).mean())))
    np.testing.assert_allclose(mixtures.groupby("mixture")[["truth", "estimate"]].sum(), 1)
    assert 0.1 < (mixtures["truth"] == 0).mean() < 0.3
    assert (types["held_out"] == "patients").all()
    assert types["n_held_out"].min() >= 6
    assert types["rmse"].max() < 0.06
    assert types["detection_limit"].between(0, 0.2, inclusive="right").all()
    assert (ub.get.validation(validated, kind="pairs")["advice"] != "merge").all()


def test_detection_limit_of_known_noise():
    rng = np.random.default_rng(0)
    truth = np.tile(np.r_[np.zeros(4000), rng.uniform(0, 0.1, 8000)], (2, 1)).T
    errors = validation.type_errors(truth, truth * [1, 0] + rng.normal(0, 0.01, truth.shape))
    np.testing.assert_allclose(errors["background"], 0.01645, rtol=0.1)
    np.testing.assert_allclose(errors["detection_limit"], [0.01645 + 0.01282, np.inf], rtol=0.1)


def test_each_patient_is_held_out_whole_and_once(reference, monkeypatch):
    seen, fit = [], validation._fit
    monkeypatch.setattr(validation, "_fit", lambda rows, *rest: seen.append(rows.row_patient) or fit(rows, *rest))
    ub.tl.validate_reference(reference, n_mixtures=40, copy=True)
    rows = np.array([np.bincount(patients, minlength=8) for patients in seen])
    np.testing.assert_array_equal(np.sort(rows, axis=0).T, [[0, 6, 6, 6]] * 8)
    assert "validation" not in reference.uns


def test_split_counts_flatter_and_are_marked(cells, validated):
    labelled = cells.copy()
    is_cancer = labelled.obs["cell_type"] == "Cancer"
    labelled.obs["state"] = labelled.obs["patient"].astype(str).where(is_cancer, "only")
    reference = ub.pp.reference(labelled, "cell_type", state_key="state", patient_key=False, malignant="Cancer")
    ub.tl.validate_reference(reference, n_mixtures=80)
    types = ub.get.validation(reference)
    assert types.loc["Cancer", ["held_out", "n_held_out"]].tolist() == ["states", 8]
    assert set(types["held_out"].drop("Cancer")) == {"counts"}
    assert types.loc["Fibroblast", "rmse"] < ub.get.validation(validated).loc["Fibroblast", "rmse"]
    assert "Fibroblast (counts split)" in [text.get_text() for text in ub.pl.validation(reference).get_yticklabels()]


def test_a_type_of_one_patient_stays_in(reference):
    rows = reference[(reference.obs["cell_type"] != "B cell") | (reference.obs["patient"] == "D1")].copy()
    ub.tl.validate_reference(rows, n_mixtures=60)
    assert ub.get.validation(rows)["held_out"].eq("counts").loc[lambda split: split].index.tolist() == ["B cell"]
    assert ub.get.validation(rows)["r"].min() > 0.9


@pytest.mark.parametrize(("malignant", "advice"), [(None, "merge"), ("type 0", "anchor with purity_key")])
def test_look_alikes_are_named(invented, malignant, advice):
    _, summed = invented(5, twins=True, n_patients=6)
    reference = ub.pp.reference_from_profiles(summed, "cell_type", patient_key="patient", malignant=malignant)
    ub.tl.validate_reference(reference, n_folds=2, n_mixtures=60)
    pairs = ub.get.validation(reference, kind="pairs")
    assert pairs.loc[0, ["type_a", "type_b", "advice"]].tolist() == ["type 0", "type 1", advice]
    assert (pairs["advice"][1:] == "keep apart").all()
    assert pairs.loc[0, "merged_rmse"] < ub.get.validation(reference).loc["type 1", "rmse"] / 2
    ax = ub.pl.validation(reference, kind="pairs")
    assert ax.images[0].get_array()[1, 0] == pairs.loc[0, "traded"]
    assert ax.collections[0].get_offsets().tolist() == [[0, 1], [1, 0]]


def test_the_seed_decides_and_threads_do_not(reference):
    def run(**options):
        result = ub.tl.validate_reference(reference, n_folds=2, n_mixtures=20, copy=True, **options)
        return ub.get.validation(result, kind="mixtures")

    assert run(n_jobs=1).equals(first := run(n_jobs=3))
    assert not run(rng=1).equals(first)


def test_survives_saving(validated, round_trip):
    saved = round_trip(validated)
    for kind in ("types", "pairs", "mixtures"):
        tables = (ub.get.validation(one, kind=kind) for one in (saved, validated))
        pd.testing.assert_frame_equal(*tables, check_dtype=False, check_index_type=False, check_categorical=False)


def test_plots_show_the_tables(validated):
    types, mixtures = ub.get.validation(validated).sort_values("rmse"), ub.get.validation(validated, kind="mixtures")
    _, (left, right) = plt.subplots(ncols=2)
    lines = ub.pl.validation(validated, ax=left).lines[1:]
    np.testing.assert_array_equal([line.get_xdata() for line in lines], types[["bias", "rmse", "detection_limit"]].T)
    assert [text.get_text().replace("\\", "") for text in left.get_yticklabels()] == list(types.index)
    ub.pl.validation(validated, kind="mixtures", ax=right)
    np.testing.assert_array_equal(right.collections[0].get_offsets(), mixtures[["truth", "estimate"]])


def test_refusals(cells, reference, validated):
    for given, options, message in [
        (cells, {}, "not a summarised reference"),
        (reference[reference.obs["cell_type"] == "Cancer"], {}, "one type"),
        (reference, {"n_folds": 1}, "n_folds"),
        (reference, {"n_mixtures": 5}, "n_mixtures"),
    ]:
        with pytest.raises(ValueError, match=message):
            ub.tl.validate_reference(given, **options)
    with pytest.raises(KeyError, match="validate_reference"):
        ub.get.validation(reference)
    with pytest.raises(ValueError, match="subset"):
        ub.get.validation(validated[:10])
