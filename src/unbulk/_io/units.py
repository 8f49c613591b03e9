"""Units of expression: their names, how to tell them from the values, and how to undo a logarithm."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from unbulk._io.genes import gene_lengths

QUANTITIES = ("counts", "cpm", "tpm", "fpkm", "linear")
PER_LENGTH = ("tpm", "fpkm")
_PER_MILLION = ("cpm", *PER_LENGTH)
LOG_RATIO = "log_ratio"
UNKNOWN = "unknown"  # linear, but perhaps divided by gene length
UNIT_HELP = (
    "'counts', 'cpm', 'tpm', 'fpkm', 'linear' (any other scale in proportion to reads), a logarithm such as "
    "'log2(tpm+1)', 'log2(x+0.001)' or 'ln(x+1)', or 'log_ratio' (signed values such as protein ratios)"
)
_BASES = {"log2": 2.0, "ln": math.e, "log10": 10.0}
_PSEUDOCOUNTS = (1.0, 0.5, 0.25, 0.1, 0.01, 0.001, 0.0001)
_LARGEST_LOG = 30.0  # log2 of a billion
PAST_A_MILLION = 2e6  # a sample's total that no CPM, TPM or FPKM reaches
_PAST_READS = 5e4  # a mean that no library reaches, but the GDC's former FPKM-UQ does
_QUANTITY_WORDS = {
    LOG_RATIO: r"z.?scores?|log2?.?ratios?",
    "tpm": r"(log\d*|n)?tpms?(?![a-z1-4])|scaled.?estimate|transcripts.per.million",
    "fpkm": r"(log\d*)?[fr]pkm|(?<!length.)scaledtpm|(gene|transcript).counts.scaled",  # TPM times a library's size
    "cpm": r"(log\d*)?[cr]pm(?![a-z])|counts.per.million|voom",
    "linear": r"norm(ali[sz]ed)?.?(read.?|gene.?)?counts?|(counts?.norm(ali[sz]ed)?|vs[td]|rlog|rld)(?![a-z])|"
    r"seq.v2.(rsem|expression)|rsem.genes.normalized|(hi|rna)seqv2(?!.percentile)|gene.sums|microarray",
    "counts": r"(raw|read)?counts?(?![a-z])",
}
_LOG_WORDS = {"log2": r"log2|(vs[td]|rlog|rld|voom|logcpm|microarray)(?![a-z])", "log10": "log10", "ln": "log1p"}
_SYNONYMS = {"count": "counts", "rpkm": "fpkm", "fpkm_uq": "fpkm", "x": "linear", "log1p": "ln(x+1)"}
_LOGARITHM = re.compile(r"(log2|ln|log10)\((\w+)(?:\+(\d*\.?\d+(?:e-\d+)?))?\)")


@dataclass(frozen=True)
class Unit:
    """A quantity, perhaps stored as ``log(quantity + pseudocount)``."""

    quantity: str
    log: str | None = None
    pseudocount: float = 0.0

    @classmethod
    def parse(cls, name: str) -> Self:
        """Read a unit's name, in any letter case."""
        text = str(name).lower().replace(" ", "").replace("-uq", "_uq")
        if (text := _SYNONYMS.get(text, text)) in (*QUANTITIES, LOG_RATIO):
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
        if self.log and self.pseudocount:
            return math.log(self.pseudocount, _BASES[self.log])
        return -math.inf if self.log else 0.0

    def to_linear(self, block: Any) -> Any:
        """Undo the logarithm of a dense or sparse block. Other values are returned as they are."""
        if not self.log:
            return block
        if sparse.issparse(block) and self.pseudocount == 1:
            linear = block.astype(np.float64)
            linear.data = self.to_linear(linear.data)
            return linear
        stored = block.toarray() if sparse.issparse(block) else np.asarray(block)
        linear = np.exp(np.multiply(stored, math.log(_BASES[self.log]), dtype=np.float64)) - self.pseudocount
        # Files round the floor, as in -9.9658 for log2(0.001), and it must still come back as zero.
        linear[stored <= self.floor + (0 if self.pseudocount == 1 else 0.005)] = 0
        return linear


