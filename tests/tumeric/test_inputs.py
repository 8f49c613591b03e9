import anndata as ad
import dask.array as da
import mudata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import unbulk as ub
from unbulk._core.blocks import genes as _gene_blocks
from unbulk._io.purity import Purity


@pytest.fixture
def counts(mix):
    """Counts with zeros, six normals, a sample without purity, an empty sample and a gene that is never seen."""
    bulk = mix(n_genes=150).bulk
    bulk.X = np.random.default_rng(0).poisson(bulk.X / 10).astype(np.float32)
    bulk.X[7], bulk.X[:, 3] = 0, 0
    bulk.obs["normal"] = np.arange(120) < 6
    bulk.obs.loc["s6", "purity"] = np.nan
    return bulk


def loaded(matrix):
    matrix = matrix.compute() if isinstance(matrix, da.Array) else matrix
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@pytest.mark.parametrize("model", ["linear", "paper"])
def test_samples_keep_their_rows_and_layers_sum_to_the_input(counts, fit, model):
    fitted = fit(counts, model=model, unit=None, normal="normal")
    assert fitted.obs["tumeric_status"].tolist()[5:9] == ["normal sample", "no purity", "no expression", "converged"]
    cancer, stroma = fitted.layers["tumeric_cancer"], fitted.layers["tumeric_stroma"]
    np.testing.assert_allclose((cancer + stroma)[8:], counts.X[8:], rtol=1e-6)
    assert min(cancer[8:].min(), stroma[8:].min()) >= 0
    assert np.isnan(cancer[:8]).all()
    assert ub.get.fractions(fitted)[:8].isna().all(axis=None)
    means, alone = ub.get.mean_profiles(fitted), ub.get.mean_profiles(fit(counts[8:], model=model, unit=None))
    pd.testing.assert_frame_equal(means[["cancer", "stroma"]], alone)
    np.testing.assert_allclose(means["normal"], (counts.X[:6].T / counts.X[:6].sum(axis=1)).mean(axis=1) * 1e6, 1e-5)
    assert means.loc["g3"].tolist() == [0, 0, 0]


def test_a_group_has_its_own_normals_from_three_on_and_unlabelled_ones_are_shared(counts, fit):
    def normal(group):
        return ub.get.mean_profiles(fit(counts, groupby="group", normal="normal"), group=group)["normal"]

    np.testing.assert_allclose(normal("a"), counts.X[:6:2].mean(axis=0), rtol=1e-6)
    counts.obs.loc[["s0", "s2"], "group"] = "T/NK (CD8+)"
    assert normal("a").isna().all()
    np.testing.assert_allclose(normal(None), counts.X[[0, 1, 2, 3, 5]].mean(axis=0), rtol=1e-6)
    counts.obs.loc[counts.obs["normal"], "group"] = "healthy"
    np.testing.assert_allclose(normal("a"), counts.X[:6].mean(axis=0), rtol=1e-6)


def test_values_on_an_arbitrary_scale_go_to_parts_per_million(counts, fit):
    counts = counts[8:].copy()
    scaled = ad.AnnData(counts.X / counts.X.sum(axis=1, keepdims=True) * 1e4, counts.obs, counts.var)
    found, expected = (ub.get.mean_profiles(fit(bulk, unit=None)) for bulk in (scaled, counts))
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-3)


def test_a_normal_mask_is_joined_by_name(counts, fit):
    fitted = fit(counts, normal=counts.obs["normal"][::-1])
    assert (fitted.obs["tumeric_status"] == "normal sample").tolist() == counts.obs["normal"].tolist()


