"""`tl.from_fractions`: shares as users have them, the profiles against the truth, and every later tool."""

import warnings

import anndata as ad
import dask.array as da
import mudata as md
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse

import unbulk as ub
from unbulk._core.blocks import dense, is_lazy, is_sparse, take_rows
from unbulk._io.fractions import read_fractions

NAMES = pd.Index(["P-1", "P-2", "007", "NA"])
SHARES = pd.DataFrame(
    [[0.5, 0.25, 0.25], [0.125, 0.875, 0], [0.75, 0.125, 0.125], [0.2, 0.3, 0.5]], NAMES, ["Cancer", "T/NK (CD8+)", "B"]
)
STATISTICS = {"P-value": 9999, "Correlation": -0.2, "RMSE": 1.1, "Absolute score (sig.score)": 3.0}
FORMS = {
    "percent": 100 * SHARES,
    "percent as text": (100 * SHARES).map("{:g} %".format),
    "mixed rows": SHARES.mul([100, 1, 100, 100], axis=0),
    "turned": SHARES.T,
    "immunedeconv": SHARES.T.rename_axis("cell_type").reset_index(),
    "turned, names last": SHARES.T.assign(type=SHARES.columns, note="checked").reset_index(drop=True),
    "CIBERSORTx": SHARES.assign(**STATISTICS).rename_axis("Mixture").reset_index(),
    "CIBERSORTx, turned": SHARES.assign(**STATISTICS).T,
    "R's names, shuffled, with others": pd.concat([SHARES, SHARES[:1].set_axis(["x"])])
    .rename({"P-1": "P.1", "007": "X007"})
    .iloc[::-1],
    "notes and a total": SHARES.assign(note=["ok", "necrotic", None, "ok"], Total=1.0, empty=np.nan, passed=True),
    "long": SHARES.stack().rename_axis(["sample", "type"]).rename("share").reset_index().query("share > 0"),
    "stacked": SHARES.stack(),
    "with an age and a batch": (100 * SHARES).assign(age=[61, 45, 70, 58], batch=[1, 1, 2, 2]),
    "with a parent gate": SHARES.assign(lymphocytes=1 - SHARES["Cancer"]).iloc[:, [0, 3, 1, 2]],
    "one total": 0.8 * SHARES,
    "a solver's zero": SHARES.replace(0, -1e-12),
}


def parts(data):
    layers = [ub.get.profiles(data, part, normalize=False).X for part in ub.get.fractions(data)]
    return np.stack([dense(take_rows(layer, slice(None))) for layer in layers])


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_shares(form):
    pd.testing.assert_frame_equal(read_fractions(FORMS[form], NAMES, other=None), SHARES, check_names=False, atol=1e-9)


@pytest.mark.parametrize("form", ["percent as text", "turned", "CIBERSORTx", "immunedeconv", "long"])
@pytest.mark.parametrize("style", [{"sep": "\t"}, {"sep": ";", "decimal": ",", "encoding": "utf-8-sig"}])
def test_files_too(form, style, tmp_path):
    table = FORMS[form]
    table.to_csv(tmp_path / "shares.txt", index=table.index.dtype.kind != "i", **style)
    pd.testing.assert_frame_equal(read_fractions(tmp_path / "shares.txt", NAMES, other=None), SHARES, check_names=False)


