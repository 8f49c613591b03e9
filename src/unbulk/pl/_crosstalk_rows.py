"""Choose and label the scores that the crosstalk plots draw."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.arguments import as_names
from unbulk._core.decomposition import NORMAL, read_decomposition
from unbulk._core.inputs import modality, require_known
from unbulk._core.results import result_keys
from unbulk.get._crosstalk import crosstalk as score_table
from unbulk.get._crosstalk import pair_reliability, read_crosstalk
from unbulk.pl._style import NEUTRAL_COLOR, label_colors, part_colors

if TYPE_CHECKING:
    from collections.abc import Sequence

    from unbulk._core.inputs import Data
    from unbulk._crosstalk.pairs import PairSource

_TRACE = 0.005  # of the cohort's RNA
UNRELIABLE = "mostly from the reference"


def part_styles(data: Data, key: str | None, mod: str | None) -> tuple[dict[str, str], str | None, list[str]]:
    """Return the parts' colours and, where a fit tells them, the cancer cells and the parts that are mere traces."""
    result = read_crosstalk(data, key, mod)
    if result["params"].get("key") not in result_keys(modality(data, mod), "decomposition"):
        return label_colors(map(str, result["parts"])) | {NORMAL: NEUTRAL_COLOR}, None, []
    fit = read_decomposition(data, result["params"]["key"], mod=mod)
    return part_colors(fit), fit.malignant, list(fit.fractions.columns[fit.fractions.mean() < _TRACE])


def candidates(table: pd.DataFrame, pairs: PairSource, pathway: str | Sequence[str] | None) -> pd.DataFrame:
    """Keep the pairs that the user named, or else the expressed ones: those of `pathway`, or the curated."""
    if pathway is not None:
        for name in as_names(pathway):
            require_known(name, list(table["pathway"].value_counts().index), "pathway")
        table = table[table["pathway"].isin(as_names(pathway))]
    if pairs is None:
        table = table[table.get("expressed", table["expressed_across"])]
        table = table[table["curated"]] if pathway is None and table["curated"].any() else table
    if table.empty:
        raise ValueError("No score passes the filters. Name `pairs`, or lower `min_reliability` or `min_expression`.")
    return table


def one_group(
    data: Data, group: str | None, pairs: PairSource, key: str | None, mod: str | None
) -> tuple[pd.DataFrame, str]:
    """Return a group's scores, or else the median across several groups, with a title."""
    groups = list(read_crosstalk(data, key, mod)["groups"]["group"])
    if group is None and len(groups) > 1:
        return score_table(data, key=key, by="median", pairs=pairs, mod=mod), "Median across groups"
    table = score_table(data, key=key, pairs=pairs, mod=mod)
    if group is None:
        return table, ""
    require_known(str(group), list(table["group"].unique()), "scored group")
    return table[table["group"] == str(group)], str(group)


def between(
    table: pd.DataFrame, source: str | Sequence[str] | None, target: str | Sequence[str] | None
) -> pd.DataFrame:
    """Keep the rows from these senders to these receivers; None stands for all."""
    keep = np.ones(len(table), bool)
    for column, chosen in (("source", source), ("target", target)):
        if chosen is not None:
            names = as_names(chosen)
            for name in names:
                require_known(name, list(table[column].unique()), "part")
            keep &= table[column].isin(names).to_numpy()
    return table[keep]


def labelled(table: pd.DataFrame) -> pd.DataFrame:
    """Add the `pair` and `direction` labels, and the lower of the two genes' reliabilities."""
    direction = (table["source"] + " → " + table["target"]).replace(f"{NORMAL} → {NORMAL}", NORMAL)
    pair = table["ligand"] + " → " + table["receptor"]
    return table.assign(pair=pair, direction=direction, reliability=pair_reliability(table))
