"""Pick an object's expression matrix, check its values and settle its unit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from anndata import AnnData
from scipy import sparse

from unbulk._core.blocks import dense, is_sparse, stack_blocks, take_rows
from unbulk._core.inputs import preview, require_known
from unbulk._core.provenance import stored_matrix
from unbulk._core.stores import require_stores
from unbulk._core.subsets import spread_subset
from unbulk._io.columns import ambiguous
from unbulk._io.genes import gene_lengths
from unbulk._io.units import LOG_RATIO, PER_LENGTH, UNIT_HELP, UNKNOWN, Evidence, Label, Unit, recognise

if TYPE_CHECKING:
    from collections.abc import Callable

    from unbulk._core.blocks import Arrays, Block, Matrix

UNIT_KEY = "expression_unit"
_SAMPLED_ROWS = 8


@dataclass(frozen=True)
class Expression:
    """A checked matrix, as stored, and its unit."""

    matrix: Matrix
    scale: Unit

    @property
    def unit(self) -> str:
        """The unit's name, such as "counts" or "log2(tpm+1)"."""
        return str(self.scale)

    @property
    def quantity(self) -> str:
        """What `to_linear` gives: counts, cpm, tpm, fpkm, linear or log_ratio."""
        return self.scale.quantity

    @property
    def to_linear(self) -> Callable[[Block], Block]:
        """A function that undoes any logarithm of a block, and pickles without the matrix."""
        return self.scale.to_linear


def expression(adata: AnnData, *, layer: str | None = None, unit: str | None = None) -> Expression:
    """Return the matrix with its declared, recorded or recognised unit. Only log ratios may be negative or NaN."""
    matrix, where = select_matrix(adata, layer, "input")
    evidence = survey(matrix)
    scale = settle_unit(adata, evidence, unit, Label.parse(layer or ""), where)
    if scale.quantity != LOG_RATIO:
        refuse_gaps(adata, evidence, matrix, where)
    return Expression(matrix, replace(scale, quantity="linear") if scale.quantity == UNKNOWN else scale)


def linear_expression(
    adata: AnnData, *, layer: str | None = None, unit: str | None = None, what: str = "bulk"
) -> Expression:
    """Return the matrix and its unit, refusing logged, negative or NaN values, and bulk of an unclear quantity."""
    matrix, where = select_matrix(adata, layer, what)
    evidence = survey(matrix)
    refuse_gaps(adata, evidence, matrix, where)
    if evidence.lowest < 0:
        raise ValueError(_negative(where, evidence) + _other_counts(adata, matrix))
    scale = Unit.parse(unit) if unit else _known_unit(adata, evidence, Label.parse(layer or ""))
    if scale is None or scale.log or scale.quantity == LOG_RATIO or (unit and evidence.is_logged):
        seen = f"{str(scale).replace(UNKNOWN, 'x')}, " if scale and scale.log else ""
        raise ValueError(
            f"{where} looks log-transformed ({seen}largest value {evidence.highest:.3g}), but linear values are needed."
            + (
                _other_counts(adata, matrix)
                or " Use counts, or state the unit with `pp.read_bulk(adata, unit=...)`, which undoes a logarithm."
            )
        )
    # The quantity matters only where there are gene lengths to undo.
    if scale.quantity == UNKNOWN and what == "bulk" and np.isfinite(gene_lengths(adata.var)).mean() > 0.5:
        raise unclear_quantity(scale, where)
    return Expression(matrix, Unit("linear") if scale.quantity == UNKNOWN else scale)


def unclear_quantity(scale: Unit, where: str) -> ValueError:
    """Ask whether values were divided by gene length."""
    readings = (replace(scale, quantity=quantity) for quantity in ("tpm", "fpkm", "cpm", "counts", "linear"))
    remedy = "The values are too few, or too rounded, to tell. Pass `unit=`; 'fpkm' includes FPKM-UQ."
    return ambiguous(where, "its unit", readings, remedy)


def read_count_factors(adata: AnnData, quantity: str) -> np.ndarray | None:
    """Return a factor per gene that makes TPM or FPKM proportional to reads; None for other quantities.

    The factor is the gene's length over the median length, and 1 where the length is unknown.
    """
    if quantity not in PER_LENGTH:
        return None
    lengths = gene_lengths(adata.var)
    return None if np.isnan(lengths).all() else np.nan_to_num(lengths / np.nanmedian(lengths), nan=1.0)


