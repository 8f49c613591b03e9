import unbulk as ub


def test_differential(decomposed, assert_unchanged):
    bulk = ub.tl.differential(decomposed, "phase", reference="before", patient_key="patient", copy=True)
    table = ub.get.differential(bulk).sort_values(["gene", "cell_type"])
    assert_unchanged(tests=table, rtol=5e-3)


def test_contrasts(given, assert_unchanged):
    assert_unchanged(contrasts=ub.get.contrasts(given, "basal").sort_index(), rtol=1e-3)


def test_composition(given, assert_unchanged):
    bulk = ub.tl.composition(given, "phase", reference="before", patient_key="patient", copy=True)
    assert_unchanged(tests=ub.get.composition(bulk), rtol=1e-4)


def test_specificity_and_variance(decomposed, assert_unchanged):
    bulk = ub.tl.specificity(decomposed, copy=True)
    ub.tl.variance_explained(bulk)
    specificity = ub.get.specificity(bulk).drop(columns=["log2fc", "margin"])
    assert_unchanged(specificity=specificity, variance=ub.get.variance_explained(bulk), rtol=1e-3)
