"""The results of survival tests, and the patients behind them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, obs_column, require_known, rows_with
from unbulk._core.results import read_result, slot_name
from unbulk._io.genes import locate_genes
from unbulk._stats.signals import find_signals
from unbulk._survival.adapter.features import WHOLE_SAMPLE, Selection, load_predictors
from unbulk._survival.statistics import upper_half

if TYPE_CHECKING:
    from unbulk._core.inputs import Data
    from unbulk._survival.table import Predictors


@shared_parameters
def survival(data: Data, *, part: str | None = None, key: str | None = None, mod: str | None = None) -> pd.DataFrame:
    """Return the results of :func:`unbulk.tl.survival`, smallest Cox p-value first.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.survival`.
    part
        Keep one part's rows, or those of ``"bulk"``.
    {key}
    {mod}

    Returns
    -------
    A row for each `feature` and `cell_type`, which is ``"bulk"`` for the whole sample. A subtype, or a column of
    labels, has one row for any difference between its labels and one for each label against the rest.

    `hazard_ratio`, `lower`, `upper`
        From the Cox model: per standard deviation, or of 1 against 0. The interval excludes 1 exactly when `pvalue` is
        under its level.
    `pvalue`, `padj`
        The Cox model's likelihood-ratio test, and its FDR within the part.
    `ph_pvalue`
        The test of proportional hazards. Where it is small, the hazard ratio is an average over an effect that changes.
    `logrank_statistic`, `logrank_pvalue`, `logrank_padj`
        The log-rank test of the split at the median, which adjusts for nothing.
    `n`, `n_events`
        The patients and events in the tests.
    `reliability`
        How far the feature's values in this part come from the samples, from 0 to 1.
    `adjusted_for`
        The parts whose fractions are in the Cox model.
    `status`
        "converged", or why the row is NaN.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity")
    >>> ub.tl.survival(bulk, "os_time", "os_event", features=["CA9", "COL1A1"])
    >>> ub.get.survival(bulk, part="cancer")["status"].tolist()
    ['converged', 'unreliable in this part']
    """
    _, entry = read_result(modality(data, mod), key, "survival")
    table = entry["table"]
    table = rows_with(table.astype(dict.fromkeys(table.select_dtypes("category"), "str")), "part", part, "part")
    return table.rename(columns={"part": "cell_type"}).sort_values("pvalue", kind="stable", ignore_index=True)


@shared_parameters
def survival_data(data: Data, feature: str, *, key: str | None = None, mod: str | None = None) -> pd.DataFrame:
    """Return the patients behind one feature's tests, as a tidy table for other survival software.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.survival`.
    feature
        A feature of :func:`unbulk.get.survival`. A gene may be named by any of its ids.
    {key}
    {mod}

    Returns
    -------
    A row for each `sample` and `cell_type` that has a value, with `feature` (and a gene's `symbol`), `time`,
    `event` (1 or 0), `value`, `group` (the half, or the label), the covariates, and each part's fraction as
    ``fraction_{part}``.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity")
    >>> ub.tl.survival(bulk, "os_time", "os_event", features="CA9")
    >>> ub.get.survival_data(bulk, "CA9").query("cell_type == 'cancer'")["group"].value_counts().tolist()
    [40, 40]
    """
    adata = modality(data, mod)
    key, entry = read_result(adata, key, "survival")
    params, results = entry["params"], entry["table"]
    selection = Selection(str(params["kind"]), [str(name) for name in params["features"]])
    if selection.kind in ("transcriptome", "genes"):
        position = locate_genes(adata.var, [feature])[0]
        feature = adata.var_names[position] if position >= 0 else feature
        selection = Selection("genes", [feature])
    require_known(feature, results["feature"].unique().tolist(), "feature")
    signals = find_signals(data, params.get("key"), layer=params.get("layer"), unit=params.get("unit"), mod=mod)
    parts = None if selection.kind in WHOLE_SAMPLE else results["part"].unique().tolist()
    samples = adata.obsm[slot_name(key, "samples")]
    used = samples["status"] == "converged"
    extra = {name: obs_column(data, name, mod=mod) for name in params["covariates"]}
    if signals.decomposition is not None:
        extra |= dict(signals.decomposition.fractions.add_prefix("fraction_").items())

    symbol = results[results["feature"] == feature].filter(["symbol"]).iloc[0].to_dict()
    tables = []
    for predictors in load_predictors(
        data, selection, signals, parts=parts, min_fraction=params["min_fraction"], mod=mod
    ):
        if (values := _values(predictors, feature, used)) is not None:
            own = {
                "feature": feature,
                **symbol,
                "cell_type": predictors.part,
                "time": samples["time"],
                "event": samples["event"],
                **values,
            }
            columns = own | {f"obs_{name}" if name in {*own, "sample"} else name: v for name, v in extra.items()}
            tables.append(pd.DataFrame(columns, values["value"].index))
    if not tables:
        raise ValueError(f"No patient has a value of {feature!r}. See its `status` in `get.survival`.")
    return pd.concat(tables).astype({"event": int}).rename_axis("sample").reset_index()


def _values(predictors: Predictors, feature: str, used: pd.Series) -> dict[str, pd.Series] | None:
    """Return the feature's value and group in each patient that has one, if it is among these predictors."""
    labels = predictors.labels
    if labels is not None and feature == labels.name:
        values = groups = labels[used].dropna()
    elif feature in predictors.values:
        values = predictors.values.loc[used, feature].dropna().astype(float)
        names = ["low", "high"] if labels is None else ["other", feature.removeprefix(f"{labels.name}: ")]
        is_high = upper_half(values.to_numpy()) if labels is None and len(values) else values.to_numpy() > 0
        names = names if len(set(names)) == 2 else ["rest", names[1]]
        groups = pd.Series(pd.Categorical.from_codes(np.asarray(is_high, int), names), values.index)
    else:
        return None
    return {"value": values, "group": groups} if len(values) else None
