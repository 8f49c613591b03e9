"""Take each cell type out of a reference in turn, and see whether the misfit, the genes and `unknown` show it.

python benchmarks/missing_type.py [case ...]
"""

import logging
import sys
import warnings
from collections.abc import Iterator

import anndata as ad
import cases
import numpy as np
import pandas as pd
from accuracy import build_reference

import unbulk as ub

TISSUES = {"breast": cases.BREAST, "lung": cases.LUNG, "aml": cases.AML, "blood": cases.BLOOD}
SEED, N_TOP, MARKER_FOLD = 11, 20, 3.0


def build(name: str) -> tuple[cases.Case, ad.AnnData]:
    """Return a case's mixtures and its complete reference; a name that ends in `_cross` has a platform effect."""
    tissue, _, cross = name.partition("_")
    platform = cases.platform_effect() if cross else None
    case = cases.mixture(*TISSUES[tissue], fold=0 if cross else 1, platform=platform, seed=SEED)
    return case, build_reference(case)


def measure(name: str) -> Iterator[dict]:
    """Yield a row for the complete reference, and one for each type left out."""
    case, reference = build(name)
    truth = pd.DataFrame(case.expected.sum(axis=2) / cases.DEPTH, case.bulk.obs_names, case.types)
    profiles = pd.DataFrame((case.expected.sum(axis=0).T / truth.sum().to_numpy()), case.bulk.var_names, case.types)
    for missing in [None, *case.types]:
        rest = reference[reference.obs["cell_type"] != missing]
        blind, aware = (ub.tl.prism(case.bulk, rest, profiles=False, unknown=on, copy=True) for on in (False, True))
        share, top = ub.get.fractions(aware)["unknown"], ub.get.unexplained_genes(blind, n_top=N_TOP)
        row = {"case": name, "missing": missing or "none", "misfit": blind.obs["prism_misfit"].mean()}
        if missing:
            levels = profiles.loc[top.index]
            row["markers"] = (levels.pop(missing) > MARKER_FOLD * levels.max(axis=1)).sum()
            row |= {"true": truth[missing].mean(), "r": share.corr(truth[missing]) if share.max() > 1e-6 else np.nan}
        for label, fit in (("error", blind), ("error with unknown", aware)):
            row[label] = np.sqrt(((ub.get.fractions(fit) - truth) ** 2).mean(axis=None))
        yield row | {"unknown": share.mean(), "top genes": " ".join(top["symbol"][:3])}


def main() -> None:
    """Print a table for each case."""
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    columns = [
        "case",
        "missing",
        "misfit",
        "markers",
        "true",
        "unknown",
        "r",
        "error",
        "error with unknown",
        "top genes",
    ]
    for name in sys.argv[1:] or [tissue + suffix for tissue in TISSUES for suffix in ("", "_cross")]:
        print(pd.DataFrame(measure(name), columns=columns).round(4).to_string(index=False), flush=True)


if __name__ == "__main__":
    main()
