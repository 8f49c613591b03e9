"""Take bulk samples apart by fractions that were measured elsewhere."""

from __future__ import annotations

from typing import TYPE_CHECKING

from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, obs_groups, require_known, require_unique_samples, working_copy
from unbulk._core.parts import cell_sizes
from unbulk._core.results import require_writable
from unbulk._io.expression import linear_expression
from unbulk._io.fractions import read_fractions
from unbulk._prism.adapter.given import store_given
from unbulk._prism.adapter.result import layer_types

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from os import PathLike

    import pandas as pd

    from unbulk._core.inputs import Data


@shared_parameters
def from_fractions(
    bulk: Data,
    fractions: pd.DataFrame | pd.Series | str | PathLike[str],
    *,
    malignant: str | None = None,
    other: bool | None = None,
    rna_per_cell: Mapping[str, float] | pd.Series | None = None,
    profiles: bool | Sequence[str] = True,
    groupby: str | None = None,
    layer: str | None = None,
    unit: str | None = None,
    mod: str | None = None,
    key_added: str = "given",
    n_jobs: int | None = None,
    copy: bool = False,
) -> Data | None:
    """Make a decomposition from another tool's, a cytometer's or a pathologist's fractions.

    Each part's expression is learned from how the genes follow the fractions across the samples, so it needs a cohort
    whose fractions vary, and several times more samples than parts. See :doc:`/methods/by_shares`.

    Parameters
    ----------
    bulk
        Counts or another linear unit, samples x genes: dense, sparse, backed or a Dask array.
    fractions
        A table or its file: samples x parts, parts x samples, or a row for each sample and part. It may hold fractions,
        percentages or numbers of cells. Samples are joined by name. Text columns, and statistics such as CIBERSORTx's,
        are left out.
    malignant
        The part that holds the cancer cells.
    other
        Whether what a sample's fractions leave of 100% is a part called ``"other"``; if not, they are rescaled. By
        default it is for a single part, and where the rest differs between samples and averages over 5%.
    rna_per_cell
        For fractions of cells: the relative RNA content of a cell of each part, by which they become fractions of RNA.
    profiles
        Which parts get a layer: all, none, or a list. Mean profiles are written in any case.
    groupby
        The `obs` column of groups that get mean profiles of their own. It does not change the fit.
    {layer}
    {unit}
    {mod}
    {key_added}
    {n_jobs}
    {copy}

    Returns
    -------
    None, or the copy. With the default key, it writes:

    ``obsm["given_fractions"]``, ``obs["given_status"]``
        The fractions, summing to 1. A sample without fractions or reads is NaN, with the reason.
    ``layers["given_{part}"]``
        The part's contribution. The parts sum to the input.
    ``varm["given_mean"]``, ``varm["given_sd"]``, ``varm["given_reliability"]``
        Each part's mean profile per million, its standard error, and :func:`unbulk.get.reliability`.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, _ = ub.datasets.simulated_tumours()
    >>> ub.tl.from_fractions(bulk, 100 * bulk.obsm["true_fractions"], malignant="Cancer")
    >>> ub.get.mean_profiles(bulk).loc["COL1A1"].idxmax()
    'Fibroblast'
    """
    data = working_copy(bulk, copy=copy)
    adata = modality(data, mod)
    require_writable(adata, key_added, "decomposition")
    require_unique_samples(adata)
    shares = read_fractions(fractions, adata.obs_names, other=other)
    parts, malignant = list(shares.columns), None if malignant is None else str(malignant)
    if malignant is not None:
        require_known(malignant, parts, "`malignant` part")
    sizes = None if rna_per_cell is None else cell_sizes(rna_per_cell, parts)
    if sizes is not None:
        shares = (shares * sizes).div(shares @ sizes, axis=0)
    groups = None if groupby is None else obs_groups(data, groupby, mod=mod)
    source = linear_expression(adata, layer=layer, unit=unit, what="input")
    store_given(
        adata,
        key_added,
        source,
        fractions=shares,
        malignant=malignant,
        rna_per_cell=sizes,
        types=layer_types(profiles, parts, source.matrix),
        groups=groups,
        params={"layer": layer, "unit": source.quantity, "groupby": groupby},
        n_jobs=n_jobs,
    )
    return data if copy else None
