import anndata as ad
import numpy as np
import pytest

import unbulk as ub


@pytest.fixture(scope="module", params=["prism", "tumeric"])
def fits(request):
    """Forty simulated patients in two groups that do not differ, with one sample each and with three."""
    bulk, cells = ub.datasets.simulated_tumours(n_genes=600, n_cells=600)
    once = bulk[~bulk.obs["patient"].duplicated()][:40].copy()
    once.obs["arm"] = np.random.default_rng(0).permutation(np.resize(["a", "b"], 40))
    thrice = ad.concat([once] * 3, index_unique="_")
    thrice.X = np.random.default_rng(1).poisson(thrice.X)
    for one in (once, thrice):
        if request.param == "prism":
            ub.tl.prism(one, ub.pp.reference(cells, "cell_type", malignant="Cancer"))
        else:
            ub.tl.tumeric(one, "dna_purity", groupby="arm", n_bootstraps=0)
    return once, thrice


def scored(bulk, **options):
    return ub.tl.crosstalk(bulk, groupby="arm", n_bootstraps=200, copy=True, **options)


def test_replicates_do_not_narrow_the_scores(fits):
    once, thrice = fits
    single, found, off = (
        ub.get.crosstalk(one)["rc_sd"].mean()
        for one in (scored(once), scored(thrice), scored(thrice, patient_key=False))
    )
    assert found / single == pytest.approx(1, abs=0.15)
    assert off / found == pytest.approx(3**-0.5, abs=0.12)


def test_replicates_make_no_difference_between_equal_groups(fits):
    found, off = (
        ub.get.crosstalk_contrasts(scored(fits[1], patient_key=key), "a", "b", min_difference=0)
        for key in (None, False)
    )
    assert ((found["lower"] > 0) | (found["upper"] < 0)).mean() < 0.07
    assert (found["padj"] < 0.05).sum() == 0 < (off["padj"] < 0.05).sum()


@pytest.mark.parametrize(("patient_key", "n_patients"), [(None, 20), (False, 60)])
def test_crosstalk_follows_a_saved_fit_on_barcodes(tumours, round_trip, patient_key, n_patients):
    names = [f"TCGA-AA-{index // 3:04}-01{'ABC'[index % 3]}" for index in range(60)]
    tumours = tumours[~tumours.obs["normal"]][:60]
    bulk = ad.AnnData(tumours.X.copy(), tumours.obs[["dna_purity"]].set_axis(names), tumours.var[[]])
    ub.tl.tumeric(bulk, "dna_purity", patient_key=patient_key, n_bootstraps=0)
    bulk = ub.tl.crosstalk(round_trip(bulk), n_bootstraps=20, copy=True)
    assert bulk.uns["tumeric"]["cohorts"]["n_patients"].tolist() == [n_patients]
    assert bulk.uns["crosstalk"]["groups"]["n_patients"].tolist() == [n_patients]


def test_patients_that_are_the_groups_are_fitted_from_their_samples(tumours):
    bulk = ad.AnnData(tumours.X, tumours.obs[["dna_purity"]].assign(patient=tumours.obs["subtype"]), tumours.var[[]])
    with pytest.raises(ValueError, match="patient_key=False"):
        ub.tl.tumeric(bulk, "dna_purity")
    ub.tl.tumeric(bulk, "dna_purity", groupby="patient", n_bootstraps=0)
    ub.tl.crosstalk(bulk, n_bootstraps=20)
    assert bulk.uns["crosstalk"]["groups"]["n_patients"].sum() == bulk.obs["dna_purity"].count()
