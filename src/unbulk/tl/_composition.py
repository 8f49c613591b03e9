"""Test whether the parts' shares differ between groups."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.arguments import as_names, require_level
from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import require_known, working_copy
from unbulk._core.results import require_writable, write_result
from unbulk._stats.clustered import Estimates, regress
from unbulk._stats.design import group_design
from unbulk._stats.fdr import adjust
from unbulk._stats.ranks import centred_ranks, partial_rank_correlation

if TYPE_CHECKING:
    from collections.abc import Sequence

    from unbulk._core.inputs import Data
    from unbulk._stats.design import GroupDesign

_PSEUDO_SHARE = 0.002  # about the smallest share that a decomposition can tell from zero


@shared_parameters
def composition(
    data: Data,
    groupby: str,
    *,
    reference: object = None,
    key: str | None = None,
    covariates: str | Sequence[str] = (),
    patient_key: str | None = None,
    relative_to: str | None = None,
    level: float = 0.95,
    key_added: str = "composition",
    mod: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Test whether each part's share differs between groups, given covariates and patients.

    Two tests are made: a linear model of the log ratio of the part's share to the rest, and the PRISM paper's partial
    rank correlation. Shares sum to one, so when one part falls the others rise. To ask which of them rose against
    a part that you take to be steady, name it in `relative_to`.

    Parameters
    ----------
    data
        Samples with a decomposition.
    groupby
        The `obs` column of the groups. Samples with no group, covariate or shares are left out.
    reference
        The group that each other group is compared with. By default the first.
    key
        The decomposition, where there are several.
    covariates
        `obs` columns to adjust for: numbers or labels.
    patient_key
        The `obs` column that marks paired or repeated samples.
    relative_to
        The part in the denominator of the ratio. By default all other parts together.
    level
        The coverage of the intervals.
    {key_added}
    {mod}
    {copy}

    Returns
    -------
    None, or the copy. The table of :func:`unbulk.get.composition` is in ``uns[key_added]["table"]``.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.prism(bulk, ub.pp.reference(cells, "cell_type", patient_key="patient", malignant="Cancer"))
    >>> ub.tl.composition(bulk, "phase", reference="before", covariates=["site"], patient_key="patient")
    >>> cancer = ub.get.composition(bulk).set_index("cell_type").loc["Cancer"]
    >>> bool(cancer["log2fc"] < 0 and cancer["padj"] < 0.05)
    True
    """
    require_level(level)
    data = working_copy(data, copy=copy)
    decomposition = read_decomposition(data, key, mod=mod)
    require_writable(decomposition.adata, key_added)
    if relative_to is not None:
        require_known(relative_to, decomposition.parts, "part")
    fractions = decomposition.fractions
    design = group_design(
        data,
        groupby,
        reference=reference,
        covariates=covariates,
        patient_key=patient_key,
        usable=fractions.notna().all(axis=1).to_numpy(),
        mod=mod,
    )
    params = {
        "key": decomposition.key,
        "groupby": groupby,
        "reference": design.groups[0],
        "covariates": as_names(covariates),
        "patient_key": patient_key,
        "relative_to": relative_to,
        "level": level,
    }
    table = _compare(fractions[design.used], design, relative_to, level)
    write_result(decomposition.adata, key_added, "composition", {"table": table, "params": params})
    return data if copy else None


def _compare(fractions: pd.DataFrame, design: GroupDesign, relative_to: str | None, level: float) -> pd.DataFrame:
    shares = fractions.to_numpy(np.float64)
    rest = 1 - shares if relative_to is None else fractions[[relative_to]].to_numpy(np.float64)
    ratios = np.log2((shares + _PSEUDO_SHARE) / (rest + _PSEUDO_SHARE))
    columns = np.column_stack([design.indicators, design.covariates])
    model = _regress_each(ratios, columns, design.patients)
    # The paper's t-test takes the samples to be independent.
    has_repeats = design.patients.max() + 1 < len(shares)
    by_patient = _regress_each(centred_ranks(ratios), centred_ranks(columns), design.patients) if has_repeats else None
    tables = []
    for index, group in enumerate(design.groups[1:]):
        correlation, rank_pvalue = partial_rank_correlation(ratios, columns[:, index], np.delete(columns, index, 1))
        rank_pvalue = rank_pvalue if by_patient is None else by_patient.pvalue[index]
        table = {
            "group": group,
            "cell_type": fractions.columns,
            "mean_reference": shares[design.codes == 0].mean(axis=0),
            "mean_group": shares[design.codes == index + 1].mean(axis=0),
            "log2fc": model.effect[index],
            "lower": (model.effect - model.margin(level))[index],
            "upper": (model.effect + model.margin(level))[index],
            "pvalue": model.pvalue[index],
            "padj": adjust(model.pvalue[index]),
            "rank_correlation": correlation,
            "rank_pvalue": rank_pvalue,
            "rank_padj": adjust(rank_pvalue),
        }
        tables.append(pd.DataFrame(table))
    return pd.concat(tables, ignore_index=True)


def _regress_each(values: np.ndarray, columns: np.ndarray, patients: np.ndarray) -> Estimates:
    """Regress each part's values; the estimates are columns x parts."""
    return Estimates(*np.stack([regress(part, columns, patients) for part in values.T], axis=2))
