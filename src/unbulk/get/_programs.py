"""Programmes and niches."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd
from anndata import AnnData

from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality
from unbulk._core.obs import obs_table
from unbulk._programs.adapter.niches import read_niches
from unbulk._programs.adapter.programs import read_programs

if TYPE_CHECKING:
    from unbulk._core.inputs import Data


@shared_parameters
def programs(data: Data, *, key: str | None = None, mod: str | None = None) -> AnnData:
    """Return the programmes' scores, genes and names.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.programs` or :func:`unbulk.tl.project`.
    {key}
    {mod}

    Returns
    -------
    Samples x programmes, with the scores in `X`, and the object's `obs` and coordinates. ``varm["genes"]`` is a
    DataFrame of the genes' weights, which sum to 1. Each programme is called as its column in the object's `obs`, so
    that name goes into :func:`unbulk.tl.differential`, :func:`unbulk.tl.survival` and scanpy. `var` has:

    `name`, `cell_type`, `top_genes`
        What the programme is called, whose it is, and its ten leading genes.
    `gene_set`, `gene_set_pvalue`
        The set that named it, if any, and the hypergeometric test of its 50 leading genes.
    `stability`
        The correlation of its weights between halves of the data.
    `variance_explained`
        Its share of the variance that composition leaves. Programmes overlap, so these do not add up.
    `reliability`
        How far its genes speak of this part, from 0 to 1.
    `weight_found`
        After :func:`unbulk.tl.project`: the share of its weight on genes that this object has.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity")
    >>> ub.tl.programs(bulk, "cancer")
    >>> genes = ub.get.programs(bulk).varm["genes"]
    >>> genes.loc["programs_hypoxia"].idxmax() in bulk.uns["gene_sets"]["hypoxia"]
    True
    """
    adata = modality(data, mod)
    _, found, scores = read_programs(adata, key)
    var = found.table.drop(columns="offset").astype(dict.fromkeys(["name", "gene_set", "top_genes"], "str"))
    var.insert(1, "cell_type", found.part)
    return AnnData(
        scores.to_numpy(float, copy=True),
        obs=obs_table(data, mod).drop(columns=scores.columns),
        var=var,
        varm={"genes": pd.DataFrame(found.weights.T, var.index, adata.var_names, copy=True)},
        obsm={name: adata.obsm[name].copy() for name in ("spatial",) if name in adata.obsm},
        uns={name: adata.uns[name] for name in ("spatial",) if name in adata.uns},
    )


@shared_parameters
def niches(data: Data, *, summary: bool = False, key: str | None = None, mod: str | None = None) -> pd.DataFrame:
    """Return each sample's or spot's fraction in each niche, or a description of the niches.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.niches` or :func:`unbulk.tl.project`.
    summary
        Return a row for each niche instead.
    {key}
    {mod}

    Returns
    -------
    Samples x niches, with rows that sum to 1. Where niches of spots were projected to bulk, this is the estimated
    fraction of the sample's area; elsewhere, the row's membership. The summary has:

    `column`
        The column of `obs` that holds the niche's fractions.
    `fraction`
        Their mean in this object.
    `stability`
        The Jaccard index of its members with those that half of the slides or patients give. Over 0.75 is a sound
        cluster; under 0.6, the cut is arbitrary.
    `n_slides`
        For spots, the slides where it has at least 2% of them.
    a column for each type, state and programme
        Its members' mean fraction or score.

    All but the first two describe the object where the niches were learned.

    Examples
    --------
    >>> import unbulk as ub
    >>> spots, cells = ub.datasets.simulated_sections()
    >>> ub.tl.prism(spots, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.niches(spots, n=3)
    >>> int(ub.get.niches(spots, summary=True).loc["Cancer", "n_slides"])
    4
    """
    _, found, shares = read_niches(modality(data, mod), key)
    names = pd.Index(found.table["name"].astype("str"), name="niche")
    if not summary:
        return shares.set_axis(names, axis=1)
    own = pd.DataFrame({"column": shares.columns, "fraction": shares.mean().to_numpy()}, names)
    profiles = pd.DataFrame(found.profiles, names, list(found.features["name"]))
    return pd.concat([own, found.table.drop(columns="name").set_axis(names), profiles], axis=1)
