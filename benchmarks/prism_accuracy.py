"""The default `tl.prism` on mixtures that played no part in choosing its constants, and its intervals' coverage.

`python benchmarks/prism_accuracy.py [fresh] [intervals]`

fresh: other patients and states held out, another tissue, small cohorts and uneven shares. No peer's figures exist for
    these, so the yardstick is BayesPrism's model without its update, as a fixed-point EM over all states.
intervals: 90% intervals on the mixture cases of accuracy.py, and on the uneven ones of tissue.py.
"""

import sys
import warnings
from collections.abc import Iterator
from tempfile import TemporaryDirectory

import accuracy
import cases
import numpy as np
import pandas as pd
import tissue

import unbulk as ub
from unbulk._core.blocks import dense

TISSUES = {
    "breast": cases.BREAST,
    "lung": cases.LUNG,
    "melanoma": cases.MELANOMA,
    "aml": cases.AML,
    "blood": cases.BLOOD,
}


def fresh_cases(seed: int = 11) -> Iterator[tuple[str, cases.Case]]:
    """Shuffle each tissue's states, or leave out a patient, so that other ones are held out."""
    rng = np.random.default_rng(seed)
    for organ, (source, malignant) in TISSUES.items():
        data = cases.read(source)
        if "state" in data.obs:
            data = data[rng.permutation(data.n_obs)]
        else:
            data = data[data.obs["patient"] != data.obs["patient"].value_counts().index[2]]
        with TemporaryDirectory() as folder:
            data.copy().write_h5ad(f"{folder}/data.h5ad")
            designs = {
                "": (0, None, 40),
                ", platform": (1, cases.platform_effect(), 40),
                ", platform, uneven": (0, cases.platform_effect(), 40),
                ", 7 samples": (1, None, 7),
            }
            for name, (fold, platform, n) in designs.items():
                case = cases.mixture(f"{folder}/data", malignant, fold=fold, platform=platform, n=n, seed=seed)
                yield organ + name, make_uneven(case, rng) if "uneven" in name else case


def make_uneven(case: cases.Case, rng: np.random.Generator) -> cases.Case:
    """Make some normal types rare throughout the cohort, and others absent from single samples."""
    factors = rng.lognormal(0, 1.5, len(case.types)) * (rng.random(case.expected.shape[:2]) > 0.2) + 1e-6
    factors[:, [name == case.malignant for name in case.types]] = 1
    case.expected *= factors[..., None].astype(np.float32)
    case.expected *= cases.DEPTH / case.expected.sum(axis=(1, 2), keepdims=True)
    case.bulk = cases.sequence(case.expected, case.bulk.var_names, rng)
    return case


def fixed_point_errors(case: cases.Case) -> dict[str, float]:
    """Score a multinomial EM over the reference's states, or its types and malignant patients."""
    reference = accuracy.build_reference(case)
    obs = reference.obs.astype(str)
    states = obs["state"].where(obs["cell_type"] != case.malignant, obs["state"] + obs["patient"])
    table = reference.to_df().groupby([obs["cell_type"], states]).sum()
    profiles, types = table.to_numpy(np.float32) + 1e-3, table.index.get_level_values(0)
    profiles /= profiles.sum(axis=1, keepdims=True)
    counts, kept = dense(case.bulk.X, np.float32), case.bulk.var_names.isin(cases.scored_genes())
    fitted = profiles[:, kept] / profiles[:, kept].sum(axis=1, keepdims=True)
    shares = np.ones((len(counts), len(profiles)), np.float32)
    for _ in range(120):
        shares *= (counts[:, kept] / (shares @ fitted)) @ fitted.T
    shares /= profiles[:, kept].sum(axis=1)
    parts = {
        name: shares[:, types == name] @ profiles[types == name] * counts / (shares @ profiles) for name in case.types
    }
    fractions = pd.DataFrame({name: part.sum(axis=1) / counts.sum(axis=1) for name, part in parts.items()})
    tables = {name: pd.DataFrame(part, columns=case.bulk.var_names) for name, part in parts.items()}
    return {"fractions": accuracy.fraction_error(case, fractions)} | accuracy.profile_errors(case, tables)


def interval_figures(case: cases.Case) -> dict[str, float]:
    """Return the coverage of a fitted case's 90% intervals, and their mean width over its RMSE."""
    truth = case.expected.sum(axis=2) / case.expected.sum(axis=(1, 2))[:, None]
    lower, upper = (bound[case.types].to_numpy() for bound in ub.get.fraction_intervals(case.bulk))
    error = np.sqrt(np.mean((ub.get.fractions(case.bulk)[case.types].to_numpy() - truth) ** 2))
    return {
        "rmse": error,
        "coverage": np.mean((lower <= truth) & (truth <= upper)),
        "width": np.mean(upper - lower) / error,
    }


def fresh() -> None:
    """Print our errors over the EM's."""
    rows = {}
    for name, case in fresh_cases():
        ours, theirs = accuracy.run(case), fixed_point_errors(case)
        rows[name] = {metric: ours[metric] / theirs[metric] for metric in ours} | interval_figures(case)
    table = pd.DataFrame(rows).T
    table.loc["geometric mean"] = np.exp(np.log(table).mean())
    print(table.round(3).to_string())


def intervals() -> None:
    """Print the intervals' figures."""
    rows = {}
    for name in (organ + kind for organ in ("breast", "lung", "aml", "blood") for kind in ("", "_cross")):
        case = cases.CASES[name]()
        ub.tl.prism(case.bulk, accuracy.build_reference(case), profiles=False)
        rows[name] = interval_figures(case)
    for name in ("breast_uneven", "lung_uneven"):
        mixtures = tissue.CASES[name]()
        ub.tl.prism(mixtures.bulk, tissue.reference(mixtures), profiles=False)
        expected = mixtures.truth.to_numpy()[..., None]
        rows[name] = interval_figures(cases.Case(None, mixtures.bulk, None, list(mixtures.truth), expected))
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    ub.settings.verbosity = "warning"
    warnings.filterwarnings("ignore", "The reference has one donor")
    for part in sys.argv[1:] or ("fresh", "intervals"):
        {"fresh": fresh, "intervals": intervals}[part]()
