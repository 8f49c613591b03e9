"""Measure the cancer cells' share of the RNA where purity is only a rough guide to it. Arrays are samples x genes.

DNA counts cells, and so overrates lymphocytes and underrates fibroblasts; a purity from RNA also follows the cancer
cells' own programmes. The stroma's marker genes are in proportion to its RNA, and a carcinoma's epithelial genes to the
rest, so they join purity in ordering the tumours. The scale then comes from genes that only one side expresses: pure
cancer lies where the markers all but vanish, and pure stroma where the cancer cells' most specific genes do.
"""

from __future__ import annotations

from functools import cache
from importlib.resources import files

import numpy as np
from scipy.stats import pearsonr

from unbulk._tumeric import kernels

FEWEST_MARKERS = 50
N_FOLDS = 5
# A purity of which expression explains this share of the variance is taken as it is. DNA's reaches 0.3 to 0.7.
EXACT_RELIABILITY = 0.85
# Expression explains all of a purity that was made from it, so that one counts as much as DNA's usually does.
RNA_RELIABILITY = 0.5
# The markers' score also varies with the kinds of cell that make up the stroma.
_MARKER_RELIABILITY = 0.75
# A marker has its full weight from this correlation with purity on. One that the cancer cells express falls short.
_FULL_CORRELATION = 0.2
_REDUNDANCY_POWER = 4  # of two markers' correlation, as in the soft threshold of a co-expression network
_AGREEMENT_PVALUE = 0.005
_MARKER_LEAK = 0.1  # of the markers' mean level, what pure cancer keeps
# Epithelial genes also vary with the cancer cells' state. So they count only where they clearly fall with the stroma,
# and only as far as purity is in doubt: this much of the rest, were it all noise.
_OF_EPITHELIUM, _CARCINOMA_CORRELATION = 0.5, 0.3
# Single-cell atlases have 0.4 to 1.1% of expressed genes ten times lower in the stroma.
_CANCER_ONLY = 0.009
_RATIO_RANGE = (0.25, 6.0)  # of the RNA of a cancer cell over that of a stromal cell
RATIO_LOG_SD = 0.25  # how well the ends fix that ratio
# Cancers of different organs have 0.4 to 0.6 of their log expression's variance between them, subtypes up to 0.3.
_BETWEEN_TISSUES = 0.35


@cache
def stromal_markers() -> list[str]:
    """Return the human genes that immune, vessel and connective cells express, and cancer cells do not."""
    return (files("unbulk") / "_data" / "stromal_markers.txt").read_text().split()


@cache
def epithelial_markers() -> list[str]:
    """Return the human genes that the cancer cells of carcinomas express, and their stroma does not."""
    return (files("unbulk") / "_data" / "epithelial_markers.txt").read_text().split()


def well_measured(values: np.ndarray) -> np.ndarray:
    """Tell which genes are seen in most samples, vary, and have no gaps."""
    return ((values > 0).mean(axis=0) > 0.75) & (np.ptp(values, axis=0) > 0)


def are_tissues(groups: list[np.ndarray]) -> bool:
    """Tell whether groups of samples differ as the cancers of different organs do."""
    if len(groups) < 2:
        return False
    floor = 0.05 * np.mean([values.mean(axis=0) for values in groups], axis=0)
    logs = (np.log(values[:, floor > 0] + floor[floor > 0]) for values in groups)
    means, variances = np.array([(own.mean(axis=0), own.var(axis=0, ddof=1)) for own in logs]).swapaxes(0, 1)
    between = means.var(axis=0, ddof=1).sum() - np.mean(variances.sum(axis=1) / [len(values) for values in groups])
    return bool(between > _BETWEEN_TISSUES * (between + variances.sum(axis=1).mean()))


def follows_markers(markers: np.ndarray, purity: np.ndarray) -> bool:
    """Tell whether the markers as a whole fall with purity, beyond chance."""
    return bool(pearsonr(_relative_logs(markers).mean(axis=1), purity, alternative="less").pvalue < _AGREEMENT_PVALUE)


def stroma_levels(
    markers: np.ndarray, folds: np.ndarray, purities: np.ndarray, reliability: float
) -> np.ndarray | None:
    """Return each tumour's share of stroma over the mean share; None if most markers are no markers here.

    Like `purities`, the result has a row from all genes, and then one without each fold of the markers.
    """
    logs = _standardised(_relative_logs(markers).T)
    correlations = -logs @ _standardised(purities[0]) / len(markers)
    if np.median(correlations) < _FULL_CORRELATION:
        return None
    relative = markers / markers.mean(axis=0)
    # Most markers are of lymphocytes. Those that move together share a weight, so each kind of cell counts alike.
    redundancy = ((logs @ logs.T / len(markers)).clip(min=0) ** _REDUNDANCY_POWER).sum(axis=1)
    weights = correlations.clip(0, _FULL_CORRELATION) / (relative.var(axis=0) * redundancy)
    weights = weights * (folds != np.arange(len(purities))[:, None])
    scores = weights @ relative.T / weights.sum(axis=1, keepdims=True)
    # These are the weights of a factor score, for two measures of one quantity.
    of_markers, of_purity = (np.sqrt(r) / (1 - r) for r in (_MARKER_RELIABILITY, reliability))
    joined = _standardised(of_markers * _standardised(scores) - of_purity * _standardised(purities))
    return 1 + joined * (joined * scores).mean(axis=1, keepdims=True) / (1 - _MARKER_LEAK)


def with_epithelium(levels: np.ndarray, markers: np.ndarray, folds: np.ndarray, reliability: float) -> np.ndarray:
    """Refine `stroma_levels` by a carcinoma's epithelial genes, if they agree."""
    if markers.shape[1] < FEWEST_MARKERS:
        return levels
    relative = markers / markers.mean(axis=0)
    weights = (folds != np.arange(len(levels))[:, None]) / relative.var(axis=0)
    stroma, epithelium = _standardised(levels), _standardised(weights @ relative.T)
    agreement = pearsonr(stroma[0], epithelium[0], alternative="less")
    if agreement.statistic > -_CARCINOMA_CORRELATION or agreement.pvalue > _AGREEMENT_PVALUE:
        return levels
    joined = _standardised(stroma - _OF_EPITHELIUM * (1 - reliability) * epithelium)
    return 1 + joined * (joined * levels).mean(axis=1, keepdims=True)


def mean_stroma_share(values: np.ndarray, levels: np.ndarray, mean_purity: float) -> float:
    """Find the mean share of stroma at which the lines of the cancer cells' most specific genes end at zero."""
    least, most = ((1 - mean_purity) / (1 + (ratio - 1) * mean_purity) for ratio in _RATIO_RANGE[::-1])
    share, genes = np.sqrt(least * most), np.ascontiguousarray(values.T, float)
    for _ in range(2):  # the fit's weights depend a little on the share
        x = 1 - share * levels
        cancer, stroma = kernels.fit_lines(genes, kernels.reweight(genes, np.ones_like(genes), x), x)[0].T
        # A gene that only cancer cells express falls by share / (1 - share) of its mean for each unit of `levels`.
        fall = max(np.quantile(share * (cancer - stroma) / (cancer - share * (cancer - stroma)), 1 - _CANCER_ONLY), 0)
        share = np.clip(fall / (1 + fall), least, most)
    return float(share)


def _relative_logs(markers: np.ndarray) -> np.ndarray:
    return np.log(markers / markers.mean(axis=0) + 0.05)


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=-1, keepdims=True)) / values.std(axis=-1, keepdims=True)
