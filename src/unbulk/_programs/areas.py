"""Learn to read the niches' shares of a tissue's area off its sum, from the types' shares and from the genes.

Shares carry over between platforms, but have the errors of two different fits. Genes tell more, but only of how samples
differ, since a platform shifts them all.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from sklearn.linear_model import Ridge

from unbulk._programs import constants as c
from unbulk._spatial.graph import slide_rows

if TYPE_CHECKING:
    from collections.abc import Mapping


def type_density(shares: np.ndarray, reads: np.ndarray, slides: np.ndarray) -> np.ndarray:
    """Return the relative depth of each type's spots: stroma has much area for a read."""
    depths = reads / (np.bincount(slides, reads)[slides] / np.bincount(slides)[slides])
    return (depths @ shares + 1) / (shares.sum(axis=0) + 1)


def draw_discs(slides: np.ndarray, centres: np.ndarray, fewest: float, rng: np.random.Generator) -> np.ndarray:
    """Return discs x tiles: pieces of tissue of any size, from `fewest` tiles to a whole slide."""
    pieces, discs = list(slide_rows(slides)), np.zeros((c.N_DISCS, len(slides)), np.float32)
    for index, disc in enumerate(discs):
        rows = pieces[index % len(pieces)]
        size = round(np.exp(rng.uniform(*np.log([np.clip(fewest, 1, len(rows)), len(rows)]))))
        disc[rows[np.argsort(((centres[rows] - centres[rng.choice(rows)]) ** 2).sum(axis=1), kind="stable")[:size]]] = 1
    return discs


def fit_areas(members: np.ndarray, types: np.ndarray, counts: np.ndarray) -> dict[str, np.ndarray]:
    """Regress the niches' shares of the discs' spots on the types' areas, and apart from that on the genes."""
    areas, types, mean = _as_shares(members), _as_shares(types), _as_shares(counts).mean(axis=0) + 1e-9
    errors, logs = np.sqrt(c.SHARE_ERROR**2 + c.RELATIVE_ERROR**2 * types.var(axis=0)), _log_folds(counts, mean)
    by_types = Ridge(len(areas)).fit(types / errors, areas)  # as if each share were measured with this error
    # Genes that are seldom read, or do not follow the niches, would mostly tell the few patients apart.
    follows = (logs - logs.mean(axis=0)).T @ np.linalg.svd(areas - areas.mean(axis=0), full_matrices=False)[0][:, :-1]
    worth = np.linalg.norm(follows, axis=1) / (logs.std(axis=0) + 1e-9) / (1 + c.FAINT_GENE / (len(mean) * mean)) ** 2
    by_genes = Ridge(c.GENE_RIDGE * len(areas) * (logs * worth).var(axis=0).mean() + 1e-9).fit(logs * worth, areas)
    slopes = {"type_slopes": (by_types.coef_ / errors).T, "gene_slopes": (by_genes.coef_ * worth).T}
    return {"intercepts": by_types.intercept_, "gene_mean": mean, **slopes}


def gene_scores(model: Mapping[str, np.ndarray], columns: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Predict the niches' shares, up to a constant. `columns` holds each gene's place in `values`, or -1."""
    found = columns >= 0
    logs = _log_folds(values[:, columns[found]], model["gene_mean"][found])
    return logs @ model["gene_slopes"][found] / weight_found(model, found)


def weight_found(model: Mapping[str, np.ndarray], found: np.ndarray) -> float:
    """Return the share of the genes' regression that rests on these genes."""
    return float(np.average(found, weights=(model["gene_slopes"] ** 2).sum(axis=1) + 1e-30))


def predict_areas(model: Mapping[str, np.ndarray], shares: np.ndarray, scores: np.ndarray | None) -> np.ndarray:
    """Estimate each niche's share of each sample. The types set the samples' mean, and the genes most of the rest."""
    areas = model["intercepts"] + _as_shares(shares / model["density"]) @ model["type_slopes"]
    if scores is not None:
        gaps = scores - areas
        areas += c.GENE_WEIGHT * (gaps - np.nanmean(gaps, axis=0))
    # Unlike a cut at zero, a bend keeps the order of the samples that have little of a niche.
    return _as_shares(np.log1p(np.exp(areas / c.SOFT_SHARE)))


def _log_folds(values: np.ndarray, mean: np.ndarray) -> np.ndarray:
    return np.log(len(mean) * _as_shares(values / mean + 1e-9) + c.PSEUDO_FOLD).astype(float)


def _as_shares(amounts: np.ndarray) -> np.ndarray:
    return amounts / amounts.sum(axis=1, keepdims=True)
