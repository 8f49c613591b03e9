"""Test which genes differ between groups, and in which cell type."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from unbulk._core.arguments import require_probability
from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import working_copy
from unbulk._core.results import require_writable, write_result
from unbulk._differential.adapter.genes import compare_genes
from unbulk._differential.adapter.source import read_source
from unbulk._stats.design import read_design

if TYPE_CHECKING:
    from collections.abc import Sequence

    from unbulk._core.inputs import Data
    from unbulk._io.gene_sets import GeneSets


@shared_parameters
def differential(
    data: Data,
    groupby: str,
    *,
    reference: object = None,
    key: str | None = None,
    covariates: str | Sequence[str] = (),
    patient_key: str | Literal[False] | None = None,
    gene_sets: GeneSets | None = None,
    n_factors: int = 15,
    confidence: float = 0.95,
    layer: str | None = None,
    key_added: str = "differential",
    mod: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> Data | None:
    """Test which genes differ between groups within each cell type, and not merely through the types' fractions.

    It first asks whether a gene changed in the observed bulk beyond what composition explains, and then in which type.
    It does not use the split profiles, so it also works after ``profiles=False``. Run it on all genes: they correct
    each other for depth, for error in the fractions and for hidden factors.

    Parameters
    ----------
    data
        Samples with a decomposition.
    {groupby: design}
    {reference: design}
    {key: fit}
    {covariates}
    {patient_key: design}
    gene_sets
        Also test these pathways in each type: a GMT file, a dict of lists, or a table with `source` and `target`.
    n_factors
        The most hidden factors to adjust for, such as subtypes or unrecorded batches. None is adjusted for if that
        would hide a difference between the groups.
    {confidence}
    {layer: fit}
    {key_added}
    {mod}
    {n_jobs}
    {copy}

    Returns
    -------
    None, or the copy. ``uns[key_added]`` holds the tables of :func:`unbulk.get.differential` as ``"table"`` and
    ``"gene_sets"``, and each comparison's numbers of samples, tested genes and factors as ``"comparisons"``.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.differential(bulk, "phase", reference="before", covariates=["site"], patient_key="patient")
    >>> ub.get.differential(bulk).query("padj < 0.05")["cell_type"].mode().item()
    'Cancer'
    """
    require_probability(confidence)
    if n_factors < 0:
        raise ValueError(f"`n_factors` must be 0 or more, not {n_factors}.")
    data = working_copy(data, copy=copy)
    decomposition = read_decomposition(data, key, mod=mod)
    require_writable(decomposition.adata, key_added, "differential")
    source = read_source(data, decomposition, layer=layer, mod=mod, n_jobs=n_jobs)
    design = read_design(
        data, groupby, source.shares, reference=reference, covariates=covariates, patient_key=patient_key, mod=mod
    )
    entry = compare_genes(source, design, gene_sets, n_factors=n_factors, level=confidence, n_jobs=n_jobs)
    entry["params"] = design.params | {
        "key": decomposition.key,
        "n_factors": n_factors,
        "level": confidence,
        "layer": layer,
    }
    write_result(decomposition.adata, key_added, "differential", entry)
    return data if copy else None
