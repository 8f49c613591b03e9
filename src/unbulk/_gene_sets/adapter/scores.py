"""Compute, store and read the scores of gene sets in single samples, and the subtypes called from them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.arguments import require_share
from unbulk._core.blocks import stack_blocks, sum_blocks
from unbulk._core.decomposition import without_gaps
from unbulk._core.indicator import first_members
from unbulk._core.inputs import preview, require_known
from unbulk._core.log import logger
from unbulk._core.results import read_result, safe_names, slot_name, write_result
from unbulk._gene_sets.locate import locate_sets
from unbulk._gene_sets.shallow import excess, excess_weights, gene_totals
from unbulk._io.genes import match_genes
from unbulk._io.spots import are_spots
from unbulk._stats.ranks import rank_anova
from unbulk._stats.signals import BULK, MIN_RELIABILITY
from unbulk._stats.ssgsea import membership, ssgsea

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from anndata import AnnData
    from scipy import sparse

    from unbulk._core.blocks import Arrays, Block
    from unbulk._io.gene_sets import GeneSets
    from unbulk._stats.signals import Signals

MIN_GENES = 5
EXPONENT = 0.25
_FEWEST_TO_RESCALE = 3
_PRIOR_COUNTS = 50.0  # keep a nearly empty spot from an extreme score


@dataclass(frozen=True)
class Scores:
    """Samples x sets scores of the bulk and of some parts, and a summary with a row for each part and set."""

    tables: dict[str, pd.DataFrame]
    summary: pd.DataFrame
    params: Mapping[str, Any]

    def of(self, part: str) -> pd.DataFrame:
        """Return one part's scores."""
        require_known(str(part), self.tables, "part")
        return self.tables[str(part)]

    def reliability(self, part: str) -> np.ndarray:
        """Return each set's reliability in one part."""
        return self.summary.loc[self.summary["part"] == part, "reliability"].to_numpy()


def score_sets(
    signals: Signals,
    gene_sets: GeneSets,
    parts: Sequence[str],
    *,
    min_genes: int,
    min_fraction: float,
    exponent: float,
    ranked: np.ndarray | None = None,
    n_jobs: int | None = None,
) -> Scores:
    """Score every set in every sample of each part, ranking the same genes throughout: `ranked`, or all."""
    require_share(min_fraction, "min_fraction")
    ranked = _without_gaps(signals) if ranked is None else ranked
    sets = locate_sets(gene_sets, signals.adata.var.iloc[signals.genes[ranked]], min_genes=min_genes)
    found = np.array([len(positions) for positions in sets.positions])
    members = membership([genes if len(genes) >= min_genes else genes[:0] for genes in sets.positions], len(ranked))
    score = partial(_score, ranked=ranked, members=members, exponent=exponent)
    is_shallow = _is_shallow(signals)
    tables, summaries = {}, []
    for part in parts:
        scores = (
            _excess(signals, part, signals.genes[ranked], members, n_jobs)
            if is_shallow
            else signals.apply(part, score, n_jobs=n_jobs)
        )
        scores[~signals.present(part, min_fraction)] = np.nan
        tables[part] = pd.DataFrame(scores, signals.adata.obs_names, sets.names)
        reliability = members @ signals.reliability(part)[ranked] / np.where(found >= min_genes, found, np.nan)
        columns = {"part": part, "gene_set": sets.names, "size": sets.sizes, "n_genes": found}
        summaries.append(pd.DataFrame(columns | {"reliability": reliability} | _composition(signals, scores)))
    summary = pd.concat(summaries, ignore_index=True)
    if (weak := summary.loc[summary["reliability"] < MIN_RELIABILITY, "part"]).size:
        logger.info(
            "In %s, some sets' genes are mostly another part's, so those scores say little of the part itself. "
            "See `reliability` in `get.signatures(..., summary=True)`.",
            preview(weak.unique()),
        )
    params: dict[str, Any] = {"min_genes": min_genes, "min_fraction": min_fraction, "exponent": exponent}
    params |= {"score": "excess"} if is_shallow else {}
    return Scores(tables, summary, {"key": signals.key, "layer": signals.layer, **params})


def write_scores(adata: AnnData, key: str, kind: str, scores: Scores, obs: Mapping[str, Any] | None = None) -> None:
    """Store each part's scores in `obsm`, and any column of `obs` for it, under a name that can be saved."""
    names = dict(zip(scores.tables, safe_names(scores.tables), strict=True))
    sets = list(scores.tables[BULK].columns)
    uns = {
        "parts": list(names),
        "part_names": list(names.values()),
        "gene_sets": sets,
        "summary": scores.summary,
        "params": scores.params,
    }
    obsm = {f"{names[part]}_scores": table.set_axis(safe_names(sets), axis=1) for part, table in scores.tables.items()}
    write_result(adata, key, kind, uns, obsm=obsm, obs={names[part]: column for part, column in (obs or {}).items()})


def read_scores(adata: AnnData, key: str | None, kind: str) -> Scores:
    """Read the result of `tl.signatures` or `tl.subtypes`, under the user's own labels."""
    key, entry = read_result(adata, key, kind)
    sets = [str(name) for name in entry["gene_sets"]]
    tables = {
        str(part): adata.obsm[slot_name(key, f"{name}_scores")][safe_names(sets)].set_axis(sets, axis=1).copy()
        for part, name in zip(entry["parts"], entry["part_names"], strict=True)
    }
    return Scores(tables, entry["summary"].copy(), {**entry["params"], f"{kind}_key": key})


