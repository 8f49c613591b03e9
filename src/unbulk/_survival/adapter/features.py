"""What is tested against survival: genes, scores, shares, subtypes or columns of `obs`, in the bulk and each part."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.arguments import as_names
from unbulk._core.decomposition import read_decomposition
from unbulk._core.inputs import modality, obs_column, obs_groups, preview, require_known
from unbulk._core.obs import obs_table
from unbulk._core.results import read_result, result_keys
from unbulk._crosstalk.adapter.samples import score_samples
from unbulk._crosstalk.pairs import PAIR
from unbulk._gene_sets.adapter.scores import read_scores, read_subtypes
from unbulk._io.genes import locate_genes
from unbulk._programs.adapter.rows import feature_columns
from unbulk._stats.observed import state_reliability
from unbulk._stats.signals import BULK
from unbulk._survival.table import Predictors

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from unbulk._core.inputs import Data
    from unbulk._stats.signals import Signals

SUBTYPE = "subtype"
STORED = ("signatures", "subtypes", "crosstalk")
WHOLE_SAMPLE = ("fractions", "states", "crosstalk")  # features that belong to no one part
_MOST_LABELS = 20


@dataclass(frozen=True)
class Selection:
    """What the user's `features` names: its kind, and the genes, the columns or the one result's key."""

    kind: str  # transcriptome, genes, fractions, states, obs, or one of STORED
    names: list[str]
    key: str | None = None  # the decomposition that columns of programmes or niches came from
    are_niches: bool = False  # these are made of the shares, so they cannot be adjusted for them


def select_features(data: Data, features: str | Sequence[str], *, mod: str | None) -> Selection:
    """Tell what `features` names."""
    adata, names = modality(data, mod), as_names(features)
    if names in (["genes"], ["fractions"]):
        return Selection("transcriptome" if names == ["genes"] else names[0], [])
    stored = {key: kind for kind in STORED for key in result_keys(adata, kind)}
    if len(names) == 1 and names[0] in stored:
        return Selection(stored[names[0]], names)
    if len(names) == 1 and names[0] in result_keys(adata, "programs") + result_keys(adata, "niches"):
        names = feature_columns(adata, names[0])
    if names and set(names) <= set(obs_table(data, mod)):
        entries = [adata.uns[key] for kind in ("niches", "programs") for key in result_keys(adata, kind)]
        owners = [entry for entry in entries if set(names) & set(entry["slots"].get("obs", ()))]
        return Selection("obs", names, *((owners[0]["params"]["key"], owners[0]["kind"] == "niches") if owners else ()))
    positions = locate_genes(adata.var, names)
    if not names or (positions < 0).any():
        raise KeyError(
            f"Unknown features: {preview(np.array(names)[positions < 0])}. Pass 'genes', 'fractions', the "
            f"key of `tl.signatures`, `tl.subtypes` or `tl.crosstalk` (this object has {preview(stored)}), that of "
            "programmes or niches, some genes, or some `obs` columns."
        )
    return Selection("genes", list(adata.var_names[positions].unique()))


def load_predictors(
    data: Data,
    selection: Selection,
    signals: Signals,
    *,
    parts: str | Sequence[str] | None,
    min_fraction: float,
    mod: str | None,
    n_jobs: int | None = None,
) -> Iterator[Predictors]:
    """Yield the features of one part at a time, the bulk first."""
    if selection.kind in ("transcriptome", "genes"):
        for part in signals.names(parts):
            yield _genes(signals, part, selection.names, min_fraction, n_jobs)
    elif selection.kind == "fractions":
        fractions = read_decomposition(data, signals.key, mod=mod).fractions
        yield Predictors(BULK, fractions if parts is None else fractions[signals.names(parts)[1:]])
    elif selection.kind == "states":
        fit = read_decomposition(data, signals.key, mod=mod)
        names = fit.states.index[fit.states.isin(fit.parts if parts is None else signals.names(parts))]
        yield Predictors(BULK, fit.state_table()[names], state_reliability(fit)[names].to_numpy())
    elif selection.kind == "crosstalk":
        yield _crosstalk(data, signals, selection.names[0], parts, min_fraction, mod)
    elif selection.kind == "obs":
        for name in selection.names:
            column = obs_column(data, name, mod=mod)
            if pd.api.types.is_numeric_dtype(column):
                yield Predictors(BULK, column.astype(float).to_frame())
            else:
                yield _labels(BULK, obs_groups(data, name, mod=mod))
    else:
        yield from _scored(signals, selection, parts, min_fraction)


def _genes(signals: Signals, part: str, names: list[str], min_fraction: float, n_jobs: int | None) -> Predictors:
    var_names = signals.adata.var_names[signals.genes]
    columns = np.flatnonzero(var_names.isin(names)) if names else np.arange(len(var_names))
    if (repeated := var_names[columns][var_names[columns].duplicated()]).size:
        raise ValueError(f"Duplicate gene names: {preview(repeated)}. Rename them with `.var_names_make_unique()`.")
    values = signals.apply(part, partial(_logged, columns=columns, signed=signals.signed), n_jobs=n_jobs)
    values[~signals.present(part, min_fraction)] = np.nan
    table = pd.DataFrame(values, signals.adata.obs_names, var_names[columns], copy=False)
    return Predictors(part, table, signals.reliability(part)[columns])


def _logged(profiles: np.ndarray, columns: np.ndarray, signed: bool) -> np.ndarray:
    values = profiles.take(columns, axis=1).astype(np.float32)
    return values if signed else np.log2(1 + values)


def _scored(
    signals: Signals, selection: Selection, parts: str | Sequence[str] | None, min_fraction: float
) -> Iterator[Predictors]:
    scores = read_scores(signals.adata, selection.names[0], selection.kind)
    for part in scores.tables if parts is None else signals.names(parts):
        require_known(part, scores.tables, "scored part")
        present = signals.adata.obs_names[signals.present(part, min_fraction)]
        if selection.kind == "signatures":
            values = scores.of(part).loc[present].reindex(signals.adata.obs_names)
            yield Predictors(part, values, scores.reliability(part))
        else:
            calls = read_subtypes(signals.adata, selection.names[0])[part].rename(SUBTYPE)
            calls = calls.astype("category").cat.set_categories(scores.of(part).columns)  # subsetting drops unused ones
            yield _labels(part, calls.where(calls.index.isin(present)), scores.reliability(part))


def _crosstalk(
    data: Data, signals: Signals, key: str, parts: str | Sequence[str] | None, min_fraction: float, mod: str | None
) -> Predictors:
    """Take each sample's scores of the expressed pairs, where it holds enough of the sender and of the receiver."""
    result = read_result(signals.adata, key, "crosstalk")[1]
    pairs = result["scores"].query("expressed")[PAIR].drop_duplicates()
    if pairs.empty:
        raise ValueError(f"No pair of {key!r} is expressed. Run `tl.crosstalk` with a lower `min_expression`.")
    scores, names = score_samples(data, result, pairs, mod), read_decomposition(data, signals.key, mod=mod).parts
    ends = scores.var[["source", "target"]].astype(str)
    kept = ends["source"].isin(names) & ends.isin(names if parts is None else signals.names(parts)).any(axis=1)
    present = pd.DataFrame({name: signals.present(name, min_fraction) for name in names})
    both = present[ends["source"][kept]].to_numpy() & present[ends["target"][kept]].to_numpy()
    return Predictors(BULK, scores.to_df().loc[:, kept].where(both), scores.var["reliability"][kept].to_numpy())


def _labels(part: str, labels: pd.Series, reliability: np.ndarray | float = 1.0) -> Predictors:
    levels = labels.cat.categories
    if len(levels) > _MOST_LABELS:
        raise ValueError(
            f"{labels.name!r} has {len(levels)} labels, such as {preview(levels[:3])}, and at most {_MOST_LABELS} can "
            "be compared. If they are numbers stored as text, convert them with `pd.to_numeric`."
        )
    codes = labels.cat.codes.to_numpy()[:, None]
    indicators = np.where(codes >= 0, codes == np.arange(len(levels)), np.nan)
    table = pd.DataFrame(indicators, labels.index, [f"{labels.name}: {level}" for level in levels])
    return Predictors(part, table, reliability, labels)
