"""Cancer and stroma expression from purity."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, require_choice, working_copy
from unbulk._core.results import require_writable
from unbulk._stats.bootstrap import require_bootstrap_settings
from unbulk._tumeric.adapter import read_problem, write_fit
from unbulk._tumeric.regression import decompose

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from unbulk._core.inputs import Data
    from unbulk._tumeric.adapter.calls import Calls


@shared_parameters
def tumeric(
    bulk: Data,
    purity_key: str = "purity",
    *,
    model: Literal["linear", "paper"] = "linear",
    unit: str | None = None,
    groupby: str | None = None,
    normal: str | ArrayLike | None = None,
    cna: Calls | None = None,
    purity_sd: str | float | None = None,
    rna_ratio: float | None = None,
    patient_key: str | Literal[False] | None = None,
    n_bootstraps: int = 1000,
    confidence: float = 0.95,
    layer: str | None = None,
    mod: str | None = None,
    key_added: str = "tumeric",
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> Data | None:
    """Split a cohort of tumours into cancer and stroma by regressing each gene on purity.

    A tumour of purity p is modelled as p x cancer + (1 - p) x stroma, so each gene's line, followed to purities 1 and
    0, gives its mean expression in the two. No single-cell data is needed, but purity has to vary between the tumours.

    Parameters
    ----------
    bulk
        Samples x genes: dense, sparse, backed or a Dask array.
    purity_key
        The `obs` column of purities, from 0 to 1. If :func:`unbulk.tl.purity` made it from this RNA, each gene is
        regressed on a purity that was made without it. In a MuData, another modality's purity serves too.
    model
        ``"linear"`` mixes on the linear scale and weighs samples by their variance. Where purity is only a rough guide
        to the cancer cells' fraction of the RNA, as it usually is, each side's marker genes refine and scale it.
        Each gene's line is then weighed against what single-cell atlases know of the gene.
        ``"paper"`` is the published fit: non-negative least squares of log2(FPKM + 1) on purity as it is.
    unit
        What the values are, where neither `pp.read_bulk` nor the values tell: ``"counts"`` (scaled to CPM), ``"cpm"``,
        ``"tpm"``, ``"fpkm"`` or ``"linear"`` (used as given), a logarithm such as ``"log2(tpm+1)"`` (undone), or
        ``"log_ratio"`` for protein, which is fitted as it is, with negatives and gaps.
    groupby
        The `obs` column of groups, such as cancer types, that get a fit of their own. Results without a group are then
        the medians across the groups.
    normal
        A boolean `obs` column or mask of normal tissue, which stays out of the fit and is averaged as ``normal``.
        If most normal samples are in a group of tumours, each group with three or more has its own; otherwise they are
        shared. Without it, samples that a TCGA barcode or a column such as `sample_type` calls normal stay out too.
    cna
        Gene-level copy-number calls (0 for diploid, as GISTIC's -2 to 2, or numbers of copies): a DataFrame either way
        round or its file, an AnnData, or a modality's or layer's name. Genes that follow them get the two-step fit.
        Without DNA, pass the table of :func:`unbulk.get.copy_number`, or that result's key.
    purity_sd
        The standard deviation of the error in purity, as a number or an `obs` column. By default, what
        :func:`unbulk.tl.purity` stored, if anything. 0 turns the correction off.
    rna_ratio
        The RNA of a cancer cell over that of a stromal cell. By default it is estimated where the cohort clearly shows
        one, and 1 otherwise. Pass 1 if purity is a fraction of RNA already. With this or `purity_sd`, the marker
        genes are not used.
    {patient_key: design}
    n_bootstraps
        The number of bootstrap draws; 0 gives no intervals and no tests.
    {confidence}
    {layer}
    {mod}
    {key_added}
    {rng}
    {n_jobs}
    {copy}

    Returns
    -------
    None, or the copy. With the default key, these are written:

    ``varm["tumeric_mean"]``, ``["tumeric_sd"]``, ``["tumeric_lower"]``, ``["tumeric_upper"]``
        Cohort means on the linear scale, with their bootstrap SD and interval. Read them with
        :func:`unbulk.get.mean_profiles`.
    ``varm["tumeric_at_zero"]``
        Where the line alone ends at or below zero, so that the gene's prior, or in the paper's model the bound, and not
        the data, sets the estimate.
    ``varm["tumeric_free"]``, ``["tumeric_free_sd"]``
        The ends without that bound, on the scale of the fit, for :func:`unbulk.get.specificity`.
    ``var["tumeric_two_step"]``, ``varm["tumeric_two_step"]``, ``["tumeric_copy_number_r"]``
        With `cna`: the genes that the copy-number step changed, and each gene's correlation with its calls.
    ``obsm["tumeric_fractions"]``, ``layers["tumeric_cancer"]``, ``layers["tumeric_stroma"]``
        Each tumour's fractions of RNA, and the parts' contributions, which sum to the input with any logarithm undone.
    ``obs["tumeric_status"]``, ``obs["tumeric_scale"]``
        ``"converged"``, or why the sample stayed out and is NaN; the factor from its values to the unit of the means.
    ``uns["tumeric"]``
        The settings, with the RNA ratio, whether the fractions were ``anchored`` in marker genes, and under
        ``"cohorts"`` each group's size and purity.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, _ = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity", groupby="subtype")
    >>> ub.get.mean_profiles(bulk).loc[["EPCAM", "CD3D"]].idxmax(axis=1).tolist()
    ['cancer', 'stroma']
    """
    require_choice(model, ("linear", "paper"), "model")
    require_bootstrap_settings(n_bootstraps, confidence)
    if model == "paper" and (purity_sd is not None or rna_ratio is not None):
        raise ValueError("`model='paper'` takes purity as it is. Leave out `purity_sd` and `rna_ratio`, or `model`.")
    if rna_ratio is not None and not 0 < rna_ratio < np.inf:
        raise ValueError(f"`rna_ratio` must be a positive number, not {rna_ratio!r}.")
    bulk = working_copy(bulk, copy=copy)
    adata = modality(bulk, mod)
    require_writable(adata, key_added, "decomposition")
    settings = {"model": model, "purity_key": purity_key, "purity_sd": purity_sd, "groupby": groupby}
    settings |= {"patient_key": patient_key, "layer": layer, "n_bootstraps": n_bootstraps, "level": confidence}
    settings["seed"] = int(np.random.default_rng(rng).integers(2**62))
    problem = read_problem(bulk, settings, unit=unit, normal=normal, cna=cna, mod=mod, n_jobs=n_jobs)
    write_fit(adata, key_added, problem, decompose(problem, rna_ratio, n_jobs))
    return bulk if copy else None
