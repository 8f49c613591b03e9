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


def correlations(table: pd.DataFrame, estimates: list[str], consensus: str) -> pd.Series:
    """Return each cancer type's correlation with ABSOLUTE."""
    tumours = ad.AnnData(obs=table)
    ub.tl.purity(tumours, estimates=estimates, groupby="cancer_type", consensus=consensus)
    return tumours.obs.groupby("cancer_type").apply(lambda obs: obs["purity"].corr(obs["ABSOLUTE"]))


if __name__ == "__main__":
    ub.settings.verbosity = "warning"
    published = pd.read_csv(TABLE, sep="\t").drop_duplicates("sample").set_index("sample")
    gaps = np.random.default_rng(0).random((len(published), len(CALLERS))) < 0.2
    nameless = dict(zip(CALLERS, "abcd", strict=True))
    cases = {
        "complete": (published, CALLERS),
        "a fifth removed": (published.assign(**published[CALLERS].mask(gaps)), CALLERS),
        "callers' names hidden": (published.rename(columns=nameless), list("abcd")),
    }
    for name, case in cases.items():
        paper, weighted = (correlations(*case, consensus) for consensus in ("paper", "weighted"))
        wins = f"{(weighted > paper).sum()} of {len(paper)}"
        print(f"{name}: mean r {paper.mean():.3f} (paper), {weighted.mean():.3f} (weighted), which wins in {wins}")
