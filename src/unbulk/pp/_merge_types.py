"""Merge or rename the cell types of a reference."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.inputs import require_known
from unbulk._prism.adapter.reference import SUMS, describe_types, read_reference, write_reference
from unbulk._prism.normal_types import ANY_CANCER

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from anndata import AnnData


def merge_types(
    reference: AnnData, mapping: Mapping[str, str] | Mapping[str, Sequence[str]], *, malignant: str | None = None
) -> AnnData:
    """Merge or rename cell types of a reference, without going back to the cells.

    Types that the bulk cannot tell apart are better fitted as one. The former types stay on as its states.

    Parameters
    ----------
    reference
        From :func:`unbulk.pp.reference` or :func:`unbulk.pp.reference_from_profiles`.
    mapping
        Either ``{old: new}`` or ``{new: [old, ...]}``. Types that it does not name are kept.
    malignant
        The new type that holds the cancer cells. By default, the one that takes in the former malignant type.

    Returns
    -------
    A new reference.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ref = ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer")
    >>> merged = ub.pp.merge_types(ref, {"Lymphocyte": ["T cell", "B cell"]})
    >>> merged.obs["cell_type"].nunique()
    5
    """
    sums = read_reference(reference)
    renamed: dict[str, str] = {}
    for name, value in mapping.items():
        for old, new in [(name, value)] if np.isscalar(value) else [(member, name) for member in value]:
            require_known(str(old), sums.types, "cell type")
            if renamed.setdefault(str(old), str(new)) != str(new):
                raise ValueError(f"`mapping` sends {old!r} to both {renamed[str(old)]!r} and {new!r}.")
    old_types = pd.Series(np.asarray(sums.types)[sums.row_type])
    new_names = {name: renamed.get(name, name) for name in sums.types}
    malignant = new_names.get(sums.malignant or "") if malignant is None else str(malignant)
    if malignant is not None:
        require_known(malignant, list(dict.fromkeys(new_names.values())), "`malignant` type")
    types = pd.Categorical(old_types.map(new_names), list(dict.fromkeys(new_names.values())))
    states = pd.Series(reference.obs["state"].astype(str).to_numpy())
    # Clusters numbered within each type share their names, but are different states.
    clashes = old_types.groupby([types, states], observed=True).transform("nunique") > 1
    states = states.where(~clashes, old_types + " " + states)
    patients = reference.obs["patient"].astype("category").array
    merged = write_reference(
        pd.DataFrame({"cell_type": types, "state": pd.Categorical(states), "patient": patients}),
        sums.var,
        sums={name: getattr(sums, name) for name in ("counts", "squares", *SUMS)},
        malignant=malignant,
        per_length=sums.per_length,
    )
    # A merged type is always fitted, unless it is the learned cancer; its cells' size follows from its members' reads.
    new = pd.Series(new_names)
    roles = {new[old]: role for old, role in sums.roles.items() if role == ANY_CANCER or (new == new[old]).sum() == 1}
    reads = pd.Series(sums.by_type(sums.scale), sums.types)
    sizes = (
        reads.groupby(new).sum()
        / (reads / (sums.rna_per_cell if sums.stated_sizes else np.nan)).groupby(new).sum(min_count=1)
    ).dropna()
    return describe_types(merged, roles, sizes.to_dict())
