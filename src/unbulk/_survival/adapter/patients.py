"""Read each patient's outcome and covariates."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.arguments import as_names
from unbulk._core.inputs import modality, obs_column, preview
from unbulk._core.log import logger
from unbulk._core.obs import obs_table
from unbulk._stats.design import complete_samples, covariate_terms, design_matrix
from unbulk._stats.samples import are_barcodes, find_patients, normal_samples
from unbulk._survival.outcomes import join_times, read_events
from unbulk._survival.statistics import FEWEST_EVENTS, FollowUp

if TYPE_CHECKING:
    from collections.abc import Sequence

    from unbulk._core.inputs import Data


def read_follow_up(
    data: Data,
    time_key: str | Sequence[str],
    event_key: str,
    *,
    fractions: pd.DataFrame | None,
    covariates: str | Sequence[str],
    patient_key: str | None,
    normal: str | Sequence[bool] | None,
    event_values: object,
    mod: str | None,
) -> tuple[pd.DataFrame, FollowUp, dict[str, Any]]:
    """Return each sample's time, event and status; the follow-up of the "converged" ones; and the columns found."""
    adata = modality(data, mod)
    event = read_events(obs_column(data, event_key, mod=mod), event_values)
    named = {name: obs_column(data, name, mod=mod) for name in as_names(time_key)}
    if not named:
        raise ValueError("`time_key` must name an `obs` column of times.")
    time, time_keys = join_times(obs_table(data, mod).assign(**named), list(named), event)
    if len(time_keys) > len(named):
        logger.info(
            "Took the times of death from obs[%r], and the others from %s.", time_keys[0], preview(time_keys[1:])
        )
    patient_key, patients = find_patients(data, patient_key, mod=mod)
    left_out = {
        "normal sample": normal_samples(data, normal, mod=mod),
        "no outcome": np.isnan(time + event),
        "no covariate": ~complete_samples(data, covariates, mod=mod),
        "not decomposed": np.zeros(adata.n_obs, bool) if fractions is None else fractions.isna().any(axis=1).to_numpy(),
    }
    usable = ~np.any(list(left_out.values()), axis=0)
    left_out["patient's later sample"] = _later_samples(adata.obs_names, patients, usable)
    status = np.select(list(left_out.values()), list(left_out), "converged")
    used = status == "converged"
    _require_events(event[used], status, FEWEST_EVENTS, "Check the event column, or use more patients.")
    terms = covariate_terms(data, covariates, used, mod=mod)
    follow_up = FollowUp(time[used], event[used] == 1, design_matrix(terms, int(used.sum())))
    widths = ", ".join(f"{columns.shape[1]} for {name!r}" for name, columns in terms.items())
    remedy = f"Each of the covariates' columns takes one ({widths}): merge labels, or use fewer covariates."
    _require_events(event[used], status, follow_up.fewest_events(), remedy)
    logger.info("Testing %d patients with %d events.", used.sum(), follow_up.event.sum())

    samples = pd.DataFrame({"time": time, "event": event, "status": pd.Categorical(status)}, adata.obs_names)
    return samples, follow_up, {"time_key": time_keys[0], "follow_up_key": time_keys[1:], "patient_key": patient_key}


def _require_events(event: np.ndarray, status: np.ndarray, fewest: int, remedy: str) -> None:
    if event.sum() < fewest:
        counts = pd.Series(status[status != "converged"]).value_counts()
        reasons = "".join(f" Left out as {reason!r}: {count}." for reason, count in counts.items())
        raise ValueError(
            f"Too few events: {event.sum():.0f} among {len(event)} patients, and this model needs {fewest}.{reasons} "
            + remedy
        )


def _later_samples(names: pd.Index, patients: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Mark the usable samples that follow their patient's first. TCGA barcodes are taken in their sorted order."""
    order = np.argsort(names) if are_barcodes(names) else np.arange(len(names))
    order = order[usable[order]]
    later = np.zeros(len(names), bool)
    later[order] = pd.Index(patients[order]).duplicated()
    if later.any():
        logger.info("Kept each patient's first sample, and left out %d more.", later.sum())
    return later
