"""Contrasts of genes and of crosstalk scores between groups."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from unbulk._core.arguments import require_share
from unbulk._core.decomposition import Decomposition, read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, obs_groups, require_choice
from unbulk._core.results import result_keys
from unbulk._crosstalk.adapter.contrasts import contrast_scores
from unbulk._differential.adapter.contrasts import compared_groups, contrast_genes
from unbulk.get._crosstalk import read_crosstalk
from unbulk.get._mean_profiles import long_table
from unbulk.get._tumeric import read_tumeric

if TYPE_CHECKING:
    from collections.abc import Sequence

    from unbulk._core.inputs import Data


@shared_parameters
def contrasts(
    data: Data, group: str, reference: str | Sequence[str] = "rest", *, key: str | None = None, mod: str | None = None
) -> pd.DataFrame:
    """Test which genes differ between a fit's groups, in each part.

    The test is that of :func:`unbulk.tl.differential`, which also takes covariates. It is made now, on the samples
    that the object holds, and comes with the groups' mean profiles.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.tumeric` or :func:`unbulk.tl.prism` with `groupby`.
    group
        The group of interest.
    reference
        The group or groups to compare it with, or ``"rest"``. Several are taken together.
    key
        The fit's key. Of several, the default is TUMERIC's.
    {mod}

    Returns
    -------
    A row for each `gene` and `cell_type`, most significant first. `mean`, `mean_reference` and `log2fc` (of the
    means plus 1) are from the fit. `difference` is the test's estimate of the log2 fold change, with `lower` and
    `upper`. `pvalue`, `padj`, `probability` and the `_any` columns are those of :func:`unbulk.get.differential`.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, _ = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity", groupby="subtype", patient_key="patient")
    >>> table = ub.get.contrasts(bulk, "basal", "luminal").set_index(["gene", "cell_type"])
    >>> bool(table.loc[("SFRP1", "cancer"), "log2fc"] > 1)
    True
    """
    fit = _read_grouped(data, key, mod)
    means = {label: fit.gene_table("mean", label)[fit.parts].to_numpy() for label in fit.groups}
    fitted = [label for label in fit.groups if np.isfinite(means[label]).any()]
    groups = compared_groups(group, reference, fit.groups, fitted=fitted)
    tests = contrast_genes(data, fit, groups, fit.params, mod)
    sizes = obs_groups(data, fit.params["groupby"], mod=mod)[fit.fractions.notna().all(axis=1)].value_counts()
    mean = means[groups[0]]
    others = np.average([means[label] for label in groups[1:]], axis=0, weights=sizes.reindex(groups[1:], fill_value=0))
    log2fc = mean - others if fit.signed else np.log2((mean + 1) / (others + 1))
    columns = {"mean": mean, "mean_reference": others, "log2fc": log2fc, "difference": tests.pop("log2fc")}
    return long_table(fit, fit.parts, columns | tests).sort_values("pvalue", kind="stable", ignore_index=True)


@shared_parameters
def crosstalk_contrasts(
    data: Data,
    group: str,
    reference: str | Sequence[str] = "rest",
    *,
    by: Literal["direction", "pair"] = "direction",
    min_difference: float = 0.05,
    key: str | None = None,
    mod: str | None = None,
) -> pd.DataFrame:
    """Test which scores differ between groups.

    A score differs if it moved by `min_difference`, and the test of :func:`unbulk.tl.differential` finds that the
    ligand in the sender, or the receptor in the receiver, moved the same way. Its own interval must leave out 0 too:
    no p-value is under that of the scores' t-test, which is the only test for sorted cells.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.crosstalk`, with groups.
    group
        The group of interest.
    reference
        The group or groups to compare it with, or ``"rest"``. Several are taken together.
    by
        ``"pair"`` gives one row for each pair: that of its most significant direction.
    min_difference
        The least difference between scores that counts. A smaller one gets p-values of 1.
    {key}
    {mod}

    Returns
    -------
    A row for each pair and direction, most significant first: `rc`, `rc_reference`, their `difference` with `lower`
    and `upper` bounds from the bootstrap, `pvalue` and `padj`. `ligand_log2fc` and `receptor_log2fc` say which gene
    moved, and `padj_any` whether either changed in any type. Left out are the normal term, pairs that pass the
    expression filter in none of the groups, and directions that stay under `min_difference` in all.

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
    require_choice(by, ("direction", "pair"), "by")
    require_share(min_difference, "min_difference")
    table = contrast_scores(data, read_crosstalk(data, key, mod), group, reference, min_difference, mod)
    return table if by == "direction" else table.drop_duplicates(["ligand", "receptor"], ignore_index=True)


def _read_grouped(data: Data, key: str | None, mod: str | None) -> Decomposition:
    """Find the fit under `key`, or the only one; of several, TUMERIC's."""
    several = key is None and len(result_keys(modality(data, mod), "decomposition")) > 1
    return read_tumeric(data, key, mod) if several else read_decomposition(data, key, mod=mod)
