import pytest

import unbulk as ub


@pytest.fixture(scope="module")
def spots():
    spots, cells = ub.datasets.simulated_sections(n_sections=3, side=10, n_genes=800, n_cells=1000)
    reference = ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer")
    return ub.tl.prism(spots, reference, library_key="section", copy=True)


def test_spot_model(spots, assert_unchanged):
    assert_unchanged(fractions=ub.get.fractions(spots), sd=spots.obsm["prism_fraction_sd"], rtol=5e-4)


def test_regions_and_local_crosstalk(spots, assert_unchanged):
    spots = ub.tl.regions(spots, copy=True)
    ub.tl.spatial_crosstalk(spots)
    assert_unchanged(distance=spots.obs["regions_distance"], pairs=ub.get.spatial_crosstalk(spots), rtol=5e-3)
