import anndata as ad
import numpy as np
import pytest

import unbulk as ub


def error(estimate, truth):
    return np.sqrt(np.mean((np.log2(np.asarray(estimate) + 1) - np.log2(truth + 1)) ** 2))


def cancer_error(fitted, mixture):
    return error(ub.get.mean_profiles(fitted)["cancer"], mixture.cancer.mean(axis=0))


@pytest.fixture(scope="module")
def mixture(mix):
    return mix(n=300, n_genes=300, cv=0.5)


def test_exact_mixtures_come_back_exactly(mix, fit):
    mixture = mix(cv=0)
    fitted = fit(mixture.bulk)
    np.testing.assert_allclose(ub.get.mean_profiles(fitted), np.c_[mixture.cancer[0], mixture.stroma[0]], rtol=1e-7)
    np.testing.assert_allclose(ub.get.fractions(fitted)["cancer"], mixture.bulk.obs["purity"])


def test_is_unbiased_halves_the_papers_error_and_covers_the_truth(mixture, fit):
    fitted = fit(mixture.bulk, n_bootstraps=400)
    assert cancer_error(fitted, mixture) < 0.5 * cancer_error(fit(mixture.bulk, model="paper"), mixture)
    table, truth = (
        ub.get.mean_profiles(fitted, intervals=True),
        np.c_[mixture.cancer.mean(axis=0), mixture.stroma.mean(axis=0)].ravel(),
    )
    assert np.median(table["mean"] / truth) == pytest.approx(1, abs=0.015)
    assert 0.92 < ((table["lower"] <= truth) & (truth <= table["upper"])).mean() < 0.99


def test_a_stromal_gene_is_not_invented_in_cancer(mix, fit):
    mixture = mix(n=500, n_genes=1, cv=0.2, purity=(0.3, 0.85))
    bulk = mixture.bulk
    bulk.X = (1 - bulk.obs[["purity"]].to_numpy()) * mixture.stroma / mixture.stroma.mean() * 100
    assert ub.get.mean_profiles(fit(bulk)).iloc[0].tolist() == pytest.approx([0, 100], abs=2)
    assert ub.get.mean_profiles(fit(bulk, model="paper")).iloc[0, 0] > 10


def test_known_error_in_purity_is_corrected(mixture, fit):
    bulk = mixture.bulk.copy()
    bulk.obs["sd"] = np.resize([0.05, 0.15], 300)
    bulk.obs["purity"] = (bulk.obs["purity"] + np.random.default_rng(1).normal(0, bulk.obs["sd"])).clip(0, 1)
    corrected = fit(bulk, purity_sd="sd")
    assert cancer_error(corrected, mixture) < 0.7 * cancer_error(fit(bulk), mixture)
    table, truth = (
        ub.get.mean_profiles(corrected, intervals=True).query("cell_type == 'cancer'"),
        mixture.cancer.mean(axis=0),
    )
    assert ((table["lower"] <= truth) & (truth <= table["upper"])).mean() > 0.9


@pytest.mark.parametrize("ratio", [0.5, 1, 2])
def test_the_cohort_shows_its_rna_ratio(mixture, fit, ratio):
    bulk, share = mixture.bulk.copy(), mixture.bulk.obs["purity"]
    bulk.obs["purity"] = share / (share + ratio * (1 - share))
    fitted = fit(bulk)
    assert fitted.uns["tumeric"]["params"]["rna_ratio"] == pytest.approx(ratio, rel=0.1 * (ratio != 1))
    assert cancer_error(fitted, mixture) < 1.2 * cancer_error(fit(mixture.bulk), mixture)
    np.testing.assert_allclose(ub.get.fractions(fitted, of="cells")["cancer"], bulk.obs["purity"])
    np.testing.assert_allclose(ub.get.fractions(fit(bulk, rna_ratio=ratio))["cancer"], share)


def test_each_tumours_profile_beats_the_cohort_mean_and_the_bulk(mixture, fit):
    fitted = fit(mixture.bulk)
    for part, truth in (("cancer", mixture.cancer), ("stroma", mixture.stroma)):
        own = fitted.layers[f"tumeric_{part}"] / ub.get.fractions(fitted)[[part]].to_numpy()
        mean = ub.get.mean_profiles(fitted)[part].to_numpy()
        assert error(own, truth) < 0.85 * min(error(mean, truth), error(mixture.bulk.X, truth))


