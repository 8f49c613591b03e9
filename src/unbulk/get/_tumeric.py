"""TUMERIC's estimates with their intervals, and the most specific genes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from unbulk._core.arguments import require_n_top
from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality
from unbulk._core.results import result_keys
from unbulk._io.genes import gene_symbols
from unbulk._stats.fdr import adjust
from unbulk._stats.ttest import two_sided

if TYPE_CHECKING:
    from unbulk._core.decomposition import Decomposition
    from unbulk._core.inputs import Data

_CONFIDENCE = 0.95


@shared_parameters
def estimates(data: Data, *, key: str | None = None, group: str | None = None, mod: str | None = None) -> pd.DataFrame:
    """Return the mean profiles as a long table, with their intervals and flags.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.tumeric` or :func:`unbulk.tl.prism`.
    key
        The decomposition's key; needed only if there are several.
    group
        One of the groups that the fit was given with `groupby`; the whole cohort by default.
    {mod}

    Returns
    -------
    A row for each `gene` and `part`, with `symbol`, `mean`, `sd`, `lower` and `upper`. TUMERIC's bounds are from the
    bootstrap, and it adds `at_zero` and, with copy number, `two_step`. PRISM's are 95% bounds from the standard error
    across samples, which leaves out any error of the reference, and it adds `reliability` where the fit gives one.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, _ = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity")
    >>> epcam = ub.get.estimates(bulk).set_index(["gene", "part"]).loc["EPCAM"]
    >>> bool(epcam.loc["cancer", "lower"] > epcam.loc["stroma", "upper"])
    True
    """
    fit = read_decomposition(data, key, mod=mod)
    names = ("mean", "sd", "lower", "upper", "at_zero", "two_step")
    tables = {name: fit.gene_table(name, group) for name in names if fit.has("varm", name)}
    if "lower" not in tables:
        reach = special.ndtri((1 + _CONFIDENCE) / 2) * tables.setdefault("sd", tables["mean"] * np.nan)
        tables |= {"lower": (tables["mean"] - reach).clip(lower=0), "upper": tables["mean"] + reach}
    if fit.has("varm", "reliability"):
        tables["reliability"] = fit.gene_table("reliability")
    return long_table(fit, list(tables["mean"].columns), {name: table.to_numpy() for name, table in tables.items()})


@shared_parameters
def specific_genes(
    data: Data, *, n_top: int | None = 100, key: str | None = None, group: str | None = None, mod: str | None = None
) -> pd.DataFrame:
    """List the genes that are most specific to the cancer cells and to the stroma.

    Genes are ranked by the fold change that their intervals guarantee, so that noisy genes do not lead. With copy
    number, the table carries the paper's check: only the cancer cells' genes should follow the tumour's copy number.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.tumeric`.
    n_top
        How many genes to list for each part; None lists all.
    key
        The fit's key; needed only if there are several TUMERIC fits.
    group
        One of the fit's groups; the whole cohort by default.
    {mod}

    Returns
    -------
    A row for each `gene`, with the `part` in which it is higher, the `cancer` and `stroma` means, `log2fc` of cancer
    over stroma (means plus 1), `margin` (the log2 gap between the two intervals), `pvalue`, `padj` over all genes, and
    with copy number, `copy_number_r`: the correlation of log expression with the gene's calls.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, _ = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity")
    >>> ub.get.specific_genes(bulk, n_top=5)["part"].value_counts().to_dict()
    {'cancer': 5, 'stroma': 5}
    """
    require_n_top(n_top)
    fit = read_tumeric(data, key, mod)
    mean, lower, upper, free, sd = (
        fit.gene_table(name, group)[fit.parts].to_numpy() for name in ("mean", "lower", "upper", "free", "free_sd")
    )
    log2fc = log_scale(fit, mean) @ [1, -1]
    gaps = log_scale(fit, lower) - log_scale(fit, upper)[:, ::-1]
    n_patients = fit.uns["cohorts"]["n_patients"].iloc[0 if group is None else 1 + fit.groups.index(str(group))]
    # The two ends of a line err in opposite directions, so their SDs nearly add up.
    with np.errstate(invalid="ignore", divide="ignore"):
        pvalue = two_sided(free @ [1, -1] / sd.sum(axis=1), n_patients - 2)
    columns = {"cancer": mean[:, 0], "stroma": mean[:, 1], "log2fc": log2fc, "margin": np.where(log2fc > 0, *gaps.T)}
    table = long_table(fit, ["cancer"], columns | {"pvalue": pvalue, "padj": adjust(pvalue)})
    table["part"] = np.where(log2fc > 0, "cancer", "stroma")
    if fit.has("varm", "copy_number_r"):
        table["copy_number_r"] = fit.gene_table("copy_number_r", group)["cancer"].to_numpy()
    table = table[np.abs(log2fc) > 0]
    ranked = table.iloc[np.lexsort([-table["margin"].fillna(table["log2fc"].abs()), table["part"] == "stroma"])]
    return (ranked if n_top is None else ranked.groupby("part").head(n_top)).reset_index(drop=True)


def read_tumeric(data: Data, key: str | None, mod: str | None) -> Decomposition:
    """Find the TUMERIC fit under `key`, or the only one, whatever PRISM fits lie beside it."""
    adata = modality(data, mod)
    own = [name for name in result_keys(adata, "decomposition") if adata.uns[name]["method"] == "tumeric"]
    fit = read_decomposition(data, own[0] if key is None and len(own) == 1 else key, mod=mod)
    if fit.method != "tumeric":
        raise ValueError(f"This needs a fit by `tl.tumeric`, but {fit.key!r} is by `tl.{fit.method}`.")
    return fit


def log_scale(fit: Decomposition, values: np.ndarray) -> np.ndarray:
    """Put means on the scale of fold changes: log2(x + 1), or log ratios as they are."""
    return values if fit.params["signed"] else np.log2(values + 1)


def long_table(fit: Decomposition, parts: list[str], columns: dict[str, np.ndarray]) -> pd.DataFrame:
    """Lay genes x parts arrays out with a row for each gene and part."""
    genes = {"gene": fit.adata.var_names, "symbol": gene_symbols(fit.adata.var)}
    labels = {name: values.repeat(len(parts)) for name, values in genes.items()}
    values = {name: column.ravel() for name, column in columns.items()}
    return pd.DataFrame(labels | {"part": np.tile(parts, fit.adata.n_vars)} | values)
