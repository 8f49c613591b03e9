"""What a section of the report is made of: figures as images, and tables as text."""

from __future__ import annotations

from base64 import b64encode
from dataclasses import dataclass, field
from io import BytesIO
from typing import TYPE_CHECKING, Any, NamedTuple

import matplotlib.pyplot as plt
import pandas as pd

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from unbulk._core.inputs import Data

TOP_ROWS = 300
MOST_SAMPLES = 5000  # a browser still sorts this many rows at once
_DPI = 160
_SCREEN_DPI = 96


class Image(NamedTuple):
    """A figure with how to read it; or, without `png`, why it could not be drawn."""

    caption: str
    png: str = ""
    width: int = 0


class Table(NamedTuple):
    """The first rows of a table of `n_rows`, as text."""

    caption: str
    columns: list[tuple[str, bool]]  # the name, and whether it holds numbers
    rows: list[tuple[str, ...]]
    n_rows: int


@dataclass
class Section:
    """One stored result, as it is shown."""

    data: Data
    mod: str | None
    key: str
    entry: Mapping[str, Any]
    title: str
    summary: str = ""
    refusal: str = ""
    images: list[Image] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)

    def call[T](self, function: Callable[..., T], *arguments: object, **options: object) -> T:
        """Call a `get` or `pl` function on this result."""
        return function(self.data, *arguments, **{"key": self.key, "mod": self.mod} | options)

    def draw(self, caption: str, plot: Callable[..., Any], *arguments: object, **options: object) -> None:
        """Add a plot. The user's own figures stay open, and none of ours does."""
        theirs, image = set(plt.get_fignums()), BytesIO()
        try:
            with plt.ioff():
                self.call(plot, *arguments, **options)
                plt.gcf().savefig(image, format="png", dpi=_DPI, bbox_inches="tight", facecolor="white")
        except (ValueError, KeyError) as error:
            self.images.append(Image(f"No figure: {error.args[0]}"))
        else:
            pixels = int.from_bytes(image.getvalue()[16:20])  # the width, in a PNG's header
            self.images.append(Image(caption, b64encode(image.getvalue()).decode(), pixels * _SCREEN_DPI // _DPI))
        finally:
            for number in set(plt.get_fignums()) - theirs:
                plt.close(number)

    def tabulate(self, caption: str, table: pd.DataFrame, *, index: str | None = None, most: int = TOP_ROWS) -> None:
        """Add a table's first rows, with its index as a column if that is given a name."""
        head = table.head(most)
        if {"gene", "symbol"} <= set(head) and head["gene"].tolist() == head["symbol"].tolist():
            head = head.drop(columns="symbol")
        columns = [(index, head.index.to_series())] * bool(index) + list(head.items())
        names = [(str(name), pd.api.types.is_any_real_numeric_dtype(values)) for name, values in columns]
        cells = ([_text(value) for value in values.tolist()] for _, values in columns)
        self.tables.append(Table(caption, names, list(zip(*cells, strict=True)), len(table)))


def _text(value: object) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"
    return str(value)
