"""Niches against planted ones, and both kinds of result in another object."""

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import unbulk as ub
from unbulk._programs.niches import cluster

PLANTED = ["first", "second"]


def test_planted_niches_are_found_on_every_slide(spots):
    summary = ub.get.niches(spots, summary=True)
    assert adjusted_rand_score(spots.obs["true_niche"], spots.obs["niches"]) > 0.9
    assert set(summary.index) == {"Cancer", "Fibroblast", "T/NK (CD8+)", "B cell"}
    assert summary["stability"].min() > 0.9
    assert summary["n_slides"].min() >= 3
    assert np.allclose(summary["fraction"], spots.obs["niches"].value_counts(normalize=True)[summary.index], atol=0.01)
    assert ub.pl.niches(spots).texts[0].get_text() == f"{100 * summary['B cell'].iloc[0]:.0f}"


def test_shuffled_spots_are_said_to_have_no_regions(spots):
    order = pd.Series(np.random.default_rng(0).random(spots.n_obs)).groupby(spots.obs["section"].to_numpy()).rank()
    spots.obsm["spatial"] = spots.obsm["spatial"][order.to_numpy(int) - 1]
    with pytest.warns(UserWarning, match="do not resemble their neighbours"):
        ub.tl.niches(spots)


@pytest.mark.parametrize("n", [2, 3])
def test_ecotypes_are_counted_and_are_steadier_than_cuts_of_a_continuum(n, tissue, cohort):
    rng, truth = np.random.default_rng(0), np.arange(75) % n
    centres = np.array([[60, 30, 5, 5], [60, 5, 30, 5], [60, 5, 5, 30]])
    bulk = tissue.cohort(shares=np.array([rng.dirichlet(2 * centres[index]) for index in truth]))
    ub.tl.niches(bulk)
    assert adjusted_rand_score(truth, bulk.obs["niches"]) > 0.95
    assert ub.get.niches(bulk, summary=True)["stability"].min() > ub.get.niches(cohort, summary=True)["stability"].min()


def test_a_cloud_without_clusters_is_not_cut_into_many():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        centres, _, weakest = cluster(rng.normal(size=(80, 8)), np.arange(80), None, rng)
        assert max(weakest[k] for k in range(3, 11)) < 0.6
        assert len(centres) == 3


@pytest.mark.parametrize("name", ["cohort", "spots"])
def test_a_source_gets_its_own_results_back(name, request):
    source = request.getfixturevalue(name)
    target = ub.tl.project(source[::-1, ::-1].copy(), source, prefix="again_", copy=True)[::-1]
    assert np.allclose(
        ub.get.programs(target, key="again_programs").X, ub.get.programs(source).X, atol=1e-5, equal_nan=True
    )
    assert np.allclose(ub.get.niches(target, key="again_niches"), ub.get.niches(source), atol=1e-4)


@pytest.mark.parametrize("center", [False, True])
def test_between_sections_and_a_cohort(center, cohort, spots):
    bulk = ub.tl.project(
        md.MuData({"rna": cohort, "other": cohort[:, :0].copy()}), spots, mod="rna", center=center, copy=True
    )
    ub.tl.project(spots, cohort, center=center)
    for data in (bulk["rna"], spots):
        assert all(data.obs[f"programs_{name}"].corr(data.obs[name]) > 0.8 for name in PLANTED)
        assert np.allclose(ub.get.niches(data).sum(axis=1), 1)


def test_centring_takes_a_platform_away(cohort, tissue):
    other = ad.AnnData(cohort.X * np.where(cohort.var_names.isin(tissue.sets["first"]), 4, 1), var=cohort.var[[]])
    ub.tl.prism(other, tissue.reference)
    means = [ub.tl.project(other, cohort, center=center, copy=True).obs["programs_first"].mean() for center in (0, 1)]
    assert means == pytest.approx([2, 0], abs=0.3)


