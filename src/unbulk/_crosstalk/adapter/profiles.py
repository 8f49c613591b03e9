"""The mean profiles that crosstalk is scored on, with their draws: from TUMERIC, PRISM or a table of samples."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from unbulk._core.blocks import take_columns
from unbulk._core.decomposition import NORMAL
from unbulk._core.inputs import modality, obs_groups, preview
from unbulk._core.log import logger, warn
from unbulk._core.parts import fitted_input, part_profiles
from unbulk._crosstalk.table import Profiles
from unbulk._io.expression import expression
from unbulk._io.units import LOG_RATIO
from unbulk._stats.bootstrap import Resampling, mean_and_draws
from unbulk._stats.samples import find_patients
from unbulk._stats.signals import gene_reliability
from unbulk._tumeric.adapter import draw_again
from unbulk._tumeric.regression import sample_scales
from unbulk._tumeric.tumours import CONVERGED, WHOLE_COHORT

if TYPE_CHECKING:
    from anndata import AnnData

    from unbulk._core.decomposition import Decomposition
    from unbulk._core.inputs import Data

# The SD of a type's log mean around the reference's, in other patients and on another platform, and the share of its
# variance that the most reliable genes lose. `benchmarks/crosstalk_prism.py` measures the coverage that they give.
_REFERENCE_SD, _MOST_MEASURED = 0.6, 0.9


@dataclass(frozen=True)
class Request:
    """The arguments of `tl.crosstalk` that shape the profiles."""

    data: Data
    mod: str | None
    groupby: str | None
    patient_key: str | Literal[False] | None
    min_expression: float
    n_bootstraps: int
    rng: np.random.Generator
    n_jobs: int | None

    def members(self, usable: np.ndarray) -> dict[str, np.ndarray]:
        """List each group's usable rows."""
        if self.groupby is None:
            return {WHOLE_COHORT: np.flatnonzero(usable)}
        labels = obs_groups(self.data, self.groupby, mod=self.mod)
        return {group: np.flatnonzero(usable & (labels == group).to_numpy()) for group in labels.cat.categories}

    def patients(self) -> tuple[str | None, np.ndarray]:
        """Return the patients' column, if any, and each row's code."""
        return find_patients(self.data, self.patient_key, mod=self.mod, taken=[self.groupby])

    def detected(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the share of these samples in which each gene is above the floor."""
        return (values[rows] > self.min_expression).sum(axis=0) / max(len(rows), 1)


def sample_profiles(fit: Decomposition, genes: np.ndarray, part: str, n_jobs: int | None = None) -> np.ndarray:
    """Return one part's samples x genes expression, linear and in the unit of the mean profiles."""
    if fit.method != "tumeric":
        positions = np.searchsorted(np.flatnonzero(fit.covered), genes).clip(max=fit.covered.sum() - 1)
        return take_columns(part_profiles(fit, part), positions, n_jobs=n_jobs) * fit.covered[genes]
    shares = fit.fractions[part].to_numpy()
    factors = fit.column("obs", "scale").to_numpy() / np.where(shares > 0, shares, np.nan)
    return linear_means(fit, take_columns(fit.contribution(part), genes, n_jobs=n_jobs) * factors[:, None])


def linear_means(fit: Decomposition, values: np.ndarray) -> np.ndarray:
    """Undo the logarithm of log ratios. A ratio's reference is a factor of the gene, which the score cancels."""
    return np.exp2(values) if fit.signed else values


def from_tumeric(fit: Decomposition, genes: np.ndarray, request: Request) -> Profiles:
    """Take the stored means, and fit these genes again for draws in which ligand and receptor vary together."""
    fit.require_all_samples()
    kept = slice(1 if fit.groups else 0, None)
    means = _stored(fit, "mean", genes, fit.groups)
    members = request.members(fit.column("obs", "status").to_numpy() == CONVERGED)
    groups = fit.groups or [WHOLE_COHORT]
    detected = np.ones((len(genes), len(groups)))
    if not fit.signed:
        bulk = sum(take_columns(fit.contribution(part), genes, n_jobs=request.n_jobs) for part in fit.parts)
        bulk *= fit.column("obs", "scale").to_numpy()[:, None]
        detected = np.column_stack([request.detected(bulk, members.get(group, np.arange(0))) for group in groups])
    draws, n_patients = np.empty((*means.shape, 0), np.float32), fit.uns["cohorts"]["n_patients"].to_numpy()[kept]
    if request.n_bootstraps:
        settings = {"n_bootstraps": request.n_bootstraps, "seed": request.rng.integers(2**62)}
        patients = request.patients()[1]
        refit = draw_again(request.data, fit, genes, patients, settings, mod=request.mod, n_jobs=request.n_jobs)
        if refit and np.allclose(refit[0][:, kept], means, rtol=1e-4, atol=1e-6, equal_nan=True):
            draws, n_patients = refit[1][:, kept], refit[2][kept]
        else:
            warn(
                "This version cannot repeat the stored fit. These scores are those of that fit, "
                "and have no intervals: run `tl.tumeric` again for them."
            )
    columns = fit.profile_labels
    notes = {"at_zero": _stored(fit, "at_zero", genes, fit.groups)}
    means, draws = linear_means(fit, means), linear_means(fit, draws)
    return Profiles(groups, columns, len(columns) == 3, means, draws, detected, n_patients, notes)


def from_prism(fit: Decomposition, genes: np.ndarray, request: Request) -> Profiles:
    """Average each type's profiles, weighted by its share, and resample the samples."""
    fractions = fit.fractions.to_numpy()
    usable = ~np.isnan(fractions[:, 0])
    members, patients = request.members(usable), request.patients()[1]
    members = {group: rows for group, rows in members.items() if len(rows)}
    if not members:
        raise ValueError(f"No sample that was fitted under {fit.key!r} is in a group.")
    shape = (len(genes), len(members), len(fit.parts))
    if fit.layered_parts == fit.parts:
        resamplings = [Resampling.draw(patients[rows], request.n_bootstraps, request.rng) for rows in members.values()]
        means, draws = np.empty(shape), np.empty((*shape, request.n_bootstraps), np.float32)
        bulk = np.zeros((len(fractions), len(genes)))
        for column, part in enumerate(fit.parts):
            shares = fractions[:, [column]]
            sums = np.nan_to_num(sample_profiles(fit, genes, part, request.n_jobs) * shares)
            bulk += sums
            for index, (rows, resampling) in enumerate(zip(members.values(), resamplings, strict=True)):
                means[:, index, column], draws[:, index, column] = mean_and_draws(sums[rows], shares[rows], resampling)
        # A type that is absent from a group sends and receives nothing there.
        means, draws = np.nan_to_num(means, copy=False), np.nan_to_num(draws, copy=False)
    elif request.groupby is None or request.groupby == fit.params.get("groupby"):
        logger.info("The fit kept no layer of some types, so the scores have no intervals.")
        means = np.nan_to_num(_stored(fit, "mean", genes, list(members) if request.groupby else []))
        draws, bulk = np.empty((*shape, 0), np.float32), _linear_columns(*fitted_input(fit), genes)[0]
    else:
        raise ValueError("`groupby` needs every type's layer. Run `tl.prism` with `profiles=True`, or with `groupby`.")
    reliability = np.column_stack([gene_reliability(fit, part)[genes] for part in fit.parts])
    notes = {"reliability": np.broadcast_to(reliability[:, None], shape)}
    reference_sd = _REFERENCE_SD * np.sqrt(1 - _MOST_MEASURED * np.nan_to_num(reliability).clip(0, 1))
    detected = np.column_stack([request.detected(bulk, rows) for rows in members.values()])
    n_patients = np.array([len(np.unique(patients[rows])) for rows in members.values()])
    return Profiles(
        list(members), fit.parts, False, means, draws, detected, n_patients, notes, reference_sd=reference_sd
    )


def from_rows(part_key: str, genes: np.ndarray, request: Request, *, layer: str | None, unit: str | None) -> Profiles:
    """Average the rows of each part, such as sorted or microdissected samples, and resample them within the part."""
    values, signed = _linear_columns(modality(request.data, request.mod), layer, unit, genes)
    labels = obs_groups(request.data, part_key, mod=request.mod)
    columns, has_normal = normal_last(list(labels.cat.categories))
    codes, patients = pd.Index(columns).get_indexer(labels), request.patients()[1]
    members = request.members((codes >= 0) & ~np.isnan(values).all(axis=1))
    shape = (len(genes), len(members), len(columns))
    means, draws = np.full(shape, np.nan), np.full((*shape, request.n_bootstraps), np.nan, np.float32)
    detected, n_patients = np.full(shape[:2], float(signed)), np.full(len(members), len(values))
    for index, (group, rows) in enumerate(members.items()):
        if absent := [part for code, part in enumerate(columns) if part != NORMAL and code not in codes[rows]]:
            raise ValueError(f"Group {group!r} has no sample of {preview(absent)}, so its scores would not compare.")
        for code in np.unique(codes[rows]):
            own = rows[codes[rows] == code]
            resampling = Resampling.draw(patients[own], request.n_bootstraps, request.rng)
            known = ~np.isnan(values[own])
            means[:, index, code], draws[:, index, code] = mean_and_draws(np.nan_to_num(values[own]), known, resampling)
            detected[:, index] = np.maximum(detected[:, index], request.detected(values, own))
            n_patients[index] = min(n_patients[index], resampling.n_patients)
    if signed:
        means, draws = np.exp2(means), np.exp2(draws)
    return Profiles(list(members), columns, has_normal, means, draws, detected, n_patients)


def normal_last(labels: list[str]) -> tuple[list[str], bool]:
    """Order a table's parts, of which one called `normal` is the normal tissue, and say whether there is one."""
    parts = [label for label in labels if label != NORMAL]
    if len(parts) < 2:
        raise ValueError(f"Crosstalk needs at least two parts besides {NORMAL!r}, but there is only {preview(labels)}.")
    return [*parts, *[NORMAL] * (NORMAL in labels)], NORMAL in labels


def _stored(fit: Decomposition, name: str, genes: np.ndarray, groups: list[str]) -> np.ndarray:
    tables = [fit.gene_table(name, group) for group in groups] or [fit.gene_table(name)]
    return np.stack([table.to_numpy()[genes] for table in tables], axis=1)


def _linear_columns(adata: AnnData, layer: str | None, unit: str | None, genes: np.ndarray) -> tuple[np.ndarray, bool]:
    source = expression(adata, layer=layer, unit=unit)
    values = source.to_linear(take_columns(source.matrix, genes)) * sample_scales(source, None)[:, None]
    return values, source.quantity == LOG_RATIO
