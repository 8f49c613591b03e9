from functools import partial

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import unbulk as ub

LYMPHOCYTES = "T/NK (CD8+)"


def test_scores_and_calls_equal_clovars(shared_data):
    read = partial(pd.read_csv, sep="\t", keep_default_na=False)
    tumours = ad.AnnData(read(shared_data / "oracles/estimate/ov_expression.tsv.gz", index_col=0).T)
    expected = read(shared_data / "oracles/clovar/ov_raw_scores.tsv", index_col=0)
    ub.tl.signatures(tumours, shared_data / "oracles/clovar/ov_genes_used.tsv", subtypes=True, unit="log2(x)")
    # GSVA orders tied genes by position and rounds their ranks down.
    np.testing.assert_allclose(ub.get.signatures(tumours)[expected.columns], expected, atol=0.5)
    calls = ((expected - expected.min()) / (expected.max() - expected.min())).idxmax(axis=1)
    assert tumours.obs["signatures_subtypes_bulk"].tolist() == calls.tolist()


def test_a_parts_score_follows_its_activity_and_the_bulks_its_share(cohort, sets):
    ub.tl.signatures(cohort, sets)
    assert ub.get.signatures(cohort, "Cancer")["up/active"].corr(cohort.obs["activity"]) > 0.95
    summary = ub.get.signatures(cohort, summary=True).set_index(["gene_set", "cell_type"]).loc["lymphoid"]
    assert summary.loc["bulk", "composition_explained"] > 0.9 > 0.1 > summary.loc[LYMPHOCYTES, "composition_explained"]
    assert summary.loc[LYMPHOCYTES, "reliability"] > 0.9 > 0.1 > summary.loc["Cancer", "reliability"]


def test_an_absent_part_and_an_unmeasured_set_are_nan(cohort, sets):
    with pytest.warns(UserWarning, match="'unknown'"):
        ub.tl.signatures(cohort, sets | {"unknown": ["G1", "NOPE"]})
    scores = ub.get.signatures(cohort, LYMPHOCYTES)
    assert scores.pop("unknown").isna().all()
    assert scores.isna().any(axis=1).tolist() == [True] * 3 + [False] * 117
    with pytest.raises(ValueError, match="Too few genes of 'unknown'"):
        ub.tl.subtypes(cohort)
    with pytest.raises(ValueError, match="species"):
        ub.tl.signatures(cohort, {"mouse": ["Gm1", "Gm2"]})


@pytest.mark.parametrize("wrap", [sparse.csr_matrix, partial(da.from_array, chunks=(50, 100))])
def test_sparse_and_lazy_input_score_alike(make_cohort, sets, wrap):
    plain, other = (ub.tl.signatures(make_cohort(kind), sets, copy=True) for kind in (np.asarray, wrap))
    for part in ("bulk", "Cancer"):
        pd.testing.assert_frame_equal(ub.get.signatures(plain, part), ub.get.signatures(other, part), atol=0.1)


def test_three_ways_to_subtypes_agree_with_the_truth(cohort, sets):
    two = {name: sets[name] for name in ("up/active", "down")}
    ub.tl.subtypes(cohort, two, key_added="direct")
    ub.tl.signatures(cohort, two, subtypes=True)
    ub.tl.subtypes(cohort, parts="Cancer")
    calls = cohort.obs["direct_Cancer"]
    assert calls.tolist() == cohort.obs["signatures_subtypes_Cancer"].tolist() == cohort.obs["subtypes_Cancer"].tolist()
    clear = cohort.obs["activity"].abs() > 0.7
    assert ((calls == "up/active") == (cohort.obs["activity"] > 0))[clear].all()


def test_normals_get_no_subtype_and_do_not_move_the_scale(cohort, sets):
    tumours = ub.tl.subtypes(cohort[20:], sets, copy=True)
    ub.tl.subtypes(cohort, sets, normal=np.arange(120) < 20)
    assert cohort.obs["subtypes_bulk"][:20].isna().all()
    pd.testing.assert_frame_equal(ub.get.signatures(cohort)[20:], ub.get.signatures(tumours))
    with pytest.raises(ValueError, match="relative to a cohort"):
        ub.tl.subtypes(cohort[:1].copy(), sets)


def test_protein_ratios_are_ranked_among_proteins_without_gaps(cohort, sets):
    ratios = ad.AnnData(np.log2(cohort.X / cohort.X.mean(axis=0)), var=cohort.var[[]])
    complete = ub.tl.signatures(ratios[:, 1:], sets, unit="log_ratio", copy=True)
    ratios.X[5, 0] = np.nan
    ub.tl.signatures(ratios, sets, unit="log_ratio")
    pd.testing.assert_frame_equal(ub.get.signatures(ratios), ub.get.signatures(complete))


@pytest.mark.parametrize("round_trip", ["h5ad"], indirect=True)
def test_saved_results_subset_and_plot(cohort, sets, round_trip):
    ub.tl.signatures(cohort, sets, subtypes=True)
    kept = round_trip(cohort)[::-2]
    scores = ub.get.signatures(kept, LYMPHOCYTES)
    pd.testing.assert_frame_equal(scores, ub.get.signatures(cohort, LYMPHOCYTES)[::-2])

    ax = ub.pl.signatures(kept, ["lymphoid", "down"], parts=LYMPHOCYTES, groupby="arm")
    order = np.lexsort([ub.get.signatures(kept)["lymphoid"], kept.obs["arm"].cat.codes])
    standardised = (scores["lymphoid"] - scores["lymphoid"].mean()) / scores["lymphoid"].std()
    np.testing.assert_allclose(ax.images[1].get_array()[0].filled(np.nan), standardised.iloc[order])
    assert [patch.get_xy() for patch in ax.patches] == [(1, 1)]

    means = ub.get.fractions(kept)["Cancer"].groupby(kept.obs["signatures_subtypes_bulk"], observed=True).mean()
    bars = ub.pl.subtypes(kept).containers[0]
    np.testing.assert_allclose([bar.get_width() for bar in bars][: len(means)], means)


def test_a_real_fit_recovers_the_simulated_subtypes_and_hazard(decomposed):
    gene_sets = decomposed.uns["gene_sets"]
    bulk = ub.tl.subtypes(decomposed, {name: gene_sets[name] for name in ("basal", "luminal")}, copy=True)
    assert (bulk.obs["subtypes_Cancer"].astype(str) == bulk.obs["subtype"].astype(str)).mean() > 0.9
    ub.tl.signatures(bulk, gene_sets, parts="Cancer")
    ub.tl.survival(bulk, "os_time", "os_event", features="signatures")
    assert ub.get.survival(bulk, part="Cancer")["feature"][0] == "hypoxia"
