"""Units of expression: their names, how to tell them from the values, and how to undo a logarithm."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

if TYPE_CHECKING:
    from collections.abc import Iterator

QUANTITIES = ("counts", "cpm", "tpm", "fpkm", "linear")
PER_LENGTH = ("tpm", "fpkm")
LOG_RATIO = "log_ratio"
LARGEST_LOG = 30.0  # log2 of a billion
UNIT_HELP = (
    "'counts', 'cpm', 'tpm', 'fpkm', 'linear' (any other linear scale), a logarithm such as 'log2(tpm+1)', "
    "'log2(x+0.001)' or 'ln(x+1)', or 'log_ratio' (signed values such as protein ratios)"
)
_BASES = {"log2": 2.0, "ln": math.e, "log10": 10.0}
_PSEUDOCOUNTS = (1.0, 0.5, 0.25, 0.1, 0.01, 0.001, 0.0001)
_FINEST_STEP = 0.001  # one read in a billion, as CPM
_N_LEVELS, _MOST_READS = (
    30,
    100_000,
)  # the lowest values that are tried for steps, and the reads that they may stand for
_SYNONYMS = {"count": "counts", "rpkm": "fpkm", "x": "linear", "log1p": "ln(x+1)"}
_LOGARITHM = re.compile(r"(log2|ln|log10)\((\w+)(?:\+(\d*\.?\d+(?:e-\d+)?))?\)")


@dataclass(frozen=True)
class Unit:
    """A quantity, perhaps stored as ``log(quantity + pseudocount)``."""

    quantity: str
    log: str | None = None
    pseudocount: float = 0.0

    @classmethod
    def parse(cls, name: str) -> Unit:
        """Read a unit's name, in any letter case."""
        text = str(name).lower().replace(" ", "")
        text = _SYNONYMS.get(text, text)
        if text in (*QUANTITIES, LOG_RATIO):
            return cls(text)
        found = _LOGARITHM.fullmatch(text)
        if found and (quantity := _SYNONYMS.get(found[2], found[2])) in QUANTITIES:
            return cls(quantity, found[1], float(found[3] or 0))
        raise ValueError(f"Unknown unit {name!r}. `unit` is one of {UNIT_HELP}.")

    def __str__(self) -> str:
        added = f"+{self.pseudocount:g}" if self.pseudocount else ""
        return f"{self.log}({self.quantity}{added})" if self.log else self.quantity

    @property
    def floor(self) -> float:
        """The stored value of a gene that is not expressed."""
        if not self.log:
            return 0.0
        return math.log(self.pseudocount, _BASES[self.log]) if self.pseudocount else -math.inf

    def to_linear(self, block: Any) -> Any:
        """Undo the logarithm of a dense or sparse block. Other values are returned as they are."""
        if not self.log:
            return block
        if sparse.issparse(block) and self.pseudocount == 1:
            linear = block.astype(np.float64)
            linear.data = self.to_linear(linear.data)
            return linear
        stored = block.toarray() if sparse.issparse(block) else np.asarray(block)
        linear = np.exp(np.multiply(stored, math.log(_BASES[self.log]), dtype=np.float64))
        linear -= self.pseudocount
        # Files round the floor, as in -9.9658 for log2(0.001), and it must still come back as zero.
        linear[stored <= self.floor + (0 if self.pseudocount == 1 else 0.005)] = 0
        return linear


@dataclass(frozen=True)
class Evidence:
    """The extremes of a whole matrix, NaN aside, and a few of its rows."""

    lowest: float
    highest: float
    has_gaps: bool
    rows: np.ndarray

    @property
    def could_be_logged(self) -> bool:
        """Whether the values are small and fractional, as logarithms are."""
        return self.highest <= LARGEST_LOG and not _whole(self.rows).all() and not _same_totals(self.rows, 1e-6)

    @property
    def is_logged(self) -> bool:
        """Whether the values can only be logarithms: linear expression of many genes has a long tail."""
        if not self.could_be_logged:
            return False
        positive = self.rows[self.rows > 0]
        flat = self.rows.shape[1] >= 1000 and positive.size and 4 < self.highest < 8 * positive.mean()
        return bool(flat and _whole(positive).mean() < 0.25) or _proven_logarithm(self) is not None


