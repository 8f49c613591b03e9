"""Each part's expression, by sample and on average."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from anndata import AnnData

from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.obs import obs_table
from unbulk._core.parts import part_profiles

if TYPE_CHECKING:
    import pandas as pd

    from unbulk._core.inputs import Data


@shared_parameters
def profiles(
    data: Data, part: str, *, key: str | None = None, normalize: bool = True, mod: str | None = None
) -> AnnData:
    """Return one part's expression in each sample, ready for scanpy.

    The parts of a gene are split from one number, so a change in one part leaks into the others. To compare groups,
    use :func:`unbulk.tl.differential`, not a test on these values.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.prism` or :func:`unbulk.tl.tumeric`.
    part
        A cell type, or ``"cancer"`` or ``"stroma"``.
    key
        The decomposition's key; needed only if there are several.
    normalize
        True gives the profile within the part, in CPM. False gives the part's contribution to the input, which
        already includes its share. Log ratios of protein have no total, and are divided by the share instead.
    {mod}

    Returns
    -------
    Samples x covered genes: dense, sparse or lazy, like the input. It has the bulk's `obs`, `var` and coordinates, the
    part's share in ``obs["fraction"]``, and ``var["reliability"]`` where the fit gives one.
    A sample that could not be fitted is NaN.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> cancer = ub.get.profiles(bulk, "Cancer")
    >>> round(float(cancer.X[0].sum()), -2)
    1000000.0
    """
    decomposition = read_decomposition(data, key, mod=mod)
    adata, genes = decomposition.adata, np.flatnonzero(decomposition.covered)
    values = part_profiles(decomposition, part, normalize=normalize)
    obs, var = obs_table(data, mod), adata.var.iloc[genes].copy()
    if "fraction" not in obs:
        obs["fraction"] = decomposition.fractions[str(part)]
    if decomposition.has("varm", "reliability"):
        var["reliability"] = decomposition.gene_table("reliability")[str(part)].to_numpy()[genes]
    obsm = {name: adata.obsm[name].copy() for name in ("spatial",) if name in adata.obsm}
    uns = {name: adata.uns[name] for name in ("spatial",) if name in adata.uns}
    return AnnData(values, obs=obs, var=var, obsm=obsm, uns=uns)


@shared_parameters
def mean_profiles(
    data: Data, *, key: str | None = None, group: str | None = None, mod: str | None = None
) -> pd.DataFrame:
    """Return each part's mean expression in the cohort, or in one group.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.prism` or :func:`unbulk.tl.tumeric`.
    key
        The decomposition's key; needed only if there are several.
    group
        One of the groups that the fit was given with `groupby`.
    {mod}

    Returns
    -------
    Genes x parts (and `normal`, if the fit had normal samples), on a linear scale: CPM for counts. A gene that is zero
    in every sample is 0, and any other that is not covered is NaN. The means are those of the samples that were
    fitted, and do not follow later subsetting.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.get.mean_profiles(bulk).loc["COL1A1"].idxmax()
    'Fibroblast'
    """
    decomposition = read_decomposition(data, key, mod=mod)
    if group is not None and not decomposition.groups:
        raise KeyError(f"This fit has no group {group!r}. Run `tl.{decomposition.method}` again with `groupby=`.")
    return decomposition.gene_table("mean", group)
