import pytest

import unbulk as ub

SINGLE = 5e-4


def tables(bulk):
    return {
        "fractions": ub.get.fractions(bulk),
        "cancer": ub.get.profiles(bulk, "Cancer"),
        "fibroblast": ub.get.profiles(bulk, "Fibroblast"),
        "means": ub.get.mean_profiles(bulk),
    }


def test_adaptive(decomposed, assert_unchanged):
    extras = {"sd": decomposed.obsm["prism_fraction_sd"], "reliability": ub.get.reliability(decomposed)}
    assert_unchanged(**tables(decomposed), **extras, misfit=decomposed.obs["prism_misfit"], rtol=SINGLE)


def test_adaptive_with_purity(simulated, simulated_reference, assert_unchanged):
    bulk = ub.tl.prism(simulated[0][:40], simulated_reference, purity_key="dna_purity", copy=True)
    assert_unchanged(**tables(bulk), rtol=SINGLE)


def test_missing_type(simulated, simulated_reference, assert_unchanged):
    reference = simulated_reference[simulated_reference.obs["cell_type"] != "Endothelial"].copy()
    bulk = ub.tl.prism(simulated[0][:40], reference, unknown=True, copy=True)
    assert_unchanged(fractions=ub.get.fractions(bulk), rtol=SINGLE)


def test_validation(simulated_reference, assert_unchanged):
    reference = ub.tl.validate_reference(simulated_reference, n_folds=2, n_mixtures=40, copy=True)
    assert_unchanged(validation=ub.get.validation(reference), rtol=10 * SINGLE)


@pytest.mark.parametrize("replicate_key", [None, "patient"])
def test_published_prism(simulated, simulated_reference, replicate_key, assert_unchanged):
    bulk = ub.tl.prism(simulated[0][:12], simulated_reference, model="paper", replicate_key=replicate_key, copy=True)
    assert_unchanged(**tables(bulk), dispersion=bulk.varm["prism_dispersion"], rtol=SINGLE)


def test_scale_factors_and_clusters(simulated, assert_unchanged):
    cells = simulated[1][::5].copy()
    ub.pp.scale_factors(cells)
    ub.tl.cluster(cells)
    assert_unchanged(scale=cells.obs["scale_factor"], sizes=cells.obs["cluster"].value_counts())
