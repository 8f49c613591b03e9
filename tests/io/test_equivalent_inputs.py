"""The same data gives the same fit, however its genes are named, its values scaled or its object stored."""

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import unbulk as ub

TYPES = ["Cancer", "T/NK (CD8+)", "B [naive]"]
N_GENES = 400


@pytest.fixture(scope="module")
def study(human):
    """Simulated tumours with numeric names, and cells of three types from three donors."""
    rng = np.random.default_rng(0)
    var = pd.DataFrame(index=list(human["symbol"][:N_GENES]))
    profiles = rng.lognormal(0, 1, N_GENES) * rng.lognormal(0, 1, (3, N_GENES))
    profiles /= profiles.sum(axis=1, keepdims=True)
    shares = rng.dirichlet([4, 2, 2], 24)
    obs = pd.DataFrame({"purity": shares[:, 0]}, index=[f"{i:03d}" for i in range(24)])
    bulk = ad.AnnData(rng.poisson(2e5 * shares @ profiles), obs=obs, var=var)
    types = np.arange(180) % 3
    obs = pd.DataFrame({"type": np.array(TYPES)[types], "donor": np.arange(180) // 60}).rename(index=str)
    return bulk, ad.AnnData(sparse.csr_matrix(rng.poisson(3000 * profiles[types])), obs=obs, var=var), shares


@pytest.fixture(scope="module")
def bulk(study):
    return study[0]


@pytest.fixture(scope="module")
def cells(study):
    return study[1]


@pytest.fixture(scope="module")
def reference(cells):
    return reference_of(cells)


@pytest.fixture(scope="module")
def expected(study, reference):
    found = fractions(study[0], reference)
    assert np.abs(found[TYPES].to_numpy() - study[2]).mean() < 0.03
    return found


@pytest.fixture(scope="module")
def expected_profiles(bulk):
    return profiles(bulk)


def profiles(bulk, **options):
    return ub.get.mean_profiles(ub.tl.tumeric(bulk, n_bootstraps=20, copy=True, **options))


def reference_of(cells, **options):
    return ub.pp.reference(cells, "type", patient_key="donor", malignant="Cancer", **options)


def fractions(bulk, reference, **options):
    return ub.get.fractions(ub.tl.prism(bulk, reference, profiles=False, copy=True, **options))


def renamed(adata, names, **var):
    return ad.AnnData(adata.X, obs=adata.obs, var=pd.DataFrame(var, index=list(names)))


def with_values(adata, values):
    return ad.AnnData(values, obs=adata.obs, var=adata.var)


@pytest.mark.parametrize("spelling", ["{id}", "{id}.12", "{id}.12|{symbol}"])
def test_ids_meet_symbols_and_the_match_is_reported(spelling, bulk, reference, expected, human, log):
    names = [spelling.format(**gene) for gene in human[:N_GENES].to_dict("records")]
    pd.testing.assert_frame_equal(fractions(renamed(bulk, names), reference), expected, atol=1e-6)
    assert f"Matched {N_GENES} of {N_GENES} genes, with 100% of the reads" in log.text


def test_too_few_shared_genes_show_both_sides(bulk, reference):
    with pytest.raises(ValueError, match=f"Too few shared genes.*'probe_0'.*'{reference.var_names[0]}'"):
        fractions(renamed(bulk, map("probe_{}".format, range(N_GENES))), reference)


def test_other_species_ids_match_and_their_gene_families_are_filtered(bulk, cells):
    ids = [f"ENSRNOG{i:011d}" for i in range(N_GENES)]
    symbols = ["Rpl13", "Rps6", "mt-Co1", *map("Abc{}".format, range(3, N_GENES))]
    fitted = ub.tl.prism(renamed(bulk, ids), reference_of(renamed(cells, symbols, gene_ids=ids)), copy=True)
    assert list(fitted.var["prism_status"][:3]) == ["ribosomal", "ribosomal", "mitochondrial"]
    assert fitted.var["prism_covered"].all()


def test_too_few_known_genes_stop_the_shipped_pairs_but_not_ones_own(bulk):
    mouse = renamed(bulk, ["F3", "F7", "F10", "Cd274", "Pdcd1", *map("Abc{}".format, range(5, N_GENES))])
    ub.tl.tumeric(mouse, n_bootstraps=20)
    with pytest.raises(ValueError, match="pairs"):
        ub.tl.crosstalk(mouse)
    ub.tl.crosstalk(mouse, pairs=pd.DataFrame({"ligand": ["Cd274"], "receptor": ["Pdcd1"]}))
    assert set(ub.get.crosstalk(mouse)["ligand"]) == {"Cd274"}


def test_rows_that_map_to_one_gene_are_summed_and_listed(bulk, reference, expected, human, log):
    log.set_level("DEBUG", "unbulk")
    values = np.column_stack([bulk.X, bulk.X[:, 0] // 3])
    values[:, 0] -= values[:, -1]
    split = ad.AnnData(values, obs=bulk.obs, var=pd.DataFrame(index=[*bulk.var_names, human["id"][0]]))
    pd.testing.assert_frame_equal(fractions(split, reference), expected, atol=1e-6)
    assert human["id"][0] in log.text


def test_labels_and_numeric_sample_names_survive(bulk, reference, write, round_trip):
    read = ub.pp.read_bulk(write(bulk.to_df().T.to_csv()))
    found = ub.get.fractions(round_trip(ub.tl.prism(read, round_trip(reference), copy=True)))
    assert sorted(found.columns) == sorted(TYPES)
    assert list(found.index) == list(bulk.obs_names)


def test_normalised_data_is_taken_with_its_unit(bulk, reference, expected):
    scaled = ub.pp.read_bulk(with_values(bulk, bulk.X / bulk.X.max()), unit="linear")
    ub.tl.prism(scaled, reference)
    assert scaled.uns["prism"]["params"]["unit"] == "linear"
    pd.testing.assert_frame_equal(ub.get.fractions(scaled), expected, atol=0.02)


def test_tpm_and_counts_give_the_same_cell_fractions(bulk, reference):
    # The cancer cells' genes are the long ones, so that ignoring length would shrink their share.
    sums = reference.to_df().groupby(reference.obs["cell_type"]).sum()
    measured = bulk.copy()
    measured.var["length"] = np.where(sums.idxmax() == "Cancer", 6000, 1000)
    tpm = ub.pp.convert_units(measured, "tpm")
    found = [ub.get.fractions(ub.tl.prism(data, reference, copy=True), of="cells") for data in (measured, tpm)]
    pd.testing.assert_frame_equal(*found, atol=0.01)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x - 20.5, r"negative.*raw counts.*batch as a covariate"),
        (lambda x: np.where(x == x.max(), np.nan, x), "NaN"),
    ],
)
def test_corrected_or_incomplete_values_are_refused(change, message, bulk, reference):
    bad = with_values(bulk, change(bulk.X))
    for call in (ub.pp.read_bulk, ub.tl.tumeric, lambda data: ub.tl.prism(data, reference)):
        with pytest.raises(ValueError, match=message):
            call(bad)
    assert not bad.uns


@pytest.mark.parametrize("of_cells", [False, True])
def test_logged_values_name_the_layer_of_counts(of_cells, bulk, cells, reference):
    logged = (cells if of_cells else bulk).copy()
    logged.layers["umi"], logged.X = logged.X, np.log1p(logged.X)
    with pytest.raises(ValueError, match=r"log-transformed.*layer='umi'"):
        reference_of(logged) if of_cells else ub.tl.prism(logged, reference)


def backed(adata, tmp_path):
    adata.copy().write_h5ad(tmp_path / f"{adata.n_obs}.h5ad")
    return ad.read_h5ad(tmp_path / f"{adata.n_obs}.h5ad", backed="r"), {}


def in_raw(adata, _):
    logged = with_values(adata, np.log1p(adata.X))
    logged.raw = adata.copy()
    return logged, {"layer": "raw"}


def dense(adata):
    return adata.X.toarray() if sparse.issparse(adata.X) else adata.X


OBJECTS = {
    "view": lambda a, _: (ad.concat([a, a[:2]], index_unique=None)[: a.n_obs], {}),
    "backed": backed,
    "csc array": lambda a, _: (with_values(a, sparse.csc_array(a.X)), {}),
    "csr matrix of uint16": lambda a, _: (with_values(a, sparse.csr_matrix(a.X, dtype=np.uint16)), {}),
    "float32 by columns": lambda a, _: (with_values(a, np.asfortranarray(dense(a), np.float32)), {}),
    "layer without X": lambda a, _: (ad.AnnData(obs=a.obs, var=a.var, layers={"counts": a.X}), {"layer": "counts"}),
    "raw": in_raw,
    "MuData": lambda a, _: (md.MuData({"rna": a.copy(), "other": renamed(a[:, :2].copy(), "xy")}), {}),
}


@pytest.mark.filterwarnings("ignore:Observation names are not unique")
@pytest.mark.parametrize("kind", OBJECTS)
def test_every_kind_of_object_gives_the_same_results(kind, bulk, cells, expected, expected_profiles, tmp_path):
    data, options = OBJECTS[kind](bulk, tmp_path)
    pd.testing.assert_frame_equal(ub.pp.read_bulk(data, **options).to_df(), bulk.to_df(), check_dtype=False)
    reference = reference_of(OBJECTS[kind](cells, tmp_path)[0], **options)
    pd.testing.assert_frame_equal(fractions(data, reference, **options), expected, atol=1e-5)
    pd.testing.assert_frame_equal(profiles(data, **options), expected_profiles, rtol=1e-4, atol=1e-2)


def test_unused_categories_and_unlabelled_cells(bulk, cells, expected):
    stray = ad.concat([cells, cells[:30]], index_unique="-", keys=["a", "b"])
    stray.obs["type"] = pd.Categorical([*cells.obs["type"], *[None] * 30], categories=[*expected.columns, "unused"])
    pd.testing.assert_frame_equal(fractions(bulk, reference_of(stray)), expected, atol=1e-6)


def test_reading_an_object_leaves_it_unchanged(bulk):
    logged = with_values(bulk, np.log2(bulk.X + 1))
    np.testing.assert_array_equal(ub.pp.read_bulk(logged).X, bulk.X)
    np.testing.assert_array_equal(logged.X, np.log2(bulk.X + 1))
    assert not logged.uns


def test_versions_and_settings_are_stored(bulk, reference):
    stored = ub.tl.prism(bulk, reference, model="paper", copy=True).uns["prism"]
    assert (stored["unbulk_version"], stored["params"]["model"]) == (ub.__version__, "paper")


def test_counts_per_ten_thousand_give_the_profiles_of_counts(bulk, expected_profiles):
    logged = with_values(bulk, np.log1p(1e4 * bulk.X / bulk.X.sum(axis=1, keepdims=True)))
    pd.testing.assert_frame_equal(profiles(logged), expected_profiles, rtol=1e-4, atol=1e-2)
