"""Crosstalk scores and their summaries."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from unbulk._core.decomposition import NORMAL
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, require_choice
from unbulk._core.results import read_result
from unbulk._crosstalk.adapter.profiles import normal_last
from unbulk._crosstalk.adapter.samples import score_samples
from unbulk._crosstalk.pairs import PAIR, ROW, describe_pairs, read_pairs, resolve_pairs, species_of
from unbulk._crosstalk.table import KIND, expanded, score_table
from unbulk._tumeric.tumours import WHOLE_COHORT

if TYPE_CHECKING:
    from collections.abc import Mapping

    from anndata import AnnData

    from unbulk._core.inputs import Data
    from unbulk._crosstalk.pairs import PairSource

_WEAK = 5  # a gene at this multiple of `min_expression` halves the support


@shared_parameters
def crosstalk(
    data: Data | pd.DataFrame,
    *,
    key: str | None = None,
    by: Literal["group", "median", "sample"] = "group",
    expressed: bool = False,
    pairs: PairSource = None,
    mod: str | None = None,
) -> pd.DataFrame | AnnData:
    """Return the relative crosstalk scores as one flat table, which LIANA's plots accept as `liana_res`.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.crosstalk`. Or any DataFrame of genes x parts on a linear scale, such as the means of
        sorted cells, which is scored now; a column called ``normal`` gives the normal term.
    {key}
    by
        ``"group"`` gives each group's scores (the group is ``"all"`` if there are none). ``"median"`` gives their
        median across groups. ``"sample"`` scores each sample's own profiles, and gives an AnnData.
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

    By sample, `X` holds `rc`, samples x pairs and directions, and ``layers["magnitude"]`` the magnitudes. `var` has
    `ligand`, `receptor`, `source`, `target` and `reliability`: the lesser of the ligand's and the receptor's.

    Rank by `support`: the lower bound of the score, lessened where a gene is barely expressed or, after PRISM,
    unreliable; 0 for the normal term. `pathway` is the ligand's family, `signalling` says whether it is secreted or
    needs contact, and `curated` marks the shipped pairs that CellPhoneDB's curators, or both sources, vouch for.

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
        asked = read_pairs(pairs, species_of(table))
        table = table.merge(asked)
        if table.empty:
            raise KeyError(_why_unscored(asked, result["pairs"]))
    if expressed:
        table = table[table["expressed_across" if by == "median" else "expressed"]]
    if by == "sample":
        return score_samples(data, result, table[PAIR].drop_duplicates(), mod)
    weaker = table[["ligand_means", "receptor_means"]].min(axis=1)
    level = 1.0 if (floor := result["params"]["min_expression"]) == 0 else weaker / (weaker + _WEAK * floor)
    support = table["rc_lower"].fillna(table["rc"]) * pair_reliability(table) * level
    table = table.assign(support=support * (table["source"] != NORMAL))
    return describe_pairs(
        _median(table) if by == "median" else table.reset_index(drop=True), result["params"]["resource"]
    )


def read_crosstalk(data: Data, key: str | None, mod: str | None) -> Mapping[str, Any]:
    """Return the stored result."""
    result = read_result(modality(data, mod), key, KIND)[1]
    return {**result, "scores": expanded(result["scores"])}


def pair_reliability(table: pd.DataFrame) -> pd.Series:
    """Return the lower of each row's two genes' reliabilities, or 1 where the fit gives none."""
    return table.filter(like="_reliability").fillna(0).min(axis=1).fillna(1.0)


def _why_unscored(asked: pd.DataFrame, known: pd.DataFrame) -> str:
    rows = asked.merge(known, how="left").fillna({"status": "not in the list of pairs, so pass it to `tl.crosstalk`"})
    reasons = (f"{row.ligand}-{row.receptor} is {row.status}" for row in rows.head(5).itertuples())
    return f"None of these pairs has a score: {'; '.join(reasons)}."


def _median(table: pd.DataFrame) -> pd.DataFrame:
    rows = table.groupby(ROW, sort=False)
    medians = rows[list(table.filter(regex="^rc$|support|magnitude|_means|reliability"))].median()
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
    return describe_pairs(table.dropna(subset="rc", ignore_index=True), found.resource)
