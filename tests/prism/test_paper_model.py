import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import kl_div, softmax

import unbulk as ub
from unbulk._prism.adapter.reference import read_reference
from unbulk._prism.paper.dispersion import estimate_dispersion
from unbulk._prism.paper.likelihood import SampleSplitter, Types, fit_amounts
from unbulk._prism.paper.replicates import ReplicateSplitter


def direct_fit(types, counts):
    """Minimise the joint deviance over every amount, profile and split at once."""
    n_replicates, (n_types, n_genes) = len(counts), types.sums.shape
    precision, cuts = 1 / types.dispersion, np.cumsum([n_replicates * n_types, n_types * n_genes])

    def unpack(x):
        amounts, profiles, logits = np.split(x, cuts)
        shares = softmax(logits.reshape(n_replicates, n_types, n_genes), axis=1)
        return np.exp(amounts).reshape(n_replicates, n_types), np.exp(profiles).reshape(n_types, n_genes), shares

    def deviance(x):
        amounts, profiles, shares = unpack(x)
        parts, mean, cell_mean = (
            shares * counts[:, None],
            amounts[..., None] * profiles,
            types.scale[:, None] * profiles,
        )
        value = (precision * (kl_div(parts, mean).sum(axis=0) + kl_div(types.sums, cell_mean))).sum()
        residual, pull = precision * (mean - parts), precision * np.log(np.maximum(parts, 1e-300) / mean)
        by_profile = residual.sum(axis=0) + precision * (cell_mean - types.sums)
        by_logit = parts * (pull - (shares * pull).sum(axis=1, keepdims=True))
        return value, np.concatenate([residual.sum(axis=2), by_profile, by_logit], axis=None)

    first_amounts = np.log(np.repeat(counts.sum(axis=1) / n_types, n_types))
    start = np.concatenate(
        [first_amounts, np.log(types.sums / types.scale[:, None]), np.zeros(counts.size * n_types)], axis=None
    )
    options = {"maxiter": 20_000, "maxfun": 30_000, "ftol": 1e-15, "gtol": 1e-8}
    amounts, _, shares = unpack(minimize(deviance, start, jac=True, method="L-BFGS-B", options=options).x)
    return amounts, shares * counts[:, None]


@pytest.mark.parametrize(("n_replicates", "depth"), [(1, 300), (1, 10_000), (3, 3000)])
def test_agrees_with_a_direct_optimiser(n_replicates, depth):
    rng = np.random.default_rng(1)
    profiles = rng.dirichlet(np.full(20, 0.7), 3)
    scale = np.array([4000.0, 2000.0, 3000.0])
    types = Types.of(rng.poisson(scale[:, None] * profiles) + 0.1, scale, rng.uniform(0.5, 5, profiles.shape))
    counts = rng.poisson(depth * rng.dirichlet([5, 5, 5], n_replicates) @ profiles).astype(float)
    counts[0, np.argmin(counts[0])] = 0
    splitter = (SampleSplitter if n_replicates == 1 else ReplicateSplitter)(types, counts)
    amounts, converged = fit_amounts(splitter)
    expected_amounts, expected_parts = direct_fit(types, counts)
    assert converged
    np.testing.assert_allclose(amounts, expected_amounts, rtol=1e-3)
    np.testing.assert_allclose(types.sums * splitter.odds(types.theta(amounts)), expected_parts, rtol=5e-3, atol=0.05)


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


def test_replicates_share_profiles_but_not_composition(bulk, reference):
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
