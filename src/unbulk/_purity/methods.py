"""Each purity method's answers, and their consensus within each cancer type."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._purity.consensus import Consensus, Estimates, Scale, paper_consensus, weighted_consensus
from unbulk._purity.rna import N_FOLDS

if TYPE_CHECKING:
    from collections.abc import Sequence


NOT_GIVEN = "no value given"
# Typical errors against ABSOLUTE, which a cohort's own disagreements then correct.
TYPICAL_SD = {"absolute": 0.08, "ascat": 0.1, "purbayes": 0.14, "abscnseq": 0.16, "estimate": 0.14, "rna": 0.14}
OTHER_SD = 0.12
# Published callers err alike, so averaging them does not remove this part, which grows with their disagreement: in
# quiet genomes all read low, each by its own amount. See benchmarks/purity_consensus.py.
_SHARED_SD, _OF_DISAGREEMENT, _USUAL_DISAGREEMENT = 0.08, 0.8, 0.1
CONSENSUSES = {"weighted": weighted_consensus, "paper": paper_consensus}


@dataclass
class Method:
    """One method's answers, a value for each sample."""

    name: str
    purity: np.ndarray
    sd: np.ndarray | float
    notes: Sequence[str] | np.ndarray
    ploidy: np.ndarray | float = np.nan
    fit: np.ndarray | float = np.nan
    scale: Scale = Scale.DNA
    errs_with_others: bool = False  # besides `sd`, it has an error in common with other methods
    is_posterior_mean: bool = False
    is_rna_share: bool = False
    repeats: np.ndarray | bool = False  # in which samples a better method has read the same data
    atypical: np.ndarray | None = None
    # Where it read the object's expression: its purities without each fold, and the fold of each position in var.
    fold_purities: np.ndarray | None = None
    gene_folds: dict[int, int] = field(default_factory=dict)
    surfaces: np.ndarray | None = None


def by_method(methods: Sequence[Method], name: str) -> np.ndarray:
    """Stack one of the methods' attributes into a samples x methods table."""
    return np.column_stack([np.broadcast_to(getattr(method, name), len(method.purity)) for method in methods])


def join(methods: Sequence[Method], values: np.ndarray, groups: np.ndarray, consensus: str) -> Consensus:
    """Make each group's consensus, and put the samples back in order."""
    sd, repeats, scale, knows = (by_method(methods, name) for name in ("sd", "repeats", "scale", "is_posterior_mean"))
    members = list(pd.Series(groups).groupby(groups).indices.values())
    parts = [
        CONSENSUSES[consensus](Estimates(values[rows], sd[rows], repeats[rows], scale[0], knows[0])) for rows in members
    ]
    order = np.argsort(np.concatenate(members))
    return Consensus(*(np.concatenate([getattr(part, f.name) for part in parts])[order] for f in fields(Consensus)))


def total_sd(methods: Sequence[Method], values: np.ndarray, result: Consensus) -> np.ndarray:
    """Add to a consensus's error the part that its methods have in common."""
    alike = np.array([method.errs_with_others for method in methods])
    callers = pd.DataFrame(values).mask(result.imputed).loc[:, alike & (by_method(methods, "scale")[0] == Scale.DNA)]
    disagreement = callers.std(axis=1).fillna(_USUAL_DISAGREEMENT).to_numpy(float)
    return np.hypot(result.sd, result.weights @ alike * np.hypot(_SHARED_SD, _OF_DISAGREEMENT * disagreement))


def join_without_folds(
    methods: Sequence[Method], values: np.ndarray, groups: np.ndarray, consensus: str, purity: np.ndarray
) -> np.ndarray:
    """Make the consensus `purity` again without each fold of genes: samples x folds."""
    columns = []
    for fold in range(N_FOLDS):
        without = np.column_stack([m.purity if m.fold_purities is None else m.fold_purities[:, fold] for m in methods])
        remade = join(methods, np.where(np.isnan(values), np.nan, without), groups, consensus).purity
        # A value on the edge of a mask may be lost in one fold; that sample keeps its consensus.
        columns.append(np.where(np.isnan(remade + purity), purity, remade))
    return np.column_stack(columns)
