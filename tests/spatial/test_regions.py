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
        ub.tl.regions(halves, width=2)
    x, first = halves.obsm["spatial"][:196, 0], halves.obs[:196]
    assert list(first["regions"]) == list(np.select([x < 250, x < 650], ["core", "edge"], "stroma"))
    np.testing.assert_allclose(first["regions_distance"], x - 450)
    assert (halves.obs["regions"][196:] == "stroma").all()
    assert halves.obs["regions_distance"][196:].isna().all()


def test_specks_are_absorbed_and_unfitted_spots_have_no_region(halves):
    halves.obsm["prism_fractions"].iloc[[15, 150, 190], 0] = 0.1, 0.9, np.nan
    with pytest.warns(UserWarning, match="No edge"):
        ub.tl.regions(halves)
    assert list(halves.obs["regions"].iloc[[15, 150]]) == ["core", "stroma"]
    assert list(np.flatnonzero(halves.obs["regions"].isna())) == [190]


def test_a_graph_alone_gives_distances_in_links(halves):
    coordinates = halves.obsm.pop("spatial")
    with pytest.raises(ValueError, match="no positions"):
        ub.tl.regions(halves)
    halves.obsp["spatial_connectivities"] = graph_from_coordinates(coordinates, np.repeat([0, 1], 196))
    with pytest.warns(UserWarning, match="No edge"):
        ub.tl.regions(halves)
    np.testing.assert_allclose(halves.obs["regions_distance"][:196], coordinates[:196, 0] / 100 - 4.5)


def test_a_threshold_in_percent_is_refused(tissue):
    with pytest.raises(ValueError, match="between 0 and 1"):
        ub.tl.regions(tissue, threshold=50)
