"""False discoveries and power of `tl.differential`: `python benchmarks/differential.py [CASE ...]`.

A case is TISSUE,SAMPLES,FOLD,SEED, such as `breast,120,0,0`, which plants changes in six trials on those mixtures;
or `melanoma`, which splits real TCGA tumours into groups at random.
"""

import sys

import cases
import numpy as np
import pandas as pd
from accuracy import build_reference
from cases import Case, sequence

import unbulk as ub

PLANTED, FOLD, ALPHA = 300, 3.0, 0.05
# Each tissue's cells, the type whose share shifts, and a second type to change.
TISSUES = {
    "breast": (*cases.BREAST, "CAFs"),
    "lung": (*cases.LUNG, "Fibroblast"),
    "aml": (*cases.AML, "Erythroid"),
    "blood": (cases.BLOOD[0], "CD14+ Monocytes", "B"),
}
ALL_CASES = [*(f"{tissue},{n},1,3" for n in (120, 20) for tissue in TISSUES), "melanoma"]


def trial(case: Case, main: str, changed: str | None, *, purity_shift: bool, seed: int = 0) -> dict[str, float]:
    """Split the cohort in two, change some genes of one type in one group, and count the calls."""
    rng = np.random.default_rng(seed)
    expected, genes = case.expected.copy(), case.bulk.var_names
    purity = expected[:, case.types.index(main)].sum(axis=1) / expected.sum(axis=(1, 2))
    order = rng.normal(-purity if purity_shift else np.zeros_like(purity), 0.15)
    treated = order > np.median(order)
    planted = np.array([], int)
    if changed:
        index, mean = case.types.index(changed), expected.mean(axis=0)
        visible = (mean[index] > 0.3 * mean.sum(axis=0)) & (mean[index] > 100)
        planted = rng.permutation(np.flatnonzero(visible))[:PLANTED]
        expected[np.ix_(treated, [index], planted)] *= FOLD ** rng.choice([-1.0, 1.0], len(planted))
    bulk = sequence(expected, genes, rng)
    bulk.obs["group"] = pd.Categorical(np.where(treated, "treated", "control"))
    ub.tl.prism(bulk, build_reference(case))
    ub.tl.differential(bulk, "group", reference="control")
    calls = ub.get.differential(bulk).query("padj < @ALPHA")
    right = int(((calls["cell_type"] == changed) & calls["gene"].isin(genes[planted])).sum())
    return {"right": right, "wrong": len(calls) - right, "planted": len(planted)}


def trials(case: Case, main: str, normal_type: str, seed: int = 0) -> pd.DataFrame:
    """No change, a change in the main type, and one in another, each with and without a purity shift."""
    designs = [(changed, shift) for changed in (None, main, normal_type) for shift in (False, True)]
    return pd.DataFrame(
        {"changed": changed, "purity_shift": shift} | trial(case, main, changed, purity_shift=shift, seed=seed + i)
        for i, (changed, shift) in enumerate(designs)
    )


def rates(table: pd.DataFrame) -> dict[str, float]:
    """Pool the trials: the share of calls that are wrong, and of planted changes that are found."""
    right, wrong = table["right"].sum(), table["wrong"].sum()
    return {"false_discovery": wrong / max(right + wrong, 1), "power": right / table["planted"].sum()}


def mixtures(tissue: str, n_samples: int, fold: int, seed: int) -> str:
    """Plant changes in simulated mixtures of held-out real profiles."""
    source, main, second = TISSUES[tissue]
    case = cases.mixture(
        source, None if tissue == "blood" else main, fold=fold, platform=cases.platform_effect(), n=n_samples, seed=seed
    )
    table = trials(case, main, second, seed=10 * seed)
    pooled = rates(table)
    return (
        f"right {table['right'].tolist()}, wrong {table['wrong'].tolist()} of {table['planted'].sum()} planted: "
        f"false discoveries {pooled['false_discovery']:.1%}, power {pooled['power']:.1%}"
    )


def melanoma(n_splits: int = 5) -> str:
    """Count small p-values between random groups of real tumours, on every fourth gene."""
    case, rng, rows = cases.CASES["tcga_skcm"](), np.random.default_rng(0), []
    ub.tl.prism(case.bulk, build_reference(case), profiles=False)
    for sizes in ((10, 10), (8, 52), (60, 60)):
        for _ in range(n_splits):
            bulk = case.bulk[rng.permutation(case.bulk.n_obs)[: sum(sizes)], ::4].copy()
            bulk.obs["group"] = np.repeat(["a", "b"], sizes)
            ub.tl.differential(bulk, "group", reference="b")
            table = ub.get.differential(bulk).dropna()
            small = {f"{p} < {cut}": (table[p] < cut).mean() for p in ("pvalue", "pvalue_any") for cut in (0.05, 0.001)}
            rows.append({"groups": str(sizes), **small, "calls": (table["padj"] < 0.05).sum()})
    return "\n" + pd.DataFrame(rows).groupby("groups").mean().round(4).to_string()


if __name__ == "__main__":
    ub.settings.verbosity = "warning"
    for name in sys.argv[1:] or ALL_CASES:
        tissue, *numbers = name.split(",")
        print(f"{name}: {melanoma() if tissue == 'melanoma' else mixtures(tissue, *map(int, numbers))}", flush=True)
