import anndata as ad
import mudata
import numpy as np
import pandas as pd
import pytest

import unbulk as ub
from unbulk._io.purity import read_purity


def join(columns, **arguments):
    obs = pd.DataFrame(columns).rename(index=str)
    tumours = ad.AnnData(obs=obs)
    ub.tl.purity(tumours, estimates=[name for name in obs if name not in ("type", "truth")], **arguments)
    return tumours


@pytest.fixture
def callers():
    rng = np.random.default_rng(0)
    truth = rng.uniform(0.25, 0.85, 200)
    table = pd.DataFrame(
        {name: truth + rng.normal(0, sd, 200) for name, sd in {"a": 0.03, "b": 0.08, "c": 0.15}.items()}
    )
    table["ESTIMATE"] = 0.6 + 0.4 * truth + rng.normal(0, 0.04, 200)
    return table.clip(0, 1).mask(rng.random(table.shape) < 0.15).assign(truth=truth)


def test_the_papers_consensus_on_a_worked_example():
    table = {"a": [0.2, 0.5, 0.8], "b": [0.3, 0.7, 0.5], "c": [0.4, 0.4, 0.9], "purity_estimate": [0.7, 0.9, 0.8]}
    np.testing.assert_allclose(join(table, consensus="paper").obs["purity"], [0.3208, 0.6125, 0.6333], atol=1e-4)


def test_weighing_beats_the_papers_consensus_and_knows_its_error(callers):
    weighted, paper = join(callers).obs, join(callers, consensus="paper").obs
    errors = [obs["purity"] - obs["truth"] for obs in (weighted, paper)]
    assert errors[0].abs().mean() < 0.9 * errors[1].abs().mean()
    assert abs(errors[0].mean()) < 0.01
    assert 0.8 < (errors[0].abs() < 1.64 * read_purity(join(callers), "purity").sd).mean() < 0.99


def test_intervals_hold_absolutes_purity_though_callers_err_alike(shared_data):
    table = pd.read_csv(shared_data / "tables" / "purity_skandlab_consensus.tsv.gz", sep="\t")[::5]
    obs = join(table[["AbsCNseq", "ASCAT", "PurBayes", "ESTIMATE"]].assign(truth=table["ABSOLUTE"])).obs.dropna()
    assert 0.86 < ((obs["purity"] - obs["truth"]).abs() < 1.64 * obs["purity_sd"]).mean() < 0.95


@pytest.mark.filterwarnings("ignore:The consensus has nothing from")
@pytest.mark.parametrize("high", [0.6, 0.95, 1.0])
def test_one_caller_does_not_outvote_two_that_saw_no_tumour(high):
    assert join({"ascat": [high], "b": [0.04], "c": [0.02]}).obs["purity"].item() < 0.15
    assert join({"ascat": [0.03], "b": [0.6], "c": [0.6]}).obs["purity"].item() == pytest.approx(0.6)


@pytest.mark.parametrize("consensus", ["weighted", "paper"])
@pytest.mark.filterwarnings("ignore:.*no value given")
@pytest.mark.filterwarnings("ignore:.*every estimate is extreme")
def test_gaps_and_extremes_are_marked_and_groups_are_separate(callers, consensus):
    callers.iloc[:3, :4] = [[0.99, 0.5, 0.5, 0.8], [np.nan] * 4, [np.nan, 0.4, 0.4, 0.7]]
    callers["type"] = ["x", "y"] * 100
    tumours = join(callers, groupby="type", consensus=consensus)
    assert tumours.obsm["purity_imputed"][:3].sum(axis=1).tolist() == [1, 0, 1]
    assert tumours.obsm["purity_estimates"].iloc[0, 0] == 0.99
    assert np.isnan(tumours.obs["purity"].iloc[1])
    np.testing.assert_allclose(tumours.obs["purity"][::2], join(callers[::2], consensus=consensus).obs["purity"])


@pytest.mark.parametrize("consensus", ["weighted", "paper"])
@pytest.mark.parametrize("n_samples", [1, 2, 3, 30])
def test_one_method_comes_back_as_it_is(consensus, n_samples):
    values = np.linspace(0.3, 0.9, n_samples)
    np.testing.assert_allclose(join({"a": values}, consensus=consensus).obs["purity"], values)
    with pytest.warns(UserWarning, match="nothing from .b."):
        np.testing.assert_allclose(join({"a": values, "b": np.nan}, consensus=consensus).obs["purity"], values)


def test_disagreement_widens_the_error():
    sd = join({"a": [0.5, 0.2], "b": [0.5, 0.8]}).obs["purity_sd"]
    assert sd.iloc[1] > 1.5 * sd.iloc[0]


@pytest.mark.parametrize("column", [[45, 100, None], ["45%", "100 %", "n/a"], ["0,45", "1", ""], [0.45, 1.02, None]])
def test_percentages_and_text_are_read(column):
    with pytest.warns(UserWarning, match="1 of 3 samples: no value given"):
        np.testing.assert_allclose(join({"a": column}).obs["purity"], [0.45, 1, np.nan])


@pytest.mark.parametrize("column", [[0.5, 60], [-1, 0.5], [2.1, 3.4], ["high", "low"], [True, False]])
def test_what_is_no_purity_is_refused(column):
    with pytest.raises(ValueError, match=r"obs\['a'\]"):
        join({"a": column})


