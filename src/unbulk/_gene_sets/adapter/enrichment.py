"""Rank genes by one part's mean over another's, in the cohort and in each group, and test gene sets on that."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.blocks import dense, sum_blocks
from unbulk._core.indicator import indicator
from unbulk._core.inputs import obs_groups, require_known
from unbulk._core.log import warn
from unbulk._gene_sets.enrichment import prerank
from unbulk._gene_sets.locate import locate_sets
from unbulk._io.genes import gene_symbols
from unbulk._stats.fdr import adjust
from unbulk._tumeric.tumours import WHOLE_COHORT

if TYPE_CHECKING:
    from unbulk._core.blocks import Arrays, Block
    from unbulk._core.decomposition import Decomposition
    from unbulk._core.inputs import Data
    from unbulk._io.gene_sets import GeneSets


def enrich(
    data: Data,
    decomposition: Decomposition,
    gene_sets: GeneSets,
    *,
    part: str | None,
    reference: str | None,
    groupby: str | None,
    min_genes: int,
    min_expression: float,
    min_fraction: float,
    min_reliability: float,
    n_permutations: int,
    mod: str | None,
    rng: int | np.random.Generator | None,
) -> dict[str, Any]:
    """Return what `tl.enrichment` stores."""
    var = decomposition.adata.var
    part, others = _sides(decomposition, part, reference)
    sets = locate_sets(gene_sets, var, min_genes=min_genes)
    symbols, seed = gene_symbols(var).to_numpy(), int(np.random.default_rng(rng).integers(2**31))
    measured = _reliable(decomposition, [part, *others], min_reliability)
    signed = decomposition.signed

    tables = []
    for group, (means, shares) in _group_means(data, decomposition, [part, *others], groupby, mod).items():
        shares = shares.reindex([part, *others], fill_value=1.0)  # normal tissue is not a share of the tumours
        first, second = means[part].to_numpy(), means[others].to_numpy() @ (shares[others] / shares[others].sum())
        ratios = first - second if signed else _log_ratios(first, second, min_expression)
        is_present = min(shares[part], shares[others].sum()) >= min_fraction
        columns = prerank(
            np.where(measured & is_present, ratios, np.nan),
            sets.positions,
            min_genes=min_genes,
            n_permutations=n_permutations,
            seed=seed,
        )
        if not is_present:
            warn(f"Group {group!r} holds too little of one of the parts, or was not fitted, and gets NaN.")
        tables.append(_table(group, sets.names, columns, symbols, is_present))
    params = {
        "key": decomposition.key,
        "part": part,
        "reference": others[0] if len(others) == 1 else "other parts",
        "groupby": groupby or decomposition.params.get("groupby"),
        "min_genes": min_genes,
        "min_expression": min_expression,
        "n_permutations": n_permutations,
    }
    return {"table": pd.concat(tables, ignore_index=True), "params": params}


def _sides(decomposition: Decomposition, part: str | None, reference: str | None) -> tuple[str, list[str]]:
    part = decomposition.part_or_malignant(part)
    others = [name for name in decomposition.parts if name != part] if reference is None else [str(reference)]
    for name in (part, *others):
        require_known(name, decomposition.profile_labels, "part")
    if others in ([], [part]):
        raise ValueError(f"{part!r} cannot be compared with itself. Pass another `reference`.")
    return part, others


def _log_ratios(first: np.ndarray, second: np.ndarray, floor: float) -> np.ndarray:
    return np.where(np.maximum(first, second) >= floor, np.log2((first + floor) / (second + floor)), np.nan)


def _reliable(decomposition: Decomposition, parts: list[str], min_reliability: float) -> np.ndarray:
    """Mark the genes whose ratio is not just the reference's."""
    if not decomposition.has("varm", "reliability") or not set(parts) <= set(decomposition.parts):
        return decomposition.covered
    return (
        decomposition.covered & (decomposition.gene_table("reliability")[parts] >= min_reliability).any(axis=1).values
    )


def _group_means(
    data: Data, decomposition: Decomposition, parts: list[str], groupby: str | None, mod: str | None
) -> dict[str, tuple[pd.DataFrame, pd.Series]]:
    """Return the mean profiles and mean shares of the cohort, then of each group."""
    fractions, fitted_by = decomposition.fractions, decomposition.params.get("groupby")
    is_fitted = fractions.notna().all(axis=1)
    if decomposition.is_subset and decomposition.method != "tumeric":
        everyone = pd.Series(WHOLE_COHORT, fractions.index, "category").where(is_fitted)
        mean = _summed_profiles(decomposition, parts, everyone)[WHOLE_COHORT]
    else:
        decomposition.require_all_samples()
        mean = decomposition.gene_table("mean")
    cohort = {WHOLE_COHORT: (mean, fractions.mean())}
    if (groupby := groupby or fitted_by) is None:
        return cohort
    labels = obs_groups(data, groupby, mod=mod)
    if groupby == fitted_by and not decomposition.is_subset:
        means = {group: decomposition.gene_table("mean", group) for group in decomposition.groups}
    elif decomposition.method != "tumeric":
        means = _summed_profiles(decomposition, parts, labels.where(is_fitted))
    else:
        raise ValueError(f"This fit has no means for {groupby!r}. Run `tl.tumeric` again with `groupby={groupby!r}`.")
    if WHOLE_COHORT in means:
        raise ValueError(f"A group of {groupby!r} is called {WHOLE_COHORT!r}, as the whole cohort is. Rename it.")
    return cohort | {group: (table, fractions[labels == group].mean()) for group, table in means.items()}


def _summed_profiles(decomposition: Decomposition, parts: list[str], labels: pd.Series) -> dict[str, pd.DataFrame]:
    groups, codes = labels.cat.categories, labels.cat.codes.to_numpy()
    add_up = partial(_group_sums, n_groups=len(groups))
    sums = np.stack([sum_blocks(add_up, decomposition.contribution(part), codes)[0] for part in parts], axis=2)
    tables = (pd.DataFrame(table, decomposition.adata.var_names, parts) for table in sums)
    return {group: 1e6 * table / table.sum() for group, table in zip(groups, tables, strict=True)}


def _group_sums(block: Block, codes: np.ndarray, n_groups: int) -> Arrays:
    return (dense(indicator(codes, n_groups) @ block),)


def _table(
    group: str, names: list[str], columns: dict[str, Any], symbols: np.ndarray, is_present: bool
) -> pd.DataFrame:
    table = pd.DataFrame({"group": group, "gene_set": names, **columns})
    table.insert(table.columns.get_loc("pvalue") + 1, "padj", adjust(columns["pvalue"]))
    table["leading_edge"] = [";".join(symbols[genes]) for genes in columns["leading_edge"]]
    reason = "too few genes" if is_present else "part nearly absent"
    return table.assign(status=np.where(table["es"].notna(), "converged", reason))
