import pickle

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import unbulk as ub
from unbulk._copy_number.adapter import estimator_for
from unbulk._copy_number.genome import ARMS, arms_of
from unbulk._io.genes import gene_info

PLANTED = {"8q": 1.5, "17p": 0.5, "3p": 0.75}


@pytest.fixture(scope="module")
def cohort():
    rna = ub.datasets.endometrial_cohort()["rna"]
    ub.tl.copy_number(rna)
    return rna


@pytest.fixture
def normals(cohort):
    chosen = cohort[cohort.obs["normal"]]
    return ad.AnnData(np.array(chosen.X, float), chosen.obs[[]], chosen.var[[]])


def arm_of(genes):
    info = gene_info(pd.DataFrame(index=genes))
    return pd.Series(np.append(ARMS, "none")[arms_of(info["chromosome"], info["position"])], genes)


def planted(bulk, purity=1.0):
    dosage = arm_of(bulk.var_names).map(PLANTED).fillna(1)
    return ad.AnnData(bulk.to_df() * (1 + purity * (dosage - 1)))


def arms(bulk, **options):
    return ub.get.copy_number(ub.tl.copy_number(bulk, copy=True, **options))


def test_known_genes_lie_on_their_arms():
    known = {
        "TP53": "17p",
        "ERBB2": "17q",
        "MYC": "8q",
        "CDKN2A": "9p",
        "RB1": "13q",
        "XIST": "none",
        "made up": "none",
    }
    assert arm_of(list(known)).to_dict() == known
    assert len(ARMS) == 39


def test_planted_changes_are_recovered_at_their_size(normals):
    truth = np.log2(pd.Series(PLANTED).reindex(ARMS, fill_value=1))
    np.testing.assert_allclose((arms(planted(normals)) - arms(normals)).mean(), truth, atol=0.06)


def test_the_score_is_zero_in_normal_tissue_and_grows_with_purity(normals):
    scores = [ub.tl.copy_number(planted(normals, p), copy=True).obs["aneuploidy"].median() for p in (0, 0.4, 0.8)]
    assert scores[0] < 0.003
    assert 2 < scores[2] / scores[1] < 3


def test_the_endometrial_subtypes_have_their_known_genomes(cohort):
    assert (cohort.obs.query("subtype == 'CNV_high'")["aneuploidy"] > 0.03).mean() > 0.9
    assert cohort.obs.query("subtype == 'POLE'")["aneuploidy"].median() < 0.01
    assert {"1q", "8q", "10q"} < set(ub.get.copy_number(cohort).mean().nlargest(4).index)


def test_a_sample_does_not_depend_on_its_cohort_unit_or_storage(cohort):
    table, expected = cohort[:4].to_df().astype(float), ub.get.copy_number(cohort)[:4]
    np.testing.assert_allclose(arms(ad.AnnData(table[:1])), expected[:1], atol=1e-4)
    np.testing.assert_allclose(arms(ad.AnnData(table.iloc[:, ::-1] * 7.3)), expected, atol=1e-4)
    np.testing.assert_allclose(arms(ad.AnnData(np.log2(table + 1)), unit="log2(x+1)"), expected, atol=1e-4)
    halves = ad.AnnData(
        np.hstack([table / 2, table / 2]), table[[]], pd.DataFrame({"symbol": [*table] * 2}).rename(str)
    )
    np.testing.assert_allclose(arms(halves), expected, atol=1e-4)
    for matrix in (sparse.csc_matrix(table), da.from_array(table.to_numpy(), chunks=(3, -1))):
        np.testing.assert_allclose(arms(ad.AnnData(matrix, table[[]], cohort.var[[]])), expected, atol=1e-4)
    per_length = table / gene_info(cohort.var)["length"].fillna(2000) * 1000
    assert (arms(ad.AnnData(per_length)) - expected).abs().mean(axis=None) < 0.02


def test_known_normals_take_off_a_pipelines_bias(normals):
    biased = planted(normals)
    assert arms(biased, normal=np.arange(biased.n_obs) < 6)[6:].abs().max(axis=None) < 0.15
    assert (arms(biased)["17p"] < -0.8).all()


