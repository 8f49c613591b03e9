"""A result is served only while what it was made from is unchanged."""

import anndata as ad
import dask.array as da
import mudata as md
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import sparse

import unbulk as ub
from unbulk._core.decomposition import read_decomposition
from unbulk._core.fingerprint import Fingerprint, Match
from unbulk._core.parts import fitted_input

STALE = "out of date"
NORMALISATIONS = [sc.pp.normalize_total, sc.pp.log1p, sc.pp.scale]
pytestmark = pytest.mark.filterwarnings("ignore:zero-centering a sparse")


@pytest.fixture
def bulk(analysed):
    return analysed["prism"].copy()


def normalised(data, n_steps):
    data = data.copy()
    for step in NORMALISATIONS[:n_steps]:
        step(data)
    return data


def test_no_getter_or_plot_serves_what_other_values_gave(analysed, reader):
    name, read = reader
    if name in ("reference", "genomes"):  # not made from X
        return
    data = analysed[name].copy()
    data.X = data.X[::-1].copy()
    with pytest.raises(ValueError, match=rf"{STALE}.*X has changed"):
        read(data)


def test_a_refit_outdates_what_was_made_from_the_fit(bulk, analysed):
    ub.tl.prism(bulk, analysed["reference"], groupby="phase", key_added="my_prism")
    assert ub.get.composition(bulk).equals(ub.get.composition(analysed["prism"]))
    ub.tl.prism(bulk, analysed["reference"], model="paper", key_added="my_prism")
    for name in ("composition", "differential", "crosstalk", "enrichment", "specificity", "signatures", "survival"):
        with pytest.raises(ValueError, match=rf"{STALE}.*earlier 'my_prism'"):
            getattr(ub.get, name)(bulk)
    with pytest.raises(ValueError, match=r"Run `tl\.subtypes` again"):
        ub.pl.fractions(bulk, groupby="my_subtypes_bulk")
    ub.tl.composition(bulk, "phase", key_added="my_composition")
    assert len(ub.get.composition(bulk))


def test_new_scores_outdate_their_survival_and_subtypes(bulk):
    ub.tl.signatures(bulk, dict(list(bulk.uns["gene_sets"].items())[:2]), parts="Cancer", key_added="my_signatures")
    for read in (ub.get.survival, ub.pl.subtypes):
        with pytest.raises(ValueError, match="earlier 'my_signatures'"):
            read(bulk)


def test_new_purities_outdate_the_fit_and_its_crosstalk(bulk):
    ub.tl.purity(bulk, estimates="dna_purity", methods=[])
    ub.tl.tumeric(bulk, n_bootstraps=0)
    ub.tl.crosstalk(bulk, key="tumeric", n_bootstraps=0, pairs=pd.DataFrame({"ligand": ["HGF"], "receptor": ["MET"]}))
    ub.tl.purity(bulk, estimates="true_purity", methods=[])
    with pytest.raises(ValueError, match=r"earlier 'purity'.*Start with `tl.tumeric`"):
        ub.get.crosstalk(bulk)


@pytest.mark.parametrize("in_mudata", [False, True])
@pytest.mark.parametrize("column", ["arm", "age", "patient"])
def test_one_changed_value_outdates_a_test(bulk, column, in_mudata):
    data = md.MuData({"rna": bulk}) if in_mudata else bulk
    obs = pd.DataFrame({"arm": bulk.obs["phase"], "age": np.arange(36.0) % 7, "patient": bulk.obs["patient"]})
    data.obs[list(obs.add_suffix("_2"))] = obs.add_suffix("_2")
    ub.tl.composition(data, "arm_2", covariates="age_2", patient_key="patient_2")
    values = data.obs[f"{column}_2"]
    data.obs.loc[values.index[0], values.name] = values[values != values.iloc[0]].iloc[0]
    with pytest.raises(ValueError, match=rf"obs\['{column}_2'\] has changed, in 1 samples"):
        ub.get.composition(data)


