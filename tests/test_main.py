"""The `unbulk` command, run in this process."""

import csv
import os
import runpy
import signal
from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import requests

import unbulk as ub
from unbulk._command import main
from unbulk._command.folder import OWN_FILES, staged, write_csv

BASE = ["counts.tsv", "--obs", "clinical.csv", "--reference", "reference.h5ad", "--out", "out"]


@pytest.fixture(scope="module")
def small():
    bulk, cells = ub.datasets.simulated_tumours(n_samples=40, n_genes=600, n_cells=800, n_normals=4)
    return bulk, cells, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer")


@pytest.fixture
def bulk(small, tmp_path, monkeypatch):
    """The samples, whose files are in the working folder."""
    monkeypatch.chdir(tmp_path)
    small[0].to_df().T.to_csv("counts.tsv", sep="\t")
    small[0].obs.to_csv("clinical.csv")
    small[2].write_h5ad("reference.h5ad")
    return small[0]


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("unbulk.pl._report._page.Section.draw", lambda *_, **__: None)


def listing():
    return sorted(map(str, Path().rglob("*")))


def test_a_whole_run_gives_what_the_functions_give(bulk, small, capsys):
    options = "--group phase --control before --normal normal --time os_time --event os_event --covariate age"
    assert main([*BASE, *options.split()]) == 0
    printed = capsys.readouterr()
    assert "[8/9]" in printed.out and "with no 'phase" not in printed.err
    written = {path.name for path in Path("out").iterdir()}
    assert written <= set(OWN_FILES)
    assert {"differential.csv", "crosstalk_contrasts.csv", "survival_fractions.csv", "survival_genes.csv"} <= written

    expected = ub.tl.prism(bulk, small[2], normal="normal", copy=True)
    shares = pd.read_csv("out/fractions.csv", index_col=0)
    assert list(shares.index) == list(bulk.obs_names)
    np.testing.assert_allclose(shares, ub.get.fractions(expected), atol=1e-4)
    result = ad.read_h5ad("out/result.h5ad")
    np.testing.assert_allclose(ub.get.fractions(result), shares, atol=1e-6)
    cancer = pd.read_csv("out/composition.csv").query("group == 'after' and cell_type == 'Cancer'")
    assert cancer["log2fc"].item() < 0  # as simulated
    assert list(result.uns["crosstalk"]["params"]["covariates"]) == ["age"]
    genes, saved = ub.get.differential(result).dropna(subset="pvalue_any"), pd.read_csv("out/differential.csv")
    assert set(saved["gene"]) == set(genes["gene"]) and len(saved) < len(genes)
    np.testing.assert_allclose(*(one.query("verdict == 'changed'")["padj"] for one in (saved, genes)), rtol=1e-3)
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert page.count("<img") >= 9
    assert "No figure" not in page
    assert "left out." not in page.partition('id="result-1"')[0]
    assert str(Path.cwd()) not in page


@pytest.mark.usefixtures("no_figures")
def test_a_later_fit_is_not_described_as_the_commands(bulk, small):
    assert main(BASE) == 0
    result = ad.read_h5ad("out/result.h5ad")
    ub.pl.report(result, "same.html")
    ub.tl.prism(result, small[2], normal="normal")
    ub.pl.report(result, "later.html")
    assert ["reference.h5ad" in Path(f"{name}.html").read_text("utf-8") for name in ("same", "later")] == [True, False]


@pytest.mark.usefixtures("no_figures")
def test_normal_tissue_is_not_compared_as_its_patients_tumour(bulk):
    arm = np.where(bulk.obs["normal"], 2, 1 + np.arange(bulk.n_obs) % 2)
    tissue = np.where(bulk.obs["normal"], "Solid Tissue Normal", "Tumour")
    pd.DataFrame({"arm": arm, "tissue/kind": tissue}, bulk.obs_names).to_csv("clinical.csv")
    assert (
        main(
            [*BASE, "--group", "arm", "--control", "2", "--normal", "tissue/kind=Solid Tissue Normal", "--no-profiles"]
        )
        == 0
    )
    assert set(pd.read_csv("out/crosstalk_contrasts.csv")["group"]) == {1}
    shares = pd.read_csv("out/fractions.csv", index_col=0)["Cancer"]
    assert (shares[bulk.obs["normal"]] < 0.002).all()
    cancer = pd.read_csv("out/composition.csv").set_index("cell_type").loc["Cancer"]
    assert cancer["group"] == 1
    assert cancer["mean_reference"] == pytest.approx(shares[(arm == 2) & ~bulk.obs["normal"]].mean(), abs=1e-4)


