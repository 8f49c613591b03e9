"""Crosstalk scores, their summaries, and contrasts between groups."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from unbulk._core.decomposition import NORMAL, read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, obs_groups, preview, require_choice
from unbulk._core.results import read_result
from unbulk._crosstalk.adapter.profiles import linear_means, normal_last, sample_profiles
from unbulk._crosstalk.pairs import read_pairs, resolve_pairs
from unbulk._crosstalk.table import KIND, require_rows, score_table
from unbulk._stats.bootstrap import compare
from unbulk._stats.fdr import adjust
from unbulk._tumeric.contrasts import compare_ends, compared_groups
from unbulk._tumeric.tumours import WHOLE_COHORT

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from unbulk._core.inputs import Data
    from unbulk._crosstalk.pairs import PairSource

ROW = ["ligand", "receptor", "source", "target"]


@shared_parameters
def crosstalk(
    data: Data | pd.DataFrame,
    *,
    key: str | None = None,
    by: Literal["group", "median", "sample"] = "group",
    expressed: bool = False,
    pairs: PairSource = None,
    mod: str | None = None,
) -> pd.DataFrame:
    """Return the relative crosstalk scores as one flat table, which LIANA's plots accept as `liana_res`.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.crosstalk`. Or any DataFrame of genes x parts on a linear scale, such as the means of
        sorted cells, which is scored now; a column called ``normal`` gives the normal term.
    key
        The result's key, if there are several.
    by
        ``"group"`` gives each group's scores (the group is ``"all"`` if there are none). ``"median"`` gives their
        median across groups. ``"sample"`` scores each sample's own profiles, and has a `sample` column for `group`.
    expressed
        Keep only the pairs that pass the expression filter: in their group, or for the median, across groups.
    pairs
        Keep only these pairs, given as to :func:`unbulk.tl.crosstalk`.
    {mod}

    Returns
    -------
    A row for each `group`, `ligand`, `receptor`, `source` and `target`. A pair's `rc` sums to 1 in a group, with the
    normal term as the row from ``normal`` to ``normal``. `magnitude` is the geometric mean of `ligand_means` and
    `receptor_means`. By group there are also `rc_sd`, `rc_lower`, `rc_upper`, `expressed` and `expressed_across`, and
    for ligand and receptor, PRISM's `reliability` or TUMERIC's `at_zero`. A pair that is not measured, or not expressed
    at all, has no score and no row: ``uns[key]["pairs"]`` lists it.

    Examples
    --------
    >>> import pandas as pd
    >>> import unbulk as ub
    >>> profiles = pd.DataFrame([[1, 6, 2], [3, 1, 1]], ["HGF", "MET"], ["cancer", "stroma", "normal"])
    >>> scores = ub.get.crosstalk(profiles, pairs=pd.DataFrame({"ligand": ["HGF"], "receptor": ["MET"]}))
    >>> float(scores.set_index(["source", "target"]).loc[("stroma", "cancer"), "rc"])
    0.6
    """
    require_choice(by, ("group", "median", "sample"), "by")
    if isinstance(data, pd.DataFrame):
        if by != "group" or expressed:
            raise ValueError("A table of profiles has no groups or samples: leave out `by` and `expressed`.")
        return _score_profiles(data, pairs)
    result = read_crosstalk(data, key, mod)
    table = result["scores"]
    if pairs is not None:
        table = table.merge(read_pairs(pairs))
        if table.empty:
            raise KeyError(_why_unscored(read_pairs(pairs), result["pairs"]))
    if expressed:
        table = table[table["expressed_across" if by == "median" else "expressed"]]
    if by == "sample":
        return _score_samples(data, result, table[ROW[:2]].drop_duplicates(), mod)
    return _median(table) if by == "median" else table.reset_index(drop=True)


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


def read_crosstalk(data: Data, key: str | None, mod: str | None) -> Mapping[str, Any]:
    """Return the stored result."""
    return read_result(modality(data, mod), key, KIND, made_by="`tl.crosstalk`")[1]


def _gene_pvalues(result: Mapping[str, Any], groups: np.ndarray) -> pd.Series:
    """Test whether any gene of a pair differs in either part, with Bonferroni's correction."""
    ends, params = result["ends"], result["params"]
    pvalues = compare_ends(ends, groups, n_draws=params["n_bootstraps"], level=params["level"])["pvalue"]
    genes = np.sort(ends["genes_of_pairs"], axis=1)
    n_genes = 1 + np.count_nonzero(np.diff(genes, axis=1), axis=1)
    least = np.nan_to_num(pvalues, nan=1).reshape(-1, 2)[genes].min(axis=(1, 2))
    measured = pd.MultiIndex.from_frame(result["pairs"][ROW[:2]].iloc[: len(genes)])
    return pd.Series(np.minimum(2 * n_genes * least, 1), measured)


