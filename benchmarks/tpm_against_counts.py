"""Compare PRISM's cell fractions from the same eight blood samples (Finotello 2019) as counts and as TPM.

python benchmarks/tpm_against_counts.py
"""

import logging
import warnings

import anndata as ad
import numpy as np
import pandas as pd
from _folder import DATA

import unbulk as ub

REFERENCES = ("pbmc_hao2021_ref", "pbmc_kang2018")
MODELS = {"default": {}, "paper": {"model": "paper"}}


def cell_fractions(bulk: ad.AnnData, reference: ad.AnnData, options: dict) -> np.ndarray:
    """Fit, and return each type's share of the cells."""
    fitted = ub.tl.prism(bulk, reference, profiles=False, copy=True, **options)
    return ub.get.fractions(fitted, of="cells").to_numpy()


def main() -> None:
    """Print how far the fractions from TPM are from those from counts, with and without the length correction."""
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    bulk = ad.read_h5ad(DATA / "bulk" / "pbmc_finotello2019_bulk.h5ad")
    rows = []
    for name in REFERENCES:
        reference = ub.pp.reference(
            ad.read_h5ad(DATA / "single_cell" / f"{name}.h5ad"), "cell_type", patient_key="patient"
        )
        for model, options in MODELS.items():
            from_counts = cell_fractions(bulk, reference, options)
            for unit in ("tpm", "linear"):  # as "linear", TPM is taken to be proportional to reads
                from_tpm = cell_fractions(bulk, reference, options | {"layer": "tpm", "unit": unit})
                gap = np.abs(from_tpm - from_counts)
                r = np.corrcoef(from_tpm.ravel(), from_counts.ravel())[0, 1]
                rows.append((name, model, unit == "tpm", gap.mean(), gap.max(), r))
    columns = ["reference", "model", "length corrected", "mean gap", "largest gap", "r"]
    print(pd.DataFrame(rows, columns=columns).round(4).to_string(index=False))


if __name__ == "__main__":
    main()
