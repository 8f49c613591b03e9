"""Files that a released version saved must go on opening. scripts/make_format_fixtures.py wrote them.

format_2_first is format 2 as its first release wrote it, before programmes, states and compact crosstalk scores.
"""

import gzip
import json
import shutil
from pathlib import Path

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest

import unbulk as ub

FOLDERS = {folder.name: folder for folder in sorted((Path(__file__).parent / "fixtures").glob("format_*"))}
EXPECTED = {
    name: json.loads(gzip.decompress((path / "expected.json.gz").read_bytes())) for name, path in FOLDERS.items()
}
CALLS = {
    f"{name}-{call['file']}-{call['getter']}-{index}": (name, call)
    for name in FOLDERS
    for index, call in enumerate(EXPECTED[name]["calls"])
}
ODD_TYPE = "T/NK (CD8+)"
ROW = ["ligand", "receptor", "source", "target"]
# These getters test or rank when they are called. Their rows' names, and the columns that come from the file:
TESTED_WHEN_READ = {
    "contrasts": (["gene", "cell_type"], ["mean", "mean_reference", "log2fc"]),
    "specific_genes": (["gene", "cell_type"], ["cancer", "stroma", "log2fc", "margin", "pvalue", "padj"]),
    "crosstalk_contrasts": (ROW, ["rc", "rc_reference"]),
    "region_contrasts": (ROW, ["rc", "rc_reference", "log2fc", "lower", "upper"]),
}


@pytest.fixture(scope="module")
def formats(tmp_path_factory):
    return {name: unpack(folder, tmp_path_factory.mktemp(name)) for name, folder in FOLDERS.items()}


@pytest.fixture(params=FOLDERS)
def version(request):
    return request.param


@pytest.fixture
def saved(formats, version):
    return formats[version]


def unpack(folder, scratch):
    shutil.unpack_archive(folder / "spots.zarr.zip", scratch / "spots.zarr")
    objects = {"spots.zarr.zip": ad.read_zarr(scratch / "spots.zarr")}
    for packed in folder.glob("*.h5*.gz"):
        path = scratch / packed.stem
        path.write_bytes(gzip.decompress(packed.read_bytes()))
        objects[path.name] = md.read_h5mu(path) if path.suffix == ".h5mu" else ad.read_h5ad(path)
    return objects


def tables(result):
    if isinstance(result, dict):
        return [pd.DataFrame(value) for name, value in result.items() if name != "params"]
    return [result.to_df()] if isinstance(result, ad.AnnData) else list(result) if type(result) is tuple else [result]


def assert_holds(table, excerpt):
    """A later version may add columns, but not change the stored ones."""
    assert len(table) == excerpt["length"]
    rows = table.iloc[excerpt["rows"]]
    assert list(map(str, rows.index)) == excerpt["index"]
    columns = {str(name): column.tolist() for name, column in rows.items()}
    for name, values in excerpt["columns"].items():
        close = [pytest.approx(value, 1e-4, 1e-7, nan_ok=True) if type(value) is float else value for value in values]
        assert columns[name] == close, name


def assert_holds_estimates(table, excerpt, names, columns):
    both = pd.DataFrame(excerpt["columns"]).merge(table.astype(dict.fromkeys(names, str)), on=names)
    assert len(both)
    for name in columns:
        assert both[f"{name}_y"].tolist() == pytest.approx(both[f"{name}_x"].tolist(), 1e-4, 1e-6, nan_ok=True), name


def upgraded(call, data):
    """Make an earlier release's call by the changelog's upgrade steps, and name its columns as they are today."""
    getter, options = call["getter"], call["options"]
    for excerpt in call["tables"]:
        excerpt["columns"].pop("support", None)  # a ranking, which is not stored
        if "part" in excerpt["columns"]:
            excerpt["columns"]["cell_type"] = excerpt["columns"].pop("part")
    if getter == "estimates":
        return ub.get.mean_profiles(data, intervals=True)
    if getter == "specific_genes":
        table = ub.get.specificity(ub.tl.specificity(data, copy=True))
        table["log2fc"] *= np.where(table["cell_type"] == "cancer", 1, -1)
        return table.join(ub.get.mean_profiles(data), on="gene")
    arguments = [pd.DataFrame(value) if isinstance(value, dict) else value for value in call["arguments"]]
    return getattr(ub.get, getter)(data, *arguments, **options)


