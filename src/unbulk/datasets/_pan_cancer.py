"""A reference for any solid tumour, and its normal types for other references."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.docstrings import shared_parameters
from unbulk._core.log import logger
from unbulk._prism.adapter.completion import add_types, find_lacking_types
from unbulk._prism.adapter.reference import describe_types, write_reference
from unbulk._prism.normal_types import ANY_CANCER
from unbulk._prism.reference import profile_sums
from unbulk.datasets._atlas import (
    CELL_SIZES,
    LEARNED_TYPES,
    MICROENVIRONMENT,
    NORMAL_TYPES,
    profiles,
    without_ambient_rna,
)

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData

    from unbulk._core.inputs import Data

_SMALL_CELLS = {"Neutrophil": "Mast", "Red cell": "Mast"}  # sized as the smallest that were measured


def pan_cancer_reference() -> AnnData:
    """Put together a reference for any solid tumour, from eight atlases that are downloaded once (17 MB).

    It has eight types of the microenvironment with their states, and 15 normal types of the common organs, which
    :func:`unbulk.tl.prism` fits only in samples that show their markers. The profiles of `Cancer`, and of
    `Other normal`, the organ's remaining cells in samples without cancer, are learned from your cohort. A sample holds
    cancer if its genome is aneuploid or it does not look like normal tissue. For a cancer that is both quiet and well
    differentiated, as of the thyroid or prostate, say which samples are tumours: in a `sample_type` column, or with
    ``tl.prism(normal=...)``.

    Cell sizes are the mean UMIs a cell in Hippen et al. (2023). Types that it lacks get its stromal cells' size, and
    neutrophils and red cells its mast cells', so fractions of cells are rough.

    Returns
    -------
    A reference for :func:`unbulk.tl.prism`, on bulk samples or spots with the whole transcriptome.

    Notes
    -----
    Citation
        Tumours: Wu et al. (2021), Xing et al. (2021), Tirosh et al. (2016) and Darmanis et al. (2017). Normal organs:
        MacParland et al. (2018), Enge et al. (2017), Solé-Boldo et al. (2020) and Henry et al. (2018). Fat and muscle
        were fitted on GTEx's mean tissues. The grouping of the cells into types and states is model-labelled.
    Source
        https://github.com/humengying0907/InstaPrismSourceCode and
        https://github.com/Nanostring-Biostats/CellProfileLibrary.
    Licence
        GPL-3.0 and CC BY 4.0, those of the repositories.

    Examples
    --------
    >>> import unbulk as ub
    >>> reference = ub.datasets.pan_cancer_reference()  # doctest: +SKIP
    """
    recipe = {ANY_CANCER: LEARNED_TYPES[ANY_CANCER]} | MICROENVIRONMENT | NORMAL_TYPES | LEARNED_TYPES
    states = without_ambient_rna(profiles(recipe))
    labels = states.obs.copy()
    labels["patient"] = labels["state"]
    labels["state"] = labels["state"].mask(labels["cell_type"].isin(LEARNED_TYPES), labels["cell_type"])
    reference = write_reference(
        labels.apply(lambda column: pd.Categorical(column, column.unique())),
        states.var[[]],
        sums=profile_sums(states.X),
        malignant=ANY_CANCER,
        per_length=False,
    )
    sizes = {name: CELL_SIZES.get(_SMALL_CELLS.get(name, name), CELL_SIZES["Other"]) for name in recipe}
    return describe_types(reference, {name: name for name in (*NORMAL_TYPES, *LEARNED_TYPES)}, sizes)


@shared_parameters
def complete_reference(
    reference: AnnData,
    bulk: Data,
    *,
    layer: str | None = None,
    unit: str | None = None,
    mod: str | None = None,
    n_jobs: int | None = None,
) -> AnnData:
    """Add to a reference the normal cell types that a cohort shows and the reference lacks.

    The candidates are the normal types of :func:`pan_cancer_reference`, such as fat, liver, muscle, neurons,
    neutrophils and red cells. One is added if most of its markers put it at 3% or more of some sample, and no state of
    the reference has those markers. Only then is anything downloaded. A fit gives it nothing in samples without them.

    Parameters
    ----------
    reference
        From :func:`unbulk.pp.reference` or :func:`unbulk.pp.reference_from_profiles`.
    bulk
        The samples, on all genes.
    layer, unit
        As in :func:`unbulk.tl.prism`.
    {mod}
    {n_jobs}

    Returns
    -------
    A copy of the reference, with the new types and any of their own genes that it lacked.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ref = ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer")
    >>> ub.datasets.complete_reference(ref, bulk).shape == ref.shape  # nothing is missing here
    True
    """
    lacking = find_lacking_types(reference, bulk, layer=layer, unit=unit, mod=mod, n_jobs=n_jobs)
    found = ", ".join(f"{name} (up to {share:.0%} of a sample)" for name, share in np.minimum(lacking, 1).items())
    logger.info(f"Added {found}." if found else "The samples show no normal type that the reference lacks.")
    return with_normal_types(reference, list(lacking.index))


def with_normal_types(reference: AnnData, names: Sequence[str]) -> AnnData:
    """Return a copy of a reference with these normal types."""
    return add_types(reference, profiles({name: NORMAL_TYPES[name] for name in names})) if names else reference.copy()
