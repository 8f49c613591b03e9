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
_NOT_BY_GENE = {
    "state_type",
    "state_share",
    "type_share",
    "scale",
    "first_scale",
    "n_samples",
    "malignant",
    "platform_variance",
    "correlation",
}


@dataclass(frozen=True)
class Terms:
    """With these, a sample's result depends on that sample alone."""

    basis: Basis
    shares: ShareTerms
    profiles: ProfileTerms
    rna_ratio: float  # of a cancer cell to another, for references without cell sizes

    def flatten(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """Return the arrays whose last axis is genes, and the other values, by name."""
        by_gene: dict[str, Any] = {}
        others: dict[str, Any] = {"rna_ratio": self.rna_ratio}
        for group, kind in _GROUPS.items():
            for name in (field.name for field in fields(kind)):
                (others if name in _NOT_BY_GENE else by_gene)[f"{group}_{name}"] = getattr(getattr(self, group), name)
        return by_gene, others

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Undo `flatten`."""
        groups = {
            group: kind(**{field.name: values[f"{group}_{field.name}"] for field in fields(kind)})
            for group, kind in _GROUPS.items()
        }
        return cls(**groups, rna_ratio=float(values["rna_ratio"]))
