"""Read shares of cell types as other tools, cytometers and pathologists write them."""

import re
from os import PathLike

import numpy as np
import pandas as pd

from unbulk._core.inputs import preview
from unbulk._core.log import logger, warn
from unbulk._core.text import as_text
from unbulk._io.clinical import storable
from unbulk._io.columns import plain_name
from unbulk._io.samples import join_samples, match_samples
from unbulk._io.tables import read_table

type FractionSource = pd.DataFrame | pd.Series | str | PathLike[str]

OTHER = "other"
# CIBERSORTx's statistics, xCell's sums, and a spreadsheet's totals and row numbers.
_NO_PART = re.compile(
    r"(pvalue|pval|(pearson)?correlation|rmse|absolutescore)\w*|(immune|stromal?|microenvironment)score\w*"
    r"|total|sum|unnamed\d*"
)
_TOLERANCE = 0.05  # of a row's sum: rounding, or a few cells outside every gate
_EXACT = 0.011  # of a sum of rounded shares
_LARGEST_FRACTION = 1.5  # a table that goes past this is in percent
_ROUNDING = 1e-3  # solvers leave negatives of this size


def read_fractions(source: FractionSource, samples: pd.Index, *, other: bool | None) -> pd.DataFrame:
    """Return samples x parts shares whose rows sum to 1, and NaN for a sample without any.

    `other` says whether what a row leaves of 100% is a part of its own; None decides by the table.
    """
    if not isinstance(source, pd.DataFrame | pd.Series | str | PathLike):
        raise TypeError(f"`fractions` must be a DataFrame with sample names, or a file, not {type(source).__name__}.")
    table = read_table(source, as_text=True) if isinstance(source, str | PathLike) else pd.DataFrame(source)
    separator = table.attrs.get("separator", "\t")
    table = _by_sample(table, samples)
    table, is_percent = _numbers(table, separator)
    table = table.loc[:, _whole(table)]
    rows = join_samples(samples, table.index, what="the fractions")
    values = np.where(rows[:, None] >= 0, table.to_numpy(np.float64)[rows], np.nan)
    values[np.isnan(values).any(axis=1)] = np.nan
    if np.isnan(values).all():
        raise ValueError("Every sample lacks the share of some part. Write 0 for a part that is absent.")
    if is_percent or np.nanmax(values) > _LARGEST_FRACTION:
        is_fraction = (abs(values.sum(axis=1) - 1) < _TOLERANCE) & (values.shape[1] > 1) & (not is_percent)
        values[~is_fraction] /= 100
    if np.nanmin(values) < -_ROUNDING or np.isinf(values).any():
        bad = table.columns[((values < -_ROUNDING) | np.isinf(values)).any(axis=0)]
        raise ValueError(f"{preview(bad)} hold negative or infinite values, so they are scores and not shares.")
    return _summing_to_one(pd.DataFrame(values.clip(0), samples, table.columns), other)


def _by_sample(table: pd.DataFrame, samples: pd.Index) -> pd.DataFrame:
    """Find the samples in the index, in a column or in the header, and return a row for each."""
    if table.empty:
        raise ValueError("The table of fractions is empty.")
    table = table.reset_index() if table.index.nlevels > 1 else table
    labels = [table.iloc[:, i] for i in range(table.shape[1]) if not pd.api.types.is_float_dtype(table.iloc[:, i])]
    # Row numbers name samples only where nothing else does.
    has_names = not isinstance(table.index, pd.RangeIndex)
    places = [table.index, table.columns, *labels] if has_names else [*labels, table.columns, table.index]
    found = [np.count_nonzero(match_samples(samples, pd.unique(place), what="the fractions") >= 0) for place in places]
    place = places[int(np.argmax(found))] if any(found) or not labels else labels[0]
    if place is table.columns:
        words = [column.name for column in labels if _is_words(column)]
        table = table.set_index(words[0]) if words and not has_names else table
        table = table.drop(columns=words, errors="ignore").T
    elif place is not table.index:
        table = table.set_index(place.name)
        if table.index.has_duplicates and table.shape[1] == 2 and (is_part := table.apply(_is_words)).any():
            table = _widened(table, is_part.idxmax())
    table = table.rename(index=str, columns=lambda name: " ".join(str(name).split()))
    if table.columns.has_duplicates:
        raise ValueError(f"The fractions name {preview(table.columns[table.columns.duplicated()])} twice. Add them up.")
    return table