class Label(NamedTuple):
    """What the name of a file, a layer or a column says of the values."""

    quantity: str | None = None
    log: str | None = None

    @classmethod
    def parse(cls, name: str) -> Self:
        """Find a quantity and a logarithm among the words of a name. "tpm_counts" are TPM."""
        text = re.sub(r"(?<=[a-z])(?<![sS]caled)(?=[A-Z]{3})|(?<=[A-Z]{3})(?=[A-Z][a-z]{2})", "_", name).lower()
        found = [key for key, word in (_QUANTITY_WORDS | _LOG_WORDS).items() if re.search(rf"(?<![a-z])({word})", text)]
        return cls(*(next((key for key in found if key in kind), None) for kind in (_QUANTITY_WORDS, _LOG_WORDS)))


@dataclass(frozen=True)
class Evidence:
    """The extremes of a whole matrix, NaN aside, and a few of its rows."""

    lowest: float
    highest: float
    has_gaps: bool
    rows: np.ndarray

    @property
    def are_shares(self) -> bool:
        """Whether each sample adds up to 1 at most."""
        return self.lowest >= 0 and bool((np.nansum(self.rows, axis=1) < 1.001).all())

    @property
    def could_be_logged(self) -> bool:
        """Whether the values are small and fractional, as logarithms are."""
        is_small = self.highest <= _LARGEST_LOG or (self.highest <= 45 and self._is_flat)
        return is_small and not (whole(self.rows).all() or _same_totals(self.rows, 1e-6) or self.are_shares)

    @property
    def is_logged(self) -> bool:
        """Whether the values can only be logarithms."""
        return self.could_be_logged and (self._is_flat or _proven_logarithm(self) is not None)

    @property
    def _is_flat(self) -> bool:
        """Linear expression of many genes has a long tail."""
        positive = self.rows[self.rows > 0]
        is_flat = self.rows.shape[1] >= 1000 and positive.size and 4 < self.highest < 8 * positive.mean()
        return bool(is_flat and whole(positive).mean() < 0.25)


def recognise(evidence: Evidence, label: Label, var: pd.DataFrame, recorded: str | None = None) -> Unit | None:
    """Name the unit, perhaps of UNKNOWN quantity; None if it may be a logarithm. `recorded` is the quantity as read."""
    scale = _scale(evidence, label, label.quantity or recorded, var)
    if scale is None or scale.quantity != UNKNOWN:
        return scale
    return replace(scale, quantity=_quantity(evidence.rows, scale, label.quantity, recorded, var))


def looks_rounded(counts: np.ndarray, var: pd.DataFrame) -> bool:
    """Whether whole transcriptomes bear a mark of rounded TPM or FPKM, which shallow libraries lack."""
    totals = np.nansum(rows := counts[:100], axis=1, dtype=float)
    if not (np.median(totals) > 1.5e5 and 0 < 1.01 * totals.min() < totals.max() < 1.002e6):
        return bool(totals.min() > 2e9)  # the GDC's former FPKM-UQ
    is_cut_tpm = np.median(totals) > max(6e5, 0.9 * totals.max())
    bases = rows @ np.nan_to_num(gene_lengths(var))  # FPKM's totals even out when multiplied by length; depths do not
    is_fpkm = bases.min() > 1e8 and np.log(bases).std() < 0.4 * np.log(totals).std()
    # Few reads vary at least as much as if they had been dealt out to the samples by chance.
    low = ((sums := rows.sum(axis=0)) >= len(rows)) & (sums < 10 * len(rows))
    dealt = np.random.default_rng(0).multinomial(sums[low].astype(int), np.full(len(rows), 1 / len(rows))).T
    n_steady, by_chance = ((some.var(axis=0) < 0.4 * some.mean(axis=0)).sum() for some in (rows[:, low], dealt))
    return bool(is_cut_tpm or is_fpkm or n_steady > by_chance + 4 * np.sqrt(by_chance + 10))


def whole(values: np.ndarray, slack: np.ndarray | float = 1e-6) -> np.ndarray:
    """Tell which values are whole numbers, or missing."""
    return ~(np.abs(values - np.rint(values)) > slack)


