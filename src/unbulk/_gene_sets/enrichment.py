"""Preranked GSEA (Subramanian et al. 2005), through gseapy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_SCORES = ["es", "nes", "pvalue", "gsea_fdr"]
_LEAST_OF_ONE_SIGN = 0.1


def prerank(
    ranking: np.ndarray, sets: Sequence[np.ndarray], *, min_genes: int, n_permutations: int, seed: int
) -> dict[str, Any]:
    """Test each set of positions in a ranking, in which NaN marks a gene that is left out.

    Returns a value for each set under `n_genes`, `es`, `nes`, `pvalue`, `gsea_fdr` and `leading_edge` (positions).
    """
    try:
        from gseapy.gse import prerank_rs  # unlike gseapy.prerank, it returns the random sets' scores
    except ImportError as error:
        raise ImportError("Gene set enrichment needs gseapy. Install it with `pip install gseapy`.") from error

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
    if testable:
        names, weight, n_threads = list(map(str, ranked[order])), 1.0, 4
        found = prerank_rs(
            names, values[order].tolist(), testable, weight, 1, len(ranked), n_permutations, n_threads, seed
        )
        for summary in found.summaries:
            index = int(summary.term)
            scores[index] = _scores(summary.es, np.array(summary.esnull), summary.fdr)
            edges[index] = ranked[order[_leading_edge(np.array(summary.run_es), np.array(summary.hits))]].tolist()
    columns = dict(zip(_SCORES, scores.T, strict=True))
    return {"n_genes": [len(genes) for genes in members], **columns, "leading_edge": edges}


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
