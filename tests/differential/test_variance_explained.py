import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import unbulk as ub


def test_agrees_with_statsmodels(cohort):
    ub.tl.variance_explained(cohort, min_fraction=0.1)
    table = ub.get.variance_explained(cohort, part="Fibroblast").set_index("gene")
    kept = cohort[ub.get.fractions(cohort)["Fibroblast"] >= 0.1]
    assert kept.n_obs < cohort.n_obs
    shares = sm.add_constant(ub.get.fractions(kept).rank())
    bulk, own = kept.to_df().div(kept.X.sum(axis=1), axis=0).rank(), ub.get.profiles(kept, "Fibroblast").to_df().rank()
    for gene in cohort.var_names[:5]:
        before, after = sm.OLS(bulk[gene], shares).fit(), sm.OLS(own[gene], shares).fit()
        captured = sm.OLS(bulk[gene], shares.assign(own=own[gene])).fit().rsquared - before.rsquared
        np.testing.assert_allclose(
            table.loc[gene, ["before", "after", "pvalue_before", "pvalue_after", "captured"]].astype(float),
            [before.rsquared, after.rsquared, before.f_pvalue, after.f_pvalue, captured],
            rtol=1e-6,
        )


def test_decomposition_removes_composition_from_a_types_own_genes(simulate):
    bulk = simulate().decompose()
    ub.tl.variance_explained(bulk)
    own = ub.get.variance_explained(bulk, part="Fibroblast").query("share > 0.8")
    assert own["before"].median() > 0.6 > 0.2 > own["after"].median()


def test_permuted_shares_explain_what_chance_does(simulate):
    bulk, rng, tables = simulate(60, 40).decompose(), np.random.default_rng(0), []
    for _ in range(30):
        bulk.obsm["prism_fractions"].iloc[:] = rng.permutation(bulk.obsm["prism_fractions"].to_numpy())
        ub.tl.variance_explained(bulk, parts="Cancer")
        tables.append(ub.get.variance_explained(bulk))
    assert stats.kstest(np.concatenate([table["pvalue_before"] for table in tables]), "uniform").statistic < 0.1
    assert np.mean([table["before"].mean() for table in tables]) == pytest.approx(tables[0]["chance"][0], rel=0.2)


def test_a_rare_part_is_nan_and_too_few_samples_are_refused(cohort):
    with pytest.warns(UserWarning, match="are NaN"):
        ub.tl.variance_explained(cohort, min_fraction=0.55)
    assert ub.get.variance_explained(cohort).groupby("cell_type")["after"].count().tolist() == [200, 0, 0]
    with pytest.raises(ValueError, match="No residual degrees of freedom"):
        ub.tl.variance_explained(cohort[:5].copy())
