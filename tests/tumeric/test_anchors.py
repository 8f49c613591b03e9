import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import unbulk as ub
from unbulk._tumeric.anchors import epithelial_markers, stromal_markers

MARKERS = stromal_markers()[:120]
GENES = [*MARKERS, *(f"g{index}" for index in range(880))]


def simulate(seed=0, mean_share=0.72):
    """Simulate 150 tumours whose purity is a noisy share of cells; the last 25 genes are the cancer cells' alone."""
    rng = np.random.default_rng(seed)
    means = rng.lognormal(4, 1, len(GENES)) * rng.lognormal(0, 0.3, (2, len(GENES)))
    means[0, : len(MARKERS)], means[1, -25:] = 0.02 * means[1, : len(MARKERS)], 0
    share = rng.beta(9 * mean_share, 9 * (1 - mean_share), 150)
    parts = means[:, None] * rng.gamma(12, 1 / 12, (2, 150, len(GENES)))
    values = share[:, None] * parts[0] + (1 - share[:, None]) * parts[1]
    purity = (share / (2.5 - 1.5 * share) + rng.normal(0, 0.13, 150)).clip(0.02, 1)
    obs = pd.DataFrame({"purity": purity, "share": share}, [f"s{seed}_{index}" for index in range(150)])
    return ad.AnnData(values, obs, pd.DataFrame(index=GENES)), means.T


@pytest.fixture(scope="module")
def cohort():
    return simulate()


def test_a_rough_purity_is_refined_and_put_on_the_scale_of_rna(cohort, fit):
    bulk, truth = cohort
    anchored, plain = fit(bulk), fit(bulk, purity_sd=0)
    assert np.abs(ub.get.fractions(anchored)["cancer"] - bulk.obs["share"]).mean() < 0.04
    assert anchored.uns["tumeric"]["params"]["rna_ratio"] == pytest.approx(2.2, rel=0.2)
    errors = [
        np.abs(np.log2((ub.get.mean_profiles(one) + 1) / (truth + 1))).mean(axis=None) for one in (anchored, plain)
    ]
    assert errors[0] < 0.7 * errors[1]
    leaks = [ub.get.mean_profiles(one)[-25:].eval("stroma / cancer").median() for one in (anchored, plain)]
    assert leaks[0] < 0.1 < 0.3 < leaks[1]


def test_genes_that_follow_the_given_purity_do_not_differ_between_groups_that_differ_in_it(cohort, fit):
    bulk, rng = cohort[0].copy(), np.random.default_rng(0)
    unseen = bulk.obs["purity"] - bulk.obs["share"] / (2.5 - 1.5 * bulk.obs["share"])  # as of cells with little RNA
    bulk.X[:, 200:210] *= np.exp(-2 * bulk.obs[["purity"]].to_numpy())
    bulk.obs["group"] = np.where(unseen + rng.normal(0, 0.1, 150) > 0, "pure", "mixed")
    bulk.X[:, 240:250] *= np.where(bulk.obs[["group"]] == "pure", 2, 1)
    bulk = fit(bulk)
    del bulk.obs["purity"]
    ub.tl.differential(bulk, "group", reference="mixed")
    found = np.isin(GENES, ub.get.differential(bulk).query("padj_any < 0.05")["gene"])
    assert found[200:210].sum() <= 1
    assert found[240:250].all()


def test_the_atlases_settle_a_gene_that_the_cohort_cannot(cohort, fit):
    bulk, rng = cohort[0].copy(), np.random.default_rng(0)
    bulk.var_names = [*GENES[:200], "KRT19", "B2M", "unknown", "EPCAM", *GENES[204:]]
    share = bulk.obs[["share"]].to_numpy()
    bulk.X[:, 200:203] = 200 * rng.gamma(1.5, 1 / 1.5, (150, 1))  # no slope, and much noise
    bulk.X[:, [203]] = 200 * (0.1 * share + 1 - share) * rng.gamma(100, 1 / 100, (150, 1))
    ratios = ub.get.mean_profiles(fit(bulk)).eval("stroma / cancer")
    assert ratios["KRT19"] < 0.3 < ratios["unknown"] < ratios["B2M"]
    assert ratios["EPCAM"] == pytest.approx(10, rel=0.3)  # clear data overrule them


def test_one_amplified_tumour_does_not_hand_a_gene_to_the_prior(cohort, fit):
    bulk = cohort[0].copy()
    bulk.var_names = [*GENES[:-1], "DLL1"]  # the atlases have it in vessels; here it is the cancer cells' alone
    bulk.X[:, -1] *= 10 / bulk.X[:, -1].mean()
    bulk.X[np.argsort(bulk.obs["share"].to_numpy())[120], -1] = 2000
    fitted = fit(bulk)
    means = ub.get.mean_profiles(fitted).loc["DLL1"]
    assert means["cancer"] > 3 * means["stroma"]
    assert means @ ub.get.fractions(fitted).mean() == pytest.approx(bulk.X[:, -1].mean(), rel=0.1)


def test_real_keratins_stay_out_of_the_stroma(shared_data, fit):
    tumours = ad.read_h5ad(shared_data / "bulk" / "tcga_luad_fpkmuq.h5ad")
    means = ub.get.mean_profiles(fit(tumours, purity_key="purity_absolute", n_bootstraps=0))
    ratios = means["stroma"] / means["cancer"]
    assert ratios[["KRT7", "KRT8", "KRT18", "KRT19"]].max() < 0.25
    assert ratios[["B2M", "AGER"]].between(2, 10).all()


def share_error(fitted):
    return 1 - np.corrcoef(ub.get.fractions(fitted)["cancer"], fitted.obs["share"])[0, 1]


