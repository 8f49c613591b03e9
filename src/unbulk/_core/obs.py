"""Read `obs` as a whole, or a column of it as codes, from any kind of object."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.inputs import modality, obs_groups, obs_holders

if TYPE_CHECKING:
    from unbulk._core.inputs import Data


def obs_table(data: Data, mod: str | None = None) -> pd.DataFrame:
    """Return a new table of every column that `obs_column` finds."""
    adata = modality(data, mod)
    others = {name: holder.obs[name] for name, holder in obs_holders(data, mod).items() if holder is not adata}
    return pd.concat([adata.obs, *(column.reindex(adata.obs_names) for column in others.values())], axis=1)


def sample_codes(data: Data, key: str | None, mod: str | None, *, distinct: bool) -> np.ndarray:
    """Code the samples by an `obs` column. Those without a value are each their own if `distinct`, or else as one."""
    n_samples = modality(data, mod).n_obs
    codes = np.full(n_samples, -1) if key is None else obs_groups(data, key, mod=mod).cat.codes.to_numpy(np.int64)
    return np.where(codes >= 0, codes, codes.max() + 1 + distinct * (np.cumsum(codes < 0) - 1))
