"""Test which genes differ between groups, and in which cell type."""

from __future__ import annotations

from typing import TYPE_CHECKING

from unbulk._core.arguments import require_level
from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import working_copy
from unbulk._core.results import require_writable, write_result
from unbulk._differential.adapter.genes import compare_genes

if TYPE_CHECKING:
    from collections.abc import Sequence

    from unbulk._core.inputs import Data


@shared_parameters
def differential(
    data: Data,
    groupby: str,
    *,
    reference: object,
    key: str | None = None,
    covariates: str | Sequence[str] = (),
    patient_key: str | None = None,
    n_factors: int = 8,
    level: float = 0.95,
    layer: str | None = None,
    key_added: str = "differential",
    mod: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> Data | None:
    """Test which genes differ between groups within each cell type, and not merely through the types' shares.

    The test is of share-by-group terms in the observed bulk. It does not use the split profiles, in which a change
    of one type shows in all, so it also works after ``profiles=False``. Run it on all genes: they correct each
    other for depth, for error in the shares and for hidden factors.

    Parameters
    ----------
    data
        Samples with a decomposition.
    groupby
        The `obs` column of the groups. Samples with no group, covariate or shares are left out.
    reference
        The group that each other group is compared with.
    key
        The decomposition, where there are several.
    covariates
        `obs` columns to adjust for: numbers or labels. Each may act on a whole gene, or in its main types.
    patient_key
        The `obs` column that marks paired or repeated samples.
    n_factors
        The most hidden factors to adjust for, such as subtypes or unrecorded batches. A factor in which the groups
        differ by more than chance is never adjusted for.
    level
        The coverage of the intervals.
    layer
        The layer that holds the bulk. By default, the one that was decomposed.
    {key_added}
    {mod}
    {n_jobs}
    {copy}

    Returns
    -------
    None, or the copy. The table of :func:`unbulk.get.differential` is in ``uns[key_added]["table"]``, and each
    comparison's numbers of samples, tested genes and factors are in ``uns[key_added]["comparisons"]``.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.differential(bulk, "phase", reference="before", covariates=["site"], patient_key="patient")
    >>> ub.get.differential(bulk).query("padj < 0.05")["cell_type"].mode().item()
    'Cancer'
    """
    require_level(level)
    if n_factors < 0:
        raise ValueError(f"`n_factors` must be 0 or more, not {n_factors}.")
    data = working_copy(data, copy=copy)
    decomposition = read_decomposition(data, key, mod=mod)
    require_writable(decomposition.adata, key_added)
    entry = compare_genes(
        data,
        decomposition,
        groupby,
        reference=reference,
        covariates=covariates,
        patient_key=patient_key,
        n_factors=n_factors,
        level=level,
        layer=layer,
        mod=mod,
        n_jobs=n_jobs,
    )
    write_result(decomposition.adata, key_added, "differential", entry)
    return data if copy else None
