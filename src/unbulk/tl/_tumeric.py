"""Cancer and stroma expression from purity."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from unbulk._core.decomposition import write_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, preview, require_choice, require_unique_samples, working_copy
from unbulk._core.log import logger
from unbulk._core.results import require_writable
from unbulk._io.expression import expression
from unbulk._io.genes import gene_symbols
from unbulk._io.normals import normal_mask
from unbulk._io.units import LOG_RATIO
from unbulk._stats.bootstrap import require_bootstrap_settings
from unbulk._tumeric.adapter import CONVERGED, WHOLE_COHORT, check_design, sort_samples
from unbulk._tumeric.calls import pack_calls, read_calls
from unbulk._tumeric.plan import TABLES
from unbulk._tumeric.regression import (
    cohort_ratio,
    make_plan,
    over_genes,
    sample_scales,
    sample_shares,
    split_samples,
)
from unbulk._tumeric.shares import RnaRatio, reliability

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from unbulk._core.inputs import Data
    from unbulk._tumeric.adapter import Tumours
    from unbulk._tumeric.calls import Calls
    from unbulk._tumeric.plan import Plan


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
    patient_key: str | None = None,
    n_bootstraps: int = 1000,
    level: float = 0.95,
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
        ``"linear"`` mixes on the linear scale, weighs samples by their variance, and corrects for error in purity and
        for the RNA content of cancer cells. ``"paper"`` is the published fit: non-negative least squares on
        log2(x + 1).
    unit
        What the values are, where neither `pp.read_bulk` nor the values tell: ``"counts"`` (scaled to CPM), ``"cpm"``,
        ``"tpm"``, ``"fpkm"`` or ``"linear"`` (used as given), a logarithm such as ``"log2(tpm+1)"`` (undone), or
        ``"log_ratio"`` for protein, which is fitted as it is, with negatives and gaps.
    groupby
        The `obs` column of groups that get a fit of their own, beside the whole cohort's.
    normal
        A boolean `obs` column or mask of normal tissue, which stays out of the fit and is averaged as ``normal``.
        If every normal sample is in a group of tumours, each group has its own normals; otherwise they are shared.
    cna
        Gene-level copy-number calls (0 for diploid, as GISTIC's -2 to 2, or numbers of copies): a DataFrame either way
        round, an AnnData, or the name of a modality or layer. Genes that follow them get the paper's two-step fit.
    purity_sd
        The standard deviation of the error in purity, as a number or an `obs` column. By default, what
        :func:`unbulk.tl.purity` stored, if anything. 0 turns the correction off.
    rna_ratio
        The RNA of a cancer cell over that of a stromal cell. By default it is estimated where the cohort clearly shows
        one, and 1 otherwise. Pass 1 if purity is a share of RNA already.
    patient_key
        The `obs` column of patients, whose samples are then resampled together.
    n_bootstraps
        The number of bootstrap draws; 0 gives no intervals and no tests.
    level
        The level of the intervals.
    layer
        The layer to use instead of X.
    {mod}
    {key_added}
    rng
        The seed or generator of the draws.
    {n_jobs}
    {copy}

    Returns
    -------
    None, or the copy. With the default key, these are written:

    ``varm["tumeric_mean"]``, ``["tumeric_sd"]``, ``["tumeric_lower"]``, ``["tumeric_upper"]``
        Cohort means on the linear scale, with their bootstrap SD and interval. Read them with
        :func:`unbulk.get.mean_profiles` and :func:`unbulk.get.estimates`.
    ``varm["tumeric_at_zero"]``
        Where the line ends at or below zero, so that the bound, and not the data, sets the estimate.
    ``varm["tumeric_free"]``, ``["tumeric_free_sd"]``
        The ends without that bound, on the scale of the fit, for :func:`unbulk.get.contrasts`.
    ``var["tumeric_two_step"]``, ``varm["tumeric_two_step"]``, ``["tumeric_copy_number_r"]``
        With `cna`: the genes that the copy-number step changed, and each gene's correlation with its calls.
    ``obsm["tumeric_fractions"]``, ``layers["tumeric_cancer"]``, ``layers["tumeric_stroma"]``
        Each tumour's shares of RNA, and the parts' contributions, which sum to the input with any logarithm undone.
    ``obs["tumeric_status"]``, ``obs["tumeric_scale"]``
        ``"converged"``, or why the sample stayed out and is NaN; the factor from its values to the unit of the means.
    ``uns["tumeric"]``
        The settings, with the RNA ratio that was used, and under ``"cohorts"`` each group's size and purity.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, _ = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity", groupby="subtype")
    >>> ub.get.mean_profiles(bulk).loc[["EPCAM", "CD3D"]].idxmax(axis=1).tolist()
    ['cancer', 'stroma']
    """
    require_choice(model, ("linear", "paper"), "model")
    require_bootstrap_settings(n_bootstraps, level)
    if model == "paper" and (purity_sd is not None or rna_ratio is not None):
        raise ValueError("`model='paper'` takes purity as it is. Leave out `purity_sd` and `rna_ratio`, or `model`.")
    if rna_ratio is not None and not 0 < rna_ratio < np.inf:
        raise ValueError(f"`rna_ratio` must be a positive number, not {rna_ratio!r}.")
    bulk = working_copy(bulk, copy=copy)
    adata = modality(bulk, mod)
    require_writable(adata, key_added)
    require_unique_samples(adata)
    source = expression(adata, layer=layer, unit=unit)
    params: dict[str, Any] = {
        "model": model,
        "purity_key": purity_key,
        "purity_sd": purity_sd,
        "groupby": groupby,
        "patient_key": patient_key,
        "layer": layer,
        "unit": source.unit,
        "quantity": "cpm" if source.quantity == "counts" else source.quantity,
        "signed": source.quantity == LOG_RATIO,
        "n_bootstraps": n_bootstraps,
        "level": level,
        "seed": int(np.random.default_rng(rng).integers(2**62)),
    }
    scale = sample_scales(source, n_jobs)
    tumours = sort_samples(bulk, params, normal_mask(bulk, normal, mod), ~np.isnan(scale), mod)
    check_design(tumours, params)
    calls = None if cna is None else read_calls(bulk, cna, mod=mod)
    ratio = RnaRatio(1.0 if rna_ratio is None or tumours.is_rna_share else float(rna_ratio))
    if rna_ratio is None and not (model == "paper" or params["signed"] or tumours.is_rna_share):
        ratio = cohort_ratio(source, scale, tumours, n_jobs)
    params |= {"rna_ratio": ratio.value, "rna_ratio_log_sd": ratio.log_sd, "purity_from_rna": tumours.from_rna}
    _report(tumours, params)

    plan = make_plan(source, scale, tumours, params)
    (found,) = over_genes(plan.tables, source.matrix, np.arange(adata.n_vars), tumours.folds, calls, n_jobs=n_jobs)
    tables = dict(zip(TABLES, found.swapaxes(0, 1), strict=True))
    layers = split_samples(source.matrix, plan, tumours.folds, tables["mean"], tables.pop("variance"), n_jobs)
    tables["at_zero"] = (tables["free"] <= 0) & (not params["signed"])
    tables["two_step"] = tables["two_step"] == 1
    covered = ~np.isnan(tables["mean"][:, 0, 0])
    var = {"status": pd.Categorical(np.where(covered, "fitted", "too few values"))}
    extra: dict[str, Any] = {"cohorts": _describe(tumours, plan), "n_samples": adata.n_obs}
    if calls is None:
        del tables["two_step"], tables["copy_number_r"]
    else:
        changed = var["two_step"] = tables["two_step"].any(axis=(1, 2))
        extra["calls"] = pack_calls(calls[changed], adata.var_names[changed], adata.obs_names)
        symbols = gene_symbols(adata.var)[changed]
        logger.info("The copy-number step changed %d gene(s): %s.", len(symbols), preview(symbols))
    share = sample_shares(plan, len(tumours.purity))[0][:, 0]
    cell_size = rna_ratio if tumours.is_rna_share else ratio.value
    write_decomposition(
        adata,
        key_added,
        method="tumeric",
        parts=["cancer", "stroma"],
        malignant="cancer",
        sample_tables={"fractions": np.column_stack([share, 1 - share])},
        gene_tables=tables,
        layers=dict(zip(["cancer", "stroma"], layers, strict=True)),
        covered=covered,
        obs={"status": pd.Categorical(tumours.status), "scale": scale},
        var=var,
        params=params,
        rna_per_cell=None if cell_size is None else np.array([cell_size, 1.0]),
        groups=tumours.groups,
        has_normal=plan.n_columns == 3,
        extra=extra,
    )
    return bulk if copy else None


