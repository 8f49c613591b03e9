"""Compare the two consensuses on published callers' purities, with ABSOLUTE as the truth, in 17 cancer types.

python benchmarks/purity_consensus.py
"""

import anndata as ad
import numpy as np
import pandas as pd
from _folder import DATA

import unbulk as ub

TABLE = DATA / "tables" / "purity_skandlab_consensus.tsv.gz"
CALLERS = ["AbsCNseq", "ASCAT", "PurBayes", "ESTIMATE"]


def scores(table: pd.DataFrame, estimates: list[str], consensus: str) -> pd.DataFrame:
    """Return each cancer type's correlation with ABSOLUTE, and how often a 90% interval holds ABSOLUTE's value."""
    tumours = ad.AnnData(obs=table.copy())
    ub.tl.purity(tumours, estimates=estimates, groupby="cancer_type", consensus=consensus)
    obs = tumours.obs.dropna(subset=["purity", "ABSOLUTE"])
    held = (obs["purity"] - obs["ABSOLUTE"]).abs() < 1.64 * obs["purity_sd"]
    r = obs.groupby("cancer_type").apply(lambda own: own["purity"].corr(own["ABSOLUTE"]))
    return pd.DataFrame({"r": r, "held": held.groupby(obs["cancer_type"]).mean()})


if __name__ == "__main__":
    ub.settings.verbosity = "warning"
    published = pd.read_csv(TABLE, sep="\t").drop_duplicates("sample").set_index("sample")
    gaps = np.random.default_rng(0).random((len(published), len(CALLERS))) < 0.2
    nameless = dict(zip(CALLERS, "abcd", strict=True))
    cases = {
        "complete": (published, CALLERS),
        "a fifth removed": (published.assign(**published[CALLERS].mask(gaps)), CALLERS),
        "ASCAT and PurBayes": (published, ["ASCAT", "PurBayes"]),
        "callers' names hidden": (published.rename(columns=nameless), list("abcd")),
    }
    for name, case in cases.items():
        paper, weighted = (scores(*case, consensus) for consensus in ("paper", "weighted"))
        wins = f"{(weighted.r > paper.r).sum()} of {len(paper)}"
        print(f"{name}: mean r {paper.r.mean():.3f} (paper), {weighted.r.mean():.3f} (weighted), which wins in {wins}")
        print(
            f"  within 1.64 sd: {weighted.held.mean():.0%}; lowest in {weighted.held.nsmallest(3).round(2).to_dict()}"
        )