def test_rows_that_do_not_sum_to_one():
    gated = read_fractions(100 * SHARES.iloc[:, :2], NAMES, other=None)
    np.testing.assert_allclose(gated, SHARES)
    assert gated.columns[-1] == "other"
    assert read_fractions(SHARES.iloc[:, :2], NAMES, other=False).iloc[0].tolist() == pytest.approx([2 / 3, 1 / 3])
    purity = read_fractions(pd.Series([80, 0, 35, None], NAMES, name="Tumour"), NAMES, other=None)
    np.testing.assert_allclose(purity, [[0.8, 0.2], [0, 1], [0.35, 0.65], [np.nan] * 2])
    with pytest.warns(UserWarning, match="includes another"):
        np.testing.assert_allclose(read_fractions(SHARES.mul([900, 4e3, 50, 1e4], axis=0), NAMES, other=None), SHARES)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (SHARES.to_numpy(), {}, "DataFrame with sample names"),
        (SHARES.set_axis(list("abcd")), {}, "None of the samples"),
        (SHARES.reset_index(drop=True), {}, "None of the samples"),
        (SHARES - 0.3, {}, "scores and not shares"),
        (SHARES.assign(B=["<5", "10", "20", "5"]), {}, "'B' must be numbers.*'<5'"),
        (SHARES.assign(B=["few", "some", "20", "5"]), {}, "'B' must be numbers.*'few'"),
        (SHARES.set_axis(["A", "B", "B "], axis=1), {}, "'B' twice"),
        (pd.concat([SHARES, SHARES[:1]]), {}, "ambiguous"),
        (0 * SHARES, {}, "All the shares are 0"),
        (SHARES[:0], {}, "empty"),
        (1.2 * SHARES, {"other": True}, "no rest"),
        (SHARES, {"malignant": "cancer"}, "Unknown `malignant` part"),
        (SHARES, {"rna_per_cell": {"Cancer": 2}}, "every part"),
    ],
)
def test_bad_shares_are_refused_and_change_nothing(table, options, message):
    bulk = ad.AnnData(np.arange(100, 140).reshape(4, 10), pd.DataFrame(index=NAMES))
    with pytest.raises((ValueError, TypeError, KeyError), match=message):
        ub.tl.from_fractions(bulk, table, **options)
    assert not bulk.uns
    assert not bulk.obsm


@pytest.fixture(scope="module")
def given(simulated):
    bulk = simulated[0]
    return ub.tl.from_fractions(bulk, bulk.obsm["true_fractions"], malignant="Cancer", groupby="phase", copy=True)


def test_parts_sum_to_the_input_and_have_the_shares(given):
    np.testing.assert_allclose(parts(given).sum(axis=0), given.X, rtol=1e-5)
    np.testing.assert_allclose(ub.get.fractions(given), given.obsm["true_fractions"], rtol=1e-6)
    np.testing.assert_allclose((parts(given).sum(axis=2) / given.X.sum(axis=1)).T, ub.get.fractions(given), atol=1e-3)
    np.testing.assert_allclose(ub.get.mean_profiles(given).sum(), 1e6, rtol=1e-5)


def test_mean_profiles_beat_least_squares_and_their_errors_hold(given):
    shares, truth = ub.get.fractions(given), np.asarray(given.varm["true_profiles"])
    cpm = 1e6 * given.X / given.X.sum(axis=1, keepdims=True)
    ours, theirs = ub.get.mean_profiles(given).to_numpy(), np.array([optimize.nnls(shares, y)[0] for y in cpm.T])
    errors = [(np.abs(means - truth) @ shares.mean() / (truth @ shares.mean())).mean() for means in (ours, theirs)]
    assert errors[0] < 0.85 * errors[1]
    assert (np.abs(ours - truth) < 2 * given.varm["given_sd"].to_numpy()[:, :6]).mean() > 0.85


def test_shares_of_other_samples_tell_nothing(given):
    shuffled = given.obsm["true_fractions"].sample(frac=1, random_state=0).set_axis(given.obs_names)
    control = ub.tl.from_fractions(given, shuffled, copy=True)
    spread = [
        np.log(ub.get.mean_profiles(data).iloc[:, :2] + 1).diff(axis=1).iloc[:, 1].std() for data in (control, given)
    ]
    assert spread[0] < 0.5 * spread[1]


@pytest.mark.parametrize("wrap", [sparse.csr_matrix, lambda x: da.from_array(x, (7, -1))])
def test_storage_order_and_threads_change_nothing(simulated, wrap):
    bulk = simulated[0][:30, :300].copy()
    shares = bulk.obsm["true_fractions"]
    expected = ub.tl.from_fractions(bulk, shares, n_jobs=1, copy=True)
    other = bulk[::-1].copy()
    other.X = wrap(other.X)
    ub.tl.from_fractions(other, shares.iloc[:, ::-1], n_jobs=2)
    assert (is_lazy(other.layers["given_Cancer"]), is_sparse(other.layers["given_Cancer"])) == (
        is_lazy(other.X),
        is_sparse(other.X),
    )
    np.testing.assert_allclose(parts(other)[::-1, ::-1], parts(expected), rtol=1e-2, atol=1e-2)


