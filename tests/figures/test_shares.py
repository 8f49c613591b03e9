import colorsys

import anndata as ad
import numpy as np
import pytest
from matplotlib.colors import to_rgb

import unbulk as ub
from unbulk._core.decomposition import write_decomposition


@pytest.fixture(scope="module")
def with_states(simulated):
    bulk, cells = simulated[0][:12].copy(), simulated[1].copy()
    types = cells.obs["cell_type"].astype(str)
    cells.obs["state"] = types.mask((types == "T cell") & (np.arange(cells.n_obs) % 2 == 0), "Activated")
    ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", state_key="state", patient_key="patient", malignant="Cancer"))
    return bulk


def stacked(ax):
    """The parts from the bottom up, each with its bars' heights and its colour."""
    names = [text.get_text() for text in ax.get_legend().texts][::-1]
    return {
        name: (patch.get_data().values - patch.get_data().baseline, to_rgb(patch.get_facecolor()))
        for name, patch in zip(names, ax.patches, strict=True)
    }


def test_states_are_neighbouring_shades_of_their_type(with_states):
    types, states = (stacked(ub.pl.fractions(with_states, level=level)) for level in ("type", "state"))
    assert abs(list(states).index("Activated") - list(states).index("T cell")) == 1
    np.testing.assert_allclose(states["Activated"][0] + states["T cell"][0], types["T cell"][0], atol=1e-6)
    colors = [states["Activated"][1], states["T cell"][1], types["T cell"][1]]
    assert len(set(colors)) == 3
    assert np.ptp([colorsys.rgb_to_hls(*color)[0] for color in colors]) < 0.01
    boxes = ub.pl.fractions(with_states, level="state", parts="T cell", groupby="phase")
    assert {label.get_text() for label in boxes.get_xticklabels()} == {"Activated", "T cell"}


def from_shares(shares):
    """A cohort whose stored shares are these, with the first part as the cancer."""
    data = ad.AnnData(np.ones((len(shares), 2)))
    parts = [f"type {index}" for index in range(shares.shape[1])]
    write_decomposition(
        data,
        "prism",
        method="prism",
        parts=parts,
        all_parts=["absent", *parts],
        malignant=parts[0],
        sample_tables={"fractions": shares},
        gene_tables={"mean": np.ones((2, len(parts)))},
        layers={},
        covered=np.ones(2, bool),
        obs={},
        var={},
        params={"layer": None, "unit": "cpm"},
    )
    return data


def test_many_types_are_pooled_unless_they_are_named():
    shares = np.random.default_rng(0).dirichlet(np.r_[5, [0.05] * 34, [3] * 10], 60)
    data = from_shares(shares)
    bars = stacked(ub.pl.fractions(data, sort=False))
    assert list(bars) == ["type 0", *(f"type {index}" for index in range(35, 45)), "34 smaller types"]
    np.testing.assert_allclose(bars["34 smaller types"][0], shares[:, 1:35].sum(axis=1), atol=1e-6)
    assert len(stacked(ub.pl.fractions(data, parts=[f"type {index}" for index in range(20)]))) == 20


def test_a_large_cohorts_bars_are_not_speckled():
    shares = np.random.default_rng(0).dirichlet([3, 0.5, 0.5, 0.5], 550)
    shares[7] = np.nan
    drawn = np.transpose([heights for heights, _ in stacked(ub.pl.fractions(from_shares(shares))).values()])
    ranked = shares[np.argsort(-shares[:, 0])][:-1]
    assert not drawn[-1].any()
    np.testing.assert_allclose(drawn[np.argsort(-drawn[:, 0])][:-1], ranked, atol=1e-6)
    assert np.abs(np.diff(drawn[:-1], axis=0)).sum() < 0.5 * np.abs(np.diff(ranked, axis=0)).sum()
    assert drawn[:100, 0].mean() > drawn[-100:, 0].mean()


def test_the_triangle_leaves_out_absent_types():
    ax = ub.pl.ternary(from_shares(np.array([[0.5, 0.3, 0.2]] * 4)))
    assert [text.get_text() for text in ax.texts if not text.get_text().isdigit()] == ["type 0", "type 1", "type 2"]
    with pytest.raises(ValueError, match="needs three parts"):
        ub.pl.ternary(from_shares(np.full((4, 2), 0.5)))


def test_the_triangles_second_corner_is_a_part_of_the_tumours():
    ax = ub.pl.ternary(from_shares(np.array([[0, 0.9, 0.05, 0.05], [0.6, 0, 0.3, 0.1]])))
    assert "type 2" in [text.get_text() for text in ax.texts]
