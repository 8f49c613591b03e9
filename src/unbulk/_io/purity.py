"""Read a column of purities, with what `tl.purity` stored beside it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unbulk._core.inputs import modality, obs_column, preview
from unbulk._core.log import logger
from unbulk._core.results import slot_name
from unbulk._io.numbers import MISSING

if TYPE_CHECKING:
    from anndata import AnnData

    from unbulk._core.inputs import Data

_MISSING = {"none", *map(str.lower, MISSING)}
# Callers overshoot 1 a little; a column that goes past this is in percent.
_LARGEST_FRACTION = 1.1


@dataclass(frozen=True)
class Purity:
    """Each sample's purity, between 0 and 1, and how it was made.

    Where the purity came from the object's own expression, a gene with ``gene_folds == f`` must be regressed on
    ``fold_values[:, f]``, which was computed without it. Genes of fold -1 had no part in `values`. `calibrated`
    values are conditional means, which a regression does not attenuate. `share` says of what: "cells" or "rna".
    `suspect` samples have a purity, but their RNA or DNA looks like normal tissue or unlike any tumour.
    """

    values: np.ndarray
    sd: np.ndarray | None = None
    from_rna: bool = False
    calibrated: bool = False
    share: str = "cells"
    suspect: np.ndarray | None = None
    gene_folds: np.ndarray | None = None
    fold_values: np.ndarray | None = None


def read_purity(data: Data, purity_key: str, *, mod: str | None = None, strict: bool = False) -> Purity:
    """Read any `obs` column of purities; one that `tl.purity` wrote comes with its uncertainty and gene folds."""
    adata = modality(data, mod)
    if purity_key not in adata.obs and (source := _other_modality(data, purity_key)) is not None:
        return _for_samples(read_purity(data, purity_key, mod=source, strict=strict), data, source, adata.obs_names)
    values = as_fractions(obs_column(data, purity_key, mod=mod), strict=strict)
    record = adata.obsm.get(slot_name(purity_key, "record"))
    if record is None or purity_key not in adata.obs:
        return Purity(values)
    # Samples whose purity the user has since changed or blanked keep the user's value in every fold.
    ours = _same(values, record["purity"])
    if not (ours & ~np.isnan(values)).any():
        return Purity(values)
    # What the methods' errors have in common shifts a whole cohort, and does not flatten a regression on it.
    scatter = record.get("scatter", record["sd"])
    sd = np.where(ours, scatter, scatter.median())
    # Each of these columns holds the part of a sample's consensus that came from such methods.
    from_rna, calibrated, of_rna = (record[name][ours].mean() for name in ("from_rna", "calibrated", "rna_share"))
    suspect = ours & record["suspect"].to_numpy(bool)
    purity = Purity(values, sd, bool(from_rna > 0), bool(calibrated > 0.5), "rna" if of_rna > 0.5 else "cells", suspect)
    folds = record.filter(like="without_fold").to_numpy(float)
    if not folds.size:
        return purity
    fold_column = slot_name(purity_key, "gene_fold")
    if fold_column not in adata.var:
        raise KeyError(
            f"obs[{purity_key!r}] came from this RNA, but var[{fold_column!r}], which names the genes that it used, "
            "is missing. Run `tl.purity` again."
        )
    folds = np.where(ours[:, None], folds, values[:, None])
    return replace(purity, gene_folds=adata.var[fold_column].to_numpy(int), fold_values=folds)


def as_fractions(column: pd.Series, *, strict: bool = False) -> np.ndarray:
    """Turn fractions or percentages, as numbers or text, into fractions. `strict` takes only percentages with a %."""
    name = f"obs[{column.name!r}]"
    marked = np.zeros(len(column), bool)
    if pd.api.types.is_bool_dtype(column):
        raise ValueError(f"{name} holds True and False, not purities.")
    if not pd.api.types.is_numeric_dtype(column):
        text = column.astype("string").fillna("").str.strip().str.lower()
        marked = text.str.endswith("%").to_numpy(bool)
        column = pd.to_numeric(text.str.rstrip("% ").str.replace(",", "."), errors="coerce")
        unreadable = text[column.isna() & ~text.isin(_MISSING)].unique()
        if len(unreadable):
            raise ValueError(f"{name} must hold purities, but has {preview(unreadable, most=5)}.")
    values = column.to_numpy(float, na_value=np.nan, copy=True)
    plain = values[~marked & ~np.isnan(values)]
    if (values < 0).any() or (values > 100).any():
        raise ValueError(
            f"{name} runs from {np.nanmin(values):g} to {np.nanmax(values):g}, but a purity lies between 0 and 1, "
            "or 0 and 100 in percent. Set codes for missing values to NaN."
        )
    if (plain > (1 + 1e-6 if strict else _LARGEST_FRACTION)).any():
        span = f"{name} runs from {plain.min():g} to {plain.max():g}"
        if ((plain > 0) & (plain < 1)).any() or plain.max() < 5:
            raise ValueError(
                f"{span}, so it is neither all fractions nor all percentages. Put every purity between 0 and 1."
            )
        if strict:
            raise ValueError(f"{span}, but purity lies between 0 and 1. It looks like percent: divide it by 100.")
        logger.info("Reading %s as percentages.", name)
        marked = np.ones(len(values), bool)
    return np.minimum(np.where(marked, values / 100, values), 1.0)


def purity_table(adata: AnnData, key: str, name: str) -> Any:
    """Return one of the `obsm` tables of `tl.purity`."""
    if slot_name(key, name) not in adata.obsm:
        needs = {"surface": " with `segments=` or `snvs=`", "vaf": " with `snvs=`"}.get(name, " again")
        raise KeyError(f"obsm[{slot_name(key, name)!r}] is missing. Run `tl.purity`{needs}.")
    return adata.obsm[slot_name(key, name)]


def edited_columns(adata: AnnData, key: str) -> list[str]:
    """List the `obs` columns of an earlier `tl.purity` that the user has changed since."""
    record = adata.obsm.get(slot_name(key, "record"))
    if record is None:
        return []
    written = {key: record["purity"], slot_name(key, "sd"): record["sd"]}
    return [
        name
        for name, stored in written.items()
        if name in adata.obs
        and not (pd.api.types.is_numeric_dtype(adata.obs[name]) and _same(adata.obs[name], stored).all())
    ]


def _other_modality(data: Data, purity_key: str) -> str | None:
    """Name the one modality of a MuData that has the column, unless the MuData has values of its own under it."""
    members = [name for name, member in getattr(data, "mod", {}).items() if purity_key in member.obs]
    if len(members) != 1:
        return None
    own = data.mod[members[0]].obs[purity_key]
    return members[0] if purity_key not in data.obs or data.obs[purity_key].reindex(own.index).equals(own) else None


def _for_samples(purity: Purity, data: Data, source: str, names: pd.Index) -> Purity:
    """Carry a purity over to another modality, whose own values had no part in it."""
    rows = modality(data, source).obs_names.get_indexer(names)
    values, sd, suspect = (
        None if array is None else np.where(rows < 0, absent, array[rows])
        for array, absent in ((purity.values, np.nan), (purity.sd, np.nan), (purity.suspect, False))
    )
    return Purity(np.asarray(values), sd, calibrated=purity.calibrated, share=purity.share, suspect=suspect)


def _same(values: np.ndarray | pd.Series, stored: pd.Series) -> np.ndarray:
    return np.isclose(pd.Series(values).to_numpy(float, na_value=np.nan), stored, rtol=0, atol=1e-6, equal_nan=True)
