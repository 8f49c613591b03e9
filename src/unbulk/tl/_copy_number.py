"""Estimate copy number from expression alone."""

from __future__ import annotations

from typing import TYPE_CHECKING

from unbulk._copy_number.adapter import KIND, estimate, slots
from unbulk._copy_number.estimate import ANEUPLOID
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, require_unique_samples, working_copy
from unbulk._core.results import require_writable, write_result
from unbulk._io.expression import expression
from unbulk._io.normals import normal_mask

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from unbulk._core.inputs import Data


@shared_parameters
def copy_number(
    data: Data,
    *,
    normal: str | ArrayLike | None = None,
    layer: str | None = None,
    unit: str | None = None,
    mod: str | None = None,
    key_added: str = "aneuploidy",
    n_jobs: int | None = None,
    copy: bool = False,
) -> Data | None:
    """Estimate each chromosome arm's copy number, and an aneuploidy score, from human expression alone.

    A shipped model of diploid expression takes out what tissue, cancer type and pipeline explain. What neighbouring
    genes still share is copy number. Each sample is estimated on its own, so one is enough.

    A score over 0.03 is evidence of cancer. A lower one does not rule it out, since some cancers have flat genomes.

    Parameters
    ----------
    data
        Samples x genes of the whole transcriptome.
    normal
        A boolean `obs` column or mask of normal samples from the same pipeline. Their median is taken off every
        sample, which helps with a pipeline far from poly(A) RNA-seq.
    {layer}
    unit
        The input's unit, where it cannot be recognised. Only a logarithm matters: counts and TPM are treated alike.
    {mod}
    {key_added}
    {n_jobs}
    {copy}

    Returns
    -------
    With the default key:

    ``obs["aneuploidy"]``
        The genome's mean absolute log2 ratio, less what noise could give. It grows with purity and with the share of
        the genome that is altered.
    ``obs["aneuploidy_noise"]``, ``obs["aneuploidy_status"]``
        An arm's usual standard error; and "measured", or why the sample is NaN.
    ``obsm["aneuploidy_arms"]``, ``obsm["aneuploidy_errors"]``, ``obsm["aneuploidy_windows"]``
        What :func:`unbulk.get.copy_number` returns.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk = ub.datasets.endometrial_cohort()["rna"]
    >>> ub.tl.copy_number(bulk)
    >>> bool(bulk.obs.query("normal")["aneuploidy"].max() < 0.03)
    True
    >>> bulk.obs.groupby("subtype", observed=True)["aneuploidy"].median().idxmax()
    'CNV_high'
    """
    data = working_copy(data, copy=copy)
    adata = modality(data, mod)
    require_writable(adata, key_added, KIND)
    require_unique_samples(adata)
    source, is_normal = expression(adata, layer=layer, unit=unit), normal_mask(data, normal, mod)
    estimator, result = estimate(adata, source, is_normal, n_jobs=n_jobs)
    params = {"layer": layer, "unit": source.unit, "normal": normal if isinstance(normal, str) else None}
    uns = {"params": params, "n_genes": len(estimator.genes), "n_normals": int(is_normal.sum()), "threshold": ANEUPLOID}
    write_result(adata, key_added, KIND, uns, **slots(estimator, result, adata.obs_names))
    return data if copy else None
