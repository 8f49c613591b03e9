import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import kl_div, softmax

import unbulk as ub
from unbulk._prism.adapter.reference import read_reference
from unbulk._prism.paper.dispersion import estimate_dispersion
from unbulk._prism.paper.likelihood import States, expected_parts, fit_amounts


def direct_fit(sums, scale, dispersion, counts):
    """Minimise the paper's joint deviance over every amount, profile and split at once."""
    n_replicates, (n_types, n_genes) = len(counts), sums.shape
    precision, cuts = 1 / dispersion, np.cumsum([n_replicates * n_types, n_types * n_genes])

    def unpack(x):
        amounts, profiles, logits = np.split(x, cuts)
        shares = softmax(logits.reshape(n_replicates, n_types, n_genes), axis=1)
        return np.exp(amounts).reshape(n_replicates, n_types), np.exp(profiles).reshape(n_types, n_genes), shares

    def deviance(x):
        amounts, profiles, shares = unpack(x)
        parts, mean, cell_mean = (
            shares * counts[:, None],
            amounts[..., None] * profiles,
            scale[:, None] * profiles,
        )
        value = (precision * (kl_div(parts, mean).sum(axis=0) + kl_div(sums, cell_mean))).sum()
        residual, pull = precision * (mean - parts), precision * np.log(np.maximum(parts, 1e-300) / mean)
        by_profile = residual.sum(axis=0) + precision * (cell_mean - sums)
        by_logit = parts * (pull - (shares * pull).sum(axis=1, keepdims=True))
        return value, np.concatenate([residual.sum(axis=2), by_profile, by_logit], axis=None)

    first_amounts = np.log(np.repeat(counts.sum(axis=1) / n_types, n_types))
    start = np.concatenate([first_amounts, np.log(sums / scale[:, None]), np.zeros(counts.size * n_types)], axis=None)
    options = {"maxiter": 20_000, "maxfun": 30_000, "ftol": 1e-15, "gtol": 1e-8}
    amounts, profiles, _ = unpack(minimize(deviance, start, jac=True, method="L-BFGS-B", options=options).x)
    return amounts, profiles


@pytest.mark.parametrize("n_replicates", [1, 3])
def test_agrees_with_a_direct_optimiser_where_the_model_holds(n_replicates, monkeypatch):
    monkeypatch.setattr("unbulk._prism.paper.likelihood._FREEDOM", 1e6)  # T is given
    rng = np.random.default_rng(1)
    profiles, dispersion = rng.dirichlet(np.full(40, 2.0), 3), rng.uniform(5, 40, (3, 40))
    scale, truth = np.array([4e5, 2e5, 3e5]), 1.5e5 / n_replicates * rng.dirichlet([5, 5, 5], n_replicates)
    sums = dispersion * rng.poisson(scale[:, None] * profiles / dispersion)
    counts = (dispersion * rng.poisson(truth[..., None] * profiles / dispersion)).sum(axis=1)
    given = sums / scale[:, None]
    states = States(*(np.float32(values) for values in (given, given * dispersion, scale, np.eye(3))))
    amounts, _, converged = fit_amounts(states, counts)
    their_amounts, their_profiles = direct_fit(sums, scale, dispersion, counts)
    assert converged
    assert np.abs(amounts - their_amounts).max() < 0.25 * np.abs(their_amounts - truth).max()
    moved = expected_parts(states, counts, their_amounts, 1.0) / their_amounts[..., None] - given
    assert np.abs(moved - (their_profiles - given)).sum() < 0.05 * np.abs(moved).sum()


def test_a_types_states_are_fitted_apart_and_a_varied_type_takes_no_more_than_its_share():
    rng = np.random.default_rng(0)
    types = np.repeat(["Cancer", "B", "T"], 3)
    profiles = np.repeat(rng.lognormal(0, 1, (3, 500)), 3, axis=0)
    profiles *= rng.lognormal(0, np.repeat([0.8, 1.5, 0.1], 3)[:, None], (9, 500))
    profiles /= profiles.sum(axis=1, keepdims=True)
    obs = pd.DataFrame({"type": types, "state": list("abcdefghi")}, index=list("abcdefghi"))
    states = ad.AnnData(rng.poisson(3e6 * profiles), obs=obs)
    reference = ub.pp.reference_from_profiles(states, "type", state_key="state", malignant="Cancer")
    shares = np.array(
        [[1, 0, 0, 0, 0, 0, 0, 0, 0], [0, 0.7, 0, 0.05, 0, 0, 0.25, 0, 0], [0, 0, 0, 0, 0, 0.5, 0, 0.5, 0]]
    )
    bulk = ad.AnnData(rng.poisson(2e7 * shares @ profiles * rng.lognormal(0, 0.3, 500)))
    ub.tl.prism(bulk, reference, model="paper")
    expected = shares.reshape(3, 3, 3).sum(axis=2)
    np.testing.assert_allclose(ub.get.fractions(bulk)[["Cancer", "B", "T"]], expected, atol=0.04)


