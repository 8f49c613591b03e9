"""Ligand-receptor crosstalk between the parts of a decomposition."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from unbulk._core.arguments import as_names
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, obs_column, working_copy
from unbulk._core.results import require_writable
from unbulk._crosstalk.adapter import read_fit, read_rows, write_scores
from unbulk._crosstalk.adapter.profiles import Request
from unbulk._crosstalk.table import group_table
from unbulk._stats.bootstrap import require_bootstrap_settings

if TYPE_CHECKING:
    from collections.abc import Sequence

    from unbulk._core.inputs import Data
    from unbulk._crosstalk.pairs import PairSource


@shared_parameters
def crosstalk(
    data: Data,
    *,
    key: str | None = None,
    pairs: PairSource = None,
    groupby: str | None = None,
    part_key: str | None = None,
    patient_key: str | Literal[False] | None = None,
    covariates: str | Sequence[str] = (),
    min_expression: float = 1.0,
    min_detected: float = 0.25,
    n_bootstraps: int = 1000,
    confidence: float = 0.95,
    layer: str | None = None,
    unit: str | None = None,
    mod: str | None = None,
    key_added: str = "crosstalk",
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> Data | None:
    """Score who signals to whom, for each ligand-receptor pair.

    The relative crosstalk (RC) of a direction is the sender's ligand times the receiver's receptor, over the sum of
    that product in all directions and in normal tissue. It compares equal amounts of each part's RNA, and is not
    weighted by how abundant the parts are. Two barely expressed genes can score highly: read `magnitude` beside it.

    Parameters
    ----------
    data
        After :func:`unbulk.tl.tumeric` or :func:`unbulk.tl.prism`; or, with `part_key`, profiles of sorted cells.
    {key: fit}
    pairs
        By default ``"combined"``: the human pairs of Ramilowski et al. and of CellPhoneDB, with its complexes; for
        mouse genes, their orthologues.
        ``"ramilowski2015"`` is the paper's list. Or a DataFrame or file with `ligand` and `receptor` columns, such as
        LIANA's resources. A complex, written ``"ITGAV_ITGB3"``, takes its least expressed subunit.
    groupby
        The `obs` column of groups that are scored apart; by default that of the fit. For TUMERIC, only that one.
    part_key
        The `obs` column that says which part each row is, if the rows are profiles rather than mixtures.
        Rows of a part called ``"normal"`` give the normal term.
    patient_key
        The `obs` column of patients, whose samples are resampled together. By default that of the fit, or else a
        column such as `patient`, or TCGA barcodes. False takes all samples to be independent.
    covariates
        `obs` columns that :func:`unbulk.get.crosstalk_contrasts` adjusts its tests for. The scores are not adjusted.
    min_expression, min_detected
        A pair is marked `expressed` if each of its genes is above `min_expression` (in CPM for counts) in more than
        `min_detected` of the group's samples, and `expressed_across` if each gene passes in half of the groups or more.
    n_bootstraps
        The number of bootstrap draws; 0 gives no intervals and no tests.
    {confidence}
    layer, unit
        With `part_key`: the layer to use instead of X, and its unit, as in :func:`unbulk.tl.tumeric`.
    {mod}
    {key_added}
    {rng}
    {n_jobs}
    {copy}

    Returns
    -------
    None, or the copy. ``uns["crosstalk"]`` holds:

    ``"scores"``
        The flat table that :func:`unbulk.get.crosstalk` returns and LIANA's plots take.
    ``"pairs"``
        Every pair asked for, with its `status`: scored, not expressed at all, or not measured (and what is `missing`).
    ``"groups"``, ``"normal_term"``
        Each group's size and whether its denominator has a normal term; whether that holds for all groups.

    Examples
    --------
    >>> import unbulk as ub
    >>> bulk, _ = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity")
    >>> ub.tl.crosstalk(bulk)
    >>> scores = ub.get.crosstalk(bulk).query("ligand == 'HGF' and receptor == 'MET'")
    >>> scores.nlargest(1, "rc")[["source", "target"]].to_numpy().tolist()
    [['stroma', 'cancer']]
    """
    if isinstance(data, pd.DataFrame):
        raise TypeError("A DataFrame cannot hold results: `get.crosstalk(profiles)` scores a table of genes x parts.")
    require_bootstrap_settings(n_bootstraps, confidence)
    if not (min_expression >= 0 and 0 <= min_detected < 1):
        raise ValueError("`min_expression` must be 0 or more, and `min_detected` a share of samples from 0 to below 1.")
    data = working_copy(data, copy=copy)
    adata = modality(data, mod)
    require_writable(adata, key_added, "crosstalk")
    if part_key is None and (layer is not None or unit is not None):
        raise ValueError("`layer` and `unit` go with `part_key`; a decomposition remembers its own.")
    if part_key is not None and (key is not None or as_names(covariates)):
        raise ValueError("`key` and `covariates` go with a decomposition, and `part_key` with profiles: not both.")
    for name in as_names(covariates):
        obs_column(data, name, mod=mod)
    request = Request(data, mod, groupby, patient_key, min_expression, n_bootstraps, np.random.default_rng(rng), n_jobs)
    if part_key is None:
        inputs = read_fit(request, key, pairs)
    else:
        inputs = read_rows(request, part_key, pairs, layer=layer, unit=unit)
    table = group_table(inputs.pairs, inputs.profiles, min_detected, confidence, request.rng, n_jobs)
    settings = {"level": confidence, "min_detected": min_detected, "covariates": as_names(covariates)}
    write_scores(adata, key_added, inputs, table, settings)
    return data if copy else None