def _scale(evidence: Evidence, label: Label, quantity: str | None, var: pd.DataFrame) -> Unit | None:
    """Tell linear values from log ratios and from each logarithm."""
    rows, lowest, known = evidence.rows, evidence.lowest, evidence.rows[np.isfinite(evidence.rows)]
    if quantity == LOG_RATIO and (lowest < 0 or evidence.could_be_logged):
        return Unit(LOG_RATIO)
    if not evidence.could_be_logged:
        return Unit(UNKNOWN)
    if proven := _proven_logarithm(evidence):
        return proven
    floored = _floored_logarithms(evidence)
    # Ratios and z-scores vary about zero within a gene; logged abundances vary mostly between genes.
    is_centred = lowest < 0 and abs(np.median(known)) < 0.5 * known.std() and not (quantity and floored)
    if is_centred and (evidence.has_gaps or (len(rows) > 1 and rows.var(axis=0, ddof=1).mean() > 0.15 * rows.var())):
        return Unit(LOG_RATIO)
    is_intensity = lowest > 0 and quantity == "linear" and label.log != "ln"  # arrays add no pseudocount
    usual = Unit(UNKNOWN, label.log or "log2", float((known == 0).mean() > 0.002 or (lowest >= 0 and not is_intensity)))
    unit = next((unit for unit in floored if unit.log == usual.log), usual)
    if label.log or (floored and lowest < 0 and (len(floored) == 1 or evidence.highest > 8)):
        return unit if label.log else floored[0]
    # Logarithms are of base 2 if a larger base would give more than a sequencer does, or than a million holds.
    is_per_million = quantity in _PER_MILLION and np.nansum(np.exp(rows), axis=1).max() > PAST_A_MILLION
    is_base_2 = evidence.is_logged and (evidence.highest > 16 or is_per_million)
    if (unit in floored or (quantity and not floored)) and (is_base_2 or _is_fpkm(unit.to_linear(rows), var)):
        return unit
    return Unit(UNKNOWN) if whole(known[known > 0]).mean() >= 0.25 and lowest >= 0 else None


def _floored_logarithms(evidence: Evidence) -> list[Unit]:
    """List the logarithms whose floor is the lowest value."""
    units = [Unit(UNKNOWN, log, pseudocount) for log in _BASES for pseudocount in _PSEUDOCOUNTS]
    repeated = (evidence.rows <= evidence.lowest + 1e-6).mean() > 0.002
    return [unit for unit in units if repeated and abs(unit.floor - evidence.lowest) < 0.005]


def _proven_logarithm(evidence: Evidence) -> Unit | None:
    """Find a logarithm whose undoing gives whole numbers, or equal totals."""
    rows, usual = evidence.rows, (1.0,) if evidence.lowest == 0 else (1.0, 0.5, 0.0)
    units = _floored_logarithms(evidence) + [Unit(UNKNOWN, log, added) for added in usual for log in _BASES]
    undone = {unit: unit.to_linear(rows) for unit in units if unit.floor < evidence.lowest + 0.005}
    counted = (replace(unit, quantity="counts") for unit in undone if _are_counts(undone[unit], rows))
    tolerance = 1e-3 if _is_coarse(rows) else 2e-4
    level = (unit for unit in undone if evidence.highest > 2 and _same_totals(undone[unit], tolerance))
    return next(counted, None) or next(level, None)


def _quantity(stored: np.ndarray, scale: Unit, named: str | None, recorded: str | None, var: pd.DataFrame) -> str:
    """Go by the name, then by what the values prove, then by the record, and only then by their size."""
    rows = scale.to_linear(stored)
    positive, totals = rows[rows > 0], np.nansum(rows, axis=1)
    is_whole, is_large = whole(positive), bool(rows.size) and np.median(totals) > PAST_A_MILLION
    could_be_reads = is_large and positive.mean() < _PAST_READS
    if scale.log:  # a rounded logarithm blurs whole numbers, and large ones most
        is_whole = np.append(whole(positive[(positive > 0.5) & (positive < 100)], 0.005), False)
    if named in _PER_MILLION and not (could_be_reads and is_whole.all()):  # people call these "counts" too
        return named
    # Rounding takes all samples about as far from a million. Reads hit it exactly, or scatter more widely.
    miss, said = abs(totals.mean() - 1e6) if (totals != 1e6).any() else np.inf, named or recorded
    if is_whole.all() and said != "counts" and miss < min(2e4, 2 * rows.shape[1]) and np.ptp(totals) < 500 + miss:
        return said if said in _PER_MILLION else UNKNOWN
    if positive.size and np.allclose(totals, 1e6, rtol=2e-3) and is_whole.mean() < 0.5:
        if recorded == "cpm" or _in_steps(stored, rows):
            return "cpm"
        # Steps would show in many values with fine decimals, and values that were rounded before scaling repeat.
        n_levels = np.median([len(np.unique(row[row > 0])) for row in rows])
        is_fine = n_levels >= max(50, 0.4 * positive.size / len(rows)) and not (_is_coarse(stored) or _is_coarse(rows))
        return "tpm" if is_fine or recorded == "tpm" else UNKNOWN
    # Estimated counts are whole where no reads are shared.
    if is_whole.all() or (is_whole.mean() >= 0.25 and not _same_totals(rows, 1e-4)) or (named == "counts" and is_large):
        return "linear" if named == "linear" and not (could_be_reads and is_whole.all()) else "counts"
    if _in_steps(stored, rows):
        return "cpm" if recorded == "cpm" else "linear"
    if recorded not in PER_LENGTH and _is_fpkm(rows, var):
        return "fpkm"
    return said or ("linear" if could_be_reads else UNKNOWN)


