"""Test a signal from one type to another, by its ligand in the sender and its receptor in the receiver."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Mapping


def compare_signals(
    genes: Mapping[str, np.ndarray],
    profiles: np.ndarray,
    ligands: np.ndarray,
    receptors: np.ndarray,
    differences: np.ndarray,
) -> dict[str, np.ndarray]:
    """Return tables of pairs x senders x receivers, from the engine's tables of genes x types.

    `ligands` and `receptors` are pairs x subunits; a complex goes by the subunit that the type expresses least. A gene
    counts only if it moved the way that the signal's `differences` did.
    """
    types, sides = np.arange(profiles.shape[1]), []
    for subunits, new_axis in ((ligands, 2), (receptors, 1)):
        least = np.take_along_axis(subunits, np.nan_to_num(profiles[subunits]).argmin(axis=1), axis=1)
        sides.append({name: np.expand_dims(table[least, types], new_axis) for name, table in genes.items()})
    ligand, receptor = sides
    columns = {}
    for name in ("pvalue", "padj"):
        counted = [np.where(side["log2fc"] * differences > 0, side[name], 1) for side in sides]
        columns[name] = np.where(np.isnan(ligand[name]) & np.isnan(receptor[name]), np.nan, np.minimum(*counted))
    columns |= {"ligand_log2fc": ligand["log2fc"], "receptor_log2fc": receptor["log2fc"]}
    columns["padj_any"] = np.fmin(ligand["padj_any"], receptor["padj_any"])
    return {name: np.broadcast_to(table, differences.shape) for name, table in columns.items()}
