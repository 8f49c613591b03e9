"""Each part's mean expression."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._io.genes import gene_symbols

if TYPE_CHECKING:
    from unbulk._core.decomposition import Decomposition
    from unbulk._core.inputs import Data

_CONFIDENCE = 0.95


@shared_parameters
def mean_profiles(
    data: Data, *, key: str | None = None, group: str | None = None, intervals: bool = False, mod: str | None = None
) -> pd.DataFrame:
    """Return each part's mean expression in the cohort, or in one group.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.prism`, :func:`unbulk.tl.tumeric` or :func:`unbulk.tl.from_fractions`.
    {key: fit}
    group
        One of the groups that the fit was given with `groupby`.
    intervals
        Return a long table, with each mean's interval and flags.
    {mod}

    Returns
    -------
    Genes x parts (and `normal`, if the fit had normal samples), on a linear scale: CPM for counts. A gene that is zero
    in every sample is 0, and any other that is not covered is NaN. The means are those of the samples that were
    fitted, and do not follow later subsetting.

    With `intervals`, a row for each `gene` and `cell_type`, with `symbol`, `mean`, `sd`, `lower` and `upper`. TUMERIC's
    bounds are from the bootstrap, and it adds `at_zero` and, with copy number, `two_step`. PRISM's are 95% bounds from
    the standard error across samples, which leaves out any error of the reference, and it adds `reliability`.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, _ = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity")
    >>> ub.get.mean_profiles(bulk).loc["COL1A1"].idxmax()
    'stroma'
    >>> epcam = ub.get.mean_profiles(bulk, intervals=True).set_index(["gene", "cell_type"]).loc["EPCAM"]
    >>> bool(epcam.loc["cancer", "lower"] > epcam.loc["stroma", "upper"])
    True
    """
    fit = read_decomposition(data, key, mod=mod)
    if group is not None and not fit.groups:
        raise KeyError(f"This fit has no group {group!r}. Run `tl.{fit.method}` again with `groupby=`.")
    return interval_table(fit, group) if intervals else fit.gene_table("mean", group)


def bounded_means(fit: Decomposition, group: str | None) -> dict[str, pd.DataFrame]:
    """Return the means with their `sd`, `lower` and `upper`, and whatever flags the fit has, each as genes x parts."""
    names = ("mean", "sd", "lower", "upper", "at_zero", "two_step")
    tables = {name: fit.gene_table(name, group) for name in names if fit.has("varm", name)}
    if "lower" not in tables:
        reach = special.ndtri((1 + _CONFIDENCE) / 2) * tables.setdefault("sd", tables["mean"] * np.nan)
        tables |= {"lower": (tables["mean"] - reach).clip(lower=0), "upper": tables["mean"] + reach}
    if fit.has("varm", "reliability"):
        tables["reliability"] = fit.gene_table("reliability")
    return tables


def interval_table(fit: Decomposition, group: str | None) -> pd.DataFrame:
    """Return the table of ``intervals=True``."""
    tables = bounded_means(fit, group)
    return long_table(fit, fit.profile_labels, {name: table.to_numpy() for name, table in tables.items()})


def long_table(fit: Decomposition, parts: list[str], columns: dict[str, np.ndarray]) -> pd.DataFrame:
    """Lay genes x parts arrays out with a row for each gene and part."""
    genes = {"gene": fit.adata.var_names, "symbol": gene_symbols(fit.adata.var)}
    labels = {name: values.repeat(len(parts)) for name, values in genes.items()}
    values = {name: column.ravel() for name, column in columns.items()}
    return pd.DataFrame(labels | {"cell_type": np.tile(parts, fit.adata.n_vars)} | values)


def log_scale(fit: Decomposition, values: np.ndarray) -> np.ndarray:
    """Put means on the scale of fold changes: log2(x + 1), or log ratios as they are."""
    return values if fit.signed else np.log2(values + 1)
