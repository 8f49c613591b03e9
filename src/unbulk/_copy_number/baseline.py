"""A factor model of expression without copy-number changes, which scripts/fit_copy_number_baseline.py fits."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from pathlib import Path

PSEUDOCOUNT = 3.0  # in CPM; it damps the sampling noise of weak genes


@dataclass(frozen=True)
class Baseline:
    """Genes in the genome's order, and how their log2 expression varies between tissues, cancers and pipelines."""

    genes: np.ndarray
    arms: np.ndarray
    positions: np.ndarray
    typical: np.ndarray  # CPM, which set each sample's scale
    mean: np.ndarray
    sd: np.ndarray  # of what the factors leave
    loadings: np.ndarray  # factors x genes; each factor has a variance of 1

    def save(self, path: Path) -> None:
        """Write the model, with each loading in one byte."""
        relative = self.loadings / self.sd
        steps = np.abs(relative).max(axis=1, keepdims=True) / 127
        np.savez_compressed(
            path,
            genes=self.genes.astype(bytes),
            arms=self.arms.astype(np.int8),
            positions=self.positions.astype(np.int32),
            by_gene=np.array([self.typical, self.mean, self.sd], np.float16),
            loadings=np.rint(relative / steps).astype(np.int8),
            steps=steps.astype(np.float32),
        )


@cache
def load_baseline() -> Baseline:
    """Return the shipped model."""
    with files("unbulk").joinpath("_data", "copy_number.npz").open("rb") as file, np.load(file) as saved:
        typical, mean, sd = saved["by_gene"].astype(np.float32)
        loadings = saved["loadings"] * saved["steps"] * sd
        return Baseline(saved["genes"].astype(str), saved["arms"], saved["positions"], typical, mean, sd, loadings)


def log_expression(values: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """Bring rows of any linear unit to the scale of `typical`, and take their logarithm.

    Fourth roots set the scale, so that a few huge genes, such as the haemoglobins, do not.
    """
    scale = np.sqrt(np.sqrt(values)).mean(axis=1, keepdims=True) / np.mean(typical**0.25)
    return np.log2(values / np.where(scale > 0, scale, 1) ** 4 + PSEUDOCOUNT)
