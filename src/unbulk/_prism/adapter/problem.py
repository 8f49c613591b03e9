"""Read the bulk once, and match it with a reference."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.indicator import first_members
from unbulk._core.inputs import modality, preview, require_unique_samples
from unbulk._core.log import logger, warn
from unbulk._core.obs import sample_codes
from unbulk._io.expression import linear_expression, read_count_factors
from unbulk._io.genes import gene_info, gene_symbols, locate_genes, match_genes
from unbulk._io.normals import normal_mask
from unbulk._io.purity import read_purity
from unbulk._prism.adapter.background import without_background
from unbulk._prism.gene_filter import FITTED, are_usable, gene_status
from unbulk._prism.normal_types import ANY_CANCER, ORGAN_CELLS, has_vessels
from unbulk._prism.problem import Problem, SharedGenes
from unbulk._stats.samples import labelled_tumours, normal_samples

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import ArrayLike

    from unbulk._core.inputs import Data
    from unbulk._prism.reference import Reference


_PURITY_SD = 0.05  # of a DNA caller, where `tl.purity` did not say
_SOME_CANCER = 0.5, np.inf


def read_problem(
    data: Data,
    reference: Reference,
    *,
    keep_genes: str | Sequence[str],
    purity_key: str | None,
    layer: str | None,
    unit: str | None,
    mod: str | None,
    n_jobs: int | None,
    library_key: str | None = None,
    replicate_key: str | None = None,
    normal: str | ArrayLike | None = None,
) -> Problem:
    """Match the genes of bulk and reference, choose those to fit, and gather what is known of the samples."""
    adata = modality(data, mod)
    if reference.in_role(ANY_CANCER) and (not reference.in_role(ORGAN_CELLS) or not reference.malignant):
        raise ValueError(
            f"The pan-cancer reference needs its type {ORGAN_CELLS!r}. Do not drop it, or merge it with another."
        )
    libraries = sample_codes(data, library_key, mod, distinct=False)
    replicates = sample_codes(data, replicate_key, mod, distinct=True)
    purity = _purity(data, reference, purity_key, normal, mod)
    expression = linear_expression(adata, layer=layer, unit=unit)
    require_unique_samples(adata)
    match = match_genes(adata.var, reference.var)
    first = first_members(match.query)
    var = gene_info(adata.var).iloc[first].set_axis(match.names)
    own_symbols = gene_symbols(adata.var)
    symbols = own_symbols[first]
    # Ids of other species have no known symbol, but the reference may give one.
    given = gene_symbols(reference.var)[first_members(match.target)]
    var["symbol"] = symbols.where(~symbols.str.match(r"ENS[A-Z]*G\d|\d+$"), given)
    matched = replace(reference.on_genes(match.target, var), is_solid=has_vessels(reference))
    factors = read_count_factors(adata, expression.quantity)
    if reference.per_length and factors is not None:  # the two agree as they are
        factors = None
    elif reference.per_length and expression.quantity != "linear":
        lengths = read_count_factors(adata, "tpm")
        matched = matched if lengths is None else matched.in_reads(lengths[first])
    kept = _kept_genes(adata.var, match.query, len(var), [keep_genes] if isinstance(keep_genes, str) else keep_genes)
    status = gene_status(matched, kept)
    if (status == FITTED).sum() < len(matched.types):
        raise ValueError(
            f"Only {(status == FITTED).sum()} of the {len(var)} shared genes are fit to use ({tally(status)}), "
            f"for {len(matched.types)} cell types. Pass more genes, or name some in `keep_genes`."
        )
    silent = np.asarray(matched.types)[~matched.by_type(matched.counts[:, status == FITTED]).any(axis=1)]
    if len(silent):
        raise ValueError(f"The reference has no counts for {preview(silent)} on the genes shared with the bulk.")
    if len(var) > 5000 and are_usable(status).all() and not kept.any():
        message = "No ribosomal or other gene family was recognised, so none is filtered. Add a `symbol` column to var."
        warn(message)
    if merged := match.merged(adata.var_names):
        examples = preview(map(" + ".join, merged.values()), 5)
        logger.debug("Summed rows that name one gene, for %d genes: %s.", len(merged), examples)
    problem = Problem(
        expression.matrix,
        expression.quantity,
        own_symbols,
        SharedGenes(match.query, len(var)),
        matched,
        status,
        kept,
        libraries,
        replicates,
        n_jobs,
        None if factors is None else factors[first],
        purity,
    )
    return without_background(problem, adata.var)


def _kept_genes(var: pd.DataFrame, positions: np.ndarray, n_shared: int, names: Sequence[str]) -> np.ndarray:
    kept = np.zeros(n_shared, bool)
    if len(names):
        found = locate_genes(var, list(names))
        found = np.where(found >= 0, positions[found], -1)
        if (found < 0).any():
            missing = preview(np.asarray(names)[found < 0])
            warn(f"These `keep_genes` are not in both bulk and reference: {missing}.")
        kept[found[found >= 0]] = True
    return kept


def tally(labels: np.ndarray) -> str:
    """Count labels for a message."""
    return ", ".join(f"{count} {label}" for label, count in pd.Series(labels).value_counts().items())


def _purity(
    data: Data, reference: Reference, purity_key: str | None, normal: str | ArrayLike | None, mod: str | None
) -> np.ndarray | None:
    """Return each sample's known purity and its sd, which is infinite for a tumour of unknown purity."""
    if reference.malignant is None or len(reference.types) < 2:
        if purity_key is None and normal is None:
            return None
        raise ValueError("`purity_key` and `normal` speak of the cancer cells: build the reference with `malignant=`.")
    known = np.full((modality(data, mod).n_obs, 2), np.nan)
    if purity_key is not None:
        purity = read_purity(data, purity_key, mod=mod)
        if np.isnan(purity.values).all():
            raise ValueError(f"obs[{purity_key!r}] has no purity for any sample.")
        sd = _PURITY_SD if purity.sd is None else np.maximum(purity.sd, 0.01)
        known = np.column_stack([purity.values, sd + 0 * purity.values])
    if normal is not None:
        known[np.isnan(known[:, 0])] = _SOME_CANCER
        known[normal_mask(data, normal, mod)] = 0, _PURITY_SD
    else:  # labels only fill in for purities
        is_open = np.isnan(known[:, 0])
        known[is_open & labelled_tumours(data, mod=mod)] = _SOME_CANCER
        known[is_open & normal_samples(data, None, mod=mod)] = 0, _PURITY_SD
    return known