def _widened(table: pd.DataFrame, part: str) -> pd.DataFrame:
    """Turn a row for each sample and part into a row for each sample; a part that is not listed is absent."""
    values = table.set_index(part, append=True).iloc[:, 0]
    if values.index.has_duplicates:
        raise ValueError(f"The fractions list {preview(values.index[values.index.duplicated()], 3)} twice. Keep one.")
    return values.astype(object).unstack(fill_value=0, sort=False)  # pivot_table would average text


def _is_words(column: pd.Series) -> bool:
    return bool(as_text(column).dropna().str.contains(r"[^\W\deE]").mean() > 0.5)


def _numbers(table: pd.DataFrame, separator: str) -> tuple[pd.DataFrame, bool]:
    """Keep the columns of shares, as numbers, and tell whether they are marked as percentages."""
    is_part = [not _NO_PART.fullmatch(plain_name(name)) and name != "" for name in table]
    text = as_text(table.loc[:, is_part].astype(object)).astype(object)
    marked = text.apply(lambda column: column.str.contains("%", na=False))
    typed = storable(text.replace(r"\s*%\s*$", "", regex=True), separator).set_axis(text.columns, axis=1)
    kept = []
    for name, column in typed.items():
        if column.dtype.kind in "fiu" and column.notna().any():
            kept.append(name)
        elif len(bad := column[pd.to_numeric(column.astype(object), errors="coerce").isna()].dropna()) and not (
            _is_words(column) or column.dtype.kind == "b"
        ):
            raise ValueError(f"The shares of {name!r} must be numbers, but hold {preview(bad.unique(), 5)}.")
    if not kept:
        raise ValueError(f"None of the fractions' columns holds shares: {preview(table.columns)}.")
    if len(kept) < table.shape[1]:
        logger.info("These columns are no shares: %s.", preview(table.columns.drop(kept)))
    return typed[kept], bool(marked[kept].any(axis=None))


def _whole(table: pd.DataFrame) -> np.ndarray:
    """Mark the columns that make up the whole, if others such as an age or a parent gate stand beside them."""
    values, places = table.dropna().to_numpy(np.float64), np.arange(table.shape[1])
    runs = ((places >= start) & (places <= end) for start in places for end in places[:start:-1])
    for kept in (places >= 0, *(places != place for place in places), *runs):
        totals = values[:, kept].sum(axis=1)
        tolerance = _TOLERANCE if kept.all() else _EXACT
        if len(totals) > 2 and kept.sum() > 1 and any(np.allclose(totals, one, rtol=tolerance) for one in (1, 100)):
            if not kept.all():
                logger.info("Left out %s: the shares make up the whole without them.", preview(table.columns[~kept]))
            return kept
    return places >= 0


def _summing_to_one(shares: pd.DataFrame, other: bool | None) -> pd.DataFrame:
    totals = shares.sum(axis=1, skipna=False)
    totals = totals.where((totals > 0) | (shares.shape[1] == 1))
    low, high = totals.min(), totals.max()
    if not high > 0:
        raise ValueError("All the shares are 0.")
    span = f"The shares sum to between {low:.3g} and {high:.3g}"
    if other is None:
        # A rest that is the same in all samples cannot be told from the parts, and one that is tiny is rounding.
        leaves_a_rest = totals.mean() < 1 - _TOLERANCE and high - low > _TOLERANCE and high <= 1 + _TOLERANCE
        other = shares.shape[1] == 1 or bool(leaves_a_rest)
    if other:
        if high > 1 + _TOLERANCE:
            raise ValueError(f"{span}, which leaves no rest for a part {OTHER!r}. Give each as a share of the sample.")
        logger.info("%s: the rest is the part %r. `other=False` would rescale them instead.", span, OTHER)
        shares[OTHER] = shares.get(OTHER, 0) + (1 - totals).clip(lower=0)
    elif shares.shape[1] == 1:
        raise ValueError("One part cannot be the whole sample. Give two, or leave `other` out.")
    elif high > 1 + _TOLERANCE and high - low > _TOLERANCE:
        warn(f"{span}, and are rescaled. Check that no part, such as all T cells, includes another.")
    elif max(1 - low, high - 1) > _TOLERANCE:
        logger.info("%s, and are rescaled.", span)
    return shares.div(shares.sum(axis=1, skipna=False).where(totals.notna()), axis=0)
