"""A frozen reference makes each sample's result its own."""

import numpy as np
import pytest

import unbulk as ub


@pytest.fixture(scope="module")
def frozen(small, reference):
    return ub.pp.freeze_reference(reference, small[0])


def assert_same_samples(fit, expected):
    expected = expected[fit.obs_names, fit.var_names]
    np.testing.assert_allclose(ub.get.fraction_intervals(fit), ub.get.fraction_intervals(expected), atol=1e-5)
    np.testing.assert_allclose(fit.obs["prism_misfit"], expected.obs["prism_misfit"], atol=1e-5)
    np.testing.assert_allclose(fit.layers["prism_Cancer"], expected.layers["prism_Cancer"], rtol=2e-3, atol=0.01)


def test_the_cohort_keeps_its_results_after_saving(bulk, frozen, fitted, round_trip):
    ub.tl.prism(bulk, round_trip(frozen))
    assert_same_samples(bulk, fitted)
    np.testing.assert_allclose(ub.get.reliability(bulk), ub.get.reliability(fitted))


def test_a_new_biopsy_does_not_depend_on_its_company(bulk, reference, error):
    frozen = ub.pp.freeze_reference(reference, bulk[:36])
    together = ub.tl.prism(bulk[36:], frozen, copy=True)
    assert_same_samples(ub.tl.prism(bulk[[41]], frozen, copy=True), together)
    assert error(together) < 0.03


def test_genes_in_another_order(bulk, frozen, fitted):
    rng = np.random.default_rng(0)
    shuffled = ub.tl.prism(bulk[:5, rng.permutation(1200)], frozen[:, rng.permutation(1200)].copy(), copy=True)
    np.testing.assert_allclose(ub.get.fractions(shuffled), ub.get.fractions(fitted)[:5], atol=1e-3)
    expected = fitted[:5, shuffled.var_names]
    assert (np.abs(shuffled.layers["prism_Cancer"] - expected.layers["prism_Cancer"]) <= 0.02 * expected.X).all()


def test_missing_and_extra_genes(bulk, frozen, fitted):
    later = bulk[:5, np.arange(1200) % 10 > 0].copy()
    later.var_names = ["novel", *later.var_names[1:]]
    ub.tl.prism(later, frozen)
    np.testing.assert_allclose(ub.get.fractions(later), ub.get.fractions(fitted)[:5], atol=0.04)
    assert (ub.get.reliability(later).loc["novel"] == 0).all()


@pytest.mark.parametrize(("malignant", "round_trip"), [("Cancer", "h5ad"), (None, "zarr")], indirect=["round_trip"])
def test_unknown_and_purity_are_frozen_too(bulk, cells, malignant, round_trip):
    cells = cells[cells.obs["cell_type"] != "Fibroblast"].copy()
    cells.obs["cell_type"] = cells.obs["cell_type"].cat.rename_categories({"T cell": "T/NK (CD8+)"})
    reference = ub.pp.reference(cells, "cell_type", patient_key="patient", malignant=malignant)
    options = {"purity_key": malignant and "dna_purity"}
    frozen = round_trip(ub.pp.freeze_reference(reference, bulk, unknown=True, **options))
    biopsy = ub.tl.prism(bulk[[7]], frozen, copy=True, **options)
    assert {"unknown", "T/NK (CD8+)"} < set(ub.get.fractions(biopsy))
    assert_same_samples(biopsy, ub.tl.prism(bulk, reference, unknown=True, copy=True, **options))


def test_freezing_changes_neither_input(bulk, reference):
    before = repr(bulk), repr(reference)
    ub.pp.freeze_reference(reference, bulk[:4])
    assert (repr(bulk), repr(reference)) == before


def test_what_would_change_its_terms_is_refused(bulk, frozen):
    for options in ({"library_key": "site"}, {"unknown": True}, {"keep_genes": ["COL1A1"]}):
        with pytest.raises(ValueError, match="learns nothing new"):
            ub.tl.prism(bulk, frozen, **options)
    with pytest.raises(ValueError, match="frozen with the types"):
        ub.tl.prism(bulk, frozen[frozen.obs["cell_type"] != "B cell"])
    with pytest.raises(ValueError, match="frozen already"):
        ub.pp.freeze_reference(frozen, bulk)
