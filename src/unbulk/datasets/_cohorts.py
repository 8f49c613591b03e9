"""Real cohorts of bulk tumours."""

from __future__ import annotations

from importlib.resources import files
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData

from unbulk import pp
from unbulk._io.expression import record_unit
from unbulk.datasets._download import fetch_rda

if TYPE_CHECKING:
    from mudata import MuData


def ovarian_cohort() -> AnnData:
    """Download the bulk RNA-seq of 30 patients with high-grade serous ovarian cancer, by response to treatment (1 MB).

    Eleven tumours were sequenced twice, and the tests pair them by ``obs["patient"]``. About a third of the libraries
    hold genomic DNA; :func:`unbulk.tl.prism` flags them in ``obs["prism_status"]``.

    Returns
    -------
    41 samples x 17,109 genes of read counts.

    ``obs["response"]``
        `R0`: surgery first, which left no visible tumour. `ER` and `PR`: chemotherapy first, with an excellent or a
        poor response. Each group has ten patients.
    ``obs["patient"]``
        Taken from the study's name for the sample, ``obs["external_id"]``.

    Notes
    -----
    Citation
        Lee et al. (2020). Molecular analysis of clinically defined subsets of high-grade serous ovarian cancer.
        Cell Reports 31.
    Source
        `hgsc_lee_cohort_raw_counts.rda` and `hgsc_lee_cohort_clinical_info.rda` of https://github.com/wwylab/DeMixSC.
    Licence
        AGPL-3.0 or GPL-3.0: the repository states both.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk = ub.datasets.ovarian_cohort()  # doctest: +SKIP
    >>> ub.tl.prism(bulk, ub.datasets.ovarian_reference())  # doctest: +SKIP
    """
    counts = fetch_rda("hgsc_lee_cohort_raw_counts").to_pandas()
    clinical = fetch_rda("hgsc_lee_cohort_clinical_info").rename(index=str, columns=str).astype("str")
    obs = pd.DataFrame(
        {
            "patient": clinical["external_id"].str.extract(r"^RS-(\w+-\d+)", expand=False).astype("category"),
            "response": pd.Categorical(clinical["response"], ["R0", "ER", "PR"]),
            "external_id": clinical["external_id"],
        }
    )
    return _samples(counts, obs, "counts")


def endometrial_cohort() -> MuData:
    """Load RNA and protein of 95 endometrial tumours and 14 adjacent normal tissues, from CPTAC. Needs no network.

    The data are real, but cut to the genes that fit in the package: ligands, receptors, markers, the most influential
    genes of the RNA purity model, and the most abundant others.

    Returns
    -------
    A MuData of two modalities, with the same samples and `obs`.

    ``mod["rna"]``
        CPM of the whole transcriptome, so a sample's genes here sum to less than a million. Do not normalise again.
    ``mod["protein"]``
        Log2 ratios to a pooled standard, with NaN where a protein was not measured.
    ``obs``
        `patient`, `normal`, `study_purity` (the study's cancer share; missing for four tumours and the normals),
        `subtype` (`POLE`, `MSI-H`, `CNV_low` or `CNV_high`), `histology`, `stage` and `age`.

    Notes
    -----
    Citation
        Dou et al. (2020). Proteogenomic characterization of endometrial carcinoma. Cell 180.
        https://doi.org/10.1016/j.cell.2020.01.026
    Source
        The Python package `cptac` 0.4.1, whose tables predate the paper.
    Licence
        Apache-2.0.

    Examples
    --------
    >>> import unbulk as ub
    >>> cohort = ub.datasets.endometrial_cohort()
    >>> cohort.n_obs, list(cohort.mod)
    (109, ['rna', 'protein'])
    """
    obs = _shipped("samples.tsv").astype(dict.fromkeys(["patient", "subtype", "histology", "stage"], "category"))
    cpm = (2 ** _shipped("rna.tsv.bz2") - 1) * 1e6 / obs.pop("rna_total")
    cohort = pp.assemble(_samples(cpm, obs, "cpm"), protein=_samples(_shipped("protein.tsv.bz2"), obs, "log_ratio"))
    cohort.obs = obs
    return cohort


def _shipped(name: str) -> pd.DataFrame:
    return pd.read_table(files("unbulk") / "_data" / f"endometrial_{name}", index_col=0).rename_axis(None)


def _samples(table: pd.DataFrame, obs: pd.DataFrame, unit: str) -> AnnData:
    """Turn a table of genes x samples into an AnnData that knows its unit."""
    values = np.ascontiguousarray(table[obs.index].T, dtype=np.float32)
    adata = AnnData(values, obs=obs.copy(), var=pd.DataFrame(index=table.index.rename(None)))
    record_unit(adata, unit, unit)
    return adata