@pytest.mark.parametrize("model", ["linear", "paper"])
@pytest.mark.parametrize("size", [15, 60])
def test_contrasts_are_calibrated_under_a_permuted_null(mix, fit, model, size):
    tables = []
    for seed in range(4):
        bulk = mix(n_genes=250, cv=1.2, seed=seed).bulk
        bulk.obs["group"] = np.where(np.random.default_rng(seed).permutation(120) < size, "a", "b")
        tables.append(ub.get.contrasts(fit(bulk, model=model, groupby="group"), "a", "b"))
    of_gene, of_part = (np.concatenate([table[name] for table in tables]) for name in ("pvalue_any", "pvalue"))
    assert 0.025 < np.mean(of_gene < 0.05) < 0.07
    assert np.mean(of_gene < 0.001) < 0.003
    # A part's null hypothesis also covers a change in the other part, so its p-value is conservative without any.
    assert (of_part >= of_gene).all()


def test_contrasts_find_a_change_in_its_own_part_despite_a_shift_in_purity(mix, fit):
    mixture = mix(n=400, cv=0.2)
    bulk, share = mixture.bulk, mixture.bulk.obs["purity"].to_numpy()
    treated = np.random.default_rng(2).random(400) > share
    bulk.obs["group"] = np.where(treated, "treated", "control")
    changed = np.argsort(np.abs(np.log(mixture.cancer.mean(axis=0) / mixture.stroma.mean(axis=0))))[:5]
    bulk.X[:, changed] += 2 * (treated * share)[:, None] * mixture.cancer[:, changed]
    table = ub.get.contrasts(fit(bulk, groupby="group"), "treated")
    hits = table[table["padj"] < 0.05]
    assert set(zip(hits["gene"], hits["cell_type"], strict=True)) == {(f"g{gene}", "cancer") for gene in changed}
    np.testing.assert_allclose(hits["log2fc"], np.log2(3), atol=0.25)


def test_specific_genes_are_the_true_ones_and_shuffled_purity_gives_none(mixture, fit):
    table = ub.get.specificity(ub.tl.specificity(fit(mixture.bulk), copy=True), n_top=10)
    truth = np.log2(mixture.cancer.mean(axis=0) / mixture.stroma.mean(axis=0))[table["gene"].str[1:].astype(int)]
    assert table["cell_type"].tolist() == ["cancer"] * 10 + ["stroma"] * 10
    assert min(truth[:10].min(), -truth[10:].max()) > 2
    bulk = mixture.bulk.copy()
    bulk.obs["purity"] = np.random.default_rng(3).permutation(bulk.obs["purity"])
    assert not (ub.get.specificity(ub.tl.specificity(fit(bulk), copy=True))["padj"] < 0.05).any()


def test_a_patients_repeated_samples_do_not_narrow_the_intervals(mix, fit):
    once = mix().bulk
    once.obs["patient"] = once.obs_names
    repeated = type(once)(np.tile(once.X, (4, 1)), once.obs.iloc[np.tile(range(120), 4)].set_axis(map(str, range(480))))
    sd = [
        fit(bulk, model="paper", patient_key=key).varm["tumeric_free_sd"].to_numpy()
        for bulk, key in ((once, None), (repeated, None), (repeated, False))
    ]
    assert np.median(sd[1] / sd[0]) == pytest.approx(1, abs=0.05)
    assert np.median(sd[2] / sd[0]) == pytest.approx(0.5, abs=0.05)


def test_weights_that_follow_a_chance_tilt_make_no_discovery(shared_data, fit):
    bulk = ad.read_h5ad(shared_data / "bulk" / "tcga_brca_counts.h5ad")
    bulk = bulk[bulk.obs["purity_consensus"].notna() & (bulk.obs["sample_type"] != "normal")]
    counts = bulk.to_df().set_axis(bulk.var["symbol"].astype(str), axis=1)
    skewed = ad.AnnData(counts[["CD55", "CD24", "ITGA11"]].div(counts.sum(axis=1), axis=0) * 1e6)
    skewed.obs["purity"] = bulk.obs["purity_consensus"]
    for seed in (0, 10, 28):  # random splits in which the groups' own SDs put one of these genes about 5 SDs apart
        skewed.obs["group"] = np.where(np.random.default_rng(seed).permutation(skewed.n_obs) < 70, "a", "b")
        fitted = fit(skewed, groupby="group", rna_ratio=1, n_bootstraps=1000)
        assert ub.get.contrasts(fitted, "a")["pvalue"].min() > 4e-5


def test_intervals_are_not_too_wide_where_only_the_cancer_cells_vary(mix, fit):
    mixture = mix(n=300, n_genes=2000, cv=0.5)
    bulk, share, truth = mixture.bulk, mixture.bulk.obs[["purity"]].to_numpy(), mixture.cancer.mean(axis=0)
    bulk.X = share * mixture.cancer + (1 - share) * truth
    table = ub.get.mean_profiles(fit(bulk, n_bootstraps=400, rna_ratio=1), intervals=True).query(
        "cell_type == 'cancer'"
    )
    assert 0.94 < ((table["lower"] <= truth) & (truth <= table["upper"])).mean() < 0.977