@pytest.mark.usefixtures("no_figures")
def test_references_by_name_and_from_cells(bulk, small, monkeypatch, capsys):
    monkeypatch.setattr(ub.datasets, "pan_cancer_reference", lambda: small[2])
    small[1].write_h5ad("cells.h5ad")
    assert main(["counts.tsv", "--out", "new/default", "--quiet"]) == 0
    assert not capsys.readouterr().out
    options = "--reference cells.h5ad --cell-type cell_type --donor patient --malignant Cancer --out cells"
    assert main(["counts.tsv", *options.split()]) == 0
    default, cells = (pd.read_csv(f"{name}/fractions.csv", index_col=0) for name in ("new/default", "cells"))
    pd.testing.assert_frame_equal(default, cells, atol=1e-5)
    unnamed = ["counts.tsv", *options.replace("--donor patient", "--overwrite").split()]
    assert main(unnamed) == 0
    pd.testing.assert_frame_equal(pd.read_csv("cells/fractions.csv", index_col=0), cells)
    pooled = small[1].copy()
    del pooled.obs["patient"]
    pooled.write_h5ad("cells.h5ad")
    assert main(unnamed) == 0
    assert "pass --donor" in capsys.readouterr().err


@pytest.mark.usefixtures("no_figures")
def test_a_cohort_too_small_to_test_keeps_its_shares(bulk, capsys):
    few = bulk[~bulk.obs["normal"]][:5]
    few.to_df().T.to_csv("counts.tsv", sep="\t")
    few.obs.assign(arm=list("aaaab"), os_event=[1, 0, 0, 0, 0]).to_csv("clinical.csv")
    assert main([*BASE, "--group", "arm", "--time", "os_time", "--event", "os_event"]) == 0
    assert len(pd.read_csv("out/fractions.csv")) == 5
    assert not {"composition.csv", "survival_fractions.csv"} & {path.name for path in Path("out").iterdir()}
    for text in (capsys.readouterr().err, Path("out/report.html").read_text("utf-8")):
        assert "A group of one" in text and "Too few events" in text


def test_a_failed_download_is_one_line_and_leaves_nothing(bulk, tmp_path_factory, monkeypatch, capsys):
    def refuse(*_, **__):
        raise requests.ConnectionError

    monkeypatch.setenv("UNBULK_DATA_DIR", str(tmp_path_factory.mktemp("empty")))
    monkeypatch.setattr("pooch.Pooch.fetch", refuse)
    before = listing()
    assert main(["counts.tsv", "--out", "out"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("Error: Could not download") and "UNBULK_DATA_DIR" in line
    assert listing() == before


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["counts.tsv"], 2, "--out"),
        (["absent.tsv", "--out", "out"], 2, "absent.tsv"),
        ([*BASE, "--reference", "brest"], 2, "breast"),
        ([*BASE, "--time", "os_time"], 2, "--time needs --event"),
        ([*BASE, "--group", "Phase"], 1, "'phase'"),
        ([*BASE, "--group", "phase", "--control", "never"], 1, "'before'"),
        ([*BASE, "--normal", "site"], 1, "--normal site="),
        ([*BASE, "--unit", "furlongs"], 1, "furlongs"),
        ([*BASE, "--reference", "clinical.csv"], 1, "not an h5ad"),
        ([*BASE, "--out", "counts.tsv", "--overwrite"], 1, "is a file"),
        ([*BASE, "--out", "."], 1, "--overwrite"),
        ([*BASE, "--out", "deep/er", "--time", "os_time", "--event", "site"], 1, "--event-value"),
    ],
)
def test_an_error_is_one_line_and_leaves_nothing(bulk, capsys, arguments, code, words):
    before = listing()
    assert main(arguments) == code
    (line,) = (line for line in capsys.readouterr().err.splitlines() if not line.startswith("Warning: "))
    assert line.startswith("Error: ")
    assert words in line
    assert listing() == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_keeps_the_earlier_one(bulk, monkeypatch, number):
    Path("out").mkdir()
    Path("out/fractions.csv").write_text("earlier")
    before = listing()
    monkeypatch.setattr(ub.pl, "report", lambda *_, **__: signal.raise_signal(number))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        assert main([*BASE, "--overwrite"]) == 130
    finally:
        signal.signal(signal.SIGINT, handler)
    assert listing() == before
    assert Path("out/fractions.csv").read_text() == "earlier"


