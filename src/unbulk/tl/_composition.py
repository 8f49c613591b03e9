"""Test whether the parts' shares differ between groups."""

from __future__ import annotations

from typing import TYPE_CHECKING

from unbulk._core.arguments import as_names, require_level
from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import require_known, working_copy
from unbulk._core.results import require_writable, write_result
from unbulk._differential.composition import compare_shares
from unbulk._stats.design import group_design

if TYPE_CHECKING:
    from collections.abc import Sequence

    from unbulk._core.inputs import Data


@shared_parameters
def composition(
    data: Data,
    groupby: str,
    *,
    reference: object = None,
    key: str | None = None,
    covariates: str | Sequence[str] = (),
    patient_key: str | None = None,
    relative_to: str | None = None,
    level: float = 0.95,
    key_added: str = "composition",
    mod: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Test whether each part's share differs between groups, given covariates and patients.

    Two tests are made: a linear model of the log ratio of the part's share to the rest, and the PRISM paper's partial
    rank correlation. Shares sum to one, so when one part falls the others rise. To ask which of them rose against
    a part that you take to be steady, name it in `relative_to`.

    Parameters
    ----------
    data
        Samples with a decomposition.
    groupby
        The `obs` column of the groups. Samples with no group, covariate or shares are left out.
    reference
        The group that each other group is compared with. By default the first.
    key
        The decomposition, where there are several.
    covariates
        `obs` columns to adjust for: numbers or labels.
    patient_key
        The `obs` column that marks paired or repeated samples.
    relative_to
        The part in the denominator of the ratio. By default all other parts together.
    level
        The coverage of the intervals.
    {key_added}
    {mod}
    {copy}

    Returns
    -------
    None, or the copy. The table of :func:`unbulk.get.composition` is in ``uns[key_added]["table"]``.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.composition(bulk, "phase", reference="before", covariates=["site"], patient_key="patient")
    >>> cancer = ub.get.composition(bulk).set_index("cell_type").loc["Cancer"]
    >>> bool(cancer["log2fc"] < 0 and cancer["padj"] < 0.05)
    True
    """
    require_level(level)
    data = working_copy(data, copy=copy)
    decomposition = read_decomposition(data, key, mod=mod)
    require_writable(decomposition.adata, key_added)
    if relative_to is not None:
        require_known(relative_to, decomposition.parts, "part")
    fractions = decomposition.fractions
    design = group_design(
        data,
        groupby,
        reference=reference,
        covariates=covariates,
        patient_key=patient_key,
        usable=fractions.notna().all(axis=1).to_numpy(),
        mod=mod,
    )
    params = {
        "key": decomposition.key,
        "groupby": groupby,
        "reference": design.groups[0],
        "covariates": as_names(covariates),
        "patient_key": patient_key,
        "relative_to": relative_to,
        "level": level,
    }
    table = compare_shares(fractions[design.used], design, relative_to, level)
    write_result(decomposition.adata, key_added, "composition", {"table": table, "params": params})
    return data if copy else None