def test_samples_that_cannot_be_measured_say_why(normals):
    rng, expected = np.random.default_rng(0), arms(normals)
    normals.X[0] = rng.permutation(normals.X[0])
    normals.X[1] = np.log2(normals.X[1] + 1)
    normals.X[2], normals.X[3, 800:] = 0, 0
    with pytest.warns(UserWarning, match="2 too few genes"):
        ub.tl.copy_number(normals)
    assert list(normals.obs["aneuploidy_status"][:4]) == ["unlike human tissue"] * 2 + ["too few genes"] * 2
    assert normals.obs["aneuploidy"][:4].isna().all()
    for table in ("arms", "errors", "windows"):
        assert ub.get.copy_number(normals, table)[:4].isna().all(axis=None)
    np.testing.assert_allclose(ub.get.copy_number(normals)[4:], expected[4:], atol=1e-5)
    assert np.ma.getmaskarray(ub.pl.copy_number(normals).images[0].get_array())[-4:].all()


def test_an_arm_without_genes_is_unknown(normals):
    bulk = ub.tl.copy_number(normals[:, arm_of(normals.var_names) != "5q"], normal=[True] * normals.n_obs, copy=True)
    assert list(ARMS[ub.get.copy_number(bulk).isna().any()]) == ["5q"]
    assert (bulk.obs["aneuploidy"] < 0.03).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.iloc[:, :800], "at least 2000 widely expressed human genes"),
        (lambda table: table.rename(columns=str.capitalize), "other species"),
        (lambda table: table.set_axis(np.roll(table.columns, 99), axis=1), "unlike human tissue"),
    ],
    ids=["panel", "mouse", "shifted names"],
)
def test_what_is_no_human_transcriptome_is_refused(normals, change, message):
    bulk = ad.AnnData(change(normals.to_df()))
    with pytest.raises(ValueError, match=message):
        ub.tl.copy_number(bulk)
    assert not bulk.uns and bulk.obs.columns.empty


def test_protein_ratios_are_refused():
    with pytest.raises(ValueError, match="log ratios"):
        ub.tl.copy_number(ub.datasets.endometrial_cohort(), mod="protein")


def test_the_estimator_travels_to_workers_and_takes_panels(normals):
    estimator = pickle.loads(pickle.dumps(estimator_for(normals.var)))
    np.testing.assert_allclose(estimator(normals.X).arms, arms(normals), atol=1e-5)
    for var in (normals.var[:300], pd.DataFrame(index=["a", "b"])):
        assert np.isnan(estimator_for(var)(normals.X[:, : len(var)]).aneuploidy).all()


def test_the_heatmap_shows_the_saved_ratios(cohort, round_trip):
    saved = round_trip(cohort.copy())
    ax = ub.pl.copy_number(saved, "subtype")
    assert [label.get_text() for label in ax.get_yticklabels()] == [*saved.obs["subtype"].cat.categories, "no value"]
    top = cohort.obs.query("subtype == 'CNV_high'")["aneuploidy"].idxmax()
    np.testing.assert_allclose(ax.images[0].get_array()[0], ub.get.copy_number(cohort, "windows").loc[top])
    alone = ub.pl.copy_number(saved[[top]], arms=True)
    assert set(alone.images[0].get_array()[0]) == set(ub.get.copy_number(cohort).loc[top])


def test_tumeric_takes_the_result_or_its_key(cohort):
    options = {"normal": "normal", "n_bootstraps": 20, "copy": True}
    by_key = ub.tl.tumeric(cohort, "study_purity", cna="aneuploidy", **options)
    by_table = ub.tl.tumeric(cohort, "study_purity", cna=ub.get.copy_number(cohort)[::-1], **options)
    pd.testing.assert_frame_equal(ub.get.mean_profiles(by_key), ub.get.mean_profiles(by_table))
    driven = by_key.var["tumeric_two_step"].groupby(arm_of(cohort.var_names)).mean()
    assert driven.idxmax() == "1q" and driven["none"] == 0


def test_lung_tumours_match_their_snp_arrays(shared_data):
    bulk = ad.read_h5ad(shared_data / "bulk" / "tcga_luad_fpkmuq.h5ad")[::6].copy()
    ub.tl.copy_number(bulk)
    calls = ub.pp.gene_copy_number(
        shared_data / "dna" / "tcga_luad.hg19.seg.gz", bulk[bulk.obs["sample_type"] != "normal"]
    )
    by_arm = calls.T.groupby(arm_of(bulk.var_names)).mean().T[ARMS]
    assert ub.get.copy_number(bulk).corrwith(by_arm, axis=1, drop=True).median() > 0.85
