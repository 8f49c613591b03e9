"""Everything that the adaptive model learns from a reference and a cohort, in a form that can be frozen."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from unbulk._prism.adaptive.basis import Basis
from unbulk._prism.adaptive.profiles import ProfileTerms
from unbulk._prism.adaptive.shares import ShareTerms

if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Self

_GROUPS = {"basis": Basis, "shares": ShareTerms, "profiles": ProfileTerms}
_OWN = ("rna_ratio", "prior_log_odds", "reads_per_amount")
_NOT_BY_GENE = {"state_type", "state_share", "state_map", "marker_columns"}  # of the arrays


@dataclass(frozen=True)
class Terms:
    """With these, a sample's result depends on that sample alone."""

    basis: Basis
    shares: ShareTerms
    profiles: ProfileTerms
    rna_ratio: float  # of a cancer cell to the average other cell
    prior_log_odds: float  # see presence.py
    reads_per_amount: np.ndarray  # by type: the bulk's reads on all genes, for a usable read of the reference

    def flatten(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """Return the arrays whose last axis is genes, and the other values, by name."""
        by_gene: dict[str, Any] = {}
        others: dict[str, Any] = {name: getattr(self, name) for name in _OWN}
        for group in _GROUPS:
            for name, value in vars(getattr(self, group)).items():
                (by_gene if np.ndim(value) and name not in _NOT_BY_GENE else others)[f"{group}_{name}"] = value
        return by_gene, others

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Undo `flatten`."""
        values = _from_format_1(values) if "shares_shift" in values else values
        values = {"basis_normal_tissue": values["basis_states"][:0], **values}  # not every stored reference has it
        groups = {
            group: kind(**{field.name: values[f"{group}_{field.name}"] for field in fields(kind)})
            for group, kind in _GROUPS.items()
        }
        return cls(**groups, **{name: values[name] for name in _OWN})


def _from_format_1(values: Mapping[str, Any]) -> dict[str, Any]:
    """Format 1 held the platform effect once for each type, with the cancer's shift added to its own."""
    shift, malignant = values["shares_shift"], int(values["basis_malignant"])
    platform = shift[malignant - 1]
    return {
        **values,
        "basis_covariates": shift[:0].astype(np.float32),
        "basis_organ_cells": -1,
        "basis_is_solid": False,
        "basis_saw_both": False,
        "basis_marker_columns": np.full(len(shift), -1),
        "basis_state_map": np.empty((len(values["shares_state_share"]), 0)),
        "basis_state_share": values["shares_state_share"],
        "shares_platform": platform,
        "shares_malignant_shift": shift[malignant] - platform,
        "shares_trend": values["shares_length_trend"],
        "shares_bulk_slope": 0.0,
        "prior_log_odds": 0.0,
        "reads_per_amount": np.ones(len(shift)),
    }
