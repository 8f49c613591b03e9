"""Measure how much of each gene's variation is composition, before and after decomposition."""

from __future__ import annotations

from typing import TYPE_CHECKING

from unbulk._core.arguments import require_share
from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import working_copy
from unbulk._core.results import require_writable, write_result
from unbulk._differential.adapter.variance import explain_variance
from unbulk._stats.signals import MIN_FRACTION, find_signals

if TYPE_CHECKING:
    from collections.abc import Sequence

    from unbulk._core.inputs import Data


@shared_parameters
def variance_explained(
    data: Data,
    *,
    key: str | None = None,
    parts: str | Sequence[str] | None = None,
    min_fraction: float = MIN_FRACTION,
    layer: str | None = None,
    key_added: str = "variance_explained",
    mod: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> Data | None:
    """Measure how much of each gene's variation is composition, in the bulk and in each part's profile.

    This is the PRISM paper's rank ANOVA (its Fig. 3b): ranked expression is regressed on the ranked fractions.

    Parameters
    ----------
    data
        Samples with a decomposition.
    {key: fit}
    parts
        The parts to measure. By default, all that have a layer.
    min_fraction
        For each part, only samples in which it has this fraction are used, before and after alike.
    {layer: fit}
    {key_added}
    {mod}
    {n_jobs}
    {copy}

    Returns
    -------
    None, or the copy. It writes genes x parts tables in `varm`, such as ``varm["variance_explained_before"]`` and
    ``varm["variance_explained_after"]``, which :func:`unbulk.get.variance_explained` joins.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.variance_explained(bulk)
    >>> row = ub.get.variance_explained(bulk, part="Fibroblast").set_index("gene").loc["COL1A1"]
    >>> bool(row["before"] > row["after"])
    True
    """
    require_share(min_fraction, "min_fraction")
    data = working_copy(data, copy=copy)
    decomposition = read_decomposition(data, key, mod=mod)
    adata = decomposition.adata
    require_writable(adata, key_added, "variance_explained")
    signals = find_signals(data, decomposition.key, layer=layer, mod=mod)
    entry, varm = explain_variance(signals, decomposition, parts, min_fraction, n_jobs)
    write_result(adata, key_added, "variance_explained", entry, varm=varm)
    return data if copy else None
