"""The adaptive model against simulated truth."""

import numpy as np
import pandas as pd
import pytest

import unbulk as ub


def tracking(fit, part):
    """Each gene's correlation, across samples, between a type's estimated and true log CPM."""
    truth = pd.DataFrame(fit.layers[f"true_{part}"], fit.obs_names, fit.var_names)
    return np.log1p(ub.get.profiles(fit, part).to_df()).corrwith(np.log1p(1e6 * truth.div(truth.sum(axis=1), axis=0)))


def level_error(fit, part):
    truth = fit.layers[f"true_{part}"]
    gaps = np.log((ub.get.profiles(fit, part).X + 10) / (1e6 * truth / truth.sum(axis=1, keepdims=True) + 10))
    return np.sqrt((gaps**2).mean())


@pytest.fixture(scope="module")
def paper(small, reference):
    return ub.tl.prism(small[0], reference, model="paper", copy=True)


def test_recovers_shares(fitted, error):
    assert (fitted.obs["prism_status"] == "converged").all()
    assert error(fitted) < 0.025
    assert ub.get.fractions(fitted).corrwith(fitted.obsm["true_fractions"]).min() > 0.93
    assert (ub.get.fractions(fitted, of="cells")["Cancer"] - fitted.obs["true_purity"]).abs().mean() < 0.06


def test_recovers_profiles(fitted):
    means = np.log1p(ub.get.mean_profiles(fitted)).corrwith(np.log1p(fitted.varm["true_profiles"]))
    assert means.min() > 0.85
    assert means["Cancer"] > 0.97
    assert tracking(fitted, "Cancer").median() > 0.8


def test_beats_the_papers_model_where_patients_differ(fitted, paper, error):
    assert error(fitted) < 0.8 * error(paper)
    for part in ("Cancer", "Fibroblast", "T cell"):
        assert level_error(fitted, part) < level_error(paper, part)


def test_a_zero_tumour_control_has_little_cancer(remix, reference):
    controls = ub.tl.prism(remix({"Cancer": 0}), reference, profiles=False, copy=True)
    assert ub.get.fractions(controls)["Cancer"].median() < 0.08


def test_controls_among_tumours_stand_apart(remix, reference):
    is_tumour = np.arange(48) >= 6
    cancer = ub.get.fractions(ub.tl.prism(remix({"Cancer": is_tumour}), reference, profiles=False, copy=True))["Cancer"]
    assert cancer[~is_tumour].max() < 0.15 < cancer[is_tumour].min()


def test_intervals_hold_the_truth_and_are_not_wide(fitted, error):
    (lower, upper), truth = ub.get.fraction_intervals(fitted), fitted.obsm["true_fractions"]
    assert ((lower <= truth) & (truth <= upper)).mean(axis=None) > 0.8  # simulated tumours are easier than real ones
    assert (upper - lower).mean(axis=None) < 8 * error(fitted)
    assert (ub.get.fraction_intervals(fitted, confidence=0.5)[1] < upper).all(axis=None)


def test_intervals_are_calibrated_on_held_out_real_profiles(shared_data, monkeypatch):
    monkeypatch.syspath_prepend(shared_data.parent / "bench")
    import accuracy
    import cases

    case = cases.mixture(*cases.BREAST, fold=1, n=24, seed=5)
    ub.tl.prism(case.bulk, accuracy.build_reference(case), profiles=False)
    truth = case.expected.sum(axis=2) / case.expected.sum(axis=(1, 2))[:, None]
    lower, upper = (bound[case.types].to_numpy() for bound in ub.get.fraction_intervals(case.bulk))
    assert 0.8 < ((lower <= truth) & (truth <= upper)).mean() < 0.97
    assert (upper - lower).mean() < 5 * accuracy.fraction_error(case, ub.get.fractions(case.bulk))


def test_a_rare_type_gets_an_upper_bound_and_not_a_bare_zero(remix, reference):
    rare = ub.tl.prism(remix({"B cell": np.arange(48) % 2 * 0.02}), reference, profiles=False, copy=True)
    lower, upper = (bound["B cell"] for bound in ub.get.fraction_intervals(rare))
    assert ((upper > 0) & (upper < 0.04)).all()
    assert (upper >= rare.obsm["true_fractions"]["B cell"]).mean() > 0.85
    assert (lower[::2] < 1e-3).mean() > 0.8


def test_reliability_is_high_for_a_types_own_markers_only(fitted):
    reliability = ub.get.reliability(fitted)
    assert ((reliability >= 0) & (reliability <= 1)).all(axis=None)
    by_marker = reliability.groupby(fitted.var["marker_of"], observed=True).median().loc[reliability.columns]
    for part in ("Fibroblast", "Macrophage", "T cell"):
        assert by_marker.loc[part, part] > 0.35
        assert by_marker[part].drop(part).max() < 0.15
    assert ub.get.profiles(fitted, "T cell").var["reliability"].equals(reliability["T cell"])


@pytest.mark.parametrize("part", ["Cancer", "Fibroblast", "T cell"])
def test_reliability_follows_each_genes_accuracy(fitted, part):
    reliability, accuracy = ub.get.reliability(fitted)[part], tracking(fitted, part)
    assert reliability.corr(accuracy) > 0.4
    assert accuracy[reliability.nlargest(30).index].mean() > accuracy[reliability.nsmallest(30).index].mean() + 0.3


def test_the_papers_model_says_that_it_has_no_diagnostics(paper):
    for read in (ub.get.fraction_intervals, ub.get.reliability, ub.get.unexplained_genes, ub.pl.misfit):
        with pytest.raises(KeyError, match=r"default `tl\.prism`"):
            read(paper)


def test_a_shallow_sample_is_flagged_and_gets_wider_intervals(simulated, simulated_reference):
    bulk = simulated[0][:12].copy()
    bulk.X[0] = np.random.default_rng(0).poisson(2000 * bulk.X[1] / bulk.X[1].sum())
    with pytest.warns(UserWarning, match="1 low counts"):
        ub.tl.prism(bulk, simulated_reference, profiles=False)
    assert bulk.obs["prism_status"].tolist() == ["low counts", *["converged"] * 11]
    shallow, deep = bulk.obsm["prism_fraction_sd"].mean(axis=1)[:2]
    assert shallow > 1.3 * deep
