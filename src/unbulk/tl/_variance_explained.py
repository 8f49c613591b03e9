"""Measure how much of each gene's variation is composition, before and after decomposition."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.arguments import require_share
from unbulk._core.blocks.genes import stack_genes
from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import preview, working_copy
from unbulk._core.log import logger
from unbulk._core.results import require_writable, safe_names, write_result
from unbulk._stats.observed import on_all_genes, profile_values, read_shares
from unbulk._stats.ranks import RankAnova
from unbulk._stats.signals import BULK, MIN_FRACTION, find_signals

if TYPE_CHECKING:
    from collections.abc import Sequence

    from unbulk._core.blocks import Arrays
    from unbulk._core.inputs import Data

_STATISTICS = ("before", "after", "pvalue_before", "pvalue_after", "captured")


@shared_parameters
def variance_explained(
    data: Data,
    *,
    key: str | None = None,
    parts: str | Sequence[str] | None = None,
    min_fraction: float = MIN_FRACTION,
    layer: str | None = None,
    key_added: str = "variance_explained",
    mod: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> Data | None:
    """Measure how much of each gene's variation is composition, in the bulk and in each part's profile.

    This is the PRISM paper's rank ANOVA (its Fig. 3b): ranked expression is regressed on the ranked shares.

    Parameters
    ----------
    data
        Samples with a decomposition.
    key
        The decomposition, where there are several.
    parts
        The parts to measure. By default, all that have a layer.
    min_fraction
        For each part, only samples in which it has this share are used, before and after alike.
    layer
        The layer that holds the bulk. By default, the one that was decomposed.
    {key_added}
    {mod}
    {n_jobs}
    {copy}

    Returns
    -------
    None, or the copy. It writes genes x parts tables in `varm`, such as ``varm["variance_explained_before"]`` and
    ``varm["variance_explained_after"]``, which :func:`unbulk.get.variance_explained` joins.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.variance_explained(bulk)
    >>> row = ub.get.variance_explained(bulk, part="Fibroblast").set_index("gene").loc["COL1A1"]
    >>> bool(row["before"] > row["after"])
    True
    """
    require_share(min_fraction, "min_fraction")
    data = working_copy(data, copy=copy)
    decomposition = read_decomposition(data, key, mod=mod)
    adata = decomposition.adata
    require_writable(adata, key_added)
    signals = find_signals(data, decomposition.key, layer=layer, mod=mod)
    names = signals.names(parts)[1:]
    if not names:
        raise ValueError(f"The fit under {decomposition.key!r} kept no profiles. Run it again with `profiles=True`.")
    fractions, bulk = decomposition.fractions, profile_values(signals, BULK, n_jobs)
    fitted = fractions.notna().all(axis=1).to_numpy() & np.isfinite(bulk).any(axis=1)
    results, sizes, chance = np.full((len(signals.genes), len(_STATISTICS), len(names)), np.nan), [], []
    for index, name in enumerate(names):
        profiles = profile_values(signals, name, n_jobs)
        used = fitted & signals.present(name, min_fraction) & np.isfinite(profiles).any(axis=1)
        sizes.append(int(used.sum()))
        chance.append(np.nan)
        if used.sum() >= fractions.shape[1] + 3:
            shares = fractions.to_numpy(np.float64)[used]
            both = np.concatenate([bulk[used], profiles[used]])
            measure = partial(_measure, shares=shares)
            results[..., index] = stack_genes(measure, both, np.arange(both.shape[1]), n_jobs=n_jobs)[0]
            chance[-1] = RankAnova(shares).chance
    _report_rare(names, np.isnan(chance), fractions.shape[1], min_fraction)

    tables = dict(zip(_STATISTICS, on_all_genes(results, signals.genes, adata.n_vars).transpose(1, 0, 2), strict=True))
    tables["share"] = read_shares(decomposition)[names].to_numpy()
    columns = safe_names(names)
    entry = {
        "parts": pd.DataFrame({"cell_type": names, "column": columns, "n_samples": sizes, "chance": chance}),
        "params": {"key": decomposition.key, "min_fraction": min_fraction, "layer": signals.layer},
    }
    varm = {name: pd.DataFrame(table, adata.var_names, columns) for name, table in tables.items()}
    write_result(adata, key_added, "variance_explained", entry, varm=varm)
    return data if copy else None


def _measure(both: np.ndarray, shares: np.ndarray) -> Arrays:
    """Analyse a block of genes x (the samples' bulk values, then the part's), each on the samples that measured it."""
    bulk, profiles = np.split(both.T, 2)
    seen = np.isfinite(bulk) & np.isfinite(profiles)
    complete = seen.all(axis=0)
    results = np.full((len(both), len(_STATISTICS)), np.nan)
    for genes in [np.flatnonzero(complete), *np.flatnonzero(~complete)[:, None]]:
        rows = seen[:, genes].all(axis=1)
        if len(genes) and rows.sum() >= shares.shape[1] + 3:
            anova = RankAnova(shares[rows])
            (before, rest), (after, own) = (anova.split(values[np.ix_(rows, genes)]) for values in (bulk, profiles))
            captured = (rest * own).sum(axis=0) ** 2 / np.maximum(1 - after, 1e-12)
            results[genes] = np.column_stack([before, after, anova.pvalue(before), anova.pvalue(after), captured])
    return (results,)


def _report_rare(names: list[str], is_rare: np.ndarray, n_parts: int, min_fraction: float) -> None:
    need = f"{n_parts} shares need {n_parts + 3} samples in which a part has at least {min_fraction:g}"
    if is_rare.all():
        raise ValueError(f"No residual degrees of freedom are left: {need}. Use more samples or fewer parts.")
    if is_rare.any():
        logger.warning("The results for %s are NaN: %s.", preview(np.array(names)[is_rare]), need)
