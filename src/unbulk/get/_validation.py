"""How well a reference recovered mixtures of its held-out patients."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import require_choice
from unbulk._core.results import read_result

if TYPE_CHECKING:
    from anndata import AnnData


@shared_parameters
def validation(
    reference: AnnData, *, kind: Literal["types", "pairs", "mixtures"] = "types", key: str | None = None
) -> pd.DataFrame:
    """Return a reference's errors on held-out patients, or the pairs of types that trade off.

    Parameters
    ----------
    reference
        After :func:`unbulk.tl.validate_reference`.
    kind
        Which table to return.
    {key}

    Returns
    -------
    A table in fractions of RNA, from 0 to 1.

    ``"types"``
        A row for each type. `bias` and `rmse` are the mean and the root mean square of estimate less truth, and `r`
        their correlation. Where the type is absent, 95% of estimates are under `background`. From a true fraction of
        `detection_limit` up, 90% are over it; the limit is infinite if no fraction was enough. `held_out` is
        ``"patients"``, ``"states"`` or ``"counts"``, and `n_held_out` the number of patients or states. Only held-out
        patients show how people differ; split counts flatter a type most.
    ``"pairs"``
        A row for each pair `type_a`, `type_b`, the worst first: the `correlation` of their errors about 0, the typical
        fraction `traded` between them, the error of their sum `merged_rmse`, and `advice`. That is ``"keep apart"``,
        ``"merge"`` (see :func:`unbulk.pp.merge_types`), ``"anchor with purity_key"`` if one is the cancer, or
        ``"add patients"`` if they are the only two.
    ``"mixtures"``
        A row for each `mixture` and `cell_type`, with its `truth` and `estimate`.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ref = ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer")
    >>> ub.tl.validate_reference(ref)
    >>> bool((ub.get.validation(ref)["r"] > 0.9).all())
    True
    >>> len(ub.get.validation(ref, kind="pairs"))
    15
    """
    require_choice(kind, ("types", "pairs", "mixtures"), "kind")
    _, result = read_result(reference, key, "validation")
    if tuple(result["reference_shape"]) != reference.shape:
        raise ValueError("The reference has been subset since it was validated. Run `tl.validate_reference` again.")
    if kind != "mixtures":
        return result[kind].copy()
    mixture, part = np.indices(result["truth"].shape).reshape(2, -1)
    types = pd.Categorical.from_codes(part, result["types"].index)
    return pd.DataFrame(
        {"mixture": mixture, "cell_type": types} | {name: result[name].ravel() for name in ("truth", "estimate")}
    )
