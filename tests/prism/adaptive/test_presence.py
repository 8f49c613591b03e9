"""Any type can be absent or be everything, and a sample that cannot be described says so."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import unbulk as ub
from unbulk._prism.adaptive.presence import cohort_log_odds

IS_TUMOUR = np.arange(48) >= 12


def fit(bulk, reference, **options):
    return ub.tl.prism(bulk, reference, profiles=False, copy=True, **options)


@pytest.fixture(scope="module")
def breast(shared_data, unlabelled):
    """Real tumours and normal tissue, and a reference that has their fat."""
    states = ad.read_h5ad(shared_data / "single_cell" / "breast_wu2021_states.h5ad")
    bulk = ad.read_h5ad(shared_data / "bulk" / "tcga_brca_counts.h5ad")[::4]
    bulk = unlabelled(bulk[:, bulk.var["biotype"] == "protein_coding"])
    reference = ub.pp.reference_from_profiles(states, "cell_type", state_key="state", malignant="Cancer Epithelial")
    with pytest.warns(UserWarning, match="'Adipocyte'.*complete_reference"):
        ub.tl.prism(bulk, reference)
    return bulk, reference


def test_samples_without_cancer_get_none_and_leave_the_tumours_alone(remix, reference):
    bulk = remix({"Cancer": IS_TUMOUR})
    together = fit(bulk, reference)
    cancer, probability = ub.get.fractions(together)["Cancer"], together.obs["prism_cancer_probability"]
    assert cancer[~IS_TUMOUR].max() < 0.02
    assert probability[~IS_TUMOUR].median() < 0.1 < 0.9 < probability[IS_TUMOUR].min()
    assert (ub.get.fraction_intervals(together)[0]["Cancer"][~IS_TUMOUR] == 0).all()
    assert (cancer - ub.get.fractions(fit(bulk[IS_TUMOUR], reference))["Cancer"]).abs().mean() < 0.005


def test_a_cohort_without_cancer(remix, reference):
    assert ub.get.fractions(fit(remix({"Cancer": 0}), reference))["Cancer"].mean() < 0.01


def test_pure_cancer(remix, reference):
    others = dict.fromkeys(["Fibroblast", "Endothelial", "Macrophage", "T cell", "B cell"], 0)
    assert ub.get.fractions(fit(remix(others), reference))["Cancer"].median() > 0.97


@pytest.mark.parametrize("option", ["purity_key", "normal"])
def test_what_the_user_knows_overrules_the_evidence(remix, reference, option):
    bulk, said_normal = remix({"Cancer": IS_TUMOUR}), np.arange(48) >= 44
    bulk.obs["known"] = said_normal if option == "normal" else np.where(said_normal, 0, np.nan)
    fitted = fit(bulk, reference, **{option: "known"})
    assert ub.get.fractions(fitted)["Cancer"][said_normal].max() < 1e-3
    assert (fitted.obs["prism_cancer_probability"][~IS_TUMOUR] == 1).all() == (option == "normal")


@pytest.mark.parametrize("labels", [("Solid Tissue Normal", "Primary Tumor"), ("normal", "tumour"), ("11A", "01A")])
def test_labels_say_which_samples_are_normal(bulk, reference, labels):
    bulk, labels = bulk[:12].copy(), np.repeat(labels, [3, 9])
    if labels[0] == "11A":
        bulk.obs_names = [f"TCGA-AA-{row:04}-{label}" for row, label in enumerate(labels)]
    else:
        bulk.obs["Sample Type"] = labels
    assert fit(bulk, reference).obs["prism_cancer_probability"].tolist() == [0] * 3 + [1] * 9
    assert fit(bulk, reference, normal=np.zeros(12, bool)).obs["prism_cancer_probability"].min() == 1


def test_the_prior_does_not_grow_with_the_types(bulk, cells):
    labels = cells.obs["cell_type"].astype(str)
    twelfths = pd.Series(np.random.default_rng(0).integers(0, 12, cells.n_obs), cells.obs_names).astype(str)
    cells = ad.AnnData(cells.X, cells.obs.assign(fine=labels.mask(labels != "Cancer", labels + twelfths)), cells.var)
    with pytest.warns(UserWarning, match="Fewer than"):
        fine = ub.pp.reference(cells, "fine", patient_key="patient", malignant="Cancer")
    gaps = ub.get.fractions(fit(bulk[:16], fine))["Cancer"] - bulk.obsm["true_fractions"]["Cancer"]
    assert abs(gaps.mean()) < 0.04


def test_a_cohorts_rate_moves_its_prior():
    assert cohort_log_odds(np.full(60, 0.3)) < -2 < 2 < cohort_log_odds(np.full(60, 0.8))
    assert abs(cohort_log_odds(np.repeat([0.0, 1.0], [24, 36]))) < 1e-6
    assert abs(cohort_log_odds(np.array([0.3]))) < 0.3


@pytest.mark.parametrize("fault", ["log", "unrelated"])
def test_spoiled_samples_get_no_shares_and_a_cohort_of_them_is_refused(bulk, reference, fitted, fault):
    spoil = np.log1p if fault == "log" else lambda x: x[:, np.random.default_rng(0).permutation(x.shape[1])]
    bulk.X = bulk.X.astype(float)
    bulk.X[:3] = spoil(bulk.X[:3])
    with pytest.warns(UserWarning, match=f"3 .*{fault}"):
        shares = ub.get.fractions(fit(bulk, reference, unit="counts"))
    assert shares[:3].isna().all(axis=None)
    np.testing.assert_allclose(shares[3:], ub.get.fractions(fitted)[3:], atol=0.02)
    with pytest.raises(ValueError, match=r"log|unrelated"):
        fit(bulk[:3], reference, unit="counts")


def test_intervals_widen_on_a_panel(bulk, reference, fitted):
    panel = fit(bulk[:, ::6], reference)
    assert panel.obsm["prism_fraction_sd"].mean(axis=None) > 1.5 * fitted.obsm["prism_fraction_sd"].mean(axis=None)


def test_a_reference_per_length_fits_counts_and_tpm_alike(bulk, cells, error):
    def per_length(values):
        return 1e6 * (rates := values / bulk.var["length"].to_numpy()) / rates.sum(axis=1, keepdims=True)

    sums = cells.to_df().groupby([cells.obs["cell_type"], cells.obs["patient"]], observed=True).sum()
    profiles = ad.AnnData(per_length(sums.to_numpy()), sums.index.to_frame(index=False).rename(index=str), cells.var)
    options = {"patient_key": "patient", "malignant": "Cancer", "unit": "tpm"}
    reference = ub.pp.reference_from_profiles(profiles, "cell_type", **options)
    assert error(fit(bulk, reference)) < 0.025
    in_reads = ub.get.fractions(fit(bulk, reference))
    bulk.X = per_length(bulk.X)
    assert ub.get.fractions(fit(bulk, reference, unit="tpm")).corrwith(in_reads).min() > 0.95


def test_real_normal_tissue_has_no_cancer(breast):
    bulk = breast[0]
    cancer, is_normal = ub.get.fractions(bulk)["Cancer Epithelial"], bulk.obs["truth"] == "normal"
    assert cancer[is_normal].mean() < 0.02
    assert cancer[~is_normal].corr(bulk.obs["purity_absolute"], method="spearman") > 0.65


@pytest.mark.filterwarnings("ignore:Some samples have the markers")
def test_normals_among_tumours_have_no_cancer_though_the_reference_lacks_their_organ(breast, shared_data, unlabelled):
    bulk = unlabelled(ad.read_h5ad(shared_data / "bulk" / "tcga_lihc_fpkm.h5ad"))
    frozen = ub.pp.freeze_reference(breast[1], bulk, unit="fpkm")
    cancer, is_normal = (
        ub.get.fractions(fit(bulk, frozen, unit="fpkm"))["Cancer Epithelial"],
        bulk.obs["truth"] == "normal",
    )
    assert cancer[is_normal].mean() < 0.05
    assert cancer[~is_normal].corr(bulk.obs["purity_absolute"]) > 0.7


@pytest.mark.filterwarnings("ignore:Some samples have the markers")
def test_a_real_tumour_alone_gets_about_its_share_in_the_cohort(breast):
    bulk, reference = breast
    tumours = bulk[bulk.obs["prism_cancer_probability"] > 0.99][:5]
    alone = [ub.get.fractions(fit(tumours[[row]], reference))["Cancer Epithelial"].item() for row in range(5)]
    assert (ub.get.fractions(tumours)["Cancer Epithelial"] - alone).abs().mean() < 0.03


def test_summed_single_cells_owe_nothing_to_the_rna_purity_model(upstream, monkeypatch):
    cohorts = [ad.read_h5ad(upstream / "bulk" / f"hgsc_hippen2023_{kind}bulk.h5ad") for kind in ("", "scsum_")]
    reference = ub.datasets.ovarian_reference()
    default = [ub.get.fractions(fit(cohort, reference)) for cohort in cohorts]
    monkeypatch.setattr("unbulk._prism.adaptive.constants.RNA_PURITY_WEIGHT", 0)
    bulk, summed = (ub.get.fractions(fit(cohort, reference)) for cohort in cohorts)
    assert (bulk - default[0]).abs().max(axis=None) > 0.02
    pd.testing.assert_frame_equal(summed, default[1])


@pytest.mark.parametrize(("gene", "part"), [("CD3D", "T-cells"), ("COL1A1", "CAFs"), ("C1QB", "Myeloid")])
def test_a_real_marker_is_its_types_in_the_layers_and_in_reliability(breast, gene, part):
    bulk = breast[0]
    name = bulk.var_names[bulk.var["symbol"] == gene][0]
    assert ub.get.reliability(bulk).loc[name].idxmax() == part
    assert ub.get.profiles(bulk, part, normalize=False)[:, gene].X.sum() > 0.6 * bulk[:, name].X.sum()


@pytest.mark.filterwarnings("ignore:Some samples have the markers")
def test_healthy_blood_holds_no_leukaemia(shared_data):
    cells = ad.read_h5ad(shared_data / "single_cell" / "aml_vangalen2019.h5ad")
    reference = ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Malignant")
    blood = ad.read_h5ad(shared_data / "bulk" / "pbmc_finotello2019_bulk.h5ad")
    assert ub.get.fractions(fit(blood, reference))["Malignant"].mean() < 0.05


def test_real_libraries_with_genomic_dna_are_flagged(upstream):
    bulk = ub.datasets.ovarian_cohort()
    with pytest.warns(UserWarning, match="genomic DNA"):
        ub.tl.prism(bulk, ub.datasets.ovarian_reference(), profiles=False)
    counts = bulk.to_df()
    olfactory = 1e6 * counts.filter(regex=r"^OR\d").sum(axis=1) / counts.sum(axis=1)
    assert set(bulk.obs["prism_status"][olfactory > 300]) == {"genomic DNA"}
    assert set(bulk.obs["prism_status"][olfactory < 60]) == {"converged"}
