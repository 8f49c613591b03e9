"""Find the normal types that a cohort shows and a reference lacks, and add an atlas's profiles of them."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.blocks import dense, stack_blocks, sum_blocks
from unbulk._core.inputs import modality
from unbulk._io.expression import linear_expression, read_count_factors
from unbulk._io.genes import gene_species, gene_symbols, match_genes, orthologues
from unbulk._prism.adapter.frozen import is_frozen
from unbulk._prism.adapter.reference import LABELS, SUMS, describe_types, read_reference, write_reference
from unbulk._prism.normal_types import MarkerShares, hidden_types, lacking_types
from unbulk._prism.reference import profile_sums

if TYPE_CHECKING:
    from anndata import AnnData

    from unbulk._core.blocks import Arrays, Block
    from unbulk._core.inputs import Data
    from unbulk._prism.problem import Problem

_OWN_GENE = 1e-4  # of a new type's reads: a gene that is this strong, and that the reference lacks, comes with it


def without_hidden_types(problem: Problem) -> Problem:
    """For models that cannot leave a type out of single rows, judge the optional types by the sum of all rows."""
    if not problem.reference.roles:
        return problem
    (totals,) = sum_blocks(_totals, problem.matrix, n_jobs=problem.n_jobs)
    hidden = hidden_types(MarkerShares(problem.symbols)(totals), problem.reference)
    return replace(problem, reference=problem.reference.without(hidden))


def find_lacking_types(
    reference: AnnData, data: Data, *, layer: str | None, unit: str | None, mod: str | None, n_jobs: int | None
) -> pd.Series:
    """Return the lacking types' largest shares."""
    adata, sums = modality(data, mod), read_reference(reference)
    if is_frozen(reference):
        raise ValueError("A frozen reference cannot change. Complete the original one, and freeze that.")
    matrix, measure = linear_expression(adata, layer=layer, unit=unit).matrix, MarkerShares(gene_symbols(adata.var))
    return lacking_types(stack_blocks(partial(_shares, measure), matrix, n_jobs=n_jobs)[0], sums)


def add_types(reference: AnnData, new: AnnData) -> AnnData:
    """Append rows of summed human counts, whose types then have the role of their name."""
    sums, species = read_reference(reference), gene_species(reference.var)
    match, counts = match_genes(new.var, sums.var), np.asarray(new.X, float)
    if sums.per_length and (lengths := read_count_factors(new, "tpm")) is not None:
        counts = counts / lengths
    usual = np.median(sums.counts / sums.counts.sum(axis=1, keepdims=True), axis=0)
    names = orthologues(new.var_names, gene_species(new.var), species)
    is_own = (match.query < 0) & (counts > _OWN_GENE * counts.sum(axis=1, keepdims=True)).any(axis=0) & names.notna()
    # A broadly expressed gene that the reference lacks was filtered out of it, and is not silent in its types.
    is_own &= ~new.var["is_broad"].to_numpy() & ~names.duplicated()
    shared = pd.DataFrame(counts.T).groupby(match.query).sum().reindex(match.target).to_numpy().T
    shared = np.where(match.target >= 0, shared, usual * counts.sum(axis=1, keepdims=True))
    added = np.hstack([shared, counts[:, is_own]]).round()

    types = new.obs["cell_type"].astype(str)
    types = types.where(~types.isin(sums.types), types + " (atlas)")
    patients = reference.obs["patient"].astype(str)
    rows = pd.DataFrame(
        {
            "cell_type": types,
            "state": new.obs["state"],
            "patient": patients.iloc[0] if patients.nunique() == 1 else "atlas " + new.obs["state"],
        }
    )
    labels = pd.concat([reference.obs[LABELS].astype(str), rows], ignore_index=True)
    sizes, own = sums.rna_per_cell, {name: getattr(sums, name) for name in SUMS}
    own |= {name: np.pad(getattr(sums, name), ((0, 0), (0, is_own.sum()))) for name in ("counts", "squares")}
    var = pd.concat([sums.var.assign(symbol=gene_symbols(sums.var)), names[is_own].to_frame(name="symbol")])
    completed = write_reference(
        labels.apply(lambda column: pd.Categorical(column, column.unique())),
        var.astype({name: "category" for name in var if var[name].dtype == object}),  # gaps in objects do not save
        sums={name: np.concatenate([own[name], values]) for name, values in profile_sums(added).items()},
        malignant=sums.malignant,
        per_length=sums.per_length,
    )
    roles = {**sums.roles, **dict(zip(types, new.obs["cell_type"], strict=True))}
    usual_size = {} if sizes is None else dict.fromkeys(types, float(np.median(sizes)))
    return describe_types(completed, roles, usual_size | dict(sums.stated_sizes))


def _shares(measure: MarkerShares, block: Block) -> Arrays:
    return (measure(dense(block)),)


def _totals(block: Block) -> Arrays:
    return (np.asarray(block.sum(axis=0, dtype=np.float64)).reshape(1, -1),)
