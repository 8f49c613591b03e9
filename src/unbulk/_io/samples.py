"""Join sample ids by name, however each file spells them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd

from unbulk._core.inputs import preview
from unbulk._core.log import logger
from unbulk._io.columns import ambiguous

# R's `make.names` turns punctuation into dots and puts an X before a leading digit. Spreadsheets drop leading zeros.
_PUNCTUATION = re.compile(r"[^\w+]|_")
_PADDING = re.compile(r"^X?0+(?=\d+$)|^X(?=\d)")
_BARCODE = re.compile(  # a last single digit tells repeats of one barcode apart
    r"(TCGA-\w{2}-\w{4})(?:-(\d{2})(?:([A-Z])(?:-(\d{2})([A-Z])?(?:-(\w{4})(?:-(\d{2}))?)?)?)?(?:-\d)?)?"
)
_ALIGNMENT = re.compile(r"^.*[/\\]|([._]?Aligned|[._](sortedByCoord|sorted|out|markdup|dedup))*\.(bam|sam|cram)$")
_UNIT_SUFFIX = re.compile(r"-(TPM|[FR]PKM|CPM|COUNTS?)$")


class _Barcode(NamedTuple):
    patient: str
    fields: tuple[str, ...]  # sample type, vial, portion, analyte, plate and centre, as far as they are given
    is_normal: bool


def match_samples(
    names: Iterable[object], others: Iterable[object], *, what: str = "the table", per_patient: bool = False
) -> np.ndarray:
    """Return, for each of `names`, its position in `others`, or -1.

    An id matches itself, else another spelling, else the closest TCGA barcode of the same patient and sample type. A
    patient's barcode stands for the one tumour or, with `per_patient`, for all samples. Errors name `what`.
    """
    names, others = [str(name) for name in names], [str(other) for other in others]
    exact, spelled, by_patient = defaultdict(list), defaultdict(list), defaultdict(list)
    for position, (other, is_claimed) in enumerate(zip(others, pd.Index(others).isin(names), strict=True)):
        exact[other].append(position)
        if not is_claimed:  # "a1" must not take the row of the sample "A1" beside it
            spelled[_spelling(other)].append(position)
        if barcode := _barcode(other):
            by_patient[barcode.patient].append((position, barcode))

    positions, where, remedy = np.full(len(names), -1), f"A sample id in {what}", "Keep one, or make the ids equal."
    for index, name in enumerate(names):
        found = exact.get(name) or spelled.get(_spelling(name))
        if not found and (barcode := _barcode(name)):
            found = _closest(barcode, by_patient.get(barcode.patient, ()), per_patient)
        if found and len(found) > 1:
            raise ambiguous(where, repr(name), [others[position] for position in found], remedy)
        positions[index] = found[0] if found else -1
    # Several names may share a row only as barcodes of one sample, or of one patient where the row is a patient's.
    for position, takers in pd.Index(names).groupby(positions).items():
        barcodes = [barcode for name in takers if (barcode := _barcode(name))] if len(takers) > 1 else []
        is_mixed = len({barcode.fields[0] for barcode in barcodes if barcode.fields}) > 1 and not per_patient
        if position >= 0 and (is_mixed or (not barcodes and len(set(takers)) > 1)):
            raise ambiguous(where, repr(others[position]), takers, remedy)
    return positions


def join_samples(names: pd.Index, others: pd.Index, *, what: str) -> np.ndarray:
    """Match like `match_samples`, report who was found, and refuse a join that finds nobody."""
    matches = match_samples(names, others, what=what)
    if len(absent := names[matches < 0]) == len(names):
        theirs = f"{what}: {preview(others, 3)}. Rename them so that the ids are equal."
        raise ValueError(f"None of the samples, named like {preview(names[:3])}, is among those of {theirs}")
    logger.info("Found %d samples in %s. Not found: %s.", len(names) - len(absent), what, preview(absent, 5))
    return matches


def is_tcga_normal(names: Iterable[object]) -> np.ndarray:
    """Tell which names are TCGA barcodes of normal or control samples."""
    return np.array([bool(code and code.is_normal) for code in map(_barcode, map(str, names))], bool)


def is_tcga_tumour(names: Iterable[object]) -> np.ndarray:
    """Tell which names are TCGA barcodes whose sample type is a tumour's."""
    return np.array([bool(c and c.fields and not c.is_normal) for c in map(_barcode, map(str, names))], bool)


def names_from_paths(paths: Sequence[Path], endings: re.Pattern[str], *, of_folders: bool = False) -> list[str]:
    """Name samples after their files without the tool's `endings`, or after the folders that tell them apart."""
    parts = ([endings.sub("", p.name).rstrip("._-"), *p.absolute().parent.parts[::-1]] for p in paths)
    names = (filter(None, (endings.sub("", part) if of_folders else part for part in own)) for own in parts)
    return list(max(zip_longest(*names, fillvalue=""), key=lambda level: len(set(level))))


def alignment_name(name: str) -> str:
    """Shorten the path of an alignment, which featureCounts writes as the sample's name."""
    return _ALIGNMENT.sub("", name) if name.endswith((".bam", ".sam", ".cram")) else name


def _spelling(name: str) -> str:
    name = normalize("NFC", alignment_name(name.strip()).upper())  # macOS stores a file name's accents apart
    return _UNIT_SUFFIX.sub("", _PADDING.sub("", _PUNCTUATION.sub("-", name)))


@lru_cache(maxsize=1 << 16)
def _barcode(name: str) -> _Barcode | None:
    found = _BARCODE.fullmatch(_spelling(name))
    fields = tuple(filter(None, found.groups()[1:])) if found else ()
    return found and _Barcode(found[1], fields, is_normal=fields >= ("10",))  # the codes of tumours end at 09


def _closest(barcode: _Barcode, candidates: Iterable[tuple[int, _Barcode]], per_patient: bool) -> list[int]:
    """List the barcodes that agree longest with this one; one that stops short beats one that then differs."""
    scores = {}
    for position, other in candidates:
        agrees = [mine == theirs for mine, theirs in zip(barcode.fields, other.fields, strict=False)]
        if all(agrees[:1]) and (other.is_normal == barcode.is_normal or (per_patient and not other.fields)):
            scores[position] = ([*agrees, False].index(False), all(agrees))
    return [position for position, score in scores.items() if score == max(scores.values())]