def _report(tumours: Tumours, params: dict[str, Any]) -> None:
    left_out = pd.Series(tumours.status[tumours.status != CONVERGED]).value_counts()
    reasons = "".join(f"; {count} left out ({reason})" for reason, count in left_out.items())
    logger.info("Fitting %d tumours, read as %s%s.", len(tumours.members[0]), params["unit"], reasons)
    if tumours.from_rna:
        logger.info("Purity came from this RNA, so each gene is regressed on a purity that was made without it.")
    if (noise := tumours.noise[tumours.members[0]]).any():
        logger.info("Correcting for an error in purity of SD %.2g.", np.sqrt(noise.mean()))
    if params["rna_ratio_log_sd"]:
        logger.info("The cohort shows %.2f times a stromal cell's RNA in a cancer cell.", params["rna_ratio"])
    if any(rows is not tumours.normals[0] for rows in tumours.normals) and len(tumours.normals[0]):
        without = [group for group, rows in zip(tumours.groups, tumours.normals[1:], strict=True) if not len(rows)]
        logger.info("Each group has its own normal samples; groups without any: %s.", preview(without))


def _describe(tumours: Tumours, plan: Plan) -> pd.DataFrame:
    """Tabulate the whole cohort and each group; `*_leverage` is the variance at that end, given a residual one of 1."""
    rows = []
    for members, normals, cohort in zip(tumours.members, tumours.normals, plan.cohorts, strict=True):
        row: dict[str, Any] = {
            "n_samples": len(members),
            "n_patients": len(set(tumours.patients[members])),
            "n_normals": len(normals),
        }
        if cohort is not None:
            purity, x = tumours.purity[0, members], cohort.shares[0]
            row |= {
                "purity_mean": purity.mean(),
                "purity_sd": purity.std(ddof=1),
                "purity_reliability": reliability(purity, tumours.noise[members]),
                "cancer_share": x.mean(),
                "cancer_leverage": (1 + (1 - x.mean()) ** 2 / x.var()) / row["n_patients"],
                "stroma_leverage": (1 + x.mean() ** 2 / x.var()) / row["n_patients"],
            }
        rows.append(row | {"status": tumours.obstacle(members) or CONVERGED})
    table = pd.DataFrame(rows)
    table.insert(0, "group", [WHOLE_COHORT, *tumours.groups])
    return table
