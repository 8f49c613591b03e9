import gzip
import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unbulk as ub
from unbulk._io.qupath import Outline
from unbulk._slides.regions import from_outlines

skimage = pytest.importorskip("skimage")
Image = pytest.importorskip("PIL.Image")
sim = SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "_simulated_slides.py"))
MASK, NUCLEI = sim.tissue(400, np.random.default_rng(0))


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def stained(rng, *levels_and_vectors, **options):
    stains = [(np.array(levels)[MASK - 1], vector) for levels, vector in levels_and_vectors]
    return sim.brightfield([(NUCLEI, sim.HEMATOXYLIN), *stains], rng, **options)


def measure(image, stains="KRT8", **options):
    return ub.pp.measure_slide(image, MASK, stains, labels=sim.LABELS, **options)


def box(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]


def feature(name, *rings, kind="annotation"):
    properties = {"objectType": kind} | ({"classification": {"name": name}} if name else {})
    return {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": rings}, "properties": properties}


def areas(tmp_path, content, **options):
    path = tmp_path / "regions.geojson"
    path.write_text(json.dumps(content))
    table = ub.pp.measure_slide(np.full((100, 200, 3), 200, np.uint8), path, "KRT8", **options)
    return table.groupby("compartment")["weight"].sum().to_dict()


@pytest.mark.parametrize("levels", [(0.8, 0.1), (0.2, 0.4), (0.0, 0.0)])
def test_dab_is_measured_whatever_the_nuclei(rng, levels):
    table = measure(stained(rng, (levels, sim.DAB)))
    np.testing.assert_allclose(table["value"], levels, atol=0.006)
    assert table[["compartment", "weight"]].to_numpy().tolist() == [["Tumor", 64000], ["Stroma", 96000]]


def test_two_chromogens_on_tinted_glass(rng):
    red, teal, glass = np.array([0.214, 0.851, 0.478]), np.array([0.8, 0.2, 0.566]), [240, 232, 245]
    image = stained(rng, ((0.5, 0.0), red), ((0.1, 0.3), teal), white=np.array(glass))
    table = measure(image, {"IL6ST": "fast red", "SFRP1": 2 * teal}, white=glass)
    np.testing.assert_allclose(table["value"], [0.5, 0, 0.1, 0.3], atol=0.02)


def test_a_real_slide_gives_scikit_images_dab():
    image, mask = skimage.data.immunohistochemistry(), np.zeros((512, 512), int)
    mask[20:120, 20:120], mask[280:480, 180:240] = 1, 2
    gland, stroma = ub.pp.measure_slide(image, mask, "FHL2", labels={1: "gland", 2: "stroma"})["value"]
    # Its densities are fractions of six powers of ten.
    theirs = 6 * skimage.color.separate_stains(image, skimage.color.hdx_from_rgb)[..., 1]
    assert gland == pytest.approx(theirs[mask == 1].mean(), rel=0.002)
    assert gland > 3 * stroma


def test_files_and_arrays_of_any_depth_agree(rng, tmp_path):
    image = stained(rng, ((0.6, 0.2), sim.DAB))
    expected = measure(image)["value"]
    Image.fromarray(image).convert("RGBA").save(tmp_path / "T1.png")
    palette = Image.fromarray(MASK.astype(np.uint8)).convert("P")
    palette.putpalette([255, 255, 255, 200, 0, 0, 150, 200, 150])
    palette.save(tmp_path / "labels.png")
    from_files = ub.pp.measure_slide(tmp_path / "T1.png", str(tmp_path / "labels.png"), "KRT8", labels=sim.LABELS)
    assert set(from_files["sample"]) == {"T1"}
    by_masks = ub.pp.measure_slide(image, {"Tumor": MASK == 1, "Stroma": MASK > 0}, "KRT8")
    Image.fromarray(image).save(tmp_path / "T1.tif", compression="tiff_lzw")
    np.testing.assert_array_equal(measure(tmp_path / "T1.tif")["value"], expected)
    for table in (from_files, by_masks, measure(image / 255), measure(image.astype(np.uint16) * 257)):
        np.testing.assert_allclose(table["value"], expected, atol=1e-5)


@pytest.mark.parametrize("density", [0, 2, 10])
@pytest.mark.parametrize("stain", ["DAB", 1])
def test_dots_are_counted_even_where_they_run_together(rng, tmp_path, density, stain):
    signal, counts = sim.dots(np.where(MASK == 1, density, density / 4), 4, rng)
    if stain == "DAB":
        image = sim.brightfield([(NUCLEI, sim.HEMATOXYLIN), (0.5 * signal, sim.DAB)], rng)
    else:
        pytest.importorskip("tifffile").imwrite(image := tmp_path / "ish.tif", sim.fluorescence(signal, NUCLEI, rng))
    table = measure(image, {"SFRP1": stain}, dot_diameter=4)
    np.testing.assert_allclose(table["dots"], [counts[label == MASK].sum() for label in (1, 2)], rtol=0.1, atol=2)
    np.testing.assert_allclose(table["value"], 1000 * table["dots"] / table["weight"])


def test_straight_edges_and_fibres_are_no_dots(rng):
    signal = np.zeros(MASK.shape)
    signal[:100] = 0.5
    signal[200:203] = 1.0
    image = sim.brightfield([(NUCLEI, sim.HEMATOXYLIN), (skimage.filters.gaussian(signal, 1.5), sim.DAB)], rng)
    assert measure(image, dot_diameter=4)["dots"].sum() <= 2


@given(st.integers(0, 1000))
def test_outlines_are_filled_as_scikit_image_fills_them(seed):
    ring = np.random.default_rng(seed).uniform(-1, [41, 31], (9, 2))
    filled = from_outlines([Outline("a", [ring])], (30, 40), 1).labels > 0
    np.testing.assert_array_equal(filled, skimage.draw.polygon2mask((30, 40), ring[:, ::-1] - 0.5))


def test_nested_regions_holes_and_ignored_classes(tmp_path):
    features = [
        feature("Tumor: Positive", box(10, 10, 50, 50), box(20, 20, 30, 30)),
        feature("Stroma", box(0, 0, 200, 100)),
        feature("Ignore*", box(100, 0, 110, 100)),
        feature(None, box(150, 0, 160, 10)),
        feature("Immune cells", box(60, 60, 62, 62), kind="cell"),
        {"type": "Feature", "geometry": {"type": "Point", "coordinates": [5, 5]}, "properties": {"name": "mark"}},
    ]
    expected = {"Tumor": 1500, "Stroma": 17500}
    assert areas(tmp_path, {"type": "FeatureCollection", "features": features}) == areas(tmp_path, features) == expected
    assert areas(tmp_path, features[4]) == {"Immune cells": 4}
    (tmp_path / "packed.geojson.gz").write_bytes(gzip.compress(json.dumps(features).encode("utf-8-sig")))
    assert len(ub.pp.measure_slide(np.ones((100, 200, 3)), tmp_path / "packed.geojson.gz", "KRT8")) == 2


def test_regions_of_a_larger_slide_need_its_scale(tmp_path):
    geometry = {"type": "MultiPolygon", "coordinates": [[box(0, 0, 40, 40)], [box(720, 360, 800, 400)]]}
    islands = {"geometry": geometry, "properties": {"classification": {"names": ["Tumor", "2+"]}}}
    assert areas(tmp_path, islands, downsample=4) == {"Tumor": 300}
    with pytest.raises(ValueError, match=r"x = 800, y = 400, but the image is 200 x 100.*downsample"):
        areas(tmp_path, islands)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([feature(None, box(0, 0, 9, 9))], "no area with a class"),
        ([feature("Tumor", box(0, None, 9, 9))], "not GeoJSON"),
        ({"a": 1}, "not GeoJSON"),
    ],
)
def test_unusable_geojson(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        areas(tmp_path, content)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stains": {"A": "eosin"}}, "Unknown stain"),
        ({"stains": {"A": "DAB", "B": "DAB"}}, "too alike"),
        ({"stains": {"A": "DAB", "B": "AEC", "C": "Fast Red"}}, "only two"),
        ({"stains": {"A": 3}}, "channels 0 to 2"),
        ({"stains": {"A": 0, "B": "DAB"}}, "all chromogens"),
        ({"labels": None}, r"Name the mask's values \('1', '2'\)"),
        ({"labels": {7: "Tumor"}}, "No classified region"),
        ({"regions": MASK[:50]}, "one value for each pixel"),
        ({"image": np.full((400, 400, 3), 9, np.uint8)}, "too dark"),
        ({"image": MASK}, "need an RGB image"),
        ({"image": np.broadcast_to(np.uint8(0), (10_000, 10_000, 3))}, "80 million"),
        ({"image": __file__}, "could not be read as an image"),
        ({"dot_threshold": 0.2}, "dot_diameter"),
    ],
)
def test_bad_input(options, message):
    usual = {"image": np.ones((400, 400, 3)), "regions": MASK, "stains": "KRT8", "labels": sim.LABELS}
    with pytest.raises(ValueError, match=message):
        ub.pp.measure_slide(**usual | options)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "skimage", None)
    with pytest.raises(ImportError, match="pip install scikit-image"):
        measure(MASK)