def test_renamed_groups_outdate_only_what_shows_their_labels(bulk, analysed):
    bulk.rename_categories("patient", [f"#{name}" for name in bulk.obs["patient"].cat.categories])
    assert len(ub.get.composition(bulk))
    bulk.obs["phase"] = bulk.obs["phase"].map({"before": "after", "after": "before"})
    assert ub.get.fractions(bulk).equals(ub.get.fractions(analysed["prism"]))
    for read in (ub.get.composition, ub.get.crosstalk, lambda data: ub.get.mean_profiles(data, group="after")):
        with pytest.raises(ValueError, match=r"labels in obs\['phase'\]"):
            read(bulk)


@pytest.mark.parametrize("name", ["prism", "tumeric"])
def test_new_groups_outdate_only_what_was_made_by_group(analysed, name):
    data = analysed[name].copy()
    fit = read_decomposition(data)
    group, column = fit.groups[0], fit.params["groupby"]
    data.obs[column] = np.roll(data.obs[column], 1)
    assert ub.get.fractions(data).equals(ub.get.fractions(analysed[name]))
    assert ub.get.mean_profiles(data).equals(ub.get.mean_profiles(analysed[name]))
    for read in (ub.get.crosstalk, lambda data: ub.get.mean_profiles(data, group=group)):
        with pytest.raises(ValueError, match=rf"obs\['{column}'\] has changed"):
            read(data)


def test_genes_that_trade_names_outdate_the_fit(bulk):
    bulk.var = bulk.var.sort_index()
    with pytest.raises(ValueError, match="traded names"):
        ub.get.fractions(bulk)


def test_harmless_changes(bulk, analysed, round_trip):
    bulk.obs = bulk.obs.astype({"os_time": np.float32, "os_event": float, "phase": str}).drop(columns="patient")
    bulk.X = sparse.csc_matrix(bulk.X.astype(np.float64))
    bulk.obs_names, bulk.var_names = bulk.obs_names[::-1], "gene " + bulk.var_names
    saved = round_trip(bulk)
    for data in (saved, saved[::-1, ::-1], saved[3:9], saved[:, 5:7], saved[[4, 1], 100:300], normalised(saved, 3)[:9]):
        assert ub.get.composition(data).equals(ub.get.composition(saved))
        assert len(ub.get.survival(data)) == len(ub.get.survival(analysed["prism"]))


@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_matrix, da.from_array])
@pytest.mark.parametrize(("n_steps", "kept"), [(1, "nothing"), (2, "nothing"), (3, "layers"), (3, "copy"), (3, "raw")])
def test_later_tools_get_the_values_that_were_fitted(analysed, wrap, n_steps, kept):
    counts = analysed["prism"].X
    data = ad.AnnData(wrap(counts.copy()), var=analysed["prism"].var[[]])
    if wrap is da.from_array and kept == "nothing":
        kept = "layers"
    ub.tl.prism(data, analysed["reference"], profiles=kept == "layers")
    if kept == "copy":
        data.layers["anything"] = data.X.copy()
    elif kept == "raw":
        data.raw = data.copy()
    data = normalised(data, n_steps)
    fit = read_decomposition(data)
    holder, layer, unit = fitted_input(fit)
    found = holder.raw.X if layer == "raw" else holder.layers[layer]
    found = found.toarray() if sparse.issparse(found) else np.asarray(found)
    np.testing.assert_allclose(found[:, fit.covered], counts[:, fit.covered], rtol=1e-5)
    assert unit == "counts"


def test_scaling_changes_no_test_or_is_refused(bulk, analysed):
    options = {"reference": "before", "patient_key": "patient"}
    scaled = ub.tl.differential(normalised(bulk, 3), "phase", **options, copy=True)
    np.testing.assert_allclose(ub.get.differential(scaled)["log2fc"], ub.get.differential(bulk)["log2fc"], atol=1e-3)
    ub.tl.prism(bulk, analysed["reference"], profiles=["Cancer"], key_added="my_prism")
    with pytest.raises(ValueError, match="Put the original values into any layer"):
        ub.tl.differential(normalised(bulk, 3), "phase", **options)