@pytest.mark.parametrize(
    ("unit", "stored"),
    [
        ("cpm", lambda x, cpm: cpm),
        ("log2(cpm+1)", lambda x, cpm: np.log2(cpm + 1)),
        (None, lambda x, cpm: np.log2(x + 1)),
        ("log2(cpm+0.001)", lambda x, cpm: sparse.csr_matrix(np.log2(cpm + 0.001))),
    ],
)
def test_units_give_one_answer(counts, fit, unit, stored):
    counts = counts[8:].copy()
    values = counts.X.astype(float)
    other = ad.AnnData(stored(values, values / values.sum(axis=1, keepdims=True) * 1e6), counts.obs, counts.var)
    found, expected = fit(other, unit=unit), fit(counts, unit=None)
    np.testing.assert_allclose(ub.get.mean_profiles(found), ub.get.mean_profiles(expected), rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(*(loaded(ub.get.profiles(one, "cancer").X) for one in (found, expected)), rtol=1e-4)


@pytest.mark.parametrize("form", ["csr", "csc", "backed", "backed sparse", "dask", "dask tiles", "dask sparse"])
def test_every_kind_of_matrix_gives_the_same_result(counts, fit, form, tmp_path, monkeypatch):
    monkeypatch.setattr(_gene_blocks, "_SLAB_VALUES", 10_000)
    options = {"unit": None, "normal": "normal", "groupby": "group"}
    expected = fit(counts, **options)
    if form in ("csr", "backed sparse", "dask sparse"):
        counts.X = sparse.csr_matrix(counts.X)
    if form == "csc":
        counts.X = sparse.csc_matrix(counts.X)
    if form.startswith("dask"):
        counts.X = da.from_array(counts.X, chunks=(50, 70) if form == "dask tiles" else (33, -1), asarray=False)
    if form.startswith("backed"):
        counts.write_h5ad(tmp_path / "bulk.h5ad")
        counts = ad.read_h5ad(tmp_path / "bulk.h5ad", backed="r")
    fit(counts, copy=False, **options)
    for name in expected.uns["tumeric"]["slots"]["varm"]:
        np.testing.assert_allclose(counts.varm[name], expected.varm[name], rtol=1e-6, atol=1e-9)
    layer = counts.layers["tumeric_cancer"]
    assert isinstance(layer, da.Array) == form.startswith("dask")
    assert sparse.issparse(layer) == (form in ("csr", "csc", "backed sparse"))
    np.testing.assert_allclose(loaded(layer)[8:], expected.layers["tumeric_cancer"][8:], rtol=1e-6)


@pytest.mark.parametrize("model", ["linear", "paper"])
def test_protein_ratios_keep_their_sign_and_gaps(mix, fit, model, tmp_path):
    rna, rng = mix().bulk, np.random.default_rng(0)
    purity, truth = rna.obs.pop("purity"), rng.normal(0, 1, (2, 40))
    design = np.c_[purity, 1 - purity]
    ratios = np.where(rng.random((120, 40)) < 0.2, np.nan, design @ truth + rng.normal(0, 0.2, (120, 40)))
    ratios[3:, 0] = np.nan
    data = mudata.MuData(
        {"rna": rna, "protein": ad.AnnData(pd.DataFrame(ratios, rna.obs_names).rename(columns=str)[::-1])}
    )
    data.obs["purity"] = purity
    fit(data, model=model, unit=None, mod="protein", copy=False)
    data.write_h5mu(tmp_path / "data.h5mu")
    protein = mudata.read_h5mu(tmp_path / "data.h5mu")["protein"]
    expected = [np.linalg.lstsq(design[~np.isnan(y)], y[~np.isnan(y)])[0] for y in ratios.T[1:]]
    np.testing.assert_allclose(ub.get.mean_profiles(protein)[1:], expected, atol=1e-9)
    assert ub.get.mean_profiles(protein).iloc[0].isna().all()
    assert protein.var["tumeric_status"].iloc[0] == "too few values"
    total = protein.layers["tumeric_cancer"] + protein.layers["tumeric_stroma"]
    np.testing.assert_allclose(total[:, 1:], protein.X[:, 1:], atol=1e-6)


def test_a_gene_is_regressed_on_the_purity_made_without_it(mix, fit, monkeypatch):
    bulk = mix().bulk
    held_out = np.random.default_rng(0).uniform(0.1, 0.9, (120, 2))
    folds = np.resize([1, -1, 0], bulk.n_vars)
    expected = np.empty((bulk.n_vars, 2))
    for fold, values in ((-1, bulk.obs["purity"]), (0, held_out[:, 0]), (1, held_out[:, 1])):
        bulk.obs["other"] = values
        expected[folds == fold] = ub.get.mean_profiles(fit(bulk, purity_key="other", rna_ratio=1))[folds == fold]
    purity = Purity(bulk.obs["purity"].to_numpy(), None, True, gene_folds=folds, fold_values=held_out)
    monkeypatch.setattr("unbulk._tumeric.adapter.samples.read_purity", lambda *_, **__: purity)
    np.testing.assert_allclose(ub.get.mean_profiles(fit(bulk, rna_ratio=1)), expected, rtol=1e-9)


def test_results_survive_saving_subsetting_and_a_second_run(counts, fit, round_trip):
    calls = pd.DataFrame(0, counts.obs_names, counts.var_names)
    fitted = fit(counts, unit=None, groupby="group", normal="normal", cna=calls)
    for name in ("sd", "lower", "upper", "at_zero", "copy_number_r"):  # tables of one form, and slow to save as zarr
        del fitted.varm[f"tumeric_{name}"]
    saved = round_trip(fitted)
    pd.testing.assert_frame_equal(ub.get.contrasts(saved, "T/NK (CD8+)"), ub.get.contrasts(fitted, "T/NK (CD8+)"))
    subset = ub.get.mean_profiles(saved[::2, ["g9", "g4"]], group="a")
    pd.testing.assert_frame_equal(subset, ub.get.mean_profiles(fitted, group="a").loc[["g9", "g4"]])
    again, fresh = fit(saved, unit=None), fit(counts, unit=None)
    assert (set(again.varm), set(again.var), set(again.obs)) == (set(fresh.varm), set(fresh.var), set(fresh.obs))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda purity: purity * 100, "percent"),
        (lambda purity: purity - 0.3, "between 0 and 1"),
        (lambda purity: purity + 0.15, "between 0 and 1"),
        (lambda purity: purity * 0 + 0.6, "constant"),
        (lambda purity: purity * 0, "constant"),
        (lambda purity: 0.6 + purity / 20, "too narrow"),
        (lambda purity: purity * np.nan, "too few samples"),
    ],
)
def test_bad_purity_is_named_and_changes_nothing(counts, fit, change, message):
    counts.obs["purity"] = change(counts.obs["purity"])
    with pytest.raises(ValueError, match=message):
        fit(counts, copy=False)
    assert not counts.uns
    assert not counts.varm


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "log"}, "one of"),
        ({"normal": "group"}, "True or False"),
        ({"normal": [True]}, "120 samples"),
        ({"purity_sd": 10}, "between 0 and 0.5"),
        ({"rna_ratio": 0}, "positive"),
        ({"model": "paper", "rna_ratio": 2}, "as it is"),
        ({"n_bootstraps": 3}, "n_bootstraps"),
        ({"confidence": 95}, "between 0 and 1"),
        ({"groupby": "purity"}, "too few samples"),
    ],
)
def test_bad_options_are_named(counts, fit, options, message):
    with pytest.raises(ValueError, match=message):
        fit(counts, **options)