@pytest.mark.parametrize(("name", "call"), CALLS.values(), ids=CALLS)
def test_getters_return_what_they_did_before_saving(name, call, formats):
    result = upgraded(call, formats[name][call["file"]])
    if call["getter"] == "rank_genes_groups":  # the order is not stored, but each gene's change is
        names, _, changes, *_ = (excerpt["columns"] for excerpt in call["tables"])
        for part, genes in names.items():
            found = pd.Series(result["logfoldchanges"][part], result["names"][part])[genes]
            assert found.tolist() == pytest.approx(changes[part], 1e-4, 1e-7, nan_ok=True)
        return
    for table, excerpt in zip(tables(result), call["tables"], strict=True):
        if call["getter"] in TESTED_WHEN_READ:
            assert_holds_estimates(table, excerpt, *TESTED_WHEN_READ[call["getter"]])
        elif call["options"].get("by") == "sample" and "sample" in excerpt["columns"]:  # it was a long table
            rows = table.rename_axis(index="sample", columns="name").stack().rename("rc").reset_index()
            assert_holds_estimates(rows.join(result.var, on="name"), excerpt, ["sample", *ROW], ["rc"])
        else:
            assert_holds(table, excerpt)


def test_results_without_a_getter(saved, version):
    spots = saved["spots.zarr.zip"]
    assert_holds(spots.obs, EXPECTED[version]["spot_columns"])
    assert ub.pl.cluster(spots).get_legend().get_texts()[0].get_text() == "cut at 2"


@pytest.mark.parametrize(
    ("file", "shares", "error"), [("reference.h5ad", "true_shares", 0.12), ("frozen.h5ad", "frozen_shares", 0.01)]
)
def test_a_saved_reference_fits_a_new_sample(file, shares, error, saved, version):
    sample = ad.AnnData(saved["prism.h5ad"][:1].to_df())
    ub.tl.prism(sample, saved[file])
    assert ub.get.fractions(sample).iloc[0].to_dict() == pytest.approx(EXPECTED[version][shares], abs=error)
    assert ODD_TYPE in EXPECTED[version][shares]


def test_a_saved_result_is_replaced_whole(saved):
    bulk = ub.tl.prism(saved["prism.h5ad"], saved["frozen.h5ad"], profiles=False, copy=True)
    assert "prism_Cancer" in saved["prism.h5ad"].layers
    assert [name for name in bulk.layers if name] == []


def test_saved_results_go_out_of_date_with_their_fit(saved):
    bulk = ub.tl.prism(saved["prism.h5ad"], saved["frozen.h5ad"], profiles=False, copy=True)
    for read in (ub.get.composition, ub.get.survival, ub.get.crosstalk):
        with pytest.raises(ValueError, match="made from an earlier 'prism'"):
            read(bulk)


def test_files_of_a_newer_format_are_refused(saved):
    bulk, reference = saved["prism.h5ad"].copy(), saved["reference.h5ad"].copy()
    bulk.uns["prism"]["format_version"] = reference.uns["unbulk_reference"]["format_version"] = 1000
    with pytest.raises(ValueError, match="Upgrade unbulk"):
        ub.get.fractions(bulk, key="prism")
    with pytest.raises(ValueError, match="Upgrade unbulk"):
        ub.tl.prism(saved["prism.h5ad"], reference, copy=True)


def test_the_files_stay_small(version):
    assert sum(path.stat().st_size for path in FOLDERS[version].iterdir()) < 1.5e6