def survey(matrix: Matrix) -> Evidence:
    """Find the extremes in one pass, and load a few rows."""
    n_rows = matrix.shape[0]
    if isinstance(matrix, np.ndarray) or sparse.issparse(matrix):
        extremes = _extremes(matrix)[0]
        chosen = spread_subset(n_rows, _SAMPLED_ROWS)
        rows = dense((matrix.tocsr() if getattr(matrix, "format", "csc") != "csc" else matrix)[chosen])
    else:
        extremes = stack_blocks(_extremes, matrix, rows=2000 if is_sparse(matrix) else None)[0]
        rows = dense(take_rows(matrix, slice(0, min(n_rows, _SAMPLED_ROWS))))
    rows = np.where(np.isinf(rows), np.nan, rows)
    lowest, highest = np.fmin.reduce(extremes[:, 0]), np.fmax.reduce(extremes[:, 1])
    return Evidence(float(lowest), float(highest), bool(extremes[:, 2].any()), rows[rows.any(axis=1)])


def settle_unit(adata: AnnData, evidence: Evidence, unit: str | None, label: Label, where: str) -> Unit:
    """Return the declared unit if the values allow it, else the named, recognised or recorded one."""
    scale = Unit.parse(unit) if unit else _known_unit(adata, evidence, label)
    if np.isinf(evidence.highest) or (np.isinf(evidence.lowest) and not (scale and scale.floor == -np.inf)):
        raise ValueError(f"{where} holds infinite values. Replace them, or use the counts that they were made from.")
    span = f"from {evidence.lowest:.3g} to {evidence.highest:.3g}"
    if scale is None:
        raise ValueError(
            f"{where} may be log-transformed (values {span}), and the values do not show how. "
            f"Pass `unit=` as one of {UNIT_HELP}.{_other_counts(adata, None)}"
        )
    if scale.quantity == LOG_RATIO:
        return scale
    # A batch correction pushes a few logarithms a little under their floor.
    is_too_low = (
        evidence.lowest < scale.floor - 3 or (evidence.rows < scale.floor - 0.005).sum() > 0.1 * evidence.rows.size
    )
    if scale.log and (evidence.highest > 64 or is_too_low):
        raise ValueError(f"{where} has values {span}, which cannot be {scale}. Correct `unit=`, or leave it out.")
    if not scale.log and evidence.lowest < 0:
        raise ValueError(_negative(where, evidence) + _other_counts(adata, None))
    if unit and not scale.log and evidence.is_logged:
        raise ValueError(
            f"{where} looks log-transformed (values {span}), not like {scale}. "
            f"Name the logarithm, as in `unit='log2({scale}+1)'`.{_other_counts(adata, None)}"
        )
    return scale


def record_unit(adata: AnnData, quantity: str, source_unit: str) -> None:
    """Note the unit of X, and how X looks now, by which a later transformation is noticed."""
    looks = str(recognise(survey(adata.X), Label(), adata.var))
    adata.uns[UNIT_KEY] = {"unit": quantity, "source_unit": source_unit, "looks_like": looks}


def refuse_gaps(adata: AnnData, evidence: Evidence, matrix: Matrix, where: str, remedy: str = "") -> None:
    """Raise an error that shows where the values are NaN or infinite, if any are."""
    if evidence.has_gaps or evidence.highest == np.inf:
        rows = np.flatnonzero(stack_blocks(_rows_with_gaps, matrix)[0])
        genes = adata.var_names[~np.isfinite(dense(take_rows(matrix, slice(rows[0], rows[0] + 1)))[0])]
        raise ValueError(
            f"{where} holds NaN or infinite values, in {preview(adata.obs_names[rows], 5)}, at genes such as "
            f"{preview(genes[:3])}. Drop the genes or samples that were not measured, or set them to 0 if they had "
            f"no reads. {remedy}{_other_counts(adata, matrix).strip()}".strip()
        )


