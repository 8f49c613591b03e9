"""Shares of cell states in simulated mixtures, beside InstaPrism's model as our own EM: `python benchmarks/states.py`.

Each normal state's counts are split between the reference and the mixtures, and half of the cancers are held out.
"""

import cases
import numpy as np
import pandas as pd
from _data import read, reference_of

import unbulk as ub

N_SAMPLES, EM_STEPS = 40, 120


def mix(source: str, malignant: str, *, has_platform: bool, seed: int) -> tuple[cases.Case, pd.DataFrame]:
    """Return mixtures, and each normal state's true share of their reads."""
    rng, data = np.random.default_rng(seed), read(source)
    data = data[:, np.asarray(data.X.sum(axis=0)).ravel() >= 20].copy()
    reference = cases.hold_out_states(data, malignant, 0, rng)[0]
    unseen = data.to_df().sub(reference.to_df(), fill_value=0).loc[data.obs_names]
    unseen = unseen[unseen.sum(axis=1) > 0]
    types, depth = data.obs.loc[unseen.index, "cell_type"], unseen.sum(axis=1)
    is_cancer, root = (types == malignant).to_numpy(), np.sqrt(depth)
    shares = pd.DataFrame(
        rng.gamma(root / root.groupby(types).transform("mean"), size=(N_SAMPLES, len(root))), columns=root.index
    )
    shares.loc[:, is_cancer] = np.resize(np.eye(is_cancer.sum()), (N_SAMPLES, is_cancer.sum()))
    totals = pd.DataFrame(rng.dirichlet(np.ones(types.nunique()), N_SAMPLES), columns=types.unique())
    totals[malignant] = totals.drop(columns=malignant).sum(axis=1) * (1 / rng.uniform(0.15, 0.85, N_SAMPLES) - 1)
    shares *= (totals / shares.T.groupby(types).sum().T)[types].to_numpy()
    effect = cases.platform_effect().reindex(data.var_names, fill_value=0).to_numpy() * has_platform
    profiles = unseen.div(depth, axis=0).to_numpy() * np.exp(effect)
    expected = shares.to_numpy() @ profiles * rng.lognormal(0, 0.15 * has_platform, (N_SAMPLES, data.n_vars))
    bulk = cases.sequence((cases.DEPTH * expected / expected.sum(axis=1, keepdims=True))[:, None], data.var_names, rng)
    truth = (shares * profiles.sum(axis=1)).set_axis(bulk.obs_names).rename(columns=data.obs["state"])
    return cases.Case(reference, bulk, malignant), truth.div(truth.sum(axis=1), axis=0).loc[:, ~is_cancer]


def fixed_point(case: cases.Case) -> pd.DataFrame:
    """Run a multinomial EM over all states."""
    profiles, kept = case.cells.X.toarray().astype(np.float32) + 1e-3, case.bulk.var_names.isin(cases.scored_genes())
    fitted, counts = (
        profiles[:, kept] / profiles[:, kept].sum(axis=1, keepdims=True),
        case.bulk.X[:, kept].astype(np.float32),
    )
    shares = np.ones((len(counts), len(profiles)), np.float32)
    for _ in range(EM_STEPS):
        shares *= (counts / (shares @ fitted)) @ fitted.T
    shares *= profiles.sum(axis=1) / profiles[:, kept].sum(axis=1)
    return pd.DataFrame(
        shares / shares.sum(axis=1, keepdims=True), case.bulk.obs_names, case.cells.obs["state"].astype(str)
    )


def score(case: cases.Case, truth: pd.DataFrame) -> dict[str, float]:
    """Return both errors and mean correlations, and our intervals' coverage."""
    ub.tl.prism(case.bulk, reference_of(case.cells, case.malignant), profiles=False)
    ours, theirs = ub.get.fractions(case.bulk, level="state")[truth.columns], fixed_point(case)[truth.columns]
    lower, upper = (bound[truth.columns] for bound in ub.get.fraction_intervals(case.bulk, level="state"))
    figures = {}
    for name, shares in {"ours": ours, "EM": theirs}.items():
        figures |= {
            f"RMSE, {name}": np.sqrt(((shares - truth) ** 2).mean(axis=None)),
            f"r, {name}": shares.corrwith(truth).mean(),
        }
    return figures | {"90% intervals hold": ((lower <= truth) & (truth <= upper)).mean(axis=None)}


if __name__ == "__main__":
    ub.settings.verbosity = "warning"
    rows = {
        (tissue, "platform" * has_platform): score(*mix(*source, has_platform=has_platform, seed=3))
        for tissue, source in {"breast": cases.BREAST, "lung": cases.LUNG}.items()
        for has_platform in (False, True)
    }
    print(pd.DataFrame(rows).T.round(4).to_string())
