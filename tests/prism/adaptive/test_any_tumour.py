"""The pan-cancer reference, and the completion of others, on real tissue."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import unbulk as ub
from unbulk._prism.adaptive.survey import survey


@pytest.fixture(scope="module")
def pan(upstream):
    return ub.datasets.pan_cancer_reference()


@pytest.fixture(scope="module")
def liver(upstream, pan, unlabelled):
    bulk = ub.pp.read_bulk(unlabelled(ad.read_h5ad(upstream / "bulk" / "tcga_lihc_fpkm.h5ad")), unit="fpkm")
    return ub.tl.prism(bulk, pan, copy=True), (bulk.obs["truth"] == "normal").to_numpy()


def test_the_cancer_follows_dna_purity_and_spares_normal_liver(liver):
    (bulk, is_normal), shares = liver, ub.get.fractions(liver[0])
    assert shares["Cancer"][is_normal].mean() < 0.05
    assert shares["Hepatocyte"][is_normal].min() > 0.3
    assert shares["Cancer"][~is_normal].corr(bulk.obs["purity_absolute"], method="spearman") > 0.6


def test_known_markers_land_in_their_parts(liver):
    means = ub.get.mean_profiles(liver[0])
    assert means.loc[["GPC3", "ALB", "PTPRC", "VWF"]].idxmax(axis=1).tolist() == [
        "Cancer",
        "Hepatocyte",
        "T/NK",
        "Endothelial",
    ]
    assert liver[0][:, "PTPRC"].layers["prism_Cancer"].sum() < 0.1 * liver[0][:, "PTPRC"].X.sum()


@pytest.mark.parametrize("gene", ["IL2RG", "CYBB", "BGN", "FLNA"])
def test_a_gene_that_the_atlases_left_out_is_not_taken_for_silent(liver, pan, gene):
    assert gene not in pan.var_names
    assert ub.get.mean_profiles(liver[0]).loc[gene].idxmax() not in ("Cancer", "Hepatocyte", "Other normal")


def test_types_that_no_sample_shows_stay_at_zero_and_out_of_the_plots(liver, pan):
    bulk, shares = liver[0], ub.get.fractions(liver[0])
    assert list(shares) == list(pan.obs["cell_type"].cat.categories)
    assert list(ub.get.fractions(bulk, level="state")) == list(pan.obs["state"].cat.categories)
    for table in (shares, ub.get.fractions(bulk, of="cells"), ub.get.fraction_intervals(bulk)[1]):
        assert (table[["Neuron", "Prostate"]] == 0).all(axis=None)
    assert not ub.get.profiles(bulk, "Neuron", normalize=False).X.any()
    legend = [text.get_text() for text in ub.pl.fractions(bulk).get_legend().texts]
    assert "Hepatocyte" in legend
    assert "Neuron" not in legend


def test_tumours_that_look_normal_are_known_by_their_company(liver, pan, monkeypatch):
    bulk, is_normal = liver
    is_quiet = ~is_normal & (np.arange(bulk.n_obs) % 4 > 0)

    def blinded(*arguments):
        found = survey(*arguments)
        found.aneuploidy[is_quiet, 0], found.tissue[is_quiet, -1] = 0, 0.7
        return found

    monkeypatch.setattr("unbulk._prism.adaptive.model.survey", blinded)
    cancer = ub.get.fractions(ub.tl.prism(bulk, pan, profiles=False, copy=True))["Cancer"]
    assert (cancer[is_quiet] > 0.3).mean() > 0.8
    assert cancer[is_normal].median() < 0.01


def test_a_panel_is_taken_for_tumours_and_says_so(liver, pan):
    with pytest.warns(UserWarning, match="took every sample without a label for a tumour"):
        panel = ub.tl.prism(
            ad.AnnData(liver[0].to_df()[~liver[1]].iloc[:24, ::25]), pan, unit="fpkm", profiles=False, copy=True
        )
    assert ub.get.fractions(panel)["Cancer"].median() > 0.5


def test_pure_cancer_cells(upstream, pan):
    lines = ad.read_h5ad(upstream / "bulk" / "breast_cell_lines.h5ad")
    lines = ub.tl.prism(lines[lines.obs["malignant"]], pan, profiles=False, copy=True)
    assert ub.get.fractions(lines)["Cancer"].median() > 0.97


def test_summed_single_cells_of_cancer_lines_are_pure(upstream, pan):
    cells = ad.read_h5ad(upstream / "single_cell" / "cellbench_ref.h5ad")
    lines = ad.AnnData(cells.to_df().groupby(cells.obs["cell_type"].astype(str)).sum())
    assert ub.get.fractions(ub.tl.prism(lines, pan, profiles=False, copy=True))["Cancer"].median() > 0.93


def test_a_saved_frozen_reference_gives_a_biopsy_its_cohorts_result(liver, pan, tmp_path):
    bulk, is_normal = liver
    ub.pp.freeze_reference(pan, bulk).write_h5ad(tmp_path / "frozen.h5ad")
    rows = [is_normal.argmax(), is_normal.argmin()]
    again = ub.tl.prism(bulk[rows], ad.read_h5ad(tmp_path / "frozen.h5ad"), profiles=False, copy=True)
    pd.testing.assert_frame_equal(*(ub.get.fractions(data, level="state") for data in (again, bulk[rows])), atol=1e-4)


def test_merged_types_keep_their_sizes_and_the_learned_cancer(liver, pan):
    merged = ub.pp.merge_types(
        pan, {"Lymphocyte": ["T/NK", "B", "Plasma"], "Tumour": ["Cancer"], "Liver": ["Hepatocyte"]}
    )
    one = ub.tl.prism(liver[0][[liver[1].argmin()]], merged, profiles=False, copy=True)
    shares = ub.get.fractions(one, of="cells").iloc[0]
    assert shares["Tumour"] == pytest.approx(
        ub.get.fractions(liver[0], of="cells")["Cancer"][one.obs_names[0]], abs=0.15
    )
    with pytest.raises(ValueError, match="needs its type 'Other normal'"):
        ub.tl.prism(one, pan[pan.obs["cell_type"] != "Other normal"])
    with pytest.raises(ValueError, match="pan-cancer reference needs"):
        ub.tl.prism(one, pan, model="paper")


@pytest.mark.parametrize("unit", ["counts", "tpm"])
def test_completion_adds_the_fat_of_normal_breast(upstream, unit, tmp_path):
    bulk = ad.read_h5ad(upstream / "bulk" / "tcga_brca_counts.h5ad")
    bulk = bulk[bulk.obs["sample_type"] == "normal", bulk.var["biotype"] == "protein_coding"][:8].copy()
    name = {"counts": "breast_wu2021_states", "tpm": "melanoma_tirosh2016_states"}[unit]
    states = ad.read_h5ad(upstream / "single_cell" / f"{name}.h5ad")
    options = {"state_key": "state", "malignant": states.uns["malignant"], "unit": unit}
    reference = ub.pp.reference_from_profiles(states[:, states.var_names != "ADIPOQ"], "cell_type", **options)
    reference.var["note"] = "mine"
    completed = ub.datasets.complete_reference(reference, bulk)
    assert (completed.var["note"][reference.var_names] == "mine").all()
    completed.write_h5ad(tmp_path / "completed.h5ad")
    added = set(completed.obs["cell_type"]) - set(reference.obs["cell_type"])
    assert {"Adipocyte"} <= added <= {"Adipocyte", "Mammary", "Keratinocyte", "Striated muscle"}
    ub.tl.prism(bulk, completed)
    fat = ub.get.profiles(bulk, "Adipocyte", normalize=False)
    assert fat.obs["fraction"].mean() > 0.15
    assert fat[:, "ADIPOQ"].X.sum() > 0.95 * bulk[:, bulk.var["symbol"] == "ADIPOQ"].X.sum()
    assert ub.datasets.complete_reference(completed, bulk).shape == completed.shape


def test_completion_adds_nothing_across_platforms(upstream, monkeypatch):
    monkeypatch.syspath_prepend(upstream.parent / "bench")
    import accuracy
    import cases

    case = cases.mixture(*cases.BREAST, fold=1, platform=cases.platform_effect(), n=16)
    reference = accuracy.build_reference(case)
    np.testing.assert_array_equal(ub.datasets.complete_reference(reference, case.bulk).X, reference.X)
