"""The adaptive model on the cohorts and references that users really have."""

import anndata as ad
import numpy as np
import pytest

import unbulk as ub


def fit(bulk, reference, **options):
    return ub.tl.prism(bulk, reference, profiles=False, copy=True, **options)


def cancer_error(fitted):
    return (ub.get.fractions(fitted) - fitted.obsm["true_fractions"])["Cancer"].abs()


def test_one_sample(bulk, reference, error):
    alone = ub.tl.prism(bulk[[3]], reference, copy=True)
    assert error(alone) < 0.06
    assert np.isfinite(ub.get.fraction_intervals(alone)).all()
    assert np.isfinite(ub.get.reliability(alone)).all(axis=None)


def test_one_donor(bulk, cells, error):
    with pytest.warns(UserWarning, match="one donor"):
        reference = ub.pp.reference(cells[cells.obs["patient"] == "D1"], "cell_type", malignant="Cancer")
    assert error(fit(bulk, reference)) < 0.05


def test_no_malignant_type(bulk, cells, error):
    reference = ub.pp.reference(cells, "cell_type", patient_key="patient")
    assert error(fit(bulk, reference)) < 0.04
    with pytest.raises(ValueError, match="malignant="):
        fit(bulk, reference, purity_key="dna_purity")


def test_states(bulk, cells, error):
    reference = ub.pp.reference(cells, "cell_type", patient_key="patient", state_key="cell_state", malignant="Cancer")
    assert error(fit(bulk, reference)) < 0.03


@pytest.mark.parametrize(("n_types", "n_patients", "limit"), [(2, 4, 0.03), (30, 3, 0.01), (5, 80, 0.02)])
def test_few_types_many_types_and_many_rows(invented, error, n_types, n_patients, limit):
    bulk, summed = invented(n_types, n_patients=n_patients, n_samples=10)
    malignant = "type 1" if n_types < 30 else None  # a cancer is let differ far more than these invented types do
    fitted = fit(bulk, ub.pp.reference_from_profiles(summed, "cell_type", patient_key="patient", malignant=malignant))
    assert (fitted.obs["prism_status"] == "converged").all()
    assert error(fitted) < limit


def test_a_panel_of_300_genes(bulk, reference, error):
    panel, truth = bulk[:, np.random.default_rng(0).permutation(1200)[:300]].copy(), bulk.obsm["true_fractions"]
    panel.obsm["true_fractions"] = truth * 0 + np.transpose(
        [panel.layers[f"true_{part}"].sum(axis=1) / panel.X.sum(axis=1) for part in truth]
    )
    assert error(fit(panel, reference)) < 0.04


@pytest.mark.parametrize("unit", ["mean per cell", "cpm", "shares"])
def test_a_reference_of_averages(bulk, cells, error, unit):
    means = cells.to_df().groupby(cells.obs["cell_type"], observed=True).mean()
    if unit != "mean per cell":
        means = means.div(means.sum(axis=1), axis=0) * (1e6 if unit == "cpm" else 1)
    profiles = ad.AnnData(means.rename(index=str).rename_axis(None))
    profiles.obs["cell_type"] = profiles.obs_names
    reference = ub.pp.reference_from_profiles(profiles, "cell_type", malignant="Cancer", unit="linear")
    assert error(fit(bulk, reference)) < 0.04


@pytest.mark.parametrize("unit", ["tpm", "cpm"])
def test_other_units_give_the_shares_of_counts(bulk, reference, fitted, unit):
    values = bulk.X / (bulk.var["length"].to_numpy() if unit == "tpm" else 1)
    bulk.X = 1e6 * values / values.sum(axis=1, keepdims=True)
    ub.tl.prism(bulk, reference, unit=unit)
    np.testing.assert_allclose(ub.get.fractions(bulk), ub.get.fractions(fitted), atol=0.02)
    parts = [ub.get.profiles(bulk, part, normalize=False).X for part in ub.get.fractions(bulk)]
    np.testing.assert_allclose(sum(parts), bulk.X, rtol=1e-5)


@pytest.mark.parametrize("has_sizes", [True, False])
def test_purity_pulls_the_cancer_share_towards_it(bulk, cells, reference, has_sizes):
    if not has_sizes:
        reference = ub.pp.reference_from_profiles(reference, "cell_type", patient_key="patient", malignant="Cancer")
    slip = np.resize([0.1, -0.1], 48)
    bulk.obs["off"] = (bulk.obs["true_purity"] + slip).clip(0.02, 0.98)
    free, true, off = (fit(bulk, reference, purity_key=key) for key in (None, "true_purity", "off"))
    # Cancer cells hold more RNA than others, so purity taken as a share of RNA would make the fit worse.
    assert cancer_error(true).mean() < cancer_error(free).mean() + 0.003
    assert (np.sign((ub.get.fractions(off) - ub.get.fractions(true))["Cancer"]) == np.sign(slip)).mean() > 0.9
    assert (true.obsm["prism_fraction_sd"]["Cancer"] < free.obsm["prism_fraction_sd"]["Cancer"]).mean() > 0.9
    np.testing.assert_allclose(ub.get.fractions(true).sum(axis=1), 1)


def test_known_purities_teach_the_cohort_but_bind_only_their_own_samples(bulk, reference, fitted):
    known = np.arange(48) % 3 > 0
    bulk.obs["purity"] = (bulk.obs["true_purity"] - 0.15).clip(0.02).where(known)
    moved = (ub.get.fractions(fit(bulk, reference, purity_key="purity")) - ub.get.fractions(fitted))["Cancer"]
    assert moved[known].mean() < 1.2 * moved[~known].mean() < 0


def test_each_batch_gets_its_own_platform_effect(bulk, reference):
    bulk.obs["batch"] = np.resize(["old", "old", "new", "new"], 48)
    is_new, rng = (bulk.obs["batch"] == "new").to_numpy(), np.random.default_rng(0)
    bulk.X[is_new] = rng.poisson(bulk.X[is_new] * rng.lognormal(0, 0.7, 1200))
    apart, together = fit(bulk, reference, library_key="batch"), fit(bulk, reference)
    np.testing.assert_allclose(
        ub.get.fractions(apart)[is_new], ub.get.fractions(fit(bulk[is_new], reference)), atol=1e-5
    )
    assert cancer_error(apart).mean() < 0.06
    assert ub.get.reliability(apart)["Fibroblast"].max() > 0.5
    assert not np.allclose(ub.get.fractions(apart), ub.get.fractions(together), atol=1e-3)