def test_a_few_wild_genes_do_not_move_the_composition(bulk, reference):
    bulk.X[:, 5:15] *= 30
    ub.tl.prism(bulk, reference, model="paper")
    np.testing.assert_allclose(bulk.obsm["prism_composition"], bulk.obsm["composition"], atol=0.025)


def test_recovers_composition_and_scale(fitted):
    assert (fitted.obs["prism_status"] == "converged").all()
    np.testing.assert_allclose(fitted.obsm["prism_composition"], fitted.obsm["composition"], atol=0.015)
    np.testing.assert_allclose(ub.get.fractions(fitted), fitted.obsm["composition"], atol=0.015)
    np.testing.assert_allclose(fitted.obs["prism_scale"], fitted.obs["scale"], rtol=0.03)


def test_recovers_the_dispersion(drawn, reference):
    estimate = estimate_dispersion(read_reference(reference))
    assert np.nanmedian(np.abs(np.log(estimate / drawn[2]))) < 0.1


def test_profiles_adapt_to_the_sample(bulk, reference):
    gene = np.argmax(bulk.X[:, 5:].min(axis=0)) + 5
    changed = bulk.copy()
    changed.X[:, gene] *= 3
    ratios = []
    for data in (bulk, changed):
        ub.tl.prism(data, reference, model="paper")
        composition = data.obsm["prism_composition"]
        ratio = data.layers["prism_Cancer"][:, gene] / data.layers["prism_Fibroblast"][:, gene]
        ratios.append(ratio * composition["Fibroblast"] / composition["Cancer"])
    # A fixed reference would give one ratio of profiles, in every sample and before and after.
    assert np.abs(np.log(ratios[1] / ratios[0])).max() > 0.01


def test_a_deep_distorted_sample_does_not_go_to_the_rarest_type(bulk, cells):
    few = cells[(cells.obs["cell_type"] != "Fibroblast") | (np.arange(cells.n_obs) < 45)]
    bulk.X = np.round(100 * bulk.X * np.exp(np.random.default_rng(0).normal(0, 0.3, bulk.n_vars)))
    ub.tl.prism(bulk, ub.pp.reference(few, "cell_type", patient_key="patient"), model="paper")
    assert np.abs(ub.get.fractions(bulk).to_numpy() - bulk.obsm["composition"]).max() < 0.12


def test_replicates_share_profiles_but_not_composition(bulk, cells):
    reference = ub.pp.reference(cells, "cell_type", patient_key="patient")  # with one state a type
    bulk.obs["specimen"] = ["x", "y", None, "z", "y", None, "w", "w", "v", "u", "t", "x"]
    bulk.X[7] = 0
    with pytest.warns(UserWarning, match="1 no counts"):
        ub.tl.prism(bulk, reference, model="paper", replicate_key="specimen")
    composition = bulk.obsm["prism_composition"]
    np.testing.assert_allclose(composition.drop("s7"), np.delete(bulk.obsm["composition"], 7, axis=0), atol=0.015)
    with np.errstate(invalid="ignore"):
        ratio = bulk.layers["prism_Cancer"] / bulk.layers["prism_Fibroblast"]
    ratio = (ratio * (composition["Fibroblast"] / composition["Cancer"]).to_numpy()[:, None])[
        :, bulk.X[[0, 1, 11]].all(0)
    ]
    np.testing.assert_allclose(ratio[0], ratio[11], rtol=1e-5)
    assert not np.allclose(ratio[0], ratio[1], rtol=1e-4)


def test_too_many_replicates_are_refused(bulk, reference):
    bulk.obs["specimen"] = "same"
    with pytest.raises(ValueError, match="at most 8"):
        ub.tl.prism(bulk, reference, model="paper", replicate_key="specimen")


def test_a_pure_sample_converges_on_the_boundary(bulk, reference):
    sums = read_reference(reference)
    bulk.X[:3] = sums.by_type(sums.counts)
    ub.tl.prism(bulk, reference, model="paper")
    assert (bulk.obs["prism_status"] == "converged").all()
    np.testing.assert_allclose(ub.get.fractions(bulk)[:3], np.eye(3), atol=1e-3)
