"""Join cohorts that were read apart, on the genes that they share."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from unbulk._core.blocks import dense
from unbulk._core.indicator import indicator
from unbulk._core.log import logger
from unbulk._core.text import as_text
from unbulk._io.clinical import saveable
from unbulk._io.genes import match_genes


def join_cohorts(cohorts: Mapping[str, AnnData]) -> tuple[AnnData, list[str]]:
    """Stack linear values under the first cohort's gene names, with a column `batch`; also list the genes left out."""
    first, *others = cohorts.values()
    var, codes = first.var, [np.arange(first.n_vars)]  # for each cohort, its genes' rows in var, or -1
    for cohort in others:
        match = match_genes(cohort.var, var)
        codes = [*(np.append(match.target, -1)[earlier] for earlier in codes), match.query]
        var = var[(match.target >= 0) & ~pd.Index(match.target).duplicated()]
    values, tables, left_out = [], [], []
    for (name, cohort), rows in zip(cohorts.items(), codes, strict=True):
        logger.info("%s shares %d of its %d genes.", name, (rows >= 0).sum(), cohort.n_vars)
        values.append(dense(cohort.X @ indicator(rows, len(var)).T))
        own = f"{name}_" + as_text(cohort.obs["batch"]) if "batch" in cohort.obs else name
        tables.append(cohort.obs.assign(batch=own))
        left_out += list(cohort.var_names[rows < 0])
    obs = saveable(pd.concat(tables))
    return AnnData(np.concatenate(values), obs.astype({"batch": "category"}), var), list(dict.fromkeys(left_out))
