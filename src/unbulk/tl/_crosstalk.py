"""Ligand-receptor crosstalk between the parts of a decomposition."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.decomposition import read_decomposition
from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality, obs_column, preview, working_copy
from unbulk._core.log import logger
from unbulk._core.results import require_writable, result_keys, write_result
from unbulk._crosstalk.adapter import Request, from_prism, from_rows, from_tumeric
from unbulk._crosstalk.pairs import resolve_pairs
from unbulk._crosstalk.table import KIND, group_table, require_rows
from unbulk._stats.bootstrap import require_bootstrap_settings

if TYPE_CHECKING:
    from unbulk._core.inputs import Data
    from unbulk._crosstalk.adapter import Profiles
    from unbulk._crosstalk.pairs import Pairs, PairSource


@shared_parameters
def crosstalk(
    data: Data,
    *,
    key: str | None = None,
    pairs: PairSource = None,
    groupby: str | None = None,
    part_key: str | None = None,
    patient_key: str | None = None,
    min_expression: float = 1.0,
    min_detected: float = 0.25,
    n_bootstraps: int = 1000,
    level: float = 0.95,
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
    key
        The decomposition's key; needed only if there are several.
    pairs
        ``"ramilowski2015"`` (the default: human, shipped, with the paper's checkpoint pairs), or a DataFrame or file
        with `ligand` and `receptor` columns, such as LIANA's resources. A complex, written ``"ITGAV_ITGB3"``, takes
        its least expressed subunit.
    groupby
        The `obs` column of groups that are scored apart; by default that of the fit. For TUMERIC, only that one.
    part_key
        The `obs` column that says which part each row is, if the rows are profiles rather than mixtures.
        Rows of a part called ``"normal"`` give the normal term.
    patient_key
        The `obs` column of patients, whose samples are resampled together; by default that of the fit.
    min_expression, min_detected
        A pair is marked `expressed` if each of its genes is above `min_expression` (in CPM for counts) in more than
        `min_detected` of the group's samples, and `expressed_across` if each gene passes in half of the groups or more.
    n_bootstraps
        The number of bootstrap draws; 0 gives no intervals and no tests.
    level
        The level of the intervals.
    layer, unit
        With `part_key`: the layer to use instead of X, and its unit, as in :func:`unbulk.tl.tumeric`.
    {mod}
    {key_added}
    rng
        The seed or generator of the draws.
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
    ``"ends"``
        For TUMERIC's groups, the genes' estimates that :func:`unbulk.get.crosstalk_contrasts` tests.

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
    require_bootstrap_settings(n_bootstraps, level)
    if not (min_expression >= 0 and 0 <= min_detected < 1):
        raise ValueError("`min_expression` must be 0 or more, and `min_detected` a share of samples from 0 to below 1.")
    data = working_copy(data, copy=copy)
    adata = modality(data, mod)
    require_writable(adata, key_added)
    if key_added in result_keys(adata, "decomposition"):
        raise ValueError(f"`key_added={key_added!r}` would replace a decomposition. Pass that name as `key=`.")
    generator = np.random.default_rng(rng)
    if part_key is None:
        if layer is not None or unit is not None:
            raise ValueError("`layer` and `unit` go with `part_key`; a decomposition remembers its own.")
        fit = read_decomposition(data, key, mod=mod)
        if fit.method == "tumeric" and groupby not in (None, fit.params.get("groupby")):
            raise ValueError(f"TUMERIC fits each group apart: run `tl.tumeric` with `groupby={groupby!r}` first.")
        key, groupby = fit.key, groupby or fit.params.get("groupby")
        patient_key = patient_key or fit.params.get("patient_key")
        found = resolve_pairs(pairs, adata.var, usable=fit.gene_table("mean")[fit.parts].notna().any(axis=1).to_numpy())
        n_groups = 1 if groupby is None else obs_column(data, groupby, mod=mod).nunique()
        require_rows(n_groups, len(found.table), len(fit.parts) ** 2)
        request = Request(data, mod, groupby, patient_key, min_expression, n_bootstraps, generator, n_jobs)
        profiles = (from_tumeric if fit.method == "tumeric" else from_prism)(fit, found.genes, request)
    elif key is None:
        found = resolve_pairs(pairs, adata.var)
        request = Request(data, mod, groupby, patient_key, min_expression, n_bootstraps, generator, n_jobs)
        profiles = from_rows(part_key, found.genes, request, layer=layer, unit=unit)
    else:
        raise ValueError(
            "Pass `key` to score a decomposition, or `part_key` to score rows that are profiles, not both."
        )

    table = group_table(found, profiles, min_detected, level, n_jobs)
    groups = _describe_groups(profiles)
    params = {"key": key, "resource": found.resource, "groupby": groupby, "part_key": part_key, "level": level}
    params |= {"patient_key": patient_key, "min_expression": min_expression, "min_detected": min_detected}
    uns = {
        "scores": table[table["rc"].notna()].reset_index(drop=True),
        "pairs": _describe_pairs(found, table, len(groups)),
        "groups": groups,
        "profiles_from": fit.method if part_key is None else "rows",
        "parts": profiles.columns[: len(profiles.columns) - profiles.has_normal],
        "normal_term": bool(groups["normal_term"].all()),
        "params": params | {"n_bootstraps": profiles.draws.shape[-1]},
    }
    if profiles.ends is not None:
        uns["ends"] = profiles.ends | {"genes_of_pairs": np.hstack([found.ligands, found.receptors])}
    write_result(adata, key_added, KIND, uns)
    return data if copy else None


def _describe_groups(profiles: Profiles) -> pd.DataFrame:
    has_term = profiles.has_normal & ~np.isnan(profiles.means[..., -1]).all(axis=0)
    groups = pd.DataFrame({"group": profiles.groups, "n_patients": profiles.n_patients, "normal_term": has_term})
    if not has_term.all():
        where = f" in {preview(groups['group'][~has_term])}" if has_term.any() else ""
        logger.info("Without normal samples%s, the scores' denominator has no normal term.", where)
    return groups


def _describe_pairs(pairs: Pairs, table: pd.DataFrame, n_groups: int) -> pd.DataFrame:
    scored = table["rc"].notna().to_numpy().reshape(n_groups, len(pairs.table), -1).any(axis=(0, 2))
    measured = pairs.table.assign(missing="", status=np.where(scored, "scored", "not expressed"))
    return pd.concat([measured, pairs.unmeasured.assign(status="not measured")], ignore_index=True).astype("str")
