"""Write a run's files all or not at all, and never over something else."""

from __future__ import annotations

import re
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    import pandas as pd

_TABLES = (
    *("fractions", "state_fractions", "samples", "mean_profiles", "unexplained_genes"),
    *("composition", "differential", "crosstalk", "crosstalk_contrasts", "survival_fractions", "survival_genes"),
)
_FILES = ("result.h5ad", "report.html", "simulated_tumours.h5ad", "simulated_tumours.png")
OWN_FILES = (*_FILES, *(f"{name}.csv" for name in _TABLES))
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


@contextmanager
def staged(out: Path, *, overwrite: bool, inputs: Sequence[Path]) -> Iterator[Path]:
    """Give a hidden folder to write to, whose files move to `out` only if the block succeeds."""
    _require_free(out, overwrite, inputs)
    target = out.resolve()
    nearest = next(folder for folder in (target, *target.parents) if folder.exists())  # renames stay on one disk
    if not nearest.is_dir():
        raise NotADirectoryError(f"{nearest} is a file, not a folder. Name another one with --out.")
    with TemporaryDirectory(prefix=".unbulk-", dir=nearest) as hidden:
        new = Path(hidden, "new")
        new.mkdir()
        yield new
        _require_free(out, overwrite, inputs, ignore=Path(hidden).name)  # another run may have finished meanwhile
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            new.rename(target)
            return
        # An earlier run's tables go too, lest they be taken for this one's.
        moves = [(target / name, Path(hidden, name)) for name in OWN_FILES if (target / name).is_file()]
        with ExitStack() as undo:
            for source, destination in moves + [(file, target / file.name) for file in new.iterdir()]:
                source.rename(destination)
                undo.callback(destination.rename, source)
            undo.pop_all()


def _require_free(out: Path, overwrite: bool, inputs: Sequence[Path], ignore: str = "") -> None:
    if not out.is_dir():
        return
    for file in (out / name for name in OWN_FILES):
        if file.exists() and any(file.samefile(path) for path in inputs):
            raise FileExistsError(f"{file} is an input, and has the name of a result. Name another folder with --out.")
    if not overwrite and any(file.name != ignore for file in out.iterdir()):
        raise FileExistsError(f"{out} already exists and is not empty. Name another folder, or pass --overwrite.")


def rounded(table: pd.DataFrame) -> pd.DataFrame:
    """Keep four significant digits, which halves a file of estimates."""
    floats = table.select_dtypes("floating")
    return table.assign(**{name: [float(f"{x:.4g}") for x in values.tolist()] for name, values in floats.items()})


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Save a table's columns, so that a spreadsheet takes no label for a formula."""
    import pyarrow as pa
    from pyarrow import csv

    columns = []
    for _, values in table.items():
        if values.dtype.kind in "biuf":
            columns.append(pa.array(values, from_pandas=True))
        else:
            codes, labels = values.factorize()
            texts = pa.array([_as_text(label) for label in labels], pa.string())
            columns.append(texts.take(pa.array(codes, mask=codes < 0)))
    # Arrow quotes all text, which keeps a label in one cell where a spreadsheet splits at semicolons.
    csv.write_csv(pa.table(columns, names=[_as_text(name) for name in table]), path)


def _as_text(value: object) -> str:
    text = str(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
