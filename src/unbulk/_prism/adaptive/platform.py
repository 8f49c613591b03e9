"""What is known beforehand about how a bulk library differs from summed single cells."""

from __future__ import annotations

from functools import cache
from importlib.resources import files

import numpy as np
import pandas as pd

_LARGEST = 2.5  # of a covariate, so that no gene has much leverage


def platform_covariates(var: pd.DataFrame, expressed: np.ndarray) -> np.ndarray:
    """Return each gene's log length, and its usual log ratio of bulk to single cells; 0 where unknown."""
    table = np.array([np.log(var["length"].astype(float)), _usual_ratios().reindex(var["symbol"].astype(str))])
    centres = pd.DataFrame(table[:, expressed]).median(axis=1).to_numpy()
    return np.nan_to_num(table - centres[:, None]).clip(-_LARGEST, _LARGEST).astype(np.float32)


@cache
def _usual_ratios() -> pd.Series:
    with files("unbulk").joinpath("_data", "platform.npz").open("rb") as file, np.load(file) as saved:
        return pd.Series(saved["ratios"], saved["genes"].astype(str), dtype=float)
