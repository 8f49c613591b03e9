import pytest

import unbulk as ub


@pytest.mark.parametrize("options", [{}, {"model": "paper"}], ids=["default", "paper"])
def test_tumeric(simulated, options, assert_unchanged):
    bulk = ub.tl.tumeric(simulated[0], "dna_purity", groupby="subtype", n_bootstraps=50, copy=True, **options)
    estimates, cancer = ub.get.mean_profiles(bulk, intervals=True), ub.get.profiles(bulk, "cancer")
    assert_unchanged(estimates=estimates, cancer=cancer, fractions=ub.get.fractions(bulk), rtol=1e-4)


@pytest.mark.parametrize("method", ["prism", "tumeric"])
def test_crosstalk(decomposed, given, method, assert_unchanged):
    bulk = ub.tl.crosstalk(decomposed if method == "prism" else given, n_bootstraps=20, copy=True)
    table = ub.get.crosstalk(bulk)
    assert_unchanged(scores=table.sort_values(list(table.select_dtypes(exclude="number"))), rtol=1e-3)
