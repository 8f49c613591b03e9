"""Ready references of four cancers, from published single-cell atlases."""

from __future__ import annotations

from typing import TYPE_CHECKING

from unbulk import pp
from unbulk._prism.adapter.reference import describe_types
from unbulk.datasets._atlas import CELL_SIZES, STATE_ATLASES, one_read, summed, summed_states
from unbulk.datasets._download import fetch_rda
from unbulk.datasets._pan_cancer import with_normal_types

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from anndata import AnnData


def breast_reference() -> AnnData:
    """Download a reference of breast cancer: 8 cell types in 76 states, from 10x UMI counts (5 MB).

    The malignant type is `Cancer Epithelial`. Fat, muscle, keratinocytes and the cells' sizes are those of
    :func:`pan_cancer_reference`.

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
    return _from_states(
        "BRCA",
        ["Adipocyte", "Striated muscle", "Keratinocyte"],
        {"B-cells": "Plasma", "CAFs": "Fibroblast", "Cancer Epithelial": "Cancer", "Endothelial": "Endothelial"}
        | {"Myeloid": "Myeloid", "Normal Epithelial": "Other", "PVL": "Fibroblast", "T-cells": "T/NK"},
    )


def lung_reference() -> AnnData:
    """Download a reference of lung adenocarcinoma and normal lung: 13 cell types in 77 states, from 10x UMIs (3 MB).

    The malignant type is `Malignant`, with a state for each of 24 samples. The cells' sizes are those of
    :func:`pan_cancer_reference`.

    Returns
    -------
    A reference for :func:`unbulk.tl.prism`.

    Notes
    -----
    Citation
        Xing et al. (2021). Decoding the multicellular ecosystem of lung adenocarcinoma manifested as pulmonary subsolid
        nodules by single-cell RNA sequencing. Science Advances 7.
    Source
        `LUAD_refPhi.RDS` of https://github.com/humengying0907/InstaPrismSourceCode, with the counts recovered from
        its shares.
    Licence
        GPL-3.0, that of the repository.

    Examples
    --------
    >>> import unbulk as ub
    >>> reference = ub.datasets.lung_reference()  # doctest: +SKIP
    """
    return _from_states(
        "LUAD",
        [],
        {
            "B_cell": "Plasma",
            "Endothelial": "Endothelial",
            "Epithelial": "Other",
            "Erythroblast": "Mast",
            "Mast": "Mast",
        }
        | {"Fibroblast": "Fibroblast", "Granulocytes": "Mast", "Malignant": "Cancer"}
        | dict.fromkeys(["Dendritic", "Macrophage", "Monocyte"], "Myeloid")
        | dict.fromkeys(["NK_cell", "T_cell"], "T/NK"),
    )


def melanoma_reference() -> AnnData:
    """Download a reference of metastatic melanoma: 8 cell types in 23 states, from Smart-seq2 (8 MB).

    The malignant type is `Melanoma cells`, with a state for each of 14 tumours. The profiles come from TPM, not counts,
    and are scaled to ten million a state. Keratinocytes, fat, muscle and the cells' sizes are those of
    :func:`pan_cancer_reference`.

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
    return _from_states(
        "SKCM",
        ["Keratinocyte", "Adipocyte", "Striated muscle"],
        {"B cells": "B", "Cancer associated fibroblasts": "Fibroblast", "Dendritic cells": "Myeloid"}
        | {"Endothelial cells": "Endothelial", "Macrophages/Monocytes": "Myeloid", "Melanoma cells": "Cancer"}
        | {"Natural killer cells": "T/NK", "Tcell": "T/NK"},
    )


def ovarian_reference() -> AnnData:
    """Download a reference of high-grade serous ovarian cancer: 13 cell types, from 10x UMI counts (3 MB).

    The malignant type is `Epithelial cells`. All 8,839 cells are from one tumour, so the reference cannot show how
    patients differ, and several immune types rest on under 100 cells. The omentum's fat cells are those of
    :func:`pan_cancer_reference`.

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
    n_cells = (1 / one_read(means)).round().astype(int)
    profiles = summed(means, n_cells, cell_type=means.index, n_cells=n_cells)
    reference = pp.reference_from_profiles(profiles, "cell_type", n_cells_key="n_cells", malignant="Epithelial cells")
    return with_normal_types(reference, ["Adipocyte"])  # of the omentum


def _from_states(atlas: str, organ_types: Sequence[str], sizes: Mapping[str, str]) -> AnnData:
    states, unit = summed_states(atlas), "tpm" if atlas == "SKCM" else "counts"
    reference = pp.reference_from_profiles(
        states, "cell_type", state_key="state", malignant=STATE_ATLASES[atlas], unit=unit
    )
    return with_normal_types(
        describe_types(reference, {}, {name: CELL_SIZES[kind] for name, kind in sizes.items()}), organ_types
    )
