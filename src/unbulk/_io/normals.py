"""Read which samples are normal tissue."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.inputs import modality, obs_column, preview

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from unbulk._core.inputs import Data


def normal_mask(data: Data, normal: str | ArrayLike | None, mod: str | None) -> np.ndarray:
    """Turn a boolean column's name, or a mask, into an array; a Series with sample names is joined by them."""
    names = modality(data, mod).obs_names
    if normal is None:
        return np.zeros(len(names), bool)
    if isinstance(normal, str):
        column = obs_column(data, normal, mod=mod)
    elif isinstance(normal, pd.Series) and not isinstance(normal.index, pd.RangeIndex):
        if len(absent := names.difference(normal.index)):
            raise ValueError(f"`normal` says nothing of the samples {preview(absent, 5)}.")
        column = normal.reindex(names)
    else:
        column = pd.Series(np.asarray(normal).ravel())
    if len(column) != len(names):
        raise ValueError(f"`normal` has {len(column)} values, but there are {len(names)} samples.")
    others = [value for value in column.dropna().unique() if value not in (True, False)]
    if others:
        raise ValueError(
            f"`normal` must be True or False (boolean) for each sample, but holds {preview(others, 5)}. "
            "Pass a mask such as `bulk.obs['sample_type'] == 'normal'`."
        )
    return column.isin([True, 1]).to_numpy()