def test_epithelial_genes_count_only_where_the_cancer_cells_express_them(cohort, fit):
    bulk, rng = cohort[0].copy(), np.random.default_rng(0)
    bulk.X[:, : len(MARKERS)] *= rng.lognormal(0, 0.35, (150, 1))  # the stroma's make-up varies
    plain = share_error(fit(bulk))
    bulk.var_names = [*GENES[:200], *epithelial_markers()[:60], *GENES[260:]]
    bulk.X[:, 200:260] = 50 * rng.gamma(12, 1 / 12, (150, 60))
    assert share_error(fit(bulk)) == pytest.approx(plain, rel=0.02)
    bulk.X[:, 200:260] *= bulk.obs[["share"]].to_numpy()
    assert share_error(fit(bulk)) < 0.8 * plain
    bulk.X[:, 200:260] /= 1e4
    assert share_error(fit(bulk)) == pytest.approx(plain, rel=0.02)


def test_mitochondrial_reads_do_not_pass_for_purity(cohort, fit):
    bulk = cohort[0].copy()
    bulk.var_names = [*GENES[:200], "MT-CO1", *GENES[201:]]
    clean = fit(bulk, unit="counts")
    bulk.X[:, 200] = bulk.X.sum(axis=1) * np.random.default_rng(0).uniform(0, 1, 150)
    noisy = fit(bulk, unit="counts")
    np.testing.assert_allclose(ub.get.fractions(noisy), ub.get.fractions(clean), atol=0.01)
    assert ub.get.mean_profiles(noisy).drop("MT-CO1").sum().mean() == pytest.approx(0.69e6, rel=0.05)


def test_an_exact_purity_is_left_as_it_is(cohort, fit):
    fitted = fit(cohort[0], purity_key="share")
    np.testing.assert_allclose(ub.get.fractions(fitted)["cancer"], fitted.obs["share"])


def test_a_shuffled_purity_is_not_rescued_by_the_markers(cohort, fit):
    bulk = cohort[0].copy()
    bulk.obs["purity"] = np.random.default_rng(1).permutation(bulk.obs["purity"])
    with pytest.warns(UserWarning, match="do not fall as purity rises"):
        fitted = fit(bulk)
    assert not (ub.get.specificity(ub.tl.specificity(fitted, copy=True))["padj"] < 0.05).any()


def test_a_marker_is_regressed_on_shares_that_were_made_without_it(cohort, fit):
    before, bulk = fit(cohort[0]), cohort[0].copy()
    fold = before.var["tumeric_fold"].iloc[0]
    bulk.X[:, 0] *= np.random.default_rng(0).lognormal(0, 0.2, bulk.n_obs)
    shares = [one.obsm["tumeric_fold_shares"] for one in (before, fit(bulk))]
    unexplained = [1 - np.corrcoef(shares[0][:, column], shares[1][:, column])[0, 1] for column in (fold, 0)]
    assert fold > 0
    assert unexplained[0] < 0.05 * unexplained[1]


def test_subtypes_share_one_scale_and_storage_and_order_do_not_matter(cohort, fit):
    bulk = cohort[0][::-1, ::-1].copy()
    bulk.X, bulk.obs["group"] = sparse.csr_matrix(bulk.X), np.resize(["a", "b", "c"], 150)
    np.testing.assert_allclose(
        ub.get.fractions(fit(bulk, groupby="group"))[::-1], ub.get.fractions(fit(cohort[0])), 1e-5
    )


def test_cancers_are_fitted_as_if_alone_and_summarised_by_their_median(fit):
    cancers = {
        name: simulate(seed, share)[0] for seed, (name, share) in enumerate({"a": 0.6, "b": 0.7, "c": 0.8}.items())
    }
    together = fit(ad.concat(cancers, label="cancer"), groupby="cancer")
    alone = [ub.get.mean_profiles(fit(bulk)) for bulk in cancers.values()]
    for name, expected in zip(cancers, alone, strict=True):
        np.testing.assert_allclose(ub.get.mean_profiles(together, group=name), expected, rtol=0.05, atol=0.2)
    groups = [ub.get.mean_profiles(together, group=name) for name in cancers]
    np.testing.assert_allclose(ub.get.mean_profiles(together), np.median(groups, axis=0))


def test_crosstalk_has_intervals_after_saving_and_dropping_genes(cohort, fit, tmp_path):
    fit(cohort[0]).write_h5ad(tmp_path / "fit.h5ad")
    saved = ad.read_h5ad(tmp_path / "fit.h5ad")[:, ["CCL5", "CCR1", "g1"]].copy()
    ub.tl.crosstalk(saved, pairs=pd.DataFrame({"ligand": ["CCL5"], "receptor": ["g1"]}), n_bootstraps=50)
    assert (ub.get.crosstalk(saved).query("source == 'stroma'")["rc_sd"] > 0).all()


def test_replicates_leave_the_anchored_fit_and_its_intervals_as_they_were(cohort, fit):
    once = cohort[0][:40].copy()
    once.obs["patient"] = once.obs_names
    thrice = ad.concat([once] * 3, index_unique="_")
    single, repeated = (fit(bulk, n_bootstraps=300) for bulk in (once, thrice))
    assert repeated.uns["tumeric"]["params"]["anchored"]
    np.testing.assert_allclose(ub.get.fractions(repeated)[:40], ub.get.fractions(single), atol=0.02)
    widths = [(one.varm["tumeric_upper"] - one.varm["tumeric_lower"]).to_numpy() for one in (single, repeated)]
    assert np.median(widths[1] / widths[0]) == pytest.approx(1, abs=0.07)