def recognise(evidence: Evidence, lengths: np.ndarray | None = None) -> Unit | None:
    """Name the unit, or return None where the values may or may not be logarithms.

    Linear values that could be of several quantities are "linear". `lengths`, in bases, help to tell FPKM.
    """
    if not evidence.could_be_logged:
        return Unit(_quantity(evidence.rows, Unit("linear"), lengths))
    rows = evidence.rows
    if proven := _proven_logarithm(evidence):
        return proven
    known = rows[np.isfinite(rows)]
    if evidence.lowest < 0 and abs(np.median(known)) < 0.5 * known.std() and (evidence.has_gaps or _centred(rows)):
        return Unit(LOG_RATIO)
    for unit in _logarithms(evidence):
        # A floor below zero gives the base away. So does a top value that no sequencer reaches in a larger base.
        if unit.pseudocount != 1 or (unit.log == "log2" and evidence.highest > 16 and evidence.is_logged):
            return replace(unit, quantity=_quantity(rows, unit, lengths))
        if unit.log == "log2" and _is_fpkm(unit.to_linear(rows), lengths):
            return replace(unit, quantity="fpkm")
    if evidence.lowest < 0 or evidence.is_logged:
        return None
    if _whole(known[known > 0]).mean() >= 0.25:
        return Unit("counts")
    return Unit("linear") if _in_steps(rows) and not _are_rounded(rows) else None


def convert(values: Any, to: str, lengths: np.ndarray, depths: np.ndarray | float, *, per_length: bool) -> Any:
    """Turn linear rows into TPM, FPKM, or reads that add up to `depths`; `per_length` rows are TPM or FPKM already."""
    to_reads = lengths / 1000 if per_length else np.ones(len(lengths))
    to_molecules = to_reads / (lengths / 1000)
    totals = values @ (to_molecules if to == "tpm" else to_reads)
    by_row = np.divide(depths, totals, out=np.zeros(len(totals)), where=totals > 0)
    by_gene = to_molecules if to in PER_LENGTH else to_reads
    if sparse.issparse(values):
        return type(values)(sparse.diags(by_row) @ values @ sparse.diags(by_gene))
    return values * by_row[:, None] * by_gene


def _whole(values: np.ndarray) -> np.ndarray:
    return ~(np.abs(values - np.rint(values)) > 1e-6)


def _same_totals(rows: np.ndarray, tolerance: float) -> bool:
    totals = rows.sum(axis=1)
    if not rows.size or not (rows >= 0).all():
        return False
    distinct = (rows != rows[0]).any()
    usual = totals[0] if distinct else 10 ** np.rint(np.log10(totals[0]))  # one sample must show a round total
    return bool(np.allclose(totals, usual, rtol=tolerance, atol=0))


def _centred(rows: np.ndarray) -> bool:
    """Ratios and z-scores vary about zero within a gene; logged abundances vary mostly between genes."""
    return len(rows) > 1 and bool(rows.var(axis=0, ddof=1).mean() > 0.15 * rows.var())


def _logarithms(evidence: Evidence) -> list[Unit]:
    """List the logarithms whose floor is the lowest value."""
    units = [Unit("linear", log, pseudocount) for log in _BASES for pseudocount in _PSEUDOCOUNTS]
    repeated = (evidence.rows <= evidence.lowest + 1e-6).mean() > 0.002
    return [unit for unit in units if repeated and abs(unit.floor - evidence.lowest) < 0.005]


