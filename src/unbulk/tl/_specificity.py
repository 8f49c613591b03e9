"""Score each gene's cell-type specificity, and check the scores on known genes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.arguments import as_names
from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import preview, require_known, working_copy
from unbulk._core.log import logger
from unbulk._core.results import require_writable, write_result
from unbulk._differential.comparison import fitted_parts
from unbulk._differential.inputs import Cohort, Genes
from unbulk._differential.specificity import comparable_genes, exceeds, tau
from unbulk._io.genes import locate_genes
from unbulk._stats.observed import linear_bulk, linear_profiles, on_all_genes, profile_values, read_shares
from unbulk._stats.signals import BULK, MIN_FRACTION, find_signals

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from unbulk._core.decomposition import Decomposition
    from unbulk._core.inputs import Data
    from unbulk._stats.signals import Signals

# Common normalisers of quantitative PCR.
_HOUSEKEEPING = (
    "ACTB ALDOA C1orf43 CHMP2A EEF1A1 EEF2 EMC7 GAPDH GPI GUSB HMBS HPRT1 IPO8 NONO PGK1 POLR2A PPIA PSMB2 PSMB4 PUM1 "
    "RAB7A REEP5 RPL13A RPLP0 RPS18 SDHA SNRPD3 TBP UBC VCP VPS29 YWHAZ"
)
_MARKER_COLUMNS = {"gene": str, "cell_type": str, "top_type": str} | dict.fromkeys(
    ["level", "next_level", "bulk_level", "pvalue_types", "pvalue_bulk"], float
)


@shared_parameters
def specificity(
    data: Data,
    *,
    key: str | None = None,
    markers: Mapping[str, Sequence[str]] | None = None,
    housekeeping: Sequence[str] | None = None,
    layer: str | None = None,
    key_added: str = "specificity",
    mod: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> Data | None:
    """Score how specific each gene is to one cell type, and make the PRISM paper's checks of that (its Fig. 3a).

    A split profile is only safe to correlate with other types' shares for genes that the type alone expresses. The
    reference cannot vouch for that, as it may lack a state, so each gene is also regressed on the shares in the bulk.

    Parameters
    ----------
    data
        Samples with a decomposition.
    key
        The decomposition, where there are several.
    markers
        Known genes of some types. Each should be higher in its type than in every other, and than in the bulk.
    housekeeping
        Genes that should be less specific than others of their level. By default, 32 common normalisers of qPCR.
    layer
        The layer that holds the bulk. By default, the one that was decomposed.
    {key_added}
    {mod}
    {n_jobs}
    {copy}

    Returns
    -------
    None, or the copy. It writes ``var["specificity"]`` and the other columns of :func:`unbulk.get.specificity`, such
    as ``var["specificity_cell_type"]``, and the checks in ``uns["specificity"]``.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.specificity(bulk, markers={"Cancer": ["EPCAM"], "T cell": ["CD3D"]})
    >>> bulk.var.loc["CD3D", "specificity_cell_type"]
    'T cell'
    """
    data = working_copy(data, copy=copy)
    decomposition = read_decomposition(data, key, mod=mod)
    adata, parts = decomposition.adata, decomposition.parts
    require_writable(adata, key_added)
    for part in markers or ():
        require_known(str(part), parts, "part")
    signals = find_signals(data, decomposition.key, layer=layer, mod=mod)
    covered = linear_profiles(decomposition)
    profiles = on_all_genes(covered, signals.genes, adata.n_vars)
    scores = tau(profiles)
    top = np.where(np.isnan(scores), -1, np.nan_to_num(profiles).argmax(axis=1))
    levels = np.where(np.isnan(scores), np.nan, profiles @ decomposition.fractions.mean().to_numpy())
    in_bulk = on_all_genes(_bulk_shares(signals, decomposition, covered, n_jobs), signals.genes, adata.n_vars)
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
    write_result(adata, key_added, "specificity", entry, var=var)
    return data if copy else None


def _bulk_shares(
    signals: Signals, decomposition: Decomposition, profiles: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    values, shares = linear_bulk(signals, n_jobs), decomposition.fractions.to_numpy(np.float64)
    used = np.isfinite(shares).all(axis=1) & np.isfinite(values).any(axis=1)
    values, n_samples = values[used], used.sum()
    genes = np.flatnonzero((values > 0).any(axis=0))
    if not len(genes):
        raise ValueError(f"The fit under {decomposition.key!r} has no sample with shares and reads.")
    cohort = Cohort.of(shares[used], np.zeros(n_samples), np.empty((n_samples, 0)), np.arange(n_samples))
    parts = fitted_parts(Genes.of(values[:, genes], profiles[genes], cohort), cohort, n_jobs=n_jobs)
    return on_all_genes(parts, genes, len(profiles))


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
        logger.warning("Genes in `%s` that are not expressed or not covered: %s.", argument, preview(missing))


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
