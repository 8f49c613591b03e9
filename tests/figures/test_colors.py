import numpy as np
import pytest
from matplotlib import colormaps
from matplotlib.colors import to_rgb
from scipy.spatial.distance import pdist

from unbulk.pl import _differential
from unbulk.pl._style import DIVERGING, MALIGNANT_COLOR, NEUTRAL_COLOR, SEQUENTIAL, label_colors, shades

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISIONS = {
    "normal": np.eye(3),
    "protanopia": [[0.152286, 1.052583, -0.204868], [0.114503, 0.786281, 0.099216], [-0.003882, -0.048116, 1.051998]],
    "deuteranopia": [[0.367322, 0.860646, -0.227968], [0.280085, 0.672501, 0.047413], [-0.01182, 0.04294, 0.968881]],
    "tritanopia": [[1.255528, -0.076749, -0.178779], [-0.078411, 0.930809, 0.147602], [0.004733, 0.691367, 0.3039]],
}
TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
every_vision = pytest.mark.parametrize("vision", VISIONS)


def seen(colors, vision):
    """CIELAB, in which a distance of about 2.3 can just be noticed."""
    rgb = np.array([to_rgb(color) for color in colors])
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    xyz = np.clip(linear @ np.transpose(VISIONS[vision]), 0, 1) @ TO_XYZ.T / TO_XYZ.sum(axis=1)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116).T
    return np.column_stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def test_the_simulation_confuses_matplotlibs_orange_and_green():
    pair = ["tab:orange", "tab:green"]
    assert pdist(seen(pair, "protanopia")) < 9 < 50 < pdist(seen(pair, "normal"))


@every_vision
def test_thirty_labels_can_be_told_apart(vision):
    colors = [MALIGNANT_COLOR, NEUTRAL_COLOR, "white", *label_colors(map(str, range(30))).values()]
    assert pdist(seen(colors, vision)).min() > 9


@every_vision
def test_the_verdicts_can_be_told_apart(vision):
    colors = [_differential._UP, _differential._DOWN, _differential._UNCLEAR, _differential._REST]
    assert pdist(seen(colors, vision)).min() > 20


@every_vision
def test_shades_and_scales_are_ordered_by_lightness(vision):
    for color in [MALIGNANT_COLOR, *label_colors(map(str, range(30))).values()]:
        assert np.diff(seen(shades(color, 3), vision)[:, 0]).min() > 2.3
    steps = np.linspace(0, 1, 9)
    assert (np.diff(seen(colormaps[SEQUENTIAL](steps), vision)[:, 0]) > 0).all()
    assert pdist(seen(colormaps[DIVERGING]([0.2, 0.5, 0.8]), vision)).min() > 20
