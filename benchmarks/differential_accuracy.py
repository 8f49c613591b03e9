"""False discoveries and power of `tl.differential`: `python differential_accuracy.py [CASE ...]`.

A case is TISSUE,SAMPLES,FOLD,SEED, which runs the six trials of ../shared/bench/differential.py on those mixtures;
or `melanoma`, which splits real TCGA tumours into groups at random.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import unbulk as ub

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "shared" / "bench"))
import cases
from accuracy import build_reference
from differential import rates, trials

# Each tissue's cells, the type whose share shifts, and a second type to change.
TISSUES = {
    "breast": (*cases.BREAST, "CAFs"),
    "lung": (*cases.LUNG, "Fibroblast"),
    "aml": (*cases.AML, "Erythroid"),
    "blood": (cases.BLOOD[0], "CD14+ Monocytes", "B"),
}
ALL_CASES = [*(f"{tissue},{n},1,3" for n in (120, 20) for tissue in TISSUES), "melanoma"]


def mixtures(tissue: str, n_samples: int, fold: int, seed: int) -> str:
    """Plant changes in simulated mixtures of held-out real profiles."""
    source, main, second = TISSUES[tissue]
    case = cases.mixture(
        source, None if tissue == "blood" else main, fold=fold, platform=cases.platform_effect(), n=n_samples, seed=seed
    )
    case.malignant = main  # the trials need one, so in blood the reference takes monocytes for it
    table = trials(case, second, seed=10 * seed)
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
