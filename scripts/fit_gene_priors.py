"""Fit TUMERIC's prior for each gene's ratio of cancer to stroma, on the single-cell atlases of four cancers.

python scripts/fit_gene_priors.py
"""

from pathlib import Path

import numpy as np
import pandas as pd
from _rna_purity_data import ATLASES, CONNECTIVE, NORMAL_EPITHELIUM, atlas_levels

TARGET = Path(__file__).resolve().parents[1] / "src" / "unbulk" / "_data" / "gene_priors.npz"
# Shares of the stroma's RNA. Dissociation loses most connective cells, so the atlases' own counts are no guide.
SHARES = pd.Series({"immune": 0.55, "connective": 0.4, "epithelium": 0.05})
HALF_TRUSTED = 10  # CPM
# Four atlases can agree by chance, so their spread is joined with this much, and this part of the log2 ratio.
BASE_SD, RELATIVE_SD = 0.6, 0.3
INFLATION = 1.3  # of the variance, so that left-out atlases lie as far from the centre as the prior expects
PLATFORM_FOLD = 4  # by which a gene's level in bulk may exceed that in cells, for technical reasons


def _sides(organ: str) -> tuple[pd.Series, pd.Series]:
    """Return the CPM + 1 of an atlas's cancer cells and of its stroma."""
    cancer, types = atlas_levels(organ)
    kinds = np.select(
        [types.index.isin(NORMAL_EPITHELIUM), types.index.str.contains(CONNECTIVE)],
        ["epithelium", "connective"],
        "immune",
    )
    means = types.groupby(kinds).mean()
    return cancer, SHARES[means.index] @ means / SHARES[means.index].sum()


def fit_priors(left_out: str = "") -> pd.DataFrame:
    """Return the table of `unbulk._tumeric.prior.atlas_table`, without one organ's atlas."""
    sides = {}
    for organ in (organ for organ in ATLASES if organ != left_out):
        sides["cancer", organ], sides["stroma", organ] = _sides(organ)
    levels = pd.concat(sides, axis=1)
    ratios, totals = np.log2(levels["cancer"] / levels["stroma"]), levels["cancer"] + levels["stroma"] - 2
    # A cancer that hardly expresses a gene says little of where it lies in one that does.
    weights = totals / (totals + HALF_TRUSTED) * np.sqrt(totals.div(totals.max(axis=1), axis=0))
    centre = (weights * ratios).sum(axis=1) / (weights.sum(axis=1) + 0.1)
    squares = (weights * ratios.sub(centre, axis=0) ** 2).sum(axis=1) + BASE_SD**2 + (RELATIVE_SD * centre) ** 2
    table = {
        "centre": centre,
        "scale": np.sqrt(INFLATION * squares / (weights.sum(axis=1) + 0.3)),
        "ceiling": PLATFORM_FOLD * levels["stroma"].mean(axis=1) * np.exp2(centre.clip(lower=0)),
        "level": levels.mean(axis=1),
    }
    return pd.DataFrame(table)[totals.max(axis=1) > 1]


if __name__ == "__main__":
    print("Median and 90th percentile of a left-out atlas's distance, in scales; the prior expects 0.74 and 2.13:")
    for name in ATLASES:
        (own, stroma), priors = _sides(name), fit_priors(name)
        distances = (np.log2(own / stroma) - priors["centre"]).abs() / priors["scale"]
        print(
            name,
            distances[own[own + stroma > 20].index.intersection(priors.index)].quantile([0.5, 0.9]).round(2).tolist(),
        )
    priors = fit_priors()
    table = priors.clip(upper=np.finfo(np.float16).max).to_numpy(np.float16)
    np.savez_compressed(TARGET, genes=priors.index.to_numpy("S"), table=table)
    print(f"Saved {len(priors)} genes.")
