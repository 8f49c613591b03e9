"""Test whether the parts' fractions differ between groups."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from unbulk._core.arguments import is_state_level, require_probability
from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import require_known, working_copy
from unbulk._core.results import require_writable, write_result
from unbulk._differential.composition import compare_shares
from unbulk._stats.design import read_design
from unbulk._stats.observed import state_reliability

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
    patient_key: str | Literal[False] | None = None,
    level: Literal["type", "state"] = "type",
    relative_to: str | None = None,
    confidence: float = 0.95,
    key_added: str = "composition",
    mod: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Test whether each part's fraction differs between groups or follows a variable, given covariates and patients.

    Two tests are made: a linear model of the log ratio of the part's fraction to the rest, and the PRISM paper's
    partial rank correlation. Fractions sum to one, so when one part falls the others rise. To ask which of them rose
    against a part that you take to be steady, name it in `relative_to`.

    Parameters
    ----------
    data
        Samples with a decomposition.
    {groupby: design}
    {reference: design}
    {key: fit}
    {covariates}
    {patient_key: design}
    level
        ``"state"`` tests the fractions of the reference's states. Each gets its `reliability`, from 0 to 1.
    relative_to
        The part, or the state, in the denominator of the ratio. By default all the others together.
    {confidence}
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
    states = is_state_level(level)
    require_probability(confidence)
    data = working_copy(data, copy=copy)
    decomposition = read_decomposition(data, key, mod=mod)
    require_writable(decomposition.adata, key_added, "composition")
    tested = decomposition.state_table() if states else decomposition.fractions
    # A state and a type may share a label, which then means the type.
    named = decomposition.fractions.join(tested.drop(columns=decomposition.parts, errors="ignore"))
    if relative_to is not None:
        require_known(relative_to, list(named), "part")
    design = read_design(
        data, groupby, named, reference=reference, covariates=covariates, patient_key=patient_key, mod=mod
    )
    params = design.params | {
        "key": decomposition.key,
        "states": states,
        "relative_to": relative_to,
        "level": confidence,
    }
    denominator = None if relative_to is None else named.loc[design.used, relative_to]
    table = compare_shares(tested[design.used], design, denominator, confidence)
    if states:
        table["reliability"] = table["cell_type"].map(state_reliability(decomposition))
    write_result(decomposition.adata, key_added, "composition", {"table": table, "params": params})
    return data if copy else None
