"""The bulk and each part of a decomposition, as profiles on one scale and the same genes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from unbulk._core.arguments import as_names
from unbulk._core.blocks import dense, stack_blocks
from unbulk._core.decomposition import read_decomposition
from unbulk._core.inputs import modality, require_known
from unbulk._core.parts import fitted_input, part_profiles, per_million
from unbulk._core.results import result_keys
from unbulk._io.expression import expression
from unbulk._io.units import LOG_RATIO

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from anndata import AnnData

    from unbulk._core.blocks import Arrays, Block
    from unbulk._core.decomposition import Decomposition
    from unbulk._core.inputs import Data
    from unbulk._io.expression import Expression

BULK = "bulk"
MIN_FRACTION = 0.01
MIN_RELIABILITY = 0.2


def gene_reliability(decomposition: Decomposition, part: str) -> np.ndarray:
    """Say, from 0 to 1, how far the part's values of each gene come from the samples.

    Where the fit gives no reliability, the part's share of the gene's reads stands in.
    """
    if decomposition.has("varm", "reliability"):
        return decomposition.gene_table("reliability")[part].to_numpy(float)
    shares = decomposition.fractions.mean()
    if decomposition.signed:  # log ratios do not say which part makes a protein
        return np.full(decomposition.adata.n_vars, shares[part])
    reads = decomposition.gene_table("mean")[decomposition.parts] * shares
    return (reads[part] / reads.sum(axis=1)).to_numpy(float)


def find_signals(
    data: Data, key: str | None, *, layer: str | None = None, unit: str | None = None, mod: str | None = None
) -> Signals:
    """Find the decomposition under `key`, or the only one; an object without any has just its bulk."""
    adata = modality(data, mod)
    if key is None and not result_keys(adata, "decomposition"):
        return Signals(adata, None, layer, unit)
    return Signals(adata, read_decomposition(data, key, mod=mod), layer, unit)


@dataclass
class Signals:
    """The profiles of one object, each named `BULK` or after its part."""

    adata: AnnData
    decomposition: Decomposition | None
    layer: str | None
    unit: str | None

    @property
    def key(self) -> str | None:
        """The decomposition's key."""
        return self.decomposition.key if self.decomposition else None

    @property
    def genes(self) -> np.ndarray:
        """The positions of the genes that have profiles."""
        return np.flatnonzero(self.decomposition.covered) if self.decomposition else np.arange(self.adata.n_vars)

    @cached_property
    def bulk(self) -> Expression:
        """The checked input: `layer`, or else what the decomposition split, even if X has been normalised since."""
        if self.decomposition is None or self.layer is not None:
            return expression(self.adata, layer=self.layer, unit=self.unit)
        adata, layer, unit = fitted_input(self.decomposition)
        is_in_place = adata is self.adata and layer == self.decomposition.params.get("layer")
        return expression(adata, layer=layer, unit=self.unit if self.unit and is_in_place else unit)

    @property
    def signed(self) -> bool:
        """Whether the values are log ratios, which may have gaps and are never scaled."""
        return self.bulk.quantity == LOG_RATIO

    def names(self, parts: str | Sequence[str] | None) -> list[str]:
        """List the bulk, then the parts asked for or else all that have a layer."""
        fit = self.decomposition
        known = fit.parts if fit else []
        if BULK in known:
            raise ValueError(f"A part is called {BULK!r}, which is the name of the whole sample here. Rename it.")
        if parts is None:
            parts = fit.layered_parts if fit else []
        names = as_names([BULK, *as_names(parts)])
        for name in names:
            require_known(name, [BULK, *known], "part")
        return names

    def present(self, name: str, min_fraction: float) -> np.ndarray:
        """Mark the samples that hold enough of the part for its profile to be theirs."""
        if self.decomposition is None or name == BULK:
            return np.ones(self.adata.n_obs, bool)
        shares = self.decomposition.fractions[name].to_numpy()
        return (shares >= min_fraction) & (shares > 0)

    def reliability(self, name: str) -> np.ndarray:
        """Say how far each of `genes` is measured in the part; the bulk is measured."""
        if self.decomposition is None or name == BULK:
            return np.ones(len(self.genes))
        return np.nan_to_num(gene_reliability(self.decomposition, name)[self.genes])

    def apply(self, name: str, function: Callable[[np.ndarray], np.ndarray], *, n_jobs: int | None) -> np.ndarray:
        """Stack a function of blocks of samples x `genes`, in CPM unless `signed`. A sample without reads is NaN."""
        prepare: Callable[[Block], np.ndarray]
        if self.decomposition is None or name == BULK:
            matrix = self.bulk.matrix
            prepare = partial(_bulk_profiles, genes=self.genes, to_linear=self.bulk.to_linear, scaled=not self.signed)
        else:
            matrix, prepare = part_profiles(self.decomposition, name), dense
        return stack_blocks(partial(_on_profiles, prepare, function), matrix, n_jobs=n_jobs)[0]


def _bulk_profiles(block: Block, genes: np.ndarray, to_linear: Callable[[Block], Block], scaled: bool) -> np.ndarray:
    values = dense(to_linear(block[:, genes]))
    return values * per_million(values.sum(axis=1, keepdims=True)) if scaled else values


def _on_profiles(
    prepare: Callable[[Block], np.ndarray], function: Callable[[np.ndarray], np.ndarray], block: Block
) -> Arrays:
    profiles = prepare(block)
    return (function(np.where((np.abs(profiles) > 0).any(axis=1, keepdims=True), profiles, np.nan)),)
