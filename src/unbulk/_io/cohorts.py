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
from unbulk._io.expression import UNIT_KEY, record_unit
from unbulk._io.genes import match_genes


def join_cohorts(cohorts: Mapping[str, AnnData]) -> AnnData:
    """Stack linear values of one unit under the first cohort's gene names, with a column `batch`."""
    units = pd.DataFrame({name: cohort.uns[UNIT_KEY] for name, cohort in cohorts.items()}).T
    if units["unit"].nunique() > 1:
        described = ", ".join(f"{name} is {unit}" for name, unit in units["unit"].items())
        remedy = "Read each, bring them to one unit with `pp.convert_units`, and pass the list of objects."
        raise ValueError(f"The cohorts differ in their unit: {described}. {remedy}")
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
    adata = AnnData(np.concatenate(values), saveable(pd.concat(tables)).astype({"batch": "category"}), var)
    reports = [cohort.uns["read_bulk"] for cohort in cohorts.values()]
    adata.uns["read_bulk"] = {key: [gene for report in reports for gene in report[key]] for key in reports[0]}
    adata.uns["read_bulk"]["dropped_genes"] += list(dict.fromkeys(left_out))
    record_unit(adata, units["unit"].iloc[0], ", ".join(sorted(set(units["source_unit"]))))
    return adata
