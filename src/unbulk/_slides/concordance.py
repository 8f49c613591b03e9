"""Set measured levels beside estimated ones. Stains differ in strength, so both become shares of a gene's signal."""

import numpy as np
import pandas as pd
from scipy import stats

_FEWEST_FOR_CORRELATION = 3


def slide_means(slides: pd.DataFrame) -> pd.DataFrame:
    """Average the regions by their weights, into a row for each unit, gene and slide, and a column a compartment."""
    keys = ["unit", "gene", "sample", "compartment"]
    sums = slides.assign(value=slides["value"] * slides["weight"]).groupby(keys)[["value", "weight"]].sum()
    return (sums["value"] / sums["weight"]).clip(lower=0).unstack("compartment")


def compare(measured: pd.DataFrame, estimated: pd.DataFrame) -> pd.DataFrame:
    """Join the slides' means with estimates for each unit and gene.

    Shares are taken over the compartments within each slide or, with one compartment, over the units within each gene.
    """
    keys = ["unit", "gene"]
    means = measured.groupby(keys).mean()
    estimated = estimated.reindex(means.index)[means.columns]
    if measured.shape[1] > 1:
        shares = measured.div(measured.sum(axis=1), axis=0)
        estimated_shares = estimated.div(estimated.sum(axis=1, skipna=False), axis=0)
    else:
        totals = means.where(estimated.notna()).groupby("gene").transform("sum")
        shares = measured / totals.reindex(measured.index.droplevel("sample")).to_numpy()
        estimated_shares = estimated / estimated.groupby("gene").transform("sum")
    by_unit = shares.groupby(keys)
    columns = {"n_slides": by_unit.count(), "measured": means, "estimated": estimated}
    columns |= {"measured_share": by_unit.mean(), "measured_se": by_unit.sem(), "estimated_share": estimated_shares}
    return pd.DataFrame({name: table.stack(future_stack=True) for name, table in columns.items()}).reset_index()


def summarise(table: pd.DataFrame) -> pd.DataFrame:
    """Say for each compartment how well the shares agree."""
    table = table.dropna(subset=["measured_share", "estimated_share"])
    shares = table[["measured_share", "estimated_share"]]
    rivals = ["unit", "gene"] if table["compartment"].nunique() > 1 else ["gene"]
    leads = shares == shares.groupby([table[name] for name in rivals]).transform("max")
    rows = {}
    for compartment, own in shares.groupby(table["compartment"]):
        x, y = own.to_numpy().T
        row = {"n": len(own), "agreement": (leads["measured_share"] == leads["estimated_share"])[own.index].mean()}
        row |= dict.fromkeys(["spearman", "pvalue", "concordance"], np.nan)
        if len(own) >= _FEWEST_FOR_CORRELATION and np.ptp(x) > 0 and np.ptp(y) > 0:
            row["spearman"], row["pvalue"] = _rank_test(x, y)
            row["concordance"] = 2 * np.cov(x, y, ddof=0)[0, 1] / (x.var() + y.var() + (x.mean() - y.mean()) ** 2)
        rows[compartment] = row
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("compartment")


def _rank_test(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Test for a positive rank correlation; exactly for a few genes, where the t approximation can give zero."""
    exact = stats.PermutationMethod(n_resamples=np.inf) if len(x) <= 7 else None
    result = stats.pearsonr(stats.rankdata(x), stats.rankdata(y), alternative="greater", method=exact)
    return result.statistic, result.pvalue
