import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import unbulk as ub


@pytest.fixture
def regions(lab):
    """Forty regions with positions, in two pools of probes whose backgrounds are a third of all counts."""
    spots, rng = lab.section(side=7, width=0, depth=60_000)[:40], np.random.default_rng(0)
    pools = np.r_[np.arange(spots.n_vars) % 2, 0, 1]
    background = rng.poisson(rng.uniform(0.3, 1.7, (40, 1)) * np.where(pools, 160, 40))
    var = pd.DataFrame({"Module": pools.astype(str)}, [*spots.var_names, "NegProbe-A", "NegProbe-B"])
    return ad.AnnData(np.pad(spots.X.toarray(), ((0, 0), (0, 2))) + background, spots.obs, var, obsm=dict(spots.obsm))


def test_the_background_is_left_out_of_the_shares(lab, regions):
    blind = ub.get.fractions(ub.tl.prism(regions[:, :-2].copy(), lab.reference, spots=False, copy=True))
    assert lab.error(regions) < 0.6 * np.sqrt(((blind - regions.obsm["truth"]) ** 2).mean(axis=None))
    assert regions.obs["prism_background"].mean() == pytest.approx(0.32, abs=0.05)
    assert (regions.var["prism_status"] == "near the background").any()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_positions_change_nothing_and_the_layers_keep_the_background(lab, regions, form):
    counts, regions.X = regions.X, form(regions.X)
    placed = ub.tl.prism(regions, lab.reference, copy=True)
    del regions.obsm["spatial"]
    ub.tl.prism(regions, lab.reference)
    pd.testing.assert_frame_equal(ub.get.fractions(placed), ub.get.fractions(regions))
    total = sum(layer for name, layer in regions.layers.items() if name)
    assert sparse.issparse(total) == sparse.issparse(regions.X)
    np.testing.assert_allclose(sparse.csr_matrix(total)[:, :-2].toarray(), counts[:, :-2], rtol=1e-4)


def test_nothing_but_background_is_refused(lab, regions):
    regions.X = np.random.default_rng(0).poisson(20, regions.shape)
    with pytest.raises(ValueError, match="negative probes"):
        ub.tl.prism(regions, lab.reference)


@pytest.mark.filterwarnings("ignore:Samples")
@pytest.mark.parametrize("probes", [True, False])
def test_real_regions_with_positions_are_bulk_samples(shared_data, probes):
    states = ad.read_h5ad(shared_data / "single_cell/lung_xing2021_states.h5ad")
    reference = ub.pp.reference_from_profiles(states, "cell_type", state_key="state", malignant="Malignant")
    regions = ad.read_h5ad(shared_data / "spatial/lung_danaher2022_geomx.h5ad")[:40]
    regions = regions[:, probes | ~regions.var_names.str.startswith("NegProbe")].copy()
    regions.obsm["spatial"] = np.repeat(np.random.default_rng(0).random((20, 2)), 2, axis=0)
    ub.tl.prism(regions, reference, profiles=False)
    assert "spots" not in regions.uns["prism"]["params"]
    cancer = ub.get.fractions(regions)["Malignant"].groupby(regions.obs["compartment"], observed=True).mean()
    assert cancer["Tumor"] > 0.75
    assert cancer["TME"] < 0.35
