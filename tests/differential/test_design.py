import numpy as np
import pandas as pd
import pytest

import unbulk as ub

BAD_DESIGNS = {
    "confounded": ({"site": np.resize(["a", "b"], 40)}, {"covariates": ["site"]}, "'site' is confounded with 'group'"),
    "repeated covariate": (
        {"age": np.arange(40.0), "months": 12 * np.arange(40.0)},
        {"covariates": ["age", "months"]},
        "'months' is confounded with 'age'",
    ),
    "group as covariate": ({}, {"covariates": "group"}, "confounded with itself"),
    "constant": ({"sex": "female"}, {"covariates": ["sex"]}, "'sex' is the same in all"),
    "no degrees of freedom": ({}, {"covariates": ["patient"]}, "residual degrees of freedom.*39 for 'patient'"),
    "group of one": ({"group": ["control"] * 39 + ["treated"]}, {}, "group of one.*'treated'"),
    "one patient": ({"patient": ["a", "b", "c", "b"] * 10}, {"patient_key": "patient"}, "only one patient.*'treated'"),
    "one group": ({"group": "control"}, {}, "Two groups are needed"),
    "empty covariate": ({"age": np.nan}, {"covariates": ["age"]}, "has no values"),
    "numbers as text": (
        {"age": [*map(str, range(39)), "unknown"]},
        {"covariates": ["age"]},
        "numbers stored as text, because of 'unknown'",
    ),
    "level in percent": ({}, {"confidence": 95}, "between 0 and 1"),
}


@pytest.mark.parametrize("tool", ["differential", "composition"])
@pytest.mark.parametrize("case", BAD_DESIGNS)
def test_a_bad_design_names_its_cause_and_changes_nothing(cohort, tool, case):
    columns, options, message = BAD_DESIGNS[case]
    cohort.obs = cohort.obs.assign(**columns)
    with pytest.raises(ValueError, match=message):
        getattr(ub.tl, tool)(cohort, "group", reference="control", **options)
    assert list(cohort.uns) == ["prism"]


def test_an_unknown_reference_lists_the_groups(cohort):
    with pytest.raises(KeyError, match="'control', 'treated'"):
        ub.tl.differential(cohort, "group", reference="Control")


@pytest.mark.parametrize(("labels", "reference"), [([1, 0], 1), ([True, False], True), ([1.0, 0.0], 1)])
def test_groups_may_be_numbers_or_truth_values(cohort, labels, reference):
    expected = ub.get.composition(ub.tl.composition(cohort, "group", reference="control", copy=True))
    cohort.obs["group"] = np.resize(labels, 40)
    ub.tl.composition(cohort, "group", reference=reference)
    pd.testing.assert_series_equal(ub.get.composition(cohort)["log2fc"], expected["log2fc"])


@pytest.mark.parametrize(
    ("formula", "reference", "message"),
    [
        ("~ group * nothing", None, "Unknown obs column 'nothing'"),
        ("y ~ group", None, "no left side"),
        ("~ 0 + group", None, "needs an intercept"),
        ("~ group +* (", None, "Cannot read the formula"),
        ("~ np.log(dose)", None, "not finite"),
        ("~ group * dose", "placebo", "0 of the formula's columns"),
        ("~ group * dose", {"group": "placebo"}, "Unknown reference 'placebo'"),
    ],
)
def test_a_bad_formula_names_its_cause(cohort, formula, reference, message):
    cohort.obs["dose"] = np.arange(40.0)
    with pytest.raises((ValueError, KeyError), match=message):
        ub.tl.composition(cohort, formula, reference=reference)


@pytest.mark.parametrize("column", ["Patient ID", "donor", None])
def test_patients_are_found_by_their_column_or_their_barcodes(cohort, column):
    patients = np.arange(40) // 4 * 2 + np.arange(40) % 2
    cohort.obs = cohort.obs.drop(columns="patient").assign(who=patients, case=np.arange(40) < 20)
    expected = ub.get.composition(ub.tl.composition(cohort, "group", patient_key="who", copy=True))
    if column:
        cohort.obs[column] = patients
    else:
        cohort.obs_names = [f"TCGA-AA-{patient:04d}-{sample:02d}" for sample, patient in enumerate(patients)]
    pd.testing.assert_frame_equal(ub.get.composition(ub.tl.composition(cohort, "group", copy=True)), expected)
