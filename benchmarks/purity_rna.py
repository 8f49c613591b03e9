"""Run the shipped RNA purity model on cohorts that taught it no purity, and time it.

python benchmarks/purity_rna.py
"""

import warnings

import anndata as ad
import pandas as pd
from _folder import DATA
from _measure import measure

import unbulk as ub

BULK = DATA / "bulk"
COHORTS = (
    "cptac_ucec_rna",
    "hgsc_lee2020_cohort",
    "pbmc_monaco2019_bulk",
    "blood_leucegene_sorted",
    "breast_cell_lines",
)

if __name__ == "__main__":
    ub.settings.verbosity = "warning"
    warnings.simplefilter("ignore", UserWarning)  # the statuses are printed
    for name in COHORTS:
        bulk = ad.read_h5ad(BULK / f"{name}.h5ad")
        # The labels are the truth here, so the model must not see them.
        kinds = bulk.obs.pop("sample_type") if "sample_type" in bulk.obs else pd.Series("all", bulk.obs_names)
        ub.tl.purity(bulk)
        for kind, obs in bulk.obs.groupby(kinds):
            statuses = obs["purity_status"].value_counts().loc[lambda counts: counts > 0].to_dict()
            print(f"{name}, {kind}: median purity {obs['purity'].median():.2f}, {statuses}")
            if "Purity_Cancer" in obs and obs["Purity_Cancer"].count() > 20:
                print(f"  r with the study's purity: {obs['purity'].corr(obs['Purity_Cancer']):.3f}")
    melanoma = ad.read_h5ad(BULK / "tcga_skcm_counts.h5ad")
    for copies in (1, 4):
        bulk = ad.concat([melanoma] * copies, index_unique="_")
        with measure(f"{bulk.n_obs} samples x {bulk.n_vars} genes"):
            ub.tl.purity(bulk)