def test_a_users_column_is_never_overwritten(callers):
    with pytest.raises(ValueError, match="values of yours"):
        join({"purity": [0.5]})
    tumours = join(callers)
    with pytest.warns(UserWarning, match="no value given"):
        ub.tl.purity(tumours, estimates="a")
    assert list(tumours.obsm["purity_estimates"]) == ["a"]
    tumours.obs.loc["3", "purity"] = 0.123
    for edited in (tumours, ad.concat([tumours[:50], tumours[50:]])):
        with pytest.raises(ValueError, match="values of yours"):
            ub.tl.purity(edited, estimates="a")
        assert read_purity(edited, "purity").values[3] == 0.123


def test_prisms_malignant_share_is_an_estimate(decomposed):
    with pytest.warns(UserWarning, match="order more than their level"):
        bulk = ub.tl.purity(decomposed, estimates="prism", methods=[], copy=True)
    np.testing.assert_allclose(bulk.obs["purity"], ub.get.fractions(bulk)["Cancer"])
    assert read_purity(bulk, "purity").share == "rna"


def test_a_mudatas_columns_and_odd_names_work(tmp_path):
    data = mudata.MuData({"rna": ad.AnnData(np.ones((2, 1)), pd.DataFrame(index=["a", "b"]))})
    data.obs["WGS/$a$"] = [0.4, 0.6]
    ub.tl.purity(data, estimates="WGS/$a$")
    del data.obs["WGS/$a$"]
    data.write(tmp_path / "saved.h5mu")
    saved = mudata.read(tmp_path / "saved.h5mu")
    assert ub.get.purity(saved)[["method", "purity"]].to_numpy().tolist() == [["WGS/$a$", 0.4], ["WGS/$a$", 0.6]]


def test_cohort_plots_show_the_values(callers):
    tumours = join(callers.assign(type=["x", "_y"] * 100), groupby="type")
    drawn = ub.pl.purity(tumours).collections[0].get_offsets()[:, 1]
    np.testing.assert_allclose(drawn, np.sort(tumours.obs["purity"][1::2].dropna()))
    matrix = ub.pl.purity_agreement(tumours).images[0].get_array()
    np.testing.assert_allclose(matrix[:4, :4], callers.iloc[:, :4].corr())
    points = ub.pl.purity_agreement(tumours, ["a", "b"]).collections[0].get_offsets()
    np.testing.assert_allclose(np.sort(points, axis=0), np.sort(callers[["a", "b"]].dropna(), axis=0))


def test_the_agreement_plot_tells_a_shift_from_a_poor_correlation():
    first = np.array([0.3, 0.3, 0.5, 0.5])
    adata = ad.AnnData(obs=pd.DataFrame({"a": first, "b": first + 0.2}, index=list("wxyz")))
    ub.tl.purity(adata, estimates=["a", "b"])
    # Both variances are 0.01, so Lin's concordance is 0.02 / (0.02 + 0.04).
    assert ub.pl.purity_agreement(adata, ["a", "b"]).get_title() == "r = 1.00, 4 samples\nconcordance 0.33, bias +0.20"


def test_the_agreement_plot_leaves_out_normal_samples():
    obs = pd.DataFrame({"a": [0.3, 0.5, 0.7, 0.9], "b": [0.3, 0.5, 0.7, 0.1]}, index=list("wxyz"))
    adata = ub.tl.purity(ad.AnnData(obs=obs), estimates=["a", "b"], normal=obs.index == "z", copy=True)
    assert ub.pl.purity_agreement(adata, ["a", "b"]).get_title().startswith("r = 1.00, 3 samples")


def test_callers_that_differ_in_level_widen_the_error():
    rng = np.random.default_rng(0)
    agreeing = rng.uniform(0.3, 0.7, (40, 1)) + rng.normal(0, 0.02, (40, 3))
    errors = []
    for offsets in ([0, 0, 0], [-0.15, 0, 0.15]):
        table = pd.DataFrame(agreeing + offsets, columns=["AbsCNseq", "ASCAT", "PurBayes"]).rename(index=str)
        errors.append(ub.tl.purity(ad.AnnData(obs=table), estimates=list(table), copy=True).obs["purity_sd"].mean())
    assert errors[0] < 0.1 < 0.14 < errors[1]


@pytest.mark.parametrize(
    "labels", [{"sample_type": ["Solid Tissue Normal"] * 2 + ["Primary Tumor"] * 4}, {"normal": np.arange(6) < 2}]
)
def test_labelled_normals_get_no_purity(labels):
    given = [0.6, 0.7, 0.3, 0.5, 0.6, 0.8]
    data = ad.AnnData(obs=pd.DataFrame({"pathologist": given, **labels}, list("abcdef")))
    ub.tl.purity(data, estimates="pathologist")
    np.testing.assert_allclose(data.obs["purity"], [np.nan, np.nan, *given[2:]])
    assert data.obs["purity_status"].tolist() == ["a normal sample"] * 2 + ["converged"] * 4
    ub.tl.purity(data, estimates="pathologist", normal=np.zeros(6, bool))
    np.testing.assert_allclose(data.obs["purity"], given)
