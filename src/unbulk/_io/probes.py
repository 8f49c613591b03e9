"""Recognise the control probes of GeoMx's panels."""

from __future__ import annotations

import numpy as np
import pandas as pd

# As in NegProbe-WTX. Xenium's NegControlProbe and CosMx's NegPrb belong to single cells, and do not match.
_NEGATIVE = r"neg(?:ative)?[ ._-]?probe"
_POOL_COLUMNS = ("module", "pool", "probe_pool", "probepool")


def negative_probes(var: pd.DataFrame) -> np.ndarray:
    """Mark the probes that bind no transcript."""
    return np.asarray(var.index.astype(str).str.match(_NEGATIVE, case=False))


def probe_pools(var: pd.DataFrame) -> np.ndarray:
    """Code each probe's pool, which has a background of its own; all 0 where no column of `var` names it."""
    names = [name for name in var if str(name).lower() in _POOL_COLUMNS]
    return pd.factorize(var[names[0]])[0] if names else np.zeros(len(var), int)