def _why_unscored(asked: pd.DataFrame, known: pd.DataFrame) -> str:
    rows = asked.merge(known, how="left").fillna({"status": "not in the list of pairs, so pass it to `tl.crosstalk`"})
    reasons = (f"{row.ligand}-{row.receptor} is {row.status}" for row in rows.head(5).itertuples())
    return f"None of these pairs has a score: {'; '.join(reasons)}."


def _median(table: pd.DataFrame) -> pd.DataFrame:
    rows = table.groupby(ROW, sort=False)
    medians = rows[list(table.filter(regex="^rc$|magnitude|_means|reliability"))].median()
    medians = medians.assign(n_groups=rows.size(), expressed_across=rows["expressed_across"].first()).reset_index()
    medians.insert(len(ROW), "group", "median")
    return medians.assign(ligand_complex=medians["ligand"], receptor_complex=medians["receptor"])


def _score_profiles(profiles: pd.DataFrame, pairs: PairSource) -> pd.DataFrame:
    profiles = profiles.rename(index=str, columns=str)
    if not profiles.columns.is_unique or len(profiles.select_dtypes("number").columns) < profiles.shape[1]:
        raise ValueError("Profiles need genes as the index, and one column of numbers for each part.")
    if (profiles < 0).any(axis=None):
        raise ValueError("Profiles must be on a linear scale, but these have negative values.")
    columns, has_normal = normal_last(list(profiles.columns))
    usable = profiles.drop(columns=NORMAL, errors="ignore").notna().all(axis=1).to_numpy()
    found = resolve_pairs(pairs, pd.DataFrame(index=profiles.index), usable=usable)
    table = score_table(
        found, profiles[columns].to_numpy(float)[None, found.genes], [WHOLE_COHORT], columns, has_normal
    )
    return table.dropna(subset="rc", ignore_index=True)


def _score_samples(data: Data, result: Mapping[str, Any], pairs: pd.DataFrame, mod: str | None) -> pd.DataFrame:
    if result["params"].get("key") is None:
        raise ValueError("Scores by sample need a decomposition, but these are of rows that are profiles.")
    fit = read_decomposition(data, result["params"]["key"], mod=mod)
    found = resolve_pairs(pairs, fit.adata.var, report=False)
    require_rows(fit.adata.n_obs, len(found.table), len(fit.parts) ** 2)
    columns = [sample_profiles(fit, found.genes, part) for part in fit.parts]
    has_normal = bool(fit.uns["has_normal"])
    if has_normal:
        normals = np.array([fit.gene_table("mean", group)[NORMAL].iloc[found.genes] for group in [*fit.groups, None]])
        labels = obs_groups(data, fit.params["groupby"], mod=mod) if fit.groups else [None] * fit.adata.n_obs
        columns.append(linear_means(fit, normals[pd.Index(fit.groups).get_indexer(labels)]))
    means = np.stack(columns, axis=-1)
    means[fit.fractions.isna().any(axis=1)] = np.nan
    table = score_table(found, means, fit.adata.obs_names, [*fit.parts, *[NORMAL] * has_normal], has_normal)
    return table.dropna(subset="rc", ignore_index=True).rename(columns={"group": "sample"})