def test_missing_samples_absent_parts_and_cell_sizes(simulated, round_trip):
    bulk = simulated[0][:40].copy()
    bulk.X[2] = 0
    cells = bulk.obsm["true_cell_fractions"].assign(**{"T/NK (γδ)": 0.0}).iloc[1:]
    cells.iloc[0, 1] = np.nan
    sizes = (bulk.obsm["true_fractions"] / bulk.obsm["true_cell_fractions"]).iloc[5].to_dict() | {"T/NK (γδ)": 1}
    data = md.MuData({"rna": bulk})
    with pytest.warns(UserWarning, match="2 no shares, 1 no counts"):
        ub.tl.from_fractions(data, cells, rna_per_cell=sizes)
    bulk = round_trip(data["rna"])
    assert ub.get.fractions(bulk)[:3].isna().all(axis=None)
    np.testing.assert_allclose(ub.get.fractions(bulk, of="cells")[3:], cells[2:], atol=1e-6)
    np.testing.assert_allclose(ub.get.fractions(bulk).iloc[3:, :-1], bulk.obsm["true_fractions"][3:], atol=1e-5)
    assert np.isnan(parts(bulk)[:-1, :3]).all()
    assert bulk.layers["given_T_NK (γδ)"].nnz == 0
    assert (ub.get.mean_profiles(bulk)["T/NK (γδ)"] == 0).all()


def test_too_few_samples_are_warned_of(simulated):
    bulk = simulated[0][:1].copy()
    with pytest.warns(UserWarning, match="cannot tell 6 parts apart"):
        ub.tl.from_fractions(bulk, bulk.obsm["true_fractions"])
    assert (ub.get.reliability(bulk) < 0.01).all(axis=None)
    np.testing.assert_allclose(parts(bulk).sum(axis=0), bulk.X, rtol=1e-5)


def test_shallow_spots_are_learned_from_in_pools():
    spots = ub.datasets.simulated_sections(n_sections=2, side=20, n_genes=600, n_cells=20)[0]
    ub.tl.from_fractions(spots, spots.obsm["true_fractions"], malignant="Cancer")
    homes = ub.datasets.simulated_tumours(n_samples=4, n_genes=600, n_cells=20)[0].var["marker_of"].astype(str)
    homes = homes[homes.isin(["Cancer", "Fibroblast"])]
    assert (ub.get.mean_profiles(spots).idxmax(axis=1)[homes.index] == homes).mean() > 0.85


def test_later_tools_find_what_was_planted(given):
    bulk = given.copy()
    by_phase = {"reference": "before", "patient_key": "patient"}
    ub.tl.differential(bulk, "phase", **by_phase)
    calls = ub.get.differential(bulk).query("padj < 0.05").drop_duplicates("gene")
    assert len(calls) > 10
    assert (bulk.var.loc[calls["gene"], "true_log2fc_phase"] != 0).mean() > 0.8
    ub.tl.crosstalk(bulk, n_bootstraps=20)
    best = ub.get.crosstalk(bulk).query("ligand == 'HGF' and receptor == 'MET'").nlargest(1, "rc").iloc[0]
    assert (best["source"], best["target"]) == ("Fibroblast", "Cancer")
    ub.tl.signatures(bulk, bulk.uns["gene_sets"], parts="Cancer")
    assert bulk.obsm["signatures_Cancer_scores"]["hypoxia"].corr(bulk.obs["true_hypoxia"]) > 0.7


@pytest.mark.parametrize("seed", range(12))
def test_parts_sum_to_the_input_whatever_the_shares(seed):
    rng = np.random.default_rng(seed)
    n_samples, n_parts, n_genes = rng.choice([3, 70]), rng.choice([2, 22]), rng.choice([2, 30])
    shares = rng.dirichlet(np.full(n_parts, 0.02), n_samples)
    profiles = rng.lognormal(0, 3, (n_parts, n_genes)) * (rng.random((n_parts, n_genes)) < 0.4)
    counts = rng.poisson(1e7 * shares @ profiles)
    counts[:, 0] += 100
    bulk = ad.AnnData(counts)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of too few samples
        ub.tl.from_fractions(bulk, pd.DataFrame(shares, bulk.obs_names).add_prefix("type "), unit="counts")
    np.testing.assert_allclose(parts(bulk).sum(axis=0), counts, rtol=1e-5)
    assert np.isfinite(ub.get.mean_profiles(bulk)).all(axis=None)
