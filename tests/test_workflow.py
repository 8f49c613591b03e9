"""The main job from files to saved results, and on into the packages that users run beside unbulk."""

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest

import unbulk as ub


@pytest.fixture(scope="module")
def analysed(simulated, simulated_reference, tmp_path_factory):
    folder = tmp_path_factory.mktemp("workflow")
    simulated[0].to_df().T.to_csv(folder / "counts.tsv", sep="\t")
    notes = ["relapsed", None, *(f"note {i}" for i in range(simulated[0].n_obs - 2))]
    simulated[0].obs.assign(note=notes).to_csv(folder / "clinical.csv")
    bulk = ub.pp.read_bulk(folder / "counts.tsv", obs=folder / "clinical.csv")
    ub.tl.prism(bulk, simulated_reference)
    ub.tl.tumeric(bulk, "dna_purity", n_bootstraps=20)
    ub.tl.crosstalk(bulk, key="tumeric")
    return bulk


@pytest.mark.parametrize("suffix", ["h5ad", "zarr", "h5mu"])
def test_results_are_saved_whole(analysed, tmp_path, suffix):
    path = tmp_path / f"result.{suffix}"
    if suffix == "h5mu":
        ub.pp.assemble(analysed, protein=np.log1p(analysed.to_df().iloc[:, :20])).write_h5mu(path)
        saved = md.read_h5mu(path)
    else:
        getattr(analysed.copy(), f"write_{suffix}")(path)
        saved = getattr(ad, f"read_{suffix}")(path)
    for getter, key in [(ub.get.fractions, "prism"), (ub.get.mean_profiles, "tumeric")]:
        np.testing.assert_array_equal(getter(saved, key=key), getter(analysed, key=key))
    assert len(ub.get.crosstalk(saved)) == len(ub.get.crosstalk(analysed)) > 0
    notes = (saved["rna"] if suffix == "h5mu" else saved).obs["note"]
    assert notes.iloc[0] == "relapsed" and pd.isna(notes.iloc[1])


def test_scanpy_takes_a_types_profiles(analysed):
    sc = pytest.importorskip("scanpy")
    cancer = ub.get.profiles(analysed, "Cancer", key="prism")
    cancer = cancer[:, np.isfinite(cancer.X).all(axis=0)].copy()
    sc.pp.log1p(cancer)
    sc.pp.pca(cancer, n_comps=3)
    assert np.isfinite(cancer.obsm["X_pca"]).all()


def test_liana_finds_fibroblasts_collagen_in_the_reference_cells(simulated):
    li = pytest.importorskip("liana")
    cells = simulated[1].copy()
    cells.X = cells.X.astype(np.float32).log1p()
    li.mt.cellphonedb(cells, "cell_type", use_raw=False, n_perms=10, verbose=False)
    assert cells.uns["liana_res"].query("ligand == 'COL1A1'").nlargest(1, "lr_means")["source"].item() == "Fibroblast"


def test_decoupler_scores_the_mean_profiles(analysed):
    dc = pytest.importorskip("decoupler")
    profiles = np.log1p(ub.get.mean_profiles(analysed, key="prism").dropna()).T
    markers = (profiles.loc["Cancer"] - profiles.mean()).nlargest(10).index
    scores, _ = dc.mt.ulm(profiles, pd.DataFrame({"source": "cancer", "target": markers}))
    assert scores["cancer"].idxmax() == "Cancer"


def test_pydeseq2_takes_a_share_as_a_covariate(analysed):
    dds = pytest.importorskip("pydeseq2.dds")
    counts = analysed.to_df().astype(int)
    counts = counts[counts.columns[:50].union(["EPCAM"])]
    shares = ub.get.fractions(analysed, key="prism")
    model = dds.DeseqDataSet(counts=counts, metadata=shares[["Cancer"]], design="~Cancer", n_cpus=1, quiet=True)
    model.deseq2()
    assert model.varm["LFC"].loc["EPCAM", "Cancer"] > 1


def test_lifelines_takes_the_shares(analysed):
    lifelines = pytest.importorskip("lifelines")
    table = ub.get.fractions(analysed, key="prism")[["Cancer"]]
    table["time"] = np.random.default_rng(0).exponential(np.exp(-8 * table["Cancer"]))
    assert lifelines.CoxPHFitter().fit(table, "time").params_["Cancer"] > 4
