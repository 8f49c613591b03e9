"""Ready references of three cancers, from published single-cell atlases."""

from __future__ import annotations

import numpy as np
import pandas as pd
from anndata import AnnData

from unbulk import pp
from unbulk.datasets._download import fetch, fetch_rda

_MALIGNANT = {"BRCA": "Cancer Epithelial", "LUAD": "Malignant", "SKCM": "Melanoma cells"}
_TPM_DEPTH = 1e7  # the melanoma atlas has no counts to recover


def breast_reference() -> AnnData:
    """Download a reference of breast cancer: 8 cell types in 76 states, from 10x UMI counts (2 MB).

    The malignant type is `Cancer Epithelial`. There are no cell numbers, so a fit gives shares of RNA, not of cells.

    Returns
    -------
    A reference for :func:`unbulk.tl.prism`.

    Notes
    -----
    Citation
        Wu et al. (2021). A single-cell and spatially resolved atlas of human breast cancers. Nature Genetics 53.
    Source
        `BRCA_refPhi.RDS` of https://github.com/humengying0907/InstaPrismSourceCode, with the counts recovered from
        its shares.
    Licence
        GPL-3.0, that of the repository.

    Examples
    --------
    >>> import unbulk as ub
    >>> reference = ub.datasets.breast_reference()  # doctest: +SKIP
    """
    return _from_states("BRCA")


def melanoma_reference() -> AnnData:
    """Download a reference of metastatic melanoma: 8 cell types in 23 states, from Smart-seq2 (3 MB).

    The malignant type is `Melanoma cells`, with a state for each of 14 tumours. The profiles come from TPM, not counts,
    and are scaled to ten million a state. There are no cell numbers, so a fit gives shares of RNA, not of cells.

    Returns
    -------
    A reference for :func:`unbulk.tl.prism`.

    Notes
    -----
    Citation
        Tirosh et al. (2016). Dissecting the multicellular ecosystem of metastatic melanoma by single-cell RNA-seq.
        Science 352.
    Source
        `SKCM_refPhi.RDS` of https://github.com/humengying0907/InstaPrismSourceCode.
    Licence
        GPL-3.0, that of the repository.

    Examples
    --------
    >>> import unbulk as ub
    >>> reference = ub.datasets.melanoma_reference()  # doctest: +SKIP
    """
    return _from_states("SKCM")


def ovarian_reference() -> AnnData:
    """Download a reference of high-grade serous ovarian cancer: 13 cell types, from 10x UMI counts (1 MB).

    The malignant type is `Epithelial cells`. All 8,839 cells are from one tumour, so the reference cannot show how
    patients differ, and several immune types rest on under 100 cells.

    Returns
    -------
    A reference for :func:`unbulk.tl.prism`, with cell numbers.

    Notes
    -----
    Citation
        Hippen et al. (2023). Performance of computational algorithms to deconvolve heterogeneous bulk ovarian tumor
        tissue depends on experimental factors. Genome Biology 24, 239.
    Source
        `hgsc_benchmark_reference.rda` of https://github.com/wwylab/DeMixSC, with the counts and cell numbers
        recovered from its means.
    Licence
        AGPL-3.0 or GPL-3.0: the repository states both.

    Examples
    --------
    >>> import unbulk as ub
    >>> reference = ub.datasets.ovarian_reference()  # doctest: +SKIP
    """
    means = fetch_rda("hgsc_benchmark_reference")["reference"].to_pandas().T
    n_cells = (1 / _smallest(means)).round().astype(int)
    profiles = _summed(means, n_cells, cell_type=means.index, n_cells=n_cells)
    return pp.reference_from_profiles(profiles, "cell_type", n_cells_key="n_cells", malignant="Epithelial cells")


def _from_states(atlas: str) -> AnnData:
    states, unit = summed_states(atlas), "tpm" if atlas == "SKCM" else "counts"
    return pp.reference_from_profiles(states, "cell_type", state_key="state", malignant=_MALIGNANT[atlas], unit=unit)


def summed_states(atlas: str) -> AnnData:
    """Download one of InstaPrism's atlases, as cell states x genes of summed counts."""
    import rdata

    classes = {**rdata.conversion.DEFAULT_CLASS_MAP, "refPhi_cs": lambda stored, _attributes: stored}
    stored = rdata.read_rds(fetch(f"{atlas}_refPhi.RDS"), constructor_dict=classes)
    shares = getattr(stored, "phi.cs").to_pandas().T
    shares = shares.sub(shares.min(axis=1), axis=0)  # what an unseen gene has is the pseudocount
    depth = _TPM_DEPTH / shares.sum(axis=1) if atlas == "SKCM" else 1 / _smallest(shares)
    type_of = {str(state): str(kind) for kind, states in stored.map.items() for state in states}
    states = _summed(shares, depth, cell_type=shares.index.map(type_of), state=shares.index)
    states.uns["malignant"] = _MALIGNANT[atlas]
    return states


def _smallest(table: pd.DataFrame) -> pd.Series:
    """Find what one read is worth in each row: among thousands of genes, some were seen exactly once."""
    return pd.Series(np.min(table.to_numpy(), axis=1, where=table.to_numpy() > 0, initial=np.inf), table.index)


def _summed(table: pd.DataFrame, factor: pd.Series, **obs: pd.Index | pd.Series) -> AnnData:
    counts = table.mul(factor, axis=0).round().rename_axis(index=None, columns=None)
    return AnnData(counts.to_numpy(), obs=pd.DataFrame(obs, counts.index), var=pd.DataFrame(index=counts.columns))
