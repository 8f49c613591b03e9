"""Columns of text, alike on pandas 2, where they are objects, and on pandas 3, where they have a dtype."""

import pandas as pd


def as_text[T: (pd.Series, pd.Index, pd.DataFrame)](values: T) -> T:
    """Turn values into text, and leave missing ones missing: pandas 2's ``astype(str)`` makes them "nan"."""
    return values.astype(str).where(values.notna())


def is_text(values: pd.Series | pd.Index) -> bool:
    """Tell whether every value that is not missing is text. Categories are not."""
    return pd.api.types.infer_dtype(values) == "string"


def as_labels(column: pd.Series) -> pd.Series:
    """Turn ids into trimmed text. Whole numbers with gaps arrive as floats, and lose their point."""
    if pd.api.types.is_float_dtype(column) and (column.dropna() % 1 == 0).all():
        column = column.astype("Int64")
    return column.astype(str).str.strip().where(column.notna())
