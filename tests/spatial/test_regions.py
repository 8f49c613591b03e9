import anndata as ad
import numpy as np
import pytest

import unbulk as ub
from unbulk._spatial.graph import graph_from_coordinates


@pytest.fixture
def halves(tissue):
    """Two slides at the same coordinates: the first is tumour in its left five columns, the second has none."""
    spots = tissue[tissue.obs["section"].isin(["S0", "S1"])].copy()
    cancer = np.where((spots.obsm["spatial"][:, 0] < 450) & (spots.obs["section"] == "S0"), 0.9, 0.1)
    spots.obsm["prism_fractions"]["Cancer"] = cancer
    return spots


def test_regions_and_distances_of_a_straight_edge(halves):
    with pytest.warns(UserWarning, match="No edge"):
        ub.tl.regions(halves, threshold=0.5, width=2)
    x, first = halves.obsm["spatial"][:196, 0], halves.obs[:196]
    assert list(first["regions"]) == list(np.select([x < 250, x < 650], ["core", "edge"], "stroma"))
    np.testing.assert_allclose(first["regions_distance"], x - 450)
    assert (halves.obs["regions"][196:] == "stroma").all()
    assert halves.obs["regions_distance"][196:].isna().all()


def test_specks_are_absorbed_and_unfitted_spots_have_no_region(halves):
    halves.obsm["prism_fractions"].iloc[[15, 150, 190], 0] = 0.1, 0.9, np.nan
    with pytest.warns(UserWarning, match="No edge"):
        ub.tl.regions(halves, threshold=0.5)
    assert list(halves.obs["regions"].iloc[[15, 150]]) == ["core", "stroma"]
    assert list(np.flatnonzero(halves.obs["regions"].isna())) == [190]


def test_a_graph_alone_gives_distances_in_links(halves):
    coordinates = halves.obsm.pop("spatial")
    with pytest.raises(ValueError, match="no positions"):
        ub.tl.regions(halves)
    halves.obsp["spatial_connectivities"] = graph_from_coordinates(coordinates, np.repeat([0, 1], 196))
    with pytest.warns(UserWarning, match="No edge"):
        ub.tl.regions(halves, threshold=0.5)
    np.testing.assert_allclose(halves.obs["regions_distance"][:196], coordinates[:196, 0] / 100 - 4.5)


def test_a_threshold_in_percent_is_refused(tissue):
    with pytest.raises(ValueError, match="between 0 and 1"):
        ub.tl.regions(tissue, threshold=50)


X, Y = np.indices((16, 16)).reshape(2, -1)


@pytest.mark.parametrize(
    ("tumour", "inside", "outside"),
    [
        (X >= 3, 0.85, 0.56),
        (X >= 8, 0.9, 0.05),
        ((np.abs(X % 8 - 4) <= 1) & (np.abs(Y - 4) <= 1), 0.45, 0.03),
        (X >= 0, 0.7, 0),
        (X < 0, 0, 0.05),
    ],
    ids=["much cancer everywhere", "straight edge", "small impure nests", "all tumour", "no tumour"],
)
@pytest.mark.filterwarnings("ignore:No edge")
def test_the_default_rule_outlines_the_tumour(lab, tumour, inside, outside):
    cancer = np.where(tumour, inside, outside)
    spots = lab.section(side=16, depth=3000, shares=np.column_stack([cancer, 0.7 * (1 - cancer), 0.3 * (1 - cancer)]))
    ub.tl.prism(spots, lab.reference, leak=False)
    ub.tl.regions(spots)
    found = spots.obs["regions_distance"].lt(0) | spots.obs["regions"].eq("core")
    assert (found != tumour).sum() <= 2


def hexagonal(spots):
    x, y = spots.obsm["spatial"].T / 100
    spots.obsm["spatial"] = 100 * np.column_stack([x + 0.5 * (y % 2), np.sqrt(0.75) * y])


def with_scale_factors(spots, zoom, name, value):
    spots.uns["spatial"] = {slide: {"scalefactors": {name: value(factor)}} for slide, factor in zoom.items()}


@pytest.mark.parametrize("source", ["given", "pixel size", "diameter", "hexagons", "drawn diameter", "array", "none"])
def test_slides_of_different_resolution_share_one_unit(tissue, source):
    spots, zoom = tissue[tissue.obs["section"].isin(["S0", "S1"])].copy(), {"S0": 0.3, "S1": 4.0}
    if source in ("hexagons", "drawn diameter"):
        hexagonal(spots)
    if source == "array":
        spots.obs[["array_x", "array_y"]] = (spots.obsm["spatial"] / 100).astype(int)
    expected = ub.tl.regions(spots, microns_per_unit={"array": 2, "none": 0.01}.get(source, 1), copy=True)
    spots.obsm["spatial"] = spots.obsm["spatial"] * spots.obs["section"].map(zoom).to_numpy(float)[:, None]
    if source == "pixel size":
        with_scale_factors(spots, zoom, "microns_per_pixel", lambda factor: 1 / factor)
    if "diameter" in source:
        with_scale_factors(spots, zoom, "spot_diameter_fullres", lambda f: (55 if source == "diameter" else 65) * f)
    ub.tl.regions(spots, microns_per_unit={name: 1 / f for name, f in zoom.items()} if source == "given" else None)
    np.testing.assert_allclose(spots.obs["regions_distance"], expected.obs["regions_distance"], rtol=1e-6)
    assert ("spot spacings" if source == "none" else "µm") in ub.pl.edge_profile(spots).get_xlabel()


def test_a_slide_without_a_scale_is_named(tissue):
    with pytest.raises(ValueError, match="S1"):
        ub.tl.regions(tissue, microns_per_unit={"S0": 1.0}, copy=True)


def test_regions_outlast_the_counts(lab):
    spots = lab.section()
    ub.tl.prism(spots, lab.reference, profiles=False)
    expected = ub.tl.regions(spots, copy=True).obs["regions"]
    spots.X = (spots.X.toarray() - spots.X.mean(axis=0).A) / spots.X.toarray().std(axis=0)
    with pytest.warns(UserWarning, match="shares alone"):
        ub.tl.regions(spots)
    assert (spots.obs["regions"] == expected).mean() > 0.8


def test_regions_find_the_pathologists_cancer(shared_data, breast_reference):
    spots = ad.read_h5ad(shared_data / "spatial/breast_her2st_spatial.h5ad")
    spots = spots[(spots.obs["section"] == "E1")].copy()
    ub.tl.prism(spots, breast_reference, profiles=False)
    ub.tl.regions(spots)
    label, inside = spots.obs["pathology"].astype(str), spots.obs["regions_distance"] < 0
    assert inside[label == "invasive cancer"].mean() > 0.7  # 0.76 to 0.88 when 3% of the reads are dropped
    assert inside[label == "immune infiltrate"].mean() < 0.2
    assert spots.obs["regions_distance"].abs().min() == pytest.approx(100, abs=15)
