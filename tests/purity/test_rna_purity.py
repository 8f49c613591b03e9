import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import unbulk as ub
from unbulk._io.purity import read_purity
from unbulk._purity.rna import load_model


def rna_purity(bulk):
    return ub.tl.purity(bulk, copy=True).obsm["purity_estimates"]["rna"]


@pytest.fixture(scope="module")
def breast(shared_data):
    cohort = ad.read_h5ad(shared_data / "bulk" / "tcga_brca_counts.h5ad", backed="r")
    return cohort[::5].to_memory()


def test_only_the_order_within_a_sample_matters(expression):
    expected = rna_purity(expression)
    assert expected.between(0.2, 1).all()
    for matrix in (np.log1p(expression.X), sparse.csr_matrix(expression.X), da.from_array(expression.X, (5, -1))):
        np.testing.assert_allclose(rna_purity(ad.AnnData(matrix, expression.obs, expression.var)), expected)
    np.testing.assert_allclose(rna_purity(expression[[4], ::-1]), expected.iloc[[4]])


def test_a_gene_never_informs_the_purity_that_it_is_regressed_on(expression):
    genes = list(expression.var_names)
    lists = {"stromal": genes[:100], "immune": genes[100:200], "common": genes}
    before = read_purity(ub.tl.purity(expression, estimate_genes=lists, copy=True), "purity")
    in_fold = before.gene_folds == 2
    expression.X[:, in_fold] *= np.random.default_rng(1).lognormal(0, 0.3, (12, in_fold.sum()))
    after = read_purity(ub.tl.purity(expression, estimate_genes=lists, copy=True), "purity")
    assert before.from_rna
    np.testing.assert_allclose(after.fold_values[:, 2], before.fold_values[:, 2], rtol=0, atol=1e-12)
    assert np.abs(after.fold_values[:, 3] - before.fold_values[:, 3]).max() > 1e-3


def test_samples_that_are_no_tissue_get_a_reason(expression):
    expression.X[0], expression.X[1] = 0, np.random.default_rng(0).permutation(expression.X[1])
    expression.X[2], expression.X[3, ::3] = np.nan, np.nan
    with pytest.warns(UserWarning, match="of 12 samples"):
        ub.tl.purity(expression)
    assert list(expression.obs["purity"].isna()) == [True] * 3 + [False] * 9
    assert list(expression.obs["purity_status"] != "converged") == [True] * 3 + [False] * 9


def test_too_few_genes_is_a_clear_error(expression):
    with pytest.raises(ValueError, match="1000 common human genes"):
        ub.tl.purity(expression[:, :500].copy())


@pytest.mark.filterwarnings("ignore:.* of 50 samples")
def test_units_ids_and_missing_genes_change_little(breast):
    expected = rna_purity(breast)
    symbols = ad.AnnData(breast.X / breast.var["exon_length"].fillna(1000).to_numpy(), breast.obs[[]])
    symbols.var_names = breast.var["symbol"].astype(str).to_numpy()
    symbols = symbols[:, ~symbols.var_names.duplicated()]
    assert (rna_purity(symbols) - expected).abs().mean() < 0.02
    assert (rna_purity(breast[:, ::3]) - expected).abs().mean() < 0.05


@pytest.mark.filterwarnings("ignore:.* of 50 samples")
def test_normal_tissue_gets_no_purity_unless_it_is_said_to_be_a_tumour(breast):
    is_normal = breast.obs_names.str[13:15] == "11"
    assert (ub.tl.purity(breast, copy=True).obs["purity"].isna() == is_normal).all()
    nameless = ad.AnnData(breast.X, var=breast.var)
    nameless.obs_names = [f"S{i}" for i in range(breast.n_obs)]
    with pytest.warns(UserWarning, match="looks like normal tissue"):
        ub.tl.purity(nameless)
    # Two of these normals are aneuploid, and one tumour has a flat genome and a purity of 0.24.
    is_flat = ub.tl.copy_number(breast, copy=True).obs["aneuploidy"].to_numpy() < 0.03
    assert nameless.obs["purity"][is_normal & is_flat].isna().all()
    assert nameless.obs["purity"][~is_normal].isna().sum() <= 1
    nameless.obs["sample_type"] = "Primary Tumor"
    assert ub.tl.purity(nameless, copy=True).obs["purity"].notna().all()
    ub.tl.purity(nameless, normal=np.arange(50) < 3)
    assert list(nameless.obs["purity"].isna()) == [True] * 3 + [False] * 47


