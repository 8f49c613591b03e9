"""Fit some genes in one set of tumours. Arrays are genes x samples, and a gene's two parts are cancer and stroma."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from unbulk._stats.bootstrap import Resampling, spread
from unbulk._tumeric import copy_number, kernels
from unbulk._tumeric.prior import posterior_draws, posterior_ends

FEWEST_SAMPLES = 5
# Purities with a smaller standard deviation span about 0.1 or less.
LEAST_SPREAD = 0.03
_LARGEST_LOG = 40.0


@dataclass(frozen=True)
class Model:
    """Which fit to make: the paper's or the default, of linear values or of signed log ratios."""

    paper: bool
    signed: bool
    anchored: bool = False

    @property
    def logs(self) -> bool:
        """Whether the line is fitted to log2(x + 1)."""
        return self.paper and not self.signed

    @property
    def weighs(self) -> bool:
        """Whether the line is fitted to linear values, weighted by their variance."""
        return not (self.paper or self.signed)


@dataclass(frozen=True)
class PurityDesign:
    """Tumours that are fitted together: their rows, shares (folds x samples) and draws' ends (folds x 2 x draws)."""

    rows: np.ndarray
    shares: np.ndarray
    ends: np.ndarray
    resampling: Resampling


@dataclass(frozen=True)
class Lines:
    """Genes x parts estimates on the fit's own scale.

    `free` ignores the bound at zero, `free_sd` is its bootstrap SD, and `draws` (genes x parts x draws) obey the bound.
    """

    mean: np.ndarray
    free: np.ndarray
    free_sd: np.ndarray
    draws: np.ndarray
    two_step: np.ndarray


def fit_genes(
    values: np.ndarray,
    use: np.ndarray,
    priors: np.ndarray,
    calls: np.ndarray | None,
    cohort: PurityDesign,
    fold: int,
    model: Model,
) -> Lines:
    """Fit genes of one fold, given on the fit's own scale with 0 in the gaps; NaN where too few values are left."""
    x = cohort.shares[fold]
    if model.anchored:
        values, restoring = _without_lone_peaks(values)
    two_step, in_line = np.zeros(len(values), bool), use
    if calls is not None:
        diploid = use & (calls == 0)
        two_step = (copy_number.altered_pvalues(values, use, calls) < copy_number.DRIVEN_PVALUE) & _enough(diploid, x)
        in_line = np.where(two_step[:, None], diploid, use)
    is_complete = bool(in_line.all())
    weights = in_line.astype(float)
    if model.weighs:
        weights = kernels.reweight(values, weights, x)
    free, mean = kernels.fit_lines(values, weights, x)
    if model.weighs:
        by_sample = kernels.centred_lines(values, weights, x, free, np.arange(len(x)))
        mean, ratio_sds = posterior_ends(by_sample, priors, model.anchored)
    elif model.signed:
        mean = free.copy()

    # Draws are fitted to the residuals, against a centred share, which keeps single precision enough.
    u = x - x.mean()
    shared = weights[:1] if is_complete and not model.weighs else weights
    design = _drawn_sums(np.ones_like(shared), shared, u, cohort.resampling, 3)
    response = _drawn_sums(values - free @ np.array([x, 1 - x]), weights, u, cohort.resampling, 2)
    centre = free if model.logs else mean
    line = np.column_stack([centre @ [x.mean(), 1 - x.mean()], centre @ [1, -1]])
    draws = kernels.solve_draws(design, response, (cohort.ends[fold] - x.mean()).astype(np.float32), line)
    free_sd = spread(draws)
    if model.logs:
        kernels.hold_draws(draws, design, x.mean())
    elif model.anchored and draws.size:
        cancer_end, stroma_end = cohort.ends[fold]
        shares = ((x.mean() - stroma_end) / (cancer_end - stroma_end)).clip(0.01, 0.99).astype(np.float32)
        # Patients set the spread but not the means, so that a stored fit can be drawn again under other patients.
        if (n_patients := cohort.resampling.n_patients) < len(x):
            by_patient = kernels.centred_lines(values, weights, x, free, cohort.resampling.bags)
            by_patient[:, -1] *= n_patients / len(x)
            ratio_sds = posterior_ends(by_patient, priors, model.anchored)[1]
        draws = posterior_draws(draws, shares, mean, ratio_sds)
    elif model.weighs:
        np.maximum(draws, 0, out=draws)
    lines = Lines(mean, free, free_sd, draws, two_step)
    if two_step.any():
        _second_step(lines, values[two_step], use[two_step], cohort, fold, model)
    if model.anchored:
        mean *= restoring[:, None]
        draws *= restoring[:, None, None]
    if not is_complete:
        for array in (mean, free, free_sd, draws):
            array[~_enough(in_line, x)] = np.nan
    return lines