def edited(values, where, new):
    values = values.copy()
    values[where] = new(values[where])
    return values


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda x: x.astype(np.int64), Match.SAME),
        (lambda x: np.log2(x + 1), Match.NORMALISED),
        (lambda x: x / np.linspace(0.5, 9, x.shape[1]) / x.sum(axis=1, keepdims=True), Match.NORMALISED),
        (lambda x: (x - x.mean(axis=0)) / (1 + x.std(axis=0)), Match.NORMALISED),
        (lambda x: np.random.default_rng(0).poisson(x), Match.OTHER),
        (lambda x: np.log1p(x[::-1]), Match.OTHER),
        (lambda x: (x - x.mean(axis=0))[::-1], Match.OTHER),
        (lambda x: x[:, ::-1], Match.OTHER),
        (lambda x: edited(x, (301, 1234), lambda value: value + 50), Match.OTHER),
        (lambda x: edited(x, [301, 302], lambda rows: rows[::-1]), Match.OTHER),
        (lambda x: edited(x, slice(1, 4), np.log1p), Match.OTHER),
        (lambda x: edited(x, np.s_[:, :900], lambda genes: 10 * genes), Match.OTHER),
    ],
)
def test_a_normalisation_is_told_from_an_edit(simulated, change, expected):
    counts = np.random.default_rng(1).poisson(np.tile(simulated[0].X, (5, 1))).astype(np.float32)
    assert Fingerprint.of(counts).match(change(counts)) is expected


def test_a_lazy_input_is_read_in_one_chunk_only():
    read = []
    counts = da.from_array(np.ones((100, 5)), chunks=(20, -1))
    counts = counts.map_blocks(lambda block, block_id: read.append(block_id) or block, meta=counts._meta)
    assert Fingerprint.of(counts).match(counts) is Match.SAME
    assert read == [(0, 0)] * 2


@pytest.mark.parametrize(("name", "part"), [("prism", "Cancer"), ("tumeric", "stroma"), ("spots", "Cancer")])
def test_a_subset_of_genes_keeps_its_cpm(analysed, name, part):
    few = ub.get.profiles(analysed[name][::2, 40:50], part).to_df()
    np.testing.assert_allclose(
        few, ub.get.profiles(analysed[name], part).to_df().loc[few.index, few.columns], rtol=1e-5
    )


def test_a_layer_that_was_logged_in_place_is_refused(bulk):
    sc.pp.log1p(bulk, layer="my_prism_Cancer")
    with pytest.raises(ValueError, match="has changed since the fit"):
        ub.get.profiles(bulk, "Cancer")


def test_a_subset_is_not_ranked_by_the_whole_cohorts_means(bulk, analysed):
    sets, options = bulk.uns["gene_sets"], {"n_permutations": 10, "key_added": "my_enrichment"}
    with pytest.raises(ValueError, match=r"Run `tl\.tumeric` again on these"):
        ub.tl.enrichment(analysed["tumeric"][1:].copy(), sets, **options)
    bulk.obs["half"] = np.where(np.arange(bulk.n_obs) < 18, "first", "second")
    by_half = ub.get.enrichment(ub.tl.enrichment(bulk, sets, groupby="half", **options, copy=True))
    alone = ub.get.enrichment(ub.tl.enrichment(bulk[:18], sets, **options, copy=True))
    first, cohort = (
        t[t["group"] == name].set_index("gene_set")["es"] for t, name in ((by_half, "first"), (alone, "all"))
    )
    pd.testing.assert_series_equal(first.sort_index(), cohort.sort_index())


def test_edited_shares_and_scores_outdate_what_was_made_from_them(bulk, analysed):
    bulk.obsm[bulk.uns["my_signatures"]["slots"]["obsm"][0]] *= -1
    with pytest.raises(ValueError, match="'my_signatures' have been edited"):
        ub.get.survival(bulk)
    bulk.obsm["my_prism_fractions"] = bulk.obsm["my_prism_fractions"].iloc[:, ::-1].astype(np.float32)
    assert ub.get.composition(bulk).equals(ub.get.composition(analysed["prism"]))
    bulk.obsm["my_prism_fractions"].iloc[3, 0] = 0.5
    for read in (ub.get.composition, ub.get.programs, ub.get.niches):
        with pytest.raises(ValueError, match="'my_prism' have been edited, in 1 samples"):
            read(bulk)


def test_a_fit_replaces_what_pooling_kept_of_an_earlier_one(bulk, analysed):
    pooled = sc.get.aggregate(bulk, "patient", "sum")
    ub.tl.prism(pooled, analysed["reference"], layer="sum", profiles=False, key_added="my_prism")
    assert list(ub.get.fractions(pooled).index) == list(pooled.obs_names)