def test_one_sample_is_refused_because_a_cohort_is_needed(counts, fit):
    with pytest.raises(ValueError, match="needs a cohort"):
        fit(counts[10:11])


def test_a_small_group_is_nan_with_a_reason_and_the_rest_finish(counts, fit):
    counts.obs.loc[["s10", "s11"], "group"] = "rare"
    with pytest.warns(UserWarning, match="'rare': too few samples"):
        fitted = fit(counts, groupby="group")
    assert ub.get.mean_profiles(fitted, group="rare").isna().all(axis=None)
    assert ub.get.mean_profiles(fitted, group="a").notna().all(axis=None)
    assert np.isfinite(fitted.layers["tumeric_cancer"][10]).all()
    with pytest.raises(ValueError, match="has no fit"):
        ub.get.contrasts(fitted, "rare")


def test_shaky_designs_warn(mix, fit):
    with pytest.warns(UserWarning, match="far extrapolation"):
        fit(mix(purity=(0.6, 0.8)).bulk)
    with pytest.warns(UserWarning, match="two thirds of its variance"):
        fit(mix().bulk, purity_sd=0.3)


def test_normal_tissue_given_as_tumours_has_no_cancer_in_it(mix, fit):
    mixture = mix()
    bulk = mixture.bulk
    bulk.X[:10], bulk.obs.iloc[:10, 0] = mixture.stroma[:10], 0.0
    bulk.obs_names = ["TCGA-AA-0001-11A" if name == "s10" else name for name in bulk.obs_names]
    fitted = fit(bulk)
    assert not fitted.layers["tumeric_cancer"][:10].any()
    assert fitted.obs["tumeric_status"].iloc[10] == "barcode of normal tissue"


