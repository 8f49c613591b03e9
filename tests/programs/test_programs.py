"""Programmes, against planted ones."""

import anndata as ad
import dask.array as da
import mudata as md
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import sparse

import unbulk as ub
from unbulk._programs import constants
from unbulk._programs.profiles import pool_spots
from unbulk._programs.rim import depths, follow_rim
from unbulk._programs.scores import composition_slopes

PLANTED = ["first", "second"]


def recovery(data):
    return min(data.obs[f"programs_{name}"].corr(data.obs[name]) for name in PLANTED)


@pytest.mark.parametrize("name", ["cohort", "spots"])
def test_the_parts_own_programmes_are_found_and_named(name, tissue, request):
    data = request.getfixturevalue(name)
    found = ub.get.programs(data)
    assert sorted(found.var["name"]) == PLANTED
    assert recovery(data) > 0.85
    assert np.allclose(found.varm["genes"].sum(axis=1), 1)
    assert all(found.varm["genes"].loc[f"programs_{one}", tissue.sets[one]].sum() > 0.9 for one in PLANTED)
    assert found.obs_names.equals(data.obs_names)


def test_another_part_has_its_own(cohort, tissue):
    ub.tl.programs(cohort, "Fibroblast", gene_sets=tissue.sets, key_added="fibroblast")
    assert set(ub.get.programs(cohort, key="fibroblast").var["gene_set"]) - {""} == {"stromal"}
    assert cohort.obs["fibroblast_stromal"].corr(cohort.obs["stromal"]) > 0.8


def test_after_tumeric(cohort, tissue):
    ub.tl.tumeric(cohort, "purity", n_bootstraps=0)
    ub.tl.programs(cohort, key="tumeric", gene_sets=tissue.sets)
    ub.tl.niches(cohort, key="tumeric", n=3)
    assert recovery(cohort) > 0.9
    assert cohort.obs["niches"].nunique() == 3


def test_log_ratios_of_protein(cohort, tissue):
    values = np.log2((cohort.X + 1) / cohort.X.sum(axis=1, keepdims=True))
    protein = ad.AnnData(values - values.mean(axis=0), cohort.obs[[*PLANTED, "purity"]], cohort.var[[]])
    protein.X[::7, ::5] = np.nan
    ub.tl.tumeric(protein, "purity", n_bootstraps=0)
    ub.tl.programs(protein, gene_sets=tissue.sets)
    assert recovery(protein) > 0.85


@pytest.mark.parametrize("kind", ["cohort", "sections"])
def test_none_is_found_where_none_is_planted(kind, tissue, tmp_path):
    data = getattr(tissue, kind)(strength=0)
    with pytest.warns(UserWarning, match="No programme"):
        ub.tl.programs(data)
    ub.tl.niches(data, n=2)
    data.write_h5ad(tmp_path / "none.h5ad")
    assert ub.get.programs(ad.read_h5ad(tmp_path / "none.h5ad")).shape == (data.n_obs, 0)
    with pytest.raises(ValueError, match="no programme was found"):
        ub.pl.programs(data)


def test_a_number_that_is_asked_for_is_given_and_leaves_nothing_of_the_last_run(cohort):
    with pytest.warns(UserWarning, match="Only 2 of the 5"):
        ub.tl.programs(cohort, n=5)
    assert cohort.obs.filter(regex="^programs_").shape[1] == 5 == ub.get.programs(cohort).n_vars
    assert "programs_first" not in cohort.obs


def test_depth_does_not_move_a_score(spots):
    depth = pd.Series(np.log(spots.X.sum(axis=1).A1), spots.obs_names)
    assert (spots.obs["programs_first"] - spots.obs["first"]).corr(depth) == pytest.approx(0, abs=0.15)


def test_slopes_cap_the_correlation_with_shares_and_spare_a_small_one():
    rng = np.random.default_rng(0)
    shares = rng.dirichlet([4, 2, 1], 500)
    scores = rng.standard_normal((500, 2)) + np.outer(shares[:, 0], [10, 0.3])
    slopes = composition_slopes(scores, shares)
    assert np.abs(np.corrcoef((scores - shares @ slopes)[:, 0], shares.T)[0, 1:]).max() < 0.25
    assert not slopes[:, 1].any()


def test_pools_are_compact_of_even_depth_and_on_one_slide():
    points = np.tile(np.indices((30, 30)).reshape(2, -1).T, (2, 1))
    slides, reads = np.repeat([0, 1], 900), np.random.default_rng(0).poisson(600, 1800)
    pools = pd.DataFrame({"x": points[:, 0], "slide": slides, "reads": reads}).groupby(
        pool_spots(reads, slides, points, 3000)
    )
    assert pools["reads"].sum().between(constants.POOL_READS / 2, 2 * constants.POOL_READS).all()
    assert pools["slide"].nunique().max() == 1
    assert (pools["x"].max() - pools["x"].min()).max() <= 4


def test_normal_samples_are_scored_but_teach_nothing(cohort):
    tumours = cohort[:60].copy()
    ub.tl.programs(tumours)
    ub.tl.programs(cohort, normal=np.arange(cohort.n_obs) >= 60)
    assert np.allclose(ub.get.programs(cohort).X[:60], ub.get.programs(tumours).X)
    assert np.isfinite(ub.get.programs(cohort).X).all()


def test_too_little_of_the_part_gives_nan(cohort):
    ub.tl.programs(cohort, min_fraction=0.45)
    is_missing = np.isnan(ub.get.programs(cohort).X).all(axis=1)
    assert np.array_equal(is_missing, ub.get.fractions(cohort)["Cancer"] < 0.45)
    assert is_missing.any()