def test_overwriting_replaces_only_results(tmp_path):
    for name in ("fractions.csv", "composition.csv", "notes.txt"):
        (tmp_path / name).write_text("earlier")
    with (
        pytest.raises(FileExistsError, match="is an input"),
        staged(tmp_path, overwrite=True, inputs=[tmp_path / "composition.csv"]),
    ):
        pass
    with staged(tmp_path, overwrite=True, inputs=[]) as folder:
        (folder / "fractions.csv").write_text("new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "fractions.csv": "new",
        "notes.txt": "earlier",
    }


@pytest.mark.skipif(os.name == "nt", reason="the error differs")
def test_a_failure_among_the_last_moves_is_undone(tmp_path):
    (tmp_path / "fractions.csv").write_text("earlier")
    (tmp_path / "report.html").mkdir()
    with pytest.raises(IsADirectoryError), staged(tmp_path, overwrite=True, inputs=[]) as folder:
        for name in ("fractions.csv", "report.html", "samples.csv"):
            (folder / name).write_text("new")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["fractions.csv", "report.html"]
    assert (tmp_path / "fractions.csv").read_text() == "earlier"


def test_labels_are_no_formulas_and_numbers_stay_numbers(tmp_path):
    labels = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", " =1", "-1.5", "T/NK; =1", None]
    write_csv(pd.DataFrame({"=name": pd.Categorical(labels), "value": -0.5}), tmp_path / "table.csv")
    with (tmp_path / "table.csv").open(newline="") as file:
        names, values = zip(*csv.reader(file), strict=True)
    assert names == ("'=name", *(f"'{label}" for label in labels[:6]), "-1.5", "T/NK; =1", "")
    assert set(values[1:]) == {"-0.5"}


@pytest.mark.usefixtures("no_figures")
def test_the_demo_prints_what_it_saves_and_is_near_the_truth(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("unbulk_demo").write_text("mine")
    monkeypatch.setattr("sys.argv", ["unbulk"])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_module("unbulk", run_name="__main__")
    assert Path("unbulk_demo").read_text() == "mine"
    bulk = ad.read_h5ad("unbulk_demo_2/simulated_tumours.h5ad")
    estimate, truth = ub.get.fractions(bulk, key="prism"), bulk.obsm["true_fractions"]
    assert (estimate - truth).abs().mean().max() < 0.05
    assert estimate["Cancer"].corr(truth["Cancer"]) > 0.95

    rows = {line.split()[0]: line.split()[1:] for line in capsys.readouterr().out.splitlines() if line}
    assert rows["Cancer"][:2] == [f"{truth['Cancer'].mean():.3f}", f"{estimate['Cancer'].mean():.3f}"]
    true_cancer, cancer, true_stroma, stroma = map(float, rows["COL1A1"])
    assert stroma == pytest.approx(true_stroma, rel=0.3)
    assert max(true_cancer, cancer) < 0.1 * stroma
    assert plt.imread("unbulk_demo_2/simulated_tumours.png").std() > 0.1
