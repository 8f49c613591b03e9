import colorsys

import numpy as np
import pytest
from matplotlib.colors import to_rgb

import unbulk as ub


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
