"""Look at a slide's pools as at bulk samples, before any fit: which optional types they show, and which hold cancer.

The pan-cancer reference knows neither this cancer nor this organ's own cells. Either would fit the other's reads, so
the pools' genomes and their likeness to normal tissue say which is where.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from unbulk._copy_number.baseline import load_baseline
from unbulk._copy_number.estimate import Estimator
from unbulk._prism.adaptive.presence import TissueScores, outside_log_odds
from unbulk._prism.normal_types import ANY_CANCER, LEAST_IN_SAMPLE, MARKERS, ORGAN_CELLS
from unbulk._prism.spots.likelihood import to_shares

if TYPE_CHECKING:
    from unbulk._prism.reference import Reference

_JUDGED_COUNTS = 6e4  # under this, counting noise passes for aneuploidy, and a stray count for a marker
_CANCER_LOG_ODDS, _NORMAL_LOG_ODDS = 2.0, -0.7
_MARKER_SLACK = 2.0  # by which a platform may read a type's markers too low
_CLEAREST = 0.7  # of the slide's highest log odds: these pools are taken for tumour alone


def deepened(counts: np.ndarray) -> np.ndarray:
    """Add to each pool those most like it, until it is deep enough to be judged."""
    roots, totals = np.sqrt(to_shares(counts + 1e-12)), counts.sum(axis=1)
    top = np.argsort(-counts.sum(axis=0), kind="stable")[:1000]
    order = np.argsort(cdist(roots[:, top], roots[:, top]), axis=1, kind="stable")
    taken = np.zeros(order.shape, np.float32)
    np.put_along_axis(taken, order, totals[order].cumsum(axis=1) - totals[order] < _JUDGED_COUNTS, axis=1)
    return taken @ counts.astype(np.float32)


def cancer_log_odds(counts: np.ndarray, symbols: pd.Index) -> np.ndarray:
    """Judge each pool by genome and tissue; all are NaN where neither can be measured, as in a mouse or a panel."""
    baseline = load_baseline()
    genome = Estimator(baseline, pd.Index(baseline.genes).get_indexer(symbols))(counts)
    normal_score = TissueScores(symbols)(counts)[:, -1]
    log_odds = outside_log_odds(normal_score, np.column_stack([genome.aneuploidy, genome.noise]))
    return np.where(np.isnan([genome.aneuploidy, normal_score]).all(), np.nan, log_odds)


def marker_ceilings(markers: np.ndarray, reference: Reference) -> np.ndarray:
    """Return pools x types: the largest share that each may take, so that no optional type stands in for others.

    Markers do not measure a type of several states, so they say only whether it is there.
    """
    shares = pd.DataFrame(markers, columns=list(MARKERS)).reindex(columns=_roles(reference), fill_value=1.0).to_numpy()
    return np.where(np.bincount(reference.row_type) > 1, shares >= LEAST_IN_SAMPLE, _MARKER_SLACK * shares)


def ruled_out(log_odds: np.ndarray, reference: Reference) -> np.ndarray:
    """Return pools x types: the cancer in normal pools and, if it is learned, its look-alikes in the clearest tumour.

    Cancer RNA leaks into glands, and a clone that was fitted there would learn their profile and take all their reads.
    """
    cancer, is_shown = np.array(reference.types) == reference.malignant, log_odds.max() >= _CANCER_LOG_ODDS
    normal = (log_odds < _NORMAL_LOG_ODDS)[:, None]
    if not reference.in_role(ANY_CANCER):  # a quiet cancer can still be told by its profile
        return normal & cancer & is_shown & ~cancer.all()
    if np.isnan(log_odds).any():
        raise ValueError(
            "The pan-cancer reference tells cancer from normal cells by the whole human transcriptome, and a slide "
            "shows too little of that. For a gene panel, a mouse or a few spots, use a reference with your cancer."
        )
    roles = _roles(reference)
    look_alikes = np.outer(log_odds >= _CLEAREST * log_odds.max(), np.isin(roles, list(MARKERS)))
    return np.where(normal | ~is_shown, cancer, (roles == ORGAN_CELLS) | look_alikes)


def _roles(reference: Reference) -> np.ndarray:
    return np.array([reference.roles.get(name, "") for name in reference.types])
