"""Compare one group of a fit with some others, for the contrasts of genes and of crosstalk alike."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from unbulk._core.inputs import obs_groups, require_known
from unbulk._differential.adapter.source import read_source
from unbulk._differential.engine import compare
from unbulk._stats.design import complete_samples, covariate_terms, design_matrix, require_replicates
from unbulk._stats.samples import find_patients

if TYPE_CHECKING:
    from collections.abc import Collection, Mapping, Sequence
    from typing import Any

    from unbulk._core.decomposition import Decomposition
    from unbulk._core.inputs import Data


def compared_groups(
    group: str, reference: str | Sequence[str], groups: Sequence[str], *, fitted: Collection[str]
) -> list[str]:
    """List the group of interest, then those that it is compared with."""
    if len(groups) < 2:
        raise ValueError("There are no groups to compare. Fit again with `groupby=`.")
    others = [str(name) for name in ([reference] if np.ndim(reference) == 0 else reference)]
    if others == ["rest"] and "rest" not in groups:
        others = [name for name in groups if name != str(group) and name in fitted]
    for name in [str(group), *others]:
        require_known(name, groups, "group")
        if name not in fitted:
            raise ValueError(f"Group {name!r} has no fit: it had too few samples, or too narrow a range of purity.")
    if not others or str(group) in others:
        raise ValueError(f"`reference` must name other fitted groups than {str(group)!r}.")
    return [str(group), *dict.fromkeys(others)]


def contrast_genes(
    data: Data, fit: Decomposition, groups: list[str], params: Mapping[str, Any], mod: str | None
) -> dict[str, np.ndarray]:
    """Test the first group against the others together, and return tables of all genes x parts.

    `params` are the settings of the result that has the groups.
    """
    source, groupby = read_source(data, fit, mod=mod), params["groupby"]
    labels = obs_groups(data, groupby, mod=mod)
    names = params.get("covariates", ())
    used = (labels.isin(groups) & source.shares.notna().all(axis=1)).to_numpy() & complete_samples(data, names, mod=mod)
    rows = np.flatnonzero(used)
    in_group = (labels == groups[0]).to_numpy(int)[rows]
    patients = find_patients(data, params.get("patient_key"), mod=mod, taken=[groupby])[1][rows]
    require_replicates([" and ".join(groups[1:]), groups[0]], in_group, patients, groupby)
    design = design_matrix({groupby: in_group[:, None]} | covariate_terms(data, names, used, mod=mod), len(rows))
    bulk = source.bulk(rows, in_group, patients, design[:, 1:])
    return source.on_all_genes(compare(bulk, level=params.get("level", 0.95)).columns)
