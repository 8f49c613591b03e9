import anndata as ad
import mudata
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import unbulk as ub
from unbulk._io.purity import Purity
from unbulk._stats.bootstrap import Resampling
from unbulk._tumeric import copy_number
from unbulk._tumeric.fit import Model, PurityDesign, fit_genes


def nnls(purity, logs):
    return np.array([optimize.nnls(np.column_stack([purity, 1 - purity]), gene)[0] for gene in logs.T])


@pytest.fixture(scope="module")
def bulk(mix):
    """Includes genes whose lines end below zero, and one that is never expressed."""
    bulk = mix().bulk
    purity = bulk.obs["purity"].to_numpy()
    bulk.X[:, 0], bulk.X[:, 1], bulk.X[:, 2] = 300 * (purity < 0.4), 300 * (purity > 0.6), 0
    return bulk


@pytest.mark.parametrize("group", [None, "a", "T/NK (CD8+)"])
def test_equals_scipy_gene_by_gene(bulk, fit, group):
    fitted = fit(bulk, model="paper", groupby=group and "group")
    own = bulk if group is None else bulk[bulk.obs["group"] == group]
    expected = nnls(own.obs["purity"], np.log2(own.X + 1))
    np.testing.assert_allclose(ub.get.mean_profiles(fitted, group=group), 2**expected - 1, rtol=1e-9, atol=1e-9)
    assert (
        ub.get.mean_profiles(fitted, group=group, intervals=True)["at_zero"].tolist()
        == (expected == 0).ravel().tolist()
    )
    assert (expected[:3] == 0).sum() == 4


def test_counts_are_fitted_as_fpkm_and_reported_as_cpm(bulk, fit):
    counts = ad.AnnData(np.round(bulk.X), bulk.obs, bulk.var.assign(length=np.linspace(300, 90_000, bulk.n_vars)))
    kilobases = counts.var[["length"]].to_numpy() / 1000
    fpkm = counts.X / counts.X.sum(axis=1, keepdims=True) * 1e6 / kilobases.T
    expected = (2 ** nnls(bulk.obs["purity"], np.log2(fpkm + 1)) - 1) * kilobases
    fitted = fit(counts, model="paper", unit="counts")
    np.testing.assert_allclose(ub.get.mean_profiles(fitted), expected, rtol=1e-9, atol=1e-9)
    ub.tl.crosstalk(fitted, pairs=pd.DataFrame({"ligand": ["g5"], "receptor": ["g9"]}), n_bootstraps=20)
    assert ub.get.crosstalk(fitted)["rc_sd"].notna().all()


def test_a_purity_from_rna_is_taken_as_it_is(bulk, fit, monkeypatch):
    expected = ub.get.mean_profiles(fit(bulk, model="paper"))
    held_out = {"gene_folds": np.zeros(bulk.n_vars, int), "fold_values": bulk.obs[["purity"]].to_numpy()[::-1]}
    purity = Purity(bulk.obs["purity"].to_numpy(), from_rna=True, **held_out)
    monkeypatch.setattr("unbulk._tumeric.adapter.samples.read_purity", lambda *_, **__: purity)
    pd.testing.assert_frame_equal(ub.get.mean_profiles(fit(bulk, model="paper")), expected)


def test_every_draw_equals_scipy_on_the_resampled_tumours(bulk):
    purity, logs = bulk.obs["purity"].to_numpy(), np.log2(bulk.X[:, :8] + 1)
    draws = Resampling.draw(np.arange(len(purity)), 20, np.random.default_rng(0))
    cohort = PurityDesign(np.arange(len(purity)), purity[None], np.array([[[1.0] * 20, [0.0] * 20]]), draws)
    lines = fit_genes(
        logs.T.copy(), np.ones(logs.T.shape, bool), None, None, cohort, 0, Model(paper=True, signed=False)
    )
    for draw in range(20):
        rows = np.repeat(np.arange(len(purity)), draws.counts[draws.bags, draw])
        np.testing.assert_allclose(lines.draws[..., draw], nnls(purity[rows], logs[rows]), atol=1e-4)


def test_a_large_cohorts_bags_give_the_textbook_standard_error(mix, fit):
    bulk = mix(n=2000, n_genes=30).bulk
    design, logs = np.column_stack([bulk.obs["purity"], 1 - bulk.obs["purity"]]), np.log2(bulk.X + 1)
    solver = np.linalg.pinv(design)
    sandwich = np.sqrt(solver**2 @ (logs - design @ solver @ logs) ** 2).T
    found = fit(bulk, model="paper", n_bootstraps=500).varm["tumeric_free_sd"]
    np.testing.assert_allclose(found, sandwich, rtol=0.2)