def _same_totals(rows: np.ndarray, tolerance: float) -> bool:
    if not rows.size or not (rows >= 0).all():
        return False
    totals, is_alone = rows.sum(axis=1), (rows == rows[0]).all()  # one sample alone must show a round total
    return np.allclose(totals, 10 ** np.rint(np.log10(totals[0])) if is_alone else totals[0], tolerance, 0)


def _are_counts(linear: np.ndarray, logarithms: np.ndarray) -> bool:
    """Whether undone logarithms are whole, as far as two decimals of the logarithm allow."""
    telling = (linear > 0) & (linear < 1e4) & ~whole(logarithms, 0.002)  # a whole logarithm gives a whole number anyway
    small = linear[telling & (linear < 30)]
    values = small if len(np.unique(small)) >= 10 else linear[telling]
    is_whole = whole(values, np.where(values < 30, 0.01 + 0.004 * values, 0.02)) & (values > 0.5)
    return len(values) >= 4 and bool(is_whole.all())


def _is_fpkm(rows: np.ndarray, var: pd.DataFrame) -> bool:
    """FPKM times kilobases adds up to a million: exactly with its own lengths, and roughly with any others."""
    lengths = gene_lengths(var)
    millions = np.nan_to_num(rows) @ np.nan_to_num(lengths) / 1e9
    is_transcriptome = np.isfinite(lengths).sum() >= 10_000 and (rows[rows > 0] < 1).mean() > 0.1
    return bool((np.abs(np.log(millions + 1e-9)) < (0.5 if is_transcriptome else 0.02)).all())


def _is_coarse(rows: np.ndarray) -> bool:
    """Whether the lowest values have two decimals or fewer, which hides the step that one read makes."""
    return bool(whole(100 * np.sort(rows[rows > 0])[:2000], 0.02).mean() > 0.9) if (rows > 0).any() else False


def _in_steps(stored: np.ndarray, linear: np.ndarray) -> bool:
    """Whether most rows are whole numbers of reads times a factor, as nothing divided by gene length is."""
    votes = []
    for as_stored, row in zip(stored[:5], linear, strict=False):
        _, places, times = np.unique(row.astype(np.float32), return_index=True, return_counts=True)
        places, times = places[row[places] > 0], times[row[places] > 0]
        commonest = places[np.sort(np.argsort(-times, kind="stable")[:20])]  # fractional counts fall between the steps
        votes.append(len(places) >= 4 and any(_are_steps(as_stored[at], row[at]) for at in (commonest, places[:100])))
    return sum(votes) > len(votes) / 2


def _are_steps(stored: np.ndarray, levels: np.ndarray) -> bool:
    gaps = np.diff(levels, prepend=0)
    step = levels[-1] / np.rint(gaps / gaps[gaps < 1.6 * gaps.min()].mean()).sum()
    exponents = np.log10([step, np.diff(stored).min() if (stored != levels).any() else step])
    if (whole(exponents, 0.005) & (exponents < -0.5)).any():  # the file's last decimal
        return False
    is_rounded = whole(levels * 10 ** np.ceil(-np.log10(step)), 0.02).all()  # to a decimal nearly as large as the step
    return bool(whole(levels / step, 0.24 if is_rounded else 0.1 if len(levels) >= 20 else 0.01).mean() >= 0.9)