def test_an_aneuploid_sample_is_no_normal_tissue(breast, monkeypatch):
    monkeypatch.setattr("unbulk._purity.rna.NORMAL_LIKE", -np.inf)
    is_normal = breast.obs_names.str[13:15] == "11"
    with pytest.warns(UserWarning, match="looks like normal tissue"):
        purity = rna_purity(ad.AnnData(np.log2(breast.X + 1), var=breast.var))
    assert purity[is_normal].isna().mean() > 0.9
    assert purity[~is_normal].notna().mean() > 0.8


def test_blood_from_another_study_gets_no_purity(shared_data):
    blood = ad.read_h5ad(shared_data / "bulk" / "pbmc_monaco2019_bulk.h5ad")
    with pytest.warns(UserWarning, match="looks like normal tissue|nothing from"):
        assert rna_purity(blood).isna().all()


def test_a_trend_with_gene_length_changes_little(expression):
    tilted = expression.copy()
    tilted.X *= np.exp(0.5 * load_model().lengths[: expression.n_vars])
    np.testing.assert_allclose(rna_purity(tilted), rna_purity(expression), atol=0.03)


@pytest.mark.filterwarnings("ignore:.*looks like normal tissue")
def test_purity_then_tumeric_works_on_expression_alone(breast):
    tumours = breast[breast.obs_names.str[13:15] == "01", (breast.var["biotype"] == "protein_coding").to_numpy()]
    tumours = ub.tl.purity(tumours[:, ::4], copy=True)
    ub.tl.tumeric(tumours)
    means = ub.get.mean_profiles(tumours).set_axis(tumours.var["symbol"])
    immune = means[means.index.isin(["CD3D", "CD3E", "CD2", "PTPRC", "CSF1R", "CD53", "LCK", "CD4", "CD48", "IL7R"])]
    assert len(immune) > 0
    assert (immune["stroma"] > 3 * immune["cancer"]).all()


@pytest.mark.parametrize("case", ["ov", "ties"])
def test_estimate_matches_the_original(shared_data, case):
    def read(name):
        return pd.read_csv(shared_data / "oracles" / "estimate" / name, sep="\t", index_col=0, keep_default_na=False)

    lists = {name: list(genes) for name, genes in read("gene_sets.tsv").groupby("set")["symbol"]}
    bulk, expected = ad.AnnData(read(f"{case}_expression.tsv.gz").T), read(f"{case}_scores.tsv")
    with pytest.warns(UserWarning, match="order more than|curve's|That is few"):
        ub.tl.purity(bulk, estimate_genes=lists | {"common": read("common_genes.tsv")["symbol"]}, methods="estimate")
    np.testing.assert_allclose(bulk.obsm["purity_fit"]["estimate"], expected["estimate"], rtol=0, atol=1e-8)
    np.testing.assert_allclose(bulk.obs["purity"], expected["purity"], rtol=0, atol=1e-8)


@pytest.mark.parametrize("tissue", ["Uterus", "Prostate", "Brain - Hippocampus"])
def test_host_tissue_lowers_the_purity_by_its_share(shared_data, tissue):
    tumours = ad.read_h5ad(shared_data / "bulk" / "tcga_chol_counts.h5ad")
    tumours = tumours[tumours.obs["purity_absolute"] > 0.6].to_df()
    host = ad.read_h5ad(shared_data / "profiles" / "gtex_tissue_means.h5ad").to_df().loc[tissue]
    genes = tumours.columns.intersection(host.index)
    tumours, host = tumours[genes].div(tumours[genes].sum(axis=1), axis=0), host[genes] / host[genes].sum()
    kept = rna_purity(ad.AnnData(0.7e6 * tumours + 0.3e6 * host)) / rna_purity(ad.AnnData(1e6 * tumours))
    assert kept.median() == pytest.approx(0.7, abs=0.12)
