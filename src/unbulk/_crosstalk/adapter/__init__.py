"""Read the pairs and profiles that `tl.crosstalk` scores, and store the scores."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.decomposition import read_decomposition
from unbulk._core.inputs import modality, obs_column, preview
from unbulk._core.log import logger
from unbulk._core.results import write_result
from unbulk._crosstalk.adapter.profiles import from_prism, from_rows, from_tumeric
from unbulk._crosstalk.pairs import resolve_pairs
from unbulk._crosstalk.table import KIND, compact, require_rows

if TYPE_CHECKING:
    from collections.abc import Mapping

    from anndata import AnnData

    from unbulk._crosstalk.adapter.profiles import Request
    from unbulk._crosstalk.pairs import Pairs, PairSource
    from unbulk._crosstalk.table import Profiles


@dataclass(frozen=True)
class CrosstalkInputs:
    """The measured pairs and their genes' profiles, which come from the fit under `key` or the rows of `part_key`."""

    pairs: Pairs
    profiles: Profiles
    request: Request
    origin: str
    key: str | None = None
    part_key: str | None = None
    layer: str | None = None


def read_fit(request: Request, key: str | None, pairs: PairSource) -> CrosstalkInputs:
    """Read a decomposition's profiles; groups and patients are the fit's unless the request names others."""
    fit = read_decomposition(request.data, key, mod=request.mod)
    if fit.method == "tumeric" and request.groupby not in (None, fit.params.get("groupby")):
        raise ValueError(f"TUMERIC fits each group apart: run `tl.tumeric` with `groupby={request.groupby!r}` first.")
    groupby = request.groupby or fit.params.get("groupby")
    patient_key = fit.params.get("patient_key") if request.patient_key is None else request.patient_key
    request = replace(request, groupby=groupby, patient_key=patient_key)
    found = resolve_pairs(pairs, fit.adata.var, usable=fit.gene_table("mean")[fit.parts].notna().any(axis=1).to_numpy())
    n_groups = 1 if groupby is None else obs_column(request.data, groupby, mod=request.mod).nunique()
    require_rows(n_groups, len(found.table), len(fit.parts) ** 2)
    profiles = (from_tumeric if fit.method == "tumeric" else from_prism)(fit, found.genes, request)
    return CrosstalkInputs(found, profiles, request, fit.method, key=fit.key)


def read_rows(
    request: Request, part_key: str, pairs: PairSource, *, layer: str | None, unit: str | None
) -> CrosstalkInputs:
    """Read rows that are profiles of the parts."""
    found = resolve_pairs(pairs, modality(request.data, request.mod).var)
    profiles = from_rows(part_key, found.genes, request, layer=layer, unit=unit)
    return CrosstalkInputs(found, profiles, request, "rows", part_key=part_key, layer=layer)


def write_scores(
    adata: AnnData, key: str, inputs: CrosstalkInputs, table: pd.DataFrame, settings: Mapping[str, Any]
) -> None:
    """Store the scores, with what became of each pair and group."""
    pairs, profiles, request = inputs.pairs, inputs.profiles, inputs.request
    groups = _describe_groups(profiles)
    params = {"key": inputs.key, "resource": pairs.resource, "groupby": request.groupby, "part_key": inputs.part_key}
    uns = {
        "scores": compact(table[table["rc"].notna()].reset_index(drop=True)),
        "pairs": _describe_pairs(pairs, table, len(groups)),
        "groups": groups,
        "profiles_from": inputs.origin,
        "parts": profiles.columns[: len(profiles.columns) - profiles.has_normal],
        "normal_term": bool(groups["normal_term"].all()),
        "params": {
            **params,
            **settings,
            "layer": inputs.layer,
            "patient_key": request.patients()[0] or request.patient_key,
            "min_expression": request.min_expression,
            "n_bootstraps": profiles.draws.shape[-1],
        },
    }
    write_result(adata, key, KIND, uns)


def _describe_groups(profiles: Profiles) -> pd.DataFrame:
    has_term = profiles.has_normal & ~np.isnan(profiles.means[..., -1]).all(axis=0)
    groups = pd.DataFrame({"group": profiles.groups, "n_patients": profiles.n_patients, "normal_term": has_term})
    if not has_term.all():
        where = f" in {preview(groups['group'][~has_term])}" if has_term.any() else ""
        logger.info("Without normal samples%s, the scores' denominator has no normal term.", where)
    return groups


def _describe_pairs(pairs: Pairs, table: pd.DataFrame, n_groups: int) -> pd.DataFrame:
    scored = table["rc"].notna().to_numpy().reshape(n_groups, len(pairs.table), -1).any(axis=(0, 2))
    measured = pairs.table.assign(missing="", status=np.where(scored, "scored", "not expressed"))
    return pd.concat([measured, pairs.unmeasured.assign(status="not measured")], ignore_index=True).astype("str")