def linear_values(matrix: Block, scale: Unit, evidence: Evidence) -> Block:
    """Undo the logarithm of a matrix in memory, in place where it can. Whole counts come back whole."""
    if not scale.log:
        return matrix
    sampled = scale.to_linear(evidence.rows)
    were_whole = scale.quantity == "counts" and not (np.abs(sampled - np.rint(sampled)) > 0.02 + 1e-3 * sampled).any()
    if sparse.issparse(matrix):
        linear = sparse.csr_matrix(scale.to_linear(matrix))
        return linear.rint() if were_whole else linear
    linear = matrix.astype(np.float64, copy=False)
    in_memory_order = linear.T if linear.flags.f_contiguous else linear
    for part in np.array_split(in_memory_order, max(1, linear.size // 100_000)):
        part[:] = np.rint(scale.to_linear(part)) if were_whole else scale.to_linear(part)
    return linear


def _known_unit(adata: AnnData, evidence: Evidence, label: Label) -> Unit | None:
    record = adata.uns.get(UNIT_KEY)
    if (scanpy_log := adata.uns.get("log1p")) is not None and evidence.lowest >= 0:
        label = label._replace(log=label.log or {2: "log2", 10: "log10"}.get(scanpy_log.get("base"), "ln"))
    if record is None:
        return recognise(evidence, label, adata.var)
    seen = None if label.quantity else recognise(evidence, label, adata.var)
    if not (label.quantity or (seen and seen.log)) and str(seen) == record["looks_like"]:
        return Unit(record["unit"])
    return recognise(evidence, label, adata.var, record["unit"])


def from_raw(adata: AnnData, layer: str | None) -> tuple[AnnData, str | None]:
    """Return `.raw`, with all of its genes, if `layer` is "raw" and names no layer; else the arguments."""
    if layer != "raw" or layer in adata.layers:
        return adata, layer
    if adata.raw is None:
        raise KeyError("`layer='raw'` needs `.raw`, which this object lacks.")
    return AnnData(adata.raw.X, obs=adata.obs, var=adata.raw.var, obsm=adata.obsm, obsp=adata.obsp, uns=adata.uns), None


def select_matrix(adata: AnnData, layer: str | None, what: str) -> tuple[Matrix, str]:
    """Return X, a layer or, for "raw", `.raw`, and its name for messages."""
    matrix, where = _named_matrix(adata, layer, what)
    require_stores([matrix])
    if sparse.issparse(matrix) and matrix.dtype == np.float16:  # scipy can hold these, but not compute with them
        matrix = type(matrix)((matrix.data.astype(np.float32), matrix.indices, matrix.indptr), matrix.shape)
    is_half = isinstance(matrix, np.ndarray) and matrix.dtype == np.float16
    return matrix.astype(np.float32) if is_half else matrix, where


def _named_matrix(adata: AnnData, layer: str | None, what: str) -> tuple[Matrix, str]:
    if 0 in adata.shape:
        raise ValueError(f"The {what} is empty: it has {adata.n_obs} rows and {adata.n_vars} genes.")
    is_raw = layer == "raw" and layer not in adata.layers and adata.raw is not None
    if layer is not None and not is_raw:
        require_known(layer, [name for name in adata.layers if name is not None], "layer")
    if (matrix := stored_matrix(adata, layer)) is None:
        if is_raw:
            raise ValueError("`.raw` has other gene names than var. Pass `adata.raw.to_adata()`.")
        raise ValueError(f"The {what} has no X. Pass `layer=` as one of {preview(filter(None, adata.layers))}.")
    return matrix, f"{'`.raw`' if is_raw else 'X' if layer is None else f'Layer {layer!r}'} of the {what}"


def _extremes(block: Block) -> Arrays:
    if sparse.issparse(block):
        block = block.data if block.format in ("csr", "csc", "coo") else block.tocsr().data
        if not block.size:
            return (np.zeros((1, 3)),)
        lowest = min(block.min(), 0)
    else:
        block = np.asarray(block)
        lowest = block.min()
    if np.isnan(lowest):
        return (np.array([[np.fmin.reduce(block, axis=None), np.fmax.reduce(block, axis=None), 1]], dtype=float),)
    return (np.array([[lowest, block.max(), 0]], dtype=float),)


def _rows_with_gaps(block: Block) -> Arrays:
    return (~np.isfinite(np.asarray(block.sum(axis=1, dtype=np.float64)).ravel()),)


def _negative(where: str, evidence: Evidence) -> str:
    return (
        f"{where} holds negative values (down to {evidence.lowest:.3g}), as logged, scaled or batch-corrected data do. "
        "Use raw counts, and give the batch as a covariate of later tests."
    )


def _other_counts(adata: AnnData, matrix: Matrix) -> str:
    """Point to a layer, or to raw, whose first rows look linear; counts come first."""
    places = {f"Layer {name!r}": (adata.layers[name], f"pass `layer={name!r}`") for name in adata.layers if name}
    if adata.raw is not None:
        places["`.raw`"] = (adata.raw.X, "pass `layer='raw'`")
    found: dict[str, str] = {}
    for place, (other, remedy) in places.items():
        if other is not matrix:
            evidence = survey(take_rows(other, slice(0, min(other.shape[0], _SAMPLED_ROWS))))
            if evidence.lowest >= 0 and evidence.highest > 0 and not (evidence.has_gaps or evidence.could_be_logged):
                looks = "linear" if (evidence.rows % 1).any() else "like counts"
                found.setdefault(looks, f" {place} looks {looks}: {remedy}.")
    return found.get("like counts") or found.get("linear", "")
