"""How far a real sample's malignant share depends on its company and its genes: `python benchmarks/stability.py`."""

import warnings

import anndata as ad
import numpy as np
import pandas as pd
from _data import read, reference_of
from cases import BREAST, LUNG
from tissue import by_symbol

import unbulk as ub
from unbulk._prism.adaptive.constants import USUAL_RNA_RATIO
from unbulk._stats.rna_share import rna_share

COHORTS = {"breast": ("tcga_brca_counts", "counts", BREAST), "lung": ("tcga_luad_fpkmuq", "fpkm", LUNG)}
N_PANEL = 300


def measure(name: str, unit: str, source: tuple[str, str]) -> dict[str, float]:
    """Return mean absolute changes of the share, and how the intervals behave."""
    bulk, reference = by_symbol(read(f"bulk/{name}")), reference_of(read(source[0]))
    is_normal = (bulk.obs["sample_type"] == "normal").to_numpy()
    purity = bulk.obs["purity_absolute"].where(~is_normal).to_numpy()
    bulk = ad.AnnData(bulk.to_df().set_axis(np.arange(bulk.n_obs).astype(str)))  # no label may tell the fit

    def fit(samples: ad.AnnData) -> pd.DataFrame:
        fitted = ub.tl.prism(samples, reference, profiles=False, unit=unit, copy=True)
        tables = ub.get.fractions(fitted), *ub.get.fraction_intervals(fitted)
        return pd.concat([table[source[1]] for table in tables], axis=1, keys=["share", "lower", "upper"])

    tumours = bulk[~is_normal]
    whole, own, normals = fit(bulk), fit(tumours), fit(bulk[is_normal])
    alone = pd.concat([fit(tumours[[row]]) for row in range(tumours.n_obs)])
    level = np.sqrt(tumours.X.mean(axis=0)) * tumours.var_names.isin(reference.var_names)
    panel = fit(tumours[:, np.random.default_rng(0).choice(bulk.n_vars, N_PANEL, False, level / level.sum())])
    as_rna = pd.Series(rna_share(purity[~is_normal], USUAL_RNA_RATIO), own.index).dropna()
    return {
        "intervals that hold DNA purity, as a share of RNA": as_rna.between(*own.loc[as_rna.index].T.values[1:]).mean(),
        "the panel's that hold the share on all genes": own["share"].between(panel["lower"], panel["upper"]).mean(),
        "tumours move when normals are added": (whole["share"] - own["share"]).abs().mean(),
        "a tumour alone, from its cohort's fit": (alone["share"] - own["share"]).abs().mean(),
        "the same, as a median": (alone["share"] - own["share"]).abs().median(),
        "tumours move on a panel": (panel["share"] - own["share"]).abs().mean(),
        "width on the panel over that on all genes": (panel["upper"] - panel["lower"]).mean()
        / (own["upper"] - own["lower"]).mean(),
        "normals' intervals that reach 0, among tumours": (whole["lower"][is_normal] == 0).mean(),
        "the same, as a cohort of their own": (normals["lower"] == 0).mean(),
        "their mean share then": normals["share"].mean(),
    }


if __name__ == "__main__":
    ub.settings.verbosity = "error"
    warnings.simplefilter("ignore", UserWarning)
    print(pd.DataFrame({tissue: measure(*cohort) for tissue, cohort in COHORTS.items()}).round(3).to_string())
