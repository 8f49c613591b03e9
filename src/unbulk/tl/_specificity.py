"""Score each gene's cell-type specificity, and check the scores on known genes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import require_known, working_copy
from unbulk._core.results import require_writable, write_result
from unbulk._differential.adapter.specificity import score_specificity
from unbulk._stats.signals import find_signals

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from unbulk._core.inputs import Data


@shared_parameters
def specificity(
    data: Data,
    *,
    key: str | None = None,
    markers: Mapping[str, Sequence[str]] | None = None,
    housekeeping: Sequence[str] | None = None,
    layer: str | None = None,
    key_added: str = "specificity",
    mod: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> Data | None:
    """Score how specific each gene is to one cell type, and make the PRISM paper's checks of that (its Fig. 3a).

    A split profile is only safe to correlate with other types' fractions for genes that the type alone expresses. The
    reference cannot vouch for that, as it may lack a state, so each gene is also regressed on the fractions in the
    bulk.

    Parameters
    ----------
    data
        Samples with a decomposition.
    {key: fit}
    markers
        Known genes of some types. Each should be higher in its type than in every other, and than in the bulk.
    housekeeping
        Genes that should be less specific than others of their level. By default, 32 common normalisers of qPCR.
    {layer: fit}
    {key_added}
    {mod}
    {n_jobs}
    {copy}

    Returns
    -------
    None, or the copy. It writes ``var["specificity"]`` and the other columns of :func:`unbulk.get.specificity`, such
    as ``var["specificity_cell_type"]``, and the checks in ``uns["specificity"]``.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.specificity(bulk, markers={"Cancer": ["EPCAM"], "T cell": ["CD3D"]})
    >>> bulk.var.loc["CD3D", "specificity_cell_type"]
    'T cell'
    """
    data = working_copy(data, copy=copy)
    decomposition = read_decomposition(data, key, mod=mod)
    adata, parts = decomposition.adata, decomposition.parts
    require_writable(adata, key_added, "specificity")
    for part in markers or ():
        require_known(str(part), parts, "part")
    signals = find_signals(data, decomposition.key, layer=layer, mod=mod)
    entry, var = score_specificity(signals, decomposition, markers, housekeeping, n_jobs)
    write_result(adata, key_added, "specificity", entry, var=var)
    return data if copy else None
