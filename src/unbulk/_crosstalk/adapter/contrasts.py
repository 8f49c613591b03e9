"""Compare crosstalk scores between groups."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.decomposition import NORMAL, read_decomposition
from unbulk._core.inputs import preview
from unbulk._crosstalk.pairs import PAIR, ROW, describe_pairs, resolve_pairs
from unbulk._differential.adapter.contrasts import compared_groups, contrast_genes
from unbulk._differential.pairs import compare_signals
from unbulk._stats.bootstrap import compare
from unbulk._stats.fdr import adjust

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from unbulk._core.inputs import Data

_OF_GENES = ["pvalue", "padj", "ligand_log2fc", "receptor_log2fc", "padj_any"]


def contrast_scores(
    data: Data, result: Mapping[str, Any], group: str, reference: str | Sequence[str], least: float, mod: str | None
) -> pd.DataFrame:
    """Return the table of `get.crosstalk_contrasts`, by direction."""
    sizes, scores, params = result["groups"].set_index("group"), result["scores"], result["params"]
    groups = compared_groups(group, reference, list(sizes.index), fitted=set(scores["group"].unique()))
    if sizes.loc[groups, "normal_term"].nunique() > 1:
        without = sizes.index[~sizes["normal_term"]].intersection(groups)
        raise ValueError(
            f"The scores of {preview(without)} have no normal term, and the others' do, so they do not compare. "
            "Choose other groups, or run `tl.tumeric` without the normal samples."
        )
    scores = scores[scores["group"].isin(groups) & (scores["source"] != NORMAL)]
    scores = scores[scores.groupby(PAIR, sort=False)["expressed"].transform("any")]
    scores = scores[scores.groupby(ROW, sort=False)["rc"].transform("max") >= least]
    rc, sd = (scores.pivot(index=ROW, columns="group", values=name).reindex(columns=groups) for name in ("rc", "rc_sd"))
    test = compare(rc.to_numpy().T, sd.to_numpy().T, sizes.loc[groups, "n_patients"].to_numpy(), params["level"])
    table = pd.DataFrame({"rc": rc[groups[0]], "rc_reference": rc[groups[0]] - test["difference"], **test})
    table = table.assign(lower=table["lower"].clip(-1), upper=table["upper"].clip(upper=1))
    table = table.dropna(subset="difference").reset_index()
    if params.get("key") is not None:
        # A gene can change beyond doubt, and its share of the pair's signal not, so both tests must pass.
        of_score = table["pvalue"].fillna(0).to_numpy()[:, None]
        table[_OF_GENES] = _test_genes(data, params, groups, table, mod)
        table[["pvalue", "padj"]] = np.maximum(table[["pvalue", "padj"]], of_score)
    elif table["pvalue"].isna().all():
        raise ValueError("These scores have no bootstrap draws. A test needs `n_bootstraps` and 3 samples in a group.")
    else:  # the rows are pure profiles, so there is no mixture to see through
        table["padj"] = adjust(table["pvalue"])
    table.loc[table["difference"].abs() < least, ["pvalue", "padj"]] = 1.0
    notes = scores[scores["group"] == groups[0]].filter(regex="^(ligand|receptor|source|target|magnitude)$|reliability")
    table = describe_pairs(table.merge(notes, how="left", on=ROW), params["resource"])
    return table.iloc[np.lexsort([-table["difference"].abs(), table["pvalue"]])].reset_index(drop=True)


def _test_genes(
    data: Data, params: Mapping[str, Any], groups: list[str], table: pd.DataFrame, mod: str | None
) -> np.ndarray:
    """Return the `_OF_GENES` columns for the table's rows."""
    if table.empty:
        return np.empty((0, len(_OF_GENES)))
    fit = read_decomposition(data, params["key"], mod=mod)
    genes = contrast_genes(data, fit, groups, params, mod)
    pairs, parts = resolve_pairs(table[PAIR].drop_duplicates(), fit.adata.var, report=False), pd.Index(fit.parts)
    pair = pd.MultiIndex.from_frame(pairs.table[PAIR]).get_indexer(pd.MultiIndex.from_frame(table[PAIR]))
    cells = pair, parts.get_indexer(table["source"]), parts.get_indexer(table["target"])
    differences = np.zeros((len(pairs.table), len(parts), len(parts)))
    differences[tuple(axis[pair >= 0] for axis in cells)] = table["difference"][pair >= 0]
    profiles = fit.gene_table("mean")[fit.parts].to_numpy()
    tests = compare_signals(genes, profiles, pairs.genes[pairs.ligands], pairs.genes[pairs.receptors], differences)
    return np.column_stack([np.where(pair >= 0, tests[name][cells], np.nan) for name in _OF_GENES])
