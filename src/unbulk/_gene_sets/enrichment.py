"""Preranked GSEA (Subramanian et al. 2005), through gseapy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

_SCORES = ["es", "nes", "pvalue", "gsea_fdr"]
_LEAST_OF_ONE_SIGN = 0.1


def prerank(
    ranking: np.ndarray, sets: Sequence[np.ndarray], *, min_genes: int, n_permutations: int, seed: int
) -> dict[str, Any]:
    """Test each set of positions in a ranking, in which NaN marks a gene that is left out.

    Returns a value for each set under `n_genes`, `es`, `nes`, `pvalue`, `gsea_fdr` and `leading_edge` (positions).
    """
    ranked = np.flatnonzero(np.isfinite(ranking))
    values = _untied(ranking[ranked], seed)
    order = np.argsort(-values)
    members = [genes[np.isfinite(ranking[genes])] for genes in sets]
    testable = {
        str(index): list(map(str, genes))
        for index, genes in enumerate(members)
        if min_genes <= len(genes) < len(ranked)
    }
    scores = np.full((len(sets), len(_SCORES)), np.nan)
    edges: list[list[int]] = [[] for _ in sets]
    descending = pd.Series(values[order], index=ranked[order].astype(str))
    for summary in _run_gseapy(descending, testable, n_permutations, seed):
        index = int(summary.term)
        scores[index] = _scores(summary.es, np.array(summary.esnull), summary.fdr)
        edges[index] = ranked[order[_leading_edge(np.array(summary.run_es), np.array(summary.hits))]].tolist()
    columns = dict(zip(_SCORES, scores.T, strict=True))
    return {"n_genes": [len(genes) for genes in members], **columns, "leading_edge": edges}


def _run_gseapy(descending: pd.Series, sets: dict[str, list[str]], n_permutations: int, seed: int) -> list[Any]:
    """Return gseapy's summary of each set."""
    try:
        from gseapy import Prerank
    except ImportError as error:
        raise ImportError("Gene set enrichment needs gseapy. Install it with `pip install gseapy`.") from error

    summaries: list[Any] = []

    class KeepingNullScores(Prerank):
        """gseapy's own table drops the random sets' scores, which a lopsided ranking needs."""

        def load_ranking(self) -> pd.Series:
            return descending

        def to_df(self, gsea_summary: list[Any], **_: Any) -> None:
            summaries.extend(gsea_summary)

    if sets:
        sizes = {"min_size": 1, "max_size": len(descending)}
        KeepingNullScores(descending, sets, permutation_num=n_permutations, threads=4, seed=seed, **sizes).run()
    return summaries


def _scores(es: float, null: np.ndarray, fdr: float) -> tuple[float, float, float, float]:
    """Set a score against the random sets' of its sign; or against all, where a lopsided ranking leaves few such."""
    same_sign = (null >= 0) == (es >= 0)
    enough = same_sign.mean() >= _LEAST_OF_ONE_SIGN
    sizes = np.abs(null[same_sign] if enough else null)
    # The set itself counts as one more random set, so that p is never 0.
    return es, es / sizes.mean(), ((sizes >= abs(es)).sum() + 1) / (len(sizes) + 1), fdr if enough else np.nan


def _leading_edge(running_sum: np.ndarray, hits: np.ndarray) -> np.ndarray:
    """Return the ranks of the set's genes from the nearer end of the ranking to the running sum's peak."""
    peak = np.abs(running_sum).argmax()
    return hits[hits <= peak] if running_sum[peak] >= 0 else hits[hits >= peak][::-1]


def _untied(scores: np.ndarray, seed: int) -> np.ndarray:
    """Break ties at random: the order of the genes often follows their families."""
    return scores + np.random.default_rng(seed).uniform(-1e-9, 1e-9, len(scores))
