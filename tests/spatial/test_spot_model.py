import tracemalloc

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse

import unbulk as ub
from unbulk._prism.spots.likelihood import fit_shares
from unbulk._spatial.graph import graph_from_coordinates


def test_newton_finds_the_optimum_that_scipy_finds(lab):
    counts, profiles = lab.section(side=2, width=0, depth=60).X.astype(float), lab.profiles.T
    prior, leaked = np.tile([0.02, 0.5, 3.0], (4, 1)), np.tile([0.2, 0.0, 0.05], (4, 1))
    shares, _, converged = fit_shares(counts, profiles, prior, leaked, np.full((4, 3), 1 / 3))
    assert converged.all()
    for spot, ours in zip(counts.toarray(), shares, strict=True):

        def cost(logits, spot=spot):
            own = np.exp(logits) / np.exp(logits).sum()
            return -spot @ np.log(profiles @ (0.75 * own + leaked[0])) - prior[0] @ np.log(own)

        assert cost(np.log(ours)) < optimize.minimize(cost, np.zeros(3)).fun + 2e-3


def test_smoothing_helps_only_where_there_is_structure(lab):
    structured, scrambled = lab.section(depth=150), lab.section(depth=150, width=0)
    assert lab.error(structured) < 0.9 * lab.error(structured, smooth=False)
    assert lab.error(scrambled) <= lab.error(scrambled, smooth=False)


@pytest.mark.filterwarnings("ignore:.*low counts")
def test_leak_is_found_and_taken_out_but_not_invented(lab):
    depth = np.random.default_rng(0).lognormal(6.5, 0.8, 400)
    leaking, tight = (lab.section(side=20, depth=depth, leak=leak) for leak in (0.25, 0.0))
    assert lab.error(leaking, leak=False) > 1.3 * lab.error(leaking)
    assert leaking.uns["prism"]["slides"]["leak"].item() == pytest.approx(0.25, abs=0.1)
    assert leaking.obs["prism_leaked"].corr(pd.Series(depth, leaking.obs_names), method="spearman") < -0.8
    lab.error(tight)
    assert tight.obs["prism_leaked"].max() < 0.01


def test_each_slide_has_its_own_platform_effect_and_no_link_to_another(lab):
    slides = {name: lab.section(platform=0.8, seed=seed) for seed, name in enumerate("ab")}
    both = ad.concat(slides, label="slide_name")
    both.obsp["spatial_connectivities"] = graph_from_coordinates(
        both.obsm["spatial"][:, ::-1] + 0.0, np.repeat([0, 1], 196)
    )
    both.obsp["spatial_connectivities"] += sparse.eye(392, k=196)
    assert lab.error(both, library_key="slide_name") < 0.06
    lab.error(slides["b"])
    np.testing.assert_allclose(ub.get.fractions(both)[196:], ub.get.fractions(slides["b"]), atol=1e-6)


def test_stacked_slides_are_found_or_refused(lab):
    both = ad.concat([lab.section(side=6, seed=seed) for seed in (0, 1)], label="glass")
    with pytest.raises(ValueError, match="library_key"):
        ub.tl.prism(both, lab.reference)
    assert "prism" not in both.uns
    both.obs["section"] = both.obs["glass"]
    ub.tl.prism(both, lab.reference)
    assert both.uns["prism"]["params"]["library_key"] == "section"


def test_every_spot_keeps_its_row_with_a_reason(lab):
    depth = np.full(100, 500)
    depth[[3, 50]] = 0, 12
    spots = lab.section(side=10, depth=depth)
    names = spots.obs_names.copy()
    with pytest.warns(UserWarning, match="low counts"):
        ub.tl.prism(spots, lab.reference)
    fractions, status = ub.get.fractions(spots), spots.obs["prism_status"]
    assert fractions.index.equals(names)
    assert list(np.flatnonzero(status != "converged")) == [3, 50]
    assert status.iloc[50] == "low counts"
    assert fractions.iloc[3].isna().all()
    np.testing.assert_allclose(fractions.drop(names[3]).sum(axis=1), 1)
    assert spots.obsm["prism_fraction_sd"].iloc[50].mean() > spots.obsm["prism_fraction_sd"].mean(axis=None)


