"""Contrasts of genes and of crosstalk scores between groups."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import preview
from unbulk._stats.bootstrap import compare
from unbulk._stats.fdr import adjust
from unbulk._tumeric.contrasts import compare_ends, compared_groups, line_ends
from unbulk._tumeric.tumours import CONVERGED
from unbulk.get._crosstalk import ROW, read_crosstalk
from unbulk.get._tumeric import log_scale, long_table, read_tumeric

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from unbulk._core.inputs import Data


@shared_parameters
def contrasts(
    data: Data, group: str, reference: str | Sequence[str] = "rest", *, key: str | None = None, mod: str | None = None
) -> pd.DataFrame:
    """Test which genes differ between groups, in the cancer cells and in the stroma.

    Each group has its own regression on purity, so groups of different purity compare fairly.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.tumeric` with `groupby`.
    group
        The group of interest.
    reference
        The group or groups to compare it with, or ``"rest"``. Several are averaged, weighted by their sizes.
    key
        The fit's key; needed only if there are several TUMERIC fits.
    {mod}

    Returns
    -------
    A row for each `gene` and `part`, most significant first: `mean`, `mean_reference`, `log2fc` (of the means plus 1),
    `pvalue`, and Benjamini-Hochberg's `padj` within the part. The test is of `difference`, which has `lower` and
    `upper` bounds: the gap between the lines' ends before they are held at zero, on the scale of the fit.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, _ = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity", groupby="subtype", patient_key="patient")
    >>> table = ub.get.contrasts(bulk, "basal", "luminal").set_index(["gene", "part"])
    >>> bool(table.loc[("SFRP1", "cancer"), "log2fc"] > 1)
    True
    """
    fit = read_tumeric(data, key, mod)
    cohorts = fit.uns["cohorts"].iloc[1:].set_index("group")
    groups = compared_groups(group, reference, fit.groups, fitted=cohorts.index[cohorts["status"] == CONVERGED])
    if not fit.params["n_bootstraps"]:
        raise ValueError("This fit has no bootstrap draws. Run `tl.tumeric` again without `n_bootstraps=0`.")
    means, free, sd = (
        np.array([fit.gene_table(name, label)[fit.parts].to_numpy() for label in [None, *fit.groups]])
        for name in ("mean", "free", "free_sd")
    )
    positions, n = cohorts.index.get_indexer(groups), cohorts.loc[groups, "n_patients"].to_numpy()
    mean = means[positions + 1].reshape(len(groups), -1)
    others = np.average(mean[1:], axis=0, weights=n[1:])
    columns = {"mean": mean[0], "mean_reference": others, "log2fc": log_scale(fit, mean[0]) - log_scale(fit, others)}
    ends = line_ends(fit, means, free, sd)
    test = compare_ends(ends, positions, n_draws=fit.params["n_bootstraps"], level=fit.params["level"])
    table = long_table(fit, fit.parts, columns | test)
    table["padj"] = table.groupby("part")["pvalue"].transform(lambda pvalues: adjust(pvalues.to_numpy()))
    return table.sort_values("pvalue", kind="stable", ignore_index=True)


@shared_parameters
def crosstalk_contrasts(
    data: Data, group: str, reference: str | Sequence[str] = "rest", *, key: str | None = None, mod: str | None = None
) -> pd.DataFrame:
    """Test which scores differ between groups.

    On TUMERIC's profiles, a score counts as different only as far as one of the pair's genes does too.
    On PRISM's profiles, a change in one cell type leaks into the others, so confirm the sender or the receiver with
    :func:`unbulk.tl.differential`.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.crosstalk`, with groups.
    group
        The group of interest.
    reference
        The group or groups to compare it with, or ``"rest"``. Several are averaged, weighted by their sizes.
    key
        The result's key, if there are several.
    {mod}

    Returns
    -------
    A row for each pair and direction, most significant first: `rc`, `rc_reference`, their `difference` with `lower`
    and `upper` bounds, `pvalue`, and Benjamini-Hochberg's `padj`. Only pairs that pass the expression filter in at
    least one of the groups are tested. The row from ``normal`` to ``normal`` rises where the pair's whole signal in the
    group's tumours falls.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, _ = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity", groupby="subtype")
    >>> ub.tl.crosstalk(bulk)
    >>> table = ub.get.crosstalk_contrasts(bulk, "basal", "luminal")
    >>> bool(table["difference"].between(-1, 1).all())
    True
    """
    result = read_crosstalk(data, key, mod)
    sizes, scores = result["groups"].set_index("group"), result["scores"]
    groups = compared_groups(group, reference, list(sizes.index), fitted=set(scores["group"].unique()))
    if sizes.loc[groups, "normal_term"].nunique() > 1:
        without = sizes.index[~sizes["normal_term"]].intersection(groups)
        raise ValueError(
            f"The scores of {preview(without)} have no normal term, and the others' do, so they do not compare. "
            "Choose other groups, or run `tl.tumeric` without the normal samples."
        )
    scores = scores[scores["group"].isin(groups)]
    if scores.groupby("group")["rc_sd"].count().min() == 0:
        raise ValueError("These scores have no bootstrap draws. A test needs `n_bootstraps` and 3 samples in a group.")
    scores = scores[scores.groupby(ROW[:2], sort=False)["expressed"].transform("any")]
    wide = scores.pivot(index=ROW, columns="group", values=["rc", "rc_sd"])
    rc, sd = (wide[name].reindex(columns=groups).to_numpy().T for name in ("rc", "rc_sd"))
    n = sizes.loc[groups, "n_patients"].to_numpy()
    params, extrapolated = result["params"], result["profiles_from"] == "tumeric"
    test = compare(
        rc,
        sd,
        1 / n[:, None],
        n,
        n_draws=params["n_bootstraps"],
        level=params["level"],
        extrapolated=extrapolated,
        bounded=True,
    )
    if "ends" in result:
        # Scores saturate at 0 and 1, which turns a chance tilt of one gene's lines into a gap of many SDs.
        of_genes = _gene_pvalues(result, sizes.index.get_indexer(groups)).reindex(wide.index.droplevel(ROW[2:]))
        test["pvalue"] = np.maximum(test["pvalue"], of_genes.to_numpy())
    table = pd.DataFrame({"rc": rc[0], "rc_reference": rc[0] - test["difference"], **test}, wide.index)
    table = table.assign(lower=table["lower"].clip(-1), upper=table["upper"].clip(upper=1), padj=adjust(test["pvalue"]))
    notes = scores[scores["group"] == groups[0]].filter(regex="^(ligand|receptor|source|target|magnitude)$|reliability")
    table = table.dropna(subset="difference").reset_index().merge(notes, how="left", on=ROW)
    return table.sort_values("pvalue", kind="stable", ignore_index=True)


def _gene_pvalues(result: Mapping[str, Any], groups: np.ndarray) -> pd.Series:
    """Test whether any gene of a pair differs in either part, with Bonferroni's correction."""
    ends, params = result["ends"], result["params"]
    pvalues = compare_ends(ends, groups, n_draws=params["n_bootstraps"], level=params["level"])["pvalue"]
    genes = np.sort(ends["genes_of_pairs"], axis=1)
    n_genes = 1 + np.count_nonzero(np.diff(genes, axis=1), axis=1)
    least = np.nan_to_num(pvalues, nan=1).reshape(-1, 2)[genes].min(axis=(1, 2))
    measured = pd.MultiIndex.from_frame(result["pairs"][ROW[:2]].iloc[: len(genes)])
    return pd.Series(np.minimum(2 * n_genes * least, 1), measured)