@pytest.mark.parametrize("name", ["cohort", "spots"])
@pytest.mark.parametrize("form", ["dense", "csc", "dask"])
def test_every_kind_of_matrix_gives_the_same(name, form, tissue, request):
    data = request.getfixturevalue(name)
    expected, layer = data.obs.filter(regex="^(programs|niches)_"), data.layers["prism_Cancer"]
    layer = layer.toarray() if form == "dense" and sparse.issparse(layer) else layer
    forms = {"dense": np.asarray, "csc": sparse.csc_matrix, "dask": lambda x: da.from_array(x, chunks=(33, 300))}
    data.layers["prism_Cancer"] = forms[form](layer)
    ub.tl.programs(data, gene_sets=tissue.sets, n_jobs=1)
    ub.tl.niches(data)
    assert np.allclose(data.obs[expected.columns], expected, atol=1e-3, equal_nan=True)


@pytest.mark.parametrize(("name", "suffix"), [("spots", "h5ad"), ("cohort", "zarr"), ("cohort", "h5mu")])
def test_results_survive_a_file_and_still_project(name, suffix, cohort, tmp_path, request):
    data, path = request.getfixturevalue(name), tmp_path / f"saved.{suffix}"
    getattr(md.MuData({"rna": data}) if suffix == "h5mu" else data, f"write_{suffix}")(path)
    read = (md.read_h5mu if suffix == "h5mu" else getattr(ad, f"read_{suffix}"))(path)
    pd.testing.assert_frame_equal(ub.get.programs(read).var, ub.get.programs(data).var)
    pd.testing.assert_frame_equal(ub.get.niches(read, summary=True), ub.get.niches(data, summary=True))
    one, other = (ub.tl.project(cohort, source, prefix="new_", copy=True) for source in (data, read))
    assert np.allclose(one.obs.filter(regex="^new_.*s_"), other.obs.filter(regex="^new_.*s_"))
    other.write_h5ad(tmp_path / "projected.h5ad")


def test_results_are_refused_once_stale(cohort, tissue):
    sc.pp.normalize_total(normalised := cohort.copy())
    assert ub.get.niches(normalised).equals(ub.get.niches(cohort))
    ub.tl.programs(cohort, n=1)
    with pytest.raises(ValueError, match=r"earlier 'programs'.*tl\.niches"):
        ub.get.niches(cohort)
    column = ub.get.programs(cohort).var_names[0]
    ub.tl.prism(cohort, tissue.reference, model="paper")
    for read in (
        ub.get.programs,
        lambda data: ub.tl.composition(data, column),
        lambda data: ub.tl.project(normalised, data),
    ):
        with pytest.raises(ValueError, match="out of date"):
            read(cohort)


def test_a_deleted_column_is_named(cohort):
    del cohort.obs["programs_first"]
    with pytest.raises(KeyError, match="lost 'programs_first'"):
        ub.get.programs(cohort)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: ub.tl.programs(data, "cancer"), "Unknown part 'cancer'"),
        (lambda data: ub.tl.programs(data, n=0), "whole number"),
        (lambda data: ub.tl.programs(data, n=2.5), "whole number"),
        (lambda data: ub.tl.programs(data, n=500), "distinct programmes"),
        (lambda data: ub.tl.programs(data[:9].copy()), "tl.project"),
        (lambda data: ub.tl.programs(data, key_added="prism"), "holds a decomposition"),
        (lambda data: ub.tl.niches(data, n=1), "whole number"),
        (lambda data: ub.tl.niches(data, n=60), "need 120"),
        (lambda data: ub.tl.niches(data, programs="other"), "Unknown programs key"),
        (lambda data: ub.tl.project(data, data), "The target is the source"),
        (lambda data: ub.tl.project(data, ad.AnnData(data.X)), "no programmes or niches"),
        (lambda data: ub.tl.project(data, data.copy(), parts={"Cancer": "x"}), "Unknown part of the target"),
    ],
)
def test_bad_input_changes_nothing(call, message, cohort):
    before = cohort.obs.copy()
    with pytest.raises((ValueError, KeyError), match=message):
        call(cohort)
    assert cohort.obs.equals(before)


def test_the_plot_shows_each_groups_scores(cohort):
    cohort.obs["group"] = np.where(cohort.obs["first"] > 0, "$high$", "low")
    ax = ub.pl.programs(cohort, groupby="group")
    row = ax.images[0].get_array()[[label.get_text() for label in ax.get_yticklabels()].index("first")]
    n_high = (cohort.obs["first"] > 0).sum()
    assert row[:n_high].mean() > 0.5 > -0.5 > row[n_high:].mean()
    assert ax.get_xticklabels()[0].get_text() == r"\$high\$"


@pytest.mark.parametrize(("tumour_radius", "is_artefact"), [(np.inf, True), (6, False)])
def test_a_pattern_of_the_rim_is_an_artefact_but_one_of_a_tumours_core_is_not(tumour_radius, is_artefact):
    points, slides = np.indices((20, 20)).reshape(2, -1).T - 9.5, np.zeros(400, int)
    radius = np.hypot(*points.T)
    inside = radius < tumour_radius
    scores = np.column_stack([radius, points[:, 0]])[inside]
    places = depths(points, slides, inside.astype(float))[inside]
    assert list(follow_rim(places, slides[inside], scores - scores.mean(axis=0))) == [is_artefact, False]