def _proven_logarithm(evidence: Evidence) -> Unit | None:
    """Find a logarithm whose undoing gives whole numbers, equal totals or whole numbers times a factor per sample."""
    rows = evidence.rows
    if evidence.has_gaps:
        return None
    usual = (1.0,) if evidence.lowest == 0 else (1.0, 0.5, 0.0)
    units = _logarithms(evidence) + [Unit("linear", log, added) for added in usual for log in _BASES]
    undone = {unit: unit.to_linear(rows) for unit in units if unit.floor < evidence.lowest + 0.005}
    for unit, linear in undone.items():
        if _are_counts(linear, rows):
            return replace(unit, quantity="counts")
    for unit, linear in undone.items():
        if evidence.highest > 2 and _same_totals(linear, 1e-3 if _are_rounded(rows) else 2e-4):
            is_per_million = np.allclose(linear.sum(axis=1), 1e6, rtol=2e-3)
            return replace(unit, quantity=_per_million(rows, unit) if is_per_million else "cpm")
    if _are_rounded(rows) or _in_steps(rows):
        return None
    scaled = [unit for unit in undone if abs(unit.floor - evidence.lowest) < 0.005 and _in_steps(undone[unit])]
    if len(scaled) != 1:
        return None
    return replace(scaled[0], quantity="counts" if _quantity(rows, scaled[0]) == "counts" else "linear")


def _are_counts(linear: np.ndarray, logarithms: np.ndarray) -> bool:
    """Whether undone logarithms are whole, as far as two decimals of the logarithm allow."""
    telling = (linear > 0) & ~_whole(logarithms)  # a whole logarithm gives a whole number anyway
    small = telling & (linear < 30)
    chosen = small if small.sum() >= 20 else telling & (linear < 1e4)
    values = linear[chosen]
    slack = np.where(values < 30, 0.01 + 0.004 * values, 0.02)
    is_whole = (np.abs(values - np.rint(values)) < slack) & (values > 0.5) & (np.abs(logarithms[chosen]) > 0.1)
    return values.size >= 4 and bool(is_whole.all())


def _per_million(stored: np.ndarray, unit: Unit) -> str:
    """Tell CPM from TPM by the step that one read makes: it is the same for all genes only in CPM.

    Where rounding could hide the steps, the values are merely "linear".
    """
    votes = [_step_vote(row, unit) for row in stored[:5]]
    return next((quantity for quantity in ("cpm", "tpm") if votes.count(quantity) > len(votes) / 2), "linear")


def _step_vote(row: np.ndarray, unit: Unit) -> str:
    """Name one sample CPM if it has steps, and TPM if it has none although they would show."""
    stored, times = np.unique(row[unit.to_linear(row) > 0].astype(np.float32), return_counts=True)
    if len(stored) < 4:
        return "linear"
    upper = stored[:_N_LEVELS][-10:].astype(np.float64)
    decimals = next((d for d in range(7) if np.allclose(upper, upper.round(d), rtol=2e-7, atol=0)), 7)
    levels = unit.to_linear(stored.astype(np.float64))
    blurs = unit.to_linear(stored.astype(np.float64) + np.maximum(10.0**-decimals, 3e-7 * np.abs(stored))) - levels
    lowest, repeated = np.arange(len(levels))[:_N_LEVELS], _repeated(times)
    has_steps, is_searched = _find_steps(levels[lowest], blurs[lowest[-1]])
    if has_steps or (len(repeated) and _find_steps(levels[repeated], blurs[repeated[-1]])[0]):
        return "cpm"
    # Values that were rounded before they were scaled still pile up at each number of reads, if unevenly.
    n_below = np.append(0, times.cumsum())
    n_near = (
        n_below[np.searchsorted(levels, levels + 20 * blurs)] - n_below[np.searchsorted(levels, levels - 20 * blurs)]
    )
    has_piles = times[times > 4 + 2.5 * n_near / 40].sum() > 0.02 * n_below[-1]
    is_too_dense = (np.diff(levels) + blurs[1:]).min() < 2.1 * _FINEST_STEP
    return "tpm" if (is_searched or is_too_dense) and not has_piles else "linear"


