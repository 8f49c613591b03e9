"""What a scanpy user takes for granted."""

import inspect
import warnings

import mudata as md
import pytest
from matplotlib.colors import to_hex, to_rgba_array

import unbulk as ub
from unbulk._core.log import logger, warn

CHOSEN = ["#010203", "#a1b2c3"]


@pytest.mark.parametrize("package", [ub.tl, ub.get, ub.pl])
def test_no_function_needs_the_key_of_a_result(package):
    signatures = {name: inspect.signature(getattr(package, name)).parameters for name in package.__all__}
    assert [name for name, found in signatures.items() if "key" in found and found["key"].default is not None] == []


def test_the_only_result_is_found_under_any_key(analysed, reader):
    name, read = reader
    assert read(analysed[name]) is not None


def test_of_several_results_the_default_keys_is_meant(analysed):
    bulk = ub.tl.composition(analysed["prism"], "subtype", key_added="other", copy=True)
    with pytest.raises(ValueError, match="'my_composition', 'other'"):
        ub.get.composition(bulk)
    ub.tl.composition(bulk, "subtype")
    assert ub.get.composition(bulk).equals(ub.get.composition(bulk, key="other"))


def drawn_colors(ax):
    faces = [artist.get_facecolor() for artist in (*ax.collections, *ax.patches)]
    return {to_hex(color) for face in faces for color in to_rgba_array(face)}


@pytest.mark.parametrize(
    ("name", "groupby", "plot"),
    [
        ("prism", "phase", lambda data: ub.pl.fractions(data, groupby="phase")),
        ("prism", "phase", lambda data: ub.pl.ternary(data, ["Cancer", "Fibroblast", "T cell"], groupby="phase")),
        ("prism", "phase", lambda data: ub.pl.misfit(data, groupby="phase")),
        ("prism", "phase", lambda data: ub.pl.signatures(data, groupby="phase")),
        ("genomes", "phase", lambda data: ub.pl.purity(data, groupby="phase")),
        ("tumeric", "subtype", lambda data: ub.pl.purity_fit(data, "MET", by_group=True)),
    ],
)
def test_groups_take_scanpys_colours(analysed, name, groupby, plot):
    data = analysed[name].copy()
    data.uns[f"{groupby}_colors"] = CHOSEN
    assert set(CHOSEN) <= drawn_colors(plot(data))


def test_colours_go_with_all_categories_and_with_the_mudata(analysed):
    data = md.MuData({"rna": analysed["prism"].copy()})
    phase = data["rna"].obs["phase"]
    data.obs["when"] = phase.cat.set_categories(["unused", *phase.cat.categories])
    data.uns["when_colors"] = ["#ff00ff", *CHOSEN]
    assert drawn_colors(ub.pl.misfit(data, groupby="when")) == set(CHOSEN)


@pytest.fixture
def _verbosity():
    level = logger.level
    yield
    logger.setLevel(level)


@pytest.mark.usefixtures("_verbosity")
@pytest.mark.parametrize(
    ("value", "name", "logged"), [(0, "error", False), ("WARNING", "warning", False), (2, "info", True)]
)
def test_verbosity_sets_the_log_and_hides_no_warning(value, name, logged, monkeypatch):
    records = []
    monkeypatch.setattr(logger, "handle", records.append)
    ub.settings.verbosity = value
    logger.info("matched")
    assert (ub.settings.verbosity, bool(records)) == (name, logged)
    with warnings.catch_warnings(record=True, action="always") as caught:
        warn("look")
    assert [(str(warning.message), warning.filename) for warning in caught] == [("look", __file__)]


def test_a_mistyped_setting_is_refused():
    with pytest.raises(ValueError, match="0 to 4"):
        ub.settings.verbosity = "quiet"
    with pytest.raises(AttributeError):
        ub.settings.verbose = 0