def read_subtypes(adata: AnnData, key: str | None) -> dict[str, pd.Series]:
    """Return the calls made from each part."""
    key, entry = read_result(adata, key, "subtypes")
    names = zip(entry["parts"], entry["part_names"], strict=True)
    return {str(part): adata.obs[slot_name(key, name)] for part, name in names}


def shared_genes(one: Signals, other: Signals) -> list[np.ndarray]:
    """Return, among each object's genes, those that both can rank. Scores among different genes do not compare."""
    own = [_without_gaps(signals) for signals in (one, other)]
    match = match_genes(one.adata.var.iloc[one.genes[own[0]]], other.adata.var.iloc[other.genes[own[1]]])
    return [own[0][first_members(match.query)], own[1][first_members(match.target)]]


def call_subtypes(
    scores: Scores, is_tumour: np.ndarray, cohort: Mapping[str, pd.DataFrame] | None = None
) -> tuple[Scores, dict[str, pd.Categorical]]:
    """Rescale each set's score from 0 to 1 over the tumours, or over a cohort's, and name each tumour's highest."""
    cohort = cohort or {part: table[is_tumour] for part, table in scores.tables.items()}
    bulk = cohort[BULK]
    if len(bulk) < _FEWEST_TO_RESCALE or bulk.shape[1] < 2:
        raise ValueError(
            f"Subtypes are relative to a cohort: they need at least {_FEWEST_TO_RESCALE} tumours and 2 gene sets, "
            f"but there are {len(bulk)} and {bulk.shape[1]}. For a single patient, pass `cohort=`."
        )
    if (unscored := bulk.columns[bulk.isna().all()]).size:
        raise ValueError(
            f"Too few genes of {preview(unscored)} are measured, so no tumour could be given such a subtype. "
            "Leave those sets out, or lower `min_genes`."
        )
    tables, calls = {}, {}
    for part, table in scores.tables.items():
        scored = is_tumour & table.notna().all(axis=1).to_numpy()
        known = cohort[part].dropna()
        table = table[scored & (len(known) >= _FEWEST_TO_RESCALE)].reindex(table.index)
        tables[part] = rescaled = (table - known.min()) / (known.max() - known.min())
        codes = np.where(rescaled.notna().any(axis=1), rescaled.fillna(-1).to_numpy().argmax(axis=1), -1)
        calls[part] = pd.Categorical.from_codes(codes, table.columns)
    return Scores(tables, scores.summary, scores.params), calls


def _without_gaps(signals: Signals) -> np.ndarray:
    """Find, among the signals' genes, those that every sample has: ranks among different genes do not compare."""
    if not signals.signed:
        return np.arange(len(signals.genes))
    gaps = signals.apply(BULK, np.isnan, n_jobs=None)
    return np.flatnonzero(~gaps[~gaps.all(axis=1)].any(axis=0))


def _is_shallow(signals: Signals) -> bool:
    if signals.decomposition is not None and signals.decomposition.params.get("spots"):
        return True
    return not signals.signed and are_spots(signals.adata, signals.bulk.matrix, signals.bulk.quantity)


def _excess(
    signals: Signals, part: str, genes: np.ndarray, members: sparse.csr_array, n_jobs: int | None
) -> np.ndarray:
    """Score spots, without making them dense."""
    if signals.decomposition is None or part == BULK:
        matrix, load = signals.bulk.matrix, partial(_counts, genes, signals.bulk.to_linear)
    else:
        matrix, load = signals.decomposition.contribution(part), partial(_counts, genes, None)
    weights = excess_weights(sum_blocks(partial(load, gene_totals), matrix, n_jobs=n_jobs)[0], members)
    prior = _PRIOR_COUNTS * (signals.decomposition is not None or signals.bulk.quantity == "counts")
    return stack_blocks(partial(load, partial(excess, weights, prior)), matrix, n_jobs=n_jobs)[0]


def _counts(
    genes: np.ndarray, to_linear: Callable[[Block], Block] | None, function: Callable[[Block], Arrays], block: Block
) -> Arrays:
    return function(without_gaps(block[:, genes]) if to_linear is None else to_linear(block[:, genes]))


def _score(profiles: np.ndarray, ranked: np.ndarray, members: sparse.csr_array, exponent: float) -> np.ndarray:
    return ssgsea(profiles.take(ranked, axis=1), members, exponent=exponent)


def _composition(signals: Signals, scores: np.ndarray) -> dict[str, np.ndarray]:
    """Measure how much of each score's variation is composition."""
    explained, pvalue = np.full((2, scores.shape[1]), np.nan)
    if signals.decomposition is not None:
        fractions = signals.decomposition.fractions.to_numpy()
        sets = np.isfinite(scores).any(axis=0)
        rows = np.isfinite(scores[:, sets]).all(axis=1) & np.isfinite(fractions).all(axis=1)
        if sets.any() and rows.sum() > fractions.shape[1] + 1:
            explained[sets], pvalue[sets] = rank_anova(scores[rows][:, sets], fractions[rows])
    return {"composition_explained": explained, "composition_pvalue": pvalue}
