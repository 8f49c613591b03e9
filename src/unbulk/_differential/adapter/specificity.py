"""Score each gene's cell-type specificity, and check the scores on known genes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.arguments import as_names
from unbulk._core.inputs import preview
from unbulk._core.log import warn
from unbulk._differential.adapter.source import Source
from unbulk._differential.effects import fitted_parts
from unbulk._differential.specificity import comparable_genes, exceeds, tau
from unbulk._io.genes import locate_genes
from unbulk._stats.observed import linear_profiles, on_all_genes, profile_values, read_shares
from unbulk._stats.signals import BULK, MIN_FRACTION

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from unbulk._core.decomposition import Decomposition
    from unbulk._stats.signals import Signals

# Common normalisers of quantitative PCR.
_HOUSEKEEPING = (
    "ACTB ALDOA C1orf43 CHMP2A EEF1A1 EEF2 EMC7 GAPDH GPI GUSB HMBS HPRT1 IPO8 NONO PGK1 POLR2A PPIA PSMB2 PSMB4 PUM1 "
    "RAB7A REEP5 RPL13A RPLP0 RPS18 SDHA SNRPD3 TBP UBC VCP VPS29 YWHAZ"
)
_MARKER_COLUMNS = {"gene": str, "cell_type": str, "top_type": str} | dict.fromkeys(
    ["level", "next_level", "bulk_level", "pvalue_types", "pvalue_bulk"], float
)


def score_specificity(
    signals: Signals,
    decomposition: Decomposition,
    markers: Mapping[str, Sequence[str]] | None,
    housekeeping: Sequence[str] | None,
    n_jobs: int | None,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the `uns` entry and the `var` columns that `tl.specificity` stores."""
    adata, parts = decomposition.adata, decomposition.parts
    covered = linear_profiles(decomposition)
    profiles = on_all_genes(covered, signals.genes, adata.n_vars)
    scores = tau(profiles)
    top = np.where(np.isnan(scores), -1, np.nan_to_num(profiles).argmax(axis=1))
    levels = np.where(np.isnan(scores), np.nan, profiles @ decomposition.fractions.mean().to_numpy())
    in_bulk = on_all_genes(_bulk_shares(signals, decomposition, n_jobs), signals.genes, adata.n_vars)
    steady = _locate(decomposition, _HOUSEKEEPING.split() if housekeeping is None else housekeeping, scores)
    if housekeeping is not None:
        _require_found(steady, "housekeeping")
    steady_genes = np.unique(steady[steady >= 0])
    var = {
        "": scores,
        "cell_type": pd.Categorical.from_codes(top, pd.Index(parts)),
        "share": read_shares(decomposition).to_numpy()[np.arange(len(top)), top],
        "bulk_share": np.where(top < 0, np.nan, in_bulk[np.arange(len(top)), top]),
        "level": levels,
        "housekeeping": np.isin(np.arange(len(top)), steady_genes),
    }
    entry = {
        "parts": parts,
        "markers": _check_markers(signals, decomposition, markers or {}, profiles, scores, n_jobs),
        "housekeeping": _check_housekeeping(scores, levels, steady_genes),
        "params": {"key": decomposition.key, "layer": signals.layer},
    }
    return entry, var


def _bulk_shares(signals: Signals, decomposition: Decomposition, n_jobs: int | None) -> np.ndarray:
    """Return each type's part of each covered gene, by a regression of the bulk on the shares."""
    source = Source.of(signals, decomposition, n_jobs)
    rows = np.flatnonzero(source.shares.notna().all(axis=1))
    if not len(rows):
        raise ValueError(f"The fit under {decomposition.key!r} has no sample with shares and reads.")
    bulk = source.bulk(rows, np.zeros(len(rows)), np.arange(len(rows)))
    genes = np.flatnonzero((bulk.values > 0).any(axis=1))
    return on_all_genes(fitted_parts(bulk.of_genes(genes), n_jobs=n_jobs), genes, len(bulk.values))


def _locate(decomposition: Decomposition, names: Sequence[str], scores: np.ndarray) -> pd.Series:
    """Give each name's position, or -1 if it has no score."""
    names = as_names(names)
    positions = locate_genes(decomposition.adata.var, names)
    return pd.Series(np.where(np.isnan(scores[positions]), -1, positions), names)


def _require_found(positions: pd.Series, argument: str) -> None:
    missing = positions.index[positions < 0]
    if len(missing) == len(positions):
        raise ValueError(f"None of the genes in `{argument}` is expressed and covered by the fit: {preview(missing)}.")
    if len(missing):
        warn(f"Genes in `{argument}` that are not expressed or not covered: {preview(missing)}.")


def _check_housekeeping(scores: np.ndarray, levels: np.ndarray, genes: np.ndarray) -> pd.DataFrame:
    own, others = pd.Series(scores[genes]), pd.Series(scores[comparable_genes(levels, genes)])
    check = {
        "n_genes": len(own),
        "specificity": own.median(),
        "n_comparable": len(others),
        "comparable_specificity": others.median(),
        "pvalue": exceeds(others.to_numpy(), own.to_numpy()),
    }
    return pd.DataFrame([check])


def _check_markers(
    signals: Signals,
    decomposition: Decomposition,
    markers: Mapping[str, Sequence[str]],
    profiles: np.ndarray,
    scores: np.ndarray,
    n_jobs: int | None,
) -> pd.DataFrame:
    """Compare each marker's values in its type with those in each other type and in the bulk, over the samples."""
    rows, parts = [], decomposition.parts
    if markers:
        located = pd.concat({str(part): _locate(decomposition, names, scores) for part, names in markers.items()})
        _require_found(located.droplevel(0), "markers")
        located = located[located >= 0]
        columns = np.searchsorted(signals.genes, located)
        values = {
            name: profile_values(signals, name, n_jobs)[:, columns][signals.present(name, MIN_FRACTION)].T
            for name in signals.names(None)
        }
        mixed = profiles @ decomposition.fractions.mean().to_numpy()
        for index, (part, gene) in enumerate(zip(located.index.get_level_values(0), located, strict=True)):
            own = values[part][index] if part in values else np.empty(0)
            pvalues = pd.Series({name: exceeds(own, table[index]) for name, table in values.items() if name != part})
            levels = pd.Series(profiles[gene], parts)
            summary = (levels.idxmax(), levels[part], levels.drop(part).max(), mixed[gene])
            rows.append((signals.adata.var_names[gene], part, *summary, pvalues.drop(BULK).max(), pvalues[BULK]))
    return pd.DataFrame(rows, columns=list(_MARKER_COLUMNS)).astype(_MARKER_COLUMNS)