def test_sums_of_new_sections_give_back_shares_and_levels(spots, tissue):
    new = ub.tl.project(tissue.sections(n=4, seed=5), spots, copy=True)
    tiles = new.obs["section"].astype(str) + [str(tile) for tile in new.obsm["spatial"] // 700]
    bulk = ad.AnnData(new.to_df().groupby(tiles).sum())
    ub.tl.prism(bulk, tissue.reference)
    ub.tl.project(bulk, spots)
    assert adjusted_rand_score(new.obs["true_niche"], new.obs["niches"]) > 0.9
    assert ub.get.niches(bulk).corrwith(pd.crosstab(tiles, new.obs["niches"], normalize="index")).min() > 0.9
    assert ub.get.programs(bulk).to_df().corrwith(ub.get.programs(new).to_df().groupby(tiles).mean()).min() > 0.9


def test_one_biopsy_is_scored_and_called_as_in_its_cohort(cohort, tissue):
    sets, frozen = {name: tissue.sets[name] for name in PLANTED}, ub.pp.freeze_reference(tissue.reference, cohort)
    ub.tl.subtypes(cohort, sets)
    for name in cohort.obs_names[:3]:
        biopsy = ad.AnnData(cohort[[name]].to_df())
        ub.tl.prism(biopsy, frozen, unit="counts")
        ub.tl.project(biopsy, cohort)
        ub.tl.subtypes(biopsy, sets, cohort=cohort)
        assert np.allclose(ub.get.programs(biopsy).X, ub.get.programs(cohort)[name].X, atol=0.02)
        assert np.allclose(
            ub.get.signatures(biopsy, "Cancer"), ub.get.signatures(cohort, "Cancer").loc[[name]], atol=0.02
        )
        assert (
            biopsy.obs[["niches", "subtypes_Cancer"]]
            .iloc[0]
            .equals(cohort.obs.loc[name, ["niches", "subtypes_Cancer"]])
        )
    ub.pl.programs(biopsy)
    with pytest.raises(ValueError, match="cohort="):
        ub.tl.subtypes(biopsy, sets)
    with pytest.raises(ValueError, match="no profiles of 'Cancer'"):
        ub.tl.subtypes(biopsy, sets, cohort=ad.AnnData(cohort.to_df()))


def test_a_target_with_other_parts_gets_the_programmes_only(cohort, spots):
    bulk = ad.AnnData(cohort.to_df(), cohort.obs[["first", "purity"]])
    ub.tl.tumeric(bulk, "purity", n_bootstraps=0)
    with pytest.raises(ValueError, match="'niches' needs 'B cell'"):
        ub.tl.project(bulk, spots, results="niches")
    assert "programs" not in bulk.uns
    with pytest.warns(UserWarning, match="Left out: 'niches'"):
        ub.tl.project(bulk, spots)
    assert bulk.obs["programs_first"].corr(bulk.obs["first"]) > 0.9
    ub.tl.tumeric(bulk, "purity", n_bootstraps=0, model="paper")
    with pytest.raises(ValueError, match=r"Run `tl\.project` again"):
        ub.get.programs(bulk)


def test_a_programme_whose_genes_are_missing_is_nan(cohort, tissue):
    bulk = cohort[:, ~cohort.var_names.isin(tissue.sets["first"])].copy()
    with pytest.warns(UserWarning, match="lacks most of the genes of 'first'"):
        ub.tl.project(bulk, cohort)
    assert bulk.obs["programs_first"].isna().all()
    assert bulk.obs["programs_second"].corr(cohort.obs["programs_second"]) > 0.99
    assert bulk.obs["niches"].notna().all()


def test_a_users_column_stops_all_of_a_projection(cohort, spots):
    bulk = ad.AnnData(cohort.to_df(), cohort.obs[["purity"]].assign(niches="mine"))
    ub.tl.tumeric(bulk, "purity", n_bootstraps=0)
    with pytest.raises(ValueError, match="already has 'niches'"):
        ub.tl.project(bulk, spots)
    assert "programs" not in bulk.uns


def test_scores_go_into_the_tests_and_maps(cohort, spots, tissue):
    rng, t_cells = np.random.default_rng(0), ub.get.fractions(cohort)["T/NK (CD8+)"]
    cohort.obs["time"], cohort.obs["event"] = rng.exponential(np.exp(10 * t_cells - 2 * cohort.obs["first"])), 1
    ub.tl.survival(cohort, "time", "event", features="niches")
    assert ub.get.survival(cohort)["feature"].str.startswith("niches").all()
    ub.tl.project(cohort, spots)
    for features, name, sign in (("programs", "programs_first", 1), ("niches", "niches_T_NK_CD8", -1)):
        ub.tl.survival(cohort, "time", "event", features=features)
        best = ub.get.survival(cohort).iloc[0]
        assert (best["feature"], np.sign(np.log(best["hazard_ratio"])), best["padj"] < 0.01) == (name, sign, True)
        ub.pl.survival(cohort, name)
        ub.pl.spatial(spots, color=name)
    ub.tl.differential(cohort, "programs_first")
    changed = ub.get.differential(cohort).query("padj < 0.05 and cell_type == 'Cancer' and log2fc > 0.3")
    assert changed["gene"].isin(tissue.sets["first"]).sum() > 25
    ub.tl.differential(cohort, "niches_T_NK_CD8")
    assert (ub.get.differential(cohort)["padj"] < 0.05).sum() < 10


def test_a_type_that_the_target_does_not_show_has_a_share_of_zero(spots):
    target = spots.copy()
    fit = target.uns["prism"]
    kept = [index for index, part in enumerate(fit["parts"]) if part != "B cell"]
    fit |= {"all_parts": fit["parts"]} | {
        name: [fit[name][index] for index in kept] for name in ("parts", "part_names")
    }
    ub.tl.project(target, spots)
    assert set(target.obs["niches"]) == set(spots.obs["niches"]) - {"B cell"}


def test_another_platform_a_panel_or_one_sample_gets_about_the_same_niches(cohort, spots, tissue):
    usual = ub.get.niches(ub.tl.project(cohort, spots, copy=True))
    other = ad.AnnData(cohort.to_df() * np.random.default_rng(0).lognormal(0, 0.5, cohort.n_vars))
    ub.tl.prism(other, tissue.reference)
    for target in (other, cohort[:, 400:].copy(), cohort[:1].copy()):
        found = ub.get.niches(ub.tl.project(target, spots, results="niches", copy=True))
        assert (found - usual).abs().mean(axis=None) < 0.06


def test_states_of_normal_types_shape_ecotypes():
    bulk, cells = ub.datasets.simulated_tumours(n_samples=36, n_genes=600, n_cells=600)
    ub.tl.prism(
        bulk, ub.pp.reference(cells, "cell_type", state_key="cell_state", patient_key="patient", malignant="Cancer")
    )
    ub.tl.niches(bulk, n=2)
    summary, states = ub.get.niches(bulk, summary=True), ub.get.fractions(bulk, level="state")
    used = states.columns.intersection(summary.columns)
    assert {name.split(",")[0] for name in used} == {"Fibroblast", "Macrophage", "T cell"}
    assert np.allclose(summary[used], states[used].groupby(bulk.obs["niches"]).mean().loc[summary.index])
