"""Find the donors of a reference's cells or profiles, where the user names no column."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from unbulk._core.inputs import obs_groups
from unbulk._core.log import logger, warn
from unbulk._stats.samples import patient_columns

if TYPE_CHECKING:
    from unbulk._core.inputs import Data

_MOST_DONORS = 100  # of a type: each is a dense row, and so many tell a gene's SD between people to 7%
_FEWEST_CELLS = 10  # of an average donor: a column with fewer to a value holds the cells' ids


def find_donors(data: Data, labels: pd.DataFrame, mod: str | None, *, are_cells: bool) -> pd.Series | None:
    """Return each observation's donor, from the usual column that tells most apart. `labels` has types and states."""
    columns = {name: obs_groups(data, name, mod=mod).reset_index(drop=True) for name in patient_columns(data, mod)}
    names = [name for name, column in columns.items() if _holds_donors(name, column, labels, are_cells=are_cells)]
    if not names:
        return None
    best, *others = sorted(names, key=lambda name: -columns[name].nunique())
    donors = columns[best]
    logger.info("Took the donors from obs[%r]; `patient_key=` overrides this.", best)
    for name in others:
        if columns[name].groupby(donors, observed=True).nunique().max() > 1:
            warn(f"obs[{best!r}] and obs[{name!r}] disagree on the donors. Took the first: `patient_key` chooses.")
        elif donors.isna().any():  # data sets that were joined each bring their own column
            donors = donors.astype(object).fillna(f"{name} " + columns[name].astype("string")).astype("category")
    rows = donors.groupby([labels["cell_type"], donors], observed=True, dropna=False)
    ranks = rows.size().groupby(level=0, observed=True, dropna=False).rank(method="first", ascending=False)
    if (is_pooled := ranks.to_numpy()[rows.ngroup()] > _MOST_DONORS).any():
        logger.info("Kept each type's %d largest donors apart; with `patient_key`, all are.", _MOST_DONORS)
    return donors.mask(is_pooled).cat.remove_unused_categories()


def _holds_donors(name: str, column: pd.Series, labels: pd.DataFrame, *, are_cells: bool) -> bool:
    known = labels.assign(donor=column).dropna()
    n_donors, kinds = known["donor"].nunique(), known.drop_duplicates()
    # A summed profile may well be its donor's only one, but hardly in such numbers.
    fewest = _FEWEST_CELLS if are_cells else 2 * (n_donors > _MOST_DONORS * known["cell_type"].nunique())
    if len(known) < fewest * n_donors:
        logger.info("obs[%r] has too many values to be taken for the donors.", name)
        return False
    repeats_states = n_donors == len(kinds) and not kinds.duplicated(["cell_type", "state"]).any()
    return n_donors > 1 and not repeats_states
