"""Survival against genes, scores, fractions or subtypes, in the bulk and in each part."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from unbulk._core.arguments import as_names, is_state_level, require_probability, require_share
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, require_unique_samples, working_copy
from unbulk._core.results import read_result, require_writable, write_result
from unbulk._stats.signals import MIN_FRACTION, MIN_RELIABILITY, find_signals
from unbulk._survival.adapter.features import STORED, Selection, select_features
from unbulk._survival.adapter.patients import read_follow_up
from unbulk._survival.adapter.scan import scan_features

if TYPE_CHECKING:
    from collections.abc import Sequence

    from unbulk._core.inputs import Data


@shared_parameters
def survival(
    data: Data,
    time_key: str | Sequence[str],
    event_key: str,
    *,
    features: str | Sequence[str] | None = None,
    level: Literal["type", "state"] = "type",
    key: str | None = None,
    parts: str | Sequence[str] | None = None,
    covariates: str | Sequence[str] = (),
    adjust_composition: bool = True,
    patient_key: str | None = None,
    normal: str | Sequence[bool] | None = None,
    event_values: object = None,
    min_fraction: float = MIN_FRACTION,
    min_reliability: float = MIN_RELIABILITY,
    confidence: float = 0.95,
    layer: str | None = None,
    unit: str | None = None,
    mod: str | None = None,
    key_added: str = "survival",
    n_jobs: int | None = None,
    copy: bool = False,
) -> Data | None:
    """Test features against survival, in the bulk and in each part.

    Every feature gets the PRISM paper's test, a split at the median with a log-rank test, and a Cox model that is
    adjusted for composition and covariates. No other cut-off is tried. Normal samples are left out, and each patient
    counts once.

    Parameters
    ----------
    data
        A cohort, after :func:`unbulk.tl.prism` or :func:`unbulk.tl.tumeric`. Without either, only the bulk is tested.
    time_key
        The `obs` column of follow-up times; or two, of the event's time and of the last follow-up. With the GDC's
        `days_to_death` or `days_to_last_follow_up`, the other is found.
    event_key
        The `obs` column that says how follow-up ended: 1 and 0, booleans, or words such as "Dead" and "Alive".
    features
        ``"genes"``, the default, for all expressed genes, as log2(CPM + 1); ``"fractions"`` for the parts' fractions;
        the key of :func:`unbulk.tl.signatures`, :func:`unbulk.tl.subtypes`, :func:`unbulk.tl.crosstalk`,
        :func:`unbulk.tl.programs` or :func:`unbulk.tl.niches`; some genes; or some `obs` columns.
    level
        ``"state"`` tests the fractions of the reference's states, and needs no `features`.
    {key: fit}
    parts
        The parts to test beside the bulk. By default all that have profiles or scores. For crosstalk, the senders
        and receivers.
    covariates
        `obs` columns to adjust the Cox models for, such as age and stage.
    adjust_composition
        Adjust the Cox models for the parts' fractions too, unless fractions or niches are the features.
    patient_key
        The `obs` column of patients. By default a column such as `patient`, or TCGA barcodes. A patient's first usable
        sample is kept, so sort or subset the samples to choose another.
    normal
        A boolean `obs` column or mask of normal samples. By default they are found by TCGA barcodes and by columns
        such as `normal` and `sample_type`.
    event_values
        The value or values of `event_key` that mean an event, where that is not plain.
    min_fraction
        A patient with less of a part than this is left out of that part's tests.
    min_reliability
        A feature is not tested in a part where its reliability is lower: its values there would be the reference's, or
        another part's. Where the fit gives no reliability, the part's share of the gene's reads stands in.
    {confidence}
    {layer: fit}
    {unit}
    {mod}
    {key_added}
    {n_jobs}
    {copy}

    Returns
    -------
    The copy, if asked for. Writes:

    ``uns[key_added]["table"]``
        The table of :func:`unbulk.get.survival`, with its `cell_type` as `part`.
    ``obsm["{key_added}_samples"]``
        Each sample's `time` and `event` as they were read, and its `status`: "converged", or why it was left out.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity")
    >>> ub.tl.signatures(bulk, bulk.uns["gene_sets"])
    >>> ub.tl.survival(bulk, "os_time", "os_event", features="signatures", covariates=["age"])
    >>> ub.get.survival(bulk, part="cancer")["feature"].iloc[0]
    'hypoxia'
    """
    states = is_state_level(level)
    if states and as_names(features) not in ([], ["fractions"]):
        raise ValueError('`level="state"` tests fractions, as states have no profiles. Leave out `features`.')
    require_probability(confidence)
    require_share(min_fraction, "min_fraction")
    require_share(min_reliability, "min_reliability")
    data = working_copy(data, copy=copy)
    adata = modality(data, mod)
    require_writable(adata, key_added, "survival")
    require_unique_samples(adata)
    selection = (
        Selection("states", []) if states else select_features(data, "genes" if features is None else features, mod=mod)
    )
    key = selection.key if key is None else key
    if key is None and selection.kind in STORED:
        key = read_result(adata, selection.names[0], selection.kind)[1]["params"].get("key")
    signals = find_signals(data, key, layer=layer, unit=unit, mod=mod)
    fractions = signals.decomposition.fractions if signals.decomposition else None
    samples, follow_up, found = read_follow_up(
        data,
        time_key,
        event_key,
        fractions=fractions,
        covariates=covariates,
        patient_key=patient_key,
        normal=normal,
        event_values=event_values,
        mod=mod,
    )
    table = scan_features(
        data,
        selection,
        signals,
        samples,
        follow_up,
        parts=parts,
        adjust_composition=adjust_composition,
        min_fraction=min_fraction,
        min_reliability=min_reliability,
        level=confidence,
        mod=mod,
        n_jobs=n_jobs,
    )
    params = {
        **found,
        "event_key": event_key,
        "kind": selection.kind,
        "features": selection.names,
        "key": signals.key,
        "covariates": as_names(covariates),
        "adjust_composition": adjust_composition,
        "min_fraction": min_fraction,
        "min_reliability": min_reliability,
        "level": confidence,
        "layer": layer,
        "unit": unit,
    }
    # The samples' table is not in obs, where users often have a survival_time and a survival_status of their own.
    write_result(adata, key_added, "survival", {"table": table, "params": params}, obsm={"samples": samples})
    return data if copy else None