@pytest.fixture(scope="module")
def amplified(mix):
    """g0 is amplified 20-fold in the cancer cells of a third of the tumours; other genes' calls mean nothing."""
    mixture = mix(n=150, n_genes=20)
    bulk = mixture.bulk
    calls = pd.DataFrame(np.random.default_rng(1).choice([-1.0, 0, 0, 1], bulk.shape), bulk.obs_names, bulk.var_names)
    calls["g0"] = 2.0 * (np.arange(150) % 3 == 0)
    bulk.X[:, 0] += 19 * (calls["g0"] / 2) * bulk.obs["purity"] * mixture.cancer[:, 0]
    calls.iloc[1, 0] = np.nan
    return bulk, calls


def test_two_step_fit_follows_the_paper(amplified, fit):
    bulk, calls = amplified
    fitted, plain = fit(bulk, model="paper", cna=calls), fit(bulk, model="paper")
    purity, logs, diploid = bulk.obs["purity"].to_numpy(), np.log2(bulk.X[:, :1] + 1), (calls["g0"] == 0).to_numpy()
    stroma = nnls(purity[diploid], logs[diploid])[0, 1]
    cancer = (logs.mean() - (1 - purity.mean()) * stroma) / purity.mean()
    np.testing.assert_allclose(ub.get.mean_profiles(fitted).loc["g0"], 2 ** np.array([cancer, stroma]) - 1)
    pd.testing.assert_frame_equal(ub.get.mean_profiles(fitted)[1:], ub.get.mean_profiles(plain)[1:])
    assert fitted.var_names[fitted.var["tumeric_two_step"]].tolist() == ["g0"]
    table = ub.get.specificity(ub.tl.specificity(fitted, copy=True)).set_index("gene")
    assert table.loc["g0", "copy_number_r"] == pytest.approx(calls["g0"].corr(pd.Series(logs[:, 0], calls.index)))
    row = ub.get.mean_profiles(fitted, intervals=True).iloc[0]
    assert row["lower"] < row["mean"] < row["upper"]


@pytest.mark.parametrize("form", ["turned", "shuffled", "copies", "modality", "layer"])
@pytest.mark.filterwarnings("ignore:var_names are not unique")
def test_calls_are_joined_by_name_in_any_form(amplified, fit, form):
    bulk, calls = amplified
    expected = ub.get.mean_profiles(fit(bulk, cna=calls))
    data, cna = (
        bulk.copy(),
        {"turned": calls.T, "shuffled": calls.iloc[::-1, ::-1], "copies": calls + 2}.get(form, "cn"),
    )
    if form == "layer":
        data.layers["cn"] = calls.to_numpy()
    if form == "modality":
        data = mudata.MuData({"rna": data, "cn": type(bulk)(calls.iloc[::-1])})
    pd.testing.assert_frame_equal(ub.get.mean_profiles(fit(data, cna=cna)), expected)


def test_bad_calls_are_refused(amplified, fit):
    bulk, calls = amplified
    with pytest.raises(ValueError, match="whole calls"):
        fit(bulk, cna=calls * 0.37)
    with pytest.raises(ValueError, match="none of these samples"):
        fit(bulk, cna=calls.rename(index="other_{}".format))


def test_mann_whitney_equals_scipy_with_ties_and_gaps():
    rng = np.random.default_rng(0)
    values, calls = rng.gamma(3, size=(6, 80)), rng.choice([0, 1, -2, copy_number.UNKNOWN], (6, 80))
    expected = [
        stats.mannwhitneyu(y[c == 0], y[np.isin(c, [1, -2])], method="exact").pvalue
        for y, c in zip(values, calls, strict=True)
    ]
    np.testing.assert_allclose(
        copy_number.altered_pvalues(values, np.ones(values.shape, bool), calls), expected, rtol=0.01
    )


def test_a_focal_amplification_in_a_twentieth_of_the_tumours_counts():
    values, calls = np.arange(143.0)[None], 2 * (np.arange(143) >= 136)[None]
    assert copy_number.altered_pvalues(values, np.ones(values.shape, bool), calls) < copy_number.DRIVEN_PVALUE