def test_labelled_normals_that_carry_their_patients_purity_stay_out():
    bulk, _ = ub.datasets.simulated_tumours(n_samples=40, n_normals=10, n_genes=600, n_cells=20)
    is_normal = bulk.obs.pop("normal")
    bulk.obs["sample_type"] = np.where(is_normal, "Solid Tissue Normal", "Primary Tumor")
    bulk.obs["purity"] = bulk.obs["dna_purity"].fillna(0.7)
    alone = ub.tl.tumeric(bulk[~is_normal], n_bootstraps=0, copy=True)
    ub.tl.tumeric(bulk, n_bootstraps=0)
    assert (bulk.obs["tumeric_status"] == "labelled as normal tissue").equals(is_normal)
    np.testing.assert_allclose(ub.get.mean_profiles(bulk), ub.get.mean_profiles(alone), rtol=1e-5)
    ub.tl.crosstalk(bulk, n_bootstraps=20)  # its draws repeat the fit, without these samples
    assert ub.get.crosstalk(bulk)["rc_lower"].notna().all()
    ub.tl.tumeric(bulk, normal=np.zeros(50, bool), n_bootstraps=0)
    assert (bulk.obs["tumeric_status"] == "converged").all()


@pytest.mark.parametrize(("n_suspect", "n_fitted"), [(10, 110), (100, 120)])
def test_suspect_samples_stay_out_unless_they_are_the_cohort(mix, fit, monkeypatch, n_suspect, n_fitted):
    bulk = mix().bulk
    purity = Purity(bulk.obs["purity"].to_numpy(), suspect=np.arange(120) < n_suspect)
    monkeypatch.setattr("unbulk._tumeric.adapter.samples.read_purity", lambda *_, **__: purity)
    assert (fit(bulk).obs["tumeric_status"] == "converged").sum() == n_fitted


def test_protein_takes_the_purity_that_is_stored_with_the_rna():
    bulk, _ = ub.datasets.simulated_tumours(n_samples=40, n_genes=600, n_cells=300)
    protein = np.log2(bulk.to_df().iloc[:4:-1, :20] + 1)
    protein.loc["no RNA"] = protein.mean()
    data = ub.pp.assemble(bulk, protein=protein - protein.mean())
    ub.tl.purity(data, estimates="dna_purity", methods=[])
    ub.tl.tumeric(data, mod="protein", unit="log_ratio", n_bootstraps=0)

    alone = data["protein"].copy()
    alone.obs[["purity", "error"]] = data["rna"].obsm["purity_record"][["purity", "scatter"]]
    ub.tl.tumeric(alone, purity_sd="error", unit="log_ratio", n_bootstraps=0)
    np.testing.assert_allclose(ub.get.mean_profiles(data, mod="protein"), ub.get.mean_profiles(alone))
    assert data["protein"].obs.loc["no RNA", "tumeric_status"] == "no purity"