def fit_scale(values: np.ndarray, model: Model) -> np.ndarray:
    """Put linear values on the scale on which the model fits its line."""
    return np.log2(values + 1) if model.logs else values


def reported_scale(values: np.ndarray, model: Model) -> np.ndarray:
    """Undo `fit_scale`."""
    if not model.logs:
        return values
    linear = np.minimum(values, _LARGEST_LOG)
    linear *= linear.dtype.type(np.log(2))
    np.exp(linear, out=linear)
    linear -= 1
    return linear


def _without_lone_peaks(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lower each gene's highest value to twice its next; also return the factors that restore the means.

    One amplified tumour would else make the slope so unsure that the prior decided, against all the other tumours.
    """
    means = values.mean(axis=1)
    lowered = np.minimum(values, np.maximum(2 * np.partition(values, -2)[:, -2], means)[:, None])
    return lowered, means / np.maximum(lowered.mean(axis=1), 1e-300)


def _enough(use: np.ndarray, x: np.ndarray) -> np.ndarray:
    n = use.sum(axis=1)
    centred = x - x.mean()
    variance = (use @ centred**2 - (use @ centred) ** 2 / np.maximum(n, 1)) / np.maximum(n, 1)
    return (n >= FEWEST_SAMPLES) & (variance >= min(LEAST_SPREAD**2, x.var() / 2))


def _drawn_sums(values: np.ndarray, weights: np.ndarray, u: np.ndarray, draws: Resampling, n_sums: int) -> np.ndarray:
    n_bags, n_draws = draws.counts.shape
    if n_draws == 0:
        return np.empty((len(values), n_sums, 0), np.float32)
    sums = kernels.bag_sums(values, weights, u, draws.bags, n_bags, n_sums)
    return (sums.reshape(-1, n_bags) @ draws.multiplier).reshape(len(values), n_sums, n_draws)


def _second_step(
    lines: Lines, values: np.ndarray, use: np.ndarray, cohort: PurityDesign, fold: int, model: Model
) -> None:
    """Replace the cancer estimates by what the mean of all tumours leaves, given the diploid tumours' stroma."""
    x, genes, weights = cohort.shares[fold], lines.two_step, use.astype(float)
    level, share = (np.vecdot(weights, side) / use.sum(axis=1) for side in (values, x))
    lines.free[genes, 0] = (level - (1 - share) * lines.mean[genes, 1]) / share
    sums = _drawn_sums(np.ones_like(values), weights, x, cohort.resampling, 2)
    cancer_end, stroma_end = cohort.ends[fold]
    n = np.maximum(sums[:, 0], 1)
    levels = _drawn_sums(values, weights, x, cohort.resampling, 1)[:, 0] / n
    shares = np.maximum((sums[:, 1] / n - stroma_end) / (cancer_end - stroma_end), 1e-3)
    draws = (levels - (1 - shares) * lines.draws[genes, 1]) / shares
    lines.free_sd[genes, 0] = spread(draws)
    floor = -np.inf if model.signed else 0
    lines.mean[genes, 0], lines.draws[genes, 0] = np.maximum(lines.free[genes, 0], floor), np.maximum(draws, floor)