def _find_steps(levels: np.ndarray, blur: float) -> tuple[bool, bool]:
    """Try each number of reads for the top level. Say if one makes the others whole too, and if all were tried."""
    finest = blur / (0.5 * 1e-8 ** (1 / (len(levels) - 1)))  # still finer steps would fit by chance
    most_reads = levels[-1] / max(finest, _FINEST_STEP)
    steps = levels[-1] / np.arange(len(levels), min(most_reads, _MOST_READS))[:, None]
    for some, share in ((levels[:3], 0.5), (levels, 0.9)):  # three levels rule out most steps cheaply
        steps = steps[(np.abs(some - np.rint(some / steps) * steps) < 0.95 * blur).mean(axis=1) >= share]
    return bool(steps.size), len(levels) == _N_LEVELS if most_reads > _MOST_READS else finest <= 2 * _FINEST_STEP


def _quantity(stored: np.ndarray, unit: Unit, lengths: np.ndarray | None = None) -> str:
    rows = unit.to_linear(stored)
    positive = rows[rows > 0]
    if _whole(positive).all():
        return "counts"
    totals = np.nansum(rows, axis=1)
    if np.allclose(totals, 1e6, rtol=2e-3):
        return _per_million(stored, unit)
    if _same_totals(rows, 1e-4):
        return "linear"
    if _whole(positive).mean() >= 0.25:  # estimated counts are whole for genes that share no reads
        return "counts"
    if _is_fpkm(rows, lengths):
        return "fpkm"
    # Nothing per million is this large.
    if np.median(totals) > 2e6 or np.median(positive) >= 40:
        return "counts"
    return "linear"


def _is_fpkm(rows: np.ndarray, lengths: np.ndarray | None) -> bool:
    """FPKM times kilobases adds up to a million: exactly with its own lengths, and roughly with any others."""
    if lengths is None or np.allclose(rows.sum(axis=1), 1e6, rtol=0.02):
        return False
    millions = rows @ np.nan_to_num(lengths) / 1e9
    is_transcriptome = np.isfinite(lengths).sum() >= 10_000 and (rows[rows > 0] < 1).mean() > 0.1
    return bool((np.abs(np.log(millions + 1e-9)) < (0.5 if is_transcriptome else 0.02)).all())


def _repeated(times: np.ndarray) -> np.ndarray:
    """Pick the commonest levels, if enough repeat: fractional counts fall between the steps, but seldom twice."""
    repeated = np.flatnonzero(times > 2)
    commonest = repeated[np.argsort(-times[repeated], kind="stable")[:_N_LEVELS]]
    return np.sort(commonest) if len(commonest) >= 10 else commonest[:0]


def _lowest_gaps(rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the gaps between each row's lowest distinct values."""
    for row in rows[:5]:
        levels, times = np.unique(row[row > 0].astype(np.float32), return_counts=True)
        levels = levels[times > 2] if len(_repeated(times)) else levels
        if len(levels) >= 4:
            yield np.diff(levels[:_N_LEVELS].astype(np.float64), prepend=0)


def _are_rounded(rows: np.ndarray) -> bool:
    """Whether the lowest values are as close as a file's decimals allow, which hides any finer steps."""
    exponents = np.log10([gaps.min() for gaps in _lowest_gaps(rows)])
    return bool(exponents.size) and bool(np.mean(np.abs(exponents - np.rint(exponents)) < 0.002) > 0.5)


def _in_steps(rows: np.ndarray) -> bool:
    """Whether most rows are whole numbers times a factor, which shows as even steps between the lowest values."""
    votes = [_are_multiples(gaps / np.median(gaps)) or _are_multiples(gaps / gaps.min()) for gaps in _lowest_gaps(rows)]
    return sum(votes) > len(votes) / 2


def _are_multiples(steps: np.ndarray) -> bool:
    return bool(np.mean((np.abs(steps - np.rint(steps)) < 0.01) & (steps > 0.5)) >= 0.9)