def test_layers_stay_sparse_and_sum_to_the_counts(tissue):
    layers = [layer for name, layer in tissue.layers.items() if name]
    assert len(layers) == 3
    assert all(sparse.issparse(layer) and layer.nnz <= tissue.X.nnz for layer in layers)
    np.testing.assert_allclose(sum(layers).toarray(), tissue.X.toarray(), rtol=1e-5)


def test_no_cube_of_spots_genes_and_types_is_built(lab):
    spots = lab.section(side=45, depth=8)
    silent = ad.AnnData(sparse.csr_matrix((spots.n_obs, 20_000), dtype=spots.X.dtype), obs=spots.obs[[]])
    silent.var_names = "SILENT" + silent.var_names
    wide = ad.concat([spots, silent], axis=1, merge="first")
    tracemalloc.start()
    with pytest.warns(UserWarning, match="low counts"):
        ub.tl.prism(wide, lab.reference, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * wide.n_obs * wide.n_vars  # half of one dense layer


def test_markers_are_not_filtered_out_and_can_be_forced_in(lab):
    spots, reference = lab.section(side=8), lab.reference.copy()
    spots.var_names = reference.var_names = ["RPL3", *lab.genes[1:]]
    ub.tl.prism(spots, reference)
    assert spots.var["prism_status"].iloc[0] == "ribosomal"
    assert spots.var["prism_fitted"].iloc[lab.profiles[:, 1:].argmax(axis=1) + 1].all()
    ub.tl.prism(spots, reference, keep_genes=["RPL3"])
    assert spots.var["prism_fitted"].iloc[0]


@pytest.mark.parametrize("form", ["dense", "csc", "dask"])
def test_any_matrix_gives_the_same_shares(lab, form):
    spots = lab.section(side=8)
    expected = ub.get.fractions(ub.tl.prism(spots, lab.reference, copy=True))
    spots.X = spots.X.tocsc() if form == "csc" else spots.X.toarray()
    if form == "dask":
        spots.X = pytest.importorskip("dask.array").from_array(spots.X, chunks=(20, 100))
    ub.tl.prism(spots, lab.reference, n_jobs=1)
    pd.testing.assert_frame_equal(ub.get.fractions(spots), expected)


def test_a_single_spot_is_fitted(lab):
    assert lab.error(lab.section(depth=5000)[:1].copy()) < 0.1


def test_misfit_marks_spots_of_an_unknown_type(lab):
    factors = np.ones((196, len(lab.genes)))
    factors[:5] = np.random.default_rng(1).lognormal(-0.5, 1, len(lab.genes))
    spots = lab.section(depth=3000, factors=factors)
    lab.error(spots)
    assert spots.obs["prism_misfit"].iloc[:5].min() > 2 * spots.obs["prism_misfit"].iloc[5:].max()


@pytest.mark.parametrize(("shear", "height", "ring"), [(0.0, 1.0, 8), (0.5, np.sqrt(0.75), 6)])
def test_the_graph_links_one_ring_of_a_square_or_hexagonal_grid(shear, height, ring):
    x, y = np.indices((9, 9)).reshape(2, -1)
    graph = graph_from_coordinates(np.column_stack([x + shear * (y % 2), height * y]), np.zeros(81, int))
    assert graph.getnnz(axis=1)[40] == graph.getnnz(axis=1).max() == ring


def test_a_spatialdata_gives_the_slides_and_coordinates(lab, tmp_path):
    spatialdata = pytest.importorskip("spatialdata")
    table = ad.concat([lab.section(side=7, seed=seed) for seed in (0, 1)], label="region", keys=["a", "b"])
    expected = ub.get.fractions(ub.tl.prism(table, lab.reference, library_key="region", copy=True))
    points, table.obs["id"] = table.obsm.pop("spatial")[:49], np.tile(np.arange(49), 2)
    table = spatialdata.models.TableModel.parse(table, region=["a", "b"], region_key="region", instance_key="id")
    shapes = {name: spatialdata.models.ShapesModel.parse(points, geometry=0, radius=30) for name in "ab"}
    sdata = spatialdata.SpatialData(shapes=shapes, tables={"table": table})
    ub.tl.prism(sdata, lab.reference)
    pd.testing.assert_frame_equal(ub.get.fractions(sdata.tables["table"]), expected)
    sdata["shares"] = ub.get.spatial_scatter(sdata)
    sdata.write(tmp_path / "tissue.zarr")
    saved = spatialdata.read_zarr(tmp_path / "tissue.zarr")
    np.testing.assert_array_equal(ub.get.fractions(saved), expected)
    assert list(ub.get.fractions(saved)) == list(expected)
    assert spatialdata.get_element_annotators(saved, "a") == {"table", "shares"}


@pytest.mark.parametrize("absent", range(3))
def test_any_type_can_be_absent_or_be_everything(lab, absent):
    shares = lab.section().obsm["truth"] * (np.arange(3) != absent)
    without = lab.section(shares=shares / shares.sum(axis=1, keepdims=True), depth=2000, platform=0.3)
    alone = lab.section(shares=np.tile(np.eye(3)[absent], (196, 1)), depth=2000, platform=0.3)
    means = [ub.get.fractions(ub.tl.prism(spots, lab.reference, copy=True)).mean() for spots in (without, alone)]
    assert means[0].iloc[absent] < 0.03
    assert means[1].iloc[absent] > 0.93


def test_states_sum_to_their_type_and_follow_the_tissue(lab):
    rows, left = lab.reference.to_df().to_numpy(), np.arange(196) < 98
    profiles = rows[lab.reference.obs["state"].isin(["a", "e", "f"])]
    amounts = np.column_stack([np.full(196, 0.4), 0.6 * left, 0.6 * ~left])
    spots = lab.section()
    spots.X = np.random.default_rng(0).poisson(4000 * amounts @ (profiles / profiles.sum(axis=1, keepdims=True)))
    ub.tl.prism(spots, lab.reference, profiles=False)
    states = ub.get.fractions(spots, level="state")
    np.testing.assert_allclose(states[list("efgh")].sum(axis=1), ub.get.fractions(spots)["Fibroblast"], rtol=1e-5)
    assert np.abs(states[["a", "e", "f"]] - amounts).mean(axis=None) < 0.12  # 0.3 with equal states


def test_a_little_cancer_in_every_spot_is_found(lab):
    spots = lab.section(shares=np.tile([0.15, 0.5, 0.35], (196, 1)), platform=0.5)
    ub.tl.prism(spots, lab.reference, profiles=False)
    assert ub.get.fractions(spots)["Cancer"].mean() == pytest.approx(0.15, abs=0.05)


def test_in_situ_cancer_is_cancer_and_glands_are_not(shared_data, breast_reference):
    spots = ad.read_h5ad(shared_data / "spatial/breast_her2st_spatial.h5ad")
    spots = spots[spots.obs["section"] == "G2"].copy()
    ub.tl.prism(spots, breast_reference, profiles=False)
    shares, label = ub.get.fractions(spots), spots.obs["pathology"].astype(str)
    means = shares.groupby(label).mean()
    assert means.loc["cancer in situ", "Cancer Epithelial"] > 0.7
    assert means.loc["breast glands", "Cancer Epithelial"] < 0.15
    assert shares["Cancer Epithelial"].corr(label.str.contains("cancer").astype(float)[label != "undetermined"]) > 0.6


def test_intervals_hold_the_truth(lab):
    factors = np.random.default_rng(0).lognormal(-0.045, 0.3, (196, len(lab.genes)))
    spots = lab.section(depth=1500, platform=0.5, factors=factors)
    ub.tl.prism(spots, lab.reference, profiles=False)
    lower, upper = ub.get.fraction_intervals(spots)
    assert ((lower <= spots.obsm["truth"]) & (spots.obsm["truth"] <= upper)).mean(axis=None) > 0.88
    assert (upper - lower).mean(axis=None) < 0.35
